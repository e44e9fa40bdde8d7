"""What the residuals show along a smooth's variable, from their means in narrow bins.

Bins add up across chunks and need no sorting. Correlation over less than a bin's width shows as
means that vary more than their rows explain, so the long-run variance is the same either way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.reduce.passes import EvenBins
from fastsmooth._gam.rows import SUBSAMPLE, Rows
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.noise import measure_noise

_MOST_BINS = 8192
FEWEST_VALUES = 30
"""A variable with fewer has no room for finer detail or for correlation."""
_CLEAR = 4.0
"""In standard errors."""
_LEAST_INFLATION = 1.3
"""Of the long-run variance over that of a row. Less would widen a band by under 14%."""


def bins_for(blocks: Sequence[Block], rows: Rows) -> list[EvenBins]:
    """Bins for each variable of a spline. A short, even series has at most one row in each."""
    n = rows.source.n_rows
    size, bins = min(2 * n, _MOST_BINS), {}
    for variable, space, distinct, _ in (margin for block in blocks for margin in block.splines):
        low, high = rows.ranges[variable] if space.period else (space.low, space.high)
        values = distinct if 2 * distinct < SUBSAMPLE or rows.are_few else n
        if distinct >= FEWEST_VALUES and not (space.period and variable in bins):
            bins[variable] = EvenBins(variable, float(low), float(high - low) / size, size, values)
    return list(bins.values())


class Correlated(NamedTuple):
    """Noise that is correlated along some bins, as in `Noise`. `lag_one` is that between values."""

    variance: float
    correlation: float
    decay: float
    lag_one: float

    @property
    def gain(self) -> float:
        """The long-run variance over that of one bin."""
        return 1 + 2 * self.correlation / (1 - self.decay)

    def spectrum(self, radians: float) -> float:
        """The variance that a wave of so many radians a bin meets. At 0, the long-run one."""
        if not radians:
            return self.variance
        turn = np.exp(1j * radians)
        gain = 1 + 2 * self.correlation * (turn / (1 - self.decay * turn)).real
        return float(self.variance * gain / max(self.gain, 1))


class Pooled(NamedTuple):
    """The bins that hold rows: which they are, their weights, and their mean working residuals.

    `dispersion` is the variance of a row of weight 1. `power` is the spectrum of the means, which
    is flat at that level if the noise is independent and the fit has missed nothing.
    """

    bins: EvenBins
    held: Ints
    w: Floats
    means: Floats
    dispersion: float
    power: Floats

    @classmethod
    def of(cls, bins: EvenBins, sums: Floats, dispersion: float) -> "Pooled":
        """From the sums of a `Review`."""
        (held,) = np.nonzero(sums[:, 0] > 1e-9 * sums[:, 0].max())
        w, score = sums.take(held, axis=0).T
        length = 1 << (held.size - 1).bit_length()  # an awkward length would take ten times as long
        waves = np.fft.rfft(score / np.sqrt(w), length)
        return cls(bins, held, w, score / w, dispersion, (waves * waves.conj()).real / held.size)

    @property
    def centres(self) -> Floats:
        """The middle of each bin."""
        return self.bins.low + self.bins.width * (self.held + 0.5)

    def functions_needed(self, k: int, noise: Correlated | None) -> int:
        """How many splines would follow the finest waves that stand out in the residuals; or 0.

        A basis of k functions follows fewer than k/2 cycles. The octaves from k/4 up are looked at.
        """
        # Noise may be uneven along the variable, so the finest waves have a say in its level.
        level = max(self.dispersion, self._mean_power(self.held.size / 4, self.held.size / 2))
        level = max(level, noise.variance) if noise else level
        needed, cycles = 0, max(k // 4, 2)
        while 8 * cycles <= self.held.size:
            if _stands_out(self._mean_power(cycles, 2 * cycles) / level, cycles):
                needed = 8 * cycles
            cycles *= 2
        return needed

    @property
    def looks_independent(self) -> bool:
        """A quick look, which spares nearly every fit the model of the noise."""
        count = self.held.size
        if count < FEWEST_VALUES:
            return True
        slow = self._mean_power(0, count / 4) / (self._mean_power(count / 4, count / 2) + 1e-290)
        return not (
            _stands_out(slow, count / 8) or self._vary_more or self.functions_needed(8, None)
        )

    def noise(self, curve: Floats, given: float | None) -> Correlated | None:
        """The noise about the partial residuals, if it is given or clearly correlated."""
        values_in_a_bin = max(self.bins.values / self.bins.size, 1)
        lag = None if given is None else np.sign(given) * abs(given) ** values_in_a_bin
        # On one scale, so that a single level which holds half of the rows has no more say.
        partial = self.means * np.sqrt(self.w) + curve * np.sqrt(np.median(self.w))
        found = measure_noise(Sample(self.centres, partial[:, None], UNIT_WEIGHTS), lag)
        variance, correlation = float(found.variance[0]), float(found.correlation[0])
        inflation = variance / self.dispersion
        if given is None and not (
            inflation > _LEAST_INFLATION and (correlation or self._vary_more)
        ):
            return None
        # Where a bin pools many values, the AR(1) of the same long-run variance stands for them.
        lag_one = correlation if values_in_a_bin < 1.5 else (inflation - 1) / (inflation + 1)
        variance = max(variance, self.dispersion) if (given or 0) >= 0 else self.dispersion
        return Correlated(variance, correlation, float(found.decay[0]), given or lag_one)

    @property
    def _vary_more(self) -> bool:
        """Whether the means vary more than their rows explain."""
        excess = self._mean_power(0, self.held.size / 2) / self.dispersion
        return excess > _LEAST_INFLATION and _stands_out(excess, self.held.size / 2)

    def _mean_power(self, fewest: float, most: float) -> float:
        """Over the waves of so many cycles."""
        spacing = 2 * (self.power.size - 1) / self.held.size
        band = self.power[int(fewest * spacing) : int(most * spacing) + 1]
        return float(band.sum()) / band.size


def _stands_out(ratio: float, waves: float) -> bool:
    """Whether the mean power of some waves is clearly above 1. Its cube root is about normal."""
    return ratio ** (1 / 3) > 1 + _CLEAR / (3 * waves**0.5)
