"""The smoothing splines of short curves on their own rows: the two filters walk them all."""

from collections.abc import Collection
from typing import Self

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._pickle import State
from fastsmooth._results.ragged import RaggedModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import gcv, loocv
from fastsmooth._smoothing.reduce.knots import NOTHING
from fastsmooth._smoothing.reduce.ragged import RaggedKnots
from fastsmooth._smoothing.solve.cubic import Cubic
from fastsmooth._smoothing.solve.filters import LANES, finish
from fastsmooth._smoothing.solve.model import SmoothingModel, refuse_close_knots
from fastsmooth._smoothing.solve.solution import FIELDS, SMALLEST_LAM, Totals
from fastsmooth._smoothing.solve.two_filter import flat_start

_STARTS = np.vstack((flat_start(1), flat_start(1, slope_prior=1.0)))


def solve(
    knots: RaggedKnots, lam: Floats, wanted: Collection[str] = ()
) -> tuple[Totals, dict[str, Floats]]:
    """As `two_filter.solve`, for λ of shape (k, curves). A NaN asks for nothing."""
    k, m = lam.shape
    qs = np.zeros((m, -(-k // LANES) * LANES))
    qs[:, :k] = 1 / np.maximum(lam.T, SMALLEST_LAM)
    found = {name: np.empty(knots.y.shape) for name in wanted}
    fields = tuple(found.get(name, NOTHING) for name in FIELDS)
    sums = np.full((qs.size // LANES, 4, LANES), np.nan)
    points, stretch = (knots.x, knots.w, knots.y, 0.0, np.empty(0)), (0, 0, 1, 0.0, 0.0)
    curves, jobs = (knots.firsts, 1 / knots.units.length), qs.reshape(-1, LANES)
    finish(points, knots.ties, stretch, curves, jobs, _STARTS[:, None], _STARTS, fields, sums)
    by_value = sums.reshape(m, -1, 4, LANES).transpose(2, 1, 3, 0)[:, :, :k]
    loo, rss, df, slack = by_value.reshape(4, -1, m)[:, :k]
    return Totals(loo, rss + knots.scatter, df, slack + (knots.rows.n_rows - knots.counts)), found


class RaggedSmoothingModel(RaggedModel):
    """`lam` has an entry for each curve."""

    def __init__(self, knots: RaggedKnots, lam: Floats) -> None:
        self.sample, self.knots, self.lam = knots.rows, knots, lam
        self._lam = knots.units.scaled(lam)[None]
        for j in np.flatnonzero((self._lam[0] < SMALLEST_LAM) & (knots.counts > 2)).tolist():
            refuse_close_knots(knots.x[knots.firsts[j] : knots.firsts[j + 1]], lam[j])

    def settings(self) -> State:
        return {"lam": self.lam, "solver": "two-filter"}

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        return SmoothingModel.settings_of_curve(settings, column)

    @classmethod
    def restore(cls, sample: Ragged, settings: State) -> Self:
        return cls(RaggedKnots(sample), settings["lam"])

    def _solve(self, *wanted: str) -> list[Floats]:
        """Fields at the knots, in the user's units."""
        knots, (length, weight) = self.knots, self.knots.units
        found = solve(knots, self._lam, wanted)[1]
        for name, values in found.items():
            if name == "value":
                values[:, 0] += knots.spread(knots.centre)
            else:
                unit = {"slope": length, "curvature": length**2, "variance": weight}[name]
                values[:, 0] *= knots.spread(1 / unit)
        return list(found.values())

    @cached_property
    def _sums(self) -> Totals:
        return Totals(*(field[0] for field in solve(self.knots, self._lam)[0]))

    @cached_property
    def _cubic(self) -> Cubic:
        return Cubic(self.knots.x, *self._solve("value", "slope", "curvature"))

    def evaluate_runs(self, points: Runs, deriv: int) -> Floats:
        return self._cubic.evaluate_runs(self.knots.firsts, points, deriv)

    def fitted(self) -> Floats:
        values = self._cubic.value if "_cubic" in vars(self) else self._solve("value")[0]
        return self.knots.to_rows(values[:, 0])

    def leverage(self) -> Floats:
        rows, w = self.knots.to_rows(self._solve("variance")[0][:, 0]), self.sample.w
        return np.minimum(rows * w if w.size else rows, 1)

    @cached_property
    def df(self) -> Floats:
        return self._sums.df

    def residual_df(self) -> Floats:
        return self._sums.residual_df

    def rss(self) -> Floats:
        return self._sums.rss * self.knots.units.weight

    def loocv(self) -> Floats:
        starts, firsts = self.sample.levels
        has_lone_row = starts is None or np.minimum.reduceat(np.diff(starts), firsts[:-1]) == 1
        scores = loocv(self._sums.means(self.sample.n_rows))
        return np.where((self.lam == 0) & has_lone_row, np.inf, scores)

    def gcv(self) -> Floats:
        return gcv(self._sums.means(self.sample.n_rows))
