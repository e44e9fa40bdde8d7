"""The door for fits of one variable: x, y and weights are checked, copied and cleaned here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen, label, numbers
from fastsmooth._data.axis import Axis
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample, take_columns
from fastsmooth._data.source import PerRow, Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.options import one_of
from fastsmooth._runtime.threads import run_ranges

S = TypeVar("S", bound=Source, covariant=True)

LARGEST = 1e100
"""Sums of squares must fit in a float, so sizes stay between this and its inverse."""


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

    @abstractmethod
    def groups(self) -> list[Ints]:
        """The columns of y, in groups that share their rows and weights."""

    @abstractmethod
    def sample(self, columns: Ints) -> S:
        """The clean rows of curves from one group."""

    @abstractmethod
    def rows_used(self) -> Ints:
        """The number of clean rows of each curve, or one number for all."""

    def _nothing_left(self, column: int) -> ValueError:
        curve = f"column {column} of y" if self.many else "y"
        return ValueError(
            f"no rows are left to fit for {curve}: each is missing or has weights of 0"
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
        if m == 1 or (self.complete and not own_weights):
            return [np.arange(m)]

        def pattern(column: int) -> bytes:
            rows = self.usable(column)
            weights = self._weights(column).tobytes() if own_weights else b""
            return weights + (b"" if rows is None else np.packbits(rows).tobytes())

        found: dict[bytes, list[int]] = {}
        for column in range(m):
            found.setdefault(pattern(column), []).append(column)
        return [np.array(columns) for columns in found.values()]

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
        each = map(self.usable, range(1 if self.complete else self.y.shape[1]))
        return np.array([self.x.size if rows is None else rows.sum() for rows in each])


class Scanned(NamedTuple):
    """A float64 copy of an array, its count of missing values and its smallest other value."""

    values: Floats
    missing: int
    low: float


def scan(array: NDArray[Any], name: str, nan_policy: str) -> Scanned:
    """Copy an array and refuse what cannot be fitted, checking each block while it is in cache."""
    copy = np.empty(array.shape)

    def block(start: int, stop: int) -> tuple[float, float]:
        part = copy[start:stop]
        part[...] = array[start:stop]
        return part.min(), part.max()

    ends = run_ranges(block, len(array), max(1, (1 << 17) * len(array) // array.size))
    if all(low >= -LARGEST and high <= LARGEST for low, high in ends):
        return Scanned(frozen(copy), 0, min(ends)[0])
    missing = np.count_nonzero(np.isnan(copy))
    refuse_bad_values(name, np.count_nonzero(np.isinf(copy)), missing, nan_policy)
    low = np.fmin.reduce(copy, axis=None)
    refuse_size(name, max(-low, np.fmax.reduce(copy, axis=None)))
    return Scanned(frozen(copy), int(missing), low)


def refuse_size(name: str, size: float, small_too: bool = False) -> None:
    """Raise the usual error, given the largest absolute value."""
    if size > LARGEST or (small_too and 0 < size < 1 / LARGEST):
        raise ValueError(
            f"the largest size in {name} is {size:.3g}, outside {1 / LARGEST:g} to {LARGEST:g}, "
            "where sums of squares fit in a float; rescale it"
        )


def _refuse_tiny_curves(y: Floats) -> None:
    if all(abs(value) >= 1 / LARGEST for value in y[len(y) // 2].tolist()):
        return  # one ordinary value clears a curve
    sizes = np.fmax(np.fmax.reduce(y, axis=0), -np.fmin.reduce(y, axis=0))
    refuse_size("y", sizes.min(where=sizes > 0, initial=1), small_too=True)


def refuse_bad_values(name: str, infinite: Any, missing: Any, nan_policy: str) -> None:
    """Raise the usual error, given the counts of infinite and of missing values."""
    if infinite:
        raise ValueError(f"{name} has {infinite} infinite value(s); remove or replace them")
    if missing and nan_policy == "raise":
        raise ValueError(
            f"{name} has {missing} missing value(s) (NaN, NaT or masked); "
            'pass nan_policy="omit" to leave those rows out'
        )


def refuse_bad_weights(negative: Any, positive: Any) -> None:
    """Raise the usual error, given the counts of negative and of positive weights."""
    if negative:
        raise ValueError(f"weights has {negative} negative value(s); weights must be 0 or more")
    if not positive:
        raise ValueError("weights are all zero; at least one must be positive")


def check_nan_policy(nan_policy: str) -> str:
    """Check the `nan_policy` option."""
    return one_of(nan_policy, "nan_policy", ("raise", "omit"))


def read_x(x: Any, nan_policy: str) -> tuple[Axis, Scanned]:
    """Check and copy one variable."""
    check_nan_policy(nan_policy)
    axis, array = Axis.learn(x)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"x must be one variable, of shape (n,) or (n, 1); got {array.shape}")
    if not array.size:
        raise ValueError("x is empty: there are no rows to fit")
    return axis, scan(array, "x", nan_policy)


def read_weights(weights: Any, n: int, nan_policy: str, m: int = 1) -> Scanned:
    """Check and copy weights, to shape (n, 1) or (n, m)."""
    array = numbers(weights, "weights")
    if array.shape not in ((n,), (n, 1), (n, m)):
        raise ValueError(
            f"weights must have the data's length, as shape ({n},)"
            f"{f' or ({n}, {m})' if m > 1 else ''}; got {array.shape}"
        )
    scanned = scan(array.reshape(n, -1), "weights", nan_policy)
    if not scanned.low > 0:
        refuse_bad_weights(np.count_nonzero(scanned.values < 0), (scanned.values > 0).any())
    return scanned


def read_data(x: Any, y: Any, weights: Any, nan_policy: str) -> Data:
    """Check and copy the arguments of a fit of one variable."""
    axis, xs = read_x(x, nan_policy)
    n = xs.values.size
    array = numbers(y, "y")
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"y must have shape (n,), or (n, m) for m curves; got {array.shape}")
    if len(array) != n:
        raise ValueError(f"x and y must have the same length; got {n} and {len(array)} rows")
    ys = scan(array.reshape(n, -1), "y", nan_policy)
    _refuse_tiny_curves(ys.values)
    complete = not (xs.missing or ys.missing)
    w = None
    if weights is not None:
        w, missing, low = read_weights(weights, n, nan_policy, ys.values.shape[1])
        complete = complete and not missing and bool(low > 0)
    many = array.ndim == 2
    names, curves = (label(x, "x"), label(y, "y")), tuple(map(str, getattr(y, "columns", ())))
    return Data(xs.values, ys.values, w, axis, many, complete, *names, curve_names=curves)
