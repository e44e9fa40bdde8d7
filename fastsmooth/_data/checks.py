"""What input must be, wherever it is: the checks of shapes and values, and their errors.

A size in a shape may be NaN, for one that Dask does not know yet. It then passes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import one_of

LARGEST = 1e100
"""Sums of squares must fit in a float, so sizes stay between this and its inverse."""

Shape = tuple[float, ...]


@dataclass(frozen=True)
class Tally:
    """What the checks need to know of an array's values. The tallies of its chunks add up.

    `sizes` holds the largest absolute value in each column.
    """

    infinite: int
    missing: int
    negative: int
    sizes: Floats

    @classmethod
    def of(cls, values: Floats) -> "Tally":
        """The tally of an array of one or two axes."""
        sizes = np.fmax(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        infinite = 0 if np.isfinite(sizes).all() else np.count_nonzero(np.isinf(values))
        missing, negative = np.count_nonzero(np.isnan(values)), np.count_nonzero(values < 0)
        return cls(int(infinite), int(missing), int(negative), np.atleast_1d(sizes))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.infinite + other.infinite,
            self.missing + other.missing,
            self.negative + other.negative,
            np.maximum(self.sizes, other.sizes),
        )

    def check(self, name: str) -> None:
        """Refuse values that no argument may hold."""
        refuse_infinite(name, self.infinite)
        refuse_size(name, self.sizes.max())

    def check_curves(self) -> None:
        """Refuse a column of y whose squares would vanish."""
        refuse_size("y", self.sizes.min(where=self.sizes > 0, initial=1), small_too=True)

    def check_weights(self) -> None:
        """Refuse values that weights may not hold."""
        if self.negative:
            raise ValueError(
                f"weights has {self.negative} negative value(s); weights must be 0 or more"
            )
        if not self.sizes.any():
            raise ValueError("weights are all zero; at least one must be positive")


def refuse_size(name: str, size: float, small_too: bool = False) -> None:
    """Raise the usual error, given the largest absolute value."""
    if size > LARGEST or (small_too and 0 < size < 1 / LARGEST):
        raise ValueError(
            f"the largest size in {name} is {size:.3g}, outside {1 / LARGEST:g} to {LARGEST:g}, "
            "where sums of squares fit in a float; rescale it"
        )


def refuse_infinite(name: str, count: int) -> None:
    """Raise the usual error, given the count of infinite values."""
    if count:
        raise ValueError(f"{name} has {count} infinite value(s); remove or replace them")


def check_nan_policy(nan_policy: str) -> str:
    """Check the `nan_policy` option."""
    return one_of(nan_policy, "nan_policy", ("raise", "omit"))


def check_x_shape(shape: Shape) -> None:
    """X is one variable, with some rows."""
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(f"x must be one variable, of shape (n,) or (n, 1); got {shape}")
    if not shape[0]:
        raise ValueError("x is empty: there are no rows to fit")


def check_y_shape(shape: Shape, n: float) -> None:
    """Y is one curve or several, of n rows."""
    if len(shape) not in (1, 2) or shape[1:] == (0,):
        raise ValueError(f"y must have shape (n,), or (n, m) for m curves; got {shape}")
    check_lengths("x", n, "y", shape[0])


def check_weights_shape(shape: Shape, n: float, m: int) -> None:
    """Each of n rows has a weight, or one for each of m curves."""
    if not shape or abs(shape[0] - n) > 0 or shape[1:] not in ((), (1,), (m,)):
        rows = "n" if np.isnan(n) else n
        raise ValueError(
            f"weights must have the data's length, as shape ({rows},)"
            f"{f' or ({rows}, {m})' if m > 1 else ''}; got {shape}"
        )


def check_lengths(first: str, n: float, second: str, other_n: float) -> None:
    """Two arguments have equally many rows."""
    if abs(n - other_n) > 0:
        raise ValueError(
            f"{first} and {second} must have the same length; got {n} and {other_n} rows"
        )


def present_points(x_new: Floats) -> NDArray[np.bool_] | None:
    """Check points to evaluate at. Returns which are not missing, or None for all."""
    # One sum of squares clears nearly all points, in a quarter of the time of their extremes.
    if np.vdot(x_new, x_new) <= LARGEST**2:
        return None
    if np.isinf(x_new).any():
        raise ValueError("x_new has infinite values; evaluate at finite points")
    present = ~np.isnan(x_new)
    refuse_size("x_new", np.abs(x_new[present]).max(initial=0))
    return present
