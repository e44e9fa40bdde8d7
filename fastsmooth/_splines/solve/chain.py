"""A space of splines as a chain of states, in one of two sets of coordinates.

B-spline coefficients are the accurate ones where the data outweigh the penalty. Where the penalty
is the heavier, their rounding errors would penalise the very polynomials that it should leave free,
so the state holds those apart.
"""

from dataclasses import dataclass
from math import perm
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._splines.basis.mesh import pascal, penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary
from fastsmooth._splines.solve.sweeps import backward, forward


class Solutions(NamedTuple):
    """The fits of m curves at k values of λ, which is the first axis of all.

    `curves` and `roots` are pieces: of f − centre, and of functions whose squares add up to its
    variance over σ². `objective` adds the penalty to `rss`. The `pivots` that are not 0 multiply
    to √det(BᵀWB + λΩ).
    """

    curves: Floats
    roots: Floats
    pivots: Floats
    df: Floats
    rss: Floats
    objective: Floats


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

    def solve(self, summary: Summary, lams: Floats) -> Solutions:
        """The fits for up to `WIDTH` values of λ."""
        cells, q, s = self.pieces.shape
        k, m = lams.size, summary.scatter.size
        factor, least = self._forward(summary, lams)
        sums = np.zeros((m + 1, WIDTH))
        out = backward(
            self.pieces, self.links, self.drops, factor, summary.r, summary.z, sums.ravel()
        )
        out = out.reshape(cells, q, m + s, WIDTH).transpose(3, 0, 1, 2)[:k]
        diagonals = factor.reshape(cells, s, s + m, WIDTH).diagonal(axis1=1, axis2=2)
        return Solutions(
            out[..., :m],
            out[..., m:],
            diagonals.transpose(1, 0, 2)[:k, self._dropped],
            sums[m, :k],
            summary.scatter + sums[:m, :k].T,
            summary.scatter + least.reshape(m, WIDTH)[:, :k].T,
        )

    def recursion(self, summary: Summary, lam: float) -> tuple[Floats, Floats]:
        """T and E: about the fit, state[c] = T[c] state[c + 1] + E[c] (independent unit errors)."""
        cells, _, s = self.pieces.shape
        factor, _ = self._forward(summary.take(np.arange(1)), np.array([lam]))
        triangles = factor.reshape(cells, s, s + 1, WIDTH)[:, :, :s, 0]
        solved = self._dropped & (triangles.diagonal(axis1=1, axis2=2) > 0)
        inverses = np.linalg.inv(np.where(solved[:, :, None], triangles, np.eye(s)))
        kept = np.roll(self.links, -1, axis=0) * ~self._dropped[:, :, None]
        return inverses @ kept, inverses * solved[:, None, :]

    @cached_property
    def _dropped(self) -> NDArray[np.bool_]:
        return np.arange(self.pieces.shape[2]) < self.drops[:, None]

    def _forward(self, summary: Summary, lams: Floats) -> tuple[Floats, Floats]:
        cells, _, s = self.pieces.shape
        roots, factor = np.zeros(WIDTH), np.zeros(cells * s * (s + summary.scatter.size) * WIDTH)
        roots[: lams.size] = np.sqrt(lams)
        tables = self.pieces, self.links, self.drops, self.penalty
        return factor, forward(*tables, summary.r, summary.z, roots, factor)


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
    free = q - order
    scales = np.vander(mesh.step / (space.high - space.low), order + 1, increasing=True)[:, :, None]
    pieces = np.zeros((mesh.size, q, q))
    if free:
        integrals = np.array([[1 / perm(power, order)] for power in range(order, q)])
        pieces[:, order:, :free] = space.bsplines(free - 1) * integrals * scales[:, order:]
    pieces[:, :order, free:] = np.eye(order)[::-1] * scales[:, :order]
    # In a tail or a mirrored cell those are at u = 0 already; the others go back there from u = 1.
    inner, shift = pieces[1 + mesh.mirrored : -1], pascal(q)[:order]
    back = shift[:, :order] * (-1.0) ** np.add.outer(range(order), range(order))
    inner[:, :order] = back @ (inner[:, :order] - shift[:, order:] @ inner[:, order:])
    links, drops = _shifts(space.first, q, free)
    at_left = pieces[:, :order].copy()
    if mesh.mirrored:
        at_left[1] = shift @ pieces[1]
    links[:, free:] = (at_left / scales[:, :order])[:, ::-1]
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


def _shifts(first: Ints, s: int, moving: int) -> tuple[Floats, Ints]:
    """Links and drops for states that start with a window of coefficients from number `first`."""
    drops = np.empty(first.size, np.int64)
    drops[:-1], drops[-1] = first[1:] - first[:-1], s
    places = np.arange(s)
    sources = places - np.arange(s + 1)[:, None] * (places < moving)
    links = (sources[:, :, None] == places).astype(np.float64)
    return links[drops[np.arange(-1, first.size - 1)]], drops


def _chain(space: Space, order: int | None, pieces: Floats, links: Floats, drops: Ints) -> Chain:
    if order is None:
        return Chain(pieces, links, drops, np.empty((len(pieces), 0, pieces.shape[2])))
    width = space.mesh.width / (space.high - space.low)
    return Chain(pieces, links, drops, penalty_rows(pieces, width, order))
