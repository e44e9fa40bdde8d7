"""The loops over rows. Terms are never stored: each pass computes them a block at a time.

A term is a row ``(parent, column, knot, kind)`` of an array: an earlier term times one factor.
Row 0 is the intercept. In training it is √w, so that every term carries the weights at no cost.
"""

from typing import Annotated

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastsmooth._mars.design import FIRST, PAGE, ROLE, SPLIT, STOP, IntTable, Offsets
from fastsmooth._mars.rules import CATEGORICAL
from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    IntsIn,
    Out2,
    Out3,
    inline,
    loop,
    reduction,
)
from fastsmooth._runtime.lanes import WIDTH, Lanes, interleave, load, splat, store, where_less

Page = Annotated[NDArray[np.uint16], types.uint16[::1]]

STEP = 4 * WIDTH
"""`combine` takes this many rows at once, so its arrays are padded to a multiple."""

_BLOCK = 256

# The fields of a term, and the kinds of factor: (t - x)₊, x - t, (x - t)₊ and [x = t].
PARENT, COLUMN, KNOT, KIND = range(4)
LEFT, LINEAR, RIGHT, LEVEL = range(-1, 3)

# What `tabulate` sums in each bin for a product v: v and vx, v and vx², or a count of v ≠ 0.
MOMENTS, SQUARES, COUNTS = range(3)


@loop
def _scratch(rows: int, width: int) -> Floats:
    """An empty array whose rows start on cache lines and do not compete for the same ones."""
    pitch = -(-width // STEP) * STEP + WIDTH
    memory = np.empty(rows * pitch + WIDTH)
    start = -(np.int64(memory.ctypes.data) >> 3) % WIDTH
    return memory[start : start + rows * pitch].reshape(rows, pitch)


@loop
def evaluate(columns: In2, terms: In2, start: int, count: int, out: Out2) -> None:
    """Write term k at some rows to ``out[k]``. The last of `columns` is the intercept."""
    stride, pitch = columns.shape[1], out.shape[1]
    for i in range(0, count, WIDTH):
        store(out, i, load(columns, (len(columns) - 1) * stride + start + i))
    for k in range(1, len(terms)):
        parent, knot, kind = int(terms[k, PARENT]) * pitch, terms[k, KNOT], terms[k, KIND]
        source = int(terms[k, COLUMN]) * stride + start
        if kind == LEVEL:
            for i in range(0, count, WIDTH):
                gap = load(columns, source + i) - knot
                store(out, k * pitch + i, where_less(gap * gap, 0.25, load(out, parent + i), 0.0))
        else:
            sign, floor = (1.0, -np.inf) if kind == LINEAR else (kind, 0.0)
            for i in range(0, count, WIDTH):
                gap = (load(columns, source + i) - knot) * sign
                store(out, k * pitch + i, where_less(floor, gap, gap, 0.0) * load(out, parent + i))


@loop
def combine(values: Out2, mix: In2, count: int) -> None:
    """Write ``mix @ values[:t]`` to ``values[t:]``, for the t terms."""
    pitch, terms = values.shape[1], mix.shape[1]
    for i in range(0, count, STEP):
        for row in range(len(mix)):
            a = b = c = d = splat(0.0)
            for k in range(terms):
                if mix[row, k] == 0:  # half of a triangular matrix
                    continue
                at = k * pitch + i
                a += mix[row, k] * load(values, at)
                b += mix[row, k] * load(values, at + WIDTH)
                c += mix[row, k] * load(values, at + 2 * WIDTH)
                d += mix[row, k] * load(values, at + 3 * WIDTH)
            at = (terms + row) * pitch + i
            store(values, at, a)
            store(values, at + WIDTH, b)
            store(values, at + 2 * WIDTH, c)
            store(values, at + 3 * WIDTH, d)


@loop
def inner_products(columns: In2, terms: In2, start: int, stop: int, out: Out2) -> None:
    """The inner products of the last ``len(out)`` terms with all terms, over some rows."""
    values = _scratch(len(terms), _BLOCK)
    pitch, width, old = values.shape[1], len(terms) + 1, len(terms) - len(out)
    sums = _scratch(1, len(out) * width * WIDTH)
    for k in range(len(out) * width):
        store(sums, k * WIDTH, splat(0.0))
    for row in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - row)
        evaluate(columns, terms, row, count, values)
        for a in range(len(out)):
            new = (old + a) * pitch
            for k in range(0, old + a + 1, 2):  # two at once, or each addition would wait
                at, following = (a * width + k) * WIDTH, min(k + 1, len(terms) - 1) * pitch
                even = odd = splat(0.0)
                for i in range(0, count, WIDTH):
                    even += load(values, new + i) * load(values, k * pitch + i)
                    odd += load(values, new + i) * load(values, following + i)
                store(sums, at, load(sums, at) + even)
                store(sums, at + WIDTH, load(sums, at + WIDTH) + odd)
    for a in range(len(out)):
        for k in range(len(terms)):
            at = a * width + k if k <= old + a else (k - old) * width + old + a  # by symmetry
            out[a, k] = 0.0
            for i in range(WIDTH):
                out[a, k] += sums[0, at * WIDTH + i]


@inline
def _product(values: Out2, products: IntTable, k: int, i: int) -> Lanes:
    pitch = values.shape[1]
    return load(values, products[k, 0] * pitch + i) * load(values, products[k, 1] * pitch + i)


@inline
def _shuffle(v: Lanes) -> Lanes:
    """Three rounds of this transpose eight vectors."""
    a, b = interleave(v[0], v[4])
    c, d = interleave(v[1], v[5])
    e, f = interleave(v[2], v[6])
    g, h = interleave(v[3], v[7])
    return a, b, c, d, e, f, g, h


@loop
def _pack(values: Out2, products: IntTable, k: int, count: int, packed: Out2) -> None:
    """Write products k to k + 7 at row i to ``packed[0, 8 * i:]``.

    `packed[1]` gets what each is for, and then eight zeros.
    """
    for r in range(WIDTH):
        packed[1, r], packed[1, WIDTH + r] = products[k + r, 2], 0.0
    what = load(packed, packed.shape[1])
    for i in range(0, count, WIDTH):
        v = (
            _product(values, products, k, i),
            _product(values, products, k + 1, i),
            _product(values, products, k + 2, i),
            _product(values, products, k + 3, i),
            _product(values, products, k + 4, i),
            _product(values, products, k + 5, i),
            _product(values, products, k + 6, i),
            _product(values, products, k + 7, i),
        )
        v = _shuffle(_shuffle(_shuffle(v)))
        for r in range(WIDTH):
            counted = where_less(0.0, v[r], 1.0, 0.0)
            store(packed, (i + r) * WIDTH, where_less(SQUARES, what, counted, v[r]))


@loop
def _sweep(
    packed: Out2, x: In, order: Page, stops: Page, bins: IntsIn, fresh: bool, sums: Out2
) -> None:
    """Add a page's packed products to the `sums` of one column, or start them if `fresh`."""
    first, stop, split = bins[FIRST], bins[STOP], bins[SPLIT]
    categorical = bins[ROLE] == CATEGORICAL
    zeros, any_squares = packed.shape[1] + WIDTH, False
    for r in range(WIDTH):
        any_squares |= packed[1, r] == SQUARES
    s0 = s1 = r0 = r1 = splat(0.0)
    # Upwards to the split, where a bin counts for the next edge; then downwards from the top.
    for step in range(first, stop):
        b = step if step < split else stop - 1 - (step - split)
        i, end = np.int64(stops[np.uint64(b - 1)]) if b > first else 0, stops[np.uint64(b)]
        while i + 1 < end:  # two rows at once, or each addition would wait for the last
            row, other = order[np.uint64(i)], order[np.uint64(i + 1)]
            s0, s1 = _moments(packed, row * WIDTH, x[row], any_squares, s0, s1)
            r0, r1 = _moments(packed, other * WIDTH, x[other], any_squares, r0, r1)
            i += 2
        # An odd row, or else zeros: a branch here would be mispredicted half the time.
        row = order[np.uint64(i if i < end else 0)]
        s0, s1 = _moments(packed, row * WIDTH if i < end else zeros, x[row], any_squares, s0, s1)
        target = b
        if b < split and not categorical:
            target = b + 1 if b + 1 < split else first
        _add(sums, target, s0 + r0, s1 + r1, fresh)
        if categorical or target == first:
            s0 = s1 = r0 = r1 = splat(0.0)
    _add(sums, first, s0 + r0, s1 + r1, False)  # the first bin has the sums over both sides


@inline
def _moments(packed: Out2, at: int, x: float, any_squares: bool, s0: Lanes, s1: Lanes) -> Lanes:
    """Add one row's v to s0, and its vx or vx² to s1."""
    v = load(packed, at)
    factor = where_less(0.0, load(packed, packed.shape[1]), v * x, v) if any_squares else v
    return s0 + v, s1 + factor * x


@inline
def _add(sums: Out2, b: int, s0: Lanes, s1: Lanes, fresh: bool) -> None:
    at = 2 * WIDTH * b
    if not fresh:
        s0, s1 = s0 + load(sums, at), s1 + load(sums, at + WIDTH)
    store(sums, at, s0)
    store(sums, at + WIDTH, s1)


@loop
def tabulate(
    columns: In2,
    order: Offsets,
    stops: Offsets,
    layout: IntTable,
    column: int,
    first_bin: int,
    terms: In2,
    mix: In2,
    products: IntTable,
    start: int,
    stop: int,
    table: Out3,
) -> None:
    """Sum products of two functions over the rows where each candidate of some columns is not 0.

    The functions are the terms, then the combinations of terms in the rows of `mix`. A product is
    ``(function, function, what to sum)``, and they come in whole groups of 8. Product k has its two
    sums at ``table[k // 8, bin, k % 8]`` and 8 places further on. The pages run from `start` to
    `stop`. The columns of `layout` start at `column` in the design, and their bins at `first_bin`.
    """
    n = order.shape[1]
    values = _scratch(len(terms) + len(mix), min(n, PAGE))
    packed = _scratch(2, WIDTH * values.shape[1])
    for page in range(start, stop):
        row, count = page * PAGE, min(PAGE, n - page * PAGE)
        evaluate(columns, terms, row, count, values)
        combine(values, mix, count)
        ends = stops[page, first_bin:]
        for group in range(len(table)):
            _pack(values, products, group * WIDTH, count, packed)
            for k in range(len(layout)):
                x, rows = columns[column + k, row:], order[column + k, row:]
                _sweep(packed, x, rows, ends, layout[k], page == start, table[group])


@reduction
def predict(X: In2, used: IntsIn, terms: In2, coef: In2, out: Out2) -> bool:
    """Write ``terms @ coef.T`` for rows X, and return whether X is all finite.

    The terms' columns count within `used`.
    """
    values = _scratch(len(terms) + len(coef), _BLOCK)
    columns = _scratch(used.size + 1, _BLOCK)
    for i in range(_BLOCK):
        columns[used.size, i] = 1.0
    flat, p = X.reshape(X.size), X.shape[1]
    check = 0.0
    for row in range(0, len(X), _BLOCK):
        count = min(_BLOCK, len(X) - row)
        for i in range(count * p):
            check += flat[np.uint64(row * p + i)] * 0.0
        for k in range(used.size):
            for i in range(count):
                columns[k, i] = flat[np.uint64((row + i) * p + used[k])]
        evaluate(columns, terms, 0, count, values)
        combine(values, coef, count)
        for k in range(len(coef)):
            for i in range(count):
                out[np.uint64(row + i), k] = values[len(terms) + k, i]
    return check == 0.0
