"""`smoothing_spline` and its fit."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.groups import read_curves
from fastsmooth._data.sample import Sample
from fastsmooth._losses.options import read_losses
from fastsmooth._results.fit import Fit
from fastsmooth._results.model import SourceModel
from fastsmooth._results.plotting import MOST_NAMED, draw_lam
from fastsmooth._reweighted.curves import fit_reweighted, with_a_column_each
from fastsmooth._reweighted.fit import ReweightedFit
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag, one_of
from fastsmooth._select.amounts import read_lam_or_df
from fastsmooth._select.choice import fit_curves
from fastsmooth._select.criteria import Rule
from fastsmooth._select.noise import Noise
from fastsmooth._smoothing.choose.adaptive import AdaptiveProblem, noise_about
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.choose.ragged import RaggedLamProblem
from fastsmooth._smoothing.choose.rss import SampleRssProblem
from fastsmooth._smoothing.reweighted import ReweightedSmoothingModel, Smoothing
from fastsmooth._smoothing.solve.adaptive import AdaptiveModel
from fastsmooth._smoothing.solve.cubic import to_ppoly
from fastsmooth._smoothing.solve.model import SOLVERS, SmoothingModel
from fastsmooth._smoothing.solve.ragged import RaggedSmoothingModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SmoothingSplineFit(Fit, kind="smoothing_spline"):
    """A natural cubic spline with a knot at each distinct x, from `smoothing_spline`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)
    SmoothingSplineFit(n=4, lam=1, df=2.342, sigma=0.6615)
    """

    _model_type: ClassVar[type[SmoothingModel]] = SmoothingModel
    _ragged_type = RaggedSmoothingModel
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
        pieces = self._gather(lambda _, model: cast(SmoothingModel, model).cubic.pieces())
        return to_ppoly(x, pieces if self._data.many else pieces[..., 0])

    def _shared_knots(self) -> Floats:
        if self._data.has_own_rows and not self._is_one_model:
            raise ValueError(
                "these curves have different rows, so they share no knots; "
                "take the one that you need, as fit[j] or fit[label]"
            )
        return cast(SmoothingModel, self._first_model()).knots.x


class AdaptiveSplineFit(SmoothingSplineFit, kind="adaptive_spline"):
    """A smoothing spline whose λ varies along x, from ``smoothing_spline(adaptive=True)``.

    `lam` and `path` are those of the single λ that it started from; `lam_at` gives the local one.
    The curve and its slope are continuous, and f″ steps where λ does.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 1, 1000)
    >>> y = (x > 0.5) + np.random.default_rng(0).normal(0, 0.05, x.size)
    >>> fit = fs.smoothing_spline(x, y, adaptive=True)
    >>> np.abs(fit([0.495, 0.505])).round(1)
    array([0., 1.])
    """

    _model_type = AdaptiveModel

    def lam_at(self, x_new: ArrayLike) -> Any:
        """The local λ, which is constant between neighbouring knots; shaped as ``fit(x_new)``.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 1000)
        >>> y = (x > 0.5) + np.random.default_rng(0).normal(0, 0.05, x.size)
        >>> fit = fs.smoothing_spline(x, y, adaptive=True)
        >>> fit.lam_at(0.5) < fit.lam_at(0.1) / 1000
        True
        """
        return self._at(x_new, self._lam_at)

    def plot_lam(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the local λ against x, and return the axes. It dips where the curve has detail.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 1, 1000)
        >>> y = (x > 0.5) + np.random.default_rng(0).normal(0, 0.05, x.size)
        >>> ax = fs.smoothing_spline(x, y, adaptive=True).plot_lam()
        """
        each = [part.settings["local_lam"][0] for part in self._parts[:MOST_NAMED]]
        turns = np.concatenate([x if x.size > 1 else x[:0] for x in each])
        return draw_lam(ax, self._data, turns, self._lam_at)

    def _lam_at(self, x: Floats) -> Floats:
        return self._gather(lambda _, model: cast(AdaptiveModel, model).lam_at(x))

    def _noise(self, model: SourceModel) -> Noise:
        noise, adaptive = super()._noise(model), cast(AdaptiveModel, model)
        if adaptive.local.x.size == 1:
            return noise
        return noise_about(adaptive, noise, self._rule.correlation)


class ReweightedSmoothingSplineFit(
    ReweightedFit, SmoothingSplineFit, kind="reweighted_smoothing_spline"
):
    """A `SmoothingSplineFit` with `robust_iters`, `quantile`, `expectile` or `family`.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fit = fs.smoothing_spline(range(7), [0, 1, 2, 30, 4, 5, 6], df=3, robust_iters=3)
    >>> round(fit(3), 6), float(fit.robustness_weights[3])
    (3.0, 0.0)
    """

    _model_type = ReweightedSmoothingModel  # type: ignore[assignment]


def smoothing_spline(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    lam: ArrayLike | None = None,
    df: ArrayLike | None = None,
    rss: ArrayLike | None = None,
    adaptive: bool = False,
    criterion: str = "auto",
    correlation: float | str = "auto",
    robust_iters: int = 0,
    quantile: ArrayLike | None = None,
    expectile: float | None = None,
    family: str = "gaussian",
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
    rss : float or sequence, optional
        Instead of `lam`: take the smoothest spline whose Σ wᵢrᵢ² is at most this. It is SciPy's
        `s`, for weights that are the squares of SciPy's.
    adaptive : bool
        Let λ vary along x, for peaks, steps or a changing wavelength. It is found from the data,
        and the result is an `AdaptiveSplineFit`.
    criterion : {"auto", "loocv", "gcv", "reml"}
        What picks among candidates, or among all λ without `lam` or `df`. "auto" allows for
        noise that is correlated or shared by tied rows; the others are the textbook criteria.
    correlation : "auto" or float
        The noise's correlation between neighbouring x: estimated, 0 if it is independent, or its
        lag-one value. It acts on the automatic choice, and on the default `se` and `band`.
    robust_iters : int
        How many times to refit with less weight on outliers, by the bisquare. 3 is usually enough.
    quantile : float or sequence, optional
        Fit the curve with this share of y below it. A sequence gives curves that do not cross, on a
        last axis.
    expectile : float, optional
        Weigh squared residuals by this above the curve, and by 1 minus this below it. For a
        baseline under peaks, give `df` or `lam` too: the automatic curve follows real peaks.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma", "tweedie"}
        The distribution of y, as in `gam`. The spline is then the logit or the logarithm of the
        curve; values and bands are on the scale of y. Give only one of these four options.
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
    losses = read_losses(robust_iters, quantile, expectile, family)
    data = with_a_column_each(read_curves(x, y, weights, by, nan_policy), losses)
    given = read_lam_or_df(lam, df, data.n_curves, rss)
    problem, fit = SampleProblem if rss is None else SampleRssProblem, SmoothingSplineFit
    if flag(adaptive, "adaptive"):
        _refuse_with_adaptive(
            {
                "lam, df or rss": given is not None,
                f'criterion="{criterion}"': not rule.is_automatic,
                'solver="reinsch"': solver == "reinsch",
                "shared=True": flag(shared, "shared"),
                "robust_iters, quantile, expectile or family": losses is not None,
            }
        )
        problem, fit = AdaptiveProblem, AdaptiveSplineFit
    if losses:
        if rss is not None:
            raise ValueError(
                f"rss bounds the squared residuals, so it cannot be combined with "
                f"{losses.each[0].keyword}; give lam or df instead"
            )
        smoother = Smoothing(rule, df is not None, solver)
        pieces = fit_reweighted(data, smoother, ReweightedSmoothingModel, losses, given, shared)
        return ReweightedSmoothingSplineFit(data, pieces, rule)

    def prepare(sample: Sample) -> SampleProblem:
        return problem(sample, rule, solver, by_df=df is not None)

    is_plain = problem is SampleProblem and criterion != "reml" and solver != "reinsch"
    ragged = partial(RaggedLamProblem, rule=rule, by_df=df is not None) if is_plain else None
    return fit(data, fit_curves(data, prepare, given, shared, ragged), rule)


def _refuse_with_adaptive(used: dict[str, bool]) -> None:
    for option, is_used in used.items():
        if is_used:
            raise ValueError(
                f"adaptive=True finds each curve's own λ along x, so it cannot be combined with "
                f"{option}; leave one of them out"
            )
