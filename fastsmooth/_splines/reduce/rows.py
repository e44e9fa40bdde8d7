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

_WORTH_HALVING = 256
"""So many cells cost more to merge than another call does."""


def summaries_on(rows: Source, spaces: Sequence[Space]) -> list[Summary]:
    """The rows' summary on each of some spaces that differ only in their knots, in one pass."""
    if len(spaces) > 2:
        finest = _union(spaces)
        if _ROWS_A_CELL * finest.knots.size < rows.n_rows:
            summary = rows.reduce(partial(summarise, finest.mesh, finest.degree + 1))
            return _coarsened(summary, finest, spaces)
    return rows.reduce_each([partial(summarise, s.mesh, s.degree + 1) for s in spaces])


def _coarsened(summary: Summary, fine: Space, spaces: Sequence[Space]) -> list[Summary]:
    """A summary on each of some coarser spaces. The first half go by way of their own union."""
    half = len(spaces) // 2 if fine.knots.size > _WORTH_HALVING else 0
    found = [summary.coarsen(fine.mesh, space.mesh) for space in spaces[half:]]
    if not half:
        return found
    union = _union(spaces[:half])
    return _coarsened(summary.coarsen(fine.mesh, union.mesh), union, spaces[:half]) + found


def _union(spaces: Sequence[Space]) -> Space:
    return replace(spaces[0], knots=np.unique(np.concatenate([space.knots for space in spaces])))
