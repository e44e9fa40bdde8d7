"""The sums Σ K φⱼ φₖ w and Σ K φₖ w y over each window, in time that is free of its width.

A group's windows are cut into four parts: outer and inner, on the left and on the right. One end of
a part is the same for the whole group, and the targets are visited so that the other end only moves
outwards. So sums are only ever added to, and a huge y leaves no trace in windows that exclude it.

Within a part the kernel is a polynomial in s, the distance from where the moving end began. Its
coefficients depend on the target, and the sums of sʲ times each product do not. Expanding about an
edge keeps the digits of the tiny weights there. See docs/methods/local-fits.md.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from fastsmooth._local.kernels import GAUSSIAN_CELL
from fastsmooth._local.reduce.points import PointsIn, next_stretch
from fastsmooth._local.reduce.windows import CENTRE, LEFT, MIDDLE, NODE, RIGHT, SCALE, H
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


class Layout(NamedTuple):
    """Where the products φⱼ φₖ · value lie among the lanes.

    `lanes` holds j, k and the column of the value by (block of lanes, field, lane). `slots` is the
    place of each entry of the Gram matrix, then of each curve's right-hand side, row by row.
    """

    lanes: Floats
    slots: Ints


@cache
def layout(degree: int, curves: int) -> Layout:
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
    return Layout(lanes.copy(), np.array([products.index(product) for product in wanted]))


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

    `a`, `b` and `taylor` describe the kernel. `work` has `RING` + 1 rows of terms · WIDTH.
    This is one long function because each helper adds a tenth of a second to the first call.
    """
    keep_small()
    x, values, extents, n, count = points
    columns, degree, stride = values.shape[1], len(windows) - NODE, windows.shape[1]
    nodes = windows[NODE:]
    size, plane = work.shape[1], sums.size >> 1
    for job in range(4 * (firsts.size - 1)):
        first, last, part = firsts[job >> 2], firsts[(job >> 2) + 1] - 1, job & 3
        # The moving end goes left (−1) or right, and is an edge of the window (∓1) or its centre.
        way, edge = 2 * (part & 1) - 1, (part == 3) - (part == 0)
        begin, finish = (first, last) if way > 0 else (last, first)
        anchor = int(windows[LEFT + (part >> 1), first])
        # A kernel without |u| has one inner part, and a Gaussian has no other.
        moving = MIDDLE + edge if edge or a & 1 else RIGHT
        if (windows[moving, finish] - anchor) * way <= 0:
            continue
        centre, h, scale = windows[CENTRE, begin], windows[H, begin], windows[SCALE, begin]
        shift, per_h, widest = edge * h, way / h, np.inf
        if a == 0:
            shift, widest = (windows[CENTRE, last] - centre) / 2, GAUSSIAN_CELL * h
        for block in range(len(lanes)):
            left, right = load(lanes, 3 * block * WIDTH), load(lanes, (3 * block + 1) * WIDTH)
            column, curve = load(lanes, (3 * block + 2) * WIDTH), int(lanes[block, 2, 0])
            for at in range(0, size, WIDTH):
                store(work, at, splat(0.0))
            reached, state, i = anchor, 0, begin
            while (finish - i) * way >= 0:
                # Eight targets go together, and the sums after each of their points are kept in a
                # ring: a loop for each target would mispredict. One far from the last goes alone.
                batch = i & -WIDTH
                end = min(batch + WIDTH - 1, last) if way > 0 else max(batch, first)
                step = 1
                if (windows[moving, end] - reached) * way >= RING:
                    end, step = i, 0
                # The state at a cut is numbered known + cut · way.
                cut, known = int(windows[moving, end]), state - reached * way * step
                start, stop, reached = min(reached, cut), max(reached, cut), cut
                mirror = start + stop - 1 if step and way < 0 else -1  # to run leftwards
                # Add the new points: sʲ times each product, to the next state of the ring.
                while start < stop:
                    low, high, base, start = next_stretch(
                        extents, n, count, start, stop, centre + shift, widest, nodes, i, degree
                    )
                    for j in range(low, high):
                        row = j if mirror < 0 else mirror - j
                        own_x, w = x[np.uint64(row)], values[np.uint64(row), 0]
                        s = (shift - (base - centre + own_x)) * per_h
                        if columns > 2:  # a lane for each curve, or one curve in every lane
                            product = load(values, row * columns + curve)
                        else:
                            product = load_every(values, (row + 1) * columns - 1, 0)
                        product = where_less(column, 0.5, w, product)
                        if a == 0:
                            product *= math.exp(-0.5 * b * s * s)
                        k = 0
                        while k < degree:
                            factor = (base - nodes[np.uint64(k), begin] + own_x) * scale
                            product *= where_less(k, left, factor, 1.0)
                            product *= where_less(k, right, factor, 1.0)
                            k += 1
                        before, state = state * size, (state + step) & RING - 1
                        after, at = state * size, 0
                        while at < size:
                            store(work, after + at, load(work, before + at) + product)
                            at += WIDTH
                            store(work, after + at, load(work, before + at) + product * s)
                            product, at = product * (s * s), at + WIDTH
                # Weigh each target's state by its own series of the kernel.
                own_h = load(windows, H * stride + batch)
                moved = load(windows, CENTRE * stride + batch) - centre + (edge * own_h - shift)
                _expand(a, b, taylor, edge & 1, moved * way / own_h, h / own_h, work)
                while (end - i) * way >= 0:
                    own = (known + int(windows[moving, np.uint64(i)]) * way * step) & RING - 1
                    total, leading = _contract(work, own, i - batch)
                    out = i * sums.shape[2] + block * WIDTH
                    store(sums, out, load(sums, out) + total)
                    store(sums, plane + out, load(sums, plane + out) + leading)
                    i += way
