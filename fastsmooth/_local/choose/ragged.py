"""Choosing the windows of short curves on their own rows."""

from collections.abc import Iterator

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._local.choose.scan import bandwidth_scan, fewest_levels, span_scan
from fastsmooth._local.solve.direct import usual_distances
from fastsmooth._local.solve.ragged import RaggedLocalModel
from fastsmooth._local.solve.short import RaggedLevels
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.problem import RaggedProblem

_SPARE_ROWS = 2
_VALUES_AT_A_TIME = 1 << 17


class RaggedLocalProblem(RaggedProblem):
    """What `LocalProblem` is to each curve. Its scores are those of fits that are not robust."""

    def __init__(self, rows: Ragged, settings: State, rule: Rule) -> None:
        super().__init__(rows, rule)
        self._levels, self._settings = RaggedLevels(rows, settings), settings

    @property
    def tolerance(self) -> float:
        return 0.03 if self.rule.is_automatic else 0.01

    @property
    def rounding(self) -> Floats:
        return self._levels.rounding**2

    def scan(self) -> Floats:
        rows, runs, degree = self.rows, self._levels.runs, self._settings["degree"]
        n, automatic = rows.n_rows, self.rule.is_automatic
        if "method" in self._settings:
            return span_scan(degree, _SPARE_ROWS, n, automatic)
        levels, usual, (low, high) = np.diff(runs.starts), np.empty(n.size), rows.bounds
        usual_distances(tuple(runs), fewest_levels(degree, _SPARE_ROWS, n, levels), usual)
        gap = rows.widest_gap
        return bandwidth_scan(self._settings, usual, high - low, gap, n, levels, automatic)

    def sums(self, values: Floats) -> Sums:
        size = max(_VALUES_AT_A_TIME // self.rows.x.size, 1)
        values = values + np.zeros(self.rows.n_curves)
        each = [self._levels.sums(values[k : k + size]) for k in range(0, len(values), size)]
        return Sums(*np.concatenate(each, axis=1))

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, RaggedLocalModel]]:
        levels = self._levels
        if columns.size < self.rows.n_curves:
            levels = RaggedLevels(self.rows.take(columns), self._settings)
        yield columns, RaggedLocalModel(levels, values + np.zeros(columns.size))
