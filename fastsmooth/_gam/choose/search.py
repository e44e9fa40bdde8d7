"""The whole choice: fit, look at the residuals, and enlarge each basis that limits its term."""

import math
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.basis.model import Sizes, Terms
from fastsmooth._gam.choose.correlated import Allowance, allow_for, find_noise
from fastsmooth._gam.choose.fitter import Fitter, Start, fit_level
from fastsmooth._gam.choose.quantile import size_index, tuned_start
from fastsmooth._gam.choose.residuals import Pooled, bins_for
from fastsmooth._gam.reduce.design import BlockDesign, Bordered
from fastsmooth._gam.reduce.passes import Predictor, Review, review
from fastsmooth._gam.rows import Rows
from fastsmooth._gam.solve.system import Inverse
from fastsmooth._gam.variables import Formula
from fastsmooth._losses.asymmetric import Quantile
from fastsmooth._losses.families import Family
from fastsmooth._losses.reweighting import NotConverged
from fastsmooth._runtime.blas import one_blas_thread
from fastsmooth._runtime.compile import Floats

_CROWDED = 0.8
"""A basis limits a curve whose df are more than this share of its functions."""
_CROWDED_TENSOR = 0.55
_AMPLE = 40
"""On precise data, REML all but fills any basis. From this k on, the residuals alone decide, if
their bins are well filled."""
_MOST_GROWN = {1: 400, 2: 30, 3: 10}
"""The largest k that growth reaches, by the number of a term's variables."""
_NEARLY = 0.9
"""A k beyond this share of the largest takes it all, which spares a fit."""
_MOST_GROWN_COLUMNS = 1500
_ROWS_PER_FUNCTION = 3
_TUNINGS = 3
_MOST_FOR_ONE_THREAD = 1000
"""Columns. On fewer, the threads of NumPy's BLAS and of SciPy's only get in each other's way."""
_EXACT_FIT = 1e-10
"""The share of the deviance that is left when no larger basis is worth its time."""


class ModelRequest(NamedTuple):
    """What the user asked for, checked."""

    formula: Formula
    family: Family
    select: bool
    correlation: float | None
    has_offset: bool
    quantile: float | None = None


class Stage(NamedTuple):
    """A fit of some blocks, and what its residuals show. `eta` is kept for rows in memory."""

    blocks: list[Block]
    fitter: Fitter
    inverse: Inverse
    gram: Bordered
    df: Floats
    review: Review
    pooled: dict[int, Pooled]
    eta: Floats | None
    likelihood_scale: float
    dispersion: float
    noise: Allowance | None = None

    @property
    def scatter(self) -> float:
        """The dispersion that a term meets, in which each row counts by its weight.

        A shared factor in the rates of counts spreads the large ones most, unlike Pearson's.
        """
        found = self.review
        if self.fitter.family.has_scale or not found.pearson:
            return self.dispersion
        return (
            self.dispersion * found.squares / found.information * self.fitter.n_rows / found.pearson
        )

    @property
    def log_likelihood(self) -> float:
        """At the fit."""
        return self.review.saturated - self.review.deviance / (2 * self.likelihood_scale)


class Search:
    """The fits to some rows."""

    def __init__(self, rows: Rows, request: ModelRequest) -> None:
        self.rows, self.request = rows, request
        low, high = rows.ranges[-1].tolist()
        weight = rows.source.total_weight / rows.source.n_rows
        self._family = request.family.for_data(low, high, rows.mean, weight)
        self._terms = Terms(request.formula, rows)
        self._start: Start | None = None
        self._mean: Stage | None = None
        self.border = self._terms.border
        self._level = self._family.link.predictor(np.array([rows.mean]))
        if request.has_offset:
            self._level[0] = fit_level(rows.subsample, self._family, rows.mean, True)[0]

    def best(self) -> Stage:
        """The fit of the mean; or that of a quantile, which starts from it."""
        sizes = self._terms.first_sizes()
        first = self._terms.blocks(sizes)
        sizes, stage = self._enlarged(sizes, self._stage(first))
        if self.request.quantile is None:
            return stage
        return self._enlarged(sizes, self._quantile(self.request.quantile, stage, first))[1]

    def _quantile(self, tau: float, mean: Stage, first: list[Block]) -> Stage:
        """On the blocks of the mean. The `first` blocks, which are smaller, model the noise."""
        tuning, stage, self._mean = Quantile(tau), mean, mean
        index = size_index(self.rows.subsample, mean.fitter.predictor, first, self.border)
        # Along correlated noise a smooth keeps the mean's df, lest its first fit chase that noise.
        lams = np.where(mean.fitter.free, np.nan, mean.fitter.point.lams)
        for left in reversed(range(_TUNINGS)):
            leverage = min(max(stage.df.sum(), 1) / self.rows.source.n_rows, 1)
            fit = stage.fitter.predictor
            family, near = tuned_start(tuning, self.rows, fit, index, leverage)
            self._start = Start(family, near, lams * family.density)
            self._family, tuning = family, family.tuning
            stage = self._stage(stage.blocks, is_pilot=left > 0)
        return stage

    def _enlarged(self, sizes: Sizes, stage: Stage) -> tuple[Sizes, Stage]:
        """The last fit that its larger bases improved."""
        while (grown := self._grown(sizes, stage)) != sizes:
            try:
                larger = self._stage(self._terms.blocks(grown), smaller=stage.fitter)
            except NotConverged:
                break
            if not self._is_better(larger, stage):
                break
            sizes, stage = grown, larger
        return sizes, stage

    def _fit(self, blocks: Sequence[Block], is_pilot: bool, smaller: Fitter | None) -> Fitter:
        """Many rows start from the fit of a `smaller` basis, or else from a pilot."""
        rows, family = self.rows, self._family
        design = BlockDesign(blocks, self.border)
        level = Predictor(design, self._level, self.request.has_offset)
        fit = partial(Fitter, blocks=blocks, level=level, family=family, select=self.request.select)
        if self._start:
            return fit(rows.source, exact=False, is_pilot=is_pilot, pilot=self._start)
        pilot = None
        if not (rows.are_few or family.is_least_squares):
            with suppress(NotConverged):
                pilot = smaller if smaller and not smaller.is_separated else self._pilot(fit)
        return fit(rows.source, exact=rows.are_few, pilot=pilot)

    def _pilot(self, fit: "partial[Fitter]") -> Fitter | None:
        """A fit to the subsample, unless it would be a worse start than the data themselves."""
        some = self.rows.subsample
        low, high = some.bounds
        if low == high:
            return None
        pilot = fit(some, exact=False, is_pilot=True)
        return None if pilot.is_separated else pilot

    def _stage(
        self, blocks: list[Block], is_pilot: bool = False, smaller: Fitter | None = None
    ) -> Stage:
        is_small = sum(block.size for block in blocks) <= _MOST_FOR_ONE_THREAD
        with one_blas_thread() if is_small else nullcontext():
            fitter = self._fit(blocks, is_pilot, smaller)
            return self._allowing_for_noise(self._reviewed(blocks, fitter))

    def _allowing_for_noise(self, stage: Stage) -> Stage:
        blocks, fitter = stage.blocks, stage.fitter
        if fitter.is_separated and self.request.correlation is None:
            return stage  # the residuals of rows that are fitted exactly say nothing of the noise
        along = find_noise(blocks, fitter, stage.pooled, self.request.correlation)
        if (mean := self._mean) and mean.noise:  # a quantile's scores may hide what y shows
            ratio = stage.dispersion / mean.dispersion
            known = mean.noise.along.items()
            along = {j: own._replace(variance=own.variance * ratio) for j, own in known} | along
        if along:
            noise = allow_for(along, blocks, fitter, stage.pooled, stage.scatter)
            stage = self._reviewed(blocks, fitter)._replace(noise=noise)
        return stage

    def _reviewed(self, blocks: list[Block], fitter: Fitter) -> Stage:
        rows = self.rows
        n, solution = rows.source.n_rows, fitter.point.solution
        if fitter.bound.size:  # binding constraints have moved the coefficients
            solution = fitter.criterion.system.at(fitter.coef, fitter.penalty, solution.inverse)
        scale = fitter.family.scale or (solution.deviance + fitter.criterion.floor) / n
        bins = bins_for(blocks, rows)
        eta = np.empty(n) if isinstance(rows.source, Sample) else None
        task = partial(review, fitter.family, fitter.predictor, scale, bins)
        found = rows.source.reduce(task, *([] if eta is None else [eta]))
        system, penalty = fitter.expected_system(), fitter.penalty
        inverse = solution.inverse if fitter.family.is_canonical else Inverse(system.gram, penalty)
        df = 1 - inverse.diagonal * penalty
        bound = fitter.bound[: inverse.size]  # binding constraints count as fixed
        df[: inverse.size] -= np.sum(bound * (system.gram.dense @ bound), axis=1)
        dispersion = (found.pearson + fitter.criterion.floor) / max(n - df.sum(), 1e-3)
        pooled = {
            own.variable: Pooled.of(own, sums, dispersion)
            for own, sums in zip(bins, found.pooled, strict=True)
        }
        return Stage(
            blocks, fitter, inverse, system.gram, df, found, pooled, eta, scale, dispersion
        )

    def _grown(self, sizes: Sizes, stage: Stage) -> Sizes:
        """The sizes to try next."""
        system = stage.fitter.criterion.system
        if self._family.is_least_squares and stage.review.deviance <= _EXACT_FIT * system.height:
            return sizes
        grown, columns = list(sizes), len(system.gram.dense)
        for b, block in enumerate(stage.blocks):
            if block.splines and (wanted := self._wanted(b, sizes[b], stage)) != sizes[b]:
                more = block.size * (math.prod(wanted) / math.prod(sizes[b]) - 1)
                if columns + more <= _MOST_GROWN_COLUMNS:
                    grown[b], columns = wanted, columns + int(more)
        return grown

    def _wanted(self, b: int, ks: tuple[int, ...], stage: Stage) -> tuple[int, ...]:
        """A smooth's k: more if its df crowd its basis, or the residuals show finer detail."""
        block, layout = stage.blocks[b], stage.fitter.layout
        own = layout.owner == b
        if not own.any() or all(block.term.k):
            return ks
        counts = np.bincount(layout.curve[own])
        share = np.max(np.bincount(layout.curve[own], stage.df[own]) / np.maximum(counts, 1))
        if len(ks) == 1:
            wanted = [2 * ks[0] if share > _CROWDED else ks[0]]
            j, space, _, _ = block.splines[0]
            if j in stage.pooled and block.term.by is None and not space.period:
                noise = stage.noise.along.get(j) if stage.noise else None
                if ks[0] >= _AMPLE and 2 * stage.pooled[j].held.size > stage.pooled[j].bins.size:
                    wanted[0] = ks[0]
                wanted[0] = max(wanted[0], stage.pooled[j].functions_needed(ks[0], noise))
        else:
            wanted = [round(1.5 * k) if share > _CROWDED_TENSOR else k for k in ks]
        by_rows = (self.rows.source.n_rows / _ROWS_PER_FUNCTION) ** (1 / len(ks))
        most = min(_MOST_GROWN[len(ks)], int(by_rows))
        wanted = [
            most if k < new > _NEARLY * most else new for k, new in zip(ks, wanted, strict=True)
        ]
        each = zip(ks, wanted, block.term.k, block.splines, strict=True)
        return tuple(given or max(k, min(new, most, m.distinct)) for k, new, given, m in each)

    def _is_better(self, larger: Stage, smaller: Stage) -> bool:
        """By AIC, with any variance beyond the family's own counted against the added df."""
        variance = max(larger.dispersion, larger.noise.variances.max() if larger.noise else 0)
        excess = max(variance / (larger.dispersion if self._family.has_scale else 1), 1)
        gain = larger.log_likelihood - smaller.log_likelihood
        return gain > excess * (larger.df.sum() - smaller.df.sum())
