"""Monotone, convex, concave and nonnegative fits, and those within limits.

The constraints are on B-spline coefficients, so they hold between the data too. SciPy solves
the nonnegative least-squares problem that results.

There are two ways to pose it, and each keeps its digits where the other does not. `_Projection`
inverts BᵀWB + λΩ, which fails where little holds the curve. `_Cone` multiplies by the penalty,
which fails where that is huge. Both return pieces of the fit less a centre, and of functions that
are orthonormal in that metric and keep the binding constraints as they are.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.options import one_of, real_number
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary
from fastsmooth._splines.solve.chain import Recursion
from fastsmooth._splines.solve.curves import Influence, Splines, influence_at
from fastsmooth._splines.solve.system import System

MAX_SHAPE_KNOTS = 1000
"""The problem is dense, so its time grows as the cube of the number of knots."""

_RULES = {
    "increasing": (1, 1),
    "decreasing": (1, -1),
    "convex": (2, 1),
    "concave": (2, -1),
    "nonnegative": (0, 1),
}
"""The order of the derivative that each shape constrains, and its sign."""

_LOOSEST = 1e12
"""The free fit's variance, over that of a cell's mean, from which `_Projection` loses digits."""

_STIFFEST = 1e45
"""The `System.stiffness` from which `_Cone` loses them all."""

Signs = dict[int, int]
"""For each order of derivative that is constrained, its sign."""


@dataclass(frozen=True)
class Constraints:
    """The names of some shapes, and the least and the greatest value, which may be infinite."""

    shapes: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None

    def __bool__(self) -> bool:
        return bool(self.shapes or self.limits)

    @property
    def signs(self) -> Signs:
        """What the shapes ask."""
        return dict(_RULES[name] for name in self.shapes)

    @property
    def ranges(self) -> dict[int, tuple[float, float]]:
        """The limits of each derivative that has any."""
        halves = {k: (0.0, math.inf) if s > 0 else (-math.inf, 0.0) for k, s in self.signs.items()}
        return halves | {0: self.limits} if self.limits else halves


FREE = Constraints()


def read_constraints(shape: Any, limits: Any, degree: int, periodic: bool) -> Constraints:
    """Check the options `shape` and `limits`."""
    shapes = read_shapes(shape, degree, periodic)
    if limits is None:
        return Constraints(shapes)
    if not isinstance(limits, tuple | list | np.ndarray) or np.shape(limits) != (2,):
        raise ValueError(f"limits must be (low, high), either of which may be None; got {limits!r}")
    low, high = (
        default if end is None else real_number(end, "limits", low=-math.inf)
        for end, default in zip(limits, (-math.inf, math.inf), strict=True)
    )
    if math.isinf(low) and math.isinf(high) and low < high:
        return Constraints(shapes)
    if "nonnegative" in shapes:
        low, shapes = max(low, 0.0), tuple(name for name in shapes if name != "nonnegative")
    if not low < high:
        raise ValueError(
            f"limits must leave the curve room, with low < high; got {low:g}, {high:g}"
        )
    return Constraints(shapes, (low, high))


def read_shapes(shape: Any, degree: int, periodic: bool) -> tuple[str, ...]:
    """Check the `shape` option."""
    if shape is None:
        return ()
    named = shape if isinstance(shape, tuple | list) else [shape]
    shapes = tuple(dict.fromkeys(one_of(name, "shape", _RULES) for name in named))
    orders = [_RULES[name][0] for name in shapes]
    if len(set(orders)) < len(orders):
        raise ValueError(f"shape {shapes} holds opposites; give only one of them")
    if periodic and any(orders):
        raise ValueError(
            f"only a constant is periodic and {' and '.join(shapes)}; with period, shape can be "
            '"nonnegative"'
        )
    if 2 in orders and not degree:
        raise ValueError("a convex or concave shape needs a degree of 1 or more; got degree=0")
    return shapes


def check_space(space: Space, constraints: Constraints) -> None:
    """Refuse knots that cannot carry the constraints."""
    shapes = constraints.shapes
    if constraints and space.knots.size > MAX_SHAPE_KNOTS:
        raise ValueError(
            f"{'shape' if shapes else 'limits'} takes at most {MAX_SHAPE_KNOTS} knots; "
            f"got {space.knots.size}. Give fewer"
        )
    if {"convex", "concave"} & set(shapes) and not space.truncated_powers().all():
        raise ValueError(
            "a convex or concave shape cannot jump; repeat each of the knots at most degree times"
        )


def constrain(
    free: Splines, system: System, constraints: Constraints, columns: Ints
) -> Iterator[tuple[Splines, Influence]]:
    """Each of the free fits of some columns, under the constraints.

    The constraints that bind count as fixed in its leverage and its df.
    """
    lam = float(free.lams[0])
    influence = influence_at(system, free.lams)
    looseness = (influence.roots[0] ** 2).sum(axis=(1, 2)).max() * system.summary.mass.mean()
    stiffness = system.stiffness(lam)
    # Where both are extreme, the cone at least keeps the shape.
    by_rays = looseness > min(stiffness, _LOOSEST) and stiffness < _STIFFEST
    method = _Cone if by_rays and not constraints.limits else _Projection
    solver = None
    for k in range(columns.size):
        curve = free.take(k)
        if _margins(curve, constraints).min(initial=0) >= 0:
            yield curve, influence
            continue
        if constraints.limits and by_rays and looseness > _LOOSEST:
            raise ValueError(
                "the data leave this spline too loose to keep it within limits; give a larger lam, "
                "or fewer knots"
            )
        solver = solver or method(system, lam, constraints)
        summary = system.summary.take(columns[k : k + 1])
        pieces, centre, left = solver.solve(curve, summary)
        roots = np.zeros_like(pieces)
        if left.size:
            roots = np.swapaxes(np.linalg.qr(left.transpose(0, 2, 1), mode="r"), 1, 2).copy()
        df = np.sum((summary.r @ roots) ** 2, keepdims=True).ravel()
        rss = summary.scatter + np.sum((summary.r @ pieces - summary.about(centre).z) ** 2)
        yield (
            Splines(free.space, free.lams, pieces, centre, rss),
            Influence(free.space, roots[None], df),
        )


def _constrained(
    space: Space, constraints: Constraints, pieces: Floats, centre: Floats | None
) -> Floats:
    """For each column of pieces, the numbers that must not be negative; with no centre, their rise.

    They are the derivatives' own coefficients, since differences cancel where knots crowd. Only at
    a jump or a kink, where a derivative has none, do the differences serve.
    """
    t, d, signs = space.t, space.degree, constraints.signs
    level = space.coefficients(pieces)
    # Derivatives do not see the centre, and adding it first would cost them their digits.
    levels, rooms = [level if centre is None else level + centre], []
    for side, limit in zip((1, -1), constraints.limits or (), strict=False):
        if math.isfinite(limit):
            room = side * (level if centre is None else level + (centre - limit))
            rooms.append(room[[0 if side == signs[1] else -1]] if 1 in signs else room)
    for order in range(1, max(signs, default=0) + 1):
        level = np.diff(level, axis=0)
        if order <= d:
            smooth = t[d + 1 : -order] > t[order : -d - 1]
            level[smooth] = space.coefficients(pieces, order)[smooth]
        levels.append(level)
    for order in 0, 1:
        # What is monotone is least at one end. Implied constraints would only trouble the solver.
        if order in signs and order + 1 in signs:
            levels[order] = levels[order][[0 if signs[order] == signs[order + 1] else -1]]
    return np.vstack([sign * levels[order] for order, sign in sorted(signs.items())] + rooms)


def _margins(curve: Splines, constraints: Constraints) -> Floats:
    """How far one curve lies within each constraint."""
    return _constrained(curve.space, constraints, curve.pieces, curve.centre)[:, 0]


class _Projection:
    """The shortest move from the free fit to one with the shape: Lawson and Hanson's dual."""

    def __init__(self, system: System, lam: float, constraints: Constraints) -> None:
        self._constraints, self._moves = constraints, _moves(system.recursion(lam))
        normals = _constrained(system.space, constraints, self._moves, None)
        lengths = np.linalg.norm(normals, axis=1)
        self._live = lengths > 0
        self._lengths = lengths[self._live]
        self._normals = normals[self._live] / self._lengths[:, None]

    def solve(self, free: Splines, summary: Summary) -> tuple[Floats, Floats, Floats]:
        """The pieces and the centre of one curve's fit, and the functions that are left free."""
        from scipy.linalg import null_space

        room = _margins(free, self._constraints)[self._live] / self._lengths
        if room.min(initial=0) >= 0:
            return free.pieces, free.centre, self._moves
        # The shortest move v with normals · v ≥ −room, scaled to be about 1 long.
        scale = max(-room.min(), np.sqrt(free.rss[0] + (summary.z**2).sum()))
        matrix = np.vstack((self._normals.T, -room / scale))
        target = np.eye(1, len(matrix), len(matrix) - 1)[0]
        multipliers = _nonnegative_solution(matrix, target)
        residual = matrix @ multipliers - target
        pieces = free.pieces + self._moves @ (-scale / residual[-1] * residual[:-1, None])
        left = null_space(self._normals[multipliers > 0], rcond=1e-13)
        return pieces, free.centre, self._moves @ left


class _Cone:
    """The best nonnegative combination of the shape's rays: bumps, steps or hinges."""

    def __init__(self, system: System, lam: float, constraints: Constraints) -> None:
        assert system.order is not None
        signs = constraints.signs
        space, self._nonnegative = system.space, 0 in signs
        self._rays = _ray_pieces(space, signs)
        data = system.summary.r @ self._rays
        penalty = np.sqrt(lam) * penalty_rows(self._rays, space.mesh.width, system.order)
        rows = np.vstack([part.reshape(-1, data.shape[2]) for part in (data, penalty)])
        # With the heaviest rows first, Householder's QR keeps the digits of the light ones.
        heaviest = np.argsort(-np.abs(rows).max(axis=1), kind="stable")
        q, self._triangle = np.linalg.qr(rows[heaviest])
        self._rotation = q[heaviest.argsort()[: data[..., 0].size]].T

    def solve(self, _: Splines, summary: Summary) -> tuple[Floats, Floats, Floats]:
        """As `_Projection.solve`."""
        if self._nonnegative:
            summary = summary.about(np.zeros(1))
        amounts = _nonnegative_solution(self._triangle, self._rotation @ summary.z.ravel())
        used = amounts > 0
        left = self._rays[..., used] @ np.linalg.inv(np.linalg.qr(self._triangle[:, used])[1])
        return self._rays @ amounts[:, None], summary.centre, left


def _nonnegative_solution(matrix: Floats, target: Floats) -> Floats:
    from scipy.optimize import nnls

    norms, scale = np.linalg.norm(matrix, axis=0), np.abs(target).max() or 1.0
    norms[norms == 0] = 1
    return nnls(matrix / norms, target / scale, maxiter=100 * norms.size)[0] * scale / norms


def _moves(recursion: Recursion) -> Floats:
    """The pieces of functions that are orthonormal in the metric of BᵀWB + λΩ."""
    pieces, steps, shocks = recursion
    used = np.count_nonzero(shocks, axis=1) > 0
    state = np.zeros((pieces.shape[2], used.sum()))
    moves = np.empty((*pieces.shape[:2], state.shape[1]))
    stop = 0
    for c in reversed(range(len(pieces))):
        start, stop = stop, stop + used[c].sum()
        state = steps[c] @ state
        state[:, start:stop] = shocks[c][:, used[c]]
        moves[c] = pieces[c] @ state
    return moves


def _rays(space: Space, signs: Signs) -> tuple[Floats, Ints]:
    """The coefficients of the rays but for the constants, and the number of each one's corner."""
    k = np.arange(space.size)
    slope, bend = signs.get(1, 0), signs.get(2, 0)
    if not bend:  # steps if monotone, else single B-splines
        reached = slope * (k[:, None] - k) >= 0 if slope else k[:, None] == k
        return reached.astype(np.float64), k
    # Greville's abscissae, the coefficients of a line.
    t, d = space.t, space.degree
    g = np.r_[0, np.cumsum(t[d + 1 : -1] - t[1 : -d - 1])] / (d * (space.high - space.low))
    x = g[:, None]
    right, left = np.maximum(x - g, 0), np.maximum(g - x, 0)
    if slope and bend > 0:  # hinges
        return right if slope > 0 else left, k
    if slope:  # ramps that level off
        return np.minimum(x, g) if slope > 0 else g[-1] - np.maximum(x, g), k
    if 0 not in signs:  # a line of either slope; and hinges that face out, so that none cancel
        outwards = np.where((k > 0) & (g < g[-1] / 2), left, right)
        return bend * np.hstack((outwards, -x)), np.r_[k, 0]
    if bend > 0:  # hinges that face either way
        return np.hstack((right, left)), np.r_[k, k]
    with np.errstate(divide="ignore", invalid="ignore"):  # tents
        return np.fmin(x / g, (g[-1] - x) / (g[-1] - g)), k


def _ray_pieces(space: Space, signs: Signs) -> Floats:
    coefficients, corners = _rays(space, signs)
    first = space.first[:, None]
    rays = space.pieces @ coefficients[(first + np.arange(space.degree + 1)) % space.size]
    if order := max(signs):
        # Away from its corner a ray is straight, and the penalty must not see its rounding errors.
        rays[:, order:] *= ((first <= corners) & (corners <= first + space.degree))[:, None]
    # Bumps and tents add up to a constant already.
    spanned = 1 not in signs and signs.get(2, -1) < 0
    levels = [] if spanned else [1]
    if 0 not in signs:  # the level is free, so it takes a ray either way
        levels = [1, -1]
    constants = np.zeros((*rays.shape[:2], len(levels)))
    constants[:, 0] = levels
    return np.dstack((rays, constants))
