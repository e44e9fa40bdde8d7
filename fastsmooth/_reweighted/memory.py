"""What neighbouring rows share, as y shows it: scores that are rare events would hide it."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._select.levels import Levels, stretches
from fastsmooth._select.noise import Noise, measure_noise

_DITHER = 0.5
"""Of the root mean square step between neighbours."""


class Memory(NamedTuple):
    """The `correlation` and `decay` of y's `Noise`, and how many `copies` there are of each row."""

    correlation: float = 0.0
    decay: float = 0.0
    copies: float = 1.0

    @property
    def gain(self) -> float:
        """How many rows tell as much as one independent row does; at least 1."""
        return self.copies * max(1 + 2 * self.correlation / (1 - self.decay), 1)

    def added_to(self, noise: Noise) -> Noise:
        """Some noise, with this correlation if it shows none itself."""
        if noise.correlation[0] or not self.correlation:
            return noise
        return noise._replace(
            correlation=np.array([self.correlation]), decay=np.array([self.decay])
        )


NO_MEMORY = Memory()


def dithered_noise(rows: Source, period: float) -> Noise:
    """The noise of a discrete y, whose runs of one value would pass for a quiet curve with peaks.

    Seeded white noise fills those runs, and the noise model allows for a white part.
    """
    levels = Levels.joined(stretches(rows))
    size = _DITHER * np.sqrt(np.square(np.diff(levels.y, axis=0)).sum() / levels.x.size)
    y = levels.y + size * np.random.default_rng(0).standard_normal(levels.y.shape)
    return measure_noise(Sample(levels.x, y, levels.w), None, period)
