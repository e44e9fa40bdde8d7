"""Finding a λ for each stretch of x. See docs/internals/smoothing-spline.md."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import reusing_threads
from fastsmooth._select.noise import Noise, measure_noise
from fastsmooth._select.swings import MARGIN, decisive, swings
from fastsmooth._smoothing.choose.balance import Balance
from fastsmooth._smoothing.choose.outliers import without_outliers
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.choose.unequal_noise import Neighbours
from fastsmooth._smoothing.reduce.knots import Knots
from fastsmooth._smoothing.solve.adaptive import AdaptiveModel, LocalLam
from fastsmooth._smoothing.solve.model import five_df_lam
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM

_FIRST_WINDOW = 1.6
"""The degrees of freedom in a stretch, while the noise is being told from the curve."""
_LAST_WINDOWS = (3.0, 1.2)
"""Those that then compete: one suits a changing wavelength, and one steps."""
_CHARGE = 1.1
"""What a window's own λ costs in Mallows's Cp, in σ²."""
_ROUNDS = 3
"""The noise is measured anew after each, as less of the curve is left in the residuals."""
_SETTLED = 0.05
"""A change in the logarithm of the noise's variance that is not worth another measurement."""
_FEWEST_LEVELS = 20
"""With fewer, a local detail cannot be told from the noise."""
_MOST_LEVELS_IN_DOUBT = 20_000
"""Among more, steps are too sparse to pass for correlation for longer than a round or two."""
_LEVELS_PER_DF = 4
"""With fewer, the curve has detail as narrow as a level, and a lone value may well be a peak."""
_LAGS = 8
_DEVIANCE_OF_DF = 5
"""A spline's marginal likelihood charges 4 for each df in its determinant, and 1 in its penalty."""


class AdaptiveProblem(SampleProblem):
    """The choice of one λ for each curve, from which its local λ is then found."""

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, Model]]:
        for column, start in zip(columns, np.broadcast_to(values, columns.size), strict=True):
            own = np.array([column])
            knots = self._knots_of(own)
            with reusing_threads():
                model = self._best_model(knots.in_order(), start, own)
            if knots.order.size:
                model = AdaptiveModel(knots, model.local, np.array([start]))
            yield own, model

    def _best_model(self, knots: Knots, start: float, own: Ints) -> AdaptiveModel:
        rows = knots.sample
        neighbours, noise = Neighbours(rows), self.noise.take(own)
        levels, correlation = neighbours.levels.x.size, self.rule.correlation
        if levels < _FEWEST_LEVELS or noise.variance[0] <= self.rounding[own[0]]:
            return AdaptiveModel(knots, LocalLam.constant(start), np.array([start]))

        def swinging(model: AdaptiveModel) -> bool:
            reach = swings(self, model.lam, model.df, own, lambda x, *_: model.evaluate(x, 0))
            return reach[0] > MARGIN

        adapt = partial(_adapt, knots, neighbours, start, swinging)
        model = adapt(noise, correlation)
        if correlation is None and noise.correlation[0] and levels <= _MOST_LEVELS_IN_DOUBT:
            # Many steps look like a random walk. Only a fit that follows them shows which it is.
            rival = adapt(measure_noise(rows, 0.0), 0.0)
            is_sparse = rival.df[0] < levels / 4
            if is_sparse and _deviance(rival, neighbours, 0) < _deviance(model, neighbours, _LAGS):
                return rival
        return model


def noise_about(model: Model, noise: Noise, correlation: float | None) -> Noise:
    """The noise in a model's residuals, given that in y, where steps can pass for correlation."""
    return measure_noise(_residuals(model), correlation if noise.correlation[0] else 0.0)


def _adapt(
    knots: Knots,
    neighbours: Neighbours,
    start: float,
    swinging: Callable[[AdaptiveModel], bool],
    noise: Noise,
    correlation: float | None,
) -> AdaptiveModel:
    """The adaptive spline of sorted rows; or that with the one λ, if it scores as well."""
    rows, model_of = knots.sample, partial(AdaptiveModel, knots, start=np.array([start]))
    variance = neighbours.variance(noise.variance[0])
    plain, levels = model_of(LocalLam.constant(start)), neighbours.levels
    plain.fitted()  # which finds its df too
    if plain.df[0] * _LEVELS_PER_DF < levels.x.size:
        levels = without_outliers(levels, variance)
    balance = Balance(levels, knots.units)
    local = LocalLam.constant(np.clip(start, SMALLEST_LAM * knots.units.lam, five_df_lam(knots)))
    change = np.inf
    for _ in range(_ROUNDS):
        local = balance.improved(local, variance, _FIRST_WINDOW)
        if change > _SETTLED:
            model, before = model_of(local), variance
            if (overall := noise_about(model, noise, correlation).variance[0]) > 0:
                variance = neighbours.variance(overall, model.fitted())
            change = np.abs(np.log(variance.variance / before.variance)).max()

    precision = (rows.w if rows.w.size else 1) / variance.at(rows.x)

    def scored(window: float) -> tuple[float, AdaptiveModel]:
        """By Mallows's Cp over σ², with a charge for each window's λ, and one for swinging."""
        model = plain if window == np.inf else model_of(balance.improved(local, variance, window))
        misfit, df = precision @ _residuals(model).y[:, 0] ** 2, model.df[0]
        return misfit + (2 + _CHARGE / window) * (df - 2) + swinging(model) * decisive(df), model

    return min(map(scored, (np.inf, *_LAST_WINDOWS)), key=lambda pair: pair[0])[1]


def _residuals(model: Model) -> Sample:
    return model.sample.with_y(model.sample.y - model.fitted())


def _deviance(model: Model, neighbours: Neighbours, lags: int) -> float:
    """About −2 log of the marginal likelihood, if the noise is autoregressive with so many lags."""
    levels = neighbours.less(model.fitted())
    errors = levels.y[:, 0] * np.sqrt(levels.w)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(errors, (lags, 0)), lags + 1)
    earlier = windows[:, :lags]
    innovations = (
        errors - earlier @ np.linalg.lstsq(earlier, errors, rcond=None)[0] if lags else errors
    )
    squares = innovations @ innovations + 1e-300
    return errors.size * np.log(squares) + _DEVIANCE_OF_DF * model.df[0] + lags
