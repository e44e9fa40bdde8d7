"""Moments of the data in a cell, and the few proxy points that have the same moments.

A polynomial of low degree has the same weighted sum over a cell's proxies as over its data.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out3, inline, loop
from fastsmooth._runtime.lanes import WIDTH, aligned, load, store, where_less, whole_vectors

_BITS = np.array([np.arange(WIDTH) & bit for bit in (1, 2, 4)], np.float64)
"""Which of the lanes' powers have the factor t, which t², and which t⁴."""


def zero_moments(cells: int, columns: int, count: int) -> Floats:
    """Room for `count` moments by (cell, column), padded to pairs and whole lanes."""
    moments = aligned(cells, columns + columns % 2, whole_vectors(count))
    moments.fill(0)
    return moments


def cell_moments(x: Floats, values: Floats, cells: Ints, extents: Floats, count: int) -> Floats:
    """Σ values · tᵏ by (cell, column, k), where t runs from −1 to 1 across a cell.

    `cells` says which cell each x is in, and `extents` holds each cell's centre and half-width.
    """
    moments = zero_moments(len(extents), values.shape[1], count)
    _add_moments(x, values, cells, extents, moments)
    return moments[:, : values.shape[1], :count]


def to_proxies(moments: Floats, extents: Floats) -> tuple[Floats, Floats]:
    """Offsets from the centre by (cell, proxy), increasing, and values by (cell, proxy, column)."""
    cells, columns, count = moments.shape
    nodes, to_chebyshev, to_values = _interpolation(count)
    # Two products, not one: the large entries of the first then meet only small coefficients.
    values = moments.reshape(-1, count) @ to_chebyshev @ to_values
    return extents[:, 1:] * nodes, values.reshape(cells, columns, count).transpose(0, 2, 1)


def extents_between(low: Floats, high: Floats) -> Floats:
    """The centre and half-width of cells with these ends."""
    centre = low + (high - low) / 2
    return np.column_stack((centre, np.maximum(np.maximum(high - centre, centre - low), 1e-300)))


@cache
def _interpolation(count: int) -> tuple[Floats, Floats, Floats]:
    nodes = chebyshev.chebpts1(count)
    to_chebyshev = np.zeros((count, count))
    for k, unit in enumerate(np.eye(count)):
        to_chebyshev[: k + 1, k] = chebyshev.cheb2poly(unit[: k + 1])
    to_values = chebyshev.chebvander(nodes, count - 1).T * (2 / count)
    to_values[0] /= 2
    return nodes, to_chebyshev, to_values.astype(np.float64)


@inline
def add_powers(moments: Out3, at: int, t: float, first: float, second: float) -> None:
    """Add value · tᵏ for two values, to the two rows of moments that begin at a flat index."""
    size, square = moments.shape[2], t * t
    fourth, stop = square * square, at + size
    term = where_less(0.0, load(_BITS, 0), t, 1.0)
    term *= where_less(0.0, load(_BITS, WIDTH), square, 1.0)
    term *= where_less(0.0, load(_BITS, 2 * WIDTH), fourth, 1.0)
    while True:
        store(moments, at, load(moments, at) + term * first)
        store(moments, at + size, load(moments, at + size) + term * second)
        term, at = term * (fourth * fourth), at + WIDTH
        if at == stop:
            break


@loop
def _add_moments(x: In, values: In2, cells: IntsIn, extents: In2, moments: Out3) -> None:
    columns, size = values.shape[1], moments.shape[2]
    for column in range(0, columns, 2):
        first, second = np.uint64(column), np.uint64(min(column + 1, columns - 1))
        for i in range(x.size):
            cell = np.uint64(cells[i])
            t = (x[i] - extents[cell, 0]) / extents[cell, 1]
            at = (cells[i] * moments.shape[1] + column) * size
            add_powers(moments, at, t, values[i, first], values[i, second])
