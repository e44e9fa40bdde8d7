"""A stand-in for a model of very many rows, for a picture's band and for bands on Dask."""

import numpy as np

from fastsmooth._data.cells import FEW_ROWS, Cells, Within
from fastsmooth._data.sample import Sample
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

"""Up to this many rows stand for themselves."""

CELLS_BY_COUNT = 1 << 14
"""Cells that start at random rows, and so follow the density of x."""


_FEWEST_CELLS_PER_DF = 10


def coarse(model: Model) -> tuple[Model, Within | None]:
    """A model of one curve on pooled rows; but itself, if it is small or too rough for that."""
    for finer in 1, 16:
        if model.sample.x.size <= finer * FEW_ROWS:
            break
        rows, within = _pool(model.sample, model.period, finer * CELLS_BY_COUNT)
        pooled = model.restore(rows, model.settings())
        if pooled.df[0] * _FEWEST_CELLS_PER_DF < rows.x.size:
            return pooled, within
    return model, None


def _pool(sample: Sample, period: float, count: int) -> tuple[Sample, Within]:
    x, y, w = sample.x, sample.y[:, 0], sample.w
    drawn = x[np.random.default_rng(0).integers(x.size, size=count)]
    cells = Cells.about(drawn, sample.bounds, period)

    def task(start: int, stop: int) -> Floats:
        return cells.sums(x[start:stop], y[start:stop], w[start:stop], y[0])

    return cells.means(np.sum(run_ranges(task, x.size, 1 << 20), axis=0), y[0])
