"""`by` on Dask equals `by` in memory."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.test_groups import POINTS, grouped


@pytest.mark.parametrize(
    "name", ["smoothing_spline", "penalized_spline", "regression_spline", "local_polynomial"]
)
def test_arrays(name):
    x, y, by = grouped()
    arrays = da.from_array(x, 70), da.from_array(y, 100)
    fit = getattr(fsd, name)(*arrays, by=da.from_array(10 * by, 70), weights=arrays[0] + 1)
    expected, own = getattr(fs, name)(x, y, by=10 * by, weights=x + 1), [40, 0, 40, 10]
    assert_array_equal(fit.groups, expected.groups)
    for member in "fitted", "residuals", "leverage", "df", "sigma", expected._amount_name:
        assert_allclose(np.asarray(getattr(fit, member)), getattr(expected, member), 1e-7, 1e-9)
    assert_allclose(fit(POINTS), expected(POINTS), 1e-7)
    assert_allclose(fit.band(POINTS, by=own), expected.band(POINTS, by=own), 1e-7)
    assert_allclose(fit[30].fitted, expected[30].fitted, 1e-7)


def test_a_frame_with_text_dates_and_gaps():
    x, y, by = grouped()
    time = pd.Timestamp("2024", tz="Europe/Paris") + pd.to_timedelta(x * 100, "D")
    table = pd.DataFrame({"time": time, "y": y, "site": np.array([*"abcde"])[by]})
    table.loc[3, "site"] = table.loc[5, "y"] = None
    frame, options = dd.from_pandas(table, 3), {"df": [[3, 4, 5, 6, 7]], "nan_policy": "omit"}
    fit = fsd.smoothing_spline(frame.time, frame.y, by=frame.site, **options)
    expected = fs.smoothing_spline(table.time, table.y, by=table.site, **options)
    assert_allclose(fit.fitted.compute(), expected.fitted, 1e-7)
    assert_allclose(fit(time[:2], by="c"), expected["c"](time[:2]), 1e-7)
    legend = fit.plot(Figure().subplots()).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == [*"abcde"]
    with pytest.raises(ValueError, match="by has 1 missing"):
        fsd.smoothing_spline(frame.time, frame.y, by=frame.site)
    with pytest.raises(ValueError, match="cannot be combined"):
        fsd.smoothing_spline(frame.time, frame.y, by=frame.site, shared=True)


def test_a_bundle_without_rows_or_bands_stops_no_other():
    """Group 0 has no usable row and group 2 is interpolated. Each is alone in its bundle."""
    by, x = np.repeat(np.arange(4), 40), np.tile(np.linspace(0, 6, 40), 4)
    y = np.random.default_rng(0).normal(np.sin(x), 0.2)
    y[:40] = y[82:120] = np.nan
    wanted = fs.smoothing_spline(x, y, by=by, nan_policy="omit")
    x, y, by = (da.from_array(values, 40) for values in (x, y, by))
    fit = fsd.smoothing_spline(x, y, by=by, nan_policy="omit")
    for read in [
        lambda f: f.se(1.0),
        lambda f: f.band([1.0, 2.0], by=[2, 3]),
        lambda f: f.integrate(1, 2),
        lambda f: f.solve(0.5).tolist(),
        lambda f: f.peaks().tolist(),
        lambda f: f.compact()(1.0),
        lambda f: f.compact().df,
        lambda f: np.isnan(f.sample(1.0, 2, rng=0)),
    ]:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            np.testing.assert_allclose(read(fit), read(wanted), rtol=1e-6)
    assert fit[1].criterion == "auto"
    with pytest.warns(RuntimeWarning, match="missing for 1 of 4 groups"):
        assert fit.compact().criterion == "auto"
