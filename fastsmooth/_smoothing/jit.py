"""The smoothing spline's solver for users' own compiled code."""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, loop
from fastsmooth._smoothing.solve.filters import BLOCK, LANES, STATE, advance, finish
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM


@loop
def smoothing_spline_solve(x: In, y: In, w: In, lam: float) -> tuple[Floats, Floats]:
    """The fitted values and leverages of the cubic smoothing spline, on one thread.

    Parameters
    ----------
    x, y, w : contiguous float64 arrays of one length
        All finite. x does not decrease and has at least two distinct values; w is positive.
    lam : float
        As in `fastsmooth.smoothing_spline`, from 0 to ``inf``.

    Returns
    -------
    fitted, leverage : ndarray

    Raises
    ------
    ValueError
        If a precondition fails. The checks take one pass.

    Examples
    --------
    >>> import numba, numpy as np
    >>> from fastsmooth.jit import smoothing_spline_solve
    >>> @numba.njit
    ... def smooth(y):
    ...     x = np.arange(float(y.size))
    ...     return smoothing_spline_solve(x, y, np.ones(y.size), 1.0)[0]
    >>> (21 * smooth(np.array([0.0, 1, 0, 1]))).round(9)
    array([ 4.,  9., 12., 17.])
    """
    n = x.size
    if y.size != n or w.size != n:
        raise ValueError("x, y and w must have the same length")
    if n < 2 or not 0 < x[n - 1] - x[0] < np.inf:
        raise ValueError("x must be finite and increasing, with at least two distinct values")
    if not lam >= 0:
        raise ValueError("lam must be 0 or more")
    mean_w = 0.0
    for i in range(n):
        if not (x[max(i - 1, 0)] <= x[i] and abs(y[i]) < np.inf and 0 < w[i] < np.inf):
            raise ValueError("x must be increasing, y finite, and w positive and finite")
        mean_w += w[i] / n

    centre, scale = y[n // 2], 1 / (x[n - 1] - x[0])
    centred, weights = np.empty((n, 1)), np.empty(n)
    for i in range(n):
        centred[i, 0], weights[i] = y[i] - centre, w[i] / mean_w
    qs, flat = np.empty((1, LANES)), np.empty((1, STATE))
    checkpoints = np.empty((1, n // BLOCK + 2, STATE))
    for k in range(STATE):
        qs[0, k % LANES] = 1 / max(lam * scale * scale * scale / mean_w, SMALLEST_LAM)
        flat[0, k] = checkpoints[0, 0, k] = k < LANES
    points, stretch = (x, weights, centred, scale, np.empty(0)), (0, n, 1, x[0], x[n - 1])
    value, variance, nothing = np.empty((n, 1)), np.empty((n, 1)), np.empty((0, 0))
    no_ties = np.empty(0, np.int64), weights, weights, nothing  # tied rows are gaps of length 0
    one_stretch = no_ties[0], np.empty(0)
    fields = value, nothing, nothing, variance
    advance(points, stretch, qs, checkpoints, np.empty((0, 0, 0)))
    finish(
        points,
        no_ties,
        stretch,
        one_stretch,
        qs,
        checkpoints,
        flat,
        fields,
        np.empty((1, 4, LANES)),
    )
    fitted, leverage = np.empty(n), weights
    for i in range(n):
        fitted[i], leverage[i] = value[i, 0] + centre, variance[i, 0] * weights[i]
    return fitted, leverage
