"""The variance of a spline fit under unequal noise, A⁻¹MA⁻¹, in time linear in the knots.

A is BᵀWB + λΩ and M is Bᵀ W Var(y) W B. Write cell c's state as L[c] ξ[c], where ξ[c] has unit
covariance under A⁻¹. That of ξ[c] with ξ[k] is G[c] ⋯ G[k − 1], so what the noise on either side of
a cell adds obeys a recursion. No G has a norm above 1 and only square roots are carried, so the
huge variances beside a gap or a clump never have to cancel.
"""

import math

import numpy as np

from fastsmooth._runtime.compile import Floats, In3, Out3, loop
from fastsmooth._splines.solve.chain import Recursion


def sandwich_roots(recursion: Recursion, noise_root: Floats) -> Floats:
    """Pieces whose squares add up to the variance, from the fit's recursion and M's triangles."""
    pieces, steps, shocks = recursion
    s = pieces.shape[2]
    # Triangulating the rows [(step L)ᵀ, I] and [shockᵀ, 0] leaves [Lᵀ, G].
    unit = np.broadcast_to(np.eye(s), steps.shape)
    both = _accumulate(np.dstack((shocks.mT, 0 * unit)), steps.mT, unit)
    roots, links = pieces @ both[..., :s].mT, both[..., s:]
    noise = noise_root @ roots
    # What the noise in cell c and beyond adds to ξ[c], and then that in the cells before it.
    onwards = _accumulate(noise, links.mT)
    so_far = _accumulate(noise[::-1], np.roll(links, 1, axis=0)[::-1])[::-1]
    before = np.zeros_like(so_far)
    before[1:] = so_far[:-1] @ links[:-1]
    triangles = np.linalg.qr(np.hstack((onwards, before)), mode="r")
    return roots @ np.swapaxes(triangles, 1, 2)


def _accumulate(rows: Floats, steps: Floats, beside: Floats | None = None) -> Floats:
    """X[c], the triangle of rows[c] and of X[c + 1] steps[c], which `beside` may lengthen."""
    triangles = np.zeros((len(rows), steps.shape[1], rows.shape[2]))
    beside = steps[..., :0] if beside is None else beside
    rows, steps, beside = map(np.ascontiguousarray, (rows, steps, beside))
    _sweep(rows, steps, beside, triangles)
    return triangles


@loop
def _sweep(rows: In3, steps: In3, beside: In3, triangles: Out3) -> None:
    cells, s, length = triangles.shape
    row = np.empty(length)
    for c in range(cells - 1, -1, -1):
        # The s rows carried from the next cell count from −s, and the cell's own from 0.
        for i in range(-s if c + 1 < cells else 0, rows.shape[1]):
            for j in range(length):
                if i >= 0:
                    row[j] = rows[c, i, j]
                elif j >= s:
                    row[j] = beside[c, i + s, j - s]
                else:
                    row[j] = 0
                    for k in range(s):
                        row[j] += triangles[c + 1, i + s, k] * steps[c, k, j]
            for k in range(s):
                if row[k]:
                    norm = math.hypot(triangles[c, k, k], row[k])
                    cos, sin = triangles[c, k, k] / norm, row[k] / norm
                    for j in range(k, length):
                        a, b = triangles[c, k, j], row[j]
                        triangles[c, k, j], row[j] = cos * a + sin * b, cos * b - sin * a
