"""The knots of a penalized spline, where they are left open: grown, or the best of candidates."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import take_columns
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.choice import search
from fastsmooth._select.criteria import Sums, price_of_df
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problem, by_value, noise_for
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.ladder import Flags, first_enough, hides_detail, looks, rungs_up_to
from fastsmooth._splines.choose.penalized import PenalizedProblem, PenaltyOptions
from fastsmooth._splines.reduce.rows import summaries_on
from fastsmooth._splines.solve.system import System

_MOST_WITH_A_SHAPE = 256
_CURVES_COPIED = 750
_DF_SHORTFALL = 0.01


class _Settled(NamedTuple):
    """Some columns and their space; and their system on it, if finding the space gave that."""

    columns: Ints
    space: Space
    system: System | None = None


class OpenKnots(ABC):
    """Settles each curve's knots, and leaves its λ to a `PenalizedProblem`."""

    def __init__(self, rows: Source, options: PenaltyOptions, noise: Noise | None = None) -> None:
        self.rows, self.options, self._known_noise = rows, options, noise

    @abstractmethod
    def _spaces(self, given: Floats | None) -> Iterator[_Settled]:
        """Each space that some curves settle on."""

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """As `Problems.split`. A shared λ is chosen on the most knots that any curve settles on."""
        m, settled = self.rows.n_curves, self._spaces(given)
        if shared:
            finest = max((own.space for own in settled), key=lambda space: space.size)
            settled = iter([_Settled(np.arange(m), finest)])
        for group, space, system in settled:
            # Only so many curves are copied out of y at a time.
            size = m if group.size == m else _CURVES_COPIED
            for start in range(0, group.size, size):
                own = np.arange(start, min(start + size, group.size))
                on = system.take(own) if system else space
                yield group[own], self._problem(on, group[own], given)

    def _problem(self, on: Space | System, columns: Ints, given: Floats | None) -> PenalizedProblem:
        needed = self.options.rule.is_automatic and (given is None or len(given) > 1)
        noise = self._noise.take(columns) if needed else None
        return PenalizedProblem(self.rows.take(columns), on, self.options, noise)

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

    def _spaces(self, given: Floats | None) -> Iterator[_Settled]:
        lowest = np.array([self._lowest(space, given) for space in self._candidates])
        for k, columns in by_value(lowest.argmin(axis=0), lowest.shape[1]):
            yield _Settled(columns, self._candidates[k])

    def _lowest(self, space: Space, given: Floats | None) -> Floats:
        problem = self._problem(space, np.arange(self.rows.n_curves), None)
        return np.fmin.reduce(search(problem, given).score)


class GrowingKnots(OpenKnots):
    """Each curve takes the fewest knots that do not limit it.

    One pass summarises the rows on many knots. Halving those again and again gives a ladder of
    systems with no further pass, so a ripple that few knots would take for noise is not missed.
    """

    def _spaces(self, given: Floats | None) -> Iterator[_Settled]:
        most = self.options.most_intervals
        most = min(most, _MOST_WITH_A_SHAPE) if self.options.constraints else most
        waiting = np.arange(self.rows.n_curves)
        for intervals, last in looks(self.rows.n_rows, most):
            # At a given amount, y has no say.
            looked_at = waiting if given is None else waiting[:1]
            ladder = self._ladder(intervals, looked_at)
            chosen = self._chosen(ladder, given, waiting, last)
            for rung, own in by_value(chosen, chosen.size):
                if rung >= 0:
                    system = ladder[rung]
                    known = system.take(own) if looked_at.size == waiting.size else None
                    yield _Settled(waiting[own], system.space, known)
            if not (waiting := waiting[chosen < 0]).size:
                return

    def _chosen(
        self, ladder: list[System], given: Floats | None, columns: Ints, last: bool
    ) -> Ints:
        """The first system that is enough for each of some curves, or −1."""
        finest = ladder[-1]
        last |= finest.summary.rank <= finest.space.knots.size + 2  # a knot at each distinct x
        if finest.summary.rank <= finest.free:
            return np.zeros(columns.size, np.int64)
        if given is None:
            noise = self._noise.take(columns)
            price = price_of_df(noise, self.rows.total_weight)
            hidden = hides_detail(noise, self.rows.n_rows / finest.space.size)

            def of_block(own: Ints) -> Ints:
                rungs = [_SystemRung(system, own) for system in ladder]
                return first_enough(rungs, price[own], hidden[own], last)

            return np.hstack(run(of_block, finest.blocks(np.arange(columns.size))))
        own = take_columns(given, columns) if given.shape[1] > 1 else given
        enough = _enough_for_amounts(ladder, own, self.options.by_df)
        enough[-1] |= last
        return np.resize(np.where(enough.any(axis=0), enough.argmax(axis=0), -1), columns.size)

    def _ladder(self, intervals: int, columns: Ints) -> list[System]:
        """Systems on nested knots, from the fewest to those that make so many intervals."""
        spaces = self.options.knots.nested_spaces(self.rows, rungs_up_to(intervals))[::-1]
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


class _SystemRung:
    """The `Rung` of a system's curves."""

    def __init__(self, system: System, columns: Ints) -> None:
        self._system, self._summary = system, system.summary.take(columns)
        self.size = system.space.size

    @property
    def exact(self) -> Floats:
        return self._summary.exact

    @property
    def roughest(self) -> float:
        return float(self._system.scan()[0])

    def scan(self) -> Floats:
        return self._system.scan()[:, None]

    def sums(self, values: Floats) -> Sums:
        # All are on one lattice, so the curves share the sweeps.
        summary, lams = self._summary, np.unique(values[~np.isnan(values)])
        df, rss, _ = self._system.statistics(lams, summary)
        which = np.minimum(lams.searchsorted(values), lams.size - 1)
        squares = rss[which, np.arange(rss.shape[1])] / summary.mass.sum()
        df = np.broadcast_to(df[which], squares.shape)
        return Sums(df, summary.count - df, squares)

    def leaves_detail(self, squares: Floats, df: Floats, price: Floats) -> Flags:
        return self._summary.leaves_detail(squares * self._summary.mass.sum(), df, price)
