"""MARS on Dask gives the model that memory gives."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.dask.chunkings import every_chunking, uneven
from tests.mars.cases import friedman


def assert_same(lazy, fit):
    assert lazy.terms == fit.terms
    assert_allclose(lazy.coef, fit.coef, rtol=1e-7)
    assert_allclose([lazy.gcv, lazy.r2], [fit.gcv, fit.r2], rtol=1e-9)
    assert_allclose(lazy.importance, fit.importance, atol=1e-9)
    assert_allclose(lazy.fitted.compute(), fit.fitted, atol=1e-8)
    assert_allclose(lazy.residuals.compute(), fit.residuals, atol=1e-8)


def shop(n):
    """Levels and days that only some partitions hold."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.random(n), "town": rng.choice(["Bath", "Cork"], n)})
    frame.loc[n - 40 :, "town"] = "Ayr"
    frame["day"] = pd.date_range("2024-01-01", periods=n, freq="min", tz="Europe/Paris")[::-1]
    frame["size"] = pd.Categorical(rng.integers(3, size=n))
    trend = np.abs(np.arange(n) / n - 0.3) + 2 * (frame.town == "Ayr") + (frame["size"] == 1)
    return frame.assign(sales=trend - frame.price + 0.1 * rng.normal(size=n))


@every_chunking
def test_any_chunks(chunking):
    X, y, _ = friedman(400)
    y, w = np.c_[y, X[:, 0]], np.arange(400.0) % 4
    X[7, 0] = y[9, 1] = np.nan
    options = {"max_degree": 2, "nan_policy": "omit"}
    lazy_X, lazy_y, lazy_w = chunking(X, y, w)
    lazy, fit = (
        fsd.mars(lazy_X, lazy_y, weights=lazy_w, **options),
        fs.mars(X, y, weights=w, **options),
    )
    assert repr(lazy) == f"Dask{fit!r}"
    assert_allclose(lazy.fitted.compute(), fit.fitted, atol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rows_that_are_never_gathered(family):
    X, y, _ = friedman(90_000, p=5)
    y, w = np.maximum(y, 0).round(), np.minimum(np.arange(90_000.0) % 9, 2)
    options = {"family": family, "max_degree": 2, "max_terms": 41 if family == "gaussian" else 9}
    lazy_X, lazy_y, lazy_w = uneven(X, y, w)
    lazy = fsd.mars(lazy_X, lazy_y, weights=lazy_w, **options)
    assert_same(lazy, fs.mars(X, y, weights=w, **options))


@pytest.mark.parametrize("n", [900, 70_000])
def test_a_frame_of_text_dates_and_categories(n):
    frame = shop(n)
    lazy_frame, columns = dd.from_pandas(frame, npartitions=3), list(frame)[:-1]
    lazy = fsd.mars(lazy_frame[columns], lazy_frame["sales"])
    fit = fs.mars(frame[columns], frame["sales"])
    assert_same(lazy, fit)
    assert str(lazy) == str(fit)
    assert "[town = Ayr]" in str(fit)
    assert_allclose(lazy_frame.assign(guess=lazy(lazy_frame)).compute().guess, fit.fitted)
    assert_allclose(lazy.basis(lazy_frame).compute(), fit.basis(frame))
    assert_allclose(pickle.loads(pickle.dumps(lazy))(frame[:5]), fit.fitted[:5])


def test_predictions_line_up_after_a_shuffle():
    frame = dd.from_pandas(shop(300), npartitions=3).shuffle("price", shuffle_method="disk")
    fit = fsd.mars(frame[["price", "town"]], frame["sales"])
    found = frame.assign(guess=fit(frame)).compute()
    assert_allclose(found.guess, fit(found))
    with pytest.raises(ValueError, match="persist"):
        fit.fitted  # noqa: B018


def test_on_a_cluster(cluster):
    X, y, _ = friedman(70_000, p=5)
    lazy = fsd.mars(*uneven(X, y))
    assert_same(lazy, fs.mars(X, y))
    assert_allclose(lazy(da.from_array(X[:9], chunks=4)).compute(), lazy(X[:9]))


@pytest.mark.parametrize(
    ("column", "value"), [("a", np.nan), ("b", np.inf), ("y", np.nan), ("y", np.inf), ("w", -1)]
)
def test_errors_are_those_of_memory(column, value):
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 4)), columns=list("abyw"))
    frame.loc[[3, 25], column] = value
    messages = []
    for module, table in (fs, frame), (fsd, dd.from_pandas(frame, npartitions=3)):
        with pytest.raises(ValueError, match=r"has 2 ") as error:
            module.mars(table[["a", "b"]], table["y"], weights=table["w"])
        messages.append(str(error.value))
    assert messages[0] == messages[1]
