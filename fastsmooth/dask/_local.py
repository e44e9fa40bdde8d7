"""Local polynomials on Dask: nothing is fitted until points are asked for."""

from functools import partial
from typing import Any, NoReturn

import numpy as np

from fastsmooth._local import functions as in_memory
from fastsmooth._local.choose.stand_ins import ChunkedLocalProblem
from fastsmooth._local.fit import LocalPolynomialFit
from fastsmooth._local.functions import kernel_settings, read_bandwidth
from fastsmooth._local.solve.chunks import ChunkedLocalModel
from fastsmooth._select.choice import fit_curves
from fastsmooth.dask._data import read_data
from fastsmooth.dask._fit import DaskFit
from fastsmooth.dask._groups import DaskGroupedFit


class DaskLocalPolynomialFit(DaskFit, LocalPolynomialFit):
    """A `fastsmooth.LocalPolynomialFit` whose rows stay in Dask: see `DaskFit`.

    Points in memory take two passes, or three beside gaps and tight clumps. Whatever needs the
    curve at Dask points or at every row (`fitted`, `leverage`, `df`, `sigma`) sorts the rows by x
    on the cluster.
    """

    _chunked_model = ChunkedLocalModel

    def _rough_df(self) -> float:
        return max(np.ptp(m.sample.bounds) / m.window_width for _, m in self._models())

    def _kept_members(self) -> tuple[str, ...]:
        return "bandwidth", "correlation"  # df and sigma would sort all the rows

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
    by: Any = None,
    degree: int = 1,
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> DaskLocalPolynomialFit | DaskGroupedFit:
    """Prepare exact local polynomials on Dask data in any order. A grid then takes two passes.

    Parameters
    ----------
    x, y, weights : Dask arrays or Dask DataFrame columns
        Shaped as in `fastsmooth.local_polynomial`.
    by : Dask array or column, optional
        A label for each row. The result is then a `DaskGroupedFit`; the rows may be in any order.
    bandwidth : "auto", "plugin", float or duration
        Shape (1, m) gives each curve its own. Cross-validation is not offered, since it needs the
        curve at every row for each candidate.
    degree, kernel, correlation, shared, nan_policy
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
    if by is not None:
        return DaskGroupedFit(in_memory.local_polynomial, locals())
    settings = kernel_settings(kernel, degree)
    data = read_data(x, y, weights, nan_policy)
    rule, given = read_bandwidth(data, settings, bandwidth, correlation, shared)
    if not (rule.is_automatic if given is None else len(given) == 1):
        raise ValueError(
            f"on Dask, bandwidth must be 'auto', 'plugin' or one value for each curve; got "
            f"{bandwidth!r}. To cross-validate, fit a sample of the rows in memory"
        )
    prepare = partial(ChunkedLocalProblem, settings=settings, rule=rule)
    return DaskLocalPolynomialFit(data, fit_curves(data, prepare, given, shared), rule)
