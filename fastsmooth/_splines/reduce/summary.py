"""The one pass that least squares needs: a summary of each cell's rows.

It takes any chunk of rows and gives something small that adds up across chunks.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out, Out3, inline, loop
from fastsmooth._runtime.lanes import WIDTH, load, splat, store
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._splines.basis.mesh import Mesh, substitution
from fastsmooth._splines.reduce.runs import RUN, clear_padding, grouped_blocks, lane_sum

_DETAIL = 1.5
"""Times what noise would explain: more than this is detail that a fit has missed."""

_EXACT = 1e-20
"""A mean squared error this small beside the spread of y needs no more knots."""

_CURVES_IN_CACHE = 250

_NOISE = 1e-13
"""A power of u that is this close to the lower powers is among them, as happens with ties."""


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
        return rounding(self.centre, self.spread)

    @property
    def exact(self) -> Floats:
        """The mean squared error of each curve that is not worth more knots."""
        return exact(self.centre, self.spread)

    def leaves_detail(self, rss: Floats, df: Floats | float, price: Floats) -> NDArray[np.bool_]:
        """Whether a free polynomial in each cell explains more beyond a fit than noise would.

        It sees finer ripples than a spline on the same cells does. `price` is what noise takes off
        the mean square for each degree of freedom.
        """
        own = self.rank, self.scatter, self.count, self.mass.sum(), self.exact
        return leaves_detail(rss, df, price, *own)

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
        # Each coarse cell takes in the triangles of its fine cells, rewritten in its own u.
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
        no_u, centre, order = np.empty(0), np.zeros(q + m), np.arange(len(given))
        _fold(no_u, given, UNIT_WEIGHTS, centre, order, q * starts, self.r, self.z, self.scatter)


def rounding(centre: Floats, spread: Floats) -> Floats:
    """`Summary.rounding`, from the members of these names."""
    return (2e-15 * centre) ** 2 + 1e-27 * spread


def exact(centre: Floats, spread: Floats) -> Floats:
    """`Summary.exact`, from the members of these names."""
    return _EXACT * spread + rounding(centre, spread)


def leaves_detail(
    rss: Floats, df: Any, price: Floats, rank: Any, scatter: Any, n: Any, weight: Any, tiny: Any
) -> NDArray[np.bool_]:
    """`Summary.leaves_detail`, for n rows of a total weight, whose `exact` is `tiny`."""
    noise = np.maximum(price * weight, scatter / np.maximum(n - rank, 1))
    return rss - scatter > _DETAIL * noise * np.maximum(rank - df, 0) + tiny * weight


def summarise(mesh: Mesh, q: int, sample: Sample) -> Summary:
    """The summary of a sample, centred on its first row so that a large offset costs no digits."""

    def of_curves(first: int, stop: int) -> Summary:
        total = Summary.empty(mesh.size, q, sample.y[0, first:stop].copy(), sample.x.size)
        for rows, u, order, starts in grouped_blocks(mesh, sample.x):
            y, w = np.ascontiguousarray(sample.y[rows, first:stop]), sample.w[rows]
            _fold(u, y, w, total.centre, order, starts, total.r, total.z, total.scatter)
        return total

    parts = run_ranges(of_curves, sample.y.shape[1], _CURVES_IN_CACHE)
    if len(parts) == 1:
        return parts[0]
    z = np.dstack([part.z for part in parts])
    scatter = np.hstack([part.scatter for part in parts])
    return Summary(parts[0].r, z, scatter, sample.y[0].copy(), sample.x.size)


@inline
def _dot(runs: Floats, a: int, b: int, count: int) -> float:
    total = splat(0.0)
    for i in range(0, count, WIDTH):
        total += load(runs, a * RUN + i) * load(runs, b * RUN + i)
    return lane_sum(total)


@loop
def _fold(
    u: In, y: In2, w: In, centre: In, order: IntsIn, starts: IntsIn, r: Out3, z: Out3, scatter: Out
) -> None:
    """Fold the rows √w (1, u, u², …, y − centre) into r and z by Householder's reflections.

    With an empty u, the first q columns of y stand in for its powers.
    """
    cells, q, m = z.shape
    from_u = q if u.size else 0
    points, root_weights, powers = np.empty(RUN), np.empty(RUN), np.empty(RUN)
    # The vector of reflection k is heads[k] in r's row k, and columns[k] in the run's rows. The
    # curves take turns in the last column.
    heads, columns = np.empty(q), np.empty((q + 1, RUN))
    for c in range(cells):
        for start in range(starts[c], starts[c + 1], RUN):
            count = min(RUN, starts[c + 1] - start)
            clear_padding(points, 0, count)
            clear_padding(powers, 0, count)
            for i in range(count):
                row = np.uint64(order[np.uint64(start + i)])
                points[i] = u[row] if from_u else 0.0
                root_weights[i] = powers[i] = np.sqrt(w[row]) if w.size else 1.0
            for j in range(q + m):
                # Fetch column j: the next power of u, or a column of y.
                here = min(j, q)
                if j < from_u:
                    for i in range(0, count, WIDTH):
                        power = load(powers, i)
                        store(columns, here * RUN + i, power)
                        store(powers, i, power * load(points, i))
                else:
                    clear_padding(columns, here * RUN, count)
                    curve = np.uint64(j - from_u)
                    for i in range(count):
                        value = y[np.uint64(order[np.uint64(start + i)]), curve]
                        columns[here, i] = (value - centre[curve]) * root_weights[i]

                # Apply the reflections so far to it, and to the part of r or z above it.
                tops, place = (r, j) if j < q else (z, j - q)
                above = 0.0
                for k in range(here):
                    head, top = heads[k], tops[c, k, place]
                    if head:
                        step = (head * top + _dot(columns, k, here, count)) / (r[c, k, k] * head)
                        for i in range(0, count, WIDTH):
                            reflected = load(columns, here * RUN + i)
                            reflected -= step * load(columns, k * RUN + i)
                            store(columns, here * RUN + i, reflected)
                        tops[c, k, place] = top = step * head - top
                    above += top * top

                # What is left of a curve is its scatter, and of a power, the next reflection.
                squares = _dot(columns, here, here, count)
                if j >= q:
                    scatter[place] += squares
                elif r[c, j, j] > 0 or squares > _NOISE * _NOISE * above:
                    norm = np.sqrt(r[c, j, j] * r[c, j, j] + squares)
                    heads[j], r[c, j, j] = r[c, j, j] + norm, norm
                else:
                    heads[j] = 0
