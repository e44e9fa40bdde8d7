"""Pieces in other people's forms: SciPy's, and truncated powers."""

from typing import Any

import numpy as np

from fastsmooth._core.compile import Floats
from fastsmooth._splines.mesh import pascal, substitution
from fastsmooth._splines.space import Space


def to_ppoly(space: Space, pieces: Floats) -> Any:
    """A `PPoly` of pieces, whose last axis may be missing."""
    from scipy.interpolate import PPoly

    mesh, q = space.mesh, pieces.shape[1]
    scales = np.vander(mesh.width, q, increasing=True)
    taylor = np.moveaxis((pieces.T / scales.T).T, 1, 0)
    if space.period:
        return PPoly(taylor[::-1, 1:-1], mesh.left[1:], extrapolate="periodic")
    if space.ends == "polynomial":
        return PPoly(taylor[::-1, 1:-1], mesh.left[1:])
    # Each straight tail gets an interval of its own, which SciPy then continues.
    reach = space.high - space.low
    breaks = np.concatenate(([space.low - reach], mesh.left[1:], [space.high + reach]))
    if q > 1:
        taylor[0, 0] += taylor[1, 0] * (breaks[0] - space.low)
    return PPoly(taylor[::-1], breaks)


def truncated_power_coefficients(space: Space, pieces: Floats) -> Floats:
    """The first interval's polynomial in powers of x, then the jump that each knot brings."""
    mesh, q = space.mesh, pieces.shape[1]
    about_zero = substitution(q, -mesh.left[1:2] / mesh.width[1], 1 / mesh.width[1:2])[0]
    cells, powers = np.searchsorted(mesh.left[1:-1], space.knots) + 1, space.truncated_powers()
    after = pieces[cells, powers] / (mesh.width[cells] ** powers)[:, None]
    before = (pascal(q) @ pieces)[cells - 1, powers] / (mesh.width[cells - 1] ** powers)[:, None]
    return np.vstack((about_zero @ pieces[1], after - before))
