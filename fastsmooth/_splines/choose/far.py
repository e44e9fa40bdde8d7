"""A few x far beyond the rest, which the default splines reach in straight lines.

A smooth curve carries its slope into such a gap, and swings far out before it turns back. So the
last x before the gap is a *corner*, where the slope may jump, and so is each far x but the last.
"""

from functools import partial
from typing import Any

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats

Corners = tuple[Floats, Floats]
"""Those below the bulk of x and those above it, in increasing order."""

NO_CORNERS: Corners = np.empty(0), np.empty(0)

OUTER_EIGHTHS = np.array([1, 7]) / 8

_FAR = 3
"""A far x is this many times as far as its neighbour is from the opposite outer eighth."""
_MOST_FAR = 4
"""Distinct x at either end. More may have a shape of their own, for the knots to follow."""


def find_corners(rows: Source, first: float, last: float) -> Corners:
    """The corners, given the quantiles of x at `OUTER_EIGHTHS`. A heavy tail costs a pass."""
    low, high = rows.bounds
    if not (first < last and (_is_far(first, low, last) or _is_far(last, high, first))):
        return NO_CORNERS
    ends = rows.reduce(partial(_outermost_of, first, last), join=partial(_outermost, first, last))
    below = _corners_along(ends[ends <= first][::-1], last)[::-1]
    return below, _corners_along(ends[ends >= last], first)


def may_have_corners(rows: Ragged, first: Floats, last: Floats) -> Any:
    """Whether each curve has a far x, given the first and the last of its eighths."""
    low, high = rows.bounds
    is_heavy = _is_far(first, low, last) | _is_far(last, high, first)
    if not is_heavy.any():
        return is_heavy
    left, right, first, last = (
        rows.x[:-1],
        rows.x[1:],
        rows.spread(first)[1:],
        rows.spread(last)[1:],
    )
    far = np.zeros(rows.x.size)
    far[1:] = (left >= last) & _is_far(left, right, first)
    far[1:] += (right <= first) & _is_far(right, left, last)
    far[rows.starts[:-1]] = 0
    return rows.sums(far) > 0


def _is_far(inner: Any, outer: Any, origin: Any) -> Any:
    return abs(outer - origin) / _FAR > abs(inner - origin)


def _corners_along(levels: Floats, origin: float) -> Floats:
    """Of some distinct x that lead away from an origin, those from the first wide gap on."""
    return levels[:-1][np.logical_or.accumulate(_is_far(levels[:-1], levels[1:], origin))]


def _outermost_of(first: float, last: float, chunk: Sample) -> Floats:
    return _outermost(first, last, chunk.x)


def _outermost(first: float, last: float, *parts: Floats) -> Floats:
    """The distinct x that could be far or corners: a few at either end, beyond two quantiles."""
    levels = np.unique(np.concatenate([x[(x <= first) | (x >= last)] for x in parts]))
    kept = _MOST_FAR + 1
    return np.concatenate((levels[levels <= first][:kept], levels[levels >= last][-kept:]))
