"""Areas, crossings and draws of one curve. See docs/methods/reading.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastsmooth._results.bands import Bands, Uncertainty
from fastsmooth._results.covariance import Correlations, Shocks
from fastsmooth._results.extent import Extent, Ruler, subdivided
from fastsmooth._results.model import Linearised, Model, SourceModel
from fastsmooth._results.quartics import OfX, Quartics
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

_VALUES_AT_A_TIME = 1 << 22

_MANY_DF = 2000

_NO_NOISE = 1e-10
"""A median standard error, as a share of the curve's range. No instrument is that precise."""

_AT_A_KINK = 1e-6
"""The largest that data without noise are allowed, since the fit's misses pass for noise."""

_ROUNDING = 1e-13
"""Differences below this share of the curve's size are not features of it."""


class Curve(ABC):
    """One fitted curve with its errors. All positions are floats on the data's axis."""

    extent: Extent

    @abstractmethod
    def evaluate(self, x: Floats, deriv: int = 0) -> Floats:
        """The curve or a derivative, in the shape of x."""

    @abstractmethod
    def predictor(self, x: Floats, deriv: int = 0) -> Floats:
        """The same at flat x, on the scale of the link if there is one."""

    @property
    @abstractmethod
    def grid(self) -> Floats:
        """Points over the extent, about one for each degree of freedom."""

    @property
    @abstractmethod
    def observed(self) -> Floats:
        """Values of x that rows have, in order: about eight for each degree of freedom, or all."""

    @property
    @abstractmethod
    def bands(self) -> Bands:
        """Its errors. Using them raises ValueError if the fit has none."""

    @abstractmethod
    def correlations(self, rougher: bool) -> Correlations:
        """Those of the errors of the curve, or of the rougher one about which bands are built."""

    @cached_property
    def why_no_bands(self) -> str:
        """The reason that the fit has no bands; empty if it has."""
        try:
            self.bands.margins(np.array([self.extent.low]))
        except ValueError as error:
            return str(error)
        return ""

    def sample(self, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        """Plausible curves, as columns."""
        return self.bands.from_linear(self.draws(x, self.shocks(size, rng)))

    def integrate(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The integrals between pairs of limits, and their errors from noise and bias, if any."""
        from scipy.sparse import csr_array

        needs_detail = not (self.why_no_bands or self.correlations(rougher=False).are_perfect)
        extent, grid = self.extent, subdivided(self.grid, 4 if needs_detail else 1)
        limits = extent.fold(np.r_[a, b])
        if not extent.period:
            beyond = np.geomspace(1 / 64, 2.0**40, 47) * extent.width
            grid = extent.widened(grid, beyond)
            grid = grid[(limits.min() < grid) & (grid < limits.max())]
        edges = np.union1d(grid, limits)
        if edges.size == 1:
            return np.zeros(a.size), np.zeros(a.size)
        tolerance = 1e-9 * np.ptp(self.evaluate(self.grid))
        pieces = Quartics.through(self.evaluate, edges, lambda *_: tolerance, 16 * edges.size + 999)
        nodes, weights = pieces.quadrature()
        first, last = np.searchsorted(pieces.edges, limits).reshape(2, -1, 1)
        cycles = np.zeros((2, a.size, 1))
        if extent.period:
            cycles = np.rint((np.r_[a, b] - limits) / extent.period).reshape(cycles.shape)
        areas = np.r_[0, np.cumsum((weights * self.evaluate(nodes)).sum(axis=1))]
        values = (areas[last] - areas[first] + (cycles[1] - cycles[0]) * areas[-1])[:, 0]
        if self.why_no_bands:
            return values, np.full(a.size, np.nan)

        x = nodes.ravel()
        starts = np.arange(len(nodes) + 1) * nodes.shape[1]
        by_piece = csr_array((weights.ravel(), np.arange(x.size), starts))
        correlations = self.correlations(rougher=False)
        of_pieces = correlations.of_sums(x, self.bands.se(x, 0, "varying"), by_piece)
        rougher = self.bands.from_linear(self.bands.linear.curve(x, 0, rougher=True))[:, 0]
        bias = by_piece @ (self.evaluate(x) - rougher)
        piece, se = np.arange(len(nodes)), np.empty(a.size)
        for rows in batches(a.size, piece.size):
            times = (cycles[1] - cycles[0])[rows] + (piece < last[rows]) - (piece < first[rows])
            se[rows] = np.hypot(correlations.error_of_sums(times @ of_pieces), times @ bias)
        return values, se

    def solve(self, y: float, level: float) -> Floats:
        """A row for each place where the curve equals y: x, and where the band stops holding y."""
        x, values = self.outline
        signs = np.sign(values - y) * (np.abs(values - y) > rounding_of(values))
        (crossed,) = np.nonzero(signs[:-1] * signs[1:] < 0)
        roots = _roots(lambda at: self.evaluate(at) - y, x[crossed], x[crossed + 1])
        reached = (signs == 0) & np.r_[True, signs[:-1] != 0]
        reached[-1] &= not self.extent.period
        roots = np.sort(np.r_[roots, x[reached]])
        if self.why_no_bands or not roots.size:
            return np.c_[roots, np.full((roots.size, 2), np.nan)]

        def excluded(at: Floats) -> Floats:
            lower, upper = self.bands.band(at, 0, "varying", level, "pointwise").T
            return np.maximum(lower - y, y - upper)

        if period := self.extent.period:
            x = np.r_[x[:-1] - period, x[:-1], x + period]
        is_out = excluded(x) > 0
        lower = -_first_exit(lambda at: excluded(-at), -x[::-1], is_out[::-1], -roots)
        upper = _first_exit(excluded, x, is_out, roots)
        half = period / 2
        whole = (upper - lower > 2 * half) & (half > 0)
        return np.c_[
            roots, np.where(whole, roots - half, lower), np.where(whole, roots + half, upper)
        ]

    @cached_property
    def outline(self) -> tuple[Floats, Floats]:
        """Points between which the curve only rises or falls, and its values there."""
        from scipy.optimize.elementwise import find_minimum

        x = subdivided(self.grid, 12)
        if self.extent.period:
            x = np.r_[x[-2] - self.extent.period, x]
        slopes = np.sign(np.diff(self.evaluate(x)))
        (turns,) = np.nonzero(slopes[:-1] * slopes[1:] < 0)
        if turns.size:
            # About the middle point, or a far origin would set the tolerance.
            middle = x[turns + 1]
            found = find_minimum(
                lambda step, middle, slope: -slope * self.evaluate(middle + step),
                (x[turns] - middle, 0 * middle, x[turns + 2] - middle),
                args=(middle, slopes[turns]),
                tolerances={"xatol": 1e-10 * self.extent.width},
            )
            x = np.union1d(x, self.extent.fold(middle + np.nan_to_num(found.x)))
        x = x[x >= self.extent.low]
        return x, self.evaluate(x)

    def predictor_se(self, x: Floats, rougher: bool) -> Floats:
        """The standard error on the scale of any link, where errors are symmetric."""
        return np.sqrt(self.bands.linear.variance(x, 0, "varying", rougher))

    def shocks(self, size: int, rng: np.random.Generator) -> Shocks:
        """The randomness of `size` draws."""
        return Shocks(size, self.bands.freedom("varying"), rng)

    def draws(self, x: Floats, shocks: Shocks) -> Floats:
        """Plausible curves on the scale of any link, as columns."""
        se = self.predictor_se(x, rougher=True)
        errors = self.correlations(rougher=True).errors(self.extent.fold(x), se, shocks)
        return self.bands.linear.curve(x, 0, rougher=True) + errors


class CurveOfRows(Curve):
    """A column of a model. `twin` is a model of that curve in memory: itself, or a stand-in."""

    def __init__(
        self, model: SourceModel, column: int, twin: Model, uncertainty: Callable[[], Bands]
    ) -> None:
        self._model, self._column, self._twin = model, column, twin
        self.extent = Extent.of(model.sample.bounds, model.period)
        self._uncertainty = uncertainty
        self._correlations: dict[bool, Correlations] = {}

    def evaluate(self, x: Floats, deriv: int = 0) -> Floats:
        return self._model.evaluate(x.ravel(), deriv)[:, self._column].reshape(x.shape)

    def predictor(self, x: Floats, deriv: int = 0) -> Floats:
        return self._model.predictor(x, deriv)[:, self._column]

    @property
    def linearised(self) -> Linearised | None:
        """How the curve follows from its twin, if it is not linear in y."""
        return self._model.linearised

    @property
    def grid(self) -> Floats:
        return self._landmarks[0]

    @property
    def observed(self) -> Floats:
        return self._landmarks[1]

    @cached_property
    def _landmarks(self) -> tuple[Floats, Floats]:
        model = self._twin if self.why_no_bands else self._linear.probed(rougher=False)
        ruler = Ruler(model, self.extent)
        grid = ruler.grid(per_df=1, fewest=8)
        return grid, ruler.nearest_rows(subdivided(grid, 8))

    def breaks(self) -> Floats:
        """Where the curve, or the rougher one, may have a kink; empty if that is not known."""
        return (self._twin if self.why_no_bands else self._linear.model(rougher=True)).breaks

    @cached_property
    def bands(self) -> Bands:
        return self._uncertainty()

    @property
    def _linear(self) -> Uncertainty:
        return cast(Uncertainty, self.bands.linear)

    @cached_property
    def _is_exact(self) -> bool:
        """Whether the data have no noise, and the fit so many df that it pays to use that."""
        if self.grid.size < _MANY_DF:
            return False
        se = self.predictor_se(self.grid, rougher=False)
        height = np.ptp(self.predictor(self.grid))
        return bool(np.median(se) < _NO_NOISE * height and se.max() < _AT_A_KINK * height)

    def correlations(self, rougher: bool) -> Correlations:
        if self._is_exact:
            return Correlations.perfect(self.extent)
        if rougher not in self._correlations:
            self._correlations[rougher] = self._linear.correlations(rougher, self.extent)
        return self._correlations[rougher]


def rounding_of(values: Floats) -> float:
    """The difference between values of a curve that rounding could explain."""
    return _ROUNDING * np.ptp(values) + 8 * np.spacing(np.abs(values).max())


def batches(count: int, values_each: int) -> list[Any]:
    """The numbers below `count`, in batches of a bounded number of values."""
    return np.array_split(
        np.arange(count), min(count, 1 + count * values_each // _VALUES_AT_A_TIME)
    )


def _roots(function: OfX, left: Floats, right: Floats) -> Floats:
    """A zero in each bracket; its left end where rounding has hidden the change of sign."""
    from scipy.optimize.elementwise import find_root

    if not left.size:
        return left
    found = find_root(function, (left, right), tolerances={"xatol": 1e-14 * (right - left).min()})
    return np.where(np.isnan(found.x), left, found.x)


def _first_exit(excluded: OfX, x: Floats, is_out: Any, starts: Floats) -> Floats:
    """Where `excluded` first turns positive beyond each start; the grid's end if it never does."""
    (outside,) = np.nonzero(is_out)
    following = np.searchsorted(x[outside], starts, "right")
    leaves = following < outside.size
    exits, first_out = np.full(starts.size, x[-1]), outside[following[leaves]]
    exits[leaves] = _roots(excluded, np.maximum(x[first_out - 1], starts[leaves]), x[first_out])
    return exits
