"""The local fits of short curves on their own rows."""

from typing import Self

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._local.solve.direct import ABOVE, ESTIMATE, SHARE, VARIANCE
from fastsmooth._local.solve.model import LocalModel
from fastsmooth._local.solve.short import RaggedLevels, Reweighted
from fastsmooth._local.solve.smoother import amount_name
from fastsmooth._pickle import State
from fastsmooth._results.ragged import RaggedModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property


class RaggedLocalModel(RaggedModel):
    """`values` holds each curve's span, if the settings name a method, or else its bandwidth."""

    def __init__(self, levels: RaggedLevels, values: Floats) -> None:
        self.sample, self._levels, self._values = levels.rows, levels, values

    def settings(self) -> State:
        settings = self._levels.settings
        return {**settings, amount_name(settings): self._values}

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        name = amount_name(settings)
        return {**settings, name: float(settings[name][column])}

    @classmethod
    def restore(cls, sample: Ragged, settings: State) -> Self:
        return cls(RaggedLevels(sample, settings), settings[amount_name(settings)])

    @cached_property
    def _fit(self) -> Reweighted:
        return self._levels.reweighted(self._values[None])

    def fitted(self) -> Floats:
        return self._levels.spread(self._fit.values) + self.sample.spread(self._levels.centre)

    def leverage(self) -> Floats:
        return np.minimum(self._levels.spread(self._fit.leverage) * self._fit.w, 1)

    def robustness_weights(self) -> Floats:
        """What each row's weight was last multiplied by."""
        return self._fit.w / self._levels.w

    def residual_df(self) -> Floats:
        found = self._levels.fit(self._values[None], self._fit.w, with_variance=True)
        squares = self.sample.sums(self._levels.spread(found[VARIANCE, 0]))
        return self.sample.n_rows + squares - 2 * self.df

    def evaluate_runs(self, points: Runs, deriv: int) -> Floats:
        values = np.full(points.x.size, np.nan) if deriv else self._values_at(points)
        # Derivatives, and robust windows whose weights have all vanished, take the ordinary model.
        return self.completed(LocalModel, values, points, deriv)

    def _values_at(self, points: Runs) -> Floats:
        levels, fit = self._levels, self._fit
        found = levels.fit(self._values[None], fit.w, points)[:, 0]
        values, x = found[ESTIMATE], levels.runs.x
        (gaps,) = (found[SHARE] < 1).nonzero()
        above, share = found[ABOVE, gaps].astype(np.int64), found[SHARE, gaps]
        way = (points.x[gaps] - x[above - 1]) / (x[above] - x[above - 1])
        line = (1 - way) * fit.values[above - 1] + way * fit.values[above]
        values[gaps] = line + share * np.where(share > 0, values[gaps] - line, 0)
        return values + levels.centre.repeat(points.starts[1:] - points.starts[:-1])
