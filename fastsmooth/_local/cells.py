"""Moments of the data in a cell, and the few proxy points that have the same moments.

A polynomial of low degree has the same weighted sum over a cell's proxies as over its data.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from fastsmooth._core.compile import Floats, In, In2, Ints, IntsIn, IntsOut, Out3, loop
from fastsmooth._core.data import Sample
from fastsmooth._core.lanes import WIDTH, load, store, where_less
from fastsmooth._core.threads import run_ranges

_ORDERS = np.arange(float(WIDTH))
_ODD = _ORDERS % 2
_BUCKETS_PER_CELL = 8
_PIECE = 1 << 16


def add_up(sample: Sample, summary: Callable[..., Any], *arguments: Sequence[Any]) -> Any:
    """Sum ``summary(piece, *own)``, a tuple, field by field over pieces that fit in the cache.

    Each of `arguments` has a value for each piece.
    """

    def of_piece(k: int) -> tuple[Any, ...]:
        rows = slice(k * _PIECE, (k + 1) * _PIECE)
        piece = Sample(sample.x[rows], sample.y[rows], sample.w[rows])
        return summary(piece, *(argument[k] for argument in arguments))

    def both(left: tuple[Any, ...], right: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(operator.add, left, right))

    def of_pieces(first: int, last: int) -> tuple[Any, ...]:
        return reduce(both, map(of_piece, range(first, last)))

    pieces = -(-sample.x.size // _PIECE)
    return reduce(both, run_ranges(of_pieces, pieces, max(2, pieces // 64)))


def weighted_columns(sample: Sample, centre: Floats) -> Floats:
    """Columns of w, then of w · (y − centre) for each curve."""
    values = np.empty((sample.x.size, 1 + centre.size))
    values[:, 0], y = sample.w if sample.w.size else 1, sample.y - centre
    values[:, 1:] = y * sample.w[:, None] if sample.w.size else y
    return values


def cell_moments(x: Floats, values: Floats, cells: Ints, extents: Floats, count: int) -> Floats:
    """Σ values · tᵏ by (cell, column, k), where t runs from −1 to 1 across a cell.

    `cells` says which cell each x is in, and `extents` holds each cell's centre and half-width.
    """
    moments = np.zeros((len(extents), values.shape[1], -(-count // WIDTH) * WIDTH))
    _add_moments(x, values, cells, extents[:, 0].copy(), 1 / extents[:, 1], moments)
    return moments[..., :count]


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
    return nodes, to_chebyshev, to_values


class Grid:
    """Cells between increasing edges, for rows in any order. A cell includes its lower edge."""

    def __init__(self, edges: Floats) -> None:
        self.extents = extents_between(edges[:-1], edges[1:])
        self._upper = np.append(edges[1:-1], np.inf)
        buckets = _BUCKETS_PER_CELL * edges.size
        self._low, self._per_bucket = edges[0], buckets / (edges[-1] - edges[0])
        # The first cell that reaches each bucket, by the very rounding that the rows will meet.
        places = np.floor((self._upper - self._low) * self._per_bucket)
        self._firsts = np.searchsorted(places, np.arange(buckets + 2))

    def moments(self, x: Floats, values: Floats, count: int) -> Floats:
        """`cell_moments` of rows from the first edge to the last."""
        cells = np.empty(x.size, np.int64)
        _locate(x, self._upper, self._low, self._per_bucket, self._firsts, cells)
        return cell_moments(x, values, cells, self.extents, count)


@loop
def _locate(
    x: In, upper: In, low: float, per_bucket: float, firsts: IntsIn, cells: IntsOut
) -> None:
    for i in range(x.size):
        cell = np.uint64(firsts[np.uint64((x[i] - low) * per_bucket)])
        cell += np.uint64(upper[cell] <= x[i])
        while upper[cell] <= x[i]:
            cell += np.uint64(1)
        cells[i] = cell


@loop
def _add_moments(
    x: In, values: In2, cells: IntsIn, centres: In, per_half: In, moments: Out3
) -> None:
    columns, size = values.shape[1], moments.shape[2]
    orders, odd = load(_ORDERS, 0), load(_ODD, 0)
    for i in range(x.size):
        cell = cells[i]
        t = (x[i] - centres[np.uint64(cell)]) * per_half[np.uint64(cell)]
        t2 = t * t
        t4 = t2 * t2
        powers = where_less(odd, 0.5, 1.0, t) * where_less(
            orders, 4.0, where_less(orders, 2.0, 1.0, t2), where_less(orders, 6.0, t4, t4 * t2)
        )
        at = cell * columns * size
        for column in range(columns):
            term, stop = powers * values[i, column], at + size
            while at < stop:
                store(moments, at, load(moments, at) + term)
                term, at = term * (t4 * t4), at + WIDTH
