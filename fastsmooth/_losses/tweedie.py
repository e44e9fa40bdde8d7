"""The series in the Tweedie density: a sum over the Poisson number of gamma variables."""

import math

import numpy as np

from fastsmooth._runtime.compile import Floats, In, loop

_TABULATED = 512
_NEGLIGIBLE = -37.0
"""The logarithm of a term, over the largest, that no longer changes a float."""


@loop
def log_series(log_z: In, shape: float) -> Floats:
    """The logarithm of Σⱼ zʲ / (j! Γ(j·shape)) over j ≥ 1, summed outwards from its top."""
    table = np.empty(_TABULATED)
    for k in range(1, _TABULATED):
        table[k] = math.lgamma(k + 1.0) + math.lgamma(k * shape)
    sums = np.empty(log_z.size)
    for i in range(log_z.size):
        peak = math.exp(min((log_z[i] - shape * math.log(shape)) / (1 + shape), 30.0))
        peak = max(np.floor(peak + 0.5), 1.0)
        # The terms follow a bell. Steps of half its deviation sum it to the last digit.
        stride = max(np.floor(math.sqrt(peak / (1 + shape)) / 2), 1.0)
        top = total = 0.0
        for side in range(2):
            j = peak - side * stride
            for _ in range(200):
                if not j >= 1:
                    break
                if j < _TABULATED:
                    term = j * log_z[i] - table[int(j)]
                else:
                    term = j * log_z[i] - math.lgamma(j + 1) - math.lgamma(j * shape)
                if j == peak:
                    top = term
                if term - top < _NEGLIGIBLE:
                    break
                total += math.exp(term - top)
                j += stride * (1 - 2 * side)
        sums[i] = top + math.log(stride * total)
    return sums
