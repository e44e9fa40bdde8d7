"""A classifier from fits of the binomial family: of one class, or of each against the rest."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from fastsmooth._data.door import read_weights
from fastsmooth._runtime.compile import Floats
from fastsmooth.sklearn._base import Estimator, weights_for


class Classifier(ClassifierMixin, Estimator, ABC):
    """All of a classifier but how it fits one event."""

    @abstractmethod
    def _fit_event(self, X: Any, event: Floats, weights: Any) -> Any:
        """The fit of a y of 0 and 1."""

    @abstractmethod
    def _linear_predictor(self, fit: Any, X: Any) -> Floats:
        """Its values at some rows on the scale of the link, which by default are log odds."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the labels y to X. `sample_weight` multiplies each row's deviance."""
        self._require_target(y)
        X, y = self._checked(X, reset=True), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights, counted = weights_for(X, sample_weight), codes
        if weights is not None:
            counted = codes[read_weights(weights, codes.size, self.nan_policy).values[:, 0] > 0]
        if classes.size < 2:
            raise ValueError("y holds only one class; at least two classes are needed")
        if absent := np.delete(classes, counted).tolist():
            raise ValueError(f"the class(es) {absent} have no row of positive weight; drop them")
        events = range(classes.size) if classes.size > 2 else [1]
        fits = tuple(self._fit_event(X, (codes == k).astype(float), weights) for k in events)
        self.classes_, self.fit_ = classes, fits if classes.size > 2 else fits[0]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor: of the second of two classes, or a column for each of more."""
        X = self._checked(X, reset=False)
        odds = [self._complete(self._linear_predictor(fit, X), X) for fit in self._fits]
        return odds[0] if len(odds) == 1 else np.column_stack(odds)

    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class, in the order of `classes_`."""
        from scipy.special import log_expit, softmax

        return softmax(log_expit(self._by_class(X)), axis=1)

    def predict(self, X: Any) -> Any:
        """The likeliest class. A row that misses a value has none, and is an error."""
        odds = self._by_class(X)
        if missing := np.count_nonzero(np.isnan(odds).any(axis=1)):
            raise ValueError(f"{missing} row(s) of X miss a value, so they have no class")
        return self.classes_[odds.argmax(axis=1)]

    def _by_class(self, X: Any) -> Floats:
        """A column for each class, of numbers that rise with its probability."""
        odds = self.decision_function(X)
        return odds if odds.ndim == 2 else np.column_stack((-odds, odds))

    @property
    def _fits(self) -> tuple[Any, ...]:
        check_is_fitted(self)
        return self.fit_ if isinstance(self.fit_, tuple) else (self.fit_,)
