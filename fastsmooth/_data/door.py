"""The door for fits of one variable: x, y and weights are checked, copied and cleaned here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen, numbers
from fastsmooth._data.axis import Axis, smallest_gap
from fastsmooth._data.checks import (
    LARGEST,
    Tally,
    check_nan_policy,
    check_weights_shape,
    check_x_shape,
    check_y_shape,
)
from fastsmooth._data.frames import column_names, label
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.ragged import LONGEST, Collected, collect
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample, take_columns
from fastsmooth._data.source import PerRow, Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.options import one_of, whole_number
from fastsmooth._runtime.threads import run_ranges

_FEW_VALUES = 4096

S = TypeVar("S", bound=Source, covariant=True)


@dataclass(frozen=True)
class SourceData(ABC, Generic[S]):
    """Every input row as floats, with NaN where a value is missing; and its sources of clean rows.

    `y` has shape (n, m), and `w` (n, 1) or (n, m). `complete` says that every row is usable.
    """

    x: PerRow
    y: PerRow
    w: PerRow | None
    axis: Axis
    many: bool
    complete: bool
    x_name: str
    y_name: str
    curve_names: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def n_curves(self) -> int:
        """The number of curves. A curve's position among them is its *column*."""
        return self.y.shape[1]

    @property
    def has_own_rows(self) -> bool:
        """Whether curves may differ in their rows, so that one with too few must stop no other."""
        return self.many and not self.complete

    def name_of(self, column: int) -> str:
        """A curve, for a message."""
        return f"column {column} of y" if self.many else "y"

    def column_of(self, key: Any) -> int:
        """The curve that ``fit[key]`` stands for: by its position, or by its name."""
        if not self.many:
            raise TypeError("this fit has one curve; only a fit with by, or of a 2-D y, has items")
        if isinstance(key, str):
            return self.curve_names.index(one_of(key, "a curve's name", self.curve_names))
        return range(self.n_curves)[whole_number(key, "a curve's position", low=-(2**63))]

    @abstractmethod
    def groups(self) -> list[Ints]:
        """The curves, in sets that share their rows and weights. Of many, only those with rows."""

    @abstractmethod
    def sample(self, columns: Ints) -> S:
        """The clean rows of curves from one group."""

    @abstractmethod
    def rows_used(self) -> Ints:
        """The number of clean rows of each curve, or one number for all."""

    @abstractmethod
    def smallest_gap(self, enough: float) -> float:
        """The least distance between distinct x; or any such distance that is at most `enough`."""

    def _nothing_left(self, column: int) -> ValueError:
        return ValueError(
            f"no rows are left to fit for {self.name_of(column)}: "
            "each is missing or has weights of 0"
        )


class Data(SourceData[Sample]):
    """Our own copy of the input, in memory."""

    x: Floats
    y: Floats
    w: Floats | None

    def usable(self, column: int) -> NDArray[np.bool_] | None:
        """Which rows count for a curve; None if they all do."""
        if self.complete:
            return None
        rows = ~(np.isnan(self.x) | np.isnan(self.y[:, column]))
        return rows if self.w is None else rows & (self._weights(column) > 0)

    def _weights(self, column: int) -> Floats:
        return UNIT_WEIGHTS if self.w is None else self.w[:, min(column, self.w.shape[1] - 1)]

    def groups(self) -> list[Ints]:
        """The columns of y, gathered by the rows and weights that they share."""
        m = self.y.shape[1]
        own_weights = self.w is not None and self.w.shape[1] > 1
        if not self.many or (self.complete and not own_weights):
            return [np.arange(m)]

        def pattern(column: int) -> bytes:
            rows = self.usable(column)
            weights = self._weights(column).tobytes() if own_weights else b""
            return weights + (b"" if rows is None else np.packbits(rows).tobytes())

        found: dict[bytes, list[int]] = {}
        for column in np.flatnonzero(np.broadcast_to(self.rows_used(), m)).tolist():
            found.setdefault(pattern(column), []).append(column)
        return [np.array(columns) for columns in found.values()]

    def shares(self) -> tuple[list[Ints], Ints]:
        """The curves for a method that takes `ragged` ones: some `groups`, and all the others."""
        w = None if self.w is None or self.w.shape[1] == 1 else self.w
        if self.n_curves == 1 or self.x.size > LONGEST or (self.complete and w is None):
            return self.groups(), np.empty(0, np.int64)
        used = np.broadcast_to(self.rows_used(), self.n_curves)
        fullest = int(used.argmax())
        alike = np.flatnonzero((used == used[fullest]) & (used > 0))
        if (rows := self.usable(fullest)) is not None:
            alike = alike[~np.isnan(self.y[np.ix_(rows, alike)]).any(axis=0)]
        if w is not None:
            alike = alike[(w[:, alike] == w[:, [fullest]]).all(axis=0)]
        alone = used > 0
        alone[alike] = False
        return [alike] if alike.size else [], np.flatnonzero(alone)

    def ragged(self, columns: Ints) -> Collected:
        """Some curves that have rows, each on its own."""
        firsts, lengths = np.zeros_like(columns), np.full(columns.size, self._order.size)
        return collect(self.x, self.y, self.w, self._order, firsts, lengths, columns)

    @cached_property
    def _order(self) -> Ints:
        return self.x.argsort(kind="stable")[: np.count_nonzero(~np.isnan(self.x))]

    def curve(self, column: int) -> "Data":
        """One curve, as the input of a separate call."""
        y = frozen(self.y[:, [column]].copy())
        w = None if self.w is None else frozen(self._weights(column)[:, None].copy())
        name = self.curve_names[column] if self.curve_names else self.y_name
        return Data(self.x, y, w, self.axis, False, self.complete, self.x_name, name)

    def rows_for(self, columns: Ints) -> tuple[Floats, NDArray[np.bool_] | None]:
        """The x of the input's rows for one of `groups`, and which of them are `usable`."""
        return self.x, self.usable(columns[0])

    def put(self, out: Floats, columns: Ints, values: Floats) -> None:
        """Write values at the `rows_for` some curves into an array that is shaped as y."""
        out[:, columns] = values

    def sample(self, columns: Ints) -> Sample:
        """The clean rows of curves from one group."""
        sample = self.clean_rows(columns)
        if not sample.n_rows:
            raise self._nothing_left(columns[0])
        return sample

    def clean_rows(self, columns: Ints) -> Sample:
        """As `sample`, but there may be none."""
        x, y, w = self.x, take_columns(self.y, columns), self._weights(columns[0])
        rows = self.usable(columns[0])
        if rows is not None and not rows.all():
            x, y, w = x[rows], y.compress(rows, axis=0), w[rows] if w.size else w
        return Sample(x, y, np.ascontiguousarray(w))

    def rows_used(self) -> Ints:
        """The number of clean rows of each curve, or one number for all."""
        return self._rows_used

    @cached_property
    def _rows_used(self) -> Ints:
        if self.complete:
            return np.array([self.x.size])
        usable = self.y == self.y
        usable[np.isnan(self.x)] = False
        if self.w is not None:
            usable &= self.w > 0
        return usable.sum(axis=0, dtype=np.min_scalar_type(self.x.size)).astype(np.int64)

    def smallest_gap(self, enough: float) -> float:
        """The least distance between distinct x; or any such distance that is at most `enough`."""
        return smallest_gap(self.x, enough)


class Scanned(NamedTuple):
    """A float64 copy of an array, its count of missing values and its smallest other value."""

    values: Floats
    missing: int
    low: float


def scan(array: NDArray[Any], name: str, nan_policy: str) -> Scanned:
    """Copy an array and refuse what cannot be fitted, checking each block while it is in cache."""
    if array.size <= _FEW_VALUES:
        copy = np.array(array, np.float64, order="C")
        if np.vdot(copy, copy) <= LARGEST**2:  # so none is missing, infinite or too large
            return Scanned(frozen(copy), 0, copy.flat[copy.argmin()])
    copy = np.empty(array.shape)

    def block(start: int, stop: int) -> tuple[float, float, int]:
        part = copy[start:stop]
        part[...] = array[start:stop]
        if not np.isnan(low := part.min()):
            return low, part.max(), 0
        low, high = (
            np.fmin.reduce(part, None, initial=np.inf),
            np.fmax.reduce(part, None, initial=0),
        )
        return low, high, int(np.count_nonzero(np.isnan(part)))

    size = max(1, (1 << 17) * len(array) // array.size)
    lows, highs, counts = zip(*run_ranges(block, len(array), size), strict=True)
    if min(lows) < -LARGEST or max(highs) > LARGEST:
        Tally.of(copy).check(name)
    if any(counts) and nan_policy == "raise":
        left = np.count_nonzero(~np.isnan(copy), axis=0)
        refuse_missing([Missing.of(name, copy)], left, len(copy))
    return Scanned(frozen(copy), sum(counts), min(lows) if min(lows) < np.inf else np.nan)


def _refuse_tiny(y: Floats) -> None:
    """One ordinary value clears a curve, which nearly always spares a pass."""
    if y.shape[1] == 1 and abs(y.item(len(y) // 2)) >= 1 / LARGEST:
        return
    doubtful = np.arange(y.shape[1])
    for row in y[:: len(y) // 8 + 1]:
        doubtful = doubtful[~(np.abs(row[doubtful]) >= 1 / LARGEST)]
    if doubtful.size:
        Tally.of(take_columns(y, doubtful)).check_curves()


def read_x(x: Any, nan_policy: str) -> tuple[Axis, Scanned]:
    """Check and copy one variable."""
    check_nan_policy(nan_policy)
    axis, array = Axis.learn(x)
    check_x_shape(array.shape)
    return axis, scan(array.reshape(-1), "x", nan_policy)


def read_weights(weights: Any, n: int, nan_policy: str, m: int = 1) -> Scanned:
    """Check and copy weights, to shape (n, 1) or (n, m)."""
    array = numbers(weights, "weights")
    check_weights_shape(array.shape, n, m)
    scanned = scan(array.reshape(n, -1), "weights", nan_policy)
    if not scanned.low > 0:
        Tally.of(scanned.values).check_weights()
    return scanned


def read_data(x: Any, y: Any, weights: Any, nan_policy: str) -> Data:
    """Check and copy the arguments of a fit of one variable."""
    check_nan_policy(nan_policy)  # applied last, so that one error covers all three arguments
    axis, xs = read_x(x, "omit")
    n = xs.values.size
    array = numbers(y, "y")
    check_y_shape(array.shape, n)
    ys = scan(array.reshape(n, -1), "y", "omit")
    _refuse_tiny(ys.values)
    ws = None if weights is None else read_weights(weights, n, "omit", ys.values.shape[1])
    missing = xs.missing or ys.missing or (ws is not None and ws.missing)
    complete = not missing and (ws is None or bool(ws.low > 0))
    w = None if ws is None else ws.values
    many = array.ndim == 2
    names = label(x, "x"), label(y, "y")
    data = Data(xs.values, ys.values, w, axis, many, complete, *names, curve_names=column_names(y))
    if missing and nan_policy == "raise":
        arguments = [Missing.of("x", data.x), Missing.of("y", data.y, data.curve_names)]
        arguments += [] if w is None else [Missing.of("weights", w)]
        refuse_missing(arguments, data.rows_used(), n)
    return data
