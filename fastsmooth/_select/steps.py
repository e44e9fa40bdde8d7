"""Telling a curve that jumps from noise that wanders.

Both give the profile of a random walk. But noise is everywhere, and between steps the curve is
quiet. So take first differences of block means, which a step touches in few places: their mean
square rises with the scale in both cases, and their median only for noise.
"""

import math

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In2, IntsIn, Out2, loop
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.sorting import select
from fastsmooth._select.levels import Designs

_MEDIAN_SQUARE = 0.4549
"""That of a standard normal variable."""
_FEWEST_BLOCKS = 32
_LONGEST_BLOCK = 32
_BY_CHANCE = 5.0
"""Over the root of the number of blocks: about three standard errors of log(mean / median)."""
_LEAST_EXCESS = 0.55
"""Real noise is not quite normal, so less than this logarithm counts for nothing on any data."""
_QUIET = 3.0
"""Between steps the median rises at most this much, and far slower than a random walk's k²."""


def discount_steps(designs: Designs, variances: Floats, finest: Floats, noise: Floats) -> None:
    """Lower the long-run variance and correlation, the first rows of `noise`, of curves that jump.

    `finest` is each curve's variance if its noise were independent.
    """
    if noise[1].any():
        levels, starts, firsts = designs
        _discount(levels.y, variances, starts, firsts, finest, noise)


@loop
def _discount(
    y: In2, variances: In2, starts: IntsIn, firsts: IntsIn, finest: In, noise: Out2
) -> None:
    keep_small()
    work = np.empty((3, len(y)))
    mean, variance, squares = work[0], work[1], work[2]
    for curve in range(finest.size):
        if noise[1, curve] == 0 or noise[0, curve] <= finest[curve]:
            continue
        design, column = divmod(curve, y.shape[1])
        begin, end = starts[firsts[design]], starts[firsts[design + 1]]
        for i in range(begin, end):
            mean[i], variance[i] = y[i, column], variances[i, min(column, variances.shape[1] - 1)]
        k, jumps, first_median, first_excess, between = 1, False, 0.0, 0.0, 0.0
        while k <= _LONGEST_BLOCK and end - begin >= _FEWEST_BLOCKS * k:
            count, total = 0, 0.0
            for stretch in range(firsts[design], firsts[design + 1]):
                for i in range(starts[stretch], starts[stretch + 1] - 2 * k + 1):
                    step, both = mean[i + k] - mean[i], variance[i] + variance[i + k]
                    squares[count] = step * step / both
                    count, total = count + 1, total + squares[count]
                    mean[i] += variance[i] / both * step
                    variance[i] *= variance[i + k] / both
            median = select(squares, 0, count, count // 2) / _MEDIAN_SQUARE if count else 0.0
            if not median > 0:
                break
            excess = math.log(total / count / median)
            if k == 1:  # heavy tails and unequal noise show here as much as at any scale
                first_median, first_excess = median, max(excess, 0.0)
            elif excess - first_excess > max(_BY_CHANCE * math.sqrt(k / count), _LEAST_EXCESS):
                jumps |= median < min(k**0.75, _QUIET) * first_median
                between = median
            k *= 2
        if jumps and between < noise[0, curve]:
            between = max(between, finest[curve])
            noise[1, curve] *= (between - finest[curve]) / (noise[0, curve] - finest[curve])
            noise[0, curve] = between
