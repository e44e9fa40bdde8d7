"""The door for fits of one variable on Dask: one pass checks and counts x, y and weights."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import as_floats, label, unwrap
from fastsmooth._data.axis import Axis
from fastsmooth._data.door import (
    Data,
    SourceData,
    check_nan_policy,
    refuse_bad_values,
    refuse_bad_weights,
    refuse_size,
)
from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth.dask._arrays import first_pass, has_time_zone, read_arrays
from fastsmooth.dask._sample import ChunkedSample, Outline
from fastsmooth.dask._tasks import map_chunks


class _Survey(NamedTuple):
    """What the first pass learns of a chunk.

    `bad` counts the infinite and the missing values of x, y and weights, then the negative and the
    positive weights. `sizes` holds the largest absolute value of each column of y, then of the
    weights. `counts`, `weights` and `ends` describe each curve's clean rows, with a single entry
    where it holds for all. `ends` and `extent` (of all rows) are values of x as given.
    """

    rows: int
    bad: Ints
    sizes: Floats
    extent: NDArray[Any]
    gaps: NDArray[np.bool_]
    counts: Ints
    weights: Floats
    ends: list[NDArray[Any]]


@dataclass(frozen=True, eq=False)
class ChunkedData(SourceData[ChunkedSample]):
    """The input as lazy float64 Dask arrays, cut alike into known sizes."""

    surveys: list[_Survey]

    def groups(self) -> list[Ints]:
        """The curves that have all their values and common weights, then each other one alone."""
        alone = np.logical_or.reduce([survey.gaps for survey in self.surveys])
        if self.w is not None and self.w.shape[1] > 1:
            alone[:] = True
        groups = [np.flatnonzero(~alone), *np.flatnonzero(alone)[:, None]]
        return [group for group in groups if group.size]

    def sample(self, columns: Ints) -> ChunkedSample:
        """The clean rows of curves from one group."""
        own = [(s, min(columns[0], len(s.ends) - 1)) for s in self.surveys]
        rows = [int(s.counts[j]) for s, j in own]
        if not any(rows):
            raise self._nothing_left(columns[0])
        ends = np.array([s.ends[j] for s, j in own if s.counts[j]])
        outline = Outline(
            ranges=zoneless(self.axis).positions(ends, "x").tolist(),
            weight=float(sum(s.weights[j] for s, j in own)),
        )
        read = partial(_clean_rows, columns, self.complete)
        return ChunkedSample((self.x, self.y, self.w), read, tuple(rows), columns.size, outline)

    def rows_used(self) -> Ints:
        """The number of clean rows of each curve, or one number for all."""
        return reduce(np.add, (survey.counts for survey in self.surveys))


def zoneless(axis: Axis) -> Axis:
    """The same axis for Dask arrays, which hold dates in UTC with no time zone."""
    return axis._replace(kind="naive dates") if axis.is_dates else axis


def block_data(x: Floats, y: Floats, w: Floats | None, complete: bool = False) -> Data:
    """One block of a `ChunkedData`, inside a task."""
    return Data(x, y, w, Axis(), True, complete, "x", "y")


def _clean_rows(columns: Ints, complete: bool, x: Floats, y: Floats, w: Floats | None) -> Sample:
    return block_data(x, y, w, complete).clean_rows(columns)


def _as_columns(name: str, block: Any) -> Floats:
    values = as_floats(block, name)
    return values if values.ndim == 2 else values[:, None]


def count_bad(values: NDArray[Any]) -> tuple[int, int]:
    """The numbers of infinite and of missing values."""
    if np.isfinite(values).all():
        return 0, 0
    return int(np.count_nonzero(np.isinf(values))), int(np.count_nonzero(np.isnan(values)))


def _ends(x: NDArray[Any]) -> NDArray[Any]:
    return np.array([x.min(), x.max()]) if x.size else np.empty(0)


def _sizes(values: Floats) -> Floats:
    return np.fmax(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))


def _survey(x: Any, y: Any, w: Any) -> list[_Survey]:
    x, y = unwrap(x, "x")[0], _as_columns("y", y)
    masked, x = np.ma.getmaskarray(x), np.asarray(x)
    bad = np.zeros((4, 2), np.int64)
    bad[0], bad[1] = count_bad(x[~masked] if masked.any() else x), count_bad(y)
    bad[0, 1] += np.count_nonzero(masked)
    present = ~(masked | np.isnan(x)) if bad[0, 1] else ~masked
    extent = _ends(x[present] if bad[0, 1] else x)
    clean = present[:, None] & ~np.isnan(y) if bad[1, 1] else present[:, None]
    gaps = np.isnan(y).any(axis=0) if bad[1, 1] else np.zeros(y.shape[1], bool)
    if w is not None:
        w = _as_columns("weights", w)
        bad[2], bad[3] = count_bad(w), (np.count_nonzero(w < 0), np.count_nonzero(w > 0))
        clean = clean & (w > 0)
    counts = np.array([np.count_nonzero(rows) for rows in clean.T])
    with np.errstate(over="ignore"):  # weights that large are refused
        weights = counts * 1.0 if w is None else np.where(clean, w, 0).sum(axis=0)
    ends = [extent if rows.all() else _ends(x[rows]) for rows in clean.T]
    sizes = np.append(_sizes(y), 0 if w is None else _sizes(w).max())
    return [_Survey(len(x), bad, sizes, extent, gaps, counts, weights, ends)]


def _check_shapes(x: da.Array, y: da.Array, w: da.Array | None) -> None:
    if x.shape[1:] not in ((), (1,)):
        raise ValueError(f"x must be one variable, of shape (n,) or (n, 1); got {x.shape}")
    if y.shape[1:] == (0,):
        raise ValueError(f"y must have shape (n,), or (n, m) for m curves; got {y.shape}")
    if w is not None and w.shape[1:] not in ((), (1,), y.shape[1:]):
        raise ValueError(f"weights must have shape (n,), or that of y, {y.shape}; got {w.shape}")


def read_data(x: Any, y: Any, weights: Any, nan_policy: str) -> ChunkedData:
    """Check the arguments of a fit of one variable, in one pass."""
    check_nan_policy(nan_policy)
    arrays = read_arrays(x=x, y=y, weights=weights)
    _check_shapes(*arrays.values())
    if arrays["x"].ndim == 2:
        arrays["x"] = arrays["x"][:, 0]
    arrays, surveys = first_pass(_survey, arrays)
    rows = [survey.rows for survey in surveys]
    if not any(rows):
        raise ValueError("x is empty: there are no rows to fit")
    *bad, signs = np.sum([survey.bad for survey in surveys], axis=0)
    for name, (infinite, missing) in zip(arrays, bad, strict=True):
        refuse_bad_values(name, infinite, missing, nan_policy)
    if weights is not None:
        refuse_bad_weights(*signs)
    axis, ends = Axis.learn(np.array([survey.extent for survey in surveys if survey.extent.size]))
    *y_sizes, weight_size = np.max([survey.sizes for survey in surveys], axis=0)
    refuse_size("x", float(np.abs(ends).max(initial=0)))
    refuse_size("weights", weight_size)
    for size in y_sizes:
        refuse_size("y", size, small_too=True)

    def lazy_columns(name: str) -> da.Array:
        width = arrays[name].shape[1] if arrays[name].ndim == 2 else 1
        return map_chunks(partial(_as_columns, name), arrays[name], width=width, rows=rows)

    return ChunkedData(
        x=map_chunks(partial(axis.positions, name="x"), arrays["x"], rows=rows),
        y=lazy_columns("y"),
        w=None if weights is None else lazy_columns("weights"),
        axis=axis._replace(kind="time-zone-aware dates") if has_time_zone(x, "x") else axis,
        many=arrays["y"].ndim == 2,
        complete=all((survey.counts == survey.rows).all() for survey in surveys),
        x_name=label(x, "x"),
        y_name=label(y, "y"),
        surveys=surveys,
    )
