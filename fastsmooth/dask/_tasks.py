"""Building graphs: a task for each chunk of rows, and a tree that combines their results.

Tasks are Dask's blockwise ones, which it fuses with whatever reads or generates the chunk, so a
chunk is dropped as soon as it has been summarised. A task's function is pickled with all that it
refers to: pass module-level functions with small arguments, never a method of a chunked model.
"""

import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from fastsmooth._data.source import add
from fastsmooth._runtime.blas import one_blas_thread
from fastsmooth._runtime.threads import threads

T = TypeVar("T")

_FAN_IN = 8


def on_one_core(function: Callable[..., T], *args: Any) -> T:
    """Call a function with our loops and BLAS on one thread: Dask gives each task one core."""
    with one_blas_thread(), threads(1):
        return function(*args)


def new_key(function: Any) -> str:
    """A new key, which reads in Dask's progress bar as the innermost function's name."""
    while isinstance(function, partial):
        wraps = function.args and callable(function.args[0])
        function = function.args[0] if wraps else function.func
    return f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"


def map_chunks(
    function: Callable[..., Any],
    *arrays: da.Array | None,
    width: int | None = None,
    rows: Sequence[float] | None = None,
    dtype: Any = np.float64,
) -> da.Array:
    """A lazy array whose k-th chunk is the function of each array's k-th chunk; None stays None.

    The arrays have one or two axes and are cut along the first only. The result has `width`
    columns, or one axis if they all do. Its chunks have `rows` rows, by default as the first's.
    """
    pairs = [part for a in arrays for part in (a, None if a is None else "ij"[: a.ndim])]
    chunks: dict[str, Any] = {}
    if rows is None:
        rows = next(a for a in arrays if a is not None).chunks[0]
    if width is not None:
        chunks["j"] = (width,)
    has_columns = "ij" in pairs[1::2]
    return da.blockwise(
        partial(on_one_core, function),
        "i" if width is None else "ij",
        *pairs,
        name=new_key(function),
        align_arrays=False,
        adjust_chunks={"i": tuple(rows), **(chunks if has_columns else {})},
        new_axes={} if has_columns else chunks,
        meta=np.empty((0,) if width is None else (0, 0), dtype),
    )


def chunk_results(function: Callable[..., Any], *arrays: da.Array | None) -> list[Delayed]:
    """As `map_chunks`, for a function that returns anything: a lazy result for each chunk."""
    return list(map_chunks(function, *arrays, width=1, dtype=object).to_delayed()[:, 0])


def one_per_chunk(values: Sequence[Any]) -> da.Array:
    """An argument for `map_chunks` that hands each chunk its own value, plain or `Delayed`."""
    if any(isinstance(value, Delayed) for value in values):
        lazy = (v if isinstance(v, Delayed) else dask.delayed(v, traverse=False) for v in values)
        return da.concatenate([da.from_delayed(value, (1,), object) for value in lazy])
    boxed = da.from_array(np.fromiter(values, object), chunks=1, name=False)
    return map_chunks(np.ndarray.item, boxed, dtype=object)


def _fold(combine: Callable[[T, T], T], first: T, *others: T) -> T:
    for other in others:
        first = combine(first, other)
    return first


def reduce_tree(results: Sequence[Delayed], combine: Callable[[T, T], T] = add) -> T:
    """Combine lazy results with their neighbours on the workers, left before right.

    `combine` must not change its arguments: after a worker is lost, they may be used again.
    """
    fold = dask.delayed(partial(on_one_core, _fold, combine), name=new_key(combine), traverse=False)
    while len(results) > 1:
        results = [
            fold(*results[k : k + _FAN_IN], dask_key_name=new_key(combine))
            for k in range(0, len(results), _FAN_IN)
        ]
    return on_one_core(results[0].compute)  # for tasks on this process's threads
