"""Sorting the rows of lazy tables into ranges of their first column.

Sending each table straight to each range would take a task for every pair. So a table is cut into
at most `_FAN_OUT` pieces, the pieces for a run of ranges are merged, and those are cut again. A
table that is known to lie within one run is not touched, so rows that are in order hardly move.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef

from fastsmooth._runtime.compile import Floats
from fastsmooth.dask._tasks import new_key, on_one_core

_FAN_OUT = 8


class TaskGraph:
    """Tasks that are added one by one. `dask.delayed` would copy all the earlier ones each time."""

    def __init__(self) -> None:
        self._tasks: dict[Any, Any] = {}
        self._sources: list[Delayed] = []

    def include(self, results: Sequence[Delayed]) -> list[TaskRef]:
        """What stands for each of the `chunk_results` of one pass."""
        self._sources.append(results[0])  # they share one graph
        return [TaskRef(result.key) for result in results]

    def later(self, function: Callable[..., Any], *arguments: Any) -> TaskRef:
        """Add a call, whose arguments may stand for earlier results."""
        key = new_key(function)
        self._tasks[key] = Task(key, partial(on_one_core, function), *arguments)
        return TaskRef(key)

    def one_per_chunk(self, results: Sequence[TaskRef]) -> da.Array:
        """An argument for `map_chunks` that hands each chunk its own result."""
        name = new_key(self.one_per_chunk)
        last = {(name, k): Alias((name, k), result.key) for k, result in enumerate(results)}
        graph = HighLevelGraph.from_collections(name, self._tasks | last, self._sources)
        return da.Array(graph, name, ((1,) * len(results),), meta=np.empty(0, object))


class LazyTable(NamedTuple):
    """An array of floats whose first column is in order, and lies from `low` to `high`."""

    rows: TaskRef
    low: float
    high: float


def shuffle(graph: TaskGraph, tables: list[LazyTable], edges: Floats, width: int) -> list[TaskRef]:
    """The rows from each edge up to, but not at, the next, as a table of so many columns."""
    if edges.size == 2:
        return [graph.later(_merge, np.empty((0, width)), *(table.rows for table in tables))]
    cuts = np.unique(np.linspace(0, edges.size - 1, _FAN_OUT + 1).astype(int))
    whole, pieces = _deal(graph, tables, edges[cuts])
    found = []
    for run, (start, stop) in enumerate(pairwise(cuts)):
        own = whole[run] + _merged_at_random(graph, pieces[run], stop - start)
        found += shuffle(graph, own, edges[start : stop + 1], width)
    return found


def _deal(
    graph: TaskGraph, tables: list[LazyTable], edges: Floats
) -> tuple[list[list[LazyTable]], list[list[LazyTable]]]:
    """For each range, the tables that lie within it, and its pieces of the others."""
    whole: list[list[LazyTable]] = [[] for _ in edges[1:]]
    pieces: list[list[LazyTable]] = [[] for _ in edges[1:]]
    for table in tables:
        first, last = np.searchsorted(edges[1:-1], [table.low, table.high], "right").tolist()
        if first == last:
            whole[first].append(table)
            continue
        split = graph.later(_split, table.rows, edges[first + 1 : last + 1])
        for k in range(first, last + 1):
            ends = max(table.low, edges[k]), min(table.high, edges[k + 1])
            pieces[k].append(LazyTable(graph.later(getitem, split, k - first), *ends))
    return whole, pieces


def _merged_at_random(graph: TaskGraph, tables: list[LazyTable], count: int) -> list[LazyTable]:
    """At most so many tables. Neighbours tend to be full together, and would make large ones."""
    if len(tables) <= count or count == 1:
        return tables
    merged = []
    for some in np.array_split(np.random.default_rng(0).permutation(len(tables)), count):
        rows, lows, highs = zip(*(tables[k] for k in some), strict=True)
        merged.append(LazyTable(graph.later(_merge, *rows), min(lows), max(highs)))
    return merged


def _split(rows: Floats, edges: Floats) -> list[Floats]:
    return [piece.copy() for piece in np.split(rows, np.searchsorted(rows[:, 0], edges))]


def _merge(*tables: Floats) -> Floats:
    rows = np.concatenate(tables)
    return rows.take(rows[:, 0].argsort(kind="stable"), axis=0)
