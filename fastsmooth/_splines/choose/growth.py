"""The knots of a penalized spline, where they are left open: grown, or the best of candidates."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import take_columns
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.choice import search
from fastsmooth._select.criteria import Sums, automatic, price_of_df
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problem, by_value, noise_for
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.penalized import PenalizedProblem, PenaltyOptions
from fastsmooth._splines.reduce.rows import summaries_on
from fastsmooth._splines.solve.system import System

_FEWEST_INTERVALS = 16
_MOST_WITH_A_SHAPE = 256
_FIRST_LOOK = 1024
"""The most intervals in the first pass. Each further pass has `_NEXT_LOOK` times as many."""
_NEXT_LOOK = 8
_CURVES_COPIED = 1500
_DF_PER_PARAMETER = 0.4
"""A fit that uses more than this share of its parameters is limited by its knots."""
_DF_SHORTFALL = 0.01
_GAIN_THAT_COUNTS = 2.0
"""In degrees of freedom's worth of noise: more knots must lower the score by more than this."""
EXACT = 1e-20
"""A mean squared error this small beside the spread of y needs no more knots."""

Flags = NDArray[np.bool_]


class OpenKnots(ABC):
    """Settles each curve's knots, and leaves its λ to a `PenalizedProblem`."""

    def __init__(self, rows: Source, options: PenaltyOptions, noise: Noise | None = None) -> None:
        self.rows, self.options, self._known_noise = rows, options, noise

    @abstractmethod
    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        """Each space that some curves settle on, with their columns."""

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """As `Problems.split`. A shared λ is chosen on the most knots that any curve settles on."""
        m, spaces = self.rows.n_curves, self._spaces(given)
        if shared:
            finest = max((space for space, _ in spaces), key=lambda space: space.size)
            spaces = iter([(finest, np.arange(m))])
        for space, group in spaces:
            # Only so many curves are copied out of y at a time.
            parts = 1 if group.size == m else -(-group.size // _CURVES_COPIED)
            for columns in np.array_split(group, parts):
                yield columns, self._problem(space, columns, given)

    def _problem(self, space: Space, columns: Ints, given: Floats | None) -> PenalizedProblem:
        needed = self.options.rule.is_automatic and (given is None or len(given) > 1)
        noise = self._noise.take(columns) if needed else None
        return PenalizedProblem(self.rows.take(columns), space, self.options, noise)

    @cached_property
    def _noise(self) -> Noise:
        return self._known_noise or noise_for(
            self.rows, self.options.rule, self.options.knots.period
        )


class CandidateKnots(OpenKnots):
    """Each curve takes the candidate space on which its criterion gets lowest."""

    def __init__(
        self, rows: Source, spaces: list[Space], options: PenaltyOptions, noise: Noise | None = None
    ) -> None:
        super().__init__(rows, options, noise)
        self._candidates = spaces

    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        lowest = np.array([self._lowest(space, given) for space in self._candidates])
        for k, columns in by_value(lowest.argmin(axis=0), lowest.shape[1]):
            yield self._candidates[int(k)], columns

    def _lowest(self, space: Space, given: Floats | None) -> Floats:
        problem = self._problem(space, np.arange(self.rows.n_curves), None)
        return np.fmin.reduce(search(problem, given).score)


class GrowingKnots(OpenKnots):
    """Each curve takes the fewest knots that do not limit it.

    One pass summarises the rows on many knots. Halving those again and again gives a ladder of
    systems with no further pass, so a ripple that few knots would take for noise is not missed.
    """

    def _spaces(self, given: Floats | None) -> Iterator[tuple[Space, Ints]]:
        n, m = self.rows.n_rows, self.rows.n_curves
        most = self.options.most_intervals
        most = min(most, _MOST_WITH_A_SHAPE) if self.options.constraints else most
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
            price = price_of_df(self._noise.take(columns), self.rows.total_weight)
            task = partial(_enough_for_data, ladder, last, price)
            enough = np.hstack(run(task, blocks))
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


def _enough_for_data(ladder: list[System], last: bool, prices: Floats, columns: Ints) -> Flags:
    """Whether each system has room to spare and scores as the finest does, at the finest's λ."""
    finest, price, each = ladder[-1].summary.take(columns), prices[columns], np.arange(columns.size)
    weight, scan = finest.mass.sum(), ladder[-1].scan()[::-1]

    def sums(system: System, lams: Floats) -> Sums:
        df, rss, _ = system.statistics(lams, system.summary.take(columns))
        return Sums(df[:, None], finest.count - df[:, None], rss / weight)

    fits = sums(ladder[-1], scan)
    scores, exact = automatic(fits, price), EXACT * finest.spread + finest.rounding
    best = np.maximum(scores, exact).argmin(axis=0)
    lowest = scores[best, each]
    resolved = last | ~finest.leaves_detail(
        fits.squares[best, each] * weight, fits.df[best, 0], price
    )
    tried, which = np.unique(best, return_inverse=True)
    enough = np.zeros((len(ladder), columns.size), bool)
    for level, system in enumerate(ladder):
        fits = sums(system, scan[np.append(tried, -1)])
        scores = automatic(fits, price)
        found = scores[which, each], scores[-1], fits.df[which, 0], system.space.size
        enough[level] = is_enough(*found, lowest, price, exact, resolved)
        if enough.any(axis=0).all():  # only the first that is enough is wanted
            break
    return enough


def is_enough(
    score: Floats,
    unpenalised: Floats,
    df: Floats,
    size: Any,
    lowest: Floats,
    price: Floats,
    exact: Floats,
    resolved: Flags,
) -> Flags:
    """Whether a space of some size has room to spare, and scores about the finest's `lowest`."""
    roomy = (df <= _DF_PER_PARAMETER * size) & (score <= unpenalised)
    return (score <= exact) | (resolved & roomy & (score <= lowest + _GAIN_THAT_COUNTS * price))
