"""The normal equations (BᵀWB + λΩ)c = BᵀWy on SciPy's banded Cholesky solver.

This is the quickest way to the curves, but it squares the condition number. So it answers only
where that is small, and leaves the rest to the sweeps.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._runtime.compile import Floats
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary

_WORST_CONDITION = 2e4
"""Of the matrix with a unit diagonal. The coefficients then keep about 11 digits."""

_CANCELLED = 1e-8
"""A diagonal entry this small beside the weight of the rows nearby may be only rounding error."""

_PROBES = 4
"""How far the inverse stretches so many random vectors measures the condition number."""


class NormalEquations:
    """BᵀWB and Ω in LAPACK's lower band storage, for a space that is not periodic."""

    def __init__(self, space: Space, order: int | None, r: Floats) -> None:
        self._columns, self._pieces = space.basis()
        self._size, self._rows = space.size, r @ self._pieces
        self._gram = self._bands(self._rows)
        self._omega = np.zeros((1, 1))
        if order is not None:
            self._omega = self._bands(penalty_rows(self._pieces, space.mesh.width, order))
        nearby = (r[:, 0, 0] ** 2).repeat(self._columns.shape[1])
        self._least = _CANCELLED * np.bincount(self._columns.ravel(), nearby, self._size)

    def solve(self, lams: Floats, summary: Summary) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The curves' pieces and residual sums of squares, and whether each λ kept their digits.

        There is one λ for all the curves, or one for each. Then the matrices go down one diagonal.
        """
        from scipy.linalg.lapack import dpbsv

        k, p, m = lams.size, self._size, summary.centre.size
        matrices = self._gram[:, None] + lams[:, None] * self._omega[:, None]  # (band, λ, p)
        diagonals, scale = matrices[0], np.sqrt(matrices[0])
        # The right-hand sides of each matrix: BᵀWy for its curves, and then the probes.
        targets = np.empty((m // k + _PROBES, k, p))
        places = self._columns[:, :, None] + np.arange(0, m * p, p)
        products = np.bincount(places.ravel(), (self._rows.mT @ summary.z).ravel(), m * p)
        targets[:-_PROBES], targets[-_PROBES:] = products.reshape(-1, k, p), scale * _probes(p)

        bands, stacked = matrices.reshape(-1, k * p), targets.reshape(-1, k * p).T
        _, solution, failed = dpbsv(bands, stacked, lower=True, overwrite_b=True)
        solution = solution.T.reshape(-1, k, p)
        condition = np.abs(scale * solution[-_PROBES:]).max(axis=(0, 2))
        sound = (diagonals > self._least).all(axis=1) & (condition < _WORST_CONDITION)

        coefficients = solution[:-_PROBES].reshape(m, p).T[self._columns]
        errors = self._rows @ coefficients - summary.z
        rss = summary.scatter + np.einsum("cpj,cpj->j", errors, errors)
        return self._pieces @ coefficients, rss, sound & (not failed)

    def _bands(self, rows: Floats) -> Floats:
        """The sum over the cells of rowsᵀ rows."""
        count = self._columns.shape[1]
        i, j = _lower_triangle(count)
        places = (i - j) * self._size + self._columns[:, j]
        products = (rows.mT @ rows)[:, i, j]
        sums = np.bincount(places.ravel(), products.ravel(), count * self._size)
        return np.asarray(sums, np.float64).reshape(count, -1)


_lower_triangle = cache(np.tril_indices)


@lru_cache(64)
def _probes(size: int) -> Floats:
    return frozen(np.random.default_rng(0).standard_normal((_PROBES, 1, size)))
