"""The peaks of one curve that noise does not explain. See docs/methods/reading.md."""

import numpy as np

from fastsmooth._results.covariance import Shocks
from fastsmooth._results.curve import Curve, batches, rounding_of
from fastsmooth._results.turns import WIDEST, flattening_widths, forced_peaks
from fastsmooth._runtime.compile import Floats

_RISK_AFTER_A_SEARCH = 0.4
"""A search stops at the smoothness where noise looks most like a signal. In simulations that made
false peaks 2 to 3.5 times as common as at a fixed smoothness."""

_NEARLY_EQUAL = 0.02
"""In standard errors."""

_DRAWS_IN_A_TAIL = 25
_FEWEST_DRAWS = 1000
_MOST_DRAWS = 20_000
_POINTS_ON_A_PEAK = 65
_MOST_ZOOMS = 6


def find_peaks(curve: Curve, level: float, sign: int, is_chosen: bool) -> Floats:
    """A row for each maximum of sign × the curve: x, its lower and upper limits, the height.

    `is_chosen` says that the smoothness was chosen from the same rows.
    """
    outline, heights = curve.outline
    period, slopes = curve.extent.period, np.diff(sign * heights)
    if not period and not ((slopes[:-1] > 0) & (slopes[1:] <= 0)).any():
        return np.empty((0, 4))
    # Only where there are rows: between them, a swing of the curve shows nothing.
    x = curve.observed
    values = sign * curve.predictor(x)
    risk = (1 - level) * (_RISK_AFTER_A_SEARCH if is_chosen else 1)
    reach = _tube(curve, values, risk)
    if period:  # one cycle, which starts and ends where no peak can be
        turns, cycle = np.divmod(np.argmin(values + reach) + np.arange(x.size + 1), x.size)
        x, values, reach = x[cycle] + turns * period, values[cycle], reach[cycle]
        outline, heights = np.r_[outline[:-1], outline + period], np.r_[heights[:-1], heights]
    feet = x[forced_peaks(values, reach)]
    draws = _enough_draws((1 - level) / 2) if feet.size else 0
    shocks = curve.shocks(draws, np.random.default_rng(0))
    rows = []
    for (left, right), (first, last) in zip(feet, np.searchsorted(outline, feet), strict=True):
        top = first + np.argmax(sign * heights[first : last + 1])
        lower, upper = _place_of_top(curve, left, right, sign, level, shocks)
        place = outline[top]
        blur = _blur(curve, place, x)
        ends = min(lower, place) - blur, max(upper, place) + blur
        lower, upper = np.clip(ends, min(left, place), max(right, place))
        shift = period if period and place >= curve.extent.high else 0
        rows.append([place - shift, lower - shift, upper - shift, heights[top]])
    return np.array(sorted(rows)).reshape(-1, 4)


def _tube(curve: Curve, values: Floats, risk: float) -> Floats:
    """How far from its `values` at the rows a curve may lie, to have only the real peaks."""
    se, rounding = curve.predictor_se(curve.observed, rougher=False), rounding_of(values)
    cycles = 2 if curve.extent.period else 1
    narrowest, widest = (
        forced_peaks(np.tile(values, cycles), np.tile(width * se + rounding, cycles))
        for width in (0, WIDEST)
    )
    # There is nothing to simulate where no width would change the peaks, or there is no noise.
    if len(narrowest) == len(widest) or curve.correlations(rougher=False).are_perfect:
        return WIDEST * se + rounding
    return _noise_width(curve, se, risk) * se + rounding


def _noise_width(curve: Curve, se: Floats, risk: float) -> float:
    """The tube, in standard errors, in which noise alone has a peak with that chance.

    A flat curve is the worst case, since any slope makes one side of a peak harder to get.
    """
    x, rng = curve.observed, np.random.default_rng(0)
    cycles = 2 if curve.extent.period else 1
    widths = []
    for batch in batches(_enough_draws(risk), x.size):
        paths = curve.correlations(rougher=False).errors(x, se, curve.shocks(batch.size, rng)).T
        widths.append(flattening_widths(np.tile(paths, cycles), np.tile(se, cycles)))
    return float(np.quantile(np.concatenate(widths), 1 - risk))


def _blur(curve: Curve, place: float, rows: Floats) -> float:
    """How far a top may be off because it falls between rows.

    Rows pin down a top that is a parabola at their spacing, and so falls four times as far in
    two gaps as in one. A spike has fallen all the way in one, and may be anywhere in the gap.
    """
    nearest = np.abs(rows - place).argmin()
    gap = np.diff(rows[max(nearest - 1, 0) : nearest + 2]).mean()
    values = curve.bands.linear.curve(place + gap * np.arange(-2.0, 3), 0, rougher=True)[:, 0]
    near, far = 2 * values[2] - values[[1, 0]] - values[[3, 4]]
    return gap * float(np.clip((4 * near / far - 1) / 3, 0, 1) if abs(far) > abs(near) else 1)


def _place_of_top(
    curve: Curve, left: float, right: float, sign: int, level: float, shocks: Shocks
) -> Floats:
    """The range of the tops of plausible curves, on a grid that closes in on them."""
    for _ in range(_MOST_ZOOMS):
        x = np.linspace(left, right, _POINTS_ON_A_PEAK)
        draws = sign * curve.draws(x, shocks)
        tops = draws.argmax(axis=0)
        first, last = max(tops.min() - 1, 0), min(tops.max() + 1, x.size - 1)
        if 2 * (last - first) > x.size:
            break
        left, right = x[first], x[last]
    # Points of nearly equal height share a top, so it neither jumps nor keeps to the grid.
    softness = max(_NEARLY_EQUAL * curve.predictor_se(x, rougher=True).min(), rounding_of(draws))
    shares = np.exp((draws - draws.max(axis=0)) / softness)
    places = x[0] + (x - x[0]) @ shares / shares.sum(axis=0)
    return np.quantile(places, [(1 - level) / 2, (1 + level) / 2])


def _enough_draws(tail: float) -> int:
    return int(np.clip(_DRAWS_IN_A_TAIL / tail, _FEWEST_DRAWS, _MOST_DRAWS))
