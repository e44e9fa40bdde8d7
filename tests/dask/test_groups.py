"""`by` on Dask equals `by` in memory."""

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
