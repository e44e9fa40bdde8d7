"""Standard errors and bands on Dask, from a stand-in that is small enough for the client.

Few rows are simply fetched. Many are pooled into cells, as `fastsmooth._core.pooling` explains.
What is pooled is the residuals, so that the curve's rise across a cell is not taken for noise.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastsmooth._core.bands import Uncertainty, Within
from fastsmooth._core.compile import Floats
from fastsmooth._core.data import Sample
from fastsmooth._core.model import Model
from fastsmooth._core.pooling import CELLS_BY_COUNT, FEW_ROWS, Cells

_CELLS_PER_DF = 50


def uncertainties(model: Any, in_memory: type[Model]) -> Iterator[Uncertainty]:
    """One for each curve of a `ChunkedModel`, given the type of its twin in memory."""
    stand_ins = _fetched(model) if model.sample.x.size <= FEW_ROWS else _pooled(model)
    for k, (sample, within) in enumerate(stand_ins):
        twin = in_memory.restore(sample, in_memory.settings_of_curve(model.settings(), k))
        yield Uncertainty(twin, within)


def _fetched(model: Any) -> Iterator[tuple[Sample, None]]:
    x, y, w = map(np.concatenate, zip(*model.sample.summarize(_rows), strict=True))
    for k in range(y.shape[1]):
        yield Sample(x, np.ascontiguousarray(y[:, [k]]), w), None


def _rows(chunk: Sample) -> list[tuple[Floats, Floats, Floats]]:
    return [(chunk.x, chunk.y, chunk.w)]


def _pooled(model: Any) -> Iterator[tuple[Sample, Within]]:
    sample, df = model.sample, model.df.max()
    if df * _CELLS_PER_DF > FEW_ROWS:
        raise ValueError(
            f"this fit is too rough for standard errors or bands on Dask: df is {df:.0f}, and the "
            f"limit {FEW_ROWS // _CELLS_PER_DF}; smooth more, or fit a part of the rows in memory"
        )
    draw = partial(_draw, CELLS_BY_COUNT / sample.x.size, max(CELLS_BY_COUNT / df, _CELLS_PER_DF))
    drawn = sample.summarize(draw, model.leverage())
    cells = Cells.about(np.concatenate(drawn), sample.bounds, model.period)
    pools = [cells.means(own) for own in sample.summarize(partial(_add, cells), model.fitted())]
    curves = model.evaluate(pools[0][0].x, 0)
    for k, (residuals, within) in enumerate(pools):
        yield residuals.with_y(residuals.y + curves[:, [k]]), within


def _draw(per_row: float, per_df: float, chunk: Sample, leverage: Floats) -> list[Floats]:
    """Rows at which cells start. Going by leverage too keeps the rows of a sparse tail apart."""
    chances = per_row + per_df * leverage.max(axis=1)
    return [chunk.x[np.random.default_rng(0).random(chunk.x.size) < chances]]


def _add(cells: Cells, chunk: Sample, fitted: Floats) -> Floats:
    residuals = np.ascontiguousarray((chunk.y - fitted).T)
    return np.stack([cells.sums(chunk.x, own, chunk.w) for own in residuals])
