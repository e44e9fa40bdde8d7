"""Keeping every candidate's score up to date, in batches of columns that fit in the cache."""

from typing import NamedTuple

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.lanes import WIDTH
from fastsmooth._core.threads import run, run_ranges
from fastsmooth._mars.basis import Basis
from fastsmooth._mars.design import FIRST, ROLE, STOP, Design, aligned
from fastsmooth._mars.passes import COUNTS, MOMENTS, SQUARES, tabulate
from fastsmooth._mars.rules import Rules
from fastsmooth._mars.scores import DOTS, FLOOR, TIE, absorb, best_candidate, open_parent

_BATCH_BINS = 2560
_THREAD_WORK = 1 << 19
_MOST_RANGES = 32


class Batch:
    """Adjacent columns, with bins counted from their first, and each parent's scores for them."""

    def __init__(self, design: Design, start: int, stop: int) -> None:
        self.columns = range(start, stop)
        self.layout = design.layout[start:stop].copy()
        self.edges = design.edges[self.layout[0, FIRST] : self.layout[-1, STOP]]
        self.layout[:, :ROLE] -= self.layout[0, FIRST]
        self.scores = np.empty((0, DOTS + design.m, self.edges.size))

    def reserve(self, parents: int) -> None:
        """Make room for this many parents."""
        if parents > len(self.scores):
            old, self.scores = self.scores, np.empty((2 * parents, *self.scores.shape[1:]))
            self.scores[: len(old)] = old


class Candidate(NamedTuple):
    """The best addition. `column` and `bin` count within the batch; `scores` are the parent's."""

    gain: float
    parent: int
    column: int
    bin: int
    batch: Batch
    scores: Floats


class _Plan(NamedTuple):
    """One pass's work: the arguments of `tabulate` and `absorb`, and where new parents start."""

    mix: Floats
    effects: Floats
    products: Ints
    updates: Ints
    openings: list[tuple[int, int]]


class Search:
    """Finds the best addition to a basis as it grows."""

    def __init__(self, basis: Basis, rules: Rules) -> None:
        self._basis, self._rules = basis, rules
        self._parents: list[int] = []
        self._seen = 0
        design = basis.design
        count = -(-design.edges.size // _BATCH_BINS)
        cuts = sorted({k * design.p // count for k in range(count + 1)})
        self._batches = [Batch(design, *cuts[k : k + 2]) for k in range(len(cuts) - 1)]

    def best(self, room: int) -> Candidate:
        """The candidate of at most `room` terms that lowers the RSS most."""
        plan, n = self._plan(), self._basis.design.n
        work = -(-len(plan.products) // WIDTH) * n * self._basis.design.p
        # Many batches make enough tasks, and fewer tables to add up, than ranges of rows do.
        ranges = 1
        if len(self._batches) < 4 and work > _THREAD_WORK:
            ranges = min(2 * (n // 100_000 + 1), _MOST_RANGES) if n > 1 << 12 else 1

        def search(batch: Batch) -> Candidate:
            if len(plan.products):
                self._update(batch, plan, -(-n // ranges))
            scores = batch.scores[: len(self._parents)]
            gain, slot, column, at = best_candidate(scores, batch.layout, room)
            return Candidate(gain, self._parents[slot], column, at, batch, scores[slot])

        effort = work + 16 * len(plan.products) * self._basis.design.edges.size // WIDTH
        best, *others = run(search, self._batches, parallel=ranges == 1 and effort > _THREAD_WORK)
        for other in others:
            if other.gain > best.gain * (1 + TIE):
                best = other
        return best

    def _plan(self) -> _Plan:
        """Old parents meet the new terms; new parents meet themselves, y and every term."""
        basis, old = self._basis, len(self._parents)
        terms = basis.terms
        fresh = terms[self._seen :]
        self._seen = len(terms)
        self._parents += [k for k in fresh if len(basis.columns_of(k)) < self._rules.max_degree]
        mixed = terms if len(self._parents) > old else fresh
        products, updates, openings = [], [], []
        for slot, parent in enumerate(self._parents):
            functions = range(len(mixed) - len(fresh), len(mixed))
            if slot >= old:
                openings.append((slot, len(products)))
                products += [(parent, parent, what) for what in (MOMENTS, SQUARES, COUNTS)]
                functions = range(len(mixed))
                for r in range(basis.design.m):
                    updates.append((len(products), slot, -1 - r))
                    products.append((parent, 1 + r, MOMENTS))
            for k in functions:
                updates.append((len(products), slot, k))
                products.append((parent, basis.size + k, MOMENTS))
        mix, effects = basis.mix[mixed], basis.effects[mixed]
        return _Plan(mix, effects, np.array(products), np.array(updates), openings)

    def _update(self, batch: Batch, plan: _Plan, rows: int) -> None:
        basis, design = self._basis, self._basis.design
        layout, edges = batch.layout, batch.edges

        def sums(start: int, stop: int) -> Floats:
            table = aligned(-(-len(plan.products) // WIDTH), edges.size, 2 * WIDTH)
            table.fill(0)
            extent = np.array([start, stop, batch.columns.start])
            tabulate(
                design.columns,
                design.codes,
                layout,
                basis.rows,
                plan.mix,
                plan.products,
                extent,
                table,
            )
            return table

        table, *others = run_ranges(sums, design.n, rows)
        for other in others:
            table += other
        batch.reserve(len(self._parents))
        for slot, product in plan.openings:
            used = basis.columns_of(self._parents[slot])
            group, lane = divmod(product + COUNTS, WIDTH)
            support = int(table[group, : layout[0, STOP], lane].sum())
            step, end = self._rules.spans(support, len(used))
            open_parent(table, product, layout, edges, step, end, batch.scores[slot])
            for j in used:
                if j in batch.columns:
                    first, stop = layout[j - batch.columns.start, : STOP + 1]
                    batch.scores[slot, FLOOR, first:stop] = np.inf
        absorb(table, plan.updates, layout, edges, plan.effects, batch.scores)
