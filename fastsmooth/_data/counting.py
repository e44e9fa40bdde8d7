"""Order statistics of x by counting, which needs neither the rows in memory nor any order.

A pass counts the rows in some bins, and notes each bin's smallest and largest x. The bins that hold
a wanted rank are split again until they have few rows in all, and a last pass fetches those.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, Out, loop

_BINS = 1 << 15
_FEWEST_BINS_IN_A_SPLIT = 12
_FEW_TO_FETCH = 1 << 16
_MOST_FETCHED = 1 << 22
_SHARE_FETCHED = 1 / 8
_FETCHED_FOR_A_RANK = 256
"""So many x from all the chunks are about what each of a few would send in another split."""
_BUCKETS = 1 << 15
_MAGNITUDE = np.int64(2**63 - 1)


class _Bins(NamedTuple):
    """The number of rows in each bin, and their smallest and largest x."""

    counts: Ints
    lows: Floats
    highs: Floats


class _Brackets(NamedTuple):
    """Increasing bins with some rows: as `_Bins`, and the number of rows below each."""

    counts: Ints
    lows: Floats
    highs: Floats
    below: Ints

    def take(self, which: Ints) -> "_Brackets":
        return _Brackets(self.counts[which], self.lows[which], self.highs[which], self.below[which])


class Census:
    """Finds order statistics of one set of x. It keeps its first count, which serves any ranks."""

    def __init__(self) -> None:
        self._first: _Brackets | None = None

    def order_statistics(self, source: Source, ranks: Ints) -> Floats:
        """``np.sort(x)[ranks]``, usually in two passes the first time and one after that."""
        n, wanted, found = source.n_rows, ranks.ravel(), np.empty(ranks.size)
        most = max(_FEW_TO_FETCH, _SHARE_FETCHED * n, _FETCHED_FOR_A_RANK * ranks.size)
        most = min(most, _MOST_FETCHED)
        bins = self._first or _Brackets(*map(np.atleast_1d, (n, *source.bounds, 0)))
        waiting = np.arange(wanted.size)
        while True:
            places = np.searchsorted(bins.below, wanted[waiting], "right") - 1
            own = bins.take(places)
            within = wanted[waiting] - own.below
            found[waiting] = np.where(within > 0, own.highs, own.lows)
            is_open = (within > 0) & (within < own.counts - 1) & (own.lows < own.highs)
            waiting, within = waiting[is_open], within[is_open]
            needed, places = np.unique(places[is_open], return_inverse=True)
            bins = bins.take(needed)
            if bins.counts.sum() <= most:
                break
            bins = _split(source, bins)
            self._first = self._first or bins
        if waiting.size:
            x = np.sort(np.concatenate(source.reduce(partial(_fetch, bins.lows, bins.highs))))
            found[waiting] = x[np.searchsorted(x, bins.lows[places]) + within]
        return found.reshape(ranks.shape)


def _split(source: Source, bins: _Brackets) -> _Brackets:
    """The same rows in finer bins. One pass."""
    edges = _edges(bins.lows, bins.highs, int(bins.counts.max()))
    finer = source.reduce(partial(_count, bins.lows, bins.highs, edges), join=_merge)
    filled = finer.counts > 0
    counts, lows, highs = finer.counts[filled], finer.lows[filled], finer.highs[filled]
    skipped = bins.below - (bins.counts.cumsum() - bins.counts)
    parents = np.searchsorted(bins.lows, lows, "right") - 1
    return _Brackets(counts, lows, highs, counts.cumsum() - counts + skipped[parents])


def _reorder(bits: Ints) -> Ints:
    """Between a float's bits and an integer that sorts as the float does, either way."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _edges(lows: Floats, highs: Floats, rows: int) -> Floats:
    """Edges that cut up each range, and set its ends apart.

    Most are evenly spaced. The rest are even in the floats' bit patterns, which takes heavy tails
    apart, and any data within some tens of passes.
    """
    pieces = max(min(_BINS // lows.size, 4 * rows), _FEWEST_BINS_IN_A_SPLIT)
    share = np.linspace(0, 1, pieces - pieces // 4)[:, None]
    start, stop = (_reorder(np.ascontiguousarray(end).view(np.int64)) for end in (lows, highs))
    steps = pieces // 4
    keys = start + (stop // steps - start // steps) * np.arange(steps)[:, None]
    by_bits = _reorder(np.clip(keys, start, stop)).view(np.float64)
    ends = np.nextafter([lows, highs], np.inf)
    return np.unique(np.vstack([lows * (1 - share) + highs * share, by_bits, ends]))


def _count(lows: Floats, highs: Floats, edges: Floats, chunk: Sample) -> _Bins:
    """Of the rows within the ranges."""
    x = _sorted_within(lows, highs, chunk.x)
    cuts = np.r_[0, np.searchsorted(x, edges), x.size]
    counts, x = np.diff(cuts), x if x.size else lows
    firsts, lasts = x.take(cuts[:-1], mode="clip"), x[cuts[1:] - 1]
    return _Bins(counts, np.where(counts, firsts, np.inf), np.where(counts, lasts, -np.inf))


def _merge(a: _Bins, b: _Bins) -> _Bins:
    return _Bins(a.counts + b.counts, np.minimum(a.lows, b.lows), np.maximum(a.highs, b.highs))


def _fetch(lows: Floats, highs: Floats, chunk: Sample) -> list[Floats]:
    return [_sorted_within(lows, highs, chunk.x)]


def _sorted_within(lows: Floats, highs: Floats, x: Floats) -> Floats:
    """In order, the x within some separate, increasing ranges."""
    x = np.sort(_sifted(lows, highs, x) if lows.size > 1 else x)
    starts, stops = np.searchsorted(x, lows), np.searchsorted(x, highs, "right")
    sizes = stops - starts
    if sizes.sum() == x.size:
        return x
    return x[np.arange(sizes.sum()) + (stops - sizes.cumsum()).repeat(sizes)]


def _sifted(lows: Floats, highs: Floats, x: Floats) -> Floats:
    """The x in those of some equal buckets that a range meets, which spares sorting the others."""
    low, density = lows[0], _BUCKETS / max(highs[-1] - lows[0], 1e-200)
    firsts, lasts = (1 + ((end - low) * density).astype(int) for end in (lows, highs))
    size = _BUCKETS + 3  # with one for the last x, and one beyond each end
    is_met = (np.bincount(firsts, minlength=size) - np.bincount(lasts + 1, minlength=size)).cumsum()
    kept = np.empty(x.size)
    return kept[: _sift(x, low, density, is_met.clip(0, 1), kept)]


@loop
def _sift(x: In, low: float, density: float, is_met: IntsIn, kept: Out) -> int:
    count, last = 0, is_met.size - 2.0
    for i in range(x.size):
        bucket = 1 + np.int64(min(max((x[i] - low) * density, -1.0), last))
        kept[np.uint64(count)] = x[i]  # overwritten unless wanted, which spares a branch
        count += is_met[np.uint64(bucket)]
    return count
