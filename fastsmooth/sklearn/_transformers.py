"""The transformers."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

import fastsmooth as fs
from fastsmooth._data.door import read_weights
from fastsmooth._data.frames import frame_columns, quoted
from fastsmooth._pca.result import scores_of
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag, one_of, whole_number
from fastsmooth._splines.bases import SplineBasis, design_matrix, with_straight_tails
from fastsmooth.sklearn._base import Estimator, from_fit, parameters, weights_for

_USUAL_KNOTS = 3
_EXTRAPOLATIONS = "continue", "linear", "constant", "periodic", "error"


@parameters
class SplineFeatures(TransformerMixin, Estimator):
    """Expand each column into a spline basis. The bases stand side by side in the output.

    Parameters
    ----------
    n_knots, df, knots : optional
        One of: how many interior knots to place (3 by default), how many functions a column gets,
        or the interior knots themselves. A column whose quantiles coincide gets fewer functions.
        For other knots in each column, give a dict from names or positions to interior knots; or
        scikit-learn's array of shape (k, n_features), whose first and last rows are the bounds.
    degree, intercept, placement, bounds, period, nan_policy
        As in `fastsmooth.bspline_basis`, for every column alike.
    natural : bool
        Use `fastsmooth.natural_basis`, which continues as straight lines beyond the bounds.
    extrapolation : {"continue", "linear", "constant", "periodic", "error"}
        Beyond the bounds: the end polynomials, their tangents, their values on the bounds, the
        same again with the distance between the bounds as the period, or an error.
    handle_missing : {"error", "zeros"}, optional
        With "zeros", a missing value places no knots and all its functions are 0. By default
        `nan_policy` decides.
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
    extrapolation: str = "continue"
    handle_missing: str | None = None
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
        bases = []
        names = getattr(self, "feature_names_in_", range(X.shape[1]))
        for name, column, own in zip(names, _columns(X), self._own_knots(list(names)), strict=True):
            try:
                bases.append(self._basis(column, options | own))
            except (TypeError, ValueError) as error:
                raise type(error)(f"column {name!r} of X: {error}") from error
        self.bases_: list[SplineBasis] = bases
        self.n_features_out_ = sum(basis.df for basis in bases)
        return self

    def transform(self, X: Any) -> Any:
        """The design matrix. With ``nan_policy="omit"``, a missing value's functions are NaN."""
        columns = _columns(self._checked(X, reset=False))
        options = {"nan_policy": self._policy, "beyond": self.extrapolation}
        matrix = design_matrix(self.bases_, columns, sparse=self.sparse_output, **options)
        if self.handle_missing == "zeros":
            values = matrix.data if self.sparse_output else matrix
            values[np.isnan(values)] = 0
        return matrix

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """`fit`, and then `transform`."""
        if type(X) is np.ndarray and X.ndim == 2:  # both read each column several times
            X = np.asfortranarray(X)
        return super().fit_transform(X, y, **fit_params)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The names of the output columns: ``age_sp_0``, ``age_sp_1`` and so on."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        pairs = zip(names, self.bases_, strict=True)
        return np.array([f"{name}_sp_{k}" for name, b in pairs for k in range(b.df)], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "bases_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self._policy == "omit"
        return tags

    @property
    def _policy(self) -> str:
        return {"zeros": "omit", "error": "raise"}.get(str(self.handle_missing), self.nan_policy)

    def _basis(self, column: Any, options: dict[str, Any]) -> SplineBasis:
        if options["df"] is None and options["knots"] is None:
            options = options | {"df": self._usual_df()}
        if self.natural:
            return fs.natural_basis(column, **options)
        if self.extrapolation == "periodic" and self.period is None:
            low, high = fs.bspline_basis(
                column, bounds=options["bounds"], nan_policy=self._policy
            ).bounds
            options = options | {"period": high - low}
        basis = fs.bspline_basis(column, **options)
        return with_straight_tails(basis) if self.extrapolation == "linear" else basis

    def _own_knots(self, names: list[Any]) -> list[dict[str, Any]]:
        """The options that `knots` sets for each column."""
        if isinstance(self.knots, Mapping):
            if unknown := [key for key in self.knots if key not in [*names, *range(len(names))]]:
                raise ValueError(f"knots names {quoted(unknown)}, which X has no column for")
            return [
                {"knots": self.knots.get(name, self.knots.get(j))} for j, name in enumerate(names)
            ]
        if isinstance(self.knots, str):
            raise ValueError(f"knots holds positions; did you mean placement={self.knots!r}?")
        if isinstance(self.knots, list | tuple) and len(set(map(np.shape, self.knots))) > 1:
            raise ValueError("knots has rows of unequal length; give a dict from columns to knots")
        if np.ndim(self.knots) != 2:
            return [{"knots": self.knots}] * len(names)
        table = np.sort(self.knots, axis=0)
        if len(table) < 2 or table.shape[1] != len(names) or self.bounds is not None:
            raise ValueError(
                f"an array of knots must have shape (k, {len(names)}), with the bounds as its "
                f"first and last rows and no other bounds; got {table.shape}"
            )
        return [{"knots": own[1:-1], "bounds": own[[0, -1]]} for own in table.T]

    def _basis_options(self) -> dict[str, Any]:
        if sum(value is not None for value in (self.n_knots, self.df, self.knots)) > 1:
            raise ValueError("n_knots, df and knots each set the knots; give only one")
        one_of(self.extrapolation, "extrapolation", _EXTRAPOLATIONS)
        if self.handle_missing is not None:
            one_of(self.handle_missing, "handle_missing", ("error", "zeros"))
        if self.period is not None and self.extrapolation not in ("continue", "periodic"):
            raise ValueError("a basis with a period repeats beyond its bounds; drop extrapolation")
        names = ["df", "intercept", "placement", "bounds"]
        if not flag(self.natural, "natural"):
            names += ["degree", "period"]
        elif self.degree != 3 or self._is_periodic:
            raise ValueError("natural splines are cubic and not periodic; drop degree and period")
        return {name: getattr(self, name) for name in names} | {"nan_policy": self._policy}

    @property
    def _is_periodic(self) -> bool:
        return self.period is not None or self.extrapolation == "periodic"

    def _usual_df(self) -> int:
        """The number of functions that `n_knots` gives."""
        n_knots = whole_number(_USUAL_KNOTS if self.n_knots is None else self.n_knots, "n_knots")
        if self.natural:
            without_knots = 2
        else:
            without_knots = 1 if self._is_periodic else whole_number(self.degree, "degree") + 1
        return n_knots + without_knots - (not self.intercept)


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
    components_, explained_variance_, explained_variance_ratio_, singular_values_, noise_variance_
        The members of `fit_`.
    mean_, scale_, n_components_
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
    whiten: bool = False
    nan_policy: str = "raise"

    _fewest_rows = 2
    _takes_sparse = True
    components_ = from_fit("components", "The directions, one a row.")
    explained_variance_ = from_fit("explained_variance", "The variance along each.")
    explained_variance_ratio_ = from_fit("explained_variance_ratio", "Its share of the whole.")
    singular_values_ = from_fit("singular_values", "Those of the centred table.")
    noise_variance_ = from_fit("noise_variance", "The mean variance of the other components.")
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
        return scores_of(self.fit_, X, self.nan_policy)

    def inverse_transform(self, X: Any) -> Floats:
        """The rows that have these scores."""
        check_is_fitted(self)
        return self.fit_.inverse_transform(X)
