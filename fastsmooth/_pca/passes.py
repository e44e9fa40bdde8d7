"""The two passes over a table: its moments, and its product with a matrix. Neither copies it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from fastsmooth._data.source import add
from fastsmooth._data.tables import Table
from fastsmooth._pca.loops import PANEL, add_gram, fill, multiply, weigh
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lanes import WIDTH, whole_vectors
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.threads import run_ranges

_WIDEST_FOR_LOOPS = 400
"""Beyond this many columns BLAS multiplies, on its own threads."""

_TILE_VALUES = 4096
_BLAS_ROWS = 2048
_RANGE_VALUES = 1 << 20
_MOST_RANGES = 64


class Counts(NamedTuple):
    """The numbers of rows that were used, of infinite values and of missing values."""

    rows: int
    infinite: int
    missing: int


@dataclass(frozen=True)
class Moments:
    """The weighted mean of some rows, and their products about it.

    The mean is ``shift + offset``, kept apart so that means near 1e9 differ by all their digits.
    """

    counts: Counts
    weight: float
    shift: Floats
    offset: Floats
    scatter: Floats

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together, by Chan, Golub and LeVeque's update."""
        counts, weight = add(self.counts, other.counts), self.weight + other.weight
        heavy, light = (other, self) if self.weight < other.weight else (self, other)
        if not light.weight:
            return replace(heavy, counts=counts)
        with np.errstate(over="ignore", invalid="ignore"):  # the caller checks the end result
            gap = (light.shift - heavy.shift) + (light.offset - heavy.offset)
            share = light.weight / weight
            scatter = heavy.scatter + light.scatter + heavy.weight * share * np.outer(gap, gap)
            return Moments(counts, weight, heavy.shift, heavy.offset + share * gap, scatter)


class Projection(NamedTuple):
    """The map from a row x to ``(x - shift) @ matrix + offset``."""

    shift: Floats
    matrix: Floats
    offset: Floats | float = 0.0

    def of_block(self, block: Floats, out: Floats) -> Floats:
        """Map a C- or Fortran-contiguous block into `out`."""
        p, k = self.matrix.shape
        if p > _WIDEST_FOR_LOOPS:
            with np.errstate(invalid="ignore"):
                return np.add((block - self.shift) @ self.matrix, self.offset, out=out)
        padded = np.zeros((p + 1, whole_vectors(k)))
        padded[:p, :k], padded[p, :k] = self.matrix, self.offset
        multiply(*_for_loops(block), self.shift, padded, _tile(p), out)
        return out

    def of_table(self, table: Table, nan_policy: str = "omit") -> Floats:
        """Map every row. One that misses a value gives NaN, unless the policy is to raise."""
        n, p = table.shape
        refuse_oversize((n, self.matrix.shape[1]), "pass fewer rows at a time")
        out = np.empty((n, self.matrix.shape[1]))

        def all_finite(start: int, stop: int) -> bool:
            for rows, block in _blocks(table, start, stop):
                self.of_block(block, out[rows])
            return bool(np.isfinite(out[start:stop, 0]).all())

        if not all(run_ranges(all_finite, n, _range_rows(n, p))):
            table.complete_rows(nan_policy)  # which always refuses infinite values
        return out


def moments(table: Table, w: Floats, projection: Projection | None = None) -> Moments:
    """The moments of the complete rows of a table, or of their projections."""
    n, p = table.shape

    def of_range(start: int, stop: int) -> Moments:
        def about(shift: Floats) -> Moments:
            blocks = _blocks(table, start, stop)
            if projection is not None:
                blocks = ((rows, projection.of_block(b, np.empty(b.shape))) for rows, b in blocks)
            return _moments_about(shift, blocks, w)

        with np.errstate(over="ignore", invalid="ignore"):
            few = _few_rows(table, w, start, stop)
            if projection is not None:
                few = projection.of_block(few, np.empty(few.shape))
            # A median that is one of the values, so that a constant column cancels exactly.
            found = about(np.sort(few, axis=0)[len(few) // 2])
            # Products about a point far from the mean have lost digits: go again, about the mean.
            far = found.weight * found.offset**2 > 4 * found.scatter.diagonal()
            return about(found.shift + found.offset) if far.any() else found

    return reduce(add, run_ranges(of_range, n, _range_rows(n, p)))


def _few_rows(table: Table, w: Floats, start: int, stop: int) -> Floats:
    """Some usable rows from all over a range; a row of zeros if it has none."""
    rows = slice(start, stop, max(1, (stop - start) // 15))
    source = table.source
    few = np.column_stack([c[rows] for c in source]) if isinstance(source, list) else source[rows]
    few = few[np.isfinite(few).all(axis=1) & (w[rows] > 0 if w.size else True)]
    if len(few):
        return np.ascontiguousarray(few, np.float64)
    for part, block in _blocks(table, start, stop):
        usable = np.isfinite(block).all(axis=1) & (w[part] > 0 if w.size else True)
        if usable.any():
            return block[[usable.argmax()]]
    return np.zeros((1, table.shape[1]))


def _moments_about(shift: Floats, blocks: Iterator[tuple[slice, Floats]], w: Floats) -> Moments:
    p, tally = shift.size, np.zeros(3, np.int64)
    tile = _tile(p)
    gram = np.zeros((tile.shape[1] + PANEL, tile.shape[1]))
    for rows, block in blocks:
        if p <= _WIDEST_FOR_LOOPS:
            add_gram(*_for_loops(block), shift, w[rows], tile, gram, tally)
        else:
            fill(*_for_loops(block), 0, len(block), shift, tile)
            weigh(tile, len(block), w[rows], tally)
            gram[:-PANEL] += tile[: len(block)].T @ tile[: len(block)]
    weight, sums = float(gram[p, p]), gram[p, :p]
    offset = sums / (weight or 1)
    lower = gram[:p, :p] - np.outer(sums, offset)
    scatter = np.where(np.tri(p, dtype=bool), lower, lower.T)
    return Moments(Counts(*tally.tolist()), weight, shift, offset, scatter)


def _tile(p: int) -> Floats:
    """Zeros, with whole panels of rows and a spare one, aligned so that no vector is split."""
    step = whole_vectors(p + 1)
    rows = PANEL * max(8, _TILE_VALUES // step // PANEL) if p <= _WIDEST_FOR_LOOPS else _BLAS_ROWS
    room = np.zeros((rows + 2) * step)
    skip = -room.ctypes.data // 8 % WIDTH
    return room[skip : skip + (rows + 1) * step].reshape(-1, step)


def _range_rows(n: int, p: int) -> int:
    """Enough rows to outweigh starting a range, and merging its p × p matrix."""
    if p > _WIDEST_FOR_LOOPS:
        return n
    return max(_RANGE_VALUES // p, 32 * p, n // _MOST_RANGES + 1)


def _blocks(table: Table, start: int, stop: int) -> Iterator[tuple[slice, Floats]]:
    """Contiguous float64 blocks, in whichever order is the cheaper to read from the source."""
    source, p = table.source, table.shape[1]
    size = table.block_rows
    if p > _WIDEST_FOR_LOOPS:
        size = max(1, min(_BLAS_ROWS, 4 * _RANGE_VALUES // p))
    by_column = isinstance(source, list) or abs(source.strides[0]) < abs(source.strides[1])
    for first in range(start, stop, size):
        last = min(first + size, stop)
        out = np.empty((p, last - first)).T if by_column else None
        yield slice(first, last), table.block(first, last, out)


def _for_loops(block: Floats) -> tuple[Floats, bool]:
    return (block, False) if block.flags.c_contiguous else (block.T, True)
