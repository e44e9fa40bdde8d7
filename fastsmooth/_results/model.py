"""What a method provides: a `Problem` to choose the smoothing, and the `Model` that results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import Sample, take_columns
from fastsmooth._data.source import Chunked, PerRow, Source
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.search import Scores, best_of, minimize

NO_SLACK = 1e-12
"""A leverage that is this close to 1 is 1."""


class SourceModel(ABC):
    """The m curves of one source of rows, fitted with a settled amount of smoothing.

    Results have one column per curve, or a single column where it holds for all. Rows follow the
    source's order. Positions are finite, C-contiguous float64 on the data's axis, in any order.
    """

    sample: Source

    @property
    def period(self) -> float:
        """The distance after which the curves repeat; 0 if they do not."""
        return 0.0

    @property
    def window_width(self) -> float:
        """The bandwidth, for a model that offers it as a cheaper guide than leverages; else 0."""
        return 0.0

    @abstractmethod
    def settings(self) -> State:
        """Plain values from which `Model.restore` makes this model again. They go into pickles."""

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        """The settings of one curve alone. Override where settings hold a value per curve."""
        return settings

    @abstractmethod
    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """The curves or a derivative at x, as a new array of shape (x.size, m)."""

    def evaluator(self, deriv: int) -> Callable[[Floats], Floats]:
        """`evaluate` as a function of x, for tasks. Override it to leave the rows behind."""
        return partial(self.evaluate, deriv=deriv)

    @abstractmethod
    def leverage(self) -> PerRow:
        """The diagonal of the smoother matrix."""

    def fitted(self) -> PerRow:
        """The curves at the rows."""
        return self.sample.map(partial(_at_rows, self.evaluator(0)), width=self.sample.n_curves)

    @cached_property
    def df(self) -> Floats:
        """The trace of the smoother matrix."""
        return self.sample.reduce(_column_sums, self.leverage())

    def residual_df(self) -> Floats:
        """The divisor of the residual sum of squares in σ²."""
        return self.sample.n_rows - self.df

    def rss(self) -> Floats:
        """The weighted residual sum of squares."""
        return self.sample.reduce(_residual_squares, self.fitted())

    def loocv(self) -> Floats:
        """The mean squared leave-one-out error, by the shortcut rᵢ/(1 − Sᵢᵢ)."""
        total = self.sample.reduce(left_out_squares, self.fitted(), self.leverage())
        return total / self.sample.total_weight

    def gcv(self) -> Floats:
        """The generalised cross-validation score."""
        return left_out(self.rss() / self.sample.total_weight, 1 - self.df / self.sample.n_rows)


class Model(SourceModel):
    """A model of rows in memory. Only such a one can be made again, or give standard errors."""

    sample: Sample

    @classmethod
    @abstractmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        """The model with these settings on a sample."""

    @abstractmethod
    def variance(self, x: Floats, deriv: int, noise: Floats) -> Floats:
        """Σᵢ lᵢ(x)² noiseᵢ, where the estimate is Σᵢ lᵢ(x) yᵢ, for a model of one curve.

        `noise` holds Var(yᵢ) for each row, and the result has the shape of x.
        """

    @abstractmethod
    def less_biased(self) -> "Model":
        """A rougher fit of this one curve, whose bias is small beside its standard error."""

    def classical_variance(self, x: Floats, deriv: int) -> Floats:
        """The textbook variance of this one curve over σ²: frequentist, unless overridden."""
        w = self.sample.w
        return self.variance(x, deriv, 1 / w if w.size else np.ones(self.sample.x.size))

    def refit(self, y: Floats) -> "Model":
        """The linear smoother of this one curve, applied to the columns of another y."""
        return self.restore(self.sample.with_y(y), self.settings())


class ChunkedModel(SourceModel):
    """A model whose curves can only be found from its rows, which are elsewhere."""

    sample: Chunked

    @abstractmethod
    def evaluate_lazily(self, x: PerRow, deriv: int) -> PerRow:
        """As `evaluate` at lazy points, cut as they are.

        They may hold NaN, and their chunks may be empty or of unknown size.
        """

    def fitted(self) -> PerRow:
        """The curves at the rows."""
        return self.evaluate_lazily(self.sample.x, 0)


def _at_rows(curves: Callable[[Floats], Floats], chunk: Sample) -> Floats:
    return curves(chunk.x)


def _column_sums(_: Sample, values: Floats) -> Floats:
    return values.sum(axis=0)


def _residual_squares(chunk: Sample, fitted: Floats) -> Floats:
    return chunk.sum_of_squares(chunk.y - fitted)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """``top / bottom``, but infinite where the bottom is not positive."""
    out = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), np.inf)
    return np.divide(top, bottom, out=out, where=bottom > 0)


def left_out(squares: Floats, slack: Floats) -> Floats:
    """Squared residuals over (1 − leverage)², which is infinite at a leverage of 1."""
    return ratio(squares, np.where(slack > NO_SLACK, slack * slack, 0))


def left_out_squares(sample: Sample, fitted: Floats, leverage: Floats) -> Floats:
    """The weighted sum of squared leave-one-out errors of some rows."""
    slack = 1 - leverage
    return sample.sum_of_squares(ratio(sample.y - fitted, np.where(slack > NO_SLACK, slack, 0)))


class Piece(NamedTuple):
    """Some columns of y, in increasing order; their model; and their paths, one a column."""

    columns: Ints
    model: SourceModel
    path: NDArray[Any] | None


class Problem(ABC):
    """A sample made ready for one method, at any amount of smoothing.

    An amount, or *value*, is what the user would pass (λ, a bandwidth, a number of knots).
    """

    batch = 1
    """How many values `score` takes for about the price of one."""

    costly = False
    """Whether even a small `score` takes far longer than a step of the search does in Python."""

    tolerance = 0.01
    """How closely the search pins the logarithm of the value; ``inf`` to scan only."""

    @abstractmethod
    def scan(self) -> Floats:
        """Positive values for the search to start from, from the roughest fit to the smoothest."""

    @abstractmethod
    def score(self, values: Floats) -> Scores:
        """The criterion and df, each (k, m), for values of shape (k, 1) or (k, m).

        The score of a value that cannot be fitted is ``inf``. A NaN value asks for nothing.
        """

    @abstractmethod
    def solve(self, values: Floats) -> Iterable[tuple[Ints, SourceModel]]:
        """Models for all the columns, given one value for all or one for each."""

    def values_for(self, given: Floats) -> Floats:
        """The values that the user's numbers stand for. Override to take `df` for λ."""
        return given

    def pieces(self, given: Floats | None) -> Iterator[Piece]:
        """Fit every curve, with the best of the given values or the best of all."""
        if given is not None and len(given) == 1:
            values, path = self.values_for(given)[0], None
        elif given is not None:
            values, path = best_of(self.score, self.values_for(given))
        else:
            values, path = minimize(
                self.score, self.scan(), self.batch, self.tolerance, self.costly
            )
        for columns, model in self.solve(values):
            yield Piece(columns, model, None if path is None else take_columns(path, columns))


def by_value(values: Floats, m: int) -> Iterator[tuple[float, Ints]]:
    """Each distinct value among those of m curves, with the columns that have it."""
    for value in dict.fromkeys(values.tolist()):
        yield value, np.flatnonzero(np.broadcast_to(values, m) == value)
