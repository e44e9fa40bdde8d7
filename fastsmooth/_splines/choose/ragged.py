"""The automatic choice for short curves on their own rows, with the default cubic splines.

Each `split` leaves out the curves that need more than that, for the ordinary problems to take.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule, Sums, automatic
from fastsmooth._select.problem import Problem, RaggedProblem
from fastsmooth._splines.choose import growth, regression
from fastsmooth._splines.choose.knots import HEAVY_TAIL, KnotOptions, even_shares, rounded_to_rows
from fastsmooth._splines.choose.sums import MOST_LOOSENESS, residual_df
from fastsmooth._splines.reduce.summary import leaves_detail, rounding
from fastsmooth._splines.solve.ragged import RaggedKnotModel, ShortCurves
from fastsmooth._splines.solve.short import DF, LOOSENESS, ONSET, RSS, VARIANCE
from fastsmooth._splines.solve.system import LARGEST_VARIANCE, LAST_SCANNED, lattice

_FEWEST_LEVELS = 5
_NARROWEST_GAP = 1e-9
"""Of the range of x. Nearer x, and ranges far from 1, are for the ordinary solvers' care."""
_SMALLEST_ONSET = 1e-14
"""Of the total weight: below this, the smoothest fits of a scan are too stiff for B-splines."""
_LADDER = 16, 32, 64
"""The intervals of `GrowingKnots`' first look, at fewer than `_MOST_ROWS`."""
_MOST_ROWS = 512


def is_default(options: KnotOptions, rule: Rule) -> bool:
    """Whether these are the splines and the rule that the problems here are for."""
    placed = options.knots is None and options.bounds is None and options.placement == "quantile"
    cubic = options.degree == 3 and options.ends in ("polynomial", "linear")
    return placed and cubic and rule.is_automatic


def _quantiles(rows: Ragged, shares: Floats, on_rows: bool) -> Floats:
    """As `KnotOptions` finds them, with a row for each curve."""
    places = shares * (rows.n_rows[:, None] - 1)
    places = rounded_to_rows(places) if on_rows else places
    ranks = np.array([np.floor(places), np.ceil(places)], np.int64)
    below, above = rows.x[rows.starts[:-1, None] + ranks]
    return below + (above - below) * (places - ranks[0])


def _placed(rows: Ragged, count: int, on_rows: bool) -> Floats:
    """So many knots for each curve, without those that coincide or lie on a bound."""
    knots, (low, high) = _quantiles(rows, even_shares(count), on_rows), rows.bounds
    knots[(np.diff(knots, prepend=low[:, None]) <= 0) | (knots >= high[:, None])] = np.nan
    return np.sort(knots)


def _sizes(knots: Floats) -> Ints:
    return np.count_nonzero(~np.isnan(knots), axis=1) + 4


def _usual(rows: Ragged) -> Ints:
    """The curves with enough distinct x, none of which nearly tie."""
    (low, high), gaps = rows.bounds, np.diff(rows.x, prepend=np.inf)
    gaps[rows.starts[:-1]] = 0
    narrowest = np.minimum.reduceat(np.where(gaps > 0, gaps, np.inf), rows.starts[:-1])
    sizes = np.array([high - low, rows.total_weight])
    moderate = ((sizes > 1e-20) & (sizes < 1e20)).all(axis=0)
    apart = narrowest > _NARROWEST_GAP * (high - low)
    return np.flatnonzero(moderate & apart & (np.diff(rows.levels[1]) >= _FEWEST_LEVELS))


class _KnotProblem(RaggedProblem):
    def __init__(self, rows: Ragged, rule: Rule) -> None:
        super().__init__(rows, rule)
        self.curves = ShortCurves(rows)

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return rounding(self.curves.centre, self.curves.spread)

    @property
    def widest_gap(self) -> float:
        return np.inf

    def sums_of(self, found: Floats) -> Sums:
        """From the fields of `fit_each`."""
        df, squares = found[DF], found[RSS] / self.rows.total_weight
        return Sums(df, residual_df(self.rows.n_rows, df), squares, looseness=found[LOOSENESS])

    def leaves_detail(self, knots: Floats, rss: Floats, df: Any) -> Any:
        """As `Summary.leaves_detail`."""
        (rank, scatter, _), rows = self.curves.survey(knots), self.rows
        summary = rank, scatter, rows.n_rows, rows.total_weight, self.rounding
        return leaves_detail(rss, df, self.price, *summary)

    def curves_of(self, columns: Ints) -> ShortCurves:
        """Some of the curves."""
        is_all = columns.size == self.rows.n_curves
        return self.curves if is_all else ShortCurves(self.rows.take(columns))


class RaggedRegressions:
    """`RegressionProblem` for each curve."""

    def __init__(self, rows: Ragged, rule: Rule) -> None:
        self._rows, self._rule = rows, rule

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """One problem, for the usual curves."""
        if (usual := _usual(self._rows)).size:
            yield usual, _RegressionProblem(self._rows.take(usual), self._rule)


class _RegressionProblem(_KnotProblem):
    tolerance = np.inf

    def _fits(self, count: int, wanted: Any) -> Floats:
        knots = _placed(self.rows, count, on_rows=False)
        found = self.curves.fit(knots, np.where(wanted, 0, np.nan)[None], MOST_LOOSENESS)[:, 0]
        undetermined = ~((found[VARIANCE] < LARGEST_VARIANCE) & (found[RSS] < np.inf))
        found[DF], found[RSS, undetermined], found[LOOSENESS, undetermined] = (
            _sizes(knots),
            np.inf,
            0,
        )
        return found

    def scan(self) -> Floats:
        n = self.rows.n_rows
        counts = np.array(regression.counts_up_to(int(n.max())))

        def last_up_to(most: Any) -> Ints:
            return counts[counts.searchsorted(most, side="right") - 1]

        reach, waiting = last_up_to(regression.usual_count(n)), np.ones(n.size, bool)
        while True:
            further = last_up_to(regression.further_count(reach, n))
            waiting &= further > reach
            if not waiting.any():
                break
            knots = self._knots(np.where(waiting, reach, 0), np.arange(n.size))
            found = self.curves.fit(knots, np.where(waiting, 0, np.nan)[None])[:, 0]
            waiting &= found[VARIANCE] < LARGEST_VARIANCE
            waiting &= self.leaves_detail(knots, found[RSS], _sizes(knots))
            reach = np.where(waiting, further, reach)
        column = counts[counts <= reach.max(), None]
        return np.where(column <= reach, column, np.nan)

    def sums(self, values: Floats) -> Sums:
        each = [self._fits(int(np.fmax.reduce(row)), ~np.isnan(row)) for row in values]
        return self.sums_of(np.stack(each, axis=1))

    def _knots(self, counts: Any, columns: Ints) -> Floats:
        knots = np.full((columns.size, int(counts.max())), np.nan)
        for count in np.unique(counts).astype(np.int64).tolist():
            own = counts == count
            knots[own, :count] = _placed(self.rows.take(columns[own]), count, on_rows=False)
        return knots

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, RaggedKnotModel]]:
        knots, lam = self._knots(values, columns), np.zeros(columns.size)
        yield columns, RaggedKnotModel(self.curves_of(columns), knots, lam, None)


class RaggedGrowth:
    """The first look of `GrowingKnots` for each curve, and then its `PenalizedProblem`."""

    def __init__(self, rows: Ragged, rule: Rule) -> None:
        self._rows, self._rule = rows, rule

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """One problem, for the usual curves that have no heavy tail and settle on that look."""
        rows, columns = self._rows, _usual(self._rows)
        (low, high), n = rows.bounds, rows.n_rows
        # The last share of a tail is rounded to the row at its end, or halfway to the next.
        lower, upper = _quantiles(rows, np.array([1, 15]) / 16, on_rows=True).T
        light = np.maximum(lower - low, high - upper) <= HEAVY_TAIL * (upper - lower)
        if not (columns := columns[(light & (n < _MOST_ROWS))[columns]]).size:
            return
        knots, settled = _PenalizedProblem(rows.take(columns), self._rule).fewest_knots()
        if (columns := columns[settled]).size:
            yield columns, _PenalizedProblem(rows.take(columns), self._rule, knots[settled])


class _PenalizedProblem(_KnotProblem):
    batch = WIDTH

    def __init__(self, rows: Ragged, rule: Rule, knots: Floats | None = None) -> None:
        super().__init__(rows, rule)
        low, high = rows.bounds
        self._unit = rows.total_weight * (high - low) ** 3
        # The finest rung is the first with more intervals than there are rows, if any has.
        self._finest = np.searchsorted(_LADDER[:-1], rows.n_rows, side="right")
        self._knots = self._on_rungs(self._finest) if knots is None else knots

    @cached_property
    def _rungs(self) -> Floats:
        ladder = _LADDER[: self._finest.max() + 1]
        rungs = np.full((len(ladder), self.rows.n_curves, ladder[-1] - 1), np.nan)
        for rung, intervals in zip(rungs, ladder, strict=True):
            rung[:, : intervals - 1] = _placed(self.rows, intervals - 1, on_rows=True)
        return rungs

    def _on_rungs(self, rungs: Ints) -> Floats:
        return self._rungs[rungs, np.arange(rungs.size)]

    @cached_property
    def _onset(self) -> Floats:
        return np.minimum(self.curves.survey(self._knots)[ONSET] / self._unit, 1)

    def scan(self) -> Floats:
        return lattice(LAST_SCANNED, np.maximum(self._onset, _SMALLEST_ONSET), 2) * self._unit

    def sums(self, values: Floats) -> Sums:
        return self.sums_of(self.curves.fit(self._knots, values))

    def fewest_knots(self) -> tuple[Floats, Any]:
        """Each curve's knots, as `growth` takes them from the finest; and whether it is settled."""
        rows, each, scan = self.rows, np.arange(self.rows.n_curves), self.scan()
        fits, exact = self.sums(scan), growth.EXACT * self.curves.spread + self.rounding
        scores = automatic(fits, self.price)
        floored = np.where(np.isnan(scan + scores), np.inf, np.maximum(scores, exact))
        best = len(scan) - 1 - floored[::-1].argmin(axis=0), each  # of equals, the smoothest
        rank = self.curves.survey(self._knots)[0]
        last = (rows.n_rows < _LADDER[-1]) | (rank <= _sizes(self._knots) - 2)
        rss = fits.squares[best] * rows.total_weight
        resolved = last | ~self.leaves_detail(self._knots, rss, fits.df[best])
        chosen = np.full(each.size, -1)
        for rung, knots in enumerate(self._rungs):
            wanted = (chosen < 0) & (rung <= self._finest)
            own = self.sums_of(
                self.curves.fit(knots, np.where(wanted, [scan[best], scan[0]], np.nan))
            )
            score, unpenalised = automatic(own, self.price)
            found = score, unpenalised, own.df[0], _sizes(knots)
            enough = growth.is_enough(*found, scores[best], self.price, exact, resolved)
            chosen[wanted & (enough | (last & (rung == self._finest)))] = rung
        return self._on_rungs(chosen), (chosen >= 0) & (self._onset > _SMALLEST_ONSET)

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, RaggedKnotModel]]:
        yield columns, RaggedKnotModel(self.curves_of(columns), self._knots[columns], values, 2)
