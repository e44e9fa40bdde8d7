"""From a window's sums to its estimates, eight targets at a time.

An estimate is Σ K(u) p(u) w y, where the polynomial p depends on x and w alone. Results have a
column per target. Row 0 is p(0), which is the leverage over w; then comes a row for each further
channel.
"""

import numpy as np

from fastsmooth._core.compile import Floats, In2, In3, inline, loop
from fastsmooth._core.lanes import WIDTH, Lanes, load, splat, store, where_less
from fastsmooth._local.windows import AT, CENTRE, H

WORST_CONDITION = 1e6
"""The most by which a solve may magnify rounding errors."""


@inline
def falling(k: int, deriv: int) -> float:
    """k!/(k − deriv)!"""
    product = 1.0
    for j in range(deriv):
        product *= k - j
    return product


@inline
def _term(sums: In3, channel: int, k: int, i: int) -> Lanes:
    return load(sums, (channel * sums.shape[1] + k) * sums.shape[2] + i)


@inline
def _dot(coefficients: In2, row: int, size: int, sums: In3, channel: int, k: int, i: int) -> Lanes:
    """Σ K v uᵏ q(u), for the polynomial q in a row of the coefficients."""
    total = splat(0.0)
    for j in range(size):
        q = load(coefficients, row * coefficients.shape[1] + j * WIDTH)
        total += q * _term(sums, channel, k + j, i)
    return total


@inline
def _add_multiple(coefficients: In2, row: int, factor: Lanes, source: int) -> None:
    for j in range(source + 1):
        at = row * coefficients.shape[1] + j * WIDTH
        added = factor * load(coefficients, source * coefficients.shape[1] + j * WIDTH)
        store(coefficients, at, load(coefficients, at) + added)


@loop
def solve(sums: In3, squares: In3, windows: In2, deriv: int) -> Floats:
    """The estimates, or given `squares`, the sums under K², the variances Σ K² p² v.

    Row 0 is NaN where the sums have lost too many digits.
    """
    channels, size, stride = len(sums) - 1, (sums.shape[1] + 1) // 2, windows.shape[1]
    results = np.empty((channels, stride))
    # Rows: the window's monic orthogonal polynomials, then p, then their inverse squared norms.
    work = np.empty((size + 2, size * WIDTH))
    width = size * WIDTH
    p, norms = size, (size + 1) * width
    for i in range(0, stride - WIDTH, WIDTH):
        for at in range(0, norms, WIDTH):
            store(work, at, splat(0.0))
        per_h = 1.0 / load(windows, H * stride + i)
        u = (load(windows, AT * stride + i) - load(windows, CENTRE * stride + i)) * per_h
        unit = splat(1.0)
        for _ in range(deriv):
            unit *= per_h
        condition = splat(0.0)
        for k in range(size):
            store(work, k * width + k * WIDTH, splat(1.0))
            for lower in range(k):
                overlap = _dot(work, lower, lower + 1, sums, 0, k, i)
                _add_multiple(work, k, 0.0 - overlap * load(work, norms + lower * WIDTH), lower)
            norm = _dot(work, k, k + 1, sums, 0, k, i)
            inverse = where_less(0.0, norm, 1.0 / norm, np.nan)
            store(work, norms + k * WIDTH, inverse)
            value = splat(0.0)
            for j in range(k, -1, -1):
                q = load(work, k * width + j * WIDTH)
                size_of_terms = _term(sums, 0, 2 * j, i) + _term(sums, channels, 2 * j, i)
                condition += q * q * size_of_terms * inverse
                if j >= deriv:
                    value = value * u + q * falling(j, deriv)
            _add_multiple(work, p, value * unit * inverse, k)
        for channel in range(1, channels):
            result = _dot(work, p, size, sums, channel, 0, i)
            if squares.size:
                result = splat(0.0)
                for k in range(size):
                    q = load(work, p * width + k * WIDTH)
                    result += q * _dot(work, p, size, squares, channel, k, i)
            store(results, channel * stride + i, result)
        store(results, i, where_less(condition, WORST_CONDITION, load(work, p * width), np.nan))
    return results
