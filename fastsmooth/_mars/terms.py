"""The terms of a fitted model in the user's units: as data, as text and as numbers."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.checks import refuse_infinite
from fastsmooth._data.tables import Schema, Table
from fastsmooth._mars.passes import LEFT, LEVEL, LINEAR, RIGHT, predict
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.threads import run_ranges

PlainFactor = tuple[int, float, int]
"""``(column, knot, kind)``, with the knot as `Table` reads it and a kind from `passes`."""

PlainTerm = tuple[PlainFactor, ...]

_KINDS = {LEFT: "left", LINEAR: "linear", RIGHT: "right", LEVEL: "level"}


class Factor(NamedTuple):
    """One factor of a MARS term.

    Attributes
    ----------
    column : int
        The position of its column x in X.
    name : str
        The column's name.
    kind : str
        ``"right"`` for max(0, x − knot), ``"left"`` for max(0, knot − x), ``"linear"`` for
        x − knot, and ``"level"`` for 1 where x is the category `knot`, else 0.
    knot : object
        A value from the column.
    """

    column: int
    name: str
    kind: str
    knot: Any

    def __str__(self) -> str:
        return _write(self)


class Term(tuple[Factor, ...]):
    """A MARS term: a tuple of the factors that it multiplies. The intercept has none."""

    def __str__(self) -> str:
        return " * ".join(map(str, self)) or "1"


def equation(response: str, terms: tuple[Term, ...], coef: Floats, quantiles: Floats) -> str:
    """One response's model, a term to a line. ``quantiles[j]`` are column j's."""
    lines = [f"{response} = {coef[0]:.6g}"]
    for term, value in zip(terms[1:], coef[1:], strict=True):
        factors = (_write(f, float(np.ptp(quantiles[f.column] / 2))) for f in term)
        sign = "-" if value < 0 else "+"
        lines.append(f"{sign:>{len(response) + 2}} {abs(value):.6g} * {' * '.join(factors)}")
    return "\n".join(lines)


def _write(factor: Factor, spread: float = math.inf) -> str:
    # A name such as 0 or "a-b" would read as arithmetic.
    name = factor.name if factor.name.replace(".", "_").isidentifier() else f"`{factor.name}`"
    if factor.kind == "level":
        return f"[{name} = {factor.knot}]"
    knot = _text(factor.knot, spread)
    if factor.kind == "left":
        return f"max(0, {knot} - {name})"
    gap = f"{name} + {knot[1:]}" if knot[0] == "-" else f"{name} - {knot}"
    if factor.kind == "right":
        return f"max(0, {name if knot == '0' else gap})"
    return name if knot == "0" else f"({gap})"


def _text(knot: Any, spread: float) -> str:
    if isinstance(knot, np.datetime64):
        return str(np.datetime_as_string(knot, "auto"))
    if isinstance(knot, np.timedelta64):
        return f"{knot / np.timedelta64(1, 's'):.15g}s"
    if not isinstance(knot, float):
        return str(knot)
    # A value far from 0 for its column's spread needs more digits. A large one may be such a value.
    digits = 15 if abs(knot) >= 1e3 else 6 + int(math.log10(max(abs(knot) / spread, 1)))
    return f"{knot + 0.0:.{min(digits, 17)}g}"


def describe(term: PlainTerm, schema: Schema) -> Term:
    """A term with the names, categories and dates of the user's table."""

    def value(column: int, knot: float) -> Any:
        if column in schema.levels:
            return schema.levels[column][int(knot)]
        return schema.axes[column].restore(np.array([knot]))[0] if column in schema.axes else knot

    labels = schema.labels
    return Term(Factor(j, labels[j], _KINDS[kind], value(j, knot)) for j, knot, kind in term)


def factor_values(factor: PlainFactor, x: Floats, deriv: bool = False) -> Floats:
    """A factor, or its derivative from the right, at some values of its column."""
    _, knot, kind = factor
    if kind == LEVEL:
        return np.zeros_like(x) if deriv else (x == knot).astype(float)
    if kind == LINEAR:
        return np.ones_like(x) if deriv else x - knot
    if deriv:
        return (x >= knot).astype(float) - (kind == LEFT)
    return np.maximum(kind * (x - knot), 0)


def differentiate(term: PlainTerm, columns: Floats) -> dict[int, Floats]:
    """A term's derivative by each column that it uses, at rows given as `columns` (p, n)."""
    return {
        by: reduce(np.multiply, (factor_values(f, columns[f[0]], f[0] == by) for f in term))
        for by, _, _ in term
    }


class Evaluator:
    """Computes combinations of some terms on the rows of a table."""

    def __init__(self, terms: list[PlainTerm]) -> None:
        used = sorted({column for term in terms for column, _, _ in term})
        # A term is built from its prefixes, some of which may have been pruned.
        index: dict[PlainTerm, int] = {(): 0}
        rows = [(0, 0, 0.0, 0)]
        for term in terms:
            for k, (column, knot, kind) in enumerate(term):
                if index.setdefault(term[: k + 1], len(rows)) == len(rows):
                    rows.append((index[term[:k]], used.index(column), knot, kind))
        self._used: Ints = np.array(used, np.int64)
        self._rows = np.array(rows)
        self._positions = [index[term] for term in terms]

    def __call__(self, table: Table, coef: Floats) -> Floats:
        """``basis @ coef``, with NaN in the rows that miss a value that the terms use."""
        n = table.shape[0]
        spread = np.zeros((coef.shape[1], len(self._rows)))
        spread[:, self._positions] = coef.T
        refuse_oversize((n, coef.shape[1]), "pass fewer rows at a time")
        out = np.empty((n, coef.shape[1]))

        def fill(start: int, stop: int) -> int:
            block = table.block(start, stop)
            if predict(block, self._used, self._rows, spread, out[start:stop]):
                return 0
            used = block[:, self._used]
            out[start:stop][np.isnan(used).any(axis=1)] = np.nan
            return int(np.count_nonzero(np.isinf(used)))

        refuse_infinite(table.name, sum(run_ranges(fill, n, 2 * table.block_rows)))
        return out
