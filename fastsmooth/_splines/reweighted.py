"""The penalized spline under other losses than squared error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._losses.curve_loss import CurveLoss
from fastsmooth._losses.deviance import Deviance
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._reweighted.model import ReweightedModel
from fastsmooth._reweighted.smoother import Smoother, Work
from fastsmooth._runtime.compile import Floats
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import Problems
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.penalized import PenaltyOptions
from fastsmooth._splines.reduce.summary import Summary, summarise
from fastsmooth._splines.solve.curves import Splines
from fastsmooth._splines.solve.model import KnotModel, SolvedModel, model_of, solve, solved_with
from fastsmooth._splines.solve.shapes import Constraints
from fastsmooth._splines.solve.system import System

_PILOT_INTERVALS = 32
_ONLY_CURVE = np.zeros(1, np.int64)


@dataclass(frozen=True)
class PiecesCurve:
    """A `Curve` whose coefficients are its polynomial pieces, with its penalty's order."""

    space: Space
    order: int
    coef: Floats

    @property
    def period(self) -> float:
        """The distance after which it repeats; 0 if it does not."""
        return self.space.period

    def with_coef(self, coef: Floats) -> Self:
        """Another spline on the same knots."""
        return replace(self, coef=coef)

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """The spline or a derivative, as a column."""
        return self.space.mesh_for(deriv).evaluate(self.space.mesh.derivative(self.coef, deriv), x)

    def roughness(self) -> float:
        """∫(f⁽ᵐ⁾)²."""
        return float(np.square(penalty_rows(self.coef, self.space.mesh.width, self.order)).sum())

    def state(self) -> State:
        """Plain values, for pickles."""
        return {"space": self.space.state(), "order": self.order, "coef": self.coef}


class ReweightedKnotModel(ReweightedModel):
    """A penalized spline under another loss."""

    linear_type = KnotModel

    @staticmethod
    def _curve_from(state: State) -> PiecesCurve:
        return PiecesCurve(Space(**state["space"]), state["order"], state["coef"])

    def _linear_on(self, rows: Source) -> SourceModel:
        return model_of(rows, solved_with(rows, self.found.settings))

    @property
    def curves(self) -> Splines:
        """As `SolvedModel.curves`, on the scale of the link."""
        curve, unknown = cast(PiecesCurve, self.found.curve), np.full(1, np.nan)
        return Splines(curve.space, np.array([self.found.lam]), curve.coef, np.zeros(1), unknown)


class _MeasuredSummary(NamedTuple):
    deviance: float
    summary: Summary


class Penalized(Smoother):
    """`prepare` makes the least-squares problems, on the user's knots or on their own."""

    def __init__(
        self,
        options: PenaltyOptions,
        prepare: Callable[[Source, Noise | None, PenaltyOptions], Problems],
    ) -> None:
        self.rule, self.by_df, self.period = options.rule, options.by_df, options.knots.period
        self._options, self._prepare = options, prepare

    def for_pilot(self) -> "Penalized":
        return Penalized(replace(self._options, most_intervals=_PILOT_INTERVALS), self._prepare)

    def on_some(self, rows: Source) -> "Penalized":
        placing = self._options.knots
        if placing.knots is None or placing.period:
            return self
        # Knots on a bound are dropped.
        within = replace(placing, knots=placing.knots.clip(*placing.limits(rows)))
        return Penalized(replace(self._options, knots=within), self._prepare)

    def problems(self, rows: Source, noise: Noise | None) -> Problems:
        return self._prepare(rows, noise, self._options)

    def curve_of(self, model: SourceModel, df: float) -> PiecesCurve:
        solved = cast(SolvedModel, model).solved
        assert solved.system.order is not None
        return PiecesCurve(solved.curves.space, solved.system.order, solved.curves.derivative(0))

    def measure(self, rows: Source, curve: PiecesCurve, work: Work | None) -> _MeasuredSummary:
        return rows.reduce(partial(_measure, curve, work), in_cache=True)

    def step(
        self, measured: _MeasuredSummary, curve: PiecesCurve, lam: float
    ) -> tuple[Floats, float]:
        system = System(curve.space, curve.order, measured.summary)
        ((_, solved),) = solve(system, np.array([lam]), self._options.constraints, _ONLY_CURVE)
        coef = solved.curves.derivative(0)
        return coef, float(np.square(measured.summary.r @ (coef - curve.coef)).sum())


def on_the_link(constraints: Constraints, loss: CurveLoss) -> Constraints:
    """The constraints on η that keep a family's mean within limits. It is never negative."""
    if not isinstance(loss, Deviance):
        return constraints
    shapes = tuple(name for name in constraints.shapes if name != "nonnegative")
    least, most = loss.family.support
    low, high = np.clip(constraints.limits or (least, most), least, most).tolist()
    if not low < high:
        raise ValueError(
            f"limits leave no room for family={loss.family.name!r}, whose mean is from {least:g} "
            f"to {most:g}; got {constraints.limits}"
        )
    with np.errstate(divide="ignore"):
        ends = loss.link.predictor(np.array([low, high]))
    return Constraints(shapes, None if np.isinf(ends).all() else (float(ends[0]), float(ends[1])))


def _measure(curve: PiecesCurve, work: Work | None, chunk: Sample) -> _MeasuredSummary:
    deviance, rows = work(chunk, curve.evaluate(chunk.x, 0)[:, 0]) if work else (0.0, chunk)
    return _MeasuredSummary(deviance, summarise(curve.space.mesh, curve.space.degree + 1, rows))
