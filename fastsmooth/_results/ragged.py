"""What a method provides for short curves on their own rows, once their smoothness is settled."""

from abc import ABC, abstractmethod
from typing import Self

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._data.sample import Sample
from fastsmooth._pickle import State
from fastsmooth._results.model import Model, gcv_of, left_out_errors
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows


class RaggedModel(ABC):
    """The members of `SourceModel` that thousands of curves need quickly, with the same meanings.

    A result of the rows is flat. For all else, a fit makes the ordinary model of each curve.
    """

    sample: Ragged
    period = 0.0
    linearised = None  # that of a robust fit is left to the ordinary models

    @abstractmethod
    def settings(self) -> State:
        """As those of an ordinary model, but with an array by curve for any that differ."""

    @classmethod
    @abstractmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        """The settings of one curve's ordinary model."""

    @classmethod
    @abstractmethod
    def restore(cls, sample: Ragged, settings: State) -> Self:
        """The model with these settings on some rows."""

    @abstractmethod
    def evaluate_runs(self, points: Runs, deriv: int) -> Floats:
        """Each curve, or a derivative, at its own points."""

    @abstractmethod
    def leverage(self) -> Floats:
        """The diagonal of each smoother matrix."""

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """All curves at the same points, of shape (x.size, m)."""
        m, order = self.sample.n_curves, argsort(x)
        values = self.evaluate_runs(Runs.repeated(take_rows(x, order), m), deriv)
        return put_rows(values.reshape(m, x.size).T, order)

    def fitted(self) -> Floats:
        """The curves at their rows."""
        return self.evaluate_runs(Runs(self.sample.x, self.sample.starts), 0)

    @cached_property
    def df(self) -> Floats:
        """The trace of each smoother matrix."""
        return self.sample.sums(self.leverage())

    def residual_df(self) -> Floats:
        """The divisor of the residual sum of squares in σ²."""
        return self.sample.n_rows - self.df

    def rss(self) -> Floats:
        """The weighted residual sum of squares."""
        return self._squares(self.sample.y - self.fitted())

    def loocv(self) -> Floats:
        """The mean squared leave-one-out error."""
        errors = left_out_errors(self.sample.y - self.fitted(), self.leverage())
        return self._squares(errors) / self.sample.total_weight

    def gcv(self) -> Floats:
        """The generalised cross-validation score."""
        return gcv_of(self.sample.n_rows, self.df, self.rss() / self.sample.total_weight)

    def alone(self, kind: type[Model], column: int) -> Model:
        """The ordinary model of one curve, on its sorted rows."""
        rows, settings = self.sample.take(np.array([column])), self.settings()
        sample = Sample(rows.x, rows.y[:, None], rows.w)
        return kind.restore(sample, self.settings_of_curve(settings, column))

    def completed(self, kind: type[Model], values: Floats, points: Runs, deriv: int) -> Floats:
        """Values at some points, where each curve with one that is not finite is found `alone`."""
        left = points.starts.searchsorted((~np.isfinite(values)).nonzero()[0], side="right") - 1
        for column in dict.fromkeys(left.tolist()):
            own = slice(points.starts[column], points.starts[column + 1])
            values[own] = self.alone(kind, column).evaluate(points.x[own], deriv)[:, 0]
        return values

    def _squares(self, errors: Floats) -> Floats:
        w = self.sample.w
        return self.sample.sums(errors**2 * w if w.size else errors**2)
