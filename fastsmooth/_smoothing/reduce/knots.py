"""A sample as the solvers take it: sorted, with ties pooled, in units where all is near 1."""

from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.sample import GOLDEN_RATIO, Sample, sort_sample, take_columns
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, Out, Out2, loop
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import put_rows, take_rows, tie_starts

LANES = 4
"""The filters' lanes: a state of nine such vectors fits in AVX2's sixteen registers."""

NO_TIES: Ints = np.empty(0, np.int64)
FIRST_CURVE: Ints = np.zeros(1, np.int64)
NOTHING: Floats = np.empty((0, 0))

# Nine cache lines a row: a power of two would put every row in the same cache sets.
_PANEL_WIDTH = 72
_PANEL_SIZE = 1 << 17

FEW_KNOTS = 30_000
"""Up to this many, a pass over the knots costs less than the Python around it."""

_GAPS_SAMPLED = 1024
_SPREAD_OUT = np.arange(_GAPS_SAMPLED) * GOLDEN_RATIO % 1


class Panel(NamedTuple):
    """A few curves, less their `centre`. Several are padded with zeros to a whole number of lanes.

    `y` has a row per knot. With ties, `deviation` is each row's y less its knot's; else `NOTHING`.
    """

    centre: Floats
    y: Floats
    deviation: Floats


def padded(curves: int) -> int:
    """The number of columns in a panel of so many curves."""
    return 1 if curves == 1 else -(-curves // LANES) * LANES


class Units(NamedTuple):
    """The range of x and the mean weight, by which the solvers' x and weights are divided.

    They are numbers, or arrays for curves on their own rows.
    """

    length: Any
    weight: Any

    @property
    def lam(self) -> Any:
        """The user's λ for the solvers' λ of 1."""
        return self.weight * self.length**3

    @classmethod
    def of(cls, sample: Source, length: float) -> "Units":
        """The units of a sample whose x spans `length`."""
        return cls._checked(length, sample.total_weight / sample.n_rows)

    @classmethod
    def of_each(cls, lengths: Floats, weights: Floats) -> "Units":
        """The units of curves on their own rows."""
        units = cls(np.where(lengths > 0, lengths, 1), weights)
        sizes = np.log(weights) + 3 * np.log(units.length)
        for extreme in sizes.argmin(), sizes.argmax():
            cls._checked(float(lengths[extreme]), float(weights[extreme]))
        return units

    @classmethod
    def _checked(cls, length: float, weight: float) -> "Units":
        units = cls(length or 1.0, weight)
        if not 1e-200 < units.weight * min(units.length, 1e100) ** 3 < 1e200:
            raise ValueError(
                f"x spans {length:.3g} and the mean of the weights is {units.weight:.3g}, "
                "so lam would not fit in a float; rescale them"
            )
        return units

    def scaled(self, lam: Floats) -> Floats:
        """The user's λ in these units, where anything beyond 1e100 is the straight line."""
        unit = self.lam
        return np.minimum(lam, 1e100 * unit) / unit


class Knots:
    """The distinct x, in the user's units, and their total weights `w` (empty for all 1).

    With ties, knot i holds the sorted rows ``starts[i]:starts[i + 1]``; `row_w` is each row's
    weight and `others_w` that of the rest of its knot.
    """

    flexibility: Floats = np.empty(0)
    """Where λ varies along x: what it is divided by before each knot, and beyond the last."""

    def __init__(self, sample: Sample, units: Units | None = None) -> None:
        self.sample = sample
        self.order = sample.order
        x = take_rows(sample.x, self.order)
        self.units = units or Units.of(sample, float(x[-1] - x[0]))
        w = take_rows(sample.w, self.order) / self.units.weight if sample.w.size else sample.w
        self.x, self.w, self.row_w = x, w, w
        self.starts, self.others_w = NO_TIES, np.empty(0)
        if (starts := tie_starts(x)) is not None:
            self.starts, self.x = starts, x[starts[:-1]]
            self.w, self.others_w = np.empty(self.x.size), np.empty(x.size)
            pool_weights(self.starts, w, self.w, self.others_w)

    @property
    def weights(self) -> Floats:
        """`w`, written out."""
        return self.w if self.w.size else np.ones(self.x.size)

    @property
    def lone_rows(self) -> Floats:
        """The x of the rows that are tied with no other."""
        return self.x[np.diff(self.starts) == 1] if self.starts.size else self.x

    def in_order(self) -> "Knots":
        """The knots of the same rows, sorted by x."""
        return Knots(sort_sample(self.sample).sample) if self.order.size else self

    def blocks(self, columns: Ints) -> list[Ints]:
        """Columns of y, in groups whose panels stay in the cache."""
        width = min(_PANEL_WIDTH, max(1, _PANEL_SIZE // (self.sample.x.size * LANES)) * LANES)
        if columns.size < 8 * LANES and self.sample.x.size * LANES > _PANEL_SIZE:
            width = 1  # panels of a few long curves would outweigh y
        return [columns[start : start + width] for start in range(0, columns.size, width)]

    def panel(self, columns: Ints) -> Panel:
        """Some curves at the knots. Many curves are sorted anew each time, to bound memory."""
        return self._only_panel if self.sample.y.shape[1] == 1 else self.make_panel(columns)

    @cached_property
    def _only_panel(self) -> Panel:
        return self.make_panel(FIRST_CURVE)

    def make_panel(self, columns: Ints, centre: Floats | None = None) -> Panel:
        """A new panel, by default centred on a rough median of each curve."""
        y = take_rows(take_columns(self.sample.y, columns), self.order)
        n, count = y.shape
        if centre is None:
            some = np.sort(y[:: n // 5 + 1], axis=0)
            centre = some[len(some) // 2]
        if padded(count) == count:
            y = np.subtract(y, centre, out=None if y is self.sample.y else y)
        else:
            y = np.pad(y - centre, ((0, 0), (0, padded(count) - count)))
        if not self.starts.size:
            return Panel(centre, y, NOTHING)
        means = np.empty((self.x.size, y.shape[1]))
        pool_curves(self.starts, self.row_w, self.w, y, means)
        return Panel(centre, means, y)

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

    def leverage(self, per_weight: Floats) -> Floats:
        """Each input row's leverage, from the knots' leverage per unit weight."""
        rows, w = self.to_rows(per_weight), self.sample.w
        return np.minimum(rows * w[:, None] if w.size else rows, 1)

    def sum_by_knot(self, values: Floats) -> Floats:
        """Values of the input's rows, added up at each knot."""
        values = take_rows(values, self.order)
        return np.add.reduceat(values, self.starts[:-1]) if self.starts.size else values


def knot_scales(knots: Knots) -> Floats:
    """w·h³ for a spread of the gaps, sorted: about the λ below which each gap is interpolated."""
    count = knots.x.size - 1
    i = slice(-1) if count < FEW_KNOTS else (_SPREAD_OUT * count).astype(np.int64)
    after = slice(1, None) if isinstance(i, slice) else i + 1
    gaps = (knots.x[after] - knots.x[i]) / knots.units.length
    scales = gaps * gaps * gaps
    if knots.w.size:
        scales *= np.minimum(knots.w[i], knots.w[after])
    scales.sort()
    return scales


def y_size(sample: Sample) -> Floats:
    """The order of magnitude of each curve's values."""
    return np.abs(sample.y[:: sample.x.size // 64 + 1]).max(axis=0)


@loop
def pool_weights(starts: IntsIn, row_w: In, w: Out, others_w: Out) -> None:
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
def pool_curves(starts: IntsIn, row_w: In, w: In, y: Out2, means: Out2) -> None:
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
