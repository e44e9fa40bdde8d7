"""PCA on Dask: each chunk reduces to its mean and a p × p matrix."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastsmooth._data.arrays import as_floats, numbers
from fastsmooth._data.door import refuse_bad_values, refuse_bad_weights, refuse_size
from fastsmooth._data.sample import UNIT_WEIGHTS
from fastsmooth._data.tables import Schema, Table, read_table
from fastsmooth._pca import pca as pca_in_memory
from fastsmooth._pca.passes import Moments, Projection, merge, moments
from fastsmooth._pca.result import PCA
from fastsmooth._pca.solve import Request, from_moments, read_request
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth.dask._arrays import (
    ROWS_TO_DRAW,
    first_pass,
    is_frame,
    read_arrays,
    same_chunks,
    some_rows,
)
from fastsmooth.dask._data import count_bad
from fastsmooth.dask._tasks import chunk_results, map_chunks, on_one_core, reduce_tree

_WIDE = 500
"""From this many columns on, p × p matrices may outweigh a table that has fewer rows."""

_ROUNDING_SHOWS = 1e-8
"""Below this share of its size, a column's spread keeps under 8 digits in floats."""


class DaskPCA(PCA):
    """A `fastsmooth.PCA` that maps Dask arrays and DataFrames lazily, and others at once.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> X = da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)
    >>> fsd.pca(X, 1).transform(X).chunks
    ((2, 1), (1,))
    """

    def transform(self, X: Any) -> Any:
        """The scores of some rows; a lazy Dask array if they are in Dask."""
        if not dask.is_dask_collection(X):
            return super().transform(X)
        return _map_rows(PCA(self._values).transform, X, "X", self._schema, self.n_components)

    def inverse_transform(self, Z: Any) -> Any:
        """The rows that have these scores; a lazy Dask array if they are in Dask."""
        if not dask.is_dask_collection(Z):
            return super().inverse_transform(Z)
        function, schema = PCA(self._values).inverse_transform, Schema(self.n_components)
        return _map_rows(function, Z, "Z", schema, self._schema.width)

    def _scores_to_draw(self, X: Any) -> Floats:
        scores = self.transform(X)
        if not isinstance(scores, da.Array):
            return scores
        scores = same_chunks({"X": scores})["X"]  # counts the rows, if that is still to do
        return some_rows(ROWS_TO_DRAW / max(len(scores), 1), scores)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return DaskPCA, (self._values,)


def _map_rows(
    function: Callable[[Any], Floats], X: Any, name: str, schema: Schema, width: int
) -> da.Array:
    if is_frame(X) and X.ndim == 2:
        schema.read(X._meta, name)  # names any column that is absent
        if schema.names:
            labels = {str(label): label for label in X.columns}
            X = X[[labels[column] for column in schema.names]]
    array = read_arrays(**{name: X})[name]
    schema.read(np.empty((0, _width(array))), name)
    return map_chunks(function, array, width=width)


def _width(array: da.Array) -> int:
    return array.shape[1] if array.ndim == 2 else 1


class _Summary(NamedTuple):
    """`weights` counts the rows; then the infinite, missing, negative and positive weights."""

    moments: Moments
    weights: Ints
    heaviest: float


def _summarize(projection: Projection | None, block: Any, weights: Any) -> _Summary:
    rows = numbers(block, "X")
    rows = rows if rows.ndim == 2 else rows[:, None]
    w, counts = UNIT_WEIGHTS, [0, 0, 0, len(rows)]
    if weights is not None:
        w = as_floats(weights, "weights").ravel()
        counts = [*count_bad(w), int((w < 0).sum()), int((w > 0).sum())]
        w = np.where((w > 0) & (w < np.inf), w, 0)
    found = moments(Table(rows, Schema(rows.shape[1])), w, projection)
    return _Summary(found, np.array([len(rows), *counts]), w.max(initial=0))


def _combine(a: _Summary, b: _Summary) -> _Summary:
    return _Summary(merge(a.moments, b.moments), a.weights + b.weights, max(a.heaviest, b.heaviest))


def _fit_whole(request: Request, X: Any, weights: Any) -> State:
    options = {"scale": request.scale, "weights": weights, "nan_policy": request.nan_policy}
    state = pca_in_memory(X, request.n_components, **options)._state()  # type: ignore[arg-type]
    return state | {"schema": state["schema"] | {"names": request.schema.names}}


def _example(X: Any) -> Table:
    """A table with the names and the dtypes of X's columns."""
    if is_frame(X):
        X = X._meta_nonempty
    elif dask.is_dask_collection(X):
        array = read_arrays(X=X)["X"]
        X = np.zeros((1, _width(array)), array.dtype)
    table = read_table(X)
    if table.schema.axes:
        raise TypeError(
            f"the column {table.schema.labels[min(table.schema.axes)]!r} of X holds times or "
            "huge integers; on Dask, subtract an origin and convert it to numbers"
        )
    return table


def _refuse_rounded(example: Table, found: Moments) -> None:
    """Chunks share no origin, so they round integers beyond 2⁵³. That must not show in a spread."""
    sizes, spreads = np.abs(found.shift), np.sqrt(np.abs(found.scatter.diagonal()) / found.weight)
    for j in np.flatnonzero((sizes >= 2**53) & (spreads < _ROUNDING_SHOWS * sizes)):
        column = example.source[j] if isinstance(example.source, list) else example.source
        if column.dtype.kind in "iu":
            raise ValueError(
                f"the column {example.schema.labels[j]!r} of X holds huge integers whose "
                "differences floats would lose; on Dask, subtract an origin first"
            )


def pca(
    X: Any,
    n_components: float | None = None,
    *,
    scale: bool = False,
    weights: Any = None,
    nan_policy: str = "raise",
) -> DaskPCA:
    """As `fastsmooth.pca`, for a Dask array or DataFrame.

    It takes one pass, or two if small variances need them. A chunk sends a p × p matrix. A table of
    500 columns or more and no more rows than columns is gathered on one worker instead.

    Parameters
    ----------
    X : dask.array.Array or dask.dataframe.DataFrame, shape (n, p)
        In any chunks.
    n_components, scale, weights, nan_policy
        As in `fastsmooth.pca`.

    Returns
    -------
    DaskPCA
        Its scores and reconstructions of Dask data stay Dask arrays.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> X = da.random.default_rng(0).normal(size=(100_000, 3), chunks=(25_000, 3)) * [1, 5, 3]
    >>> (fsd.pca(X, 2).explained_variance ** 0.5).round()
    array([5., 3.])
    """
    example = _example(X)
    request = read_request(example.schema, n_components, scale, nan_policy)
    arrays = read_arrays(X=X, weights=weights)
    if weights is not None and _width(arrays["weights"]) != 1:
        raise ValueError(f"weights must have shape (n,); got {arrays['weights'].shape}")
    if request.schema.width >= _WIDE:
        if math.isnan(arrays["X"].shape[0]):
            arrays = same_chunks(arrays)
        if len(arrays["X"]) <= request.schema.width:
            whole = dask.delayed(partial(on_one_core, _fit_whole, request), traverse=False)
            return DaskPCA(whole(*arrays.values()).compute())

    arrays, first = first_pass(partial(_summarize, None), arrays, _combine)
    rows, infinite, missing, negative, positive = first.weights
    if not rows:
        raise ValueError("X is empty: there are no rows to fit")
    refuse_bad_values("weights", infinite, missing, nan_policy)
    refuse_bad_weights(negative, positive)
    refuse_size("weights", first.heaviest, small_too=True)
    if first.moments.weight:
        _refuse_rounded(example, first.moments)

    def project(projection: Projection) -> Moments:
        summaries = chunk_results(partial(_summarize, projection), *arrays.values())
        return reduce_tree(summaries, _combine).moments

    return DaskPCA(from_moments(request, first.moments, project))
