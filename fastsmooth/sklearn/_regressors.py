"""The regressors. Each is its function's keywords, and keeps that function's fit as `fit_`."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin

import fastsmooth as fs
from fastsmooth._runtime.compile import Floats
from fastsmooth.sklearn._base import Estimator, from_fit, parameters, weights_for


class _Regressor(RegressorMixin, Estimator):
    _function: ClassVar[Callable[..., Any]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit y, of shape (n,) or (n, m), to X. `sample_weight` holds precisions, not counts."""
        self._require_target(y)
        X = self._checked(X, reset=True)
        weights = weights_for(X, sample_weight)
        self.fit_ = type(self)._function(X, y, weights=weights, **self.get_params(deep=False))
        return self

    def predict(self, X: Any) -> Floats:
        """The fit at each row of X."""
        X = self._checked(X, reset=False)
        return self._complete(self._evaluate(X), X)

    def _evaluate(self, X: Any) -> Floats:
        return self.fit_(X)


class _CurveRegressor(_Regressor):
    """A smoother of one variable."""

    df_ = from_fit("df", "The degrees of freedom.")

    def _checked(self, X: Any, *, reset: bool) -> Any:
        X = super()._checked(X, reset=reset)
        if X.shape[1] != 1:
            raise ValueError(
                f"{type(self).__name__} smooths one variable, but X has {X.shape[1]} features; "
                "select one column, or use MARSRegressor, or SplineFeatures and a linear model"
            )
        return X

    def _evaluate(self, X: Any) -> Floats:
        return self.fit_(X)[:, 0]


@parameters
class SmoothingSplineRegressor(_CurveRegressor):
    """`fastsmooth.smoothing_spline` on one column, with that function's keywords.

    Attributes
    ----------
    fit_ : fastsmooth.Fit
        The fit, with its bands, derivatives and pictures.
    lam_, df_ : float
        The smoothness that was given or chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import SmoothingSplineRegressor
    >>> model = SmoothingSplineRegressor(lam=1).fit([[0], [1], [2], [3]], [0, 1, 0, 1])
    >>> model.predict([[1.5]])
    array([0.5])
    """

    lam: Any = None
    df: Any = None
    rss: Any = None
    adaptive: bool = False
    criterion: str = "auto"
    correlation: float | str = "auto"
    robust_iters: int = 0
    quantile: Any = None
    expectile: float | None = None
    family: str = "gaussian"
    solver: str = "auto"
    shared: bool = False
    nan_policy: str = "raise"

    _function = fs.smoothing_spline
    lam_ = from_fit("lam", "The weight of the penalty.")


@parameters
class PenalizedSplineRegressor(_CurveRegressor):
    """`fastsmooth.penalized_spline` on one column, with that function's keywords.

    Attributes
    ----------
    fit_ : fastsmooth.Fit
        The fit, with its bands, derivatives and pictures.
    lam_, df_ : float
        The smoothness that was given or chosen.
    knots_ : ndarray
        The interior knots.

    Examples
    --------
    >>> from fastsmooth.sklearn import PenalizedSplineRegressor
    >>> model = PenalizedSplineRegressor(shape="increasing", lam=1)
    >>> model.fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[1.5]])
    array([4.])
    """

    knots: Any = None
    n_knots: Any = None
    placement: str = "quantile"
    bounds: Any = None
    degree: int = 3
    penalty_order: int = 2
    lam: Any = None
    df: Any = None
    criterion: str = "auto"
    correlation: float | str = "auto"
    period: Any = None
    shape: Any = None
    limits: Any = None
    robust_iters: int = 0
    quantile: Any = None
    expectile: float | None = None
    family: str = "gaussian"
    shared: bool = False
    nan_policy: str = "raise"

    _function = fs.penalized_spline
    lam_ = from_fit("lam", "The weight of the penalty.")
    knots_ = from_fit("knots", "The interior knots.")


@parameters
class RegressionSplineRegressor(_CurveRegressor):
    """`fastsmooth.regression_spline` on one column, with that function's keywords.

    Attributes
    ----------
    fit_ : fastsmooth.Fit
        The fit, with its coefficients, bands, derivatives and pictures.
    knots_ : ndarray
        The interior knots that were given or chosen.
    df_ : float
        The number of coefficients.

    Examples
    --------
    >>> from fastsmooth.sklearn import RegressionSplineRegressor
    >>> model = RegressionSplineRegressor(knots=[2], degree=1)
    >>> model.fit([[0], [1], [2], [3], [4]], [0, 1, 2, 1, 0]).predict([[2.5]])
    array([1.5])
    """

    knots: Any = None
    n_knots: Any = None
    placement: str = "quantile"
    bounds: Any = None
    degree: int = 3
    natural: bool = False
    period: Any = None
    criterion: str = "auto"
    correlation: float | str = "auto"
    shared: bool = False
    nan_policy: str = "raise"

    _function = fs.regression_spline
    knots_ = from_fit("knots", "The interior knots.")


@parameters
class LocalPolynomialRegressor(_CurveRegressor):
    """`fastsmooth.local_polynomial` on one column, with that function's keywords.

    Attributes
    ----------
    fit_ : fastsmooth.Fit
        The fit, with its bands, derivatives and pictures.
    bandwidth_, df_ : float
        The smoothness that was given or chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import LocalPolynomialRegressor
    >>> model = LocalPolynomialRegressor(bandwidth=2)
    >>> model.fit([[0], [1], [2], [3]], [0, 1, 0, 1]).predict([[1.5]])
    array([0.5])
    """

    degree: int = 1
    bandwidth: Any = "auto"
    correlation: float | str = "auto"
    kernel: str = "epanechnikov"
    shared: bool = False
    nan_policy: str = "raise"

    _function = fs.local_polynomial
    bandwidth_ = from_fit("bandwidth", "The window's half-width.")


@parameters
class LoessRegressor(_CurveRegressor):
    """`fastsmooth.loess` on one column, with that function's keywords.

    Attributes
    ----------
    fit_ : fastsmooth.Fit
        The fit, with its bands, derivatives and pictures.
    span_, df_ : float
        The smoothness that was given or chosen.

    Examples
    --------
    >>> from fastsmooth.sklearn import LoessRegressor
    >>> X = [[x] for x in range(10)]
    >>> LoessRegressor().fit(X, [x**2 for x in range(10)]).predict([[2.5]])
    array([6.25])
    """

    span: Any = 0.75
    degree: int = 2
    robust_iters: int = 0
    delta: Any = 0
    correlation: float | str = "auto"
    shared: bool = False
    nan_policy: str = "raise"

    _function = fs.loess
    span_ = from_fit("span", "The share of the points in each window.")


@parameters
class MARSOptions(Estimator):
    """The keywords that the MARS estimators share."""

    max_degree: int = 1
    max_terms: int | None = None
    threshold: float | None = None
    penalty: float | None = None
    min_span: int | None = None
    end_span: int | None = None
    linear: Any = None
    cautious: bool = True
    nan_policy: str = "raise"

    def _check_unused(self, fit: Any, X: Any) -> None:
        if not fit.importance.all():
            self._check_every_column(X)


@parameters
class MARSRegressor(MARSOptions, _Regressor):
    """`fastsmooth.mars`, with that function's keywords. Frames may hold categories and dates.

    Attributes
    ----------
    fit_ : fastsmooth.MARSFit
        The fit, with its terms and pictures. Print it to see the equation.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the importance.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsmooth.sklearn import MARSRegressor
    >>> X = np.array([(a, b) for a in range(30) for b in range(30)])
    >>> model = MARSRegressor().fit(X, np.maximum(X[:, 0] - 10, 0))
    >>> model.predict([[15, 3]]), model.feature_importances_
    (array([5.]), array([1., 0.]))
    """

    family: str = "gaussian"

    _function = fs.mars
    feature_importances_ = from_fit("importance", "Each column's share of the importance.")

    def _evaluate(self, X: Any) -> Floats:
        self._check_unused(self.fit_, X)
        return self.fit_(X)
