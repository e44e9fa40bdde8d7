"""From the containers that users hold to NumPy arrays, without importing their libraries."""

import datetime as dt
import sys
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats

A = TypeVar("A", bound=np.ndarray)


def frozen(array: A) -> A:
    """Make an array of ours read-only, in place."""
    array.setflags(write=False)
    return array


def label(values: Any, default: str) -> str:
    """The name that a series or a one-column frame carries."""
    columns: Any = getattr(values, "columns", ())
    name = columns[0] if len(columns) == 1 else getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def unwrap(values: Any, name: str) -> tuple[NDArray[Any], bool]:
    """An array of numbers, dates or durations, and whether it holds dates with a time zone.

    Dates with a zone come back in UTC. Missing integers are masked, since NaN would round the rest.
    """
    aware = False
    if not isinstance(values, np.ndarray):
        library = type(values).__module__.partition(".")[0]
        if library == "pandas":
            values, aware = _from_pandas(values, name)
        elif library == "polars":
            values, aware = _from_polars(values)
        elif library == "pyarrow":
            return unwrap(values.to_pandas(), name)
        elif library == "scipy":
            raise TypeError(f"{name} is sparse; pass {name}.toarray()")
        elif isinstance(values, range):
            values = np.arange(values.start, values.stop, values.step)
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; its rows must have equal lengths") from error
    if isinstance(values, list | tuple) and array.dtype.kind == "f" and (abs(array) > 2**53).any():
        array = np.array(values, object)  # a NaN among huge integers has rounded them
    if array.dtype.kind == "O":
        array, aware = _from_objects(array, name)
    if array.dtype.kind not in "biufmM":
        held = {"c": "complex numbers", "V": "records"}.get(array.dtype.kind, "text")
        raise TypeError(f"{name} holds {held}; convert it to real numbers")
    return array, aware


def numbers(values: Any, name: str) -> NDArray[Any]:
    """An array of real numbers of any dtype, with NaN where one is missing. Often not a copy."""
    array, _ = unwrap(values, name)
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} holds dates or durations; convert it to numbers")
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(np.float64), np.nan)
    return array


def as_floats(values: Any, name: str) -> Floats:
    """As `numbers`, but C-contiguous, aligned float64."""
    return np.require(numbers(values, name), np.float64, ["C", "A", "E"])


def _from_pandas(values: Any, name: str) -> tuple[Any, bool]:
    if getattr(values, "ndim", 0) == 2:
        if values.shape[1] == 1:
            column, aware = _from_pandas(values.iloc[:, 0], name)
            return column[:, None], aware
        # Beside numbers, pandas would turn booleans into objects.
        if all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in values.dtypes):
            return values, False
        return np.column_stack([numbers(column, name) for _, column in values.items()]), False
    dtype = getattr(values, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return np.asarray(values), False
    if dtype.name.startswith("period"):
        return np.asarray(sys.modules["pandas"].PeriodIndex(values).to_timestamp()), False
    if dtype.kind in "mM":
        details = getattr(dtype, "pyarrow_dtype", dtype)
        plain = np.dtype(f"{dtype.kind}8[{getattr(details, 'unit', 's')}]")
        missing = np.array("NaT", plain)[()]
        return values.to_numpy(plain, na_value=missing), getattr(details, "tz", None) is not None
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = values.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _masked(filled, np.asarray(values.isna())), False
    return np.asarray(values), False


def _from_polars(values: Any) -> tuple[Any, bool]:
    if hasattr(values, "columns"):
        if len(values.columns) != 1:
            return values.to_numpy(), False
        column, aware = _from_polars(values.to_series())
        return column[:, None], aware
    if values.dtype.is_integer() and values.null_count():
        return _masked(values.fill_null(0).to_numpy(), values.is_null().to_numpy()), False
    return values.to_numpy(), getattr(values.dtype, "time_zone", None) is not None


def _masked(array: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    return np.ma.masked_array(array, missing) if missing.any() else array


def is_missing(item: Any) -> bool:
    """Whether an object is any library's mark for a missing value."""
    if item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(item, float | np.generic) and bool(item != item)


def _from_objects(array: NDArray[Any], name: str) -> tuple[NDArray[Any], bool]:
    missing = np.ma.getmaskarray(array).ravel() | np.array([*map(is_missing, array.flat)], bool)
    items = np.asarray(array).ravel()[~missing]
    held = set(map(type, items))
    zoned = {False}
    if not held:
        return np.full(array.shape, np.nan), False
    if all(issubclass(kind, dt.date | np.datetime64) for kind in held):
        zoned = {getattr(item, "tzinfo", None) is not None for item in items}
        present = np.array([_instant(item) for item in items])
    elif all(issubclass(kind, dt.timedelta | dt.time | np.timedelta64) for kind in held):
        present = np.array([_duration(item) for item in items])
    elif all(issubclass(kind, Real | Decimal | np.bool_) for kind in held):
        whole = all(issubclass(kind, Integral) for kind in held) and np.abs(items).max() < 2**63
        present = items.astype(np.int64 if whole else np.float64)
    else:
        found = "text" if str in held else ", ".join(sorted(kind.__name__ for kind in held))
        raise TypeError(f"{name} holds {found}; convert it to an array of real numbers")
    if len(zoned) > 1:
        raise ValueError(f"{name} mixes naive and time-zone-aware times; give them all a time zone")
    result = np.zeros(array.size, present.dtype)
    result[~missing] = present
    return _masked(result.reshape(array.shape), missing.reshape(array.shape)), zoned.pop()


def _instant(item: Any) -> np.datetime64:
    if hasattr(item, "asm8"):  # a pandas Timestamp, which has nanoseconds
        return item.asm8
    if getattr(item, "tzinfo", None) is not None:
        item = item.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(item)


def _duration(item: Any) -> np.timedelta64:
    if isinstance(item, dt.time):
        item = dt.datetime.combine(dt.date.min, item, tzinfo=None) - dt.datetime.min
    return np.timedelta64(getattr(item, "asm8", item))
