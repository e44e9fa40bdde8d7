"""A draw of the levels, on which narrow windows are scored for a fraction of the price.

Cells of pooled rows cannot score windows that are as narrow as they are. But such a fit has
thousands of degrees of freedom, so some stretches of it show the best width to a few percent. A
stretch is drawn the more surely the more of the residuals or of the df it may hold, so a lone step
is never missed. Each then counts for 1 over its chance, as in Horvitz and Thompson's estimator.
"""

from collections.abc import Iterable

import numpy as np

from fastsmooth._data.sample import GOLDEN_RATIO
from fastsmooth._local.reduce.rows import SortedCurves
from fastsmooth._local.solve.errors import Draw
from fastsmooth._runtime.compile import Floats, Ints

_STRETCHES = 1 << 12
"""Each is about as long as the narrowest window that the finest cells can score."""

_USUAL_CHANCE = 1 / 16


def draw_stretches(levels: Floats, batches: Iterable[SortedCurves]) -> Draw:
    """Stretches of the levels that stand for all of them, for some batches of curves."""
    cuts = np.unique(np.arange(_STRETCHES + 1) * levels.size // _STRETCHES)
    sizes = np.diff(cuts)
    # Where x is sparse, a bandwidth spends its df.
    chances = np.maximum(_chances(np.diff(levels.take(cuts, mode="clip"))), _USUAL_CHANCE)
    for curves in batches:
        for means in curves.level_means.T:
            detail = _detail(levels, curves.level_weights, means, cuts)
            chances = np.maximum(chances, _chances(detail))
    is_drawn = np.arange(sizes.size) * GOLDEN_RATIO % 1 < chances
    counts = (1 / chances[is_drawn]).repeat(sizes[is_drawn])
    return Draw(np.flatnonzero(is_drawn.repeat(sizes)), counts * (levels.size / counts.sum()))


def _detail(x: Floats, w: Floats, y: Floats, cuts: Ints) -> Floats:
    """Each stretch's sum of squares about the broken line through the stretches' means."""
    total, x_sums, y_sums = (np.add.reduceat(values, cuts[:-1]) for values in (w, w * x, w * y))
    line = np.interp(x, x_sums / total, y_sums / total)
    return np.add.reduceat(w * np.square(y - line), cuts[:-1])


def _chances(sizes: Floats) -> Floats:
    """Chances in proportion to some sizes but at most 1, with a mean of about the usual one."""
    chances = sizes
    for _ in range(8):  # what the largest cannot use goes to the others
        chances = np.minimum(chances / (chances.mean() or 1.0) * _USUAL_CHANCE, 1)
    return chances
