"""Where the search for a bandwidth or a span starts. Each array has an entry for each design."""

from typing import Any

import numpy as np

from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.reduce.windows import WIDEST
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats

MANY_ROWS = 30_000
_FEW_ROWS = 3000


def fewest_levels(degree: int, spare_rows: int, n: Any, levels: Any) -> Any:
    """How many levels the narrowest windows of a scan hold."""
    return np.minimum(np.maximum(degree + 1 + spare_rows * levels // n, 2), levels)


def span_scan(degree: int, spare_rows: int, n: Any, automatic: bool) -> Floats:
    """A column of spans for each design."""
    return _geometric(np.minimum((degree + 1 + spare_rows) / n, 1), 1.0, n, automatic)


def bandwidth_scan(
    settings: State, usual: Any, length: Any, gap: Any, n: Any, levels: Any, automatic: bool
) -> Floats:
    """From the `usual` distance of the `fewest_levels` to the range of x, given its widest gap."""
    low = 1.00001 * usual
    if KERNELS[settings["kernel"]].is_gaussian or settings["degree"] == 0:
        low = low / 3
    high = np.where(levels > 1, length, 1)
    low = np.where(levels > 1, np.maximum(np.minimum(low, high), 1e-100 * high), 1)
    # On a few levels, the next ones gain their weight just beyond their distance.
    beyond = np.where(levels <= n // 12, low, np.nan) * np.array([[1.001], [1.01], [1.05]])
    values = np.vstack((_geometric(low, high, n, automatic), beyond, WIDEST * high))
    if automatic:
        # A window that just reaches a far x would serve that one row at all the others' cost.
        has_far_x = (levels > 10) & (gap > high / 2)
        values[has_far_x & (values > np.maximum(gap, values[0]))] = np.nan
    values.sort(axis=0)
    return values[~np.isnan(values).all(axis=1)]


def _geometric(low: Any, high: Any, n: Any, automatic: bool) -> Floats:
    # Few rows give leave-one-out many shallow dips, and cost little to scan finely.
    most = np.max(n)
    per_octave = 6 if most <= _FEW_ROWS and not automatic else 2 if most <= MANY_ROWS else 0.6
    # Tight clumps would stretch the scan over octaves in which nothing changes.
    steps = np.ceil(np.minimum(np.log2(high / low), np.log2(n) + 8) * per_octave)
    each = np.arange(steps.max() + 1)[:, None]
    shares = np.where(each <= steps, each / np.maximum(steps, 1), np.nan)
    # Steps grow slightly: between equal ones, rounding would decide which the search splits.
    return high * (low / high) ** (1 - shares * (0.98 + 0.02 * shares)) + 0 * shares
