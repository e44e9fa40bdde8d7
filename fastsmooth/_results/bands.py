"""Standard errors and bands for any linear smoother of one curve. See docs/methods/bands.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fastsmooth._data.cells import Within
from fastsmooth._data.sample import phase_of
from fastsmooth._results.covariance import SUM_WIDTHS, Correlations
from fastsmooth._results.extent import Extent
from fastsmooth._results.local_noise import LocalNoise
from fastsmooth._results.model import Model, NoiseLaw
from fastsmooth._results.pooling import Pooling
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth._select.noise import Noise

_PROBES = 6
_BIAS_LEFT = np.array([-0.25, 2])
"""How far beyond the rougher fit an unbiased one may lie, in its distances from the fit.

It is about half as wide a smoother. That leaves 0.3 of the distance where the curve is smooth, 1 at
a kink, and 2 where it goes as √x. Noise in the distance can also hide a bias of the other sign.
"""


class Bands(ABC):
    """The errors of one curve, from what the rows tell, or from a compact fit's record of that."""

    @abstractmethod
    def curve(self, x: Floats, deriv: int, rougher: bool) -> Floats:
        """The curve as a column, or the rougher one about which bands are built."""

    @abstractmethod
    def variance(self, x: Floats, deriv: int, noise: str, rougher: bool) -> Floats:
        """The variance of either."""

    @abstractmethod
    def freedom(self, noise: str) -> float:
        """The degrees of freedom of those variances."""

    @abstractmethod
    def new_row_variance(self, x: Floats, noise: str, w: Floats | None) -> Floats | float:
        """That of new observations of weight w, or else of the data's mean weight."""

    @abstractmethod
    def tube_length(self, deriv: int) -> float:
        """The length of the path of the smoother's unit weight vector, over the data's range."""

    @property
    @abstractmethod
    def width_per_df(self) -> float:
        """The data's range, or the period, over the degrees of freedom."""

    @property
    def linear(self) -> "Bands":
        """Those of the least-squares smoother that they come from: by default, themselves."""
        return self

    def from_linear(self, values: Floats) -> Floats:
        """Values of that smoother, on the scale of y."""
        return values

    def se(self, x: Floats, deriv: int, noise: str) -> Floats:
        """The standard error of the curve."""
        return np.sqrt(self.variance(x, deriv, noise, rougher=False))

    def band(
        self, x: Floats, deriv: int, noise: str, level: float, kind: str, w: Floats | None = None
    ) -> Floats:
        """Lower and upper limits, as two columns. `w` is the weight of new observations."""
        from scipy.special import stdtrit

        freedom = self.freedom(noise)
        variance = self.variance(x, deriv, noise, rougher=True)
        if kind == "prediction":
            variance = variance + self.new_row_variance(x, noise, w)
        curve, centre = self.curve(x, deriv, rougher=False), self.curve(x, deriv, rougher=True)
        se = np.sqrt(variance)[:, None]
        if kind == "simultaneous":
            # The point where bias is worst decides whether the whole curve is covered.
            centres = centre + (centre - curve) * _BIAS_LEFT
            reach = _tube_quantile(self.tube_length(deriv), freedom, level) * se
        else:
            centres, reach = centre, stdtrit(freedom, (1 + level) / 2) * se
        lower, upper = centres.min(axis=1)[:, None] - reach, centres.max(axis=1)[:, None] + reach
        # A curve that is far too smooth lies outside the rougher fit's band.
        return np.concatenate((np.minimum(lower, curve), np.maximum(upper, curve)), axis=1)

    def margins(self, x: Floats) -> Floats:
        """The limits of the default band, less the curve."""
        return self.band(x, 0, "varying", 0.95, "pointwise") - self.curve(x, 0, rougher=False)


class Uncertainty(Bands):
    """What follows for one fitted curve from the noise about it."""

    def __init__(
        self, noise: Noise, model: Model, within: Within | None = None, law: NoiseLaw | None = None
    ) -> None:
        self._model, self._noise = model, LocalNoise(noise, model, within, law)
        self._is_folded = bool(within and model.period)
        if self._noise.residual_df < 1e-6:
            raise ValueError(
                "this fit interpolates, so no residuals are left to measure the noise; smooth more"
            )
        self._variances: dict[tuple[bool, int], Callable[[Floats, int], Floats]] = {}
        self._tube_lengths: dict[int, float] = {}
        self._probed: dict[bool, Model] = {}

    @cached_property
    def _rougher(self) -> Model:
        return self._model.less_biased()

    def model(self, rougher: bool) -> Model:
        """The linear smoother behind the curve, or behind the rougher one."""
        return self._rougher if rougher else self._model

    @cached_property
    def _pooling(self) -> Pooling | None:
        return Pooling.of(self._model)

    def probed(self, rougher: bool) -> Model:
        """That smoother on few enough rows to be fitted again and again, to find its weights."""
        if rougher not in self._probed:
            model = self.model(rougher)
            self._probed[rougher] = self._pooling.smoother(model) if self._pooling else model
        return self._probed[rougher]

    def correlations(self, rougher: bool, extent: Extent) -> Correlations:
        """Those of the errors of either curve."""
        model = self.model(rougher)
        variance = self.row_variance(model, 0)
        if self._pooling:
            variance = self._pooling.variances(variance)
        gains = self._noise.gains_of_sums(model, SUM_WIDTHS)
        return Correlations.of(self.probed(rougher), variance, gains, extent)

    def curve(self, x: Floats, deriv: int, rougher: bool) -> Floats:
        return self.model(rougher).evaluate(x, deriv)

    def variance(self, x: Floats, deriv: int, noise: str, rougher: bool) -> Floats:
        model = self.model(rougher)
        if noise == "constant":
            return np.maximum(self._noise.overall * model.classical_variance(x, deriv), 0)
        key = rougher, deriv if self._noise.is_correlated else 0
        if key not in self._variances:
            self._variances[key] = model.variance_given(self.row_variance(model, deriv))
        return np.maximum(self._variances[key](x, deriv), 0)

    def row_variance(self, model: Model, deriv: int) -> Floats:
        """Var(y) of independent rows that would give a model the variance that these rows do."""
        sigma2 = self._noise.sorted.unsort(self._noise.as_if_independent(model, deriv))
        return sigma2 / model.sample.w if model.sample.w.size else sigma2

    def freedom(self, noise: str) -> float:
        if self._noise.residual_df < 0.5:
            raise ValueError(
                "this fit all but interpolates, so its band would have no useful limit; smooth more"
            )
        return self._noise.freedom if noise == "varying" else self._noise.residual_df

    def new_row_variance(self, x: Floats, noise: str, w: Floats | None) -> Floats | float:
        weight = self._model.sample.total_weight / self._noise.n_rows if w is None else w
        if noise == "constant":
            return self._noise.overall / weight
        folded = x % self._model.period if self._is_folded else x
        return np.interp(folded, self._noise.sorted.sample.x, self._noise.of_rows) / weight

    @property
    def width_per_df(self) -> float:
        model = self._model
        return (model.period or np.ptp(model.sample.bounds) or 1.0) / model.df[0]

    def tube_length(self, deriv: int) -> float:
        if deriv not in self._tube_lengths:
            self._tube_lengths[deriv] = self._measure_tube(deriv)
        return self._tube_lengths[deriv]

    def _measure_tube(self, deriv: int) -> float:
        """Smoothed noise over its standard error travels √(2/π) times the length, on average.

        Its logarithm is what matters, so a few seeded probes measure it well enough.
        """
        model = self.probed(rougher=True)
        x = phase_of(model.sample.x, model.period)
        order = argsort(x)
        x = take_rows(x, order)
        count = int(min(20 * model.df[0], 4 * x.size)) + 100
        ranks = np.linspace(0, x.size - 1, count).astype(np.int64)
        grid = np.union1d(x[ranks], np.linspace(x[0], x[-1], count))
        w = model.sample.w
        noise = 1 / w if w.size else np.ones(x.size)
        se = np.sqrt(np.maximum(model.variance(grid, deriv, noise), 0))
        probes = put_rows(np.random.default_rng(0).standard_normal((x.size, _PROBES)), order)
        probes *= np.sqrt(noise)[:, None]
        paths = model.refit(probes).evaluate(grid, deriv)[se > 0] / se[se > 0, None]
        return float(np.abs(np.diff(paths, axis=0)).sum() / _PROBES * np.sqrt(np.pi / 2))


def _tube_quantile(length: float, freedom: float, level: float) -> float:
    """The multiple of the standard error that Hotelling's tube formula gives."""
    from scipy.optimize import brentq
    from scipy.special import stdtr

    def excess(c: float) -> float:
        crossings = length / np.pi * (1 + c * c / freedom) ** (-freedom / 2)
        return float(crossings + 2 * stdtr(freedom, -c) - (1 - level))

    return float(brentq(excess, 0, 1e150, maxiter=2000))
