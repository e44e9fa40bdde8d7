"""Choosing λ for many short curves on their own rows."""

from collections.abc import Iterator

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.invert import invert_each
from fastsmooth._select.problem import RaggedProblem
from fastsmooth._smoothing.choose.problem import ROUNDING, check_df
from fastsmooth._smoothing.choose.scan import brackets, scans
from fastsmooth._smoothing.reduce.ragged import RaggedKnots
from fastsmooth._smoothing.solve.ragged import RaggedSmoothingModel, solve


class RaggedLamProblem(RaggedProblem):
    """What `SampleProblem` is to each curve."""

    batch = 8

    def __init__(self, rows: Ragged, rule: Rule, by_df: bool) -> None:
        super().__init__(rows, rule)
        self.knots, self.by_df = RaggedKnots(rows), by_df

    @cached_property
    def _scan(self) -> Floats:
        knots, automatic = self.knots, self.rule.is_automatic and not self.by_df
        starts = knots.firsts - np.arange(knots.firsts.size)
        return scans(knots.scales(), starts, knots.counts, self.rows.n_rows, automatic, self.batch)

    def scan(self) -> Floats:
        return self._scan * self.knots.units.lam

    def sums(self, values: Floats) -> Sums:
        return solve(self.knots, self.knots.units.scaled(values))[0].means(self.rows.n_rows)

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return (ROUNDING * np.abs(self.y_range).max(axis=0)) ** 2

    def within_reach(self, given: Floats) -> Floats:
        return np.minimum(given, self.knots.counts) if self.by_df else given

    def values_for(self, given: Floats) -> Floats:
        given = np.broadcast_to(given, (len(given), self.rows.n_curves))
        if not self.by_df:
            return given
        low, high = np.minimum(self.knots.counts, 2), self.knots.counts
        for j in np.flatnonzero((given < low).any(axis=0))[:1]:
            check_df(given[:, j], int(high[j]))
        lam, around = np.where(given == low, np.inf, 0.0), brackets(self._scan)
        between = (given > low) & (given < high)
        for own, targets, wanted in zip(lam, given, between, strict=True):
            found = invert_each(self._df_at, around, np.where(wanted, targets, np.nan))
            own[wanted] = found[wanted]
        return lam * self.knots.units.lam

    def _df_at(self, lam: Floats) -> Floats:
        return solve(self.knots, lam)[0].df

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, RaggedSmoothingModel]]:
        is_all = columns.size == self.rows.n_curves
        knots = self.knots if is_all else RaggedKnots(self.rows.take(columns))
        yield columns, RaggedSmoothingModel(knots, np.array(np.broadcast_to(values, columns.shape)))
