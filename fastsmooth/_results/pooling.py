"""Stand-ins for a model of very many rows, on the means of neighbouring rows.

`coarse` takes one pass and no sort, which suits a picture. A `Pooling` follows the leverages, so it
keeps the smoother's weights everywhere, in a sparse tail too.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.cells import FEW_ROWS, Cells, Within
from fastsmooth._data.sample import Sample, phase_of
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.sorting import argsort, take_rows
from fastsmooth._runtime.threads import run_ranges

CELLS_BY_COUNT = 1 << 14
"""Cells that start at random rows, and so follow the density of x."""

_FEWEST_CELLS_PER_DF = 10

_FEWEST_POOLS = 1 << 13
_POOLS_PER_DF = 64
_MOST_LEVERAGE = 1 / 16
"""Of one pool. Only where rows are sparse does this make pools smaller than the others."""


class Pooling(NamedTuple):
    """The `rows` that are the means of runs of a sample's rows, which are taken in some `order`.

    Each run begins at one of `starts`, and `shares` are the rows' parts in their means.
    """

    rows: Sample
    order: Ints
    starts: Ints
    shares: Floats

    @classmethod
    def of(cls, model: Model) -> "Pooling | None":
        """For a model of one curve; None if it is too small or too rough to gain by it."""
        sample, n = model.sample, model.sample.n_rows
        count = max(_FEWEST_POOLS, _POOLS_PER_DF * model.df[0])
        if n < 3 * count:
            return None
        x = phase_of(sample.x, model.period)
        order = argsort(x)
        x, leverage = take_rows(x, order), take_rows(model.leverage(), order)[:, 0]
        starts = _starts(x, np.maximum(count / n, leverage / _MOST_LEVERAGE))
        sizes = np.diff(starts, append=n)
        w = take_rows(sample.w, order) if sample.w.size else np.ones(n)
        totals = np.add.reduceat(w, starts)
        shares = w / totals.repeat(sizes)
        # From each run's first x, so that ties stay exact.
        means = x[starts] + np.add.reduceat(shares * (x - x[starts].repeat(sizes)), starts)
        return cls(Sample(means, np.zeros((starts.size, 1)), totals), order, starts, shares)

    def smoother(self, model: Model) -> Model:
        """The same smoother, on the pooled rows."""
        return model.restore(self.rows, model.settings())

    def variances(self, of_rows: Floats) -> Floats:
        """Those of the means of independent rows."""
        return np.add.reduceat(self.shares**2 * take_rows(of_rows, self.order), self.starts)


def _starts(x: Floats, loads: Floats) -> Ints:
    """Runs of sorted x with a load of about 1, cut again at a gap that is most of their width."""
    (starts,) = np.nonzero(np.diff(np.cumsum(loads).astype(np.int64), prepend=-1))
    sizes = np.diff(starts, append=x.size)
    widths = x[starts + sizes - 1] - x[starts]
    is_start = np.diff(x, prepend=x[0]) > 0.9 * widths.repeat(sizes)
    is_start[starts] = True
    return np.flatnonzero(is_start)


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
