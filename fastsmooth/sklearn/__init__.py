"""Estimators and transformers for scikit-learn. See docs/integrations.md."""

# ruff: noqa: E402
from fastsmooth._runtime.options import require

require("sklearn", "sklearn")

from fastsmooth.sklearn._gam import GAMClassifier, GAMRegressor
from fastsmooth.sklearn._mars import MARSClassifier
from fastsmooth.sklearn._regressors import (
    LocalPolynomialRegressor,
    LoessRegressor,
    MARSRegressor,
    PenalizedSplineRegressor,
    RegressionSplineRegressor,
    SmoothingSplineRegressor,
)
from fastsmooth.sklearn._transformers import PCA, SplineFeatures

__all__ = [
    "PCA",
    "GAMClassifier",
    "GAMRegressor",
    "LocalPolynomialRegressor",
    "LoessRegressor",
    "MARSClassifier",
    "MARSRegressor",
    "PenalizedSplineRegressor",
    "RegressionSplineRegressor",
    "SmoothingSplineRegressor",
    "SplineFeatures",
]
