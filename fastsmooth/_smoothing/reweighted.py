"""The smoothing spline under other losses than squared error."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from fastsmooth._data.sample import Sample, sort_sample
from fastsmooth._data.source import Source
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._reweighted.model import ReweightedModel
from fastsmooth._reweighted.smoother import Smoother, Work
from fastsmooth._runtime.compile import Floats
from fastsmooth._select.criteria import Rule
from fastsmooth._select.noise import Noise
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.reduce.knots import Knots
from fastsmooth._smoothing.solve.cubic import Cubic
from fastsmooth._smoothing.solve.model import SmoothingModel


@dataclass(frozen=True)
class KnotsCurve:
    """A `Curve` whose coefficients are f, f′ and f″ at the knots `x`, each as a column."""

    x: Floats
    coef: Floats
    period: float = 0.0

    def with_coef(self, coef: Floats) -> Self:
        """Another spline on the same knots."""
        return replace(self, coef=coef)

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """The spline or a derivative, as a column."""
        return Cubic(self.x, *self.coef).evaluate(x, deriv)

    def roughness(self) -> float:
        """∫f″², where f″ is straight between the knots."""
        left, right = self.coef[2, :-1, 0], self.coef[2, 1:, 0]
        return float(np.diff(self.x) @ (left * (left + right) + right * right)) / 3

    def state(self) -> State:
        """Plain values, for pickles."""
        return {"x": self.x, "coef": self.coef}


class ReweightedSmoothingModel(ReweightedModel):
    """A smoothing spline under another loss."""

    linear_type = SmoothingModel

    @staticmethod
    def _curve_from(state: State) -> KnotsCurve:
        return KnotsCurve(**state)

    def _linear_on(self, rows: Source) -> SmoothingModel:
        return SmoothingModel.restore(cast(Sample, rows), self.found.settings | {"solver": "auto"})

    @property
    def knots(self) -> Knots:
        """As `SmoothingModel.knots`."""
        return Knots(cast(Sample, self.sample))

    @property
    def cubic(self) -> Cubic:
        """As `SmoothingModel.cubic`, on the scale of the link."""
        curve = cast(KnotsCurve, self.found.curve)
        return Cubic(curve.x, *curve.coef)


class _Measured(NamedTuple):
    deviance: float
    rows: Sample
    eta: Floats


@dataclass(frozen=True)
class Smoothing(Smoother):
    """On rows in memory."""

    rule: Rule
    by_df: bool
    solver: str

    def arranged(self, rows: Source) -> Sample:
        return sort_sample(cast(Sample, rows)).sample

    def problems(self, rows: Source, noise: Noise | None) -> SampleProblem:
        return SampleProblem(cast(Sample, rows), self.rule, self.solver, self.by_df, noise)

    def curve_of(self, model: SourceModel) -> KnotsCurve:
        cubic = cast(SmoothingModel, model).cubic
        return KnotsCurve(cubic.x, np.array([cubic.value, cubic.slope, cubic.curvature]))

    def measure(self, rows: Source, curve: KnotsCurve, work: Work) -> _Measured:
        rows = cast(Sample, rows)
        has_ties = curve.x.size < rows.n_rows
        eta = (curve.evaluate(rows.x, 0) if has_ties else curve.coef[0])[:, 0]
        z, w = np.empty(rows.y.shape), np.empty(eta.size)

        def task(chunk: Sample, own_eta: Floats, own_z: Floats, own_w: Floats) -> float:
            deviance, found = work(chunk, own_eta)
            own_z[:], own_w[:] = found.y, found.w if found.w.size else 1
            return deviance

        return _Measured(rows.reduce(task, eta, z, w, in_cache=True), Sample(rows.x, z, w), eta)

    def step(self, measured: _Measured, curve: KnotsCurve, lam: float) -> tuple[Floats, float]:
        knots = Knots(measured.rows)
        coef = self.curve_of(SmoothingModel(knots, np.array([lam]), self.solver)).coef
        move = coef[0, :, 0] - curve.coef[0, :, 0]
        return coef, float(knots.weights * move @ move) * knots.units.weight
