"""The terms of a fitted model in the user's units: as data and as numbers."""

from functools import reduce

import numpy as np

from fastsmooth._data.checks import refuse_infinite
from fastsmooth._data.sample import Sample
from fastsmooth._data.tables import Schema, Table
from fastsmooth._mars.passes import LEFT, LEVEL, LINEAR, predict
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.threads import run_ranges

PlainFactor = tuple[int, float, int]
"""``(column, knot, kind)``, with the knot as `Table` reads it and a kind from `passes`."""

PlainTerm = tuple[PlainFactor, ...]


def factor_values(factor: PlainFactor, x: Floats, deriv: bool = False) -> Floats:
    """A factor, or its derivative from the right, at some values of its column."""
    _, knot, kind = factor
    if kind == LEVEL:
        return np.zeros_like(x) if deriv else (x == knot).astype(float)
    if kind == LINEAR:
        return np.ones_like(x) if deriv else x - knot
    if deriv:
        return (x >= knot).astype(float) - (kind == LEFT)
    return np.maximum(kind * (x - knot), 0)


def differentiate(term: PlainTerm, columns: Floats) -> dict[int, Floats]:
    """A term's derivative by each column that it uses, at rows given as `columns` (p, n)."""
    return {
        by: reduce(np.multiply, (factor_values(f, columns[f[0]], f[0] == by) for f in term))
        for by, _, _ in term
    }


class Evaluator:
    """Computes combinations of some terms on the rows of a table."""

    def __init__(self, terms: list[PlainTerm]) -> None:
        used = sorted({column for term in terms for column, _, _ in term})
        # A term is built from its prefixes, some of which may have been pruned.
        index: dict[PlainTerm, int] = {(): 0}
        rows = [(0, 0, 0.0, 0)]
        for term in terms:
            for k, (column, knot, kind) in enumerate(term):
                if index.setdefault(term[: k + 1], len(rows)) == len(rows):
                    rows.append((index[term[:k]], used.index(column), knot, kind))
        self._used: Ints = np.array(used, np.int64)
        self._rows = np.array(rows)
        self._positions = [index[term] for term in terms]

    def at(self, rows: Sample, coef: Floats) -> Floats:
        """``basis @ coef`` at the rows of a source."""
        return self(Table(rows.y, Schema(rows.n_curves)), coef)

    def __call__(self, table: Table, coef: Floats) -> Floats:
        """``basis @ coef``, with NaN in the rows that miss a value that the terms use."""
        n = table.shape[0]
        spread = np.zeros((coef.shape[1], len(self._rows)))
        spread[:, self._positions] = coef.T
        refuse_oversize((n, coef.shape[1]), "pass fewer rows at a time")
        out = np.empty((n, coef.shape[1]))

        def fill(start: int, stop: int) -> int:
            block = table.block(start, stop)
            if predict(block, self._used, self._rows, spread, out[start:stop]):
                return 0
            used = block[:, self._used]
            out[start:stop][np.isnan(used).any(axis=1)] = np.nan
            return int(np.count_nonzero(np.isinf(used)))

        refuse_infinite(table.name, sum(run_ranges(fill, n, 2 * table.block_rows)))
        return out
