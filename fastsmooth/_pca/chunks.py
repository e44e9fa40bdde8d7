"""PCA of a table whose rows are elsewhere: each chunk reduces to its mean and a p × p matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import as_floats, numbers
from fastsmooth._data.checks import Tally, refuse_size
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.sample import UNIT_WEIGHTS
from fastsmooth._data.tables import Schema, Table
from fastsmooth._pca.passes import Moments, Projection, moments
from fastsmooth._pca.solve import Request, from_moments
from fastsmooth._pickle import State

_ROUNDING_SHOWS = 1e-8
"""Below this share of its size, a column's spread keeps under 8 digits in floats."""


class ChunkMoments(NamedTuple):
    """The moments of some chunks, and what the checks need. They add up field by field."""

    moments: Moments
    rows: int
    weights: Tally
    gaps: NDArray[np.bool_]
    """Which columns miss a value."""


def chunk_moments(block: Any, weights: Any, projection: Projection | None = None) -> ChunkMoments:
    """Reduce a block of X with its weights, neither of which has been checked yet."""
    rows = numbers(block, "X")
    rows = rows if rows.ndim == 2 else rows[:, None]
    w, tally = UNIT_WEIGHTS, Tally.of(np.ones(1))
    if weights is not None:
        w = as_floats(weights, "weights").ravel()
        tally = Tally.of(w)
        w = np.where((w > 0) & (w < np.inf), w, 0)
    found = moments(Table(rows, Schema(rows.shape[1])), w, projection)
    gaps = np.isnan(rows).any(axis=0) if found.counts.missing else np.zeros(rows.shape[1], bool)
    return ChunkMoments(found, len(rows), tally, gaps)


def from_chunks(
    request: Request,
    example: Table,
    first: ChunkMoments,
    reduce: Callable[[Callable[[Any, Any], ChunkMoments]], ChunkMoments],
) -> State:
    """The result, given a `first` pass of `chunk_moments` and a way to take another.

    `example` has the names and the dtypes of the table's columns.
    """
    if not first.rows:
        raise ValueError("X is empty: there are no rows to fit")
    first.weights.check("weights")
    used, _, missing = first.moments.counts
    if (missing or first.weights.missing) and request.nan_policy == "raise":
        in_table = Missing("X", missing, first.gaps, example.schema.names)
        refuse_missing([in_table, Missing("weights", first.weights.missing)], used, first.rows)
    first.weights.check_weights()
    refuse_size("weights", first.weights.sizes.max(), small_too=True)
    if first.moments.weight:
        _refuse_rounded(example, first.moments)

    def project(projection: Projection) -> Moments:
        return reduce(partial(chunk_moments, projection=projection)).moments

    return from_moments(request, first.moments, project)


def _refuse_rounded(example: Table, found: Moments) -> None:
    """Chunks share no origin, so they round integers beyond 2⁵³. That must not show in a spread."""
    sizes, spreads = np.abs(found.shift), np.sqrt(np.abs(found.scatter.diagonal()) / found.weight)
    for j in np.flatnonzero((sizes >= 2**53) & (spreads < _ROUNDING_SHOWS * sizes)):
        column = example.source[j] if isinstance(example.source, list) else example.source
        if column.dtype.kind in "iu":
            raise ValueError(
                f"the column {example.schema.labels[j]!r} of X holds huge integers whose "
                "differences floats would lose; on Dask, subtract an origin first"
            )
