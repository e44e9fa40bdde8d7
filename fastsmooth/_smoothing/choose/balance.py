"""Moving a local λ towards the balance that REML strikes.

At the λ that REML chooses, the penalty λ∫f″² is σ² for each degree of freedom beyond the line's
two. Both are sums over the gaps, so the same balance can be struck in every short stretch.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.levels import Levels
from fastsmooth._smoothing.choose.unequal_noise import LocalVariance
from fastsmooth._smoothing.reduce.knots import Units
from fastsmooth._smoothing.solve.adaptive import LocalLam
from fastsmooth._smoothing.solve.filters import gap_penalties
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM

_CAUTION = 1.2
"""The balance is struck at this multiple of σ², since REML leaves a curve a little rough."""
_STEPS = 5
"""In a round."""
_LONGEST_STEP = 4.0
"""In log λ."""
_ROUGHEST = 1e5
"""Of w·h³/λ. That interpolates the levels, and more would only pull near ties apart."""

_UNPOOLED_LEVELS = 2500
_STEPS_PER_CUT = 2
_CELLS_PER_DF = 5
_CELLS_BY_COUNT = 64
_CELLS_BY_WIDTH = 64


class _Cells(NamedTuple):
    """Runs of levels, each pooled to one point, in the solvers' units."""

    x: Floats
    w: Floats
    y: Floats


class Balance:
    """Steps towards the balance.

    They work on cells that each hold a small part of a degree of freedom, where the curve is
    straight. So a step is a solve whose size follows df, and new cells cost three sums.
    """

    def __init__(self, levels: Levels, units: Units) -> None:
        self._origin, self._units = levels.x[0], units
        x, w = (levels.x - self._origin) / units.length, levels.w / units.weight
        self._levels = _Cells(x, w, levels.y[:, 0] - levels.y[x.size // 2, 0])
        self._summands = w * x, w, w * self._levels.y
        by_width = np.searchsorted(x[:-1], np.linspace(0, 1, _CELLS_BY_WIDTH))
        self._always_cut = np.r_[by_width, np.arange(_CELLS_BY_COUNT) * x.size // _CELLS_BY_COUNT]
        self._cells = self._pooled(np.arange(0, x.size, 1 + x.size // _UNPOOLED_LEVELS))

    def improved(self, local: LocalLam, variance: LocalVariance, window: float) -> LocalLam:
        """The local λ after a round of steps, in windows of so many degrees of freedom."""
        length, weight = self._units
        at, log_q = (local.x - self._origin) / length, np.log(self._units.lam / local.lam)
        for count in range(_STEPS):
            x, w, y = self._cells
            gaps = np.maximum(x[1:] - x[:-1], 0)
            middles = x[:-1] + gaps / 2
            interpolating = np.log(_ROUGHEST / (np.minimum(w[1:], w[:-1]) * gaps**3 + SMALLEST_LAM))
            at, log_q = middles, np.minimum(np.interp(middles, at, log_q), interpolating)
            df, penalty = np.empty((2, gaps.size))
            gap_penalties(gaps, w, y, np.exp(log_q), df, penalty)
            penalty *= weight / _CAUTION / variance.at(self._origin + at * length)

            windows = _Windows(df, window)
            step = np.log(np.maximum(windows.per_df(penalty), np.exp(-_LONGEST_STEP)))
            log_q = windows.per_df(df * (log_q + np.minimum(step, _LONGEST_STEP)))
            log_q = np.minimum(log_q, interpolating)
            if self._levels.x.size >= _UNPOOLED_LEVELS and count % _STEPS_PER_CUT == 0:
                so_far = windows.df_so_far
                cuts = np.interp(np.arange(0, so_far[-1], 1 / _CELLS_PER_DF), so_far, x)
                self._cells = self._pooled(np.searchsorted(self._levels.x[:-1], cuts))
        return LocalLam(self._origin + at * length, self._units.lam / np.exp(log_q))

    def _pooled(self, cuts: Ints) -> _Cells:
        """Cells that begin at some levels, among others."""
        firsts = np.sort(np.concatenate((self._always_cut, cuts)))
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
