"""The door for fits of one variable on Dask: one pass checks and counts x, y and weights."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import as_floats, unwrap
from fastsmooth._data.axis import Axis, smallest_gap
from fastsmooth._data.checks import (
    Tally,
    check_nan_policy,
    check_weights_shape,
    check_x_shape,
    check_y_shape,
)
from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.frames import column_names, label
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import add
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth.dask._arrays import first_pass, float_columns, has_time_zone, read_arrays, width_of
from fastsmooth.dask._sample import ChunkedSample, Outline
from fastsmooth.dask._tasks import chunk_results, map_chunks, reduce_tree


class _CleanRows(NamedTuple):
    """The rows of a block that count for one curve. `ends` holds their least and greatest raw x."""

    rows: int
    weight: float
    ends: NDArray[Any]


class _Survey(NamedTuple):
    """What the first pass learns of a block.

    `extent` holds the least and the greatest x as it was given, and `y_range` those of each curve.
    `gaps` says which curves miss a value. `clean` has an entry for each curve, or one for all.
    """

    rows: int
    tallies: dict[str, Tally]
    extent: NDArray[Any]
    y_range: Floats
    gaps: NDArray[np.bool_]
    clean: list[_CleanRows]

    def take(self, columns: Ints) -> "_Survey":
        """That of curves from one group. Several quantiles share the one column of y."""
        own = np.minimum(columns, self.gaps.size - 1)
        clean = self.clean[min(columns[0], len(self.clean) - 1)]
        return self._replace(y_range=self.y_range[:, own], gaps=self.gaps[own], clean=[clean])


@dataclass(frozen=True, eq=False)
class ChunkedData(SourceData[ChunkedSample]):
    """The input as lazy float64 Dask arrays, cut alike into blocks of known size."""

    surveys: list[_Survey]

    def groups(self) -> list[Ints]:
        """The curves that have all their values and common weights, then each other one alone.

        Of many curves, those with no usable row are left out.
        """
        alone = np.logical_or.reduce([survey.gaps for survey in self.surveys])
        if self.w is not None and self.w.shape[1] > 1:
            alone[:] = True
        used = self.rows_used() > 0 if self.many else True
        groups = [np.flatnonzero(used & ~alone), *np.flatnonzero(used & alone)[:, None]]
        return [group for group in groups if group.size]

    def sample(self, columns: Ints) -> ChunkedSample:
        """The clean rows of curves from one group."""
        surveys = [survey.take(columns) for survey in self.surveys]
        clean = [survey.clean[0] for survey in surveys]
        rows = tuple(block.rows for block in clean)
        if not any(rows):
            raise self._nothing_left(columns[0])
        ends = np.array([block.ends for block in clean if block.rows])
        ranges = zoneless(self.axis).positions(ends, "x").tolist()
        outline = Outline(ranges, sum(block.weight for block in clean))
        read = partial(_clean_rows, columns, self.complete)
        y = np.vstack([survey.y_range for survey in surveys if survey.rows])
        y_range = np.array([y.min(axis=0), y.max(axis=0)]) if self.complete else None
        return ChunkedSample((self.x, self.y, self.w), read, rows, columns.size, outline, y_range)

    def curve(self, column: int) -> "ChunkedData":
        """One curve, as the input of a separate call."""
        y, w = (_one_column(array, column) for array in (self.y, self.w))
        name = self.curve_names[column] if self.curve_names else self.y_name
        surveys = [survey.take(np.array([column])) for survey in self.surveys]
        return replace(self, y=y, w=w, many=False, y_name=name, curve_names=(), surveys=surveys)

    def rows_used(self) -> Ints:
        """The number of clean rows of each curve, or one number for all."""
        each = ([curve.rows for curve in survey.clean] for survey in self.surveys)
        return reduce(np.add, map(np.array, each))

    def smallest_gap(self, enough: float) -> float:
        """As in memory, in one pass. The x that travel are over `enough` apart, or just two."""
        spaced = partial(_spaced, enough)
        return smallest_gap(reduce_tree(chunk_results(spaced, self.x), spaced), enough)


def _one_column(array: da.Array | None, column: int) -> da.Array | None:
    """Slicing in Dask would drop the empty chunks."""
    take = partial(np.take, indices=[column], axis=1, mode="clip")  # weights may have only one
    return None if array is None else map_chunks(take, array, width=1)


def _spaced(enough: float, *parts: Floats) -> Floats:
    """The distinct x; or only two of them, if those are at most `enough` apart."""
    x = np.unique(np.concatenate(parts))
    (close,) = np.nonzero(np.diff(x) <= enough)
    return x[close[0] : close[0] + 2].copy() if close.size else x


def zoneless(axis: Axis) -> Axis:
    """The same axis for Dask arrays, which hold dates in UTC with no time zone."""
    return axis._replace(kind="naive dates") if axis.is_dates else axis


def block_data(x: Floats, y: Floats, w: Floats | None, complete: bool = False) -> Data:
    """One block of a `ChunkedData`, inside a task."""
    return Data(x, y, w, Axis(), True, complete, "x", "y")


def _clean_rows(columns: Ints, complete: bool, x: Floats, y: Floats, w: Floats | None) -> Sample:
    return block_data(x, y, w, complete).clean_rows(columns)


def _ends(x: NDArray[Any]) -> NDArray[Any]:
    return np.array([x.min(), x.max()]) if x.size else np.empty(0)


def _survey(x: Any, y: Any, w: Any) -> list[_Survey]:
    """X stays as it was given: its origin is known only once every block has been seen."""
    x, y = unwrap(x, "x")[0], float_columns(y, "y")
    masked, x = np.ma.getmaskarray(x), np.asarray(x)
    present = ~(masked | np.isnan(x))
    known = x if present.all() else x[present]
    extent = _ends(known)
    # Times and integers are never infinite, nor too large.
    of_x = Tally.of(as_floats(known, "x") if x.dtype.kind == "f" else np.empty(0))
    tallies = {"x": replace(of_x, missing=x.size - known.size), "y": Tally.of(y)}

    usable, gaps = present[:, None], np.zeros(y.shape[1], bool)
    if tallies["y"].missing:
        usable, gaps = usable & ~np.isnan(y), np.isnan(y).any(axis=0)
    if w is not None:
        w = float_columns(w, "weights")
        tallies["weights"] = Tally.of(w)
        usable = usable & (w > 0)
    counts = [int(np.count_nonzero(rows)) for rows in usable.T]
    with np.errstate(over="ignore"):  # weights that large are refused
        weights = counts if w is None else np.where(usable, w, 0).sum(axis=0)
    clean = [
        _CleanRows(count, float(weight), extent if count == known.size else _ends(x[rows]))
        for count, weight, rows in zip(counts, weights, usable.T, strict=True)
    ]
    y_range = np.array([y.min(axis=0, initial=np.inf), y.max(axis=0, initial=-np.inf)])
    return [_Survey(x.size, tallies, extent, y_range, gaps, clean)]


def _check_values(surveys: list[_Survey], curve_names: tuple[str, ...]) -> list[Missing]:
    """Refuse what no `nan_policy` allows, and return what each argument misses."""
    gaps = np.logical_or.reduce([survey.gaps for survey in surveys])
    missing = []
    for name in surveys[0].tallies:
        tally = reduce(add, (survey.tallies[name] for survey in surveys))
        tally.check(name)
        columns = (gaps, curve_names) if name == "y" else ()
        missing.append(Missing(name, tally.missing, *columns))
        if name == "y":
            tally.check_curves()
        elif name == "weights":
            tally.check_weights()
    return missing


def read_data(x: Any, y: Any, weights: Any, nan_policy: str) -> ChunkedData:
    """Check the arguments of a fit of one variable, in one pass."""
    check_nan_policy(nan_policy)
    arrays = read_arrays(x=x, y=y, weights=weights)
    n = arrays["x"].shape[0]
    check_x_shape(arrays["x"].shape)
    check_y_shape(arrays["y"].shape, n)
    if weights is not None:
        check_weights_shape(arrays["weights"].shape, n, width_of(arrays["y"]))
    if arrays["x"].ndim == 2:
        arrays["x"] = arrays["x"][:, 0]
    arrays, surveys = first_pass(_survey, arrays)
    rows = [survey.rows for survey in surveys]
    check_x_shape((sum(rows),))
    missing = _check_values(surveys, column_names(y))
    axis, _ = Axis.learn(np.array([survey.extent for survey in surveys if survey.extent.size]))

    def lazy_columns(name: str) -> da.Array:
        width = width_of(arrays[name])
        return map_chunks(partial(float_columns, name=name), arrays[name], width=width, rows=rows)

    data = ChunkedData(
        x=map_chunks(partial(axis.positions, name="x"), arrays["x"], rows=rows),
        y=lazy_columns("y"),
        w=None if weights is None else lazy_columns("weights"),
        axis=axis._replace(kind="time-zone-aware dates") if has_time_zone(x, "x") else axis,
        many=arrays["y"].ndim == 2,
        complete=all(curve.rows == survey.rows for survey in surveys for curve in survey.clean),
        x_name=label(x, "x"),
        y_name=label(y, "y"),
        curve_names=column_names(y),
        surveys=surveys,
    )
    if nan_policy == "raise" and any(argument.total for argument in missing):
        refuse_missing(missing, data.rows_used(), sum(rows))
    return data
