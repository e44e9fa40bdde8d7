"""Local polynomials of rows that stay where they are, in any order.

Points in memory take two passes. The first finds the x nearest to each point, which settles the
windows. The second reduces each window to a triangular factor. Where that loses digits, a third
finds a stand-in for the rows, to be fitted in memory. For lazy points, rows and points are sorted
into slabs of x, and each slab of points is fitted on such a stand-in.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked, Lazy, PerRow
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.reduce.chunks import SlabRows, WindowRule, rows_near
from fastsmooth._local.reduce.rows import SortedCurves, SortedRows, typical_and_rounding
from fastsmooth._local.reduce.windows import bounded
from fastsmooth._local.solve.attempts import Attempt
from fastsmooth._local.solve.factors import Factored, Plan, factors, join_factors
from fastsmooth._local.solve.gaps import Gaps, find_blend, local_shares
from fastsmooth._local.solve.model import LocalModel, check_deriv, refuse_overflow
from fastsmooth._local.solve.smoother import LocalSmoother
from fastsmooth._pickle import State
from fastsmooth._results.model import ChunkedModel, left_out_squares
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

OnRows = Callable[[State, Sample, Floats, Floats], Floats]
"""Results at some targets, from the settings, the `SlabRows` near them, a typical y, and them."""

_SMALLEST_PIVOT = 1e-4
"""Of its column in a factor. Rounding errors grow by at most about the inverse square of that."""


class _RowTotals(NamedTuple):
    """For the smoother matrix S: tr S, tr SᵀS, Σ w·residual², and that for leave-one-out."""

    df: Floats
    squared_weights: Floats
    squares: Floats
    left_out: Floats


class ChunkedLocalModel(ChunkedModel):
    """Holds nothing but the settings: every result is computed from the rows when it is asked."""

    def __init__(self, sample: Chunked, settings: State) -> None:
        self.sample, self._settings = sample, settings
        bandwidth = float(bounded(self.window_width, np.ptp(sample.bounds)))
        self._rule = WindowRule(KERNELS[settings["kernel"]], settings["degree"], bandwidth)

    def settings(self) -> State:
        return self._settings

    @property
    def window_width(self) -> float:
        return self._settings["bandwidth"]

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        check_deriv(deriv, self._rule.degree)
        at, places = np.unique(x, return_inverse=True)
        if not at.size:
            return np.empty((0, self.sample.n_curves))
        nearby = self.sample.reduce(partial(_nearby, self._rule.degree, at), join=_join_nearby)
        plan = _plan(self._rule, at, nearby)
        joined = self.sample.reduce(partial(factors, plan=plan), join=join_factors)
        values, doubtful = np.empty((at.size, self.sample.n_curves)), _doubtful(plan, joined)
        if not doubtful.all():
            values[~doubtful] = _curves(deriv, plan._replace(at=at[~doubtful]), joined)
        if doubtful.any():
            at, typical_y = at[doubtful], plan.typical_y
            x = _keep_nearest(plan.nearest, at, self._rule.degree)
            rows = rows_near(self.sample, self._rule, at, x, typical_y)
            values[doubtful] = _curves_on(deriv, self._settings, rows, typical_y, at)
        return values[places]

    def evaluate_lazily(self, x: PerRow, deriv: int) -> PerRow:
        check_deriv(deriv, self._rule.degree)
        return self._by_slab(x, partial(_curves_on, deriv), self.sample.n_curves)

    def leverage(self) -> PerRow:
        per_weight = self._by_slab(self.sample.x, _unit_leverages, 1)
        return self.sample.map(_times_weights, per_weight, width=1)

    @cached_property
    def _totals(self) -> _RowTotals:
        width = 2 + self.sample.n_curves
        found = self._by_slab(self.sample.x, _all_at_rows, width, variances=True)
        return self.sample.reduce(_row_totals, found)

    @cached_property
    def df(self) -> Floats:  # type: ignore[override]
        return self._totals.df

    def residual_df(self) -> Floats:
        return self.sample.n_rows - 2 * self.df + self._totals.squared_weights

    def rss(self) -> Floats:
        return self._totals.squares

    def loocv(self) -> Floats:
        return self._totals.left_out / self.sample.total_weight

    def _by_slab(self, points: PerRow, task: OnRows, width: int, variances: bool = False) -> PerRow:
        slabs = self.sample.slabs(points)
        rows = SlabRows(slabs, self.sample.bounds, self._rule, variances)
        on_slab = partial(_on_slab, task, self._settings, rows.typical_y)

        def values(low: float, high: float, at: Lazy) -> Lazy:
            return slabs.later(on_slab, at, *rows.around(low, high, at))

        return slabs.at_points(values, width)


def _on_slab(task: OnRows, settings: State, typical_y: Floats, at: Floats, *near: Sample) -> Floats:
    return task(settings, near[0].followed_by(*near[1:]), typical_y, at)


def _curves_on(deriv: int, settings: State, rows: Sample, typical_y: Floats, at: Floats) -> Floats:
    values = LocalModel.restore(rows, settings).evaluate(at, deriv)
    return values if deriv else values + typical_y


def _at_levels(settings: State, rows: Sample, typical_y: Floats, at: Floats) -> Floats:
    """At some of the rows' x: the leverage of a unit weight, and the curves."""
    curves = SortedCurves(SortedRows(rows), rows.y)
    smoother, own = LocalSmoother(curves.rows, settings), curves.rows.w[np.searchsorted(rows.x, at)]
    points = curves.points(smoother.moment_count)
    found = smoother.fit(points, at, 0, Attempt.leverages_and_estimates, own)
    per_weight = found[0] * (rows.n_rows / rows.total_weight)
    return np.column_stack((per_weight, found[1:].T + curves.centre + typical_y))


def _unit_leverages(settings: State, rows: Sample, typical_y: Floats, at: Floats) -> Floats:
    return _at_levels(settings, rows, typical_y, at)[:, :1]


def _all_at_rows(settings: State, rows: Sample, typical_y: Floats, at: Floats) -> Floats:
    """Σᵢ lᵢ², where the estimate is Σᵢ lᵢ yᵢ; and then `_at_levels`."""
    variances_of_means = rows.y[:, -1] / rows.w
    rows = rows.with_y(rows.y[:, :-1])
    squares = LocalModel.restore(rows, settings).variance(at, 0, variances_of_means)
    return np.column_stack((squares, _at_levels(settings, rows, typical_y, at)))


def _times_weights(chunk: Sample, per_weight: Floats) -> Floats:
    return np.minimum(per_weight * chunk.w[:, None] if chunk.w.size else per_weight, 1)


def _row_totals(chunk: Sample, found: Floats) -> _RowTotals:
    squared_weights, per_weight, fitted = np.split(found, [1, 2], axis=1)
    leverage = _times_weights(chunk, per_weight)
    return _RowTotals(
        leverage.sum(axis=0),
        squared_weights.sum(axis=0),
        chunk.sum_of_squares(chunk.y - fitted),
        left_out_squares(chunk, fitted, leverage),
    )


class _Nearby(NamedTuple):
    """The distinct x that are nearest to some targets, and a typical y from the most `rows`."""

    at: Floats
    degree: int
    x: Floats
    rows: int
    typical_y: Floats


def _nearby(degree: int, at: Floats, chunk: Sample) -> _Nearby:
    x = _keep_nearest(np.unique(chunk.x), at, degree)
    return _Nearby(at, degree, x, chunk.n_rows, typical_and_rounding(chunk.y)[0])


def _join_nearby(left: _Nearby, right: _Nearby) -> _Nearby:
    larger = left if left.rows >= right.rows else right
    return larger._replace(x=_keep_nearest(np.union1d(left.x, right.x), left.at, left.degree))


def _keep_nearest(x: Floats, at: Floats, degree: int) -> Floats:
    """Enough of some distinct x to settle the windows at the targets and at their neighbours."""
    nearest = np.searchsorted(x, at)[:, None] + np.arange(-degree - 2, degree + 2)
    return x[np.unique(nearest.clip(0, x.size - 1))]


def _plan(rule: WindowRule, at: Floats, found: _Nearby) -> Plan:
    x, degree = found.x, min(rule.degree, found.x.size - 1)
    return Plan(rule.kernel, rule.bandwidth, degree, at, x, *rule.windows(x, at), found.typical_y)


def _doubtful(plan: Plan, joined: Floats) -> NDArray[np.bool_]:
    """The targets with a window whose rows are too close together for powers of u to tell apart."""
    r, x = joined[:, :, : plan.degree + 1], plan.nearest
    pivots, columns = np.abs(np.diagonal(r, axis1=1, axis2=2)), np.abs(r).max(axis=1)
    is_lost = (pivots <= _SMALLEST_PIVOT * columns).any(axis=1)
    above = np.searchsorted(x, plan.at)
    centres = plan.at, x.take(above - 1, mode="clip"), x.take(above, mode="clip")
    return np.any(is_lost[np.searchsorted(plan.centres[:-1], centres)], axis=0)


def _curves(deriv: int, plan: Plan, joined: Floats) -> Floats:
    def local_fits(at: Floats) -> Floats:
        return Factored.of(plan, joined, at).estimates(deriv)

    own, x = Factored.of(plan, joined, plan.at), plan.nearest
    places = np.searchsorted(x, own.centres)
    reach = np.full(places.size, plan.bandwidth * plan.kernel.reach)
    gaps = Gaps(x.take(places - 1, mode="clip"), x[places], reach, reach)
    with np.errstate(all="ignore"):  # in gaps, where the line takes over; or refused below
        values, influences = own.estimates(deriv), own.influences()
    if blend := find_blend(x, plan.at, local_shares(*influences, *plan.kernel, *gaps, x, places)):
        values[:, blend.targets] = blend.mix(local_fits)
    return refuse_overflow(values.T if deriv else values.T + plan.typical_y)
