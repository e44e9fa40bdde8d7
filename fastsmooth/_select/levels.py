"""The data in which the noise is measured: stretches of neighbouring levels of x.

A *level* is a distinct x with the mean of its rows. Small data is one stretch. Of large data, a few
stretches are taken at even quantiles of x, whatever the rows' order or the chunks.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import Sample, sort_sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, IntsOut, Out, Out2, loop
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.sorting import tie_starts

_STRETCHES = 8
ROWS_MEASURED = 1 << 14

_ROUNDING = 1e-9
"""Of the span of the middle half of the levels: gaps this narrow are ties."""
_CLUSTER_REACH = 16
"""The most rows of a cluster that is pooled as if they were tied."""
_CLUSTER_GAP = 0.03
"""Of the mean gap nearby. About this share of the gaps of random x are narrower."""


class Levels(NamedTuple):
    """Increasing x; their rows' number, total weight, mean y, and Σ w·deviation² about it."""

    x: Floats
    rows: Floats
    w: Floats
    y: Floats
    scatter: Floats

    @classmethod
    def of(cls, sample: Sample) -> "Levels":
        """The levels of some rows."""
        rows = sort_sample(sample).sample
        return cls.unpooled(rows.x, rows.y, rows.w).pooled(tie_starts(rows.x))

    @classmethod
    def unpooled(cls, x: Floats, y: Floats, w: Floats) -> "Levels":
        """Each of some sorted rows as a level."""
        ones = np.empty(x.size)
        ones.fill(1)
        return cls(x, ones, w if w.size else ones, y, np.zeros(y.shape))

    @classmethod
    def joined(cls, parts: "list[Levels]") -> "Levels":
        """Levels one after the other."""
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def __add__(self, other: "Levels") -> "Levels":  # type: ignore[override]
        both = Levels.joined([self, other])
        both = both.take(both.x.argsort(kind="stable"))
        return both.pooled(tie_starts(both.x))

    def pooled(self, starts: Ints | None) -> "Levels":
        """Each run of levels as one. `starts` is as `tie_starts` gives it."""
        if starts is None:
            return self
        shape = starts.size - 1, self.y.shape[1]
        rows, w, y, scatter = (np.zeros(size) for size in (shape[0], shape[0], shape, shape))
        _pool(starts, self.rows, self.w, self.y, self.scatter, rows, w, y, scatter)
        return Levels(self.x[starts[:-1]], rows, w, y, scatter)

    def take(self, which: slice | Ints) -> "Levels":
        """Some of the levels."""
        return Levels(*(field[which] for field in self))


Cut = Callable[[Levels], list[Levels]]
"""Keeps the first levels of each of some intervals."""


class Designs(NamedTuple):
    """The stretches of some designs, end to end. A *design* is the x and weights of some curves.

    Stretch s has the levels from ``starts[s]``, and design d the stretches from ``firsts[d]``. The
    curves are numbered by design, and then by column of y.
    """

    levels: Levels
    starts: Ints
    firsts: Ints

    @classmethod
    def of(cls, rows: Source | Ragged, most: int = ROWS_MEASURED) -> "Designs":
        """One design for the curves of a source, and one for each ragged curve."""
        if not isinstance(rows, Ragged):
            found = stretches(rows, most)
            starts = [0, *accumulate(stretch.x.size for stretch in found)]
            return cls(Levels.joined(found), np.array(starts), np.array([0, len(found)]))
        ties, runs = rows.levels
        levels = Levels.unpooled(rows.x, rows.y[:, None], rows.w).pooled(ties)
        if (near := _near_ties(levels.x, runs)) is not None:
            levels, runs = levels.pooled(near), near.searchsorted(runs)
        return cls(levels, runs, np.arange(runs.size))

    @property
    def n_curves(self) -> int:
        """The number of curves."""
        return (self.firsts.size - 1) * self.levels.y.shape[1]


def stretches(rows: Source, most: int = ROWS_MEASURED) -> list[Levels]:
    """Stretches of about `most` neighbouring levels in all, with near ties pooled."""
    n, length = rows.n_rows, most // _STRETCHES
    if n <= most:
        # A sample keeps its order, which spares sorting and merging its parts.
        found = [Levels.of(rows) if isinstance(rows, Sample) else rows.reduce(Levels.of)]
    else:
        ranks = np.arange(_STRETCHES) * (n - length) // (_STRETCHES - 1)
        lows, highs = rows.order_statistics(np.array([ranks, ranks + length - 1]))
        found = first_levels(rows, length, lows, np.nextafter(highs, np.inf))
        if sum(stretch.x.size for stretch in found) < 2 * length:
            # So many rows tie that the stretches must reach further, perhaps over all the data.
            found = _end_to_end(first_levels(rows, length, lows, np.inf), length)
    return [stretch.pooled(_near_ties(stretch.x)) for stretch in found if stretch.x.size]


def level_starts(x: Floats) -> Ints:
    """Where each level of sorted x begins, with near ties pooled; then the size of x."""
    starts = tie_starts(x)
    starts = np.arange(x.size + 1) if starts is None else starts
    near = _near_ties(x[starts[:-1]])
    return starts if near is None else starts[near]


def first_levels(rows: Source, length: int, lows: Floats, highs: Floats | float) -> list[Levels]:
    """The first levels from each low up to, but not at, its high or the next low. One pass."""
    highs = np.minimum(highs, np.r_[lows[1:], np.inf])
    cut = partial(_cut, length, lows, highs)
    return cut(rows.reduce(partial(_first_in_chunk, cut, lows, highs), join=partial(_join, cut)))


def _first_in_chunk(cut: Cut, lows: Floats, highs: Floats, chunk: Sample) -> Levels:
    if (highs < np.r_[lows[1:], np.inf]).any():
        inside = np.empty(chunk.x.size)
        _count_intervals(chunk.x, lows, highs, inside)
        chunk = chunk.rows(np.flatnonzero(inside > 0))
    return Levels.joined(cut(Levels.of(chunk)))


def _join(cut: Cut, left: Levels, right: Levels) -> Levels:
    return Levels.joined(cut(left + right))


def _cut(length: int, lows: Floats, highs: Floats, levels: Levels) -> list[Levels]:
    cuts = np.searchsorted(levels.x, [lows, highs]).T
    return [levels.take(slice(start, min(stop, start + length))) for start, stop in cuts]


def _end_to_end(found: list[Levels], length: int) -> list[Levels]:
    """Stretches of adjoining intervals, each run into the next unless it was cut short."""
    joined = found[:1]
    for before, stretch in pairwise(found):
        is_whole = before.x.size < length
        joined.append(Levels.joined([joined.pop(), stretch]) if is_whole else stretch)
    return joined


def _near_ties(x: Floats, runs: Ints | None = None) -> Ints | None:
    """Runs of x that tie but for rounding, or that cluster far more often than random x do.

    Several stretches may lie end to end in x, and begin at `runs`.
    """
    starts = np.empty(x.size + 1, np.int64)
    count = _find_near_ties(x, np.array([0, x.size]) if runs is None else runs, starts)
    return starts[: count + 1] if count < x.size else None


@loop
def _find_near_ties(x: In, runs: IntsIn, starts: IntsOut) -> int:
    keep_small()
    count, reach = 0, _CLUSTER_REACH
    for run in range(runs.size - 1):
        first, n, before = runs[run], runs[run + 1] - runs[run], count
        rounding = _ROUNDING * (x[first + n - 1 - n // 4] - x[first + n // 4])
        # With the clusters; and again without, unless they are many.
        for clusters in range(n > 2 * reach, -1, -1):
            starts[before], count = first, before + 1
            for i in range(first, first + n - 1):
                gap, usual = x[i + 1] - x[i], 0.0
                if clusters:
                    # The shorter span on its two sides, so that one wide gap makes no cluster.
                    left = i + 1 - reach if i + 1 - reach >= first else i
                    right = i if i + reach < first + n else left
                    usual = min(x[left + reach] - x[left], x[right + reach] - x[right])
                starts[count] = i + 1
                count += (gap > rounding) & (gap >= _CLUSTER_GAP / reach * usual)
            if 4 * (n - (count - before)) > n:
                break
    starts[count] = x.size
    return count


@loop
def _count_intervals(x: In, lows: In, highs: In, counts: Out) -> None:
    """How many of the intervals hold each x. In blocks, which stay in the cache."""
    for start in range(0, x.size, 1024):
        block, found = x[start : start + 1024], counts[start : start + 1024]
        for k in range(lows.size):
            for i in range(block.size):
                found[i] = (found[i] if k else 0.0) + (
                    (lows[k] <= block[i]) & (block[i] < highs[k])
                )


@loop
def _pool(
    starts: IntsIn,
    rows: In,
    w: In,
    y: In2,
    scatter: In2,
    run_rows: Out,
    run_w: Out,
    run_y: Out2,
    run_scatter: Out2,
) -> None:
    """Add up each run. It works about the run's first y, so copies have a scatter of exactly 0."""
    for run in range(run_w.size):
        first, stop = starts[run], starts[run + 1]
        count = weight = 0.0
        for i in range(first, stop):
            count, weight = count + rows[i], weight + w[i]
        run_rows[run], run_w[run] = count, weight
        for j in range(y.shape[1]):
            shift = squares = 0.0
            for i in range(first, stop):
                shift += w[i] * (y[i, j] - y[first, j])
            shift /= weight
            for i in range(first, stop):
                squares += scatter[i, j] + w[i] * (y[i, j] - y[first, j] - shift) ** 2
            run_y[run, j], run_scatter[run, j] = y[first, j] + shift, squares
