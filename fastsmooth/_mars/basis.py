"""The growing set of terms, with the triangular matrix that makes them orthonormal."""

import math
from collections.abc import Callable

import numpy as np

from fastsmooth._mars.design import BinnedData
from fastsmooth._mars.passes import COLUMN, LINEAR, STEP, combine, evaluate, inner_products
from fastsmooth._mars.scores import DEPENDENT
from fastsmooth._runtime.compile import Floats, In, Out2, reduction
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.threads import run_ranges

Row = tuple[int, int, float, int]
"""A term, as `passes` lays it out."""

_RANGE_VALUES = 1 << 20
_BLOCK_VALUES = 1 << 17


class TermBasis:
    """The functions are the intercept, the m responses, then the other terms in order of entry.

    Holding the responses as functions lets one loop take every inner product. The orthonormal term
    that function k brought is ``q[k] = mix[k] @ functions``, and ``effects[k]`` is q[k]·y. For a
    response, both are 0. `norms` holds the terms' squared norms, and `uses` the columns of their
    factors.
    """

    def __init__(self, design: BinnedData, max_terms: int) -> None:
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
        return [0, *range(1 + self.design.m, self.size)]

    @property
    def block_rows(self) -> int:
        """A number of rows at which the functions' values fit in the cache."""
        return max(WIDTH, _BLOCK_VALUES // self.size)

    def combinations(self, mix: Floats, start: int, stop: int) -> Floats:
        """``mix @ functions`` at a range of rows."""
        first = start - start % WIDTH  # whole vectors, so that the last ends within the padding
        return _combined(self.design.columns, self.rows, mix, first, stop)[:, start - first :]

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
        columns = self.design.columns

        def products(start: int, stop: int) -> Floats:
            out = np.empty((also + len(new), size))
            inner_products(columns, self._rows[:size], start * WIDTH, stop * WIDTH, out)
            return out

        vectors = columns.shape[1] // WIDTH
        work = vectors * WIDTH * size
        ranges = 1 if work < _RANGE_VALUES // 4 else 2 * -(-work // (2 * _RANGE_VALUES))  # even
        parts = run_ranges(products, vectors, -(-vectors // ranges))
        return sum(parts[1:], parts[0])

    def add(self, new: list[Row], room: int) -> float:
        """Append up to `room` of one or two terms, skipping redundant ones; return RSS's fall."""
        gram, old, gain = self.gram(new), self.size, 0.0
        for a, row in enumerate(new):
            if a and self.size == old:  # the first of the pair was skipped
                self._rows[old], gram[a, old] = row, gram[a, old + a]
            elif self.size == old + room:
                break
            fall = _orthonormalize(gram[a], self.size, self._mix, self._effects)
            if fall >= 0:
                self.norms[self.size] = gram[a, self.size]
                self.uses.append((*self.uses[row[0]], row[1]))
                self.size += 1
                gain += fall
        return gain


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
