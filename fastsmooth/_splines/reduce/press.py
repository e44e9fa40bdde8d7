"""The leave-one-out errors of some fits: the one criterion that needs another pass."""

from typing import Annotated

import numpy as np
from numba import types

from fastsmooth._data.sample import Sample, take_columns
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out2, inline, loop
from fastsmooth._runtime.lanes import WIDTH, Lanes, load, splat, store, where_less
from fastsmooth._select.criteria import NO_SLACK
from fastsmooth._splines.basis.mesh import Mesh
from fastsmooth._splines.reduce.runs import RUN, clear_padding, grouped_blocks, lane_sum

In4 = Annotated[Floats, types.Array(types.float64, 4, "C", readonly=True)]


def press(
    mesh: Mesh, curves: Floats, centre: Floats, roots: Floats, columns: Ints, sample: Sample
) -> Floats:
    """Σ w (r / (1 − leverage))² for k fits of some columns of y, a row each.

    `curves`, less their `centre`, and `roots` are stacks of k arrays of pieces. A leverage is
    w Σ root(x)². Rows where it is 1 are left out, and counted in a last column.
    """
    total = np.zeros((len(curves), columns.size + 1))
    for rows, u, order, starts in grouped_blocks(mesh, sample.x):
        y = take_columns(sample.y[rows], columns)
        _add_press(u, y, sample.w[rows], centre, order, starts, curves, roots, total)
    return total


@inline
def _horner(pieces: Floats, fit: int, c: int, j: int, u: Lanes) -> Lanes:
    top = pieces.shape[2] - 1
    if top == 3:  # unrolled, the usual case takes half the time
        high = pieces[fit, c, 3, j] * u + pieces[fit, c, 2, j]
        return (high * u + pieces[fit, c, 1, j]) * u + pieces[fit, c, 0, j]
    value = splat(0.0)
    for power in range(top + 1):
        value = value * u + pieces[fit, c, top - power, j]
    return value


@loop
def _add_press(
    u: In,
    y: In2,
    w: In,
    centre: In,
    order: IntsIn,
    starts: IntsIn,
    curves: In4,
    roots: In4,
    total: Out2,
) -> None:
    fits, cells, _, m = curves.shape
    points, weights, targets = np.empty(RUN), np.empty(RUN), np.empty(RUN)
    gains = np.empty((fits, RUN))  # w / (1 − leverage)²
    for c in range(cells):
        for start in range(starts[c], starts[c + 1], RUN):
            count = min(RUN, starts[c + 1] - start)
            clear_padding(points, 0, count)
            clear_padding(weights, 0, count)
            for i in range(count):
                row = np.uint64(order[np.uint64(start + i)])
                points[i], weights[i] = u[row], w[row] if w.size else 1.0
            for fit in range(fits):
                left_out = splat(0.0)
                for i in range(0, count, WIDTH):
                    point, weight = load(points, i), load(weights, i)
                    variance = splat(0.0)
                    for j in range(roots.shape[3]):
                        root = _horner(roots, fit, c, j, point)
                        variance += root * root
                    slack = 1.0 - weight * variance
                    gain = where_less(NO_SLACK, slack, weight / (slack * slack), 0.0)
                    store(gains, fit * RUN + i, gain)
                    left_out += where_less(NO_SLACK, slack, 0.0, 1.0)
                total[fit, m] += lane_sum(left_out)
            for j in range(m):
                clear_padding(targets, 0, count)
                for i in range(count):
                    targets[i] = y[np.uint64(order[np.uint64(start + i)]), j] - centre[j]
                for fit in range(fits):
                    squares = splat(0.0)
                    for i in range(0, count, WIDTH):
                        residual = load(targets, i) - _horner(curves, fit, c, j, load(points, i))
                        squares += residual * residual * load(gains, fit * RUN + i)
                    total[fit, j] += lane_sum(squares)
