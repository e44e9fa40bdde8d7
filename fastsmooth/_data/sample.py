"""The source of rows in memory, which is also all that a method's loops ever see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastsmooth._data.arrays import frozen
from fastsmooth._data.ranks import order_statistics
from fastsmooth._data.source import Argument, Source, add
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth._runtime.threads import run_ranges

T = TypeVar("T")

_FEW_ROWS = 4096
_ROWS_IN_CACHE = 1 << 16
_ROWS_FOR_A_THREAD = 1 << 18
_MOST_RESULTS = 32
"""A task's result may be large, so a pass holds no more than this many at a time."""

GOLDEN_RATIO = (5**0.5 - 1) / 2
"""For drawing rows: its multiples modulo 1 spread evenly, and fall in step with no cycle."""

UNIT_WEIGHTS: Floats = frozen(np.empty(0))
"""Stands for weights that are all 1. A loop reads ``w[i] if w.size else 1.0``."""


@dataclass(frozen=True)
class Sample(Source):
    """Clean rows, in the input's order, for curves that share x and weights.

    All is finite, C-contiguous float64. `y` has shape (n, m); `w` is positive, or `UNIT_WEIGHTS`.
    """

    x: Floats
    y: Floats
    w: Floats

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.x.size

    @property
    def n_curves(self) -> int:
        """The number of columns of y."""
        return self.y.shape[1]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest x."""
        x = self.x
        if x.size <= _FEW_ROWS:
            return x.item(x.argmin()), x.item(x.argmax())
        ends = run_ranges(lambda a, b: (x[a:b].min(), x[a:b].max()), x.size, 1 << 18)
        return float(min(ends)[0]), float(max(high for _, high in ends))

    @cached_property
    def order(self) -> Ints:
        """The `argsort` of x, which a method and the noise model both need."""
        return argsort(self.x)

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.w.sum()) if self.w.size else float(self.x.size)

    def reduce(
        self,
        task: Callable[..., T],
        *arguments: Argument,
        join: Callable[[T, T], T] = add,
        in_cache: bool = False,
    ) -> T:
        """As `Source.reduce`, on all threads. The chunks do not depend on their number."""
        n = self.x.size
        if n <= _ROWS_IN_CACHE:
            return task(self, *[a[0] if isinstance(a, list) else a for a in arguments])
        size = _ROWS_IN_CACHE if in_cache else max(_ROWS_FOR_A_THREAD, -(-n // _MOST_RESULTS))
        count = -(-n // size)

        def of_chunk(k: int) -> T:
            rows = slice(k * n // count, (k + 1) * n // count)
            own = (a[k] if isinstance(a, list) else a[rows] for a in arguments)
            return task(self.rows(rows), *own)

        def of_chunks(first: int, last: int) -> T:
            return reduce(join, map(of_chunk, range(first, last)))

        return reduce(join, run_ranges(of_chunks, count, -(-count // _MOST_RESULTS)))

    def reduce_each(self, tasks: Sequence[Callable[["Sample"], Any]]) -> list[Any]:
        """A pass is cheap here, so each task has its own, and fewer results are held at a time."""
        return [self.reduce(task) for task in tasks]

    def map(self, task: Callable[..., Floats], *arguments: Floats, width: int) -> Floats:
        """As `Source.map`, in one call: the task shares out its own work among threads."""
        return task(self, *arguments)

    def order_statistics(self, ranks: Ints) -> Floats:
        """``np.sort(x)[ranks]``."""
        return order_statistics(self.x, ranks)

    def take(self, columns: Ints) -> "Sample":
        """The same rows with some of the curves, given in increasing order."""
        return self.with_y(take_columns(self.y, columns))

    def changed(self, change: Callable[["Sample"], "Sample"]) -> "Sample":
        """The same rows with other x, y or weights."""
        return change(self)

    def rows(self, which: slice | Ints) -> "Sample":
        """Some of the rows."""
        return Sample(self.x[which], self.y[which], self.w[which] if self.w.size else self.w)

    def followed_by(self, *others: "Sample") -> "Sample":
        """These rows, and then those of other chunks of the same source."""
        x, y, w = zip(*((part.x, part.y, part.w) for part in (self, *others)), strict=True)
        return Sample(np.concatenate(x), np.concatenate(y), np.concatenate(w))

    def with_y(self, y: Floats) -> "Sample":
        """The same rows with other curves."""
        return self if y is self.y else Sample(self.x, np.ascontiguousarray(y), self.w)

    def sum_of_squares(self, errors: Floats) -> Floats:
        """Σ wᵢeᵢ² for each column of errors."""
        weighted = errors * self.w[:, None] if self.w.size else errors
        return np.einsum("ij,ij->j", weighted, errors)


def take_columns(array: Floats, columns: Ints) -> Floats:
    """Some columns, given in increasing order, C-contiguous; no copy if they are all."""
    if columns.size == array.shape[1]:
        return array
    if columns.size and columns[-1] - columns[0] == columns.size - 1:  # several times as fast
        return array[:, columns[0] : columns[-1] + 1].copy()
    return array.take(columns, axis=1)


def phase_of(x: Floats, period: float) -> Floats:
    """The place of x in its cycle; x itself if the period is 0."""
    return x % period if period else x


def wrap(low: float, period: float, sample: Sample) -> Sample:
    """A sample with x moved by whole periods to start from `low`."""
    x = sample.x
    return Sample(x - period * np.floor((x - low) / period), sample.y, sample.w)


class Sorted(NamedTuple):
    """A sample in increasing x, ties in the input's order. Its row i was row ``order[i]``."""

    sample: Sample
    order: Ints

    def unsort(self, values: Floats) -> Floats:
        """Rows of shape (n, k) in sorted order, back in the input's order."""
        return put_rows(values, self.order)


def sort_sample(sample: Sample) -> Sorted:
    """Sort by x. Sorted input is not copied, and its order is `IN_ORDER`."""
    order = sample.order
    if not order.size:
        return Sorted(sample, order)
    w = take_rows(sample.w, order) if sample.w.size else sample.w
    return Sorted(Sample(take_rows(sample.x, order), take_rows(sample.y, order), w), order)
