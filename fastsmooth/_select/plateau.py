"""Scores that are nearly level over a wide range of df.

A true feature gains far more than its price, so a higher price takes few df from the best fit.
Wiggles that barely pay their way all go at once. Those are noise which is a little more unequal, or
more shared, than its model has it.
"""

import numpy as np

from fastsmooth._runtime.compile import Floats
from fastsmooth._select.criteria import charged_df
from fastsmooth._select.search import Path

_FEWEST_DF = 6
_SHARE_KEPT = 0.45
"""At twice the price a curve with steps keeps half its df, and a smoother one keeps more."""


def price_off_plateaus(path: Path, df: Floats, price: Floats) -> Floats:
    """The path's price, doubled as often as that takes most of the `df` from a curve's best fit."""
    raised, doubtful = price, df > _FEWEST_DF
    while np.count_nonzero(doubtful):
        dearer = Path(path.value, path.df, path.score + (2 * raised - price) * charged_df(path.df))
        df, before = path.df[dearer.best()], df
        doubtful &= df < _SHARE_KEPT * before
        raised = np.where(doubtful, 2 * raised, raised)
        doubtful &= df > _FEWEST_DF
    return raised
