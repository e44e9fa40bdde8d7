"""A few components of many columns, at a cost that follows their number."""

import math
from contextlib import nullcontext
from functools import partial

import numpy as np

from fastsmooth._data.tables import Table
from fastsmooth._pca.krylov import BLOCK, SMALLEST_SHARE, block_size, leading, leading_in_stages
from fastsmooth._pca.products import DenseRows, SparseRows
from fastsmooth._pca.solve import Request, state_of
from fastsmooth._pickle import State
from fastsmooth._runtime.blas import one_blas_thread
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lanes import aligned
from fastsmooth._runtime.threads import reusing_threads

_FEWEST_PASSES = 14
"""Most spectra need up to so many. Where the direct way costs fewer, it is taken at once."""


def has_room(k: int, n: int, p: int) -> bool:
    """Whether the solver's basis is small beside the table."""
    return min(n, p) > 10 * block_size(k)


def of_dense(request: Request, table: Table, w: Floats) -> State | None:
    """The result; None where the covariance matrix gives it sooner, or gives more digits."""
    (n, p), k = table.shape, request.n_components
    if not (isinstance(k, int) and has_room(k, n, p)):
        return None
    passes = _direct_cost(n, p) * BLOCK / block_size(k)
    if passes < _FEWEST_PASSES:
        return None
    source = table.source
    if isinstance(source, list) or abs(source.strides[0]) < abs(source.strides[1]):
        table = Table(table.block(0, n), table.schema)  # by rows, once for all the passes
    w = w if w.size else np.ones(n)
    rows = DenseRows(table, w / w.sum())
    if not (w.all() and np.isfinite(rows.variances).all()):
        complete = table.complete_rows(request.nan_policy)
        if complete is not None:
            w = w * complete
            request.check_rows(int(np.count_nonzero(w)))
            rows = DenseRows(table, w / w.sum())
    state = solve(request, rows, int(np.count_nonzero(w)), k, passes)
    if state is None:
        return None
    variances = state["explained_variance"]
    return state if variances[-1] > SMALLEST_SHARE * variances[0] else None


def _direct_cost(n: int, p: int) -> float:
    """The time of the products along the longer side and of their eigenvectors, in passes.

    The solver's own algebra costs a pass as much as 2,000 more rows would.
    """
    side = min(n, p)
    return (n * p * (2 + side / 45) + side**3 / 9) / (p * (n + 2000))


def solve(
    request: Request, rows: DenseRows | SparseRows, n: int, k: int, passes: float
) -> State | None:
    """The first k components of n usable rows; None if they need more `passes`."""
    request.check_rows(n)
    variances = rows.variances * (n / (n - 1))
    scale = request.scales(variances, rows.offset != 0)
    total = float((variances / scale**2).sum())
    multiply = partial(_times_covariance, rows, math.sqrt(n / (n - 1)) / scale)
    # Where small variances drown, a dense table has the direct way to turn to.
    find = leading if isinstance(rows, DenseRows) else leading_in_stages
    # The solver's own products are small, unless the components are many.
    is_small = block_size(k) <= 2 * BLOCK
    with reusing_threads(), one_blas_thread() if is_small else nullcontext():
        found = find(multiply, scale.size, k, passes)
    return None if found is None else state_of(request, n, rows.mean, scale, total, *found)


def _times_covariance(rows: DenseRows | SparseRows, factors: Floats, vectors: Floats) -> Floats:
    out, block = np.empty(vectors.shape), aligned(factors.size, BLOCK)
    for start in range(0, len(vectors), BLOCK):
        some = vectors[start : start + BLOCK]
        block[:, : len(some)], block[:, len(some) :] = (some * factors).T, 0
        np.multiply(rows.scatter(block).T[: len(some)], factors, out=out[start : start + BLOCK])
    return out
