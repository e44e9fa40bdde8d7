"""Finding a λ for each stretch of x. See docs/methods/smoothing-spline.md.

At the λ that REML chooses, the penalty λ∫f″² is σ² for each degree of freedom beyond the line's
two. Both are sums over the gaps, so the same balance can be struck in every short stretch.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import reusing_threads
from fastsmooth._select.noise import Noise, measure_noise
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.choose.unequal_noise import LocalVariance
from fastsmooth._smoothing.reduce.knots import FIRST_CURVE, Knots
from fastsmooth._smoothing.solve.adaptive import AdaptiveModel, LocalLam
from fastsmooth._smoothing.solve.filters import gap_penalties
from fastsmooth._smoothing.solve.model import five_df_lam
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM

_FIRST_WINDOW = 1.6
"""The degrees of freedom in a stretch, while the noise is being told from the curve."""
_LAST_WINDOWS = (3.0, 1.2)
"""Those that then compete: one suits a changing wavelength, and one steps."""
_CHARGE = 1.1
"""What a window's own λ costs in Mallows's Cp, in σ²."""
_CAUTION = 1.2
"""The balance is struck at this multiple of σ², since REML leaves a curve a little rough."""
_ROUNDS = 3
"""The noise is measured anew after each, as less of the curve is left in the residuals."""
_STEPS = 5
"""In a round."""
_LONGEST_STEP = 4.0
"""In log λ."""

_FEWEST_KNOTS = 8
_UNPOOLED_KNOTS = 2500
_CELLS_PER_DF = 10
_FEWEST_CELLS = 256


class AdaptiveProblem(SampleProblem):
    """The choice of one λ for each curve, from which its local λ is then found."""

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, Model]]:
        for column, start in zip(columns, np.broadcast_to(values, columns.size), strict=True):
            own = np.array([column])
            knots, local = self._knots_of(own), LocalLam.constant(start)
            noise = self.noise.take(own)
            if knots.x.size >= _FEWEST_KNOTS and noise.variance[0] > self.rounding[column]:
                with reusing_threads():
                    local = _adapt(knots, start, noise, self.rule.correlation)
            yield own, AdaptiveModel(knots, local, np.array([start]))


def noise_about(model: Model, noise: Noise, correlation: float | None) -> Noise:
    """The noise in a model's residuals, given that in y, where steps can pass for correlation."""
    return measure_noise(_residuals(model), correlation if noise.correlation[0] else 0.0)


def _adapt(given: Knots, start: float, noise: Noise, correlation: float | None) -> LocalLam:
    """The local λ of one curve; or the one that it starts from, if that scores as well."""
    rows = given.sorted_sample()
    knots, starts = Knots(rows), np.array([start])
    balance = _Balance(knots)
    local = LocalLam.constant(np.clip(start, SMALLEST_LAM * knots.units.lam, five_df_lam(knots)))
    variance = LocalVariance.of(rows, noise.variance[0])
    for _ in range(_ROUNDS):
        local = balance.improved(local, variance, _FIRST_WINDOW)
        model = AdaptiveModel(knots, local, starts)
        if (overall := noise_about(model, noise, correlation).variance[0]) > 0:
            variance = LocalVariance.of(_residuals(model), overall)

    precision = (rows.w if rows.w.size else 1) / variance.at(rows.x)

    def cp(candidate: LocalLam, window: float) -> float:
        """Mallows's Cp over σ², with a charge for each window's λ."""
        model = AdaptiveModel(knots, candidate, starts)
        misfit = precision @ _residuals(model).y[:, 0] ** 2
        return misfit + (2 + _CHARGE / window) * (model.df[0] - 2)

    candidates = [(LocalLam.constant(start), np.inf)]
    candidates += [(balance.improved(local, variance, window), window) for window in _LAST_WINDOWS]
    return min(candidates, key=lambda candidate: cp(*candidate))[0]


def _residuals(model: Model) -> Sample:
    return model.sample.with_y(model.sample.y - model.fitted())


class _Cells(NamedTuple):
    """Runs of knots, each pooled to one point, in the solvers' units."""

    x: Floats
    w: Floats
    y: Floats


class _Balance:
    """Steps towards the balance.

    They work on cells that each hold a small part of a degree of freedom, where the curve is
    straight. So a step costs three sums over the knots, and a solve whose size follows df.
    """

    def __init__(self, knots: Knots) -> None:
        self._origin, self._units = knots.x[0], knots.units
        x, w = (knots.x - self._origin) / knots.units.length, knots.weights
        self._knots = _Cells(x, w, knots.panel(FIRST_CURVE).y[:, 0])
        self._summands = w * x, w, w * self._knots.y
        by_width = np.searchsorted(x, np.linspace(0, 1, _FEWEST_CELLS // 2))
        self._always_cut = np.r_[by_width, np.arange(_FEWEST_CELLS) * x.size // _FEWEST_CELLS]
        self._cells: _Cells | None = None

    def improved(self, local: LocalLam, variance: LocalVariance, window: float) -> LocalLam:
        """The local λ after a round of steps."""
        length, weight = self._units
        at, log_q = (local.x - self._origin) / length, np.log(self._units.lam / local.lam)
        for _ in range(_STEPS):
            x, w, y = self._cells or self._knots
            gaps = np.maximum(x[1:] - x[:-1], 0)
            middles = x[:-1] + gaps / 2
            at, log_q = middles, np.interp(middles, at, log_q)
            df, penalty = np.empty((2, gaps.size))
            gap_penalties(gaps, w, y, np.exp(log_q), df, penalty)
            penalty *= weight / _CAUTION / variance.at(self._origin + at * length)

            windows = _Windows(df, window)
            step = np.log(np.maximum(windows.per_df(penalty), np.exp(-_LONGEST_STEP)))
            log_q = windows.per_df(df * (log_q + np.minimum(step, _LONGEST_STEP)))
            if self._knots.x.size > _UNPOOLED_KNOTS:
                self._cells = self._pooled(x, windows.df_so_far)
        return LocalLam(self._origin + at * length, self._units.lam / np.exp(log_q))

    def _pooled(self, x: Floats, df_so_far: Floats) -> _Cells:
        """New cells, given the df up to each of some x."""
        cuts = np.interp(np.arange(0, df_so_far[-1], 1 / _CELLS_PER_DF), df_so_far, x)
        firsts = np.concatenate((self._always_cut, np.searchsorted(self._knots.x[:-1], cuts)))
        firsts.sort()
        firsts = np.append(firsts[:-1][firsts[:-1] < firsts[1:]], firsts[-1])  # `unique` is slower
        wx, w, wy = (np.add.reduceat(values, firsts) for values in self._summands)
        return _Cells(wx / w, w, wy / w)


class _Windows:
    """About each gap, the stretch that holds `width` degrees of freedom, or all if fewer."""

    def __init__(self, df: Floats, width: float) -> None:
        self.df_so_far = _running_sums(df)
        total = self.df_so_far[-1]
        self._width = min(width, total)
        self._lows = np.clip(self.df_so_far[1:] - (df + self._width) / 2, 0, total - self._width)

    def per_df(self, values: Floats) -> Floats:
        """Values of the gaps, added up over each window and divided by its df."""
        sums = _running_sums(values)
        low, high = (np.interp(self._lows + k, self.df_so_far, sums) for k in (0, self._width))
        return (high - low) / self._width


def _running_sums(values: Floats) -> Floats:
    return np.concatenate(([0.0], values.cumsum()))
