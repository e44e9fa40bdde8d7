"""Least squares along a chain of cells by Givens rotations, for `WIDTH` values of λ at once.

Each cell has a state of s numbers and q rows of data, and there are m curves. The forward sweep
passes on a triangle that holds what the rows so far say about the state. Its rows for the numbers
that end with the cell go into a banded factor, from which the backward sweep solves. No normal
equations are formed.

The factor and the work arrays are flat, and each entry is a vector with a lane for each λ. A row
has s entries for the state and then one for each curve.
"""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In3, IntsIn, Out, Out2, Out3, inline, loop
from fastsmooth._runtime.lanes import (
    WIDTH,
    any_above,
    keep_small,
    load,
    splat,
    sqrt,
    store,
    where_less,
)

_UNDERFLOW = 1e-145
"""A pivot below this counts as 0, since its square is about to underflow."""


@inline
def _rotate_in(triangle: Floats, at: int, s: int, length: int, rows: Floats, row: int) -> None:
    """Zero the first s entries of a row against s rows of a triangle, all of one length."""
    for k in range(s):
        pivot = at + k * length
        a, b = load(triangle, (pivot + k) * WIDTH), load(rows, (row + k) * WIDTH)
        if not any_above(b * b, 0.0):  # as all entries are, once the row has filled an empty one
            continue
        norm = sqrt(a * a + b * b)
        inverse = 1.0 / norm
        cos = where_less(_UNDERFLOW, norm, a * inverse, 1.0)
        sin = where_less(_UNDERFLOW, norm, b * inverse, 0.0)
        store(triangle, (pivot + k) * WIDTH, where_less(_UNDERFLOW, norm, norm, 0.0))
        for j in range(k + 1, length):
            a, b = load(triangle, (pivot + j) * WIDTH), load(rows, (row + j) * WIDTH)
            store(triangle, (pivot + j) * WIDTH, cos * a + sin * b)
            store(rows, (row + j) * WIDTH, cos * b - sin * a)


@loop
def forward(
    links: In3, drops: IntsIn, rows: In3, z: In3, root_lams: In, factor: Out, objective: Out2
) -> None:
    """Fill `factor`, which has s spare rows, and add each curve's minimum to `objective`.

    A cell's `rows` are q of data, whose targets are z, and then those of the penalty.
    """
    keep_small()
    cells, q, m = z.shape
    _, own, s = rows.shape
    length = s + m
    previous, row = np.empty(s * length * WIDTH), np.empty(length * WIDTH)
    at = dropped = 0
    for c in range(cells):
        # The cell's triangle starts where the rows that the last one passes on are.
        for i in range(s * length):
            store(previous, i * WIDTH, load(factor, (at + i) * WIDTH))
        at += dropped * length
        for i in range(s * length):
            store(factor, (at + i) * WIDTH, splat(0.0))
        # Those rows, in this cell's state, count from −s; and its own from 0.
        for i in range(dropped - s if c else 0, own):
            old = (i + s) * length
            for j in range(length):
                entry = splat(0.0)
                if i >= 0:
                    if j < s:
                        entry = rows[c, i, j] * (splat(1.0) if i < q else load(root_lams, 0))
                    elif i < q:
                        entry = splat(z[c, i, j - s])
                elif j < s:
                    for k in range(i + s, s):
                        entry += load(previous, (old + k) * WIDTH) * links[c, k, j]
                else:
                    entry = load(previous, (old + j) * WIDTH)
                store(row, j * WIDTH, entry)
            _rotate_in(factor, at, s, length, row, 0)
            for j in range(m):
                residual = load(row, (s + j) * WIDTH)
                store(objective, j * WIDTH, load(objective, j * WIDTH) + residual * residual)
        dropped = drops[c]


@loop
def backward(
    links: In3, drops: IntsIn, rows: In3, z: In3, factor: In, sums: Out2, solutions: Out3
) -> None:
    """Add the curves' squared errors, and then the df, to `sums`. Fill `solutions`, unless empty.

    Those are by lane and cell: the states of the m curves, and of s roots of the variance. The df
    is the sum of the roots' squares at the data. A number on which nothing bears is taken as 0.
    """
    keep_small()
    cells, q, m = z.shape
    s = rows.shape[2]
    length = s + m
    # The states of the m curves, of the s roots, and of a new root for each number dropped.
    following, states = np.empty(length * s * WIDTH), np.empty((length + s) * s * WIDTH)
    at = factor.size // WIDTH - s * length
    for c in range(cells - 1, -1, -1):
        drop = drops[c]
        at -= drop * length
        # Take the shared numbers from the next cell, and the dropped ones by back substitution.
        for i in range(s - 1, -1, -1):
            row = at + i * length
            pivot = load(factor, (row + i) * WIDTH) if i < drop else splat(1.0)
            inverse = where_less(0.0, pivot, 1.0 / pivot, 0.0)
            for v in range(length + drop):
                entry = splat(1.0 if v - length == i else 0.0)
                if i < drop:
                    if v < m:
                        entry = load(factor, (row + s + v) * WIDTH)
                    for k in range(i + 1, s):
                        entry -= load(factor, (row + k) * WIDTH) * load(states, (v * s + k) * WIDTH)
                elif v < length:
                    for k in range(s):
                        entry += links[c + 1, i, k] * load(following, (v * s + k) * WIDTH)
                store(states, (v * s + i) * WIDTH, entry * inverse)

        # Keep the curves, and rotate the old and the new roots into s again.
        for i in range(length * s):
            store(following, i * WIDTH, load(states, i * WIDTH) if i < m * s else splat(0.0))
        for v in range(m, length + drop):
            _rotate_in(following, m * s, s, s, states, v * s)

        for i in range(q):
            leverage = splat(0.0)
            for v in range(length):
                error = splat(-z[c, i, v] if v < m else 0.0)
                for k in range(s):
                    error += rows[c, i, k] * load(following, (v * s + k) * WIDTH)
                if v < m:
                    store(sums, v * WIDTH, load(sums, v * WIDTH) + error * error)
                else:
                    leverage += error * error
            # Beside a wide gap the variance is huge, and its rounding could carry this past 1.
            store(sums, m * WIDTH, load(sums, m * WIDTH) + where_less(leverage, 1.0, leverage, 1.0))

        for lane in range(len(solutions)):
            for i in range(length * s):
                solutions[lane, c, i] = following[i * WIDTH + lane]
