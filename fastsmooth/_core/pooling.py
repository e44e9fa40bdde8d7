"""A stand-in for a model of very many rows, good enough for a picture's band.

Neighbouring rows are pooled into cells. A cell's mean is an observation whose precision is the
cell's total weight, so the same smoother on the cells has nearly the same variance and bias.
"""

import numpy as np

from fastsmooth._core.bands import Within
from fastsmooth._core.compile import Floats, In, IntsIn, Out2, loop
from fastsmooth._core.data import Sample
from fastsmooth._core.model import Model
from fastsmooth._core.threads import run_ranges

_FEW_ROWS = 1 << 18
_CELLS_BY_COUNT, _CELLS_BY_WIDTH = 1 << 14, 1 << 10
_CELLS_PER_DF = 10


def coarse(model: Model) -> tuple[Model, Within | None]:
    """A model of one curve on pooled rows; but itself, if it is small or too rough for that."""
    if model.sample.x.size > _FEW_ROWS:
        cells, within = _pool(model.sample)
        pooled = model.restore(cells, model.settings())
        if pooled.df[0] * _CELLS_PER_DF < cells.x.size:
            return pooled, within
    return model, None


def _pool(sample: Sample) -> tuple[Sample, Within]:
    """Most cells hold about equal shares of the rows, so that a span keeps its meaning."""
    x, y, n = sample.x, sample.y[:, 0], sample.x.size
    drawn = x[np.random.default_rng(0).integers(n, size=_CELLS_BY_COUNT)]
    edges = np.sort(np.r_[drawn, np.linspace(*sample.bounds, _CELLS_BY_WIDTH)])
    repeats = np.arange(1, edges.size + 1) - np.searchsorted(edges, edges)

    def task(start: int, stop: int) -> Floats:
        sums = np.zeros((edges.size, 5))
        rows = slice(start, stop)
        _add_rows(x[rows], y[rows], sample.w[rows], y[0], edges, repeats, sums)
        return sums

    sums = np.sum(run_ranges(task, n, 1 << 20), axis=0)
    filled = sums[:, 0] > 0
    count, w, offsets, totals, squares = np.ascontiguousarray(sums[filled].T)
    cells = Sample(edges[filled] + offsets / w, y[0] + (totals / w)[:, None], w)
    return cells, Within(np.maximum(squares - totals**2 / w, 0), count - 1)


@loop
def _add_rows(x: In, y: In, w: In, centre: float, edges: In, repeats: IntsIn, sums: Out2) -> None:
    """Add up 1, w, w(x − edge), w·y and w·y². Rows take turns among the cells of equal edges."""
    cells = np.empty(16, np.uint64)  # searched together, so that their waits overlap
    for first in range(0, x.size, cells.size):
        count, size = min(cells.size, x.size - first), edges.size
        for k in range(count):
            cells[k] = 0
        while size > 1:
            half = np.uint64(size >> 1)
            for k in range(count):
                cells[k] += half * np.uint64(edges[cells[k] + half] <= x[np.uint64(first + k)])
            size -= size >> 1
        for k in range(count):
            i, cell = first + k, np.int64(cells[k])
            if repeats[cell] > 1:
                cell -= i % repeats[cell]
            weight, value = w[i] if w.size else 1.0, y[i] - centre
            sums[cell, 0] += 1
            sums[cell, 1] += weight
            sums[cell, 2] += weight * (x[i] - edges[cell])
            sums[cell, 3] += weight * value
            sums[cell, 4] += weight * value * value
