"""Monotone, convex, concave and nonnegative fits.

The constraints are on B-spline coefficients, so they hold between the data too. The constrained fit
is the nearest point to the free one that meets them, in the metric of BᵀWB + λΩ. That projection
is the dual of a nonnegative least-squares problem (Lawson and Hanson), which SciPy solves.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsmooth._core.compile import Floats
from fastsmooth._core.options import one_of
from fastsmooth._splines.curves import Curves
from fastsmooth._splines.space import Space
from fastsmooth._splines.summary import Summary
from fastsmooth._splines.system import System

MAX_SHAPE_KNOTS = 1000
"""The projection is dense, so its time grows as the cube of the number of knots."""

_RULES = {
    "increasing": (1, 1),
    "decreasing": (1, -1),
    "convex": (2, 1),
    "concave": (2, -1),
    "nonnegative": (0, 1),
}
"""The order of the derivative that each shape constrains, and its sign."""

_NEGLIGIBLE = 1e-11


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


def check_space(space: Space, shapes: tuple[str, ...]) -> None:
    """Refuse knots that cannot carry the shapes."""
    if shapes and space.knots.size > MAX_SHAPE_KNOTS:
        raise ValueError(
            f"shape takes at most {MAX_SHAPE_KNOTS} knots; got {space.knots.size}. Give fewer"
        )
    if {"convex", "concave"} & set(shapes) and not space.truncated_powers().all():
        raise ValueError(
            "a convex or concave shape cannot jump; repeat each of the knots at most degree times"
        )


class Projection:
    """What the constrained fits of one system at one λ share."""

    def __init__(self, system: System, lam: float, shapes: tuple[str, ...]) -> None:
        self._space = system.space
        self._differences = _differences(self._space, shapes)
        self._moves = _moves(*system.recursion(lam))
        coefficients = self._space.coefficients(self._moves)
        normals = self._differences @ coefficients
        lengths = np.linalg.norm(normals, axis=1)
        # What the penalty has already forced to 0, such as a line's curvature, is only rounding.
        self._live = lengths > _NEGLIGIBLE * (
            np.abs(self._differences) @ np.linalg.norm(coefficients, axis=1)
        )
        self._lengths = lengths[self._live]
        self._normals = normals[self._live] / self._lengths[:, None]

    def apply(self, free: Curves, summary: Summary) -> Curves:
        """One curve under the constraints. Those that bind count as fixed in its leverage."""
        from scipy.linalg import null_space
        from scipy.optimize import nnls

        differences = self._differences[self._live]
        # Differences do not see the centre, and adding it first would cost them their digits.
        margins = differences @ self._space.coefficients(free.pieces)[:, 0]
        margins += np.where((differences >= 0).all(axis=1), free.centre[0], 0)
        margins /= self._lengths
        worst = -margins.min(initial=0)
        if not worst:
            return free
        # The shortest move v with normals · v ≥ −margins, scaled to be about 1 long.
        scale = max(worst, np.sqrt(free.rss[0] + (summary.z**2).sum()))
        matrix = np.vstack((self._normals.T, -margins / scale))
        lengths = np.linalg.norm(matrix, axis=0)
        target = np.eye(1, len(matrix), len(matrix) - 1)[0]
        multipliers = nnls(matrix / lengths, target, maxiter=100 * margins.size)[0] / lengths
        residual = matrix @ multipliers - target
        pieces = free.pieces + self._moves @ (-scale / residual[-1] * residual[:-1, None])
        left = self._moves @ null_space(self._normals[multipliers > 0], rcond=1e-13)
        roots = np.linalg.qr(left.transpose(0, 2, 1), mode="r").transpose(0, 2, 1)
        df = float(np.sum((summary.r @ roots) ** 2))
        rss = summary.scatter + np.sum((summary.r @ pieces - summary.z) ** 2)
        if not roots.size:
            roots = np.zeros_like(pieces)
        return replace(free, pieces=pieces, roots=np.ascontiguousarray(roots), df=df, rss=rss)


def _differences(space: Space, shapes: tuple[str, ...]) -> Floats:
    """Rows that are not negative on the coefficients of a spline with these shapes."""
    levels = [np.eye(space.size)]
    levels.append(np.diff(levels[0], axis=0))
    if any(_RULES[name][0] == 2 for name in shapes):
        t, d = space.t, space.degree
        slopes = levels[1] / (t[d + 1 : -1] - t[1 : -d - 1])[:, None]
        levels.append(np.diff(slopes, axis=0))
    return np.vstack([sign * levels[order] for order, sign in map(_RULES.__getitem__, shapes)])


def _moves(pieces: Floats, steps: Floats, shocks: Floats) -> Floats:
    """The pieces of functions that are orthonormal in the metric of BᵀWB + λΩ."""
    used = shocks.any(axis=1)
    state = np.zeros((pieces.shape[2], np.count_nonzero(used)))
    moves = np.empty((*pieces.shape[:2], state.shape[1]))
    stop = 0
    for c in reversed(range(len(pieces))):
        start, stop = stop, stop + np.count_nonzero(used[c])
        state = steps[c] @ state
        state[:, start:stop] = shocks[c][:, used[c]]
        moves[c] = pieces[c] @ state
    return moves
