"""From a window's sums to its estimates, eight targets at a time.

An estimate is Σ K w y Σₖ gₖ φₖ, where g solves the normal equations for the basis at the target.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._local.reduce.windows import AT, NODE, OWN, SCALE
from fastsmooth._runtime.compile import Floats, In2, In3, IntsIn, Out, Out2, Out3, inline, loop
from fastsmooth._runtime.lanes import (
    WIDTH,
    Lanes,
    keep_small,
    load,
    load_every,
    splat,
    sqrt,
    store,
    where_less,
)

SMALLEST_PIVOT = 1e-280
_LEAST_SLACK = 1e-4  # below this, a better basis would gain nothing
_NEAR = 1e-4  # 1 over the variance, in units of the local mean's, that counts as harmless
_CANCELLED = 8.0  # about how much larger a series' terms are together than the first alone


class WindowFits(NamedTuple):
    """What `solve` writes. The last axis runs over the columns of the windows."""

    condition: Floats
    """About how much rounding errors are magnified."""
    leverage: Floats
    """That of a unit weight at the target."""
    g: Floats
    """By order of the derivative, up to the one asked for, and basis polynomial."""
    estimates: Floats
    """By curve; NaN in a window without weight."""


@inline
def _invert(work: Out, size: int) -> None:
    """Gauss–Jordan elimination of eight matrices in place. A pivot of 0 leaves a row of 0."""
    row = size * WIDTH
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


@inline
def _at_least(values: Lanes, floor: float) -> Lanes:
    return where_less(values, floor, floor, values)


@loop
def solve(
    sums: In3,
    slots: IntsIn,
    windows: In2,
    work: Out,
    conditions: Out,
    leverages: Out,
    g: Out3,
    estimates: Out2,
) -> None:
    """Fill a `WindowFits`. `work` holds (size + 1) · size lanes, for a basis of `size` polynomials.

    Where a polynomial vanishes at every point that has weight, the degree drops.
    """
    keep_small()
    deriv, size, stride = len(g) - 1, g.shape[1], windows.shape[1]
    width, first_terms = sums.shape[2], sums.size >> 1
    row = size * WIDTH
    basis = size * row  # where the work holds the basis at the target, after the matrix
    for i in range(0, stride - WIDTH, WIDTH):
        for k in range(size * size):
            store(work, k * WIDTH, load_every(sums, i * width + slots[k], width))
        mass = load(work, 0)
        _invert(work, size)

        target, scale = load(windows, AT * stride + i), load(windows, SCALE * stride + i)
        leverage = splat(0.0)
        for order in range(deriv + 1):
            value = splat(1.0 * (order == 0))
            for k in range(size):  # differentiate the basis in place, by the product rule
                lower = load(work, basis + k * WIDTH) * order if order else splat(0.0)
                store(work, basis + k * WIDTH, value)
                if k + 1 < size:
                    offset = target - load(windows, (NODE + k) * stride + i)
                    value = (value * offset + lower) * scale
            for k in range(size):
                coefficient = splat(0.0)
                for at in range(0, row, WIDTH):
                    coefficient += load(work, k * row + at) * load(work, basis + at)
                store(g, (order * size + k) * stride + i, coefficient)
                if order == 0:
                    leverage += coefficient * load(work, basis + k * WIDTH)
        store(leverages, i, leverage)

        for curve in range(len(estimates)):
            estimate = where_less(0.0, mass, 0.0, np.nan)
            for k in range(size):
                right = load_every(sums, i * width + slots[(size + curve) * size + k], width)
                estimate += load(g, (deriv * size + k) * stride + i) * right
            store(estimates, curve * stride + i, estimate)

        # The size of the terms on the matrix's diagonal, times the diagonal of its inverse.
        condition = splat(0.0)
        for k in range(size):
            at = i * width + slots[k * size + k]
            terms = load_every(sums, at, width)
            terms += _CANCELLED * load_every(sums, first_terms + at, width)
            inverse = load(work, k * (row + WIDTH))
            if_dropped = where_less(SMALLEST_PIVOT, terms, np.inf, 0.0)
            condition += where_less(0.0, inverse, terms * inverse, if_dropped)
        # Leave-one-out errors divide by 1 − leverage, which magnifies rounding once more.
        slack = 10.0 * (1.0 - leverage * load(windows, OWN * stride + i))
        condition /= where_less(slack, 1.0, _at_least(slack, _LEAST_SLACK), 1.0)
        if deriv == 0:  # so does a target far from where the window's weight is
            condition *= sqrt(_at_least(leverage * mass * _NEAR, 1.0))
        store(conditions, i, condition)
