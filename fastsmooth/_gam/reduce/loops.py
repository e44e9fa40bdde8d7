"""The compiled loops over the rows. No design matrix is ever held.

A row of the raw design is a few *runs*: four neighbouring columns, and their values. A cubic spline
is one run, a tensor of two is four, and a number or a level is a run with three zeros. A tile of
rows is expanded to its runs by a list of steps, used while it is in the cache, and dropped.

Column 0 is the intercept, which has no run. Arrays over the columns have three spare ones at the
end.
"""

from typing import Annotated

import numpy as np

from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    Ints,
    IntsIn,
    IntsOut,
    Out,
    Out2,
    inline,
    loop,
    tuple_of,
)
from fastsmooth._runtime.lanes import WIDTH, Lanes, count_less, lane, load, makers, store

splat4, load4 = makers(4)

Plan = Annotated[tuple[Ints, Floats, int], tuple_of(IntsIn, In, int)]
"""The steps, end to end; the table of numbers that they refer to; and the number of runs."""

NEW_UNIT, NEW_SPLINE, TIMES_SPLINE, TIMES_NUMBER, TIMES_LEVEL = range(5)
STEP = 6
"""A step is: its kind, its variable, its first run and their count, a column or stride, and its
place in the table."""

HEADER = 5
"""A spline's table starts with its period, its lower bound, the length of its index and the two
limits of x. Then come the index, which is every eighth edge; the edges; and a `CELL` for each
cell."""
CELL = 19
"""The pieces of four B-splines; the cell's origin and 1/step; and its first B-spline."""

_TILE = 128


@inline
def _locate(table: Floats, at: int, rows: Floats, j: np.uint64, cells: Ints, x: Floats) -> None:
    """Variable j within its limits and its period, and the place of each value's cell in the table.

    Each stage is a loop of its own, so that no row waits for the last one's result.
    """
    period, low, indexed = table[at], table[at + 1], np.int64(table[at + 2])
    least, most = table[at + 3], table[at + 4]
    index, edges = at + HEADER, at + HEADER + indexed
    for i in range(len(rows)):
        value = rows[np.uint64(i), j]
        value = least if value < least else value
        x[i], cells[i] = most if value > most else value, 0
    if period:
        for i in range(len(rows)):
            x[i] -= period * np.floor((x[i] - low) / period)
    for k in range(0, indexed, WIDTH):
        eighths = load(table, index + k)
        for i in range(len(rows)):
            cells[i] += WIDTH * count_less(eighths, x[i])
    for i in range(len(rows)):
        cell = cells[i] + count_less(load(table, edges + cells[i]), x[i])
        cells[i] = edges + WIDTH * indexed + CELL * cell


@inline
def _bsplines(table: Floats, cell: int, x: float) -> tuple[np.int64, Lanes]:
    """The first B-spline that is not 0 at x, and the values of it and the next three."""
    u = (x - table[np.uint64(cell + 16)]) * table[np.uint64(cell + 17)]
    values = load4(table, cell + 12) * u + load4(table, cell + 8)
    values = (values * u + load4(table, cell + 4)) * u + load4(table, cell)
    return np.int64(table[np.uint64(cell + 18)]), values


@loop
def expand(plan: Plan, rows: In2, starts: IntsOut, values: Out) -> None:
    """Each row's runs, row after row: their first columns, and four values each."""
    steps, table, runs = plan
    cells, points = np.empty(len(rows), np.int64), np.empty(len(rows))
    for s in range(0, steps.size, STEP):
        kind, j, first, count = steps[s], np.uint64(steps[s + 1]), steps[s + 2], steps[s + 3]
        stride, at = steps[s + 4], steps[s + 5]
        if kind in (NEW_SPLINE, TIMES_SPLINE):
            _locate(table, at, rows, j, cells, points)
        if kind == NEW_SPLINE:
            for i in range(len(rows)):
                start, splines = _bsplines(table, cells[i], points[i])
                starts[np.uint64(i * runs + first)] = stride + start
                store(values, 4 * (i * runs + first), splines)
        elif kind == TIMES_SPLINE:
            for i in range(len(rows)):
                start, splines = _bsplines(table, cells[i], points[i])
                run = i * runs + first
                while run < i * runs + first + count:
                    old, old_start = load4(values, 4 * run), starts[np.uint64(run)]
                    for k in range(4):
                        starts[np.uint64(run + k * count)] = old_start + (start + k) * stride
                        store(values, 4 * (run + k * count), old * lane(splines, k))
                    run += 1
        else:
            for i in range(len(rows)):
                run = i * runs + first
                if kind == NEW_UNIT:
                    starts[np.uint64(run)] = stride
                    store(values, 4 * run, load4(table, at))
                    continue
                x, shift = rows[i, j], 0
                if kind == TIMES_NUMBER:
                    factor = x - table[at]
                elif x >= 0:
                    factor, shift = 1.0, stride * np.int64(x)
                else:  # an unseen level gives 0, and a missing one NaN
                    factor = 0.0 * x
                while run < i * runs + first + count:
                    starts[np.uint64(run)] += shift
                    store(values, 4 * run, load4(values, 4 * run) * factor)
                    run += 1


@inline
def _total(lanes: Lanes) -> float:
    return (lane(lanes, 0) + lane(lanes, 1)) + (lane(lanes, 2) + lane(lanes, 3))


@inline
def _add(array: Floats, at: int, lanes: Lanes) -> None:
    store(array, at, load4(array, at) + lanes)


@loop
def predict(plan: Plan, rows: In2, coef: In, out: Out) -> None:
    """X·coef."""
    runs = plan[2]
    starts, values = np.empty(_TILE * runs, np.int64), np.empty(4 * _TILE * runs)
    for top in range(0, len(rows), _TILE):
        tile = rows[top : top + _TILE]
        expand(plan, tile, starts, values)
        for i in range(len(tile)):
            total, run = splat4(0.0), i * runs
            while run < (i + 1) * runs:
                total += load4(values, 4 * run) * load4(coef, starts[np.uint64(run)])
                run += 1
            out[np.uint64(top + i)] = coef[0] + _total(total)


@loop
def accumulate(
    plan: Plan, rows: In2, w: In, score: In, vectors: Out2, half: Out2, cross: Out2, diagonal: Out
) -> None:
    """Add Xᵀ1, Xᵀw and Xᵀscore to `vectors`, and to `half` a matrix H with H + Hᵀ = XᵀWX.

    The intercept is left out. An empty `half` asks for the vectors alone. If `diagonal` is not
    empty, the last run is a level of the border, whose columns follow the len(half) − 3 others.
    """
    runs, width, length = plan[2], len(half), vectors.shape[1]
    dense = runs - (diagonal.size > 0)
    starts, values = np.empty(_TILE * runs, np.int64), np.empty(4 * _TILE * runs)
    for top in range(0, len(rows), _TILE):
        tile = rows[top : top + _TILE]
        expand(plan, tile, starts, values)
        # Eight runs at a time, so that the rows of `half` in use stay in the cache.
        for group in range(0, runs, 8):
            for i in range(len(tile)):
                weight, residual = w[np.uint64(top + i)], score[np.uint64(top + i)]
                run, stop = i * runs + group, i * runs + min(group + 8, runs)
                end = i * runs + dense
                while run < stop:
                    start, own = starts[np.uint64(run)], load4(values, 4 * run)
                    weighted = own * weight
                    _add(vectors, start, own)
                    _add(vectors, length + start, weighted)
                    _add(vectors, 2 * length + start, own * residual)
                    a, b = lane(weighted, 0), lane(weighted, 1)
                    c, d = lane(weighted, 2), lane(weighted, 3)
                    if width and run < end:
                        other, theirs = run, own * 0.5
                        while True:
                            at = start * width + starts[np.uint64(other)]
                            _add(half, at, theirs * a)
                            _add(half, at + width, theirs * b)
                            _add(half, at + 2 * width, theirs * c)
                            _add(half, at + 3 * width, theirs * d)
                            other += 1
                            if other == end:
                                break
                            theirs = load4(values, 4 * other)
                    elif width:
                        level, other = start - (width - 3), i * runs
                        diagonal[level] += a * lane(own, 0)
                        while other < end:
                            at = level * width + starts[np.uint64(other)]
                            _add(cross, at, load4(values, 4 * other) * a)
                            other += 1
                    run += 1


@loop
def quadratic(plan: Plan, rows: In2, dense: In2, cross: In2, diagonal: In, out: Out) -> None:
    """xᵀAx for each row x, and a symmetric A laid out as the sums of `accumulate`."""
    runs, width = plan[2], len(dense)
    inner = runs - (diagonal.size > 0)
    starts, values = np.empty(_TILE * runs, np.int64), np.empty(4 * _TILE * runs)
    for top in range(0, len(rows), _TILE):
        tile = rows[top : top + _TILE]
        expand(plan, tile, starts, values)
        for i in range(len(tile)):
            run, end = i * runs, i * runs + inner
            level, slope, rest = 0, 0.0, dense[0, 0]
            if diagonal.size:
                level, slope = starts[end] - (width - 3), values[4 * end]
                rest += slope * (2 * cross[level, 0] + slope * diagonal[level])
            total = splat4(0.0)
            while run < end:
                start, other = starts[np.uint64(run)], i * runs
                product = load4(dense, start)
                if diagonal.size:
                    product += load4(cross, level * width + start) * slope
                while other <= run:
                    theirs = load4(values, 4 * other) * (0.5 if other == run else 1.0)
                    at = starts[np.uint64(other)] * width + start
                    for k in range(4):
                        product += load4(dense, at + k * width) * lane(theirs, k)
                    other += 1
                total += product * load4(values, 4 * run)
                run += 1
            out[top + i] = rest + 2 * _total(total)


@loop
def pool(rows: In2, j: int, low: float, density: float, w: In, score: In, sums: Out2) -> None:
    """Add each row's weight and score to its bin of variable j. The outer bins take the tails."""
    last = len(sums) - 1.0
    for i in range(len(rows)):
        place = np.uint64(np.int64(min(max((rows[i, np.uint64(j)] - low) * density, 0.0), last)))
        sums[place, 0] += w[i]
        sums[place, 1] += score[i]


@loop
def faded_sums(rows: In2, decay: float) -> Floats:
    """For each row, the sum of those before it: the last in full, and each other times `decay`."""
    sums = np.zeros(rows.shape)
    for k in range(1, len(rows)):
        for j in range(rows.shape[1]):
            sums[k, j] = decay * sums[k - 1, j] + rows[k - 1, j]
    return sums
