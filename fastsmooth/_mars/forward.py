"""The forward pass: add the best pair of hinges, again and again."""

import numpy as np

from fastsmooth._core.compile import Floats, In, In2, inline, loop
from fastsmooth._mars.basis import Basis, Row
from fastsmooth._mars.design import BINNED, CATEGORICAL, SPLIT, Design
from fastsmooth._mars.passes import LEFT, LEVEL, LINEAR, RIGHT, zoom
from fastsmooth._mars.rules import Rules
from fastsmooth._mars.scores import BIN, CROSS, DOTS, FLOOR, NORM
from fastsmooth._mars.search import Candidate, Search

NOTHING_LEFT = 1e-13
"""Below this share of the total sum of squares, a fall in RSS is rounding."""

_CELLS = 1024


def grow(design: Design, rules: Rules) -> Basis:
    """Add terms until a limit is reached or no step is worth taking."""
    basis = Basis(design, rules.max_terms)
    search = Search(basis, rules)
    rss = total = basis.total
    failures = 0
    while (room := rules.max_terms + design.m - basis.size) and rss > NOTHING_LEFT * total:
        best = search.best(room)
        if best.gain <= NOTHING_LEFT * total or not rules.worthwhile(
            best.gain, rss, total, design.n
        ):
            break
        gain = _take(basis, best, room)
        rss -= gain
        if not gain:  # rounding had made a redundant term look new
            best.scores[best.index, FLOOR] = np.inf
            failures += 1
            if failures > rules.max_terms:
                break
    return basis


def _take(basis: Basis, best: Candidate, room: int) -> float:
    """Add a candidate's terms, and return the fall in RSS."""
    first, _, split, role = basis.design.layout[best.column].tolist()
    column, edge = best.column, basis.design.edges[best.bin]
    if role == CATEGORICAL or best.bin == first:
        return basis.add([(best.parent, column, edge, LEVEL if role == CATEGORICAL else LINEAR)], 1)

    def pair(knot: float) -> list[Row]:
        # The smaller hinge first: it is the one that stays if the other is redundant.
        kinds = (LEFT, RIGHT) if best.bin < split else (RIGHT, LEFT)
        return [(best.parent, column, knot, kind) for kind in kinds]

    if role == BINNED and (knot := _refine(basis, best)) != edge:
        size = basis.size
        gain = basis.add(pair(knot), room)
        if gain >= best.gain:
            return gain
        basis.size = size
    return basis.add(pair(edge), room)


def _refine(basis: Basis, best: Candidate) -> float:
    """The data value between the chosen edge's neighbours that promises to be the best knot."""
    design, middle = basis.design, best.bin
    linear, near = best.scores[0], best.scores[max(best.index - 1, 1) : best.index + 2].T
    if near.shape[1] < 3 or near[BIN, 2] - near[BIN, 0] > 2:  # the spans bar a neighbour
        return design.edges[middle]
    slopes = near[CROSS] / linear[NORM] if linear[NORM] > linear[FLOOR] else np.zeros(3)
    norms = near[NORM] - slopes * near[CROSS]
    # Beside the linear term, min(x - t, 0), which the scores hold below the split, is -(x - t)₊.
    signs = [-1 if middle + k < design.layout[best.column, SPLIT] else 1 for k in (-1, 0, 1)]
    dots = (near[DOTS:] - linear[DOTS:, None] * slopes) * signs

    residuals: Floats = -basis.effects.T @ basis.mix
    residuals[:, 1 : 1 + design.m] = np.eye(design.m)
    cells = np.zeros((_CELLS, 1 + 2 * design.m))
    cells[:, 0] = np.inf
    choice, window = (
        np.array([best.parent, best.column, middle]),
        design.edges[middle - 1 : middle + 2],
    )
    zoom(design.columns, design.order, design.stops, basis.rows, residuals, choice, window, cells)
    return _best_cell(cells, window, norms, np.ascontiguousarray(dots))


@loop
def _best_cell(cells: In2, window: In, norms: In, dots: In2) -> float:
    """Maximise (c⊥·y)² / ‖c⊥‖² over the cells, given both at the window's three edges.

    The window's own rows give the rough part of c⊥·y exactly. All the rest is smooth in the knot,
    and is interpolated by a parabola.
    """
    low, high = window[0] - window[1], window[2] - window[1]
    squares = np.zeros(len(cells))
    for r in range(len(dots)):
        smooth_low, smooth_middle = dots[r, 0], dots[r, 1]
        for c in range(len(cells)):
            smooth_low -= cells[c, 2 + 2 * r] - low * cells[c, 1 + 2 * r]
            smooth_middle -= cells[c, 2 + 2 * r] if cells[c, 0] >= window[1] else 0.0
        s0 = s1 = 0.0
        for c in range(len(cells) - 1, -1, -1):
            s0 += cells[c, 1 + 2 * r]
            s1 += cells[c, 2 + 2 * r]
            t = cells[c, 0] - window[1]
            smooth = _parabola(t, low, high, smooth_low, smooth_middle, dots[r, 2])
            squares[c] += (s1 - t * s0 + smooth) ** 2
    best, knot = 0.0, window[1]
    for r in range(len(dots)):
        best += dots[r, 1] ** 2 / norms[1]
    for c in range(len(cells)):
        norm = _parabola(cells[c, 0] - window[1], low, high, norms[0], norms[1], norms[2])
        if cells[c, 0] < np.inf and norm > 1e-3 * norms[1] and squares[c] > best * norm:
            best, knot = squares[c] / norm, cells[c, 0]
    return knot


@inline
def _parabola(t: float, low: float, high: float, left: float, centre: float, right: float) -> float:
    """The parabola through (low, left), (0, centre) and (high, right), at t."""
    before, after = (left - centre) / low, (right - centre) / high
    return centre + t * (before + (after - before) * (t - low) / (high - low))
