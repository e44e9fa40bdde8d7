"""The passes over the data: a summary of each cell's rows, and the leave-one-out errors.

Both take any chunk of rows and give something small that adds up across chunks. A block of rows is
first grouped by cell, so that the arithmetic runs along the rows in SIMD lanes.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numba import types

from fastsmooth._core.compile import (
    Floats,
    In,
    In2,
    Ints,
    IntsIn,
    Out2,
    Out3,
    inline,
    loop,
)
from fastsmooth._core.data import Sample, take_columns
from fastsmooth._core.lanes import WIDTH, Lanes, lane, load, splat, store, where_less
from fastsmooth._splines.mesh import BLOCK, Mesh, substitution

In4 = Annotated[Floats, types.Array(types.float64, 4, "C", readonly=True)]

_RUN = 256
"""The most rows of one cell that are worked on together."""

_NOISE = 1e-13
"""A power of u that is this close to the lower powers is among them, as happens with ties."""

NO_SLACK = 1e-12
"""A leverage that is this close to 1 is 1."""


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

    def rounding(self) -> Floats:
        """The mean squared error of each curve that rounding alone may cause."""
        squares = self.scatter + np.einsum("cpj,cpj->j", self.z, self.z)
        return (2e-15 * self.centre) ** 2 + 1e-27 * squares / self.mass.sum()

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
        left, width = coarse.left[parent], coarse.width[parent]
        rows = self.r @ substitution(q, (fine.left - left) / width, fine.width / width)
        total = Summary.empty(coarse.size, q, self.centre, self.count)
        total.scatter[:] = self.scatter
        total._absorb(rows, self.z, starts)
        return total

    def _absorb(self, rows: Floats, targets: Floats, starts: Ints) -> None:
        _, q, m = self.z.shape
        rows, targets = rows.reshape(-1, q), targets.reshape(-1, m)
        _absorb_rows(rows, targets, q * starts, self.r, self.z, self.scatter[None])


def summarise(mesh: Mesh, q: int, sample: Sample) -> Summary:
    """The summary of a sample, centred on its first row so that a large offset costs no digits."""
    total = Summary.empty(mesh.size, q, sample.y[0].copy(), sample.x.size)
    for rows, cells, u in mesh.blocks(sample.x, _block_size(mesh)):
        data = u, sample.y[rows], sample.w[rows], total.centre
        _absorb_points(*data, *_group(cells, mesh.size), total.r, total.z, total.scatter[None])
    return total


def press(mesh: Mesh, curves: Floats, roots: Floats, columns: Ints, sample: Sample) -> Floats:
    """Σ w (r / (1 − leverage))² for k fits of some columns of y; NaN or inf if a leverage is 1.

    `curves` and `roots` are stacks of k arrays of pieces; a leverage is w Σ root(x)².
    """
    total = np.zeros((len(curves), columns.size))
    for rows, cells, u in mesh.blocks(sample.x, _block_size(mesh)):
        y = take_columns(sample.y[rows], columns)
        _add_press(u, y, sample.w[rows], *_group(cells, mesh.size), curves, roots, total)
    return total


def _block_size(mesh: Mesh) -> int:
    return min(max(2 * BLOCK, 128 * mesh.size), 16 * BLOCK)


@loop
def _group(cells: IntsIn, count: int) -> tuple[Ints, Ints]:
    """A counting sort: the rows in the order of their cells, and where each cell's rows start."""
    order, starts = np.empty(cells.size, np.int64), np.zeros(count + 2, np.int64)
    for i in range(cells.size):
        starts[np.uint64(cells[i] + 2)] += 1
    for c in range(count):
        starts[c + 2] += starts[c + 1]
    for i in range(cells.size):
        following = np.uint64(cells[i] + 1)
        place = starts[following]
        order[np.uint64(place)], starts[following] = i, place + 1
    return order, starts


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


@inline
def _reflect(
    work: Floats, k: int, j: int, count: int, head: float, norm: float, top: float
) -> float:
    """Apply the reflection in (head, work[k]) to (top, work[j]), and return the new top."""
    step = (head * top + _dot(work, k, j, count)) / (norm * head)
    for i in range(0, count, WIDTH):
        store(work, j * _RUN + i, load(work, j * _RUN + i) - step * load(work, k * _RUN + i))
    return step * head - top


@loop
def _reduce_powers(work: Out2, count: int, r: Out3, c: int) -> None:
    """Fold new rows, the columns of work[:q], into r[c] by Householder's reflections.

    The reflections stay in work[:q], and their heads in work[q + 1]: 0 for one that was skipped.
    """
    q = r.shape[1]
    for k in range(q):
        squares, above = _dot(work, k, k, count), 0.0
        for i in range(k):
            above += r[c, i, k] * r[c, i, k]
        work[q + 1, k] = 0
        if r[c, k, k] > 0 or squares > _NOISE * _NOISE * above:
            norm = np.sqrt(r[c, k, k] * r[c, k, k] + squares)
            work[q + 1, k], r[c, k, k] = r[c, k, k] + norm, norm
            for j in range(k + 1, q):
                r[c, k, j] = _reflect(work, k, j, count, work[q + 1, k], norm, r[c, k, j])


@inline
def _reduce_curve(work: Floats, count: int, r: Floats, z: Floats, c: int, j: int) -> float:
    """Fold the new rows' targets, work[q], into z[c, :, j]; return the squares that are left."""
    q = r.shape[1]
    for k in range(q):
        if work[q + 1, k]:
            z[c, k, j] = _reflect(work, k, q, count, work[q + 1, k], r[c, k, k], z[c, k, j])
    return _dot(work, q, q, count)


@loop
def _absorb_points(
    u: In, y: In2, w: In, centre: In, order: IntsIn, starts: IntsIn, r: Out3, z: Out3, scatter: Out2
) -> None:
    cells, q, m = z.shape
    work = np.empty((q + 4, _RUN))
    points, roots = q + 2, q + 3
    for c in range(cells):
        for start in range(starts[c], starts[c + 1], _RUN):
            count = min(_RUN, starts[c + 1] - start)
            _clear_padding(work, points, count)
            _clear_padding(work, roots, count)
            for i in range(count):
                row = np.uint64(order[np.uint64(start + i)])
                work[points, i], work[roots, i] = u[row], np.sqrt(w[row]) if w.size else 1.0
            for i in range(0, count, WIDTH):
                power = load(work, roots * _RUN + i)
                for k in range(q):
                    store(work, k * _RUN + i, power)
                    power *= load(work, points * _RUN + i)
            _reduce_powers(work, count, r, c)
            for j in range(m):
                _clear_padding(work, q, count)
                for i in range(count):
                    row = np.uint64(order[np.uint64(start + i)])
                    work[q, i] = (y[row, j] - centre[j]) * work[roots, i]
                scatter[0, j] += _reduce_curve(work, count, r, z, c, j)


@loop
def _absorb_rows(rows: In2, targets: In2, starts: IntsIn, r: Out3, z: Out3, scatter: Out2) -> None:
    cells, q, m = z.shape
    work = np.empty((q + 2, _RUN))
    for c in range(cells):
        for start in range(starts[c], starts[c + 1], _RUN):
            count = min(_RUN, starts[c + 1] - start)
            for k in range(q):
                _clear_padding(work, k, count)
                for i in range(count):
                    work[k, i] = rows[start + i, k]
            _reduce_powers(work, count, r, c)
            for j in range(m):
                _clear_padding(work, q, count)
                for i in range(count):
                    work[q, i] = targets[start + i, j]
                scatter[0, j] += _reduce_curve(work, count, r, z, c, j)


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
    u: In, y: In2, w: In, order: IntsIn, starts: IntsIn, curves: In4, roots: In4, total: Out2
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
                for i in range(0, count, WIDTH):
                    point, weight = load(work, points * _RUN + i), load(work, weights * _RUN + i)
                    variance = splat(0.0)
                    for j in range(roots.shape[3]):
                        root = _horner(roots, fit, c, j, point)
                        variance += root * root
                    slack = 1.0 - weight * variance
                    gain = where_less(NO_SLACK, slack, weight / (slack * slack), np.inf)
                    store(work, fit * _RUN + i, gain)
            for j in range(m):
                _clear_padding(work, spare, count)
                for i in range(count):
                    work[spare, i] = y[np.uint64(order[np.uint64(start + i)]), j]
                for fit in range(fits):
                    squares = splat(0.0)
                    for i in range(0, count, WIDTH):
                        value = _horner(curves, fit, c, j, load(work, points * _RUN + i))
                        residual = load(work, spare * _RUN + i) - value
                        squares += residual * residual * load(work, fit * _RUN + i)
                    total[fit, j] += _total(squares)
