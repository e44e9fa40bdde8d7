"""A tree over the data whose every node can be stood in for by a few proxy points.

A kernel times a polynomial has the same sum over a node's proxies as over its data, so any window
shrinks to O(log n) points.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types

from fastsmooth._core.compile import Floats, In, In2, In3, Ints, IntsIn, IntsOut, inline, loop
from fastsmooth._core.lanes import WIDTH
from fastsmooth._local.moments import (
    BLOCK,
    PROXY_POINTS,
    add_running_moments,
    moments_to_proxies,
)

_LEAF = 256
_FEWEST_FOR_PROXIES = 2048
_LOPSIDED = 8  # a child has at least this share of its parent's points
_DEEPEST = 512

# What `nodes` holds for each node: its range of x, and its first child (0 for a leaf).
_START, _STOP, _CHILD = range(3)
_FIELDS = 3

# The rows of gathered points: the node that each is a proxy of (−1 for data), x, then the channels.
NODE, OFFSET, VALUES = range(3)


class Tree(NamedTuple):
    """Increasing x, its `values` (channel, x), `nodes`, and `proxies` (node, channel, point)."""

    x: Floats
    values: Floats
    nodes: Ints
    proxies: Floats


TreeIn = Annotated[
    Tree, types.NamedTuple([hint.__metadata__[0] for hint in (In, In2, IntsIn, In3)], Tree)
]


def bare_tree(x: Floats, values: Floats) -> Tree:
    """A tree of one leaf and no proxies."""
    return Tree(x, values, np.array([0, x.size, 0]), np.empty((1, len(values), 0)))


def build_tree(x: Floats, values: Floats, count: int) -> Tree:
    """The tree with `count` proxies a node, if there is enough data for them to pay."""
    if x.size < _FEWEST_FOR_PROXIES:
        return bare_tree(x, values)
    nodes = split(x)
    return Tree(x, values, nodes, condense(x, values, nodes, count))


@inline
def _extent(x: In, nodes: IntsIn, node: int) -> tuple[float, float]:
    """A node's centre and half-width."""
    low, high = x[nodes[_FIELDS * node + _START]], x[nodes[_FIELDS * node + _STOP] - 1]
    centre = low + (high - low) / 2
    return centre, max(high - centre, centre - low)


@loop
def split(x: In) -> Ints:
    """The nodes, parents first. Halving the range of x, not its count, parts clumps early."""
    nodes = np.empty(_FIELDS * (2 * _LOPSIDED * x.size // _LEAF + 1), np.int64)
    nodes[_START], nodes[_STOP] = 0, x.size
    node, count = 0, 1
    while node < count:
        start, stop = nodes[_FIELDS * node + _START], nodes[_FIELDS * node + _STOP]
        nodes[_FIELDS * node + _CHILD] = count if stop - start > _LEAF else 0
        if stop - start > _LEAF:
            centre, _ = _extent(x, nodes, node)
            low, high = start + (stop - start) // _LOPSIDED, stop - (stop - start) // _LOPSIDED
            while low < high:
                probe = (low + high) >> 1
                low, high = (probe + 1, high) if x[probe] < centre else (low, probe)
            at = _FIELDS * count
            nodes[at + _START], nodes[at + _STOP] = start, low
            nodes[at + _FIELDS + _START], nodes[at + _FIELDS + _STOP] = low, stop
            count += 2
        node += 1
    return nodes[: _FIELDS * count]


@loop
def condense(x: In, values: In2, nodes: IntsIn, count: int) -> Floats:
    """Each node's proxies: a leaf's from its data, and a parent's from those of its children."""
    channels, size = len(values), -(-count // BLOCK) * BLOCK
    proxies = np.empty((nodes.size // _FIELDS, channels, count))
    table = np.empty((1, channels, size))
    rows = table[0]
    cut: IntsOut = np.empty(1, np.int64)
    for node in range(len(proxies) - 1, -1, -1):
        centre, half = _extent(x, nodes, node)
        for channel in range(channels):
            for k in range(size):
                rows[channel, k] = 0.0
        child = nodes[_FIELDS * node + _CHILD]
        if child:
            cut[0] = count
            for part in range(child, child + 2):
                own_centre, own_half = _extent(x, nodes, part)
                origin, scale = (centre - own_centre) / own_half, half / own_half
                add_running_moments(PROXY_POINTS, proxies[part], origin, scale, 0, cut, table)
        else:
            cut[0] = nodes[_FIELDS * node + _STOP]
            add_running_moments(x, values, centre, half, nodes[_FIELDS * node + _START], cut, table)
        moments_to_proxies(rows, count)
        for channel in range(channels):
            for k in range(count):
                proxies[node, channel, k] = rows[channel, k]
    return proxies


@loop
def gather(
    tree: TreeIn, start: int, stop: int, origin: float, widest: float, banned: IntsIn
) -> Floats:
    """Points, as offsets from `origin`, that stand for ``x[start:stop]``; padded to whole lanes.

    A node stands in only if it is no wider than its distance from the origin, so that it is on one
    side and its powers keep their digits; no wider than `widest`; and not flagged in `banned`.
    """
    x, values, nodes, proxies = tree
    channels, count = len(values), proxies.shape[2]
    waiting = np.empty(_DEEPEST, np.int64)
    points = np.empty((VALUES + channels, 0))
    size = 0
    for fill in range(2):  # count, then fill
        size, depth = 0, 1
        waiting[0] = 0
        while depth:
            depth -= 1
            node = waiting[depth]
            low, high = nodes[_FIELDS * node + _START], nodes[_FIELDS * node + _STOP]
            if high <= start or stop <= low:
                continue
            centre, half = _extent(x, nodes, node)
            child = nodes[_FIELDS * node + _CHILD]
            whole = start <= low and high <= stop and (banned.size == 0 or banned[node] == 0)
            if whole and count and 2 * half <= min(widest, abs(centre - origin) - half):
                for k in range(count * fill):
                    points[NODE, size + k] = node
                    points[OFFSET, size + k] = (centre - origin) + half * PROXY_POINTS[k]
                    for channel in range(channels):
                        points[VALUES + channel, size + k] = proxies[node, channel, k]
                size += count
            elif child:
                waiting[depth], waiting[depth + 1] = child + 1, child
                depth += 2
            else:
                first = max(low, start)
                length = min(high, stop) - first
                for k in range(length * fill):
                    points[NODE, size + k] = -1.0
                    points[OFFSET, size + k] = x[first + k] - origin
                    for channel in range(channels):
                        points[VALUES + channel, size + k] = values[channel, first + k]
                size += length
        if not fill:
            points = np.empty((VALUES + channels, -(-size // WIDTH) * WIDTH))
    for k in range(size, points.shape[1]):
        points[NODE, k], points[OFFSET, k] = -1.0, points[OFFSET, 0]
        for channel in range(channels):
            points[VALUES + channel, k] = 0.0
    return points
