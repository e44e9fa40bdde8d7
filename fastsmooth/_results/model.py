"""What a method provides once its smoothness is settled."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked, PerRow, Source
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.criteria import NO_SLACK, Sums, gcv, ratio


class NoiseLaw(NamedTuple):
    """How σ² varies, given x and the weight, up to a factor; and the `least` of that factor.

    `overall` is the one σ² of the classical formulas.
    """

    shape: Callable[[Floats, Floats], Floats]
    least: float
    overall: float


class Linearised(NamedTuple):
    """The least-squares `model` whose errors are those of one curve that is not linear in y.

    `ranges` holds the limits of the curve, and of its derivatives by their order. The curve is the
    inverse `link` of the model's. `predicts` says that new rows scatter about it as the model's do.
    """

    model: "SourceModel"
    ranges: dict[int, tuple[float, float]]
    link: str | None = None
    law: NoiseLaw | None = None
    predicts: bool = True
    in_memory: "type[Model] | None" = None
    """The type of the model in memory, if the fit's is another."""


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

    @property
    def linearised(self) -> Linearised | None:
        """Where the errors come from, if the curve is not linear in y."""
        return None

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

    def predictor(self, x: Floats, deriv: int) -> Floats:
        """As `evaluate`, but on the scale of the link, if there is one."""
        return self.evaluate(x, deriv)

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
        return gcv_of(self.sample.n_rows, self.df, self.rss() / self.sample.total_weight)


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

    @property
    def breaks(self) -> Floats:
        """Where the curves' polynomial pieces meet; empty if they have none."""
        return np.empty(0)

    def variance_given(self, noise: Floats) -> Callable[[Floats, int], Floats]:
        """`variance` as a function of x and deriv. Override it to pass over the rows only once."""
        return partial(self.variance, noise=noise)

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


def within_limits(
    curves: Callable[[Floats, int], Floats], limits: tuple[float, float], x: Floats, deriv: int
) -> Floats:
    """Curves that level off at their limits, as the continuations beyond the data have to."""
    values = curves(x, 0)
    clipped = np.clip(values, *limits)
    if not deriv:
        return clipped
    beyond = np.abs(values - clipped) > 1e-12 * np.abs(clipped)
    return np.where(beyond, 0.0, curves(x, deriv))


def _at_rows(curves: Callable[[Floats], Floats], chunk: Sample) -> Floats:
    return curves(chunk.x)


def _column_sums(_: Sample, values: Floats) -> Floats:
    return values.sum(axis=0)


def _residual_squares(chunk: Sample, fitted: Floats) -> Floats:
    return chunk.sum_of_squares(chunk.y - fitted)


def left_out_squares(sample: Sample, fitted: Floats, leverage: Floats) -> Floats:
    """The weighted sum of squared leave-one-out errors of some rows."""
    return sample.sum_of_squares(left_out_errors(sample.y - fitted, leverage))


def left_out_errors(residuals: Floats, leverage: Floats) -> Floats:
    """The leave-one-out errors; infinite where a row alone sets its fitted value."""
    slack = 1 - leverage
    return ratio(residuals, np.where(slack > NO_SLACK, slack, 0))


def gcv_of(n: int | Ints, df: Floats, mean_square: Floats) -> Floats:
    """The generalised cross-validation score of fits to n rows."""
    return gcv(Sums(df, np.where(n - df > NO_SLACK * n, n - df, 0), mean_square))
