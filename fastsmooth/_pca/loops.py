"""Products of a table's shifted rows, a cache-sized tile at a time. See docs/internals/pca.md.

BLAS would need a shifted copy, and is slow on matrices this narrow. A block of rows comes as an
(n, p) array, or with `by_column` as its transpose. A tile holds each row less the shift, then a 1,
then zeros up to a whole number of vectors.
"""

import numpy as np

from fastsmooth._runtime.compile import In, In2, IntsOut, Out2, inline, loop
from fastsmooth._runtime.lanes import WIDTH, lane, load, splat, store

PANEL = 6
"""Rows of a product that are held in registers: as many as AVX2 has room for."""


@loop
def fill(block: In2, by_column: bool, start: int, rows: int, shift: In, tile: Out2) -> None:
    """Put some rows of a block, less the shift, into a tile."""
    p, step = shift.size, tile.shape[1]
    if by_column:
        for j in range(p):
            column, centre = block[j, start:], shift[j]
            for i in range(rows):
                tile[i, j] = column[i] - centre
    elif p < WIDTH:
        part = block[start:]
        for j in range(p):
            for i in range(rows):
                tile[i, j] = part[i, j] - shift[j]
    else:
        for i in range(rows):
            for first in range(0, p, WIDTH):
                j = min(first, p - WIDTH)  # the last vector overlaps the one before
                store(tile, i * step + j, load(block, (start + i) * p + j) - load(shift, j))
    for i in range(rows):
        tile[i, p] = 1.0


@inline
def _all_finite(tile: Out2, start: int, stop: int) -> bool:
    a = b = splat(0.0)
    last = stop * tile.shape[1] - WIDTH
    for k in range(start * tile.shape[1], last + 1, 2 * WIDTH):
        a += load(tile, k)
        b += load(tile, min(k + WIDTH, last))
    total = 0.0
    for k in range(WIDTH):
        total += lane(a + b, k)
    return total - total == 0


@loop
def weigh(tile: Out2, rows: int, w: In, tally: IntsOut) -> None:
    """Scale a tile's rows by the roots of their weights, and clear those that are not finite.

    Adds the numbers of rows that count, of infinite values and of missing values to the tally.
    """
    step = tile.shape[1]
    clean = _all_finite(tile, 0, rows)
    if clean and not w.size:
        tally[0] += rows
        return
    for i in range(rows):
        if clean or _all_finite(tile, i, i + 1):
            root = np.sqrt(w[i]) if w.size else 1.0
            tally[0] += root > 0
            for k in range(i * step, (i + 1) * step, WIDTH):
                store(tile, k, load(tile, k) * root)
        else:
            for j in range(step):
                tally[1] += np.isinf(tile[i, j])
                tally[2] += np.isnan(tile[i, j])
                tile[i, j] = 0.0


@inline
def _add_panel(
    left: In, strides: tuple[int, int, int], right: In2, depth: int, out: Out2, i: int, j: int
) -> None:
    """``out[i + r, j + c] += Σₜ left[first + r·across + t·along] · right[t, j + c]``."""
    first, across, along = strides
    s0 = s1 = s2 = s3 = s4 = s5 = splat(0.0)
    for t in range(depth):
        b, k = load(right, t * right.shape[1] + j), first + t * along
        # Unsigned, an index is not checked for being negative.
        s0 += left[np.uint64(k)] * b
        s1 += left[np.uint64(k + across)] * b
        s2 += left[np.uint64(k + 2 * across)] * b
        s3 += left[np.uint64(k + 3 * across)] * b
        s4 += left[np.uint64(k + 4 * across)] * b
        s5 += left[np.uint64(k + 5 * across)] * b
    at = i * out.shape[1] + j
    for total in (s0, s1, s2, s3, s4, s5):
        store(out, at, load(out, at) + total)
        at += out.shape[1]


@loop
def add_gram(
    block: In2, by_column: bool, shift: In, w: In, tile: Out2, gram: Out2, tally: IntsOut
) -> None:
    """Add the block's weighted products to the lower triangle of `gram`; the rest is scratch.

    A panel may overrun: the tile's last row is spare, and `gram` has `PANEL` spare rows.
    """
    n, size = block.shape[1 if by_column else 0], shift.size + 1
    flat = tile.ravel()
    for start in range(0, n, len(tile) - 1):
        rows = min(len(tile) - 1, n - start)
        fill(block, by_column, start, rows, shift, tile)
        weigh(tile, rows, w[start:], tally)
        for j in range(0, size, WIDTH):
            for i in range(j, size, PANEL):
                _add_panel(flat, (i, 1, tile.shape[1]), tile, rows, gram, i, j)


@loop
def multiply(block: In2, by_column: bool, shift: In, matrix: In2, tile: Out2, out: Out2) -> None:
    """``out = (block - shift) @ matrix[:-1] + matrix[-1]``; the matrix's width is padded."""
    flat, step = tile.ravel(), tile.shape[1]
    panel = np.empty((PANEL, matrix.shape[1]))
    for start in range(0, len(out), len(tile) - 1):
        rows = min(len(tile) - 1, len(out) - start)
        fill(block, by_column, start, rows, shift, tile)
        for i in range(0, rows, PANEL):
            for k in range(0, panel.size, WIDTH):
                store(panel, k, splat(0.0))
            for j in range(0, matrix.shape[1], WIDTH):
                _add_panel(flat, (i * step, step, 1), matrix, len(matrix), panel, 0, j)
            for r in range(min(PANEL, rows - i)):
                for j in range(out.shape[1]):
                    out[np.uint64(start + i + r), j] = panel[r, j]
