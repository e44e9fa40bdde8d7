"""The scikit-learn estimators, and the fit on Dask."""

import inspect
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth.sklearn import GAMClassifier, GAMRegressor
from tests.gam.data import table


def precisions(estimator):
    return {"check_sample_weight_equivalence_on_dense_data": "weights are precisions"}


@parametrize_with_checks([GAMRegressor(), GAMClassifier()], expected_failed_checks=precisions)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_adapters_have_every_keyword():
    keywords = set(inspect.signature(fs.gam).parameters)
    assert set(inspect.signature(fsd.gam).parameters) == keywords
    assert set(GAMRegressor().get_params()) == keywords - {"X", "y", "weights"}


def test_the_estimators_are_the_function_on_frames():
    frame = pd.DataFrame(table(family="binomial"))
    X, labels = frame[["a", "b", "g"]], frame.y.map({0: "no", 1: "yes"})
    expected = fs.gam(X, frame.y, family="binomial").fitted
    assert_allclose(GAMClassifier().fit(X, labels).predict_proba(X)[:, 1], expected)
    assert_allclose(GAMRegressor(family="binomial").fit(X, frame.y).predict(X), expected)
    assert cross_val_score(GAMClassifier(), X, frame.y + 2, cv=3).mean() > 0.6


@pytest.fixture
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same_fit(found, expected):
    assert_allclose(found.fitted.compute(), expected.fitted, rtol=1e-7, atol=1e-7)
    assert_allclose(found.residuals.compute(), expected.residuals, rtol=1e-7, atol=1e-6)
    assert found.coef_names == expected.coef_names
    for member in "df", "deviance", "reml", "aic", "deviance_explained", "correlation":
        assert getattr(found, member) == pytest.approx(getattr(expected, member), rel=1e-6)


@pytest.mark.usefixtures("in_this_thread")
@pytest.mark.parametrize(
    ("family", "n"), [("gaussian", 40_000), ("poisson", 40_000), ("gamma", 500)]
)
def test_dask_arrays_give_the_fit_in_memory(family, n):
    d = table(n, family)
    X, w = np.column_stack((d["a"], d["b"], np.arange(n) % 150)), 1 + d["b"]
    options = {"terms": "s(x0) + s(x1) + re(x2)", "family": family}
    lazy = da.from_array(X, chunks=(n // 3 + 7, 2))
    found = fsd.gam(lazy, da.from_array(d["y"], chunks=n // 4), weights=w, **options)
    assert_same_fit(found, expected := fs.gam(X, d["y"], weights=w, **options))
    assert_allclose(found(lazy).compute(), expected.fitted, rtol=1e-7, atol=1e-7)


@pytest.mark.usefixtures("in_this_thread")
def test_a_dask_frame_with_text_dates_gaps_and_correlated_noise():
    frame = pd.DataFrame(table(900))
    frame["day"] = pd.date_range("2020-01-01", periods=900, tz="Europe/Paris")
    frame["y"] += frame.z.rolling(5, min_periods=1).mean()
    frame.loc[:299, "a"] = np.nan  # a whole partition
    frame.loc[5, "g"] = "only here"
    frame.loc[400, "y"] = np.nan
    options = {"terms": "s(day) + s(a) + g", "offset": "b", "nan_policy": "omit"}
    lazy = dd.from_pandas(frame, npartitions=3)
    found, expected = fsd.gam(lazy, "y", **options), fs.gam(frame, "y", **options)
    assert expected.correlation > 0
    assert_same_fit(found, expected)
    assert_allclose(found.se(frame[400:]), expected.se(frame[400:]), rtol=1e-6)
    assert_allclose(found(lazy.partitions[2]).compute(), expected.fitted[600:], atol=1e-7)
    assert_allclose(pickle.loads(pickle.dumps(found))(frame[600:]), found(frame[600:]))
    assert len(found.plot_residuals()) == 3
    with pytest.raises(ValueError, match=r"X has 300 missing value.*'a'.* y has 1.*599 of the 900"):
        fsd.gam(lazy, "y", terms="s(a)")
    some = lazy[["b", "z"]]
    assert fsd.gam(some, some.z).terms == ("s(b)",)


@pytest.mark.usefixtures("in_this_thread")
def test_a_gaussian_fit_reads_each_chunk_four_times():
    reads, d = [], table(40_000)

    def read(block):
        reads.append(len(block))
        return block

    X = da.from_array(np.column_stack((d["a"], d["b"], d["y"])), chunks=(20_000, 3))
    fsd.gam(X.map_blocks(read, meta=np.empty((0, 0))), "x2", terms="s(x0, k=20) + s(x1, k=20)")
    assert reads == [20_000] * 8
