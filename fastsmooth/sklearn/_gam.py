"""Additive models, for amounts and for classes."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

import fastsmooth as fs
from fastsmooth._runtime.compile import Floats
from fastsmooth.sklearn._base import Estimator, from_fit, parameters, weights_for
from fastsmooth.sklearn._classifier import Classifier


@parameters
class _GAM(Estimator):
    terms: str | None = None
    link: str | None = None
    offset: str | None = None
    select: bool = False
    correlation: float | str = "auto"
    nan_policy: str = "raise"

    _fewest_rows: ClassVar[int] = 2

    def _gam(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> fs.GAMFit:
        options = self.get_params(deep=False) | more
        return fs.gam(X, y, weights=weights_for(X, sample_weight), **options)

    def _mean(self, fit: fs.GAMFit, X: Any) -> Floats:
        self._check_every_column(X)
        return self._complete(fit(X), X)


@parameters
class GAMRegressor(RegressorMixin, _GAM):
    """`fastsmooth.gam`, with that function's keywords. `offset` is the name of a column.

    Attributes
    ----------
    fit_ : fastsmooth.GAMFit
        The fit, with its summary, bands and pictures.
    df_ : float
        The degrees of freedom.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsmooth.sklearn import GAMRegressor
    >>> X = np.random.default_rng(0).random((500, 2))
    >>> model = GAMRegressor(terms="s(x0) + x1").fit(X, X[:, 0] ** 2 + X[:, 1])
    >>> model.predict([[0.5, 1]]).round(3)
    array([1.25])
    """

    family: str = "gaussian"
    quantile: float | None = None

    df_ = from_fit("df", "The degrees of freedom.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit y, of shape (n,), to X. `sample_weight` holds precisions, not counts."""
        self._require_target(y)
        X = self._checked(X, reset=True)
        is_vector = len(getattr(y, "shape", ())) == 1  # kept as it is, with any mask or nulls
        self.fit_ = self._gam(X, y if is_vector else column_or_1d(y, warn=True), sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of y at each row of X."""
        X = self._checked(X, reset=False)
        return self._mean(self.fit_, X)


@parameters
class GAMClassifier(_GAM, Classifier):
    """`fastsmooth.gam` with the binomial family, for labels of any kind.

    More than two classes are each fitted against the rest, and their probabilities scaled to add
    up to 1.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    fit_ : fastsmooth.GAMFit or tuple of them
        The fit of the second of two classes; or one for each of more.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsmooth.sklearn import GAMClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-3, 3, (500, 1))
    >>> y = np.where(X[:, 0] ** 2 + rng.normal(size=500) > 3, "far", "near")
    >>> GAMClassifier().fit(X, y).predict([[-2.5], [0], [2.5]]).tolist()
    ['far', 'near', 'far']
    """

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        # Where every class is ruled out, all are alike.
        chances = self._by_class(X) + np.finfo(float).tiny
        return chances / chances.sum(axis=1, keepdims=True)

    def _fit_event(self, X: Any, event: Floats, weights: Any) -> fs.GAMFit:
        return self._gam(X, event, weights, family="binomial")

    def _linear_predictor(self, fit: fs.GAMFit, X: Any) -> Floats:
        self._check_every_column(X)
        return fit(X, "link")

    def _by_class(self, X: Any) -> Floats:
        """The fitted means, since with another `link` the linear predictor is not log odds."""
        X = self._checked(X, reset=False)
        means = [self._mean(fit, X) for fit in self._fits]
        return np.column_stack(means if len(means) > 1 else (1 - means[0], means[0]))
