"""Cleveland's robustness iterations: refit with less weight on the rows with large residuals."""

from typing import NamedTuple

import numpy as np

from fastsmooth._local.reduce.points import Points
from fastsmooth._local.reduce.rows import IN_CACHE, SortedCurves
from fastsmooth._local.solve.attempts import Attempt
from fastsmooth._local.solve.smoother import LocalSmoother
from fastsmooth._losses.along import median
from fastsmooth._losses.robust import bisquare
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

CUTOFF = 6  # median absolute residuals


class Weighted(NamedTuple):
    """A linear fit's points and sorted row weights, after some iterations.

    `values` are its estimates at the smoother's stations, if those are known already.
    """

    points: Points
    w: Floats
    iterations: int
    values: Floats | None


def reweight(smoother: LocalSmoother, curves: SortedCurves, most: int) -> Weighted:
    """Iterate on one curve `most` times, or until its residuals are mostly 0."""
    rows, w = curves.rows, curves.rows.w
    points = rows.points(w, curves.y, smoother.moment_count)
    values = smoother.fit(points, smoother.stations, 0, Attempt.estimates)
    for done in range(most):
        sizes = _absolute_residuals(smoother, curves, values)
        typical = median(sizes)
        if typical <= curves.rounding[0]:
            return Weighted(points, w, done, values)
        w = to_weights(sizes, CUTOFF * typical, rows.w)
        del points  # before the next ones take their memory
        points = rows.points(w, curves.y, smoother.moment_count)
        if rows.starts is None:
            w = points.values[: points.n, 0]  # the same numbers
        del sizes
        smoother.update(points, values)
    return Weighted(points, w, most, values)


def _absolute_residuals(smoother: LocalSmoother, curves: SortedCurves, values: Floats) -> Floats:
    fitted, y = smoother.at_rows(values)[:, 0], curves.y[:, 0]
    sizes = np.empty(y.size) if np.may_share_memory(fitted, values) else fitted

    def task(start: int, stop: int) -> None:
        out = sizes[start:stop]
        np.abs(np.subtract(y[start:stop], fitted[start:stop], out=out), out=out)

    run_ranges(task, y.size, 2 * IN_CACHE)
    return sizes


def to_weights(sizes: Floats, cutoff: float, prior: Floats) -> Floats:
    """Turn absolute residuals into weights, in place."""

    def task(start: int, stop: int) -> None:
        u = bisquare(sizes[start:stop], cutoff)
        if prior.size:
            u *= prior[start:stop]

    run_ranges(task, sizes.size, 2 * IN_CACHE)
    return sizes
