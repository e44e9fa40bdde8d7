"""The noise about one fitted curve: the noise model, with a size that varies along x."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.cells import Within
from fastsmooth._data.sample import Sorted, sort_sample
from fastsmooth._results.model import Model, NoiseLaw
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import take_rows, tie_starts
from fastsmooth._select.criteria import NO_SLACK
from fastsmooth._select.levels import level_starts
from fastsmooth._select.noise import Noise, measure_noise

_FEWEST_NEIGHBOURS = 31

_ROUGH = 0.02
"""The mean leverage below which 1 − leverage is within 1% of the share of noise that is left."""

_LOST_IN_ROUNDING = 1e-5
"""Where 1 − leverage is less, the share of noise that is left cancels to a few digits."""

_FREQUENCIES = np.pi * np.geomspace(1e-7, 1, 400)
_LEVERAGES = np.geomspace(1e-6, 1, 60)


class _Residuals(NamedTuple):
    """Those of the rows, or of the levels, as evidence of the noise.

    `slack` is the expected wr²/σ² of each. They stand for `stood_for` observations, on `freedom`
    degrees of freedom, and `window` neighbours measure the noise at a place.
    """

    slack: Floats
    stood_for: float
    freedom: float
    window: int

    @classmethod
    def of(cls, slack: Floats, count: float, residual_df: float, dependence: float) -> "_Residuals":
        """Given how many neighbours tell as much of the variance as an independent one does."""
        size, freedom = slack.size, max(residual_df, 1)
        if 3 * freedom < size:
            # Near interpolation residuals shrink, but are still differences of neighbours. Those
            # have about a third of the degrees of freedom of Satterthwaite's independent ones.
            freedom = max(freedom, slack.sum() ** 2 / (slack @ slack) / 3)
        fewest = _FEWEST_NEIGHBOURS * max(dependence * size / freedom, 1)
        averaged = count / max(count - residual_df, 1)  # by the fit, which the window must follow
        window = min(size, max(fewest, min(averaged / 2, 2 * size**0.5)))
        return cls(slack, count, freedom, int(window))


class LocalNoise:
    """Variances at weight 1, for the rows in order of x."""

    def __init__(
        self, noise: Noise, model: Model, within: Within | None, law: NoiseLaw | None = None
    ) -> None:
        self._law = law
        self._by_level = bool(noise.shared[0])
        if within and self._by_level:  # the pooled rows are then the levels
            noise = measure_noise(model.sample, None)
        self._correlation, self._decay = float(noise.correlation[0]), float(noise.decay[0])
        self._model, self._within, self.is_correlated = model, within, bool(self._correlation)
        self.n_rows = model.sample.n_rows + (float(within.freedom.sum()) if within else 0.0)
        self.residual_df = float(model.residual_df()[0]) + self.n_rows - model.sample.n_rows

    @cached_property
    def sorted(self) -> Sorted:
        """The rows in order of x."""
        return sort_sample(self._model.sample)

    @cached_property
    def overall(self) -> float:
        """The one σ² of the classical formulas."""
        if self._law:
            return self._law.overall
        squares_within = self._within.squares.sum() if self._within else 0.0
        return float(self._model.rss()[0] + squares_within) / self.residual_df

    @cached_property
    def of_rows(self) -> Floats:
        """σ² at each row: its neighbours' Σ wr² over the shares of noise that they keep."""
        sample, order = self.sorted
        squares = self._residuals() ** 2
        if sample.w.size:
            squares *= sample.w
        slack, width = self._rows.slack, self._rows.window
        if self._within:
            squares += take_rows(self._within.squares, order)
        if self._law:
            return self._by_law(self._law, squares, slack)
        ties = tie_starts(sample.x)

        def nearby(values: Floats) -> Floats:
            return _window_sums(_shared_within(ties, values), width)

        return self._with_unseen_steps(_shared_within(ties, nearby(squares) / nearby(slack)), ties)

    @cached_property
    def _diagonals(self) -> list[Floats]:
        """Each row's leverage; and for a rough fit, its w·Var(fitted)/σ². Those of S and of SSᵀ."""
        model, (sample, _) = self._model, self.sorted
        count = self._level_starts.size - 1 if self._by_level else sample.n_rows
        if model.df[0] < _ROUGH * count:
            return [self._leverage(model)]
        w = model.sample.w
        variance = model.variance(sample.x, 0, 1 / w if w.size else np.ones(sample.n_rows))
        return [self._leverage(model), variance * sample.w if w.size else variance]

    @cached_property
    def _rows(self) -> _Residuals:
        slack = _share_left(*self._diagonals)
        if self._within:
            slack += take_rows(self._within.freedom, self.sorted.order)
        return _Residuals.of(slack, self.n_rows, self.residual_df, self._dependence)

    @cached_property
    def _levels(self) -> _Residuals:
        firsts = self._level_starts[:-1]
        slack = _share_left(*(np.add.reduceat(values, firsts) for values in self._diagonals))
        return _Residuals.of(slack, firsts.size, firsts.size - self._model.df[0], self._dependence)

    @property
    def _independent(self) -> _Residuals:
        """Those that share no noise."""
        return self._levels if self._by_level else self._rows

    def _by_law(self, law: NoiseLaw, squares: Floats, slack: Floats) -> Floats:
        """Each row has a say by its weight, or one rare event would set the size for all."""
        sample, order = self.sorted
        w = sample.w / (1 + take_rows(self._within.freedom, order)) if self._within else sample.w
        shape = law.shape(sample.x, w)
        return shape * max(float(w @ squares / (w @ (slack * shape))), law.least)

    def as_if_independent(self, model: Model, deriv: int) -> Floats:
        """The σ² at which independent rows would give a model the variance that these rows do."""
        variance = self._with_shared_noise
        if not self.is_correlated:
            return variance
        leverage = self._leverage(model)
        if self._by_level:
            starts = self._level_starts
            leverage = np.add.reduceat(leverage, starts[:-1]).repeat(np.diff(starts))
        elif self._within:
            leverage = leverage / (1 + take_rows(self._within.freedom, self.sorted.order))
        # The residuals show the noise that the filter leaves, and the curve has what it passes.
        passed = _filter(_LEVERAGES)
        kept = self._mean_spectrum(passed**2 * _FREQUENCIES ** (2 * min(deriv, 3)))
        gain = kept / self._mean_spectrum((1 - passed) ** 2)
        return variance * np.interp(leverage, _LEVERAGES, gain)

    def gains_of_sums(self, model: Model, widths: Floats) -> Floats:
        """What correlation adds to the variance of sums `widths` times as wide as a smoother."""
        if not self.is_correlated:
            return np.ones(widths.size)
        leverage = model.df[0] / self._independent.stood_for
        kept = self._mean_spectrum(_filter(leverage / np.r_[1, widths]) ** 2)
        return kept[1:] / kept[0]

    def _mean_spectrum(self, weights: Floats) -> Floats:
        """That of the noise, under each row of weights on `_FREQUENCIES`."""
        omega, decay, cos = _FREQUENCIES, self._decay, np.cos(_FREQUENCIES)
        spectrum = 1 + 2 * self._correlation * (cos - decay) / (1 - 2 * decay * cos + decay**2)
        return weights @ (omega * spectrum) / (weights @ omega)  # the steps grow as ω does

    @cached_property
    def freedom(self) -> float:
        """The degrees of freedom of those variances."""
        units = self._independent
        share = 1 if self._law and not self._by_level else 1.5 * units.window / units.slack.size
        freedom = units.freedom * min(1, share) / self._dependence
        # How far the correlation reaches is measured over the whole data, in stretches that long.
        reach = 2 * abs(self._correlation) / (1 - self._decay)
        return max(1 / (1 / freedom + 4 * reach / units.stood_for), min(freedom, 4))

    @property
    def _dependence(self) -> float:
        """How many neighbours tell as much of the variance as one independent one does."""
        return 1 + 2 * self._correlation**2 / (1 - self._decay**2)

    def _residuals(self) -> Floats:
        sample, order = self.sorted
        return (sample.y - take_rows(self._model.fitted(), order))[:, 0]

    def _leverage(self, model: Model) -> Floats:
        return take_rows(model.leverage(), self.sorted.order)[:, 0]

    @cached_property
    def _level_starts(self) -> Ints:
        """Where each level begins among the rows."""
        return level_starts(self.sorted.sample.x)

    @cached_property
    def _with_shared_noise(self) -> Floats:
        """`of_rows`, or more where the levels' means scatter more than their rows explain."""
        if not self._by_level:
            return self.of_rows
        starts, w = self._level_starts, self.sorted.sample.w
        firsts, counts = starts[:-1], np.diff(starts)
        unit = w.max() if w.size else 1.0
        w = w / unit if w.size else np.ones(starts[-1])
        # Each level counts by its weight, as it does in the fit.
        squares = np.add.reduceat(w * self._residuals(), firsts) ** 2
        slack = np.add.reduceat(w, firsts) * self._levels.slack
        width = self._levels.window
        of_levels = _window_sums(squares, width) / _window_sums(slack, width)
        return np.maximum(self.of_rows, unit * of_levels.repeat(counts))

    def _with_unseen_steps(self, variance: Floats, ties: Ints | None) -> Floats:
        """Allow one step, as large as those at its ends, in each long run of equal y.

        Rare events leave such runs, and residuals of 0 in them do not show that none can happen.
        """
        sample, order = self.sorted
        y = sample.y[:, 0]
        low, high = (
            (y, y) if ties is None else (f.reduceat(y, ties[:-1]) for f in (np.minimum, np.maximum))
        )
        steps = np.maximum(high[1:] - low[:-1], high[:-1] - low[1:])
        rounding = 1e-12 * steps.max(initial=0)
        if not (steps <= rounding).any() and ties is None:
            return variance
        (changes,) = np.nonzero(steps > rounding)
        firsts = np.r_[0, changes + 1]
        ends = np.r_[0, steps[changes], 0]
        step = np.where(high[firsts] - low[firsts] > rounding, 0, np.maximum(ends[:-1], ends[1:]))
        starts = np.r_[firsts if ties is None else ties[firsts], y.size]
        rows = np.diff(starts).astype(float)
        if self._within:
            rows += np.add.reduceat(take_rows(self._within.freedom, order), starts[:-1])
        least = np.where(rows >= _FEWEST_NEIGHBOURS, step**2 / rows, 0)
        return np.maximum(
            variance, least.repeat(np.diff(starts)) * sample.total_weight / self.n_rows
        )


def _share_left(leverage: Floats, smoothed: Floats | None = None) -> Floats:
    """The diagonal of (I − S)(I − S)ᵀ: how much of its noise a residual keeps."""
    slack = np.maximum(1 - leverage, NO_SLACK)
    if smoothed is None:
        return slack
    exact = np.maximum(slack - leverage + smoothed, slack**2)
    return np.where(slack > _LOST_IN_ROUNDING, exact, slack**2)


def _filter(leverages: Floats) -> Floats:
    """What a cubic spline passes of `_FREQUENCIES`, a row for each leverage. It stands for any."""
    return 1 / (1 + (_FREQUENCIES / (8**0.5 * leverages[:, None])) ** 4)


def _shared_within(ties: Ints | None, values: Floats) -> Floats:
    """Give tied rows their mean, so that their order does not matter."""
    if ties is None:
        return values
    counts = np.diff(ties)
    return np.repeat(np.add.reduceat(values, ties[:-1]) / counts, counts)


def _window_sums(values: Floats, width: int) -> Floats:
    """The sum of the `width` values about each, the window stopping at the ends.

    Each is a block's suffix plus the next one's prefix: a running sum would have to subtract, and
    one huge value would then spoil all that follow.
    """
    n = values.size
    blocks = np.zeros((n // width + 1, width))
    blocks.ravel()[:n] = values
    sums = np.cumsum(blocks[:-1, ::-1], axis=1)[:, ::-1].copy()
    sums[:, 1:] += np.cumsum(blocks[1:, :-1], axis=1)
    return np.pad(sums.ravel()[: n - width + 1], (width // 2, (width - 1) // 2), mode="edge")
