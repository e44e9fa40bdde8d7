"""Choosing λ and fitting a penalized spline, on settled knots."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastsmooth._data.source import Source
from fastsmooth._results.model import SourceModel, by_value
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.search import Scores
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.knots import KnotOptions
from fastsmooth._splines.choose.scoring import Interpolant, RefereedProblem, Trial, score_trials
from fastsmooth._splines.solve.model import model_of, solve
from fastsmooth._splines.solve.shapes import check_space
from fastsmooth._splines.solve.system import System, lowered_system, systems_of

CRITERIA = ("loocv", "gcv", "reml")
_WORTH_INTERPOLATING, _CURVES_IN_A_MODEL = 8, 512


@dataclass(frozen=True)
class PenaltyOptions:
    """The checked options of a penalized fit."""

    knots: KnotOptions
    order: int
    criterion: str
    by_df: bool
    shapes: tuple[str, ...]


class PenalizedProblem(RefereedProblem):
    """λ for some rows on one space."""

    batch = WIDTH
    tolerance = 0.002

    def __init__(self, rows: Source, space: Space, options: PenaltyOptions) -> None:
        check_space(space, options.shapes)
        self.rows, self.options, self.criterion = rows, options, options.criterion
        self.system = _determined(rows, systems_of(rows, [space], options.order)[0])

    def scan(self) -> Floats:
        self._searching = True
        return self.system.scan()

    def score(self, values: Floats) -> Scores:
        m = self.rows.n_curves
        table = np.full((4, len(values), m), np.nan)
        if values.shape[1] == 1:
            table[:] = _shared_table(
                self.rows, self.criterion, self.system, values[:, 0], np.arange(m)
            )
            return self._scores(self.system.space, table)
        asked = np.flatnonzero(~np.isnan(values[0]))
        if asked.size >= _WORTH_INTERPOLATING:
            table[..., asked] = self._interpolant(values[:, asked], asked)
        for columns in self.system.blocks(asked[np.isnan(table[0, 0, asked])]):
            trials = [Trial(self.system, values[:, j[0]], j) for j in columns[:, None]]
            table[..., columns] = np.concatenate(score_trials(self.rows, self.criterion, trials), 2)
        return self._scores(self.system.space, table)

    @cached_property
    def _interpolant(self) -> Interpolant:
        table_at = partial(_shared_table, self.rows, self.criterion, self.system)
        return Interpolant(table_at, self.rows.n_curves)

    def values_for(self, given: Floats) -> Floats:
        return self.system.lam_for(given) if self.options.by_df else given

    def solve(self, values: Floats) -> Iterator[tuple[Ints, SourceModel]]:
        m = self.rows.n_curves
        if self.options.shapes or values.size == 1:
            groups = [(np.array([lam]), group) for lam, group in by_value(values, m)]
        else:
            blocks = np.array_split(np.arange(m), -(-m // _CURVES_IN_A_MODEL))
            groups = [(values[block], block) for block in blocks]
        for lams, group in groups:
            for columns, solved in solve(self.system, lams, self.options.shapes, group):
                yield columns, model_of(self.rows.take(columns), solved)


def _shared_table(
    rows: Source, criterion: str, system: System, lams: Floats, columns: Ints
) -> Floats:
    """What `score_trials` gives for curves that share their λ, and so their rotations."""

    def score(block: Ints) -> Floats:
        return score_trials(rows, criterion, [Trial(system, lams, block)])[0]

    return np.concatenate(run(score, system.blocks(columns)), axis=2)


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
