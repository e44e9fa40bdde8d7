"""Moments Σ v tᵏ of a stretch of data, and the few proxy points that have the same moments.

Values v come in channels: first the weights w, then w·y for each curve. Moments are only ever
added to, so a huge y or a dense clump leaves no trace in the sums that exclude it.
"""

import numpy as np

from fastsmooth._core.compile import Floats, In, In2, IntsIn, Out2, Out3, inline, loop
from fastsmooth._core.lanes import WIDTH, Lanes, load, splat, store, where_less

BLOCK = 2 * WIDTH
"""Moments are summed this many at a time, so their tables are padded to a multiple of it."""

_BITS = np.array([[k >> bit & 1 for k in range(WIDTH)] for bit in range(3)], np.float64)


def _leja_points(count: int) -> Floats:
    """Points of [−1, 1], each as far as can be from those before, so any first few interpolate."""
    grid = np.linspace(-1, 1, 1025)
    distance, points = np.ones(grid.size), np.empty(count)
    for k in range(count):
        points[k] = grid[distance.argmax()]
        distance *= np.abs(grid - points[k])
    return points


PROXY_POINTS = _leja_points(3 * BLOCK)


@inline
def powers(t: float) -> tuple[Lanes, float]:
    """The lanes 1, t, …, t⁷, and t⁸."""
    t2 = t * t
    t4 = t2 * t2
    value = where_less(load(_BITS, 0), 0.5, 1.0, t) * where_less(load(_BITS, WIDTH), 0.5, 1.0, t2)
    return value * where_less(load(_BITS, 2 * WIDTH), 0.5, 1.0, t4), t4 * t4


@loop
def add_running_moments(
    x: In, values: In2, origin: float, scale: float, edge: int, cuts: IntsIn, table: Out3
) -> None:
    """Add to ``table[b]`` the moments in t = (x − origin)/scale between `edge` and ``cuts[b]``.

    The cuts increase, and lie all on one side of the edge.
    """
    channels, size = values.shape[0], table.shape[2]
    per_scale = 1 / scale
    backwards = cuts[0] < edge
    for channel in range(0, channels, 2):
        other = min(channel + 1, channels - 1)
        for order in range(0, size, BLOCK):
            low = high = other_low = other_high = splat(0.0)
            reached = edge
            for step in range(cuts.size):
                b = cuts.size - 1 - step if backwards else step
                for j in range(np.uint64(min(reached, cuts[b])), np.uint64(max(reached, cuts[b]))):
                    first, t8 = powers((x[j] - origin) * per_scale)
                    if order:
                        first = first * (t8 * t8 if order == BLOCK else (t8 * t8) ** 2)
                    second = first * t8
                    low += first * values[channel, j]
                    high += second * values[channel, j]
                    other_low += first * values[other, j]
                    other_high += second * values[other, j]
                reached = cuts[b]
                at = (b * channels + channel) * size + order
                store(table, at, load(table, at) + low)
                store(table, at + WIDTH, load(table, at + WIDTH) + high)
                if other > channel:
                    at += size
                    store(table, at, load(table, at) + other_low)
                    store(table, at + WIDTH, load(table, at + WIDTH) + other_high)


@loop
def moments_to_proxies(table: Out2, count: int) -> None:
    """Replace each row's first moments by the values at `PROXY_POINTS` that have those moments.

    This is the algorithm of Björck and Pereyra for a Vandermonde system.
    """
    z = PROXY_POINTS
    for k in range(count - 1):
        for row in range(len(table)):
            before = table[row, k]
            for j in range(np.uint64(k + 1), np.uint64(count)):
                before, table[row, j] = table[row, j], table[row, j] - z[k] * before
    for k in range(count - 2, -1, -1):
        for row in range(len(table)):
            before = table[row, k]
            for j in range(k + 1, count):
                here = table[row, j] / (z[j] - z[j - k - 1])
                table[row, j - 1], before = before - here, here
            table[row, count - 1] = before
