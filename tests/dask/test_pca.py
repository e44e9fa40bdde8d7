import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests import fuzz
from tests.dask.chunkings import cut, every_chunking, uneven, unknown
from tests.pca.cases import check_generated


def table(n=200, p=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) * np.linspace(4, 1, p)
    return X + X[:, :1], rng.random(n)


def assert_same(result, expected):
    for name in "components", "explained_variance", "explained_variance_ratio", "mean", "scale":
        assert_allclose(getattr(result, name), getattr(expected, name), rtol=1e-10, atol=1e-12)


@every_chunking
def test_equals_the_fit_in_memory(chunking):
    X, w = table()
    X += 1e9
    X[[1, 150], 2], w[[0, 9]], w[20] = np.nan, 0, np.nan
    options = {"scale": True, "nan_policy": "omit"}
    lazy, lazy_weights = chunking(X, w)
    result = fsd.pca(lazy, 0.9, weights=lazy_weights, **options)
    expected = fs.pca(X, 0.9, weights=w, **options)
    assert_same(result, expected)
    scores = result.transform(lazy)
    assert_allclose(scores.compute(), result.transform(X), atol=1e-12)
    rows = result.inverse_transform(scores)
    assert_allclose(rows.compute(), result.inverse_transform(result.transform(X)), rtol=1e-15)


def test_small_variances_on_the_cluster(cluster):
    X, _ = table()
    X[:, 4] = X[:, 0] + 1e-6 * X[:, 4]
    result = fsd.pca(da.from_array(X, chunks=(17, 2)))
    assert_allclose(result.explained_variance, fs.pca(X).explained_variance, rtol=1e-9)


@pytest.mark.parametrize("shape", [(25, 40), (25, 600)])
def test_wide_tables(shape):
    X, w = table(*shape)
    lazy, lazy_weights = unknown(X, w)
    assert_same(fsd.pca(lazy, 4, weights=lazy_weights), fs.pca(X, 4, weights=w))
    assert fsd.pca(lazy).n_components == 25


def test_frames_pickles_and_the_biplot():
    frame = pd.DataFrame(table()[0], columns=list("abcde"))
    lazy = dd.from_pandas(frame, npartitions=3)
    result = pickle.loads(pickle.dumps(fsd.pca(lazy, 2)))
    scores = result.transform(lazy.assign(text="x")[["text", *"edcba"]])
    assert_allclose(scores.compute(), fs.pca(frame, 2).transform(frame), atol=1e-12)
    assert len(result.biplot(lazy, Figure().subplots()).collections[0].get_offsets()) == 200
    with pytest.raises(ValueError, match=r"lacks the column.*'e'"):
        result.transform(lazy[list("abcd")])
    with pytest.raises(ValueError, match="4 column"):
        result.transform(da.ones((9, 4)))
    with pytest.raises(TypeError, match=r"X\['text'\] holds text"):
        fsd.pca(lazy.assign(text="x"))
    with pytest.raises(ValueError, match=r"constant column.*'k'"):
        fsd.pca(lazy.assign(k=0.1), scale=True)


def test_bad_values_are_counted_over_all_chunks():
    X, w = table()
    spoil = np.isin(np.arange(200), [1, 198])
    for rows, weights, message in [
        (np.where(spoil[:, None], np.nan, X), None, "X has 10 missing"),
        (np.where(spoil[:, None], np.inf, X), w, "X has 10 infinite"),
        (X, np.where(spoil, np.nan, w), "weights has 2 missing"),
        (X, np.where(spoil, -1, w), "weights has 2 negative"),
        (X, 0 * w, "all zero"),
        (X, 1e-300 * w, "rescale"),
        (X, X, "weights must have the data's length"),
    ]:
        lazy, lazy_weights = uneven(rows, weights)
        with pytest.raises(ValueError, match=message):
            fsd.pca(lazy, weights=lazy_weights)
    with pytest.raises(ValueError, match=r"data.s length, as shape \(200,\); got \(199,\)"):
        fsd.pca(cut(X), weights=w[1:])
    with pytest.raises(ValueError, match="empty"):
        fsd.pca(cut(X[:0]))


def test_generated_cases():
    rng = np.random.default_rng(0)

    def cut_anywhere(X, n_components, weights, **options):
        edges = np.sort(rng.integers(len(X) + 1, size=3))
        return fsd.pca(cut(X, *edges), n_components, weights=cut(weights, *edges), **options)

    check_generated(cut_anywhere, fuzz.cases(40))


@pytest.mark.parametrize("shuffled", [False, True])
def test_weights_that_are_a_column_of_the_table(shuffled):
    X, w = table()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(w=w, heavy=w > 0.5)
    lazy = dd.from_pandas(frame, npartitions=3)
    lazy = lazy.shuffle("a") if shuffled else lazy
    assert_same(fsd.pca(lazy, weights=lazy.w), fs.pca(frame, weights=w))
    assert_same(fsd.pca(lazy[["a", "w"]], weights=lazy.w), fs.pca(frame[["a", "w"]], weights=w))


def test_huge_integers_are_never_rounded_silently():
    steps = np.random.default_rng(0).integers(1000, size=(20, 600))
    assert_same(fsd.pca(cut(steps + 2**62, 5), 3), fs.pca(steps + 2**62, 3))
    stamps = steps[:, :3] * 10**12 + 2**62
    assert_same(fsd.pca(cut(stamps, 5)), fs.pca(stamps))
    frame = pd.DataFrame({"a": steps[:, 0] / 7, "t": steps[:, 1] + 2**62})
    with pytest.raises(ValueError, match=r"'t'.*subtract an origin"):
        fsd.pca(dd.from_pandas(frame, npartitions=2))
    with pytest.raises(TypeError, match=r"'t'.*subtract an origin"):
        fsd.pca(dd.from_pandas(frame.astype({"t": "M8[ns]"}), npartitions=2))
