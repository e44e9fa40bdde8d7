"""How a curve's errors at different points go together. See docs/methods/reading.md.

Rows are gathered into cells much narrower than the smoother, and the error at x is a weighted sum
of the cells' independent errors. Cells `_BAND` apart are too far to act on one point, so a single
refit finds the weights of all those at once: the cost does not grow with the degrees of freedom.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._results.extent import Extent, Ruler
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BAND = 32
_CELLS_PER_DF = 3
_POINTS_PER_DF = 4
_VALUES_AT_A_TIME = 1 << 23
_STEPS_BEYOND = 3.0 ** np.arange(7)
_CUBIC = np.linalg.inv(np.vander(np.arange(4.0)))

SUM_WIDTHS = np.geomspace(1, 1 << 15, 16)
"""How many times as many rows a sum of the curve rests on as one point of it does."""

_CELLS_AT_A_POINT = _CELLS_PER_DF / 0.75
"""(Σc)²/Σc² of a point's weights c. Their squares add up to about 0.75 of the leverage."""


class Shocks:
    """The cells' errors in `size` draws, in their standard errors.

    They follow Student's t, as bands do. A block of cells is drawn when it is needed, from a seed
    of its own. So the cost follows the points in hand, and the draws do not depend on them.
    """

    def __init__(self, size: int, freedom: float, rng: np.random.Generator) -> None:
        self._scales = np.sqrt(freedom / rng.chisquare(freedom, size))
        self._seed = int(rng.integers(1 << 63))
        self._blocks: dict[int, Floats] = {}

    def of_blocks(self, blocks: list[int]) -> Floats:
        """A row for each cell of some blocks of `_BAND`, and a column for each draw."""
        self._blocks = {k: self._blocks[k] if k in self._blocks else self._draw(k) for k in blocks}
        return np.concatenate(list(self._blocks.values()))

    def _draw(self, block: int) -> Floats:
        rng = np.random.default_rng([self._seed, block])
        return rng.standard_normal((_BAND, self._scales.size)) * self._scales


class Correlations(NamedTuple):
    """At each point of `grid`, the weights of `_BAND` cells from `first` on, as a unit vector.

    Correlated noise ties the cells together. `gains` holds what that multiplies the variance of a
    sum by, at each of `SUM_WIDTHS`.
    """

    grid: Floats
    first: NDArray[np.int32]
    weights: NDArray[np.float16]
    cells: int
    gains: Floats = np.ones(SUM_WIDTHS.size)

    @classmethod
    def of(
        cls, model: Model, row_variance: Floats, gains: Floats, extent: Extent
    ) -> "Correlations":
        """For a linear smoother of one curve, whose rows are independent."""
        ruler, sample = Ruler(model, extent), model.sample
        count = max(int(_CELLS_PER_DF * ruler.df), _BAND)
        if extent.period:  # the band wraps round
            count = _BAND * round(count / _BAND)
        grid = ruler.grid(_POINTS_PER_DF, fewest=32)
        step = min(np.diff(grid).max(initial=0), extent.width / 32) or extent.width
        grid = extent.widened(grid, step * _STEPS_BEYOND)

        cell = ruler.cells_of_rows(count)
        w = sample.w / sample.w.max() if sample.w.size else np.ones(cell.size)
        spread = np.sqrt(np.bincount(cell, w * w * row_variance))[cell] / np.bincount(cell, w)[cell]
        batches = np.array_split(
            np.arange(_BAND), min(_BAND, 1 + _BAND * cell.size // _VALUES_AT_A_TIME)
        )
        probes = ((cell[:, None] % _BAND == batch) * spread[:, None] for batch in batches)
        responses = np.hstack([model.refit(probe).evaluate(grid, 0) for probe in probes])

        first = ruler.cells_at(grid, count) - _BAND // 2
        first = first if extent.period else np.clip(first, 0, count - _BAND)
        weights = np.take_along_axis(responses, (first[:, None] + np.arange(_BAND)) % _BAND, 1)
        weights /= _or_one(np.abs(weights).max(axis=1, keepdims=True))
        weights /= _or_one(np.linalg.norm(weights, axis=1, keepdims=True))
        return cls(grid, first.astype(np.int32), weights.astype(np.float16), count, gains)

    @classmethod
    def perfect(cls, extent: Extent) -> "Correlations":
        """One cell acts everywhere. No sum can have a larger error than that gives it."""
        weights = np.zeros((4, _BAND), np.float16)
        weights[:, 0] = 1
        return cls(np.linspace(extent.low, extent.high, 4), np.zeros(4, np.int32), weights, 1)

    @property
    def are_perfect(self) -> bool:
        """Whether they come from `perfect`."""
        return self.cells == 1

    def errors(self, x: Floats, se: Floats, shocks: Shocks) -> Floats:
        """Errors of the size `se` at x, a column for each draw."""
        from_grid, weights = self._near(x, se)
        block, within = np.divmod(weights.indices.reshape(-1, _BAND), _BAND)
        used, block = _compacted(block, self.cells // _BAND + 1)
        weights = _rows_of(
            weights.data.reshape(block.shape), block * _BAND + within, used.size * _BAND
        )
        return from_grid @ (weights @ shocks.of_blocks(used.tolist()))

    def of_sums(self, x: Floats, se: Floats, sums: "csr_array") -> "csr_array":
        """The cells' weights in each weighted sum, a row of `sums`, of the curve at x."""
        from_grid, weights = self._near(x, se)
        return sums @ from_grid @ weights

    def error_of_sums(self, weights: Floats) -> Floats:
        """The standard error of each sum, given its cells' weights as a row."""
        norms = np.hypot.reduce(weights, axis=1)
        widths = (weights.sum(axis=1) / _or_one(norms)) ** 2 / _CELLS_AT_A_POINT
        return norms * np.sqrt(np.interp(widths, SUM_WIDTHS, self.gains))

    def _near(self, x: Floats, se: Floats) -> tuple["csr_array", "csr_array"]:
        """Cubic interpolation from the points of the grid about x, and the cells' weights there.

        The first is scaled so that each point's spread is exactly `se`.
        """
        place = np.interp(x, self.grid, np.arange(self.grid.size))
        start = np.clip(place.astype(np.int64) - 1, 0, self.grid.size - 4)
        shares = np.vander(place - start, 4) @ _CUBIC
        near, points = _compacted(start[:, None] + np.arange(4), self.grid.size)
        columns = (self.first[near, None] + np.arange(_BAND, dtype=np.int32)) % self.cells
        weights = _rows_of(self.weights[near].astype(float), columns, self.cells)
        variance = np.zeros(x.size)
        for lag in range(4):
            covariances = weights[lag:].multiply(weights[: near.size - lag]).sum(axis=1)
            for k in range(4 - lag):
                products = shares[:, k] * shares[:, k + lag] * covariances[points[:, k]]
                variance += 2 * products if lag else products
        shares *= (se / np.sqrt(_or_one(variance)))[:, None]
        return _rows_of(shares, points, near.size), weights


def _compacted(indices: NDArray[Any], size: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """As ``np.unique(indices, return_inverse=True)`` for indices below `size`, without a sort."""
    is_used = np.zeros(size, bool)
    is_used[indices] = True
    return np.flatnonzero(is_used), (np.cumsum(is_used) - 1)[indices]


def _rows_of(values: Floats, columns: NDArray[Any], width: int) -> "csr_array":
    from scipy.sparse import csr_array

    starts = np.arange(len(values) + 1) * values.shape[1]
    return csr_array((values.ravel(), columns.ravel(), starts), shape=(len(values), width))


def _or_one(sizes: Floats) -> Floats:
    """Divisors that leave a curve without noise as it is."""
    return np.where(sizes > 0, sizes, 1)
