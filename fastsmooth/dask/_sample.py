"""The source of rows on Dask: clean rows that stay on the cluster, and the passes over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from fastsmooth._data.counting import Census
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Argument, Chunked, PerRow, Slabs, add
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth.dask._slabs import DaskSlabs
from fastsmooth.dask._tasks import (
    chunk_results,
    map_chunks,
    on_one_core,
    one_per_chunk,
    reduce_tree,
)

T = TypeVar("T")


class Outline(NamedTuple):
    """What the client knows of some chunks: each one's range of x, and their total weight."""

    ranges: list[tuple[float, float]]
    weight: float


@dataclass(frozen=True, eq=False)
class ChunkedSample(Chunked):
    """Dask arrays of x, y and weights (or None) that are cut alike, and how to read their blocks.

    `read` makes a `Sample` of `width` curves from each three blocks, with as many clean rows as
    `rows` says. Those with none do not count as chunks: no task sees them, and lists skip them.
    """

    arrays: tuple[da.Array | None, ...]
    read: Callable[..., Sample]
    rows: tuple[int, ...]
    width: int
    outline: Outline
    known_y_range: Floats | None = None
    census: Census = field(default_factory=Census)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return sum(self.rows)

    @property
    def n_curves(self) -> int:
        """The number of columns of y."""
        return self.width

    @property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return self.outline.weight

    @cached_property
    def x(self) -> da.Array:
        """The x of each row."""
        return self.map(_x_as_column, width=1)[:, 0]

    @cached_property
    def ranges(self) -> Floats:
        """A row for each chunk, with its smallest and its largest x."""
        return np.array(self.outline.ranges)

    def reduce(
        self,
        task: Callable[..., T],
        *arguments: Argument,
        join: Callable[[T, T], T] = add,
        in_cache: bool = False,
    ) -> T:
        """As `Source.reduce`. The results are joined on the workers, in a tree."""
        return reduce_tree(self.apply(task, *arguments), join)

    def apply(self, task: Callable[..., Any], *arguments: Argument) -> list[Delayed]:
        """A lazy ``task(chunk, *arguments)`` for each chunk. Items of lists may be lazy too."""
        results = chunk_results(partial(_on_chunk, task, self.read, None), *self._inputs(arguments))
        return [result for result, rows in zip(results, self.rows, strict=True) if rows]

    def map(self, task: Callable[..., Floats], *arguments: Argument, width: int) -> da.Array:
        """As `Source.map`, lazily."""
        on_blocks = partial(_on_chunk, task, self.read, np.empty((0, width)))
        return map_chunks(on_blocks, *self._inputs(arguments), width=width, rows=self.rows)

    def order_statistics(self, ranks: Ints) -> Floats:
        """``np.sort(x)[ranks]``."""
        return self.census.order_statistics(self, ranks)

    @property
    def y_range(self) -> Floats:
        """As `Source.y_range`, with no pass if the first one found it."""
        return super().y_range if self.known_y_range is None else self.known_y_range

    def take(self, columns: Ints) -> Self:
        """The same rows with some of the curves, given in increasing order."""
        if columns.size == self.width:
            return self
        read = partial(_read_and_change, self.read, partial(Sample.take, columns=columns))
        y_range = None if self.known_y_range is None else self.known_y_range[:, columns]
        return replace(self, read=read, width=columns.size, known_y_range=y_range)

    def changed(self, change: Callable[[Sample], Sample]) -> Self:
        """As `Source.changed`. It takes a pass, and then every pass makes the change anew."""
        read = partial(_read_and_change, self.read, change)
        view = replace(self, read=read, known_y_range=None, census=Census())
        return replace(view, outline=view.reduce(_outline))

    def slabs(self, points: da.Array) -> Slabs:
        """As `Chunked.slabs`."""
        return DaskSlabs(self, self.apply, points)

    def piecewise(
        self,
        piece: Callable[..., Callable[[Floats], Floats]],
        *arguments: Argument,
        breaks: Floats,
        points: PerRow,
    ) -> PerRow:
        """As `Chunked.piecewise`. Lazy points are read once now, to see which chunks they need."""
        if isinstance(points, da.Array):
            return _piecewise_lazily(self.apply(piece, *arguments), breaks, points, self.width)
        owners = np.searchsorted(breaks[1:-1], points, side="right")
        counts = np.bincount(owners, minlength=breaks.size - 1)
        groups = np.split(owners.argsort(kind="stable"), counts.cumsum()[:-1])
        values = self.apply(partial(_piece_at, piece), [points[g] for g in groups], *arguments)
        (needed,) = np.nonzero(counts)
        found = on_one_core(dask.compute, *(values[k] for k in needed))
        shares = [(groups[k], part) for k, part in zip(needed, found, strict=True)]
        return _assemble(self.width, points, shares)

    def _inputs(self, arguments: Sequence[Argument]) -> list[da.Array | None]:
        def spread(values: list[Any]) -> da.Array:
            by_block = dict(zip(np.flatnonzero(self.rows).tolist(), values, strict=True))
            return one_per_chunk([by_block.get(k) for k in range(len(self.rows))])

        return [*self.arrays, *(spread(a) if isinstance(a, list) else a for a in arguments)]


def _on_chunk(task: Callable[..., T], read: Callable[..., Sample], if_empty: T, *blocks: Any) -> T:
    x, y, w, *arguments = blocks
    chunk = read(x, y, w)
    return task(chunk, *arguments) if chunk.n_rows else if_empty


def _read_and_change(
    read: Callable[..., Sample], change: Callable[[Sample], Sample], *blocks: Any
) -> Sample:
    chunk = read(*blocks)
    return change(chunk) if chunk.n_rows else chunk


def _x_as_column(chunk: Sample) -> Floats:
    return chunk.x[:, None]


def _outline(chunk: Sample) -> Outline:
    return Outline([chunk.bounds], chunk.total_weight)


def _piece_at(piece: Callable[..., Any], chunk: Sample, points: Floats, *arguments: Any) -> Floats:
    return piece(chunk, *arguments)(points)


def _piecewise_lazily(pieces: list[Delayed], breaks: Floats, x: da.Array, width: int) -> da.Array:
    share = dask.delayed(partial(on_one_core, _share), name="evaluate")
    extents = dask.compute(*chunk_results(_extent, x))
    shares = []
    for points, (low, high) in zip(x.to_delayed(), extents, strict=True):
        needed = np.flatnonzero((breaks[:-1] <= high) & (low < breaks[1:]))
        own = [share(pieces[k], breaks[k], breaks[k + 1], points) for k in needed]
        shares.append(dask.delayed(list)(own))
    return map_chunks(partial(_assemble, width), x, one_per_chunk(shares), width=width)


def _extent(x: Floats) -> tuple[float, float]:
    return np.fmin.reduce(x, initial=np.inf), np.fmax.reduce(x, initial=-np.inf)


def _share(
    piece: Callable[[Floats], Floats], low: float, high: float, x: Floats
) -> tuple[Ints, Floats]:
    """Which of the points one piece holds for, and its values there."""
    rows = np.flatnonzero((low <= x) & (x < high))
    return rows, piece(x[rows])


def _assemble(width: int, x: Floats, shares: list[tuple[Ints, Floats]]) -> Floats:
    values = np.full((x.size, width), np.nan)
    for rows, part in shares:
        values[rows] = part
    return values
