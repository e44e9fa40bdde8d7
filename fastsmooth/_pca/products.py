"""Products of a covariance matrix with vectors, from one pass over dense or sparse rows.

Both kinds take each row x to z = (x − m)ᵀV and add w·(x − m)·z to the result at once, while the
row is in the cache. V has 16 columns, which are two SIMD vectors.
"""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastsmooth._data.tables import Table
from fastsmooth._pca.krylov import BLOCK
from fastsmooth._runtime.compile import Floats, In, In2, IntsIn, Out2, inline, loop
from fastsmooth._runtime.lanes import WIDTH, Lanes, aligned, load, prefetch, splat, store
from fastsmooth._runtime.threads import run_ranges

Indices = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", readonly=True)]

_RANGE_VALUES = 1 << 19
_MOST_RANGES = 8
_PANEL = 8


class DenseRows:
    """The weighted mean and variances of a table's columns, and products about that mean.

    `shares` add up to 1, and a row whose share is 0 is not read.
    """

    def __init__(self, table: Table, shares: Floats) -> None:
        self._table, self._shares = table, shares
        self._work = table.shape[0] * table.shape[1]
        heaviest = int(shares.argmax())
        self._shift = table.block(heaviest, heaviest + 1)[0]
        with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the result
            self.offset, squares = self._sum(_add_moments, (2, table.shape[1]), self._shift)
            self.mean, self.variances = self._shift + self.offset, squares - self.offset**2
            # What rounding the mean to a float has lost: much, beside a large offset.
            self._rest = self.offset - (self.mean - self._shift)

    def scatter(self, vectors: Floats) -> Floats:
        """Σ share·(x − m)(x − m)ᵀ times a matrix of `BLOCK` columns."""
        product = self._sum(_add_dense, vectors.shape, self.mean, vectors)
        return product - np.outer(self._rest, self._rest @ vectors)

    def _sum(self, add: Callable[..., None], shape: tuple[int, ...], *arguments: Floats) -> Floats:
        def of_range(start: int, stop: int, out: Floats) -> None:
            size = max(_RANGE_VALUES // self._table.shape[1] // _PANEL, 1) * _PANEL
            for first in range(start, stop, size):
                last = min(first + size, stop)
                add(self._table.block(first, last), self._shares[first:last], *arguments, out)

        return _sum_ranges(of_range, self._shares.size, self._work, shape)


class SparseRows:
    """As `DenseRows`, for a ``csr_array`` of finite floats. The mean is taken out of products."""

    def __init__(self, X: Any, shares: Floats) -> None:
        from scipy.sparse import csr_array

        self._shares = shares
        self.offset, self.variances = self._moments(X)
        self.mean = self.offset.copy()
        # A mean far from 0 would cancel digits. Such a column has few zeros, so it can be shifted.
        if (far := self.offset**2 > 100 * self.variances).any():
            self.mean = np.where(far, X[[shares.argmax()]].toarray()[0], 0)
            X = X - csr_array(np.ones((X.shape[0], 1))) @ csr_array(self.mean[None])
            self.offset, self.variances = self._moments(X)
            self.mean += self.offset
        self._arrays = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False), X.data

    def scatter(self, vectors: Floats) -> Floats:
        """Σ share·(x − m)(x − m)ᵀ times a matrix of `BLOCK` columns."""
        pointers, indices, data = self._arrays
        centre = self.offset @ vectors

        def of_range(start: int, stop: int, out: Floats) -> None:
            rows = pointers[start : stop + 1], indices, data, self._shares[start:stop]
            _add_sparse(*rows, centre, vectors, out)

        # The scores add up to 0, so the second factor needs no centring.
        return _sum_ranges(of_range, self._shares.size, 4 * data.size, vectors.shape)

    def _moments(self, X: Any) -> tuple[Floats, Floats]:
        squared = type(X)((X.data * X.data, X.indices, X.indptr), X.shape)
        mean = self._shares @ X
        return mean, self._shares @ squared - mean * mean


def _sum_ranges(
    add: Callable[[int, int, Floats], None], n: int, work: int, shape: tuple[int, ...]
) -> Floats:
    """What ``add(start, stop, out)`` adds up over n rows, on as many threads as the work repays."""

    def of_range(start: int, stop: int) -> Floats:
        out = aligned(*shape)
        out[:] = 0
        add(start, stop, out)
        return out

    count = 2 * min(work // max(_RANGE_VALUES, 64 * shape[0] * shape[1]), _MOST_RANGES // 2) or 1
    total, *others = run_ranges(of_range, n, -(-n // count))
    for other in others:
        total += other
    return total


@loop
def _add_moments(rows: In2, shares: In, shift: In, out: Out2) -> None:
    sums, squares = out[0], out[1]
    for i in range(len(rows)):
        if shares[i] > 0:
            row, share = rows[i], shares[i]
            for j in range(shift.size):
                gap = row[j] - shift[j]
                sums[j] += share * gap
                squares[j] += share * gap * gap


@inline
def _gather(z: Lanes, panel: Out2, i: int, j: int, low: Lanes, high: Lanes) -> Lanes:
    """Add column j's part to the scores of rows i and i + 1."""
    first, second = panel[i, j], panel[i + 1, j]
    return z[0] + first * low, z[1] + first * high, z[2] + second * low, z[3] + second * high


@inline
def _spread(z: Lanes, panel: Out2, i: int, j: int, low: Lanes, high: Lanes) -> Lanes:
    """Add the part of rows i and i + 1 to row j of the result."""
    first, second = panel[i, j], panel[i + 1, j]
    return low + first * z[0] + second * z[2], high + first * z[1] + second * z[3]


@loop
def _add_dense(rows: In2, shares: In, mean: In, vectors: In2, out: Out2) -> None:
    """Eight rows at a time, whose scores stay in registers."""
    p = mean.size
    panel = np.empty((_PANEL, p | WIDTH))  # rows that are a power of two apart share cache lines
    for start in range(0, len(rows), _PANEL):
        for i in range(_PANEL):
            target = panel[i]
            if start + i < len(rows) and shares[start + i] > 0:
                row, root = rows[start + i], np.sqrt(shares[start + i])
                for j in range(p):
                    target[j] = (row[j] - mean[j]) * root
            else:
                for j in range(p):
                    target[j] = 0.0
        a = b = c = d = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for j in range(p):
            prefetch(rows, (start + _PANEL) * p + j * WIDTH)  # the next rows, a cache line a turn
            low, high = load(vectors, j * BLOCK), load(vectors, j * BLOCK + WIDTH)
            a, b = _gather(a, panel, 0, j, low, high), _gather(b, panel, 2, j, low, high)
            c, d = _gather(c, panel, 4, j, low, high), _gather(d, panel, 6, j, low, high)
        for j in range(p):
            low, high = load(out, j * BLOCK), load(out, j * BLOCK + WIDTH)
            low, high = _spread(a, panel, 0, j, low, high)
            low, high = _spread(b, panel, 2, j, low, high)
            low, high = _spread(c, panel, 4, j, low, high)
            low, high = _spread(d, panel, 6, j, low, high)
            store(out, j * BLOCK, low)
            store(out, j * BLOCK + WIDTH, high)


@loop
def _add_sparse(
    pointers: IntsIn, indices: Indices, data: In, shares: In, centre: In, vectors: In2, out: Out2
) -> None:
    for i in range(shares.size):
        entries = range(np.uint64(pointers[i]), np.uint64(pointers[i + 1]))
        low, high = 0.0 - load(centre, 0), 0.0 - load(centre, WIDTH)
        for k in entries:
            at = indices[k] * BLOCK
            low += data[k] * load(vectors, at)
            high += data[k] * load(vectors, at + WIDTH)
        low, high = low * shares[i], high * shares[i]
        for k in entries:
            at = indices[k] * BLOCK
            store(out, at, load(out, at) + data[k] * low)
            store(out, at + WIDTH, load(out, at + WIDTH) + data[k] * high)
