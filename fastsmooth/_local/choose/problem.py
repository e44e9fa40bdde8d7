"""Choosing a bandwidth or a span: where to look, and what each value scores."""

import copy
import math
from collections.abc import Callable, Iterator

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import Sample, take_columns
from fastsmooth._local.choose.ragged import RaggedLocalProblem
from fastsmooth._local.choose.scan import MANY_ROWS, bandwidth_scan, fewest_levels, span_scan
from fastsmooth._local.choose.stretches import draw_stretches
from fastsmooth._local.reduce.rows import SortedCurves, SortedRows
from fastsmooth._local.reduce.windows import needed_distance
from fastsmooth._local.solve.errors import EVERY_LEVEL
from fastsmooth._local.solve.model import LocalModel
from fastsmooth._local.solve.short import is_short
from fastsmooth._local.solve.smoother import amount_name
from fastsmooth._pickle import State
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.criteria import NO_SLACK, Rule, Sums
from fastsmooth._select.problem import Problem, by_value

_CURVES_AT_A_TIME = 64
_MODELS_AT_A_TIME = 16
_EVERY_SPAN = 128
"""Up to this many rows, a named criterion tries each count of neighbours."""


class LocalProblem(Problem):
    """The choice of the bandwidth or the span, the other settings being settled.

    `pooled_from` is as for `SortedRows`.
    """

    def __init__(
        self, sample: Sample, settings: State, rule: Rule, pooled_from: SortedRows | None = None
    ) -> None:
        super().__init__(sample, rule)
        self._rows, self._settings = SortedRows(sample, pooled_from), settings
        self._name = amount_name(settings)
        self._draw = EVERY_LEVEL
        self._n, self._m = sample.y.shape
        # Among many rows, some windows of fewer than a dozen always interpolate.
        self._spare_rows = 12 if self._n > MANY_ROWS and not rule.is_automatic else 2

    @property
    def tolerance(self) -> float:
        """A window that is off by 3% costs under 0.2% of the mean squared error."""
        if self._name == "span" and self._n <= _EVERY_SPAN and not self.rule.is_automatic:
            return math.inf
        return 0.03 if self._n > MANY_ROWS or self.rule.is_automatic else 0.01

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return self._all_curves.rounding**2

    @property
    def widest_gap(self) -> float:
        return float(np.diff(self._rows.levels).max(initial=0))

    @property
    def on_rows(self) -> Callable[[Sample], Problem] | None:
        if self._rows.levels.size < MANY_ROWS or self._settings.get("delta"):
            return None
        return lambda cells: LocalProblem(cells, self._settings, self.rule, self._rows)

    def on_stretches(self, rough: Floats) -> Problem:
        batches = map(self._curves, self._batches(np.arange(self._m)))
        drawn = copy.copy(self)  # which shares the sorted rows and the noise
        drawn._draw = draw_stretches(self._rows.levels, batches)
        return drawn

    def scan(self) -> Floats:
        n, spare, automatic = self._n, self._spare_rows, self.rule.is_automatic
        x, degree = self._rows.levels, self._settings["degree"]
        if self.tolerance == math.inf:
            return np.arange(min(degree + 1 + spare, n), n + 1)[:, None] / n
        if self._name == "span":
            return span_scan(degree, spare, n, automatic)
        centres, count = x[:: x.size // 256 + 1], int(fewest_levels(degree, spare, n, x.size))
        usual = np.sort(needed_distance(x, centres, count - 1))[centres.size // 4]
        design = usual, x[-1] - x[0], self.widest_gap, n, x.size
        return bandwidth_scan(self._settings, *design, automatic)

    @cached_property
    def _short(self) -> RaggedLocalProblem | None:
        """One short curve as a ragged problem, which scores a whole scan in one loop."""
        settings, sample = self._settings, self._rows.sample
        suits = self.rule.is_automatic and not settings.get("robust_iters")
        if not (suits and is_short(sample, settings)):
            return None
        return RaggedLocalProblem(Ragged.of(sample), settings, self.rule)

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        if self._short:
            return self._short.curves_at(x[:, None], values, columns)
        return super().curves_at(x, values, columns)

    @cached_property
    def _all_curves(self) -> SortedCurves:
        return SortedCurves(self._rows, self._rows.sample.y)

    def _curves(self, columns: Ints) -> SortedCurves:
        if columns.size == self._m:
            return self._all_curves
        return SortedCurves(self._rows, take_columns(self._rows.sample.y, columns))

    def _batches(self, columns: Ints) -> list[Ints]:
        """Columns in sets that one model can hold."""
        size = 1 if self._settings.get("robust_iters") else _CURVES_AT_A_TIME
        return [columns[start : start + size] for start in range(0, columns.size, size)]

    def _model(self, curves: SortedCurves, value: float) -> LocalModel:
        return LocalModel(curves, {**self._settings, self._name: float(value)})

    def sums(self, values: Floats) -> Sums:
        if self._short:
            return self._short.sums(values)
        df, squares, left_out = found = np.full((3, len(values), self._m), np.nan)
        if values.shape[1] == 1:
            batches = self._batches(np.arange(self._m))
        else:
            batches = list(np.flatnonzero(~np.isnan(values).all(axis=0))[:, None])

        def task(columns: Ints) -> None:
            curves = self._curves(columns)
            for k, value in enumerate(values[:, min(columns[0], values.shape[1] - 1)]):
                model = self._model(curves, value)
                errors = model.errors_on(self._draw) if self.rule.is_automatic else model.errors()
                found[:, k, columns] = errors

        run(task, batches, parallel=self._n * batches[0].size > 1 << 12)
        slack = self._n - df
        return Sums(df, np.where(slack > NO_SLACK * self._n, slack, 0), squares, left_out)

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, Model]]:
        if self._m == 1:
            yield columns, self._model(self._all_curves, values[0])
            return
        jobs = [
            (value, batch)
            for value, own in by_value(values, columns.size)
            for batch in self._batches(columns[own])
        ]

        def task(job: tuple[float, Ints]) -> tuple[Ints, Model]:
            model = self._model(self._curves(job[1]), job[0])
            if len(jobs) > 1:
                model.fitted()  # the fit will ask for it, but on one thread
            return job[1], model

        # Long curves use every thread by themselves, and would take too much memory together.
        size = _MODELS_AT_A_TIME if self._n <= 1 << 13 else 1
        for start in range(0, len(jobs), size):
            yield from run(task, jobs[start : start + size])
