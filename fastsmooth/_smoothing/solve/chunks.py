"""The exact smoothing spline on chunks that are in order.

A first pass condenses each chunk to two small matrices. From them the client finds what the rest of
the data says at each chunk's ends, and with that every chunk can solve for its own rows.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked, PerRow
from fastsmooth._pickle import State
from fastsmooth._results.model import ChunkedModel
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._smoothing.reduce.chunks import ChunkedKnots, Scaling
from fastsmooth._smoothing.reduce.knots import Knots, padded
from fastsmooth._smoothing.solve import two_filter
from fastsmooth._smoothing.solve.cubic import Cubic
from fastsmooth._smoothing.solve.filters import LANES
from fastsmooth._smoothing.solve.joining import Transfer, chain, in_lanes, transfer
from fastsmooth._smoothing.solve.model import ModelFromTotals, in_user_units, solver_lam
from fastsmooth._smoothing.solve.solution import Totals
from fastsmooth._smoothing.solve.two_filter import Side, Sides

_NO_WEIGHT = 1e-150
"""Too little to move the curve. Pooling ties would divide by a weight of exactly 0."""


class _Transfers(NamedTuple):
    """What a chunk does to the state of a filter that passes it."""

    forwards: Transfer
    backwards: Transfer


class Joined:
    """What each chunk needs to know of all the others, at λ of shape (k, 1) or (k, m). One pass."""

    def __init__(self, knots: ChunkedKnots, lam: Floats) -> None:
        self.knots, self.lam = knots, lam
        m = knots.source.n_curves
        q = two_filter.to_jobs(lam, m).ravel()[: len(lam) * padded(m)]
        chunks = knots.source.reduce(partial(_condense, knots.scaling, q), list(knots.entries))
        flat = two_filter.flat_start(q.size, slope_prior=knots.count == 1)[:, ::LANES]
        (*lefts, self._end), self._halvings = chain(flat, (chunk.forwards for chunk in chunks))
        (*rights, _), _ = chain(flat, (chunk.backwards for chunk in reversed(chunks)))
        self.sides = [
            Sides(Side(in_lanes(left), before), Side(in_lanes(right), after))
            for left, right, (before, after) in zip(lefts, rights[::-1], knots.entries, strict=True)
        ]

    def sums(self) -> Totals:
        """The sums, each (k, m). One pass."""
        return self.knots.source.reduce(partial(_sums, self.knots.scaling, self.lam), self.sides)

    def likelihood(self) -> Floats:
        """`two_filter.likelihood`, of shape (2, k, m), with the scatter within ties. One pass."""
        knots = self.knots
        squares = knots.source.reduce(
            partial(_penalized_squares, knots.scaling, self.lam), self.sides
        )
        # The filter finds no innovations until it has seen two knots, so it misses these.
        squares = squares + knots.first_scatter
        halvings = in_lanes(self._halvings)
        parts = np.stack([np.zeros_like(halvings), halvings], axis=1)
        parts = two_filter.likelihood(in_lanes(self._end), parts)
        _, log_det = two_filter.from_jobs(parts, len(self.lam), knots.source.n_curves)
        return np.stack([squares, log_det])


def sums_apart(knots: ChunkedKnots, lam: Floats) -> Totals:
    """As `Joined.sums`, if each chunk had a spline of its own. It is a fifth of the work."""
    return knots.source.reduce(partial(_sums, knots.scaling, lam))


class ChunkedSmoothingModel(ModelFromTotals, ChunkedModel):
    """The splines of chunks. Each result is solved for when it is asked, where the rows are."""

    def __init__(self, knots: ChunkedKnots, lam: Floats) -> None:
        self.sample, self.units, self.lam = knots.source, knots.units, lam
        self._knots = knots
        self._joined = Joined(knots, self.units.scaled(lam[None]))

    @classmethod
    def restore(cls, rows: Chunked, settings: State) -> Self:
        """The model with these settings on some chunks."""
        return cls(ChunkedKnots(rows), settings["lam"])

    def settings(self) -> State:
        return {"lam": self.lam, "solver": "two-filter"}

    @cached_property
    def sums(self) -> Totals:  # type: ignore[override]
        return Totals(*(part[0] for part in self._joined.sums()))

    def has_lone_row(self) -> bool:
        return self._knots.has_lone_row

    def fitted(self) -> PerRow:
        return self._by_row(_fitted)

    def leverage(self) -> PerRow:
        return self._by_row(_leverage)

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        return self.evaluate_lazily(x, deriv)  # which is at once, for points in memory

    def evaluate_lazily(self, x: PerRow, deriv: int) -> PerRow:
        # Each chunk answers from its first x up to the next one's. The last x of all belongs to
        # the chunk that holds the interval before it.
        starts = self.sample.ranges[1:, 0]
        breaks = np.r_[-np.inf, np.where(starts < self.sample.bounds[1], starts, np.inf), np.inf]
        piece = partial(_piece, self._knots.scaling, self.lam, deriv)
        return self.sample.piecewise(piece, self._joined.sides, breaks=breaks, points=x)

    def _by_row(self, task: Callable[..., Floats]) -> PerRow:
        task = partial(task, self._knots.scaling, self.lam)
        return self.sample.map(task, self._joined.sides, width=self.sample.n_curves)


def _condense(scaling: Scaling, q: Floats, chunk: Sample, entries: Floats) -> list[_Transfers]:
    knots, panel = scaling.open(chunk)
    before, after = entries
    forwards = transfer(knots, panel.y, q, before, 1)
    return [_Transfers(forwards, backwards=transfer(knots, panel.y, q, after, -1))]


def _sums(scaling: Scaling, lam: Floats, chunk: Sample, sides: Sides | None = None) -> Totals:
    return two_filter.solve(*scaling.open(chunk), lam, sides=sides)[0]


def _penalized_squares(scaling: Scaling, lam: Floats, chunk: Sample, sides: Sides) -> Floats:
    knots, panel = scaling.open(chunk)
    qs = two_filter.to_jobs(lam, panel.centre.size)
    _, parts = two_filter.filter_through(knots, panel.y, qs, sides.left)
    return two_filter.from_jobs(parts, len(lam), panel.centre.size)[0] + knots.scatter(panel)


def _fields(
    scaling: Scaling, lam: Floats, wanted: tuple[str, ...], chunk: Sample, sides: Sides
) -> tuple[Knots, list[Floats]]:
    knots, panel = scaling.open(chunk)
    _, found = two_filter.solve(knots, panel, solver_lam(knots, lam[None]), wanted, sides)
    return knots, [in_user_units(name, found[name], knots, panel) for name in wanted]


def _fitted(scaling: Scaling, lam: Floats, chunk: Sample, sides: Sides) -> Floats:
    knots, (value,) = _fields(scaling, lam, ("value",), chunk, sides)
    return knots.to_rows(value)


def _leverage(scaling: Scaling, lam: Floats, chunk: Sample, sides: Sides) -> Floats:
    knots, (per_weight,) = _fields(scaling, lam, ("variance",), chunk, sides)
    return knots.leverage(per_weight)


def _cubic(scaling: Scaling, lam: Floats, chunk: Sample, sides: Sides) -> Cubic:
    """The curve from this chunk's first knot to the next one's, added as a weightless row."""
    if sides.right.x > chunk.bounds[1]:
        w = chunk.w if chunk.w.size else np.full(chunk.x.size, scaling.units.weight)
        w = np.append(w, _NO_WEIGHT * scaling.units.weight)
        chunk = Sample(np.append(chunk.x, sides.right.x), np.vstack([chunk.y, scaling.centre]), w)
    knots, fields = _fields(scaling, lam, ("value", "slope", "curvature"), chunk, sides)
    return Cubic(knots.x, *map(np.ascontiguousarray, fields))


def _piece(
    scaling: Scaling, lam: Floats, deriv: int, chunk: Sample, sides: Sides
) -> Callable[[Floats], Floats]:
    return partial(_cubic(scaling, lam, chunk, sides).evaluate, deriv=deriv)
