"""The data as the loops read them: distinct x in order, and a tree of proxies for long stretches.

A block is `LEAF` · 4ˡ consecutive points, starting at a multiple of that. Blocks are numbered level
by level, and their proxies follow the real points in the same two arrays.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastsmooth._local.reduce.proxies import cell_moments, extents_between, to_proxies
from fastsmooth._runtime.compile import Floats, In, In2, inline, tuple_of
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.threads import run_ranges

_LEAF_BITS = 8
LEAF = 1 << _LEAF_BITS
_FEWEST_FOR_TREE = 16 * LEAF


class Points(NamedTuple):
    """`n` points, then `proxies` for each block; a proxy's x is from its block's centre.

    `values` has a row for each: w, then w·y for each curve. `extents` are the blocks'.
    """

    x: Floats
    values: Floats
    extents: Floats
    n: int
    proxies: int


PointsIn = Annotated[tuple[Any, ...], tuple_of(In, In2, In2, int, int)]
"""`Points` as a plain tuple, in which Numba accepts writable arrays for read-only ones."""


def blank_points(x: Floats, columns: int, count: int) -> Points:
    """Points whose first `x.size` values are to be written, before `grow_tree`."""
    extents = np.empty((0, 2))
    if count and x.size >= _FEWEST_FOR_TREE:
        sizes = [1 << bits for bits in range(_LEAF_BITS, x.size.bit_length(), 2)]
        lows = np.concatenate([x[: x.size - size + 1 : size] for size in sizes])
        extents = extents_between(lows, np.concatenate([x[size - 1 :: size] for size in sizes]))
    rows = x.size + len(extents) * count
    values = np.empty((rows + WIDTH, columns))  # lanes read past the last row
    values[rows:] = 0
    return Points(np.concatenate((x, np.empty(rows - x.size))), values, extents, x.size, count)


def grow_tree(points: Points) -> Points:
    """Write the proxies: a leaf's from its points, and any other block's from its children's."""
    x, values, extents, n, count = points

    def condense(first: int, last: int, at: Floats, source: int, own: Floats) -> None:
        cells = np.arange(last - first).repeat(at.size // (last - first))
        moments = cell_moments(at, values[source : source + at.size], cells, own, count)
        offsets, proxies = to_proxies(moments, own)
        rows = slice(n + first * count, n + last * count)
        x[rows], values[rows] = offsets.ravel(), proxies.reshape(-1, values.shape[1])

    def leaves(first: int, last: int) -> None:
        condense(first, last, x[first * LEAF : last * LEAF], first * LEAF, extents[first:last])

    if not len(extents):
        return points
    first, last = 0, n // LEAF
    run_ranges(leaves, last, 128)
    while parents := (last - first) // 4:
        own, source = extents[last : last + parents], n + first * count
        shifts = extents[first : first + 4 * parents, :1] - own[:, :1].repeat(4, axis=0)
        at = shifts + x[source : source + 4 * parents * count].reshape(-1, count)
        condense(last, last + parents, at.ravel(), source, own * [0, 1])
        first, last = last, last + parents
    return points


@inline
def next_stretch(
    extents: In2,
    n: int,
    count: int,
    start: int,
    stop: int,
    origin: float,
    widest: float,
    nodes: In2,
    i: int,
    first_nodes: int,
) -> tuple[int, int, float, int]:
    """The rows that stand for the next points of a range; their x's base; and where those end.

    A block stands in if it is no wider than `widest`, or than its distance from the origin and from
    the first `nodes` of target i. What is summed then has about one size all across the block.
    """
    end = min(stop, (start | LEAF - 1) + 1)
    low, high, base = start, end, 0.0
    bits, first = _LEAF_BITS, 0
    # Take the largest block that begins at `start`, ends within the range, and may stand in.
    while start + (1 << bits) <= stop and not start & (1 << bits) - 1 and extents.size:
        block = first + (start >> bits)
        centre, half = extents[block, 0], extents[block, 1]
        fits = (2 * half <= widest) & (3 * half <= abs(centre - origin))
        for k in range(first_nodes):
            fits &= 3 * half <= abs(centre - nodes[k, i])
        if not fits:
            break
        low = n + block * count
        high, base, end = low + count, centre, start + (1 << bits)
        bits, first = bits + 2, first + (n >> bits)
    return low, high, base, end
