"""The result of `gam`, and its terms."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fastsmooth._data.arrays import as_floats, frozen
from fastsmooth._data.checks import check_lengths, refuse_infinite, refuse_size
from fastsmooth._data.frames import frame_columns, label, library_of, quoted
from fastsmooth._gam import pictures
from fastsmooth._gam.estimate import Effect, Estimate
from fastsmooth._gam.rows import Cleaning
from fastsmooth._gam.summary import PlainText, coefficient_names, summarise
from fastsmooth._gam.terms import parse_terms
from fastsmooth._gam.variables import UNSEEN, named_columns, stack
from fastsmooth._pickle import State, Stored
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.options import one_of, real_number


class Names(NamedTuple):
    """Those of all the table's columns, of y, and of the offset if it was one of the columns."""

    columns: tuple[str, ...]
    response: str
    offset: str | None


class PerRow(NamedTuple):
    """The response, the weights or None, and the linear predictor, of every row that was given."""

    y: Any
    w: Any
    eta: Any


def fitted_predictor(
    estimate: Estimate, has_offset: bool, clean: Cleaning, matrix: Floats
) -> Floats:
    """η at rows of the data, of which some may not have counted; NaN where it has no meaning."""
    matrix, chosen = clean.recoded(matrix), range(len(estimate.blocks))
    eta = Effect(estimate, chosen, intercept=True)(matrix)
    for j in _fixed_factors(estimate, chosen):
        eta[matrix[:, j] == UNSEEN] = np.nan
    return eta + matrix[:, -1] if has_offset else eta


def _fixed_factors(estimate: Estimate, chosen: Sequence[int]) -> set[int]:
    """The variables of which a new level has no prediction. A random effect's has 0."""
    blocks = (estimate.blocks[b] for b in chosen)
    return {j for block in blocks if block.term.kind != "re" for j, _, _ in block.levels}


def _read_rows(estimate: Estimate, chosen: Sequence[int], columns: dict[str, Any]) -> Floats:
    """The variables' matrix for new rows. Only the columns of the chosen terms are read."""
    used = sorted({j for b in chosen for j in estimate.blocks[b].variables})
    needed = list(dict.fromkeys(estimate.variables[j].name for j in used))
    if absent := [name for name in needed if name not in columns]:
        raise ValueError(
            f"X_new lacks the column(s) {quoted(absent)}; the fit uses {quoted(needed)}"
        )
    n = len(next(iter(columns.values()), ()))
    arrays, fixed = (
        [np.broadcast_to(0.0, n)] * len(estimate.variables),
        _fixed_factors(estimate, chosen),
    )
    for j in used:
        variable = estimate.variables[j]
        arrays[j] = variable.read(columns[variable.name])
        if j in fixed and (arrays[j] == UNSEEN).any():
            variable.refuse_unseen(columns[variable.name])
        _check_values(arrays[j], f"X_new[{variable.name!r}]")
    return stack(arrays, n)


def _check_values(values: Floats, name: str) -> None:
    size = np.fmax.reduce(np.abs(values), axis=None, initial=0)
    refuse_infinite(name, int(np.isinf(values).sum()) if size == np.inf else 0)
    refuse_size(name, size)


def _read_level(level: Any) -> float:
    if not 0 < real_number(level, "level", low=0, high=1) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1; got {level}")
    return float(level)


class GAMTerm:
    """One term of a `GAMFit`, such as ``fit["s(age)"]``. Call it for values on the link scale.

    It takes an array for each of its `columns`, which are broadcast together; or a table that has
    those columns.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 1, 101)
    >>> term = fs.gam({"x": x}, 5 + 2 * x)["s(x)"]
    >>> term([0, 1]).round(6), round(term.df, 3)
    (array([-1.,  1.]), 1.0)
    """

    def __init__(self, estimate: Estimate, b: int) -> None:
        self._estimate, self._b, self._term = estimate, b, estimate.blocks[b].term

    @property
    def name(self) -> str:
        """The term without its options, but for `by`."""
        return self._term.name

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it uses, with that of `by` last."""
        return tuple(dict.fromkeys(self._term.all_columns))

    @property
    def k(self) -> tuple[int, ...]:
        """The number of basis functions for each variable of a smooth."""
        return tuple(margin.k for margin in self._estimate.blocks[self._b].splines)

    @property
    def knots(self) -> tuple[Any, ...]:
        """For each variable of a smooth, its knots and bounds, in the kind of its column."""
        return tuple(
            self._estimate.variables[j].axis.restore(np.r_[space.low, space.knots, space.high])
            for j, space, _, _ in self._estimate.blocks[self._b].splines
        )

    @property
    def df(self) -> float:
        """The effective degrees of freedom."""
        return float(self._estimate.df[self._estimate.columns_of(self._b)].sum())

    @property
    def lam(self) -> Any:
        """λ, or 0 without a penalty. Several are an array: by level, variable and `select`."""
        lams = self._estimate.lams[self._estimate.layout.lam_owner == self._b]
        return lams if lams.size > 1 else float(lams.sum())

    @cached_property
    def p_value(self) -> float:
        """Of the hypothesis that the whole term is 0."""
        return self._estimate.p_value(self._b, self._estimate.columns_of(self._b))

    def __call__(self, *values: Any) -> Any:
        """The term's values, in the shape of the arrays."""
        matrix, shape = self._read(values)
        return self._effect(matrix).reshape(shape)[()]

    def se(self, *values: Any) -> Any:
        """Their standard errors, which allow for the choice of λ."""
        matrix, shape = self._read(values)
        return self._effect.se(matrix).reshape(shape)[()]

    def band(self, *values: Any, level: float = 0.95) -> tuple[Any, Any]:
        """The lower and upper ends of a pointwise band."""
        matrix, shape = self._read(values)
        centre, margin = self._effect(matrix), self._effect.margin(matrix, _read_level(level))
        return (centre - margin).reshape(shape)[()], (centre + margin).reshape(shape)[()]

    def plot(self, ax: Any = None) -> Any:
        """Draw the term with its 95% band. Takes and returns a matplotlib Axes."""
        return pictures.draw_term(self._estimate, self._b, ax)

    def __repr__(self) -> str:
        return f"GAMTerm({self.name}, df={self.df:.4g})"

    @cached_property
    def _effect(self) -> Effect:
        return Effect(self._estimate, [self._b], intercept=False)

    def _read(self, values: tuple[Any, ...]) -> tuple[Floats, tuple[int, ...]]:
        columns = frame_columns(values[0], "X_new") if len(values) == 1 else None
        shape: tuple[int, ...] = (-1,)
        if columns is None:
            if len(values) != len(self.columns):
                raise TypeError(
                    f"{self.name} takes an array for each of {quoted(self.columns)}, or a table; "
                    f"got {len(values)} argument(s)"
                )
            shape = np.broadcast_shapes(*map(np.shape, values))
            columns = {name: _flat(v, shape) for name, v in zip(self.columns, values, strict=True)}
        return _read_rows(self._estimate, [self._b], columns), shape


def _flat(values: Any, shape: tuple[int, ...]) -> Any:
    if len(shape) == 1 and np.shape(values) == shape:
        return values  # a series keeps its time zone and its categories
    array = np.asarray(values)
    return np.broadcast_to(
        array.astype(object) if array.dtype.kind == "U" else array, shape
    ).ravel()


class GAMFit(Stored, kind="gam"):
    """A fitted additive model, as `gam` returns it. Call it to predict; index it for a term.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 3, 300)
    >>> fit = fs.gam({"x": x, "g": ["a", "b"] * 150}, np.sin(x) + [0, 1] * 150)
    >>> fit.terms
    ('s(x)', 'g')
    >>> fit({"x": [np.pi / 2], "g": ["b"]}).round(3)
    array([2.])
    """

    def __init__(self, estimate: Estimate, names: Names, rows: PerRow | None) -> None:
        self._estimate, self._names, self._rows = estimate, names, rows
        self._terms = [GAMTerm(estimate, b) for b in range(len(estimate.blocks))]

    def __call__(
        self, X_new: Any, scale: str = "response", *, offset: Any = None, exclude: Any = ()
    ) -> Floats:
        """Predict, with NaN for a row that misses a value that the model uses.

        Parameters
        ----------
        X_new : data frame, dict of columns or array_like of shape (k, p)
            A table is matched by column name, and needs only the columns that are used. An array
            has all the columns of X, in their order.
        scale : {"response", "link"}
            The mean of y, which stops at about the largest float; or the linear predictor.
        offset : float, array_like of shape (k,) or the name of a column, optional
            By default, the column that `gam` was given by name, and otherwise 0.
        exclude : list of str
            Terms to leave out, such as ``["re(subject)"]``.

        Returns
        -------
        ndarray of shape (k,)
        """
        _, _, eta = self._predict(X_new, scale, offset, exclude)
        return self._on_scale(eta, scale)

    def se(
        self, X_new: Any, scale: str = "response", *, offset: Any = None, exclude: Any = ()
    ) -> Floats:
        """The standard error of each prediction, which allows for the choice of λ."""
        effect, matrix, eta = self._predict(X_new, scale, offset, exclude)
        slope = 1.0 if scale == "link" else self._estimate.family.link.slope(eta)
        with np.errstate(over="ignore"):
            return np.where(np.isnan(eta), np.nan, effect.se(matrix) * slope)

    def band(
        self,
        X_new: Any,
        level: float = 0.95,
        *,
        scale: str = "response",
        offset: Any = None,
        exclude: Any = (),
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of a pointwise confidence band, of coverage `level`.

        It is found on the link scale, so it stays within the limits of y.
        """
        effect, matrix, eta = self._predict(X_new, scale, offset, exclude)
        margin = effect.margin(matrix, _read_level(level))
        return self._on_scale(eta - margin, scale), self._on_scale(eta + margin, scale)

    def basis(self, X: Any) -> Floats:
        """The model's columns at the rows of X. Times `coef`, they give the linear predictor."""
        effect, size = self._whole, len(self._estimate.cov.dense)
        matrix = _read_rows(self._estimate, range(len(self._terms)), self._columns_of(X))
        refuse_oversize((len(matrix), self.coef.size), "pass fewer rows at a time")
        raw, count = effect.design.matrix(matrix), effect.design.dense_size
        dense = raw[:, :count] @ effect.functions
        dense += self._shifts[:size]
        return np.hstack((dense, raw[:, count:].toarray()))

    def __getitem__(self, name: str) -> GAMTerm:
        """A term by its name, such as ``"s(age)"``."""
        return self._terms[self._find(name)]

    def __iter__(self) -> Iterator[str]:
        """The names of the terms, as a dict gives its keys."""
        return iter(self.terms)

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the terms."""
        return tuple(term.name for term in self._terms)

    @property
    def family(self) -> str:
        """The family's name."""
        return self._estimate.family.name

    @property
    def link(self) -> str:
        """The link's name."""
        return self._estimate.family.link_name

    @property
    def theta(self) -> float | None:
        """The negative binomial's θ, with Var(y) = μ + μ²/θ. None for other families."""
        return self._estimate.family.estimates.get("theta")

    @property
    def power(self) -> float | None:
        """Tweedie's power p, with Var(y) = sigma²·μᵖ. None for other families."""
        return self._estimate.family.estimates.get("power")

    @cached_property
    def fitted(self) -> Floats:
        """The fitted mean at each input row."""
        return frozen(self._on_scale(self._per_row.eta, "response"))

    @cached_property
    def residuals(self) -> Floats:
        """``y - fitted``."""
        return frozen(self._per_row.y - self.fitted)

    @property
    def df(self) -> float:
        """The effective degrees of freedom, with the intercept's."""
        return float(self._estimate.df.sum())

    @cached_property
    def coef(self) -> Floats:
        """The coefficients of `basis`, which `coef_names` names."""
        coef = self._estimate.coef.copy()
        coef[0] -= self._shifts @ coef
        return frozen(coef)

    @property
    def coef_names(self) -> tuple[str, ...]:
        """A name for each coefficient. A column that earlier ones determine has none."""
        return coefficient_names(self._estimate)

    @cached_property
    def cov(self) -> Floats:
        """The posterior covariance of `coef`, given λ."""
        refuse_oversize((self.coef.size,) * 2, "use se or band, which do not need it")
        dense, cross, diagonal = self._estimate.cov
        levels = self._estimate.gram.cross * self._estimate.own[:, None]
        among_levels = -cross @ levels.T
        np.fill_diagonal(among_levels, diagonal)
        cov = np.block([[dense, cross.T], [cross, among_levels]])
        cov[0] -= self._shifts @ cov
        cov[:, 0] -= cov @ self._shifts
        return frozen(cov)

    @property
    def sigma(self) -> float:
        """The square root of the scale: the noise's deviation if Gaussian, and 1 for counts."""
        return math.sqrt(self._estimate.totals.scale)

    @property
    def deviance(self) -> float:
        """The deviance: Σ wᵢrᵢ² for the Gaussian family."""
        return self._estimate.totals.deviance

    @property
    def deviance_explained(self) -> float:
        """The share of the deviance of the intercept and offset that the terms remove."""
        return self._estimate.totals.deviance_explained

    @property
    def aic(self) -> float:
        """Akaike's criterion, with degrees of freedom that allow for the choice of λ."""
        return self._estimate.totals.aic

    @property
    def reml(self) -> float:
        """The REML score: the negative logarithm of the restricted likelihood."""
        return self._estimate.totals.reml

    @property
    def correlation(self) -> float:
        """The noise's assumed correlation between neighbours along a smooth's variable, or 0."""
        return self._estimate.totals.correlation

    def summary(self) -> PlainText:
        """A table of the terms with their df and p-values, and of the plain coefficients."""
        size = len(self._estimate.cov.dense)
        row = np.r_[1, -self._shifts[1:size]]
        variances = self._estimate.cov.dense.diagonal().copy()
        variances[0] = row @ self._estimate.cov.dense @ row
        return summarise(self._estimate, self._names.response, self.coef, np.sqrt(variances))

    def plot(self, ax: Any = None) -> Any:
        """Draw each term in a panel, on the link scale.

        Curves have 95% bands and marks where the data lie. Surfaces are contours, left blank far
        from the data. Factors and random effects are points.

        Parameters
        ----------
        ax : matplotlib Axes or array of Axes, optional
            One for each term, as far as they go. By default a new figure has a panel for each.

        Returns
        -------
        Axes or ndarray of Axes
            `ax` if given; else the new panels, or the only one.
        """
        return pictures.draw_terms(self._estimate, ax)

    def plot_residuals(self, ax: Any = None) -> Any:
        """Draw the deviance residuals against η and normal quantiles, and y against the fit.

        `ax` is as in `plot`, for three panels.
        """
        family, scale = self._estimate.family, self._estimate.totals.scale
        return pictures.draw_checks(family, scale, self._names.response, *self._rows_to_draw(), ax)

    def compact(self) -> "GAMFit":
        """The same fit without its rows, and so without `fitted` and `residuals`."""
        return GAMFit(self._estimate, self._names, None)

    def __repr__(self) -> str:
        totals = self._estimate.totals
        correlation = f", correlation={totals.correlation:.3g}" if totals.correlation else ""
        return (
            f"{type(self).__name__}(n={totals.rows}, family={self.family!r}, "
            f"terms={' + '.join(self.terms) or '1'!r}, df={self.df:.4g}, "
            f"deviance_explained={self.deviance_explained:.4g}{correlation})"
        )

    @property
    def _per_row(self) -> PerRow:
        if self._rows is None:
            raise ValueError("this fit is compact, and has no rows; call it on the data instead")
        return self._rows

    def _rows_to_draw(self) -> PerRow:
        return self._per_row

    @cached_property
    def _whole(self) -> Effect:
        return Effect(self._estimate, range(len(self._terms)), intercept=True)

    @cached_property
    def _shifts(self) -> Floats:
        """What was subtracted from each column for the fit."""
        centres = [block.shift for block in self._estimate.blocks]
        return np.array([*centres, 0.0])[self._estimate.layout.owner]

    def _find(self, name: Any) -> int:
        """A term's position. Its period and `by` may go unsaid, if only one term then fits."""
        wanted = parse_terms(f"`{name}`" if name in self._names.columns else name)
        terms = [block.term.identity for block in self._estimate.blocks]
        for length in 4, 3, 2:
            keys = [term.identity[:length] for term in wanted if not any(term.identity[length:])]
            found = [b for b, term in enumerate(terms) if [term[:length]] == keys]
            if len(found) == len(wanted) == 1:
                return found[0]
        raise KeyError(f"the fit has no term {name!r}; its terms are {quoted(self.terms)}")

    def _columns_of(self, X: Any) -> dict[str, Any]:
        names = self._names.columns
        if library_of(X) == "pandas" and X.ndim == 1 and set(map(str, X.index)) & set(names):
            X = {key: [value] for key, value in X.items()}  # one row of a frame
        columns = frame_columns(X, "X_new")
        by_position = names == tuple(f"x{j}" for j in range(len(names)))
        if columns is not None and (not by_position or set(columns) & set(names)):
            return columns
        used = list(dict.fromkeys(variable.name for variable in self._estimate.variables))
        if columns is None and np.ndim(X) < 2 and len(used) == 1 and label(X, used[0]) == used[0]:
            one_row = len(names) > 1 and by_position and np.size(X) == len(names)
            if not one_row:
                return {used[0]: X if np.ndim(X) else [X]}
        if columns is None and np.ndim(X) == 1 and len(names) > 1:
            X = [list(X)]
        found = list(named_columns(X, "X_new").values())
        if len(found) != len(names):
            raise ValueError(
                f"X_new has {len(found)} column(s), but the fit was made on {len(names)}; "
                "pass them all, or a table with the names of those that are used"
            )
        return dict(zip(names, found, strict=True))

    def _predict(
        self, X: Any, scale: str, offset: Any, exclude: Any
    ) -> tuple[Effect, Floats, Floats]:
        """The terms that count, the variables' matrix, and η."""
        one_of(scale, "scale", ("response", "link"))
        try:
            left_out = set(
                map(self._find, [exclude] if isinstance(exclude, str) else exclude or ())
            )
        except KeyError as error:
            raise ValueError(f"exclude: {error.args[0]}") from None
        chosen = [b for b in range(len(self._terms)) if b not in left_out]
        effect = Effect(self._estimate, chosen, intercept=True) if left_out else self._whole
        columns = self._columns_of(X)
        matrix = _read_rows(self._estimate, chosen, columns)
        return effect, matrix, effect(matrix) + self._read_offset(offset, columns, len(matrix))

    def _read_offset(self, offset: Any, columns: dict[str, Any], n: int) -> Floats | float:
        offset = self._names.offset if offset is None else offset
        if isinstance(offset, str):
            if offset not in columns:
                raise ValueError(
                    f"X_new lacks the offset's column {offset!r}; add it, or pass offset=0"
                )
            offset = columns[offset]
        if offset is None:
            return 0.0
        values = as_floats(offset, "offset").reshape(-1)
        if np.ndim(offset):
            check_lengths("X_new", n, "offset", values.size)
        _check_values(values, "offset")
        return values

    def _on_scale(self, eta: Floats, scale: str) -> Floats:
        return eta if scale == "link" else self._estimate.family.link.mean(eta)

    def _state(self) -> State:
        rows = self._rows and tuple(self._rows)
        return {"estimate": self._estimate.state(), "names": tuple(self._names), "rows": rows}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        rows = state["rows"] and PerRow(*state["rows"])
        return cls(Estimate.from_state(state["estimate"]), Names(*state["names"]), rows)
