"""The kernels: their weights, and their Taylor series as tables."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from fastsmooth._runtime.compile import Floats

GAUSSIAN_REACH = 9.0
"""The standard deviations beyond which a Gaussian weight, 3e-18, is lost in rounding."""

GAUSSIAN_CELL = 0.5
"""The standard deviations over which a Gaussian is a polynomial of `_GAUSSIAN_DEGREE`."""

_GAUSSIAN_DEGREE = 13
_GAUSSIAN_TERMS = 32


class Kernel(NamedTuple):
    """K(u) = (1 − |u|ᵃ)ᵇ for |u| ≤ 1; but a = 0 stands for exp(−u²/2)ᵇ."""

    a: int
    b: int

    @property
    def is_gaussian(self) -> bool:
        """Whether the kernel has no edge."""
        return self.a == 0

    @property
    def is_closed(self) -> bool:
        """Whether a point on the window's edge has weight."""
        return self.a == 0 or self.b == 0

    @property
    def reach(self) -> float:
        """The half-width of a window, in bandwidths."""
        return GAUSSIAN_REACH if self.is_gaussian else 1.0

    def squared(self) -> "Kernel":
        """The kernel K(u)²."""
        return Kernel(self.a, 2 * self.b)

    def weight(self, offset: Floats, h: Floats | float) -> Floats:
        """K(offset / h) inside the window. A factor h − |offset| keeps the digits at its edge."""
        u = np.abs(offset) / h
        if self.is_gaussian:
            return np.exp(-0.5 * self.b * u * u)
        return ((h - np.abs(offset)) / h * sum(u**k for k in range(self.a))) ** self.b

    def moment_count(self, degree: int) -> int:
        """How many moments of a stretch of data settle its share in a fit of this degree."""
        kernel_degree = self.a * self.b if self.a else _GAUSSIAN_DEGREE + 2 * (self.b - 1)
        return kernel_degree + 2 * degree + 1


KERNELS = {
    "uniform": Kernel(2, 0),
    "triangular": Kernel(1, 1),
    "epanechnikov": Kernel(2, 1),
    "biweight": Kernel(2, 2),
    "triweight": Kernel(2, 3),
    "tricube": Kernel(3, 3),
    "gaussian": Kernel(0, 1),
}


@cache
def taylor_table(kernel: Kernel) -> Floats:
    """Entry [side, j, m] is the coefficient of dʲ eᵐ in K(e + d) for side 0, or K(1 − e − d) for 1.

    The number of terms is even.
    """
    u = Polynomial([0, 1])
    if kernel.is_gaussian:
        series = np.zeros(_GAUSSIAN_TERMS)
        series[::2] = [(-kernel.b / 2) ** k / math.factorial(k) for k in range(series.size // 2)]
        sides: list[Any] = [series]
    else:
        sides = [((1 - v**kernel.a) ** kernel.b).coef for v in (u, 1 - u)]
    terms = sides[0].size + sides[0].size % 2
    table = np.zeros((2, terms, terms))
    for side, series in enumerate(sides):
        for power, coefficient in enumerate(series):
            for j in range(power + 1):
                table[side, j, power - j] = coefficient * math.comb(power, j)
    return table
