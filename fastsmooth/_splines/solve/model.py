"""The model of regression and penalized splines."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import PerRow, Source
from fastsmooth._pickle import State
from fastsmooth._results.model import Linearised, Model, SourceModel, within_limits
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.rows import summaries_on
from fastsmooth._splines.solve.chain import Recursion
from fastsmooth._splines.solve.curves import Influence, Splines, influence_at, solve_curves
from fastsmooth._splines.solve.sandwich import sandwich_roots
from fastsmooth._splines.solve.shapes import FREE, Constraints, constrain
from fastsmooth._splines.solve.system import System, systems_of

_FEWEST_EXTRA_DF = 2
"""What a less biased fit has beyond the unpenalised degrees of freedom."""


@dataclass(frozen=True)
class Solved:
    """Curves with the system and the constraints that they came from, and what those did to df."""

    curves: Splines
    system: System
    constraints: Constraints = FREE
    shaped_influence: Influence | None = None


class SolvedModel(SourceModel):
    """What a solved spline knows without its rows, wherever those are."""

    def __init__(self, sample: Source, solved: Solved) -> None:
        self.sample, self.solved, self.curves = sample, solved, solved.curves

    @property
    def period(self) -> float:
        """The distance after which the curves repeat; 0 if they do not."""
        return self.curves.space.period

    def settings(self) -> State:
        """The space, the penalty's order (None without one), λ and the constraints."""
        solved, lams = self.solved, self.curves.lams
        lam = lams if lams.size > 1 else lams.item()
        penalty = {"order": solved.system.order, "lam": lam}
        return {"space": self.curves.space.state(), **penalty, **vars(solved.constraints)}

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        """With its own λ."""
        lam = settings["lam"]
        return {**settings, "lam": float(lam[column])} if np.ndim(lam) else settings

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """The curves or a derivative at x."""
        return self.evaluator(deriv)(x)

    def evaluator(self, deriv: int) -> Callable[[Floats], Floats]:
        """The polynomial pieces alone."""
        if limits := self.solved.constraints.limits:
            return partial(within_limits, self.curves.evaluate, limits, deriv=deriv)
        return partial(self.curves.space.mesh_for(deriv).evaluate, self.curves.derivative(deriv))

    @cached_property
    def linearised(self) -> Linearised | None:
        """For a constrained curve, the free one, whose errors are no smaller."""
        if not self.solved.constraints:
            return None
        free = solved_with(self.sample, {**self.settings(), "shapes": (), "limits": None})
        return Linearised(model_of(self.sample, free), self.solved.constraints.ranges)

    def leverage(self) -> PerRow:
        """The diagonal of the smoother matrix."""
        return self.sample.map(self.influence.leverage, width=self.df.size)

    @cached_property
    def influence(self) -> Influence:
        """The roots of the variance, which the curves themselves do not need."""
        return self.solved.shaped_influence or influence_at(self.solved.system, self.curves.lams)

    @cached_property
    def df(self) -> Floats:
        """The trace of the smoother matrix."""
        return self.influence.df

    def rss(self) -> Floats:
        """The weighted residual sum of squares."""
        return self.curves.rss


class KnotModel(SolvedModel, Model):
    """Regression or penalized splines of a sample in memory."""

    sample: Sample

    @classmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        """Fit again."""
        return cls(sample, solved_with(sample, settings))

    @property
    def breaks(self) -> Floats:
        """The knots."""
        return self.curves.space.knots

    def classical_variance(self, x: Floats, deriv: int) -> Floats:
        """The posterior variance, which without a penalty is the frequentist one."""
        return self._variance_from(self.influence.roots[0], x, deriv)

    def variance(self, x: Floats, deriv: int, noise: Floats) -> Floats:
        """The frequentist variance."""
        return self.variance_given(noise)(x, deriv)

    def variance_given(self, noise: Floats) -> Callable[[Floats, int], Floats]:
        """The rows are needed only for its roots."""
        sample, space = self.sample, self.curves.space
        weights = noise * sample.w**2 if sample.w.size else noise
        (summary,) = summaries_on(replace(sample, w=np.ascontiguousarray(weights)), [space])
        return partial(self._variance_from, sandwich_roots(self._recursion, summary.r))

    def less_biased(self) -> Model:
        """A smaller λ, or without a penalty, more knots."""
        system = self.solved.system
        if system.order is None:
            # One knot would leave a polynomial's bias much as it is.
            finer = self._with_more_knots()
            return finer._with_more_knots() if self.curves.space.knots.size < 2 else finer
        # The smoother's width goes as λ^(1/2m), and this narrows it by 40% for any m.
        lam = self.curves.lams[0] / 8 ** (max(system.order, 1) / 2)
        # A share of an infinite λ is still infinite, so leave the curve some room to bend.
        if self.df[0] < system.free + _FEWEST_EXTRA_DF:
            scan = system.scan()[:-1]
            roomy = np.count_nonzero(system.df_at(scan) >= system.free + _FEWEST_EXTRA_DF)
            lam = min(lam, scan[roomy - 1]) if roomy else lam
        curves = solve_curves(system, np.array([lam]), np.arange(1))
        assert curves is not None
        return KnotModel(self.sample, Solved(curves, system))

    def _variance_from(self, roots: Floats, x: Floats, deriv: int) -> Floats:
        mesh = self.curves.space.mesh_for(deriv)
        return mesh.sum_of_squares(mesh.derivative(roots, deriv), x)

    @cached_property
    def _recursion(self) -> Recursion:
        return self.solved.system.recursion(self.curves.lams[0])

    def _with_more_knots(self) -> "KnotModel":
        """Split each interval that has rows to spare at their weighted mean."""
        space, r = self.curves.space, self.solved.system.summary.r
        mesh, q = space.mesh, space.degree + 1
        cells, u = mesh.locate(self.sample.x)
        counts = np.bincount(cells, minlength=mesh.size)
        w = self.sample.w if self.sample.w.size else np.ones(u.size)
        totals = np.where(counts, np.bincount(cells, w, mesh.size), 1)
        means = mesh.origin + mesh.step * np.bincount(cells, w * u, mesh.size) / totals
        has_q_levels = r[:, -1, -1] > 0
        inside = (mesh.left < means) & (means < mesh.left + mesh.width)
        split = (counts >= 2 * q + 2) & has_q_levels & inside
        bent = slice(1 + space.straight[0], -1 - space.straight[1])
        added = means[bent][split[bent]]
        finer = replace(space, knots=np.sort(np.concatenate((space.knots, added))))
        (system,) = systems_of(self.sample, [finer], None)
        curves = solve_curves(system, np.zeros(1), np.arange(1))
        # Where x has no more levels than the fit has parameters, there is no bias to remove.
        return self if curves is None else KnotModel(self.sample, Solved(curves, system))


def model_of(rows: Source, solved: Solved) -> SolvedModel:
    """The model of solved curves; with standard errors, if the rows are in memory."""
    return KnotModel(rows, solved) if isinstance(rows, Sample) else SolvedModel(rows, solved)


def solved_with(rows: Source, settings: State) -> Solved:
    """The fit of some rows with a model's settings."""
    (system,) = systems_of(rows, [Space(**settings["space"])], settings["order"])
    constraints = Constraints(settings["shapes"], settings.get("limits"))
    lams, columns = np.atleast_1d(settings["lam"]), np.arange(rows.n_curves)
    ((_, solved),) = solve(system, lams, constraints, columns)
    return solved


def solve(
    system: System, lams: Floats, constraints: Constraints, columns: Ints
) -> Iterator[tuple[Ints, Solved]]:
    """The fits of some columns of a system that determines them: together, or each if shaped."""
    curves = solve_curves(system, lams, columns)
    assert curves is not None
    if not constraints:
        yield columns, Solved(curves, system)
        return
    for k, (shaped, influence) in enumerate(constrain(curves, system, constraints, columns)):
        yield columns[k : k + 1], Solved(shaped, system, constraints, influence)
