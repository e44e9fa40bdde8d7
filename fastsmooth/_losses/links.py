"""Links between a mean μ and a linear predictor η."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats

LARGEST_EXPONENT = 709.0
"""Beyond this, exp overflows a float."""

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class Tail(NamedTuple):
    """The logarithm of a probability, and its first two derivatives by η."""

    log: Floats
    slope: Floats
    bend: Floats


class Link(NamedTuple):
    """η of μ, μ of η, and dμ/dη of η. For probabilities, perhaps the `Tail`s of μ and 1 − μ."""

    predictor: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    tails: Callable[[Floats], tuple[Tail, Tail]] | None = None


def capped_exp(eta: Floats) -> Floats:
    """exp(η), which stops at about the largest float."""
    return np.exp(np.minimum(eta, LARGEST_EXPONENT))


def _same(values: Floats) -> Floats:
    return values


def _logit(mean: Floats) -> Floats:
    return np.log(mean) - np.log1p(-mean)


def _logistic(eta: Floats) -> Floats:
    return 1 / (1 + capped_exp(-eta))


def _logistic_slope(eta: Floats) -> Floats:
    odds = np.exp(-np.abs(eta))
    return odds / (1 + odds) ** 2


def _probit(mean: Floats) -> Floats:
    from scipy.special import ndtri

    return ndtri(mean)


def _normal(eta: Floats) -> Floats:
    from scipy.special import ndtr

    return ndtr(eta)


def _normal_density(eta: Floats) -> Floats:
    return np.exp(-0.5 * eta * eta - _LOG_ROOT_TWO_PI)


def _normal_tails(eta: Floats) -> tuple[Tail, Tail]:
    from scipy.special import erfcx, log_ndtr

    def below(t: Floats, sign: int) -> Tail:
        hazard = np.sqrt(2 / np.pi) / erfcx(-t / np.sqrt(2))
        return Tail(log_ndtr(t), sign * hazard, np.clip(-hazard * (t + hazard), -1, 0))

    return below(eta, 1), below(-eta, -1)


def _cloglog(mean: Floats) -> Floats:
    return np.log(-np.log1p(-mean))


def _gumbel(eta: Floats) -> Floats:
    return -np.expm1(-capped_exp(eta))


def _gumbel_density(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, LARGEST_EXPONENT) - capped_exp(eta))


def _gumbel_tails(eta: Floats) -> tuple[Tail, Tail]:
    # Below −40, μ is exp(η) to the last digit, and above 40 it is 1.
    inner = np.clip(eta, -40, 40)
    rate, mean = np.exp(inner), _gumbel(inner)
    slope = rate * np.exp(-rate) / mean
    bend = np.minimum(slope * (1 - rate - slope), 0)
    log_miss = -np.exp(np.minimum(eta, LARGEST_EXPONENT / 2))
    return Tail(np.log(mean) + np.minimum(eta - inner, 0), slope, bend), Tail(*[log_miss] * 3)


LINKS = {
    "identity": Link(_same, _same, np.ones_like),
    "log": Link(np.log, capped_exp, capped_exp),
    "logit": Link(_logit, _logistic, _logistic_slope),
    "probit": Link(_probit, _normal, _normal_density, _normal_tails),
    "cloglog": Link(_cloglog, _gumbel, _gumbel_density, _gumbel_tails),
}


def mean_derivative(link: str, predictors: list[Floats]) -> Floats:
    """μ, or its k-th derivative by x, from η and its first k; the latter for log and logit.

    Leibniz's rule on μ′ = g·η′ gives each from those before it, where g is μ or μ(1 − μ).
    """
    eta = predictors[0]
    means = [LINKS[link].mean(eta)]
    gains = [LINKS[link].slope(eta)] if len(predictors) > 1 else []
    for k in range(1, len(predictors)):
        means.append(sum(math.comb(k - 1, j) * gains[j] * predictors[k - j] for j in range(k)))  # type: ignore[arg-type]
        of_square = sum(math.comb(k, j) * means[j] * means[k - j] for j in range(k + 1))
        gains.append(means[k] - of_square if link == "logit" else means[k])
    return means[-1]


def through_link(
    link: str | None, curve: Callable[[Floats, int], Floats], deriv: int, x: Floats
) -> Floats:
    """A derivative of the mean, given a curve on the scale of the link, if there is one."""
    if link is None:
        return curve(x, deriv)
    return mean_derivative(link, [curve(x, order) for order in range(deriv + 1)])
