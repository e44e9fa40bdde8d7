"""Least squares along a chain of cells by Givens rotations, for `WIDTH` values of λ at once.

Each cell has a state of s numbers. The forward sweep passes on a triangle that holds what the rows
so far say about the state; the backward sweep solves. No normal equations are formed. Arrays here
end in an axis of lanes, one for each λ. The symbols are those of docs/methods/splines.md.
"""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In3, IntsIn, Out, inline, loop
from fastsmooth._runtime.lanes import WIDTH, Lanes, load, splat, sqrt, store, where_less

_UNDERFLOW = 1e-145
_CANCELLED = 2e-15


@inline
def _get(array: Floats, index: int) -> Lanes:
    return load(array, index * WIDTH)


@inline
def _put(array: Floats, index: int, value: Lanes) -> None:
    store(array, index * WIDTH, value)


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


@loop
def forward(
    pieces: In3, links: In3, drops: IntsIn, penalty: In3, r: In3, z: In3, root_lam: In, factor: Out
) -> Floats:
    """Fill a zeroed `factor` with each cell's triangle and m targets. Return the minima reached."""
    cells, q, s = pieces.shape
    m = z.shape[2]
    length = s + m
    least, row = np.empty(m * WIDTH), np.empty(length * WIDTH)
    for j in range(m):
        _put(least, j, splat(0.0))
    for c in range(cells):
        here, before = c * s * length, (c - 1) * s * length
        carried = s - drops[c - 1] if c else 0
        for i in range(carried + q + penalty.shape[1]):
            if i < carried:
                source = before + (s - carried + i) * length
                for j in range(s):
                    entry = splat(0.0)
                    for k in range(s - carried + i, s):
                        entry += _get(factor, source + k) * links[c, k, j]
                    _put(row, j, entry)
                for j in range(s, length):
                    _put(row, j, _get(factor, source + j))
            elif i < carried + q:
                power = i - carried
                if r[c, power, power] == 0:
                    continue
                for j in range(s):
                    value, size = 0.0, 0.0
                    for k in range(power, q):
                        value += r[c, power, k] * pieces[c, k, j]
                        size += abs(r[c, power, k] * pieces[c, k, j])
                    # A B-spline that vanishes at the data must not be fitted to its rounding error.
                    _put(row, j, splat(value if abs(value) > _CANCELLED * size else 0.0))
                for j in range(m):
                    _put(row, s + j, splat(z[c, power, j]))
            else:
                for j in range(length):
                    entry = splat(penalty[c, i - carried - q, j] if j < s else 0.0)
                    _put(row, j, entry * load(root_lam, 0))
            _rotate_in(factor, here, s, length, row, 0)
            for j in range(m):
                _put(least, j, _get(least, j) + _get(row, s + j) * _get(row, s + j))
    return least


@loop
def backward(
    pieces: In3, links: In3, drops: IntsIn, factor: In, r: In3, z: In3, sums: Out
) -> Floats:
    """The pieces, flat, of the m curves and of s roots of their variance in each cell.

    Add each curve's Σ ‖r a − z‖² to `sums`, and last the df, which is Σ ‖r a‖² over the roots. A
    number of the state on which nothing bears is taken as 0.
    """
    cells, q, s = pieces.shape
    m = z.shape[2]
    length = s + m
    out = np.empty(cells * q * length * WIDTH)
    # The curves' states, the roots carried back, and a new root for each number dropped.
    following, states = np.empty((length + s) * s * WIDTH), np.empty((length + s) * s * WIDTH)
    inverses = np.empty(s * WIDTH)
    for c in range(cells - 1, -1, -1):
        here, drop = c * s * length, drops[c]
        for i in range(drop):
            pivot = _get(factor, here + i * length + i)
            _put(inverses, i, where_less(0.0, pivot, 1.0 / pivot, 0.0))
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
        for i in range(length * s):
            _put(following, i, _get(states, i) if i < m * s else splat(0.0))
        for v in range(m, length + drop):
            _rotate_in(following, m * s, s, s, states, v * s)
        for power in range(q - 1, -1, -1):
            leverage = splat(0.0)
            for v in range(length):
                entry = splat(0.0)
                for k in range(s):
                    entry += pieces[c, power, k] * _get(following, v * s + k)
                _put(out, (c * q + power) * length + v, entry)
                error = splat(-z[c, power, v] if v < m else 0.0)
                for k in range(power, q):
                    error += r[c, power, k] * _get(out, (c * q + k) * length + v)
                if v < m:
                    _put(sums, v, _get(sums, v) + error * error)
                else:
                    leverage += error * error
            # Beside a wide gap the variance is huge, and its rounding could carry this past 1.
            _put(sums, m, _get(sums, m) + where_less(leverage, 1.0, leverage, 1.0))
    return out
