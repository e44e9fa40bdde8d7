"""Principal component analysis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._data.door import read_weights
from fastsmooth._data.sample import UNIT_WEIGHTS
from fastsmooth._data.tables import Schema, read_table
from fastsmooth._pca.iterative import of_dense
from fastsmooth._pca.passes import moments
from fastsmooth._pca.result import PCA
from fastsmooth._pca.solve import Request, from_moments, from_rows, read_request
from fastsmooth._pca.sparse import is_sparse, of_sparse, read_sparse
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats

_TINY = 4096
"""Up to this many values, a centred copy takes less time than setting up a pass."""

_LIGHT = 1e-20
"""Weights that are all below this are scaled up, lest their products underflow."""


def pca(
    X: Any,
    n_components: float | None = None,
    *,
    scale: bool = False,
    whiten: bool = False,
    weights: ArrayLike | None = None,
    nan_policy: str = "raise",
) -> PCA:
    """Find the directions in which the rows of a table vary most.

    They are the eigenvectors of the weighted covariance matrix of the columns. Large offsets and
    nearly collinear columns cost no more accuracy than they would in an SVD of the centred data. A
    tall table is read block by block and never copied, so it may be memory-mapped. A few
    components of many columns are found by iteration, until ‖Cv − λv‖ ≤ 1e-8·λ.

    Parameters
    ----------
    X : array_like, frame or SciPy sparse matrix, shape (n, p)
        A row for each observation. A pandas or Polars frame gives its column names. Dates and
        durations count in seconds. A sparse matrix is centred without being made dense.
    n_components : int or float, optional
        How many components to keep; or, as a float up to 1, the share of the variance that they
        must reach. By default all min(n, p).
    scale : bool
        Divide each column by its standard deviation first.
    whiten : bool
        Let `transform` divide each score by its standard deviation.
    weights : array_like, shape (n,), optional
        Each row's weight, 0 or more. Only their ratios matter.
    nan_policy : {"raise", "omit"}
        Whether a missing value is an error, or its row is left out.

    Returns
    -------
    PCA

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> X = np.random.default_rng(0).normal(size=(10_000, 4)) * [5, 3, 0.1, 0.1] + 1e9
    >>> result = fs.pca(X, 0.99)
    >>> np.sqrt(result.explained_variance).round()
    array([5., 3.])
    >>> result.transform(X).shape
    (10000, 2)
    """
    if is_sparse(X):
        X = read_sparse(X)
        request = read_request(Schema(X.shape[1]), n_components, scale, whiten, nan_policy)
        return PCA(of_sparse(request, X, _read_weights(weights, X.shape[0])))
    table = read_table(X)
    request = read_request(table.schema, n_components, scale, whiten, nan_policy)
    n, p = table.shape
    w = _read_weights(weights, n)
    if w.size and np.isnan(w.sum()):
        if nan_policy == "raise":
            table.complete_rows(nan_policy, [("weights", w[:, None], ())])
        w = np.nan_to_num(w)
    if state := of_dense(request, table, w):
        return PCA(state)
    if n <= p or n * p <= _TINY:
        return PCA(from_rows(request, table, w))
    first = moments(table, w)
    if first.counts.missing and nan_policy == "raise":
        table.complete_rows(nan_policy)
    return PCA(from_moments(request, first, lambda to: moments(table, w, to)))


def state_of_whole(request: Request, X: Any, weights: Any) -> State:
    """The state of `pca`, for options that are checked and an array that lost its column names."""
    options = {name: getattr(request, name) for name in ("scale", "whiten", "nan_policy")}
    state = pca(X, request.n_components, weights=weights, **options)._state()
    return state | {"schema": state["schema"] | {"names": request.schema.names}}


def _read_weights(weights: ArrayLike | None, n: int) -> Floats:
    """The weights, with NaN for a missing one."""
    if weights is None:
        return UNIT_WEIGHTS
    w = read_weights(weights, n, "omit").values.ravel()
    largest = np.fmax.reduce(w)
    return w / largest if largest < _LIGHT else w
