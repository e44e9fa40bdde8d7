"""A sample in order of x, with its ties pooled. Nothing is sorted until it is needed."""

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._local.reduce.points import Points, blank_points, grow_tree
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import take_rows, tie_starts
from fastsmooth._runtime.threads import run_ranges

IN_CACHE = 1 << 15
"""Rows that NumPy works on at a time."""


class SortedRows:
    """The x and weights of a sample. A *level* is a distinct x.

    If the sample's rows are cells of other rows, it is those that a span counts.
    """

    def __init__(self, sample: Sample, pooled_from: "SortedRows | None" = None) -> None:
        self.sample, self._pooled_from = sample, pooled_from

    @property
    def counted(self) -> Floats:
        """The sorted x of the rows that a span counts."""
        return (self._pooled_from or self).x

    @cached_property
    def order(self) -> Ints:
        """The input's rows in order of x."""
        return self.sample.order

    @cached_property
    def x(self) -> Floats:
        """The sorted x. With ties, only spans and weights of single rows need it."""
        return self.spread(self.levels)

    @cached_property
    def w(self) -> Floats:
        """The sorted weights over their mean, or `UNIT_WEIGHTS`."""
        w = self.sample.w
        return take_rows(w, self.order) * (w.size / self.sample.total_weight) if w.size else w

    @cached_property
    def _pooled(self) -> tuple[Floats, Ints | None]:
        x = take_rows(self.sample.x, self.order)
        starts = tie_starts(x)
        return x if starts is None else x[starts[:-1]], starts

    @property
    def levels(self) -> Floats:
        """The distinct x."""
        return self._pooled[0]

    @property
    def starts(self) -> Ints | None:
        """The first sorted row of each level, then the number of rows; None without ties."""
        return self._pooled[1]

    def first_rows(self, levels: Ints) -> Ints:
        """Where some levels begin among the sorted rows."""
        return levels if self.starts is None else self.starts[levels]

    def spread(self, values: Floats) -> Floats:
        """Values by level, for each sorted row."""
        if (starts := self.starts) is None:
            return values
        rows = np.empty((starts[-1], *values.shape[1:]))

        def task(first: int, last: int) -> None:
            counts = np.diff(starts[first : last + 1])
            rows[starts[first] : starts[last]] = values[first:last].repeat(counts, axis=0)

        run_ranges(task, len(values), IN_CACHE)
        return rows

    def centred(self, y: Floats, centre: Floats) -> Floats:
        """Curves given in the input's order, sorted and less their centres."""
        rows = take_rows(y, self.order)
        return np.subtract(rows, centre, out=None if rows is y else rows)

    def points(self, w: Floats, y: Floats, count: int) -> Points:
        """The levels' Σ w and Σ w·y, from sorted rows, with `count` proxies a block."""
        points = blank_points(self.levels, 1 + y.shape[1], count)

        def pool(first: int, last: int) -> None:
            out = points.values[first:last]
            if self.starts is None:
                out[:, 0] = w[first:last] if w.size else 1
                np.multiply(y[first:last], out[:, :1], out=out[:, 1:])
                return
            starts = self.starts[first : last + 1]
            rows, cuts = slice(starts[0], starts[-1]), starts[:-1] - starts[0]
            out[:, 0] = np.add.reduceat(w[rows], cuts) if w.size else np.diff(starts)
            out[:, 1:] = np.add.reduceat(y[rows] * w[rows, None] if w.size else y[rows], cuts)

        run_ranges(pool, points.n, 2 * IN_CACHE)
        return grow_tree(points)


def typical_and_rounding(y: Floats) -> tuple[Floats, Floats]:
    """For each curve, a middling y, and the size of residuals that rounding alone may explain."""
    some = np.sort(y[:: len(y) // 32 + 1], axis=0)
    quartiles = some[[len(some) // 4, -1 - len(some) // 4]]
    rounding = 1e-12 * np.ptp(quartiles, axis=0) + 1e-15 * np.abs(quartiles).max(axis=0)
    return some[len(some) // 2], rounding


class SortedCurves:
    """Some curves on the same rows, less their `centre`, which keeps an offset out of the sums."""

    def __init__(self, rows: SortedRows, y: Floats) -> None:
        self.rows, self.sample = rows, rows.sample.with_y(y)
        self._points: dict[int, Points] = {}

    @cached_property
    def _typical(self) -> tuple[Floats, Floats]:
        return typical_and_rounding(self.sample.y)

    @property
    def centre(self) -> Floats:
        """A middling y of each curve."""
        return self._typical[0]

    @property
    def rounding(self) -> Floats:
        """The size of each curve's residuals that rounding alone may explain."""
        return self._typical[1]

    @cached_property
    def y(self) -> Floats:
        """The sorted, centred curves."""
        return self.rows.centred(self.sample.y, self.centre)

    @cached_property
    def _level_sums(self) -> Floats:
        points = self.rows.points(self.rows.w, self.y, 0)
        return points.values[: points.n]

    @cached_property
    def level_weights(self) -> Floats:
        """The total weight of each level."""
        if self.rows.starts is not None:
            return self._level_sums[:, 0]
        return self.rows.w if self.rows.w.size else np.broadcast_to(1.0, len(self.y))

    @cached_property
    def level_means(self) -> Floats:
        """The mean of `y` at each level."""
        if self.rows.starts is None:
            return self.y
        return self._level_sums[:, 1:] / self._level_sums[:, :1]

    @cached_property
    def scatter(self) -> Floats | float:
        """Each curve's weighted sum of squares about its `level_means`."""
        if self.rows.starts is None:
            return 0.0
        squares, w = np.square(self.y - self.rows.spread(self.level_means)), self.rows.w
        return np.einsum("i,ij->j", w, squares) if w.size else squares.sum(axis=0)

    def points(self, count: int) -> Points:
        """`SortedRows.points` under the sample's own weights."""
        if count not in self._points:
            self._points[count] = self.rows.points(self.rows.w, self.y, count)
        return self._points[count]
