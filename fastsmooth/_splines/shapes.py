"""Monotone, convex, concave and nonnegative fits.

The constraints are on B-spline coefficients, so they hold between the data too.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastsmooth._core.compile import Ints
from fastsmooth._core.options import one_of
from fastsmooth._splines.constraints import Cone, Projection, margins
from fastsmooth._splines.curves import Curves
from fastsmooth._splines.space import Space
from fastsmooth._splines.system import System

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

_LOOSEST, _STIFFEST = 1e12, 1e45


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


def constrain(
    free: Curves, system: System, shapes: tuple[str, ...], columns: Ints
) -> Iterator[Curves]:
    """Each of the free fits of some columns, under the shapes.

    The constraints that bind count as fixed in its leverage and its df.
    """
    signs = dict(_RULES[name] for name in shapes)
    looseness = (free.roots**2).sum(axis=(1, 2)).max() * system.summary.mass.mean()
    stiffness = system.stiffness(free.lam)
    # Where both are extreme, the cone at least keeps the shape.
    by_rays = looseness > min(stiffness, _LOOSEST) and stiffness < _STIFFEST
    method = Cone if by_rays else Projection
    solver = None
    for k in range(columns.size):
        curve = free.take(k)
        if margins(curve, signs).min(initial=0) >= 0:
            yield curve
            continue
        solver = solver or method(system, free.lam, signs)
        summary = system.summary.take(columns[k : k + 1])
        pieces, centre, left = solver.solve(curve, summary)
        roots = np.zeros_like(pieces)
        if left.size:
            roots = np.swapaxes(np.linalg.qr(left.transpose(0, 2, 1), mode="r"), 1, 2).copy()
        df = float(np.sum((summary.r @ roots) ** 2))
        rss = summary.scatter + np.sum((summary.r @ pieces - summary.about(centre).z) ** 2)
        yield Curves(free.space, free.lam, pieces, centre, roots, df, rss)
