"""Standard errors and bands for fits that are not linear in y. See docs/methods/bands.md.

Each has a least-squares twin whose errors are about the same: the fit without its constraints, or
that of its pseudo-data.
"""

import numpy as np

from fastsmooth._data.cells import Within
from fastsmooth._losses.links import mean_derivative
from fastsmooth._results.bands import Bands, Uncertainty
from fastsmooth._results.model import Linearised, Model, SourceModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._select.noise import Noise

_STEP = 1e-4
"""For a central difference: of the range of x, over the degrees of freedom."""


def linear_twin(model: SourceModel) -> SourceModel:
    """The least-squares model from which a model's noise and errors come; itself, if it is one."""
    return model.linearised.model if model.linearised else model


def bands_of(fit: SourceModel, noise: Noise, twin: Model, within: Within | None = None) -> Bands:
    """The errors of a fit of one curve, given its `linear_twin` in memory, or a stand-in."""
    if fit.linearised is None:
        return Uncertainty(noise, twin, within)
    return NonlinearBands(fit, fit.linearised, Uncertainty(noise, twin, within, fit.linearised.law))


class NonlinearBands(Bands):
    """Those of the `linear` twin, taken to the scale of y and cut to what the curve can be."""

    def __init__(self, fit: SourceModel, how: Linearised, linear: Bands) -> None:
        self.fit, self.how, self._linear = fit, how, linear

    @property
    def linear(self) -> Bands:
        return self._linear

    @property
    def width_per_df(self) -> float:
        return self.linear.width_per_df

    def from_linear(self, values: Floats) -> Floats:
        if self.how.link:
            values = mean_derivative(self.how.link, [values])
        return np.clip(values, *self.how.ranges.get(0, (-np.inf, np.inf)))

    def curve(self, x: Floats, deriv: int, rougher: bool) -> Floats:
        if not rougher:
            return self.fit.evaluate(x, deriv)
        if self.how.link is None:
            return self.linear.curve(x, deriv, rougher)
        return mean_derivative(self.how.link, self._predictors(x, deriv, rougher))

    def variance(self, x: Floats, deriv: int, noise: str, rougher: bool) -> Floats:
        """Through a link, by the delta method."""
        link = self.how.link

        def of_predictor(at: Floats, order: int) -> Floats:
            return self.linear.variance(at, order, noise, rougher)

        if link is None:
            return of_predictor(x, deriv)
        if deriv > 1:
            raise ValueError(
                f"with a family, standard errors and bands are for deriv=0 or 1; got {deriv}"
            )
        eta = [values[:, 0] for values in self._predictors(x, deriv, rougher)]
        slope = mean_derivative(link, [eta[0], np.ones(x.size)])
        if not deriv:
            return slope**2 * of_predictor(x, 0)
        # The curve's slope is μ′(η)·η′, and the covariance of η and η′ is half the slope of Var η.
        by_eta = eta[1] * mean_derivative(link, [eta[0], np.ones(x.size), np.zeros(x.size)])
        step = _STEP * self.width_per_df
        above, below = x + step, x - step
        rise = (of_predictor(above, 0) - of_predictor(below, 0)) / np.maximum(above - below, step)
        variance = by_eta**2 * of_predictor(x, 0) + slope**2 * of_predictor(x, 1)
        return np.maximum(variance + by_eta * slope * rise, 0)

    def freedom(self, noise: str) -> float:
        return self.linear.freedom(noise)

    def new_row_variance(self, x: Floats, noise: str, w: Floats | None) -> Floats | float:
        return self.linear.new_row_variance(x, noise, w)

    def tube_length(self, deriv: int) -> float:
        return self.linear.tube_length(deriv)

    def band(
        self, x: Floats, deriv: int, noise: str, level: float, kind: str, w: Floats | None = None
    ) -> Floats:
        link = self.how.link
        if kind == "prediction" and not self.how.predicts:
            raise ValueError(
                'kind="prediction" needs noise that is symmetric about the curve, which a '
                "quantile, an expectile or a family does not have; fit quantile=[0.025, 0.975]"
            )
        if link is None or deriv:
            band = super().band(x, deriv, noise, level, kind, w)
        else:
            band = mean_derivative(link, [self.linear.band(x, 0, noise, level, kind)])
        if kind != "prediction" and deriv in self.how.ranges:
            band = np.clip(band, *self.how.ranges[deriv])
        curve = self.fit.evaluate(x, deriv)
        return np.hstack((np.minimum(band[:, :1], curve), np.maximum(band[:, 1:], curve)))

    def _predictors(self, x: Floats, deriv: int, rougher: bool) -> list[Floats]:
        return [self.linear.curve(x, order, rougher) for order in range(deriv + 1)]
