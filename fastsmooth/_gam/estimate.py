"""What a fit knows once the rows are gone, as plain arrays, and what follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.choose.correlated import Allowance, score_excess
from fastsmooth._gam.choose.fitter import fit_level
from fastsmooth._gam.choose.quantile import IndexedCheck, level_deviance
from fastsmooth._gam.choose.search import Search, Stage
from fastsmooth._gam.reduce.design import BlockDesign, Bordered
from fastsmooth._gam.solve.layout import Layout
from fastsmooth._gam.solve.significance import (
    penalized_test,
    smooth_test,
    tail_probability,
    wald_test,
)
from fastsmooth._gam.variables import Variable
from fastsmooth._losses.families import Family, family_from_state
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints

_QUANTILES = np.linspace(0, 1, 101)
GRID = 24
"""The cells along each side of a surface, of which the fit remembers whether they hold rows."""


class FitStatistics(NamedTuple):
    """The numbers that describe a whole fit. `freedom` is the scale's, infinite if that is known.

    Where the noise is correlated along a column, its long-run variance is `inflation` times the
    scale.
    """

    rows: int
    scale: float
    freedom: float
    deviance: float
    null_deviance: float
    aic: float
    reml: float
    correlation: float
    correlated_along: str | None
    inflation: float
    separated: bool

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that is gone; 1 for a constant y."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else 1.0


@dataclass(frozen=True, eq=False)
class Estimate:
    """Arrays over the columns are in the order of `layout`.

    `cov` is the posterior covariance, and RRᵀ for R = `spread` is what doubt about λ adds to it.
    `plain` is its dense block if the noise were independent. `own` is the part of the border's
    variances that the other columns do not share. `gram` is XᵀWX and `penalty` the diagonal of S,
    both over the scale. `ranks` has each column's diagonal entry of 2F − F², where those of F are
    `df`. `quantiles` and `occupied` describe the data, for pictures.
    """

    variables: list[Variable]
    blocks: list[Block]
    border: int | None
    family: Family
    layout: Layout
    totals: FitStatistics
    coef: Floats
    lams: Floats
    cov: Bordered
    plain: Floats
    own: Floats
    spread: Floats
    gram: Bordered
    penalty: Floats
    df: Floats
    ranks: Floats
    quantiles: Floats
    occupied: dict[int, Any]

    def state(self) -> State:
        """Plain data for a pickle."""
        return vars(self) | {
            "variables": [(name, tuple(axis), levels) for name, axis, levels in self.variables],
            "blocks": [block.state() for block in self.blocks],
            "family": self.family.state(),
            "layout": dict(vars(self.layout)),
            "totals": self.totals._asdict(),
            "cov": tuple(self.cov),
            "gram": tuple(self.gram),
        }

    @classmethod
    def from_state(cls, state: State) -> "Estimate":
        """The reverse of `state`."""
        built: State = {
            "variables": [
                Variable(name, Axis(*axis), own) for name, axis, own in state["variables"]
            ],
            "blocks": list(map(Block.from_state, state["blocks"])),
            "family": family_from_state(state["family"]),
            "layout": Layout(**state["layout"]),
            "totals": FitStatistics(**state["totals"]),
            "cov": Bordered(*state["cov"]),
            "gram": Bordered(*state["gram"]),
        }
        return cls(**state | built)

    def columns_of(self, b: int) -> Ints:
        """The model's columns that a block has."""
        return np.flatnonzero(self.layout.owner == b)

    def p_value(self, b: int, columns: Ints) -> float:
        """Of the hypothesis that some columns of a block are 0. It is 1 if there are none."""
        coef, freedom = self.coef[columns], self.totals.freedom
        if not columns.size or self.df[columns].sum() < 1e-12:
            return 1.0
        if b == self.border:
            return self._border_p_value(coef)
        square, flat = np.ix_(columns, columns), self.layout.flat[columns]
        cov = self.cov.dense[square]
        if flat.all():
            return wald_test(coef, cov, freedom)
        if flat.any():
            rank = self.ranks[columns].sum()
            return smooth_test(coef, cov, self.gram.dense[square], rank, freedom)
        # Other random effects stay random: only the penalties of the rest leave the covariance.
        is_random = np.array([*(block.term.kind == "re" for block in self.blocks), False])
        size = len(self.cov.dense)
        fixed = (~is_random[self.layout.owner] | (self.layout.owner == b))[:size]
        rows = self.plain[columns]
        null_cov = cov - rows * (fixed * self.penalty[:size]) @ rows.T
        return penalized_test(coef, cov, null_cov, freedom)

    def _border_p_value(self, coef: Floats) -> float:
        """As `penalized_test`, with the levels' own shares of their df for its eigenvalues."""
        size = len(self.cov.dense)
        others = self.gram.dense + np.diag(self.penalty[:size])
        shared = coef @ self.gram.cross
        statistic = coef @ (coef / self.own) - shared @ np.linalg.solve(others, shared)
        return tail_probability(float(statistic), self.df[size:], self.totals.freedom)


class Effect:
    """The sum of some terms, with or without the intercept, at rows of the variables' matrix.

    A lone number is fitted about its mean. Unless `centred`, that shift counts as the intercept's.
    """

    def __init__(
        self, estimate: Estimate, chosen: Sequence[int], intercept: bool, centred: bool = False
    ) -> None:
        self._estimate = estimate
        self._has_border = estimate.border in chosen
        border = chosen.index(estimate.border) if estimate.border in chosen else None
        self.design = BlockDesign([estimate.blocks[b] for b in chosen], border)
        functions, start = estimate.layout.functions, 1
        parts = [functions[:1] * intercept]
        for b, block in enumerate(estimate.blocks):
            if b != estimate.border:
                own, start = functions[start : start + block.size], start + block.size
                parts += [own] * (b in chosen)
                if block.shift and not centred:
                    parts[0] = parts[0] + block.shift * ((b in chosen) - intercept) * own[0]
        self.functions = np.concatenate(parts)
        size = functions.shape[1]
        levels = estimate.coef[size:] if self._has_border else np.empty(0)
        self._coef = np.concatenate((self.functions @ estimate.coef[:size], levels))

    def __call__(self, matrix: Floats) -> Floats:
        """Its values."""
        return self.design.predict(matrix, self._coef)

    def se(self, matrix: Floats) -> Floats:
        """Their standard errors, which allow for the choice of λ."""
        cov = self._estimate.cov.plus_square(self._estimate.spread)
        if not self._has_border:
            cov = Bordered(cov.dense, cov.cross[:0], cov.diagonal[:0])
        padded = self.design.padded(cov.mapped(self.functions.T))
        return np.sqrt(np.maximum(self.design.quadratic(matrix, padded), 0))

    def margin(self, matrix: Floats, level: float) -> Floats:
        """Half the width of a pointwise band."""
        from scipy.special import stdtrit

        return stdtrit(min(self._estimate.totals.freedom, 1e15), (1 + level) / 2) * self.se(matrix)


def estimate_of(search: Search, stage: Stage) -> Estimate:
    """Finish the fit that a search has chosen."""
    rows, fitter, inverse = search.rows, stage.fitter, stage.inverse
    family, point, penalty, n = fitter.family, fitter.point, fitter.penalty, rows.source.n_rows
    size, df = inverse.size, stage.df
    freedom = max(n - df.sum(), 1e-3) if family.has_scale else math.inf
    scale = stage.dispersion if family.is_scale_pearsons else family.scale or 1.0
    spread = fitter.criterion.spread(point, fitter.free)

    each = np.diag(penalty[: size + 1])  # the border's columns all have one penalty
    ranks = np.ones(df.size)
    ranks[:size] -= inverse.traces(each, penalty[None])[:size, 0]
    # As in mgcv, the df of the AIC allow for the choice of λ, but stay below those of 2F − F².
    added = sum(stage.gram.form(column) for column in spread.T) / scale
    counted = df.sum() + min(added, max(np.sum(ranks - df), 0))
    counted += max(len(family.parameters), family.has_scale)

    unit, flat = family.deviance_unit, int(np.count_nonzero(penalty == 0))
    totals = FitStatistics(
        rows=n,
        scale=float(scale * unit),
        freedom=float(freedom),
        deviance=stage.review.deviance * unit,
        null_deviance=_null_deviance(search, stage) * unit,
        aic=float(2 * (counted - stage.log_likelihood)),
        reml=_reml(stage, n, flat),
        correlation=0.0,
        correlated_along=None,
        inflation=1.0,
        separated=fitter.is_separated,
    )
    sample = rows.subsample.y[:, : len(rows.variables)]
    sample = sample[:: -(-len(sample) // 8192)]
    quantiles = np.sort(sample.T)[:, np.rint(_QUANTILES * (len(sample) - 1)).astype(int)]
    quantiles[:, [0, -1]] = rows.ranges[: len(quantiles)]
    surfaces = {b: block for b, block in enumerate(stage.blocks) if len(block.splines) > 1}
    cov = inverse.matrix.times(scale)
    estimate = Estimate(
        variables=rows.variables,
        blocks=stage.blocks,
        border=search.border,
        family=family,
        layout=fitter.layout,
        totals=totals,
        coef=fitter.coef,
        lams=point.lams,
        cov=cov,
        plain=cov.dense,
        own=inverse.own * scale,
        spread=np.hstack((spread, _hidden_bends(stage) * math.sqrt(scale))),
        gram=stage.gram.times(1 / scale),
        penalty=np.minimum(penalty, 1e290 * min(scale, 1)) / scale,
        df=df,
        ranks=ranks,
        quantiles=quantiles,
        occupied={b: _occupied(block, sample, quantiles) for b, block in surfaces.items()},
    )
    return _with_noise(estimate, search, stage, stage.noise, scale) if stage.noise else estimate


def _with_noise(
    estimate: Estimate, search: Search, stage: Stage, noise: Allowance, scale: float
) -> Estimate:
    """The same fit with the covariance that correlated noise gives it."""
    j = noise.strongest
    along, pooled = noise.along[j], stage.pooled[j]
    inflation = along.variance / scale
    totals = estimate.totals._replace(
        # The long-run variance rests on the slow waves alone.
        freedom=min(estimate.totals.freedom, max(pooled.held.size / max(along.gain, 1) / 4, 6)),
        correlation=along.lag_one,
        correlated_along=estimate.variables[j].name,
        inflation=inflation,
    )
    estimate = replace(estimate, totals=totals, spread=np.hstack((estimate.spread, noise.spread)))
    if estimate.border is not None:  # the sandwich would be dense: every variance grows alike
        cov, gram = estimate.cov.times(inflation), estimate.gram.times(1 / inflation)
        own, penalty = estimate.own * inflation, estimate.penalty / inflation
        return replace(estimate, cov=cov, plain=cov.dense, own=own, gram=gram, penalty=penalty)
    # A sandwich. Each smooth's prior is on the scale of the variance at which its λ was chosen.
    priors = np.maximum(np.append(noise.variances, 0)[estimate.layout.owner] / scale, 1)
    penalty = estimate.penalty * priors
    excess = score_excess(search.rows.source, stage.blocks, stage.fitter, pooled, along)
    filling = (excess / scale + stage.scatter * estimate.gram.dense) / scale + np.diag(penalty)
    dense = estimate.plain @ filling @ estimate.plain
    return replace(estimate, cov=estimate.cov._replace(dense=dense), penalty=penalty)


def _hidden_bends(stage: Stage) -> Floats:
    """More columns of `spread`, over the scale's root, for smooths whose λ all but made them lines.

    The score is level there, so its curvature shows no doubt; but a slight bend would not have been
    seen. So the smoothest bend gets the variance that it has at two thirds of a degree of freedom.
    """
    layout, inverse, penalty = stage.fitter.layout, stage.inverse, stage.fitter.penalty
    size, information = inverse.size, stage.gram.dense.diagonal()
    columns = [np.empty((penalty.size, 0))]
    for row, b, given in zip(layout.penalties, layout.lam_owner, layout.given, strict=True):
        (own,) = np.nonzero(row[:size])
        if own.size and stage.blocks[b].splines and np.isnan(given):
            j = own[np.argmax(information[own] / penalty[own])]
            if penalty[j] > (softer := information[j] / 2):
                variance = inverse.dense[j, j]
                added = 1 / (max(1 / variance - penalty[j], 0) + softer) - variance
                direction = np.append(inverse.dense[j], inverse.matrix.cross[:, j]) / variance
                columns.append(direction[:, None] * math.sqrt(max(added, 0)))
    return np.hstack(columns)


def _null_deviance(search: Search, stage: Stage) -> float:
    has_offset, fitter = search.request.has_offset, stage.fitter
    if isinstance(fitter.family, IndexedCheck):
        return level_deviance(search.rows, fitter.family, has_offset)
    if has_offset or fitter.family.parameters:
        return fit_level(search.rows.source, fitter.family, search.rows.mean, has_offset)[1]
    return fitter.level_deviance


def _reml(stage: Stage, n: int, flat: int) -> float:
    """The negative logarithm of the restricted likelihood, with its constants."""
    fitter = stage.fitter
    point, penalty = fitter.point, fitter.penalty
    determinants = point.solution.inverse.log_determinant - np.log(penalty[penalty > 0]).sum()
    # Only the Gaussian likelihood was taken at another scale than REML's.
    saturated = stage.review.saturated - n / 2 * math.log(point.scale / stage.likelihood_scale)
    misfit = (stage.review.deviance + penalty * fitter.coef @ fitter.coef) / point.scale
    return float(misfit + determinants - flat * math.log(2 * math.pi * point.scale)) / 2 - saturated


def view_of(block: Block, k: int, quantiles: Floats) -> tuple[float, float]:
    """The range over which a block's k-th spline is drawn: the data's, less far outliers."""
    variable, space, _, _ = block.splines[k]
    return space.low, min(space.high, quantiles[variable, -1]) if space.period else space.high


def _occupied(block: Block, sample: Floats, quantiles: Floats) -> Any:
    first, second = (sample[:, margin.variable] for margin in block.splines[:2])
    views = [view_of(block, k, quantiles) for k in (0, 1)]
    cells = []
    for x, (low, high), margin in zip((first, second), views, block.splines, strict=False):
        x = low + (x - low) % margin.space.period if margin.space.period else x
        cells.append(np.clip((x - low) * (GRID / (high - low or 1)), 0, GRID - 1).astype(int))
    occupied = np.zeros((GRID, GRID), bool)
    occupied[tuple(cells)] = True
    return occupied
