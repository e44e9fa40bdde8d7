"""Choosing λ: where to look, and what each value scores."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked
from fastsmooth._results.model import Model, SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.invert import invert_df
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problem
from fastsmooth._smoothing.choose.scan import brackets, scans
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
from fastsmooth._smoothing.solve.chunks import ChunkedSmoothingModel, Joined, sums_apart
from fastsmooth._smoothing.solve.model import SmoothingModel
from fastsmooth._smoothing.solve.solution import Totals

ROUNDING = 2e-15
"""Of the size of y: an error that rounding alone may cause."""

_DF_A_CHUNK = 200
"""A cut between chunks adds about 1 to the df, which is then under 1%."""


class LamProblem(Problem):
    """The choice of λ, wherever the rows are. Subclasses run the filters, in the solvers' units."""

    by_df: bool
    units: Units
    n_knots: int

    @property
    def batch(self) -> int:  # type: ignore[override]
        """With few knots a round costs more than its values, so the rounds are larger."""
        return 8 if self.n_knots <= FEW_KNOTS else 4

    @abstractmethod
    def totals(self, lam: Floats) -> Totals:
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

    @property
    def on_rows(self) -> Callable[[Sample], Problem] | None:
        if self.n_knots < FEW_KNOTS:
            return None
        return partial(SampleProblem, rule=self.rule, solver="auto", by_df=False)

    def df_at(self, lam: Floats) -> Floats:
        """The degrees of freedom for a sequence of λ."""
        return self.totals(lam[:, None]).df[:, 0]

    @cached_property
    def _scan(self) -> Floats:
        scales, automatic = self.knot_scales().copy(), self.rule.is_automatic and not self.by_df
        counts = np.array([0, scales.size, self.n_knots, self.rows.n_rows])
        return scans(scales, counts[:2], counts[2:3], counts[3:], automatic, self.batch)

    def scan(self) -> Floats:
        return self._scan * self.units.lam

    def sums(self, values: Floats) -> Sums:
        lam, n = self.units.scaled(values), self.rows.n_rows
        sums = self.totals(lam).means(n)
        if self.rule.criterion != "reml":
            return sums
        if self.n_knots < 3:  # nothing is penalised
            return sums._replace(penalized=sums.squares, log_det=0.0)
        squares, log_det = self.likelihood(lam)
        return sums._replace(
            penalized=squares / n, log_det=(log_det - self._line_log_det) / (n - 2)
        )

    @cached_property
    def _line_log_det(self) -> float:
        return self.likelihood(np.array([[np.inf]]))[1, 0, 0]

    @cached_property
    def rounding(self) -> Floats:  # type: ignore[override]
        return (ROUNDING * self.y_size()) ** 2

    def within_reach(self, given: Floats) -> Floats:
        return np.minimum(given, self.n_knots) if self.by_df else given

    @property
    def brackets(self) -> Floats:
        """Increasing, finite λ in the solvers' units, from interpolation to the line."""
        around = brackets(self._scan)
        return around[~np.isnan(around)]

    def values_for(self, given: Floats) -> Floats:
        if not self.by_df:
            return given
        low, high = min(2, self.n_knots), self.n_knots
        check_df(given, high)
        lam = np.where(given == low, np.inf, 0.0)
        between = (given > low) & (given < high)
        if between.any():
            lam[between] = invert_df(self.df_at, self.brackets, given[between])
        return lam * self.units.lam


def check_df(df: Floats, n_knots: int) -> None:
    """Refuse degrees of freedom that so many knots cannot give."""
    low = min(2, n_knots)
    if df.min() < low or df.max() > n_knots:
        wrong = df[(df < low) | (df > n_knots)][0]
        raise ValueError(
            f"df must be from {low} to {n_knots}, the number of distinct x; got {wrong:g}"
        )


class SampleProblem(LamProblem):
    """The choice of λ for a sample in memory."""

    def __init__(
        self, sample: Sample, rule: Rule, solver: str, by_df: bool, noise: Noise | None = None
    ) -> None:
        super().__init__(sample, rule, noise=noise)
        self.knots = Knots(sample)
        self.solver, self.by_df = solver, by_df
        self.units, self.n_knots = self.knots.units, self.knots.x.size
        self._looked_at: SmoothingModel | None = None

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

    def totals(self, lam: Floats) -> Totals:
        if self.rows.n_curves == 1:
            return two_filter.solve(self.knots, self.knots.panel(FIRST_CURVE), lam)[0]
        return Totals(*self._by_panel(lambda p, own: two_filter.solve(self.knots, p, own)[0], lam))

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

    @property
    def widest_gap(self) -> float:
        x = self.knots.x
        gaps = x[1:] - x[:-1]
        return gaps.item(gaps.argmax()) if gaps.size else 0.0

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, Model]]:
        model, seen = SmoothingModel(self._knots_of(columns), values, self.solver), self._looked_at
        is_seen = seen and (seen.solver, seen.lam.tolist()) == (model.solver, values.tolist())
        yield columns, seen if seen and is_seen else model

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        # The solver that was asked for may refuse a candidate that is only being looked at.
        model = SmoothingModel(self._knots_of(columns), values, "two-filter")
        if self.rows.n_curves == 1:  # it is mostly the one that is chosen
            self._looked_at = model
        return model.evaluate(x, 0)

    def _knots_of(self, columns: Ints) -> Knots:
        sample = self.knots.sample
        return Knots(sample.take(columns)) if columns.size < sample.n_curves else self.knots


class ChunkedProblem(LamProblem):
    """The choice of λ for chunks that are in order."""

    def __init__(self, source: Chunked, rule: Rule, by_df: bool) -> None:
        super().__init__(source, rule)
        self.knots = ChunkedKnots(source)
        self.units, self.n_knots, self.by_df = self.knots.units, self.knots.count, by_df
        self._latest: Joined | None = None
        self._chunks_apart = False

    @property
    def widest_gap(self) -> float:
        return self.knots.widest_gap

    def on_stretches(self, rough: Floats) -> Problem:
        """Each chunk as a spline of its own, if so rough a fit is barely moved by the cuts."""
        apart = copy.copy(self)
        apart._chunks_apart = True
        tried = apart.score(rough[np.linspace(0, len(rough) - 1, self.batch).astype(int)])
        best_df = np.take_along_axis(tried.df, tried.score.argmin(axis=0)[None], axis=0)
        return apart if best_df.min() > _DF_A_CHUNK * len(self.knots.entries) else self

    def _joined(self, lam: Floats) -> Joined:
        """Joining takes a pass, and REML asks for the sums and the likelihood at the same λ."""
        if self._latest is None or not np.array_equal(self._latest.lam, lam, equal_nan=True):
            self._latest = Joined(self.knots, lam)
        return self._latest

    def totals(self, lam: Floats) -> Totals:
        return sums_apart(self.knots, lam) if self._chunks_apart else self._joined(lam).sums()

    def likelihood(self, lam: Floats) -> Floats:
        return self._joined(lam).likelihood()

    def knot_scales(self) -> Floats:
        return self.knots.scales

    def y_size(self) -> Floats:
        return self.knots.y_size

    def solve(self, values: Floats, columns: Ints) -> Iterator[tuple[Ints, SourceModel]]:
        source = self.knots.source
        knots = ChunkedKnots(source.take(columns)) if columns.size < source.n_curves else self.knots
        yield columns, ChunkedSmoothingModel(knots, values)
