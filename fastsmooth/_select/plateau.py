"""Scores that are nearly level over a wide range of df.

A true feature gains far more than its price, so a higher price takes few df from the best fit.
Wiggles that barely pay their way all go at once. Those are noise which is a little more unequal, or
more shared, than its model has it.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats
from fastsmooth._select.criteria import charged_df
from fastsmooth._select.noise import Noise
from fastsmooth._select.search import Path

_FEWEST_DF = 6
_STEP = 1.5
"""In the price. A longer one would flatten weak waves that are plainly significant."""
_MANY_DF = 100
_VERY_UNEVEN = 10
_STEP_FOR_MANY = 2.0
"""Narrow spikes make a plateau of many df too, so it counts only where the noise is very uneven."""
_SHARE_KEPT = 0.45
"""At twice the price a curve with steps keeps half its df, and a smoother one keeps more."""
_HIGHEST_RIDGE = 4
"""In prices of a df. A faint ripple lies beyond a higher one: the fits between gain nothing."""


def off_plateaus(
    path: Path,
    df: Floats,
    price: Floats,
    noise: Noise,
    path_at: Callable[[Floats, NDArray[np.bool_]], Path],
) -> tuple[Path, Floats]:
    """The path and its price, both raised for the curves whose best fit, of `df`, is on a plateau.

    ``path_at(price, curves)`` searches again for some curves.
    """
    raised = _raised(path, df, price, noise.unevenness)
    if raised is price or not np.count_nonzero(doubtful := raised > price):
        return path, price
    dearer = path_at(raised, doubtful)
    # The scan's steps are long, so only the refined path shows how many df are gone.
    level = doubtful & (dearer.df[dearer.best()] < _SHARE_KEPT * df)
    return path.replaced(level, dearer), np.where(level, raised, price)


def _raised(path: Path, df: Floats, price: Floats, unevenness: Floats) -> Floats:
    """The price, raised by steps while each takes most of the df from the best fit on the path."""
    many = df > _MANY_DF
    step, raised = np.where(many, _STEP_FOR_MANY, _STEP), price
    doubtful = np.where(many, unevenness > _VERY_UNEVEN, df > _FEWEST_DF)
    while np.count_nonzero(doubtful):
        dearer = path.score + (step * raised - price) * charged_df(path.df)
        smoother, before = Path(path.value, path.df, dearer).best(), df
        df = path.df[smoother]
        doubtful &= df < _SHARE_KEPT * before
        if not np.count_nonzero(doubtful):
            break
        ridge = np.where((df < path.df) & (path.df < before), path.score, 0).max(axis=0)
        doubtful &= many | (ridge < path.score[smoother] + _HIGHEST_RIDGE * raised)
        raised = np.where(doubtful, step * raised, raised)
        doubtful &= df > _FEWEST_DF
    return raised
