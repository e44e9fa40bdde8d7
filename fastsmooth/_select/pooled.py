"""The automatic search on very many rows: most curves need only the means of cells of them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.cells import Cells
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.criteria import Sums
from fastsmooth._select.problem import Problem

_CELLS = (1 << 13, 1 << 16)
_QUANTILES = 256
_CELLS_A_DF = 16
_HIDDEN_DETAIL = 1.25
"""Times the noise's variance. More than this within the cells is detail that they hide."""


class PooledProblem(Problem):
    """A problem that is scored on about so many cells, which `on_rows` makes a problem of."""

    def __init__(self, whole: Problem, on_rows: Callable[[Sample], Problem], cells: int) -> None:
        super().__init__(whole.rows, whole.rule, noise=whole.noise)
        rows, self._whole = whole.rows, whole
        grid, centre = Cells(_edges(rows, cells), 0.0), whole.y_range.mean(axis=0)
        each = list(map(grid.means, rows.reduce(partial(_cell_sums, grid, centre)), centre))
        self._inner = on_rows(each[0][0].with_y(np.hstack([means.y for means, _ in each])))
        self._scatter = np.array([within.squares.sum() for _, within in each]) / rows.total_weight
        self._pooled_rows = rows.n_rows - self._inner.rows.n_rows
        self.batch = self._inner.batch

    def is_finer_than(self, df: Floats) -> NDArray[np.bool_]:
        """Whether the cells are much narrower than the bends of each of some fits."""
        return df * _CELLS_A_DF < self._inner.rows.n_rows

    def resolves(self, df: Floats) -> bool:
        """Whether the cells hide nothing from fits with so many degrees of freedom."""
        within = self._scatter / max(self._pooled_rows, 1)
        return bool((self.is_finer_than(df) & (within <= _HIDDEN_DETAIL * self.price)).all())

    @property
    def rounding(self) -> Floats:
        return self._inner.rounding

    @property
    def tolerance(self) -> float:
        return self._inner.tolerance

    @property
    def widest_gap(self) -> float:
        return self._inner.widest_gap

    def scan(self) -> Floats:
        return self._inner.scan()

    def sums(self, values: Floats) -> Sums:
        sums = self._inner.sums(values)
        return Sums(sums.df, sums.residual_df + self._pooled_rows, sums.squares + self._scatter)

    def curves_at(self, x: Floats, values: Floats, columns: Ints) -> Floats:
        return self._inner.curves_at(x, values, columns)

    def solve(self, values: Floats, columns: Ints) -> Iterable[tuple[Ints, Any]]:
        return self._whole.solve(values, columns)


def ever_finer(whole: Problem) -> Iterator[PooledProblem]:
    """The problem on coarse cells and then on fine ones, if it gains by pooling."""
    if on_rows := whole.on_rows:
        yield from (PooledProblem(whole, on_rows, cells) for cells in _CELLS)


def _edges(rows: Source, cells: int) -> Floats:
    """Even steps between quantiles of x, which halve their way into each tail."""
    n = rows.n_rows
    tail = (n // _QUANTILES) >> np.arange(1, (n // _QUANTILES).bit_length() + 1)
    ranks = np.unique(np.r_[np.arange(_QUANTILES) * n // _QUANTILES, tail, n - 1 - tail])
    quantiles = np.unique(rows.order_statistics(ranks))
    # An offset that is no simple fraction keeps the edges off evenly spaced x, where rounding
    # would decide a row's cell.
    steps = (np.arange(cells // _QUANTILES) + 0.381966) / (cells // _QUANTILES)
    between = quantiles[:-1, None] + np.diff(quantiles)[:, None] * steps
    return np.unique(np.r_[quantiles, between.ravel()])


def _cell_sums(cells: Cells, centre: Floats, chunk: Sample) -> Floats:
    pairs = zip(np.ascontiguousarray(chunk.y.T), centre, strict=True)
    return np.stack([cells.sums(chunk.x, y, chunk.w, own) for y, own in pairs])
