"""The automatic rule where other rows stand in for the data: its inliers, or its pooled cells."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fastsmooth._data.cells import FEW_ROWS
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked
from fastsmooth._local.choose.problem import LocalProblem
from fastsmooth._local.solve.chunks import ChunkedLocalModel
from fastsmooth._local.solve.model import LocalModel
from fastsmooth._local.solve.robust import CUTOFF, median
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.pooled import PooledProblem
from fastsmooth._select.problem import Problem, by_value

_PILOT_ROWS = 30
"""Enough for a robust parabola to withstand a fifth of them being outliers."""


class RobustSpans:
    """A robust fit's span is the one that suits its curve's rows without their outliers."""

    def __init__(self, sample: Sample, settings: State, rule: Rule) -> None:
        self._sample, self._settings, self._rule = sample, settings, rule

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """A problem for each curve, since each has its own outliers."""
        for column in np.arange(self._sample.n_curves)[:, None]:
            yield column, _InlierProblem(self._sample.take(column), self._settings, self._rule)


class _InlierProblem(LocalProblem):
    def __init__(self, sample: Sample, settings: State, rule: Rule) -> None:
        span = _PILOT_ROWS / sample.n_rows
        pilot = LocalModel.restore(sample, {**settings, "span": span, "degree": 2, "delta": 0.0})
        sizes = np.abs(sample.y - pilot.fitted())[:, 0]
        rounding = 1e-12 * np.abs(sample.y[:, 0])
        inliers = sample.rows(np.flatnonzero(sizes <= CUTOFF * median(sizes) + rounding))
        super().__init__(inliers, {**settings, "robust_iters": 0}, rule)
        self._all_rows, self._robust_settings = sample, settings

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, LocalModel]]:
        settings = {**self._robust_settings, "span": float(values[0])}
        yield columns, LocalModel.restore(self._all_rows, settings)


class ChunkedLocalProblem(Problem):
    """The bandwidth for rows that are elsewhere. Few are fetched, and many are pooled as finely."""

    tolerance = 0.03

    def __init__(self, rows: Chunked, settings: State, rule: Rule) -> None:
        super().__init__(rows, rule)
        self._chunked, self._settings = rows, settings

    @property
    def on_rows(self) -> Callable[[Sample], Problem] | None:
        """Rows that are fetched are searched as in memory, which does not pool few levels."""
        return self._in_memory if self.rows.n_rows > FEW_ROWS else self._stand_in.on_rows

    def on_stretches(self, rough: Floats) -> Problem:
        return self._stand_in.on_stretches(rough)

    def _in_memory(self, sample: Sample) -> Problem:
        return LocalProblem(sample, self._settings, self.rule)

    @cached_property
    def _stand_in(self) -> Problem:
        if self.rows.n_rows > FEW_ROWS:
            return PooledProblem(self, self._in_memory, FEW_ROWS)
        return self._in_memory(self.rows.within(np.array([-np.inf]), np.array([np.inf])))

    @property
    def rounding(self) -> Floats:
        return self._stand_in.rounding

    def scan(self) -> Floats:
        return self._stand_in.scan()

    def sums(self, values: Floats) -> Sums:
        return self._stand_in.sums(values)

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        return self._stand_in.curves_at(x, values, columns)

    def solve(self, values: Floats, columns: Ints) -> Iterable[tuple[Ints, SourceModel]]:
        for h, own in by_value(values, columns.size):
            settings = {**self._settings, "bandwidth": h}
            yield columns[own], ChunkedLocalModel(self._chunked.take(columns[own]), settings)
