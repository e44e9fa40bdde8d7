"""From the Dask collections that users hold to arrays that are cut at the same rows."""

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from fastsmooth._data.arrays import as_floats, unwrap
from fastsmooth._data.checks import check_lengths
from fastsmooth._data.source import add
from fastsmooth._runtime.compile import Floats
from fastsmooth.dask._tasks import chunk_results, map_chunks, one_per_chunk, reduce_tree

T = TypeVar("T")

ROWS_TO_DRAW = 200_000

Arrays = dict[str, da.Array]
"""Arguments by name. One that was not given is None."""


def is_frame(values: Any) -> bool:
    """Whether this is a Dask DataFrame, Series or Index."""
    return dask.is_dask_collection(values) and hasattr(type(values), "divisions")


def is_shuffled(array: da.Array) -> bool:
    """Whether the rows come through a shuffle that leaves their order to chance.

    Dask's shuffles on disk and between workers do. It has no public way to ask, so we look for the
    task that each of them starts from or waits at.
    """
    return any(
        key_split(key) == "zpartd"
        or type(getattr(task, "spec", None)).__name__ == "DataFrameShuffleSpec"
        for layer in array.dask.layers.values()
        if layer.is_materialized()
        for key, task in layer.items()
    )


def refuse_shuffled(values: da.Array, name: str, instead: str) -> None:
    """Refuse a result that users will match with their rows by position, if they could not."""
    if is_shuffled(values):
        raise ValueError(
            f"{name} would not line up with the rows, which a merge, sort or shuffle puts in "
            "another order each time that they are computed. Fit the columns of "
            f"frame.persist(), or use {instead}, which always lines up"
        )


def has_time_zone(values: Any, name: str) -> bool:
    """Whether these are dates with a time zone, which their arrays no longer show."""
    if is_frame(values):
        return unwrap(values._meta, name)[1]
    return not dask.is_dask_collection(values) and unwrap(values, name)[1]


def example_of(values: Any, name: str) -> Any:
    """A few values in memory of the kind that a Dask collection holds, with any time zone."""
    if not is_frame(values):
        return np.zeros(1, as_array(values, name).dtype)
    if values.ndim == 1 and values.dtype.kind in "OU":
        return np.empty(0)  # only its rows can show what text or objects stand for
    if has_time_zone(values, name):
        return values._meta_nonempty
    return np.zeros(1, unwrap(values._meta, name)[0].dtype)


def as_array(values: Any, name: str) -> da.Array:
    """A Dask array of numbers, dates or durations, from any container."""
    if is_frame(values):
        return _from_frames({name: values})[name]
    if not dask.is_dask_collection(values):
        return da.from_array(unwrap(values, name)[0], asarray=False)
    array = values.data if type(values).__name__ == "DataArray" else values  # xarray's
    if not isinstance(array, da.Array):
        raise TypeError(
            f"{name} is a {type(values).__name__}; pass a Dask array, DataFrame or column"
        )
    unwrap(np.empty(0, array.dtype), name)
    return array


def _unwrap_partitions(names: list[str], *partitions: Any) -> tuple[Any, ...]:
    return tuple(unwrap(part, name)[0] for part, name in zip(partitions, names, strict=True))


def _from_frames(frames: dict[str, Any]) -> dict[str, da.Array]:
    """Arrays from frames with equally many partitions.

    They pass through one task. Apart, Dask would read, filter and shuffle once for each, and the
    rows of two shuffles come in different orders.
    """
    import dask.dataframe as dd

    samples = {name: unwrap(frame._meta, name)[0] for name, frame in frames.items()}
    # Dask's optimiser asks a step's result which columns the step reads, which an array cannot say.
    whole = [
        f.map_partitions(_as_is, meta=f._meta, enforce_metadata=False) for f in frames.values()
    ]
    # Tuning would merge the partitions of Parquet files, by another factor for each source.
    with dask.config.set({"optimization.tune.active": False}):
        together = dd.map_partitions(
            partial(_unwrap_partitions, list(frames)),
            *whole,
            meta=np.empty(0, object),
            align_dataframes=False,
            enforce_metadata=False,
            transform_divisions=False,
        )
    return {
        name: map_chunks(itemgetter(k), together, width=_width(sample), dtype=sample.dtype)
        for k, (name, sample) in enumerate(samples.items())
    }


def float_columns(block: Any, name: str) -> Floats:
    """A block of one column or several, as floats of shape (rows, columns)."""
    values = as_floats(block, name)
    return values if values.ndim == 2 else values[:, None]


def width_of(array: Any) -> int:
    """The number of columns, which is 1 for an array of one axis."""
    return array.shape[1] if array.ndim == 2 else 1


def _width(array: Any) -> int | None:
    return array.shape[1] if array.ndim == 2 else None


def read_arrays(**given: Any) -> Arrays:
    """Each argument as an array of one or two axes, cut along the first only; None stays None.

    `first_pass` then cuts them at the same rows.
    """
    frames = {name: values for name, values in given.items() if is_frame(values)}
    counts = {frame.npartitions for frame in frames.values()}
    arrays = _from_frames(frames) if len(counts) == 1 else {}
    for name, values in given.items():
        if values is not None:
            array = arrays[name] if name in arrays else as_array(values, name)
            arrays[name] = _whole_rows(array, name)
    return {name: arrays.get(name) for name in given}


def _whole_rows(array: da.Array, name: str) -> da.Array:
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have shape (n,) or (n, k); got {array.shape}")
    if array.ndim == 2 and math.isnan(array.shape[1]):
        raise ValueError(
            f"{name} has an unknown number of columns; call {name}.compute_chunk_sizes() first"
        )
    if array.ndim == 1 or array.numblocks[1] == 1:
        return array
    return array.rechunk({1: -1})


def first_pass(function: Callable[..., T], arrays: Arrays) -> tuple[Arrays, T]:
    """The arrays cut at the same rows, and the sum of the function's results on their chunks.

    Equally many chunks of unknown size nearly always match. So we try them as they are, and pay a
    pass for their sizes only if they do not.
    """
    given = [array for array in arrays.values() if array is not None]
    unknown = any(math.isnan(array.shape[0]) for array in given)
    if unknown and len({array.numblocks[0] for array in given}) == 1:
        results = chunk_results(partial(_if_equally_long, function), *arrays.values())
        if (result := reduce_tree(results, _add_if_both)) is not None:
            return arrays, result
    arrays = same_chunks(arrays)
    return arrays, next_pass(function, arrays)


def next_pass(function: Callable[..., T], arrays: Arrays) -> T:
    """The sum of the function's results on the chunks of arrays that are cut alike."""
    return reduce_tree(chunk_results(function, *arrays.values()))


def _if_equally_long(function: Callable[..., T], *blocks: Any) -> T | None:
    lengths = {len(block) for block in blocks if block is not None}
    return function(*blocks) if len(lengths) == 1 else None


def _add_if_both(left: T | None, right: T | None) -> T | None:
    return None if left is None or right is None else add(left, right)


def some_rows(share: float, *arrays: da.Array | None) -> list[Any]:
    """A seeded random share of the rows of arrays that are cut alike, in memory, in one pass."""
    parts: list[Any] = reduce_tree(chunk_results(partial(_pick, share), *arrays))
    return [None if p[0] is None else np.concatenate(p) for p in zip(*parts, strict=True)]


def _pick(share: float, *blocks: Any) -> list[list[Any]]:
    rows = np.random.default_rng(0).random(len(blocks[0])) < share
    return [[None if block is None else block[rows] for block in blocks]]


def _as_is(block: Any) -> Any:
    return block


def same_chunks(given: Arrays) -> Arrays:
    """Cut arrays as the most finely cut among them. Unknown sizes cost a pass to find."""
    arrays = {name: array for name, array in given.items() if array is not None}
    unknown = {name: a for name, a in arrays.items() if math.isnan(a.shape[0])}
    (sizes,) = dask.compute({name: chunk_results(len, a) for name, a in unknown.items()})
    arrays = arrays | {
        name: map_chunks(_as_is, a, width=_width(a), rows=sizes[name], dtype=a.dtype)
        for name, a in unknown.items()
    }
    first, *others = arrays
    for name in others:
        check_lengths(first, len(arrays[first]), name, len(arrays[name]))
    rows = max((array.chunks[0] for array in arrays.values()), key=len)
    return given | {name: _cut(array, rows) for name, array in arrays.items()}


def _cut(array: da.Array, rows: tuple[int, ...]) -> da.Array:
    """As Dask's `rechunk`, which casts joined chunks to the dtype of the first.

    A frame's partitions may differ: integers in one, and fractions or NaN in the next.
    """
    if array.chunks[0] == rows:
        return array
    blocks = array.to_delayed(optimize_graph=False).ravel()
    old, new = np.cumsum([0, *array.chunks[0]]), np.cumsum([0, *rows])
    join, chunks = dask.delayed(_join), []
    for start, stop in pairwise(new):
        first = min(np.searchsorted(old, start, "right"), len(blocks)) - 1
        last = max(np.searchsorted(old, stop), first + 1)
        chunks.append(join(start - old[first], stop - old[first], *blocks[first:last]))
    lazy = one_per_chunk(chunks)
    return map_chunks(_as_is, lazy, width=_width(array), rows=rows, dtype=array.dtype)


def _join(start: int, stop: int, *blocks: Any) -> Any:
    """These rows of neighbouring blocks, in a dtype that holds them all."""
    firsts = accumulate(map(len, blocks), initial=0)
    pieces = [b[max(start - k, 0) : stop - k] for b, k in zip(blocks, firsts, strict=False)]
    pieces = [piece for piece in pieces if len(piece)] or pieces
    masked = any(map(np.ma.isMaskedArray, pieces))
    return np.ma.concatenate(pieces) if masked else np.concatenate(pieces)
