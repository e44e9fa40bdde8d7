"""A space of splines as a chain of states, in one of two sets of coordinates.

B-spline coefficients are the accurate ones where the data outweigh the penalty. Where the penalty
is the heavier, their rounding errors would penalise the very polynomials that it should leave free,
so the state holds those apart.
"""

from dataclasses import dataclass
from functools import cache
from math import perm
from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._splines.basis.mesh import pascal, penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary
from fastsmooth._splines.solve.sweeps import backward, forward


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
    """Cell c's piece is ``pieces[c] @ state[c]``, and its penalty ‖penalty[c] @ state[c]‖².

    The first ``drops[c]`` numbers of a state end with its cell. The others are those of
    ``links[c + 1] @ state[c + 1]``. The penalty takes the bounds as one unit apart.
    """

    pieces: Floats
    links: Floats
    drops: Ints
    penalty: Floats

    def solve(self, lams: Floats, summary: Summary) -> Solutions:
        """The fits for up to `WIDTH` values of λ."""
        out = self.allocate(lams.size, summary, with_pieces=True)
        self.fill(out, lams, np.arange(lams.size), summary)
        return out

    def allocate(self, count: int, summary: Summary, with_pieces: bool) -> Solutions:
        """Room for the fits at so many λ, or only for their statistics."""
        cells, q, s = self.pieces.shape
        kept, scatter = count if with_pieces else 0, summary.scatter[None]
        return Solutions(
            df=np.empty(count),
            rss=scatter.repeat(count, axis=0),
            objective=scatter.repeat(count, axis=0),
            curves=np.empty((kept, cells, q, scatter.size)),
            roots=np.empty((kept, cells, q, s)),
            pivots=np.empty((kept, self._unknowns)),
        )

    def fill(self, out: Solutions, lams: Floats, slots: Ints, summary: Summary) -> Floats:
        """Write the fits at up to `WIDTH` of the λ into their rows. Return the banded factor."""
        chain, data = (self.pieces, self.links, self.drops), (summary.r, summary.z)
        factor = np.empty(self._unknowns * (self.pieces.shape[2] + summary.scatter.size) * WIDTH)
        forward(*chain, self.penalty, *data, lams, slots, factor, out.objective)
        backward(*chain, *data, factor, slots, out.df, out.rss, out.curves, out.roots, out.pivots)
        return factor

    def recursion(self, lam: float, summary: Summary) -> Recursion:
        """How the errors of the fit at λ pass from cell to cell."""
        cells, _, s = self.pieces.shape
        out = self.allocate(1, summary, with_pieces=False)
        factor = self.fill(out, np.array([lam]), np.arange(1), summary)
        dropped = np.arange(s) < self.drops[:, None]
        triangles = np.zeros((cells, s, s))
        triangles[dropped] = factor.reshape(self._unknowns, -1, WIDTH)[:, :s, 0]
        solved = triangles.diagonal(axis1=1, axis2=2) > 0
        inverses = np.linalg.inv(np.where(solved[:, :, None], triangles, np.eye(s)))
        shared = np.roll(self.links, -1, axis=0) * ~dropped[:, :, None]
        return Recursion(self.pieces, inverses @ shared, inverses * solved[:, None, :])

    @cached_property
    def _unknowns(self) -> int:
        return int(self.drops.sum())


def bspline_chain(space: Space, order: int | None) -> Chain:
    """The chain whose state is the coefficients of a cell's basis functions."""
    if space.period:
        return _ring(space, order, constant_apart=False)
    columns, pieces = space.basis()
    s = pieces.shape[2]
    return _chain(space, order, pieces, *_shifts(columns[:, 0], s, s))


def stiff_chain(space: Space, order: int) -> Chain:
    """The chain on which a penalty is exactly 0 for polynomials of a lower degree than its order.

    The state is the B-spline coefficients of f⁽ᵐ⁾, then f's Taylor coefficients from order m − 1
    down to 0 at the cell's right end.
    """
    if space.period:
        return _ring(space, order, constant_apart=order > 0)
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
    links[:, window:] = (at_left / scales[:, :order])[:, ::-1]
    return _chain(space, order, space.with_tails(pieces), links, drops)


def _ring(space: Space, order: int | None, constant_apart: bool) -> Chain:
    """A periodic space: the coefficients that serve both ends are part of every state."""
    q = space.degree + 1
    shared = min(max(space.degree, 1), space.size)
    numbers = (space.first[:, None] + np.arange(q)) % space.size
    own = space.pieces * (numbers >= shared)[:, None, :]
    pieces = np.dstack((own, space.pieces @ (numbers[:, :, None] == np.arange(shared))))
    if constant_apart:
        pieces[:, :, q] = np.eye(q)[0]
    return _chain(space, order, pieces, *_shifts(space.first, q + shared, q))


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


def _chain(space: Space, order: int | None, pieces: Floats, links: Floats, drops: Ints) -> Chain:
    if order is None:
        return Chain(pieces, links, drops, np.empty((len(pieces), 0, pieces.shape[2])))
    width = space.mesh.width / (space.high - space.low)
    return Chain(pieces, links, drops, penalty_rows(pieces, width, order))
