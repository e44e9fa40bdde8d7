"""The knots of a penalized spline, where they are left open: grown, or the best of candidates."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import take_columns
from fastsmooth._data.source import Source
from fastsmooth._results.model import Piece, Problem, SourceModel, by_value
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.search import Scores, minimize
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.penalized import PenalizedProblem, PenaltyOptions
from fastsmooth._splines.choose.scoring import gcv
from fastsmooth._splines.reduce.rows import misfit_by_chance, summaries_on
from fastsmooth._splines.reduce.summary import MISFIT_THAT_COUNTS
from fastsmooth._splines.solve.system import System

_FEWEST_INTERVALS, _MOST_INTERVALS, _MOST_WITH_A_SHAPE = 16, 32768, 256
_FIRST_LOOK, _NEXT_LOOK = 1024, 8
_CURVES_COPIED = 1500
_DF_PER_PARAMETER = 0.4
_DF_SHORTFALL = 0.01
_GAIN_THAT_COUNTS = 2.0
_EXACT = 1e-20
"""A mean squared error this small beside the spread of y needs no more knots."""

Flags = NDArray[np.bool_]


class OpenKnotsProblem(Problem):
    """Settles each curve's knots, and leaves its λ to a `PenalizedProblem`.

    Only the search for one λ for all curves calls `scan`, `values_for` and `score`. It uses the
    most knots that any curve settles on.
    """

    batch, tolerance = PenalizedProblem.batch, PenalizedProblem.tolerance

    def __init__(self, rows: Source, options: PenaltyOptions) -> None:
        self.rows, self.options = rows, options

    @abstractmethod
    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        """Each space that some curves settle on, with their columns."""

    def pieces(self, given: Floats | None) -> Iterator[Piece]:
        for space, group in self._groups(given):
            own = take_columns(given, group) if given is not None and given.shape[1] > 1 else given
            problem = PenalizedProblem(self.rows.take(group), space, self.options)
            for columns, model, path in problem.pieces(own):
                yield Piece(group[columns], model, path)

    def _groups(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        """As `_spaces`, but only so many curves are copied out of y at a time."""
        for space, group in self._spaces(given):
            whole = group.size == self.rows.n_curves
            for part in np.array_split(group, 1 if whole else -(-group.size // _CURVES_COPIED)):
                yield space, part

    def solve(self, values: Floats) -> Iterator[tuple[Ints, SourceModel]]:
        return ((columns, model) for columns, model, _ in self.pieces(values[None]))

    def scan(self) -> Floats:
        return self._shared.scan()

    def values_for(self, given: Floats) -> Floats:
        self._shared = self._on_most_knots(given)
        return given

    def score(self, values: Floats) -> Scores:
        return self._shared.score(self._shared.values_for(values))

    @cached_property
    def _shared(self) -> PenalizedProblem:
        return self._on_most_knots(None)

    def _on_most_knots(self, given: Floats | None) -> PenalizedProblem:
        space = max((space for space, _ in self._spaces(given)), key=lambda space: space.size)
        return PenalizedProblem(self.rows, space, self.options)


class CandidateProblem(OpenKnotsProblem):
    """Each curve takes the candidate space on which its criterion gets lowest."""

    def __init__(self, rows: Source, spaces: list[Space], options: PenaltyOptions) -> None:
        super().__init__(rows, options)
        self._candidates = spaces

    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        lowest = np.array([self._lowest(space, given) for space in self._candidates])
        for k, columns in by_value(lowest.argmin(axis=0), lowest.shape[1]):
            yield self._candidates[int(k)], columns

    def _lowest(self, space: Space, given: Floats | None) -> Floats:
        problem = PenalizedProblem(self.rows, space, self.options)
        if given is None:
            _, path = minimize(
                problem.score, problem.scan(), self.batch, self.tolerance, problem.costly
            )
            return np.fmin.reduce(path["score"])
        return problem.score(problem.values_for(given)).score.min(axis=0)


class GrowingProblem(OpenKnotsProblem):
    """Each curve takes the fewest knots that do not limit it.

    One pass summarises the rows on many knots. Halving those again and again gives a ladder of
    systems with no further pass, so a ripple that few knots would take for noise is not missed.
    """

    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        n, m = self.rows.n_rows, self.rows.n_curves
        most = _MOST_WITH_A_SHAPE if self.options.shapes else _MOST_INTERVALS
        most = min(most, max(1 << n.bit_length(), _FEWEST_INTERVALS))
        intervals = min(max(1 << (n // 8).bit_length(), 64), _FIRST_LOOK, most)
        waiting = np.arange(m)
        while waiting.size:
            spaces, enough = self._look(intervals, given, waiting, last=intervals == most)
            settled = enough.any(axis=0)
            for level, columns in by_value(enough.argmax(axis=0)[settled], settled.sum()):
                yield spaces[int(level)], waiting[settled][columns]
            waiting, intervals = waiting[~settled], min(intervals * _NEXT_LOOK, most)

    def _look(
        self, intervals: int, given: Floats | None, columns: Ints, last: bool
    ) -> tuple[list[Space], Flags]:
        """Spaces of up to so many intervals, and whether each is enough for each of some curves."""
        # At a given amount, y has no say.
        ladder = self._ladder(intervals, columns if given is None else columns[:1])
        spaces, finest = [system.space for system in ladder], ladder[-1]
        last |= finest.summary.rank <= finest.space.knots.size + 2  # a knot at each distinct x
        enough = np.ones((len(ladder), columns.size), bool)
        if finest.summary.rank <= finest.free:
            return spaces, enough
        if given is None:
            blocks = finest.blocks(np.arange(columns.size))
            enough = np.hstack(run(partial(_enough_for_data, self.rows, ladder, last), blocks))
        else:
            own = take_columns(given, columns) if given.shape[1] > 1 else given
            enough &= _enough_for_amounts(ladder, own, self.options.by_df)
        enough[-1] |= last
        return spaces, enough

    def _ladder(self, intervals: int, columns: Ints) -> list[System]:
        """Systems on nested knots, from the fewest to those that make so many intervals."""
        halvings = range((intervals // _FEWEST_INTERVALS).bit_length())
        spaces = self.options.knots.nested_spaces(self.rows, [intervals >> k for k in halvings])
        summaries = summaries_on(self.rows.take(columns), spaces[:1])
        for fine, coarse in pairwise(spaces):
            summaries.append(summaries[-1].coarsen(fine.mesh, coarse.mesh))
        pairs = zip(spaces[::-1], summaries[::-1], strict=True)
        return [System(space, self.options.order, summary) for space, summary in pairs]


def _enough_for_amounts(ladder: list[System], given: Floats, by_df: bool) -> Flags:
    """Whether each system comes close to the df of the finest, at the roughest amount given."""
    lams, needed = given.min(axis=0), np.zeros(1)
    if by_df:
        needed, scan = given.max(axis=0), np.r_[0, ladder[-1].scan()]
        lams = scan[np.maximum((ladder[-1].df_at(scan)[:, None] >= needed).sum(axis=0) - 1, 0)]
    df = np.array([system.df_at(lams) for system in ladder])
    enough = df >= np.maximum((1 - _DF_SHORTFALL) * df[-1], needed - 1e-9)
    # A system that is no coarser than the finest cannot show that more knots would add nothing.
    return enough & [[system.space.size < ladder[-1].space.size] for system in ladder]


def _enough_for_data(rows: Source, ladder: list[System], last: bool, columns: Ints) -> Flags:
    """Whether each system has room to spare and scores as the finest does, at the finest's λ."""
    finest, each = ladder[-1].summary.take(columns), np.arange(columns.size)
    n, scan = finest.count, ladder[-1].scan()[::-1]
    df, rss, _ = ladder[-1].statistics(scan, finest)
    chance = misfit_by_chance(rows, finest.misfit(rss[-1], df[-1]))
    scores = gcv(rss, df, n, chance)
    scores[1:][df[1:] > 0.8 * n] = np.inf  # GCV is erratic near interpolation
    exact = (_EXACT * finest.spread + finest.rounding) * finest.mass.sum()
    best = np.maximum(scores, exact).argmin(axis=0)
    # In units of the score, one more useful parameter gains about 1/n.
    allowed = scores[best, each] * (1 + _GAIN_THAT_COUNTS * chance / n)
    resolved = last | (finest.misfit(rss[best, each], df[best]) <= MISFIT_THAT_COUNTS * chance)
    tried, which = np.unique(best, return_inverse=True)
    enough = np.zeros((len(ladder), columns.size), bool)
    for level, system in enumerate(ladder):
        df, rss, _ = system.statistics(scan[tried], system.summary.take(columns))
        score = gcv(rss, df, n, chance)[which, each]
        roomy = df <= _DF_PER_PARAMETER * system.space.size
        enough[level] = (score <= exact) | (resolved & roomy[which] & (score <= allowed))
        if enough.any(axis=0).all():  # only the first that is enough is wanted
            break
    return enough
