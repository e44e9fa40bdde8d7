"""The passes that a spline fit makes over its rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary, summarise

_SUSPECT_MISFIT = 1.2
"""A misfit below this stands as it is, which spares most fits a pass over the weights."""

_MOST_CHANCE = 10.0
"""However uneven the weights, a misfit is discounted by no more than this factor."""


def summaries_on(rows: Source, spaces: Sequence[Space]) -> list[Summary]:
    """The rows' summary on each space, in one pass."""
    return rows.reduce_each([partial(summarise, s.mesh, s.degree + 1) for s in spaces])


def misfit_by_chance(rows: Source, misfit: Floats) -> Floats:
    """How much of each `Summary.misfit` may be chance: 1, unless weights are not precisions.

    With equal noise under unequal weights, a parameter explains up to n Σw² / (Σw)² times more.
    """
    suspect = misfit > _SUSPECT_MISFIT
    if not suspect.any():
        return np.ones(misfit.shape)
    unevenness = np.clip(rows.n_rows / rows.effective_rows, 1, _MOST_CHANCE)
    return np.where(suspect, np.minimum(misfit, unevenness), 1)


def wrap(low: float, period: float, sample: Sample) -> Sample:
    """A sample with x moved by whole periods to start from `low`."""
    x = sample.x
    return Sample(x - period * np.floor((x - low) / period), sample.y, sample.w)
