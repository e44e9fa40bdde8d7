"""The sums Σ K φⱼ φₖ w and Σ K φₖ w y over each window, in time that is free of its width.

A group's windows are cut into four parts: outer and inner, on the left and on the right. One end of
a part is the same for the whole group, and the targets are visited so that the other end only moves
outwards. So sums are only ever added to, and a huge y leaves no trace in windows that exclude it.

Within a part the kernel is a polynomial in s, the distance from where the moving end began. Its
coefficients depend on the target, and the sums of sʲ times each product do not. Expanding about an
edge keeps the digits of the tiny weights there. See docs/internals/local-fits.md.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from fastsmooth._local.kernels import GAUSSIAN_CELL
from fastsmooth._local.reduce.points import PointsIn, next_stretch
from fastsmooth._local.reduce.windows import (
    CENTRE,
    LEFT,
    MIDDLE,
    NODE,
    RIGHT,
    SCALE,
    START,
    STOP,
    H,
)
from fastsmooth._runtime.compile import Floats, In2, In3, Ints, IntsIn, Out2, Out3, inline, loop
from fastsmooth._runtime.lanes import (
    WIDTH,
    Lanes,
    keep_small,
    load,
    load_every,
    splat,
    store,
    where_less,
)

RING = 32
"""How many successive states of the sums are kept; a power of two."""

# For each part: the rows of the windows with its fixed and its moving end; which way that moves;
# and where it is, in bandwidths from the centre.
_PARTS = np.array(
    [
        (LEFT, START, -1, -1),  # outer left
        (LEFT, MIDDLE, +1, 0),  # inner left
        (RIGHT, MIDDLE, -1, 0),  # inner right
        (RIGHT, STOP, +1, +1),  # outer right
    ]
)


class LaneLayout(NamedTuple):
    """Where the products φⱼ φₖ · value lie among the lanes.

    `lanes` holds j, k and the column of the value by (block of lanes, field, lane). `slots` is the
    place of each entry of the Gram matrix, then of each curve's right-hand side, row by row.
    """

    lanes: Floats
    slots: Ints


@cache
def layout(degree: int, curves: int) -> LaneLayout:
    """One curve shares its lanes with the Gram matrix; several have a lane each."""
    orders, unused = range(degree + 1), (0, 0, 0)
    products = [(j, k, 0) for k in orders for j in orders if j <= k]
    for k in orders:
        if curves > 1:
            products += [unused] * (-len(products) % WIDTH)
        products += [(0, k, 1 + curve) for curve in range(curves)]
    products += [unused] * (-len(products) % WIDTH)
    wanted = [(min(j, k), max(j, k), 0) for j in orders for k in orders]
    wanted += [(0, k, 1 + curve) for curve in range(curves) for k in orders]
    lanes = np.array(products, float).reshape(-1, WIDTH, 3).transpose(0, 2, 1)
    return LaneLayout(lanes.copy(), np.array([products.index(product) for product in wanted]))


@inline
def _expand(a: int, b: int, taylor: In3, side: int, e: Lanes, ratio: Lanes, work: Out2) -> None:
    """Write eight targets' series of the kernel at e + ratio · s, in the last row of the work.

    A Gaussian's leaves out the factor K(s), which the points carry.
    """
    power, term = splat(1.0), splat(0.0)
    for j in range(taylor.shape[1]):
        if a == 0 and j:
            term *= e * (-b / j)
        else:
            term, m = splat(0.0), taylor.shape[1] - j
            while m:
                m -= 1
                term = term * e + taylor[side, j, np.uint64(m)]
        store(work, RING * work.shape[1] + j * WIDTH, term * power)
        power *= ratio


@inline
def _contract(work: Out2, state: int, target: int) -> tuple[Lanes, Lanes]:
    """A state of the sums times one target's series; and the size of the first term."""
    size = work.shape[1]
    at, series = state * size, RING * size + target
    first = work[RING, np.uint64(target)]
    even, leading = load(work, at) * first, load(work, at) * abs(first)
    odd, k = load(work, at + WIDTH) * load_every(work, series + WIDTH, 0), 2 * WIDTH
    while k < size:
        even += load(work, at + k) * load_every(work, series + k, 0)
        odd += load(work, at + k + WIDTH) * load_every(work, series + k + WIDTH, 0)
        k += 2 * WIDTH
    return even + odd, leading


@inline
def _add_powers(work: Out2, before: int, after: int, product: Lanes, s: float) -> None:
    """Make one state of the sums from another, by adding the product times each power of s."""
    size, at = work.shape[1], 0
    source, target = before * size, after * size
    while at < size:
        store(work, target + at, load(work, source + at) + product)
        at += WIDTH
        store(work, target + at, load(work, source + at) + product * s)
        product, at = product * (s * s), at + WIDTH


@loop
def sweep(
    points: PointsIn,
    windows: In2,
    firsts: IntsIn,
    a: int,
    b: int,
    taylor: In3,
    lanes: In3,
    work: Out2,
    sums: Out3,
) -> None:
    """Add to ``sums[0]``, by (target, slot), and to ``sums[1]`` the size of each first term.

    `firsts` begins each group. `a`, `b` and `taylor` describe the kernel, and `lanes` is the
    `LaneLayout`'s. `work` has `RING` + 1 rows of terms · WIDTH. The loops stay in one function,
    which runs and compiles sooner than several.
    """
    keep_small()
    x, values, extents, n, count = points
    nodes, degree = windows[NODE:], len(windows) - NODE
    columns, stride = values.shape[1], windows.shape[1]
    for job in range((firsts.size - 1) * len(_PARTS)):
        group, part = job // len(_PARTS), job % len(_PARTS)
        fixed, moving = _PARTS[part, 0], _PARTS[part, 1]
        way = 1 if _PARTS[part, 2] > 0 else -1  # knowing that it is ±1, LLVM spares the products
        edge = _PARTS[part, 3]
        if moving == MIDDLE and a % 2 == 0:
            moving = RIGHT  # without |u| in the kernel, the inner left part takes both sides
        first, last = firsts[group], firsts[group + 1] - 1
        begin, finish = (first, last) if way > 0 else (last, first)
        anchor = int(windows[fixed, first])
        if (windows[moving, finish] - anchor) * way <= 0:
            continue  # the part is empty for every target
        centre, h, scale = windows[CENTRE, begin], windows[H, begin], windows[SCALE, begin]
        # s is 0 this far from the first centre. A Gaussian has one part, about the group's middle.
        origin = edge * h if a else (windows[CENTRE, last] - centre) / 2
        per_h, widest = way / h, np.inf if a else GAUSSIAN_CELL * h

        for block in range(len(lanes)):
            orders_j = load(lanes, 3 * block * WIDTH)
            orders_k = load(lanes, (3 * block + 1) * WIDTH)
            column, first_column = load(lanes, (3 * block + 2) * WIDTH), int(lanes[block, 2, 0])
            for at in range(0, work.shape[1], WIDTH):
                store(work, at, splat(0.0))

            reached, state, i = anchor, 0, begin
            while (finish - i) * way >= 0:
                # Eight targets go together, and the sums after each of their points are kept in a
                # ring of states: a loop for each target would mispredict. One that is far from the
                # last goes alone, and its points are all added to one state.
                batch = i & -WIDTH
                end = min(batch + WIDTH - 1, finish) if way > 0 else max(batch, finish)
                step = 1
                if (windows[moving, end] - reached) * way >= RING:
                    end, step = i, 0
                state_at_zero = state - reached * way * step
                cut = int(windows[moving, end])
                start, stop, reached = min(reached, cut), max(reached, cut), cut
                mirror = start + stop - 1 if step and way < 0 else -1  # to run leftwards

                # Add each new point: its value times φⱼ φₖ, times each power of s.
                while start < stop:
                    low, high, base, start = next_stretch(
                        extents, n, count, start, stop, centre + origin, widest, nodes, i, degree
                    )
                    for j in range(low, high):
                        row = j if mirror < 0 else mirror - j
                        own_x = x[np.uint64(row)]
                        s = (origin - (base - centre + own_x)) * per_h
                        if columns > 2:  # a lane for each curve's w·y, or the one in every lane
                            wy = load(values, row * columns + first_column)
                        else:
                            wy = load_every(values, (row + 1) * columns - 1, 0)
                        product = where_less(column, 0.5, values[np.uint64(row), 0], wy)
                        if a == 0:
                            product *= math.exp(-0.5 * b * s * s)
                        k = 0
                        while k < degree:
                            factor = (base - nodes[np.uint64(k), begin] + own_x) * scale
                            product *= where_less(k, orders_j, factor, 1.0)
                            product *= where_less(k, orders_k, factor, 1.0)
                            k += 1
                        before, state = state, (state + step) & RING - 1
                        _add_powers(work, before, state, product, s)

                # Weigh the state at each target's own cut by its own series of the kernel.
                own_h = load(windows, H * stride + batch)
                moved = load(windows, CENTRE * stride + batch) - centre + (edge * own_h - origin)
                _expand(a, b, taylor, abs(edge), moved * way / own_h, h / own_h, work)
                while (end - i) * way >= 0:
                    own_cut = int(windows[moving, np.uint64(i)])
                    own = (state_at_zero + own_cut * way * step) & RING - 1
                    total, leading = _contract(work, own, i - batch)
                    out = i * sums.shape[2] + block * WIDTH
                    store(sums, out, load(sums, out) + total)
                    out += sums.size >> 1
                    store(sums, out, load(sums, out) + leading)
                    i += way
