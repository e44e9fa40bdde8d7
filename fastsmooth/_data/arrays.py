"""From the containers that users hold to NumPy arrays, without importing their libraries."""

import datetime as dt
import re
import sys
from contextlib import suppress
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.frames import PLAIN, frame_columns, library_of
from fastsmooth._runtime.compile import Floats

A = TypeVar("A", bound=np.ndarray)

# Stricter than NumPy, which reads "20240131" as a year, and "now" too.
_ISO_DATE = re.compile(
    r"(?P<local>\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?)?)?)"
    r"(?P<zone>Z|[+-]\d\d:?\d\d)?"
)


def frozen(array: A) -> A:
    """Make an array of ours read-only, in place."""
    array.setflags(write=False)
    return array


def unwrap(values: Any, name: str, *, iso_text: bool = False) -> tuple[NDArray[Any], bool]:
    """An array of numbers, dates or durations, and whether it holds dates with a time zone.

    Dates with a zone come back in UTC. Missing integers are masked, since NaN would round the rest.
    With `iso_text`, text is read as dates.
    """
    aware = False
    if not isinstance(values, PLAIN):
        values, aware = _from_container(values, name, iso_text)
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; its rows must have equal lengths") from error
    if isinstance(values, list | tuple) and array.dtype.kind == "f" and (abs(array) > 2**53).any():
        array = np.array(values, object)  # a NaN among huge integers has rounded them
    if iso_text and array.dtype.kind in "UT":
        array = np.array(values, object)
    if array.dtype.kind == "O":
        array, aware = _from_objects(array, name, iso_text)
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


def _from_container(values: Any, name: str, iso_text: bool) -> tuple[Any, bool]:
    library = library_of(values)
    if _is_plain_frame(values):
        return values.to_numpy(), False
    if (columns := frame_columns(values, name)) is not None:
        return _from_columns(columns, name, iso_text)
    if library == "xarray":
        return unwrap(values.data, name, iso_text=iso_text)  # to_numpy would drop a time zone
    if library == "pandas":
        return _from_pandas(values)
    if library == "polars":
        return _from_polars(values)
    if library == "pyarrow":
        return _from_arrow(values, name)
    if type(values).__module__.startswith("scipy.sparse"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step), False
    return values, False


def _is_plain_frame(values: Any) -> bool:
    """Whether a frame has several columns, of numbers that its library converts well at once."""
    library = library_of(values)
    if library == "xarray":
        return type(values).__name__ == "DataArray" and values.ndim > 1 and values.dtype.kind == "f"
    if library not in ("pandas", "polars") or type(values).__name__ != "DataFrame":
        return False
    if values.shape[1] < 2:
        return False
    if library == "polars":
        return all(dtype.is_float() for dtype in values.dtypes)
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in values.dtypes)


def _from_columns(columns: dict[str, Any], name: str, iso_text: bool) -> tuple[Any, bool]:
    if not columns:
        raise ValueError(f"{name} has no columns; at least one is needed")
    if len(columns) == 1:
        (only,) = columns.values()
        column, aware = unwrap(only, name, iso_text=iso_text)
        return column[:, None], aware
    each = [numbers(column, f"{name}[{label!r}]") for label, column in columns.items()]
    return np.column_stack(each), False


def _from_pandas(values: Any) -> tuple[Any, bool]:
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
    if str(values.dtype).endswith("Int128"):  # NumPy has no such type
        return np.array(values.to_list(), object), False
    if values.dtype.is_integer() and values.null_count():
        return _masked(values.fill_null(0).to_numpy(), values.is_null().to_numpy()), False
    return values.to_numpy(), getattr(values.dtype, "time_zone", None) is not None


def _from_arrow(values: Any, name: str) -> tuple[Any, bool]:
    arrow = sys.modules["pyarrow"]
    if isinstance(values, arrow.Scalar):
        column, aware = _from_arrow(arrow.repeat(values, 1), name)
        return column.reshape(()), aware
    if not isinstance(values, arrow.Array | arrow.ChunkedArray):
        raise TypeError(f"{name} is a PyArrow {type(values).__name__}; pass a table or an array")
    if arrow.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if arrow.types.is_integer(values.type) and values.null_count:
        return _masked(np.asarray(values.fill_null(0)), np.asarray(values.is_null())), False
    return np.asarray(values), getattr(values.type, "tz", None) is not None


def _masked(array: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    return np.ma.masked_array(array, missing) if missing.any() else array


def is_missing(item: Any) -> bool:
    """Whether an object is any library's mark for a missing value."""
    if item is None or type(item).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return True
    return isinstance(item, float | np.generic) and bool(item != item)


def _from_objects(array: NDArray[Any], name: str, iso_text: bool) -> tuple[NDArray[Any], bool]:
    missing = np.ma.getmaskarray(array).ravel() | np.array([*map(is_missing, array.flat)], bool)
    items = np.asarray(array).ravel()[~missing]
    held = set(map(type, items))
    aware = False
    if not held:
        return np.full(array.shape, np.nan), False
    dates = (dt.date, np.datetime64, str) if iso_text else (dt.date, np.datetime64)
    if all(issubclass(kind, dates) for kind in held):
        present, aware = _from_dates(items, name)
    elif all(issubclass(kind, dt.timedelta | dt.time | np.timedelta64) for kind in held):
        present = np.array([_duration(item) for item in items])
    elif all(issubclass(kind, Real | Decimal | np.bool_) for kind in held):
        whole = all(issubclass(kind, Integral) for kind in held) and np.abs(items).max() < 2**63
        present = items.astype(np.int64 if whole else np.float64)
    else:
        found = "text" if str in held else ", ".join(sorted(kind.__name__ for kind in held))
        raise TypeError(f"{name} holds {found}; convert it to an array of real numbers")
    result = np.zeros(array.size, present.dtype)
    result[~missing] = present
    return _masked(result.reshape(array.shape), missing.reshape(array.shape)), aware


def _from_dates(items: NDArray[Any], name: str) -> tuple[NDArray[Any], bool]:
    instants, zoned = zip(*(_instant(item, name) for item in items), strict=True)
    if any(zoned) and not all(zoned):
        raise ValueError(f"{name} mixes naive and time-zone-aware times; give them all a time zone")
    dates = np.array(instants)
    if dates.dtype == "M8[ns]":  # NumPy wraps round what does not fit, without a word
        years = (int(str(item)[:4]) for item in items if getattr(item, "unit", "") != "ns")
        if not all(1678 <= year <= 2261 for year in years):
            raise ValueError(
                f"{name} has nanoseconds, which only the years 1678 to 2261 can hold; "
                "round it to microseconds"
            )
    return dates, zoned[0]


def _instant(item: Any, name: str) -> tuple[np.datetime64, bool]:
    """A date, in UTC if it has a time zone; and whether it has."""
    if isinstance(item, str):
        return _parse_date(item, name)
    aware = getattr(item, "tzinfo", None) is not None
    if hasattr(item, "asm8"):  # a pandas Timestamp, which has nanoseconds
        return item.asm8, aware
    return np.datetime64(item.astimezone(dt.UTC).replace(tzinfo=None) if aware else item), aware


def _parse_date(text: str, name: str) -> tuple[np.datetime64, bool]:
    if parts := _ISO_DATE.fullmatch(text):
        with suppress(ValueError):  # such as the 30th of February
            local = np.datetime64(parts["local"])
            if not parts["zone"]:
                return local, False
            offset = dt.datetime.strptime(parts["zone"], "%z").utcoffset()
            return local - np.timedelta64(offset), True
    raise ValueError(
        f"{name} holds {str(text)!r}, which is not an ISO date; write it as in '2024-01-31', "
        "'2024-01-31T12:30' or, with a time zone, '2024-01-31T12:30+01:00'"
    )


def _duration(item: Any) -> np.timedelta64:
    if isinstance(item, dt.time):
        item = dt.datetime.combine(dt.date.min, item, tzinfo=None) - dt.datetime.min
    return np.timedelta64(getattr(item, "asm8", item))
