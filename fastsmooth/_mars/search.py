"""Keeping every candidate's score up to date, in batches of columns that fit in the cache."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._mars.basis import TermBasis
from fastsmooth._mars.design import FIRST, ROLE, STOP, BinnedData, page_order
from fastsmooth._mars.passes import COUNTS, MOMENTS, SQUARES, tabulate
from fastsmooth._mars.rules import CATEGORICAL, Rules
from fastsmooth._mars.scores import BIN, DOTS, FLOOR, TIE, absorb, best_candidate, open_parent
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH, aligned
from fastsmooth._runtime.threads import run, run_ranges

_BATCH_BINS = 3072
"""The bins whose table of sums fits in the cache."""

_THREAD_WORK = 1 << 19
"""The vector additions from which a pass is worth threads."""

_MOST_RANGES = 32


class Batch:
    """Adjacent columns, with bins counted from their first, and their candidates' scores."""

    def __init__(self, design: BinnedData, start: int, stop: int, most_parents: int) -> None:
        self.columns = range(start, stop)
        self.layout = design.layout[start:stop].copy()
        self.first_bin = int(self.layout[0, FIRST])
        self.edges = design.edges[self.first_bin : self.layout[-1, STOP]]
        self.layout[:, :ROLE] -= self.first_bin
        self.starts = np.zeros((most_parents, stop - start + 1), np.int64)
        self.scores = np.empty((0, DOTS + design.m))

    def make_room(self, slot: int) -> None:
        """Start the candidates of the parent in a new slot, with a row for each bin to spare."""
        used = self.starts[slot, 0] = self.starts[slot - 1, -1] if slot else 0
        if used + self.edges.size > len(self.scores):
            old = self.scores
            self.scores = np.empty((2 * (used + self.edges.size), old.shape[1]))
            self.scores[:used] = old[:used]


class Candidate(NamedTuple):
    """The best addition: row `place` of `scores`, which are those of its parent and column."""

    merit: float
    gain: float
    charge: float
    parent: int
    column: int
    place: int
    scores: Floats
    first_bin: int

    @property
    def bin(self) -> int:
        """Its bin in the design."""
        return self.first_bin + int(self.scores[self.place, BIN])

    def discard(self, alone: bool) -> None:
        """Never offer it again, nor, unless `alone`, any other of its parent and column."""
        self.scores[self.place if alone else slice(None), FLOOR] = np.inf


class _Plan(NamedTuple):
    """One pass's work: the arguments of `tabulate` and `absorb`, and where new parents start."""

    mix: Floats
    products: Ints
    updates: Ints
    openings: list[tuple[int, int]]


class TermSearch:
    """Finds the best addition to a basis as it grows."""

    def __init__(self, basis: TermBasis, rules: Rules) -> None:
        self._basis, self._rules = basis, rules
        self._parents: list[int] = []
        self._seen = 0
        self._offered: int | None = None  # how many parents are scored, if not all
        design = basis.design
        count = -(-design.edges.size // _BATCH_BINS)
        cuts = sorted({k * design.p // count for k in range(count + 1)})
        most_parents = rules.max_terms if rules.max_degree > 1 else 1
        self._batches = [Batch(design, a, b, most_parents) for a, b in pairwise(cuts)]

    def best(self, room: int, variance: float, waived: float, interactions: bool) -> Candidate:
        """The candidate of at most `room` terms that lowers the RSS most, net of its charge."""
        slots = (self._offered or self._rules.max_terms) if interactions else 1

        def search(batch: Batch) -> Candidate:
            starts = batch.starts[: min(slots, len(self._parents))]
            merit, gain, charge, slot, j, row = best_candidate(
                batch.layout, starts, batch.scores, room, variance, waived
            )
            first, stop = starts[slot, j : j + 2].tolist()
            where = self._parents[slot], batch.columns[j], row - first
            return Candidate(merit, gain, charge, *where, batch.scores[first:stop], batch.first_bin)

        best, *others = self._when_current(search)
        for other in others:
            if other.merit > best.merit * (1 + TIE):
                best = other
        return best

    def rescore(self, whole: TermBasis) -> None:
        """Take the candidates' products with the residuals from the same terms on more rows.

        Parents that come later are not offered before the next call.
        """
        self._when_current(lambda batch: None)
        design, self._offered = self._basis.design, len(self._parents)
        pairs = [(slot, r) for slot in range(self._offered) for r in range(design.m)]
        products = [(self._parents[slot], whole.size + r, MOMENTS) for slot, r in pairs]
        products += [(0, 0, MOMENTS)] * (-len(products) % WIDTH)
        updates = np.array([(k, slot, -1 - r) for k, (slot, r) in enumerate(pairs)])
        places = [(batch.layout, batch.columns.start, batch.first_bin) for batch in self._batches]
        functions = whole.rows.copy(), whole.residual_mix, np.array(products)
        task = partial(_tabulate_others, design.layout, design.edges, places, functions)
        table = whole.data.sum(task, whole.size)
        for batch in self._batches:
            own = table[:, batch.first_bin : batch.first_bin + batch.edges.size].copy()
            absorb(own, batch.layout, updates, whole.effects, batch.starts, batch.scores)

    def _when_current(self, task: Callable[[Batch], Any]) -> list[Any]:
        """The task's result for each batch, once its scores allow for all the terms."""
        if self._seen == self._basis.size:
            return [task(batch) for batch in self._batches]
        plan, design = self._plan(), self._basis.design
        work = len(plan.products) // WIDTH * (design.n * design.p + 8 * design.edges.size)
        pages = len(design.stops)
        # Many batches make enough tasks, with no tables to add up. Otherwise the rows are split.
        ranges = 1
        if len(self._batches) < 4 and work > _THREAD_WORK:
            ranges = min(2 * (pages // 32 + 1), _MOST_RANGES, pages)

        def update(batch: Batch) -> Any:
            self._update(batch, plan, -(-pages // ranges))
            return task(batch)

        return run(update, self._batches, parallel=ranges == 1 and work > _THREAD_WORK)

    def _plan(self) -> _Plan:
        """Old parents meet the new terms; new parents meet themselves, y and every term."""
        basis, old = self._basis, len(self._parents)
        terms = basis.terms
        fresh = [k for k in terms if k >= self._seen]
        self._seen = basis.size
        self._parents += [k for k in fresh if len(basis.uses[k]) < self._rules.max_degree]
        # The orthonormal terms from `first` on are computed, and follow the functions.
        first = 0 if len(self._parents) > old else fresh[0]
        # Products that sum squares are slower, so they go together at the start.
        new = self._parents[old:]
        products = [(k, k, what) for k in new for what in (MOMENTS, SQUARES, COUNTS)]
        openings = [(old + k, 3 * k) for k in range(len(new))]  # (slot, its first product)
        updates = []
        for slot, parent in enumerate(self._parents):
            if slot >= old:
                for r in range(basis.design.m):
                    updates.append((len(products), slot, -1 - r))
                    products.append((parent, 1 + r, MOMENTS))
            for k in fresh if slot < old else terms:
                updates.append((len(products), slot, k))
                products.append((parent, basis.size + k - first, MOMENTS))
        products += [(0, 0, MOMENTS)] * (-len(products) % WIDTH)
        return _Plan(basis.mix[first:].copy(), np.array(products), np.array(updates), openings)

    def _update(self, batch: Batch, plan: _Plan, pages: int) -> None:
        basis, design = self._basis, self._basis.design
        data = design.columns, design.order, design.stops

        def sums(start: int, stop: int) -> Floats:
            table = aligned(len(plan.products) // WIDTH, batch.edges.size, 2 * WIDTH)
            place = batch.layout, batch.columns.start, batch.first_bin
            tabulate(*data, *place, basis.rows, plan.mix, plan.products, start, stop, table)
            return table

        table, *others = run_ranges(sums, len(design.stops), pages)
        for other in others:
            table += other
        # A column's first bin has the sums over all rows, unless its bins are categories.
        everything = batch.layout[0, STOP] if batch.layout[0, ROLE] == CATEGORICAL else 1
        for slot, product in plan.openings:
            used = [j - batch.columns.start for j in basis.uses[self._parents[slot]]]
            group, lane = divmod(product + COUNTS, WIDTH)
            spans = self._rules.spans(int(table[group, :everything, lane].sum()), len(used))
            parent = product, tuple(spans), np.array(used, np.int64), self._rules.knot_cost
            batch.make_room(slot)
            open_parent(table, batch.layout, batch.edges, *parent, batch.starts[slot], batch.scores)
        absorb(table, batch.layout, plan.updates, basis.effects, batch.starts, batch.scores)


def _tabulate_others(
    layout: Ints,
    edges: Floats,
    places: list[tuple[Ints, int, int]],
    functions: tuple[Floats, Floats, Ints],
    columns: Floats,
    start: int,
    stop: int,
) -> Floats:
    """`tabulate` for each batch, side by side, over rows that are not in the design."""
    columns = np.ascontiguousarray(columns[:, start:stop])
    order, stops = page_order(columns, stop - start, layout, edges)
    tables = []
    for place in places:
        bins = place[0][-1, STOP]
        tables.append(aligned(len(functions[-1]) // WIDTH, bins, 2 * WIDTH))
        tabulate(columns, order, stops, *place, *functions, 0, len(stops), tables[-1])
    return np.concatenate(tables, axis=1)
