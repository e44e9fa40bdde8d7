"""`mars`: from the user's arguments to a fit."""

import math
from collections.abc import Set
from numbers import Integral
from typing import Any

import numpy as np

from fastsmooth._data.arrays import numbers
from fastsmooth._data.door import read_weights, scan
from fastsmooth._data.frames import column_names, label
from fastsmooth._data.sample import UNIT_WEIGHTS
from fastsmooth._data.tables import Schema, Table, read_table
from fastsmooth._mars.backward import Pruned, gcv_factor, prune
from fastsmooth._mars.basis import TermBasis
from fastsmooth._mars.design import CATEGORICAL, EXACT, LINEAR_ONLY, MAX_LEVELS, make_design
from fastsmooth._mars.fit import Contents, MARSFit
from fastsmooth._mars.forward import grow
from fastsmooth._mars.rules import Rules
from fastsmooth._mars.terms import Evaluator, PlainTerm
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import reusing_threads


@reusing_threads()
def mars(
    X: Any,
    y: Any,
    *,
    max_degree: int = 1,
    max_terms: int | None = None,
    threshold: float | None = None,
    penalty: float | None = None,
    min_span: int | None = None,
    end_span: int | None = None,
    linear: Any = None,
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
    max_degree : int, default 1
        The most factors in a term: 1 is an additive model, and 2 allows pairwise interactions.
    max_terms : int, optional
        The most terms before pruning, counting the intercept; at most 2,000. The default grows
        with n and p.
    threshold : float, optional
        The forward pass stops when the best step would raise R² by less. By default it stops when
        the best step is no better than noise would give.
    penalty : float, optional
        GCV counts M + penalty·(M − 1)/2 parameters for M terms. The default is 2, or 3 with
        interactions.
    min_span, end_span : int, optional
        Among the rows where a term's parent is not zero, knots are tried `min_span` rows apart
        and have at least `end_span` rows on either side. The defaults grow slowly with n and p.
        Giving either, or `threshold`, makes the search less cautious; see the notes.
    linear : sequence of int or str, or a mask, optional
        Columns that may enter only linearly, without knots. True means all.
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
    Unless `threshold`, `min_span` or `end_span` is given, the search is cautious: a knot has to
    beat a plain line by more than noise, and an interaction may neither rest on a single row nor
    swing wildly beside the data. Unless `end_span` is given, a knot in a column's tails needs
    strong evidence. With `end_span`, each step is the plain least-squares choice.

    Beyond 2,048 rows, knots are shortlisted by quantile bins and then placed on the best value
    nearby.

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
    schema = table.schema
    roles = _roles(schema, linear)
    given = numbers(y, "y")
    responses, w, rows = _read_responses(table, given, column_names(y), weights, nan_policy)
    usable = slice(None) if rows is None else rows
    n = len(responses) if rows is None else rows.size
    rules = Rules.read(
        n,
        _count_inputs(table, usable),
        max_degree=max_degree,
        max_terms=max_terms,
        threshold=threshold,
        penalty=penalty,
        min_span=min_span,
        end_span=end_span,
    )
    design = make_design(table, rows, responses[usable], w, roles, rules)
    basis = grow(design, rules)
    pruned = prune(basis, rules.penalty)
    added = _plain_terms(basis, table, rows)
    coef, loss = _coefficients(basis, pruned), _loss(basis, pruned)
    quantiles, total, unit = design.quantiles, basis.total, design.scale[-1]
    del basis, design  # their copy of X

    fitted = Evaluator([added[k] for k in pruned.kept])(table, coef)
    residuals = responses - fitted
    weight, heaviest = (w.sum(), w.max()) if w.size else (n, 1.0)
    # The path's RSS is a difference of large sums; the residuals give the chosen model's directly.
    scaled = residuals[usable] * unit
    if w.size:
        scaled *= np.sqrt(w / heaviest)[:, None]
    size = pruned.kept.size
    rss = np.maximum(pruned.rss - pruned.rss[size - 1] + np.einsum("ij,ij", scaled, scaled), 0)
    r2 = np.maximum(1 - rss / total, 0) if total else np.ones(1)
    factor = gcv_factor(np.arange(1, rss.size + 1), n, rules.penalty)
    with np.errstate(over="ignore", invalid="ignore"):
        rss = rss / unit / unit * heaviest
        gcv = np.where(factor < np.inf, rss / weight * factor, np.inf)
    position = {k: i for i, k in enumerate(added)}
    path = np.array([[position[k] for k in pruned.order.tolist()], rss, gcv, r2]).T
    names = _response_names(y, responses.shape[1])
    contents = Contents(
        list(added.values()),
        path,
        size,
        coef,
        loss,
        fitted,
        residuals,
        quantiles,
        names,
        given.ndim == 2,
        n,
    )
    return MARSFit(schema, contents)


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


def _count_inputs(table: Table, rows: Ints | slice) -> int:
    """The number of columns, with a categorical one counted as the levels that occur, less one."""
    codes = (table.column(j, rows).astype(int) for j in table.schema.levels)
    return table.shape[1] + sum(max(int(np.count_nonzero(np.bincount(c))) - 2, 0) for c in codes)


def _roles(schema: Schema, linear: Any) -> Ints:
    """How each column may enter the model."""
    p = schema.width
    roles = np.full(p, EXACT)
    if isinstance(linear, bool | np.bool_):
        linear = [linear] * p
    several = isinstance(linear, Set) or np.ndim(linear)
    items = [] if linear is None else list(linear) if several else [linear]
    if len(items) == p and all(isinstance(item, bool | np.bool_) for item in items):
        items = np.flatnonzero(items).tolist()
    for item in items:
        if isinstance(item, str) and item in schema.labels:
            roles[schema.labels.index(item)] = LINEAR_ONLY
        elif isinstance(item, Integral) and not isinstance(item, bool) and -p <= int(item) < p:
            roles[int(item)] = LINEAR_ONLY
        else:
            raise ValueError(
                f"linear must hold column names of X or positions from 0 to {p - 1}, or be a mask "
                f"of length {p}; got {item!r}"
            )
    for j, levels in schema.levels.items():
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"X[{schema.labels[j]!r}] has {len(levels)} categories, and the limit is "
                f"{MAX_LEVELS}; drop the column or merge its rare categories"
            )
        roles[j] = CATEGORICAL
    return roles


def _response_names(y: Any, m: int) -> tuple[str, ...]:
    if m == 1:
        return (label(y, "y"),)
    return column_names(y) or tuple(f"y{k}" for k in range(m))


def _plain_terms(basis: TermBasis, table: Table, rows: Ints | None) -> dict[int, PlainTerm]:
    """The terms by their place in the basis. Knots are read from the table, so they are exact."""
    terms: dict[int, PlainTerm] = {0: ()}
    for k in basis.terms[1:]:
        parent, column, knot, kind = basis.rows[k].tolist()
        row = basis.design.row_of(int(column), knot)
        row = row if rows is None else rows[row]
        value = table.column(int(column), slice(row, row + 1)).item()
        terms[k] = (*terms[int(parent)], (int(column), value, int(kind)))
    return terms


def _coefficients(basis: TermBasis, pruned: Pruned) -> Floats:
    """The coefficients in the user's units."""
    design, scale = basis.design, basis.design.scale
    with np.errstate(over="ignore", under="ignore"):
        units = np.array([math.prod(scale[j] for j in basis.uses[k]) for k in pruned.kept])
        coef = pruned.coef * (units / scale[-1])[:, None]
    if not (np.isfinite(coef).all() and units.min() > 1e-300):
        raise ValueError("the model's terms or coefficients overflow; rescale X and y nearer to 1")
    coef[0] += design.centre[design.p :]
    return coef


def _loss(basis: TermBasis, pruned: Pruned) -> Floats:
    """For each column, the rise in RSS from deleting all its terms and refitting."""
    uses: dict[int, list[int]] = {}
    for position, k in enumerate(pruned.kept.tolist()):
        for column in basis.uses[k]:
            uses.setdefault(column, []).append(position)
    loss = np.zeros(basis.design.p)
    for column, own in uses.items():
        coef = pruned.coef[own]
        loss[column] = abs(np.vdot(coef, np.linalg.solve(pruned.covariance[own][:, own], coef)))
    return loss
