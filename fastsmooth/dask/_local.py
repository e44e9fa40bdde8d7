"""Local polynomials: the rows stay where they are, and each request for points is two passes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from fastsmooth._data.sample import Sample
from fastsmooth._local.choose.plugin import Passes, plugin_bandwidths
from fastsmooth._local.fit import LocalPolynomialFit
from fastsmooth._local.functions import kernel_settings, read_bandwidths
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.reduce.windows import bounded
from fastsmooth._local.solve import chunks as factors
from fastsmooth._local.solve.model import check_deriv
from fastsmooth._pickle import State
from fastsmooth._results.model import ChunkedModel, Piece, by_value
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.options import flag
from fastsmooth.dask._data import ChunkedData, read_data
from fastsmooth.dask._fit import DaskFit
from fastsmooth.dask._sample import ChunkedSample
from fastsmooth.dask._tasks import lazy_tree, map_chunks, on_one_core, one_per_chunk

_ON_DASK = Passes(ChunkedSample.reduce, ChunkedSample.order_statistics)


class _ChunkedLocalModel(ChunkedModel):
    """Holds nothing but the settings: every result is computed from the rows when it is asked."""

    sample: ChunkedSample

    def __init__(self, sample: ChunkedSample, settings: State) -> None:
        self.sample, self._settings = sample, settings

    def settings(self) -> State:
        return self._settings

    def _request(self, read: Callable[..., Floats], at: Any, squared: bool = False) -> Delayed:
        """Lazily, ``read(plan, factors, at)`` for increasing points, which may be lazy too."""
        sample, kernel = self.sample, KERNELS[self._settings["kernel"]]
        h = float(bounded(self._settings["bandwidth"], np.ptp(sample.bounds)))

        def gathered(task: Callable[..., Any], argument: Any, join: Callable[..., Any]) -> Delayed:
            return lazy_tree(sample.apply(task, [argument] * len(sample.ranges)), join)

        centres, degree = dask.delayed(np.clip)(at, *sample.bounds), self._settings["degree"]
        found = gathered(partial(factors.nearby, degree), centres, factors.join_nearby)
        plan = dask.delayed(partial(factors.plan, kernel, h))(found)
        kinds = [factors.factors, factors.squared_factors][: 1 + squared]
        joined, *more = (gathered(partial(f, kernel), plan, factors.join_factors) for f in kinds)
        return dask.delayed(read)(plan, joined, at, *more)

    def _lazily(
        self, read: Callable[..., Floats], x: da.Array, width: int, squared: bool = False
    ) -> da.Array:
        """A request for each chunk of points."""
        targets = [dask.delayed(_distinct)(chunk) for chunk in x.to_delayed()]
        results = [self._request(read, at, squared) for at in targets]
        return map_chunks(_look_up, x, one_per_chunk(targets), one_per_chunk(results), width=width)

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        check_deriv(deriv, self._settings["degree"])
        at = _distinct(x)
        values = on_one_core(self._request(partial(factors.estimates, deriv=deriv), at).compute)
        return _look_up(x, at, values)

    def evaluate_lazily(self, x: da.Array, deriv: int) -> da.Array:
        check_deriv(deriv, self._settings["degree"])
        return self._lazily(partial(factors.estimates, deriv=deriv), x, self.sample.n_curves)

    def leverage(self) -> da.Array:
        per_weight = self._lazily(factors.unit_leverages, self.sample.x, 1)
        return self.sample.map(_times_weights, per_weight, width=1)

    @property
    def window_width(self) -> float:
        return self._settings["bandwidth"]

    def residual_df(self) -> Floats:
        return self._residual_df

    @cached_property
    def _residual_df(self) -> Floats:
        squares = self._lazily(factors.squared_weights, self.sample.x, 1, squared=True)
        return self.sample.n_rows - 2 * self.df + self.sample.reduce(_total, squares)


def _distinct(x: Floats) -> Floats:
    """The points that are not missing, in order; some point if there are none."""
    at = np.unique(x[~np.isnan(x)])
    return at if at.size else np.zeros(1)


def _look_up(x: Floats, at: Floats, values: Floats) -> Floats:
    found = values.take(np.searchsorted(at, x), axis=0, mode="clip")
    found[np.isnan(x)] = np.nan
    return found


def _times_weights(chunk: Sample, per_weight: Floats) -> Floats:
    return np.minimum(per_weight * chunk.w[:, None] if chunk.w.size else per_weight, 1)


def _total(_: Sample, values: Floats) -> float:
    return float(values.sum())


class DaskLocalPolynomialFit(DaskFit, LocalPolynomialFit):
    """A `fastsmooth.LocalPolynomialFit` whose rows stay in Dask: see `DaskFit`.

    It is meant to be evaluated at a grid. Whatever needs the curve at every row (`fitted`,
    `leverage`, `df`, `sigma`) pairs each chunk with every other.
    """

    def _rough_df(self) -> float:
        return max(np.ptp(m.sample.bounds) / m.settings()["bandwidth"] for _, m in self._models())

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
        given = plugin_bandwidths(data, settings, shared, _ON_DASK)
    elif isinstance(bandwidth, str) or len(given := read_bandwidths(data, bandwidth)) > 1:
        raise ValueError(
            f"on Dask, bandwidth must be 'plugin' or one value for each curve; got {bandwidth!r}. "
            "To cross-validate, fit a sample of the rows in memory"
        )
    return DaskLocalPolynomialFit(data, _pieces(data, settings, given[0]))


def _pieces(data: ChunkedData, settings: State, bandwidths: Floats) -> Iterator[Piece]:
    for group in data.groups():
        for h, own in by_value(
            bandwidths[group] if bandwidths.size > 1 else bandwidths, group.size
        ):
            model = _ChunkedLocalModel(data.sample(group[own]), {**settings, "bandwidth": h})
            yield Piece(group[own], model, None)
