"""The sums Σ K(u) v uᵏ over each window, u = (x − centre)/h, in time that is free of h.

Eight neighbouring targets, a batch, go through the lanes together. The points common to their
windows, the core, enter by their moments; the few others enter one by one. The batches of a group
share one origin, and their cores overlap: each is a suffix, a shared part and a prefix.
"""

import numpy as np

from fastsmooth._core.compile import Floats, In, In2, In3, Ints, Out, Out3, inline, loop
from fastsmooth._core.lanes import WIDTH, Lanes, load, splat, store, where_less
from fastsmooth._local.kernels import GAUSSIAN_CELL, Kernel, KernelIn, expand, gaussian, weight
from fastsmooth._local.moments import BLOCK, add_running_moments
from fastsmooth._local.tree import OFFSET, VALUES, Tree, TreeIn, gather
from fastsmooth._local.windows import CENTRE, MIDDLE, START, STOP, H

_GROUP = 2048  # targets
_JUMP = 256  # points between one target's window and the next, beyond which the tree is quicker
_SHORT = 512  # points in a core that are summed without the tree
_MOST_TERMS = 32
_STEP = 3  # powers that are summed at a time
_CANCELLATION = 8.0  # about how much larger the terms of a kernel's expansion are than their sum


@inline
def _next_group(x: In, windows: In2, kernel: Kernel, first: int) -> tuple[int, bool]:
    """Where the group that begins at a target ends, and whether its windows have cores."""
    count = windows.shape[1] - WIDTH
    start, middle, stop = windows[START, first], windows[MIDDLE, first], windows[STOP, first]
    h, odd = windows[H, first], kernel.a & 1
    few = 160 if kernel.a == 0 else 96 if odd else 64
    last = first + 1
    if stop - start < few:
        while last < min(first + WIDTH, count):
            start, stop = min(start, windows[START, last]), max(stop, windows[STOP, last])
            if stop - start > 2 * few:
                break
            last += 1
        return last, False
    # The origin must be near every target, on the scale of the kernel and on that of the data.
    room = min(h if kernel.a == 0 else h / 2, (x[int(stop) - 1] - x[int(start)]) / 2)
    while last < min(first + _GROUP, count):
        fits = windows[CENTRE, last] - windows[CENTRE, first] <= room
        if kernel.a == 0:
            fits &= windows[H, last] == h
        else:
            for row in range(START, STOP + 1):
                jump = windows[row, last] - windows[row, last - 1]
                fits &= (jump >= 0) & (jump <= _JUMP)
            fits &= windows[START, last] <= (middle if odd else stop)
            fits &= (windows[MIDDLE, last] <= stop) & (2 * windows[H, last] > h)
        if not fits:
            break
        last += 1
    return last, True


@inline
def _gaussian_terms(largest: float) -> int:
    """How many terms of the series of exp(z) are needed, up to a largest z."""
    terms, size = 1, largest
    while size > 1e-13 and terms < _MOST_TERMS:
        terms += 1
        size *= largest / terms
    return terms


@inline
def _union(windows: In2, first: int, last: int) -> tuple[int, int]:
    start, stop = windows[START, first], windows[STOP, first]
    for i in range(first + 1, last):
        start, stop = min(start, windows[START, i]), max(stop, windows[STOP, i])
    return int(start), int(stop)


@inline
def _cut_cores(windows: In2, kernel: Kernel, first: int, last: int) -> Ints:
    """The start and stop of each batch's core; of its two halves, if the kernel has |u|."""
    batches, odd = -(-(last - first) // WIDTH), kernel.a & 1
    cuts = np.empty((2 + 2 * odd, batches), np.int64)
    start, stop = _union(windows, first, last if kernel.a == 0 else first)
    for b in range(batches):
        left = first + b * WIDTH
        right = min(left + WIDTH, last) - 1
        if kernel.a:
            start, stop = int(windows[START, right]), int(windows[STOP, left])
        cuts[0, b], cuts[-1, b] = start, stop
        if odd:
            cuts[1, b], cuts[2, b] = windows[MIDDLE, left], windows[MIDDLE, right]
    return cuts


@inline
def _core_moments(
    tree: Tree, kernel: Kernel, cuts: Ints, origin: float, scale: float, count: int
) -> Floats:
    """The moments (side, batch, channel, order) of the cores; times K(t), for a Gaussian."""
    x, values = tree.x, tree.values
    sides, batches = len(cuts) // 2, cuts.shape[1]
    table = np.empty((sides, batches, len(values), -(-count // BLOCK) * BLOCK))
    for at in range(0, table.size, WIDTH):
        store(table, at, splat(0.0))
    ends = np.empty(batches, np.int64)
    for side in range(sides):
        starts, stops, own = cuts[2 * side], cuts[2 * side + 1], table[side]
        start, stop = starts[-1], stops[0]
        add_running_moments(x, values, origin, scale, start, starts, own)
        if kernel.a and stop - start < _SHORT:
            stop = start
        add_running_moments(x, values, origin, scale, stop, stops, own)
        if stop > start:
            widest = np.inf if kernel.a else GAUSSIAN_CELL * scale
            points = gather(tree, start, stop, origin, widest, ends[:0])
            size = points.shape[1]
            for j in range(0, 0 if kernel.a else size, WIDTH):
                factor = gaussian(load(points, OFFSET * size + j) * (1 / scale), kernel.b)
                for at in range(VALUES * size + j, points.size, size):
                    store(points, at, load(points, at) * factor)
            for b in range(batches):
                ends[b] = size
            add_running_moments(points[OFFSET], points[VALUES:], 0.0, scale, 0, ends, own)
    return table


@inline
def _add_three(totals: Out3, channel: int, order: int, a: Lanes, b: Lanes, c: Lanes) -> None:
    at = (channel * totals.shape[1] + order) * WIDTH
    store(totals, at, load(totals, at) + a)
    store(totals, at + WIDTH, load(totals, at + WIDTH) + b)
    store(totals, at + 2 * WIDTH, load(totals, at + 2 * WIDTH) + c)


@inline
def _add_core(moments: In3, side: int, b: int, series: Out, terms: int, totals: Out3) -> None:
    """Add Σ K v tᵏ, from the kernel's series and the core's moments."""
    for channel in range(moments.shape[2]):
        for order in range(0, totals.shape[1], _STEP):
            s0 = s1 = s2 = splat(0.0)
            m0, m1 = moments[side, b, channel, order], moments[side, b, channel, order + 1]
            for j in range(terms):
                m2 = moments[side, b, channel, np.uint64(order + j + 2)]
                term = load(series, j * WIDTH)
                s0, s1, s2 = s0 + term * m0, s1 + term * m1, s2 + term * m2
                m0, m1 = m1, m2
            _add_three(totals, channel, order, s0, s1, s2)


@inline
def _recentre(totals: Out3, c: Lanes, r: Lanes) -> None:
    """Turn sums in powers of t into sums in powers of u = r (t − c)."""
    count = totals.shape[1]
    for channel in range(len(totals) - 1):
        base = channel * count * WIDTH
        for k in range(1, count):
            before = load(totals, base + (k - 1) * WIDTH)
            for at in range(base + k * WIDTH, base + count * WIDTH, WIDTH):
                here = load(totals, at)
                store(totals, at, (here - c * before) * r)
                before = here


@inline
def _add_points(
    tree: Tree, windows: In2, kernel: Kernel, i: int, start: int, stop: int, totals: Out3
) -> None:
    """Add the points from `start` to `stop` to the windows of the batch at target i."""
    x, values, stride = tree.x, tree.values, windows.shape[1]
    centre, h = load(windows, CENTRE * stride + i), load(windows, H * stride + i)
    own_start, own_stop = load(windows, START * stride + i), load(windows, STOP * stride + i)
    per_h = 1.0 / h
    for channel in range(0, len(values), 2):
        other = min(channel + 1, len(values) - 1)
        for order in range(0, totals.shape[1], _STEP):
            s0 = s1 = s2 = t0 = t1 = t2 = splat(0.0)
            place = splat(start + 0.5)
            for j in range(np.uint64(start), np.uint64(stop)):
                outside = (place - own_start) * (place - own_stop)
                place += 1.0
                offset = where_less(outside, 0.0, x[j] - centre, 0.0)
                u = offset * per_h
                k0 = where_less(outside, 0.0, weight(kernel, offset, h, per_h), 0.0)
                left = order
                while left > 0:
                    k0, left = k0 * (u * u * u), left - _STEP
                k1 = k0 * u
                k2 = k1 * u
                v, w = values[channel, j], values[other, j]
                s0, s1, s2 = s0 + k0 * v, s1 + k1 * v, s2 + k2 * v
                t0, t1, t2 = t0 + k0 * w, t1 + k1 * w, t2 + k2 * w
            _add_three(totals, channel, order, s0, s1, s2)
            if other > channel:
                _add_three(totals, other, order, t0, t1, t2)


@loop
def window_sums(tree: TreeIn, windows: In2, kernel: KernelIn, degree: int) -> Floats:
    """The sums (channel, k, target) for k up to twice the degree.

    An added last channel has, at even k, the size of the terms that cancelled in the first.
    """
    channels, count, stride = len(tree.values), 2 * degree + 1, windows.shape[1]
    sums = np.empty((channels + 1, count, stride))
    totals = np.empty((channels + 1, -(-count // _STEP) * _STEP, WIDTH))
    series = np.empty(_MOST_TERMS * WIDTH)
    cuts, moments = np.empty((0, 0), np.int64), np.empty((0, 0, 0, 0))
    first = 0
    while first < stride - WIDTH:
        last, has_core = _next_group(tree.x, windows, kernel, first)
        half = (windows[CENTRE, last - 1] - windows[CENTRE, first]) / 2
        origin, scale = windows[CENTRE, first] + half, windows[H, first]
        terms = kernel.a * kernel.b + 1
        if has_core:
            if kernel.a == 0:
                terms = _gaussian_terms(10 * kernel.b * half / scale)
            cuts = _cut_cores(windows, kernel, first, last)
            moments = _core_moments(tree, kernel, cuts, origin, scale, terms + totals.shape[1] - 1)
        sides = len(moments) if has_core else 0
        for b in range(-(-(last - first) // WIDTH)):
            i = first + b * WIDTH
            for at in range(0, totals.size, WIDTH):
                store(totals, at, splat(0.0))
            c = (load(windows, CENTRE * stride + i) - origin) * (1 / scale)
            r = scale / load(windows, H * stride + i)
            for side in range(sides):
                expand(kernel, c, r if side else 0.0 - r, terms, series)
                _add_core(moments, side, b, series, terms, totals)
                factor, shift = splat(_CANCELLATION), splat(moments[side, b, 0, 0])
                for k in range(0, count, 2):
                    at = (channels * totals.shape[1] + k) * WIDTH
                    store(totals, at, load(totals, at) + factor * (moments[side, b, 0, k] + shift))
                    factor, shift = factor * r * r, shift * c * c
            if has_core:
                _recentre(totals, c, r)
            start, end = _union(windows, i, min(i + WIDTH, last))
            for side in range(sides + 1):
                stop = cuts[2 * side, b] if side < sides else end
                if start < stop:
                    _add_points(tree, windows, kernel, i, start, stop, totals)
                if side < sides:
                    start = cuts[2 * side + 1, b]
            for channel in range(channels + 1):
                for k in range(count):
                    total = load(totals, (channel * totals.shape[1] + k) * WIDTH)
                    store(sums, (channel * count + k) * stride + i, total)
        first = last
    return sums
