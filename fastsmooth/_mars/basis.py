"""The growing set of terms, with the triangular matrix that makes them orthonormal."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from fastsmooth._mars.design import BinnedData, RangeTask
from fastsmooth._mars.passes import COLUMN, LINEAR, STEP, combine, evaluate, inner_products
from fastsmooth._mars.scores import DEPENDENT
from fastsmooth._runtime.compile import Floats, In, Out2, reduction
from fastsmooth._runtime.lanes import WIDTH

Row = tuple[int, int, float, int]
"""A term, as `passes` lays it out."""

_BLOCK_VALUES = 1 << 17


class Summed(Protocol):
    """The rows that a basis is fitted to: those of its design, or more."""

    @property
    def n(self) -> int:
        """Their number."""

    def sum(self, task: RangeTask, functions: int) -> Floats:
        """As `BinnedData.sum`."""


class TermBasis:
    """The functions are the intercept, the m responses, then the other terms in order of entry.

    Holding the responses as functions lets one loop take every inner product. The orthonormal term
    that function k brought is ``q[k] = mix[k] @ functions``, and ``effects[k]`` is q[k]·y. For a
    response, both are 0. `norms` holds the terms' squared norms, and `uses` the columns of their
    factors.
    """

    def __init__(self, design: BinnedData, max_terms: int, data: Summed | None = None) -> None:
        self.design, self.data = design, data or design
        m = design.m
        capacity = m + max_terms + 2
        self._rows = np.zeros((capacity, 4))
        self._mix = np.zeros((capacity, capacity))
        self._effects = np.zeros((capacity, m))
        self.norms = np.zeros(capacity)
        self.size = 1
        gram = self.gram([(0, design.p + k, 0.0, LINEAR) for k in range(m)], also=1)
        self.size += m
        self.uses: list[tuple[int, ...]] = [()] * self.size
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
        return np.flatnonzero(self.mix.diagonal()).tolist()

    @property
    def rss(self) -> float:
        """The residual sum of squares of all the terms."""
        return max(self.total - float(np.square(self.effects[1:]).sum()), 0.0)

    @property
    def residual_mix(self) -> Floats:
        """The responses' residuals, as combinations of the functions."""
        return np.eye(self.design.m, self.size, 1) - self.effects.T @ self.mix

    @property
    def block_rows(self) -> int:
        """A number of rows at which the functions' values fit in the cache."""
        return max(WIDTH, _BLOCK_VALUES // self.size)

    def combinations(self, mix: Floats, start: int, stop: int) -> Floats:
        """``mix @ functions`` at a range of rows."""
        first = start - start % WIDTH  # whole vectors, so that the last ends within the padding
        return _combined(self.design.columns, self.rows, mix, first, stop)[:, start - first :]

    def products(self, mix: Floats, others: int) -> Floats:
        """Of the combinations ``mix @ functions``, the inner products with the last `others`."""
        return self.data.sum(partial(_mixed_products, self.rows.copy(), mix, others), self.size)

    def combinations_at(self, mix: Floats, new: list[Row], read: Callable[[int], Floats]) -> Floats:
        """As `combinations`, of the functions and then some new ones, at any rows.

        ``read(j)`` gives those rows' values in the design's column j, where -1 is √w.
        """
        terms = np.vstack([self.rows, *new])
        places: dict[int, int] = {}
        terms[1:, COLUMN] = [places.setdefault(j, len(places)) for j in terms[1:, COLUMN].tolist()]
        root = read(-1)
        gathered = np.zeros((len(places) + 1, root.size + WIDTH))
        gathered[-1, : root.size] = root
        for j, place in places.items():
            gathered[place, : root.size] = read(int(j))
        return _combined(gathered, terms, mix, 0, root.size)

    def truncate(self, size: int) -> None:
        """Take back the functions from `size` on."""
        self.size = size
        del self.uses[size:]

    def gram(self, new: list[Row], also: int = 0) -> Floats:
        """Inner products of new functions, and the last `also` old ones, with old and new."""
        size = self.size + len(new)
        self._rows[self.size : size] = new
        return self.data.sum(partial(_gram, self._rows[:size].copy(), also + len(new)), size)

    def extend(self, new: list[Row]) -> None:
        """Append functions in one pass. A redundant one keeps its place, but is not a term."""
        for dots, row in zip(self.gram(new), new, strict=True):
            if _orthonormalize(dots, self.size, self._mix, self._effects) < 0:
                self._mix[self.size] = self._effects[self.size] = 0
            self._append(row, dots[self.size])

    def add(self, new: list[Row], room: int, residual_dots: Floats | None = None) -> float:
        """Append up to `room` of one or two terms, skipping redundant ones; return RSS's fall.

        With `residual_dots`, the responses are from now on residuals that have these products with
        the new terms, whatever the design holds.
        """
        gram, old, gain = self.gram(new), self.size, 0.0
        if residual_dots is not None:
            self._effects[:old] = 0
            gram[:, 1 : 1 + self.design.m] = residual_dots
        for a, row in enumerate(new):
            if a and self.size == old:  # the first of the pair was skipped
                self._rows[old], gram[a, old] = row, gram[a, old + a]
            elif self.size == old + room:
                break
            fall = _orthonormalize(gram[a], self.size, self._mix, self._effects)
            if fall >= 0:
                self._append(row, gram[a, self.size])
                gain += fall
        return gain

    def _append(self, row: Row, norm: float) -> None:
        self.norms[self.size] = norm
        self.uses.append((*self.uses[int(row[0])], int(row[1])))
        self.size += 1


def _gram(terms: Floats, last: int, columns: Floats, start: int, stop: int) -> Floats:
    out = np.empty((last, len(terms)))
    inner_products(columns, terms, start, stop, out)
    return out


def _mixed_products(
    terms: Floats, mix: Floats, others: int, columns: Floats, start: int, stop: int
) -> Floats:
    out = np.zeros((len(mix) - others, others))
    size = max(_BLOCK_VALUES // len(terms) // WIDTH, 1) * WIDTH
    for first in range(start, stop, size):
        values = _combined(columns, terms, mix, first, min(first + size, stop))
        out += np.einsum("ki,ri->kr", values[:-others], values[-others:])
    return out


def _combined(columns: Floats, terms: Floats, mix: Floats, start: int, stop: int) -> Floats:
    # Not by BLAS, whose threads would go on spinning on the cores that ours need next.
    values = np.empty((len(terms) + len(mix), stop - start + STEP))
    evaluate(columns, terms, start, stop - start, values)
    combine(values, np.ascontiguousarray(mix), stop - start)
    return values[len(terms) :, : stop - start]


@reduction
def _orthonormalize(dots: In, new: int, mix: Out2, effects: Out2) -> float:
    """Fill in row `new` of `mix` and `effects`, given that term's products with the functions.

    Returns the fall in RSS, or -1 if the term is redundant.
    """
    m = effects.shape[1]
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
        return -1.0
    mix[new, new] = 1.0
    for i in range(new + 1):
        mix[new, i] /= math.sqrt(norm)
    fall = 0.0
    for r in range(m):
        effects[new, r] /= math.sqrt(norm)
        fall += effects[new, r] * effects[new, r]
    return fall
