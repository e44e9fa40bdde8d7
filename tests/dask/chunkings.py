"""Awkward ways to hand the same rows to Dask. Each takes NumPy arrays of at least 20 rows."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest


def cut(array, *edges):
    """A Dask array cut at these rows; None stays None."""
    if array is None:
        return None
    rows = tuple(np.diff([0, *edges, len(array)]).tolist())
    return da.from_array(array, chunks=(rows, *array.shape[1:]), asarray=False)


def _hide_sizes(array):
    if array is None:
        return None
    return array.map_blocks(lambda b: b, chunks=((np.nan,) * array.numblocks[0], *array.chunks[1:]))


def one_chunk(*arrays):
    return [cut(a) for a in arrays]


def uneven(*arrays):
    n = len(arrays[0])
    return [cut(a, 3, n // 3, n // 3 + 2, n - 5) for a in arrays]


def empty_and_one_row(*arrays):
    n = len(arrays[0])
    return [cut(a, 0, 1, 2, 2, 2, n // 2, n // 2 + 1, n - 1, n) for a in arrays]


def differing(*arrays):
    n = len(arrays[0])
    return [cut(a, *[k] * k, n // (k + 2), n - 1 - k) for k, a in enumerate(arrays)]


def unknown(*arrays):
    return [_hide_sizes(a) for a in empty_and_one_row(*arrays)]


def unknown_and_differing(*arrays):
    n = len(arrays[0])
    return [_hide_sizes(cut(a, 2 + k, n // 2 - k)) for k, a in enumerate(arrays)]


def frame_columns(*arrays):
    """Columns of one filtered Dask DataFrame."""
    columns, names = {}, []
    for k, a in enumerate(arrays):
        if a is None or a.ndim == 1:
            names.append(None if a is None else f"c{k}")
            columns |= {} if a is None else {f"c{k}": a}
        else:
            names.append([f"c{k}_{j}" for j in range(a.shape[1])])
            columns |= dict(zip(names[-1], a.T, strict=True))
    frame = dd.from_pandas(pd.DataFrame({**columns, "keep": True}), npartitions=3)
    frame = frame[frame.keep]
    return [None if name is None else frame[name] for name in names]


CHUNKINGS = [
    one_chunk,
    uneven,
    empty_and_one_row,
    differing,
    unknown,
    unknown_and_differing,
    frame_columns,
]

every_chunking = pytest.mark.parametrize("chunking", CHUNKINGS)
