"""A robust curve: so many reweightings from least squares, at a λ that is given or chosen."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._losses.along import Along
from fastsmooth._losses.robust import Robust
from fastsmooth._reweighted.descent import WitnessedRows, reweight_robustly
from fastsmooth._reweighted.pseudo import by_phase
from fastsmooth._reweighted.rounds import Found, least_squares, settle
from fastsmooth._reweighted.runs import Series, bridged
from fastsmooth._runtime.compile import Floats

_CAP = 3.0
"""In deviations of the noise."""


def fit_robustly(rows: WitnessedRows, loss: Robust, given: Floats | None) -> Found:
    """Where outliers seem to come in runs, a second start does without them; the better wins."""
    period = rows.smoother.period
    whole = rows.witnesses if rows.are_all_witnesses else rows.source
    series = Series.of(by_phase(whole, period), period) if isinstance(whole, Sample) else None
    kept = series.without_runs() if series else None
    loss = replace(loss, peaks=series.peaks() if series else None)
    starts = [rows.to_start(loss)]
    if kept:
        starts.append(rows.source.changed(partial(bridged, kept, period)))

    def best(fits: list[Found]) -> Found:
        if not series or len(fits) == 1:
            return fits[0]
        return min(fits, key=partial(_capped_score, rows, loss, series.deviation))

    if given is not None and len(given) == 1 and not rows.smoother.by_df:
        found = least_squares(starts[0], rows.smoother, loss, given)
    else:
        # Bridges would pass for correlated noise, so the rounds start without their rows.
        found = best([settle(rows, loss, given, first) for first in (starts[0], kept) if first])
    # From least squares again, so that a λ gives one fit, whether it was given or chosen.
    curves = [rows.fitted(first, found.curve, found.lam) for first in starts]
    return best([_reweighted(rows, found._replace(curve=curve)) for curve in curves])


def _capped_score(rows: WitnessedRows, loss: Robust, deviation: Along, found: Found) -> float:
    """Mallows's Cp, in which an outlier counts as `_CAP`."""
    bins, y, eta, *_ = rows.evidence(found.curve, found.df)
    caps = loss.spared(bins.x, np.full(y.size, _CAP))
    sizes = np.minimum(np.abs(y - eta) / deviation(bins.x), caps)
    return float(sizes @ sizes) * rows.source.n_rows / y.size + 2 * found.df


def _reweighted(rows: WitnessedRows, start: Found) -> Found:
    settled = start.loss
    assert isinstance(settled, Robust)
    loss, about, measured, curve = reweight_robustly(rows, settled, start.curve, start.lam)
    assert isinstance(loss, Robust)
    curve = rows.smoother.sharpened(measured, about, start.lam) or curve
    if rows.smoother.by_df:
        loss = replace(loss, curvature=settled.curvature)  # by which df was turned into λ
    return start._replace(loss=loss, curve=curve, about=about)
