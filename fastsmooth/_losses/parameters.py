"""Newton steps for a family's own parameters, from a criterion's values at a few nearby points.

The values are sums over the rows, so one pass gives them all.
"""

from itertools import combinations

import numpy as np

from fastsmooth._losses.families import Family
from fastsmooth._runtime.compile import Floats

_SPACING = 2e-3
_LONGEST_STEP = 1.5


def neighbours(family: Family) -> list[Family]:
    """The family; then with each parameter raised; each lowered; and each pair raised."""
    steps = _SPACING * np.eye(len(family.parameters))
    pairs = [first + second for first, second in combinations(steps, 2)]
    moves = [*steps, *-steps, *pairs]
    return [family, *(family.with_parameters(family.parameters + move) for move in moves)]


def improved(
    family: Family, values: Floats, reach: Floats | float = _LONGEST_STEP
) -> tuple[Family, float]:
    """Step towards the least criterion, given at the `neighbours`. Also the fall to expect."""
    m = len(family.parameters)
    up, down, pairs = np.split(values[1:] - values[0], [m, 2 * m])
    gradient, hessian = (up - down) / (2 * _SPACING), np.diag(up + down)
    for (i, j), both in zip(combinations(range(m), 2), pairs, strict=True):
        hessian[i, j] = hessian[j, i] = both - up[i] - up[j]
    now, (low, high) = np.array(family.parameters), np.transpose(family.parameter_limits)
    free = np.where(gradient > 0, now > low, now < high)
    curvatures, axes = np.linalg.eigh(hessian[np.ix_(free, free)] / _SPACING**2)
    step = np.zeros(m)
    step[free] = -axes @ (gradient[free] @ axes / np.maximum(np.abs(curvatures), 1e-9))
    step /= max(np.max(np.abs(step) / np.minimum(reach, _LONGEST_STEP)), 1)
    moved = np.clip(now + step, low, high)
    return family.with_parameters(moved), abs(float(gradient @ (moved - now))) / 2
