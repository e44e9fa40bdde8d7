"""The cell of each x: a table narrows it down to a few, and a binary search finishes."""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, inline, loop
from fastsmooth._runtime.lanes import keep_small

_SLOTS_PER_CELL = 8
_FEWEST_SLOTS = 1024


class _Ruler(NamedTuple):
    """The table's slots: `density` to a unit of `_stretch` from `start` on, up to number `last`."""

    middle: float
    scale: float
    start: float
    density: float
    last: float


@inline
def _stretch(x: float, middle: float, scale: float) -> float:
    """About ±log(1 + |x − middle| / scale), from a float's bits. It spreads heavy tails evenly."""
    size = np.float64(abs(x - middle) + scale).view(np.int64) - np.float64(scale).view(np.int64)
    return math.copysign(size, x - middle)


@inline
def _ruler(origin: Floats, slots: int) -> _Ruler:
    middle = origin[origin.size // 2]
    scale = origin[3 * origin.size // 4] - origin[origin.size // 4]
    start, end = _stretch(origin[0], middle, scale), _stretch(origin[-1], middle, scale)
    return _Ruler(middle, scale, start, slots / (end - start), slots - 1.0)


@inline
def _slot(x: float, ruler: _Ruler) -> np.uint64:
    place = (_stretch(x, ruler.middle, ruler.scale) - ruler.start) * ruler.density
    return np.uint64(np.int64(min(max(place, 0.0), ruler.last)))


@loop
def build_lookup(edges: In, origin: In) -> Ints:
    """The lowest cell in each of some slots of x; then the first stride of a search there."""
    keep_small()
    slots = _SLOTS_PER_CELL * origin.size + _FEWEST_SLOTS
    ruler, lookup = _ruler(origin, slots), np.empty(slots + 1, np.int64)
    slot, stride = 0, 1
    for cell in range(origin.size):
        stop = np.int64(_slot(edges[cell + 1], ruler)) + 1 if cell + 1 < origin.size else slots
        while slot < stop:
            lookup[slot] = cell
            slot += 1
        while cell + 1 < origin.size and 2 * stride <= cell + 1 - lookup[slot - 1]:
            stride *= 2
    lookup[slots] = stride
    return lookup


@loop
def locate(
    edges: In, origin: In, step: In, lookup: IntsIn, period: float, x: In
) -> tuple[Ints, Floats]:
    """The cell of each x and its u there. A period of 0 stands for none."""
    cells, u = np.empty(x.size, np.int64), np.empty(x.size)
    low, ruler = origin[0], _ruler(origin, lookup.size - 1)
    # Unsigned indices spare Numba's test for negative ones.
    stride, end = np.uint64(lookup[-1]), np.uint64(origin.size)
    for i in range(x.size):
        u[i] = x[i] - period * np.floor((x[i] - low) / period) if period else x[i]
        cells[i] = lookup[_slot(u[i], ruler)]
    # Every x takes as many strides as the fullest slot needs, so no branch is mispredicted; and all
    # take each stride in turn, so that none waits for its last.
    while stride:
        for i in range(x.size):
            cell = np.uint64(cells[i])
            ahead = cell + stride
            cell += stride * np.uint64(u[i] >= edges[ahead if ahead < end else end])
            cells[i] = cell
            if stride == 1:
                u[i] = (u[i] - origin[cell]) / step[cell]
        stride >>= np.uint64(1)
    return cells, u
