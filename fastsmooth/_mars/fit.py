"""The result of `mars`."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.tables import Schema, Table
from fastsmooth._mars import pictures
from fastsmooth._mars.terms import Evaluator, PlainTerm, Term, describe, differentiate, equation
from fastsmooth._pickle import State, Stored
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.threads import run_ranges


@dataclass(frozen=True)
class Contents:
    """All that a fit holds, as plain data. Arrays have a last axis for the m responses.

    `added` lists the forward pass's terms, and `path` has a row ``(term, rss, gcv, r2)`` for each:
    the model of k terms is made of those that its first k rows name. The model has `size` terms.
    `quantiles` describe the columns, for pictures. `loss` is each column's unscaled importance.
    """

    added: list[PlainTerm]
    path: Floats
    size: int
    coef: Floats
    loss: Floats
    fitted: Floats
    residuals: Floats
    quantiles: Floats
    responses: tuple[str, ...]
    many: bool
    rows_used: int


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

    def __init__(self, schema: Schema, contents: Contents) -> None:
        self._schema, self._contents = schema, contents
        for value in vars(contents).values():
            if isinstance(value, np.ndarray):
                frozen(value)
        self._terms = [contents.added[int(k)] for k in sorted(contents.path[: contents.size, 0])]

    def __call__(self, X_new: Any) -> Floats:
        """Predict, with NaN for a row that misses a value that the model uses.

        Parameters
        ----------
        X_new : array_like or data frame of shape (k, p)
            If the fit was made from a frame, a frame is matched by column name. It needs only
            the columns that the model uses.

        Returns
        -------
        ndarray of shape (k,) or (k, m)
        """
        table = self._read(X_new, "X_new")
        values = self._shaped(self._evaluate(table, self._contents.coef))
        return values[0] if np.isscalar(X_new) or getattr(X_new, "shape", None) == () else values

    def basis(self, X: Any) -> Floats:
        """The terms at the rows of X, as columns: ``fit(X)`` is ``fit.basis(X) @ fit.coef``."""
        return self._evaluate(self._read(X), np.eye(len(self._terms)))

    def gradient(self, X: Any) -> Floats:
        """The derivatives by each column at the rows of X, of shape (k, p) or (k, p, m).

        At a knot this is the derivative from the right. It is 0 for a categorical column, and per
        second for times.
        """
        table, coef = self._read(X), self._contents.coef
        refuse_oversize((*table.shape, coef.shape[1]), "pass fewer rows at a time")
        missing = np.isnan(self._evaluate(table, coef[:, :1])[:, 0])
        out = np.zeros((*table.shape, coef.shape[1]))

        def fill(start: int, stop: int) -> None:
            columns = table.block(start, stop).T.copy()
            sums = np.zeros((*out.shape[1:], stop - start))
            for term, factor in zip(self._terms, coef, strict=True):
                for column, slope in differentiate(term, columns).items():
                    sums[column] += factor[:, None] * slope
            out[start:stop] = sums.transpose(2, 0, 1)

        run_ranges(fill, len(out), table.block_rows)
        out[missing] = np.nan
        return self._shaped(out)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The terms, intercept first. Each is a tuple of ``(column, name, kind, knot)`` factors."""
        return tuple(describe(term, self._schema) for term in self._terms)

    @cached_property
    def forward_terms(self) -> tuple[Term, ...]:
        """The terms before pruning, in the order in which they were added."""
        return tuple(describe(term, self._schema) for term in self._contents.added)

    @property
    def coef(self) -> Floats:
        """The least-squares coefficient of each term."""
        return self._shaped(self._contents.coef)

    @property
    def fitted(self) -> Floats:
        """The prediction at each input row."""
        return self._shaped(self._contents.fitted)

    @property
    def residuals(self) -> Floats:
        """``y - fitted``."""
        return self._shaped(self._contents.residuals)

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
        model = pictures.Equation(self._terms, contents.coef, contents.quantiles, self._schema)
        return pictures.plot_effects(model, self._ranking or [0], contents.responses, ax)

    def plot_importance(self, ax: Any = None) -> Any:
        """Draw `importance` as bars, for the variables in the model. Takes and returns an Axes."""
        names = [self.columns[j] for j in self._ranking]
        return pictures.plot_importance(names, self.importance[self._ranking], ax)

    def __repr__(self) -> str:
        return (
            f"MARSFit(n={self._contents.rows_used}, terms={len(self._terms)}, "
            f"variables={len(self._ranking)} of {self._schema.width}, "
            f"gcv={self.gcv:.4g}, r2={self.r2:.4g})"
        )

    def __str__(self) -> str:
        contents = self._contents
        models = zip(contents.responses, contents.coef.T, strict=True)
        return "\n".join(equation(y, self.terms, coef, contents.quantiles) for y, coef in models)

    @cached_property
    def _evaluate(self) -> Evaluator:
        return Evaluator(self._terms)

    @cached_property
    def _ranking(self) -> list[int]:
        """The columns in the model, the most important first."""
        used = {column for term in self._terms for column, _, _ in term}
        return sorted(used, key=lambda j: (-self.importance[j], j))

    def _read(self, X: Any, name: str = "X") -> Table:
        return self._schema.read(X, name, used=sorted(self._ranking))

    def _shaped(self, values: Floats) -> Floats:
        return values if self._contents.many else values[..., 0]

    def _state(self) -> State:
        return vars(self._contents) | {"schema": self._schema.state()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        state = {"rows_used": len(state["fitted"])} | state  # which release 0.1 did not store
        contents = Contents(*(state[field.name] for field in fields(Contents)))
        return cls(Schema.from_state(state["schema"]), contents)
