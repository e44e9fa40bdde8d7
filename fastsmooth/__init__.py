"""Exact, fast nonparametric regression on large data."""

from fastsmooth._gam.fit import GAMFit, GAMTerm
from fastsmooth._gam.function import gam
from fastsmooth._local.fit import LocalFit, LocalPolynomialFit, LoessFit
from fastsmooth._local.functions import local_polynomial, loess, lowess, nadaraya_watson
from fastsmooth._mars.fit import MARSFit
from fastsmooth._mars.function import mars
from fastsmooth._pca import pca
from fastsmooth._pca.result import PCA
from fastsmooth._precompile import precompile
from fastsmooth._results.compact import CompactFit
from fastsmooth._results.fit import Fit
from fastsmooth._runtime.threads import threads
from fastsmooth._smoothing.fit import (
    AdaptiveSplineFit,
    ReweightedSmoothingSplineFit,
    SmoothingSplineFit,
    smoothing_spline,
)
from fastsmooth._splines.bases import Basis, bspline_basis, natural_basis, truncated_power_basis
from fastsmooth._splines.fit import (
    PenalizedSplineFit,
    RegressionSplineFit,
    ReweightedPenalizedSplineFit,
    penalized_spline,
    regression_spline,
)
from fastsmooth._splines.spar import lam_from_spar

__version__ = "0.1.0"

__all__ = [
    "PCA",
    "AdaptiveSplineFit",
    "Basis",
    "CompactFit",
    "Fit",
    "GAMFit",
    "GAMTerm",
    "LocalFit",
    "LocalPolynomialFit",
    "LoessFit",
    "MARSFit",
    "PenalizedSplineFit",
    "RegressionSplineFit",
    "ReweightedPenalizedSplineFit",
    "ReweightedSmoothingSplineFit",
    "SmoothingSplineFit",
    "bspline_basis",
    "gam",
    "lam_from_spar",
    "local_polynomial",
    "loess",
    "lowess",
    "mars",
    "nadaraya_watson",
    "natural_basis",
    "pca",
    "penalized_spline",
    "precompile",
    "regression_spline",
    "smoothing_spline",
    "threads",
    "truncated_power_basis",
]
