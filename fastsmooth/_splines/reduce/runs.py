"""Rows grouped by cell, so that the arithmetic can run along them in SIMD lanes.

A pass takes a block of rows that fits in the cache, orders it by cell, and copies each cell's rows
out in *runs* of up to `RUN`, padded with zeros to whole vectors.
"""

from collections.abc import Iterator

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints, IntsIn, IntsOut, inline, loop
from fastsmooth._runtime.lanes import WIDTH, Lanes, lane, splat, store
from fastsmooth._splines.basis.mesh import BLOCK, Mesh

RUN = 256

_ROWS_PER_CELL = 128
"""With many cells, a block outgrows the cache to give each about so many rows."""


def grouped_blocks(mesh: Mesh, x: Floats) -> Iterator[tuple[slice, Floats, Ints, Ints]]:
    """Blocks of rows: their u, their order by cell, and where each cell starts in that order."""
    size = min(max(2 * BLOCK, _ROWS_PER_CELL * mesh.size), 32 * BLOCK)
    for rows, cells, u in mesh.blocks(x, size):
        order, starts = np.empty(cells.size, np.int64), np.zeros(mesh.size + 2, np.int64)
        _counting_sort(cells, order, starts)
        yield rows, u, order, starts


@loop
def _counting_sort(cells: IntsIn, order: IntsOut, starts: IntsOut) -> None:
    for i in range(cells.size):
        starts[np.uint64(cells[i] + 2)] += 1
    for c in range(2, starts.size):
        starts[c] += starts[c - 1]
    for i in range(cells.size):
        following = np.uint64(cells[i] + 1)
        place = starts[following]
        order[np.uint64(place)], starts[following] = i, place + 1


@inline
def clear_padding(runs: Floats, start: int, count: int) -> None:
    """Zero the last vector of the run at `start`, which is about to get `count` entries."""
    store(runs, start + (count - 1) // WIDTH * WIDTH, splat(0.0))


@inline
def lane_sum(v: Lanes) -> float:
    """The sum of a vector's lanes."""
    even = (lane(v, 0) + lane(v, 4)) + (lane(v, 2) + lane(v, 6))
    return even + ((lane(v, 1) + lane(v, 5)) + (lane(v, 3) + lane(v, 7)))
