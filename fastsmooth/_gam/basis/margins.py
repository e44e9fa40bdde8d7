"""The cubic splines of one variable: where their knots go, and their roughness."""

from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space

_FENCE = 3.0
"""A bound lies at most this many spans of the middle 98% of the values beyond those."""
_FARTHEST = 300.0
"""In spans of the bounds. A row further out on a straight tail would swamp all others' sums."""
_TIED = 1e-9
"""Values this close, as a share of the span of their middle half, count as one."""
_EVEN = 4.0
"""Intervals within this factor of the median width have the plain penalty, ∫(f″)²."""
_STIFFENING = 2.0
"""Beyond that factor, the power of its width by which an interval's penalty is multiplied."""
_MANY_SPLINES = 64
_LEAST_ROUGHNESS = 1e-10
"""Of the roughest mode's. The smoothest then keeps six digits."""


class Margin(NamedTuple):
    """The splines of a variable, which has about `distinct` values and is held to `limits`."""

    variable: int
    space: Space
    distinct: int
    limits: tuple[float, float]

    @property
    def k(self) -> int:
        """The number of functions that the rows can tell apart."""
        return min(self.space.size, self.distinct)

    @classmethod
    def place(cls, variable: int, values: Floats, k: int, period: float) -> "Margin":
        """At most k splines, for the result of `distinct_values`."""
        space = _spline_space(values, k, period)
        reach = np.inf if period else _FARTHEST * (space.high - space.low)
        low, high = space.low - reach, space.high + reach
        limits = low if values[0] < low else -np.inf, high if values[-1] > high else np.inf
        return cls(variable, space, values.size, limits)


def distinct_values(x: Floats, low: float, high: float) -> Floats:
    """The values among which knots are placed, given some of a column's and its range."""
    values = np.unique(np.concatenate((x, [low, high])))
    quarter = values.size // 4
    close = max(_TIED * (values[~quarter] - values[quarter]), 4e-16 * abs(values[values.size // 2]))
    return values[np.concatenate(([True], values[1:] - values[:-1] > close))]


def _spline_space(values: Floats, k: int, period: float) -> Space:
    """At most k functions, with knots at even quantiles of the distinct values.

    With no more values than k, each is a knot: that takes two more B-splines, but the penalty then
    picks the natural spline, which does not swing between them. Far outliers lie beyond the bounds,
    where the splines are straight.
    """
    if period:
        low = values[0]
        values = distinct_values(low + (values - low) % period, low, low + period)
        knots = _quantiles(values, max(min(k, values.size - 1), 3))
        return Space(knots, float(low), float(low + period), 3, "periodic", period)
    if values.size == 1:
        reach = abs(values[0]) or 1.0
        return Space(values[:0], values[0] - reach, values[0] + reach, 3, "linear")
    outer = -(-values.size // 100) if values.size > 10 else 0
    reach = _FENCE * (values[~outer] - values[outer])
    values = values[(values >= values[outer] - reach) & (values <= values[~outer] + reach)]
    knots = values[1:-1] if k >= values.size else _quantiles(values, k - 3)
    return Space(knots, float(values[0]), float(values[-1]), 3, "linear")


def _quantiles(values: Floats, intervals: int) -> Floats:
    ranks = np.arange(1, intervals) * ((values.size - 1) / intervals)
    return np.interp(ranks, np.arange(values.size), values)


def spline_count(space: Space) -> int:
    """The number of B-splines. With a period, the last three are the first three again."""
    return space.t.size - 4


class Modes(NamedTuple):
    """Functions, as columns of B-spline coefficients, whose penalty is Σ roughness·coefficient².

    They are orthonormal as vectors. Those with no roughness come first, and a constant before all.
    """

    functions: Floats
    roughness: Floats


def modes(space: Space, straight: bool, sums: Floats | None = None) -> Modes:
    """All the modes, or only the `straight` ones; centred, if given the B-splines' sums."""
    count, size = spline_count(space), space.size
    is_banded = not (straight or space.period) and sums is None
    if is_banded and size > _MANY_SPLINES and (found := _banded_modes(space)):
        return found
    wrap = np.eye(size)[np.arange(count) % size]
    root = _penalty_root(space) @ wrap
    free = _lines(space)
    if sums is not None:
        sums = sums @ wrap
        free = np.column_stack((sums, (free - sums @ free / sums.sum())[:, 1:]))
    # The exact null space is split off first: rounding would blur it among the smoothest modes.
    axes = np.linalg.qr(free, mode="complete")[0]
    flat, rest = axes[:, int(sums is not None) : free.shape[1]], axes[:, free.shape[1] :]
    if straight:
        return Modes(wrap @ flat, np.zeros(flat.shape[1]))
    _, strengths, turns = np.linalg.svd(root @ rest, full_matrices=False)
    functions = wrap @ np.concatenate((flat, rest @ _signed(turns[::-1].T)), axis=1)
    return Modes(functions, np.concatenate((np.zeros(flat.shape[1]), strengths[::-1] ** 2)))


def _banded_modes(space: Space) -> Modes | None:
    """Far sooner, from the penalty itself; unless squaring its root loses too many digits."""
    from scipy.linalg import eig_banded

    rows, first = _penalty_rows(space), space.first[1:-1]
    products, bands = rows.mT @ rows, np.zeros((4, space.size))
    for i, j in zip(*np.tril_indices(4), strict=True):
        bands[i - j] += np.bincount(first + j, products[:, i, j], space.size)
    roughness, functions = eig_banded(bands, lower=True)
    if not roughness[2] > _LEAST_ROUGHNESS * roughness[-1]:
        return None
    flat, rest = np.linalg.qr(_lines(space))[0], _signed(functions[:, 2:])
    roughness[:2] = 0
    return Modes(np.hstack((flat, rest - flat @ (flat.T @ rest))), roughness)


def _lines(space: Space) -> Floats:
    """The coefficients of a constant, and without a period, of a line."""
    ones, t = np.ones((space.size, 1)), space.t - space.t[spline_count(space) // 2]
    return ones if space.period else np.column_stack((ones, t[1:-3] + t[2:-2] + t[3:-1]))


def _signed(columns: Floats) -> Floats:
    """Each with a sign that rounding does not change."""
    return columns * np.sign(np.sqrt(np.arange(2.0, len(columns) + 2)) @ columns)


def _penalty_root(space: Space) -> Floats:
    """Rows L with the penalty ‖Lc‖²."""
    rows = _penalty_rows(space)
    root = np.zeros((len(rows), spline_count(space), 2))
    root[np.arange(len(rows))[:, None], space.first[1:-1, None] + np.arange(4)] = rows.mT
    return root.mT.reshape(2 * len(rows), -1)


def _penalty_rows(space: Space) -> Floats:
    """For each interval, a root of ∫(f″)² there, unless it is far wider or narrower than most.

    Where a skewed column's values crowd, its curve tends to bend sooner, as a logarithm does; and
    in a thin tail the plain penalty would let it swing through each row.
    """
    width = space.mesh.width[1:-1]
    usual = np.sort(width)[width.size // 2]
    excess = width / np.minimum(np.maximum(width, usual / _EVEN), usual * _EVEN)
    rows = penalty_rows(space.pieces, space.mesh.width, 2)[1:-1]
    return rows * (excess ** (_STIFFENING / 2))[:, None, None]


def shape_constraints(space: Space, shapes: tuple[str, ...]) -> Floats:
    """Rows A for which B-spline coefficients c have the shapes if Ac ≥ 0."""
    t = space.t
    slopes = np.diff(np.eye(spline_count(space)), axis=0) / (t[4:-1] - t[1:-4])[:, None]
    bends = np.diff(slopes, axis=0)
    rows = {"increasing": slopes, "decreasing": -slopes, "convex": bends, "concave": -bends}
    return np.concatenate([rows[shape] for shape in shapes])
