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
    if not _is_heavy(*rows.bounds, first, last):
        return NO_CORNERS
    ends = rows.reduce(partial(_outermost_of, first, last), join=partial(_outermost, first, last))
    below = _corners_along(ends[ends <= first][::-1], last)[::-1]
    above = _corners_along(ends[ends >= last], first)
    return below[below == below], above[above == above]


def corners_of_each(rows: Ragged, first: Floats, last: Floats) -> Corners:
    """As `find_corners`, with a row for each curve and NaN for none. All have five distinct x."""
    heavy = _is_heavy(*rows.bounds, first, last)[:, None]
    if not heavy.any():
        return np.empty((first.size, 0)), np.empty((first.size, 0))
    (ties, starts), outer = rows.levels, np.arange(_MOST_FAR, -1, -1)
    levels = rows.x if ties is None else rows.x[ties[:-1]]
    lowest, highest = levels[starts[:-1, None] + outer], levels[starts[1:, None] - 1 - outer]
    first, last = first[:, None], last[:, None]
    below = _corners_along(np.where(heavy & (lowest <= first), lowest, np.nan), last)
    above = _corners_along(np.where(heavy & (highest >= last), highest, np.nan), first)
    return below[:, ::-1], above


def _is_heavy(low: Any, high: Any, first: Any, last: Any) -> Any:
    return (first < last) & (_is_far(first, low, last) | _is_far(last, high, first))


def _is_far(inner: Any, outer: Any, origin: Any) -> Any:
    return abs(outer - origin) / _FAR > abs(inner - origin)


def _corners_along(levels: Floats, origin: Any) -> Floats:
    """Distinct x that lead away from an origin, less the last; NaN up to the first wide gap."""
    inner, outer = levels[..., :-1], levels[..., 1:]
    return np.where(np.logical_or.accumulate(_is_far(inner, outer, origin), -1), inner, np.nan)


def _outermost_of(first: float, last: float, chunk: Sample) -> Floats:
    return _outermost(first, last, chunk.x)


def _outermost(first: float, last: float, *parts: Floats) -> Floats:
    """The distinct x that could be far or corners: a few at either end, beyond two quantiles."""
    levels = np.unique(np.concatenate([x[(x <= first) | (x >= last)] for x in parts]))
    kept = _MOST_FAR + 1
    return np.concatenate((levels[levels <= first][:kept], levels[levels >= last][-kept:]))
