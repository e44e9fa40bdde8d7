"""A quantile's loss, tuned to the residuals of a fit. See docs/internals/losses.md.

It is the loss of one curve. In the place of x stands an *index* of the noise's size, which is
itself an additive model of the residuals.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastsmooth._data.sample import UNIT_WEIGHTS, Sample, sort_sample
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.choose.fitter import Fitter
from fastsmooth._gam.reduce.design import BlockDesign
from fastsmooth._gam.reduce.passes import Predictor, working_sums
from fastsmooth._gam.rows import Rows
from fastsmooth._losses.along import Along, Bins, median
from fastsmooth._losses.asymmetric import Quantile, RoundedCheck
from fastsmooth._losses.curve_loss import Evidence, OfRows
from fastsmooth._losses.families import Gaussian
from fastsmooth._losses.reweighting import NotConverged
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats

_MOST_UNEQUAL = 10.0
"""The ratio of the noise's sizes beyond which quieter rows count for no more."""
_PRICE_OF_DF = 4.0
"""In variances, for the index: twice Akaike's, since its rows are those that tune the loss."""


@dataclass(frozen=True, kw_only=True)
class IndexedCheck(RoundedCheck):
    """A `tuning` along an `index`. Its own fields hold the loss of a typical row."""

    tuning: Quantile
    index: Predictor
    precisions: Along

    def at_rows(self, variables: Floats) -> RoundedCheck:
        tuning, x = self.tuning, self.index(variables)
        width = tuning.width(x)
        density = tuning.density(x) / width
        local = tuning.level(x), width, density, self.variance, self.precisions(x)
        return RoundedCheck("identity", (), 1.0, 1.0, self.tau, *local)

    def state(self) -> State:
        typical = self.tau, self.level, self.width, self.density, self.variance
        return RoundedCheck("identity", (), 1.0, 1.0, *typical).state()


def size_index(
    some: Sample, fit: Predictor, blocks: Sequence[Block], border: int | None
) -> Predictor:
    """A function of the variables that rises with the size of a fit's residuals; or a constant."""
    sizes = np.abs(some.x - fit(some.y)) * (np.sqrt(some.w) if some.w.size else 1)
    # The logarithm tames a heavy tail, and the median keeps it from making one near 0.
    z = np.log(sizes + median(sizes) + 1e-290)
    level = Predictor(BlockDesign(blocks, border), np.array([z.mean()]), has_offset=False)
    if z.min() == z.max():
        return level
    free = [replace(block, term=block.term.unconstrained()) for block in blocks]
    rows = Sample(z, some.y, UNIT_WEIGHTS)
    try:
        fitter = Fitter(rows, free, level, Gaussian("identity"), select=True, exact=True)
    except NotConverged:
        return level
    solution = fitter.point.solution
    df = np.sum(1 - solution.inverse.diagonal * fitter.penalty) - 1
    gain = (fitter.level_deviance - solution.deviance) / fitter.point.scale
    return fitter.predictor if gain > _PRICE_OF_DF * (df + 1) else level


def tuned_start(
    tuning: Quantile, rows: Rows, fit: Predictor, index: Predictor, leverage: float
) -> tuple[IndexedCheck, Predictor]:
    """The loss that suits a fit's residuals, and that fit moved to the quantile."""
    some = rows.subsample
    ranked = sort_sample(Sample(index(some.y), np.column_stack((some.x, fit(some.y))), some.w))
    bins, (y, eta) = Bins(ranked.sample.x, ranked.sample.w), ranked.sample.y.T.copy()

    def add_up(task: OfRows) -> Floats:
        return rows.source.reduce(partial(_at_fit, task, index, fit), in_cache=True)

    tuning = tuning.tuned(Evidence(bins, y, eta, leverage, None if rows.are_few else add_up))
    width = bins.mean(tuning.width(bins.x))
    density = bins.mean(tuning.density(bins.x)) / width
    typical = tuning.tau, bins.mean(tuning.level(bins.x)), width, density
    shift = np.quantile(y - eta, tuning.tau, weights=bins.w, method="inverted_cdf")
    squares = tuning.working(bins.x, y, bins.w, eta + shift).score ** 2 + 1e-200
    precisions = _precisions(tuning, bins.local_mean(squares / bins.mean(squares)), density)
    variance = tuning.variance + 1e-200 * width
    family = IndexedCheck(
        "identity",
        (),
        1.0,
        1.0,
        *typical,
        variance,
        tuning=tuning,
        index=index,
        precisions=precisions,
    )
    coef = fit.coef.copy()
    coef[0] += shift
    return family, fit._replace(coef=coef)


def level_deviance(rows: Rows, family: IndexedCheck, has_offset: bool) -> float:
    """That of the plain quantile of y. Newton's steps would crawl there if the loss is narrow."""
    some = rows.subsample
    y = some.x - some.y[:, -1] if has_offset else some.x
    weights = family.precisions(family.index(some.y)) * (some.w if some.w.size else 1)
    coef = np.quantile(y, [family.tau], weights=weights, method="inverted_cdf")
    level = Predictor(BlockDesign([]), coef, has_offset)
    return rows.source.reduce(partial(working_sums, family, level, None)).deviance


def _precisions(tuning: Quantile, variances: Along, typical_density: float) -> Along:
    """The density of the noise over the variance of the scores, so that one scale suits all rows.

    Every λ serves quiet and noisy rows alike. So those that hardly vary, as in a run of zeros, are
    held back, or they alone would choose it.
    """
    densities = tuning.density.values / tuning.width.values / typical_density
    information = densities**2 / np.maximum(variances.values, 1)
    information = np.minimum(information, _MOST_UNEQUAL**2 * information.min())
    return variances._replace(values=information / densities)


def _at_fit(task: OfRows, index: Predictor, fit: Predictor, chunk: Sample) -> Floats:
    return task(index(chunk.y), chunk.x, chunk.w, fit(chunk.y))
