"""Choosing and fitting a regression spline. The amount of smoothing is the number of knots."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._results.model import SourceModel, by_value
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.search import Scores
from fastsmooth._splines.choose.knots import KnotOptions
from fastsmooth._splines.choose.scoring import RefereedProblem, Trial, score_trials
from fastsmooth._splines.reduce.rows import misfit_by_chance
from fastsmooth._splines.reduce.summary import MISFIT_THAT_COUNTS
from fastsmooth._splines.solve.curves import solve_curves
from fastsmooth._splines.solve.model import Solved, model_of
from fastsmooth._splines.solve.system import System, lowered_system, systems_of

CRITERIA = ("loocv", "gcv")
_USUAL_KNOTS, _MOST_KNOTS = 500, 32767
_ALL_COUNTS_UP_TO = 12
_GROWTH = 1.25


@dataclass
class RegressionProblem(RefereedProblem):
    """The number of knots for some rows. With given knots, the value is ignored."""

    rows: Source
    options: KnotOptions
    criterion: str

    tolerance = np.inf

    def __post_init__(self) -> None:
        self._systems: dict[float, System] = {}
        self._reach = np.full(self.rows.n_curves, np.inf)

    def scan(self) -> Floats:
        """The usual counts, and higher ones for the curves in which those leave finer detail."""
        n, m, self._searching = self.rows.n_rows, self.rows.n_curves, True
        usual = min(n // 4, 2 * math.isqrt(n), _USUAL_KNOTS)
        counts = _counts(max(usual, min(n - 3, 4)))
        self._reach[:], waiting = counts[-1], np.arange(m)
        while waiting.size and 2 * counts[-1] <= min(n // 4, _MOST_KNOTS) and counts[-1]:
            waiting = waiting[self._leaves_detail(counts[-1], waiting)]
            if waiting.size:
                counts = _counts(min(4 * counts[-1], n // 4, _MOST_KNOTS))
                self._reach[waiting] = counts[-1]
        return np.array(counts[::-1], float)

    def _leaves_detail(self, count: int, columns: Ints) -> NDArray[np.bool_]:
        (system,) = self._systems_for([count])
        curves = solve_curves(system, np.zeros(1), columns)
        if curves is None:
            return np.zeros(columns.size, bool)
        misfit = system.summary.take(columns).misfit(curves.rss, system.space.size)
        return misfit > MISFIT_THAT_COUNTS * misfit_by_chance(self.rows, misfit)

    def score(self, values: Floats) -> Scores:
        counts, m = values[:, 0], self._reach.size
        systems = self._systems_for(counts.tolist())
        finest = max(systems, key=lambda system: system.space.size)
        table = np.full((4, counts.size, m), np.inf)
        table[1] = [[system.space.size] for system in systems]
        for reach, group in by_value(self._reach, m):
            (within,) = np.nonzero(counts <= reach)
            for block in systems[within[counts[within].argmax()]].blocks(group):
                trials = [Trial(systems[k], np.zeros(1), block) for k in within]
                each = score_trials(self.rows, self.criterion, trials)
                table[:, within[:, None], block] = np.concatenate(each, axis=1)
        # A row that stands alone can have a leverage of 1 under every candidate.
        table[0] = np.where(np.isinf(table[0]).all(axis=0), table[2], table[0])
        return self._scores(finest.space, table)

    def solve(self, values: Floats) -> Iterator[tuple[Ints, SourceModel]]:
        for count, columns in by_value(values, self.rows.n_curves):
            (system,) = self._systems_for([count])
            curves = solve_curves(system, np.zeros(1), columns)
            if curves is None:
                raise _undetermined(system, self.options)
            yield columns, model_of(self.rows.take(columns), Solved(curves, system))

    def _systems_for(self, counts: list[float]) -> list[System]:
        new = [count for count in dict.fromkeys(counts) if count not in self._systems]
        if new and self.options.knots is not None:
            spaces = [self.options.given_space(self.rows)]
        else:
            spaces = self.options.placed_spaces(self.rows, list(map(int, new))) if new else []
        for count, system in zip(new, systems_of(self.rows, spaces, None), strict=True):
            if not count and system.summary.rank < system.space.size:
                system = lowered_system(self.rows, system, None)
            self._systems[count] = system
        return [self._systems[count] for count in counts]


def _counts(most: int) -> list[int]:
    """Every small count, and then steps of a quarter."""
    counts = list(range(min(max(most, 0), _ALL_COUNTS_UP_TO) + 1))
    while counts[-1] < (following := math.ceil(counts[-1] * _GROWTH)) <= most:
        counts.append(following)
    return counts


def _undetermined(system: System, options: KnotOptions) -> ValueError:
    """The error for knots that the data cannot carry."""
    space, rank = system.space, system.summary.rank
    where = options.interval(*system.loosest_interval())
    limit = ""
    if rank < space.size and not system.summary.r[:, -1, -1].any():
        most = max(rank - (space.size - space.knots.size), 0)
        limit = f" ({rank} distinct x allow at most {most} knots)"
    return ValueError(
        f"the knots leave the spline undetermined: it has {space.size} parameters, and the "
        f"distinct x in the interval {where} are too few or too bunched. Use fewer knots there"
        f"{limit}, or penalized_spline, which bridges gaps"
    )
