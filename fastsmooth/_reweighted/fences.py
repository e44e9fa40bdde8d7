"""Drawing in far outliers before a robust fit starts.

Least squares would bend towards one so far that its good neighbours lost their weights too, and
nothing would bring the curve back to them.
"""

from functools import partial

import numpy as np

from fastsmooth._data.sample import Sample, phase_of
from fastsmooth._data.source import Source
from fastsmooth._losses.along import far_out, resolution
from fastsmooth._reweighted.pseudo import by_phase

_WINDOW = 9
_FENCE = 1.5
"""Tukey's: so many times the distance between the quartiles beyond them."""


def fenced(rows: Source, witnesses: Sample, period: float) -> Source:
    """The rows with each y that is far out drawn in to the fences of its neighbours.

    Where the witnesses are only some of the rows, each chunk is taken alone. Chunks may then move
    the start of a fit, and nothing else.
    """
    limits = far_out(witnesses.y)
    among = witnesses if witnesses.n_rows == rows.n_rows else None
    return rows.changed(partial(_clipped, limits, resolution(witnesses.y[:, 0]), among, period))


def _clipped(
    limits: tuple[float, float], step: float, among: Sample | None, period: float, rows: Sample
) -> Sample:
    """The neighbours are the sorted rows `among`, or else the others in the chunk."""
    (far,) = np.nonzero((rows.y[:, 0] < limits[0]) | (rows.y[:, 0] > limits[1]))
    if not far.size or (among or rows).n_rows < _WINDOW:
        return rows
    among = among or by_phase(rows, period)
    x, at = phase_of(among.x, period), phase_of(rows.x[far], period)
    first, stop = np.searchsorted(x, at), np.searchsorted(x, at, "right")
    # Among many ties, the window is spread evenly over them.
    spacing = np.maximum((stop - first) / _WINDOW, 1)[:, None]
    places = (first + stop)[:, None] / 2 + spacing * (np.arange(_WINDOW) - _WINDOW // 2)
    last = x.size - 1
    mirrored = last - np.abs(last - np.abs(np.floor(places).astype(np.int64)))
    ranked = np.sort(among.y[mirrored, 0])
    low, high = ranked[:, _WINDOW // 4], ranked[:, 3 * _WINDOW // 4]
    reach, y = _FENCE * np.maximum(high - low, step), rows.y.copy()
    y[far, 0] = np.clip(y[far, 0], low - reach, high + reach)
    return rows.with_y(y)
