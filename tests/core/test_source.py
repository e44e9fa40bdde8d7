"""Both kinds of source, against the same work done on whole arrays."""

from functools import partial

import dask
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastsmooth._data import door
from fastsmooth._data.sample import Sample
from fastsmooth.dask import _data as on_dask
from tests.dask.chunkings import empty_and_one_row


@pytest.fixture(scope="module")
def rows():
    """Enough for several chunks in memory. Some have a weight of 0."""
    rng = np.random.default_rng(0)
    n = 300_000
    return rng.normal(size=n).round(3), rng.normal(size=(n, 3)), rng.integers(0, 4, n) / 2


@pytest.fixture
def clean(rows):
    return [values[rows[2] > 0] for values in rows]


@pytest.fixture(params=["memory", "dask"])
def source(request, rows):
    with dask.config.set(scheduler="synchronous"):
        if request.param == "memory":
            yield door.read_data(*rows, "raise").sample(np.arange(3))
        else:
            yield on_dask.read_data(*empty_and_one_row(*rows), "raise").sample(np.arange(3))


def test_what_is_known_of_the_rows(source, clean):
    x, y, w = clean
    assert (source.n_rows, source.n_curves) == y.shape
    assert source.bounds == (x.min(), x.max())
    assert source.total_weight == w.sum()
    ranks = np.array([0, 7, 100_000, x.size - 1])
    assert_array_equal(source.order_statistics(ranks), np.sort(x)[ranks])


def test_reduce_joins_in_order_and_hands_each_chunk_its_arguments(source, clean):
    x, y, w = clean
    totals, sizes = source.reduce(lambda c: (c.w @ c.y, [c.n_rows]), in_cache=True)
    assert_allclose(totals, w @ y)
    assert len(sizes) > 2
    assert min(sizes) > 0

    def task(chunk, start, doubled):
        return [np.c_[start + np.arange(chunk.n_rows), doubled]]

    doubled = source.map(lambda chunk: 2 * chunk.x[:, None], width=1)
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    found = np.vstack(source.reduce(task, starts, doubled, in_cache=True))
    assert_array_equal(found, np.c_[np.arange(x.size), 2 * x])
    assert source.reduce(lambda c: c.y.max(), join=max, in_cache=True) == y.max()
    assert source.reduce_each([lambda c: c.n_rows, lambda c: c.w.sum()]) == [x.size, w.sum()]


def shifted_and_reweighted(shift, chunk):
    return Sample(chunk.x + shift, chunk.y, 2 * chunk.w)


def test_views_of_the_rows(source, clean):
    x, y, w = clean
    view = source.take(np.array([0, 2])).changed(partial(shifted_and_reweighted, 5))
    assert view.n_curves == 2
    assert view.bounds == (x.min() + 5, x.max() + 5)
    assert view.total_weight == 2 * w.sum()
    assert_allclose(view.reduce(lambda c: c.x @ c.y), (x + 5) @ y[:, [0, 2]])


@pytest.mark.parametrize("intervals", [[(-1, -0.9), (0, 0), (0.5, 0.7), (0.6, 0.8)], [(50, 60)]])
def test_rows_within_intervals(source, clean, intervals):
    wanted = np.any([(low <= clean[0]) & (clean[0] <= high) for low, high in intervals], axis=0)
    found = source.within(*np.array(intervals, float).T)
    for values, expected in zip((found.x, found.y, found.w), clean, strict=True):
        assert_array_equal(values, expected[wanted])
