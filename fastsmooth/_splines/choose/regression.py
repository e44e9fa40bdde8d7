"""Choosing and fitting a regression spline. The amount of smoothing is the number of knots."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._results.model import SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.problem import Problem, by_value
from fastsmooth._splines.choose.far import straight_ends
from fastsmooth._splines.choose.knots import KnotOptions
from fastsmooth._splines.choose.ladder import hides_detail
from fastsmooth._splines.choose.sums import Trial, tables_of
from fastsmooth._splines.solve.curves import solve_curves
from fastsmooth._splines.solve.model import Solved, model_of
from fastsmooth._splines.solve.system import System, lowered_system, systems_of

_USUAL_KNOTS = 500
_MOST_KNOTS = 32767
_MOST_KNOTS_A_ROW = 0.8
_ALL_COUNTS_UP_TO = 12
_GROWTH = 1.25


class RegressionProblem(Problem):
    """The number of knots for some rows. With given knots, the value is ignored."""

    tolerance = np.inf

    def __init__(self, rows: Source, options: KnotOptions, rule: Rule) -> None:
        super().__init__(rows, rule, options.period)
        self.options = options
        self._systems: dict[float, System] = {}

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return self._systems_for([0])[0].summary.rounding

    def split(self, given: Floats | None, shared: bool) -> Iterable[tuple[Ints, Problem]]:
        """One problem for all curves: without corners, if those leave too few x for a cubic."""
        if self.options.bridging:
            fewest, *_ = self._systems_for(self._usual_counts())
            if any(fewest.space.straight) and not self._determines(0):
                smooth = replace(self.options, bridging=False)
                return RegressionProblem(self.rows, smooth, self.rule).split(given, shared)
        return super().split(given, shared)

    def _usual_counts(self) -> list[int]:
        return counts_up_to(int(usual_count(self.rows.n_rows)))

    def scan(self) -> Floats:
        """The usual counts, and higher ones for the curves in which those leave finer detail."""
        n, m = self.rows.n_rows, self.rows.n_curves
        counts = self._usual_counts()
        self._systems_for(counts)  # in one pass
        reach, waiting = np.full(m, counts[-1]), np.arange(m)
        while waiting.size:
            more = counts_up_to(int(further_count(counts[-1], n)))
            if len(more) <= len(counts):
                break
            waiting = waiting[self._leaves_detail(counts[-1], waiting)]
            if waiting.size:
                counts, reach[waiting] = more, more[-1]
                self._systems_for(counts)
        column = np.array(counts, float)[:, None]
        return column if reach.min() == counts[-1] else np.where(column <= reach, column, np.nan)

    def _leaves_detail(self, count: int, columns: Ints) -> NDArray[np.bool_]:
        (system,) = self._systems_for([count])
        curves = solve_curves(system, np.zeros(1), columns)
        if curves is None:
            return np.zeros(columns.size, bool)
        summary = system.summary.take(columns)
        seen = summary.leaves_detail(curves.rss, system.space.size, self.price[columns])
        hidden = hides_detail(self.noise, self.rows.n_rows / system.space.size)[columns]
        return seen | (hidden & (curves.rss > summary.exact * self.rows.total_weight))

    def sums(self, values: Floats) -> Sums:
        """For values that are, in each row, one count or NaN."""
        counts, m = np.fmax.reduce(values, axis=1), self.rows.n_curves
        systems = self._systems_for(counts.tolist())
        table = np.full((len(Sums._fields), counts.size, m), np.nan)
        for length, group in by_value(np.count_nonzero(~np.isnan(values), axis=0), m):
            own = systems[: int(length)]
            for block in max(own, key=lambda system: system.space.size).blocks(group):
                trials = [Trial(system, np.zeros(1), block) for system in own]
                table[:, : len(own), block] = np.hstack(tables_of(self.rows, self.rule, trials))
        return Sums(*table)

    def within_reach(self, given: Floats) -> Floats:
        if self.options.knots is not None or len(given) > 1:
            return given

        def most(count: float) -> float:
            count = min(count, self.rows.n_rows)
            while count and not self._determines(count):
                count -= 1
            return count

        return np.vectorize(most, [float])(given)

    def _determines(self, count: float) -> bool:
        (system,) = self._systems_for([count])
        return solve_curves(system, np.zeros(1), np.arange(1)) is not None

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, SourceModel]]:
        for count, own in by_value(values, columns.size):
            (system,) = self._systems_for([count])
            curves = solve_curves(system, np.zeros(1), columns[own])
            if curves is None:
                raise _undetermined(system, self.options)
            yield columns[own], model_of(self.rows.take(columns[own]), Solved(curves, system))

    def _systems_for(self, counts: Sequence[float]) -> list[System]:
        new = [count for count in dict.fromkeys(counts) if count not in self._systems]
        if new and self.options.knots is not None:
            space = self.options.given_space(self.rows)
            spaces = [replace(space, straight=straight_ends(self.rows, space))]
        else:
            spaces = self.options.placed_spaces(self.rows, list(map(int, new))) if new else []
        for count, system in zip(new, systems_of(self.rows, spaces, None), strict=True):
            space = system.space
            if not (count or space.knots.size) and system.summary.rank < space.size:
                system = lowered_system(self.rows, system, None)
            self._systems[count] = system
        return [self._systems[count] for count in counts]


def usual_count(n: Any) -> Any:
    """The most knots that are always tried on n rows."""
    usual = np.minimum(np.minimum(n // 4, 2 * np.floor(np.sqrt(n))), _USUAL_KNOTS)
    return np.maximum(usual, np.minimum(n - 3, 4))


def further_count(count: Any, n: Any) -> Any:
    """The most knots to try next, if so many leave finer detail."""
    return np.minimum(np.minimum(4 * count, np.floor(_MOST_KNOTS_A_ROW * n)), _MOST_KNOTS)


def counts_up_to(most: int) -> list[int]:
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
