"""Drawing in far outliers before a robust fit starts.

Least squares would bend towards one so far that its good neighbours lost their weights too, and
nothing would bring the curve back to them.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastsmooth._data.sample import Sample, phase_of
from fastsmooth._data.source import Source
from fastsmooth._losses.along import far_out, resolution

_WINDOW = 9
_FENCE = 1.5
"""Tukey's: so many times the distance between the quartiles beyond them."""


def fenced(rows: Source, witnesses: Sample, period: float) -> Source:
    """The rows with each y within the fences of its neighbours, if any y is far out.

    Where the witnesses are only some of the rows, each chunk is taken alone. Chunks may then move
    the start of a fit, and nothing else.
    """
    limits = far_out(witnesses.y)
    if witnesses.n_rows < rows.n_rows:
        return rows.changed(partial(_clipped_if_beyond, limits, period))
    if _is_beyond(limits, witnesses):
        return rows.changed(partial(_clipped, witnesses, period))
    return rows


def _is_beyond(limits: tuple[float, float], rows: Sample) -> bool:
    return bool(rows.n_rows and (rows.y.min() < limits[0] or rows.y.max() > limits[1]))


def _clipped_if_beyond(limits: tuple[float, float], period: float, rows: Sample) -> Sample:
    return _clipped(rows, period, rows) if _is_beyond(limits, rows) else rows


def _clipped(among: Sample, period: float, rows: Sample) -> Sample:
    """Some or all of the rows `among`."""
    if among.n_rows < _WINDOW:
        return rows
    x, y = phase_of(among.x, period), among.y[:, 0]
    order = np.lexsort((y, x))  # so the order of tied rows does not matter
    padded = np.pad(y[order], _WINDOW // 2, mode="reflect")
    ranked = np.sort(sliding_window_view(padded, _WINDOW))
    low, high = ranked[:, _WINDOW // 4], ranked[:, 3 * _WINDOW // 4]
    reach = _FENCE * np.maximum(high - low, resolution(y))
    places, starts = np.unique(x[order], return_index=True)
    at = np.searchsorted(places, phase_of(rows.x, period))[:, None]
    lows = np.minimum.reduceat(low - reach, starts)
    highs = np.maximum.reduceat(high + reach, starts)
    return rows.with_y(np.clip(rows.y, lows[at], highs[at]))
