"""Regression and penalized splines: the in-memory method, with its passes on the cluster."""

from typing import Any

from fastsmooth._data.source import Source
from fastsmooth._losses.options import read_losses
from fastsmooth._pickle import State
from fastsmooth._reweighted.curves import with_a_column_each
from fastsmooth._select.criteria import Rule
from fastsmooth._splines import fit as in_memory
from fastsmooth._splines.fit import (
    PenalizedSplineFit,
    RegressionSplineFit,
    ReweightedPenalizedSplineFit,
)
from fastsmooth._splines.prepare import penalized_pieces, regression_pieces
from fastsmooth._splines.solve.model import SolvedModel, solved_with
from fastsmooth.dask._data import read_data
from fastsmooth.dask._fit import DaskFit
from fastsmooth.dask._groups import DaskGroupedFit


def _solved_again(rows: Source, settings: State) -> SolvedModel:
    return SolvedModel(rows, solved_with(rows, settings))


class DaskRegressionSplineFit(DaskFit, RegressionSplineFit):
    """A `fastsmooth.RegressionSplineFit` whose rows stay in Dask: see `DaskFit`."""

    _chunked_model = _solved_again


class DaskPenalizedSplineFit(DaskFit, PenalizedSplineFit):
    """A `fastsmooth.PenalizedSplineFit` whose rows stay in Dask: see `DaskFit`."""

    _chunked_model = _solved_again


class DaskReweightedFit(DaskPenalizedSplineFit, ReweightedPenalizedSplineFit):
    """A `fastsmooth.ReweightedPenalizedSplineFit` whose rows stay in Dask: see `DaskFit`."""


def regression_spline(
    x: Any,
    y: Any,
    *,
    weights: Any = None,
    by: Any = None,
    knots: Any = None,
    n_knots: Any = None,
    placement: str = "quantile",
    bounds: Any = None,
    degree: int = 3,
    natural: bool = False,
    period: Any = None,
    criterion: str = "auto",
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> DaskRegressionSplineFit | DaskGroupedFit:
    """Fit a least-squares spline to Dask data in any order, in two passes if the knots are given.

    Parameters
    ----------
    x, y, weights : Dask arrays or Dask DataFrame columns
        Shaped as in `fastsmooth.regression_spline`.
    by : Dask array or column, optional
        A label for each row. The result is then a `DaskGroupedFit`; the rows may be in any order.
    criterion, correlation, shared, nan_policy
        As in `fastsmooth.regression_spline`.
    knots, n_knots, placement, bounds, degree, natural, period
        As in `fastsmooth.regression_spline`.

    Returns
    -------
    DaskRegressionSplineFit

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.linspace(0, 2, 1000, chunks=250)
    >>> fsd.regression_spline(x, abs(x - 1), knots=[1], degree=1).coef.round(9) + 0
    array([1., 0., 1.])
    """
    if by is not None:
        return DaskGroupedFit(in_memory.regression_spline, locals())
    rule = Rule.read(criterion, correlation)
    data = read_data(x, y, weights, nan_policy)
    pieces = regression_pieces(
        data,
        knots=knots,
        n_knots=n_knots,
        placement=placement,
        bounds=bounds,
        degree=degree,
        natural=natural,
        period=period,
        rule=rule,
        shared=shared,
    )
    return DaskRegressionSplineFit(data, pieces, rule)


def penalized_spline(
    x: Any,
    y: Any,
    *,
    weights: Any = None,
    by: Any = None,
    knots: Any = None,
    n_knots: Any = None,
    placement: str = "quantile",
    bounds: Any = None,
    degree: int = 3,
    penalty_order: int = 2,
    lam: Any = None,
    df: Any = None,
    criterion: str = "auto",
    correlation: float | str = "auto",
    period: Any = None,
    shape: str | tuple[str, ...] | None = None,
    limits: tuple[float | None, float | None] | None = None,
    robust_iters: int = 0,
    quantile: Any = None,
    expectile: float | None = None,
    family: str = "gaussian",
    shared: bool = False,
    nan_policy: str = "raise",
) -> DaskPenalizedSplineFit | DaskGroupedFit:
    """Fit a penalized spline to Dask data in any order.

    Two passes are enough with uniform or given knots and ``criterion="gcv"`` or ``"reml"``.

    Parameters
    ----------
    x, y, weights : Dask arrays or Dask DataFrame columns
        Shaped as in `fastsmooth.penalized_spline`.
    by : Dask array or column, optional
        A label for each row. The result is then a `DaskGroupedFit`; the rows may be in any order.
    knots, n_knots, placement, bounds, degree, penalty_order, period, shape
        As in `fastsmooth.penalized_spline`.
    limits, robust_iters, quantile, expectile, family
        As in `fastsmooth.penalized_spline`. Another loss takes some tens of passes, so persist the
        data first.
    lam, df, criterion, correlation, shared, nan_policy
        As in `fastsmooth.penalized_spline`.

    Returns
    -------
    DaskPenalizedSplineFit

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.linspace(0, 3, 10_000, chunks=2500)
    >>> fit = fsd.penalized_spline(x, da.sin(x), df=12)
    >>> round(fit.df, 6), round(fit(1.0), 3)
    (12.0, 0.841)
    """
    if by is not None:
        return DaskGroupedFit(in_memory.penalized_spline, locals())
    rule = Rule.read(criterion, correlation, "reml")
    losses = read_losses(robust_iters, quantile, expectile, family)
    data = with_a_column_each(read_data(x, y, weights, nan_policy), losses)
    pieces = penalized_pieces(
        data,
        knots=knots,
        n_knots=n_knots,
        placement=placement,
        bounds=bounds,
        degree=degree,
        penalty_order=penalty_order,
        lam=lam,
        df=df,
        rule=rule,
        period=period,
        shape=shape,
        limits=limits,
        losses=losses,
        shared=shared,
    )
    return (DaskReweightedFit if losses else DaskPenalizedSplineFit)(data, pieces, rule)
