"""Penalized least squares from the sums, with a diagonal penalty S. H is XᵀWX + S."""

from typing import NamedTuple

import numpy as np

from fastsmooth._gam.reduce.design import Bordered
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property


class Inverse:
    """H⁻¹. The border's diagonal block is eliminated first, so its size hardly matters.

    With E the inverse of that block and U = E·cross, the dense block of H⁻¹ is V, the inverse of
    dense − crossᵀU. The rest is −UV, and E + UVUᵀ.
    """

    def __init__(self, gram: Bordered, penalty: Floats) -> None:
        from scipy.linalg import lapack

        self.size = size = len(gram.dense)
        self.own = 1 / (gram.diagonal + penalty[size:])
        self.pull = gram.cross * self.own[:, None]
        reduced = gram.dense - gram.cross.T @ self.pull if self.own.size else gram.dense.copy()
        reduced.flat[:: size + 1] += penalty[:size]
        factor, failed = lapack.dpotrf(reduced.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the penalized normal equations are singular")
        self.log_determinant = 2 * np.log(factor.diagonal()).sum() - np.log(self.own).sum()
        self.root = lapack.dtrtri(factor, overwrite_c=True)[0]
        self.dense = self.root @ self.root.T

    def solve(self, vectors: Floats) -> Floats:
        """H⁻¹ times a vector, or times each row of a matrix."""
        if not self.own.size:
            return vectors @ self.root @ self.root.T
        upper, lower = vectors[..., : self.size], vectors[..., self.size :]
        upper = (upper - lower @ self.pull) @ self.root @ self.root.T
        return np.concatenate((upper, lower * self.own - upper @ self.pull.T), axis=-1)

    @cached_property
    def matrix(self) -> Bordered:
        """As much of H⁻¹ as predictions need."""
        cross = -self.pull @ self.dense
        return Bordered(self.dense, cross, self.own - np.einsum("ij,ij->i", cross, self.pull))

    @cached_property
    def diagonal(self) -> Floats:
        """That of H⁻¹."""
        if not self.own.size:
            return self.dense.diagonal()
        return np.concatenate((self.dense.diagonal(), self.matrix.diagonal))

    def traces(self, left: Floats, right: Floats) -> Floats:
        """tr(H⁻¹AH⁻¹B) for diagonal A and B, given as rows, each constant on the border."""
        size = len(self._squares)
        return left[:, :size] @ self._squares @ right[:, :size].T

    @cached_property
    def _squares(self) -> Floats:
        """The squared entries of H⁻¹, with those of the border summed into one row and column."""
        if not self.own.size:
            return self.dense * self.dense
        _, cross, diagonal = self.matrix
        edge, overlap = np.einsum("ij,ij->j", cross, cross), cross.T @ self.pull
        corner = self.own @ (2 * diagonal - self.own) + np.sum(overlap * overlap.T)
        return np.block([[self.dense * self.dense, edge[:, None]], [edge, corner]])


class Solution(NamedTuple):
    """The coefficients for a penalty, the parabola's value there, and the penalty's."""

    coef: Floats
    deviance: float
    roughness: float
    inverse: Inverse


class Parabola(NamedTuple):
    """The deviance as a parabola: at `base` + δ it is height − 2·scoreᵀδ + δᵀ·gram·δ."""

    base: Floats
    height: float
    score: Floats
    gram: Bordered

    def solve(self, penalty: Floats) -> Solution:
        """Minimise it, plus Σ penalty·coef²."""
        inverse = Inverse(self.gram, penalty)
        return self.at(
            self.base + inverse.solve(self.score - penalty * self.base), penalty, inverse
        )

    def at(self, coef: Floats, penalty: Floats, inverse: Inverse) -> Solution:
        """The record of some coefficients."""
        step = coef - self.base
        deviance = max(self.height - 2 * float(self.score @ step) + self.gram.form(step), 0.0)
        return Solution(coef, deviance, float(penalty * coef @ coef), inverse)


def constrain(solution: Solution, constraints: Floats) -> tuple[Floats, Floats]:
    """The coefficients nearest in the metric of H with ``constraints @ coef ≥ 0``.

    Also a matrix R of the directions that binding constraints take away: they leave H⁻¹ − RRᵀ.
    This is Lawson and Hanson's least-distance problem, solved through its dual.
    """
    coef, inverse = solution.coef, solution.inverse
    margins = constraints @ coef[: inverse.size]
    if margins.min(initial=0) >= 0:
        return coef, np.empty((coef.size, 0))
    from scipy.linalg import orth
    from scipy.optimize import nnls

    normals = constraints @ inverse.root
    lengths = np.linalg.norm(normals, axis=1)
    live = lengths > 0
    normals, shortfalls = normals[live] / lengths[live, None], -margins[live] / lengths[live]
    unit = shortfalls.max()
    matrix, target = np.vstack((normals.T, shortfalls / unit)), np.zeros(inverse.size + 1)
    target[-1] = 1
    multipliers = nnls(matrix, target, maxiter=100 * len(normals))[0]
    residuals = matrix @ multipliers - target
    moves = np.vstack((inverse.root, -inverse.pull @ inverse.root))
    moved = coef - moves @ residuals[:-1] * (unit / residuals[-1])
    return moved, moves @ orth(normals[multipliers > 0].T)
