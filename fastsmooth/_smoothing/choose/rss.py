"""Reinsch's own form: the smoothest spline whose residual sum of squares is within a limit."""

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.invert import invert
from fastsmooth._smoothing.choose.problem import ChunkedProblem, LamProblem, SampleProblem

_ROUNDING = 1e-11
"""Relative. The search aims this far below the limit, so that rounding does not take it over."""


class RssProblem(LamProblem):
    """A choice of λ where the user's numbers are limits on Σ wᵢrᵢ², which grows with λ."""

    def values_for(self, given: Floats) -> Floats:
        lam = np.r_[self.brackets, np.inf]
        table = self.totals(lam[:, None]).rss
        # As λ → 0 all that is left is the scatter within ties, or rounding.
        least, of_line = table[0], table[-1]
        limits = np.broadcast_to(given / self.units.weight, (len(given), least.size))
        slack = least * _ROUNDING + self.rounding * self.rows.n_rows
        if (unmet := (limits + slack < least) & (self.n_knots < self.rows.n_rows)).any():
            k, j = np.argwhere(unmet)[0]
            raise ValueError(
                f"rss must be at least {least[j] * self.units.weight:.6g}, the scatter among rows "
                f"with the same x, which no curve removes; got {given[k, j % given.shape[1]]:g}"
            )
        values = np.where(of_line <= limits + slack, np.inf, 0.0)
        aims = limits * (1 - _ROUNDING)
        rows, curves = np.nonzero((values == 0) & (aims > least))

        def misses(rss: Floats, which: Ints) -> Floats:
            return np.log(aims[rows[which], curves[which]]) - np.log(np.maximum(rss, 1e-300))

        def miss_at(trials: Floats, which: Ints) -> Floats:
            asked = np.full(limits.shape, np.nan)
            asked[rows[which], curves[which]] = trials
            return misses(self.totals(asked).rss[rows[which], curves[which]], which)

        values[rows, curves] = invert(
            miss_at, lam[:-1], misses(table[:-1, curves], np.arange(rows.size))
        )
        return values * self.units.lam


class SampleRssProblem(RssProblem, SampleProblem):
    """That choice for a sample in memory."""


class ChunkedRssProblem(RssProblem, ChunkedProblem):
    """That choice for chunks that are in order."""
