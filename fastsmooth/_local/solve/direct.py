"""Local fits of short curves. A window holds so few rows that summing them beats sharing sums.

The windows and the gaps follow the rules of `LocalSmoother`. Each window is solved as in the last
of the `ATTEMPTS`: alone, in Newton's basis with the nodes of `choose_nodes`, where the normal
equations are as accurate as QR. They are factored as L D Lᵀ, a row with each new polynomial.
"""

from typing import Annotated, Any

import numpy as np

from fastsmooth._data.ragged import LONGEST
from fastsmooth._local.reduce.windows import NARROWEST, WIDENING, span_window
from fastsmooth._local.solve.equations import SMALLEST_PIVOT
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

BANDWIDTH, LOESS, LOWESS = range(3)
"""What an amount is: a bandwidth, or the span of either function."""

# What is found at each target: the local fit, and the leverage of a unit weight there. On request,
# the fit's variance, its share in the curve, and the level above the target.
ESTIMATE, LEVERAGE, VARIANCE, SHARE, ABOVE = range(5)

# The rows of `terms`, which has a column for each polynomial of the basis: its node; D; L⁻¹ times
# the right-hand side; L⁻¹ times the basis at the target, which becomes g; and from there on, L.
_NODE, _PIVOT, _RIGHT, _G, _LOWER = range(5)

_PLACES = (1 << LONGEST.bit_length()) - 1
_JUST_OVER = 1 + 2.0**-52  # so that < takes in the edge of a uniform window

_span_window = inline(span_window)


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
def _ranked(size: float, place: int) -> int:
    """An integer that sorts as a size does, and ends in its place. LLVM vectorises their `max`."""
    return np.float64(size).view(np.int64) & ~_PLACES | np.int64(place)  # type: ignore[return-value]


@inline
def _eliminate(terms: Floats, k: int, square: float, right: float, at_target: float) -> None:
    """Turn polynomial k's products with the earlier ones, in its row of L, into its terms."""
    for j in range(k):
        product = terms[_LOWER + k, j]
        for i in range(j):
            product -= terms[_LOWER + k, i] * terms[_LOWER + j, i] * terms[_PIVOT, i]
        lower = terms[_LOWER + k, j] = product / terms[_PIVOT, j]
        square, right = square - lower * product, right - lower * terms[_RIGHT, j]
        at_target -= lower * terms[_G, j]
    terms[_PIVOT, k], terms[_RIGHT, k], terms[_G, k] = square, right, at_target


@inline
def _substitute_back(terms: Floats, size: int) -> None:
    """Finish the solve for g, the coefficients of the equivalent kernel."""
    for k in range(size - 1, -1, -1):
        terms[_G, k] /= terms[_PIVOT, k]
        for j in range(k + 1, size):
            terms[_G, k] -= terms[_LOWER + j, k] * terms[_G, j]


@inline
def _cuts(x: In, among: Any, start: int, stop: int, centre: float, reach: float) -> tuple[int, int]:
    """Move the last window's ends to take in the x nearer than `reach`. `among` is as below."""
    low, middle, high = among
    while start > low and centre - x[np.uint64(start - 1)] < reach:
        start -= 1
    while start < middle and centre - x[np.uint64(start)] >= reach:
        start += 1
    while stop > middle and x[np.uint64(stop - 1)] - centre >= reach:
        stop -= 1
    while stop < high and x[np.uint64(stop)] - centre < reach:
        stop += 1
    return start, stop


@inline
def _holds_ties(
    x: In, row_starts: IntsIn, among: Any, start: int, stop: int, centre: float, h: float
) -> bool:
    """Whether a window has tied rows, counting its edges.

    `among` is the curve's first level, the first not below the centre, and its last plus one.
    """
    below = start - (start > among[0] and centre - x[start - 1] <= h)
    beyond = stop + (stop < among[2] and x[stop] - centre <= h)
    return start < stop and row_starts[beyond] - row_starts[below] > beyond - below


@inline
def _influence(terms: Floats, window: Any, x: float) -> float:
    """The equivalent kernel at an x."""
    centre, h, scale, size, a, b = window
    value = 0.0
    for k in range(size - 1, -1, -1):
        value = value * (x - terms[_NODE, k]) * scale + terms[_G, k]
    return value * _power(kernel_factor(abs(x - centre), h, a), b)


@inline
def _power(factor: float, b: int) -> float:
    return (factor if b > 0 else 1.0) * (factor if b > 1 else 1.0) * (factor if b > 2 else 1.0)


@inline
def _share(
    x: In, rows: Any, weighted: In, gap: Any, terms: Floats, window: Any, height: float
) -> float:
    """The share in the curve of the local fit in a `window`, as in `local_shares`.

    `rows` is their x and the levels' starts, the curve's range of them, and its `span_window`.
    `gap` is the level above the target, the `among` of `are_linked`, and the size of the basis.
    """
    (row_x, row_starts, first_row, stop_row, count, width), (above, among, size) = rows, gap
    centre, _, _, _, _, b = window
    lower, upper, chord = x[above - 1], x[above], 0.0
    way, reach_below, reach_above = (centre - lower) / (upper - lower), 0.0, 0.0
    for end in range(above - 1, above + 1):
        reach_below, reach_above = reach_above, width
        if count:
            reach_above *= _distance(row_x, first_row, stop_row, row_starts[end], x[end], count)
        chord += _influence(terms, window, x[end]) * (way if end == above else 1 - way)
    if not are_linked(weighted, among, size, (lower, upper, reach_below, reach_above), b == 0):
        return 0.0
    return share_by_bulge(way, height, chord)


@reduction
def fit_runs(
    levels: RunsIn,
    w: In,
    y: In,
    noise: In,
    rows: RunsIn,
    weighted: RunsIn,
    a: int,
    b: int,
    degree: int,
    method: int,
    amounts: In2,
    targets: RunsIn,
    found: Out3,
) -> None:
    """Fill `found` by field, trial and target. `amounts` are by trial and curve; NaN asks nothing.

    The levels have total weights w and means y; `noise` is the variance of their w·y, or empty.
    `rows` has a run for each level. `weighted` holds the levels with weight, if shares are wanted.
    The sums stay in this function, which alone may reorder them.
    """
    (x, firsts), (row_x, row_starts), (points, starts) = levels, rows, targets
    weights, basis = np.empty(LONGEST), np.empty((degree + 1, LONGEST))
    terms = np.empty((_LOWER + degree + 1, degree + 1))
    for job in range(amounts.size):
        curve, trial = job // len(amounts), job % len(amounts)
        low, high, count, width = firsts[curve], firsts[curve + 1], 0, amounts[trial, curve]
        first_row, stop_row = row_starts[low], row_starts[high]
        if width != width:
            continue
        if method != BANDWIDTH:
            count, width = _span_window(width, stop_row - first_row, method == LOWESS)
        size, widest = min(degree + 1, high - low), 1e17 * (x[high - 1] - x[low])
        start = middle = stop = low
        place = weighted[1][curve]
        for t in range(starts[curve], starts[curve + 1]):
            centre = min(max(points[t], x[low]), x[high - 1])
            while x[np.uint64(middle)] < centre:
                middle += 1
            h, among = width, (low, middle, high)
            if count:
                h *= _distance(row_x, first_row, stop_row, row_starts[middle], centre, count)
            h = min(max(h, NARROWEST), widest if widest else 1.0)
            for _ in range(2):
                start, stop = _cuts(x, among, start, stop, centre, h if b else h * _JUST_OVER)
                if stop - start >= size or (
                    count and _holds_ties(x, row_starts, among, start, stop, centre, h)
                ):
                    break  # if ties fill a span's window, its degree drops
                h = WIDENING * _distance(x, low, high, middle, centre, size)

            n, at = np.uint64(stop - start), np.uint64(start)
            scale = 1 / max(centre - x[start], x[stop - 1] - centre, NARROWEST)
            square, right, heaviest = 0.0, 0.0, 0
            for i in range(n):
                weight = w[at + i] * _power(kernel_factor(abs(x[at + i] - centre), h, a), b)
                weights[i], basis[0, i], heaviest = weight, 1.0, max(heaviest, _ranked(weight, i))
                square, right = square + weight, right + weight * y[at + i]
            used, at_target, estimate, height = 0, 1.0, 0.0, 0.0
            while square > SMALLEST_PIVOT:  # or the degree drops
                _eliminate(terms, used, square, right, at_target)
                part = terms[_G, used] / terms[_PIVOT, used]
                estimate += part * terms[_RIGHT, used]
                height += part * terms[_G, used]
                node = terms[_NODE, used] = x[start + (heaviest & _PLACES)]
                last, k, used = np.uint64(used), np.uint64(used + 1), used + 1
                if used == size:
                    break
                at_target *= (points[t] - node) * scale
                square, right, total, heaviest = 0.0, 0.0, 0.0, 0
                for i in range(n):
                    value = basis[k, i] = basis[last, i] * (x[at + i] - node) * scale
                    weight = weights[i] * value
                    square, right = square + weight * value, right + weight * y[at + i]
                    total, heaviest = total + weight, max(heaviest, _ranked(weight * value, i))
                terms[_LOWER + used, 0] = total
                for j in range(1, used):
                    total = 0.0
                    for i in range(n):
                        total += weights[i] * basis[k, i] * basis[np.uint64(j), i]
                    terms[_LOWER + used, j] = total
            found[ESTIMATE, trial, t] = estimate if used else np.nan
            found[LEVERAGE, trial, t] = height
            if len(found) <= VARIANCE:
                continue

            _substitute_back(terms, used)
            window, variance, share = (centre, h, scale, used, a, b), 0.0, 1.0
            for j in range(start, stop if noise.size else 0):
                own = _influence(terms, window, x[j])
                variance += own * own * noise[j]
            if weighted[0].size and x[middle] > centre:
                while place < weighted[1][curve + 1] and weighted[0][place] < centre:
                    place += 1
                own_rows = row_x, row_starts, first_row, stop_row, count, width
                gap = middle, (weighted[1][curve], place, weighted[1][curve + 1]), size
                share = _share(x, own_rows, weighted[0], gap, terms, window, height)
            found[VARIANCE, trial, t], found[SHARE, trial, t] = variance, share
            found[ABOVE, trial, t] = middle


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
