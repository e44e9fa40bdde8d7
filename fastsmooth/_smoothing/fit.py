"""`smoothing_spline` and its fit."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.groups import read_curves
from fastsmooth._data.sample import Sample
from fastsmooth._results.fit import Fit
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import one_of
from fastsmooth._select.amounts import read_lam_or_df
from fastsmooth._select.choice import fit_curves
from fastsmooth._select.criteria import Rule
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.solve.cubic import Cubic
from fastsmooth._smoothing.solve.model import SOLVERS, SmoothingModel


class SmoothingSplineFit(Fit, kind="smoothing_spline"):
    """A natural cubic spline with a knot at each distinct x, from `smoothing_spline`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)
    SmoothingSplineFit(n=4, lam=1, df=2.342, sigma=0.6615)
    """

    _model_type = SmoothingModel
    _amount_name = "lam"

    @property
    def lam(self) -> Any:
        """The weight of the penalty, in the units of x."""
        return self._setting("lam")

    @property
    def solver(self) -> str:
        """The solver that ran: "reinsch", "two-filter", or "mixed" among many curves."""
        used = {part.settings["solver"] for part in self._parts}
        return used.pop() if len(used) == 1 else "mixed"

    @property
    def knots(self) -> NDArray[Any]:
        """The interior knots: every distinct x but the first and the last."""
        return frozen(self._data.axis.restore(self._shared_knots()[1:-1]))

    def to_scipy(self) -> Any:
        """The same function as a `scipy.interpolate.PPoly`, straight continuation included.

        Where x held dates or huge integers, it is a function of x − `origin` (in seconds).

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)
        >>> round(float(fit.to_scipy().integrate(0, 3)), 6)
        1.5
        """
        x = self._shared_knots()
        fields = self._gather(lambda _, model: np.array(cast(SmoothingModel, model).cubic[1:4]))
        return Cubic(x, *fields).to_ppoly(self._data.many)

    def _shared_knots(self) -> Floats:
        if self._data.has_own_rows and not self._is_one_model:
            raise ValueError(
                "these curves have different rows, so they share no knots; "
                "take the one that you need, as fit[j] or fit[label]"
            )
        return cast(SmoothingModel, self._first_model()).knots.x


def smoothing_spline(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    lam: ArrayLike | None = None,
    df: ArrayLike | None = None,
    criterion: str = "auto",
    correlation: float | str = "auto",
    solver: str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> SmoothingSplineFit:
    """Fit the cubic smoothing spline, with a knot at each distinct x, in O(n).

    It minimises Σ wᵢ(yᵢ − f(xᵢ))² + λ∫f″², and continues as a straight line beyond the data.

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
    lam : float or sequence, optional
        λ, in the units of x (seconds for times). 0 interpolates and ``inf`` gives the least-squares
        line. A sequence holds candidates, and shape (1, m) gives each curve its own.
    df : float or sequence, optional
        Instead of `lam`: the trace of the smoother matrix, from 2 to the number of distinct x.
    criterion : {"auto", "loocv", "gcv", "reml"}
        What picks among candidates, or among all λ without `lam` or `df`. "auto" allows for
        noise that is correlated or shared by tied rows; the others are the textbook criteria.
    correlation : "auto" or float
        The noise's correlation between neighbouring x: estimated, 0 if it is independent, or its
        lag-one value. It acts on the automatic choice, and on the default `se` and `band`.
    solver : {"auto", "reinsch", "two-filter"}
        "reinsch" raises where it would be inaccurate. "auto" is always accurate.
    shared : bool
        Choose one amount of smoothing for all curves, by their mean score.
    nan_policy : {"raise", "omit"}
        Whether missing values are an error, or their rows are left out.

    Returns
    -------
    SmoothingSplineFit

    See Also
    --------
    penalized_spline : The same penalty on fewer knots, with periods and shapes.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(10_000)
    >>> fit = fs.smoothing_spline(x, np.sin(8 * x) + rng.normal(0, 0.3, x.size))
    >>> fit([0.2, 0.6]).round(1)
    array([ 1., -1.])
    """
    rule = Rule.read(criterion, correlation, "reml")
    one_of(solver, "solver", SOLVERS)
    data = read_curves(x, y, weights, by, nan_policy)
    given = read_lam_or_df(lam, df, data.n_curves)

    def prepare(sample: Sample) -> SampleProblem:
        return SampleProblem(sample, rule, solver, by_df=df is not None)

    return SmoothingSplineFit(data, fit_curves(data, prepare, given, shared), rule)
