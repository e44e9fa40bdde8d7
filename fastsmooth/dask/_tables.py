"""Tables on Dask that may hold text and times: their schema, numbers and row-wise results."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import numpy as np

from fastsmooth._data.categories import sorted_levels
from fastsmooth._data.tables import Schema, read_table
from fastsmooth._runtime.compile import Floats
from fastsmooth.dask._arrays import is_frame, read_arrays, width_of
from fastsmooth.dask._tasks import chunk_results, map_chunks, reduce_tree


def learn_schema(X: Any) -> Schema:
    """The schema of all the rows. Unless the columns are floats, it takes a pass."""
    if not dask.is_dask_collection(X):
        return read_table(X, mixed=True).schema
    if is_frame(X):
        example, dtypes = X._meta_nonempty, list(X.dtypes) if X.ndim == 2 else [X.dtype]
    else:
        X = read_arrays(X=X)["X"]
        example, dtypes = np.zeros((1, width_of(X)), X.dtype), [X.dtype]
    schema = read_table(example, mixed=True).schema
    if all(dtype.kind in "fb" for dtype in dtypes):
        return schema
    if is_frame(X):
        each = [dask.delayed(_schema_of)(partition) for partition in X.to_delayed()]
    else:
        each = chunk_results(_schema_of, X)
    return reduce_tree(each, _merged) or schema


def _schema_of(part: Any) -> Schema | None:
    return read_table(part, mixed=True).schema if len(part) else None


def _merged(left: Schema | None, right: Schema | None) -> Schema | None:
    """All the levels of both, and the earlier origins. A part with no value has an origin of 0."""
    if left is None or right is None:
        return left or right
    levels = {
        j: sorted_levels(left.levels.get(j, ()) + right.levels.get(j, ()))
        for j in sorted(left.levels | right.levels)
    }
    axes = left.axes | right.axes
    for j in left.axes.keys() & right.axes.keys():
        axes[j] = min(left.axes[j], right.axes[j], key=lambda axis: axis.origin or np.inf)
    return Schema(left.width, left.names, levels, axes)


def encoded(X: Any, schema: Schema) -> Any:
    """X as the floats that a `Table` would give, in its own kind of container."""
    if not (schema.levels or schema.axes):
        return X
    read = partial(_numbers, schema)
    if not dask.is_dask_collection(X):
        return read(X)
    return map_rows(read, X, "X", schema.labels)


def _numbers(schema: Schema, part: Any) -> Floats:
    table = schema.read(part)
    return table.block(0, table.shape[0])


def map_rows(
    function: Callable[[Any], Floats], X: Any, name: str, columns: str | tuple[str, ...]
) -> Any:
    """A lazy function of each row: an array for an array, else a frame that lines up with X.

    `columns` names the columns of the result, or is the one name of a result with one axis.
    """
    if is_frame(X):
        task = partial(_labelled, function, columns)
        return X.map_partitions(task, meta=task(X._meta), enforce_metadata=False)
    array = read_arrays(**{name: X})[name]
    function(np.empty((0, width_of(array)), array.dtype))  # refuses a wrong width now
    if isinstance(columns, tuple):
        return map_chunks(function, array, width=len(columns))
    return map_chunks(partial(_as_column, function), array, width=1)[:, 0]


def _as_column(function: Callable[[Any], Floats], block: Any) -> Floats:
    return function(block if block.ndim == 2 else block[:, None])[:, None]


def _labelled(function: Callable[[Any], Floats], columns: str | tuple[str, ...], part: Any) -> Any:
    import pandas as pd

    if isinstance(columns, str):
        return pd.Series(function(part), part.index, name=columns)
    return pd.DataFrame(function(part), part.index, list(columns))
