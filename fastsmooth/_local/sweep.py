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

from fastsmooth._core.compile import Floats, In2, In3, Ints, IntsIn, Out2, Out3, loop
from fastsmooth._core.lanes import WIDTH, load, splat, store, where_less
from fastsmooth._local.kernels import GAUSSIAN_CELL
from fastsmooth._local.points import PointsIn, next_stretch
from fastsmooth._local.windows import CENTRE, LEFT, MIDDLE, NODE, RIGHT, SCALE, START, H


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
    """Add to ``sums[0]``, by (target, slot), and to ``sums[1]`` the size of what cancelled.

    `a`, `b` and `taylor` describe the kernel. `work` has shape (2, terms · WIDTH).
    """
    x, values, _, _, _ = points
    columns, degree, stride = values.shape[1], len(windows) - NODE, windows.shape[1]
    series, plane = work.shape[1], sums.size >> 1
    for job in range(4 * (firsts.size - 1)):
        first, last, part = firsts[job >> 2], firsts[(job >> 2) + 1] - 1, job & 3
        way, edge = 2 * (part & 1) - 1, (part == 3) - (part == 0)
        begin, finish = (first, last) if way > 0 else (last, first)
        anchor = int(windows[LEFT + (part >> 1), first])
        # A kernel without |u| has one inner part, and a Gaussian has no other.
        moving = START + 2 * (edge > 0) if edge else MIDDLE if a & 1 else RIGHT
        if (windows[moving, finish] - anchor) * way <= 0:
            continue
        centre, h, scale = windows[CENTRE, begin], windows[H, begin], windows[SCALE, begin]
        shift, per_h, terms = edge * h, way / h, taylor.shape[1]
        widest = np.inf if a else GAUSSIAN_CELL * h
        if a == 0:
            shift, size, terms = (windows[CENTRE, last] - centre) / 2, 1.0, 0
            while size > 1e-16 and terms < taylor.shape[1]:
                size *= (13 * b * shift / h) * (13 * b * shift / h) / ((terms + 1) * (terms + 2))
                terms += 2
        for block in range(len(lanes)):
            left, right = load(lanes, 3 * block * WIDTH), load(lanes, (3 * block + 1) * WIDTH)
            column, curve = load(lanes, (3 * block + 2) * WIDTH), int(lanes[block, 2, 0])
            for j in range(terms):
                store(work, j * WIDTH, splat(0.0))
            reached, batch, i = anchor, -1, begin - way
            while i != finish:
                i += way
                cut = int(windows[moving, i])
                start, stop, reached = min(reached, cut), max(reached, cut), cut
                while start < stop:
                    low, high, base, start = next_stretch(
                        points, start, stop, centre + shift, widest, windows, i, degree
                    )
                    for row in range(np.uint64(low), np.uint64(high)):
                        s = (shift - (base - centre + x[row])) * per_h
                        if columns > 2:
                            product = load(values, np.int64(row) * columns + curve)
                        else:
                            product = splat(values[row, np.uint64(columns - 1)])
                        product = where_less(column, 0.5, values[row, 0], product)
                        if a == 0:
                            product *= math.exp(-0.5 * b * s * s)
                        k = 0
                        while k < degree:
                            node = windows[np.uint64(NODE + k), np.uint64(i)]
                            factor = (base - node + x[row]) * scale
                            product *= where_less(k, left, factor * factor, 1.0) * where_less(
                                k, left, 1.0, where_less(k, right, factor, 1.0)
                            )
                            k += 1
                        at = 0
                        while at < terms * WIDTH:
                            store(work, at, load(work, at) + product)
                            store(work, at + WIDTH, load(work, at + WIDTH) + product * s)
                            product, at = product * (s * s), at + 2 * WIDTH
                if i & -WIDTH != batch:  # the kernel's series, for eight targets at a time
                    batch = i & -WIDTH
                    own_h = load(windows, H * stride + batch)
                    ratio = h / own_h
                    e = load(windows, CENTRE * stride + batch) - centre + (edge * own_h - shift)
                    e, power, term = e * ratio * per_h, splat(1.0), splat(0.0)
                    for j in range(terms):
                        if a == 0 and j:
                            term *= e * (-b / j)
                        else:
                            term, m = splat(0.0), taylor.shape[1] - j
                            while m:
                                m -= 1
                                term = term * e + taylor[edge & 1, j, np.uint64(m)]
                        store(work, series + j * WIDTH, term * power)
                        power *= ratio
                even = odd = bound = splat(0.0)
                at = 0
                while at < terms * WIDTH:
                    place = np.uint64(at + i - batch)
                    even += load(work, at) * work[1, place]
                    bound += load(work, at) * abs(work[1, place])
                    odd += load(work, at + WIDTH) * work[1, place + np.uint64(WIDTH)]
                    at += 2 * WIDTH
                at = i * sums.shape[2] + block * WIDTH
                store(sums, at, load(sums, at) + (even + odd))
                store(sums, plane + at, load(sums, plane + at) + bound)
