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
from fastsmooth._select.levels import Levels, first_levels
from fastsmooth._select.problem import Problem

_CELLS = (1 << 13, 1 << 16)
_ROWS_A_CELL = 4
"""With fewer, cells save too little."""
_QUANTILES = 256
_CELLS_A_DF = 16
_HIDDEN_DETAIL = 1.25
"""Times the noise's variance. More than this within the cells is detail that they hide."""
_CELLS_DRAWN = 16
_LONGEST_CELL = 1 << 17
"""The most levels of a drawn cell that are read. A cell of 1e9 rows has about so many."""


class PooledProblem(Problem):
    """A problem that is scored on about so many cells, which `on_rows` makes a problem of."""

    def __init__(self, whole: Problem, on_rows: Callable[[Sample], Problem], cells: int) -> None:
        super().__init__(whole.rows, whole.rule, noise=whole.noise)
        rows, self._whole = whole.rows, whole
        grid, centre = Cells(_edges(rows, cells), 0.0), whole.y_range.mean(axis=0)
        sums = rows.reduce(partial(_cell_sums, grid, centre))
        each = list(map(grid.means, sums, centre))
        self._inner = on_rows(each[0][0].with_y(np.hstack([means.y for means, _ in each])))
        self._starts = grid.edges[sums[0, :, 0] > 0]
        self._squares = np.column_stack([within.squares for _, within in each])
        self._scatter = self._squares.sum(axis=0) / rows.total_weight
        self._pooled_rows = rows.n_rows - self._inner.rows.n_rows
        self.batch = self._inner.batch

    def is_finer_than(self, df: Floats) -> NDArray[np.bool_]:
        """Whether the cells are much narrower than the bends of each of some fits."""
        return df * _CELLS_A_DF < self._inner.rows.n_rows

    def resolves(self, df: Floats) -> bool:
        """Whether the cells hide nothing from fits with so many degrees of freedom."""
        rows_a_cell = self.rows.n_rows / self._inner.rows.n_rows
        if not (self.is_finer_than(df) & (self.noise.finest_detail > rows_a_cell)).all():
            return False
        doubtful = self._scatter > _HIDDEN_DETAIL * self.price * max(self._pooled_rows, 1)
        return not doubtful.any() or self._scatter_is_noise(doubtful.nonzero()[0])

    def _scatter_is_noise(self, columns: Ints) -> bool:
        """Whether neighbouring rows differ as much as any of a cell do, as about an outlier.

        The noise was measured in stretches, which miss rare outliers as they do rare peaks. So here
        a few cells are drawn in proportion to their scatter.
        """
        squares = self._squares[:, columns]
        shares = (squares / squares.sum(axis=0)).mean(axis=1)
        draws = shares.cumsum().searchsorted((np.arange(_CELLS_DRAWN) + 0.5) / _CELLS_DRAWN)
        drawn, times = np.unique(draws, return_counts=True)
        ends = np.r_[self._starts, np.inf]
        found = first_levels(self.rows.take(columns), _LONGEST_CELL, ends[drawn], ends[drawn + 1])
        rough, whole = np.tensordot(times / shares[drawn], list(map(_two_scatters, found)), 1)
        return bool((whole <= _HIDDEN_DETAIL * rough).all())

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


def _two_scatters(cell: Levels) -> Floats:
    """A cell's sum of squares by the differences of neighbours (von Neumann), and as it is."""
    w, y = cell.w, cell.y
    by_neighbours = 1 / (1 / w[1:] + 1 / w[:-1]) @ np.diff(y, axis=0) ** 2
    about_mean = w @ (y - np.average(y, 0, w)) ** 2
    return cell.scatter.sum(axis=0) + np.array([by_neighbours, about_mean])


def ever_finer(whole: Problem) -> Iterator[PooledProblem]:
    """The problem on coarse cells and then on fine ones, if it gains by pooling."""
    if on_rows := whole.on_rows:
        few = [cells for cells in _CELLS if _ROWS_A_CELL * cells <= whole.rows.n_rows]
        yield from (PooledProblem(whole, on_rows, cells) for cells in few)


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
