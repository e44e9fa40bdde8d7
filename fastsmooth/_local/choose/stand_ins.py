"""The automatic rule where other rows stand in for the data: its inliers, or its pooled cells."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked
from fastsmooth._local.choose.problem import LocalProblem
from fastsmooth._local.solve.chunks import ChunkedLocalModel
from fastsmooth._local.solve.model import LocalModel
from fastsmooth._local.solve.robust import CUTOFF, median
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._results.pooling import FEW_ROWS, Cells
from fastsmooth._results.stand_ins import drawn_x
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.problem import Problem, by_value

_PILOT_ROWS = 30
"""Enough for a robust parabola to withstand a fifth of them being outliers."""
_CELLS = 1 << 16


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
        super().__init__(inliers, {**settings, "robust_iters": 0}, "span", rule)
        self._all_rows, self._robust_settings = sample, settings

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, LocalModel]]:
        settings = {**self._robust_settings, "span": float(values[0])}
        yield columns, LocalModel.restore(self._all_rows, settings)


class ChunkedLocalProblem(Problem):
    """The bandwidth for rows that are elsewhere. Few are fetched, and many are pooled into cells.

    A cell's mean, with its total weight, gives a window that is far wider than it the same sums.
    """

    tolerance = 0.03

    def __init__(self, rows: Chunked, settings: State, rule: Rule) -> None:
        super().__init__(rows, rule)
        self._chunked, self._settings = rows, settings

    @cached_property
    def _stand_in(self) -> tuple[LocalProblem, Any]:
        """The problem in memory, and the mean square within its cells."""
        rows, scatter = self.rows, 0.0
        if rows.n_rows <= FEW_ROWS:
            sample = rows.within(np.array([-np.inf]), np.array([np.inf]))
        else:
            drawn = np.concatenate(rows.reduce(partial(drawn_x, _CELLS / rows.n_rows, 0.0)))
            cells, centre = Cells.about(drawn, rows.bounds, 0.0), self.y_range.mean(axis=0)
            each = list(map(cells.means, rows.reduce(partial(_cell_sums, cells, centre)), centre))
            sample = each[0][0].with_y(np.hstack([means.y for means, _ in each]))
            scatter = np.array([within.squares.sum() for _, within in each]) / rows.total_weight
        return LocalProblem(sample, self._settings, "bandwidth", self.rule), scatter

    @property
    def rounding(self) -> Floats:
        return self._stand_in[0].rounding

    def scan(self) -> Floats:
        return self._stand_in[0].scan()

    def sums(self, values: Floats) -> Sums:
        problem, scatter = self._stand_in
        sums = problem.sums(values)
        pooled_rows = self.rows.n_rows - problem.rows.n_rows
        return Sums(sums.df, sums.residual_df + pooled_rows, sums.squares + scatter)

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        return self._stand_in[0].curves_at(x, values, columns)

    def solve(self, values: Floats, columns: Ints) -> Iterable[tuple[Ints, SourceModel]]:
        for h, own in by_value(values, columns.size):
            settings = {**self._settings, "bandwidth": h}
            yield columns[own], ChunkedLocalModel(self._chunked.take(columns[own]), settings)


def _cell_sums(cells: Cells, centre: Floats, chunk: Sample) -> Floats:
    pairs = zip(np.ascontiguousarray(chunk.y.T), centre, strict=True)
    return np.stack([cells.sums(chunk.x, y, chunk.w, own) for y, own in pairs])
