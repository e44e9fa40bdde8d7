"""The MARS classifier."""

from typing import Any

import numpy as np

import fastsmooth as fs
from fastsmooth._runtime.compile import Floats
from fastsmooth.sklearn._base import parameters
from fastsmooth.sklearn._classifier import Classifier
from fastsmooth.sklearn._regressors import MARSOptions


@parameters
class MARSClassifier(MARSOptions, Classifier):
    """`fastsmooth.mars` with the binomial family and its other keywords, for labels of any kind.

    More than two classes are each fitted against the rest, and their probabilities scaled to add
    up to 1.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels.
    fit_ : fastsmooth.MARSFit or tuple of them
        The fit of the second of two classes; or one for each of more.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's share of the importance, averaged over the fits.

    Examples
    --------
    >>> import numpy as np
    >>> from fastsmooth.sklearn import MARSClassifier
    >>> x = np.linspace(-3, 3, 300)[:, None]
    >>> model = MARSClassifier().fit(x, np.where(abs(x[:, 0]) > 1.5, "far", "near"))
    >>> model.predict([[-2.5], [0], [2.5]]).tolist()
    ['far', 'near', 'far']
    """

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the importance."""
        return np.mean([fit.importance for fit in self._fits], axis=0)

    def _fit_event(self, X: Any, event: Floats, weights: Any) -> Any:
        return fs.mars(X, event, family="binomial", weights=weights, **self.get_params(deep=False))

    def _linear_predictor(self, fit: Any, X: Any) -> Floats:
        self._check_unused(fit, X)
        return fit(X, "link")
