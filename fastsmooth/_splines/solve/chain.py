"""A space of splines as a chain of states, in one of two sets of coordinates.

B-spline coefficients are the accurate ones where the data outweigh the penalty. Where the penalty
is the heavier, their rounding errors would penalise the very polynomials that it should leave free,
so the state holds those apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from math import perm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH, whole_vectors
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._splines.basis.mesh import pascal, penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary
from fastsmooth._splines.solve.sweeps import backward, forward

_NO_STATES = np.empty((0, 0, 0))

_WORTH_THREADS = 2000
"""The size of a summary's z from which a sweep takes longer than starting a thread."""

_CANCELLED = 2e-15
"""A sum this small beside its terms is only their rounding error."""


class Statistics(NamedTuple):
    """How m curves fit at k values of λ. `df` has the shape (k,), and the others (k, m).

    `objective` is `rss` plus the penalty.
    """

    df: Floats
    rss: Floats
    objective: Floats


class Solutions(NamedTuple):
    """The `Statistics` of some fits, and the fits themselves. λ is the first axis of all.

    `curves` and `roots` are pieces: of f − centre, and of functions whose squares add up to its
    variance over σ². The `pivots` that are not 0 multiply to √det(BᵀWB + λΩ).
    """

    df: Floats
    rss: Floats
    objective: Floats
    curves: Floats
    roots: Floats
    pivots: Floats


class Recursion(NamedTuple):
    """The errors of a fit: state[c] = steps[c] state[c + 1] + shocks[c] (independent unit errors).

    Cell c's piece is ``pieces[c] @ state[c]``.
    """

    pieces: Floats
    steps: Floats
    shocks: Floats


@dataclass(frozen=True)
class Chain:
    """Cell c's piece is ``pieces[c] @ state[c]``, and ``rows[c]`` are its data's and its penalty's.

    The first ``drops[c]`` numbers of a state end with its cell. The others are those of
    ``links[c + 1] @ state[c + 1]``. The penalty takes the bounds as one unit apart.
    """

    pieces: Floats
    links: Floats
    drops: Ints
    rows: Floats

    def statistics(self, lams: Floats, summary: Summary) -> Statistics:
        """Those of the fits at some λ."""
        return self._sweep(lams, summary, _NO_STATES, lambda *_: None)

    def solve(self, lams: Floats, summary: Summary) -> Solutions:
        """The fits at some λ."""
        (cells, _, s), k, m = self.pieces.shape, lams.size, summary.scatter.size
        states, pivots = np.empty((k, cells, (m + s) * s)), np.empty((k, self._unknowns))

        def keep_pivots(own: slice, factor: Floats) -> None:
            diagonal = np.arange(len(factor)), self._dropped.nonzero()[1]
            pivots[own] = factor[(*diagonal, slice(lams[own].size))].T

        statistics = self._sweep(lams, summary, states, keep_pivots)
        states = states.reshape(k, cells, m + s, s).mT
        with np.errstate(over="ignore", invalid="ignore"):  # where nothing determines the fit
            curves, roots = self.pieces @ states[..., :m], self.pieces @ states[..., m:]
        return Solutions(*statistics, curves, roots, pivots)

    def _sweep(
        self, lams: Floats, summary: Summary, states: Floats, visit: Callable[[slice, Floats], None]
    ) -> Statistics:
        """Sweep each `WIDTH` of the λ, and `visit` their factor, by row, column and lane."""
        k, m, s = lams.size, summary.scatter.size, self.pieces.shape[2]
        root_lams = np.zeros(whole_vectors(k))
        np.sqrt(lams, out=root_lams[:k])
        sums = np.zeros((root_lams.size // WIDTH, 2 * m + 1, WIDTH))
        problem = self.links, self.drops, self.rows, summary.z

        def sweep(batch: int) -> None:
            own = slice(batch * WIDTH, (batch + 1) * WIDTH)
            factor = np.empty((self._unknowns + s) * (s + m) * WIDTH)
            forward(*problem, root_lams[own], factor, sums[batch, m + 1 :])
            backward(*problem, factor, sums[batch], states[own])
            visit(own, factor.reshape(-1, s + m, WIDTH)[:-s])

        run(sweep, range(len(sums)), parallel=summary.z.size > _WORTH_THREADS)
        by_lam = sums.mT.reshape(-1, 2 * m + 1)[:k]
        rss, df, objective = by_lam[:, :m], by_lam[:, m], by_lam[:, m + 1 :]
        return Statistics(df.copy(), rss + summary.scatter, objective + summary.scatter)

    def recursion(self, lam: float, summary: Summary) -> Recursion:
        """How the errors of the fit at λ pass from cell to cell."""
        (cells, _, s), dropped = self.pieces.shape, self._dropped
        triangles = np.zeros((cells, s, s))

        def keep_triangles(_: slice, factor: Floats) -> None:
            triangles[dropped] = factor[:, :s, 0]

        self._sweep(np.array([lam]), summary, _NO_STATES, keep_triangles)
        solved = triangles.diagonal(axis1=1, axis2=2) > 0
        inverses = np.linalg.inv(np.where(solved[:, :, None], triangles, np.eye(s)))
        shared = np.roll(self.links, -1, axis=0) * ~dropped[:, :, None]
        return Recursion(self.pieces, inverses @ shared, inverses * solved[:, None, :])

    @cached_property
    def _unknowns(self) -> int:
        return int(self.drops.sum())

    @property
    def _dropped(self) -> NDArray[np.bool_]:
        return np.arange(self.pieces.shape[2]) < self.drops[:, None]


def bspline_chain(space: Space, order: int | None, r: Floats) -> Chain:
    """The chain whose state is the coefficients of a cell's basis functions. r is a summary's."""
    if space.period:
        return _ring(space, order, r, constant_apart=False)
    columns, pieces = space.basis()
    s = pieces.shape[2]
    return _chain(space, order, r, pieces, *_shifts(columns[:, 0], s, s))


def stiff_chain(space: Space, order: int, r: Floats) -> Chain:
    """The chain on which a penalty is exactly 0 for polynomials of a lower degree than its order.

    The state is the B-spline coefficients of f⁽ᵐ⁾, then f's Taylor coefficients from order m − 1
    down to 0 at the cell's right end.
    """
    if space.period:
        return _ring(space, order, r, constant_apart=order > 0)
    mesh, q = space.mesh, space.degree + 1
    window = q - order  # the B-splines of f⁽ᵐ⁾ in a cell
    scales = np.vander(mesh.step / (space.high - space.low), order + 1, increasing=True)[:, :, None]
    # The high powers of u are those of f⁽ᵐ⁾, integrated m times. The low ones are Taylor's.
    pieces = np.zeros((mesh.size, q, q))
    if window:
        integrals = np.array([[1 / perm(power, order)] for power in range(order, q)])
        pieces[:, order:, :window] = space.bsplines(window - 1) * integrals * scales[:, order:]
    pieces[:, :order, window:] = np.eye(order)[::-1] * scales[:, :order]
    # In a tail or a mirrored cell the state is at u = 0 already; the others go there from u = 1.
    inner, to_one = pieces[1 + mesh.mirrored : -1], pascal(q)[:order]
    to_zero = to_one[:, :order] * (-1.0) ** np.add.outer(range(order), range(order))
    inner[:, :order] = to_zero @ (inner[:, :order] - to_one[:, order:] @ inner[:, order:])
    # A cell's Taylor coefficients at its left end are the state of the cell before it.
    at_left = pieces[:, :order].copy()
    if mesh.mirrored:
        at_left[1] = to_one @ pieces[1]
    links, drops = _shifts(space.first, q, window)
    if order == 2:
        _take_chords(np.diff(space.first, prepend=0) > window, pieces[..., :window], at_left)
    links[:, window:] = (at_left / scales[:, :order])[:, ::-1]
    return _chain(space, order, r, space.with_tails(pieces), links, drops)


def _take_chords(follows_corner: NDArray[np.bool_], bends: Floats, at_left: Floats) -> None:
    """From a corner to the next or to the bound, let the state's slope be that of the chord.

    The `bends`, f″'s part of the pieces, then vanish at both ends. If they had to cancel there,
    their rounding errors would bend a wide, empty interval.
    """
    for cell in follows_corner.nonzero()[0].tolist():
        is_last = cell == len(bends) - 2
        if is_last or follows_corner[cell + 1]:
            bends[cell : cell + 1 + is_last, 1] += bends[cell, 0]  # the tail shares the last state
            bends[cell, 0] = at_left[cell, 0, : bends.shape[2]] = 0


def _ring(space: Space, order: int | None, r: Floats, constant_apart: bool) -> Chain:
    """A periodic space: the coefficients that serve both ends are part of every state."""
    q = space.degree + 1
    shared = min(max(space.degree, 1), space.size)
    numbers = (space.first[:, None] + np.arange(q)) % space.size
    own = space.pieces * (numbers >= shared)[:, None, :]
    pieces = np.dstack((own, space.pieces @ (numbers[:, :, None] == np.arange(shared))))
    if constant_apart:
        pieces[:, :, q] = np.eye(q)[0]
    return _chain(space, order, r, pieces, *_shifts(space.first, q + shared, q))


def _shifts(first: Ints, s: int, window: int) -> tuple[Floats, Ints]:
    """Links and drops for states that start with a window of coefficients from number `first`."""
    # The window moves on by `moves[c]` on entering cell c; past the last cell, all is dropped.
    moves = np.concatenate(([s], first[1:] - first[:-1], [s]))
    return _shift_matrices(s, window)[moves[:-1]], moves[1:]


@cache
def _shift_matrices(s: int, window: int) -> Floats:
    """The link for each move of the window, from 0 to s. The rest of the state stays in place."""
    places = np.arange(s)
    sources = places - np.arange(s + 1)[:, None] * (places < window)
    return (sources[:, :, None] == places).astype(np.float64)


def _chain(
    space: Space, order: int | None, r: Floats, pieces: Floats, links: Floats, drops: Ints
) -> Chain:
    rows = r @ pieces
    # A B-spline that vanishes at the data must not be fitted to its rounding error.
    rows[np.abs(rows) <= _CANCELLED * (np.abs(r) @ np.abs(pieces))] = 0
    if order is not None:
        width = space.mesh.width / (space.high - space.low)
        rows = np.concatenate((rows, penalty_rows(pieces, width, order)), axis=1)
    return Chain(pieces, links, drops, rows)
