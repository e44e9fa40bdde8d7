"""Local polynomials: the rows stay where they are, and each request for points is two passes."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from fastsmooth._local.choose.plugin import plugin_bandwidths
from fastsmooth._local.fit import LocalPolynomialFit
from fastsmooth._local.functions import kernel_settings, read_bandwidths
from fastsmooth._local.solve.chunks import ChunkedLocalModel
from fastsmooth._pickle import State
from fastsmooth._results.model import Piece, by_value
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag
from fastsmooth.dask._data import ChunkedData, read_data
from fastsmooth.dask._fit import DaskFit


class DaskLocalPolynomialFit(DaskFit, LocalPolynomialFit):
    """A `fastsmooth.LocalPolynomialFit` whose rows stay in Dask: see `DaskFit`.

    It is meant to be evaluated at a grid. Whatever needs the curve at every row (`fitted`,
    `leverage`, `df`, `sigma`) pairs each chunk with every other.
    """

    def _rough_df(self) -> float:
        return max(np.ptp(m.sample.bounds) / m.window_width for _, m in self._models())

    def equivalent_weights(self, x_new: Any, deriv: int = 0) -> NoReturn:
        """Not offered, since the matrix has a column for each row."""
        raise NotImplementedError(
            "equivalent_weights has a column for each row, so it needs the rows in memory; "
            "use fastsmooth.local_polynomial"
        )

    def __repr__(self) -> str:
        bandwidth = np.array2string(np.asarray(self.bandwidth), precision=4, threshold=4)
        return f"{type(self).__name__}(n={self._data.x.size}, bandwidth={bandwidth})"


def local_polynomial(
    x: Any,
    y: Any,
    *,
    weights: Any = None,
    degree: int = 1,
    bandwidth: Any = "plugin",
    kernel: str = "epanechnikov",
    shared: bool = False,
    nan_policy: str = "raise",
) -> DaskLocalPolynomialFit:
    """Prepare exact local polynomials on Dask data in any order. Each evaluation is two passes.

    Parameters
    ----------
    x, y, weights : Dask arrays or Dask DataFrame columns
        Shaped as in `fastsmooth.local_polynomial`.
    bandwidth : "plugin", float or duration
        Shape (1, m) gives each curve its own. Cross-validation is not offered, since it needs the
        curve at every row for each candidate.
    degree, kernel, shared, nan_policy
        As in `fastsmooth.local_polynomial`.

    Returns
    -------
    DaskLocalPolynomialFit

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.linspace(0, 3, 10_000, chunks=2500)
    >>> fsd.local_polynomial(x, da.sin(x), bandwidth=0.05)([1.0, 2.0]).round(3)
    array([0.841, 0.909])
    """
    settings, shared = kernel_settings(kernel, degree), flag(shared, "shared")
    data = read_data(x, y, weights, nan_policy)
    if isinstance(bandwidth, str) and bandwidth == "plugin":
        given = plugin_bandwidths(data, settings, shared)
    elif isinstance(bandwidth, str) or len(given := read_bandwidths(data, bandwidth)) > 1:
        raise ValueError(
            f"on Dask, bandwidth must be 'plugin' or one value for each curve; got {bandwidth!r}. "
            "To cross-validate, fit a sample of the rows in memory"
        )
    return DaskLocalPolynomialFit(data, _pieces(data, settings, given[0]))


def _pieces(data: ChunkedData, settings: State, bandwidths: Floats) -> Iterator[Piece]:
    for group in data.groups():
        given = bandwidths[group] if bandwidths.size > 1 else bandwidths
        for h, own in by_value(given, group.size):
            model = ChunkedLocalModel(data.sample(group[own]), {**settings, "bandwidth": h})
            yield Piece(group[own], model, None)
