"""The running score of every candidate: a parent P, a column x and a bin's edge t.

A mirrored pair of hinges spans the same space as u = Px and either hinge c. We take the hinge on
the far side of t from the mean of x, the smaller one, so that little cancels. With ⊥ for the part
orthogonal to the model's terms, a candidate keeps ‖c⊥‖², c⊥·u⊥ and c⊥·y. A new orthonormal term q
changes them through c·q alone. A column's first bin stands for u; a category's bin for P[x = t].
"""

import numpy as np

from fastsmooth._core.compile import In, In2, In3, IntsIn, Out, Out2, Out3, inline, loop
from fastsmooth._core.lanes import WIDTH
from fastsmooth._mars.design import CATEGORICAL, FIRST, LINEAR_ONLY, ROLE, SPLIT, STOP, IntTable

# The fields of a parent's scores. FLOOR is the ‖c⊥‖² below which c is taken to be in the model; it
# is infinite for a candidate that is not allowed. From DOTS on there is one for each response.
NORM, CROSS, FLOOR, DOTS = range(4)

DEPENDENT = 1e-10
"""A term is redundant if the others leave less than this share of its squared norm."""

TIE = 1e-9
"""Scores this close are equal and the first wins, so that rounding does not choose the model."""

_ROUNDING = 1e-13


@inline
def _side_sums(table: In3, product: int, moment: int, bins: IntsIn, out: Out) -> None:
    """Add up one of `tabulate`'s sums over the rows where each candidate is not zero."""
    sums, at = table[product // WIDTH], product % WIDTH + moment * WIDTH
    first, stop, split = bins[FIRST], bins[STOP], bins[SPLIT]
    if bins[ROLE] == CATEGORICAL:
        for b in range(first, stop):
            out[b - first] = sums[b, at]
        return
    below = above = 0.0
    for b in range(first + 1, split):
        below += sums[np.uint64(b - 1), np.uint64(at)]
        out[np.uint64(b - first)] = below
    for b in range(stop - 1, split - 1, -1):
        above += sums[np.uint64(b), np.uint64(at)]
        out[np.uint64(b - first)] = above
    out[0] = below + sums[split - 1, at] + above


@loop
def open_parent(
    table: In3, product: int, layout: IntTable, edges: In, step: int, end: int, scores: Out2
) -> None:
    """Start a parent's scores, from its products with itself: moments, squares and counts.

    Among the parent's rows, a knot has `end` or more on either side, and every `step`-th is one.
    """
    sums = np.empty((3, table.shape[1]))
    counts = table[(product + 2) // WIDTH, :, (product + 2) % WIDTH]
    for j in range(len(layout)):
        first, stop, role = layout[j, FIRST], layout[j, STOP], layout[j, ROLE]
        for k in range(3):
            _side_sums(table, product + k // 2, min(k, 1), layout[j], sums[k])
        support = 0
        for b in range(first, stop):
            support += int(counts[b])
        # The rank of the next row that may be a knot. The grid is centred between the ends.
        rank = end + max(support - 2 * end - 1, 0) % step // 2
        below = 0
        for b in range(first, stop):
            t = edges[b] if b > first else 0.0
            s0, s1, s2 = sums[0, b - first], sums[1, b - first], sums[2, b - first]
            through = below + int(counts[b])
            allowed = rank < through and below >= end and support - through >= end
            while rank < through:
                rank += step
            below = through
            if role == CATEGORICAL:
                norm, floor, allowed = s0, 0.0, True
            else:
                norm, floor = s2 - t * (2 * s1 - t * s0), _ROUNDING * s2
                allowed = b == first or (allowed and role != LINEAR_ONLY)
            scores[NORM, b], scores[CROSS, b] = norm, s2 - t * s1
            scores[FLOOR, b] = floor + DEPENDENT * abs(norm) if allowed else np.inf


@loop
def absorb(
    table: In3, updates: IntTable, layout: IntTable, edges: In, effects: In2, scores: Out3
) -> None:
    """Fold products into the scores. An update is ``(product, parent's slot, function)``.

    Function k ≥ 0 is the orthonormal term q, for which q·y is ``effects[k]``. A negative one is
    response -1 - k.
    """
    sums = np.empty((2, table.shape[1]))
    for u in range(len(updates)):
        product, slot, k = updates[u]
        for j in range(len(layout)):
            first, stop = layout[j, FIRST], layout[j, STOP]
            for moment in range(2):
                _side_sums(table, product, moment, layout[j], sums[moment])
            z, knots = sums[0, : stop - first], edges[first:stop]
            if layout[j, ROLE] != CATEGORICAL:
                for b in range(z.size):
                    z[b] = sums[1, b] - knots[b] * z[b]
                z[0] = sums[1, 0]
            if k < 0:
                dots = scores[slot, DOTS - 1 - k, first:stop]
                for b in range(z.size):
                    dots[b] = z[b]
                continue
            norm, cross = scores[slot, NORM, first:stop], scores[slot, CROSS, first:stop]
            linear = z[0]
            for b in range(z.size):
                norm[b] -= z[b] * z[b]
                cross[b] -= z[b] * linear
            for r in range(effects.shape[1]):
                dots, effect = scores[slot, DOTS + r, first:stop], effects[k, r]
                for b in range(z.size):
                    dots[b] -= z[b] * effect


@loop
def best_candidate(scores: In3, layout: IntTable, room: int) -> tuple[float, int, int, int]:
    """The largest fall in RSS from at most `room` new terms, and its slot, column and bin."""
    best, best_slot, best_column, best_bin = 0.0, 0, 0, 0
    slopes = np.empty(scores.shape[1])
    for slot in range(len(scores)):
        own = scores[slot]
        for j in range(len(layout)):
            first = layout[j, FIRST]
            paired = layout[j, ROLE] != CATEGORICAL and own[NORM, first] > own[FLOOR, first]
            inverse = 1 / own[NORM, first] if paired else 0.0
            linear = 0.0
            for r in range(DOTS, len(own)):
                slopes[r] = own[r, first] * inverse
                linear += own[r, first] * slopes[r]
            if linear > best * (1 + TIE):
                best, best_slot, best_column, best_bin = linear, slot, j, first
            if paired and room < 2:
                continue
            for b in range(first, layout[j, STOP]):
                at = np.uint64(b)
                cross = own[CROSS, at]
                norm = own[NORM, at] - cross * cross * inverse
                if norm > own[FLOOR, at]:
                    square = 0.0
                    for r in range(DOTS, len(own)):
                        square += (own[r, at] - cross * slopes[r]) ** 2
                    if square > (best * (1 + TIE) - linear) * norm:
                        best, best_slot, best_column, best_bin = linear + square / norm, slot, j, b
    return best, best_slot, best_column, best_bin
