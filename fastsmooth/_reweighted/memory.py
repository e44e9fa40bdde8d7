"""What neighbouring rows share, as y shows it: scores that are rare events would hide it."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats
from fastsmooth._select.levels import Levels, stretches
from fastsmooth._select.noise import Noise, measure_noise

_DITHER = 0.5
"""Of the root mean square step between neighbours."""
_RARE = 0.15
_REACHES = 4, 8, 16, 32, 64
_REACHES_IN_A_BLOCK = 4
_FEWEST_BLOCKS = 12
_CLEAR = 2.0
"""In standard errors."""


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


def discrete_noise(rows: Source, period: float) -> Noise:
    """The noise of a discrete y, whose runs of one value would pass for a quiet curve with peaks.

    Seeded white noise fills those runs, and the noise model allows for a white part. It would drown
    rare events, so their clusters are counted too.
    """
    levels = Levels.joined(stretches(rows))
    size = _DITHER * np.sqrt(np.square(np.diff(levels.y, axis=0)).sum() / levels.x.size)
    y = levels.y + size * np.random.default_rng(0).standard_normal(levels.y.shape)
    noise = measure_noise(Sample(levels.x, y, levels.w), None, period)
    events = np.abs(levels.y[:, 0] - np.quantile(levels.y, 0.5, method="lower"))
    sizes = events[events > 0]
    # Counts that pile up in a few places are the curve's own peaks.
    if not (0 < sizes.size < _RARE * events.size and np.median(sizes) == sizes.min()):
        return noise
    clusters = _clusters((events > 0).astype(float))
    if clusters.gain <= Memory(noise.correlation[0], noise.decay[0]).gain:
        return noise
    variance = np.array([events.var() * np.median(levels.w) * clusters.gain])
    return clusters.added_to(noise._replace(variance=variance, correlation=np.zeros(1)))


def _clusters(events: Floats) -> Memory:
    """From how many more events follow an event soon than a little later.

    The excess must come from many places, or it is a peak. Its reach doubles while it grows.
    """
    totals, found, excess = np.append(0, events.cumsum()), NO_MEMORY, np.zeros(events.size)
    for reach in _REACHES:
        length = _REACHES_IN_A_BLOCK * reach
        if events.size < _FEWEST_BLOCKS * length:
            break
        (at,) = np.nonzero(events[: -2 * reach])
        soon, later = (totals[at + 1 + k + reach] - totals[at + 1 + k] for k in (0, reach))
        blocks = np.bincount(at // length, soon - later - excess[at])
        clear = _CLEAR if found is NO_MEMORY else _CLEAR / 2
        if blocks.sum() <= clear * np.sqrt(blocks @ blocks):
            break
        excess[at], base = soon - later, later.mean() / reach
        total = float(excess[at].mean() / (1 - base))
        lag_one = float(np.clip((events[at + 1].mean() - base) / (1 - base), total / reach, total))
        found = Memory(lag_one, 1 - lag_one / total) if total > 0 else found
    return found
