"""`local_polynomial`, `nadaraya_watson`, `loess` and `lowess`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.groups import read_curves
from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import Sample
from fastsmooth._local.choose.plugin import plugin_bandwidths
from fastsmooth._local.choose.problem import LocalProblem
from fastsmooth._local.choose.ragged import RaggedLocalProblem
from fastsmooth._local.choose.stand_ins import RobustSpans
from fastsmooth._local.fit import LocalPolynomialFit, LoessFit
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.solve.short import takes_ragged
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag, one_of, real_number, whole_number
from fastsmooth._select.amounts import read_amounts
from fastsmooth._select.choice import fit_curves
from fastsmooth._select.criteria import Rule
from fastsmooth._select.problem import Problems

MAX_DEGREE = 7


def local_polynomial(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    degree: int = 1,
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> LocalPolynomialFit:
    """Fit local polynomials exactly, in time that does not grow with the bandwidth.

    The curve at x₀ is p(x₀), where the polynomial p minimises Σ wᵢ K((xᵢ − x₀)/h) (yᵢ − p(xᵢ))².
    A window with too few distinct x widens. In a gap, the curve gives way to the straight line
    between its values at the two ends. Beyond the data, the end point's polynomial continues.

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
    degree : int
        From 0 to 7. Derivatives can be had up to this order.
    bandwidth : {"auto", "loocv", "gcv", "plugin"}, float, duration or sequence
        h: the window's half-width, or the Gaussian's standard deviation. A word chooses it from the
        data. A sequence holds candidates for leave-one-out, and shape (1, m) gives each curve its
        own.
    kernel : str
        "epanechnikov", "uniform", "triangular", "biweight", "triweight", "tricube" or "gaussian".
    correlation : "auto" or float
        The noise's correlation between neighbouring x: estimated, 0 if it is independent, or its
        lag-one value. It acts on the automatic choice, and on the default `se` and `band`.
    shared : bool
        Choose one bandwidth for all curves.
    nan_policy : {"raise", "omit"}
        Whether missing values are an error, or their rows are left out.

    Returns
    -------
    LocalPolynomialFit

    See Also
    --------
    loess : Windows that hold a share of the rows, which suits unevenly spread x.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(10_000)
    >>> fit = fs.local_polynomial(x, np.sin(8 * x) + rng.normal(0, 0.3, x.size))
    >>> fit([0.2, 0.6]).round(1)
    array([ 1., -1.])
    """
    settings = kernel_settings(kernel, degree)
    data = read_curves(x, y, weights, by, nan_policy)
    rule, given = read_bandwidth(data, settings, bandwidth, correlation, shared)
    prepare = partial(LocalProblem, settings=settings, rule=rule)
    ragged = _for_ragged(settings, rule)
    return LocalPolynomialFit(data, fit_curves(data, prepare, given, shared, ragged), rule)


def nadaraya_watson(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    bandwidth: Any = "auto",
    kernel: str = "epanechnikov",
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> LocalPolynomialFit:
    """Fit kernel-weighted local means: `local_polynomial` at degree 0.

    Parameters
    ----------
    x, y, weights, by, bandwidth, kernel, correlation, shared, nan_policy
        As in `local_polynomial`.

    Returns
    -------
    LocalPolynomialFit

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.nadaraya_watson(range(5), [0, 3, 0, 3, 0], bandwidth=1, kernel="uniform").fitted
    array([1.5, 1. , 2. , 1. , 1.5])
    """
    return local_polynomial(
        x,
        y,
        weights=weights,
        by=by,
        degree=0,
        bandwidth=bandwidth,
        kernel=kernel,
        correlation=correlation,
        shared=shared,
        nan_policy=nan_policy,
    )


def loess(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    span: Any = 0.75,
    degree: int = 2,
    robust_iters: int = 0,
    delta: Any = 0,
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> LoessFit:
    """Fit local polynomials to each point's nearest rows, with tricube weights.

    It equals R's ``loess(surface="direct")``, in time that does not grow with the span. But in a
    gap, where that can swing far, it gives way to the line between its values at the two ends.

    Parameters
    ----------
    x, y, weights, by, correlation, nan_policy
        As in `local_polynomial`.
    span : float, sequence or {"auto", "loocv", "gcv"}
        The share of the rows in each window. Above 1 the window widens by √span. A word chooses it
        from the data. A sequence holds candidates for leave-one-out, and shape (1, m) gives each
        curve its own.
    degree : int
        From 0 to 7.
    robust_iters : int
        How many times to refit with less weight on large residuals. R's ``family="symmetric"`` is
        3.
    delta : float or duration
        If positive, fit at points about this far apart and interpolate between them.
    shared : bool
        Choose one span for all curves.

    Returns
    -------
    LoessFit

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> rng = np.random.default_rng(0)
    >>> x = rng.random(10_000)
    >>> fit = fs.loess(x, np.sin(8 * x) + rng.normal(0, 0.3, x.size), span=0.2)
    >>> fit([0.2, 0.6]).round(1)
    array([ 1., -1.])
    """
    settings = {"method": "loess", **kernel_settings("tricube", degree)}
    return _by_span(
        read_curves(x, y, weights, by, nan_policy),
        settings,
        span,
        robust_iters,
        delta,
        correlation,
        shared,
    )


def lowess(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    by: Any = None,
    span: Any = 2 / 3,
    robust_iters: int = 3,
    delta: Any = 0,
    correlation: float | str = "auto",
    shared: bool = False,
    nan_policy: str = "raise",
) -> LoessFit:
    """Fit robust local lines to each point's nearest rows, as R's ``lowess(delta=0)`` does.

    Parameters
    ----------
    x, y, weights, by, span, robust_iters, delta, correlation, shared, nan_policy
        As in `loess`, but a span above 1 counts as 1.

    Returns
    -------
    LoessFit

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> y = 2.0 * np.arange(20)
    >>> y[10] = 100
    >>> round(fs.lowess(range(20), y)(10), 6)
    20.0
    """
    settings = {"method": "lowess", **kernel_settings("tricube", 1)}
    return _by_span(
        read_curves(x, y, weights, by, nan_policy),
        settings,
        span,
        robust_iters,
        delta,
        correlation,
        shared,
    )


def kernel_settings(kernel: str, degree: int) -> State:
    """Check the kernel and the degree."""
    return {
        "kernel": str(one_of(kernel, "kernel", KERNELS)),
        "degree": whole_number(degree, "degree", high=MAX_DEGREE),
    }


def read_bandwidth(
    data: SourceData[Any], settings: State, bandwidth: Any, correlation: Any, shared: bool
) -> tuple[Rule, Floats | None]:
    """The rule, and the bandwidths as `read_amounts` returns them; None to search them all."""
    if isinstance(bandwidth, str):
        rule = Rule.read(bandwidth, correlation, "plugin", name="bandwidth")
        if bandwidth != "plugin":
            return rule, None
        return rule, plugin_bandwidths(data, settings, flag(shared, "shared"))
    lengths = data.axis.lengths(bandwidth, "bandwidth")
    data.axis.refuse_mistaken_unit(bandwidth, "bandwidth", data.smallest_gap)
    given = read_amounts(lengths, "bandwidth", data.n_curves, positive=True)
    return Rule.read("loocv", correlation), given


def _by_span(
    data: Data,
    settings: State,
    span: Any,
    robust_iters: int,
    delta: Any,
    correlation: Any,
    shared: bool,
) -> LoessFit:
    settings["robust_iters"] = whole_number(robust_iters, "robust_iters")
    settings["delta"] = real_number(data.axis.lengths(delta, "delta")[()], "delta")
    named = isinstance(span, str)
    rule = Rule.read(span if named else "loocv", correlation, name="span")
    given = None if named else read_amounts(span, "span", data.n_curves, positive=True)

    def prepare(sample: Sample) -> Problems:
        if rule.is_automatic and robust_iters:
            return RobustSpans(sample, settings, rule)
        return LocalProblem(sample, settings, rule)

    # Scores of robust fits, and of every count of neighbours, take one curve at a time.
    is_settled = given is not None and len(given) == 1
    together = is_settled or (not robust_iters and (rule.is_automatic or not named))
    ragged = _for_ragged(settings, rule) if together else None
    return LoessFit(data, fit_curves(data, prepare, given, shared, ragged), rule)


def _for_ragged(settings: State, rule: Rule) -> Callable[[Ragged], Problems] | None:
    prepare = partial(RaggedLocalProblem, settings=settings, rule=rule)
    return prepare if takes_ragged(settings) else None
