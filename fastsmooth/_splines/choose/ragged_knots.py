"""The default knots of many short curves at once, as `KnotOptions` places those of one.

Knots are on the last axis, in order and with NaN last. The axis before it is for the curves.
"""

from functools import partial
from typing import Any

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._splines.choose.far import OUTER_EIGHTHS, Corners, corners_of_each
from fastsmooth._splines.choose.knots import nested_knots, quantiles


def placed(rows: Ragged, counts: Any, corners: Corners) -> Floats:
    """So many knots at quantiles, where `counts` has a last axis for the curves."""
    shares = np.arange(1, counts.max() + 1) / (counts[..., None] + 1)
    knots = _merged(rows, _quantiles(rows, np.minimum(shares, 1), on_rows=False))
    return with_corners(knots, *corners)


def nested(rows: Ragged, intervals: list[int]) -> Floats:
    """The `nested_knots` of curves whose numbers of rows have as many bits."""
    place = partial(_quantiles, rows, on_rows=True)
    return _merged(rows, nested_knots(place, int(rows.n_rows[0]), intervals, bridging=True))


def corners_of(rows: Ragged) -> Corners:
    """Those before each curve's far x."""
    return corners_of_each(rows, *_quantiles(rows, OUTER_EIGHTHS, on_rows=True).T)


def bulk_of(below: Floats, above: Floats) -> tuple[Floats, Floats]:
    """Each curve's innermost corners, or NaN."""
    return np.fmax.reduce(below, 1, initial=np.nan), np.fmin.reduce(above, 1, initial=np.nan)


def with_corners(knots: Floats, below: Floats, above: Floats) -> Floats:
    """The knots between each curve's corners, and those three times each."""
    if not above.size:
        return knots
    low, high = bulk_of(below, above)
    between = np.where((knots <= low[:, None]) | (knots >= high[:, None]), np.nan, knots)
    corners = np.hstack((below, above))
    corners = corners[:, (corners == corners).any(axis=0)].repeat(3, axis=1)
    corners = np.broadcast_to(corners, (*knots.shape[:-1], corners.shape[1]))
    return np.sort(np.concatenate((between, corners), axis=-1))


def count_of(knots: Floats) -> Ints:
    """How many are not NaN."""
    return np.add.reduce(knots == knots, axis=-1)


def _quantiles(rows: Ragged, shares: Floats, on_rows: bool) -> Floats:
    firsts, counts = rows.starts[:-1, None], rows.n_rows[:, None]
    return quantiles(lambda ranks: rows.x[firsts + ranks], counts, shares, on_rows)


def _merged(rows: Ragged, knots: Floats) -> Floats:
    """Without those that coincide or lie on a bound."""
    knots, (low, high) = np.sort(knots), rows.bounds
    idle = (knots <= low[:, None]) | (knots >= high[:, None])
    idle[..., 1:] |= knots[..., 1:] == knots[..., :-1]
    knots[idle] = np.nan
    knots.sort()
    return knots
