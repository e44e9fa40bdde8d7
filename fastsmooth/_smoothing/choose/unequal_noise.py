"""The noise model's long-run variance, shared out along x."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._select.levels import Levels, level_starts, stretches
from fastsmooth._select.profile import third_difference

_FEWEST_LEVELS = 12
"""In a block. The variance at a place is the mean over five blocks."""
_SILENT = 1e-6
"""Of the overall variance. Rare events leave runs of equal y, which do not show a lack of noise."""


class LocalVariance(NamedTuple):
    """The long-run variance at weight 1, at some increasing x."""

    x: Floats
    variance: Floats

    def at(self, x: Floats) -> Floats:
        """The variance at any x."""
        return np.interp(x, self.x, self.variance)


class Neighbours:
    """The levels of one curve's sorted rows, with near ties pooled."""

    def __init__(self, rows: Sample) -> None:
        distinct = Levels.of(rows)
        starts = level_starts(distinct.x)
        self.levels = distinct.pooled(starts if starts.size <= distinct.x.size else None)
        self._rows = rows
        self._last_rows: Ints | slice = slice(None)
        if self.levels.x.size < rows.n_rows:
            self._last_rows = self.levels.rows.cumsum().astype(np.int64) - 1

    def less(self, fitted: Floats) -> Levels:
        """The levels of the residuals, given a curve at the rows."""
        return self.levels._replace(y=self.levels.y - fitted[self._last_rows])

    def variance(self, overall: float, fitted: Floats | None = None) -> LocalVariance:
        """That of y, or of its residuals from a curve, whose noise model gave `overall`."""
        rows, levels = self._rows, self.levels
        if fitted is not None:
            rows, levels = rows.with_y(rows.y - fitted), self.less(fitted)
        squares = _squared_differences(levels)
        blocks = max(squares.size // max(_FEWEST_LEVELS, int(squares.size**0.5)), 1)
        edges = np.arange(blocks + 1) * squares.size // blocks
        sums = np.add.reduceat(squares, edges[:-1]), np.diff(edges)
        total, count = (np.convolve(values, np.ones(5))[2:-2] for values in sums)
        # The noise model saw these stretches only, so it is their mean that stands for `overall`.
        seen = np.concatenate([_squared_differences(stretch) for stretch in stretches(rows)])
        shares = total / count / seen.mean() if seen.any() else np.ones(blocks)
        shares[shares < _SILENT] = 1
        return LocalVariance(self.levels.x[(edges[:-1] + edges[1:]) // 2 + 1], overall * shares)


def _squared_differences(levels: Levels) -> Floats:
    """The squared third differences, each over its variance under independent noise."""

    def of_range(start: int, stop: int) -> Floats:
        four = [levels.take(slice(start + k, stop + k)) for k in range(4)]
        terms = list(zip(third_difference(*(own.x for own in four)), four, strict=True))
        difference = sum(c * (own.y[:, 0] - four[0].y[:, 0]) for c, own in terms[1:])
        return np.square(difference) / (sum(c * c / own.w for c, own in terms) + 1e-290)

    return np.concatenate(run_ranges(of_range, max(levels.x.size - 3, 0), 1 << 14))
