"""The fit of one set of blocks: the reweighting loop, with λ chosen anew at each step.

Each step minimises the REML score of the deviance's parabola. Where the rows hold little
information, a second pass gives the slope of log|H|, and the steps then settle at the minimum of
Laplace's form of the score.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.choose.reml import Criterion, Range, minimise
from fastsmooth._gam.choose.separation import Ridge
from fastsmooth._gam.reduce.design import BlockDesign
from fastsmooth._gam.reduce.passes import (
    Predictor,
    WorkingSums,
    determinant_slope,
    parameter_criteria,
    working_sums,
)
from fastsmooth._gam.solve.layout import Layout
from fastsmooth._gam.solve.system import Parabola, constrain
from fastsmooth._losses.asymmetric import RoundedCheck
from fastsmooth._losses.families import Family
from fastsmooth._losses.parameters import improved, neighbours
from fastsmooth._losses.reweighting import Proposal, Reach, reweight
from fastsmooth._runtime.compile import Floats

_AMPLE_INFORMATION = 100
"""From this much Σ weight for each coefficient, the slope of log|H| no longer moves λ."""
_TOLERANCE = 1e-6
"""With ample rows, the last step lowers the deviance by less than this for each of them."""
_PILOT_TOLERANCE = 1e-3
_SETTLED = 1e-6
"""λ has settled when a step lowers the score by less."""
_BARELY_MOVING = 1e-2
"""Along a nearly level ridge that would take hundreds of steps, so from the tenth the limit rises
to this."""


class Start(NamedTuple):
    """A family, a predictor near its fit, and each λ that is known already, or else NaN."""

    family: Family
    predictor: Predictor
    lams: Floats


class Fitter:
    """Fits when it is made. `point` then holds the λ, and `coef` the model's coefficients.

    `level` is the intercept alone, and `pilot` a fit to some of the rows to start from. Unless
    `exact`, ample rows get by without the slope of log|H|, and with a looser tolerance.
    """

    def __init__(
        self,
        source: Source,
        blocks: Sequence[Block],
        level: Predictor,
        family: Family,
        *,
        select: bool,
        exact: bool,
        is_pilot: bool = False,
        pilot: "Fitter | Start | None" = None,
    ) -> None:
        self._source, self._level, self.n_rows = source, level, source.n_rows
        self.family: Family = pilot.family if pilot else family
        about = pilot.predictor if pilot else None if family.is_least_squares else "data"
        sums = source.reduce(partial(working_sums, self.family, level, about))
        self.level_deviance = sums.deviance
        self.layout = self._lay_out(blocks, sums, select)
        known = self.layout.given
        if isinstance(pilot, Start):
            known = np.where(np.isnan(known), pilot.lams, known)
        self.free = np.isnan(known)
        self.coef = np.zeros(self.layout.owner.size)
        self.coef[0] = level.coef[0]

        system = self._system(self.coef, sums)
        self._first = sums, system  # which the first step needs again
        self.range = Range.of(system, self.layout)
        self._lams = np.where(self.free, np.exp(self.range.start), known)
        information = system.gram.dense[0, 0]
        ample = self.n_rows if family.has_scale else min(information, self.n_rows)
        is_scarce = ample < _AMPLE_INFORMATION * self.coef.size
        # A quantile's expected weights do not move with the fit, so log|H| has no slope.
        self._exact = exact or (is_scarce and not (is_pilot or isinstance(family, RoundedCheck)))
        self._tolerance = (_PILOT_TOLERANCE if is_pilot else _TOLERANCE) * self.n_rows
        self._ridge = Ridge(blocks, self.layout, system, self.n_rows, source.total_weight)
        if not family.can_separate:
            self._ridge.relax()
        self._guess_scale = family.has_scale and not pilot
        self._run(self.coef, sums, is_start=True)

    @property
    def predictor(self) -> Predictor:
        """The fitted η."""
        return self._predictor(self.coef)

    @property
    def is_separated(self) -> bool:
        """Whether some coefficient is finite only through the weak prior."""
        return self._ridge.is_firm

    def hold(self, which: NDArray[np.bool_], lams: Floats) -> None:
        """Fit again, with some of the λ fixed."""
        self.free = self.free & ~which
        self._lams = np.where(which, lams, self._lams)
        self._run(self.criterion.system.base, self._sums, is_start=self.family.is_least_squares)

    def expected_system(self) -> Parabola:
        """The parabola at the fit with Fisher's weights, on which errors and df are based."""
        if self.family.is_canonical:
            return self.criterion.system
        task = partial(working_sums, self.family, self.predictor, "expected")
        return self._system(self.coef, self._source.reduce(task))

    @property
    def penalty(self) -> Floats:
        """The diagonal of S."""
        return self.layout.penalty(self._lams) + self._ridge.diagonal

    def _lay_out(self, blocks: Sequence[Block], sums: WorkingSums, select: bool) -> Layout:
        # Lines that would pass through every row are shrunk too, as with `select`.
        for shrink_lines in select, True:
            layout = Layout.of(blocks, self._level.design, sums.products, shrink_lines)
            if layout.flat.sum() < self.n_rows:
                return layout
        if self.family.has_scale:
            raise ValueError(
                f"the model's unpenalized terms fit all {self.n_rows} row(s) exactly, so nothing "
                "is left to measure the noise; give more rows or fewer terms, or write factors as "
                "re()"
            )
        return layout

    def _run(self, coef: Floats, sums: WorkingSums, is_start: bool) -> None:
        self._is_start = is_start
        self._begin_choosing()
        self.coef = reweight(self._measure, self._propose, coef, sums)

    def _begin_choosing(self) -> None:
        self._choosing, self._steps, self._polished = True, 0, 0
        self._reach, self._family_reach = Reach(self.free.size), Reach(len(self.family.parameters))

    def _predictor(self, coef: Floats) -> Predictor:
        return self._level._replace(coef=self.layout.to_raw(coef))

    def _measure(self, coef: Floats) -> WorkingSums:
        return self._source.reduce(partial(working_sums, self.family, self._predictor(coef), None))

    def _system(self, coef: Floats, sums: WorkingSums) -> Parabola:
        _, score, gram = sums.products
        layout = self.layout
        return Parabola(coef, sums.height, layout.from_raw(score), gram.mapped(layout.functions))

    def _criterion(self, coef: Floats, sums: WorkingSums) -> Criterion:
        system = self._first[1] if sums is self._first[0] else self._system(coef, sums)
        floor = 1e-14 * sums.height + 1e-290  # the rounding error of a sum of squares
        if not self.family.is_least_squares:
            floor += 1e-16 * system.gram.dense[0, 0]
        scale = None if self._guess_scale else self.family.scale
        freedom = self.n_rows - int(self.layout.flat.sum())
        return Criterion(system, self.layout, scale, freedom, floor, self._ridge.diagonal)

    def _propose(self, coef: Floats, sums: WorkingSums) -> Proposal:
        self._sums, self.criterion = sums, self._criterion(coef, sums)
        self.point = self.criterion.at(self._lams)
        if self.family.can_separate and self._ridge.tighten(
            self.criterion.system, self.point.solution.inverse
        ):
            self._begin_choosing()
            self._take_new_ridge()
        gain = self._choose(coef) if self._choosing else 0.0
        proposed, length = self._step()
        if self.family.is_least_squares:
            final = True
        elif self._is_start:
            final = False
        elif self._exact:
            final = self._is_polished(gain, length)
        else:
            final = gain + length < self._tolerance
            if final and self._drop_ridge():
                proposed = self._step()[0]
        penalty = partial(_penalty, self.penalty)
        to_beat = self._sums.deviance + penalty(coef)
        # The first step is towards the minimum of another parabola, so it may gain nothing.
        to_beat += to_beat * (1e-3 if self._is_start else 1e-10)
        too_short_to_judge = length < 1e-3 and not self._is_start
        self._is_start, self._steps = False, self._steps + 1
        return Proposal(proposed, penalty, math.inf if too_short_to_judge else to_beat, final)

    def _step(self) -> tuple[Floats, float]:
        """Where the step leads, and its squared length in standard errors."""
        proposed, self.bound = constrain(self.point.solution, self.layout.constraints)
        step, system = proposed - self.criterion.system.base, self.criterion.system
        return proposed, (system.gram.form(step) + _penalty(self.penalty, step)) / self.point.scale

    def _is_polished(self, gain: float, length: float) -> bool:
        """First λ settles, then the coefficients, and these again if an idle ridge goes."""
        limit = min(_SETTLED * 1.25 ** max(self._steps - 10, 0), _BARELY_MOVING)
        self._choosing = self._choosing and not (gain < limit and length < max(limit, 1e-3))
        if self._choosing or (length > 1e-9 and not self._polished):
            return False
        self._polished += 1
        if self._polished == 1 and self._drop_ridge():
            return False
        return length < 1e-17 * self.n_rows or self._polished > 3

    def _drop_ridge(self) -> bool:
        if changed := self._ridge.relax():
            self._take_new_ridge()
        return changed

    def _take_new_ridge(self) -> None:
        self.criterion = replace(self.criterion, ridge=self._ridge.diagonal)
        self.point = self.criterion.at(self._lams)

    def _choose(self, coef: Floats) -> float:
        """Move the family's parameters and the λ. Returns how much lower that makes the score."""
        gain = 0.0
        if not self._is_start and self.family.scale is not None:
            tilt, gain = self._look_again(coef)
            if self.family.parameters:
                self._sums = self._measure(coef)
                self.criterion = self._criterion(coef, self._sums)
            self.criterion = replace(self.criterion, tilt=tilt)
            self.point = self.criterion.at(self._lams)
        start, logs = self.point, np.log(np.where(self.free, self._lams, 1))
        low = np.maximum(self.range.low, logs - self._reach.limits)
        high = np.minimum(self.range.high, logs + self._reach.limits)
        self.point = minimise(self.criterion, start, self.free, low, high)
        self._lams = self.point.lams
        self._reach.record(np.log(np.where(self.free, self._lams, 1)) - logs)
        if self._guess_scale:
            self.family, self._guess_scale = self.family.with_dispersion(self.point.scale), False
        return gain + start.score - self.point.score

    def _look_again(self, coef: Floats) -> tuple[Floats | None, float]:
        """The slope of log|H|, if it is wanted; and the gain from a step of the family."""
        at, inverse = self._predictor(coef), self.point.solution.inverse
        tilt = laplace = None
        if self._exact and (self.free.any() or self.family.parameters):
            raw = at.design.padded(inverse.matrix.mapped(self.layout.functions.T))
            slope = self._source.reduce(partial(determinant_slope, self.family, at, raw))
            tilt = self.layout.from_raw(slope)
            laplace = raw, self.layout.to_raw(inverse.solve(tilt))
        if not self.family.parameters:
            return tilt, 0.0
        families = neighbours(self.family)
        values = self._source.reduce(partial(parameter_criteria, families, at, laplace))
        scales = np.array([family.scale for family in families])
        flat = self.n_rows - self.criterion.freedom
        values += (_penalty(self.penalty, coef) / scales - flat * np.log(scales)) / 2
        self.family, gain = improved(self.family, values, self._family_reach.limits)
        self._family_reach.record(np.subtract(self.family.parameters, families[0].parameters))
        return tilt, 2 * gain


def _penalty(diagonal: Floats, coef: Floats) -> float:
    return float(diagonal * coef @ coef)


def fit_level(source: Source, family: Family, mean: float, has_offset: bool) -> tuple[float, float]:
    """The intercept alone, and its deviance."""
    design, least = BlockDesign([]), 0.0

    def measure(coef: Floats, about: str | None = None) -> WorkingSums:
        at = Predictor(design, coef, has_offset)
        return source.reduce(partial(working_sums, family, at, about))

    def newton_step(sums: WorkingSums) -> Floats:
        return sums.products.score / sums.products.gram.dense[0]

    def propose(coef: Floats, sums: WorkingSums) -> Proposal:
        nonlocal least
        step = newton_step(sums)
        gain = float(step @ sums.products.score)
        least = max(sums.deviance - gain, 0)
        final = family.is_least_squares or gain <= 1e-9 * sums.deviance or abs(step[0]) < 1e-8
        return Proposal(coef + step, lambda _: 0.0, sums.deviance, final)

    coef = family.link.predictor(np.array([mean]))
    if has_offset:
        coef = coef + newton_step(measure(coef, "data"))
    return float(reweight(measure, propose, coef, measure(coef))[0]), least
