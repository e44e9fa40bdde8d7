"""Clean rows that stay on the cluster, and the passes over them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import dask.array as da
import numpy as np
from dask.delayed import Delayed

from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth.dask._tasks import add, chunk_results, map_chunks, one_per_chunk, reduce_tree

T = TypeVar("T")

Argument: TypeAlias = da.Array | Sequence[Any]
"""What a chunk's function takes after its `Sample`: its part of a Dask array that is cut as the
sample's rows are, or its item of a sequence with a value, plain or `Delayed`, for each chunk."""


@dataclass(frozen=True, eq=False)
class ChunkedSample(Sample):
    """A `Sample` whose `x`, `y` and `w` (unless `UNIT_WEIGHTS`) are Dask arrays of known size.

    Inside a task each chunk is an ordinary `Sample`. Chunks that have no clean row do not count:
    no function is called on them, and `counts`, `ranges` and sequences of arguments or results
    skip them. `ranges` holds each chunk's smallest and largest x.
    """

    counts: Ints
    ranges: Floats
    weight: float
    source: tuple[da.Array | None, ...]
    read: Callable[..., Sample]
    """Makes a chunk from the source's blocks."""

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest x."""
        return float(self.ranges.min()), float(self.ranges.max())

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return self.weight

    def sum_of_squares(self, errors: da.Array) -> Floats:
        """Σ wᵢeᵢ² for each column of lazy errors, in one pass."""
        return self.summarize(Sample.sum_of_squares, errors)

    def summarize(
        self, function: Callable[..., T], *arguments: Argument, combine: Callable[[T, T], T] = add
    ) -> T:
        """One pass: ``function(chunk, *arguments)``, combined in the chunks' order by a tree."""
        return reduce_tree(self.apply(function, *arguments), combine)

    def apply(self, function: Callable[..., Any], *arguments: Argument) -> list[Delayed]:
        """A lazy ``function(chunk, *arguments)`` for each chunk, to compute, persist or pass on."""
        task = partial(_on_chunk, function, self.read, None)
        results = chunk_results(task, *self._inputs(arguments))
        return [result for result, rows in zip(results, self._rows, strict=True) if rows]

    def map(
        self, function: Callable[..., Floats], *arguments: Argument, width: int | None = None
    ) -> da.Array:
        """A lazy result for each row, with `width` columns, by default one for each curve."""
        width = self.y.shape[1] if width is None else width
        task = partial(_on_chunk, function, self.read, np.empty((0, width)))
        return map_chunks(task, *self._inputs(arguments), width=width, rows=self._rows)

    @property
    def _rows(self) -> tuple[int, ...]:
        return self.x.chunks[0]  # type: ignore[attr-defined]

    def _inputs(self, arguments: Sequence[Argument]) -> list[da.Array | None]:
        def spread(values: Sequence[Any]) -> da.Array:
            by_chunk = dict(zip(np.flatnonzero(self._rows).tolist(), values, strict=True))
            return one_per_chunk([by_chunk.get(k) for k in range(len(self._rows))])

        return [*self.source, *(a if isinstance(a, da.Array) else spread(a) for a in arguments)]


def _on_chunk(
    function: Callable[..., T], read: Callable[..., Sample], if_empty: T, *blocks: Any
) -> T:
    x, y, w, *arguments = blocks
    chunk = read(x, y, w)
    return function(chunk, *arguments) if chunk.x.size else if_empty
