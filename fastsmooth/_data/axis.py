"""The units of x: how numbers, huge integers, dates and durations map to floats and back."""

import datetime as dt
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import as_floats, unwrap
from fastsmooth._data.frames import refuse_lazy
from fastsmooth._runtime.compile import Floats

_EXACT_INTEGERS = 2**53
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12}
_TICKS_PER_SECOND |= {"fs": 10**15, "as": 10**18}
_DAY = 86400.0
_SECONDS = {"second": 1.0, "minute": 60.0, "hour": 3600.0, "day": _DAY, "week": 7 * _DAY}
_SECONDS |= {"year": 365.2425 * _DAY, "s": 1.0, "min": 60.0, "h": 3600.0, "d": _DAY, "w": 7 * _DAY}
_DURATION = r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)?\s*([a-z]+?)s?\s*"


class Axis(NamedTuple):
    """What x held, and the whole number (of seconds, for times) subtracted from it."""

    kind: str = "numbers"
    origin: int = 0

    @classmethod
    def learn(cls, values: Any, name: str = "x") -> tuple["Axis", NDArray[Any]]:
        """The axis of some data, and the data on it: real numbers, often not a copy."""
        if _is_floats(values):
            return _PLAIN, values
        array, aware = unwrap(values, name)
        axis = cls(_kind(array, aware))
        if axis.kind != "numbers":
            ticks, per_second = _ticks(array, name)
            present = ~np.isnat(ticks)
            first = int(ticks.view(np.int64).min(where=present, initial=2**63 - 1))
            # Durations keep their own zero, unless they vary only in digits that floats would lose.
            if present.any() and (axis.is_dates or _far_from_zero(first, ticks)):
                axis = cls(axis.kind, first // per_second)
        elif array.dtype.kind in "iu" and array.itemsize == 8 and np.ma.count(array):
            low, high = int(array.min()), int(array.max())
            if max(-low, high) > _EXACT_INTEGERS:
                axis = cls(origin=low)
        return axis, axis._convert(array, name)

    @property
    def is_dates(self) -> bool:
        """Whether x held dates, with or without a time zone."""
        return self.kind.endswith("dates")

    def positions(self, values: Any, name: str) -> Floats:
        """Points such as `x_new` or `knots` on this axis, in their shape. Often not a copy."""
        if self == _PLAIN and (type(values) is float or _is_floats(values)):
            return np.asarray(values)
        try:
            array, aware = unwrap(values, name, iso_text=self.is_dates)
        except TypeError as error:
            refuse_lazy(values, name)
            if self.kind == "numbers":
                raise
            wanted = f"np.{'datetime64' if self.is_dates else 'timedelta64'}"
            raise TypeError(f"{name} must hold {self.kind} as x did, such as {wanted}") from error
        kind = _kind(array, aware)
        if kind != self.kind:
            if np.ma.filled(array != array, True).all():  # empty, or all missing
                return np.full(array.shape, np.nan)
            if self.is_dates and kind.endswith("dates"):
                raise ValueError(
                    f"{name} holds {kind} but x held {self.kind}; give both a time zone or neither"
                )
            raise TypeError(f"{name} holds {kind} but x held {self.kind}; pass {self.kind}")
        return as_floats(self._convert(array, name), name)

    def lengths(self, values: Any, name: str) -> Floats:
        """Widths such as `bandwidth`: numbers, or durations where x held times."""
        array, _ = unwrap(values, name)
        if array.dtype.kind == "m":
            if self.kind == "numbers":
                raise TypeError(f"{name} is a duration but x held numbers; pass a number")
            array = Axis("durations")._convert(array, name)
        return as_floats(array, name)

    def period(self, value: Any) -> Floats:
        """A `period`: a length, or text such as "1 year" where x held times."""
        if isinstance(value, str) and self.kind != "numbers":
            value = seconds_in(value)
        return self.lengths(value, "period")

    def refuse_mistaken_unit(
        self, values: Any, name: str, gap_in_x: Callable[[float], float]
    ) -> None:
        """Refuse a bare width that spans no two times in x: it was hardly meant in seconds.

        `gap_in_x` is `smallest_gap` of x, wherever its rows are.
        """
        if self.kind == "numbers" or values is None or isinstance(values, str):
            return
        array, _ = unwrap(values, name)
        if array.dtype.kind in "mM" or not array.size or not (width := array.max()) > 0:
            return
        if width < (gap := gap_in_x(width)) < np.inf:
            raise ValueError(
                f"{name}={width:g} counts seconds, since x holds {self.kind}, and no two x are "
                f"closer than {gap:g} seconds; pass a duration, such as "
                f"datetime.timedelta(days={width:g})"
            )

    def restore(self, positions: Floats) -> NDArray[Any]:
        """Finite positions in the user's units, as `positions` takes them."""
        if self.kind == "numbers":
            if not self.origin:
                return positions
            offsets = np.rint(positions).astype(np.int64)
            return (offsets + np.uint64(self.origin % 2**64).astype(np.int64)).astype(
                np.int64 if self.origin < 2**63 else np.uint64
            )
        times = self.times(positions)
        if self.kind != "time-zone-aware dates":
            return times
        naive = times.astype("M8[us]").ravel().tolist()
        return np.array([time.replace(tzinfo=dt.UTC) for time in naive], object).reshape(
            times.shape
        )

    def restore_or_blank(self, positions: Floats) -> NDArray[Any]:
        """As `restore`, with NaN, NaT or None where a position is NaN."""
        missing = np.isnan(positions)
        restored = self.restore(np.where(missing, 0, positions))
        if missing.any():
            blank = np.nan if restored.dtype.kind == "f" else None
            restored = restored.astype(object) if restored.dtype.kind in "iu" else restored
            restored[missing] = blank
        return restored

    def times(self, positions: Floats) -> NDArray[Any]:
        """Finite positions on an axis of times as ``datetime64`` (in UTC) or ``timedelta64``."""
        whole = np.floor(positions)
        seconds = whole.astype(np.int64) + self.origin
        unit = "ns" if np.abs(seconds).max(initial=0) < 9e9 else "us"
        per_second = _TICKS_PER_SECOND[unit]
        ticks = seconds * per_second + np.rint((positions - whole) * per_second).astype(np.int64)
        return ticks.astype(f"{'M' if self.is_dates else 'm'}8[{unit}]")

    def _convert(self, array: NDArray[Any], name: str) -> NDArray[Any]:
        if isinstance(array, np.ma.MaskedArray):
            return np.where(np.ma.getmaskarray(array), np.nan, self._convert(array.data, name))
        if self.kind != "numbers":
            times, per_second = _ticks(array, name)
            ticks = times.view(np.int64)
            # Whole seconds apart from their fraction: no overflow, and one result in any unit.
            whole = ticks // per_second
            seconds = np.asarray((ticks - whole * per_second) / per_second)
            seconds += whole - self.origin
            seconds[np.isnat(times)] = np.nan
            return seconds
        if not self.origin:
            return array
        if array.dtype.kind not in "iu":
            rounded = float(self.origin)
            return (array.astype(np.float64) - rounded) - (self.origin - int(rounded))
        # In two halves, since the difference of two 64-bit integers may not fit in one.
        wide = array.astype(np.uint64 if array.dtype.kind == "u" else np.int64, copy=False)
        high, low = divmod(self.origin, 2**32)
        return ((wide >> 32) - float(high)) * 2.0**32 + ((wide & (2**32 - 1)) - float(low))


_PLAIN = Axis()


def _is_floats(values: Any) -> bool:
    """Whether this is what the loops take already."""
    return type(values) is np.ndarray and values.dtype == np.float64 and values.flags.carray


def seconds_in(duration: str) -> float:
    """The length of a duration such as "7 days"."""
    parts = re.fullmatch(_DURATION, duration.lower())
    if not parts or parts[2] not in _SECONDS or not 0 < float(parts[1] or 1) < 1e100:
        raise ValueError(
            'period must be a positive number or a duration, such as "1 year" or "24 hours", in '
            f"seconds, minutes, hours, days, weeks or years; got {duration!r}"
        )
    return float(parts[1] or 1) * _SECONDS[parts[2]]


def smallest_gap(x: Floats, enough: float) -> float:
    """The least distance between distinct x; or any such distance that is at most `enough`."""
    for rows in x[:1000], x:  # the first rows nearly always hold one, which spares a full sort
        gap = float(np.fmin.reduce(np.diff(np.unique(rows)), initial=np.inf))
        if gap <= enough:
            break
    return gap


def _far_from_zero(first: int, ticks: NDArray[Any]) -> bool:
    return abs(first) > 1e6 * (int(ticks.view(np.int64).max()) - first)  # NaT is the least integer


def _kind(array: NDArray[Any], aware: bool) -> str:
    dates = "time-zone-aware dates" if aware else "naive dates"
    return {"M": dates, "m": "durations"}.get(array.dtype.kind, "numbers")


def _ticks(array: NDArray[Any], name: str) -> tuple[NDArray[Any], int]:
    """Times in native byte order and a unit of a second or less, and its ticks in a second."""
    unit, _ = np.datetime_data(array.dtype)
    if array.dtype.kind == "m" and unit in ("Y", "M"):
        raise ValueError(f"{name} is in months or years, which have no fixed length; use days")
    unit = unit if unit in _TICKS_PER_SECOND else "s"
    times = array.astype(f"{array.dtype.kind}8[{unit}]", copy=False)
    return np.ma.filled(times, times.dtype.type("NaT", unit)), _TICKS_PER_SECOND[unit]
