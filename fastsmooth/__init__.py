"""Exact, fast nonparametric regression on large data."""

from fastsmooth._core.fit import Fit
from fastsmooth._core.threads import threads
from fastsmooth._smoothing.fit import SmoothingSplineFit, smoothing_spline

__version__ = "0.1.0"

__all__ = [
    "Fit",
    "SmoothingSplineFit",
    "smoothing_spline",
    "threads",
]
