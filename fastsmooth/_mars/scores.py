"""The running score of every candidate: a parent P, a column x and a bin's edge t.

A mirrored pair of hinges spans the same space as u = Px and either hinge c. We take the hinge on
the far side of t from the mean of x, the smaller one, so that little cancels. With ⊥ for the part
orthogonal to the model's terms, a candidate keeps ‖c⊥‖², c⊥·u⊥ and c⊥·y. A new orthonormal term q
changes them through c·q alone. A column's first bin stands for u; a category's bin for P[x = t].
"""

from typing import Annotated

import numpy as np

from fastsmooth._mars.design import FIRST, ROLE, IntTable
from fastsmooth._mars.passes import COUNTS, SQUARES
from fastsmooth._mars.rules import CATEGORICAL, LINEAR_ONLY, TAIL_COST
from fastsmooth._runtime.compile import In, In2, In3, IntsIn, IntsOut, Out2, inline, loop, tuple_of
from fastsmooth._runtime.lanes import WIDTH, keep_small

SpanTuple = Annotated[tuple[int, ...], tuple_of(int, int, int, int, int)]
"""The fields of `rules.Spans`."""

# The fields of a candidate. FLOOR is the ‖c⊥‖² below which c is taken to be in the model already.
# CHARGE is in residual variances. From DOTS on there is one for each response. The
# candidates of the parent in slot s and column j are rows ``starts[s, j]`` to ``starts[s, j + 1]``.
BIN, KNOT, NORM, CROSS, FLOOR, CHARGE, DOTS = range(7)

DEPENDENT = 1e-10
"""A term is redundant if the others leave less than this share of its squared norm."""

TIE = 1e-9
"""Scores this close are equal and the first wins, so that rounding does not choose the model."""

_ROUNDING = 1e-13

_LONG_TAIL = 2.0
"""A tail is long if its share of the column's range is this many times its share of the rows."""


@inline
def _sum(table: In3, product: int, moment: int, b: int) -> float:
    return table[
        np.uint64(product // WIDTH), np.uint64(b), np.uint64(product % WIDTH + moment * WIDTH)
    ]


@loop
def open_parent(
    table: In3,
    layout: IntTable,
    edges: In,
    product: int,
    spans: SpanTuple,
    used: IntsIn,
    knot_cost: float,
    starts: IntsOut,
    scores: Out2,
) -> None:
    """List a parent's candidates from ``starts[0]`` on, and fill in the other `starts`.

    Its three products with itself start at `product`, and it has the `used` columns already.
    """
    keep_small()
    first_rank, step, end, tail, fewest = spans
    k = starts[0]
    for j in range(len(layout)):
        first, stop, split, role = layout[j]
        for column in used:
            if column == j:
                stop = first
        support = _sum(table, product + COUNTS, 0, first)
        for b in range(first + 1, stop if role == CATEGORICAL else first):
            support += _sum(table, product + COUNTS, 0, b)
        rank, through = first_rank, 0.0  # the next row that may be a knot; the rows passed
        fullest = 0.0  # the most rows in one bin
        for b in range(first, stop):
            charge = 0.0
            if role == CATEGORICAL:
                rows = _sum(table, product + COUNTS, 0, b)
                if min(rows, support - rows) < fewest:
                    continue
            else:
                # The next edge's count is of the rows on its far side from the mean.
                below, side = through, _sum(table, product + COUNTS, 0, min(b + 1, stop - 1))
                through = side if b + 1 < split else support - side
                if b + 1 == stop:
                    through = support
                fullest = max(fullest, through - below)
                on_grid = rank < through
                while rank < through:
                    rank += step
                beyond = min(below, support - through)
                if b > first and (role == LINEAR_ONLY or not on_grid or beyond < end):
                    continue
                length = edges[b] - edges[first] if beyond == below else edges[stop - 1] - edges[b]
                long = length * support >= _LONG_TAIL * beyond * (edges[stop - 1] - edges[first])
                charge = TAIL_COST if beyond < tail and (long or used.size > 0) else knot_cost
            # s0, s1 and s2 are ΣP², ΣP²x and ΣP²x² over the rows where the candidate is not 0.
            s0, s1 = _sum(table, product, 0, b), _sum(table, product, 1, b)
            s2, t = _sum(table, product + SQUARES, 1, b), edges[b] if b > first else 0.0
            norm = s0 if role == CATEGORICAL else s2 - t * (2 * s1 - t * s0)
            scores[k, BIN], scores[k, KNOT], scores[k, CHARGE] = b, t, charge
            scores[k, NORM], scores[k, CROSS] = norm, s2 - t * s1
            scores[k, FLOOR] = DEPENDENT * abs(norm) + (role != CATEGORICAL) * _ROUNDING * s2
            k += 1
        if role != CATEGORICAL and support - fullest < fewest:  # nearly constant on these rows
            k = starts[j]
        starts[j + 1] = k


@loop
def absorb(
    table: In3, layout: IntTable, updates: IntTable, effects: In2, starts: IntTable, scores: Out2
) -> None:
    """Fold products into the scores. An update is ``(product, parent's slot, function)``.

    Function q ≥ 0 is an orthonormal term, whose product with y is ``effects[q]``. A negative one is
    response -1 - q.
    """
    keep_small()
    for u in range(len(updates)):
        product, slot, q = updates[u]
        for j in range(len(layout)):
            categorical = layout[j, ROLE] == CATEGORICAL
            linear = _sum(table, product, 1, layout[j, FIRST])
            for k in range(np.uint64(starts[slot, j]), np.uint64(starts[slot, j + 1])):
                b = int(scores[k, BIN])
                z = _sum(table, product, 0, b)
                if not categorical:
                    z = _sum(table, product, 1, b) - scores[k, KNOT] * z
                if q < 0:
                    scores[k, DOTS - 1 - q] = z
                    continue
                scores[k, NORM] -= z * z
                scores[k, CROSS] -= z * linear
                scores[k, DOTS] -= z * effects[q, 0]
                for r in range(1, effects.shape[1]):
                    scores[k, DOTS + r] -= z * effects[q, r]


@loop
def best_candidate(
    layout: IntTable, starts: IntTable, scores: In2, room: int, variance: float, waived: float
) -> tuple[float, float, float, int, int, int]:
    """The best addition of at most `room` terms: merit, gain, charge, slot, column and row.

    The gain is the fall in RSS. The merit is that less the charge, but for the part that is
    `waived`, at this residual `variance`.
    """
    keep_small()
    best, best_charge, best_slot, best_column, best_row = 0.0, 0.0, 0, 0, 0
    slopes = np.empty(scores.shape[1])
    for slot in range(len(starts)):
        for j in range(len(layout)):
            first, stop = starts[slot, j], starts[slot, j + 1]
            if first == stop:
                continue
            paired = layout[j, ROLE] != CATEGORICAL and scores[first, NORM] > scores[first, FLOOR]
            inverse = 1 / scores[first, NORM] if paired else 0.0
            linear = 0.0
            for r in range(DOTS, slopes.size):
                slopes[r] = scores[first, r] * inverse
                linear += scores[first, r] * slopes[r]
            if linear > best * (1 + TIE):
                best, best_charge, best_slot, best_column, best_row = linear, 0.0, slot, j, first
            if paired and room < 2:
                continue
            for k in range(first, stop):
                cross, charge = scores[k, CROSS], scores[k, CHARGE]
                base = linear - variance * max(charge - waived, 0.0)
                norm = scores[k, NORM] - cross * cross * inverse
                square = 0.0
                for r in range(DOTS, slopes.size):
                    square += (scores[k, r] - cross * slopes[r]) ** 2
                if norm > scores[k, FLOOR] and square > (best * (1 + TIE) - base) * norm:
                    best, best_charge = base + square / norm, charge
                    best_slot, best_column, best_row = slot, j, k
    gain = best + variance * max(best_charge - waived, 0.0)
    return best, gain, best_charge, best_slot, best_column, best_row
