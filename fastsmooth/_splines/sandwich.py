"""The variance of a spline fit under unequal noise, A⁻¹MA⁻¹, in time linear in the knots.

A is BᵀWB + λΩ and M is Bᵀ W Var(y) W B. A⁻¹ is dense, but its block for the states of cells
c < k is T[c] ⋯ T[k − 1] Σ[k], so what the noise on either side of a cell adds obeys a recursion.
"""

import numpy as np

from fastsmooth._core.compile import Floats
from fastsmooth._splines.mesh import Mesh


def piece_covariance(pieces: Floats, steps: Floats, shocks: Floats, noise_root: Floats) -> Floats:
    """The covariance of each cell's polynomial, from `System.recursion` and M's triangles."""
    rows = noise_root @ pieces
    noise = _transposed(rows) @ rows
    posterior = _accumulate(shocks @ _transposed(shocks), steps)
    onwards = _accumulate(posterior @ noise @ posterior, steps)
    arriving = _transposed(np.roll(steps, 1, axis=0))
    before = _accumulate(noise[::-1], arriving[::-1])[::-1] - noise
    return pieces @ (onwards + posterior @ before @ posterior) @ _transposed(pieces)


def variance_at(mesh: Mesh, covariance: Floats, x: Floats, deriv: int) -> Floats:
    """The variance of the curve or a derivative, from `piece_covariance`."""
    block = mesh.derivative(_transposed(mesh.derivative(covariance, deriv)), deriv)
    cells, size, _ = block.shape
    pieces = np.zeros((cells, 2 * size - 1, 1))
    for power in range(size):
        pieces[:, power : power + size, 0] += block[:, power]
    return mesh.evaluate(pieces, x)[:, 0]


def _transposed(matrices: Floats) -> Floats:
    return matrices.transpose(0, 2, 1)


def _accumulate(terms: Floats, steps: Floats) -> Floats:
    """X[c] = terms[c] + steps[c] X[c + 1] steps[c]ᵀ."""
    sums = terms.copy()
    for c in range(len(sums) - 2, -1, -1):
        sums[c] += steps[c] @ sums[c + 1] @ steps[c].T
    return sums
