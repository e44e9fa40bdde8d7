"""The passes that a spline fit makes over its rows."""

from collections.abc import Sequence
from functools import partial

from fastsmooth._data.source import Source
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.summary import Summary, summarise


def summaries_on(rows: Source, spaces: Sequence[Space]) -> list[Summary]:
    """The rows' summary on each space, in one pass."""
    return rows.reduce_each([partial(summarise, s.mesh, s.degree + 1) for s in spaces])
