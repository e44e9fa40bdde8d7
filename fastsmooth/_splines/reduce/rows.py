"""The passes that a spline fit makes over its rows. Only this differs between memory and Dask."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import Any, Self

import numpy as np

from fastsmooth._data.sample import Sample, take_columns
from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, IntsOut, Out, inline, loop
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run, run_ranges
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary, summarise

Task = Callable[[Sample], Any]
"""Reduces any chunk of rows to something small, which ``+`` joins with another chunk's."""

_SUSPECT_MISFIT, _MOST_CHANCE = 1.2, 10.0
_ROWS_IN_A_PART, _MOST_PARTS = 1 << 18, 32
_BINS = 1 << 14
_SAMPLED = 1024


class Rows:
    """A sample in memory."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def totals(self, tasks: Sequence[Task]) -> list[Any]:
        """Each task's result for all the rows."""
        return [self._total(task) for task in tasks]

    def summaries(self, spaces: Sequence[Space]) -> list[Summary]:
        """The rows' summary on each space."""
        return self.totals([partial(summarise, s.mesh, s.degree + 1) for s in spaces])

    def chance(self, misfit: Floats) -> Floats:
        """How much of each `Summary.misfit` may be chance: 1, unless weights are not precisions.

        With equal noise under unequal weights, a parameter explains up to n Σw² / (Σw)² times more.
        """
        suspect = misfit > _SUSPECT_MISFIT
        return np.where(suspect, np.minimum(misfit, self._unevenness if suspect.any() else 1), 1)

    @cached_property
    def _unevenness(self) -> float:
        ((count, total, squares),) = self.totals([_weight_sums])
        return min(max(count * squares / total / total, 1), _MOST_CHANCE) if count else 1.0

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
        size = max(_ROWS_IN_A_PART, -(-self.sample.x.size // _MOST_PARTS))
        return reduce(add, run_ranges(partial(self._on_range, task), self.sample.x.size, size))

    def _on_range(self, task: Task, start: int, stop: int) -> Any:
        sample = self.sample
        return task(Sample(sample.x[start:stop], sample.y[start:stop], sample.w[start:stop]))


def _weight_sums(sample: Sample) -> Floats:
    return np.array([sample.w.size, sample.w.sum(), np.square(sample.w).sum()])


def take_curves(columns: Ints, sample: Sample) -> Sample:
    """A sample with only some of its curves."""
    return sample.with_y(take_columns(sample.y, columns))


def wrap(low: float, period: float, sample: Sample) -> Sample:
    """A sample with x moved by whole periods to start from `low`."""
    x = sample.x
    return Sample(x - period * np.floor((x - low) / period), sample.y, sample.w)


def order_statistics(x: Floats, ranks: Ints) -> Floats:
    """``np.sort(x)[ranks]``: count the rows in equal bins, then sort only the bins that matter."""
    if x.size < 8 * _BINS or ranks.size > _BINS // 2:
        return np.sort(x)[ranks]
    # Far outliers would crowd all other rows into one bin.
    low, high = np.sort(x[:: x.size // _SAMPLED])[[4, -5]].tolist()
    density = min(_BINS / (high - low), 1e300) if high > low else 0.0
    parts = np.array_split(x, min(-(-x.size // _ROWS_IN_A_PART), _MOST_PARTS))
    counts = np.zeros((len(parts), _BINS), np.int64)
    run(lambda k: _count(parts[k], low, density, counts[k]), range(len(parts)))
    total = counts.sum(axis=0)
    bins = np.searchsorted(np.cumsum(total), ranks, side="right")
    wanted = np.zeros(_BINS, np.int64)
    wanted[bins] = 1
    starts = np.cumsum([0, *counts @ wanted])
    kept = np.empty(starts[-1])
    run(
        lambda k: _collect(parts[k], low, density, wanted, kept[starts[k] : starts[k + 1]]),
        range(len(parts)),
    )
    kept.sort()
    return kept[ranks - np.cumsum(total * (1 - wanted))[bins]]


@inline
def _bin(x: float, low: float, density: float) -> np.uint64:
    return np.uint64(min(max((x - low) * density, 0.0), _BINS - 1.0))


@loop
def _count(x: In, low: float, density: float, counts: IntsOut) -> None:
    for i in range(x.size):
        counts[_bin(x[i], low, density)] += 1


@loop
def _collect(x: In, low: float, density: float, wanted: IntsIn, kept: Out) -> None:
    count = 0
    for i in range(x.size):
        if count == kept.size:
            break
        kept[np.uint64(count)] = x[i]  # overwritten unless wanted, which spares a branch
        count += wanted[_bin(x[i], low, density)]
