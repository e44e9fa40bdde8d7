"""Groups of neighbouring targets that share their sums, and the polynomial basis of each.

The basis is Newton's: φ₀ = 1 and φₖ₊₁ = φₖ · (x − nodeₖ) · scale.
"""

import math

from fastsmooth._local.kernels import GAUSSIAN_CELL, GAUSSIAN_REACH
from fastsmooth._local.reduce.points import PointsIn, next_stretch
from fastsmooth._local.reduce.windows import (
    CENTRE,
    LEFT,
    NARROWEST,
    NODE,
    REACH,
    RIGHT,
    SCALE,
    START,
    STOP,
    H,
)
from fastsmooth._runtime.compile import In, In2, IntsIn, IntsOut, Out2, inline, loop
from fastsmooth._runtime.lanes import WIDTH, keep_small


@inline
def _may_join(windows: In2, a: int, first: int, i: int) -> bool:
    """Whether target i may follow the one before it, in the group that `first` begins."""
    h, reach = windows[H, first], windows[REACH, first]
    # A Gaussian's series reaches further, unless the tiny weights of a sparse window matter.
    room = h / 2 if a else 2 * h if reach <= GAUSSIAN_REACH * h else h / 4
    is_near = windows[CENTRE, i] - windows[CENTRE, first] + abs(windows[H, i] - h) <= room
    starts_later = windows[START, i] >= windows[START, i - 1]
    stops_later = windows[STOP, i] >= windows[STOP, i - 1]
    return is_near & starts_later & stops_later & ((a > 0) | (windows[REACH, i] == reach))


@inline
def _first_from(x: In, low: int, high: int, centre: float, offset: float) -> int:
    """The first point of a range with x − centre ≥ offset; or the range's end."""
    while low < high:
        probe = (low + high) >> 1
        if x[probe] - centre < offset:
            low = probe + 1
        else:
            high = probe
    return low


@loop
def form_groups(points: PointsIn, a: int, most: int, windows: Out2, firsts: IntsOut) -> int:
    """Write the first target of each group and an end, and return how many numbers that is.

    `a` is the kernel's. Sets LEFT, RIGHT and SCALE, and every node at the group's middle target.
    """
    keep_small()
    x, count = points[0], windows.shape[1] - WIDTH
    groups = first = 0
    while first < count:
        last = first
        while (
            last + 1 < count and last + 1 - first < most and _may_join(windows, a, first, last + 1)
        ):
            last += 1
        start, stop = int(windows[START, first]), int(windows[STOP, last])
        left, right = start, stop
        if a:
            # The outer parts end a third of the way from the innermost edge to the nearest centre.
            centre, shared_stop = windows[CENTRE, first], int(windows[STOP, first])
            spread = windows[CENTRE, last] - centre
            to_left = (spread - windows[H, last]) * (2 / 3)
            to_right = (spread + 2 * windows[H, first]) / 3
            left = min(
                _first_from(x, int(windows[START, last]), stop, centre, to_left), shared_stop
            )
            right = _first_from(x, left, shared_stop, centre, to_right)
        node, scale = x[start], 0.0  # on one x, only a constant is fitted
        if stop > start + 1:
            node = windows[CENTRE, (first + last) >> 1]
            scale = 1 / max(x[stop - 1] - x[start], NARROWEST)
        for i in range(first, last + 1):
            windows[LEFT, i], windows[RIGHT, i], windows[SCALE, i] = left, right, scale
            for k in range(NODE, len(windows)):
                windows[k, i] = node
        firsts[groups] = first
        groups, first = groups + 1, last + 1
    firsts[groups] = count
    return groups + 1


@loop
def choose_nodes(points: PointsIn, a: int, b: int, firsts: IntsIn, windows: Out2) -> None:
    """Put each node where the basis polynomial before it weighs most, in a group's middle window.

    These are weighted Leja points, the pivots of Gaussian elimination. They make the basis well
    conditioned however the points clump and their weights differ.
    """
    keep_small()
    x, values, extents, n, count = points
    nodes = windows[NODE:]
    for group in range(firsts.size - 1):
        i = (firsts[group] + firsts[group + 1]) >> 1
        centre, h, scale = windows[CENTRE, i], windows[H, i], windows[SCALE, i]
        for k in range(len(nodes)):
            node, widest = centre, GAUSSIAN_CELL * h
            best_start, best_stop = int(windows[START, i]), int(windows[STOP, i])
            # While the best candidate is a proxy, look again within its block.
            while best_start < best_stop:
                start, stop, best, limit = best_start, best_stop, 0.0, widest
                best_stop = 0
                while start < stop:
                    edge = centre + math.copysign(h, x[start] - centre)
                    low, high, base, end = next_stretch(
                        extents, n, count, start, stop, edge, limit, nodes, i, k
                    )
                    for j in range(low, high):
                        distance = abs(base - centre + x[j])
                        size = values[j, 0] * (1.0 if a else math.exp(-0.5 * (distance / h) ** 2))
                        for _ in range(b if a else 0):
                            size *= (h - distance) / h
                        for lower in range(k):
                            factor = (base - nodes[lower, i] + x[j]) * scale
                            size *= factor * factor
                        if size > best:
                            best, node, widest = size, base + x[j], (x[end - 1] - x[start]) / 2
                            best_start, best_stop = start, end if j >= n else 0
                    start = end
            for target in range(firsts[group], firsts[group + 1]):
                nodes[k, target] = node
