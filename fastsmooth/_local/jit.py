"""A local fit for users' own compiled code."""

import numpy as np

from fastsmooth._local.reduce.groups import choose_nodes, form_groups
from fastsmooth._local.reduce.kernels import KERNELS, taylor_table
from fastsmooth._local.reduce.sweep import RING, layout, sweep
from fastsmooth._local.reduce.windows import (
    AT,
    CENTRE,
    NARROWEST,
    NODE,
    OWN,
    REACH,
    WIDENING,
    H,
    find_cuts,
    find_distances,
)
from fastsmooth._local.solve.engine import ATTEMPTS, WORST_CONDITION
from fastsmooth._local.solve.estimates import CONDITION, G, solve
from fastsmooth._runtime.compile import Floats, In, loop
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
        The window's half-width. A window with too few distinct x widens.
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
    count, size = x_new.size, degree + 1
    centres, needed, waiting = np.empty(count), np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        if not (x_new[max(i - 1, 0)] <= x_new[i] and abs(x_new[i]) < np.inf):
            raise ValueError("x_new must be finite and increasing")
        centres[i], waiting[i] = min(max(x_new[i], x[0]), x[-1]), i
    levels, found = levels[:n], np.empty(count)
    find_distances(levels, centres, size, needed)
    points, lanes = (levels, values, np.empty((0, 2)), n, 0), _LANES[degree]
    h = min(max(bandwidth, NARROWEST), 1e17 * (x[-1] - x[0]) + NARROWEST)
    firsts = np.empty(count + 1, np.int64)
    for most, careful in ATTEMPTS:
        windows = np.empty((NODE + degree, count + WIDTH))
        for k in range(count):
            i = waiting[k]
            windows[AT, k], windows[CENTRE, k], windows[OWN, k] = x_new[i], centres[i], 0.0
            windows[H, k] = windows[REACH, k] = h if needed[i] < h else WIDENING * needed[i]
        find_cuts(levels, False, windows)
        groups = firsts[: form_groups(points, _A, most, windows, firsts)]
        if careful:
            choose_nodes(points, _A, _B, groups, windows)
        sums = np.empty((2, count + WIDTH, len(lanes) * WIDTH))
        sums.fill(0.0)
        work = np.empty((RING + 1, _TAYLOR.shape[1] * WIDTH))
        sweep(points, windows, groups, _A, _B, _TAYLOR, lanes, work, sums)
        results = np.empty((G + size + 1, count + WIDTH))
        solve(sums, _SLOTS[degree], windows, 0, np.empty((size + 1) * size * WIDTH), results)
        tried, count = count, 0
        for k in range(tried):
            found[waiting[k]] = results[-1, k] + centre
            if not results[CONDITION, k] < WORST_CONDITION:
                waiting[count], count = waiting[k], count + 1
    return found
