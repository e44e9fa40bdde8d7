"""Additive models, for amounts and for classes."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

import fastsmooth as fs
from fastsmooth._data.tables import read_table
from fastsmooth._runtime.compile import Floats
from fastsmooth.sklearn._base import Estimator, from_fit, parameters, weights_for


@parameters
class _GAM(Estimator):
    terms: str | None = None
    link: str | None = None
    offset: str | None = None
    select: bool = False
    correlation: float | str = "auto"
    nan_policy: str = "raise"

    _fewest_rows: ClassVar[int] = 2

    def _read(self, X: Any, y: Any) -> tuple[Any, Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        is_vector = len(getattr(y, "shape", ())) == 1  # kept as it is, with any mask or nulls
        return self._checked(X, reset=True), y if is_vector else column_or_1d(y, warn=True)

    def _gam(self, X: Any, y: Any, sample_weight: Any, **more: Any) -> fs.GAMFit:
        options = self.get_params(deep=False) | more
        return fs.gam(X, y, weights=weights_for(X, sample_weight), **options)

    def _predict(self, fit: fs.GAMFit, X: Any, scale: str) -> Floats:
        # scikit-learn requires that an array's bad values be refused, even in an unused column.
        if isinstance(X, np.ndarray) and self.nan_policy == "raise" and not np.isfinite(X.sum()):
            read_table(X).complete_rows(self.nan_policy)
        return self._complete(fit(X, scale), X)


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
        self.fit_ = self._gam(*self._read(X, y), sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """The mean of y at each row of X."""
        X = self._checked(X, reset=False)
        return self._predict(self.fit_, X, "response")


@parameters
class GAMClassifier(ClassifierMixin, _GAM):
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the labels y to X. `sample_weight` counts the trials that a row stands for."""
        X, y = self._read(X, y)
        assert_all_finite(np.asarray(y), input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(np.asarray(y), return_inverse=True)
        if classes.size < 2:
            raise ValueError("y holds only one class; at least two classes are needed")
        events = range(classes.size) if classes.size > 2 else [1]
        fits = tuple(self._gam(X, codes == k, sample_weight, family="binomial") for k in events)
        self.classes_, self.fit_ = classes, fits if classes.size > 2 else fits[0]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: of the second of two classes, or a column for each of more."""
        return self._each(X, "link")

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        chances = self._each(X, "response")
        if chances.ndim == 1:
            return np.column_stack((1 - chances, chances))
        chances += np.finfo(float).tiny  # where every class is ruled out, all are alike
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """The likeliest class. A row that misses a value has none, and is an error."""
        chances = self.predict_proba(X)
        if missing := np.count_nonzero(np.isnan(chances[:, 0])):
            raise ValueError(f"{missing} row(s) of X miss a value, so they have no class")
        return self.classes_[chances.argmax(axis=1)]

    def _each(self, X: Any, scale: str) -> Floats:
        X = self._checked(X, reset=False)
        if isinstance(self.fit_, tuple):
            return np.column_stack([self._predict(fit, X, scale) for fit in self.fit_])
        return self._predict(self.fit_, X, scale)
