"""Clean rows in memory: all that a method's loops ever see."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsmooth._data.arrays import frozen
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth._runtime.threads import run_ranges

UNIT_WEIGHTS: Floats = frozen(np.empty(0))
"""Stands for weights that are all 1. A loop reads ``w[i] if w.size else 1.0``."""


@dataclass(frozen=True)
class Sample:
    """Clean rows, in the input's order, for curves that share x and weights.

    All is finite, C-contiguous float64. `y` has shape (n, m); `w` is positive, or `UNIT_WEIGHTS`.
    """

    x: Floats
    y: Floats
    w: Floats

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The smallest and the largest x."""
        x = self.x
        ends = run_ranges(lambda a, b: (x[a:b].min(), x[a:b].max()), x.size, 1 << 18)
        return float(min(ends)[0]), float(max(high for _, high in ends))

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.w.sum()) if self.w.size else float(self.x.size)

    def with_y(self, y: Floats) -> "Sample":
        """The same rows with other curves."""
        return self if y is self.y else Sample(self.x, np.ascontiguousarray(y), self.w)

    def sum_of_squares(self, errors: Floats) -> Floats:
        """Σ wᵢeᵢ² for each column of errors."""
        weighted = errors * self.w[:, None] if self.w.size else errors
        return np.einsum("ij,ij->j", weighted, errors)


def take_columns(array: Floats, columns: Ints) -> Floats:
    """Some columns, given in increasing order, C-contiguous; no copy if they are all."""
    return array if columns.size == array.shape[1] else array.take(columns, axis=1)


class Sorted(NamedTuple):
    """A sample in increasing x, ties in the input's order. Its row i was row ``order[i]``."""

    sample: Sample
    order: Ints

    def unsort(self, values: Floats) -> Floats:
        """Rows of shape (n, k) in sorted order, back in the input's order."""
        return put_rows(values, self.order)


def sort_sample(sample: Sample) -> Sorted:
    """Sort by x. Sorted input is not copied, and its order is `IN_ORDER`."""
    order = argsort(sample.x)
    if not order.size:
        return Sorted(sample, order)
    w = take_rows(sample.w, order) if sample.w.size else sample.w
    return Sorted(Sample(take_rows(sample.x, order), take_rows(sample.y, order), w), order)
