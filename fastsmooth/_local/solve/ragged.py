"""The local fits of short curves on their own rows."""

from typing import NamedTuple, Self

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.solve.direct import (
    ABOVE,
    ESTIMATE,
    SHARE,
    VARIANCE,
    fit_runs,
    medians,
)
from fastsmooth._local.solve.model import LocalModel
from fastsmooth._local.solve.robust import CUTOFF, to_weights
from fastsmooth._local.solve.smoother import neighbours, widening
from fastsmooth._pickle import State
from fastsmooth._results.ragged import RaggedModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

_NONE = np.empty(0)


def takes_ragged(settings: State) -> bool:
    """Whether `fit_runs` has these settings' kernel, and is to fit at every row."""
    return not (KERNELS[settings["kernel"]].is_gaussian or settings.get("delta"))


class RaggedLevels:
    """The distinct x of each curve. Its rows' y are less its `centre`, and w over their mean."""

    def __init__(self, rows: Ragged, settings: State) -> None:
        self.rows, self.settings = rows, settings
        self.ties, firsts = rows.levels
        self.row_starts = np.arange(rows.x.size + 1) if self.ties is None else self.ties
        self.runs = Runs(rows.x if self.ties is None else rows.x[self.ties[:-1]], firsts)
        self.centre = self.medians(rows.y)
        self.y, self.w = rows.y - rows.spread(self.centre), np.ones(rows.x.size)
        if rows.w.size:
            self.w = rows.w * rows.spread(rows.n_rows / rows.total_weight)

    @cached_property
    def rounding(self) -> Floats:
        """The size of residuals that rounding alone may explain, as in `typical_and_rounding`."""
        return 2e-12 * self.medians(np.abs(self.y)) + 1e-15 * np.abs(self.centre)

    def medians(self, values: Floats) -> Floats:
        """Each curve's median of some values of the rows."""
        found = np.empty(self.rows.n_curves)
        medians(values.copy(), self.rows.starts, found)
        return found

    def pooled(self, values: Floats) -> Floats:
        """Values of the rows, added up at each level."""
        return values if self.ties is None else np.add.reduceat(values, self.ties[:-1])

    def spread(self, values: Floats) -> Floats:
        """Values of the levels, on a last axis, for each row."""
        return values if self.ties is None else values.repeat(np.diff(self.ties), axis=-1)

    def fit(
        self, values: Floats, w: Floats, at: Runs | None = None, with_variance: bool = False
    ) -> Floats:
        """What `fit_runs` finds for amounts of shape (k, m), by default at the levels."""
        settings, (x, firsts) = self.settings, self.runs
        counts, widths = np.zeros(values.shape), np.ascontiguousarray(values)
        if "method" in settings:
            spans = {**settings, "span": values}
            counts += np.nan_to_num(neighbours(spans, self.rows.n_rows))
            widths = np.ascontiguousarray(widening(spans) + np.where(values > 0, 0, np.nan))
        total, y, weighted = self.pooled(w), self.y, (_NONE, firsts)
        if self.ties is not None:
            y = self.pooled(w * y) / np.where(total > 0, total, 1)
        if at is not None:
            (kept,) = total.nonzero()
            weighted = x[kept], kept.searchsorted(firsts)
        targets, noise = at or self.runs, self.pooled(w * w) if with_variance else _NONE
        found = np.zeros((5 if with_variance or at else 2, len(values), targets.x.size))
        data = (x, firsts), total, y, noise, self.rows.x, self.row_starts, weighted
        shape = *KERNELS[settings["kernel"]], settings["degree"], counts, widths
        fit_runs(*data, *shape, tuple(targets), found)
        return found


class _Fit(NamedTuple):
    """The rows' final weights; and at the levels, the centred fit and the leverage per weight."""

    w: Floats
    values: Floats
    leverage: Floats


class RaggedLocalModel(RaggedModel):
    """`values` holds each curve's span, if the settings name a method, or else its bandwidth."""

    def __init__(self, levels: RaggedLevels, values: Floats) -> None:
        self.sample, self._levels, self._values = levels.rows, levels, values

    def settings(self) -> State:
        settings = self._levels.settings
        return {**settings, _amount_name(settings): self._values}

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        name = _amount_name(settings)
        return {**settings, name: float(settings[name][column])}

    @classmethod
    def restore(cls, sample: Ragged, settings: State) -> Self:
        return cls(RaggedLevels(sample, settings), settings[_amount_name(settings)])

    @cached_property
    def _fit(self) -> _Fit:
        """As `reweight`, with each curve stopping once its residuals are mostly 0."""
        levels, rows, amounts = self._levels, self.sample, self._values[None]
        w, (values, leverage) = levels.w, levels.fit(amounts, levels.w)[:, 0]
        going = np.ones(rows.n_curves, bool)
        for _ in range(levels.settings.get("robust_iters", 0)):
            sizes = np.abs(levels.y - levels.spread(values))
            typical = levels.medians(sizes)
            going &= typical > levels.rounding
            if not going.any():
                break
            sizes /= rows.spread(np.where(going, typical, 1))
            w = np.where(rows.spread(going), to_weights(sizes, CUTOFF, levels.w), w)
            new, leverage = levels.fit(amounts, w)[:, 0]
            values = np.where(np.isnan(new), values, new)
        return _Fit(w, values, leverage)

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


def _amount_name(settings: State) -> str:
    return "span" if "method" in settings else "bandwidth"
