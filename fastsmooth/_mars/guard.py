"""Refusing interactions that fit the rows well but would predict wildly near them."""

import numpy as np

from fastsmooth._mars.basis import TermBasis
from fastsmooth._mars.design import QUANTILES
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

_MOST_LEVERAGE = 0.2
"""The share of a row's spare 1 − leverage that one step may take."""

_MOST_SWING = 1.0
"""How far one step may move the prediction at a probe, in ranges of y."""

_REPEATS = 8
"""How often each inner quantile of a column occurs among the probes."""

_PROBES = _REPEATS * (QUANTILES - 2)


class Guard:
    """Watches a growing basis for two faults that the spans cannot prevent in a product of hinges.

    It can be large at a single row, and then fits that row's noise. And if its columns are
    correlated, it can nearly cancel other terms on the rows, and be huge at ordinary values that no
    row has together. Probes find that: made-up rows that pair the columns' quantiles at random.
    """

    def __init__(self, basis: TermBasis) -> None:
        self._basis = basis
        design = basis.design
        self._spare = 1 - design.columns[-1, : design.n] ** 2 / basis.norms[0]
        self._proposed = np.empty(design.n)
        self._range = np.ptp(design.columns[design.p : -1, : design.n], axis=1).max()
        self._random = np.random.default_rng(0)
        self._probes = dict.fromkeys([-1, *range(design.p, design.p + design.m)], np.ones(_PROBES))
        if basis.size > 1 + design.m:
            self.admits(1 + design.m, regardless=True)

    def admits(self, first: int, regardless: bool) -> bool:
        """Whether the functions from `first` on may stay. If so, they count from now on."""
        if not regardless and self._swing(first) > _MOST_SWING * self._range:
            return False
        if self._rests_on_a_row(first) and not regardless:
            return False
        self._spare, self._proposed = self._proposed, self._spare
        return True

    def _rests_on_a_row(self, first: int) -> bool:
        """Whether they take much of any row's spare 1 − leverage. Proposes what would be left."""
        basis = self._basis

        def heavy(start: int, stop: int) -> bool:
            q = basis.combinations(basis.mix[first:], start, stop)
            rise, spare = np.einsum("ki,ki->i", q, q), self._spare[start:stop]
            np.subtract(spare, rise, out=self._proposed[start:stop])
            return bool((rise > _MOST_LEVERAGE * spare + 1e-9).any())

        return any(run_ranges(heavy, basis.design.n, basis.block_rows))

    def _swing(self, first: int) -> float:
        """The most that they move the prediction at a probe."""
        basis = self._basis
        change = basis.effects[first:].T @ basis.mix[first:]
        return float(np.abs(basis.combinations_at(change, [], self._probe)).max())

    def _probe(self, column: int) -> Floats:
        """A column of the probes. Drawn on first use, so that the order of X's is irrelevant."""
        if column not in self._probes:
            design = self._basis.design
            centre, scale = design.units.centre[column], design.units.scale[column]
            inner = design.quantiles[column, 1:-1] * scale - centre * scale
            self._probes[column] = self._random.permutation(inner.repeat(_REPEATS))
        return self._probes[column]
