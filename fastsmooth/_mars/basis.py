"""The growing set of terms, with the triangular matrix that makes them orthonormal."""

import math

import numpy as np

from fastsmooth._core.compile import Floats, In, Out2, reduction
from fastsmooth._core.lanes import WIDTH
from fastsmooth._core.threads import run_ranges
from fastsmooth._mars.design import Design
from fastsmooth._mars.passes import COLUMN, LINEAR, PARENT, inner_products
from fastsmooth._mars.scores import DEPENDENT

Row = tuple[int, int, float, int]
"""A term, as `passes` lays it out."""

_RANGE_VALUES = 1 << 20


class Basis:
    """The functions are the intercept, the m responses, then the other terms in order of entry.

    Holding the responses as functions lets one loop take every inner product. The orthonormal term
    that function k brought is ``q[k] = mix[k] @ functions``, and ``effects[k]`` is q[k]·y. For a
    response, both are 0. `norms` holds the terms' squared norms.
    """

    def __init__(self, design: Design, max_terms: int) -> None:
        self.design = design
        m = design.m
        capacity = m + max_terms + 2
        self._rows = np.zeros((capacity, 4))
        self._mix = np.zeros((capacity, capacity))
        self._effects = np.zeros((capacity, m))
        self.norms = np.zeros(capacity)
        self.size = 1
        gram = self.gram([(0, design.p + k, 0.0, LINEAR) for k in range(m)], also=1)
        self.size += m
        self.norms[0] = gram[0, 0]
        self._mix[0, 0] = 1 / math.sqrt(gram[0, 0])
        self._effects[0] = gram[0, 1:] * self._mix[0, 0]
        self.total = max(float(gram.trace() - gram[0, 0] - (self._effects[0] ** 2).sum()), 0.0)

    @property
    def rows(self) -> Floats:
        """The functions."""
        return self._rows[: self.size]

    @property
    def mix(self) -> Floats:
        """The inverse of the Cholesky factor of the terms' Gram matrix."""
        return self._mix[: self.size, : self.size]

    @property
    def effects(self) -> Floats:
        """The responses' coordinates on the orthonormal terms."""
        return self._effects[: self.size]

    @property
    def terms(self) -> list[int]:
        """Which functions are terms."""
        return [0, *range(1 + self.design.m, self.size)]

    def columns_of(self, k: int) -> list[int]:
        """The columns that a term's factors use."""
        return (
            [*self.columns_of(int(self._rows[k, PARENT])), int(self._rows[k, COLUMN])] if k else []
        )

    def gram(self, new: list[Row], also: int = 0) -> Floats:
        """Inner products of new functions, and the last `also` old ones, with old and new."""
        size = self.size + len(new)
        self._rows[self.size : size] = new
        columns = self.design.columns

        def products(start: int, stop: int) -> Floats:
            out = np.empty((also + len(new), size))
            inner_products(columns, self._rows[:size], start * WIDTH, stop * WIDTH, out)
            return out

        parts = run_ranges(products, columns.shape[1] // WIDTH, _RANGE_VALUES // size // WIDTH)
        return sum(parts[1:], parts[0])

    def add(self, new: list[Row], room: int) -> float:
        """Append up to `room` of some terms, skipping redundant ones; return the fall in RSS."""
        gram, old, gain = self.gram(new), self.size, 0.0
        for a, row in enumerate(new):
            if self.size > old:  # the first of a pair was taken, so its product stays
                dots = gram[a]
            else:
                dots = gram[a, : old + 1]
                dots[old] = gram[a, old + a]
            if self.size < old + room and _orthonormalize(dots, self._mix, self._effects):
                self._rows[self.size], self.norms[self.size] = row, dots[-1]
                gain += float(self._effects[self.size] @ self._effects[self.size])
                self.size += 1
        return gain


@reduction
def _orthonormalize(dots: In, mix: Out2, effects: Out2) -> bool:
    """Fill in the next rows of `mix` and `effects`, given a term's products up to its own."""
    new, m = dots.size - 1, effects.shape[1]
    for i in range(new):
        mix[new, i] = 0.0
    for r in range(m):
        effects[new, r] = dots[1 + r]
    norm = dots[new]
    for k in range(new):
        along = 0.0
        for i in range(k + 1):
            along += mix[k, i] * dots[i]
        norm -= along * along
        for i in range(k + 1):
            mix[new, i] -= along * mix[k, i]
        for r in range(m):
            effects[new, r] -= along * effects[k, r]
    if not norm > DEPENDENT * dots[new]:
        return False
    mix[new, new] = 1.0
    for i in range(new + 1):
        mix[new, i] /= math.sqrt(norm)
    for r in range(m):
        effects[new, r] /= math.sqrt(norm)
    return True
