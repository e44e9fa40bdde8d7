"""Order statistics of x by counting, which needs neither the rows in memory nor any order.

A pass counts the rows in some bins, and notes each bin's smallest and largest x. Every bin that
holds a wanted rank is then split again, until the rank is pinned down.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints

_BINS = 1 << 14
_FEWEST_BINS_IN_A_SPLIT = 32
_RANK_TOLERANCE = 1e-7
_MAGNITUDE = np.int64(2**63 - 1)


class _Bins(NamedTuple):
    """The number of rows in each bin, and their smallest and largest x."""

    counts: Ints
    lows: Floats
    highs: Floats


def counted_order_statistics(source: Source, ranks: Ints) -> Floats:
    """``np.sort(x)[ranks]``, usually in two or three passes.

    Exact below 3e7 rows. Beyond that, a rank may be off by a share of 1e-7 of the rows.
    """
    n, wanted = source.n_rows, ranks.ravel()
    # Each rank lies in a bin of `count` rows from `low` to `high`, with `first` rows before it.
    low, high = (np.full(wanted.size, end) for end in source.bounds)
    first, count = np.zeros(wanted.size, np.int64), np.full(wanted.size, n)
    while True:
        inside = (first < wanted) & (wanted < first + count - 1)
        (open_,) = np.nonzero(inside & (low < high) & (count > _RANK_TOLERANCE * n))
        if not open_.size:
            share = (wanted - first) / np.maximum(count - 1, 1)
            return np.where(share < 1, low + (high - low) * share, high).reshape(ranks.shape)
        lows, highs = np.unique([low[open_], high[open_]], axis=1)
        edges = _split(lows, highs, int(count[open_].max()))
        bins = source.reduce(partial(_count, edges), join=_merge)
        stops = np.cumsum(bins.counts)
        k = np.searchsorted(stops, wanted[open_], side="right")
        low[open_], high[open_], count[open_] = bins.lows[k], bins.highs[k], bins.counts[k]
        first[open_] = stops[k] - bins.counts[k]


def _reorder(bits: Ints) -> Ints:
    """Between a float's bits and an integer that sorts as the float does, either way."""
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def _split(lows: Floats, highs: Floats, rows: int) -> Floats:
    """Edges that cut up each range, and set its ends apart.

    Most are evenly spaced. The rest are even in the floats' bit patterns, which takes heavy tails
    apart, and any data within a few dozen passes.
    """
    pieces = max(min(_BINS // lows.size, 4 * rows), _FEWEST_BINS_IN_A_SPLIT)
    share = np.linspace(0, 1, pieces - pieces // 4)[:, None]
    start, stop = (_reorder(np.ascontiguousarray(end).view(np.int64)) for end in (lows, highs))
    steps = pieces // 4
    keys = start + (stop // steps - start // steps) * np.arange(steps)[:, None]
    by_bits = _reorder(np.clip(keys, start, stop)).view(np.float64)
    ends = np.nextafter([lows, highs], np.inf)
    return np.unique(np.vstack([lows * (1 - share) + highs * share, by_bits, ends]))


def _count(edges: Floats, chunk: Sample) -> _Bins:
    x = np.sort(chunk.x)
    cuts = np.r_[0, np.searchsorted(x, edges), x.size]
    counts = np.diff(cuts)
    lows, highs = x.take(cuts[:-1], mode="clip"), x[cuts[1:] - 1]
    return _Bins(counts, np.where(counts, lows, np.inf), np.where(counts, highs, -np.inf))


def _merge(a: _Bins, b: _Bins) -> _Bins:
    return _Bins(a.counts + b.counts, np.minimum(a.lows, b.lows), np.maximum(a.highs, b.highs))
