"""AR(1) plus white noise, fitted to the scales of a `Profile` below the first that shows detail."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In2, In3, Ints, IntsIn, Out2, inline, loop
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._select.detail import shows_detail
from fastsmooth._select.profile import SCALES, Profile

FEWEST_LEVELS = 30
"""With fewer, what neighbouring levels have in common cannot be told from the curve."""
_LEAST_RISE = 1.3
"""Correlated noise shows at once: blocks of 8 have at least this many times the first variance."""
_FEWEST_MEMORIES = 30
"""The data are at least this many times as long as the noise's memory, 1/(1 − decay)."""
_FEWEST_BLOCKS = 12
"""With fewer, a scale holds too much of the curve to be fitted."""
_MOST_FREEDOM = 120
"""Real noise follows the model only roughly, so no scale is trusted beyond this."""
_RISE_BY_CHANCE = 2
"""From the first scale to the second, for noise that is skewed or very unequal."""
_OVER_QUIET = 3
"""Noise of one size has less than this many times the variance of its quiet places."""


class _Models(NamedTuple):
    """White noise, then a grid of the others. Variances are over that at the finest scale."""

    correlation: Floats
    decay: Floats
    long_run: Floats
    profile: Floats


def fit_correlation(found: Profile, levels: Ints, noise: Floats) -> None:
    """Write the long-run variance, lag-one correlation and decay of each curve, as three rows.

    `levels` counts those of each design. One with too few is left as it is.
    """
    _fit(levels, *found[:5], *_models(), noise)  # type: ignore[call-arg]


@lru_cache(maxsize=16)
def long_run_gain(correlation: float) -> float:
    """The long-run variance of AR(1) noise over that at the finest scale, but at least 1."""
    rho = min(correlation, 0.9999)
    return max((1 + rho) / (1 - rho) / _autoregressive_profile(np.array([rho]))[0, 0], 1.0)


def _autoregressive_profile(decay: Floats) -> Floats:
    """The profile of AR(1) noise of variance 1, with a row for each decay."""
    rho, k = decay[:, None], 2 ** np.arange(SCALES)
    across = rho**k
    block = k * (1 + rho) / (1 - rho) - 2 * rho * (1 - across) / (1 - rho) ** 2
    next_block = rho * ((1 - across) / (1 - rho)) ** 2
    return (block - next_block * (15 - 6 * across + across**2) / 10) / k


@cache
def _models() -> _Models:
    shares = np.array([1, 0.9, 0.75, 0.6, 0.45, 0.3, 0.15])
    decay = np.r_[0, (1 - np.geomspace(0.85, 0.002, 26)).repeat(shares.size)]
    share = np.r_[0, np.tile(shares, 26)]
    profile = 1 + share[:, None] * (_autoregressive_profile(decay) - 1)
    long_run = (1 + 2 * share * decay / (1 - decay)) / profile[:, 0]
    profile /= profile[:, :1].copy()
    kept = (profile[:, 3] >= _LEAST_RISE) | (decay == 0)
    return _Models((share * decay)[kept], decay[kept], long_run[kept], profile[kept])


@loop
def _fit(
    levels: IntsIn,
    n_scales: IntsIn,
    freedoms: In2,
    variance: In2,
    skew: In2,
    quiet: In3,
    correlation: In,
    decay: In,
    long_run: In,
    profile: In2,
    found: Out2,
) -> None:
    """Average the correlated models by their likelihoods, unless white noise is about as likely."""
    keep_small()
    for curve in range(len(variance)):
        design = curve // (len(variance) // levels.size)
        n, scales = levels[design], n_scales[design]
        if n < FEWEST_LEVELS or not scales:
            continue
        count, usable = 1, 2
        while count < decay.size and decay[count] < max(1 - _FEWEST_MEMORIES / n, 0.25):
            count += 1
        while n >= _FEWEST_BLOCKS << usable:
            usable += 1
        plain, freedom, fitted = variance[curve, :scales], freedoms[curve], 1
        while fitted < min(usable, scales) and not (
            fitted + 1 < scales
            and shows_detail(fitted + 1, n, freedom[fitted + 1], plain, skew[curve], quiet[curve])
        ):
            fitted += 1
        # Sums over the correlated models, each weighted by its likelihood over that of the best.
        best = white_deviance = white = total = log_variance = lag_one = memory = 0.0
        for model in range(count if fitted > 1 else 1):
            size = weight = deviance = 0.0
            for j in range(fitted):
                trust = 1 / (1 / freedom[j] + 1 / _MOST_FREEDOM)
                size, weight = size + trust * _seen(plain, j) / profile[model, j], weight + trust
            size /= weight
            for j in range(scales):
                misfit = _seen(plain, j) / (size * profile[model, j])
                if j < fitted or misfit < 1:  # where the curve adds to it, noise can only be less
                    deviance += (misfit - 1 - math.log(misfit)) / (
                        1 / freedom[j] + 1 / _MOST_FREEDOM
                    )
            if model == 0:
                best = white_deviance = deviance
                white = size
                continue
            fade = math.exp(min(deviance - best, 0.0) / 2)
            best = min(best, deviance)
            likelihood = math.exp((best - deviance) / 2)
            total = fade * total + likelihood
            log_variance = fade * log_variance + likelihood * math.log(size * long_run[model])
            lag_one = fade * lag_one + likelihood * correlation[model]
            memory = fade * memory + likelihood * math.log(1 - decay[model])
        if fitted == 1 and scales > 2:  # detail a level or two wide raises the finest scale too
            rise = plain[1] / (_RISE_BY_CHANCE * plain[0])
            white = min(white, max(white / rise, _OVER_QUIET * quiet[curve, 2, 2]))
        found[0, curve], found[1, curve], found[2, curve] = white, 0.0, 0.0
        if total > (count - 1) * math.exp(1 + (best - white_deviance) / 2):
            found[0, curve], found[1, curve] = math.exp(log_variance / total), lag_one / total
            found[2, curve] = 1 - math.exp(memory / total)


@inline
def _seen(plain: In, j: int) -> float:
    """A scale's variance, but no less than at the first three: a short cycle counts as noise."""
    return max(plain[j], plain[0], plain[min(j, 1)], plain[min(j, 2)])
