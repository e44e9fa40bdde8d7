"""Lone outliers, which a local λ would otherwise take for narrow peaks."""

import numpy as np

from fastsmooth._select.levels import Levels
from fastsmooth._smoothing.choose.unequal_noise import LocalVariance

_SPIKE = 2.5
"""In σ. A level that stands out from both its neighbours by more counts as standing that far."""
_SHOULDERS = 3.5
"""In σ. The sum of four levels has a standard error of 2."""
_STEPS_NEARBY = 15


def without_outliers(levels: Levels, variance: LocalVariance) -> Levels:
    """The levels with outliers drawn in. Unlike a narrow peak, an outlier has no shoulders."""
    y = levels.y[:, 0].copy()
    sigma = np.sqrt(variance.at(levels.x) / levels.w)
    excess = y[2:-2] - np.clip(y[2:-2], np.minimum(y[1:-3], y[3:-1]), np.maximum(y[1:-3], y[3:-1]))
    (found,) = np.nonzero(np.abs(excess) > _SPIKE * sigma[2:-2])
    i, sign = found + 2, np.sign(excess[found])
    shoulders = sign * (y[i - 1] + y[i + 1] - y[i - 2] - y[i + 2])
    # Peaks inflate σ, so shoulders are held against the usual step nearby, which is about σ too.
    nearby = np.clip(i[:, None] + np.arange(-_STEPS_NEARBY, _STEPS_NEARBY), 0, y.size - 2)
    usual = np.median(np.abs(y[nearby + 1] - y[nearby]), axis=1)
    y[i] -= np.where(shoulders > _SHOULDERS * usual, 0, excess[found] - sign * _SPIKE * sigma[i])
    return levels._replace(y=y[:, None])
