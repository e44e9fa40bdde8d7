"""Rows that are elsewhere, sorted into slabs of x, and what stands in for them near some targets.

A slab that an edge or the centre of some window cuts is needed row by row. Across any other, all
that a window sums is a polynomial, so a few rows with the same moments will do. Those are kept for
runs of 1, 2, 4, … slabs, and so a wide window needs few.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample, sort_sample
from fastsmooth._data.source import Lazy, Slabs, Source
from fastsmooth._local.kernels import GAUSSIAN_CELL, Kernel
from fastsmooth._local.reduce.quadrature import same_moments
from fastsmooth._local.reduce.rows import typical_and_rounding
from fastsmooth._local.reduce.windows import needed_distance, widen
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.sorting import tie_starts

_MOST_WHOLE_SLABS = 8
"""Beyond the targets' own. If the edges cut more, they are condensed between the very edges."""
_ROOM = 1 + 1e-12
"""A factor on distances, against their rounding."""


class WindowRule(NamedTuple):
    """What settles the window at any centre."""

    kernel: Kernel
    degree: int
    bandwidth: float

    def widths(self, needed: Floats) -> tuple[Floats, Floats]:
        """The h and the half-width of windows with these `needed_distance`s."""
        h, reach = np.full((2, needed.size), self.bandwidth)
        widen(needed, *self.kernel, h, reach)
        return h, reach

    def windows(self, x: Floats, at: Floats) -> tuple[Floats, Floats, Floats]:
        """The centres and `widths` that increasing targets need, given the distinct x near them."""
        inside = at.clip(x[0], x[-1])
        above = np.searchsorted(x, inside)
        above = above[x[above] != inside]  # only a target in a gap may need its neighbours' fits
        centres = np.unique(np.concatenate((inside, x[above - 1], x[above])))
        return centres, *self.widths(needed_distance(x, centres, min(self.degree, x.size - 1)))


class SlabRows:
    """The distinct x of each slab, with their total weights and their means of y − `typical_y`.

    For `variances`, a last curve holds the weighted mean of the weights, and more moments are kept.
    """

    def __init__(
        self, slabs: Slabs, bounds: tuple[float, float], rule: WindowRule, variances: bool
    ) -> None:
        self._later, self._rule, self._edges = slabs.later, rule, slabs.edges[1:-1]
        # These lie no closer together than all the x do, so they err towards wider windows.
        self._known = np.union1d(slabs.drawn.x, bounds)
        self.typical_y = typical_and_rounding(slabs.drawn.y)[0]
        table = partial(_level_table, self.typical_y, variances)
        tables = slabs.tables(table, 2 + self.typical_y.size + variances)
        self._whole = [slabs.later(_level_means, table) for table in tables]
        kernel = rule.kernel.squared() if variances else rule.kernel
        self._count = kernel.moment_count(rule.degree)
        self._runs: dict[tuple[int, int], Lazy] = {}

    def around(self, start: float, stop: float, at: Lazy) -> list[Lazy]:
        """Rows, in order, that give what all do at some targets from `start` to `stop`."""
        x, rule, spare = self._known, self._rule, self._rule.degree + 2
        first, last = np.searchsorted(x, start, "right") - 1, np.searchsorted(x, stop)
        low, high = x.take([first, last], mode="clip")  # of the targets and their neighbours
        own = self._meeting(*x.take([first - spare, last + spare], mode="clip"))
        most = self._widest_reach(low, high)
        least = rule.bandwidth * rule.kernel.reach / _ROOM
        outer = self._meeting(low - most, high + most)
        # The slabs that lie wholly within every window, on either side of the targets' own.
        left = range(min(self._meeting(low, high - least).stop, own.start), own.start)
        right = range(own.stop, max(self._meeting(low + least, high).start, own.stop))

        nearest = self._whole[own.start : own.stop]
        before, after = self._whole[outer.start : left.start], self._whole[right.stop : outer.stop]
        if len(before) + len(after) > _MOST_WHOLE_SLABS:
            cuts = self._later(partial(_far_cuts, rule), at, *nearest)
            before = [self._later(same_moments, slab, cuts, self._count) for slab in before]
            after = [self._later(same_moments, slab, cuts, self._count) for slab in after]
        return [*before, *self._covering(left), *nearest, *self._covering(right), *after]

    def _meeting(self, low: float, high: float) -> range:
        """The slabs from the one of `low` to the one of `high`, however those are rounded."""
        ends = np.nextafter([low, high], [-np.inf, np.inf])
        first, last = np.searchsorted(self._edges, ends, "right").tolist()
        return range(first, last + 1)

    def _widest_reach(self, low: float, high: float) -> float:
        if self._known.size <= self._rule.degree:
            return np.inf
        at_ends = needed_distance(self._known, np.array([low, high]), self._rule.degree)
        most = (at_ends.sum() + (high - low)) / 2  # it changes no faster than the centre does
        return self._rule.widths(np.array([most * _ROOM]))[1].item() * _ROOM

    def _covering(self, slabs: range) -> Iterator[Lazy]:
        """The condensed runs that make up some slabs. Each starts at a multiple of its length."""
        start = slabs.start
        while start < slabs.stop:
            length = 1
            while not start % (2 * length) and start + 2 * length <= slabs.stop:
                length *= 2
            yield self._run(start, length)
            start += length

    def _run(self, start: int, length: int) -> Lazy:
        if (start, length) not in self._runs:
            parts = [self._whole[start]]
            if half := length // 2:
                parts = [self._run(start, half), self._run(start + half, half)]
            condense = partial(_condense, self._rule, self._count)
            self._runs[start, length] = self._later(condense, *parts)
        return self._runs[start, length]


def rows_near(rows: Source, rule: WindowRule, at: Floats, x: Floats, typical_y: Floats) -> Sample:
    """As `SlabRows.around`, in one pass, for targets in memory and the distinct x nearest them."""
    centres, h, reach = rule.windows(x, at)
    cuts = np.r_[_window_cuts(rule.kernel, centres, h, reach), centres, x, np.nextafter(x, np.inf)]
    lows = np.sort(np.r_[np.nextafter(centres - _ROOM * reach, -np.inf), x])
    highs = np.sort(np.r_[np.nextafter(centres + _ROOM * reach, np.inf), x])
    condense = partial(_between, np.unique(cuts), rule.kernel.moment_count(rule.degree))
    return rows.reduce(partial(_own_rows_near, condense, lows, highs, typical_y), join=condense)


def _own_rows_near(
    condense: Callable[[Sample], Sample],
    lows: Floats,
    highs: Floats,
    typical: Floats,
    chunk: Sample,
) -> Sample:
    near = chunk.within(lows, highs)
    w = near.w if near.w.size else np.ones(near.n_rows)
    return condense(Sample(near.x, near.y - typical, w))


def _between(cuts: Floats, count: int, first: Sample, *others: Sample) -> Sample:
    """Condense one chunk's rows, or join two that are condensed."""
    rows = first.followed_by(*others)
    if not rows.n_rows:
        return rows
    table = _level_table(np.zeros(rows.n_curves), False, rows)
    return same_moments(_level_means(table), cuts, count)


def _level_table(typical_y: Floats, variances: bool, chunk: Sample) -> Floats:
    """The distinct x, Σ w, Σ w·(y − typical y), and for variances Σ w²."""
    rows = sort_sample(chunk).sample
    w = rows.w if rows.w.size else np.ones(rows.n_rows)
    squares = [w * w] if variances else []
    return _pooled(np.column_stack((rows.x, w, w[:, None] * (rows.y - typical_y), *squares)))


def _pooled(table: Floats) -> Floats:
    x = table[:, 0].copy()
    if not x.size or (starts := tie_starts(x)) is None:
        return table
    return np.column_stack((x[starts[:-1]], np.add.reduceat(table[:, 1:], starts[:-1])))


def _level_means(table: Floats) -> Sample:
    table = _pooled(table)
    return Sample(table[:, 0].copy(), table[:, 2:] / table[:, 1:2], table[:, 1].copy())


def _condense(rule: WindowRule, count: int, first: Sample, *others: Sample) -> Sample:
    """Slabs that lie within every window that meets them. A Gaussian needs narrow cells of them."""
    rows, cuts = first.followed_by(*others), np.empty(0)
    if rule.kernel.is_gaussian and rows.n_rows:
        cuts = np.arange(rows.x[0], rows.x[-1], GAUSSIAN_CELL * rule.bandwidth)
    return same_moments(rows, cuts, count)


def _far_cuts(rule: WindowRule, at: Floats, *nearest: Sample) -> Floats:
    """Beyond the nearest slabs, each window's kernel is one polynomial between any two of these."""
    x = np.concatenate([slab.x for slab in nearest])
    centres, h, reach = rule.windows(x, at)
    far = (centres - reach <= x[0]) | (centres + reach >= x[-1])
    return _window_cuts(rule.kernel, centres[far], h[far], reach[far])


def _window_cuts(kernel: Kernel, centres: Floats, h: Floats, reach: Floats) -> Floats:
    """With the centres, these cut each window's kernel into polynomials."""
    if kernel.is_gaussian:
        # Cells are a power of two wide, so that neighbouring windows share them.
        steps = np.exp2(np.floor(np.log2(GAUSSIAN_CELL * h)))
        count = int((reach / steps).max(initial=0)) + 2
        middles, steps = np.unique([np.rint(centres / steps), steps], axis=1)
        return np.unique((middles + np.arange(-count, count + 1)[:, None]) * steps)
    rounding = 2 * np.spacing(np.abs(centres) + reach)  # rows on an edge stay apart
    return np.concatenate([centres + a * reach + b * rounding for a in (-1, 1) for b in (-1, 1)])
