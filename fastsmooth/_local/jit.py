"""A local fit for users' own compiled code.

Every rule and sum is the public fit's own loop. Only the calls between them are repeated here,
since compiling those would slow everyone's first fit.
"""

import numpy as np

from fastsmooth._local.kernels import KERNELS, taylor_table
from fastsmooth._local.reduce.groups import choose_nodes, form_groups
from fastsmooth._local.reduce.points import PointsIn
from fastsmooth._local.reduce.sweep import RING, layout, sweep
from fastsmooth._local.reduce.windows import (
    AT,
    CENTRE,
    MIDDLE,
    NARROWEST,
    NODE,
    OWN,
    REACH,
    H,
    find_cuts,
    find_distances,
    widen,
)
from fastsmooth._local.solve.attempts import ATTEMPTS, WORST_CONDITION
from fastsmooth._local.solve.equations import solve
from fastsmooth._local.solve.gaps import local_shares
from fastsmooth._runtime.compile import Floats, In, Ints, loop
from fastsmooth._runtime.lanes import WIDTH, keep_small

_MAX_DEGREE = 3
_A, _B = KERNELS["epanechnikov"]
_TAYLOR = taylor_table(KERNELS["epanechnikov"])
_LANES, _SLOTS = zip(*(layout(degree, 1) for degree in range(_MAX_DEGREE + 1)), strict=True)


@loop
def local_polynomial_values(
    x: In, y: In, w: In, x_new: In, bandwidth: float, degree: int
) -> Floats:
    """`fastsmooth.local_polynomial` with the Epanechnikov kernel at some points, on one thread.

    Parameters
    ----------
    x, y, w : contiguous float64 arrays of one length
        All finite. x does not decrease and has more than `degree` distinct values; w is positive.
    x_new : contiguous float64 array
        Finite, and not decreasing.
    bandwidth : float
        The window's half-width. Sparse windows and gaps are treated as in the public fit.
    degree : int
        From 0 to 3.

    Returns
    -------
    ndarray
        The curve at `x_new`.

    Raises
    ------
    ValueError
        If a precondition fails. The checks take one pass.

    Examples
    --------
    >>> import numba, numpy as np
    >>> from fastsmooth.jit import local_polynomial_values
    >>> @numba.njit
    ... def smooth(y):
    ...     x = np.arange(float(y.size))
    ...     return local_polynomial_values(x, y, np.ones(y.size), x, 2.0, 0)
    >>> smooth(np.array([0.0, 0, 10, 0, 0])).round(9)
    array([0., 3., 4., 3., 0.])
    """
    keep_small()
    if not (x.size == y.size == w.size > 0 and bandwidth > 0 and 0 <= degree <= _MAX_DEGREE):
        raise ValueError("x, y and w must have one length, bandwidth be positive and degree 0 to 3")
    levels, values, n = np.empty(x.size), np.empty((x.size, 2)), 0
    centre = y[x.size >> 1]
    for i in range(x.size):
        if not (x[max(i - 1, 0)] <= x[i] and abs(x[i]) + abs(y[i]) + w[i] < np.inf and w[i] > 0):
            raise ValueError("x must be increasing, x and y finite, and w positive and finite")
        if i == 0 or x[i - 1] < x[i]:
            levels[n], values[n, 0], values[n, 1], n = x[i], 0.0, 0.0, n + 1
        values[n - 1, 0] += w[i] / w[0]
        values[n - 1, 1] += w[i] / w[0] * (y[i] - centre)
    if n <= degree:
        raise ValueError("x must have more distinct values than the degree")
    for i in range(x_new.size):
        if not (x_new[max(i - 1, 0)] <= x_new[i] and abs(x_new[i]) < np.inf):
            raise ValueError("x_new must be finite and increasing")
    points = (levels[:n], values, np.empty((0, 2)), n, 0)
    h = min(max(bandwidth, NARROWEST), 1e17 * (x[-1] - x[0]) + NARROWEST)
    curve, shares, above = _local_fits(points, x_new, h, degree)

    ends, count = np.empty(2 * x_new.size), 0  # of the gaps in which the line has a share
    lefts = np.empty(x_new.size, np.int64)
    for i in range(x_new.size):
        if shares[i] < 1:
            for end in levels[above[i] - 1], levels[above[i]]:
                if count == 0 or ends[count - 1] < end:
                    ends[count], count = end, count + 1
            lefts[i] = count - 2
    at_ends = _local_fits(points, ends[:count], h, degree)[0]
    for i in range(x_new.size):
        if shares[i] < 1:
            k = lefts[i]
            way = (x_new[i] - ends[k]) / (ends[k + 1] - ends[k])
            line = (1 - way) * at_ends[k] + way * at_ends[k + 1]
            curve[i] = line + shares[i] * (curve[i] - line) if shares[i] else line
        curve[i] += centre
        if not abs(curve[i]) < np.inf:
            raise ValueError("x_new must be nearer to the data: the local polynomial overflows")
    return curve


@loop
def _local_fits(points: PointsIn, at: In, h: float, degree: int) -> tuple[Floats, Floats, Ints]:
    """At increasing targets: the local fit, its share in the curve, and the level above."""
    keep_small()
    levels, lanes, size, count = points[0], _LANES[degree], degree + 1, at.size
    found, shares, places = np.empty(count), np.empty(count), np.empty(count, np.int64)
    waiting, firsts = np.empty(count, np.int64), np.empty(count + 1, np.int64)
    for i in range(count):
        waiting[i] = i
    for most, careful in ATTEMPTS:
        if count == 0:
            break
        columns = count + WIDTH
        windows, needed = np.empty((NODE + degree, columns)), np.empty(count)
        for k in range(count):
            windows[AT, k], windows[H, k], windows[OWN, k] = at[waiting[k]], h, 0.0
            windows[CENTRE, k] = min(max(at[waiting[k]], levels[0]), levels[-1])
        find_distances(levels, windows[CENTRE][:count], size, needed)
        widen(needed, _A, _B, windows[H], windows[REACH])
        find_cuts(levels, False, windows)

        groups = firsts[: form_groups(points, _A, most, windows, firsts)]
        if careful:
            choose_nodes(points, _A, _B, groups, windows)
        sums = np.empty((2, columns, len(lanes) * WIDTH))
        sums.fill(0.0)
        work = np.empty((RING + 1, _TAYLOR.shape[1] * WIDTH))
        sweep(points, windows, groups, _A, _B, _TAYLOR, lanes, work, sums)
        conditions, leverages = np.empty(columns), np.empty(columns)
        g, estimates = np.empty((1, size, columns)), np.empty((1, columns))
        room = np.empty((size + 1) * size * WIDTH)
        solve(sums, _SLOTS[degree], windows, room, conditions, leverages, g, estimates)

        below, above, reach = np.empty(count), np.empty(count), np.empty(count)
        middles = np.empty(count, np.int64)
        for k in range(count):
            j = middles[k] = int(windows[MIDDLE, k])
            below[k], above[k], reach[k] = levels[max(j - 1, 0)], levels[j], h
        own = local_shares(windows, g[0], _A, _B, below, above, reach, reach, levels, middles)

        tried, count = count, 0
        for k in range(tried):
            i = waiting[k]
            found[i], shares[i], places[i] = estimates[0, k], own[k], middles[k]
            if not conditions[k] < WORST_CONDITION:
                waiting[count], count = i, count + 1
    return found, shares, places
