"""Principal component analysis."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._data.door import read_weights
from fastsmooth._data.sample import UNIT_WEIGHTS
from fastsmooth._data.tables import read_table
from fastsmooth._pca.passes import moments
from fastsmooth._pca.result import PCA
from fastsmooth._pca.solve import from_moments, from_rows, read_request

_TINY = 4096
"""Up to this many values, a centred copy takes less time than setting up a pass."""

_LIGHT = 1e-20
"""Weights that are all below this are scaled up, lest their products underflow."""


def pca(
    X: Any,
    n_components: float | None = None,
    *,
    scale: bool = False,
    weights: ArrayLike | None = None,
    nan_policy: str = "raise",
) -> PCA:
    """Find the directions in which the rows of a table vary most.

    They are the eigenvectors of the weighted covariance matrix of the columns. Large offsets and
    nearly collinear columns cost no more accuracy than they would in an SVD of the centred data. A
    tall table is read block by block and never copied, so it may be memory-mapped.

    Parameters
    ----------
    X : array_like or frame, shape (n, p)
        A row for each observation. A pandas or Polars frame gives its column names. Dates and
        durations count in seconds.
    n_components : int or float, optional
        How many components to keep; or, as a float up to 1, the share of the variance that they
        must reach. By default all min(n, p).
    scale : bool
        Divide each column by its standard deviation first.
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
    table = read_table(X)
    request = read_request(table.schema, n_components, scale, nan_policy)
    n, p = table.shape
    w = UNIT_WEIGHTS
    if weights is not None:
        values, missing, _ = read_weights(weights, n, "omit")
        if missing and nan_policy == "raise":
            table.complete_rows(nan_policy, [("weights", values, ())])
        w = (np.nan_to_num(values) if missing else values).ravel()
        if (largest := w.max()) < _LIGHT:
            w = w / largest
    if n <= p or n * p <= _TINY:
        return PCA(from_rows(request, table, w))
    first = moments(table, w)
    if first.counts.missing and nan_policy == "raise":
        table.complete_rows(nan_policy)
    return PCA(from_moments(request, first, lambda to: moments(table, w, to)))
