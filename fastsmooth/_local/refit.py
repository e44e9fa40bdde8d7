"""The careful fit of one window, for those whose sums have lost their digits.

Polynomials are made orthogonal on the points themselves, which is as accurate as a QR
factorisation. The tree keeps the points few.
"""

import numpy as np

from fastsmooth._core.compile import Floats, In2, IntsIn, Out, Out2, inline, loop
from fastsmooth._core.lanes import WIDTH, Lanes, lane, load, splat, store, where_less
from fastsmooth._local.kernels import GAUSSIAN_CELL, KernelIn, weight
from fastsmooth._local.solve import falling
from fastsmooth._local.tree import NODE, OFFSET, VALUES, TreeIn, gather
from fastsmooth._local.windows import AT, CENTRE, START, STOP, H

_MOST_PASSES = 8
_WORST_REACH = 1e4  # the most by which a node's proxies may magnify their rounding errors

# The rows of a window's work: K p, K, K w, K Σ q²/‖q‖², then each orthogonal polynomial q.
_INFLUENCE, _KERNEL, _MASS, _REACH, _BASIS = range(5)


@inline
def _total(value: Lanes) -> float:
    total = 0.0
    for k in range(WIDTH):
        total += lane(value, k)
    return total


@inline
def _inner(work: In2, first: int, second: int) -> tuple[float, float]:
    """The inner product of two rows, and the sum of its terms' sizes."""
    size = work.shape[1]
    total = bound = splat(0.0)
    for j in range(0, size, WIDTH):
        term = load(work, _MASS * size + j) * load(work, first * size + j)
        term *= load(work, second * size + j)
        total += term
        bound += where_less(term, 0.0, 0.0 - term, term)
    return _total(total), _total(bound)


@inline
def _add_row(work: Out2, row: int, factor: float, source: int) -> None:
    size = work.shape[1]
    for j in range(0, size, WIDTH):
        at = row * size + j
        store(work, at, load(work, at) + factor * load(work, source * size + j))


@loop
def _fit_window(
    points: In2, kernel: KernelIn, h: float, degree: int, deriv: int, at: float
) -> tuple[Floats, float]:
    """The rows of work on gathered points, and p(0), which is NaN if the points have no weight."""
    size = points.shape[1]
    work = np.empty((_BASIS + degree + 1, size))
    count, extent = splat(0.0), splat(0.0)
    for j in range(0, size, WIDTH):
        offset = load(points, OFFSET * size + j)
        factor = weight(kernel, offset, splat(h), splat(1 / h))
        mass = factor * load(points, VALUES * size + j)
        store(work, _INFLUENCE * size + j, splat(0.0))
        store(work, _KERNEL * size + j, factor)
        store(work, _MASS * size + j, mass)
        store(work, _REACH * size + j, splat(0.0))
        store(work, _BASIS * size + j, splat(1.0))
        count += where_less(0.0, mass, 1.0, where_less(mass, 0.0, 1.0, 0.0))
        extent += where_less(offset, 0.0, 0.0 - offset, offset)
    rank = min(degree + 1, int(_total(count)))
    per_scale = size / _total(extent) if rank > 1 else 1.0
    # Each polynomial's coefficients in t = offset·per_scale, and in the last column its norm.
    series = np.empty((rank, rank + 1))
    at_centre = 0.0 if rank else np.nan
    for k in range(rank):
        row = _BASIS + k
        for j in range(rank):
            series[k, j] = series[k - 1, j - 1] if j and k else 1.0 * (j == k)
        for j in range(0, size if k else 0, WIDTH):
            t = load(points, OFFSET * size + j) * per_scale
            store(work, row * size + j, t * load(work, (row - 1) * size + j))
        # Each pass gains 16 digits, and weights may differ by several times that.
        for _ in range(_MOST_PASSES):
            settled = True
            for lower in range(k - 1, -1, -1):
                overlap, bound = _inner(work, row, _BASIS + lower)
                if abs(overlap) > 1e-14 * bound:
                    settled = False
                    _add_row(work, row, -overlap / series[lower, rank], _BASIS + lower)
                    for j in range(k):
                        series[k, j] -= overlap / series[lower, rank] * series[lower, j]
            if settled:
                break
        norm = series[k, rank] = _inner(work, row, row)[0]
        if k and not abs(norm) > 1e-280 * series[0, rank]:  # x so close that offsets coincide
            break
        value = 0.0
        for j in range(k, deriv - 1, -1):
            value = value * at * per_scale + series[k, j] * falling(j, deriv)
        for _ in range(deriv):
            value *= per_scale
        at_centre += value / norm * series[k, 0]
        for j in range(0, size, WIDTH):
            q = load(work, row * size + j)
            weighted = q * load(work, _KERNEL * size + j) * (1 / abs(norm))
            store(work, j, load(work, j) + weighted * (value if norm > 0 else -value))
            store(work, _REACH * size + j, load(work, _REACH * size + j) + weighted * q)
    return work, at_centre


@loop
def refit(
    tree: TreeIn,
    windows: In2,
    kernel: KernelIn,
    degree: int,
    deriv: int,
    squared: bool,
    results: Out2,
) -> None:
    """Redo the results of `solve` that are NaN in row 0. Windows without weight stay NaN."""
    proxies = tree.proxies
    banned = np.empty(len(proxies), np.int64)
    for node in range(len(proxies)):
        banned[node] = 0
    for i in range(windows.shape[1] - WIDTH):
        centre, h = windows[CENTRE, i], windows[H, i]
        start, stop = int(windows[START, i]), int(windows[STOP, i])
        again = np.isnan(results[0, i])
        while again:
            points = gather(
                tree, start, stop, centre, np.inf if kernel.a else GAUSSIAN_CELL * h, banned
            )
            work, at_centre = _fit_window(points, kernel, h, degree, deriv, windows[AT, i] - centre)
            # Proxies may lie where their node has no data, and the polynomials be huge there.
            again, j, size = False, 0, points.shape[1]
            while j < size:
                node, length = int(points[NODE, j]), 1
                if node >= 0:
                    mass, reach, length = 0.0, 0.0, proxies.shape[2]
                    for k in range(j, j + length):
                        mass, reach = mass + points[VALUES, k], reach + abs(work[_REACH, k])
                    if not mass * reach <= _WORST_REACH * length:
                        again, banned[node] = True, 1
                j += length
            results[0, i] = at_centre
            for channel in range(1, len(results)):
                total = splat(0.0 * at_centre)
                for j in range(0, size, WIDTH):
                    factor = load(work, _INFLUENCE * size + j)
                    term = factor * load(points, (VALUES + channel) * size + j)
                    total += term * factor if squared else term
                results[channel, i] = _total(total)


@loop
def fill_influences(
    tree: TreeIn, windows: In2, kernel: KernelIn, degree: int, deriv: int, firsts: IntsIn, out: Out
) -> None:
    """Write K p at the x of each window, from ``out[firsts[i]]`` on. The tree has no proxies."""
    for i in range(windows.shape[1] - WIDTH):
        centre, start, stop = windows[CENTRE, i], int(windows[START, i]), int(windows[STOP, i])
        points = gather(tree, start, stop, centre, 0.0, firsts[:0])
        work, _ = _fit_window(points, kernel, windows[H, i], degree, deriv, windows[AT, i] - centre)
        for j in range(stop - start):
            out[firsts[i] + j] = work[_INFLUENCE, j]
