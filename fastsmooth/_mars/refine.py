"""Moving a knot from a bin's edge to the best data value near it.

For t between two edges, the hinge c(t) is a·c(low) + (1 − a)·c(high) + d(t), where
a = (high − t)/(high − low), and d(t) is a small tent over the rows in between. So one pass for the
two outer hinges, and running sums over those few rows, score every knot as (c⊥·y)² / ‖c⊥‖².
"""

import numpy as np

from fastsmooth._mars.basis import Row, TermBasis
from fastsmooth._mars.passes import LINEAR
from fastsmooth._mars.scores import BIN, CROSS, DEPENDENT, DOTS, FLOOR, KNOT, NORM
from fastsmooth._mars.search import Candidate
from fastsmooth._runtime.compile import Floats, In, In2, IntsIn, Out2, loop
from fastsmooth._runtime.threads import run_ranges


def refine(basis: TermBasis, best: Candidate, kind: int, least_gain: float) -> float:
    """The best knot between the candidates next to the chosen one.

    The edge stays if moving it promises less than `least_gain`.
    """
    edges, middle = basis.design.edges, best.bin
    allowed = best.scores[max(best.place - 1, 1) : best.place + 2, BIN] + best.first_bin
    low, high = edges[int(allowed[0])], edges[int(allowed[-1])]
    if least_gain and low < edges[middle] < high and _promise(best) < least_gain:
        return edges[middle]
    step = best.parent, best.column
    new = [(*step, edges[middle], LINEAR), (*step, low, kind), (*step, high, kind)]
    mix, gram = _project(basis, new)
    x = basis.design.columns[best.column, : basis.design.n]
    rows = np.flatnonzero((low <= x) & (x < high))
    if not rows.size:
        return edges[middle]
    mix = np.vstack([np.eye(1, mix.shape[1], best.parent), mix])
    values = np.empty((len(mix), rows.size))

    def fill(start: int, stop: int) -> None:
        columns, own = basis.design.columns, rows[start:stop]
        values[:, start:stop] = basis.combinations_at(mix, new, lambda j: columns[j].take(own))

    run_ranges(fill, rows.size, 4 * basis.block_rows)
    knots, sums = x[rows], np.zeros((3, len(mix)))
    row = _best_row(knots - low, high - low, knots.argsort(), values, gram, sums)
    return knots[row] if row >= 0 else edges[middle]


def _promise(best: Candidate) -> float:
    """How far the parabola through the gains at the edge and its neighbours rises above it."""
    linear, near = best.scores[0], best.scores[best.place - 1 : best.place + 2].T
    slopes = near[CROSS] / linear[NORM] if linear[NORM] > linear[FLOOR] else np.zeros(3)
    with np.errstate(all="ignore"):  # a redundant neighbour gives NaN, which rules nothing out
        dots = near[DOTS:] - linear[DOTS:, None] * slopes
        gains = (dots * dots).sum(axis=0) / (near[NORM] - slopes * near[CROSS])
        gaps = np.diff(near[KNOT])
        rise, fall = np.diff(gains) / gaps
        bend = (rise - fall) / gaps.sum()
        return abs((rise - bend * gaps[0]) ** 2 / (4 * bend))


def _project(basis: TermBasis, new: list[Row]) -> tuple[Floats, Floats]:
    """What the terms and the linear one in `new` leave of its two hinges, and of the responses.

    Returns those as combinations of the functions, old and new, followed by the orthonormal terms;
    and the two hinges' inner products with each other and the responses.
    """
    size, m = basis.size, basis.design.m
    raw = basis.gram(new)
    along = np.vstack([raw[:, :size] @ basis.mix.T, basis.effects.T])
    mix = np.hstack([-along @ basis.mix, np.eye(3 + m, 3)])
    mix[3:, 1 : 1 + m] = np.eye(m)
    gram = np.hstack([raw[:, size:], raw[:, 1 : 1 + m]]) - along[:3] @ along.T
    orthonormal = np.hstack([basis.mix, np.zeros((size, 3))])[basis.terms]
    if gram[0, 0] > DEPENDENT * raw[0, size]:
        orthonormal = np.vstack([orthonormal, mix[0] / np.sqrt(gram[0, 0])])
        slopes = gram[0] / gram[0, 0]
        mix -= slopes[:, None] * mix[0]
        gram -= gram[:, :1] * slopes
    return np.vstack([mix[1:], orthonormal]), gram[1:, 1:].copy()


@loop
def _best_row(x: In, width: float, order: IntsIn, values: In2, gram: In2, sums: Out2) -> int:
    """The best knot among a window's rows, whose x is counted from its low edge; or -1.

    `values` holds the parent P, then the functions f of `_project`.
    """
    # For each function, ΣPfx over the window, and ΣPf and ΣPfx over the rows above the knot.
    all_moments, totals, moments = sums[0], sums[1], sums[2]
    all_squares = squares = 0.0
    for i in range(x.size):
        all_squares += (values[0, i] * x[i]) ** 2
        for k in range(len(values)):
            all_moments[k] += values[0, i] * values[k, i] * x[i]
    best, best_row = 0.0, -1
    for position in range(x.size - 1, -1, -1):
        i = order[position]
        parent, t = values[0, i], x[i]
        if parent == 0:
            continue
        a, explained = 1 - t / width, 0.0
        norm = a * a * all_squares - 2 * a * (squares - t * moments[0])
        norm += squares - t * (2 * moments[0] - t * totals[0])
        for k in range(len(values)):
            totals[k] += parent * values[k, i]
            moments[k] += parent * values[k, i] * t
            tent = moments[k] - t * totals[k] - a * all_moments[k]
            if k > gram.shape[1]:  # an orthonormal term
                norm -= tent * tent
            elif k:
                dot = a * gram[0, k - 1] + (1 - a) * gram[1, k - 1] + tent
                if k > 2:  # a response
                    explained += dot * dot
                else:
                    norm += (a if k == 1 else 1 - a) * (dot + tent)
        squares += (parent * t) ** 2
        if norm > 0 and explained > best * norm:
            best, best_row = explained / norm, i
    return best_row
