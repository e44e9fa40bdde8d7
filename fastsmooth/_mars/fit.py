"""The result of `mars`."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.tables import Schema, Table
from fastsmooth._losses.families import Family, read_family
from fastsmooth._mars import pictures
from fastsmooth._mars.equation import MARSTerm, describe, equation
from fastsmooth._mars.model import Contents
from fastsmooth._mars.terms import Evaluator, differentiate
from fastsmooth._pickle import State, Stored
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.options import one_of
from fastsmooth._runtime.threads import run_ranges


class MARSFit(Stored, kind="mars"):
    """A fitted MARS model, as `mars` returns it. Call it to predict; print it to see its equation.

    With a `y` of shape (n, m), predictions, `coef`, `fitted`, `residuals` and `gradient` gain a
    last axis of m. `gcv`, `r2`, `path` and `importance` add up the responses' errors.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.arange(101.0)
    >>> fit = fs.mars(x, 2 * np.maximum(x - 40, 0), min_span=1)
    >>> fit([10, 50]).round(6) + 0
    array([ 0., 20.])
    >>> fit.terms[1]
    (Factor(column=0, name='x0', kind='right', knot=40.0),)
    """

    # `fit_with_rows` sets these. The copy that Dask's workers predict with has no rows.
    _fitted: Floats = frozen(np.empty((0, 1)))
    _residuals: Floats = _fitted

    def __init__(self, schema: Schema, contents: Contents) -> None:
        self._schema, self._contents = schema, contents
        for value in vars(contents).values():
            if isinstance(value, np.ndarray):
                frozen(value)
        self._terms = [contents.added[int(k)] for k in sorted(contents.path[: contents.size, 0])]

    def __call__(self, X_new: Any, scale: str = "response") -> Floats:
        """Predict, with NaN for a row that misses a value that the model uses.

        Parameters
        ----------
        X_new : array_like or data frame of shape (k, p)
            If the fit was made from a frame, a frame is matched by column name. It needs only
            the columns that the model uses. A category that the fit never saw has none of the
            known ones' indicators.
        scale : {"response", "link"}
            The mean of y; or with a `family`, its log odds or logarithm.

        Returns
        -------
        ndarray of shape (k,) or (k, m)
        """
        one_of(scale, "scale", ("response", "link"))
        values = self._shaped(predict(self, self._read(X_new, "X_new"), scale))
        return values[0] if np.isscalar(X_new) or getattr(X_new, "shape", None) == () else values

    def basis(self, X: Any) -> Floats:
        """The terms at the rows of X, as columns.

        ``fit(X, "link")`` is ``fit.basis(X) @ fit.coef``, held within `limits`.
        """
        return self._evaluate(self._read(X), np.eye(len(self._terms)))

    def gradient(self, X: Any) -> Floats:
        """The derivatives by each column at the rows of X, of shape (k, p) or (k, p, m).

        At a knot this is the derivative from the right. It is 0 for a categorical column, and per
        second for times.
        """
        table, coef = self._read(X), self._contents.coef
        refuse_oversize((*table.shape, coef.shape[1]), "pass fewer rows at a time")
        values, (low, high) = self._evaluate(table, coef), self._contents.limits
        out = np.zeros((*table.shape, coef.shape[1]))

        def fill(start: int, stop: int) -> None:
            columns = table.block(start, stop).T.copy()
            sums = np.zeros((*out.shape[1:], stop - start))
            for term, factor in zip(self._terms, coef, strict=True):
                for column, slope in differentiate(term, columns).items():
                    sums[column] += factor[:, None] * slope
            out[start:stop] = sums.transpose(2, 0, 1)

        run_ranges(fill, len(out), table.block_rows)
        slope = self._family.link.slope(values) * ((low <= values) & (values <= high))
        out *= np.where(np.isnan(values), np.nan, slope)[:, None]
        return self._shaped(out)

    @cached_property
    def terms(self) -> tuple[MARSTerm, ...]:
        """The terms, intercept first. Each is a tuple of ``(column, name, kind, knot)`` factors."""
        return tuple(describe(term, self._schema) for term in self._terms)

    @cached_property
    def forward_terms(self) -> tuple[MARSTerm, ...]:
        """The terms before pruning, in the order in which they were added."""
        return tuple(describe(term, self._schema) for term in self._contents.added)

    @property
    def coef(self) -> Floats:
        """The coefficient of each term: by least squares, or with a `family` by likelihood."""
        return self._shaped(self._contents.coef)

    @property
    def family(self) -> str:
        """The distribution of y. Unless it is "gaussian", read the deviance for Σ wᵢrᵢ²."""
        return self._contents.family

    @property
    def limits(self) -> Floats:
        """The least and the greatest prediction; infinite with ``cautious=False``.

        They lie beyond the range of y and `fitted` by 10% of it over √(1 − R²), or by 3% with
        interactions. Without those, they also leave room for any one column to go beyond its data
        by the width of its middle 80%. With a `family`, all this is on the link's scale.
        """
        return self._shaped(self._contents.limits)

    @property
    def fitted(self) -> Floats:
        """The prediction at each input row."""
        return self._shaped(self._fitted)

    @property
    def residuals(self) -> Floats:
        """``y - fitted``."""
        return self._shaped(self._residuals)

    @property
    def gcv(self) -> float:
        """(Σ wᵢrᵢ² / Σ wᵢ) / (1 − C/n)², where C = M + penalty·(M − 1)/2 for M terms."""
        return float(self.path["gcv"][self._contents.size - 1])

    @property
    def r2(self) -> float:
        """The share of y's weighted variance that the fit explains; 1 for a constant y."""
        return float(self.path["r2"][self._contents.size - 1])

    @cached_property
    def path(self) -> NDArray[Any]:
        """The pruning path: a structured array of ``n_terms``, ``term``, ``rss``, ``gcv``, ``r2``.

        Row k is the model of k + 1 terms. Its ``term``, a position in `forward_terms`, is the one
        that pruning deleted from it.
        """
        rows = self._contents.path
        layout = [("n_terms", int), ("term", int), ("rss", float), ("gcv", float), ("r2", float)]
        return frozen(np.array([(k + 1, *row) for k, row in enumerate(rows.tolist())], layout))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns of X; x0, x1, ... for an array."""
        return self._schema.labels

    @cached_property
    def importance(self) -> Floats:
        """For each column, the rise in RSS on refitting without its terms; they add up to 1."""
        loss = self._contents.loss
        return frozen(loss / (loss.sum() or 1))

    def plot(self, ax: Any = None) -> Any:
        """Draw the effect of each variable in the model, the most important first.

        An effect is the prediction along one column, averaged over the others.

        Parameters
        ----------
        ax : matplotlib Axes or array of Axes, optional
            One for each variable, as far as they go. A single Axes shows the leading variables
            together, each against its own percentiles.
            By default a new figure has a panel for each.

        Returns
        -------
        Axes or ndarray of Axes
            `ax` if given; else the new panels, or the only one.
        """
        contents = self._contents
        model = pictures.Effects(self._terms, contents.coef, contents.quantiles, self._schema)
        return pictures.plot_effects(model, self._ranking or [0], self._titles, ax)

    def plot_importance(self, ax: Any = None) -> Any:
        """Draw `importance` as bars, for the variables in the model. Takes and returns an Axes."""
        names = [self.columns[j] for j in self._ranking]
        return pictures.plot_importance(names, self.importance[self._ranking], ax)

    def __repr__(self) -> str:
        family = "" if self._family.is_least_squares else f"family={self.family!r}, "
        return (
            f"{type(self).__name__}(n={self._contents.rows_used}, {family}"
            f"terms={len(self._terms)}, variables={len(self._ranking)} of {self._schema.width}, "
            f"gcv={self.gcv:.4g}, r2={self.r2:.4g})"
        )

    def __str__(self) -> str:
        contents = self._contents
        models = zip(self._titles, contents.coef.T, strict=True)
        about = contents.quantiles, self._schema
        return "\n".join(equation(y, self._terms, coef, *about) for y, coef in models)

    @cached_property
    def _evaluate(self) -> Evaluator:
        return Evaluator(self._terms)

    @cached_property
    def _ranking(self) -> list[int]:
        """The columns in the model, the most important first."""
        used = {column for term in self._terms for column, _, _ in term}
        return sorted(used, key=lambda j: (-self.importance[j], j))

    @cached_property
    def _family(self) -> Family:
        return read_family(self.family)

    @property
    def _titles(self) -> tuple[str, ...]:
        """What the terms add up to, for each response."""
        names, link = self._contents.responses, self._family.link_name
        return names if link == "identity" else (f"{link}({names[0]})",)

    def _read(self, X: Any, name: str = "X") -> Table:
        return self._schema.read(X, name, used=sorted(self._ranking))

    def _shaped(self, values: Floats) -> Floats:
        return values if self._contents.many else values[..., 0]

    def _state(self) -> State:
        rows = {"fitted": self._fitted, "residuals": self._residuals}
        return vars(self._contents) | rows | {"schema": self._schema.state()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        contents = Contents(*(state[field.name] for field in fields(Contents)))
        fit = cls(Schema.from_state(state["schema"]), contents)
        fit._fitted, fit._residuals = frozen(state["fitted"]), frozen(state["residuals"])
        return fit


def predict(fit: MARSFit, table: Table, scale: str = "response") -> Floats:
    """The predictions (n, m) for rows that have been read."""
    values, limits = fit._evaluate(table, fit._contents.coef), fit._contents.limits
    if np.isfinite(limits).any():
        np.clip(values, *limits, out=values)
    return fit._family.link.mean(values) if scale == "response" else values


def fit_with_rows(table: Table, y: Floats, contents: Contents) -> MARSFit:
    """A fit, with its values at the rows that it was made from."""
    fit = MARSFit(table.schema, contents)
    fit._fitted = frozen(predict(fit, table))
    fit._residuals = frozen(y - fit._fitted)
    return fit
