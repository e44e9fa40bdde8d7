"""The equivalent kernel: what a unit of w·y at some x adds to the estimate at a target.

It is K((x − centre)/h) Σₖ gₖ φₖ(x), where the coefficients g depend on x and w alone.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fastsmooth._local.kernels import Kernel
from fastsmooth._local.reduce.windows import CENTRE, NODE, SCALE, H
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out, inline, loop


class Influences(NamedTuple):
    """The equivalent kernels of some targets, a column for each."""

    windows: Floats
    g: Floats

    @classmethod
    def from_rows(cls, rows: Floats) -> Self:
        """From the rows of the windows, stacked on those of g."""
        first_of_g = NODE + (len(rows) - NODE) // 2
        return cls(rows[:first_of_g], rows[first_of_g:])

    def at(self, kernel: Kernel, targets: Ints, x: Floats) -> Floats:
        """The value of each target's equivalent kernel at an x inside its window."""
        values = np.empty(x.size)
        _evaluate(*self, *kernel, targets, x, values)
        return values


@inline
def polynomial(windows: In2, g: In2, i: int, base: float, x: float) -> float:
    """Target i's Σₖ gₖ φₖ at base + x. The sum is never formed, since that would round a proxy."""
    k = len(g) - 1
    value = g[np.uint64(k), i]
    while k:
        k -= 1
        factor = (base - windows[np.uint64(NODE + k), i] + x) * windows[SCALE, i]
        value = value * factor + g[np.uint64(k), i]
    return value


@inline
def kernel_factor(distance: float, h: float, a: int) -> float:
    """1 − uᵃ as (1 − u)(1 + u + u²…), which keeps its digits at the window's edge."""
    u = distance * (1 / h)
    return max(h - distance, 0.0) * (1 / h) * (1.0 + u * ((a > 1) + u * (a > 2)))


@inline
def influence(windows: In2, g: In2, a: int, b: int, i: int, base: float, x: float) -> float:
    """Target i's equivalent kernel at base + x. `a` and `b` are the kernel's."""
    h, distance = windows[H, i], abs(base - windows[CENTRE, i] + x)
    u, value = distance * (1 / h), polynomial(windows, g, i, base, x)
    if a == 0:
        return value * math.exp(-0.5 * u * u)
    factor = kernel_factor(distance, h, a)
    for _ in range(b):
        value *= factor
    return value


@loop
def _evaluate(windows: In2, g: In2, a: int, b: int, targets: IntsIn, x: In, values: Out) -> None:
    for k in range(x.size):
        values[k] = influence(windows, g, a, b, targets[k], 0.0, x[k])
