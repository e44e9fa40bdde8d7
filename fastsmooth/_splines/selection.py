"""Order statistics without sorting a copy of all x.

One pass counts the rows in equal bins. A second collects the bins that hold a wanted rank, and only
those are sorted.
"""

import numpy as np

from fastsmooth._core.compile import Floats, In, Ints, IntsIn, Out, inline, loop
from fastsmooth._core.threads import run

_BINS = 1 << 14
_SAMPLED = 1024
_ROWS_IN_A_PART = 1 << 18


def order_statistics(x: Floats, ranks: Ints) -> Floats:
    """``np.sort(x)[ranks]``."""
    if x.size < 4 * _BINS or ranks.size > _BINS // 4:
        return np.sort(x)[ranks]
    # Far outliers would crowd all other rows into one bin.
    low, high = np.sort(x[:: x.size // _SAMPLED])[[4, -5]].tolist()
    density = min(_BINS / (high - low), 1e300) if high > low else 0.0
    parts = np.array_split(x, min(-(-x.size // _ROWS_IN_A_PART), 64))
    counts = run(lambda part: _count(part, low, density), parts)
    total = sum(counts[1:], counts[0])
    bins = np.searchsorted(np.cumsum(total), ranks, side="right")
    wanted = np.zeros(_BINS, np.int64)
    wanted[bins] = 1
    starts = np.cumsum([0, *(count @ wanted for count in counts)])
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
def _count(x: In, low: float, density: float) -> Ints:
    counts = np.zeros(_BINS, np.int64)
    for i in range(x.size):
        counts[_bin(x[i], low, density)] += 1
    return counts


@loop
def _collect(x: In, low: float, density: float, wanted: IntsIn, kept: Out) -> None:
    count = 0
    for i in range(x.size):
        if count == kept.size:
            break
        kept[np.uint64(count)] = x[i]  # overwritten unless wanted, which spares a branch
        count += wanted[_bin(x[i], low, density)]
