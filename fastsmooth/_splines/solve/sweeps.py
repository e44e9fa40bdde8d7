"""Least squares along a chain of cells by Givens rotations, for `WIDTH` values of λ at once.

Each cell has a state of s numbers, its polynomial has q, and there are m curves. The forward sweep
passes on a triangle that holds what the rows so far say about the state. Its rows for the numbers
that end with the cell go into a banded factor, from which the backward sweep solves. No normal
equations are formed.

The factor and the work arrays are flat, and each entry is a vector with a lane for each λ. A row
has s entries for the state and then one for each curve. Results go to the rows `slots` of arrays
that have a row for each λ.
"""

from typing import Annotated

import numpy as np
from numba import types

from fastsmooth._runtime.compile import Floats, In, In3, IntsIn, Out, Out2, inline, loop
from fastsmooth._runtime.lanes import WIDTH, Lanes, load, splat, sqrt, store, where_less

Out4 = Annotated[Floats, types.float64[:, :, :, ::1]]

_UNDERFLOW = 1e-145
"""A pivot below this counts as 0, since its square is about to underflow."""

_CANCELLED = 2e-15
"""A sum this small beside its terms is only their rounding error."""


@inline
def _get(array: Floats, index: int) -> Lanes:
    return load(array, index * WIDTH)


@inline
def _put(array: Floats, index: int, value: Lanes) -> None:
    store(array, index * WIDTH, value)


@inline
def _add(array: Floats, index: int, value: Lanes) -> None:
    _put(array, index, _get(array, index) + value)


@inline
def _zeros(count: int) -> Floats:
    array = np.empty(count * WIDTH)
    for i in range(count):
        _put(array, i, splat(0.0))
    return array


@inline
def _rotate_in(triangle: Out, at: int, s: int, length: int, rows: Out, row: int) -> None:
    """Zero the first s entries of a row against s rows of a triangle, all of one length."""
    for k in range(s):
        pivot = at + k * length
        a, b = _get(triangle, pivot + k), _get(rows, row + k)
        norm = sqrt(a * a + b * b)
        inverse = 1.0 / norm
        cos = where_less(_UNDERFLOW, norm, a * inverse, 1.0)
        sin = where_less(_UNDERFLOW, norm, b * inverse, 0.0)
        _put(triangle, pivot + k, where_less(_UNDERFLOW, norm, norm, 0.0))
        for j in range(k + 1, length):
            a, b = _get(triangle, pivot + j), _get(rows, row + j)
            _put(triangle, pivot + j, cos * a + sin * b)
            _put(rows, row + j, cos * b - sin * a)


@inline
def _at_the_data(r: Floats, pieces: Floats, c: int, power: int, j: int) -> float:
    """An entry of ``r[c] @ pieces[c]``."""
    value, size = 0.0, 0.0
    for k in range(power, r.shape[1]):
        value += r[c, power, k] * pieces[c, k, j]
        size += abs(r[c, power, k] * pieces[c, k, j])
    # A B-spline that vanishes at the data must not be fitted to its rounding error.
    return value if abs(value) > _CANCELLED * size else 0.0


@loop
def forward(
    pieces: In3,
    links: In3,
    drops: IntsIn,
    penalty: In3,
    r: In3,
    z: In3,
    lams: In,
    slots: IntsIn,
    factor: Out,
    objective: Out2,
) -> None:
    """Fill `factor` for ``lams[slots]``, and add each curve's minimum to `objective`."""
    cells, q, s = pieces.shape
    m = z.shape[2]
    length = s + m
    triangle, rows = _zeros(s * length), _zeros((s + q + penalty.shape[1]) * length)
    minima, root_lam = _zeros(m), _zeros(1)
    for lane in range(slots.size):
        root_lam[lane] = np.sqrt(lams[slots[lane]])
    written = 0
    for c in range(cells):
        # The cell's rows: what the cells before it left, in its own state; its data; its penalty.
        end = 0
        for i in range(drops[c - 1] if c else s, s):
            for j in range(s):
                entry = splat(0.0)
                for k in range(i, s):
                    entry += _get(triangle, i * length + k) * links[c, k, j]
                _put(rows, end + j, entry)
            for j in range(s, length):
                _put(rows, end + j, _get(triangle, i * length + j))
            end += length
        for power in range(q):
            if r[c, power, power] != 0:
                for j in range(s):
                    _put(rows, end + j, splat(_at_the_data(r, pieces, c, power, j)))
                for j in range(m):
                    _put(rows, end + s + j, splat(z[c, power, j]))
                end += length
        for i in range(penalty.shape[1]):
            for j in range(length):
                _put(rows, end + j, _get(root_lam, 0) * (penalty[c, i, j] if j < s else 0.0))
            end += length

        for i in range(s * length):
            _put(triangle, i, splat(0.0))
        for row in range(0, end, length):
            _rotate_in(triangle, 0, s, length, rows, row)
            for j in range(m):
                residual = _get(rows, row + s + j)
                _add(minima, j, residual * residual)
        for i in range(drops[c] * length):
            _put(factor, written + i, _get(triangle, i))
        written += drops[c] * length
    for lane in range(slots.size):
        for j in range(m):
            objective[slots[lane], j] += minima[j * WIDTH + lane]


@loop
def backward(
    pieces: In3,
    links: In3,
    drops: IntsIn,
    r: In3,
    z: In3,
    factor: In,
    slots: IntsIn,
    df: Out,
    rss: Out2,
    curves: Out4,
    roots: Out4,
    pivots: Out2,
) -> None:
    """Fill `df`, add to `rss`, and fill `curves`, `roots` and `pivots` unless they are empty.

    The s roots of a cell's variance are solved for as the curves are, and the df is Σ ‖r a‖² over
    their pieces a. A number of the state on which nothing bears is taken as 0.
    """
    cells, q, s = pieces.shape
    m = z.shape[2]
    length = s + m
    # The states of the m curves, of the s roots, and of a new root for each number dropped.
    following, states = _zeros((length + s) * s), _zeros((length + s) * s)
    inverses, piece, squares, trace = _zeros(s), _zeros(q * length), _zeros(m), splat(0.0)
    first_row = factor.size // (length * WIDTH)
    for c in range(cells - 1, -1, -1):
        drop = drops[c]
        first_row -= drop
        here = first_row * length
        for i in range(drop):
            pivot = _get(factor, here + i * length + i)
            _put(inverses, i, where_less(0.0, pivot, 1.0 / pivot, 0.0))

        # Take the shared numbers from the next cell, and the dropped ones by back substitution.
        for v in range(length + drop):
            for i in range(s - 1, -1, -1):
                entry = splat(1.0 if v - length == i else 0.0)
                if i < drop:
                    if v < m:
                        entry = _get(factor, here + i * length + s + v)
                    for k in range(i + 1, s):
                        entry -= _get(factor, here + i * length + k) * _get(states, v * s + k)
                    entry *= _get(inverses, i)
                elif v < length:
                    for k in range(s):
                        entry += links[c + 1, i, k] * _get(following, v * s + k)
                _put(states, v * s + i, entry)

        # Keep the curves, and rotate the old and the new roots into s again.
        for i in range(length * s):
            _put(following, i, _get(states, i) if i < m * s else splat(0.0))
        for v in range(m, length + drop):
            _rotate_in(following, m * s, s, s, states, v * s)

        # From states to pieces, and from those to the errors and the leverages of the cell's rows.
        for power in range(q - 1, -1, -1):
            leverage = splat(0.0)
            for v in range(length):
                entry = splat(0.0)
                for k in range(s):
                    entry += pieces[c, power, k] * _get(following, v * s + k)
                _put(piece, power * length + v, entry)
                error = splat(-z[c, power, v] if v < m else 0.0)
                for k in range(power, q):
                    error += r[c, power, k] * _get(piece, k * length + v)
                if v < m:
                    _add(squares, v, error * error)
                else:
                    leverage += error * error
            # Beside a wide gap the variance is huge, and its rounding could carry this past 1.
            trace += where_less(leverage, 1.0, leverage, 1.0)

        for lane in range(slots.size if curves.size else 0):
            slot = slots[lane]
            for i in range(drop):
                pivots[slot, first_row + i] = factor[(here + i * length + i) * WIDTH + lane]
            for power in range(q):
                for v in range(m):
                    curves[slot, c, power, v] = piece[(power * length + v) * WIDTH + lane]
                for v in range(s):
                    roots[slot, c, power, v] = piece[(power * length + m + v) * WIDTH + lane]
    _put(piece, 0, trace)
    for lane in range(slots.size):
        df[slots[lane]] = piece[lane]
        for j in range(m):
            rss[slots[lane], j] += squares[j * WIDTH + lane]
