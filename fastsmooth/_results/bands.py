"""Standard errors and bands for any linear smoother of one curve. See docs/methods/bands.md."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sorted, sort_sample
from fastsmooth._results.model import NO_SLACK, Model
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import take_rows, tie_starts

_FEWEST_ROWS_FOR_NOISE = 31
_PROBES = 6
_BIAS_LEFT = 0.25
"""The bias of the rougher fit, as a share of its distance from the fit."""


class Within(NamedTuple):
    """Where each row is a mean of others: their Σ wr² about it, and their number less 1."""

    squares: Floats
    freedom: Floats


class Uncertainty:
    """The noise about one fitted curve, and what follows from it."""

    def __init__(self, model: Model, within: Within | None = None) -> None:
        self._model, self._within = model, within
        self._rows_within = float(within.freedom.sum()) if within else 0.0
        self._residual_df = float(model.residual_df()[0]) + self._rows_within
        if self._residual_df < 1e-6:
            raise ValueError(
                "this fit interpolates, so no residuals are left to measure the noise; smooth more"
            )

    @cached_property
    def _rougher(self) -> Model:
        return self._model.less_biased()

    @cached_property
    def _sigma2(self) -> float:
        squares_within = self._within.squares.sum() if self._within else 0.0
        return float(self._model.rss()[0] + squares_within) / self._residual_df

    @cached_property
    def _sorted(self) -> Sorted:
        return sort_sample(self._model.sample)

    @cached_property
    def _window(self) -> int:
        """How many neighbours measure the noise at a row: fewer than the fit averages."""
        n = self._model.sample.x.size
        averaged = (n + self._rows_within) / max(self._model.df[0], 1)
        return min(n, max(_FEWEST_ROWS_FOR_NOISE, int(min(averaged / 2, 2 * n**0.5))))

    @cached_property
    def _local_sigma2(self) -> Floats:
        """σ² at each sorted row: its neighbours' Σ wr² over their Σ (1 − leverage)."""
        sample, order = self._sorted
        squares = (sample.y - take_rows(self._model.fitted(), order))[:, 0] ** 2
        if sample.w.size:
            squares *= sample.w
        slack = np.maximum(1 - take_rows(self._model.leverage(), order)[:, 0], NO_SLACK)
        if self._within:
            squares += take_rows(self._within.squares, order)
            slack += take_rows(self._within.freedom, order)

        def nearby(values: Floats) -> Floats:
            return _window_sums(_share_among_ties(sample.x, values), self._window)

        return _share_among_ties(sample.x, nearby(squares) / nearby(slack))

    @cached_property
    def _row_variance(self) -> Floats:
        w = self._model.sample.w
        sigma2 = self._sorted.unsort(self._local_sigma2)
        return sigma2 / w if w.size else sigma2

    def _variance(self, model: Model, x: Floats, deriv: int, noise: str) -> Floats:
        if noise == "constant":
            variance = self._sigma2 * model.classical_variance(x, deriv)
        else:
            variance = model.variance(x, deriv, self._row_variance)
        return np.maximum(variance, 0)

    def se(self, x: Floats, deriv: int, noise: str) -> Floats:
        """The standard error of the curve."""
        return np.sqrt(self._variance(self._model, x, deriv, noise))

    def band(
        self, x: Floats, deriv: int, noise: str, level: float, kind: str, w: Floats | None = None
    ) -> Floats:
        """Lower and upper limits, as two columns. `w` is the weight of new observations."""
        from scipy.special import stdtrit

        if self._residual_df < 0.5:
            raise ValueError(
                "this fit all but interpolates, so its band would have no useful limit; smooth more"
            )
        variance = self._variance(self._rougher, x, deriv, noise)
        freedom = self._residual_df
        if noise == "varying":
            freedom *= min(1, 1.5 * self._window / self._model.sample.x.size)
        if kind == "prediction":
            sample = self._sorted.sample
            sigma2 = self._sigma2
            if noise == "varying":
                folded = x % self._model.period if self._within and self._model.period else x
                sigma2 = np.interp(folded, sample.x, self._local_sigma2)  # type: ignore[assignment]
            usual = sample.total_weight / (sample.x.size + self._rows_within)
            variance = variance + sigma2 / (usual if w is None else w)
        centre, se = self._rougher.evaluate(x, deriv), np.sqrt(variance)[:, None]
        if kind != "simultaneous":
            return centre + stdtrit(freedom, (1 + level) / 2) * se * [-1, 1]
        # The point where bias is worst decides whether the whole curve is covered.
        bias_left = _BIAS_LEFT * np.abs(centre - self._model.evaluate(x, deriv))
        multiple = _tube_quantile(self._tube_length(deriv), freedom, level)
        return centre + (multiple * se + bias_left) * [-1, 1]

    def margins(self, x: Floats) -> Floats:
        """The limits of the default band, less the curve."""
        return self.band(x, 0, "varying", 0.95, "pointwise") - self._model.evaluate(x, 0)

    def _tube_length(self, deriv: int) -> float:
        """The length of the path of the smoother's unit weight vector, over the data's range.

        Smoothed noise in units of its standard error travels √(2/π) times that length on average.
        Its logarithm is what matters, so a few seeded probes measure it well enough.
        """
        model, x = self._rougher, self._sorted.sample.x
        count = int(min(20 * model.df[0], 4 * x.size)) + 100
        ranks = np.linspace(0, x.size - 1, count).astype(np.int64)
        grid = np.union1d(x[ranks], np.linspace(x[0], x[-1], count))
        w = model.sample.w
        noise = 1 / w if w.size else np.ones(x.size)
        se = np.sqrt(np.maximum(model.variance(grid, deriv, noise), 0))
        probes = self._sorted.unsort(np.random.default_rng(0).standard_normal((x.size, _PROBES)))
        probes *= np.sqrt(noise)[:, None]
        paths = model.refit(probes).evaluate(grid, deriv)[se > 0] / se[se > 0, None]
        return float(np.abs(np.diff(paths, axis=0)).sum() / _PROBES * np.sqrt(np.pi / 2))


def _share_among_ties(x: Floats, values: Floats) -> Floats:
    """Give tied rows their mean, so that their order does not matter."""
    if (starts := tie_starts(x)) is None:
        return values
    counts = np.diff(starts)
    return np.repeat(np.add.reduceat(values, starts[:-1]) / counts, counts)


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


def _tube_quantile(length: float, freedom: float, level: float) -> float:
    """The multiple of the standard error that Hotelling's tube formula gives."""
    from scipy.optimize import brentq
    from scipy.special import stdtr

    def excess(c: float) -> float:
        crossings = length / np.pi * (1 + c * c / freedom) ** (-freedom / 2)
        return float(crossings + 2 * stdtr(freedom, -c) - (1 - level))

    return float(brentq(excess, 0, 1e150, maxiter=2000))
