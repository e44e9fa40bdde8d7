"""Local polynomials of rows that stay where they are, in any order.

Each request for points is two passes. The first finds the x nearest to each point, which settles
the windows. The second reduces each window to a triangular factor.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked, Pass, PerRow
from fastsmooth._local.kernels import KERNELS, Kernel
from fastsmooth._local.reduce.rows import typical_and_rounding
from fastsmooth._local.reduce.windows import bounded, needed_distance, widen
from fastsmooth._local.solve.factors import Factored, Plan, factors, join_factors
from fastsmooth._local.solve.gaps import Gaps, find_blend, local_shares
from fastsmooth._local.solve.model import check_deriv, refuse_overflow
from fastsmooth._pickle import State
from fastsmooth._results.model import ChunkedModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property


class ChunkedLocalModel(ChunkedModel):
    """Holds nothing but the settings: every result is computed from the rows when it is asked."""

    def __init__(self, sample: Chunked, settings: State) -> None:
        self.sample, self._settings = sample, settings

    def settings(self) -> State:
        return self._settings

    @property
    def window_width(self) -> float:
        return self._settings["bandwidth"]

    def _at(
        self,
        points: PerRow,
        task: Callable[[Sample, Plan], Floats],
        read: Callable[[Plan, Floats], Floats],
        width: int = 1,
    ) -> PerRow:
        """What `read` makes of the joined factors that `task` finds in each chunk."""
        kernel, degree = KERNELS[self._settings["kernel"]], self._settings["degree"]
        bandwidth = float(bounded(self.window_width, np.ptp(self.sample.bounds)))
        passes = (
            Pass(partial(_nearby, degree), _join_nearby, partial(_plan, kernel, bandwidth)),
            Pass(task, join_factors, read),
        )
        return self.sample.at_points(points, passes, width)

    def evaluate_lazily(self, x: PerRow, deriv: int) -> PerRow:
        check_deriv(deriv, self._settings["degree"])
        return self._at(x, factors, partial(_curves, deriv), self.sample.n_curves)

    evaluate = evaluate_lazily  # points in memory give values in memory

    def leverage(self) -> PerRow:
        per_weight = self._at(self.sample.x, _factors_without_y, _unit_leverages)
        return self.sample.map(_times_weights, per_weight, width=1)

    def residual_df(self) -> Floats:
        return self._residual_df

    @cached_property
    def _residual_df(self) -> Floats:
        squares = self._at(self.sample.x, _plain_and_squared_factors, _squared_weights)
        return self.sample.n_rows - 2 * self.df + self.sample.reduce(_total, squares)


class _Nearby(NamedTuple):
    """The distinct x that are nearest to some targets, and a typical y from the most `rows`."""

    at: Floats
    degree: int
    x: Floats
    rows: int
    typical_y: Floats


def _nearby(degree: int, chunk: Sample, at: Floats) -> _Nearby:
    x = _keep_nearest(np.unique(chunk.x), at, degree)
    return _Nearby(at, degree, x, chunk.n_rows, typical_and_rounding(chunk.y)[0])


def _join_nearby(left: _Nearby, right: _Nearby) -> _Nearby:
    larger = left if left.rows >= right.rows else right
    return larger._replace(x=_keep_nearest(np.union1d(left.x, right.x), left.at, left.degree))


def _keep_nearest(x: Floats, at: Floats, degree: int) -> Floats:
    """Enough of some distinct x to settle the windows at the targets and at their neighbours."""
    nearest = np.searchsorted(x, at)[:, None] + np.arange(-degree - 2, degree + 2)
    return x[np.unique(nearest.clip(0, x.size - 1))]


def _plan(kernel: Kernel, bandwidth: float, at: Floats, found: _Nearby) -> Plan:
    x, degree = found.x, min(found.degree, found.x.size - 1)
    inside = at.clip(x[0], x[-1])
    above = np.searchsorted(x, inside)
    above = above[x[above] != inside]  # only a target in a gap may need its neighbours' fits
    centres = np.unique(np.concatenate((inside, x[above - 1], x[above])))
    h, reach = np.full((2, centres.size), bandwidth)
    widen(needed_distance(x, centres, degree), *kernel, h, reach)
    return Plan(kernel, bandwidth, degree, at, x, centres, h, reach, found.typical_y)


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


def _factors_without_y(chunk: Sample, plan: Plan) -> Floats:
    return factors(chunk.with_y(chunk.y[:, :0]), plan._replace(typical_y=np.empty(0)))


def _unit_leverages(plan: Plan, joined: Floats) -> Floats:
    return np.square(Factored.of(plan, joined, plan.at).solved(0)).sum(axis=1, keepdims=True)


def _times_weights(chunk: Sample, per_weight: Floats) -> Floats:
    return np.minimum(per_weight * chunk.w[:, None] if chunk.w.size else per_weight, 1)


def _plain_and_squared_factors(chunk: Sample, plan: Plan) -> Floats:
    """The factors of each window, and then those under the squares of the kernel and weights."""
    squared = Sample(chunk.x, chunk.y, chunk.w**2), plan._replace(kernel=plan.kernel.squared())
    return np.concatenate((_factors_without_y(chunk, plan), _factors_without_y(*squared)))


def _squared_weights(plan: Plan, joined: Floats) -> Floats:
    """Σᵢ lᵢ² at each target, where its estimate is Σᵢ lᵢ yᵢ."""
    plain, squared = (Factored.of(plan, half, plan.at) for half in np.split(joined, 2))
    return np.square(squared.r @ plain.g()[..., None]).sum(axis=1)


def _total(_: Sample, values: Floats) -> float:
    return float(values.sum())
