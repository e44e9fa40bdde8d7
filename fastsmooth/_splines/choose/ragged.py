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
from fastsmooth._select.criteria import Rule, Sums, price_of_df
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problem, RaggedProblem, by_value, noise_for
from fastsmooth._splines.choose.far import Corners
from fastsmooth._splines.choose.knots import KnotOptions
from fastsmooth._splines.choose.ladder import (
    COSTLY,
    Flags,
    first_enough,
    hides_detail,
    looks,
    rungs_up_to,
)
from fastsmooth._splines.choose.ragged_knots import (
    bulk_of,
    corners_of,
    count_of,
    nested,
    placed,
    with_corners,
)
from fastsmooth._splines.choose.regression import counts_up_to, further_count, usual_count
from fastsmooth._splines.choose.sums import MOST_LOOSENESS, residual_df
from fastsmooth._splines.reduce.summary import exact, leaves_detail, rounding
from fastsmooth._splines.solve.ragged import RaggedKnotModel, ShortCells, ShortCurves, ShortFits
from fastsmooth._splines.solve.system import LARGEST_VARIANCE, LAST_SCANNED, lattice

_FEWEST_LEVELS = 5
_NARROWEST_GAP = 1e-9
"""Of the range of x. Nearer x, and ranges far from 1, are for the ordinary solvers' care."""
_SAFE_ONSET = 1e-14
"""Of the total weight: above this, no knots crowd so that the band loses its digits."""
_SMALLEST_ONSET = 1e-21
"""Of the total weight, within the corners: below this, a scan ends too stiff for B-splines."""
_ROUGHEST_VARIANCE = 1e12
"""Of a coefficient, at the start of a scan. The band's df is off by up to 1e-16 times this."""
_LARGEST_VARIANCE = 1e-6 * LARGEST_VARIANCE
"""Of a coefficient. The ordinary solver must agree, and the terms that it tests are larger."""


def is_default(options: KnotOptions, rule: Rule) -> bool:
    """Whether these are the splines and the rule that the problems here are for."""
    placed = options.knots is None and options.bounds is None and options.placement == "quantile"
    cubic = options.degree == 3 and options.ends in ("polynomial", "linear")
    return placed and cubic and rule.is_automatic


def _usual(rows: Ragged) -> Ints:
    """The curves with enough distinct x, none of which nearly tie."""
    (low, high), firsts, levels = rows.bounds, rows.starts[:-1], rows.levels[1]
    gaps = rows.gaps()
    gaps[gaps == 0] = np.inf
    span, weight = high - low, rows.total_weight
    moderate = (np.minimum(span, weight) > 1e-20) & (np.maximum(span, weight) < 1e20)
    apart = np.minimum.reduceat(gaps, firsts) > _NARROWEST_GAP * span
    return (moderate & apart & (levels[1:] - levels[:-1] >= _FEWEST_LEVELS)).nonzero()[0]


def _sums(curves: ShortCurves, fits: ShortFits) -> Sums:
    rows = curves.rows
    squares = fits.rss / rows.total_weight
    return Sums(fits.df, residual_df(rows.n_rows, fits.df), squares, looseness=fits.looseness)


class _ShortRung:
    """The `Rung` of short curves."""

    def __init__(self, curves: ShortCurves, knots: Floats) -> None:
        self.curves, self.knots = curves, knots

    @cached_property
    def size(self) -> Ints:
        return count_of(self.knots) + 4

    @cached_property
    def exact(self) -> Floats:
        return exact(self.curves.centre, self.curves.spread)

    @cached_property
    def cells(self) -> ShortCells:
        return self.curves.survey(self.knots)

    @property
    def roughest(self) -> Floats:
        return self.scan()[0]

    def scan(self) -> Floats:
        return lattice(LAST_SCANNED, np.minimum(self.cells.onset, 1), 2) * self.curves.unit

    def keeps_digits(self, corners: Corners) -> Flags:
        """Whether the band can score each curve's whole scan."""
        onset, (low, high) = self.cells.onset, self.curves.rows.bounds
        if (sound := onset > _SAFE_ONSET).all():
            return sound
        first, last = bulk_of(*corners)
        share = (np.fmin(last, high) - np.fmax(first, low)) / (high - low)
        lams = np.where(sound, np.nan, self.roughest)[None]
        tame = self.curves.fit(self.knots, lams).variance[0] < _ROUGHEST_VARIANCE
        return sound | (tame & (onset > _SMALLEST_ONSET * share**3))

    def sums(self, values: Floats) -> Sums:
        return _sums(self.curves, self.curves.fit(self.knots, values))

    def leaves_detail(self, squares: Floats, df: Any, price: Floats) -> Flags:
        rows, cells = self.curves.rows, self.cells
        summary = cells.rank, cells.scatter, rows.n_rows, rows.total_weight, self.exact
        return leaves_detail(squares * rows.total_weight, df, price, *summary)


class _KnotProblem(RaggedProblem):
    def __init__(self, curves: ShortCurves, rule: Rule, noise: Noise | None = None) -> None:
        super().__init__(curves.rows, rule, noise)
        self.curves = curves

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return rounding(self.curves.centre, self.curves.spread)

    @property
    def widest_gap(self) -> float:
        return np.inf


class RaggedRegressions:
    """`RegressionProblem` for each curve."""

    def __init__(self, rows: Ragged, rule: Rule) -> None:
        self._rows, self._rule = rows, rule

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """One problem, for the usual curves that determine a cubic."""
        if not (usual := _usual(self._rows)).size:
            return
        problem = _RegressionProblem(ShortCurves(self._rows.take(usual)), self._rule)
        if (sound := problem.determines_a_cubic().nonzero()[0]).size == usual.size:
            yield usual, problem
        elif sound.size:
            yield usual[sound], _RegressionProblem(problem.curves.take(sound), self._rule)


class _RegressionProblem(_KnotProblem):
    tolerance = np.inf

    def __init__(self, curves: ShortCurves, rule: Rule) -> None:
        super().__init__(curves, rule)
        self._corners = corners_of(curves.rows)
        self._straight = np.array([count_of(own) for own in self._corners])
        # Each corner is three knots, of which a straight interval leaves one free.
        self._bound_knots = 2 * self._straight.sum(axis=0)

    def determines_a_cubic(self) -> Flags:
        """Whether each curve can be fitted with the fewest knots."""
        m = self.rows.n_curves
        knots = with_corners(np.empty((m, 0)), *self._corners)
        sound = self.curves.fit(knots, np.zeros((1, m))).variance[0] < _LARGEST_VARIANCE
        starts = self.rows.levels[1]
        return sound & (starts[1:] - starts[:-1] >= 4 + self._straight.sum(axis=0))

    def scan(self) -> Floats:
        n = self.rows.n_rows
        counts = np.array(counts_up_to(int(n.max())))

        def last_up_to(most: Any) -> Ints:
            return counts[counts.searchsorted(most, side="right") - 1]

        reach, waiting = last_up_to(usual_count(n)), np.ones(n.size, bool)
        while waiting.any():
            further = last_up_to(further_count(reach, n))
            waiting &= further > reach
            rung = _ShortRung(self.curves, placed(self.rows, reach * waiting, self._corners))
            fits = self.curves.fit(rung.knots, np.where(waiting, 0, np.nan)[None])
            waiting &= fits.variance[0] < _LARGEST_VARIANCE
            df, squares = rung.size - self._bound_knots, fits.rss[0] / self.rows.total_weight
            seen = rung.leaves_detail(squares, df, self.price)
            waiting &= seen | (hides_detail(self.noise, n / df) & (squares > rung.exact))
            reach = np.where(waiting, further, reach)
        column = counts[counts <= reach.max(), None]
        return np.where(column <= reach, column, np.nan)

    def sums(self, values: Floats) -> Sums:
        """For values that are, in each row, one count or NaN."""
        knots = placed(self.rows, np.fmax.reduce(values, axis=1, keepdims=True), self._corners)
        fits = self.curves.fit_unpenalised(knots, values == values, MOST_LOOSENESS)
        undetermined = ~((fits.variance < _LARGEST_VARIANCE) & (fits.rss < np.inf))
        fits.df[:] = count_of(knots) + 4 - self._bound_knots
        fits.rss[undetermined], fits.looseness[undetermined] = np.inf, 0
        return _sums(self.curves, fits)

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, RaggedKnotModel]]:
        curves, (below, above) = self.curves.take(columns), self._corners
        knots = placed(curves.rows, values, (below[columns], above[columns]))
        lams, straight = np.zeros(columns.size), self._straight[:, columns]
        yield columns, RaggedKnotModel(curves, knots, lams, None, straight)


class RaggedGrowth:
    """`GrowingKnots` for each curve, and then its `PenalizedProblem`."""

    def __init__(self, rows: Ragged, rule: Rule) -> None:
        self._rows, self._rule = rows, rule

    def split(self, given: Floats | None, shared: bool) -> Iterator[tuple[Ints, Problem]]:
        """Problems for the usual curves that settle on few knots, none crowded."""
        usual = _usual(self._rows)
        # The ladder is the same for all numbers of rows that have as many bits.
        for _, own in by_value(np.frexp(self._rows.n_rows[usual])[1], usual.size):
            yield from self._grown(usual[own])

    def _grown(self, columns: Ints) -> Iterator[tuple[Ints, Problem]]:
        curves = ShortCurves(self._rows.take(columns))
        noise, n = noise_for(curves.rows, self._rule, 0.0), int(curves.rows.n_rows[0])
        for intervals, last in looks(n):
            if intervals > COSTLY:
                return
            rows = curves.rows
            corners = corners_of(rows)
            knots = with_corners(nested(rows, rungs_up_to(intervals)), *corners)
            ladder = [_ShortRung(curves, own) for own in knots]
            finest = ladder[-1]
            is_last = last | (finest.cells.rank <= finest.size - 2)  # a knot at each distinct x
            hidden = hides_detail(noise, rows.n_rows / finest.size)
            chosen = first_enough(ladder, price_of_df(noise, rows.total_weight), hidden, is_last)
            sound = finest.keeps_digits(corners)
            for number, own in by_value(np.where(sound, chosen, -1), chosen.size):
                if number >= 0:
                    rung = _ShortRung(curves.take(own), knots[number, own])
                    yield columns[own], _PenalizedProblem(rung, self._rule, noise.take(own))
            if not (waiting := (sound & (chosen < 0)).nonzero()[0]).size:
                return
            columns, curves, noise = columns[waiting], curves.take(waiting), noise.take(waiting)


class _PenalizedProblem(_KnotProblem):
    batch = WIDTH

    def __init__(self, rung: _ShortRung, rule: Rule, noise: Noise) -> None:
        super().__init__(rung.curves, rule, noise)
        self._rung = rung

    def scan(self) -> Floats:
        return self._rung.scan()

    def sums(self, values: Floats) -> Sums:
        return self._rung.sums(values)

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, RaggedKnotModel]]:
        knots = self._rung.knots[columns]
        yield columns, RaggedKnotModel(self.curves.take(columns), knots, values, 2)
