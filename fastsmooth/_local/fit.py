"""The results of the local fits."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._local.solve.model import LocalModel
from fastsmooth._local.solve.ragged import RaggedLocalModel
from fastsmooth._results.fit import Fit
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.options import derivative_order

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LocalFit(Fit):
    """A curve whose value at each point comes from a polynomial fitted to the rows nearby.

    ``fit(x_new, deriv=k)`` is k! times the k-th coefficient of that polynomial. In a gap between
    the data, values and derivatives alike give way to the line between those at its two ends.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.local_polynomial(range(5), [0, 1, 4, 9, 16], degree=2, bandwidth=3)
    >>> isinstance(fit, fs.LocalFit), round(fit(1.5, deriv=1), 9)
    (True, 3.0)
    """

    _model_type = LocalModel
    _ragged_type = RaggedLocalModel

    @property
    def degree(self) -> int:
        """The degree of the local polynomials."""
        return self._first_part().settings["degree"]

    @property
    def kernel(self) -> str:
        """The name of the kernel."""
        return self._first_part().settings["kernel"]

    def equivalent_weights(self, x_new: ArrayLike, deriv: int = 0) -> "csr_array":
        """The sparse matrix W with ``fit(x_new, deriv) == W @ y``.

        Parameters
        ----------
        x_new : array_like
            The points, flattened. The row of a missing one holds a NaN.
        deriv : int
            The order of the derivative.

        Returns
        -------
        scipy.sparse.csr_array
            A row for each point and a column for each input row. For a robust fit, the robustness
            weights are held fixed.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.nadaraya_watson(range(5), [0, 1, 4, 9, 16], bandwidth=2)
        >>> fit.equivalent_weights([2]).toarray()
        array([[0. , 0.3, 0.4, 0.3, 0. ]])
        """
        from scipy.sparse import csr_array, get_index_dtype

        deriv = derivative_order(deriv)
        settings, n = self._first_part().settings, self._data.x.size
        if self.groups is not None or (
            not self._is_one_model
            and (
                settings.get("robust_iters")
                or len(self._data.groups()) > 1
                or any(part.settings != settings for part in self._ordinary_parts())
            )
        ):
            raise ValueError(
                "these curves have their own windows or weights, so no one matrix serves them; "
                "fit the one that you need alone"
            )
        x, present, _ = self._points(x_new)
        model = cast(LocalModel, self._first_model())
        matrix = model.equivalent_weights(x, deriv) if x.size else csr_array((0, n))
        usable = self._data.usable(0)
        if usable is None and present is None:
            return matrix
        data, columns, lengths = matrix.data, matrix.indices, np.diff(matrix.indptr)
        if usable is not None:
            columns = np.flatnonzero(usable)[columns]
        if present is not None:
            before = np.cumsum(present)[~present]
            places, lengths = matrix.indptr[before], np.insert(lengths, before, 1)
            data, columns = np.insert(data, places, np.nan), np.insert(columns, places, 0)
        index = get_index_dtype(maxval=max(data.size, n))
        pointers = np.append(0, np.cumsum(lengths)).astype(index)
        return csr_array((data, columns.astype(index), pointers), shape=(lengths.size, n))


class LocalPolynomialFit(LocalFit, kind="local_polynomial"):
    """A local fit in windows of one width, from `local_polynomial` or `nadaraya_watson`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.local_polynomial(range(6), [0, 2, 3, 3, 2, 1], bandwidth=3).bandwidth
    3.0
    """

    _amount_name = "bandwidth"

    @property
    def bandwidth(self) -> Any:
        """The window's half-width, or a Gaussian's standard deviation; in seconds for times."""
        return self._setting("bandwidth")


class LoessFit(LocalFit, kind="loess"):
    """A local fit in windows that hold one share of the rows, from `loess` or `lowess`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.loess(range(8), [0, 2, 3, 3, 2, 1, 1, 2]).span
    0.75
    """

    _amount_name = "span"

    @property
    def span(self) -> Any:
        """The share of the rows in each window."""
        return self._setting("span")

    @cached_property
    def robustness_weights(self) -> Floats:
        """Each row's weight in the last fit of `robust_iters`, from 0 for an outlier to 1.

        It multiplies the row's own weight. A row that was left out has 0, or NaN without an x.
        """
        return self._weight_of_rows("robustness_weights")
