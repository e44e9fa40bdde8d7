"""Moments of the data in a cell, and the few proxy points that have the same moments.

A polynomial of low degree has the same weighted sum over a cell's proxies as over its data.
"""

from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out3, inline, loop
from fastsmooth._runtime.lanes import aligned, makers, store

_WIDTH = 4
_splat, _load = makers(_WIDTH)
_FACTORS = np.array([[1.0, 0, 1, 0], [0, 1, 0, 1], [1, 1, 0, 0], [0, 0, 1, 1]])
"""Rows a, b, c and d, such that (a + b t)(c + d t²) is 1, t, t², t³."""


def zero_moments(cells: int, columns: int, count: int) -> Floats:
    """Room for `count` moments by (cell, column), padded to pairs and whole lanes."""
    moments = aligned(cells, columns + columns % 2, -(-count // _WIDTH) * _WIDTH)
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
    size, t1 = moments.shape[2], _splat(t)
    t2 = t1 * t1
    term = (_load(_FACTORS, 0) + _load(_FACTORS, 4) * t1) * (
        _load(_FACTORS, 8) + _load(_FACTORS, 12) * t2
    )
    stop = at + size
    while True:
        store(moments, at, _load(moments, at) + term * first)
        store(moments, at + size, _load(moments, at + size) + term * second)
        term, at = term * (t2 * t2), at + _WIDTH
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
