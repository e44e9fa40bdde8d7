"""The knots of a penalized spline, where they are left open: grown, or the best of candidates."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.data import take_columns
from fastsmooth._core.model import Model, Piece, Problem, by_value
from fastsmooth._core.search import Scores, minimize
from fastsmooth._splines.model import summaries_of
from fastsmooth._splines.penalized import PenalizedProblem, PenaltyOptions, score_lams
from fastsmooth._splines.rows import Rows
from fastsmooth._splines.space import Space
from fastsmooth._splines.system import System

_FEWEST_INTERVALS, _MOST_INTERVALS, _MOST_WITH_A_SHAPE = 16, 8192, 256
_FIRST_LOOK, _NEXT_LOOK = 1024, 8
_DF_PER_PARAMETER = 0.4
_DF_SHORTFALL = 0.01
_GAIN_THAT_COUNTS = 2.0


class OpenKnotsProblem(Problem):
    """Settles each curve's knots, and leaves its λ to a `PenalizedProblem`.

    Only the search for one λ for all curves calls `scan` and `score`. It uses the most knots that
    any curve settles on.
    """

    batch, tolerance = PenalizedProblem.batch, PenalizedProblem.tolerance

    def __init__(self, rows: Rows, options: PenaltyOptions) -> None:
        self.rows, self.options = rows, options

    @abstractmethod
    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        """Each space that some curves settle on, with their columns."""

    def pieces(self, given: Floats | None) -> Iterator[Piece]:
        for space, group in self._spaces(given):
            own = take_columns(given, group) if given is not None and given.shape[1] > 1 else given
            problem = PenalizedProblem(self.rows.take(group), space, self.options)
            for columns, model, path in problem.pieces(own):
                yield Piece(group[columns], model, path)

    def solve(self, values: Floats) -> Iterator[tuple[Ints, Model]]:
        return ((columns, model) for columns, model, _ in self.pieces(values[None]))

    def scan(self) -> Floats:
        return self._automatic.scan()

    def score(self, values: Floats) -> Scores:
        problem = self._on_most_knots(values) if self.options.by_df else self._automatic
        return problem.score(problem.values_for(values))

    @cached_property
    def _automatic(self) -> PenalizedProblem:
        return self._on_most_knots(None)

    def _on_most_knots(self, given: Floats | None) -> PenalizedProblem:
        space = max((space for space, _ in self._spaces(given)), key=lambda space: space.size)
        return PenalizedProblem(self.rows, space, self.options)


class CandidateProblem(OpenKnotsProblem):
    """Each curve takes the candidate space on which its criterion gets lowest."""

    def __init__(self, rows: Rows, spaces: list[Space], options: PenaltyOptions) -> None:
        super().__init__(rows, options)
        self._candidates = spaces

    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        lowest = np.array([self._lowest(space, given) for space in self._candidates])
        for k, columns in by_value(lowest.argmin(axis=0), lowest.shape[1]):
            yield self._candidates[int(k)], columns

    def _lowest(self, space: Space, given: Floats | None) -> Floats:
        problem = PenalizedProblem(self.rows, space, self.options)
        if given is None:
            _, path = minimize(problem.score, problem.scan(), self.batch, self.tolerance)
            return np.fmin.reduce(path["score"])
        return problem.score(problem.values_for(given)).score.min(axis=0)


class GrowingProblem(OpenKnotsProblem):
    """Each curve takes the fewest knots that do not limit it.

    One pass summarises the rows on many knots. Halving those again and again gives a ladder of
    systems with no further pass, so a ripple that few knots would take for noise is not missed.
    """

    def __init__(self, rows: Rows, options: PenaltyOptions) -> None:
        super().__init__(rows, options)
        self._ladders: dict[int, list[System]] = {}

    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        n, m = self.rows.sample.y.shape
        most = _MOST_WITH_A_SHAPE if self.options.shapes else _MOST_INTERVALS
        most = min(most, max(1 << n.bit_length(), _FEWEST_INTERVALS))
        intervals = min(max(1 << (n // 8).bit_length(), 64), _FIRST_LOOK, most)
        waiting = np.arange(m)
        while waiting.size:
            ladder = self._ladder(intervals)
            enough = np.broadcast_to(self._enough(ladder, given), (len(ladder), m))[:, waiting]
            enough[-1] |= intervals == most
            settled = enough.any(axis=0)
            for level, columns in by_value(enough.argmax(axis=0)[settled], settled.sum()):
                yield ladder[int(level)].space, waiting[settled][columns]
            waiting, intervals = waiting[~settled], min(intervals * _NEXT_LOOK, most)

    def _ladder(self, intervals: int) -> list[System]:
        """Systems on nested knots, from the fewest to those that make so many intervals."""
        if intervals not in self._ladders:
            spaces = self.options.knots.placed_spaces(self.rows, [intervals - 1], on_rows=True)
            summaries = summaries_of(self.rows, spaces)
            while (fine := spaces[-1]).knots.size + 1 > 1.5 * _FEWEST_INTERVALS:
                spaces.append(replace(fine, knots=fine.knots[1::2].copy()))
                summaries.append(summaries[-1].coarsen(fine.mesh, spaces[-1].mesh))
            pairs = zip(spaces[::-1], summaries[::-1], strict=True)
            self._ladders[intervals] = [System(s, self.options.order, rows) for s, rows in pairs]
        return self._ladders[intervals]

    def _enough(self, ladder: list[System], given: Floats | None) -> np.ndarray:
        """For each system and each curve (or all), whether its knots do not limit the fit."""
        room = _DF_PER_PARAMETER * np.array([[system.space.size] for system in ladder])
        if ladder[-1].summary.rank <= ladder[-1].free:
            return room > 0
        if given is not None and self.options.by_df:
            return given.max(axis=0) <= room
        if given is not None:
            df = np.array([system.df_at(given.min(axis=0)) for system in ladder])
            return (df <= room) & (df >= (1 - _DF_SHORTFALL) * df[-1])
        best, df = np.array([self._best_gcv(system) for system in ladder]).transpose(1, 0, 2)
        # In units of the score, one more useful parameter gains about 1/n.
        allowed = best.min(axis=0) * (1 + _GAIN_THAT_COUNTS / self.rows.sample.x.size)
        return (df <= room) & (best <= allowed)

    def _best_gcv(self, system: System) -> tuple[Floats, Floats]:
        """Each curve's lowest score in a scan that stops short of interpolation, and its df."""
        scores, df = score_lams(self.rows, system, "gcv", system.scan()[::-1, None])
        scores[1:][df[1:] > 0.8 * self.rows.sample.x.size] = np.inf
        best = scores.argmin(axis=0), np.arange(scores.shape[1])
        return scores[best], df[best]
