"""A sample as the solvers take it: sorted, with ties pooled, in units where all is near 1."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastsmooth._core.compile import Floats, In, Ints, IntsIn, Out, Out2, loop
from fastsmooth._core.data import Sample
from fastsmooth._core.lanes import WIDTH
from fastsmooth._core.sorting import argsort, put_rows, take_rows

NO_TIES: Ints = np.empty(0, np.int64)
NOTHING: Floats = np.empty((0, 0))

# Nine cache lines a row: a power of two would put every row in the same cache sets.
_PANEL_WIDTH = 9 * WIDTH
_PANEL_SIZE = 1 << 17


class Panel(NamedTuple):
    """A few curves, less their `centre`. Several are padded with zeros to a whole number of lanes.

    `y` has a row per knot. With ties, `deviation` is each row's y less its knot's; else `NOTHING`.
    """

    columns: slice
    centre: Floats
    y: Floats
    deviation: Floats


class Units(NamedTuple):
    """The range of x and the mean weight, by which the solvers' x and weights are divided."""

    length: float
    weight: float

    @property
    def lam(self) -> float:
        """The user's λ for the solvers' λ of 1."""
        return self.weight * self.length**3


class Knots:
    """The distinct x, in the user's units, and their total weights `w` (empty for all 1).

    With ties, knot i holds the sorted rows ``starts[i]:starts[i + 1]``; `row_w` is each row's
    weight and `others_w` that of the rest of its knot.
    """

    def __init__(self, sample: Sample, units: Units | None = None) -> None:
        self.sample = sample
        self.order = argsort(sample.x)
        x = take_rows(sample.x, self.order)
        self.units = units or Units(float(x[-1] - x[0]) or 1.0, sample.total_weight / x.size)
        if not 1e-200 < self.units.weight * min(self.units.length, 1e100) ** 3 < 1e200:
            raise ValueError(
                f"x spans {self.units.length:.3g} and the mean of the weights is "
                f"{self.units.weight:.3g}, so lam would not fit in a float; rescale them"
            )
        w = take_rows(sample.w, self.order) / self.units.weight if sample.w.size else sample.w
        self.x, self.w, self.starts, self.row_w, self.others_w = x, w, NO_TIES, w, w[:0]
        changes = x[1:] != x[:-1]
        if not changes.all():
            self.starts = np.flatnonzero(np.concatenate(([True], changes, [True])))
            self.x = x[self.starts[:-1]]
            self.w, self.others_w = np.empty(self.x.size), np.empty(x.size)
            _pool_weights(self.starts, w, self.w, self.others_w)

    @property
    def weights(self) -> Floats:
        """`w`, written out."""
        return self.w if self.w.size else np.ones(self.x.size)

    @property
    def has_lone_row(self) -> bool:
        """Whether some knot holds a single row."""
        return not self.starts.size or bool(np.diff(self.starts).min() == 1)

    def blocks(self) -> list[slice]:
        """The columns of y, in panels that stay in the cache."""
        n, m = self.sample.y.shape
        width = min(_PANEL_WIDTH, max(1, _PANEL_SIZE // (n * WIDTH)) * WIDTH)
        if m < WIDTH // 2:
            width = 1
        return [slice(start, min(m, start + width)) for start in range(0, m, width)]

    def panel(self, columns: slice) -> Panel:
        """Some curves at the knots. Many curves are sorted anew each time, to bound memory."""
        return self._only_panel if self.sample.y.shape[1] == 1 else self._make_panel(columns)

    @cached_property
    def _only_panel(self) -> Panel:
        return self._make_panel(slice(0, 1))

    def _make_panel(self, columns: slice) -> Panel:
        y = take_rows(self.sample.y[:, columns], self.order)
        n, count = y.shape
        some = np.sort(y[:: n // 5 + 1], axis=0)
        centre = some[len(some) // 2]
        if count == 1 or count % WIDTH == 0:
            y = np.subtract(y, centre, out=y if self.order.size else None, order="C")
        else:
            y = np.pad(y - centre, ((0, 0), (0, -count % WIDTH)))
        if not self.starts.size:
            return Panel(columns, centre, y, NOTHING)
        means = np.empty((self.x.size, y.shape[1]))
        _pool_curves(self.starts, self.row_w, self.w, y, means)
        return Panel(columns, centre, means, y)

    def scatter(self, panel: Panel) -> Floats | float:
        """Σ w·deviation² for each column of a panel: what no curve can remove."""
        if not self.starts.size:
            return 0.0
        count = panel.centre.size
        return Sample(self.x, panel.y, self.row_w).sum_of_squares(panel.deviation[:, :count])

    def to_rows(self, values: Floats) -> Floats:
        """Values at the knots, for each row in the input's order."""
        if self.starts.size:
            values = np.repeat(values, np.diff(self.starts), axis=0)
        return put_rows(values, self.order)

    def sum_by_knot(self, values: Floats) -> Floats:
        """Values of the input's rows, added up at each knot."""
        values = take_rows(values, self.order)
        return np.add.reduceat(values, self.starts[:-1]) if self.starts.size else values


@loop
def _pool_weights(starts: IntsIn, row_w: In, w: Out, others_w: Out) -> None:
    """Sum the weights before and after each row: total less own would cancel for a heavy row."""
    for i in range(w.size):
        before = after = 0.0
        for j in range(starts[i], starts[i + 1]):
            others_w[j] = before
            before += row_w[j] if row_w.size else 1.0
        for j in range(starts[i + 1] - 1, starts[i] - 1, -1):
            others_w[j] += after
            after += row_w[j] if row_w.size else 1.0
        w[i] = before


@loop
def _pool_curves(starts: IntsIn, row_w: In, w: In, y: Out2, means: Out2) -> None:
    """Average each knot's rows and leave their deviations in y, working from the heaviest row."""
    for i in range(w.size):
        heaviest = starts[i]
        for j in range(starts[i], starts[i + 1] if row_w.size else 0):
            if row_w[j] > row_w[heaviest]:
                heaviest = j
        for k in range(y.shape[1]):
            base, shift = y[heaviest, k], 0.0
            for j in range(starts[i], starts[i + 1]):
                shift += (y[j, k] - base) * (row_w[j] if row_w.size else 1.0)
            shift /= w[i]
            means[i, k] = base + shift
            for j in range(starts[i], starts[i + 1]):
                y[j, k] = (y[j, k] - base) - shift
