"""Frames: the containers whose columns have names. Their libraries are never imported."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

PLAIN = np.ndarray, list, tuple, float, int, np.generic
"""What NumPy reads as it is. Asking for these first keeps small calls quick."""

_LIBRARIES = "pandas", "polars", "pyarrow", "xarray"


def library_of(values: Any) -> str:
    """The library of a frame or series, seen through subclasses; "" for anything else."""
    return _library_of_type(type(values))  # type: ignore[arg-type]


@lru_cache(64)
def _library_of_type(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in _LIBRARIES), "")


def refuse_lazy(values: Any, name: str) -> None:
    """Refuse a query or an expression, which holds no data yet."""
    kind = type(values).__name__
    if kind == "LazyFrame":
        raise TypeError(f"{name} is lazy; pass {name}.collect()")
    if kind == "DataFrame" and type(values).__module__.startswith("dask"):
        raise TypeError(f"{name} is lazy; pass {name}.compute(), or fit with fastsmooth.dask")
    if kind in ("Expr", "Expression", "Selector"):
        raise TypeError(f"{name} is a lazy expression; pass the column itself, as in frame['x']")


def _column_labels(values: Any) -> list[Any] | None:
    """The labels of a frame's columns; None for anything else."""
    if isinstance(values, PLAIN):
        return None
    library = library_of(values)
    if library == "pyarrow":
        if not hasattr(values, "column_names"):
            return None
        # A table made from a pandas frame may carry that frame's index, which is not data.
        index = (values.schema.pandas_metadata or {}).get("index_columns", ())
        return [label for label in values.column_names if label not in index]
    if isinstance(values, Mapping):  # a dict, or an xarray Dataset
        return list(values)
    if library == "xarray":
        is_matrix = values.ndim == 2 and hasattr(values, "indexes")
        index = values.indexes.get(values.dims[1]) if is_matrix else None
        return list(index) if index is not None and index.inferred_type == "string" else None
    return list(values.columns) if hasattr(type(values), "columns") else None


def column_names(values: Any) -> tuple[str, ...]:
    """The names of a frame's columns; none for anything else."""
    return tuple(map(str, _column_labels(values) or ()))


def label(values: Any, default: str) -> str:
    """The name that a series or a one-column frame carries."""
    if hasattr(type(values), "numblocks"):  # a Dask array's name is a key in its graph
        return default
    labels = _column_labels(values) or []
    name = labels[0] if len(labels) == 1 else getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def frame_columns(values: Any, name: str) -> dict[str, Any] | None:
    """The columns of a frame by name, each in its own library's form; None for anything else."""
    refuse_lazy(values, name)
    labels = _column_labels(values)
    if labels is None:
        return None
    names = [str(label) for label in labels]
    if repeated := [text for text, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{name} repeats the column name(s) {quoted(repeated)}; make them unique")
    if isinstance(values, Mapping):
        columns = _mapping_columns(values, name)
    elif library_of(values) == "xarray":
        columns = list(values.to_numpy().T)
    elif library_of(values) == "pandas":
        columns = [column for _, column in values.items()]  # far sooner than by label
    else:
        columns = [values[label] for label in labels]
    return dict(zip(names, columns, strict=True))


def _mapping_columns(values: Mapping[Any, Any], name: str) -> list[Any]:
    columns = list(values.values())
    for column in columns:
        refuse_lazy(column, f"a column of {name}")
    shapes = [_shape(column) for column in columns]
    if set(shapes) == {()}:  # one row
        return [[column] for column in columns]
    if len(set(shapes)) > 1 or any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"{name} needs 1-D columns of one length; got the shapes {quoted(shapes)}")
    return columns


def _shape(column: Any) -> tuple[int, ...]:
    """As `np.shape`, without converting the column."""
    if hasattr(column, "shape"):
        return tuple(column.shape)
    return (len(column),) if hasattr(column, "__len__") and not isinstance(column, str) else ()


def quoted(items: Sequence[Any]) -> str:
    """The first few of some names, for a message."""
    return ", ".join(map(repr, items[:8])) + (", ..." if len(items) > 8 else "")
