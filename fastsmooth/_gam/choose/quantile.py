"""A quantile's loss, tuned to the residuals of a fit. See docs/internals/losses.md."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._gam.reduce.passes import Predictor
from fastsmooth._losses.along import Bins
from fastsmooth._losses.asymmetric import Quantile, RoundedCheck
from fastsmooth._losses.curve_loss import Evidence

_NARROWER = 0.6
"""Than for one curve, since one width has to serve both small and large noise."""


class Start(NamedTuple):
    """A loss, the tuning that it came from, and a predictor near its fit."""

    family: RoundedCheck
    predictor: Predictor
    tuning: Quantile


def tuned_start(tuning: Quantile, some: Sample, fit: Predictor, leverage: float) -> Start:
    """From a fit's residuals at some rows. Its intercept moves until a share τ of them is below."""
    y, eta = some.x, fit(some.y)
    bins = Bins(np.zeros(y.size), some.w)
    tuning = tuning.tuned(Evidence(bins, y, eta, leverage), _NARROWER)
    coef = fit.coef.copy()
    coef[0] += np.quantile(y - eta, tuning.tau, weights=bins.w, method="inverted_cdf")
    return Start(RoundedCheck.of(tuning), fit._replace(coef=coef), tuning)
