"""Columns of text or categories, as positions among their sorted levels."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import is_missing
from fastsmooth._data.frames import library_of

_DTYPES_OF_LEVELS = ("categor", "enum", "dictionary", "str", "large_string", "<u", ">u")


def is_categorical(values: Any) -> bool:
    """Whether a column holds text or categories."""
    dtype = _dtype_name(values)
    if dtype == "object":
        items = np.asarray(values) if library_of(values) == "xarray" else values
        return any(isinstance(item, str) for item in items)
    return dtype.startswith(_DTYPES_OF_LEVELS) and "struct" not in dtype


def factorize(values: Any, declared: bool = False) -> tuple[NDArray[Any], tuple[Any, ...]]:
    """Each value's position among the sorted levels, or -1 if it is missing; and those levels.

    With `declared`, the levels include those that the dtype lists but no row holds.
    """
    if library_of(values) == "xarray":
        values = values.data
    codes, found = codes_in_any_order(values)
    if declared:
        found += _declared_levels(values)
    # Intervals, stamps and the like become text, so that a pickle needs no other library.
    found = [level if isinstance(level, str | int | float) else str(level) for level in found]
    levels = sorted_levels(found)
    positions = {level: k for k, level in enumerate(levels)}
    return np.array([*(positions[level] for level in found), -1])[codes], levels


def sorted_levels(found: Iterable[Any]) -> tuple[Any, ...]:
    """The distinct levels: numbers in order, then text."""
    return tuple(sorted(set(found), key=lambda level: (isinstance(level, str), level)))


def _dtype_name(values: Any) -> str:
    dtype = values.type if library_of(values) == "pyarrow" else getattr(values, "dtype", "object")
    return str(dtype).lower()


def codes_in_any_order(values: Any) -> tuple[NDArray[Any], list[Any]]:
    """Each value's position in a list of the distinct values, or -1; and that list."""
    library = library_of(values)
    if library == "pandas":
        codes, distinct = values.factorize()
        return codes, distinct.tolist()
    if library == "polars":
        found = values.drop_nulls().unique().to_list()
        return values.replace_strict(found, range(len(found)), default=-1).to_numpy(), found
    if library == "pyarrow":
        plain = values.cast(getattr(values.type, "value_type", values.type))
        encoded = _in_one_piece(plain).dictionary_encode()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
    seen: dict[Any, int] = {}
    items = values.tolist() if isinstance(values, np.ndarray) else values
    places = [-1 if is_missing(item) else seen.setdefault(item, len(seen)) for item in items]
    return np.array(places, int), list(seen)


def _declared_levels(values: Any) -> list[Any]:
    dtype = _dtype_name(values)
    if dtype.startswith("dictionary") and library_of(values) == "pyarrow":
        return _in_one_piece(values).dictionary.drop_null().to_pylist()
    return list(values.dtype.categories) if dtype.startswith(("category", "enum")) else []


def _in_one_piece(values: Any) -> Any:
    chunked = isinstance(values, sys.modules["pyarrow"].ChunkedArray)
    return values.combine_chunks() if chunked else values
