"""The forward pass: add the best pair of hinges, again and again."""

import numpy as np

from fastsmooth._data.source import add
from fastsmooth._mars.basis import Row, TermBasis
from fastsmooth._mars.design import BinnedData
from fastsmooth._mars.guard import Guard
from fastsmooth._mars.passes import LEFT, LEVEL, LINEAR, RIGHT
from fastsmooth._mars.refine import refine
from fastsmooth._mars.rules import BINNED, CATEGORICAL, Rules, TrialSteps
from fastsmooth._mars.scores import DOTS
from fastsmooth._mars.search import Candidate, TermSearch
from fastsmooth._runtime.compile import Floats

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
    growth = Growth(basis, rules)
    while growth.step():
        pass
    basis.truncate(growth.settled)  # trial steps that led nowhere
    return basis


class Growth:
    """The state of a forward pass. The functions from `settled` on are on trial."""

    def __init__(self, basis: TermBasis, rules: Rules) -> None:
        self._basis, self._rules = basis, rules
        self._search = TermSearch(basis, rules)
        self._guard = Guard(basis) if rules.cautious and rules.max_degree > 1 else None
        self._judged = basis  # whose rows the gains are of
        self._rss, self._trial = basis.rss, TrialSteps()
        self._refusals = self._false_leads = 0
        self.settled = basis.size

    def rescore(self, whole: TermBasis) -> None:
        """Judge the next steps by the residuals of the same terms on more rows."""
        self._search.rescore(whole)
        self._judged, self._rss = whole, whole.rss

    def step(self) -> bool:
        """Try to add the best candidate; return whether to go on."""
        basis, rules, total = self._basis, self._rules, self._judged.total
        size, terms = basis.size, basis.size - basis.design.m
        room = min(rules.max_terms, basis.design.n) - terms
        if not room or self._rss <= NOTHING_LEFT * total or self._false_leads >= _MOST_FALSE_LEADS:
            return False
        best, trial, worthwhile = self._propose(terms, room, waived=0.0)
        if not worthwhile:
            if not rules.explores(self._trial, terms):
                return False
            # Charges are in variances that may be mostly signal, so a trial looks past them.
            best, trial, worthwhile = self._propose(terms, room, waived=rules.knot_cost)
        if best.gain <= NOTHING_LEFT * total:
            return False
        gain = self._take(best, room)
        decisive = size == self.settled and gain > _BEYOND_DOUBT * self._rss
        if gain < 0.999 * best.gain:  # rounding had flattered a nearly redundant candidate
            basis.truncate(size)
            best.discard(alone=True)
            self._false_leads += 1
        elif self._guard and not self._guard.admits(size, regardless=decisive or not best.parent):
            basis.truncate(size)
            best.discard(alone=False)
            self._refusals += 1
        else:
            self._rss -= gain
            self._trial = TrialSteps() if worthwhile else trial
            self.settled = basis.size if worthwhile else self.settled
        return True

    def _propose(self, terms: int, room: int, waived: float) -> tuple[Candidate, TrialSteps, bool]:
        """The best candidate, the trial that ends with it, and whether that is worthwhile."""
        spare = self._judged.data.n - terms
        interactions = self._refusals < _MOST_REFUSALS
        floor = self._basis.design.units.scaled(self._rules.least_noise)
        best = self._search.best(room, max(self._rss / spare, floor), waived, interactions)
        trial = add(self._trial, TrialSteps(1, best.gain, best.charge))
        noise = max((self._rss - best.gain) / max(spare - 2, 1), floor)
        return best, trial, self._rules.worthwhile(trial, noise, self._judged.total)

    def _take(self, best: Candidate, room: int) -> float:
        """Add a candidate's terms, and return the fall in RSS."""
        basis = self._basis
        first, _, split, role = basis.design.layout[best.column].tolist()
        edge = basis.design.edges[best.bin]
        # The smaller hinge first: it is the one that stays if the other is redundant.
        kinds = [LEFT, RIGHT] if best.bin < split else [RIGHT, LEFT]
        if role == CATEGORICAL or best.bin == first:
            kinds = [LEVEL if role == CATEGORICAL else LINEAR]

        def at(knot: float) -> list[Row]:
            return [(best.parent, best.column, knot, kind) for kind in kinds]

        if self._judged is not basis:
            return basis.add(at(edge), room, _residual_dots(best, kinds))
        if role == BINNED and len(kinds) == 2:
            least_gain = (self._rules.threshold or 0) * (self._rss - best.gain)
            if (knot := refine(basis, best, kinds[0], least_gain)) != edge:
                size = basis.size
                if (gain := basis.add(at(knot), room)) >= best.gain:
                    return gain
                basis.truncate(size)
        return basis.add(at(edge), room)


def _residual_dots(best: Candidate, kinds: list[int]) -> Floats:
    """The products of a candidate's terms with the residuals, from its scores."""
    own, line = best.scores[best.place, DOTS:], best.scores[0, DOTS:]
    if len(kinds) == 1:
        return own[None]
    # The scores hold the line P(x − t) on the smaller hinge's side; the rest is on the other.
    return np.array([kinds[0] * own, kinds[1] * (line - own)])
