"""Awkward input on Dask gives what it gives in memory: the same fit, or the same error."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.dask.chunkings import cut
from tests.functions import fixed, noisy

METHODS = ["smoothing_spline", "penalized_spline", "regression_spline", "local_polynomial"]

x, y = noisy(60)
x, y = np.sort(x), y[np.argsort(x)]
ROW = np.arange(60)
STAMPS = 2**60 + 1000 * ROW
DAYS = pd.Series(pd.date_range("2024-01-01", periods=60))


def but(values, rows, value):
    return np.where(np.isin(ROW, rows), value, values)


def case(x=x, y=y, **options):
    return {"x": x, "y": y, **options}


OMIT = {"nan_policy": "omit"}
FITTED = {
    "ties": case(x.round(1)),
    "one ulp apart": case(but(x, [30], np.nextafter(x[29], 1))),
    "shifted": case(y=y + 1e6, weights=np.full(60, 1e-9)),
    "other dtypes": case(x.astype(">f4"), y > 0, weights=ROW % 3),
    "a column": case(x[:, None]),
    "masked": case(np.ma.masked_array(x, ROW == 4), np.ma.masked_array(y, ROW == 20), **OMIT),
    "nullable": case(pd.Series(x, dtype="Float64").where(ROW != 4), pd.Series(y), **OMIT),
    "zero weights at the ends": case(weights=1.0 * (abs(ROW - 30) < 20)),
    "constant": case(y=np.full(60, 3.0)),
}
CHOSEN = {
    "huge integers": case(STAMPS),
    "Arrow integers with a null": case(
        pd.Series(STAMPS, dtype="int64[pyarrow]").where(ROW != 4), **OMIT
    ),
    "zoned dates": case(DAYS.dt.tz_localize("Asia/Tokyo").where(ROW != 4), **OMIT),
    "durations": case(DAYS - DAYS[0]),
    "one distinct x": case(0 * x),
    "two distinct x": case(x.round()),
    "three distinct x": case((2 * x).round()),
}
REFUSED = {
    "missing x": case(but(x, [1, 50], np.nan)),
    "missing dates": case(DAYS.where(ROW != 4)),
    "missing y": case(y=but(y, [1, 50], np.nan)),
    "nothing left": case(y=y * np.nan, **OMIT),
    "infinite": case(y=but(y, [1, 50], -np.inf), **OMIT),
    "huge x": case(x * 1e200),
    "tiny y": case(y=np.c_[y, y * 1e-200]),
    "complex": case(y=y + 1j),
    "text": case(x.astype(str)),
    "a column of text": case(pd.Series(x).astype(str)),
    "dates in y": case(y=pd.DataFrame({"y": y, "day": DAYS})),
    "unequal lengths": case(y=y[1:]),
    "short weights": case(weights=x[1:]),
    "negative weights": case(weights=y),
    "zero weights": case(weights=0 * x),
    "two variables": case(np.c_[x, x]),
    "no rows": case(x[:0], y[:0]),
    "a misspelt option": case(nan_policy="skip"),
}


def lazy(values):
    if isinstance(values, pd.Series | pd.DataFrame):
        return dd.from_pandas(values, npartitions=3)
    if isinstance(values, np.ndarray):
        return da.from_array(values, chunks=(25, -1)[: values.ndim], asarray=False)
    return values


def on_dask(name, arguments):
    return getattr(fsd, name)(**{key: lazy(value) for key, value in arguments.items()})


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("kind", FITTED)
def test_the_same_fit(name, kind):
    arguments = FITTED[kind] | fixed(name, 1)
    fit, expected = on_dask(name, arguments), getattr(fs, name)(**arguments)
    assert_allclose(fit.fitted.compute(), expected.fitted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("kind", CHOSEN)
def test_the_same_fit_in_any_units_and_on_few_levels(name, kind):
    amount = {"regression_spline": {"n_knots": 0}, "local_polynomial": {"bandwidth": "plugin"}}
    arguments = CHOSEN[kind] | amount.get(name, {"lam": np.inf})
    fit, expected = on_dask(name, arguments), getattr(fs, name)(**arguments)
    assert_allclose(fit(lazy(arguments["x"])).compute(), expected.fitted, rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", REFUSED)
def test_the_same_error(kind):
    with pytest.raises((ValueError, TypeError)) as expected:
        fs.penalized_spline(**REFUSED[kind])
    with pytest.raises(expected.type) as found:
        on_dask("penalized_spline", REFUSED[kind])
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("hold", [np.array, pd.Series])
def test_points_are_checked_as_in_memory(name, hold):
    fit = on_dask(name, case(**fixed(name, 1)))
    for value, message in (1e200, "largest size in x_new"), (np.inf, "infinite"):
        with pytest.raises(ValueError, match=message):
            fit(lazy(hold([0.5, value]))).compute()
    assert_allclose(fit(lazy(hold([0.5, np.nan]))).compute(), [fit(0.5), np.nan])
    assert fit(lazy(hold(x[:0]))).compute().shape == (0,)


@pytest.mark.parametrize("library", [fs, fsd])
def test_repr_counts_the_rows_used(library):
    curves = np.c_[y, but(y, [1, 2], np.nan)]
    options = {"weights": but(1, [9], 0), "lam": 1, **OMIT}
    assert "(n=57, " in repr(library.penalized_spline(x, curves[:, 1], **options))
    assert "(n=57..59, " in repr(library.penalized_spline(x, curves, **options))


@pytest.mark.parametrize(
    ("name", "options"),
    [("regression_spline", {"knots": ["2024-01-20"]}), ("smoothing_spline", {"lam": 1e16})],
)
def test_dates_as_text(name, options):
    fit, expected = on_dask(name, case(DAYS, **options)), getattr(fs, name)(DAYS, y, **options)
    text = pd.Series(["2024-01-05", "2024-02-01T12:00"])
    for points in text, pd.to_datetime(text, format="ISO8601"):
        assert_allclose(fit(points), expected(text))
        assert_allclose(fit(lazy(points)).compute(), expected(text))


@pytest.mark.parametrize(
    ("name", "options"),
    [("penalized_spline", {"period": 365.25}), ("local_polynomial", {"bandwidth": 7})],
)
def test_a_bare_number_under_the_spacing_of_dates_is_refused(name, options):
    with pytest.raises(ValueError, match="duration"):
        on_dask(name, case(DAYS, **options))


def test_the_spacing_of_dates_is_that_of_all_chunks_together():
    times = DAYS.where(ROW != 59, DAYS[0] + pd.Timedelta(seconds=5))
    assert on_dask("local_polynomial", case(times, bandwidth=7)).bandwidth == 7
    with pytest.raises(ValueError, match="closer than 5 seconds"):
        on_dask("local_polynomial", case(times, bandwidth=4))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("smoothing_spline", {"df": 6}),
        ("penalized_spline", {}),
        ("regression_spline", {"n_knots": 3}),
        ("local_polynomial", {"bandwidth": 0.2}),
    ],
)
@pytest.mark.parametrize("empty", [[0], [0, 2], [0, 1, 2]])
def test_a_column_without_rows_gives_nan_as_in_memory(name, options, empty):
    x, grid = np.linspace(0, 1, 120), np.array([0.2, 0.5])
    y = np.random.default_rng(0).normal(np.sin(6 * x)[:, None], 0.2, (120, 3))
    y[:, empty] = np.nan
    expected = getattr(fs, name)(x, y, nan_policy="omit", **options)
    fit = getattr(fsd, name)(*(da.from_array(a, 60) for a in (x, y)), nan_policy="omit", **options)
    for found, wanted in [
        (fit(grid), expected(grid)),
        (fit(da.from_array(grid)), expected(grid)),
        (fit(dd.from_pandas(pd.Series(grid))).compute(), expected(grid)),
        (fit.fitted, expected.fitted),
        (fit.leverage, expected.leverage),
        (fit.df, expected.df),
    ]:
        assert_allclose(found, wanted, rtol=1e-6, atol=1e-9)
    assert_array_equal(np.isnan(fit.se(grid)), np.isnan(expected(grid)))
    if len(empty) < 3:
        assert_array_equal(np.isnan(fit.compact()(grid)), np.isnan(expected(grid)))
        assert_array_equal(fit.peaks()["curve"], expected.peaks()["curve"])
    for j in range(3):
        assert_allclose(fit[j](grid), expected[j](grid), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("smoothing_spline", {}),
        ("penalized_spline", {}),
        ("penalized_spline", {"quantile": [0.2, 0.8]}),
        ("regression_spline", {"n_knots": 3}),
        ("local_polynomial", {"bandwidth": 0.2}),
    ],
)
def test_one_of_many_curves_is_an_ordinary_fit_on_dask(name, options):
    rng, x, grid = np.random.default_rng(0), np.linspace(0, 1, 120), np.array([0.2, 0.5])
    y, w = rng.normal(np.sin(6 * x)[:, None] * [1, 2], 0.2), rng.uniform(1, 2, 120)
    x, y, w = (cut(a, 50, 50) for a in (x, y[:, 0] if "quantile" in options else y, w))
    whole = getattr(fsd, name)(x, y, weights=w, **options)
    one = whole[-1]
    assert type(one) is type(whole)
    assert_allclose(one(grid), whole(grid)[:, 1], rtol=1e-9)
    assert_allclose(one.se(grid), whole.se(grid)[:, 1], rtol=1e-6)
    assert_allclose(one.residuals.compute(), whole.residuals[:, 1].compute(), atol=1e-9)
    assert_allclose(one.df, whole.df[1], rtol=1e-9)
    with pytest.raises(TypeError, match="this fit has one curve"):
        one[0]
