"""Short curves on their own rows, as the solvers take them."""

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._runtime.compile import Floats
from fastsmooth._smoothing.reduce.knots import NO_TIES, NOTHING, Units, pool_curves, pool_weights


class RaggedKnots:
    """The `Knots` and the `Panel` of each curve, end to end. Its knots begin at `firsts`.

    `units`, `centre` and `scatter` have an entry for each curve.
    """

    def __init__(self, rows: Ragged) -> None:
        self.rows, (low, high) = rows, rows.bounds
        self.units = Units.of_each(high - low, rows.total_weight / rows.n_rows)
        self.centre = rows.y[rows.starts[:-1] + rows.n_rows // 2]
        w = rows.w / rows.spread(self.units.weight) if rows.w.size else rows.w
        y = (rows.y - rows.spread(self.centre))[:, None]
        self.x, self.w, self.y, self.scatter = rows.x, w, y, np.zeros(rows.n_curves)
        starts, self.firsts = rows.levels
        self.counts = self.firsts[1:] - self.firsts[:-1]
        self.ties = NO_TIES, w, w, NOTHING
        if starts is not None:
            self.x, others_w = rows.x[starts[:-1]], np.empty(rows.x.size)
            self.w, self.y = np.empty(self.x.size), np.empty((self.x.size, 1))
            pool_weights(starts, w, self.w, others_w)
            pool_curves(starts, w, self.w, y, self.y)
            self.ties = starts, w, others_w, y
            self.scatter = rows.sums(y[:, 0] ** 2 * w if w.size else y[:, 0] ** 2)

    def spread(self, values: Floats) -> Floats:
        """Each curve's value, for each of its knots."""
        return values.repeat(self.counts)

    def to_rows(self, values: Floats) -> Floats:
        """Values at the knots, for each row."""
        starts = self.ties[0]
        return values.repeat(np.diff(starts)) if starts.size else values

    def scales(self) -> Floats:
        """`knot_scales` in any order, end to end: each curve has one fewer than it has knots."""
        gaps = np.diff(self.x) / self.spread(self.units.length)[1:]
        scales = gaps * gaps * gaps
        if self.w.size:
            scales *= np.minimum(self.w[:-1], self.w[1:])
        return np.delete(scales, self.firsts[1:-1] - 1)
