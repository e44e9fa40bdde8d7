"""What correlated noise changes: the λ of the smooths along it, and the covariance.

The fit stays that of penalized least squares.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.source import Source
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.basis.margins import Margin
from fastsmooth._gam.choose.fitter import Fitter
from fastsmooth._gam.choose.reml import minimise
from fastsmooth._gam.choose.residuals import FEWEST_VALUES, Correlated, Pooled
from fastsmooth._gam.reduce.design import BlockDesign
from fastsmooth._gam.reduce.loops import faded_sums
from fastsmooth._gam.reduce.passes import binned_columns
from fastsmooth._runtime.compile import Floats

_FEWEST_CYCLES = 2


class Allowance(NamedTuple):
    """The noise along each variable where it is correlated, and the variance that each block met.

    `spread` is what doubt about those blocks' λ adds to the covariance, as in `Criterion.spread`.
    """

    along: dict[int, Correlated]
    variances: Floats
    spread: Floats

    @property
    def strongest(self) -> int:
        """The variable of the greatest long-run variance."""
        return max(self.along, key=lambda j: self.along[j].variance)


def find_noise(
    blocks: Sequence[Block], fitter: Fitter, pooled: dict[int, Pooled], given: float | None
) -> dict[int, Correlated]:
    """The correlated noise, by variable. A given correlation is along the first smooth's."""
    if given == 0:
        return {}
    if given is None:
        suspects = [j for j, own in pooled.items() if not own.looks_independent]
    else:
        suspects = [block.splines[0].variable for block in blocks if block.splines][:1]
        if not (suspects and suspects[0] in pooled):
            raise ValueError(
                f"correlation={given} is along the variable of the first smooth in terms, which "
                f"must have at least {FEWEST_VALUES} distinct values; put such a smooth first"
            )
    found = {j: pooled[j].noise(_curve(blocks, fitter, j, pooled[j]), given) for j in suspects}
    return {j: noise for j, noise in found.items() if noise}


def _curve(blocks: Sequence[Block], fitter: Fitter, j: int, pooled: Pooled) -> Floats:
    """The sum of the smooths of one variable alone, which may have taken up some of the noise.

    A season cannot have, since noise does not repeat. Put back, it would pass for noise itself.
    """
    own = [
        b
        for b, block in enumerate(blocks)
        if block.splines and block.variables == [j] and not _season(block.splines[0], pooled)
    ]
    design, coef, _ = fitter.predictor
    part = np.concatenate([np.zeros(1), *(coef[design.slices[b]] for b in own)])
    return BlockDesign([blocks[b] for b in own]).predict(
        np.tile(pooled.centres[:, None], j + 1), part
    )


def _season(margin: Margin, pooled: Pooled) -> float:
    """The radians from one bin to the next of a spline that repeats over the bins; or else 0."""
    cycles = margin.space.period and pooled.bins.width * pooled.bins.size / margin.space.period
    return min(2 * np.pi * cycles / pooled.held.size, np.pi) if cycles >= _FEWEST_CYCLES else 0.0


def allow_for(
    along: dict[int, Correlated],
    blocks: Sequence[Block],
    fitter: Fitter,
    pooled: dict[int, Pooled],
    dispersion: float,
) -> Allowance:
    """Refit, with each smooth along such a variable at REML's λ for the long-run variance.

    A season meets only the noise of its own frequency, which may be far less.
    In a family with no scale, such noise also spreads the rows more, which the other terms meet.
    """
    others = dispersion if dispersion > 1 and not fitter.family.has_scale else 0.0
    variances = np.zeros(len(blocks))
    for b, block in enumerate(blocks):
        met = [
            along[m.variable].spectrum(_season(m, pooled[m.variable]))
            for m in block.splines
            if m.variable in along
        ]
        variances[b] = max(met, default=others)
    of_lams, lams = variances[fitter.layout.lam_owner] * fitter.free, fitter.point.lams.copy()
    spreads = [np.empty((fitter.coef.size, 0))]
    for variance in np.unique(of_lams[of_lams > 0]):
        criterion, own = replace(fitter.criterion, scale=variance, tilt=None), of_lams == variance
        point = minimise(criterion, criterion.at(lams), own, fitter.range.low, fitter.range.high)
        lams = point.lams
        spreads.append(criterion.spread(point, own))
    fitter.hold(of_lams > 0, lams)
    return Allowance(along, variances, np.hstack(spreads))


def score_excess(
    source: Source, blocks: Sequence[Block], fitter: Fitter, pooled: Pooled, noise: Correlated
) -> Floats:
    """The covariance of Xᵀscore, less the dispersion times XᵀWX. It takes a pass.

    Within a bin the rows are independent, and the bins' means follow the model of the noise.
    """
    task = partial(binned_columns, fitter.family, fitter.predictor, blocks, pooled.bins)
    sums = source.reduce(task)[pooled.held] @ fitter.layout.functions / np.sqrt(pooled.w)[:, None]
    one_way = noise.correlation * sums.T @ faded_sums(sums, noise.decay)
    of_a_bin = noise.variance / max(noise.gain, 1)
    return (of_a_bin - pooled.dispersion) * sums.T @ sums + of_a_bin * (one_way + one_way.T)
