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
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._splines.basis.space import Space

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


def straight_ends(rows: Source, space: Space) -> tuple[int, int]:
    """As `Space.straight`, for given knots: the outer intervals that hold no x and end in corners.

    Nothing else could determine those, and this way a fit's own knots give it back.
    """
    knots, repeats = np.unique(space.knots, return_counts=True)
    is_corner = (repeats == space.degree) & (space.degree > 1)
    if space.ends != "polynomial" or not (is_corner[:1] | is_corner[-1:]).any():
        return 0, 0
    is_empty = rows.reduce(partial(_count_between, np.r_[space.low, knots, space.high])) == 0
    if is_empty.all():
        return 0, 0
    below, above = is_empty[:-1] & is_corner, (is_empty[1:] & is_corner)[::-1]
    return int(np.cumprod(below).sum()), int(np.cumprod(above).sum())


def _count_between(edges: Floats, chunk: Sample) -> Ints:
    """How many x lie strictly within each interval. The outer ones go on beyond the edges."""
    inner = chunk.x[~np.isin(chunk.x, edges)]
    return np.bincount(edges[1:-1].searchsorted(inner), minlength=edges.size - 1)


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
