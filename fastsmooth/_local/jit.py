"""A local fit for users' own compiled code.

Every rule and sum is the public fit's own loop. Only the calls between them are repeated here,
since compiling those would slow everyone's first fit. They all stand in one function: Numba
optimises a loop again for each level of calls above it.
"""

import numpy as np

from fastsmooth._local.kernels import KERNELS, taylor_table
from fastsmooth._local.reduce.groups import choose_nodes, form_groups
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
from fastsmooth._runtime.compile import Floats, In, Out, Out2, inline, loop
from fastsmooth._runtime.lanes import WIDTH, keep_small

_MAX_DEGREE = 3
_A, _B = KERNELS["epanechnikov"]
_TAYLOR = taylor_table(KERNELS["epanechnikov"])
_LANES, _SLOTS = zip(*(layout(degree, 1) for degree in range(_MAX_DEGREE + 1)), strict=True)

# The rows of the table of targets: each one's x, local fit, its share, and the x on either side.
_TARGET, _ESTIMATE, _SHARE, _BELOW, _ABOVE, _FIELDS = range(6)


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
    levels, values, centre = np.empty(x.size), np.empty((x.size, 2)), y[x.size >> 1]
    levels = levels[: _pool(x, y, w, centre, levels, values)]
    if levels.size <= degree:
        raise ValueError("x must have more distinct values than the degree")
    points = levels, values, np.empty((0, 2)), levels.size, 0
    lanes, size = _LANES[degree], degree + 1
    h = min(max(bandwidth, NARROWEST), 1e17 * (x[-1] - x[0]) + NARROWEST)

    # The targets are x_new, and after those the ends of the gaps in which the line has a share.
    table, waiting = np.empty((_FIELDS, 3 * x_new.size)), np.empty(2 * x_new.size + 1, np.int64)
    firsts, first, stop = np.empty(waiting.size, np.int64), 0, _list_targets(x_new, table)
    while first < stop:
        count = stop - first
        for k in range(count):
            waiting[k] = first + k
        for most, careful in ATTEMPTS:
            columns = count + WIDTH
            windows, needed = np.empty((NODE + degree, columns)), np.empty(count)
            for k in range(count):
                at = windows[AT, k] = table[_TARGET, waiting[k]]
                windows[CENTRE, k] = min(max(at, levels[0]), levels[-1])
                windows[H, k], windows[OWN, k] = h, 0.0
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
                i = waiting[count] = waiting[k]
                table[_ESTIMATE, i], table[_SHARE, i] = estimates[0, k], own[k]
                table[_BELOW, i], table[_ABOVE, i] = below[k], above[k]
                count += not conditions[k] < WORST_CONDITION
            if count == 0:
                break
        first, stop = stop, stop if first else _list_gap_ends(table, stop)
    curve = np.empty(x_new.size)
    _blend(table, centre, curve)
    return curve


@inline
def _pool(x: In, y: In, w: In, centre: float, levels: Out, values: Out2) -> int:
    """Check the rows, write the distinct x with their Σ w and Σ w·(y − centre), and count them."""
    n = 0
    for i in range(x.size):
        if not (x[max(i - 1, 0)] <= x[i] and abs(x[i]) + abs(y[i]) + w[i] < np.inf and w[i] > 0):
            raise ValueError("x must be increasing, x and y finite, and w positive and finite")
        if i == 0 or x[i - 1] < x[i]:
            levels[n], values[n, 0], values[n, 1], n = x[i], 0.0, 0.0, n + 1
        values[n - 1, 0] += w[i] / w[0]
        values[n - 1, 1] += w[i] / w[0] * (y[i] - centre)
    return n


@inline
def _list_targets(x_new: In, table: Out2) -> int:
    for i in range(x_new.size):
        if not (x_new[max(i - 1, 0)] <= x_new[i] and abs(x_new[i]) < np.inf):
            raise ValueError("x_new must be finite and increasing")
        table[_TARGET, i] = x_new[i]
    return x_new.size


@inline
def _list_gap_ends(table: Out2, count: int) -> int:
    """After so many targets, list both ends of each gap that needs its line. Return the total."""
    stop = count
    for i in range(count):
        if table[_SHARE, i] < 1 and (stop == count or table[_TARGET, stop - 1] < table[_ABOVE, i]):
            table[_TARGET, stop], table[_TARGET, stop + 1] = table[_BELOW, i], table[_ABOVE, i]
            stop += 2
    return stop


@inline
def _blend(table: Out2, centre: float, curve: Out) -> None:
    """Write the curve at the first targets, from the local fits there and at their gaps' ends."""
    end = curve.size
    for i in range(curve.size):
        value, share, below = table[_ESTIMATE, i], table[_SHARE, i], table[_BELOW, i]
        if share < 1:
            end += 2 * (table[_TARGET, end] < below)
            way = (table[_TARGET, i] - below) / (table[_ABOVE, i] - below)
            line = (1 - way) * table[_ESTIMATE, end] + way * table[_ESTIMATE, end + 1]
            value = line + share * (value - line) if share else line
        curve[i] = value + centre
        if not abs(curve[i]) < np.inf:
            raise ValueError("x_new must be nearer to the data: the local polynomial overflows")
