"""`mars`: from the user's arguments to a fit."""

from typing import Any

import numpy as np

from fastsmooth._data.arrays import numbers
from fastsmooth._data.door import read_weights, scan
from fastsmooth._data.frames import column_names, label
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._data.tables import Table, read_table
from fastsmooth._mars.fit import MARSFit, fit_with_rows
from fastsmooth._mars.model import fit_source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import reusing_threads, run_ranges


@reusing_threads()
def mars(
    X: Any,
    y: Any,
    *,
    family: str = "gaussian",
    max_degree: int = 1,
    max_terms: int | None = None,
    threshold: float | None = None,
    penalty: float | None = None,
    min_span: int | None = None,
    end_span: int | None = None,
    linear: Any = None,
    cautious: bool = True,
    weights: Any = None,
    nan_policy: str = "raise",
) -> MARSFit:
    """Fit multivariate adaptive regression splines.

    The model is a sum of terms, each a product of hinges max(0, x − t) or max(0, t − x). A forward
    pass adds the mirrored pair that lowers Σ wᵢrᵢ² most, again and again. A backward pass then
    deletes terms, and keeps the model of least GCV, with its least-squares coefficients.

    Parameters
    ----------
    X : array_like, data frame or dict of columns, of shape (n, p)
        A 1-D `X` is one column. A frame's categorical and text columns enter level by level.
    y : array_like of shape (n,) or (n, m)
        Several responses share their terms. Their errors are added, so put them on one scale.
    family : {"gaussian", "binomial", "poisson"}, default "gaussian"
        With "binomial", y is 0 or 1, or a share of `weights` trials, and the terms add up to its
        log odds. With "poisson", y is a count, and they add up to the logarithm of its mean.
    max_degree : int, default 1
        The most factors in a term: 1 is an additive model, and 2 allows pairwise interactions.
    max_terms : int, optional
        The most terms before pruning, counting the intercept; at most 2,000. The default grows
        with n and p.
    threshold : float, optional
        The forward pass stops when the best step would raise R² by less. By default it stops when
        several steps in a row are no better than noise would give.
    penalty : float, optional
        GCV counts M + penalty·(M − 1)/2 parameters for M terms. The default is 2, or 3 with
        interactions.
    min_span, end_span : int, optional
        Among the rows where a term's parent is not zero, knots are tried `min_span` rows apart
        and have at least `end_span` rows on either side. The defaults grow slowly with n and p.
    linear : sequence of int or str, or a mask, optional
        Columns that may enter only linearly, without knots. True means all.
    cautious : bool, default True
        Guard against terms that fit the rows but predict badly; see the notes. With False, each
        step is Friedman's plain least-squares choice.
    weights : array_like of shape (n,), optional
        Precisions: Var(yᵢ) = σ²/wᵢ. A row of weight 0 gets a fitted value and changes nothing else.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a missing value is an error or leaves its whole row out.

    Returns
    -------
    MARSFit
        Call it to predict, and print it to see the equation.

    Notes
    -----
    In a cautious search a knot has to beat a plain line by more than noise, and by far more in a
    long tail. No term rests on a few rows, and an interaction may not swing wildly beside the
    data. Predictions stay near the range of y, unless the fit is very good: see `MARSFit.limits`.

    Beyond 2,048 rows, knots are shortlisted by quantile bins and then placed on the best value
    nearby. Beyond 65,536, a sample proposes the terms, which are judged and fitted on all rows.

    References
    ----------
    J. H. Friedman, "Multivariate Adaptive Regression Splines", Annals of Statistics 19, 1991.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> X = np.array([(a, b) for a in range(30) for b in range(30)])
    >>> y = 5 + 2 * np.maximum(X[:, 0] - 10, 0) - np.maximum(20 - X[:, 1], 0)
    >>> fit = fs.mars(X, y)
    >>> print(fit)
    y = 5
      + 2 * max(0, x0 - 10)
      - 1 * max(0, 20 - x1)
    >>> fit([[15, 15]]).round(6)
    array([10.])
    """
    table = read_table(X, mixed=True)
    given = numbers(y, "y")
    responses, w, rows = _read_responses(table, given, column_names(y), weights, nan_policy)
    contents = fit_source(
        _source(table, responses, w, rows),
        table.schema,
        response_names(y, responses.shape[1]),
        many=given.ndim == 2,
        family=family,
        max_degree=max_degree,
        max_terms=max_terms,
        threshold=threshold,
        penalty=penalty,
        min_span=min_span,
        end_span=end_span,
        linear=linear,
        cautious=cautious,
    )
    return fit_with_rows(table, responses, contents)


def _read_responses(
    table: Table, y: Any, names: tuple[str, ...], weights: Any, nan_policy: str
) -> tuple[Floats, Floats, Ints | None]:
    """Every row of y, as (n, m); the usable rows' weights; and those rows, or None for all."""
    n = table.shape[0]
    if y.ndim not in (1, 2) or y.shape[1:] == (0,):
        raise ValueError(f"y must have shape (n,), or (n, m) for m responses; got {y.shape}")
    if len(y) != n:
        raise ValueError(f"X and y must have the same length; got {n} and {len(y)} rows")
    responses, missing, _ = scan(y.reshape(n, -1), "y", "omit")
    incomplete = [("y", responses, names)] if missing else []
    conditions = []
    w = UNIT_WEIGHTS
    if weights is not None:
        values, missing, low = read_weights(weights, n, "omit")
        w = values[:, 0]
        if missing:
            incomplete.append(("weights", values, ()))
        if low == 0:
            conditions.append(w > 0)
    if (complete := table.complete_rows(nan_policy, incomplete)) is not None:
        conditions.append(complete)
    if not conditions:
        return responses, w, None
    rows = np.flatnonzero(np.all(conditions, axis=0))
    if not rows.size:
        raise ValueError("no rows are left to fit: each has a missing value or a weight of 0")
    return responses, w[rows] if w.size else w, rows


def _source(table: Table, responses: Floats, w: Floats, rows: Ints | None) -> Sample:
    """The usable rows, as `selection` takes them."""
    n, p = table.shape
    matrix = np.empty((n, p + responses.shape[1]))

    def fill(start: int, stop: int) -> None:
        table.block(start, stop, out=matrix[start:stop, :p])
        matrix[start:stop, p:] = responses[start:stop]

    run_ranges(fill, n, table.block_rows)
    matrix = matrix if rows is None else matrix[rows]
    return Sample(np.arange(float(len(matrix))), matrix, np.ascontiguousarray(w))


def response_names(y: Any, m: int) -> tuple[str, ...]:
    """What the equation calls the m responses."""
    if m == 1:
        return (label(y, "y"),)
    return column_names(y) or tuple(f"y{k}" for k in range(m))
