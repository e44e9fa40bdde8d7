"""The transformers."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

import fastsmooth as fs
from fastsmooth._data.door import read_weights
from fastsmooth._data.frames import frame_columns
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag, whole_number
from fastsmooth._splines.bases import SplineBasis, design_matrix
from fastsmooth.sklearn._base import Estimator, from_fit, parameters, weights_for

_USUAL_KNOTS = 3


@parameters
class SplineFeatures(TransformerMixin, Estimator):
    """Expand each column into a spline basis. The bases stand side by side in the output.

    Parameters
    ----------
    n_knots, df, knots : optional
        One of: how many interior knots to place (3 by default), how many functions a column gets,
        or the interior knots themselves. A column whose quantiles coincide gets fewer functions.
    degree, intercept, placement, bounds, period, nan_policy
        As in `fastsmooth.bspline_basis`, for every column alike.
    natural : bool
        Use `fastsmooth.natural_basis`, which continues as straight lines beyond the bounds.
    sparse_output : bool
        Return a ``csr_array``.

    Attributes
    ----------
    bases_ : list of fastsmooth.Basis
        Each column's basis.
    n_features_out_ : int
        The number of output columns.

    Examples
    --------
    >>> from fastsmooth.sklearn import SplineFeatures
    >>> features = SplineFeatures(n_knots=1, degree=1).fit([[0], [2], [4]])
    >>> features.transform([[1]]), features.get_feature_names_out().tolist()
    (array([[0.5, 0.5, 0. ]]), ['x0_sp_0', 'x0_sp_1', 'x0_sp_2'])
    """

    n_knots: int | None = None
    df: int | None = None
    knots: Any = None
    degree: int = 3
    intercept: bool = True
    placement: str = "quantile"
    bounds: Any = None
    period: Any = None
    natural: bool = False
    sparse_output: bool = False
    nan_policy: str = "raise"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Place each column's knots. Of `sample_weight`, only which rows have weight 0 matters."""
        flag(self.sparse_output, "sparse_output")
        options = self._basis_options()
        X = self._checked(X, reset=True)
        if sample_weight is not None:
            weights = read_weights(weights_for(X, sample_weight), X.shape[0], self.nan_policy)
            if weights.missing or weights.low == 0:
                X = _safe_indexing(X, np.flatnonzero(weights.values > 0))
        make = fs.natural_basis if self.natural else fs.bspline_basis
        bases = []
        names = getattr(self, "feature_names_in_", range(X.shape[1]))
        for name, column in zip(names, _columns(X), strict=True):
            try:
                bases.append(make(column, **options))
            except (TypeError, ValueError) as error:
                raise type(error)(f"column {name!r} of X: {error}") from error
        self.bases_: list[SplineBasis] = bases
        self.n_features_out_ = sum(basis.df for basis in bases)
        return self

    def transform(self, X: Any) -> Any:
        """The design matrix. With ``nan_policy="omit"``, a missing value's functions are NaN."""
        columns = _columns(self._checked(X, reset=False))
        sparse = self.sparse_output
        return design_matrix(self.bases_, columns, sparse=sparse, nan_policy=self.nan_policy)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the output columns: ``age_sp_0``, ``age_sp_1`` and so on."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        pairs = zip(names, self.bases_, strict=True)
        return np.array([f"{name}_sp_{k}" for name, b in pairs for k in range(b.df)], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bases_")

    def _basis_options(self) -> dict[str, Any]:
        if sum(value is not None for value in (self.n_knots, self.df, self.knots)) > 1:
            raise ValueError("n_knots, df and knots each set the knots; give only one")
        names = ["knots", "df", "intercept", "placement", "bounds", "nan_policy"]
        if not flag(self.natural, "natural"):
            names += ["degree", "period"]
        elif self.degree != 3 or self.period is not None:
            raise ValueError("natural splines are cubic and not periodic; drop degree and period")
        options = {name: getattr(self, name) for name in names}
        if self.df is None and self.knots is None:
            wanted = _USUAL_KNOTS if self.n_knots is None else self.n_knots
            n_knots = whole_number(wanted, "n_knots")
            degree = whole_number(self.degree, "degree")
            if self.natural:
                without_knots = 2
            elif self.period is None:
                without_knots = degree + 1
            else:
                without_knots = 1
            options["df"] = n_knots + without_knots - (not self.intercept)
        return options


def _columns(X: Any) -> list[Any]:
    frame = frame_columns(X, "X")
    return list(X.T if frame is None else frame.values())


@parameters
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """`fastsmooth.pca`, with that function's keywords and scikit-learn's names for its results.

    Attributes
    ----------
    fit_ : fastsmooth.PCA
        The result, with its pictures.
    components_, explained_variance_, explained_variance_ratio_, mean_, scale_, n_components_
        The members of `fit_`.

    Examples
    --------
    >>> from fastsmooth.sklearn import PCA
    >>> PCA(1).fit_transform([[0, 0], [3, 4], [6, 8]]).round(9) + 0
    array([[-5.],
           [ 0.],
           [ 5.]])
    """

    n_components: float | None = field(default=None, kw_only=False)
    scale: bool = False
    nan_policy: str = "raise"

    _fewest_rows = 2
    components_ = from_fit("components", "The directions, one a row.")
    explained_variance_ = from_fit("explained_variance", "The variance along each.")
    explained_variance_ratio_ = from_fit("explained_variance_ratio", "Its share of the whole.")
    mean_ = from_fit("mean", "Each column's mean.")
    scale_ = from_fit("scale", "What each column was divided by.")
    n_components_ = _n_features_out = from_fit("n_components", "How many were kept.")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the components of X."""
        X = self._checked(X, reset=True)
        weights = weights_for(X, sample_weight)
        self.fit_ = fs.pca(X, weights=weights, **self.get_params(deep=False))
        return self

    def transform(self, X: Any) -> Floats:
        """The scores of the rows of X."""
        X = self._checked(X, reset=False)
        return self._complete(self.fit_.transform(X), X)

    def inverse_transform(self, X: Any) -> Floats:
        """The rows that have these scores."""
        check_is_fitted(self)
        return self.fit_.inverse_transform(X)
