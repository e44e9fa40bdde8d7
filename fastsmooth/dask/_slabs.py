"""The rows of a source and some lazy points, both sorted into slabs of x."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked, Lazy, Slabs
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth.dask._shuffle import LazyTable, TaskGraph, shuffle
from fastsmooth.dask._tasks import chunk_results, map_chunks, one_per_chunk, reduce_tree

_ROWS_IN_A_SLAB = 1 << 18
"""On average; but no more than a chunk has."""
_DRAWN_FROM_A_SLAB = 32
"""So many random rows settle its size to about a fifth."""


class _PointsInBrief(NamedTuple):
    """The range of a chunk of points, and some of them at random."""

    low: float
    high: float
    drawn: Floats


class DaskSlabs(Slabs):
    """As `Slabs`. `apply` is the source's. Drawing the rows and the points takes a pass each."""

    def __init__(self, source: Chunked, apply: Callable[..., list[Delayed]], x: da.Array) -> None:
        self._ranges, self._apply, self._x, self._graph = source.ranges, apply, x, TaskGraph()
        first, *others = source.reduce(_drawn_rows, list(range(len(source.ranges))))
        self.drawn = first.followed_by(*others)
        self.edges = _edges(self.drawn.x)
        self._numbers = one_per_chunk(range(x.numblocks[0]))
        self._points: list[_PointsInBrief] = reduce_tree(chunk_results(_in_brief, x, self._numbers))

    def later(self, function: Callable[..., Any], *arguments: Any) -> Lazy:
        return self._graph.later(function, *arguments)

    def tables(self, task: Callable[[Sample], Floats], width: int) -> list[Lazy]:
        each = zip(self._graph.include(self._apply(task)), *self._ranges.T, strict=True)
        return shuffle(self._graph, [LazyTable(*table) for table in each], self.edges, width)

    def at_points(self, values: Callable[[float, float, Lazy], Lazy], width: int) -> da.Array:
        graph, (lows, highs, drawn) = self._graph, zip(*self._points, strict=True)
        low, high = np.array([lows, highs])
        edges = np.union1d(self.edges, _edges(np.concatenate(drawn)))
        addressed = graph.include(chunk_results(_addressed, self._x, self._numbers))
        sent = [LazyTable(*t) for t in zip(addressed, lows, highs, strict=True) if t[1] <= t[2]]
        answers = []
        for k, table in enumerate(shuffle(graph, sent, edges, 2)):
            (senders,) = np.nonzero((low < edges[k + 1]) & (edges[k] <= high))
            if senders.size:
                at = self.later(_distinct_in, table, max(edges[k], low[senders].min()))
                found = values(edges[k], edges[k + 1], at)
                answer = self.later(_answers, table, at, found)
                answers.append(LazyTable(answer, senders[0], senders[-1]))
        returned = shuffle(graph, answers, np.arange(low.size + 1.0), 2 + width)
        return map_chunks(_in_answers, self._x, graph.one_per_chunk(returned), width=width)


def _draw(n: int, seed: int) -> Ints:
    count = _DRAWN_FROM_A_SLAB * max(n, _ROWS_IN_A_SLAB) // _ROWS_IN_A_SLAB
    return np.random.default_rng(seed).choice(n, min(count, n), replace=False)


def _drawn_rows(chunk: Sample, seed: int) -> list[Sample]:
    return [chunk.rows(_draw(chunk.n_rows, seed))]


def _in_brief(x: Floats, seed: int) -> list[_PointsInBrief]:
    """The source's own x are drawn as its rows are, and so get the same edges."""
    x = x[~np.isnan(x)]
    return [_PointsInBrief(x.min(initial=np.inf), x.max(initial=-np.inf), x[_draw(x.size, seed)])]


def _edges(drawn: Floats) -> Floats:
    return np.unique(np.r_[-np.inf, np.sort(drawn)[_DRAWN_FROM_A_SLAB::_DRAWN_FROM_A_SLAB], np.inf])


def _addressed(x: Floats, chunk: int) -> Floats:
    """A table of the distinct points, each with the number of its chunk."""
    at = np.unique(x[~np.isnan(x)])
    return np.column_stack((at, np.full(at.size, chunk)))


def _distinct_in(addressed: Floats, if_empty: float) -> Floats:
    return np.unique(addressed[:, 0]) if len(addressed) else np.array([if_empty])


def _answers(addressed: Floats, at: Floats, values: Floats) -> Floats:
    """A table of the chunk that asked, the point, and the values there."""
    x, chunks = addressed.T
    table = np.column_stack((chunks, x, values[np.searchsorted(at, x)]))
    return table.take(chunks.argsort(kind="stable"), axis=0)


def _in_answers(x: Floats, answers: Floats) -> Floats:
    answers = answers.take(answers[:, 1].argsort(kind="stable"), axis=0)
    return look_up(answers[:, 1].copy(), answers[:, 2:], x)


def look_up(known: Floats, values: Floats, x: Floats) -> Floats:
    """The values at x, from those at some increasing points; NaN where x is missing.

    It goes by value, since the rows of a shuffled frame come in another order each time.
    """
    found, present = np.full((x.size, values.shape[1]), np.nan), ~np.isnan(x)
    order = argsort(x[present])
    wanted = take_rows(x[present], order)  # in order, they are found within the cache
    places = np.searchsorted(known, wanted)
    if not np.array_equal(np.append(known, np.nan)[places], wanted):
        raise ValueError("x_new holds other points each time that it is computed; persist it first")
    found[present] = put_rows(values[places], order)
    return found
