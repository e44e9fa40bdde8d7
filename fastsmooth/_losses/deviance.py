"""A family's deviance, as the loss of one curve."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastsmooth._losses.curve_loss import CurveLoss, Evidence
from fastsmooth._losses.families import Binomial, Family, family_from_state
from fastsmooth._losses.links import LARGEST_EXPONENT, Link
from fastsmooth._losses.loss import Working
from fastsmooth._losses.parameters import improved, neighbours
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

_LEAST_WEIGHT = 1e-12
"""Of that at the mean of y. Where classes separate, the weights would underflow."""
_MOST_STEPS = 12


@dataclass(frozen=True)
class Deviance(CurveLoss):
    """The textbook deviance. The family's own parameters are those of greatest likelihood."""

    family: Family
    scatter: float = 0.0
    """The variance of the scores over their expected weight, about the last fit."""

    keyword = "family"
    has_noise_law = True
    longest_step = 10.0

    @property
    def link(self) -> Link:
        return self.family.link

    @property
    def known_variance(self) -> float:
        if isinstance(self.family, Binomial):
            # A row is at least one trial, so smaller weights, as those that sum to 1, are relative.
            return min(self.family.typical_weight, 1.0)
        return (self.family.scale or 0.0) * self.family.deviance_unit

    @property
    def least_variance(self) -> float:
        """Counts with rare bursts vary far more than their family, or their neighbours, show."""
        return max(self.known_variance, self.scatter)

    @property
    def estimates(self) -> dict[str, float]:
        """The family's own parameters, by their usual names."""
        scale = {"scale": self.known_variance} if self.family.has_scale else {}
        return scale | self.family.estimates

    @property
    def is_discrete(self) -> bool:
        """Whether y is a count, or a share of one."""
        return not self.family.has_scale

    def start(self, y: Floats, some: Floats) -> Floats:
        return self.family.start(y)

    def tuned(self, evidence: Evidence) -> Self:
        family, (bins, y, eta, leverage, _) = self.family, evidence

        def criterion(candidate: Family) -> float:
            scale = candidate.scale or 1.0
            # A fit's own rows have less deviance than new ones would.
            deviance = bins.w @ candidate.working(y, eta).deviance / max(1 - leverage, 0.1)
            return float(deviance) / (2 * scale) - candidate.saturated(y, bins.w, scale)

        if family.has_scale and not any(family.parameters):
            deviance = float(bins.w @ family.working(y, eta).deviance)
            family = family.with_dispersion(max(deviance, 0) / y.size)  # rounding may take it below
        for _ in range(_MOST_STEPS if family.parameters else 0):
            family, gain = improved(family, np.array(list(map(criterion, neighbours(family)))))
            if gain < 0.1:
                break
        score, weight = Deviance(family).score_and_expected_weight(bins.x, y, bins.w, eta)
        scatter = bins.mean(bins.w * score**2) / bins.mean(weight)
        return replace(self, family=family, scatter=scatter)

    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        working, unit = self.family.working(y, eta), self.family.deviance_unit
        return working if unit == 1 else working.times(np.array([unit]))

    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        return self.family.deviance_unit * (self.family.expected_weight(eta) + self._least_weight)

    def score_and_expected_weight(
        self, x: Floats, y: Floats, w: Floats, eta: Floats
    ) -> tuple[Floats, Floats]:
        if not self.family.is_canonical:
            return super().score_and_expected_weight(x, y, w, eta)
        eta = np.minimum(eta, LARGEST_EXPONENT / 2)
        return y - self.link.mean(eta), self.link.slope(eta) + self._least_weight

    @cached_property
    def _least_weight(self) -> float:
        typical = self.link.predictor(np.array([self.family.typical]))
        return _LEAST_WEIGHT * float(self.family.expected_weight(typical)[0])

    def reach(self, x: Floats) -> float:
        return 1.0

    def state(self) -> State:
        return self.family.state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(family_from_state(state))
