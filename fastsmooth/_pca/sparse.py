"""PCA of SciPy's sparse matrices, which are centred without being made dense."""

from functools import reduce
from typing import Any

import numpy as np

from fastsmooth._data.arrays import as_floats
from fastsmooth._data.checks import refuse_infinite
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.sample import UNIT_WEIGHTS
from fastsmooth._data.source import add
from fastsmooth._data.tables import Schema, Table
from fastsmooth._pca.iterative import has_room, solve
from fastsmooth._pca.krylov import block_size
from fastsmooth._pca.passes import Moments, Projection, moments
from fastsmooth._pca.products import SparseRows
from fastsmooth._pca.solve import Request, from_moments, from_rows
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.machine import refuse_oversize

_BLOCK_VALUES = 1 << 22
_MOST_PASSES = 2000
_FIRST_GUESS = 12


def is_sparse(X: Any) -> bool:
    """Whether this is one of SciPy's sparse matrices, without importing them."""
    return any(base.__module__.startswith("scipy.sparse") for base in type(X).__mro__)


def read_sparse(X: Any) -> Any:
    """A ``csr_array`` of floats, none infinite, with no repeated entry. Often not a copy."""
    from scipy.sparse import csr_array

    if X.ndim != 2 or not 0 < X.shape[1] < 2**31:
        raise ValueError(f"a sparse X must have shape (n, p), with 0 < p < 2³¹; got {X.shape}")
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    data = np.ascontiguousarray(as_floats(X.data, "X"))
    refuse_infinite("X", int(np.count_nonzero(np.isinf(data))))
    return csr_array((data, X.indices, X.indptr), X.shape)


def complete_rows(X: Any, w: Floats, nan_policy: str) -> Any:
    """Which rows miss no value and have a positive weight. `w` may hold NaN, or be empty."""
    usable = w > 0 if w.size else np.ones(X.shape[0], bool)
    gaps = np.flatnonzero(np.isnan(X.data))
    usable[np.searchsorted(X.indptr, gaps, side="right") - 1] = False
    if nan_policy == "raise" and (gaps.size or np.isnan(w).any()):
        in_table = Missing("X", gaps.size, np.bincount(X.indices[gaps], minlength=X.shape[1]) > 0)
        missing = in_table, Missing("weights", int(np.isnan(w).sum()))
        refuse_missing(missing, np.count_nonzero(usable), usable.size)
    return usable


def of_sparse(request: Request, X: Any, w: Floats) -> State:
    """The result for what `read_sparse` gave."""
    if not (usable := complete_rows(X, w, request.nan_policy)).all():
        X, w = X[usable], w[usable] if w.size else w
    (n, p), wanted = X.shape, request.n_components
    request.check_rows(n)
    if isinstance(wanted, int) or wanted not in (None, 1):
        state = _iterate(request, X, w / w.sum() if w.size else np.full(n, 1 / n))
        if state is not None:
            return state
    # So many components are themselves about as large as what is made dense here.
    refuse_oversize((3 * min(n, p), p), "ask for fewer components")
    if n <= p:
        return from_rows(request, Table(X.toarray(), request.schema), w)

    def in_blocks(projection: Projection | None = None) -> Moments:
        size = max(_BLOCK_VALUES // p, p)
        blocks = (slice(start, start + size) for start in range(0, n, size))
        each = (moments(Table(X[b].toarray(), Schema(p)), w[b], projection) for b in blocks)
        return reduce(add, each)

    return from_moments(request, in_blocks(), in_blocks)


def _iterate(request: Request, X: Any, shares: Floats) -> State | None:
    """The result, if few components do. For a share, their number grows until it is met."""
    (n, p), wanted = X.shape, request.n_components
    k = wanted if isinstance(wanted, int) else _FIRST_GUESS
    with np.errstate(over="ignore", invalid="ignore"):  # `solve` refuses such values
        rows = SparseRows(X, shares)
    while has_room(k, n, p) and (state := solve(request, rows, n, k, _MOST_PASSES)):
        enough = request.wanted(state["explained_variance"], state["total_variance"], n)
        if enough <= k:
            kept = {name: state[name][:enough] for name in ("explained_variance", "components")}
            return state | kept
        k += block_size(k)
    return None


def project(X: Any, projection: Projection, nan_policy: str) -> Floats:
    """As `Projection.of_table`, for a sparse matrix."""
    X, (shift, matrix, offset) = read_sparse(X), projection
    if X.shape[1] != shift.size:
        raise ValueError(f"X has {X.shape[1]} column(s), but the fit was made on {shift.size}")
    if nan_policy == "raise":
        complete_rows(X, UNIT_WEIGHTS, nan_policy)
    refuse_oversize((X.shape[0], matrix.shape[1]), "pass fewer rows at a time")
    return X @ matrix + (offset - shift @ matrix)
