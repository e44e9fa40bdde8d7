"""Many short curves, each on its own rows: groups, or columns of y that miss different rows.

Their rows lie end to end, so that one compiled loop walks all the curves by their offsets.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import UNIT_WEIGHTS, Sample, sort_sample
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, IntsOut, Out2, loop
from fastsmooth._runtime.lanes import WIDTH, count_less, keep_small, load, splat, store
from fastsmooth._runtime.lazy import cached_property

LONGEST = 1024
"""The most rows of such a curve. A longer one is worth a round of Python to itself."""


class Runs(NamedTuple):
    """Increasing points for each curve: curve k has ``x[starts[k]:starts[k + 1]]``."""

    x: Floats
    starts: Ints

    @classmethod
    def repeated(cls, x: Floats, m: int) -> "Runs":
        """The same points for each of m curves."""
        return cls(np.tile(x, m), np.arange(m + 1) * x.size)


@dataclass(frozen=True)
class Ragged:
    """Clean rows, as in a `Sample`, by curve and then by x. Curve k has at least one.

    They are ``starts[k]:starts[k + 1]``. What a `Source` has one of is an array here, by curve.
    """

    x: Floats
    y: Floats
    w: Floats
    starts: Ints

    @classmethod
    def of(cls, sample: Sample) -> "Ragged":
        """The one curve of a sample."""
        rows = sort_sample(sample).sample
        return cls(rows.x, rows.y.ravel(), rows.w, np.array([0, rows.x.size]))

    @property
    def n_curves(self) -> int:
        """The number of curves."""
        return self.starts.size - 1

    @cached_property
    def n_rows(self) -> Ints:
        """The number of rows."""
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The smallest and the largest x."""
        return self.x[self.starts[:-1]], self.x[self.starts[1:] - 1]

    @cached_property
    def total_weight(self) -> Floats:
        """The sum of the weights."""
        return self.sums(self.w) if self.w.size else self.n_rows.astype(np.float64)

    @cached_property
    def y_range(self) -> Floats:
        """The smallest and the largest y, as two rows."""
        firsts = self.starts[:-1]
        return np.array([np.minimum.reduceat(self.y, firsts), np.maximum.reduceat(self.y, firsts)])

    @cached_property
    def widest_gap(self) -> Floats:
        """The longest stretch of x without a row."""
        return np.maximum.reduceat(self.gaps(), self.starts[:-1])

    def gaps(self) -> Floats:
        """A new array of each row's distance from the one before it in its curve, or 0."""
        gaps = np.empty(self.x.size)
        np.subtract(self.x[1:], self.x[:-1], out=gaps[1:])
        gaps[self.starts[:-1]] = 0
        return gaps

    @cached_property
    def levels(self) -> tuple[Ints | None, Ints]:
        """The `tie_starts` within the curves, and where each curve begins among the distinct x."""
        begins = np.empty(self.x.size + 1, bool)
        np.not_equal(self.x[1:], self.x[:-1], out=begins[1:-1])
        begins[self.starts] = True
        if begins.all():
            return None, self.starts
        starts = np.flatnonzero(begins)
        return starts, starts.searchsorted(self.starts)

    def sums(self, values: Floats) -> Floats:
        """Values of the rows, added up for each curve."""
        return np.add.reduceat(values, self.starts[:-1])

    def spread(self, values: Floats) -> Floats:
        """Each curve's value, for each of its rows."""
        return values.repeat(self.n_rows)

    def take(self, columns: Ints) -> "Ragged":
        """Some of the curves, given in increasing order."""
        if columns.size == self.n_curves:
            return self
        rows, starts = ranges(self.starts[columns], self.n_rows[columns])
        return Ragged(self.x[rows], self.y[rows], self.w[rows] if self.w.size else self.w, starts)


def offsets(lengths: Ints) -> Ints:
    """Where runs of some lengths begin if they lie end to end; then their total."""
    starts = np.zeros(lengths.size + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def ranges(firsts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Ranges of integers end to end, and their `offsets`."""
    starts = offsets(lengths)
    return np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths), starts


@dataclass(frozen=True)
class Collected(Ragged):
    """Curves taken from the input, with each row's place in its flattened y.

    The `spare` rows have an x but do not count, so they only get a fitted value.
    """

    places: Ints
    spare: Runs
    spare_places: Ints

    def take(self, columns: Ints) -> "Collected":
        """Some of the curves, given in increasing order."""
        if columns.size == self.n_curves:
            return self
        some, x, firsts = super().take(columns), *self.spare
        rows, _ = ranges(self.starts[columns], some.n_rows)
        spare, starts = ranges(firsts[columns], firsts[columns + 1] - firsts[columns])
        others = self.places[rows], Runs(x[spare], starts), self.spare_places[spare]
        return Collected(some.x, some.y, some.w, some.starts, *others)


def collect(
    x: Floats, y: Floats, w: Floats | None, order: Ints, firsts: Ints, lengths: Ints, columns: Ints
) -> Collected:
    """Curve k is column ``columns[k]`` of y at the ``lengths[k]`` rows from ``order[firsts[k]]``.

    Those rows all have an x.
    """
    m, room = columns.size, int(lengths.sum())
    values, places = np.empty((4, room)), np.empty(2 * room, np.int64)
    starts, weights = np.empty(2 * (m + 1), np.int64), np.empty((0, 0)) if w is None else w
    _collect(x, y, weights, order, firsts, lengths, columns, values, places, starts)
    used, spare = starts[m], starts[-1]
    return Collected(
        values[0, :used],
        values[1, :used],
        UNIT_WEIGHTS if w is None else values[2, :used],
        starts[: m + 1],
        places[:used],
        Runs(values[3, :spare], starts[m + 1 :]),
        places[room : room + spare],
    )


@loop
def _collect(
    x: In,
    y: In2,
    w: In2,
    order: IntsIn,
    firsts: IntsIn,
    lengths: IntsIn,
    columns: IntsIn,
    values: Out2,
    places: IntsOut,
    starts: IntsOut,
) -> None:
    """Write x, y, w and the spare x. The places and the starts of spare rows follow the others."""
    keep_small()
    m, room, width = columns.size, values.shape[1], y.shape[1]
    own_x, rows = np.empty(LONGEST + WIDTH), np.empty(LONGEST, np.int64)
    used = spare = starts[0] = starts[m + 1] = 0
    for k in range(m):
        n, first, column, in_order = lengths[k], firsts[k], columns[k], True
        for i in range(np.uint64(n)):
            rows[i] = order[np.uint64(first) + i]
            own_x[i] = x[np.uint64(rows[i])]
        for i in range(1, n):
            in_order &= own_x[np.uint64(i - 1)] <= own_x[np.uint64(i)]
        if not in_order:  # on few rows, counting the smaller x of each beats a sort
            for i in range(n):
                rows[i] = -1
            store(own_x, n, splat(np.inf))
            for i in range(n):
                rank = 0
                for j in range(0, n, WIDTH):
                    rank += count_less(load(own_x, j), own_x[i])
                while rows[np.uint64(rank)] >= 0:  # taken by a tied row
                    rank += 1
                rows[np.uint64(rank)] = order[first + i]
        for i in range(np.uint64(n)):
            # Each row is written to both lists, and kept by one: gaps would defeat a branch.
            row, here, there = np.uint64(rows[i]), np.uint64(used), np.uint64(spare)
            weight = w[row, min(column, w.shape[1] - 1)] if w.size else 1.0
            value = y[row, np.uint64(column)]
            values[0, here] = values[3, there] = x[row]
            values[1, here], values[2, here] = value, weight
            places[here] = places[np.uint64(room + spare)] = rows[i] * width + column
            counts = (weight > 0) & (value == value)
            used, spare = used + counts, spare + 1 - counts
        starts[k + 1], starts[m + 2 + k] = used, spare
