"""The training rows as the search sees them: by column, centred, scaled and cut into bins."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastsmooth._data.sample import Sample
from fastsmooth._data.tables import Schema
from fastsmooth._mars.rules import BINNED, CATEGORICAL, EXACT, Rules
from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    Ints,
    IntsIn,
    Out,
    Out2,
    inline,
    loop,
)
from fastsmooth._runtime.lanes import WIDTH, aligned, whole_vectors
from fastsmooth._runtime.threads import run_ranges

PAGE = 2048
"""Rows are ordered by bin within pages of this many, whose sums a core can take in its cache.

If there is only one page, every value that may be a knot has a bin of its own.
"""

QUANTILES = 65
_BINS = 64
_CELLS = 4096
_BLOCK_VALUES = 1 << 15
_RANGE_VALUES = 1 << 20

Offsets = Annotated[NDArray[np.uint16], types.uint16[:, ::1]]
IntTable = Annotated[Ints, types.int64[:, ::1]]

# The fields of `BinnedData.layout`. A column's bins are FIRST to STOP - 1, and SPLIT is the first
# whose edge is above the column's mean.
FIRST, STOP, SPLIT, ROLE = range(4)

RangeTask = Callable[[Floats, int, int], Floats]
"""Sums something over a range of rows, in whole vectors, given their `BinnedData.columns`."""


class SearchUnits(NamedTuple):
    """The search sees X and y as ``(value - centre) * scale``, and w over `heaviest`.

    Scales are powers of two. The responses share one, since their errors are added.
    """

    centre: Floats
    scale: Floats
    heaviest: float

    def scaled(self, squares: float) -> float:
        """A weighted sum of squares of y, in these units."""
        return squares / self.heaviest * self.scale[-1] * self.scale[-1]

    def columns(self, rows: Sample) -> Floats:
        """Other rows, as `BinnedData.columns`."""
        columns = _transposed(rows, self.heaviest)
        values = columns[:-1, : rows.n_rows]
        values *= self.scale[:, None]
        values -= (self.centre * self.scale)[:, None]
        return columns


@dataclass(frozen=True)
class BinnedData:
    """The n rows that are searched.

    `columns` holds the p columns of X, the m responses and √w in their `units`, one to a row,
    padded with zeros to whole SIMD vectors.
    `edges` holds the smallest value in each bin. ``order[j]`` lists each page's rows, counted from
    its start, by their bin in column j, and ``stops[page, bin]`` is where a bin ends in that list.
    """

    n: int
    columns: Floats
    units: SearchUnits
    order: NDArray[np.uint16]
    stops: NDArray[np.uint16]
    edges: Floats
    layout: Ints
    quantiles: Floats

    @property
    def p(self) -> int:
        """The number of columns of X."""
        return len(self.order)

    @property
    def m(self) -> int:
        """The number of responses."""
        return len(self.columns) - self.p - 1

    def row_of(self, column: int, value: float) -> int:
        """A row that holds a value."""
        return int((self.columns[column] == value).argmax())

    def sum(self, task: RangeTask, functions: int) -> Floats:
        """A task's sum over all rows. It evaluates so many `functions` at each."""
        vectors = self.columns.shape[1] // WIDTH
        work = vectors * WIDTH * functions
        ranges = 1 if work < _RANGE_VALUES // 4 else 2 * -(-work // (2 * _RANGE_VALUES))  # even
        size = -(-vectors // ranges)
        parts = run_ranges(lambda a, b: task(self.columns, a * WIDTH, b * WIDTH), vectors, size)
        return sum(parts[1:], parts[0])


def make_design(rows: Sample, schema: Schema, roles: Ints, rules: Rules) -> BinnedData:
    """Copy and bin some rows, whose `y` holds the columns of X and then the responses."""
    (n, width), p = rows.y.shape, schema.width
    heaviest = float(rows.w.max()) if rows.w.size else 1.0
    columns = _transposed(rows, heaviest)
    centre, scale = np.zeros(width), np.ones(width)
    centre[p:], scale[p:] = _standardize(columns[p:-1, :n], columns[-1, :n])

    ranks = _edge_ranks(n, rules)
    order = np.empty((p, n), np.uint16)
    usual = PAGE if n <= PAGE else 2 * len(ranks)
    most_bins = [max(usual, len(schema.levels.get(j, ()))) for j in range(p)]
    layout = np.empty((p, 4), np.int64)
    layout[:, ROLE] = roles
    quantiles = np.empty((p, QUANTILES))
    positions = np.arange(QUANTILES) * (n - 1) // (QUANTILES - 1)

    def cut(a: int, b: int) -> tuple[Floats, NDArray[np.uint16]]:
        ordered = np.sort(columns[a:b, :n])
        quantiles[a:b] = ordered[:, positions]
        centre[a:b], scale[a:b] = _units(ordered, roles[a:b] == CATEGORICAL)
        for values in ordered, columns[a:b, :n]:
            values *= scale[a:b, None]
            values -= (centre[a:b] * scale[a:b])[:, None]
        edges = np.empty((b - a, min(max(most_bins[a:b]), n)))
        _choose_bins(ordered, ordered.sum(axis=1) / n, ranks, layout[a:b], edges)
        edges = edges[np.arange(edges.shape[1]) < (layout[a:b, STOP] - layout[a:b, FIRST])[:, None]]
        stops = np.empty((-(-n // PAGE), edges.size), np.uint16)
        _order_pages(columns[a:b], layout[a:b], edges, order[a:b], stops)
        return edges, stops

    edges, stops = map(np.hstack, zip(*run_ranges(cut, p, max(1, (1 << 17) // n)), strict=True))
    counts = layout[:, STOP] - layout[:, FIRST]
    layout[:, :ROLE] += (counts.cumsum() - layout[:, STOP])[:, None]
    units = SearchUnits(centre, scale, heaviest)
    return BinnedData(n, columns, units, order, stops, edges, layout, quantiles)


def page_order(
    columns: Floats, n: int, layout: Ints, edges: Floats
) -> tuple[NDArray[np.uint16], NDArray[np.uint16]]:
    """The `order` and `stops` of n other rows, in the bins of a design."""
    order = np.empty((len(layout), n), np.uint16)
    stops = np.empty((-(-n // PAGE), edges.size), np.uint16)
    _order_pages(columns, layout, edges, order, stops)
    return order, stops


def _transposed(rows: Sample, heaviest: float) -> Floats:
    n, width = rows.y.shape
    columns = aligned(width + 1, whole_vectors(n))
    columns[:, n:] = 0
    columns[-1, :n] = np.sqrt((rows.w if rows.w.size else 1.0) / heaviest)
    size = max(_BLOCK_VALUES // width, WIDTH)
    for start in range(0, n, size):  # in blocks, which stay in the cache
        block = rows.y[start : start + size]
        columns[:-1, start : start + len(block)] = block.T
    return columns


def _standardize(responses: Floats, root: Floats) -> tuple[Floats, float]:
    """Centre and scale the responses in place, given √w."""
    low, high = responses.min(axis=1), responses.max(axis=1)
    mean = np.einsum("ki,i,i->k", responses, root, root) / np.einsum("i,i", root, root)
    centre = np.minimum(np.maximum(mean, low), high)  # exact for a constant response
    scale = 2.0 ** -max(math.frexp((high - low).max())[1], -1000)
    responses -= centre[:, None]
    responses *= scale
    return centre, scale


def _edge_ranks(n: int, rules: Rules) -> Ints:
    """The ranks at which bins start.

    On one page each possible knot has a bin to itself. Otherwise edges are evenly spaced, then
    ever closer towards both ends, as far as knots may go.
    """
    spans = rules.spans(n, 0)
    first, step, end = spans.first, spans.step, spans.end
    if n <= PAGE:
        starts = np.full(n, rules.max_degree > 1)
        starts[0] = starts[first::step] = starts[first + 1 :: step] = True
        return np.flatnonzero(starts)
    tail = (n // _BINS) >> np.arange(1, n.bit_length())
    last = n - 1 - end - (n - 1 - end - first) % step
    outermost = np.clip([first, last, last + 1], 0, n - 1)  # the last knot has a bin to itself
    tail = tail[tail > 2 * end]
    return np.unique(np.concatenate([np.arange(_BINS) * n // _BINS, tail, n - tail, outermost]))


def _units(ordered: Floats, categorical: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The centre and scale of sorted columns. The codes of categories stay as they are."""
    _, exponent = np.frexp(ordered[:, -1] / 2 - ordered[:, 0] / 2)
    exponent = np.where(categorical, 0, np.maximum(exponent, -1000))
    return np.where(categorical, 0, ordered[:, ordered.shape[1] // 2]), np.ldexp(1.0, -exponent)


@inline
def _choose_edges(ordered: In, ranks: IntsIn, categorical: bool, edges: Out) -> tuple[int, bool]:
    """Fill in edges; return their number, and whether every possible knot is among them."""
    n = ordered.size
    distinct = 1
    for i in range(n - 1):
        distinct += ordered[i] != ordered[i + 1]
    if distinct == n and not categorical:
        for k in range(ranks.size):
            edges[k] = ordered[ranks[k]]
        return ranks.size, n <= PAGE
    # Ties use up quantiles, so evenly spaced distinct values are edges as well.
    step = 1 if distinct <= edges.size else distinct // ranks.size + 1
    count = wait = k = 0
    for i in range(n):
        if i == 0 or ordered[i] != ordered[i - 1]:
            at_rank = False
            while k < ranks.size and ordered[ranks[k]] == ordered[i]:
                at_rank = True
                k += 1
            if at_rank or wait == 0:
                edges[count] = ordered[i]
                count += 1
            wait = wait - 1 if wait else step - 1
    return count, count == distinct


@loop
def _choose_bins(ordered: In2, means: In, ranks: IntsIn, layout: IntTable, edges: Out2) -> None:
    first = 0
    for j in range(len(ordered)):
        count, complete = _choose_edges(ordered[j], ranks, layout[j, ROLE] == CATEGORICAL, edges[j])
        split = 1
        while split < count and edges[j, split] <= means[j]:
            split += 1
        layout[j, FIRST], layout[j, STOP], layout[j, SPLIT] = first, first + count, first + split
        first += count
        if layout[j, ROLE] == EXACT and not complete:
            layout[j, ROLE] = BINNED


@inline
def _cell(value: float, low: float, density: float, cells: int) -> int:
    place = (value - low) * density
    place = place if place > 0 else 0.0
    return int(np.int32(place if place < cells - 1 else cells - 1.0))  # 32 bits, to vectorise


@loop
def _order_pages(columns: In2, layout: IntTable, edges: In, order: Offsets, stops: Offsets) -> None:
    """Sort each page by bin, by counting. A grid over the bulk of a column finds most bins."""
    cells = min(2 * order.shape[1], _CELLS)
    before = np.empty(cells + 1, np.uint32)
    bins = np.empty(PAGE, np.uint32)
    places = np.empty(edges.size, np.uint32)
    for j in range(len(layout)):
        first, stop = layout[j, FIRST], layout[j, STOP]
        margin = (stop - first) // 10
        low = edges[first + margin]
        density = (cells - 1) / max(edges[stop - 1 - margin] - low, 1e-300)
        filled = 0
        for b in range(first + 1, stop + 1):
            while filled <= (_cell(edges[b], low, density, cells) if b < stop else cells):
                before[filled] = b - 1
                filled += 1
        for page in range(len(stops)):
            values = columns[j, page * PAGE : min(page * PAGE + PAGE, order.shape[1])]
            for i in range(values.size):
                bins[i] = _cell(values[i], low, density, cells)
            for b in range(first, stop):
                places[b] = 0
            for i in range(values.size):
                at, last = np.int64(before[bins[i]]), np.int64(before[np.uint32(bins[i] + 1)])
                while at < last:
                    middle = (at + last + 1) >> 1
                    above = values[i] >= edges[np.uint64(middle)]
                    at, last = (middle if above else at), (last if above else middle - 1)
                bins[i] = at
                places[np.uint64(at)] += 1
            total = 0
            for b in range(first, stop):
                places[b], total = total, total + places[b]
                stops[page, b] = total
            rows = order[j, page * PAGE :]
            for i in range(values.size):
                own = bins[i]
                place = places[own]
                places[own] = place + 1
                rows[place] = i
