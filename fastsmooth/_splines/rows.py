"""The passes that a spline fit makes over its rows. Only this differs between memory and Dask."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, Self

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.data import Sample, take_columns
from fastsmooth._core.threads import run_ranges
from fastsmooth._splines.selection import order_statistics

Task = Callable[[Sample], Any]
"""Reduces any chunk of rows to something small, which ``+`` joins with another chunk's."""

_MOST_RANGES = 32


class Rows:
    """A sample in memory."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def totals(self, tasks: Sequence[Task]) -> list[Any]:
        """Each task's result for all the rows."""
        return [self._total(task) for task in tasks]

    def order_statistics(self, ranks: Ints) -> Floats:
        """``np.sort(x)[ranks]``."""
        return order_statistics(self.sample.x, ranks)

    def wrapped(self, low: float, period: float) -> Self:
        """The rows with x moved by whole periods to start from `low`."""
        return type(self)(wrap(low, period, self.sample))

    def take(self, columns: Ints) -> Self:
        """The rows of some of the curves."""
        return type(self)(take_curves(columns, self.sample))

    def _total(self, task: Task) -> Any:
        size = max(1 << 18, -(-self.sample.x.size // _MOST_RANGES))
        return reduce(add, run_ranges(partial(self._on_range, task), self.sample.x.size, size))

    def _on_range(self, task: Task, start: int, stop: int) -> Any:
        sample = self.sample
        return task(Sample(sample.x[start:stop], sample.y[start:stop], sample.w[start:stop]))


def take_curves(columns: Ints, sample: Sample) -> Sample:
    """A sample with only some of its curves."""
    return sample.with_y(take_columns(sample.y, columns))


def wrap(low: float, period: float, sample: Sample) -> Sample:
    """A sample with x moved by whole periods to start from `low`."""
    x = sample.x
    return Sample(x - period * np.floor((x - low) / period), sample.y, sample.w)
