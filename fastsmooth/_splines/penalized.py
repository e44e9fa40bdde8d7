"""Choosing λ and fitting a penalized spline, on settled knots."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.lanes import WIDTH
from fastsmooth._core.model import Model, by_value
from fastsmooth._core.search import Scores
from fastsmooth._core.threads import run
from fastsmooth._splines.knots import KnotOptions
from fastsmooth._splines.model import Build, solve
from fastsmooth._splines.rows import Rows
from fastsmooth._splines.scoring import RefereedProblem, Trial, score_trials
from fastsmooth._splines.shapes import check_space
from fastsmooth._splines.space import Space
from fastsmooth._splines.system import System, lowered_system, systems_of

CRITERIA = ("loocv", "gcv", "reml")


@dataclass(frozen=True)
class PenaltyOptions:
    """The checked options of a penalized fit."""

    knots: KnotOptions
    order: int
    criterion: str
    by_df: bool
    shapes: tuple[str, ...]
    build: Build


class PenalizedProblem(RefereedProblem):
    """λ for some rows on one space."""

    batch = WIDTH
    tolerance = 0.002

    def __init__(self, rows: Rows, space: Space, options: PenaltyOptions) -> None:
        check_space(space, options.shapes)
        self.rows, self.options, self.criterion = rows, options, options.criterion
        self.system = _determined(rows, systems_of(rows, [space], options.order)[0])

    def scan(self) -> Floats:
        self._searching = True
        return self.system.scan()

    def score(self, values: Floats) -> Scores:
        system, m = self.system, self.rows.sample.y.shape[1]
        scores = np.full((4, len(values), m), np.nan)
        alike = values.shape[1] == 1

        def score(columns: Ints) -> None:
            # Curves that ask for the same λ share their rotations.
            groups = [columns] if alike else list(columns[:, None])
            trials = [Trial(system, values[:, 0 if alike else j[0]], j) for j in groups]
            each = score_trials(self.rows, self.criterion, trials)
            scores[..., columns] = np.concatenate(each, axis=2)

        asked = np.flatnonzero(np.broadcast_to(~np.isnan(values[0]), m))
        run(score, system.blocks(asked), parallel=alike)
        return self._scores(system.space, scores)

    def values_for(self, given: Floats) -> Floats:
        return self.system.lam_for(given) if self.options.by_df else given

    def solve(self, values: Floats) -> Iterator[tuple[Ints, Model]]:
        for lam, group in by_value(values, self.rows.sample.y.shape[1]):
            for columns, solved in solve(self.system, lam, self.options.shapes, group):
                yield columns, self.options.build(self.rows.take(columns).sample, solved)


def _determined(rows: Rows, system: System) -> System:
    """The system, if the data pin down all that its penalty leaves free."""
    assert system.order is not None
    rank = system.summary.rank
    if system.jumps:
        if system.space.period:
            raise ValueError(
                f"with period, knots may repeat at most {system.space.degree + 1 - system.order} "
                "times, which is degree + 1 − penalty_order; repeat them less"
            )
        roots, pivots = system.solve(np.array([np.inf]), system.summary, "roots", "pivots")
        if not system.determines(roots[0], pivots[0]):
            raise ValueError(
                "repeated knots cut off a stretch with too few distinct x, and the penalty cannot "
                "bridge a jump; repeat the knots less, or move them"
            )
    return lowered_system(rows, system, rank) if rank < system.free else system
