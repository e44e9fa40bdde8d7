"""The knots of chunks that are in order: what one pass learns of them, without holding them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Chunked
from fastsmooth._runtime.compile import Floats
from fastsmooth._smoothing.reduce.knots import Knots, Panel, Units, knot_scales, y_size

_SCALES_KEPT = 2048


class Scaling(NamedTuple):
    """The units and the centre of y, which all chunks must agree on."""

    units: Units
    centre: Floats

    def open(self, chunk: Sample) -> tuple[Knots, Panel]:
        """A chunk as the solvers take it."""
        knots = Knots(chunk, self.units)
        return knots, knots.make_panel(np.arange(self.centre.size), self.centre)


class _FirstKnot(NamedTuple):
    """A chunk's rows at its least x. Their mean is ``centre + offset``, kept apart for accuracy."""

    weight: float
    centre: Floats
    offset: Floats


class _KnotsInBrief(NamedTuple):
    n_knots: int
    has_lone_row: bool
    widest_gap: float
    scales: Floats
    y_size: Floats
    first: _FirstKnot


class ChunkedKnots:
    """What `Knots` knows of a sample, as far as the search needs it. Ties may cross chunks.

    `entries` has a row for each chunk: the nearest x before and after it, or else its own end.
    """

    def __init__(self, source: Chunked) -> None:
        firsts, lasts = source.ranges.T
        gaps = firsts[1:] - lasts[:-1]
        if (gaps < 0).any():
            raise ValueError(
                "x must be in increasing order across chunks, but two neighbouring chunks overlap; "
                'sort first, as with ddf.sort_values("x"), or use penalized_spline, which takes '
                "any order"
            )
        self.source = source
        self.units = Units.of(source, lasts[-1] - firsts[0])
        self.entries = np.column_stack([np.r_[firsts[0], lasts[:-1]], np.r_[firsts[1:], lasts[-1]]])

        split_ties = firsts[1:][gaps == 0]
        chunks = source.reduce(partial(_in_brief, self.units, split_ties, source.n_rows))
        self.count = sum(chunk.n_knots for chunk in chunks) - split_ties.size
        self.has_lone_row = any(chunk.has_lone_row for chunk in chunks)
        self.widest_gap = np.r_[gaps, [chunk.widest_gap for chunk in chunks]].max()
        between = (gaps[gaps > 0] / self.units.length) ** 3
        self.scales = np.sort(np.concatenate([*(chunk.scales for chunk in chunks), between]))
        self.y_size = np.max([chunk.y_size for chunk in chunks], axis=0)
        self.scaling = Scaling(self.units, np.median([c.first.centre for c in chunks], axis=0))
        sharing_first = chunks[: np.count_nonzero(firsts == firsts[0])]
        self.first_scatter = _scatter_between([chunk.first for chunk in sharing_first])
        """Σ w·deviation² between the chunks that share the first knot of all."""


def _in_brief(units: Units, split_ties: Floats, n: int, chunk: Sample) -> list[_KnotsInBrief]:
    knots = Knots(chunk, units)
    scales = knot_scales(knots)
    kept = min(scales.size, 2 + _SCALES_KEPT * chunk.n_rows // n)
    scales = scales[np.linspace(0, scales.size - 1, kept).astype(int)]
    lone = not np.isin(knots.lone_rows[:3], split_ties).all()  # only its two ends can be split
    (rows,) = np.nonzero(chunk.x == knots.x[0])
    w = chunk.w[rows] / units.weight if chunk.w.size else np.ones(rows.size)
    centre = chunk.y[rows[w.argmax()]].copy()
    first = _FirstKnot(w.sum(), centre, np.average(chunk.y[rows] - centre, axis=0, weights=w))
    widest_gap = np.diff(knots.x).max(initial=0)
    return [_KnotsInBrief(knots.x.size, lone, widest_gap, scales, y_size(chunk), first)]


def _scatter_between(pieces: list[_FirstKnot]) -> Floats:
    w = np.array([piece.weight for piece in pieces])
    means = np.array([(piece.centre - pieces[0].centre) + piece.offset for piece in pieces])
    return w @ (means - np.average(means, axis=0, weights=w)) ** 2
