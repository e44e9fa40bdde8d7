"""Areas, crossings, peaks and draws of one curve. See docs/methods/reading.md."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastsmooth._results.bands import Bands, Uncertainty
from fastsmooth._results.covariance import Correlations, Shocks
from fastsmooth._results.extent import Extent, Ruler, subdivided
from fastsmooth._results.model import Linearised, Model, SourceModel
from fastsmooth._results.quartics import OfX, Quartics
from fastsmooth._results.turns import WIDEST, flattening_widths, forced_peaks
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

_ROUNDING = 1e-13
"""Differences below this share of the curve's size are not features of it."""

_RISK_AFTER_A_SEARCH = 0.4
"""A search stops at the smoothness where noise looks most like a signal. In simulations that made
false peaks 2 to 3.5 times as common as at a fixed smoothness."""

_NEARLY_EQUAL = 0.02
"""In standard errors."""

_DRAWS_IN_A_TAIL = 25
_FEWEST_DRAWS, _MOST_DRAWS = 1000, 20_000
_VALUES_AT_A_TIME = 1 << 22
_POINTS_ON_A_PEAK = 65
_MOST_ZOOMS = 6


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
        return self.bands.from_linear(self._draws(x, self._shocks(size, rng)))

    def integrate(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """The integrals between pairs of limits, and their errors from noise and bias, if any."""
        from scipy.sparse import csr_array

        extent, grid = self.extent, subdivided(self.grid, 4)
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
        for rows in _batches(a.size, piece.size):
            times = (cycles[1] - cycles[0])[rows] + (piece < last[rows]) - (piece < first[rows])
            se[rows] = np.hypot(correlations.error_of_sums(times @ of_pieces), times @ bias)
        return values, se

    def solve(self, y: float, level: float) -> Floats:
        """A row for each place where the curve equals y: x, and where the band stops holding y."""
        x, values = self._outline
        signs = np.sign(values - y) * (np.abs(values - y) > _rounding(values))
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

    def peaks(self, level: float, sign: int, is_chosen: bool) -> Floats:
        """A row for each maximum of sign × the curve: x, its lower and upper limits, the height.

        `is_chosen` says that the smoothness was chosen from the same rows.
        """
        outline, heights = self._outline
        period, slopes = self.extent.period, np.diff(sign * heights)
        if not period and not ((slopes[:-1] > 0) & (slopes[1:] <= 0)).any():
            return np.empty((0, 4))
        # Only where there are rows: between them, a swing of the curve shows nothing.
        x = self.observed
        values = sign * self.predictor(x)
        risk = (1 - level) * (_RISK_AFTER_A_SEARCH if is_chosen else 1)
        reach = self._tube(values, risk)
        if period:  # one cycle, which starts and ends where no peak can be
            turns, cycle = np.divmod(np.argmin(values + reach) + np.arange(x.size + 1), x.size)
            x, values, reach = x[cycle] + turns * period, values[cycle], reach[cycle]
            outline, heights = np.r_[outline[:-1], outline + period], np.r_[heights[:-1], heights]
        feet = x[forced_peaks(values, reach)]
        draws = _enough_draws((1 - level) / 2) if feet.size else 0
        shocks = self._shocks(draws, np.random.default_rng(0))
        rows = []
        for (left, right), (first, last) in zip(feet, np.searchsorted(outline, feet), strict=True):
            top = first + np.argmax(sign * heights[first : last + 1])
            lower, upper = self._place_of_top(left, right, sign, level, shocks)
            place = outline[top]
            blur = self._blur(place, x)
            lower, upper = min(lower, place) - blur, max(upper, place) + blur
            shift = period if period and place >= self.extent.high else 0
            rows.append([place - shift, lower - shift, upper - shift, heights[top]])
        return np.array(sorted(rows)).reshape(-1, 4)

    @cached_property
    def _outline(self) -> tuple[Floats, Floats]:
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

    def _se(self, x: Floats, rougher: bool) -> Floats:
        """On the scale of any link, where errors are symmetric; and so are `_draws`."""
        return np.sqrt(self.bands.linear.variance(x, 0, "varying", rougher))

    def _shocks(self, size: int, rng: np.random.Generator) -> Shocks:
        return Shocks(size, self.bands.freedom("varying"), rng)

    def _draws(self, x: Floats, shocks: Shocks) -> Floats:
        errors = self.correlations(True).errors(self.extent.fold(x), self._se(x, True), shocks)
        return self.bands.linear.curve(x, 0, rougher=True) + errors

    def _tube(self, values: Floats, risk: float) -> Floats:
        """How far from its `values` at the rows a curve may lie, to have only the real peaks."""
        se, rounding = self._se(self.observed, False), _rounding(values)
        cycles = 2 if self.extent.period else 1
        narrowest, widest = (
            forced_peaks(np.tile(values, cycles), np.tile(width * se + rounding, cycles))
            for width in (0, WIDEST)
        )
        # Where no width would change the peaks, as without noise, there is nothing to simulate.
        width = WIDEST if len(narrowest) == len(widest) else self._noise_width(se, risk)
        return width * se + rounding

    def _noise_width(self, se: Floats, risk: float) -> float:
        """The tube, in standard errors, in which noise alone has a peak with that chance.

        A flat curve is the worst case, since any slope makes one side of a peak harder to get.
        """
        x, rng = self.observed, np.random.default_rng(0)
        cycles = 2 if self.extent.period else 1
        widths = []
        for batch in _batches(_enough_draws(risk), x.size):
            paths = self.correlations(False).errors(x, se, self._shocks(batch.size, rng)).T
            widths.append(flattening_widths(np.tile(paths, cycles), np.tile(se, cycles)))
        return float(np.quantile(np.concatenate(widths), 1 - risk))

    def _blur(self, place: float, rows: Floats) -> float:
        """How far a top may be off because it falls between rows.

        Rows pin down a top that is a parabola at their spacing, and so falls four times as far in
        two gaps as in one. A spike has fallen all the way in one, and may be anywhere in the gap.
        """
        nearest = np.abs(rows - place).argmin()
        gap = np.diff(rows[max(nearest - 1, 0) : nearest + 2]).mean()
        values = self.bands.linear.curve(place + gap * np.arange(-2.0, 3), 0, rougher=True)[:, 0]
        near, far = 2 * values[2] - values[[1, 0]] - values[[3, 4]]
        return gap * float(np.clip((4 * near / far - 1) / 3, 0, 1) if abs(far) > abs(near) else 1)

    def _place_of_top(
        self, left: float, right: float, sign: int, level: float, shocks: Shocks
    ) -> Floats:
        """The range of the tops of plausible curves, on a grid that closes in on them."""
        for _ in range(_MOST_ZOOMS):
            x = np.linspace(left, right, _POINTS_ON_A_PEAK)
            draws = sign * self._draws(x, shocks)
            tops = draws.argmax(axis=0)
            first, last = max(tops.min() - 1, 0), min(tops.max() + 1, x.size - 1)
            if 2 * (last - first) > x.size:
                break
            left, right = x[first], x[last]
        # Points of nearly equal height share a top, so it neither jumps nor keeps to the grid.
        softness = max(_NEARLY_EQUAL * self._se(x, True).min(), _rounding(draws))
        shares = np.exp((draws - draws.max(axis=0)) / softness)
        places = x[0] + (x - x[0]) @ shares / shares.sum(axis=0)
        return np.quantile(places, [(1 - level) / 2, (1 + level) / 2])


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

    def correlations(self, rougher: bool) -> Correlations:
        if rougher not in self._correlations:
            self._correlations[rougher] = self._linear.correlations(rougher, self.extent)
        return self._correlations[rougher]


def _rounding(values: Floats) -> float:
    return _ROUNDING * np.ptp(values) + 8 * np.spacing(np.abs(values).max())


def _enough_draws(tail: float) -> int:
    return int(np.clip(_DRAWS_IN_A_TAIL / tail, _FEWEST_DRAWS, _MOST_DRAWS))


def _batches(count: int, values_each: int) -> list[Any]:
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
