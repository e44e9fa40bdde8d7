"""Knots as cells, and functions as one polynomial in each cell.

The cells are the left tail, the intervals between distinct knots, and the right tail. In a cell a
function is a polynomial in u = (x − origin) / step. Arrays of such *pieces* have the shape
(cell, power of u, function).
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from fastsmooth._data.arrays import frozen
from fastsmooth._runtime.compile import Floats, In, In3, Ints, IntsIn, Out2, Out3, loop
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._splines.basis.lookup import build_lookup, locate

BLOCK = 1 << 14
"""So many rows stay in the cache between one loop and the next."""


class Mesh:
    """The cells of a full knot vector `t`, and the way from x to its cell.

    Cell c holds the x from ``edges[c]`` up to ``edges[c + 1]``, and is drawn from ``left[c]`` over
    ``width[c]``. Its u is (x − origin[c]) / step[c].

    In an interval u runs from 0 on the left to 1 on the right. Powers of u keep their digits only
    near 0, and a far outlier leaves the other rows of an outer interval at its inner end. So in the
    first interval u runs leftwards, and each bound belongs to its tail, where it has u = 0. If
    `closed`, the bounds belong to the intervals instead.
    """

    def __init__(self, t: Floats, degree: int, period: float, closed: bool = False) -> None:
        self.period = period
        self.spans, self.edges, self.left, self.width = find_cells(t, degree)
        self.origin, self.step = self.left.copy(), self.width.copy()
        self.mirrored = self.size > 3 and not period
        if self.mirrored:
            self.origin[1], self.step[1] = self.left[2], -self.width[1]
        if not closed:
            self.edges[-2] = self.left[-1]
            if not period:
                self.edges[1] = math.nextafter(self.left[1], math.inf)
        self._lookup = build_lookup(self.edges, self.origin)

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.left.size

    def locate(self, x: Floats) -> tuple[Ints, Floats]:
        """The cell of each x, and its u there."""
        return locate(self.edges, self.origin, self.step, self._lookup, self.period, x)

    def blocks(self, x: Floats, size: int = BLOCK) -> Iterator[tuple[slice, Ints, Floats]]:
        """Slices that cover x, each with what `locate` gives for it."""
        for start in range(0, x.size, size):
            rows = slice(start, start + size)
            yield rows, *self.locate(x[rows])

    def evaluate(self, pieces: Floats, x: Floats) -> Floats:
        """The functions at x, a column each."""
        pieces = np.ascontiguousarray(pieces)
        values = np.empty((x.size, pieces.shape[2]))
        if values.size <= BLOCK:  # blocks and threads would double the time of a small call
            _refuse_overflow(horner(pieces, *self.locate(x), values))
            return values

        def fill(start: int, stop: int) -> None:
            for rows, cells, u in self.blocks(x[start:stop]):
                _refuse_overflow(horner(pieces, cells, u, values[start:stop][rows]))

        run_ranges(fill, x.size, max(1, (1 << 18) // pieces.shape[2]))
        return values

    def sum_of_squares(self, pieces: Floats, x: Floats) -> Floats:
        """The sum of the squared functions at x."""
        sums = np.empty(x.size)

        def fill(start: int, stop: int) -> None:
            values = self.evaluate(pieces, x[start:stop])
            np.einsum("ij,ij->i", values, values, out=sums[start:stop])
            _refuse_overflow(bool(np.isinf(sums[start:stop]).any()))

        run_ranges(fill, x.size, 2 * BLOCK)
        return sums

    def derivative(self, pieces: Floats, order: int) -> Floats:
        """The pieces of a derivative with respect to x."""
        return differentiate(np.ascontiguousarray(pieces), self.step, order) if order else pieces

    def rightwards(self, pieces: Floats) -> Floats:
        """The pieces as polynomials in (x − left) / width."""
        if not self.mirrored:
            return pieces
        turned = pieces.copy()
        turned[1] = substitution(pieces.shape[1], np.ones(1), -np.ones(1))[0] @ pieces[1]
        return turned


def _refuse_overflow(overflows: bool) -> None:
    """Raise if a polynomial has been evaluated so far out that it is infinite."""
    if overflows:
        raise ValueError(
            "the spline overflows a float at this x_new; evaluate closer to the knots, or rescale x"
        )


@cache
def pascal(size: int) -> Floats:
    """The matrix that expands a polynomial in u about u = 1."""
    return frozen(np.array([[math.comb(j, i) for j in range(size)] for i in range(size)], float))


def substitution(size: int, offset: Floats, ratio: Floats) -> Floats:
    """Matrices that take a polynomial in v to the same one in u, where v = offset + ratio · u."""
    # With the matrices along the last axis, NumPy's inner loops are long.
    powers, both = np.ones((size, 2, offset.size)), np.array([offset, ratio])
    for k in range(1, size):
        powers[k] = powers[k - 1] * both
    lowered = np.maximum(np.arange(size) - np.arange(size)[:, None], 0)
    matrices = pascal(size)[..., None] * powers[lowered, 0] * powers[:, 1:]
    return matrices.transpose(2, 0, 1)


@cache
def gauss_rule(count: int) -> tuple[Floats, Floats]:
    """The nodes and weights of Gauss–Legendre quadrature over 0 ≤ u ≤ 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return frozen((nodes + 1) / 2), frozen(weights / 2)


@cache
def penalty_root(size: int, order: int) -> Floats:
    """Rows L with ‖La‖² = ∫(p⁽ᵐ⁾)² over 0 ≤ u ≤ 1, for the polynomial p with the coefficients a."""
    if order >= size:
        return np.zeros((0, size))
    nodes, weights = gauss_rule(size - order)
    values = [math.perm(k, order) * nodes ** max(k - order, 0) for k in range(size)]
    return frozen(np.sqrt(weights)[:, None] * np.transpose(values))


def penalty_rows(pieces: Floats, width: Floats, order: int) -> Floats:
    """For each cell, rows L with ‖Lc‖² = ∫(f⁽ᵐ⁾)², where f = pieces · c. The tails count for 0."""
    rows = penalty_root(pieces.shape[1], order) @ pieces * (width ** (0.5 - order))[:, None, None]
    rows[0] = rows[-1] = 0
    return rows


@loop
def find_cells(t: In, degree: int) -> tuple[Ints, Floats, Floats, Floats]:
    """Each cell's span (t[span] ≤ x < t[span + 1]), lower edge, left and width.

    A tail borrows the span and the width of the interval next to it, and has u = 0 on the bound.
    """
    keep_small()
    end = t.size - degree - 1
    count = 2
    for i in range(degree, end):
        count += t[i] < t[i + 1]
    spans = np.empty(count, np.int64)
    edges, left, width = np.empty(count + 1), np.empty(count), np.empty(count)
    c = 1
    for i in range(degree, end):
        if t[i] < t[i + 1]:
            spans[c], edges[c], left[c], width[c] = i, t[i], t[i], t[i + 1] - t[i]
            c += 1
    spans[0], edges[0], left[0], width[0] = spans[1], -np.inf, t[degree], width[1]
    spans[c], left[c], width[c] = spans[c - 1], t[end], width[c - 1]
    edges[c], edges[c + 1] = np.nextafter(t[end], np.inf), np.nan  # no x passes the last
    return spans, edges, left, width


@loop
def bspline_pieces(t: In, spans: IntsIn, origin: In, step: In, pieces: Out3) -> None:
    """Fill zeroed pieces with each cell's B-splines, by Cox–de Boor's recurrence on polynomials."""
    keep_small()
    for c in range(spans.size):
        pieces[c, 0, 0] = 1
        for k in range(1, pieces.shape[1]):
            for power in range(k, -1, -1):
                rising = 0.0
                for f in range(k):
                    start, stop = t[spans[c] + f + 1 - k], t[spans[c] + f + 1]
                    same = pieces[c, power, f] / (stop - start)
                    raised = pieces[c, power - 1, f] * (step[c] / (stop - start)) if power else 0.0
                    pieces[c, power, f] = rising + (stop - origin[c]) * same - raised
                    rising = (origin[c] - start) * same + raised
                pieces[c, power, k] = rising


@loop
def differentiate(pieces: In3, step: In, order: int) -> Floats:
    """The pieces of a derivative with respect to x, with fewer powers."""
    count, size, m = pieces.shape
    result = np.zeros((count, max(size - order, 1), m))
    for c in range(count):
        for power in range(order, size):
            factor = 1.0
            for k in range(order):
                factor *= (power - k) / step[c]
            for j in range(m):
                result[c, power - order, j] = factor * pieces[c, power, j]
    return result


@loop
def horner(pieces: In3, cells: IntsIn, u: In, values: Out2) -> bool:
    """Evaluate the pieces at located points, and say whether any value is infinite."""
    _, size, m = pieces.shape
    top, overflows = size - 1, False
    for i in range(u.size):
        cell, point = np.uint64(cells[i]), u[i]
        if m == 1:  # the sum stays in a register
            value = 0.0
            for power in range(size):
                value = value * point + pieces[cell, np.uint64(top - power), 0]
            values[i, 0] = value
            overflows |= abs(value) == np.inf
            continue
        for j in range(m):
            values[i, j] = 0.0
        for power in range(size):
            for j in range(m):
                value = values[i, j] * point + pieces[cell, np.uint64(top - power), j]
                values[i, j] = value
                overflows |= abs(value) == np.inf
    return overflows
