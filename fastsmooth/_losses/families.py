"""Distributions of y about its mean. To add one, write a class here and list it in `FAMILIES`."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from fastsmooth._losses.links import LARGEST_EXPONENT, LINKS, Link
from fastsmooth._losses.loss import Loss, Working
from fastsmooth._losses.tweedie import log_series
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import one_of

_SMALL_STEP = 1e-4
"""In η, for a central difference."""


@dataclass(frozen=True)
class Family(Loss):
    """A distribution and a link. Its `working` weights are the observed information.

    `parameters` are those of the distribution that are estimated along with the mean, each on a
    scale on which a step of 1 is large. `typical` is the mean of y, and `typical_weight` that of
    the weights, which is the unit of a scale among the parameters.
    """

    link_name: str
    parameters: tuple[float, ...] = ()
    typical: float = 1.0
    typical_weight: float = 1.0

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]] = ("log",)
    support: ClassVar[tuple[float, float]] = (0.0, math.inf)
    parameter_limits: ClassVar[tuple[tuple[float, float], ...]] = ()
    can_separate: ClassVar[bool] = True
    """Whether y can lie on a limit of the mean, which draws η to infinity."""
    has_scale: ClassVar[bool] = False
    """Whether the variance has an unknown factor."""
    is_scale_pearsons: ClassVar[bool] = False
    """Whether errors take that factor from Pearson's statistic, as in mgcv, or from `scale`."""

    @property
    def link(self) -> Link:
        """The link."""
        return LINKS[self.link_name]

    @property
    def is_least_squares(self) -> bool:
        """Whether one weighted fit is enough."""
        return False

    @property
    def is_canonical(self) -> bool:
        """Whether the `working` weights are the expected ones too."""
        return False

    @property
    def scale(self) -> float | None:
        """The deviance over −2 log likelihood. None leaves it to the residual sum of squares."""
        return 1.0

    @property
    def deviance_unit(self) -> float:
        """The factor from our deviance and scale to the textbook's."""
        return 1.0

    @property
    def estimates(self) -> dict[str, float]:
        """The parameters other than the scale, by their usual names."""
        return {}

    def for_data(self, low: float, high: float, mean: float, weight: float = 1.0) -> Self:
        """The family to start with, for y of this range and mean. Refuses y that it cannot fit."""
        least, most = self.support
        if low < least or high > most:
            allowed = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
            raise ValueError(
                f"y must be {allowed} for family={self.name!r}, but runs from {low:g} to {high:g}; "
                "recode it, or choose another family"
            )
        if high == least or low == most:
            raise ValueError(
                f"y is {low:g} in every row, so with family={self.name!r} its linear predictor is "
                "infinite; with only one class of outcome there is nothing to fit"
            )
        return replace(self, typical=mean, typical_weight=weight)

    def with_parameters(self, parameters: Floats) -> Self:
        """The same family with other parameters."""
        return replace(self, parameters=tuple(parameters.tolist()))

    def with_dispersion(self, dispersion: float) -> Self:
        """The same family with a first guess at its scale, if that is among its parameters."""
        if not (self.has_scale and self.parameters):
            return self
        guess = np.clip(
            math.log(dispersion / self.typical_weight + 1e-300), *self.parameter_limits[0]
        )
        return self.with_parameters(np.array([guess, *self.parameters[1:]]))

    def at_rows(self, variables: Floats) -> "Family":
        """The family for some rows of an additive model, if it depends on their variables."""
        return self

    def start(self, y: Floats) -> Floats:
        """A finite η near each y."""
        return self.link.predictor(y + 0.1 * min(self.typical, 1))

    def expected_weight(self, eta: Floats) -> Floats:
        """The Fisher information of a row of weight 1. The observed one is linear in y."""
        return self.working(self.link.mean(eta), eta).weight

    def weight_slope(self, y: Floats, eta: Floats) -> Floats:
        """The derivative of the `working` weight by η."""
        above, below = (self.working(y, eta + step).weight for step in (_SMALL_STEP, -_SMALL_STEP))
        return (above - below) / (2 * _SMALL_STEP)

    @abstractmethod
    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        """The log likelihood of μ = y. That of another μ is less by its deviance over 2·scale."""

    def state(self) -> State:
        """Plain data for `family_from_state`."""
        return {"name": self.name} | vars(self)


def _exp(eta: Floats) -> Floats:
    """exp(η) within limits at which a weight can still be summed and divided by."""
    return np.exp(np.clip(eta, -LARGEST_EXPONENT / 2, LARGEST_EXPONENT / 2))


def _log_or_zero(y: Floats) -> Floats:
    return np.log(np.where(y > 0, y, 1))


def _log_gamma(values: Any) -> Any:
    from scipy.special import gammaln

    return gammaln(values)


class Gaussian(Family):
    """Normal errors. With the log link, the `working` weights of y ≥ 0 are the expected ones."""

    name = "gaussian"
    links = "identity", "log"
    support = -math.inf, math.inf
    has_scale = is_scale_pearsons = True
    can_separate = False
    scale = None

    @property
    def is_least_squares(self) -> bool:
        return self.link_name == "identity"

    @property
    def is_canonical(self) -> bool:
        return self.is_least_squares

    def for_data(self, low: float, high: float, mean: float, weight: float = 1.0) -> Self:
        if not (self.is_least_squares or mean > 0):
            raise ValueError(f'link="log" needs a positive mean of y; got {mean:g}')
        return super().for_data(low, high, mean, weight)

    def start(self, y: Floats) -> Floats:
        return y if self.is_least_squares else np.log(np.maximum(y, 0.1 * self.typical))

    def working(self, y: Floats, eta: Floats) -> Working:
        if self.is_least_squares:
            residuals = y - eta
            return Working(residuals * residuals, residuals, np.ones(residuals.shape))
        mean = _exp(np.minimum(eta, 300))
        # At a negative y the loss bends far more than expected, and steps would overshoot.
        return Working((y - mean) ** 2, (y - mean) * mean, mean * (mean - np.minimum(y, 0)))

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        return 0.5 * y.size * float(np.mean(np.log(w)) - math.log(2 * math.pi * scale))


class Binomial(Family):
    """The share of successes in as many trials as the row's weight."""

    name = "binomial"
    links = "logit", "probit", "cloglog"
    support = 0.0, 1.0

    @property
    def is_canonical(self) -> bool:
        return self.link_name == "logit"

    def start(self, y: Floats) -> Floats:
        return self.link.predictor((y + self.typical) / 2)

    def working(self, y: Floats, eta: Floats) -> Working:
        if self.link.tails is None:
            # In terms of the less likely outcome, so that nothing cancels as μ nears 0 or 1.
            size = np.abs(eta)
            odds = np.exp(-size)
            likely = 1 / (1 + odds)
            unlikely = odds * likely
            against = np.abs((eta > 0) - y)
            loss = np.log1p(odds) + against * size
            score = (against - unlikely) * (1.0 - 2.0 * (eta > 0))
            weight = likely * unlikely
        else:
            tails = zip(*self.link.tails(eta), strict=True)
            log, score, bend = (y * hit + (1 - y) * miss for hit, miss in tails)
            loss, weight = -log, -bend
        if (shares := (y > 0) & (y < 1)).any():
            loss += np.where(shares, _negative_entropy(y), 0)
        return Working(2 * loss, score, weight)

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        shares = (y > 0) & (y < 1)
        y, trials = y[shares], np.broadcast_to(w, shares.shape)[shares]
        hits, misses = trials * y, trials * (1 - y)
        ways = _log_gamma(trials + 1) - _log_gamma(hits + 1) - _log_gamma(misses + 1)
        return float(np.sum(ways + trials * _negative_entropy(y)))


def _negative_entropy(y: Floats) -> Floats:
    return y * _log_or_zero(y) + (1 - y) * _log_or_zero(1 - y)


class Poisson(Family):
    """Counts whose variance is their mean."""

    name = "poisson"
    is_canonical = True

    def working(self, y: Floats, eta: Floats) -> Working:
        mean = _exp(eta)
        residuals = y - mean
        return Working(2 * (y * (_log_or_zero(y) - eta) - residuals), residuals, mean)

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        return float(np.sum(w * (y * _log_or_zero(y) - y - _log_gamma(y + 1))))


class NegativeBinomial(Family):
    """Counts with the variance μ + μ²/θ. The parameter is log(θ)."""

    name = "negative_binomial"
    parameter_limits = ((-12.0, 16.0),)

    @property
    def estimates(self) -> dict[str, float]:
        return {"theta": math.exp(self.parameters[0])}

    def working(self, y: Floats, eta: Floats) -> Working:
        theta, mean = self.estimates["theta"], _exp(eta)
        log_ratio = np.log1p(y / theta) - np.log1p(mean / theta)
        deviance = 2 * (y * (_log_or_zero(y) - eta) - (y + theta) * log_ratio)
        share = theta / (mean + theta)
        return Working(deviance, (y - mean) * share, mean / (mean + theta) * share * (y + theta))

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        theta = self.estimates["theta"]
        # log Γ(y + θ) − log Γ(θ) − y·log(θ) cancels for a large θ, where Stirling's series holds.
        if theta > 1e3:
            excess = (1 / (y + theta) - 1 / theta) / 12 - y - 0.5 * np.log1p(y / theta)
        else:
            excess = _log_gamma(y + theta) - math.lgamma(theta) - y * math.log(theta)
            excess -= (y + theta) * np.log1p(y / theta)
        return float(np.sum(w * (excess + y * _log_or_zero(y) - _log_gamma(y + 1))))


class Gamma(Family):
    """Positive y whose deviation is in proportion to its mean. The parameter is log(scale)."""

    name = "gamma"
    parameter_limits = ((-18.0, 230.0),)
    can_separate = False
    has_scale = is_scale_pearsons = True

    @property
    def scale(self) -> float:
        return math.exp(self.parameters[0]) * self.typical_weight

    def for_data(self, low: float, high: float, mean: float, weight: float = 1.0) -> Self:
        if low <= 0:
            raise ValueError(
                f"y must be positive for family='gamma', but its least value is {low:g}; "
                "family='tweedie' allows zeros"
            )
        return super().for_data(low, high, mean, weight)

    def start(self, y: Floats) -> Floats:
        return np.log(y)

    def working(self, y: Floats, eta: Floats) -> Working:
        log_ratio = np.log(y) - eta
        ratio = _exp(log_ratio)
        return Working(2 * (ratio - 1 - log_ratio), ratio - 1, ratio)

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        shape = w / scale
        exact = shape * (np.log(shape) - 1) - _log_gamma(shape)
        stirling = 0.5 * np.log(shape / (2 * np.pi)) - 1 / (12 * shape)
        return float(np.sum(np.where(shape > 1e3, stirling, exact) - np.log(y)))


class Tweedie(Family):
    """Zeros and positive amounts, with the variance scale·μᵖ for a power p from 1.01 to 1.99.

    The parameters are log(scale) and the logit of p within its range. The deviance and the scale
    are those of y over its mean: otherwise their units would change with p.
    """

    name = "tweedie"
    parameter_limits = (-14.0, 230.0), (-7.0, 7.0)
    has_scale = True

    @property
    def scale(self) -> float:
        return math.exp(self.parameters[0]) * self.typical_weight

    @property
    def estimates(self) -> dict[str, float]:
        return {"power": 1.01 + 0.98 / (1 + math.exp(-self.parameters[1]))}

    @property
    def deviance_unit(self) -> float:
        return self.typical ** (2 - self.estimates["power"])

    def start(self, y: Floats) -> Floats:
        return np.log(y + 0.1 * self.typical)

    def working(self, y: Floats, eta: Floats) -> Working:
        p, y, eta = self.estimates["power"], y / self.typical, eta - math.log(self.typical)
        falling, rising = y * _exp((1 - p) * eta), _exp((2 - p) * eta)
        loss = y ** (2 - p) / ((1 - p) * (2 - p)) + falling / (p - 1) + rising / (2 - p)
        return Working(2 * loss, falling - rising, (p - 1) * falling + (2 - p) * rising)

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        p, positive = self.estimates["power"], y > 0
        precision = np.broadcast_to(w / scale, y.shape)[positive]
        y, shape = y[positive], (2 - p) / (p - 1)
        relative = y / self.typical
        log_z = shape * np.log(relative / (p - 1)) + (1 + shape) * np.log(precision)
        series = log_series(log_z - math.log(2 - p), shape)
        return float(
            np.sum(series - np.log(y) + precision * relative ** (2 - p) / (1 - p) / (2 - p))
        )


FAMILIES: dict[str, type[Family]] = {
    kind.name: kind for kind in (Gaussian, Binomial, Poisson, NegativeBinomial, Gamma, Tweedie)
}


def read_family(family: Any, link: Any = None) -> Family:
    """Check the options `family` and `link`. Call `Family.for_data` on the result."""
    kind = FAMILIES[one_of(family, "family", FAMILIES)]
    if link is not None:
        one_of(link, f"link, for family={family!r},", kind.links)
    return kind(link or kind.links[0], (0.0,) * len(kind.parameter_limits))


def family_from_state(state: State) -> Family:
    """The reverse of `Family.state`."""
    kind = next(kind for kind in Family.__subclasses__() if kind.name == state["name"])
    return kind(**{key: value for key, value in state.items() if key != "name"})
