"""Finding a λ for each stretch of x. See docs/methods/smoothing-spline.md."""

from collections.abc import Iterator

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import reusing_threads
from fastsmooth._select.noise import Noise, measure_noise
from fastsmooth._select.swings import decisive, swings
from fastsmooth._smoothing.choose.balance import Balance
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.choose.unequal_noise import LocalVariance, all_levels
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
_FEWEST_LEVELS = 20
"""With fewer, a local detail cannot be told from the noise."""


class AdaptiveProblem(SampleProblem):
    """The choice of one λ for each curve, from which its local λ is then found."""

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, Model]]:
        for column, start in zip(columns, np.broadcast_to(values, columns.size), strict=True):
            own = np.array([column])
            knots = self._knots_of(own)
            with reusing_threads():
                local = self._local_lam(knots.sorted_sample(), start, own)
            yield own, AdaptiveModel(knots, local, np.array([start]))

    def _local_lam(self, rows: Sample, start: float, own: Ints) -> LocalLam:
        """That of one curve; or the one λ that it starts from, if that scores as well."""
        knots, levels, noise = Knots(rows), all_levels(rows), self.noise.take(own)
        constant = LocalLam.constant(start)
        if levels.x.size < _FEWEST_LEVELS or noise.variance[0] <= self.rounding[own[0]]:
            return constant

        balance, variance = Balance(levels, knots.units), LocalVariance.of(rows, noise.variance[0])
        local = LocalLam.constant(
            min(max(start, SMALLEST_LAM * knots.units.lam), five_df_lam(knots))
        )
        for _ in range(_ROUNDS):
            local = balance.improved(local, variance, _FIRST_WINDOW)
            model = AdaptiveModel(knots, local, constant.lam)
            if (overall := noise_about(model, noise, self.rule.correlation).variance[0]) > 0:
                variance = LocalVariance.of(_residuals(model), overall)

        precision = (rows.w if rows.w.size else 1) / variance.at(rows.x)

        def score(candidate: LocalLam, window: float) -> float:
            """Mallows's Cp over σ², with a charge for each window's λ, and one for swinging."""
            model = AdaptiveModel(knots, candidate, constant.lam)
            misfit, df = precision @ _residuals(model).y[:, 0] ** 2, model.df
            swing = swings(self, constant.lam, df, own, lambda x, *_: model.evaluate(x, 0))
            return (misfit + (2 + _CHARGE / window) * (df - 2) + swing * decisive(df))[0]

        candidates = [(constant, np.inf)]
        candidates += [(balance.improved(local, variance, size), size) for size in _LAST_WINDOWS]
        return min(candidates, key=lambda candidate: score(*candidate))[0]


def noise_about(model: Model, noise: Noise, correlation: float | None) -> Noise:
    """The noise in a model's residuals, given that in y, where steps can pass for correlation."""
    return measure_noise(_residuals(model), correlation if noise.correlation[0] else 0.0)


def _residuals(model: Model) -> Sample:
    return model.sample.with_y(model.sample.y - model.fitted())
