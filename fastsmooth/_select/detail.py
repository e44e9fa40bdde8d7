"""Telling the curve's own detail from correlated noise, by a `Profile`.

Noise is everywhere, and its variance grows no faster with the scale than a random walk's. Detail
departs from that in four ways, whose logarithms add up to the evidence for it. The weights and the
thresholds were fitted to simulations and to real series.
"""

import math

from fastsmooth._runtime.compile import In, In2, inline

_UNEVEN = 0.75
"""The weight of a rise that is in some places only, as with steps and spikes."""
_LOPSIDED = 3.0
"""The weight of bends that are sharper one way than the other, as with peaks."""
_SKEWED_NOISE = 0.3
"""How much of the finest scale's skew is put down to the noise."""
_STEEP = 0.7
"""The weight of a steep rise over all the rows; one in the quiet places has a weight of 1."""
_FALLING = 0.5
"""The weight of a fall after a steep rise, as past the length of a cycle."""

_ENOUGH = 0.6
_BY_CHANCE = 1.2
"""Over the root of the degrees of freedom: what chance adds to the evidence."""
_LASTING = 1.7
"""What large data must show over three fine scales, if they rise at once as noise may.

Rolling means, held values and skewed noise depart a little at one scale, and then no more.
"""
_LEVELS_A_UNIT = 400
"""Smaller data must show only a unit of that evidence for so many levels."""


@inline
def shows_detail(j: int, levels: int, freedom: float, plain: In, skew: In, quiet: In2) -> bool:
    """Whether scales j − 1 and j hold more than the noise of scale j − 2 would give them."""
    found = 0.0
    for step in range(3):
        # Skewed noise stays lopsided over many scales, so that counts only once.
        evidence = _evidence(j + step, plain, skew, quiet, 0.0 if step else _LOPSIDED)
        if step == 0 and not evidence > _ENOUGH + _BY_CHANCE / math.sqrt(freedom):
            return False
        if j > 3 or j + 2 >= plain.size or plain[1] < 1.5 * plain[0]:
            return True
        found += evidence / 2 if step else evidence
    return found > min(_LASTING, levels / _LEVELS_A_UNIT)


@inline
def _evidence(j: int, plain: In, skew: In, quiet: In2, skew_weight: float) -> float:
    coarse, middle, fine = quiet[j, 0], quiet[j, 1], quiet[j, 2]
    unevenness = math.log(plain[j] / coarse * (plain[j - 1] / middle)) / 2
    more_uneven = unevenness - math.log(plain[j - 2] / fine)
    lopsided = abs(skew[j] + skew[j - 1]) / 2 - _SKEWED_NOISE * abs(skew[0])
    steep = _steepness(plain[j - 2], plain[j - 1], plain[j])
    evidence = max(_UNEVEN * more_uneven + skew_weight * lopsided, 0.0)
    evidence += _steepness(fine, middle, coarse) + _STEEP * steep
    if steep > 0.2 and j + 2 < plain.size:
        fall = math.log(max(plain[j], plain[j + 1]) / plain[j + 2])
        evidence += _FALLING * min(max(fall, 0.0), 1.0)
    return evidence


@inline
def _steepness(fine: float, middle: float, coarse: float) -> float:
    """The logarithm of how far a third variance exceeds what a random walk in white noise gives.

    That has the variance a + b·k² at scale k, so each rise is four times the one before.
    """
    middle = min(middle, 5 * fine)
    return max(math.log(coarse / max(middle + 4 * (middle - fine), 2 * middle)), 0.0)
