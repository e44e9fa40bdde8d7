"""Where a curve lies, and how finely it must be looked at there."""

from typing import NamedTuple

import numpy as np

from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats, Ints

_SHARE_BY_WIDTH = 0.2
"""The share of a grid's points that are spread evenly, so that gaps in the data get some."""


class Extent(NamedTuple):
    """The data's range; or, with a `period`, the cycle that starts at their first x."""

    low: float
    high: float
    period: float

    @classmethod
    def of(cls, bounds: tuple[float, float], period: float) -> "Extent":
        """From the smallest and the largest x."""
        return cls(bounds[0], bounds[0] + period if period else bounds[1], period)

    @property
    def width(self) -> float:
        """Its length, or 1 if all x are equal."""
        return self.high - self.low or max(1.0, abs(self.low))

    def fold(self, x: Floats) -> Floats:
        """Move points by whole periods into the cycle."""
        return self.low + (x - self.low) % self.period if self.period else x

    def widened(self, grid: Floats, distances: Floats) -> Floats:
        """A grid with points added beyond each end, unless the curve repeats."""
        if self.period:
            return grid
        return np.unique(np.r_[self.low - distances, grid, self.high + distances])


class Ruler:
    """Position counted in degrees of freedom: the leverage of the rows up to each x.

    Every smoother can turn about once in each unit of it, however the rows are spread.
    """

    def __init__(self, model: Model, extent: Extent) -> None:
        self._extent = extent
        self._levels, self._level_of_row = np.unique(
            extent.fold(model.sample.x), return_inverse=True
        )
        leverage = np.bincount(self._level_of_row, np.maximum(model.leverage()[:, 0], 0))
        self.df = float(leverage.sum())
        self._shares = (np.cumsum(leverage) - leverage / 2) / self.df

    def grid(self, per_df: float, fewest: int) -> Floats:
        """Points from one end of the extent to the other."""
        extent = self._extent
        x = np.r_[extent.low, self._levels, extent.high]
        by_df = np.interp(x, self._levels, self._shares)
        along = (1 - _SHARE_BY_WIDTH) * by_df + _SHARE_BY_WIDTH * (x - extent.low) / extent.width
        steps = np.linspace(along[0], along[-1], max(int(per_df * self.df), fewest) + 1)
        return np.unique(np.r_[extent.low, np.interp(steps[1:-1], along, x), extent.high])

    def nearest_rows(self, x: Floats) -> Floats:
        """The distinct x of the rows that are nearest to some points."""
        places = np.interp(x, self._levels, np.arange(self._levels.size))
        return self._levels[np.unique(np.rint(places).astype(np.int64))]

    def cells_of_rows(self, count: int) -> Ints:
        """Each row's cell, among `count` cells of equal leverage."""
        return _cells(self._shares, count)[self._level_of_row]

    def cells_at(self, x: Floats, count: int) -> Ints:
        """The cell in which each point lies."""
        return _cells(np.interp(x, self._levels, self._shares), count)


def subdivided(grid: Floats, parts: int) -> Floats:
    """A grid with each step cut into equal parts."""
    steps = np.arange((grid.size - 1) * parts + 1) / parts
    return np.unique(np.interp(steps, np.arange(grid.size), grid))


def _cells(shares: Floats, count: int) -> Ints:
    return np.minimum((shares * count).astype(np.int64), count - 1)
