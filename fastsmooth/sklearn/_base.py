"""scikit-learn's rules for input, laid over our own input layer."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from fastsmooth._data.frames import refuse_lazy
from fastsmooth._data.tables import read_table
from fastsmooth._runtime.compile import Floats

T = TypeVar("T")


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type[T]) -> type[T]:
    """Write the constructor that scikit-learn asks for, which only stores its arguments."""
    return dataclass(kw_only=True, repr=False, eq=False)(cls)


def from_fit(name: str, meaning: str) -> Any:
    """A fitted attribute that is read from `fit_` on demand, since some cost a pass."""

    def get(self: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.fit_, name)

    return property(get, doc=meaning)


def weights_for(X: Any, sample_weight: Any) -> Any:
    """Our `weights`; scikit-learn also allows one number for all rows."""
    return np.full(X.shape[0], sample_weight) if np.isscalar(sample_weight) else sample_weight


class Estimator(BaseEstimator):
    """An estimator whose parameters are the keywords of one of our functions."""

    nan_policy: str
    _fewest_rows: ClassVar[int] = 1
    _takes_sparse: ClassVar[bool] = False

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.nan_policy == "omit"
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """X once its shape and names are checked. Our functions check its values in their own pass.

        Frames and masked arrays pass as they are, to keep their dates, categories and masks.
        """
        if not reset:
            check_is_fitted(self)
        refuse_lazy(X, "X")
        as_it_is = hasattr(X, "columns") or (np.ma.isMaskedArray(X) and X.ndim == 2)
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=as_it_is,
            accept_sparse="csr" if self._takes_sparse else False,
            ensure_all_finite=False,
            ensure_min_samples=self._fewest_rows if reset else 0,
        )

    def _check_every_column(self, X: Any) -> None:
        """scikit-learn requires that an array's bad values be refused, even in an unused column."""
        if isinstance(X, np.ndarray) and self.nan_policy == "raise" and not np.isfinite(X.sum()):
            read_table(X).complete_rows(self.nan_policy)

    def _complete(self, result: Floats, X: Any) -> Floats:
        """Apply `nan_policy` to the new rows X, of which those with a missing value gave NaN."""
        first = result[:, 0] if result.ndim == 2 else result
        if self.nan_policy == "raise" and np.isnan(first.sum()):
            read_table(X, mixed=True).complete_rows(self.nan_policy)
        return result
