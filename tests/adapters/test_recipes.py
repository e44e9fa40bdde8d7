"""The recipes of docs/integrations.md for pandas, Polars and xarray, against plain calls."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastsmooth as fs

RNG = np.random.default_rng(0)
TIME = np.datetime64("2024-01-01", "ms") + RNG.integers(10**10, size=120).astype("m8[ms]")
SITE = RNG.choice(["a", "b", "c"], 120)
LEVEL = np.where(RNG.random(120) < 0.05, np.nan, RNG.normal(size=120))
COLUMNS = {"time": TIME, "site": SITE, "level": LEVEL}


def trend(rows):
    return fs.smoothing_spline(rows["time"], rows["level"], df=4, nan_policy="omit").fitted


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
    smooth = pd.concat(pd.Series(trend(rows), rows.index) for _, rows in frame.groupby("site"))
    assert_allclose(frame.assign(trend=smooth)["trend"], by_site[frame.index])


def test_polars_by_group(by_site):
    frame = pl.DataFrame(COLUMNS).fill_nan(None)
    smooth = pl.struct("time", "level").map_batches(
        lambda rows: trend(rows.struct.unnest()), return_dtype=pl.Float64
    )
    assert_allclose(frame.with_columns(trend=smooth.over("site"))["trend"], by_site)


def smooth_along(array, dim, **options):
    def block(y, x):
        fit = fs.smoothing_spline(x, y.reshape(-1, x.size).T, **options)
        return fit.fitted.T.reshape(y.shape).copy()

    return xr.apply_ufunc(
        block,
        array,
        array[dim],
        input_core_dims=[[dim], [dim]],
        output_core_dims=[[dim]],
        dask="parallelized",
        output_dtypes=[float],
    ).transpose(*array.dims)


@pytest.mark.parametrize("chunks", [None, {"lat": 1, "lon": 2}])
def test_xarray_along_a_dimension(chunks):
    values = np.random.default_rng(1).normal(size=(2, 120, 3))
    values[1, 5, 2] = np.nan
    cube = xr.DataArray(values, {"time": TIME}, ("lat", "time", "lon"))
    smooth = smooth_along(cube.chunk(chunks) if chunks else cube, "time", nan_policy="omit")
    assert (smooth.dims, smooth.chunks is None) == (cube.dims, chunks is None)
    for i, j in np.ndindex(2, 3):
        expected = fs.smoothing_spline(TIME, values[i, :, j], nan_policy="omit").fitted
        assert_allclose(smooth[i, :, j], expected, atol=1e-9)
