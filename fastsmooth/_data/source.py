"""A source of rows: all that a method may ask of its data without holding them.

There are two kinds: a `Sample` is in memory, and a `Chunked` source is on Dask. Either hands a
*task* its rows one chunk at a time, each chunk as a `Sample`. On Dask a task is pickled with all
that it refers to, so it is a module-level function, or a `partial` of one with small arguments.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property

if TYPE_CHECKING:
    from fastsmooth._data.sample import Sample

T = TypeVar("T")

PerRow: TypeAlias = Any
"""An array with an entry for each row: NumPy's in memory, and a lazy one on Dask."""

Argument: TypeAlias = PerRow | list[Any]
"""What a task takes after its chunk: its rows of a `PerRow` array, or its item of a list."""

Lazy: TypeAlias = Any
"""What stands for a result that will be computed where the rows are."""


def add(left: Any, right: Any) -> Any:
    """``left + right``; but tuples add field by field, unless they define their own sum."""
    if type(left).__add__ is not tuple.__add__:
        return left + right
    sums = map(add, left, right)
    return left._make(sums) if hasattr(left, "_make") else tuple(sums)


class Source(ABC):
    """Clean rows of curves that share x and weights: at least one, all finite, weights positive."""

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of rows."""

    @property
    @abstractmethod
    def n_curves(self) -> int:
        """The number of columns of y."""

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest x."""

    @property
    @abstractmethod
    def total_weight(self) -> float:
        """The sum of the weights."""

    @abstractmethod
    def reduce(
        self,
        task: Callable[..., T],
        *arguments: Argument,
        join: Callable[[T, T], T] = add,
        in_cache: bool = False,
    ) -> T:
        """One pass: ``task(chunk, *arguments)`` for each chunk, joined left before right.

        No chunk is empty, and the chunks are the same in every pass of the same `in_cache`. So a
        task that returns a list of one item gives a list that a later pass can take as an argument.
        `join` must not change its arguments. `in_cache` asks for chunks that fit in a core's cache,
        where the source is free to choose.
        """

    @abstractmethod
    def map(self, task: Callable[..., Floats], *arguments: PerRow, width: int) -> PerRow:
        """``task(chunk, *arguments)``, which has `width` columns and the chunk's rows, stacked."""

    @abstractmethod
    def order_statistics(self, ranks: Ints) -> Floats:
        """``np.sort(x)[ranks]``."""

    @abstractmethod
    def take(self, columns: Ints) -> Self:
        """The same rows with some of the curves, given in increasing order."""

    @abstractmethod
    def changed(self, change: Callable[["Sample"], "Sample"]) -> Self:
        """The same rows with other x, y or weights, which `change` finds from each row alone."""

    @property
    def y_range(self) -> Floats:
        """The smallest and the largest y of each curve, as two rows. It may take a pass."""
        return self.reduce(_y_range, join=_wider)

    def reduce_each(self, tasks: Sequence[Callable[["Sample"], Any]]) -> list[Any]:
        """`reduce` of several tasks, in one pass."""
        return list(self.reduce(partial(_each, tasks))) if tasks else []

    def within(self, lows: Floats, highs: Floats) -> "Sample":
        """In memory, the rows with ``lows[k] <= x <= highs[k]`` for some k, if any. One pass.

        Both ends increase with k. The rows keep their order.
        """
        first, *others = self.reduce(partial(_rows_within, lows, highs))
        return first.followed_by(*others)


class Slabs(ABC):
    """The rows of a `Chunked` source and some lazy points, sorted into *slabs*: ranges of x.

    A slab holds no more distinct x than about a chunk does, and it may be empty.
    """

    edges: Floats
    """From −inf to inf. A slab has the rows from its edge up to, but not at, the next."""
    drawn: "Sample"
    """A few random rows of each slab."""

    @abstractmethod
    def later(self, function: Callable[..., Any], *arguments: Any) -> Lazy:
        """The function of some arguments, of which any may be `Lazy`."""

    @abstractmethod
    def tables(self, task: Callable[["Sample"], Floats], width: int) -> list[Lazy]:
        """Each slab's rows of the tables ``task(chunk)``. Their first column is x, in order."""

    @abstractmethod
    def at_points(self, values: Callable[[float, float, Lazy], Lazy], width: int) -> PerRow:
        """A function of x with `width` columns, at the points. A missing point gets NaN.

        ``values(low, high, at)`` gives it at distinct, increasing points within a part of one slab.
        """


class Chunked(Source):
    """A source whose rows are elsewhere, in chunks that are given. Its `map` also takes lists."""

    @property
    @abstractmethod
    def x(self) -> PerRow:
        """The x of each row."""

    @property
    @abstractmethod
    def ranges(self) -> Floats:
        """A row for each chunk, with its smallest and its largest x."""

    @abstractmethod
    def slabs(self, points: PerRow) -> Slabs:
        """The rows and some lazy points in order of x. Both are read once now."""

    @abstractmethod
    def piecewise(
        self,
        piece: Callable[..., Callable[[Floats], Floats]],
        *arguments: Argument,
        breaks: Floats,
        points: PerRow,
    ) -> PerRow:
        """At some points, a function of x with a column for each curve and a piece for each chunk.

        The k-th is ``piece(chunk, *arguments)``, and holds from ``breaks[k]`` up to but not at
        ``breaks[k + 1]``. Only the chunks that are needed are read. Lazy points give lazy values.
        """

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest x."""
        return float(self.ranges.min()), float(self.ranges.max())


def _each(tasks: Sequence[Callable[["Sample"], Any]], chunk: "Sample") -> tuple[Any, ...]:
    return tuple(task(chunk) for task in tasks)


def _rows_within(lows: Floats, highs: Floats, chunk: "Sample") -> list["Sample"]:
    begun = np.searchsorted(lows, chunk.x, side="right")
    ended = np.searchsorted(highs, chunk.x, side="left")
    return [chunk.rows(np.flatnonzero(begun > ended))]


def _y_range(chunk: "Sample") -> Floats:
    y = chunk.y
    return (
        y.take([y.argmin(), y.argmax()], 0) if y.shape[1] == 1 else np.array([y.min(0), y.max(0)])
    )


def _wider(left: Floats, right: Floats) -> Floats:
    return np.array([np.minimum(left[0], right[0]), np.maximum(left[1], right[1])])
