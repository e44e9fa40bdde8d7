"""What a spline provides so that it can be fitted under any loss."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, Self

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._losses.reweighting import Measured
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._select.criteria import Rule
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problems

Work = Callable[[Sample, Floats], tuple[float, Sample]]
"""From some rows and η there, to their loss and the rows of a least-squares step."""


class LinearCurve(Protocol):
    """One spline, apart from the rows. It is linear in `coef`."""

    @property
    def coef(self) -> Floats:
        """The coefficients."""

    @property
    def period(self) -> float:
        """The distance after which it repeats; 0 if it does not."""

    def with_coef(self, coef: Floats) -> Self:
        """Another spline on the same knots."""

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """The spline or a derivative, as a column."""

    def roughness(self) -> float:
        """What λ multiplies."""

    def state(self) -> State:
        """Plain values, for pickles."""


class Smoother(ABC):
    """A spline with the user's options. `by_df` says that given amounts are degrees of freedom."""

    rule: Rule
    by_df: bool
    period: float = 0.0
    needs_order = False
    """Whether its passes take the rows in order of x."""

    def for_pilot(self) -> "Smoother":
        """The same, or a cheaper one that is good enough for a start."""
        return self

    def on_some(self, rows: Source) -> "Smoother":
        """The same, for a start on some of the rows, which may span less of x."""
        return self

    def sharpened(self, measured: Any, curve: Any, lam: float) -> LinearCurve | None:
        """The exact `step` from a curve that is a coarse stand-in; None if it is none."""
        return None

    @abstractmethod
    def problems(self, rows: Source, noise: Noise | None) -> Problems:
        """The least-squares problem of some rows, with their noise if that is known."""

    @abstractmethod
    def curve_of(self, model: SourceModel, df: float) -> LinearCurve:
        """The spline of a model from one of those problems, or a coarse stand-in for it."""

    @abstractmethod
    def measure(self, rows: Source, curve: Any, work: Work | None) -> Measured:
        """One pass, at a curve. With no `work`, the step is to the least-squares fit."""

    @abstractmethod
    def step(self, measured: Any, curve: Any, lam: float) -> tuple[Floats, float]:
        """The coefficients that fit what was measured at a curve, and Σ weight·(their move)²."""
