"""Choosing λ: where to look, and what each value scores."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked
from fastsmooth._results.model import Model, Problem, SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.invert import invert_df
from fastsmooth._select.search import Scores
from fastsmooth._smoothing.reduce.chunks import ChunkedKnots
from fastsmooth._smoothing.reduce.knots import (
    FEW_KNOTS,
    FIRST_CURVE,
    Knots,
    Panel,
    Units,
    knot_scales,
    y_size,
)
from fastsmooth._smoothing.solve import two_filter
from fastsmooth._smoothing.solve.chunks import ChunkedSmoothingModel, Joined
from fastsmooth._smoothing.solve.model import SmoothingModel
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM, Sums

CRITERIA = ("loocv", "gcv", "reml")

_VERY_FEW_KNOTS = 300
_WIDE_GAP = -4.5
"""log₁₀ of the scale w·h³ of a gap that is 3% of the range of x."""

# The scan's steps, in decades of λ. A wave is damped over two decades, so a mean over many rows has
# no narrower dip. A few rows can make one, where there are few or some stand far apart.
_STEP_FOR_FEW_ROWS = 0.4
_STEP = 1.0
_STEP_FOR_MANY_KNOTS = 1.125


class LamProblem(Problem):
    """The choice of λ, wherever the rows are. Subclasses run the filters, in the solvers' units."""

    tolerance = 0.002

    criterion: str
    by_df: bool
    units: Units
    n_rows: int
    n_knots: int

    @property
    def batch(self) -> int:  # type: ignore[override]
        """With few knots a round costs more than its values, so the rounds are larger."""
        return 8 if self.n_knots <= FEW_KNOTS else 4

    @abstractmethod
    def sums(self, lam: Floats) -> Sums:
        """The sums, each (k, m), for λ of shape (k, 1) or (k, m)."""

    @abstractmethod
    def likelihood(self, lam: Floats) -> Floats:
        """`two_filter.likelihood`, of shape (2, k, m), with the scatter within ties."""

    @abstractmethod
    def knot_scales(self) -> Floats:
        """`knot_scales` of all the data."""

    @abstractmethod
    def y_size(self) -> Floats:
        """`y_size` of all the data."""

    def df_at(self, lam: Floats) -> Floats:
        """The degrees of freedom for a sequence of λ."""
        return self.sums(lam[:, None]).df[:, 0]

    @cached_property
    def _scan(self) -> Floats:
        if self.n_knots < 3:
            return np.array([np.inf])
        # Everything here is log₁₀ λ. Above `top` the fit is nearly the line, and below `lowest` it
        # interpolates. From `busy` to `top`, df changes fast and the steps are even.
        scales = np.log10(np.maximum(self.knot_scales(), SMALLEST_LAM * 1e10))
        top = math.log10(self.n_rows)
        lowest = float(scales[0]) - 6
        if self.n_knots > FEW_KNOTS:
            step = _STEP_FOR_MANY_KNOTS
            busy = float(scales[scales.size // 20])
        else:
            few_rows_matter = self.n_knots <= _VERY_FEW_KNOTS or scales[-1] > _WIDE_GAP
            step = _STEP_FOR_FEW_ROWS if few_rows_matter else _STEP
            busy = lowest + 5
        count = math.ceil((top - busy) / step) + 1
        bottom = top - step * (count - 1)
        even = [bottom + step * k for k in range(count)]
        above = [top + 1, top + 4, math.inf]

        # Growing steps lead down to `lowest`: at least two, and enough to fill the last batch.
        others = 1 + len(even) + len(above)
        steps = 2 + -(others + 2) % self.batch
        growth = (max(bottom - lowest, step * steps) / step) ** (1 / steps)
        below = [bottom - step * (k - 1 + growth**k) for k in range(steps, 0, -1)]
        far_below = max(below[0] - 24, math.log10(SMALLEST_LAM))  # for ties with little noise
        return 10.0 ** np.array([far_below, *below, *even, *above])

    def scan(self) -> Floats:
        return self._scan * self.units.lam

    def score(self, values: Floats) -> Scores:
        lam = self.units.scaled(values)
        sums, n = self.sums(lam), self.n_rows
        if self.criterion == "loocv":
            scores = sums.loocv(n)
        elif self.criterion == "gcv" or self.n_knots < 3:
            scores = sums.gcv(n)
        else:
            squares, log_det = self.likelihood(lam)
            scores = squares / n * np.exp((log_det - self._line_log_det) / (n - 2))
        return Scores(np.maximum(scores, self._rounding), sums.df)

    @cached_property
    def _line_log_det(self) -> float:
        return self.likelihood(np.array([[np.inf]]))[1, 0, 0]

    @cached_property
    def _rounding(self) -> Floats:
        """Scores below this are rounding error. They tie, so the smoothest such fit is taken."""
        return (2e-15 * self.y_size()) ** 2

    def values_for(self, given: Floats) -> Floats:
        if not self.by_df:
            return given
        low, high = min(2, self.n_knots), self.n_knots
        if given.min() < low or given.max() > high:
            wrong = given[(given < low) | (given > high)][0]
            raise ValueError(
                f"df must be from {low} to {high}, the number of distinct x; got {wrong:g}"
            )
        lam = np.where(given == low, np.inf, 0.0)
        between = (given > low) & (given < high)
        if between.any():
            scan = self._scan[:-1]
            beyond = np.r_[SMALLEST_LAM, scan[0] * 1e-4, scan[0] * 1e-8, scan[-1] * 1e4, 1e30]
            lam[between] = invert_df(self.df_at, np.r_[scan[::2], beyond], given[between])
        return lam * self.units.lam


class SampleProblem(LamProblem):
    """The choice of λ for a sample in memory."""

    def __init__(self, sample: Sample, criterion: str, solver: str, by_df: bool) -> None:
        self.knots = Knots(sample)
        self.criterion, self.solver, self.by_df = criterion, solver, by_df
        self.units, self.n_rows, self.n_knots = self.knots.units, sample.x.size, self.knots.x.size

    def _by_panel(self, task: Callable[[Panel, Floats], Any], lam: Floats) -> Any:
        """Join a task's results for each panel along their last axis."""
        knots = self.knots
        m = knots.sample.y.shape[1]
        if m == 1:
            return task(knots.panel(FIRST_CURVE), lam)
        asked = np.flatnonzero(np.broadcast_to(~np.isnan(lam).all(axis=0), m))
        each = run(
            lambda columns: task(
                knots.panel(columns), lam[:, columns] if lam.shape[1] > 1 else lam
            ),
            knots.blocks(asked),
            parallel=knots.sample.y.size > 1 << 12,
        )
        results = np.full((len(each[0]), len(lam), m), np.nan)
        results[..., asked] = np.concatenate(each, axis=-1)
        return results

    def sums(self, lam: Floats) -> Sums:
        return Sums(*self._by_panel(lambda p, own: two_filter.solve(self.knots, p, own)[0], lam))

    def likelihood(self, lam: Floats) -> Floats:
        knots = self.knots

        def of(panel: Panel, own: Floats) -> Floats:
            qs = two_filter.to_jobs(own, panel.centre.size)
            side = two_filter.Side(two_filter.flat_start(len(qs)), knots.x[0])
            parts = two_filter.likelihood(*two_filter.filter_through(knots, panel.y, qs, side))
            parts = two_filter.from_jobs(parts, len(own), panel.centre.size)
            parts[0] += knots.scatter(panel)
            return parts

        return self._by_panel(of, lam)

    def df_at(self, lam: Floats) -> Floats:
        return two_filter.solve(self.knots, self.knots.panel(FIRST_CURVE), lam[:, None])[0].df[:, 0]

    def knot_scales(self) -> Floats:
        return knot_scales(self.knots)

    def y_size(self) -> Floats:
        return y_size(self.knots.sample)

    def solve(self, values: Floats) -> Iterator[tuple[Ints, Model]]:
        yield (
            np.arange(self.knots.sample.y.shape[1]),
            SmoothingModel(self.knots, values, self.solver),
        )


class ChunkedProblem(LamProblem):
    """The choice of λ for chunks that are in order."""

    def __init__(self, source: Chunked, criterion: str, by_df: bool) -> None:
        self.knots = ChunkedKnots(source)
        self.criterion, self.by_df = criterion, by_df
        self.units, self.n_rows, self.n_knots = self.knots.units, source.n_rows, self.knots.count
        self._latest: Joined | None = None

    def _joined(self, lam: Floats) -> Joined:
        """Joining takes a pass, and REML asks for the sums and the likelihood at the same λ."""
        if self._latest is None or not np.array_equal(self._latest.lam, lam, equal_nan=True):
            self._latest = Joined(self.knots, lam)
        return self._latest

    def sums(self, lam: Floats) -> Sums:
        return self._joined(lam).sums()

    def likelihood(self, lam: Floats) -> Floats:
        return self._joined(lam).likelihood()

    def knot_scales(self) -> Floats:
        return self.knots.scales

    def y_size(self) -> Floats:
        return self.knots.y_size

    def solve(self, values: Floats) -> Iterator[tuple[Ints, SourceModel]]:
        yield np.arange(self.knots.source.n_curves), ChunkedSmoothingModel(self.knots, values)
