"""The printed account of a fit."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fastsmooth._gam.estimate import Estimate
from fastsmooth._gam.solve.significance import wald_test
from fastsmooth._gam.variables import Variable
from fastsmooth._runtime.compile import Floats

_MOST_LINES = 30
"""Of one term's coefficients or curves."""


class PlainText(str):
    """Text that shows as it is, also in a notebook or at the prompt."""

    def __repr__(self) -> str:
        return str(self)


def coefficient_names(estimate: Estimate) -> tuple[str, ...]:
    """A name for each of the model's columns."""
    names, layout = ["intercept"] * estimate.coef.size, estimate.layout
    for b, block in enumerate(estimate.blocks):
        labels = None if block.splines else block.labels(estimate.variables)
        for k, column in enumerate(estimate.columns_of(b).tolist(), 1):
            names[column] = labels[layout.place[column]] if labels else f"{block.term.name}.{k}"
    return tuple(names)


def summarise(estimate: Estimate, response: str, coef: Floats, errors: Floats) -> PlainText:
    """The heading, the table of terms, that of the plain coefficients, and any remarks."""
    totals, family = estimate.totals, estimate.family
    facts = {"df": estimate.df.sum(), **family.estimates}
    facts |= {"sigma": math.sqrt(totals.scale)} if family.has_scale else {}
    lines = [
        f"{response}: {family.name}, {family.link_name} link, {totals.rows:,} rows",
        f"deviance explained {totals.deviance_explained:.1%}, "
        + "".join(f"{name} {value:.4g}, " for name, value in facts.items())
        + f"AIC {totals.aic:.1f}, REML {totals.reml:.1f}",
        "",
        *_table([("term", "df", "k", "p-value"), *_terms(estimate)]),
        "",
        *_table(
            [("coefficient", "estimate", "se", "p-value"), *_coefficients(estimate, coef, errors)]
        ),
    ]
    remarks = list(_remarks(estimate))
    return PlainText("\n".join(lines + [""] * bool(remarks) + remarks))


def _terms(estimate: Estimate) -> Iterator[tuple[str, ...]]:
    for b, block in enumerate(estimate.blocks):
        columns = estimate.columns_of(b)
        parts = [(block.term.name, columns)]
        if block.splines and block.levels:
            levels = estimate.variables[block.levels[0][0]].levels or ()
            curve = estimate.layout.curve[columns]
            parts += [(f"  {level}", columns[curve == k]) for k, level in enumerate(levels)]
        k = "×".join(str(margin.k) for margin in block.splines)
        for name, own in parts[: 1 if len(parts) > _MOST_LINES else None]:
            yield name, f"{abs(estimate.df[own].sum()):.2f}", k, _p_text(estimate.p_value(b, own))


def _coefficients(estimate: Estimate, coef: Floats, errors: Floats) -> Iterator[tuple[str, ...]]:
    names = coefficient_names(estimate)
    plain = [b for b, block in enumerate(estimate.blocks) if not block.term.kind]
    for columns in np.zeros(1, int), *map(estimate.columns_of, plain):
        for j in columns[:_MOST_LINES]:
            p_value = wald_test(coef[[j]], errors[None, [j]] ** 2, estimate.totals.freedom)
            yield names[j], f"{coef[j]:.5g}", f"{errors[j]:.3g}", _p_text(p_value)
        if columns.size > _MOST_LINES:
            yield f"and {columns.size - _MOST_LINES:,} more", "", "", ""


def _remarks(estimate: Estimate) -> Iterator[str]:
    for b, block in enumerate(estimate.blocks):
        if block.term.kind == "re" and (lam := estimate.lams[estimate.layout.lam_owner == b][0]):
            scale = estimate.totals.scale / estimate.family.deviance_unit
            yield f"{block.term.name} has a standard deviation of {math.sqrt(scale / lam):.4g}."
        if not block.shift and any(centre for _, centre in block.numbers):
            origins = (_measured_from(estimate.variables[j], at) for j, at in block.numbers if at)
            yield f"Lest rounding swamp it, {block.term.name} measures {' and '.join(origins)}."
        if count := np.count_nonzero(estimate.layout.aliased == b):
            yield f"{block.term.name} lost {count} column(s) that other terms determine."
    if (along := estimate.totals.correlated_along) is not None:
        yield (
            f"The noise is correlated along {along}: its long-run variance is "
            f"{estimate.totals.inflation:.3g} times that of independent noise."
        )
    if estimate.totals.separated:
        yield "The data separate: some coefficients are finite only through a weak prior."


def _measured_from(variable: Variable, centre: float) -> str:
    return f"{variable.name} from {variable.axis.restore(np.array([centre]))[0]}"


def _p_text(p_value: float) -> str:
    return "<1e-16" if p_value < 1e-16 else f"{p_value:.3g}"


def _table(rows: Sequence[tuple[str, ...]]) -> list[str]:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in rows
    ]
