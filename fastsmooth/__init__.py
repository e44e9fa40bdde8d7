"""Exact, fast nonparametric regression on large data."""

from fastsmooth._core.fit import Fit
from fastsmooth._core.threads import threads
from fastsmooth._mars.fit import MARSFit
from fastsmooth._mars.function import mars
from fastsmooth._smoothing.fit import SmoothingSplineFit, smoothing_spline

__version__ = "0.1.0"

__all__ = [
    "Fit",
    "MARSFit",
    "SmoothingSplineFit",
    "mars",
    "smoothing_spline",
    "threads",
]
