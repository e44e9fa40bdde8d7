"""The kernels: their weights, and their expansions in powers of x."""

import math
from typing import Annotated, NamedTuple

from numba import types

from fastsmooth._core.compile import Out, inline
from fastsmooth._core.lanes import WIDTH, Lanes, load, splat, store, where_less

GAUSSIAN_REACH = 9.0
"""The standard deviations beyond which a Gaussian weight, 3e-18, is lost in rounding."""

GAUSSIAN_CELL = 0.5
"""The standard deviations over which a Gaussian is a polynomial of `_GAUSSIAN_DEGREE`."""

_GAUSSIAN_DEGREE = 13
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(9, -1, -1))


class Kernel(NamedTuple):
    """K(u) = (1 − |u|ᵃ)ᵇ for |u| ≤ 1; but a = 0 stands for exp(−u²/2)ᵇ."""

    a: int
    b: int

    def squared(self) -> "Kernel":
        """The kernel K(u)²."""
        return Kernel(self.a, 2 * self.b)


KernelIn = Annotated[Kernel, types.NamedUniTuple(types.int64, 2, Kernel)]

KERNELS = {
    "uniform": Kernel(2, 0),
    "triangular": Kernel(1, 1),
    "epanechnikov": Kernel(2, 1),
    "biweight": Kernel(2, 2),
    "triweight": Kernel(2, 3),
    "tricube": Kernel(3, 3),
    "gaussian": Kernel(0, 1),
}


def moment_count(kernel: Kernel, degree: int) -> int:
    """How many moments of a stretch of data settle its share in a local fit."""
    return (kernel.a * kernel.b if kernel.a else _GAUSSIAN_DEGREE) + 2 * degree + 1


@inline
def gaussian(u: Lanes, power: int) -> Lanes:
    """exp(−u²/2) to a power, as the 256th power of a short series: lanes have no `exp`."""
    z = u * u * (-power / 512)
    value = splat(1 / 3628800)
    for coefficient in _EXP_SERIES:
        value = value * z + coefficient
    for _ in range(8):
        value = value * value
    return value


@inline
def weight(kernel: Kernel, offset: Lanes, h: Lanes, per_h: Lanes) -> Lanes:
    """K(offset / h) inside the window. A factor h − |offset| keeps the digits at its edge."""
    if kernel.a == 0:
        return gaussian(offset * per_h, kernel.b)
    distance = where_less(offset, 0.0, 0.0 - offset, offset)
    u = distance * per_h
    base = (h - distance) * per_h * (1.0 + u * (1.0 * (kernel.a > 1) + u * (1.0 * (kernel.a > 2))))
    value = splat(1.0)
    if kernel.b & 1:
        value = base
    base = base * base
    if kernel.b & 2:
        value = value * base
    if kernel.b & 4:
        value = value * base * base
    return value


@inline
def expand(kernel: Kernel, c: Lanes, r: Lanes, terms: int, series: Out) -> None:
    """The first coefficients of K(r (t − c)) in powers of t, where r (t − c) is positive.

    For a Gaussian r is 1, and the factor K(t) is left out.
    """
    if kernel.a == 0:
        term = gaussian(c, kernel.b)
        for j in range(terms):
            store(series, j * WIDTH, term)
            term = term * c * (kernel.b / (j + 1))
        return
    s = 0.0 - r * c
    zero = splat(0.0)
    if kernel.a == 1:
        b0, b1, b2, b3 = 1.0 - s, 0.0 - r, zero, zero
    elif kernel.a == 2:
        b0, b1, b2, b3 = 1.0 - s * s, -2.0 * s * r, 0.0 - r * r, zero
    else:
        b0, b1, b2, b3 = 1.0 - s * s * s, -3.0 * s * s * r, -3.0 * s * r * r, 0.0 - r * r * r
    store(series, 0, splat(1.0))
    for power in range(kernel.b):
        known = kernel.a * power
        back1 = back2 = back3 = zero
        for j in range(known + kernel.a + 1):
            here = load(series, j * WIDTH) if j <= known else zero
            store(series, j * WIDTH, b0 * here + b1 * back1 + b2 * back2 + b3 * back3)
            back1, back2, back3 = here, back1, back2
