"""The exact smoothing spline on chunks that are in order.

A first pass condenses each chunk to two small matrices. From them the client finds what the rest of
the data says at each chunk's ends, and with that every chunk can solve for its own rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked, PerRow
from fastsmooth._pickle import State
from fastsmooth._results.model import ChunkedModel, SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._smoothing import two_filter
from fastsmooth._smoothing.cubic import Cubic
from fastsmooth._smoothing.filters import WIDTH
from fastsmooth._smoothing.joining import Transfer, chain, in_lanes, transfer
from fastsmooth._smoothing.knots import Knots, Panel, Units, padded
from fastsmooth._smoothing.model import ModelFromSums, in_user_units, solver_lam
from fastsmooth._smoothing.problem import LamProblem, knot_scales, y_size
from fastsmooth._smoothing.solution import Sums
from fastsmooth._smoothing.two_filter import Side

Sides = tuple[Side, Side]

_SCALES_KEPT = 2048
_NO_WEIGHT = 1e-150
"""Too little to move the curve. Pooling ties would divide by a weight of exactly 0."""


class _Frame(NamedTuple):
    """The units and the centre of y, which all chunks must agree on."""

    units: Units
    centre: Floats

    def open(self, chunk: Sample) -> tuple[Knots, Panel]:
        knots = Knots(chunk, self.units)
        return knots, knots.make_panel(np.arange(self.centre.size), self.centre)


class _Survey(NamedTuple):
    """A chunk's knots in brief. The last three describe its first knot."""

    n_knots: int
    has_lone_row: bool
    scales: Floats
    y_size: Floats
    weight: float
    centre: Floats
    offset: Floats


def _survey(units: Units, split_ties: Floats, n: int, chunk: Sample) -> list[_Survey]:
    knots = Knots(chunk, units)
    scales = knot_scales(knots)
    kept = min(scales.size, 2 + _SCALES_KEPT * chunk.x.size // n)
    scales = scales[np.linspace(0, scales.size - 1, kept).astype(int)]
    lone = not np.isin(knots.lone_rows[:3], split_ties).all()  # only its two ends can be split
    (rows,) = np.nonzero(chunk.x == knots.x[0])
    w = chunk.w[rows] / units.weight if chunk.w.size else np.ones(rows.size)
    centre = chunk.y[rows[w.argmax()]].copy()
    offset = np.average(chunk.y[rows] - centre, axis=0, weights=w)
    return [_Survey(knots.x.size, lone, scales, y_size(chunk), w.sum(), centre, offset)]


def _scatter_between(pieces: list[_Survey]) -> Floats:
    """Σ w·deviation² of the means of one knot's pieces."""
    w = np.array([piece.weight for piece in pieces])
    means = np.array([(piece.centre - pieces[0].centre) + piece.offset for piece in pieces])
    return w @ (means - np.average(means, axis=0, weights=w)) ** 2


def _condense(frame: _Frame, q: Floats, chunk: Sample, entries: Floats) -> list[list[Transfer]]:
    knots, panel = frame.open(chunk)
    before, after = entries
    return [[transfer(knots, panel.y, q, before, 1), transfer(knots, panel.y, q, after, -1)]]


def _sums(frame: _Frame, lam: Floats, chunk: Sample, sides: Sides) -> Sums:
    return two_filter.solve(*frame.open(chunk), lam, sides=sides)[0]


def _penalized_squares(frame: _Frame, lam: Floats, chunk: Sample, sides: Sides) -> Floats:
    knots, panel = frame.open(chunk)
    qs = two_filter.to_jobs(lam, panel.centre.size)
    _, parts = two_filter.filter_through(knots, panel.y, qs, sides[0])
    return two_filter.from_jobs(parts, len(lam), panel.centre.size)[0] + knots.scatter(panel)


def _fields(
    frame: _Frame, lam: Floats, wanted: tuple[str, ...], chunk: Sample, sides: Sides
) -> tuple[Knots, list[Floats]]:
    knots, panel = frame.open(chunk)
    _, found = two_filter.solve(knots, panel, solver_lam(knots, lam[None]), wanted, sides)
    return knots, [in_user_units(name, found[name], knots, panel) for name in wanted]


def _fitted(frame: _Frame, lam: Floats, chunk: Sample, sides: Sides) -> Floats:
    knots, (value,) = _fields(frame, lam, ("value",), chunk, sides)
    return knots.to_rows(value)


def _leverage(frame: _Frame, lam: Floats, chunk: Sample, sides: Sides) -> Floats:
    knots, (per_weight,) = _fields(frame, lam, ("variance",), chunk, sides)
    return knots.leverage(per_weight)


def _cubic(frame: _Frame, lam: Floats, chunk: Sample, sides: Sides) -> Cubic:
    """The curve from this chunk's first knot to the next one's, added as a weightless row."""
    if sides[1].x > chunk.bounds[1]:
        w = chunk.w if chunk.w.size else np.full(chunk.x.size, frame.units.weight)
        w = np.append(w, _NO_WEIGHT * frame.units.weight)
        chunk = Sample(np.append(chunk.x, sides[1].x), np.vstack([chunk.y, frame.centre]), w)
    knots, fields = _fields(frame, lam, ("value", "slope", "curvature"), chunk, sides)
    return Cubic(knots.x, *map(np.ascontiguousarray, fields))


def _piece(
    frame: _Frame, lam: Floats, deriv: int, chunk: Sample, sides: Sides
) -> Callable[[Floats], Floats]:
    return partial(_cubic(frame, lam, chunk, sides).evaluate, deriv=deriv)


class ChunkedProblem(LamProblem):
    def __init__(self, sample: Chunked, criterion: str, by_df: bool) -> None:
        self.sample = sample
        self.criterion, self.by_df, self.n_rows = criterion, by_df, sample.n_rows
        firsts, lasts = sample.ranges.T
        gaps = firsts[1:] - lasts[:-1]
        if (gaps < 0).any():
            raise ValueError(
                "x must be in increasing order across chunks, but two neighbouring chunks overlap; "
                'sort first, as with ddf.sort_values("x"), or use penalized_spline, which takes '
                "any order"
            )
        self.units = Units.of(sample, lasts[-1] - firsts[0])
        self.entries = np.column_stack([np.r_[firsts[0], lasts[:-1]], np.r_[firsts[1:], lasts[-1]]])
        surveys = sample.reduce(partial(_survey, self.units, firsts[1:][gaps == 0], self.n_rows))
        counts, lone, scales, sizes, _, centres, _ = zip(*surveys, strict=True)
        self.n_knots = sum(counts) - int(np.count_nonzero(gaps == 0))
        self.has_lone_row = any(lone)
        self._scales = np.sort(np.concatenate([*scales, (gaps[gaps > 0] / self.units.length) ** 3]))
        self._y_size = np.max(sizes, axis=0)
        self.frame = _Frame(self.units, np.median(centres, axis=0))
        # The filter finds no innovations until it has seen two knots, so it misses these.
        self._first_scatter = _scatter_between(surveys[: np.count_nonzero(firsts == firsts[0])])
        self._latest: tuple[Floats, list[Sides], Floats] | None = None

    def join(self, lam: Floats) -> tuple[list[Sides], Floats]:
        """What each chunk needs to know of the others, and REML's log determinant. One pass."""
        if self._latest is None or self._latest[0] is not lam:
            m = self.frame.centre.size
            q = two_filter.to_jobs(lam, m).ravel()[: len(lam) * padded(m)]
            both = self.sample.reduce(partial(_condense, self.frame, q), list(self.entries))
            flat = two_filter.flat_start(q.size, slope_prior=self.n_knots == 1)[:, ::WIDTH]
            lefts, halvings = chain(flat, (pair[0] for pair in both))
            rights, _ = chain(flat, (pair[1] for pair in reversed(both)))
            sides = [
                (Side(in_lanes(left), before), Side(in_lanes(right), after))
                for left, right, (before, after) in zip(
                    lefts[:-1], rights[-2::-1], self.entries, strict=True
                )
            ]
            parts = np.stack([in_lanes(halvings)] * 2, axis=1)
            with np.errstate(divide="ignore"):  # under two knots, where REML is not used
                parts = two_filter.likelihood(in_lanes(lefts[-1]), parts)
            self._latest = lam, sides, two_filter.from_jobs(parts, len(lam), m)[1]
        return self._latest[1:]

    def sums(self, lam: Floats) -> Sums:
        return self.sample.reduce(partial(_sums, self.frame, lam), self.join(lam)[0])

    def likelihood(self, lam: Floats) -> Floats:
        sides, log_det = self.join(lam)
        squares = self.sample.reduce(partial(_penalized_squares, self.frame, lam), sides)
        return np.stack([squares + self._first_scatter, log_det])

    def knot_scales(self) -> Floats:
        return self._scales

    def y_size(self) -> Floats:
        return self._y_size

    def solve(self, values: Floats) -> Iterator[tuple[Ints, SourceModel]]:
        yield np.arange(self.frame.centre.size), _ChunkedSpline(self, values)


class _ChunkedSpline(ModelFromSums, ChunkedModel):
    def __init__(self, problem: ChunkedProblem, lam: Floats) -> None:
        self.sample, self.units, self.lam = problem.sample, problem.units, lam
        self._frame, self._lone = problem.frame, problem.has_lone_row
        self._lam = self.units.scaled(lam[None])
        self._sides, _ = problem.join(self._lam)
        # Each chunk answers from its first x up to the next one's. The last x of all belongs to
        # the chunk that holds the interval before it.
        starts = self.sample.ranges[1:, 0]
        starts = np.where(starts < self.sample.bounds[1], starts, np.inf)
        self._breaks = np.r_[-np.inf, starts, np.inf]

    def settings(self) -> State:
        return {"lam": self.lam, "solver": "two-filter"}

    @cached_property
    def sums(self) -> Sums:  # type: ignore[override]
        sums = self.sample.reduce(partial(_sums, self._frame, self._lam), self._sides)
        return Sums(*(part[0] for part in sums))

    def has_lone_row(self) -> bool:
        return self._lone

    def fitted(self) -> PerRow:
        return self.sample.map(
            partial(_fitted, self._frame, self.lam), self._sides, width=self.sample.n_curves
        )

    def leverage(self) -> PerRow:
        return self.sample.map(
            partial(_leverage, self._frame, self.lam), self._sides, width=self.sample.n_curves
        )

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        return self.evaluate_lazily(x, deriv)

    def evaluate_lazily(self, x: PerRow, deriv: int) -> PerRow:
        piece = partial(_piece, self._frame, self.lam, deriv)
        return self.sample.piecewise(piece, self._sides, breaks=self._breaks, points=x)
