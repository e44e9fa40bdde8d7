"""`gam`: from the user's arguments to a fit."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from fastsmooth._data.arrays import as_floats, frozen, numbers, unwrap
from fastsmooth._data.categories import is_categorical
from fastsmooth._data.checks import check_lengths, check_nan_policy
from fastsmooth._data.frames import label
from fastsmooth._gam.choose.search import ModelRequest, Search
from fastsmooth._gam.estimate import estimate_of
from fastsmooth._gam.fit import GAMFit, Names, PerRow, fitted_predictor
from fastsmooth._gam.rows import gather, settle, survey
from fastsmooth._gam.sources import is_made_from
from fastsmooth._gam.variables import Formula, Variable, named_columns, read_formula, stack
from fastsmooth._losses.families import read_family
from fastsmooth._losses.options import read_level
from fastsmooth._runtime.options import flag
from fastsmooth._runtime.threads import reusing_threads
from fastsmooth._select.noise import read_correlation


@reusing_threads()
def gam(
    X: Any,
    y: Any,
    *,
    terms: str | None = None,
    family: str = "gaussian",
    link: str | None = None,
    offset: Any = None,
    quantile: float | None = None,
    select: bool = False,
    correlation: float | str = "auto",
    weights: Any = None,
    nan_policy: str = "raise",
) -> GAMFit:
    """Fit a generalized additive model, with the smoothness of every term chosen by REML.

    The link of the mean of y is an intercept, plus the terms, plus the offset. The coefficients
    minimise the deviance plus λ·∫(f″)² for each smooth f. Every row enters exactly, with no
    binning.

    Parameters
    ----------
    X : data frame, dict of columns or array_like of shape (n, p)
        The columns of an array are named x0, x1, ... Those that no term uses are never read.
    y : array_like of shape (n,), or the name of a column
        The response.
    terms : str, optional
        Such as ``"s(age) + s(year, k=5) + education"``; see the notes. By default each other
        numeric column gets a smooth, and each categorical one a factor; but not one that y is
        made from, as in ``np.log(X.price)``.
    family : {"gaussian", "binomial", "poisson", "negative_binomial", "gamma", "tweedie"}
        For "binomial", y is 0 or 1, or a share with the trials as `weights`. The scale, the
        negative binomial's θ and Tweedie's power are estimated.
    link : str, optional
        "gaussian" takes "identity" (the default) or "log", and "binomial" takes "logit" (the
        default), "probit" or "cloglog". The others have "log".
    offset : array_like of shape (n,), or the name of a column, optional
        Added to the linear predictor as it is, such as the logarithm of an exposure.
    quantile : float, optional
        Model the quantile with this share of y below it, and not the mean. It takes no `family`.
    select : bool, default False
        Whether each smooth's straight part has a penalty too, so that the whole term can vanish.
    correlation : "auto" or float, default "auto"
        Noise that is clearly correlated along a smooth's variable makes that smooth smoother and
        the bands wider. 0 declares it independent; another number is its lag-one correlation along
        the variable of the first smooth.
    weights : array_like of shape (n,), or the name of a column, optional
        Precisions: they multiply each row's deviance. A row of weight 0 only gets a fitted value.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a missing value is an error or leaves its whole row out.

    Returns
    -------
    GAMFit
        Call it to predict; see its `summary` and `plot`.

    Notes
    -----
    `terms` is parsed, never evaluated. Backticks quote an odd name. Smooths sum to 0 over the rows.

    - ``x``, ``a:b``, ``a*b``: a line, or a factor if the column holds text or categories; products.
    - ``s(x)``: a cubic spline, straight beyond the data. `k` is its number of functions, which by
      default grows until it does not limit the fit. `period` is a number or a duration such as
      ``"1 year"``. `shape` is "increasing", "decreasing", "convex", "concave" or a tuple of them.
      `lam` fixes λ.
    - ``s(x, by=z)``: a curve for each level of z, or a coefficient of z that varies with x.
    - ``te(x, z)``, ``ti(x, z)``: a surface in two or three variables; the same without its main
      effects. `k`, `period` and `lam` are one value or a tuple. ``s(x, z)`` is ``te(x, z)``.
    - ``re(g)``, ``re(g, by=x)``: random intercepts; random slopes.

    References
    ----------
    S. N. Wood, "Fast stable restricted maximum likelihood and marginal likelihood estimation of
    semiparametric generalized linear models", JRSS B 73, 2011.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> rng = np.random.default_rng(0)
    >>> table = {"a": rng.uniform(0, 6, 5000), "b": rng.uniform(0, 1, 5000)}
    >>> table["y"] = np.sin(table["a"]) + 2 * table["b"] + rng.normal(0, 0.2, 5000)
    >>> fit = fs.gam(table, "y", terms="s(a) + b")
    >>> fit({"a": [np.pi / 2], "b": [0.5]}).round(1)
    array([2.])
    """
    check_nan_policy(nan_policy)
    columns = named_columns(X)
    roles = {"y": y, "weights": weights, "offset": offset}
    is_source = partial(_is_source, X, columns, y)
    formula = read_formula(terms, columns, is_categorical, _are_same, is_source, roles)
    request = read_request(formula, family, link, select, correlation, offset, quantile)
    learnt = [Variable.learn(name, columns[name], own) for name, own in request.formula.variables]
    variables, arrays = [variable for variable, _ in learnt], [array for _, array in learnt]
    n = len(next(iter(columns.values()))) if columns else len(y)
    given = {
        role: _read_vector(columns[value] if isinstance(value, str) else value, role, n)
        for role, value in roles.items()
        if value is not None
    }
    matrix = stack(arrays + ([given["offset"]] if request.has_offset else []), n)
    # Copies, since the fit keeps them.
    response, w = (
        frozen(stack([given[k]], n)[:, 0]) if k in given else None for k in ("y", "weights")
    )
    assert response is not None

    found = survey(variables, response, matrix, w)
    variables, clean = settle(variables, found, nan_policy)
    source = clean(response, matrix, w)
    search = Search(gather(source, source.rows, variables, found), request)
    stage = search.best()
    estimate = estimate_of(search, stage)
    eta = stage.eta
    if eta is None or not clean.complete:
        eta = fitted_predictor(estimate, request.has_offset, clean, matrix)
    return GAMFit(estimate, names_of(columns, roles), PerRow(response, w, frozen(eta)))


def read_request(
    formula: Formula,
    family: Any,
    link: Any,
    select: Any,
    correlation: Any,
    offset: Any,
    quantile: Any,
) -> ModelRequest:
    """Check the options."""
    options = read_family(family, link), flag(select, "select"), read_correlation(correlation)
    if quantile is not None and not options[0].is_least_squares:
        raise ValueError(
            "quantile cannot be combined with a family or a link, since each sets the loss; for a "
            "quantile on a log scale, fit the logarithm of y"
        )
    tau = None if quantile is None else read_level(quantile, "quantile")
    return ModelRequest(formula, *options, has_offset=offset is not None, quantile=tau)


def names_of(columns: Collection[str], roles: dict[str, Any]) -> Names:
    """The names that a fit remembers."""
    y, offset = roles["y"], roles["offset"]
    response = y if isinstance(y, str) else label(y, "y")
    return Names(tuple(columns), response, offset if isinstance(offset, str) else None)


def check_vector_shape(shape: tuple[float, ...], name: str, n: float) -> None:
    """One value for each row."""
    if not shape or shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have shape (n,), or be the name of a column; got {shape}")
    check_lengths("X", n, name, shape[0])


def _are_same(column: Any, values: Any) -> bool:
    if is_categorical(column) or is_categorical(values):
        return False
    if unwrap(column, "X")[0].dtype.kind in "mM":
        return False
    return np.array_equal(as_floats(column, "X"), as_floats(values, "y").ravel(), equal_nan=True)


def _is_source(X: Any, columns: dict[str, Any], y: Any, name: str) -> bool:
    """Whether y is made from a column. Those of an array are never y's."""
    if isinstance(X, np.ndarray | list | tuple) or np.shape(y)[:1] != (len(columns[name]),):
        return False
    return is_made_from(columns[name], y, label(y, "") == name)


def _read_vector(values: Any, name: str, n: int) -> Any:
    if name == "y" and hasattr(values, "dtype") and np.ndim(values) == 1 and is_categorical(values):
        raise TypeError(
            "y holds text or categories; for family='binomial', pass which rows are events, "
            "as in y == 'Yes'"
        )
    array = numbers(values, name)
    check_vector_shape(array.shape, name, n)
    return array.reshape(n)
