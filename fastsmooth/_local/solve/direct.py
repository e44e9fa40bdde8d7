"""Local fits of short curves. A window holds so few rows that summing them beats sharing sums.

The windows and the gaps follow the rules of `LocalSmoother`. In each, the polynomials are made
orthogonal by Stieltjes's recurrence and taken out of y one by one, which is as accurate as QR.
"""

from typing import Annotated, Any

import numpy as np

from fastsmooth._data.ragged import LONGEST
from fastsmooth._local.reduce.windows import NARROWEST, WIDENING
from fastsmooth._local.solve.gaps import are_linked, share_by_bulge
from fastsmooth._local.solve.influence import kernel_factor
from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    IntsIn,
    Out,
    Out3,
    inline,
    loop,
    reduction,
    tuple_of,
)
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.sorting import select

RunsIn = Annotated[tuple[Any, ...], tuple_of(In, IntsIn)]
"""`Runs`, as a plain tuple."""

# What is found at each target: the local fit, and the leverage of a unit weight there. On request,
# the fit's variance, its share in the curve, and the level above the target.
ESTIMATE, LEVERAGE, VARIANCE, SHARE, ABOVE = range(5)

# For each orthogonal polynomial p: the mean of x under p², Σ p², and its coefficient in y.
_MEAN, _NORM, _COEFFICIENT = range(3)


@inline
def _distance(x: In, low: int, high: int, place: int, centre: float, count: int) -> float:
    """From a centre, which would be inserted at `place`, to its `count`-th nearest of some x."""
    first, last = max(place - count, low), min(place, high - count)
    while first < last:
        probe = (first + last) >> 1
        is_late = x[np.uint64(probe + count)] - centre > centre - x[np.uint64(probe)]
        first, last = first if is_late else probe + 1, probe if is_late else last
    return max(centre - x[np.uint64(first)], x[np.uint64(first + count - 1)] - centre)


@inline
def _at(terms: Floats, size: int, target: float, offset: float) -> tuple[float, float]:
    """The polynomial at the target, and the equivalent kernel's polynomial at another offset."""
    estimate = influence = p_before = q_before = 0.0
    p = q = 1.0
    for k in range(size):
        estimate += terms[_COEFFICIENT, k] * p
        influence += p * q / terms[_NORM, k]
        ratio = terms[_NORM, k] / terms[_NORM, max(k - 1, 0)]
        p, p_before = (target - terms[_MEAN, k]) * p - ratio * p_before, p
        q, q_before = (offset - terms[_MEAN, k]) * q - ratio * q_before, q
    return estimate, influence


@reduction
def fit_runs(
    levels: RunsIn,
    w: In,
    y: In,
    noise: In,
    rows: In,
    row_starts: IntsIn,
    weighted: RunsIn,
    a: int,
    b: int,
    degree: int,
    counts: In2,
    widths: In2,
    targets: RunsIn,
    found: Out3,
) -> None:
    """Fill `found` by field, trial and target. `counts` and `widths` are by trial and curve.

    The levels have total weights w and means y; `noise` is the variance of their w·y, or empty.
    The bandwidth is the width; or with a count, that times the distance of so many of the `rows`.
    A NaN width asks for nothing. `weighted` holds the levels with weight, if shares are wanted.
    """
    (x, firsts), (points, starts), closed = levels, targets, b == 0
    work, terms = np.empty((5, LONGEST)), np.empty((3, degree + 1))
    offsets, weights, left, p, p_before = work[0], work[1], work[2], work[3], work[4]
    for job in range(widths.size):
        curve, trial = divmod(job, len(widths))
        width, count = widths[trial, curve], int(counts[trial, curve])
        low, high = firsts[curve], firsts[curve + 1]
        first_row, stop_row = row_starts[low], row_starts[high]
        size, widest = min(degree + 1, high - low), 1e17 * (x[high - 1] - x[low])
        start = middle = stop = low
        place = weighted[1][curve]
        for t in range(starts[curve], starts[curve + 1] if width == width else 0):
            centre = min(max(points[t], x[low]), x[high - 1])
            while x[np.uint64(middle)] < centre:
                middle += 1
            h = width
            if count:
                h *= _distance(rows, first_row, stop_row, row_starts[middle], centre, count)
            h = min(max(h, NARROWEST), widest if widest else 1.0)
            for _ in range(2):
                reach = h * (1 + 2.0**-52) if closed else h  # so that < takes in the edge
                while start > low and centre - x[np.uint64(start - 1)] < reach:
                    start -= 1
                while start < middle and centre - x[np.uint64(start)] >= reach:
                    start += 1
                while stop > middle and x[np.uint64(stop - 1)] - centre >= reach:
                    stop -= 1
                while stop < high and x[np.uint64(stop)] - centre < reach:
                    stop += 1
                if stop - start >= size:
                    break
                if count and start < stop:  # if ties fill a span's window, its degree drops
                    below = start - (start > low and centre - x[start - 1] <= h)
                    beyond = stop + (stop < high and x[stop] - centre <= h)
                    if row_starts[beyond] - row_starts[below] > beyond - below:
                        break
                h = WIDENING * _distance(x, low, high, middle, centre, size)

            n, at = np.uint64(stop - start), np.uint64(start)
            scale = 1 / max(max(centre - x[start], x[stop - 1] - centre), NARROWEST)
            norm = moment = product = held = 0.0
            for i in range(n):
                offset = x[at + i] - centre
                factor = kernel_factor(abs(offset), h, a)
                weight = w[at + i] * (factor if b > 0 else 1.0) * (factor if b > 1 else 1.0)
                weight *= factor if b > 2 else 1.0
                offsets[i], weights[i], left[i] = offset * scale, weight, y[at + i]
                p[i], p_before[i], held = 1.0, 0.0, held + (weight > 0)
                norm, moment = norm + weight, moment + weight * offset * scale
                product += weight * y[at + i]
            used = 0
            while used < min(size, held) and norm > 0:
                mean, coefficient = moment / norm, product / norm
                terms[_MEAN, used], terms[_NORM, used] = mean, norm
                terms[_COEFFICIENT, used] = coefficient
                ratio = norm / terms[_NORM, max(used - 1, 0)]
                used, norm, moment, product = used + 1, 0.0, 0.0, 0.0
                for i in range(n if used < size else np.uint64(0)):
                    rest = left[i] - coefficient * p[i]
                    following = (offsets[i] - mean) * p[i] - ratio * p_before[i]
                    left[i], p_before[i], p[i] = rest, p[i], following
                    square = weights[i] * following * following
                    norm, moment = norm + square, moment + square * offsets[i]
                    product += weights[i] * following * rest
            target = (points[t] - centre) * scale
            estimate, height = _at(terms, used, target, target)
            found[ESTIMATE, trial, t] = estimate if used else np.nan
            found[LEVERAGE, trial, t] = height
            if len(found) <= VARIANCE:
                continue

            variance, share = 0.0, 1.0
            for j in range(start, stop if noise.size else 0):
                own = _at(terms, used, target, offsets[j - start])[1]
                own *= kernel_factor(abs(x[j] - centre), h, a) ** b
                variance += own * own * noise[j]
            if weighted[0].size and x[middle] > centre:
                while place < weighted[1][curve + 1] and weighted[0][place] < centre:
                    place += 1
                lower, upper, chord = x[middle - 1], x[middle], 0.0
                way, reach_below, reach_above = (centre - lower) / (upper - lower), 0.0, 0.0
                for end in range(middle - 1, middle + 1):
                    reach_below, reach_above = reach_above, width
                    if count:
                        at_row = row_starts[end]
                        reach_above *= _distance(rows, first_row, stop_row, at_row, x[end], count)
                    own = _at(terms, used, 0.0, (x[end] - centre) * scale)[1]
                    own *= kernel_factor(abs(x[end] - centre), h, a) ** b
                    chord += own * (way if end == middle else 1 - way)
                among = weighted[1][curve], place, weighted[1][curve + 1]
                gap = lower, upper, reach_below, reach_above
                linked = are_linked(weighted[0], among, size, gap, closed)
                share = share_by_bulge(way, height, chord) if linked else 0.0
            found[VARIANCE, trial, t], found[SHARE, trial, t] = variance, share
            found[ABOVE, trial, t] = middle


@loop
def medians(values: Out, starts: IntsIn, found: Out) -> None:
    """The median of each run of values, which are left in another order."""
    keep_small()
    for k in range(found.size):
        first, n = starts[k], starts[k + 1] - starts[k]
        upper = select(values, first, first + n, n // 2)
        lower = upper if n % 2 else values[first]
        for i in range(first, first + (0 if n % 2 else n // 2)):
            lower = max(lower, values[i])
        found[k] = (lower + upper) / 2


@loop
def usual_distances(levels: RunsIn, counts: IntsIn, found: Out) -> None:
    """For each curve, the lower quartile of the distances from a level to its so many nearest."""
    keep_small()
    x, firsts = levels
    distances = np.empty(256)
    for k in range(found.size):
        low, high, n = firsts[k], firsts[k + 1], 0
        for i in range(low, high, (high - low) // 256 + 1):
            distances[n], n = _distance(x, low, high, i, x[i], counts[k]), n + 1
        found[k] = select(distances, 0, n, n // 4)
