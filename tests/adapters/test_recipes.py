"""The recipes of docs/integrations.md for pandas, Polars and xarray, against plain calls."""

import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd

RNG = np.random.default_rng(0)
TIME = np.datetime64("2024-01-01", "ms") + RNG.integers(10**10, size=120).astype("m8[ms]")
SITE = RNG.choice(["a", "b", "c"], 120)
LEVEL = np.where(RNG.random(120) < 0.05, np.nan, RNG.normal(size=120))
COLUMNS = {"time": TIME, "site": SITE, "level": LEVEL}
OPTIONS = {"df": 4, "nan_policy": "omit"}


def trend(rows):
    return fs.smoothing_spline(rows["time"], rows["level"], **OPTIONS).fitted


@pytest.fixture(scope="module")
def by_site():
    expected = np.empty(120)
    for site in "abc":
        rows = site == SITE
        expected[rows] = trend({"time": TIME[rows], "level": LEVEL[rows]})
    return expected


@pytest.mark.parametrize("sites", [["a"], ["a", "b", "c"]])
def test_pandas_by_group(by_site, sites):
    frame = pd.DataFrame(COLUMNS).query("site in @sites")
    fit = fs.smoothing_spline(frame.time, frame.level, by=frame.site, **OPTIONS)
    assert_allclose(frame.assign(trend=fit.fitted)["trend"], by_site[frame.index], atol=1e-9)


def test_dask_dataframe_by_group(by_site):
    frame = dd.from_pandas(pd.DataFrame(COLUMNS), npartitions=3)
    fit = fsd.smoothing_spline(frame.time, frame.level, by=frame.site, **OPTIONS)
    assert_allclose(fit.fitted.compute(), by_site, atol=1e-9)


def test_polars_by_group(by_site):
    frame = pl.DataFrame(COLUMNS).fill_nan(None)
    fit = fs.smoothing_spline(frame["time"], frame["level"], by=frame["site"], **OPTIONS)
    assert_allclose(frame.with_columns(trend=fit.fitted)["trend"], by_site, atol=1e-9)


def from_the_manual(name):
    """A function exactly as the page defines it."""
    page = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text("utf-8")
    namespace = {"fs": fs, "xr": xr}
    exec(re.search(rf"^def {name}\(.*?^(?=\w)", page, re.DOTALL | re.MULTILINE)[0], namespace)
    return namespace[name]


@pytest.mark.parametrize("chunks", [None, {"lat": 1, "lon": 2}])
def test_xarray_along_a_dimension(chunks):
    values = np.random.default_rng(1).normal(size=(2, 120, 3))
    values[1, 5, 2] = np.nan
    cube = xr.DataArray(values, {"time": TIME}, ("lat", "time", "lon"))
    smooth_along = from_the_manual("smooth_along")
    smooth = smooth_along(cube.chunk(chunks) if chunks else cube, "time", nan_policy="omit")
    assert (smooth.dims, smooth.chunks is None) == (cube.dims, chunks is None)
    for i, j in np.ndindex(2, 3):
        expected = fs.smoothing_spline(TIME, values[i, :, j], nan_policy="omit").fitted
        assert_allclose(smooth[i, :, j], expected, atol=1e-9)
