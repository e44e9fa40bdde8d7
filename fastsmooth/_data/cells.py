"""Neighbouring rows pooled into cells, to stand in for very many.

A cell's mean is an observation whose precision is the cell's total weight, so a smoother that is
far wider than the cells has nearly the same curve, variance and df on them as on the rows.
"""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample, phase_of
from fastsmooth._runtime.compile import Floats, In, IntsIn, Out2, loop

FEW_ROWS = 1 << 18
"""Up to this many rows are used as they are."""

_CELLS_BY_WIDTH = 1 << 10


class Within(NamedTuple):
    """Where each row is a mean of others: their Σ wr² about it, and their number less 1."""

    squares: Floats
    freedom: Floats


class Cells(NamedTuple):
    """Most cells hold about equal shares of the rows, so that a span keeps its meaning.

    With a `period`, they cover one period and all the others fold onto it.
    """

    edges: Floats
    period: float

    @classmethod
    def about(cls, drawn: Floats, bounds: tuple[float, float], period: float) -> "Cells":
        """Cells that start at x drawn at random, and at even steps."""
        if period:
            drawn, bounds = drawn % period, (0, period)
        return cls(np.sort(np.r_[drawn, np.linspace(*bounds, _CELLS_BY_WIDTH)]), period)

    def sums(self, x: Floats, y: Floats, w: Floats, centre: float = 0.0) -> Floats:
        """What some rows add to each cell."""
        edges, sums = self.edges, np.zeros((self.edges.size, 5))
        repeats = np.arange(1, edges.size + 1) - np.searchsorted(edges, edges)
        _add_rows(phase_of(x, self.period), y, w, centre, edges, repeats, sums)
        return sums

    def means(self, sums: Floats, centre: float = 0.0) -> tuple[Sample, Within]:
        """A row for each cell that is not empty, from the `sums` of all the rows."""
        filled = sums[:, 0] > 0
        count, w, offsets, totals, squares = np.ascontiguousarray(sums[filled].T)
        rows = Sample(self.edges[filled] + offsets / w, centre + (totals / w)[:, None], w)
        return rows, Within(np.maximum(squares - totals**2 / w, 0), count - 1)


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
