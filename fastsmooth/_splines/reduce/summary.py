"""The passes over the data: a summary of each cell's rows, and the leave-one-out errors.

Both take any chunk of rows and give something small that adds up across chunks. A block of rows is
first grouped by cell, so that the arithmetic runs along the rows in SIMD lanes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numba import types

from fastsmooth._data.sample import UNIT_WEIGHTS, Sample, take_columns
from fastsmooth._results.model import NO_SLACK, ratio
from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    Ints,
    IntsIn,
    IntsOut,
    Out,
    Out2,
    Out3,
    inline,
    loop,
)
from fastsmooth._runtime.lanes import WIDTH, Lanes, lane, load, splat, store, where_less
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._splines.basis.mesh import BLOCK, Mesh, substitution

In4 = Annotated[Floats, types.Array(types.float64, 4, "C", readonly=True)]

_RUN = 256
"""The most rows of one cell that are worked on together."""

_CURVES_IN_CACHE = 250

_NOISE = 1e-13
"""A power of u that is this close to the lower powers is among them, as happens with ties."""

MISFIT_THAT_COUNTS = 1.5


@dataclass(frozen=True)
class Summary:
    """All that least squares needs to know of some rows, for q powers of u and m curves.

    If f − centre has the piece a in cell c, Σ w (y − f)² = scatter + Σ ‖r[c] a − z[c]‖². Each r[c]
    is the triangle of a QR factorisation: sums of powers would square its condition number.
    """

    r: Floats
    z: Floats
    scatter: Floats
    centre: Floats
    count: int

    @classmethod
    def empty(cls, cells: int, q: int, centre: Floats, count: int) -> "Summary":
        """A summary that so many rows are still to be folded into."""
        m = centre.size
        return cls(np.zeros((cells, q, q)), np.zeros((cells, q, m)), np.zeros(m), centre, count)

    def __add__(self, other: "Summary") -> "Summary":
        scatter, count = self.scatter + other.scatter, self.count + other.count
        total = Summary(self.r.copy(), self.z.copy(), scatter, self.centre, count)
        total._absorb(other.r, other.about(self.centre).z, np.arange(len(self.r) + 1))
        return total

    @property
    def mass(self) -> Floats:
        """The weight of the rows in each cell."""
        return self.r[:, 0, 0] ** 2

    @property
    def rank(self) -> int:
        """The number of distinct x, counting at most q in a cell."""
        return int(np.count_nonzero(self.r.diagonal(axis1=1, axis2=2)))

    @property
    def spread(self) -> Floats:
        """The weighted mean of (y − centre)² for each curve."""
        return (self.scatter + np.einsum("cpj,cpj->j", self.z, self.z)) / self.mass.sum()

    @property
    def rounding(self) -> Floats:
        """The mean squared error of each curve that rounding alone may cause."""
        return (2e-15 * self.centre) ** 2 + 1e-27 * self.spread

    def misfit(self, rss: Floats, df: Floats | float) -> Floats:
        """What a free polynomial in each cell explains beyond a fit, over what noise would.

        It sees finer ripples than a spline on the same cells does.
        """
        explained = (rss - self.scatter) * (self.count - self.rank)
        noise = (self.rank - df) * (self.scatter + self.rounding * self.mass.sum())
        return np.where(explained > 0, ratio(explained, noise), 0)

    def about(self, centre: Floats) -> "Summary":
        """The same rows with another centre."""
        z = self.z.copy()
        z[:, 0] += self.r[:, 0, :1] * (self.centre - centre)
        return Summary(self.r, z, self.scatter, centre, self.count)

    def take(self, columns: Ints) -> "Summary":
        """The summary of some of the curves, given in increasing order."""
        if columns.size == self.centre.size:
            return self
        z = self.z.take(columns, axis=2)
        return Summary(self.r, z, self.scatter[columns], self.centre[columns], self.count)

    def coarsen(self, fine: Mesh, coarse: Mesh) -> "Summary":
        """The same rows on a mesh with only some of the knots."""
        q = self.r.shape[1]
        starts = np.append(np.searchsorted(fine.edges[:-1], coarse.edges[:-1]), fine.size)
        parent = np.repeat(np.arange(coarse.size), np.diff(starts))
        origin, step = coarse.origin[parent], coarse.step[parent]
        rows = self.r @ substitution(q, (fine.origin - origin) / step, fine.step / step)
        total = Summary.empty(coarse.size, q, self.centre, self.count)
        total.scatter[:] = self.scatter
        total._absorb(rows, self.z, starts)
        return total

    def _absorb(self, rows: Floats, targets: Floats, starts: Ints) -> None:
        """Fold in the rows of triangles, of which ``starts[c]`` is the first for cell c."""
        _, q, m = self.z.shape
        given = np.concatenate((rows, targets), axis=2).reshape(-1, q + m)
        data = np.empty(0), given, UNIT_WEIGHTS, np.zeros(q + m), np.arange(len(given))
        _absorb(*data, q * starts, self.r, self.z, self.scatter)


def summarise(mesh: Mesh, q: int, sample: Sample) -> Summary:
    """The summary of a sample, centred on its first row so that a large offset costs no digits."""

    def of_curves(first: int, stop: int) -> Summary:
        total = Summary.empty(mesh.size, q, sample.y[0, first:stop].copy(), sample.x.size)
        for rows, u, order, starts in _grouped_blocks(mesh, sample.x):
            y = np.ascontiguousarray(sample.y[rows, first:stop])
            _absorb(
                u, y, sample.w[rows], total.centre, order, starts, total.r, total.z, total.scatter
            )
        return total

    first, *others = parts = run_ranges(of_curves, sample.y.shape[1], _CURVES_IN_CACHE)
    if not others:
        return first
    z, scatter, centre = (
        np.concatenate([getattr(part, name) for part in parts], axis=-1)
        for name in ("z", "scatter", "centre")
    )
    return Summary(first.r, z, scatter, centre, first.count)


def press(
    mesh: Mesh, curves: Floats, centre: Floats, roots: Floats, columns: Ints, sample: Sample
) -> Floats:
    """Σ w (r / (1 − leverage))² for k fits of some columns of y, a row each.

    `curves`, less their `centre`, and `roots` are stacks of k arrays of pieces. A leverage is
    w Σ root(x)². Rows where it is 1 are left out, and counted in a last column.
    """
    total = np.zeros((len(curves), columns.size + 1))
    for rows, u, order, starts in _grouped_blocks(mesh, sample.x):
        y = take_columns(sample.y[rows], columns)
        _add_press(u, y, sample.w[rows], centre, order, starts, curves, roots, total)
    return total


def _grouped_blocks(mesh: Mesh, x: Floats) -> Iterator[tuple[slice, Floats, Ints, Ints]]:
    """Blocks of rows: their u, their order by cell, and where each cell starts in that order."""
    for rows, cells, u in mesh.blocks(x, min(max(2 * BLOCK, 128 * mesh.size), 16 * BLOCK)):
        order, starts = np.empty(cells.size, np.int64), np.zeros(mesh.size + 2, np.int64)
        _counting_sort(cells, order, starts)
        yield rows, u, order, starts


@loop
def _counting_sort(cells: IntsIn, order: IntsOut, starts: IntsOut) -> None:
    for i in range(cells.size):
        starts[np.uint64(cells[i] + 2)] += 1
    for c in range(2, starts.size):
        starts[c] += starts[c - 1]
    for i in range(cells.size):
        following = np.uint64(cells[i] + 1)
        place = starts[following]
        order[np.uint64(place)], starts[following] = i, place + 1


@inline
def _total(v: Lanes) -> float:
    low = (lane(v, 0) + lane(v, 4)) + (lane(v, 2) + lane(v, 6))
    return low + ((lane(v, 1) + lane(v, 5)) + (lane(v, 3) + lane(v, 7)))


@inline
def _clear_padding(work: Floats, row: int, count: int) -> None:
    """Zero the last vector of a row that is about to get `count` entries."""
    store(work, row * _RUN + (count - 1) // WIDTH * WIDTH, splat(0.0))


@inline
def _dot(work: Floats, a: int, b: int, count: int) -> float:
    total = splat(0.0)
    for i in range(0, count, WIDTH):
        total += load(work, a * _RUN + i) * load(work, b * _RUN + i)
    return _total(total)


@loop
def _absorb(
    u: In, y: In2, w: In, centre: In, order: IntsIn, starts: IntsIn, r: Out3, z: Out3, scatter: Out
) -> None:
    """Fold the rows √w (1, u, u², …, y − centre) into r and z by Householder's reflections.

    With an empty u, the first q columns of y stand in for its powers.
    """
    cells, q, m = z.shape
    made = q if u.size else 0
    # A row of `work` holds a column: first the q reflections, then the curve that is in hand.
    work = np.empty((q + 5, _RUN))
    heads, points, roots, powers = q + 1, q + 2, q + 3, q + 4
    for c in range(cells):
        for start in range(starts[c], starts[c + 1], _RUN):
            count = min(_RUN, starts[c + 1] - start)
            _clear_padding(work, points, count)
            _clear_padding(work, powers, count)
            for i in range(count):
                row = np.uint64(order[np.uint64(start + i)])
                work[points, i] = u[row] if made else 0.0
                work[roots, i] = work[powers, i] = np.sqrt(w[row]) if w.size else 1.0
            for j in range(q + m):
                here = min(j, q)
                if j < made:
                    for i in range(0, count, WIDTH):
                        power = load(work, powers * _RUN + i)
                        store(work, here * _RUN + i, power)
                        store(work, powers * _RUN + i, power * load(work, points * _RUN + i))
                else:
                    _clear_padding(work, here, count)
                    column = np.uint64(j - made)
                    for i in range(count):
                        value = y[np.uint64(order[np.uint64(start + i)]), column]
                        work[here, i] = (value - centre[column]) * work[roots, i]
                tops, place = (r, j) if j < q else (z, j - q)
                above = 0.0
                for k in range(here):
                    head, top = work[heads, k], tops[c, k, place]
                    if head:
                        step = (head * top + _dot(work, k, here, count)) / (r[c, k, k] * head)
                        for i in range(0, count, WIDTH):
                            at = here * _RUN + i
                            store(work, at, load(work, at) - step * load(work, k * _RUN + i))
                        tops[c, k, place] = top = step * head - top
                    above += top * top
                squares = _dot(work, here, here, count)
                if j >= q:
                    scatter[place] += squares
                elif r[c, j, j] > 0 or squares > _NOISE * _NOISE * above:
                    norm = np.sqrt(r[c, j, j] * r[c, j, j] + squares)
                    work[heads, j], r[c, j, j] = r[c, j, j] + norm, norm
                else:
                    work[heads, j] = 0


@inline
def _horner(pieces: Floats, fit: int, c: int, j: int, u: Lanes) -> Lanes:
    top = pieces.shape[2] - 1
    if top == 3:  # unrolled, the usual case takes half the time
        high = pieces[fit, c, 3, j] * u + pieces[fit, c, 2, j]
        return (high * u + pieces[fit, c, 1, j]) * u + pieces[fit, c, 0, j]
    value = splat(0.0)
    for power in range(top + 1):
        value = value * u + pieces[fit, c, top - power, j]
    return value


@loop
def _add_press(
    u: In,
    y: In2,
    w: In,
    centre: In,
    order: IntsIn,
    starts: IntsIn,
    curves: In4,
    roots: In4,
    total: Out2,
) -> None:
    fits, cells, _, m = curves.shape
    work = np.empty((fits + 3, _RUN))  # first each fit's w / (1 − leverage)²
    points, weights, spare = fits, fits + 1, fits + 2
    for c in range(cells):
        for start in range(starts[c], starts[c + 1], _RUN):
            count = min(_RUN, starts[c + 1] - start)
            _clear_padding(work, points, count)
            _clear_padding(work, weights, count)
            for i in range(count):
                row = np.uint64(order[np.uint64(start + i)])
                work[points, i], work[weights, i] = u[row], w[row] if w.size else 1.0
            for fit in range(fits):
                lost = splat(0.0)
                for i in range(0, count, WIDTH):
                    point, weight = load(work, points * _RUN + i), load(work, weights * _RUN + i)
                    variance = splat(0.0)
                    for j in range(roots.shape[3]):
                        root = _horner(roots, fit, c, j, point)
                        variance += root * root
                    slack = 1.0 - weight * variance
                    gain = where_less(NO_SLACK, slack, weight / (slack * slack), 0.0)
                    store(work, fit * _RUN + i, gain)
                    lost += where_less(NO_SLACK, slack, 0.0, 1.0)
                total[fit, m] += _total(lost)
            for j in range(m):
                _clear_padding(work, spare, count)
                for i in range(count):
                    work[spare, i] = y[np.uint64(order[np.uint64(start + i)]), j] - centre[j]
                for fit in range(fits):
                    squares = splat(0.0)
                    for i in range(0, count, WIDTH):
                        value = _horner(curves, fit, c, j, load(work, points * _RUN + i))
                        residual = load(work, spare * _RUN + i) - value
                        squares += residual * residual * load(work, fit * _RUN + i)
                    total[fit, j] += _total(squares)
