"""From the user's options to knots: given, uniform or at quantiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._data.sample import Sample, wrap
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.options import one_of, whole_number
from fastsmooth._select.amounts import read_amounts
from fastsmooth._splines.basis.limits import check_spread
from fastsmooth._splines.basis.space import MAX_DEGREE, Space
from fastsmooth._splines.choose.far import NO_CORNERS, OUTER_EIGHTHS, Corners, find_corners

MAX_KNOTS = 10**6
"""In one space, or in all the candidates together."""

_KNOTS_PER_ROW = 10
_ALWAYS_ALLOWED = 10_000
"""So many knots cost little, however few the rows."""

_SAME_PHASE = 1e-9
"""Of a period. Wrapping leaves equal phases a rounding error apart."""

_HEAVY_TAIL = 2
"""The outer sixteenth of the rows spans this many times what the middle seven eighths do."""
_HALVINGS_SPARED = 4
"""So a heavy tail's last interval holds about a dozen rows."""


@dataclass(frozen=True)
class KnotOptions:
    """The checked options that shape a space. `knots` and `bounds` are None if x decides them.

    `order` is that of the penalty, or 0 without one. A bare basis is not `to_fit`. With
    `bridging`, placed knots make corners before far x.
    """

    axis: Axis
    knots: Floats | None
    placement: str
    bounds: tuple[float, float] | None
    degree: int
    ends: str
    period: float
    order: int = 0
    to_fit: bool = True
    bridging: bool = False

    def limits(self, rows: Source) -> tuple[float, float]:
        """The bounds: as given, else the range of x, or one period from the smallest x."""
        if self.bounds is not None:
            return self.bounds
        low, high = rows.bounds
        if self.period:
            high = low + self.period
            if high == low:
                raise ValueError(f"period is {self.period:g}, which is lost in rounding beside x")
        if not high - low < np.inf:
            raise ValueError("x spans more than a float can hold; scale it down")
        return low, high if high > low else low + max(1.0, abs(low))

    def space(self, rows: Source, knots: Floats, straight: tuple[int, int] = (0, 0)) -> Space:
        """The space on sorted knots within the bounds."""
        space = Space(knots, *self.limits(rows), self.degree, self.ends, self.period, straight)
        if self.to_fit:
            check_spread(space, self.order)
        return space

    def given_space(self, rows: Source) -> Space:
        """The space on the user's knots, without those on an end or repeated to no effect."""
        assert self.knots is not None
        knots, (low, high) = self.knots, self.limits(rows)
        if self.period:
            outside = (knots < low) | (knots > high)
            knots = np.sort(np.where(outside, low + (knots - low) % self.period, knots))
        elif knots.size and (knots[0] < low or knots[-1] > high):
            outlier = knots[0] if knots[0] < low else knots[-1]
            raise ValueError(
                f"knots must lie within the bounds {self.interval(low, high)}; got "
                f"{self.show(outlier)}. Drop such knots, or pass wider bounds"
            )
        knots = knots[(low < knots) & (knots < high)]
        repeats = np.arange(knots.size) - np.searchsorted(knots, knots)
        space = self.space(rows, knots[repeats <= self.degree])
        if self._crowding:
            count = self.degree + 3 - self.order
            spans = space.t[count - 1 :] - space.t[: 1 - count]
            if ((spans > 0) & (spans < self._crowding)).any():
                raise ValueError(
                    f"with period and penalty_order={self.order}, no {count} knots may lie within "
                    f"{self._crowding:.2g} of each other; drop some, or give n_knots"
                )
        return space

    @property
    def _crowding(self) -> float:
        """A periodic penalty loses its digits on several knots within this distance."""
        return self.period * 1e-11 ** (1 / (self.order - 0.5)) if self.order > 1 else 0.0

    def placed_spaces(self, rows: Source, counts: list[int]) -> list[Space]:
        """A space for each number of knots, or with fewer where they coincide.

        Quantiles are R's type 7, of the x within the bounds.
        """
        if not counts:
            return []
        shares = np.concatenate([*map(_even_shares, counts), OUTER_EIGHTHS[: 2 * self.bridging]])
        placed = self._place(rows, np.arange(shares.size) >= sum(counts), shares)
        corners = find_corners(rows, *placed[-2:]) if self.bridging else NO_CORNERS
        ends = pairwise(accumulate(counts, initial=0))
        return [self._merged(rows, placed[start:stop], corners) for start, stop in ends]

    def nested_spaces(self, rows: Source, intervals: list[int]) -> list[Space]:
        """The spaces on `nested_knots`, from the fewest intervals to the most."""
        place = partial(self._place, rows, True)
        nested = nested_knots(place, rows.n_rows, intervals, self.bridging)
        corners = find_corners(rows, *nested[0, [1, 13]]) if self.bridging else NO_CORNERS
        return [self._merged(rows, knots[knots == knots], corners) for knots in nested]

    def _place(self, rows: Source, on_rows: Any, shares: Floats) -> Floats:
        """The positions for some shares. This may take passes, so ask for all at once."""
        low, high = self.limits(rows)
        if self.placement == "uniform" or not shares.size:
            return low + (high - low) * shares
        return self._quantiles(rows, shares, on_rows)

    def _merged(self, rows: Source, knots: Floats, corners: Corners) -> Space:
        """The space on placed knots, without those that coincide or lie on a bound."""
        knots, (low, high) = np.sort(knots), self.limits(rows)
        gap = self.period * _SAME_PHASE + 4 * math.ulp(high) if self.period else 0.0
        distinct = knots - np.concatenate(([low], knots[:-1])) > gap
        knots = knots[distinct & (knots > low) & (high - knots > gap)]
        if self._crowding:  # keep the first knot in each stretch of that length
            knots = knots[np.diff((knots - low) // self._crowding, prepend=0) > 0]
        below, above = corners
        if not (below.size or above.size):
            return self.space(rows, knots)
        between = knots[(knots > below.max(initial=low)) & (knots < above.min(initial=high))]
        knots = np.concatenate((below.repeat(self.degree), between, above.repeat(self.degree)))
        # A penalty straightens the empty intervals by itself.
        return self.space(rows, knots, (0, 0) if self.order else (below.size, above.size))

    def _quantiles(self, rows: Source, shares: Floats, on_rows: Any) -> Floats:
        low, high = self.limits(rows)
        first, count = 0, rows.n_rows
        if low > rows.bounds[0] or high < rows.bounds[1]:
            if self.period:
                rows = rows.changed(partial(wrap, low, self.period))
            else:
                first, count = rows.reduce(partial(_count_within, low, high)).tolist()
        if not count:
            raise ValueError(
                f"no x lies within the bounds {self.interval(low, high)}, so there are no "
                'quantiles for the knots; pass other bounds, or placement="uniform"'
            )
        return quantiles(lambda ranks: rows.order_statistics(first + ranks), count, shares, on_rows)

    def show(self, position: float) -> str:
        """A position in the user's units, for a message."""
        value = self.axis.restore(np.array([position]))[0]
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    def interval(self, low: float, high: float) -> str:
        """Two positions in the user's units, for a message."""
        return f"[{self.show(low)}, {self.show(high)}]"


def quantiles(at_ranks: Callable[[Ints], Floats], n: Any, shares: Floats, on_rows: Any) -> Floats:
    """R's type 7 quantiles of n rows, from their order statistics; rounded to one if `on_rows`."""
    places = shares * (n - 1)
    if on_rows is not False:  # a tie stays halfway, so that −x gets mirrored knots
        places = np.where(on_rows, (np.floor(places + 0.5) + np.ceil(places - 0.5)) / 2, places)
    ranks = np.array([np.floor(places), np.ceil(places)], np.int64)
    below, above = at_ranks(ranks)
    return below + (above - below) * (places - ranks[0])


def nested_knots(
    place: Callable[[Floats], Floats], n: int, intervals: list[int], bridging: bool
) -> Floats:
    """Automatic knots for n rows, by rung; unsorted on the last axis, where NaN stands for none.

    `place` gives the positions for some shares, and `intervals` are powers of two from 16. A heavy
    tail gets more knots, at shares that halve to the last row: under one wide polynomial its
    farthest rows would swamp the leave-one-out score. Where corners take those rows, the knots stop
    short: at the small λ that the bulk needs, the curve would swing through the last few.
    """
    halves, most = 0.5 ** np.arange(4, max(n.bit_length(), 4) + 1), max(intervals)
    placed = place(np.concatenate((halves, 1 - halves, _even_shares(most - 1))))
    lower, upper = placed[..., : halves.size], placed[..., halves.size : 1 - most]
    even, middle = placed[..., 1 - most :], upper[..., :1] - lower[..., :1]
    nested = np.full((len(intervals), *even.shape), np.nan)
    for knots, count in zip(nested, intervals, strict=True):
        knots[..., : count - 1] = even[..., most // count - 1 :: most // count]
    for tail in lower, upper:
        heavy = np.abs(tail[..., -1:] - tail[..., :1]) > _HEAVY_TAIL * middle
        if heavy.any():
            tail = tail[..., : max(halves.size - _HALVINGS_SPARED * bridging, 1)]
            added = np.broadcast_to(np.where(heavy, tail, np.nan), (len(intervals), *tail.shape))
            nested = np.concatenate((nested, added), axis=-1)
    return nested


def _even_shares(count: int) -> Floats:
    """The shares of the rows below so many knots."""
    return np.arange(1, count + 1) / (count + 1)


def _count_within(low: float, high: float, sample: Sample) -> Ints:
    """How many x lie below the bounds, and how many within."""
    below = np.count_nonzero(sample.x < low)
    return np.array([below, np.count_nonzero(sample.x <= high) - below])


def read_knot_options(
    axis: Axis, knots: Any, placement: str, bounds: Any, degree: int, ends: str, period: Any
) -> KnotOptions:
    """Check the options. A `period` replaces `ends`."""
    degree = whole_number(degree, "degree", high=MAX_DEGREE)
    one_of(placement, "placement", ("quantile", "uniform"))
    if ends == "natural" and degree != 3:
        raise ValueError(f"natural splines are cubic; got degree={degree}. Leave degree out")
    if knots is not None:
        knots = _finite(axis.positions(knots, "knots"), "knots")
        if knots.ndim != 1:
            raise ValueError(
                f"knots must be a sequence of positions; got shape {knots.shape}. "
                "For a number of knots, give n_knots (df for a basis)"
            )
        if knots.size > MAX_KNOTS:
            raise ValueError(f"knots can hold at most {MAX_KNOTS}; got {knots.size}. Drop some")
        knots = np.sort(knots)
    if bounds is not None:
        pair = _finite(axis.positions(bounds, "bounds"), "bounds")
        if pair.shape != (2,) or not pair[0] < pair[1]:
            raise ValueError(f"bounds must be (low, high) with low < high; got {bounds!r}")
        bounds = tuple(pair.tolist())
    if period is None:
        return KnotOptions(axis, knots, placement, bounds, degree, ends, 0.0)
    if ends == "natural":
        raise ValueError("a periodic spline has no ends to be natural at; drop period or natural")
    length = axis.period(period)
    if length.ndim or not 0 < length < np.inf:
        raise ValueError(f"period must be one positive, finite length; got {period!r}")
    if bounds is not None:
        if abs(bounds[1] - bounds[0] - length) > 1e-9 * length + 4 * np.spacing(abs(bounds[1])):
            raise ValueError(
                f"bounds must be one period apart; they are {bounds[1] - bounds[0]:g} apart and "
                f"period is {length:g}. Leave bounds out, or give (low, low + period)"
            )
        bounds = bounds[0], bounds[0] + float(length)
    return KnotOptions(axis, knots, placement, bounds, degree, "periodic", float(length))


def read_counts(n_knots: Any, knots: Floats | None, n: int, m: int) -> Floats | None:
    """`n_knots`, as `read_amounts` returns it, for n rows and m curves. Refuse too many knots."""
    most = min(max(_KNOTS_PER_ROW * n, _ALWAYS_ALLOWED), MAX_KNOTS)
    if knots is not None and knots.size > most:
        raise ValueError(f"knots can hold at most {most} for {n} rows; got {knots.size}. Drop some")
    if n_knots is None:
        return None
    if knots is not None:
        raise ValueError("knots and n_knots both set the knots; give only one")
    counts = read_amounts(n_knots, "n_knots", m)
    wrong = (counts != np.floor(counts)) | (counts > most)
    if wrong.any():
        raise ValueError(
            f"n_knots must be a whole number from 0 to {most} for {n} rows; "
            f"got {counts[wrong][0]:g}"
        )
    if len(counts) > 1 and counts.sum() > MAX_KNOTS:
        raise ValueError(
            f"the candidates in n_knots can add up to at most {MAX_KNOTS}; got {counts.sum():.0f}. "
            "List fewer, such as a geometric sequence"
        )
    return counts


def _finite(values: Floats, name: str) -> Floats:
    if not np.isfinite(values).all():
        raise ValueError(f"{name} has missing or infinite values; give finite positions")
    return values
