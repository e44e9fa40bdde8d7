"""The core loops, for users' own ``@njit`` code. Each compiles on first use.

They take contiguous float64 arrays, run on one thread, and check their preconditions.
"""

from fastsmooth._local.jit import local_polynomial_values
from fastsmooth._smoothing.jit import smoothing_spline_solve
from fastsmooth._splines.jit import bspline_values, spline_values

__all__ = ["bspline_values", "local_polynomial_values", "smoothing_spline_solve", "spline_values"]
