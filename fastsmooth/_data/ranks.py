"""Order statistics of values in memory, without sorting them all."""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, IntsOut, Out, inline, loop
from fastsmooth._runtime.threads import run

_ROWS_IN_A_PART = 1 << 18
_MOST_PARTS = 32
_BINS = 1 << 14
_SAMPLED = 1024


def order_statistics(x: Floats, ranks: Ints) -> Floats:
    """``np.sort(x)[ranks]``: count the rows in equal bins, then sort only the bins that matter."""
    if x.size < 8 * _BINS or ranks.size > _BINS // 2:
        return np.sort(x)[ranks]
    # Far outliers would crowd all other rows into one bin.
    low, high = np.sort(x[:: x.size // _SAMPLED])[[4, -5]].tolist()
    density = min(_BINS / (high - low), 1e300) if high > low else 0.0
    parts = np.array_split(x, min(-(-x.size // _ROWS_IN_A_PART), _MOST_PARTS))
    counts = np.zeros((len(parts), _BINS), np.int64)
    run(lambda k: _count(parts[k], low, density, counts[k]), range(len(parts)))
    total = counts.sum(axis=0)
    bins = np.searchsorted(np.cumsum(total), ranks, side="right")
    wanted = np.zeros(_BINS, np.int64)
    wanted[bins] = 1
    starts = np.cumsum([0, *counts @ wanted])
    kept = np.empty(starts[-1])
    run(
        lambda k: _collect(parts[k], low, density, wanted, kept[starts[k] : starts[k + 1]]),
        range(len(parts)),
    )
    kept.sort()
    return kept[ranks - np.cumsum(total * (1 - wanted))[bins]]


@inline
def _bin(x: float, low: float, density: float) -> np.uint64:
    return np.uint64(min(max((x - low) * density, 0.0), _BINS - 1.0))


@loop
def _count(x: In, low: float, density: float, counts: IntsOut) -> None:
    for i in range(x.size):
        counts[_bin(x[i], low, density)] += 1


@loop
def _collect(x: In, low: float, density: float, wanted: IntsIn, kept: Out) -> None:
    count = 0
    for i in range(x.size):
        if count == kept.size:
            break
        kept[np.uint64(count)] = x[i]  # overwritten unless wanted, which spares a branch
        count += wanted[_bin(x[i], low, density)]
