"""The curve between two neighbouring x: the local fit, giving way to the straight line.

A local fit can be trusted if the rows on either side of its target weigh in it about as much as a
row at the target would. So compare the equivalent kernel at the target with its chord between the
two neighbours. The *bulge* is the share of the kernel's height that lies above the chord, scaled to
the middle of the gap as a parabola's would be. It is near 0 in dense data, and 1 or more where the
window empties or its polynomial extrapolates. As it grows, the local fit gives way to the line
between the fitted values at the two neighbours.

The line alone spans a gap unless the windows at its two ends have degree + 2 distinct x in common.
So a window that widens, drops its degree or merely interpolates is used only at the data.

The shares depend on x and w alone, so the curve stays linear in y.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._local.kernels import GAUSSIAN_CELL, Kernel
from fastsmooth._local.reduce.points import Points, PointsIn, next_stretch
from fastsmooth._local.reduce.windows import CENTRE, MIDDLE, NODE, START, STOP, H
from fastsmooth._local.solve.influence import Influences, influence, polynomial
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out, inline, loop
from fastsmooth._runtime.lanes import keep_small

ALL_LOCAL = 0.2
"""The bulge up to which the curve is the local fit alone."""

ALL_LINE = 0.5
"""The bulge from which it is the line alone."""

_NEAR_END = 1e-6  # of a gap: nearer to an end, the bulge would be rounding over rounding


class Gaps(NamedTuple):
    """For each target, the x below and above it, and the half-widths of the windows there.

    `above` is the target's centre itself if that is one of the x.
    """

    below: Floats
    above: Floats
    reach_below: Floats
    reach_above: Floats


@loop
def local_shares(
    windows: In2,
    g: In2,
    a: int,
    b: int,
    below: In,
    above: In,
    reach_below: In,
    reach_above: In,
    x: In,
    places: IntsIn,
) -> Floats:
    """The share of each target's own local fit in the curve there.

    The arguments are `Influences` for the value, the kernel and `Gaps`; then the distinct x that
    have weight, and where each target would be inserted among them.
    """
    keep_small()
    shares, closed = np.empty(places.size), a == 0 or b == 0
    for i in range(np.uint64(places.size)):
        centre, low, high = windows[CENTRE, i], below[i], above[i]
        gap = low, high, reach_below[i], reach_above[i]
        if high == centre:
            shares[i] = 1.0
        elif are_linked(x, (0, places[i], x.size), len(g), gap, closed):
            way, height = (centre - low) / (high - low), polynomial(windows, g, i, 0.0, centre)
            chord = (1 - way) * influence(windows, g, a, b, i, 0.0, low)
            chord += way * influence(windows, g, a, b, i, 0.0, high)
            shares[i] = share_by_bulge(way, height, chord)
        else:
            shares[i] = 0.0
    return shares


@inline
def are_linked(x: In, among: Any, size: int, gap: Any, closed: bool) -> bool:
    """Whether the windows at a gap's ends share one more x than a basis of some size needs.

    `among` is the curve's first x, the gap's place and its last x plus one. `gap` is as `Gaps`.
    """
    (start, place, stop), (low, high, reach_below, reach_above) = among, gap
    needed = max(min(size + 1, stop - start), size)  # the one more, if there is one
    # Find the first x near the gap that the upper window holds. The lower must hold the run.
    first = max(place - needed, start)
    while first < place and not _holds(high - x[np.uint64(first)], reach_above, closed):
        first += 1
    last = first + needed - 1
    return last < stop and _holds(x[np.uint64(last)] - low, reach_below, closed)


@inline
def share_by_bulge(way: float, height: float, chord: float) -> float:
    """The local fit's share, some way across a gap, from its equivalent kernel and the chord."""
    bulge = (height - chord) / (height * (4 * way * (1 - way) + _NEAR_END))
    if bulge <= ALL_LOCAL:
        return 1.0
    return (ALL_LINE - bulge) / (ALL_LINE - ALL_LOCAL) if bulge < ALL_LINE else 0.0


@inline
def _holds(distance: float, reach: float, closed: bool) -> bool:
    return (distance < reach) | (closed & (distance == reach))


class Blend(NamedTuple):
    """The targets where the curve is a weighted mean of three local fits, and those fits.

    The fits are at some increasing `centres`. `members` says which, by (target, 3): the one below,
    the target's own, and the one above. `shares` has that shape too.
    """

    targets: Ints
    centres: Floats
    members: Ints
    shares: Floats

    def mix(self, fit: Callable[[Floats], Floats]) -> Floats:
        """Rows with a column for each target, given a way to get them at increasing centres."""
        return (fit(self.centres)[:, self.members] * self.shares).sum(axis=2)

    def variances(self, influences: Influences, kernel: Kernel, noise: Points) -> Floats:
        """Σ l² v, where l is the mean of the equivalent kernels and `noise` holds the values v."""
        own = influences.windows[:, self.members.T]  # by (row, member, target)
        # Between these cuts, l is one polynomial.
        cuts = np.sort(own[[START, MIDDLE, STOP]].reshape(9, -1).T, axis=1).astype(np.int64)
        edges = own[CENTRE] - own[H], own[CENTRE] + own[H]
        zeros = np.vstack((*own[NODE:], *edges))
        widest = own[H].min(axis=0) * (GAUSSIAN_CELL if kernel.is_gaussian else np.inf)
        members, variances = self.members.ravel(), np.empty(self.targets.size)
        _add_squares(
            tuple(noise),
            *influences,
            *kernel,
            members,
            self.shares,
            cuts.ravel(),
            np.ascontiguousarray(zeros),
            widest,
            variances,
        )
        return variances


def find_blend(levels: Floats, at: Floats, local: Floats) -> Blend | None:
    """The blend at those of some targets whose `local_shares` are under 1, if there are any."""
    if not (targets := np.flatnonzero(local < 1)).size:
        return None
    at, local = at[targets], local[targets]
    left, way = place_between(levels, at)
    # A local fit with no share is not needed, and may not even be finite.
    three = np.column_stack((levels[left], np.where(local > 0, at, levels[left]), levels[left + 1]))
    shares = np.column_stack(((1 - local) * (1 - way), local, (1 - local) * way))
    centres, members = np.unique(three, return_inverse=True)
    return Blend(targets, centres, members.reshape(-1, 3), shares)


def place_between(x: Floats, at: Floats) -> tuple[Ints, Floats]:
    """Which of two or more x is before each point, and the share of the way to the next."""
    left = np.searchsorted(x[1:-1], at, side="right")
    return left, (at - x[left]) / (x[left + 1] - x[left])


@loop
def _add_squares(
    noise: PointsIn,
    windows: In2,
    g: In2,
    a: int,
    b: int,
    members: IntsIn,
    shares: In2,
    cuts: IntsIn,
    zeros: In2,
    widest: In,
    variances: Out,
) -> None:
    x, values, extents, n, count = noise
    for i in range(variances.size):
        total = 0.0
        for cut in range(9 * i, 9 * i + 8):
            start, stop = cuts[cut], cuts[cut + 1]
            while start < stop:
                low, high, base, end = next_stretch(
                    extents, n, count, start, stop, np.inf, widest[i], zeros, i, len(zeros)
                )
                for j in range(low, high):
                    weight = 0.0
                    for k in range(3):
                        own = members[3 * i + k]
                        if shares[i, k] and windows[START, own] <= start < windows[STOP, own]:
                            weight += shares[i, k] * influence(windows, g, a, b, own, base, x[j])
                    total += weight * weight * values[j, 0]
                start = end
        variances[i] = total
