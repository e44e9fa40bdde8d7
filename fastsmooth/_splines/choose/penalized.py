"""Choosing λ and fitting a penalized spline, on settled knots."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastsmooth._data.source import Source
from fastsmooth._results.model import SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problem, by_value
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.knots import KnotOptions
from fastsmooth._splines.choose.ladder import MOST_INTERVALS, thinned
from fastsmooth._splines.choose.sums import Interpolant, Trial, shared_table, tables_of
from fastsmooth._splines.solve.model import model_of, solve
from fastsmooth._splines.solve.shapes import FREE, Constraints, check_space
from fastsmooth._splines.solve.system import System, lowered_system, systems_of

_WORTH_INTERPOLATING = 8
_CURVES_IN_A_MODEL = 512


@dataclass(frozen=True)
class PenaltyOptions:
    """The checked options of a penalized fit."""

    knots: KnotOptions
    order: int
    rule: Rule
    by_df: bool
    constraints: Constraints
    most_intervals: int = MOST_INTERVALS
    """To which knots that are left open may grow."""


class PenalizedProblem(Problem):
    """λ for some rows on one space, or on their system there if that is at hand.

    Their `noise`, if it is known already, spares measuring it.
    """

    batch = WIDTH

    def __init__(
        self, rows: Source, on: Space | System, options: PenaltyOptions, noise: Noise | None = None
    ) -> None:
        space = on if isinstance(on, Space) else on.space
        super().__init__(rows, options.rule, space.period, noise)
        check_space(space, options.constraints)
        self.options = options
        system = on if isinstance(on, System) else systems_of(rows, [space], options.order)[0]
        self.system = _determined(rows, system)
        self._interpolant = Interpolant(
            partial(shared_table, rows, self.rule, self.system), rows.n_curves
        )

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return self.system.summary.rounding

    def scan(self) -> Floats:
        scan = self.system.scan()
        if self.rule.is_automatic:
            scan = scan[thinned(scan.size, self.system.space.size)]
        return scan[:, None]

    def sums(self, values: Floats) -> Sums:
        m = self.rows.n_curves
        if values.shape[1] == 1:
            return Sums(
                *shared_table(self.rows, self.rule, self.system, values[:, 0], np.arange(m))
            )
        table = np.full((len(Sums._fields), len(values), m), np.nan)
        waiting = np.flatnonzero(~np.isnan(values[0]))
        if waiting.size >= _WORTH_INTERPOLATING:
            table[..., waiting], done = self._interpolant(values[:, waiting], waiting)
            waiting = waiting[~done]
        for columns in self.system.blocks(waiting):
            trials = [Trial(self.system, values[:, j[0]], j) for j in columns[:, None]]
            table[..., columns] = np.concatenate(tables_of(self.rows, self.rule, trials), axis=2)
        return Sums(*table)

    def within_reach(self, given: Floats) -> Floats:
        if not self.options.by_df:
            return given
        return np.minimum(given, round(self.system.df_at(np.zeros(1))[0]))

    def values_for(self, given: Floats) -> Floats:
        return self.system.lam_for(given) if self.options.by_df else given

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, SourceModel]]:
        if self.options.constraints or values.size == 1:
            groups = [(np.array([lam]), own) for lam, own in by_value(values, columns.size)]
        else:
            count = -(-columns.size // _CURVES_IN_A_MODEL)
            groups = [(values[own], own) for own in np.array_split(np.arange(columns.size), count)]
        for lams, own in groups:
            for part, solved in solve(self.system, lams, self.options.constraints, columns[own]):
                yield part, model_of(self.rows.take(part), solved)

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        """Without the shapes, since λ is chosen as if there were none."""
        ((_, solved),) = solve(self.system, values, FREE, columns)
        return solved.curves.space.mesh.evaluate(solved.curves.derivative(0), x)


def _determined(rows: Source, system: System) -> System:
    """The system, if the data pin down all that its penalty leaves free."""
    assert system.order is not None
    rank = system.summary.rank
    if system.jumps:
        if system.space.period:
            raise ValueError(
                f"with period, knots may repeat at most {system.space.degree + 1 - system.order} "
                "times, which is degree + 1 − penalty_order; repeat them less"
            )
        if not system.determines(system.solve(np.array([np.inf]), system.one_curve)):
            raise ValueError(
                "repeated knots cut off a stretch with too few distinct x, and the penalty cannot "
                "bridge a jump; repeat the knots less, or move them"
            )
    return lowered_system(rows, system, rank) if rank < system.free else system
