"""From a window's sums to its estimates, eight targets at a time.

An estimate is Σ K w y Σₖ gₖ φₖ, where the coefficients g depend on x and w alone. Results have a
column per target and the rows named below.
"""

import numpy as np

from fastsmooth._local.reduce.windows import AT, NODE, OWN, SCALE
from fastsmooth._runtime.compile import In2, In3, IntsIn, Out, Out2, loop
from fastsmooth._runtime.lanes import (
    WIDTH,
    keep_small,
    load,
    load_every,
    splat,
    sqrt,
    store,
    where_less,
)

CONDITION = 0  # about how much rounding errors are magnified
MASS = 1  # Σ K w
LEVERAGE = 2  # that of a unit weight at the target
G = 3  # and on: a coefficient for each basis polynomial, then an estimate for each curve

SMALLEST_PIVOT = 1e-280
_LEAST_SLACK = 1e-4  # below this, a better basis would gain nothing
_NEAR = 1e-4  # 1 over the variance, in units of the local mean's, that counts as harmless
_CANCELLED = 8.0  # about how much larger a series' terms are together than the first alone


@loop
def solve(sums: In3, slots: IntsIn, windows: In2, deriv: int, work: Out, results: Out2) -> None:
    """Fill the results. `work` holds (size + 2) · size lanes, for a basis of `size` polynomials.

    Where a polynomial vanishes at every point that has weight, the degree drops.
    """
    keep_small()
    size, stride, width = len(windows) - NODE + 1, windows.shape[1], sums.shape[2]
    row = size * WIDTH
    basis, plane = size * row, sums.size >> 1
    for i in range(0, stride - WIDTH, WIDTH):
        for k in range(size * size):
            store(work, k * WIDTH, load_every(sums, i * width + slots[k], width))
        store(results, MASS * stride + i, load(work, 0))
        # Gauss–Jordan elimination leaves the inverse of the Gram matrix in its place.
        for k in range(size):
            pivot = load(work, k * (row + WIDTH))
            inverse = where_less(SMALLEST_PIVOT, pivot, 1.0 / pivot, 0.0)
            store(work, k * (row + WIDTH), splat(1.0))
            for at in range(k * row, k * row + row, WIDTH):
                store(work, at, load(work, at) * inverse)
            for j in range(size):
                if j != k:
                    factor = load(work, j * row + k * WIDTH)
                    store(work, j * row + k * WIDTH, splat(0.0))
                    for at in range(0, row, WIDTH):
                        less = factor * load(work, k * row + at)
                        store(work, j * row + at, load(work, j * row + at) - less)
        target, scale = load(windows, AT * stride + i), load(windows, SCALE * stride + i)
        for order in range(deriv + 1):  # the basis at the target, differentiated in place
            value = splat(1.0 * (order == 0))
            for k in range(size):
                lower = load(work, basis + k * WIDTH) * order if order else splat(0.0)
                store(work, basis + k * WIDTH, value)
                if k + 1 < size:
                    value = (
                        value * (target - load(windows, (NODE + k) * stride + i)) + lower
                    ) * scale
        condition = leverage = splat(0.0)
        for k in range(size):
            g = splat(0.0)
            for at in range(0, row, WIDTH):
                g += load(work, k * row + at) * load(work, basis + at)
            store(results, (G + k) * stride + i, g)
            leverage += g * load(work, basis + k * WIDTH)
            at = i * width + slots[k * size + k]
            bound = load_every(sums, at, width) + _CANCELLED * load_every(sums, plane + at, width)
            inverse = load(work, k * (row + WIDTH))
            dropped = where_less(SMALLEST_PIVOT, bound, np.inf, 0.0)
            condition += where_less(0.0, inverse, bound * inverse, dropped)
        store(results, LEVERAGE * stride + i, leverage)
        # Leave-one-out errors divide by 1 − leverage, which magnifies rounding once more.
        slack = 10.0 * (1.0 - leverage * load(windows, OWN * stride + i))
        condition /= where_less(
            slack, 1.0, where_less(slack, _LEAST_SLACK, _LEAST_SLACK, slack), 1.0
        )
        if deriv == 0:  # so does a target far from where the window's weight is
            far = leverage * load(results, MASS * stride + i) * _NEAR
            condition *= sqrt(where_less(1.0, far, far, 1.0))
        store(results, CONDITION * stride + i, condition)
        for curve in range(size, len(results) - G):
            estimate = splat(0.0)
            for k in range(size):
                right = load_every(sums, i * width + slots[curve * size + k], width)
                estimate += load(results, (G + k) * stride + i) * right
            store(results, (G + curve) * stride + i, estimate)
