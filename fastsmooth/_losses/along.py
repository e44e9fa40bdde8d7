"""What a loss knows of the noise at each x: a few values, joined by straight lines."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import phase_of
from fastsmooth._runtime.compile import Floats, In, Out2, loop

_MOST_BINS = 16
_BLOCK = 1024
_FAR_OUT = 5
"""Times the range of the middle 80% of y."""


class Along(NamedTuple):
    """A function of x, or with a `period` of its phase, that is constant beyond its `knots`."""

    knots: Floats
    values: Floats
    period: float = 0.0

    def __call__(self, x: Floats) -> Floats:
        return _join(self.knots, self.values, phase_of(x, self.period))


UNTUNED = Along(np.zeros(1), np.full(1, np.nan))
"""Stands for what a loss has yet to measure."""


class Bins:
    """Rows in order of x, or of its phase, in runs of about equal length. Ties are never parted."""

    def __init__(self, x: Floats, w: Floats, period: float = 0.0) -> None:
        self.x, self.w, self.period = x, w if w.size else np.ones(x.size), period
        count = min(max(round(math.sqrt(x.size) / 3), 1), _MOST_BINS) if x.size >= 64 else 1
        self.starts = np.unique(np.searchsorted(x, x[np.arange(count) * x.size // count]))
        self.sizes = np.diff(self.starts, append=x.size)
        self._weight = self.w.sum()
        self._centres = x[self.starts + self.sizes // 2]

    def mean(self, values: Floats) -> float:
        """The weighted mean over all the rows."""
        return float(self.w @ values / self._weight)

    @property
    def edges(self) -> Floats:
        """Where each bin but the first begins."""
        return self.x[self.starts[1:]]

    def local_mean(self, values: Floats) -> Along:
        """The weighted mean along x, as far as it differs from bin to bin by more than chance."""
        return self.mean_from(bin_sums(self.edges, self.x, self.w, values))

    def mean_from(self, sums: Floats) -> Along:
        """As `local_mean`, from the `bin_sums` of any rows."""
        weights, squared_weights, totals, squares = sums.T
        overall = totals.sum() / weights.sum()
        variance = max(squares.sum() / weights.sum() - overall**2, 0)
        chance = variance * squared_weights / weights**2
        return self._joined(_shrunk(totals / weights, overall, chance))

    def local_size(self, sizes: Floats, least: float) -> Along:
        """The median of some absolute values along x, likewise; but at least `least`."""
        runs = np.split(np.maximum(sizes, least), self.starts[1:])
        logs = np.log([median(run) for run in runs])
        # The logarithm of the median of n absolute normal values has a variance of 1.36/n.
        logs = _shrunk(logs, logs @ self.sizes / self.x.size, 1.36 / self.sizes)
        return self._joined(np.exp(logs))

    def _joined(self, values: Floats) -> Along:
        centres, period = self._centres, self.period
        if period:
            knots = np.concatenate((centres[-1:] - period, centres, centres[:1] + period))
            return Along(knots, np.concatenate((values[-1:], values, values[:1])), period)
        return Along(centres, values)


def bin_sums(edges: Floats, x: Floats, w: Floats, values: Floats) -> Floats:
    """Σw, Σw², Σw·value and Σw·value², as a row for each bin. Those of chunks add up."""
    sums = np.zeros((edges.size + 1, 4))
    _add_to_bins(edges, x, w, values, sums)
    return sums


def median(values: Floats) -> float:
    """Several times sooner than ``np.median``, which selects two ranks and looks for NaN."""
    half = values.size // 2
    parted = np.partition(values, half)
    return float(parted[half] if values.size % 2 else (parted[:half].max() + parted[half]) / 2)


def far_out(y: Floats) -> tuple[float, float]:
    """The limits beyond which a first fit should not follow y."""
    low, high = np.quantile(y, [0.1, 0.9], method="nearest")
    reach = _FAR_OUT * (high - low) or np.inf
    return low - reach, high + reach


def resolution(y: Floats) -> float:
    """The usual step between the distinct values of y, if there are few of them; else 0."""
    steps = np.diff(np.sort(y))
    steps = steps[steps > 0]
    return median(steps) if 0 < 2 * steps.size < y.size else 0.0


def _shrunk(estimates: Floats, centre: float, variances: Floats) -> Floats:
    """James and Stein's shrinkage, by twice the usual amount: most noise is alike along x."""
    spread = float(((estimates - centre) ** 2 / (variances + 1e-300)).sum())
    return centre + max(1 - 2 * (estimates.size - 1) / (spread + 1e-300), 0) * (estimates - centre)


@loop
def _add_to_bins(edges: In, x: In, w: In, values: In, sums: Out2) -> None:
    for i in range(x.size):
        k, weight = 0, w[i] if w.size else 1.0
        for edge in range(edges.size):
            k += x[i] >= edges[edge]
        sums[k, 0] += weight
        sums[k, 1] += weight * weight
        sums[k, 2] += weight * values[i]
        sums[k, 3] += weight * values[i] * values[i]


@loop
def _join(knots: In, values: In, x: In) -> Floats:
    """As ``np.interp``, but adding up ramps: a search among so few knots takes longer."""
    joined = np.full(x.size, values[0])
    if values.min() == values.max():
        return joined
    for start in range(0, x.size, _BLOCK):
        points, sums = x[start : start + _BLOCK], joined[start : start + _BLOCK]
        for k in range(knots.size - 1):
            left, width = knots[k], knots[k + 1] - knots[k]
            slope = (values[k + 1] - values[k]) / width
            for i in range(points.size if slope else 0):
                sums[i] += slope * min(max(points[i] - left, 0.0), width)
    # Where the values differ by many digits, rounding must not take a sum below them all.
    least = values.min()
    for i in range(x.size):
        joined[i] = max(joined[i], least)
    return joined
