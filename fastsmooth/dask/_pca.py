"""PCA on Dask. `fastsmooth._pca.chunks` does the work."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastsmooth._data.checks import check_weights_shape
from fastsmooth._data.tables import Schema, Table, read_table
from fastsmooth._pca import state_of_whole
from fastsmooth._pca.chunks import chunk_moments, from_chunks
from fastsmooth._pca.result import PCA
from fastsmooth._pca.solve import read_request
from fastsmooth._runtime.compile import Floats
from fastsmooth.dask._arrays import (
    ROWS_TO_DRAW,
    first_pass,
    is_frame,
    next_pass,
    read_arrays,
    same_chunks,
    some_rows,
    width_of,
)
from fastsmooth.dask._tasks import map_chunks, on_one_core

_WIDE = 500
"""From this many columns on, p × p matrices may outweigh a table that has fewer rows."""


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

    def _scores_to_draw(self, X: Any, every_row: bool) -> Floats:
        scores = self.transform(X)
        if not isinstance(scores, da.Array):
            return scores
        if every_row:
            raise TypeError("labels and by need X in memory; compute a sample of its rows")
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
    schema.read(np.empty((0, width_of(array))), name)
    return map_chunks(function, array, width=width)


def _example(X: Any) -> Table:
    """A table with the names and the dtypes of X's columns."""
    if is_frame(X):
        X = X._meta_nonempty
    elif dask.is_dask_collection(X):
        array = read_arrays(X=X)["X"]
        X = np.zeros((1, width_of(array)), array.dtype)
    table = read_table(X)
    if table.schema.axes:
        raise TypeError(
            f"the column {table.schema.labels[min(table.schema.axes)]!r} of X holds times or "
            "huge integers; on Dask, subtract an origin and convert it to numbers"
        )
    return table


def pca(
    X: Any,
    n_components: float | None = None,
    *,
    scale: bool = False,
    whiten: bool = False,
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
    n_components, scale, whiten, weights, nan_policy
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
    request = read_request(example.schema, n_components, scale, whiten, nan_policy)
    arrays = read_arrays(X=X, weights=weights)
    if weights is not None:
        check_weights_shape(arrays["weights"].shape, arrays["X"].shape[0], 1)
    if request.schema.width >= _WIDE:
        if math.isnan(arrays["X"].shape[0]):
            arrays = same_chunks(arrays)
        if len(arrays["X"]) <= request.schema.width:
            whole = dask.delayed(partial(on_one_core, state_of_whole, request), traverse=False)
            return DaskPCA(whole(*arrays.values()).compute())

    arrays, first = first_pass(chunk_moments, arrays)
    return DaskPCA(from_chunks(request, example, first, partial(next_pass, arrays=arrays)))
