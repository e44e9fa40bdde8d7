"""The profile of a curve: how much it varies at each scale of 1, 2, 4, … neighbouring levels.

At scale k, the means of four adjoining blocks of k levels give a third divided difference. That
removes any parabola, and it is scaled so that independent noise has one variance at every scale.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    Ints,
    IntsIn,
    IntsOut,
    Out,
    Out2,
    Out3,
    inline,
    loop,
    reduction,
)
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.sorting import select
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._select.levels import Designs

SCALES = 10
_FEWEST_BLOCKS = 6
_QUIETEST = 1e-3
"""Of a finer scale's variance. A window with no variation at all counts as having this much."""
_WIDEST = 12
_TINY = 1e-290
_OVERLAP = np.r_[2.3, 1.5 * 2 ** np.arange(1, SCALES)]
"""How many overlapping differences make one degree of freedom, at each scale."""

# The sums that the loop keeps for each scale.
_COUNT, _SQUARES, _BY_SPACING, _SIGNED_BENDS, _BENDS, _WINDOWS, _INVERSES = range(7)


class Profile(NamedTuple):
    """By curve and then scale. A design has so many `scales`: none without four neighbours.

    `variance` is the differences' mean square, on the degrees of `freedom` of its scale. `skew` is
    the mean of b·|b| over that of b², for the second differences b. `quiet` is the variance in the
    quiet places, at a scale and at the two below it: the harmonic mean of its values in windows of
    3k + 1 levels. `by_spacing` is the finest variance again, with more weight where x is sparse.
    """

    scales: Ints
    freedom: Floats
    variance: Floats
    skew: Floats
    quiet: Floats
    by_spacing: Floats


def third_difference(x0: Any, x1: Any, x2: Any, x3: Any) -> tuple[Any, Any, Any, Any]:
    """The weights of four increasing x, up to a factor. For numbers or arrays."""
    unit = 1 / (x3 - x0)
    a, b, c = (x1 - x0) * unit, (x2 - x1) * unit, (x3 - x2) * unit
    return -b * c * (b + c), c * (a + b), -a * (b + c), a * b * (a + b)


compiled_third_difference = inline(third_difference)


def profile(designs: Designs, variances: Floats) -> Profile:
    """From the variances of the levels' y, with a column for each of y's or one for all."""
    (x, _, _, y, _), starts, firsts = designs
    shares, scales = np.empty((2, x.size)), np.empty(firsts.size - 1, np.int64)
    m = designs.n_curves
    longest, most = _survey(x, starts, firsts, shares[0], shares[1], scales)
    sums = np.zeros((_INVERSES + 3, m, max(most, 1)))

    def task(first: int, stop: int) -> None:
        work = np.empty((7, longest))
        _add_stretches(x, y, variances, shares[0], starts, firsts, scales, first, stop, work, sums)

    run_ranges(task, m, 1 + (1 << 17) // longest)
    sums += _TINY
    count = sums[_COUNT]
    return Profile(
        scales,
        count / _OVERLAP[: sums.shape[2]] + 1,
        sums[_SQUARES] / count,
        sums[_SIGNED_BENDS] / sums[_BENDS],
        np.divide(sums[_WINDOWS, ..., None], sums[_INVERSES:].transpose(1, 2, 0), order="C"),
        sums[_BY_SPACING, :, 0].copy(),
    )


@loop
def _survey(
    x: In, starts: IntsIn, firsts: IntsIn, shares: Out, work: Out, scales: IntsOut
) -> tuple[int, int]:
    """Write each design's scales, and return the longest stretch and the most scales of any.

    `shares` gets about each finest difference's share of a spline's leverage, which goes as
    spacing^(3/4). No row's leverage exceeds 1, so the few widest spacings count as the next does.
    """
    keep_small()
    longest_of_all = most_scales = 0
    for design in range(scales.size):
        count = longest = 0
        for stretch in range(firsts[design], firsts[design + 1]):
            first, last = starts[stretch], starts[stretch + 1] - 1
            longest = max(longest, last + 1 - first)
            for i in range(first, last + 1):
                root = math.sqrt(x[min(i + 5, last)] - x[max(i - 2, first)])
                shares[i] = work[count] = root * math.sqrt(root) if i + 3 <= last else 0.0
                count += i + 3 <= last
        found = (longest >= 4) + (longest >= 8)
        while found < SCALES and longest >= _FEWEST_BLOCKS << found:
            found += 1
        scales[design] = found
        longest_of_all, most_scales = max(longest_of_all, longest), max(most_scales, found)
        if count:
            most, total = select(work, 0, count, max(count - _WIDEST, count // 2)), 0.0
            for i in range(count):
                total += min(work[i], most)
            for i in range(starts[firsts[design]], starts[firsts[design + 1]]):
                shares[i] = min(shares[i], most) / total
    return longest_of_all, most_scales


@reduction
def _add_stretches(
    x: In,
    y: In2,
    variances: In2,
    shares: In,
    starts: IntsIn,
    firsts: IntsIn,
    scales: IntsIn,
    first: int,
    stop: int,
    work: Out2,
    sums: Out3,
) -> None:
    """Add to the sums of some curves. Entry i of a row of `work` is for the block from level i."""
    at, mean, variance, squares = work[0], work[1], work[2], work[3]
    stretches = firsts[1] - firsts[0]  # as many in each design
    for job in range(first * stretches, stop * stretches):
        curve = job // stretches
        design, column = divmod(curve, y.shape[1])
        stretch = firsts[design] + job % stretches
        begin, n = starts[stretch], starts[stretch + 1] - starts[stretch]
        middle = begin + (n >> 1)
        for i in range(n):
            at[i], mean[i] = x[begin + i] - x[middle], y[begin + i, column] - y[middle, column]
            variance[i] = variances[begin + i, min(column, variances.shape[1] - 1)]
        for scale in range(scales[design]):
            k = 1 << scale
            count = n - 4 * k + 1
            if count < 1:
                break
            one, two, three = np.uint64(k), np.uint64(2 * k), np.uint64(3 * k)
            signed = bends = 0.0
            for i in range(np.uint64(count)):
                x0, x1, x2, x3 = at[i], at[i + one], at[i + two], at[i + three]
                y0, y1, y2, y3 = mean[i], mean[i + one], mean[i + two], mean[i + three]
                v0, v1, v2 = variance[i], variance[i + one], variance[i + two]
                c0, c1, c2, c3 = compiled_third_difference(x0, x1, x2, x3)
                third = c0 * y0 + c1 * y1 + c2 * y2 + c3 * y3
                noise = c0 * c0 * v0 + c1 * c1 * v1 + c2 * c2 * v2 + c3 * c3 * variance[i + three]
                squares[i] = third * third / (noise + _TINY)
                share = (x1 - x0) / (x2 - x0)
                bend = y0 - y1 + share * (y2 - y0)
                scaled = bend / (v1 + share * share * v2 + (1 - share) * (1 - share) * v0)
                signed, bends = signed + scaled * abs(bend), bends + scaled * bend
            running, total = work[4 + scale % 3], 0.0  # the last three scales' are kept
            running[0] = 0.0
            for i in range(count):
                total += squares[i]
                running[i + 1] = total
            for i in range(count if scale == 0 else 0):
                sums[_BY_SPACING, curve, 0] += shares[begin + i] * squares[i]
            sums[_COUNT, curve, scale] += count
            sums[_SQUARES, curve, scale] += total
            sums[_SIGNED_BENDS, curve, scale] += signed
            sums[_BENDS, curve, scale] += bends

            if scale >= 2:
                width = min(3 * k + 1, count)
                floor = _QUIETEST * work[4 + (scale - 2) % 3, n - k + 1] / (n - k + 1) + _TINY
                sums[_WINDOWS, curve, scale] += count - width + 1
                for finer in range(3):
                    running, inverses = work[4 + (scale - finer) % 3], 0.0
                    windows = n - (4 * k >> finer) + 2 - width
                    for i in range(np.uint64(windows)):
                        inverses += width / (
                            running[i + np.uint64(width)] - running[i] + width * floor
                        )
                    sums[_INVERSES + finer, curve, scale] += (
                        inverses * (count - width + 1) / windows
                    )

            for i in range(np.uint64(n - 2 * k + 1)):
                share = variance[i] / (variance[i] + variance[i + one])
                at[i] += share * (at[i + one] - at[i])
                mean[i] += share * (mean[i + one] - mean[i])
                variance[i] = share * variance[i + one]
