"""The passes that a spline fit makes over its rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastsmooth._data.source import Source
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary, summarise

_ROWS_A_CELL = 32
"""From here on, merging cells costs less than another pass over their rows."""


def summaries_on(rows: Source, spaces: Sequence[Space]) -> list[Summary]:
    """The rows' summary on each of some spaces that differ only in their knots, in one pass."""
    if len(spaces) > 2:
        knots = np.unique(np.concatenate([space.knots for space in spaces]))
        if _ROWS_A_CELL * knots.size < rows.n_rows:
            finest = replace(spaces[0], knots=knots)
            summary = rows.reduce(partial(summarise, finest.mesh, finest.degree + 1))
            return [summary.coarsen(finest.mesh, space.mesh) for space in spaces]
    return rows.reduce_each([partial(summarise, s.mesh, s.degree + 1) for s in spaces])
