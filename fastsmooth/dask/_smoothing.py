"""The smoothing spline on Dask."""

from functools import partial
from typing import Any

from fastsmooth._runtime.options import one_of
from fastsmooth._select.amounts import read_lam_or_df
from fastsmooth._select.choice import fit_curves
from fastsmooth._select.criteria import Rule
from fastsmooth._smoothing import fit as in_memory
from fastsmooth._smoothing.choose.problem import ChunkedProblem
from fastsmooth._smoothing.choose.rss import ChunkedRssProblem
from fastsmooth._smoothing.solve.chunks import ChunkedSmoothingModel
from fastsmooth._smoothing.solve.model import SmoothingModel
from fastsmooth.dask._data import read_data
from fastsmooth.dask._fit import DaskFit
from fastsmooth.dask._groups import DaskGroupedFit


class DaskSmoothingSplineFit(DaskFit):
    """A smoothing spline that stays on the cluster, from `smoothing_spline`.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> fsd.smoothing_spline(da.arange(4, chunks=2), da.arange(4, chunks=2) % 2, lam=1).lam
    1.0
    """

    _model_type = SmoothingModel
    _chunked_model = ChunkedSmoothingModel.restore
    _amount_name = "lam"

    @property
    def lam(self) -> Any:
        """The weight of the penalty, in the units of x."""
        return self._setting("lam")


def smoothing_spline(
    x: Any,
    y: Any,
    *,
    weights: Any = None,
    by: Any = None,
    lam: Any = None,
    df: Any = None,
    rss: Any = None,
    criterion: str = "auto",
    correlation: float | str = "auto",
    solver: str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> DaskSmoothingSplineFit | DaskGroupedFit:
    """The exact `fastsmooth.smoothing_spline` of Dask arrays or columns.

    The spline has a knot at each x, so it stays on the cluster and is evaluated there.

    Parameters
    ----------
    x, y, weights : Dask arrays or columns
        No x of a chunk may be smaller than one of an earlier chunk. Within a chunk, any order.
    by : Dask array or column, optional
        A label for each row. The result is then a `DaskGroupedFit`; the rows may be in any order.
    lam, df, rss, criterion, correlation, shared, nan_policy
        As in `fastsmooth.smoothing_spline`.
    solver : {"auto", "two-filter"}
        The same here: only the two-filter recursion joins across chunks.

    Returns
    -------
    DaskSmoothingSplineFit

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.linspace(0, 3, 10_000, chunks=2_500)
    >>> round(fsd.smoothing_spline(x, da.sin(x), df=30)(1.0), 4)
    0.8415
    """
    if by is not None:
        return DaskGroupedFit(in_memory.smoothing_spline, locals())
    rule = Rule.read(criterion, correlation, "reml")
    one_of(solver, "solver", ("auto", "two-filter"))
    data = read_data(x, y, weights, nan_policy)
    given = read_lam_or_df(lam, df, data.y.shape[1], rss)
    problem = ChunkedProblem if rss is None else ChunkedRssProblem
    prepare = partial(problem, rule=rule, by_df=df is not None)
    return DaskSmoothingSplineFit(data, fit_curves(data, prepare, given, shared), rule)
