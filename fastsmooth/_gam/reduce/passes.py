"""The passes over the rows. Each is a task for a chunk, whose results add up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.reduce import loops
from fastsmooth._gam.reduce.design import Accumulator, BlockDesign, Bordered, Products
from fastsmooth._gam.terms import Term
from fastsmooth._losses.families import Family
from fastsmooth._runtime.compile import Floats

_BLOCK = 1 << 15
"""So many rows stay in the cache between our loops and NumPy's."""


class Predictor(NamedTuple):
    """η = X·coef + offset, in raw coefficients. One coefficient alone is the intercept."""

    design: BlockDesign
    coef: Floats
    has_offset: bool

    def __call__(self, matrix: Floats) -> Floats:
        """η at some rows."""
        if self.coef.size == 1:
            eta = np.full(len(matrix), self.coef[0])
        else:
            eta = self.design.predict(matrix, self.coef)
        return eta + matrix[:, -1] if self.has_offset else eta


class WorkingSums(NamedTuple):
    """The deviance at some coefficients; the parabola's value there; and the parabola's terms."""

    deviance: float
    height: float
    products: Products


def _blocks(family: Family, chunk: Sample) -> Iterator[tuple[Family, Floats, Floats, Floats]]:
    """The family at some rows, and their response, variables and weights."""
    for start in range(0, chunk.n_rows, _BLOCK):
        block = chunk.rows(slice(start, start + _BLOCK))
        yield family.at_rows(block.y), block.x, block.y, block.w


def _weighted(values: Floats, w: Floats) -> Floats:
    return values * w if w.size else values


@np.errstate(over="ignore", invalid="ignore")  # a wild step shows as an infinite deviance
def working_sums(
    family: Family, at: Predictor, about: Predictor | str | None, chunk: Sample
) -> WorkingSums:
    """The deviance at a predictor, and its parabola there.

    The parabola is that about the predictor itself; about another one; about the "data"; or the
    "expected" one.
    """
    total, deviance, height = Accumulator(at.design), 0.0, 0.0
    for local, y, matrix, w in _blocks(family, chunk):
        eta = at(matrix)
        working = local.working(y, eta)
        deviance += _weighted(working.deviance, w).sum()
        if about == "expected":
            working = working._replace(weight=local.expected_weight(eta))
        elif about is not None:
            near = local.start(y) if isinstance(about, str) else about(matrix)
            working = local.working(y, near).moved(eta - near)
            height += _weighted(working.deviance, w).sum()
        total.add(matrix, _weighted(working.weight, w), _weighted(working.score, w))
    return WorkingSums(float(deviance), float(height or deviance), total.products())


def determinant_slope(family: Family, at: Predictor, inverse: Bordered, chunk: Sample) -> Floats:
    """The derivative of log|XᵀWX + S| by the raw coefficients, on which the weights depend."""
    total = Accumulator(at.design, gram=False)
    for local, y, matrix, w in _blocks(family, chunk):
        slopes = _weighted(local.weight_slope(y, at(matrix)), w)
        total.add(matrix, slopes, slopes * at.design.quadratic(matrix, inverse))
    return total.products().score


def parameter_criteria(
    families: Sequence[Family],
    at: Predictor,
    laplace: tuple[Bordered, Floats] | None,
    chunk: Sample,
) -> Floats:
    """Each family's −log likelihood.

    With `laplace`, it adds the part of ½·log|H| that moves with the family, to first order: through
    the weights, by H⁻¹, and through the coefficients, by H⁻¹ times `determinant_slope`.
    """
    values = np.zeros(len(families))
    for _, y, matrix, w in _blocks(families[0], chunk):
        eta = at(matrix)
        if laplace:
            spread = at.design.quadratic(matrix, laplace[0])
            drift = at.design.predict(matrix, laplace[1])
        for k, family in enumerate(families):
            working, scale = family.working(y, eta).times(w), family.scale or 1.0
            values[k] += working.deviance.sum() / (2 * scale)
            values[k] -= family.saturated(y, w if w.size else 1.0, scale)
            if laplace:
                values[k] += (spread @ working.weight + drift @ working.score) / 2
    return values


class EvenBins(NamedTuple):
    """Equally wide bins of a variable, which has about so many distinct `values`."""

    variable: int
    low: float
    width: float
    size: int
    values: int


def binned_columns(
    family: Family, at: Predictor, blocks: Sequence[Block], bins: EvenBins, chunk: Sample
) -> Floats:
    """Σ weight·x over the rows x of the raw design in each bin: the bins enter as a border."""
    as_levels = Block(Term("re", ()), levels=((chunk.y.shape[1], bins.size, False),))
    total = Accumulator(BlockDesign([*blocks, as_levels], border=len(blocks)))
    for local, _, matrix, w in _blocks(family, chunk):
        places = np.clip((matrix[:, bins.variable] - bins.low) * (1 / bins.width), 0, bins.size - 1)
        weight = _weighted(local.expected_weight(at(matrix)), w)
        total.add(np.column_stack((matrix, places)), weight, weight)
    return total.products().gram.cross


class Review(NamedTuple):
    """What the residuals show. `pooled` has Σ weight and Σ score in each of some `EvenBins`.

    `squares` is Σ score², and `information` Σ weight. Least squares leaves both at 0.
    """

    deviance: float
    pearson: float
    saturated: float
    squares: float
    information: float
    pooled: tuple[Floats, ...]


def review(
    family: Family,
    at: Predictor,
    scale: float,
    bins: Sequence[EvenBins],
    chunk: Sample,
    kept: Floats | None = None,
) -> Review:
    """Look at the residuals. Each row's η is left in `kept`, if that is given."""
    pooled = tuple(np.zeros((one.size, 2)) for one in bins)
    total = pearson = saturated = squares = information = 0.0
    for k, (local, y, matrix, w) in enumerate(_blocks(family, chunk)):
        eta = at(matrix)
        if kept is not None:
            kept[k * _BLOCK : (k + 1) * _BLOCK] = eta
        deviance, score, weight = local.working(y, eta).times(w)
        if not family.is_canonical:
            weight = _weighted(local.expected_weight(eta), w)
        total += float(deviance.sum())
        if not family.is_least_squares:
            pearson += float(np.sum(score / np.maximum(weight, 1e-100) * score))
            squares, information = squares + float(score @ score), information + float(weight.sum())
        saturated += local.saturated(y, w if w.size else 1.0, scale)
        for (variable, low, width, *_), sums in zip(bins, pooled, strict=True):
            loops.pool(matrix, variable, low, 1 / width, weight, score, sums)
    pearson = total if family.is_least_squares else pearson
    return Review(total, pearson, saturated, squares, information, pooled)
