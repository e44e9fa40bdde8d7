"""Where the search for λ starts, in the solvers' units."""

import math

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints, IntsIn, Out, Out2, loop
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.sorting import select
from fastsmooth._smoothing.reduce.knots import FEW_KNOTS
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM

_VERY_FEW_KNOTS = 300
_WIDE_GAP = 10**-4.5
"""The scale w·h³ of a gap that is 3% of the range of x."""

# The scan's steps, in decades of λ. A wave is damped over two decades, so a mean over many rows has
# no narrower dip. A few rows can make one, where there are few or some stand far apart.
_STEP_FOR_FEW_ROWS = 0.4
_STEP = 1.0
_STEP_FOR_MANY_KNOTS = 1.125
_AUTOMATIC_STEP = 1.5
"""The automatic score has no term that a few rows decide, and so no narrow dip."""

_SMALLEST_SCALE = SMALLEST_LAM * 1e10
_LONGEST = 288
"""Room for the finest steps from `_SMALLEST_SCALE` up."""


def scans(
    scales: Floats, starts: Ints, n_knots: Ints, n_rows: Ints, automatic: bool, batch: int
) -> Floats:
    """A column of increasing λ for each curve, which ends in ``inf`` and then any NaN.

    Curve k's `knot_scales` begin at ``starts[k]``. They are left in another order.
    """
    found = np.empty((n_knots.size, _LONGEST))
    return found[:, : _fill(scales, starts, n_knots, n_rows, automatic, batch, found)].T


def brackets(scan: Floats) -> Floats:
    """Columns of increasing λ from interpolation to the line, all finite but for NaN at the end."""
    finite = np.where(scan < np.inf, scan, np.nan)
    low, high, ones = finite[0], np.fmax.reduce(finite), np.ones(scan.shape[1])
    beyond = SMALLEST_LAM * ones, low * 1e-8, low * 1e-4, high * 1e4, 1e30 * ones
    return np.sort(np.vstack((finite[::2], *beyond)), axis=0)


@loop
def _fill(
    scales: Out,
    starts: IntsIn,
    n_knots: IntsIn,
    n_rows: IntsIn,
    automatic: bool,
    batch: int,
    found: Out2,
) -> int:
    """Write a row for each curve, and return the length of the longest."""
    keep_small()
    longest = 1
    for curve in range(n_knots.size):
        knots, first, stop, length = n_knots[curve], starts[curve], starts[curve + 1], 1
        if knots > 2:
            least = most = scales[first]
            for i in range(first, stop):
                least, most = min(least, scales[i]), max(most, scales[i])
            # Everything here is log₁₀ λ. Above `top` the fit is nearly the line, and below `lowest`
            # it interpolates. From `busy` to `top`, df changes fast and the steps are even.
            top, lowest = math.log10(n_rows[curve]), math.log10(max(least, _SMALLEST_SCALE)) - 6
            small = select(scales, first, stop, (stop - first) // 20)
            busy = math.log10(max(small, _SMALLEST_SCALE))
            if automatic:
                step = _AUTOMATIC_STEP if knots > _VERY_FEW_KNOTS else _STEP
            elif knots > FEW_KNOTS:
                step = _STEP_FOR_MANY_KNOTS
            else:
                few_rows_matter = knots <= _VERY_FEW_KNOTS or most > _WIDE_GAP
                step, busy = _STEP_FOR_FEW_ROWS if few_rows_matter else _STEP, lowest + 5
            even = max(math.ceil((top - busy) / step) + 1, 0)
            bottom = top - step * (even - 1)

            # Growing steps lead down to `lowest`: at least two, and enough to fill the last batch.
            steps = 2 + -(even + 6) % batch
            growth = (max(bottom - lowest, step * steps) / step) ** (1 / steps)
            for k in range(-steps, even):
                away = k + 1 - growth ** float(-k) if k < 0 else float(k)
                found[curve, 1 + steps + k] = 10.0 ** (bottom + step * away)
            # The first is for ties with little noise.
            found[curve, 0] = max(found[curve, 1] * 1e-24, SMALLEST_LAM)
            length = steps + even + 4
            found[curve, length - 3] = 1e1 * n_rows[curve]
            found[curve, length - 2] = 1e4 * n_rows[curve]
        found[curve, length - 1] = np.inf
        for k in range(length, longest):
            found[curve, k] = np.nan
        for k in range(longest, length):
            for earlier in range(curve):
                found[earlier, k] = np.nan
        longest = max(longest, length)
    return longest
