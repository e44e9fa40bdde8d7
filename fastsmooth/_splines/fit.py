"""`regression_spline`, `penalized_spline` and their fits."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.groups import read_curves
from fastsmooth._losses.options import read_losses
from fastsmooth._results.fit import Fit
from fastsmooth._reweighted.curves import with_a_column_each
from fastsmooth._reweighted.fit import ReweightedFit
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import Rule
from fastsmooth._splines.basis.space import to_ppoly, truncated_power_coefficients
from fastsmooth._splines.prepare import penalized_pieces, regression_pieces
from fastsmooth._splines.reweighted import ReweightedKnotModel
from fastsmooth._splines.solve.curves import Splines
from fastsmooth._splines.solve.model import KnotModel, SolvedModel
from fastsmooth._splines.solve.ragged import RaggedKnotModel


class KnotFit(Fit):
    """What regression and penalized splines report alike."""

    _model_type = KnotModel
    _ragged_type = RaggedKnotModel

    @cached_property
    def knots(self) -> NDArray[Any]:
        """The interior knots. Where many curves differ in number, shorter columns end in NaN."""
        parts = self._ordinary_parts()
        each = [(part.columns, part.settings["space"]["knots"][:, None]) for part in parts]
        return self._shaped(self._data.axis.restore_or_blank(self._padded(each)))

    @cached_property
    def n_knots(self) -> Any:
        """The number of interior knots."""
        counts = np.zeros(self._data.n_curves, np.int64)
        for part in self._ordinary_parts():
            counts[part.columns] = part.settings["space"]["knots"].size
        return self._shaped(counts)

    @cached_property
    def coef(self) -> Floats:
        """The coefficients of `bspline_basis` on the same knots, bounds, degree and period.

        A natural spline has two more than it has parameters, since they are tied at the ends.
        """
        return self._per_function(lambda c: c.space.coefficients(c.pieces) + c.centre)

    def to_scipy(self) -> Any:
        """The same function as a `scipy.interpolate.PPoly`, beyond the bounds too.

        Where x held dates or huge integers, it is a function of x − `origin` (in seconds).

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.regression_spline([0, 1, 2, 3], [0, 1, 1, 0], knots=[1.5], degree=1)
        >>> round(float(fit.to_scipy().integrate(0, 3)), 6)
        2.25
        """
        first = self._first_part().settings["space"]
        for part in self._ordinary_parts():
            if not all(np.array_equal(v, first[k]) for k, v in part.settings["space"].items()):
                raise ValueError(
                    "these curves have their own knots, so they are not one SciPy object; give "
                    "knots and bounds, or fit the one that you need alone"
                )
        pieces = self._gather(lambda _, model: _curves(model).derivative(0))
        space = _curves(self._first_model()).space
        return to_ppoly(space, pieces, self._data.many)

    def _per_function(self, result: Callable[[Splines], Floats]) -> Floats:
        each = [(columns, result(_curves(model))) for columns, model in self._models()]
        return self._shaped(self._padded(each))

    def _padded(self, each: list[tuple[Ints, Floats]]) -> Floats:
        """Columns of unequal lengths side by side, ending in NaN."""
        longest = max((len(values) for _, values in each), default=0)
        joined = np.full((longest, self._data.n_curves), np.nan)
        for columns, values in each:
            joined[: len(values), columns] = values
        return joined


def _curves(model: Any) -> Splines:
    return cast(SolvedModel, model).curves


class RegressionSplineFit(KnotFit, kind="regression_spline"):
    """A least-squares spline, from `regression_spline`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.regression_spline([0, 1, 2, 3, 4], [0, 2, 4, 3, 2], knots=[2], degree=1)
    >>> fit.coef.round(9) + 0, fit.truncated_power_coef.round(9) + 0
    (array([0., 4., 2.]), array([ 0.,  2., -3.]))
    """

    _amount_name = "n_knots"

    @cached_property
    def truncated_power_coef(self) -> Floats:
        """The coefficients of 1, x, …, xᵈ and each (x − knot)₊ᵈ, which hold within the bounds.

        They are those of `truncated_power_basis`. Far from x = 0 they cancel: evaluate the fit.
        """
        return self._per_function(
            lambda curves: truncated_power_coefficients(curves.space, curves.derivative(0))
        )


class PenalizedSplineFit(KnotFit, kind="penalized_spline"):
    """A spline with a roughness penalty, from `penalized_spline`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.penalized_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)
    PenalizedSplineFit(n=4, lam=1, df=2.342, sigma=0.6615)
    """

    _amount_name = "lam"

    @property
    def lam(self) -> Any:
        """The weight of the penalty, in the units of x."""
        return self._setting("lam")


class ReweightedPenalizedSplineFit(
    ReweightedFit, PenalizedSplineFit, kind="reweighted_penalized_spline"
):
    """A `PenalizedSplineFit` with `robust_iters`, `quantile`, `expectile` or `family`.

    With a family, `coef` is on the scale of the link. Those of several quantiles are unsorted.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.penalized_spline(range(4), [1, 2, 4, 8], family="poisson", lam=1)
    >>> round(fit(4), 6)
    16.0
    """

    _model_type = ReweightedKnotModel  # type: ignore[assignment]


def regression_spline(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    knots: ArrayLike | None = None,
    n_knots: ArrayLike | None = None,
    placement: str = "quantile",
    bounds: ArrayLike | None = None,
    degree: int = 3,
    natural: bool = False,
    period: Any = None,
    criterion: str = "auto",
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> RegressionSplineFit:
    """Fit a spline on a few knots by weighted least squares, in one pass and with no sort.

    K knots give K + degree + 1 parameters, K + 2 if natural and K + 1 if periodic. Beyond the
    bounds it continues its end polynomial, or a straight line if natural. With the default knots,
    it reaches a few far x in straight lines.

    Parameters
    ----------
    x : array_like, shape (n,)
        Numbers, dates or durations, in any order. Ties are allowed.
    y : array_like, shape (n,) or (n, m)
        One curve, or m curves on the same x.
    weights : array_like, shape (n,) or (n, m), optional
        Precisions: Var(yᵢ) = σ²/wᵢ. A row of weight 0 only gets a fitted value.
    by : array_like, shape (n,), optional
        A label for each row. Each group gets the fit of a separate call, on its own x.
    knots : array_like, optional
        The interior knots. Each repeat lowers the continuity there, and one on a bound is dropped.
    n_knots : int or sequence, optional
        Instead of `knots`: how many to place. A sequence holds candidates. With neither, the number
        is chosen by `criterion`. It is at most 10 a row or 10,000, whichever is more; and at most a
        million, in all the candidates together.
    placement : {"quantile", "uniform"}
        Where to place them. Quantiles that coincide merge.
    bounds : (low, high), optional
        The ends of the spline; by default the range of x.
    degree : int
        From 0 to 7. With no knots, it drops to what the distinct x can determine.
    natural : bool
        Make a cubic spline straight at and beyond the bounds, as R's ``ns`` does.
    period : float, duration or str, optional
        Make the spline repeat, from the lower bound. Times take text too, such as ``"1 year"``.
    criterion : {"auto", "loocv", "gcv"}
        What picks the number of knots. "auto" allows for
        noise that is correlated or shared by tied rows; the others are the textbook criteria.
    correlation : "auto" or float
        The noise's correlation between neighbouring x: estimated, 0 if it is independent, or its
        lag-one value. It acts on the automatic choice, and on the default `se` and `band`.
    shared : bool
        Choose one number of knots for all curves, by their mean score.
    nan_policy : {"raise", "omit"}
        Whether missing values are an error, or their rows are left out.

    Returns
    -------
    RegressionSplineFit

    See Also
    --------
    penalized_spline : Many knots and a penalty, which is usually more accurate.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(10_000)
    >>> fit = fs.regression_spline(x, np.sin(8 * x) + rng.normal(0, 0.3, x.size), n_knots=6)
    >>> fit.df, fit([0.2, 0.6]).round(1)
    (10.0, array([ 1., -1.]))
    """
    rule = Rule.read(criterion, correlation)
    data = read_curves(x, y, weights, by, nan_policy)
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
    return RegressionSplineFit(data, pieces, rule)


def penalized_spline(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    knots: ArrayLike | None = None,
    n_knots: ArrayLike | None = None,
    placement: str = "quantile",
    bounds: ArrayLike | None = None,
    degree: int = 3,
    penalty_order: int = 2,
    lam: ArrayLike | None = None,
    df: ArrayLike | None = None,
    criterion: str = "auto",
    correlation: float | str = "auto",
    period: Any = None,
    shape: str | tuple[str, ...] | None = None,
    limits: tuple[float | None, float | None] | None = None,
    robust_iters: int = 0,
    quantile: ArrayLike | None = None,
    expectile: float | None = None,
    family: str = "gaussian",
    shared: bool = False,
    nan_policy: str = "raise",
) -> PenalizedSplineFit:
    """Fit a spline on many knots with a roughness penalty, with no sort and no design matrix.

    It minimises Σ wᵢ(yᵢ − f(xᵢ))² + λ∫(f⁽ᵐ⁾)² over the splines on its knots, with m the
    `penalty_order`, and continues as a straight line beyond the bounds. With the default knots and
    λ, it reaches a few far x in straight lines.

    Parameters
    ----------
    x, y, weights, by, knots, placement, bounds, degree, period, correlation, nan_policy
        As in `regression_spline`.
    n_knots : int or sequence, optional
        Instead of `knots`: how many to place. A sequence holds candidates. With neither, the number
        doubles until it no longer limits the fit, up to 32,767.
    penalty_order : int
        The derivative whose square is penalised, from 0 to `degree`.
    lam : float or sequence, optional
        λ, in the units of x (seconds for times), from 0 to ``inf``. A sequence holds candidates,
        and shape (1, m) gives each curve its own.
    df : float or sequence, optional
        Instead of `lam`: the trace of the smoother matrix.
    criterion : {"auto", "loocv", "gcv", "reml"}
        What picks among candidates, or among all λ without `lam` or `df`. "auto" allows for
        noise that is correlated or shared by tied rows; the others are the textbook criteria.
    shape : str or tuple of str, optional
        "increasing", "decreasing", "convex", "concave" or "nonnegative", everywhere within the
        bounds, on at most 1,000 knots. `df` and `criterion` set λ as if there were no constraint.
    limits : (low, high), optional
        Keep the curve's values within these, as `shape` does; either may be None. Beyond the bounds
        the curve levels off where it meets one.
    robust_iters, quantile, expectile, family
        Other curves than the mean, as in `smoothing_spline`. With a family, "convex" and "concave"
        describe the logit or the logarithm of the curve.
    shared : bool
        Choose one amount of smoothing for all curves, by their mean score.

    Returns
    -------
    PenalizedSplineFit

    See Also
    --------
    smoothing_spline : The same fit with a knot at each distinct x.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(10_000)
    >>> y = np.sqrt(x) + rng.normal(0, 0.1, x.size)
    >>> fs.penalized_spline(x, y, shape="increasing")([0.25, 0.64]).round(1)
    array([0.5, 0.8])
    """
    rule = Rule.read(criterion, correlation, "reml")
    losses = read_losses(robust_iters, quantile, expectile, family)
    data = with_a_column_each(read_curves(x, y, weights, by, nan_policy), losses)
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
    return (ReweightedPenalizedSplineFit if losses else PenalizedSplineFit)(data, pieces, rule)
