"""The forward pass: add the best pair of hinges, again and again."""

from fastsmooth._mars.basis import Row, TermBasis
from fastsmooth._mars.design import BINNED, CATEGORICAL, BinnedData
from fastsmooth._mars.guard import Guard
from fastsmooth._mars.passes import LEFT, LEVEL, LINEAR, RIGHT
from fastsmooth._mars.refine import refine
from fastsmooth._mars.rules import Rules
from fastsmooth._mars.search import Candidate, Search

NOTHING_LEFT = 1e-13
"""Below this share of the total sum of squares, a fall in RSS is rounding."""

_BEYOND_DOUBT = 0.3
"""A step that removes this share of the RSS is taken whatever the guard says."""

_MOST_REFUSALS = 20
"""Once the guard has refused so many steps, interactions are no longer offered."""

_MOST_FALSE_LEADS = 200
"""Of candidates whose gain was only rounding error."""


def grow(design: BinnedData, rules: Rules) -> TermBasis:
    """Add terms until a limit is reached or no step is worth taking."""
    basis = TermBasis(design, rules.max_terms)
    search = Search(basis, rules)
    guard = Guard(basis) if rules.cautious and rules.max_degree > 1 else None
    rss = total = basis.total
    settled = basis.size  # the terms beyond these are on trial
    refusals = false_leads = 0
    while rss > NOTHING_LEFT * total and false_leads < _MOST_FALSE_LEADS:
        size, terms = basis.size, basis.size - design.m
        if not (room := rules.max_terms - terms):
            break
        variance = rss / (design.n - terms)
        best = search.best(room, variance, interactions=refusals < _MOST_REFUSALS)
        noise = (rss - best.gain) / max(design.n - terms - 2, 1)
        worthwhile = rules.worthwhile(best.merit, noise, total, trial=size > settled)
        if best.gain <= NOTHING_LEFT * total or not (worthwhile or rules.explores(terms)):
            break
        gain = _take(basis, best, room, (rules.threshold or 0) * (rss - best.gain))
        decisive = size == settled and gain > _BEYOND_DOUBT * rss
        if gain < 0.999 * best.gain:  # rounding had flattered a nearly redundant candidate
            basis.truncate(size)
            best.discard(alone=True)
            false_leads += 1
        elif guard and not guard.admits(size, regardless=decisive or not best.parent):
            basis.truncate(size)
            best.discard(alone=False)
            refusals += 1
        else:
            rss -= gain
            settled = basis.size if worthwhile else settled
    basis.truncate(settled)  # trial steps that led nowhere
    return basis


def _take(basis: TermBasis, best: Candidate, room: int, least_gain: float) -> float:
    """Add a candidate's terms, and return the fall in RSS. `least_gain` is for `refine`."""
    column, chosen = best.column, best.bin
    first, _, split, role = basis.design.layout[column].tolist()
    edge = basis.design.edges[chosen]
    if role == CATEGORICAL or chosen == first:
        return basis.add([(best.parent, column, edge, LEVEL if role == CATEGORICAL else LINEAR)], 1)

    # The smaller hinge first: it is the one that stays if the other is redundant.
    kinds = (LEFT, RIGHT) if chosen < split else (RIGHT, LEFT)

    def pair(knot: float) -> list[Row]:
        return [(best.parent, column, knot, kind) for kind in kinds]

    if role == BINNED and (knot := refine(basis, best, kinds[0], least_gain)) != edge:
        size = basis.size
        gain = basis.add(pair(knot), room)
        if gain >= best.gain:
            return gain
        basis.truncate(size)
    return basis.add(pair(edge), room)
