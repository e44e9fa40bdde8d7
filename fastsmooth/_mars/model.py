"""From a source of rows, wherever they are, to all that a fit holds."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._data.tables import Schema
from fastsmooth._losses.families import Family, read_family
from fastsmooth._mars.backward import gcv_factor
from fastsmooth._mars.design import SearchUnits
from fastsmooth._mars.generalized import select_for
from fastsmooth._mars.large import in_blocks, level_counts
from fastsmooth._mars.passes import LEVEL
from fastsmooth._mars.rules import Rules, read_roles
from fastsmooth._mars.selection import Selection, gathered, select
from fastsmooth._mars.terms import Evaluator, PlainTerm, factor_values
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import one_of

_MARGIN = 0.1
"""How far `limits` lie beyond the values that were seen, in their range over √(1 − R²)."""

_MARGIN_OF_PRODUCTS = 0.03
"""That of a model with interactions, which grow faster away from the data."""

_MIDDLE = [6, -7]
"""The quantiles that hold the middle 80% of a column."""


@dataclass(frozen=True)
class Contents:
    """A model as plain data. Arrays have a last axis for the m responses.

    `added` lists the forward pass's terms, and `path` has a row ``(term, rss, gcv, r2)`` for each:
    the model of k terms is made of those that its first k rows name. The model has `size` terms.
    Their sum is on the scale of the `family`'s link, and `limits` holds the least and the greatest
    that it may be. `quantiles` describe the columns, for pictures. `loss` is each column's unscaled
    importance.
    """

    added: list[PlainTerm]
    path: Floats
    size: int
    coef: Floats
    limits: Floats
    loss: Floats
    quantiles: Floats
    responses: tuple[str, ...]
    many: bool
    rows_used: int
    family: str


class _Outcome(NamedTuple):
    """A model's RSS or deviance on some rows, in the design's units; and its values' range."""

    rss: float
    low: Floats
    high: Floats

    def __add__(self, other: "_Outcome") -> "_Outcome":  # type: ignore[override]
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return _Outcome(self.rss + other.rss, low, high)


def fit_source(
    source: Source, schema: Schema, responses: tuple[str, ...], many: bool, **options: Any
) -> Contents:
    """Fit a source as `selection` describes it, with the options of `mars`."""
    family = read_family(one_of(options["family"], "family", ("gaussian", "binomial", "poisson")))
    if len(responses) > 1 and not family.is_least_squares:
        raise ValueError(f"family={family.name!r} takes one response; fit each column of y alone")
    roles = read_roles(schema, options["linear"])
    source = gathered(source)
    rules = Rules.read(source.n_rows, _count_inputs(source, schema), **options)
    search = select if family.is_least_squares else partial(select_for, family)
    chosen = search(source, schema, roles, rules)
    measure = partial(_outcome, family, Evaluator(chosen.terms), chosen.coef, chosen.units)
    outcome = in_blocks(source, measure)
    path, size = _path(chosen, outcome.rss, source, rules), len(chosen.terms)
    unexplained = 1 - path[size - 1, -1] if rules.cautious else 0.0
    return Contents(
        added=chosen.added,
        path=path,
        size=size,
        coef=chosen.coef,
        limits=_limits(chosen, outcome, unexplained),
        loss=chosen.loss,
        quantiles=chosen.quantiles,
        responses=responses,
        many=many,
        rows_used=source.n_rows,
        family=family.name,
    )


def _count_inputs(source: Source, schema: Schema) -> int:
    """The number of columns, with a categorical one counted as the levels that occur, less one."""
    counts = level_counts(source, schema)
    return schema.width + sum(max(int(np.count_nonzero(count)) - 2, 0) for count in counts)


def _outcome(
    family: Family, evaluate: Evaluator, coef: Floats, units: SearchUnits, rows: Sample
) -> _Outcome:
    y = np.ascontiguousarray(rows.y[:, -coef.shape[1] :])
    fitted = evaluate.at(rows, coef)
    if not family.is_least_squares:
        deviance = family.working(y[:, 0], fitted[:, 0]).times(rows.w).deviance.sum()
        return _Outcome(units.scaled(float(deviance)), fitted.min(axis=0), fitted.max(axis=0))
    scaled = (y - fitted) * units.scale[-1]
    scaled *= np.sqrt((rows.w[:, None] if rows.w.size else 1.0) / units.heaviest)
    low, high = np.minimum(y, fitted).min(axis=0), np.maximum(y, fitted).max(axis=0)
    return _Outcome(float(np.einsum("ij,ij", scaled, scaled)), low, high)


def _limits(chosen: Selection, outcome: _Outcome, unexplained: float) -> Floats:
    """The least and the greatest prediction. The better the fit, the further it is trusted."""
    seen, outwards = np.array([outcome.low, outcome.high]), np.array([[-1], [1]])
    if not unexplained:
        return seen + outwards * np.inf
    spread = (outcome.high - outcome.low) / math.sqrt(unexplained)
    if max(map(len, chosen.terms)) > 1:
        return seen + outwards * _MARGIN_OF_PRODUCTS * spread
    return seen + outwards * np.maximum(_MARGIN * spread, _room_for_trends(chosen))


def _room_for_trends(chosen: Selection) -> Floats:
    """The most that an additive model falls, and rises, as one column goes on beyond its data.

    It goes by the width of its middle: most of the range of a column of times, but little of that
    of a heavy-tailed one.
    """
    changes = np.zeros((len(chosen.quantiles), 2, chosen.coef.shape[1]))
    for (factor,), coef in zip(chosen.terms[1:], chosen.coef[1:], strict=True):
        column, _, kind = factor
        if kind != LEVEL:
            x = chosen.quantiles[column]
            ends, steps = x[[0, -1]], np.ptp(x[_MIDDLE]) * np.array([-1, 1])
            moves = factor_values(factor, ends + steps) - factor_values(factor, ends)
            changes[column] += np.outer(moves, coef)
    return np.array([-changes.min(axis=(0, 1)), changes.max(axis=(0, 1))])


def _path(chosen: Selection, own_rss: float, source: Source, rules: Rules) -> Floats:
    """The path's RSS is a difference of large sums; the residuals give the chosen model's own."""
    rss = np.maximum(chosen.rss - chosen.rss[len(chosen.terms) - 1] + own_rss, 0)
    r2 = np.maximum(1 - rss / chosen.total, 0) if chosen.total else np.ones(1)
    factor = gcv_factor(np.arange(1, rss.size + 1), source.n_rows, rules.penalty)
    _, scale, heaviest = chosen.units
    with np.errstate(over="ignore", invalid="ignore"):
        rss = rss / scale[-1] / scale[-1] * heaviest
        gcv = np.where(factor < np.inf, rss / source.total_weight * factor, np.inf)
    return np.array([chosen.order, rss, gcv, r2]).T
