"""The noise model's long-run variance, shared out along x."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats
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

    @classmethod
    def of(cls, rows: Sample, overall: float) -> "LocalVariance":
        """That of one curve, whose noise model has the variance `overall`."""
        levels = all_levels(rows)
        # The noise model saw these stretches only, so it is their mean that stands for `overall`.
        seen = np.concatenate([_squared_differences(stretch) for stretch in stretches(rows)])
        if not seen.any():
            return cls(levels.x[:1], np.array([overall]))
        squares = _squared_differences(levels)
        blocks = max(squares.size // max(_FEWEST_LEVELS, int(squares.size**0.5)), 1)
        edges = np.arange(blocks + 1) * squares.size // blocks
        sums = np.add.reduceat(squares, edges[:-1]), np.diff(edges)
        total, count = (np.convolve(values, np.ones(5))[2:-2] for values in sums)
        shares = total / count / seen.mean()
        shares[shares < _SILENT] = 1
        return cls(levels.x[(edges[:-1] + edges[1:]) // 2 + 1], overall * shares)

    def at(self, x: Floats) -> Floats:
        """The variance at any x."""
        return np.interp(x, self.x, self.variance)


def all_levels(rows: Sample) -> Levels:
    """The levels of all the rows, with near ties pooled."""
    levels = Levels.of(rows)
    starts = level_starts(levels.x)
    return levels.pooled(starts if starts.size <= levels.x.size else None)


def _squared_differences(levels: Levels) -> Floats:
    """The squared third differences, each over its variance under independent noise."""

    def of_range(start: int, stop: int) -> Floats:
        four = [levels.take(slice(start + k, stop + k)) for k in range(4)]
        terms = list(zip(third_difference(*(own.x for own in four)), four, strict=True))
        difference = sum(c * (own.y[:, 0] - four[0].y[:, 0]) for c, own in terms[1:])
        return np.square(difference) / (sum(c * c / own.w for c, own in terms) + 1e-290)

    return np.concatenate(run_ranges(of_range, max(levels.x.size - 3, 0), 1 << 14))
