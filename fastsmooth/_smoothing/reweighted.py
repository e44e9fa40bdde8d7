"""The smoothing spline under other losses than squared error."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self, cast

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._reweighted.model import ReweightedModel
from fastsmooth._reweighted.smoother import Smoother, Work
from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, Out2, reduction
from fastsmooth._select.criteria import Rule
from fastsmooth._select.noise import Noise
from fastsmooth._smoothing.choose.problem import SampleProblem
from fastsmooth._smoothing.reduce.knots import Knots
from fastsmooth._smoothing.solve.cubic import Cubic
from fastsmooth._smoothing.solve.model import SmoothingModel

_FEWEST_RUNS = 1 << 12
_RUNS_PER_DF = 64
_RUNS_PER_BANDWIDTH = 24
"""The same, since a degree of freedom spans nearly three bandwidths."""
_SHORTEST_RUN = 8


@dataclass(frozen=True)
class KnotsCurve:
    """A `Curve` whose coefficients are f, f′ and f″ at the knots `x`, each as a column.

    A stand-in has a knot for each run of the sorted rows, and says where each of those `starts`.
    """

    x: Floats
    coef: Floats
    starts: Ints | None = None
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


class _MeasuredRows(NamedTuple):
    deviance: float
    rows: Sample


@dataclass(frozen=True)
class Smoothing(Smoother):
    """On rows in memory."""

    rule: Rule
    by_df: bool
    solver: str

    needs_order = True

    def problems(self, rows: Source, noise: Noise | None) -> SampleProblem:
        return SampleProblem(cast(Sample, rows), self.rule, self.solver, self.by_df, noise)

    def curve_of(self, model: SourceModel, df: float) -> KnotsCurve:
        """Of many knots, the spline of runs of neighbouring rows, which takes no time to solve."""
        model = cast(SmoothingModel, model)
        x, runs = model.sample.x, max(int(_RUNS_PER_DF * df), _FEWEST_RUNS)
        if x.size < _SHORTEST_RUN * runs or model.knots.x.size < _SHORTEST_RUN * runs:
            return _curve(model)
        starts = _run_starts(model.sample, model.lam[0])
        means = _run_means(model.sample, starts)
        return replace(self._solved(Knots(means), model.lam[0]), starts=starts)

    def measure(self, rows: Source, curve: KnotsCurve, work: Work | None) -> _MeasuredRows:
        rows = cast(Sample, rows)
        if work is None:
            return _MeasuredRows(0.0, rows)
        z, w = np.empty(rows.y.shape), np.empty(rows.n_rows)
        known = [curve.coef[0]] if curve.x.size == rows.n_rows else []

        def task(chunk: Sample, own_z: Floats, own_w: Floats, *eta: Floats) -> float:
            deviance, found = work(chunk, (eta[0] if eta else curve.evaluate(chunk.x, 0))[:, 0])
            own_z[:], own_w[:] = found.y, found.w if found.w.size else 1
            return deviance

        return _MeasuredRows(rows.reduce(task, z, w, *known, in_cache=True), Sample(rows.x, z, w))

    def step(self, measured: _MeasuredRows, curve: KnotsCurve, lam: float) -> tuple[Floats, float]:
        rows = measured.rows
        if curve.starts is not None:
            # New weights move each run's mean x, from which the slope leads back to its knot.
            means = _run_means(rows, curve.starts)
            rows = Sample(curve.x, means.y + curve.coef[1] * (curve.x - means.x)[:, None], means.w)
        knots = Knots(rows)
        coef = self._solved(knots, lam).coef
        move = coef[0, :, 0] - curve.coef[0, :, 0]
        return coef, float(knots.weights * move @ move) * knots.units.weight

    def sharpened(
        self, measured: _MeasuredRows, curve: KnotsCurve, lam: float
    ) -> KnotsCurve | None:
        return None if curve.starts is None else self._solved(Knots(measured.rows), lam)

    def _solved(self, knots: Knots, lam: float) -> KnotsCurve:
        return _curve(SmoothingModel(knots, np.array([lam]), self.solver))


def _curve(model: SmoothingModel) -> KnotsCurve:
    cubic = model.cubic
    return KnotsCurve(cubic.x, np.array([cubic.value, cubic.slope, cubic.curvature]))


def _run_starts(rows: Sample, lam: float) -> Ints:
    """Runs of sorted rows that are narrow beside the spline's bandwidth, (λ/density)^(1/4)."""
    x, size = rows.x, _SHORTEST_RUN
    places = np.append(np.arange(0, x.size - 1, size), x.size - 1)
    spans, weight = np.diff(x[places]), size * rows.total_weight / x.size
    bandwidths = spans**0.75 * (weight / max(lam, 1e-300)) ** 0.25
    counts = np.clip(_RUNS_PER_BANDWIDTH * bandwidths, _FEWEST_RUNS / spans.size, size)
    passed = np.append(0, counts.cumsum())
    firsts = np.interp(np.arange(0, passed[-1] + 1), passed, places)
    return np.unique(np.searchsorted(x, x[np.rint(firsts).astype(np.int64)]))


def _run_means(rows: Sample, starts: Ints) -> Sample:
    means = np.empty((3, starts.size))
    _average_runs(rows.x, rows.y[:, 0], rows.w, np.append(starts, rows.n_rows), means)
    return Sample(means[0], means[1][:, None], means[2])


@reduction
def _average_runs(x: In, y: In, w: In, starts: IntsIn, means: Out2) -> None:
    """Each run's mean x, mean y and total weight."""
    for k in range(starts.size - 1):
        first, stop = starts[k], starts[k + 1]
        total = across = up = 0.0
        for i in range(np.uint64(first), np.uint64(stop)):
            weight = w[i] if w.size else 1.0
            total += weight
            across += weight * (x[i] - x[first])
            up += weight * y[i]
        means[0, k] = min(x[first] + across / total, x[stop - 1])
        means[1, k], means[2, k] = up / total, total
