"""Choosing a bandwidth or a span: where to look, and what each value scores."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsmooth._data.sample import Sample, take_columns
from fastsmooth._local.choose.errors import Errors
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.reduce.rows import SortedCurves, SortedRows
from fastsmooth._local.reduce.windows import WIDEST, needed_distance
from fastsmooth._local.solve.model import LocalModel
from fastsmooth._pickle import State
from fastsmooth._results.model import Model, Problem, by_value, left_out
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.search import Scores

CRITERIA = ("loocv", "gcv")

_CURVES_AT_A_TIME = 64
_MODELS_AT_A_TIME = 16
_EVERY_SPAN = 128  # rows, up to which each count of neighbours is tried
_MANY_ROWS = 30_000
_DECISIVE = 10  # standard errors of the criterion


class LocalProblem(Problem):
    """The choice of the setting `name`, "bandwidth" or "span", the others being settled.

    `free` says that the search is not held to given candidates.
    """

    def __init__(
        self, sample: Sample, settings: State, name: str, criterion: str, free: bool
    ) -> None:
        self._rows, self._settings, self._name = SortedRows(sample), settings, name
        self._criterion = criterion
        self._n, self._m = sample.y.shape
        # Which curves go by the capped criterion. In a free search, the first scores decide.
        self._is_capped: Any = None if free else np.zeros(self._m, bool)
        # Among many rows, some windows of fewer than a dozen always interpolate.
        self._spare_rows = 12 if self._n > _MANY_ROWS else 2
        if name == "span" and self._n <= _EVERY_SPAN:
            self.tolerance = math.inf
        elif self._n > _MANY_ROWS:
            self.tolerance = 0.03  # which costs under 0.2% of the mean squared error

    def scan(self) -> Floats:
        # Few rows give a criterion with many shallow dips, and cost little to scan finely.
        per_octave = 6 if self._n <= 3000 else 2 if self._n <= _MANY_ROWS else 0.6
        low, high = self._span_range() if self._name == "span" else self._bandwidth_range()
        if self.tolerance == math.inf:
            return np.arange(round(low * self._n), self._n + 1) / self._n
        # Tight clumps would stretch the scan over octaves in which nothing changes.
        octaves = min(math.log2(high / low), math.log2(self._n) + 8)
        # Steps grow slightly: between equal ones, rounding would decide which the search splits.
        shares = np.linspace(0, 1, math.ceil(octaves * per_octave) + 1)
        values = high * (low / high) ** (1 - shares * (0.98 + 0.02 * shares))
        if self._name == "span":
            return values
        if self._rows.levels.size <= self._n // 12:
            # On a few levels, the next ones gain their weight just beyond their distance.
            values = np.append(values, low * np.array([1.001, 1.01, 1.05]))
        return np.append(values, WIDEST * high)

    def _span_range(self) -> tuple[float, float]:
        return min((self._settings["degree"] + 1 + self._spare_rows) / self._n, 1), 1

    def _bandwidth_range(self) -> tuple[float, float]:
        """From a few rows in the denser windows to the range of x."""
        x, degree = self._rows.levels, self._settings["degree"]
        if x.size == 1:
            return 1, 1
        count = min(max(degree + 1 + self._spare_rows * x.size // self._n, 2), x.size)
        centres = x[:: x.size // 256 + 1]
        low = 1.00001 * np.sort(needed_distance(x, centres, count - 1))[centres.size // 4]
        if KERNELS[self._settings["kernel"]].is_gaussian or degree == 0:
            low /= 3
        return max(min(low, x[-1] - x[0]), 1e-100 * (x[-1] - x[0])), x[-1] - x[0]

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

    def score(self, values: Floats) -> Scores:
        plain, capped, df = np.full((3, len(values), self._m), np.nan)
        if values.shape[1] == 1:
            batches = self._batches(np.arange(self._m))
        else:
            batches = list(np.flatnonzero(~np.isnan(values).all(axis=0))[:, None])

        def task(columns: Ints) -> None:
            curves = self._curves(columns)
            for k, value in enumerate(values[:, min(columns[0], values.shape[1] - 1)]):
                errors = self._model(curves, value).errors()
                # Scores at the level of rounding tie, so that the smoothest such fit is taken.
                scores = np.maximum(self._criteria(errors), curves.rounding**2)
                (plain[k, columns], capped[k, columns]), df[k, columns] = scores, errors.df

        run(task, batches, parallel=self._n * batches[0].size > 1 << 12)
        if self._is_capped is None:
            # One stray x rules out every bandwidth that does not reach its neighbours, and outliers
            # drown the other rows. The plain criterion stands unless it suffers beyond all chance.
            margin = 1 + _DECISIVE * math.sqrt(2 / self._n)
            self._is_capped = plain.min(axis=0) / margin > capped.min(axis=0)
        np.copyto(plain, capped, where=self._is_capped)
        return Scores(plain, df)

    def _criteria(self, errors: Errors) -> Floats:
        """The plain criterion and the capped one, as rows."""
        if self._criterion == "gcv":
            return left_out(errors.squares / self._n, 1 - errors.df / self._n)
        return errors.left_out / self._n

    def solve(self, values: Floats) -> Iterator[tuple[Ints, Model]]:
        jobs = [
            (v, own) for v, columns in by_value(values, self._m) for own in self._batches(columns)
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
