"""The loops over rows. Terms are never stored: each pass computes them a block at a time.

A term is a row ``(parent, column, knot, kind)`` of an array: an earlier term times one factor.
Row 0 is the intercept. In training it is √w, so that every term carries the weights at no cost.
"""

import numpy as np

from fastsmooth._core.compile import (
    Floats,
    In,
    In2,
    IntsIn,
    Out,
    Out2,
    Out3,
    inline,
    loop,
    reduction,
)
from fastsmooth._core.lanes import WIDTH, lane, load, splat, store, where_less
from fastsmooth._mars.design import FIRST, Codes, IntTable

BLOCK = 256

# The fields of a term, and the kinds of factor: (t - x)₊, x - t, (x - t)₊ and [x = t].
PARENT, COLUMN, KNOT, KIND = range(4)
LEFT, LINEAR, RIGHT, LEVEL = range(-1, 3)

# What `tabulate` sums in each bin for a product v: v and vx, v and vx², or a count of v ≠ 0.
MOMENTS, SQUARES, COUNTS = range(3)


@inline
def _scratch(rows: int) -> Floats:
    """Zeros for some blocks, starting on a cache line."""
    memory = np.zeros(rows * BLOCK + WIDTH)
    start = -(np.int64(memory.ctypes.data) >> 3) % WIDTH
    return memory[start : start + rows * BLOCK]


@loop
def evaluate(columns: In2, terms: In2, start: int, count: int, out: Out) -> None:
    """Write term k of up to BLOCK rows at ``out[k * BLOCK:]``. The last column is the intercept."""
    stride = columns.shape[1]
    for i in range(0, count, WIDTH):
        store(out, i, load(columns, (len(columns) - 1) * stride + start + i))
    for k in range(1, len(terms)):
        parent, knot, kind = int(terms[k, PARENT]) * BLOCK, terms[k, KNOT], terms[k, KIND]
        source = int(terms[k, COLUMN]) * stride + start
        if kind == LEVEL:
            for i in range(0, count, WIDTH):
                gap = load(columns, source + i) - knot
                store(out, k * BLOCK + i, where_less(gap * gap, 0.25, load(out, parent + i), 0.0))
        else:
            sign, floor = (1.0, -np.inf) if kind == LINEAR else (kind, 0.0)
            for i in range(0, count, WIDTH):
                gap = (load(columns, source + i) - knot) * sign
                store(out, k * BLOCK + i, where_less(floor, gap, gap, 0.0) * load(out, parent + i))


@loop
def _combine(values: Out, coef: In, count: int, target: int) -> None:
    """Write Σ coef[k] · (block k) to block `target`."""
    for i in range(0, count, 4 * WIDTH):
        a = b = c = d = splat(0.0)
        for k in range(coef.size):
            at = k * BLOCK + i
            a += coef[k] * load(values, at)
            b += coef[k] * load(values, at + WIDTH)
            c += coef[k] * load(values, at + 2 * WIDTH)
            d += coef[k] * load(values, at + 3 * WIDTH)
        at = target * BLOCK + i
        store(values, at, a)
        store(values, at + WIDTH, b)
        store(values, at + 2 * WIDTH, c)
        store(values, at + 3 * WIDTH, d)


@loop
def inner_products(columns: In2, terms: In2, start: int, stop: int, out: Out2) -> None:
    """The inner products of the last ``len(out)`` terms with all terms, over some rows."""
    values = _scratch(len(terms))
    sums = np.zeros((out.size, WIDTH))
    for row in range(start, stop, BLOCK):
        count = min(BLOCK, stop - row)
        evaluate(columns, terms, row, count, values)
        for a in range(len(out)):
            new = (len(terms) - len(out) + a) * BLOCK
            for k in range(len(terms)):
                total = splat(0.0)
                for i in range(0, count, WIDTH):
                    total += load(values, new + i) * load(values, k * BLOCK + i)
                at = (a * len(terms) + k) * WIDTH
                store(sums, at, load(sums, at) + total)
    for a in range(len(out)):
        for k in range(len(terms)):
            out[a, k] = 0.0
            for i in range(WIDTH):
                out[a, k] += sums[a * len(terms) + k, i]


@loop
def tabulate(
    columns: In2,
    codes: Codes,
    layout: IntTable,
    terms: In2,
    mix: In2,
    products: IntTable,
    extent: IntsIn,
    table: Out3,
) -> None:
    """Sum products of two functions into the bins of some columns.

    The functions are the terms, then the combinations of terms in the rows of `mix`. A product is
    ``(function, function, what to sum)``, and `extent` is ``(start, stop, first column)``.
    Product k has its two sums at ``table[k // 8, bin, k % 8]`` and 8 places further on.
    """
    values = _scratch(len(terms) + len(mix))
    packed = _scratch(WIDTH + 1)
    flags = WIDTH * BLOCK
    start, stop, first_column = extent
    for row in range(start, stop, BLOCK):
        count = min(BLOCK, stop - row)
        evaluate(columns, terms, row, count, values)
        for k in range(len(mix)):
            _combine(values, mix[k], count, len(terms) + k)
        for group in range(len(table)):
            for k in range(min(WIDTH, len(products) - group * WIDTH)):
                a, b, what = products[group * WIDTH + k]
                packed[flags + k] = what == SQUARES
                for i in range(0, count, WIDTH):
                    product = load(values, a * BLOCK + i) * load(values, b * BLOCK + i)
                    if what == COUNTS:
                        product = where_less(0.0, product, 1.0, 0.0)
                    for r in range(WIDTH):
                        packed[np.uint64((i + r) * WIDTH + k)] = lane(product, r)
            squared = load(packed, flags)
            for j in range(first_column, first_column + len(layout)):
                first = group * table.shape[1] + layout[j - first_column, FIRST]
                for i in range(count):
                    at = (first + codes[j, np.uint64(row + i)]) * 2 * WIDTH
                    x, v = splat(columns[j, np.uint64(row + i)]), load(packed, i * WIDTH)
                    power = where_less(0.0, squared, x * x, x)
                    store(table, at, load(table, at) + v)
                    store(table, at + WIDTH, load(table, at + WIDTH) + v * power)


@loop
def zoom(
    columns: In2, codes: Codes, terms: In2, mix: In2, choice: IntsIn, window: In, cells: Out2
) -> None:
    """Sum v = parent × residual into equal cells of the two bins that meet at a chosen edge.

    `choice` is ``(parent, column, bin)``, `window` the three edges, and each row of `mix` makes
    one residual from the terms. A cell gets its smallest x, then Σv and Σvx for each residual.
    """
    parent, j, middle = choice
    values = _scratch(len(terms) + len(mix))
    gathered = np.zeros((len(terms) + 1, BLOCK))
    rows = np.empty(BLOCK, np.int64)
    own = terms.copy()  # each term reads its own row of `gathered`
    for k in range(len(terms)):
        own[k, COLUMN] = k
    density = len(cells) / (window[2] - window[0])
    row = 0
    while row < codes.shape[1]:
        count = 0
        while count < BLOCK and row < codes.shape[1]:
            rows[np.uint64(count)] = row
            count += np.uint64(codes[j, np.uint64(row)] - middle + 1) < np.uint64(2)
            row += 1
        for k in range(len(terms) + 1):
            source = len(columns) - 1 if k == len(terms) else int(terms[k, COLUMN]) if k else j
            for i in range(count):
                gathered[k, i] = columns[source, np.uint64(rows[i])]
        evaluate(gathered, own, 0, count, values)
        for k in range(len(mix)):
            _combine(values, mix[k], count, len(terms) + k)
        for i in range(count):
            if values[parent * BLOCK + i] != 0:
                x = gathered[0, i]
                cell = int(min((x - window[0]) * density, len(cells) - 1.0))
                cells[cell, 0] = min(cells[cell, 0], x)
                for k in range(len(mix)):
                    v = values[parent * BLOCK + i] * values[(len(terms) + k) * BLOCK + i]
                    cells[cell, 1 + 2 * k] += v
                    cells[cell, 2 + 2 * k] += v * (x - window[1])


@reduction
def predict(X: In2, used: IntsIn, terms: In2, coef: In2, out: Out2) -> bool:
    """Write ``terms @ coef.T`` for rows X, and return whether X is all finite.

    The terms' columns count within `used`.
    """
    values = _scratch(len(terms) + 1)
    columns = np.ones((used.size + 1, BLOCK))
    flat, p = X.reshape(X.size), X.shape[1]
    check = 0.0
    for row in range(0, len(X), BLOCK):
        count = min(BLOCK, len(X) - row)
        for i in range(count * p):
            check += flat[np.uint64(row * p + i)] * 0.0
        for k in range(used.size):
            for i in range(count):
                columns[k, i] = flat[np.uint64((row + i) * p + used[k])]
        evaluate(columns, terms, 0, count, values)
        for k in range(len(coef)):
            _combine(values, coef[k], count, len(terms))
            for i in range(count):
                out[np.uint64(row + i), k] = values[np.uint64(len(terms) * BLOCK + i)]
    return check == 0.0
