"""The data that users really hold, against every function: the same result, or a clear error."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsmooth as fs
from tests.functions import (
    AMOUNT,
    BASES,
    SMOOTHERS,
    assert_close,
    call,
    each,
    fixed,
    noisy,
    table,
)

REGRESSIONS = [*SMOOTHERS, "mars"]
FITS = [*REGRESSIONS, "pca"]
OF_ONE_VARIABLE = [*SMOOTHERS, *BASES, "lam_from_spar"]
EVERYTHING = [*OF_ONE_VARIABLE, "mars", "pca"]


def data_for(name):
    return table() if name in ("mars", "pca") else noisy()


def outcome(name, x, y, **options):
    """What any function makes of its data, as an array with a row for each row of x."""
    if name == "lam_from_spar":
        return np.full(len(x), np.log(fs.lam_from_spar(x, 0.5, **options)))
    if name in BASES:
        return sparse.csr_array(call(name, x, df=6, **options)(x)).toarray()
    if name == "pca":
        return fs.pca(x, **options).transform(x)
    return call(name, x, y, **options).fitted


def read_only(a):
    a = a.copy()
    a.setflags(write=False)
    return a


def in_pandas(dtype):
    def hold(a):
        index = np.arange(len(a))[::-1]  # rows pair by position, whatever the labels
        return (pd.Series if a.ndim == 1 else pd.DataFrame)(a, index=index).astype(dtype)

    return hold


CONTAINERS = {
    "list": np.ndarray.tolist,
    "int16": lambda a: a.astype(np.int16),
    "uint64": lambda a: a.astype(np.uint64),
    "float32": lambda a: a.astype(np.float32),
    "object": lambda a: a.astype(object),
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "fortran": np.asfortranarray,
    "read-only": read_only,
    "big-endian": lambda a: a.astype(">f8"),
    "masked": np.ma.masked_array,
    "pandas": in_pandas("float64"),
    "nullable": in_pandas("Int64"),
    "arrow": in_pandas("double[pyarrow]"),
    "polars": lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a, orient="row"),
    "xarray": xr.DataArray,
}


@each(EVERYTHING)
class TestContainers:
    def test_any_container_is_as_float64(self, name, tmp_path):
        def mapped(a):
            path = tmp_path / f"{id(a)}.npy"
            np.save(path, a)
            return np.load(path, mmap_mode="r")

        x, y = (np.round(1000 * (a + 3)) for a in data_for(name))
        w = 1.0 + np.arange(len(x)) % 3
        for kind, hold in {**CONTAINERS, "memory-mapped": mapped}.items():
            weighted = [{}, {}] if name in BASES else [{"weights": w}, {"weights": hold(w)}]
            found = outcome(name, hold(x), hold(y), **weighted[1])
            expected = outcome(name, x, y, **weighted[0])
            assert_allclose(found, expected, rtol=1e-12, atol=1e-9, err_msg=kind)

    def test_arguments_are_left_alone_and_nothing_is_printed(self, name, capsys):
        x, y = data_for(name)
        outcome(name, x, y)
        assert_array_equal(np.c_[x, y], np.column_stack(data_for(name)))
        assert x.flags.writeable
        assert capsys.readouterr() == ("", "")

    @pytest.mark.parametrize("order", [1, -1])
    def test_row_order_is_irrelevant(self, name, order):
        x, y = data_for(name)
        rows = x.reshape(len(x), -1)[:, 0].argsort()[::order]
        assert_close(outcome(name, x[rows], y[rows]), outcome(name, x, y)[rows])

    @pytest.mark.parametrize(
        ("spoil", "error", "message"),
        [
            (lambda x: np.where(x == x.max(), np.inf, x), ValueError, "infinite"),
            (lambda x: np.where(x == x.max(), np.nan, x), ValueError, "1 missing"),
            (lambda x: np.ma.masked_equal(x, x.max()), ValueError, "1 missing"),
            (lambda x: x + 1j, TypeError, "complex"),
            (lambda x: x.astype(str), TypeError, "text"),
            (lambda x: x[:0], ValueError, "empty|no rows"),
        ],
    )
    def test_bad_x_is_refused(self, name, spoil, error, message):
        x, y = data_for(name)
        x = spoil(x)
        with pytest.raises(error, match=message):
            outcome(name, x, y[: len(x)])


@each(OF_ONE_VARIABLE)
class TestOneVariable:
    def test_ranges_and_columns(self, name):
        x, y = np.arange(50.0), noisy(50)[1]
        for held in range(50), x[:, None], pd.DataFrame({"x": x}), pl.DataFrame({"x": x}):
            assert_close(outcome(name, held, y).ravel(), outcome(name, x, y).ravel())

    def test_two_columns_are_refused(self, name):
        with pytest.raises(ValueError, match=r"x must be one variable"):
            outcome(name, *table())

    def test_huge_integers_keep_their_last_digits(self, name):
        x, y = noisy()
        steps = ((x - x.min()) * 1000).astype(np.int64)
        assert_close(outcome(name, steps + 2**62 + 1, y), outcome(name, steps, y))

    def test_dates_and_durations_count_seconds(self, name):
        x, y = noisy()
        seconds = ((x - x.min()) * 1e4).astype(np.int64) * 60
        durations = seconds.astype("m8[s]")
        dates = np.datetime64("2024-03-29") + durations
        zoned = pd.Series(dates).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
        expected = outcome(name, seconds, y)
        for held in (
            *(dates.astype(f"M8[{unit}]") for unit in ("m", "ms", "ns")),
            dates.tolist(),
            zoned,
            zoned.tolist(),
            pd.DatetimeIndex(dates),
            pl.Series(dates.astype("M8[us]")).dt.replace_time_zone("UTC"),
            durations,
            pd.to_timedelta(durations),
        ):
            assert_close(outcome(name, held, y), expected)


@each(FITS)
class TestWeightsAndGaps:
    def test_zero_weights_are_absent_rows(self, name):
        x, y = data_for(name)
        first = x.reshape(len(x), -1)[:, 0]
        w = np.random.default_rng(1).uniform(0.5, 2, len(x))
        w[(first < 0.1) | (first > 0.93) | (np.abs(first - 0.5) < 0.04)] = 0
        y[w == 0] = 1e6
        keep = w > 0
        found = outcome(name, x, y, weights=w)
        assert_close(found[keep], outcome(name, x[keep], y[keep], weights=w[keep]))
        assert np.isfinite(found).all()

    @pytest.mark.parametrize("factor", [1e-9, 1e9])
    def test_the_scale_of_the_weights_is_irrelevant(self, name, factor):
        x, y = data_for(name)
        w = np.random.default_rng(1).uniform(0.5, 2, len(x))
        assert_close(outcome(name, x, y, weights=w * factor), outcome(name, x, y, weights=w), 1e-7)

    def test_wildly_unequal_weights(self, name):
        x, y = data_for(name)
        w = 10 ** np.random.default_rng(1).uniform(-6, 6, len(x))
        assert np.abs(outcome(name, x, y, weights=w)).max() < 100

    @pytest.mark.parametrize(
        ("weights", "message"),
        [
            (np.r_[-1.0, np.ones(119)], "negative"),
            (np.zeros(120), "all zero"),
            (np.ones(119), "length"),
            (np.r_[np.inf, np.ones(119)], "infinite"),
            (np.r_[np.nan, np.ones(119)], 'nan_policy="omit"'),
        ],
    )
    def test_bad_weights_are_refused(self, name, weights, message):
        with pytest.raises(ValueError, match=f"weights.*{message}"):
            outcome(name, *data_for(name), weights=weights)

    def test_a_row_missing_x_is_left_out_and_gets_nan(self, name):
        x, y = data_for(name)
        expected = outcome(name, x[2:], y[2:])
        x[:2] = np.nan
        found = outcome(name, x, y, nan_policy="omit")
        assert_close(found[2:], expected)
        assert np.isnan(found[:2]).all()

    def test_a_misspelt_nan_policy(self, name):
        with pytest.raises(ValueError, match="nan_policy must be one of 'raise', 'omit'"):
            outcome(name, *data_for(name), nan_policy="drop")


@each(REGRESSIONS)
class TestResponses:
    def test_unequal_lengths(self, name):
        x, y = data_for(name)
        with pytest.raises(ValueError, match=r"120.*119"):
            call(name, x, y[1:])

    @pytest.mark.parametrize(
        "hold",
        [
            np.array,
            np.ma.masked_invalid,
            lambda y: pd.Series(y).astype("Float64"),
            lambda y: pl.Series(y, nan_to_null=True),
            lambda y: [None if v != v else v for v in y],
        ],
    )
    def test_missing_y(self, name, hold):
        x, y = data_for(name)
        rest = call(name, x[3:], y[3:])
        y[:3] = np.nan
        with pytest.raises(ValueError, match=r'y has 3 missing.*nan_policy="omit"'):
            call(name, x, hold(y))
        fit = call(name, x, hold(y), nan_policy="omit")
        assert_close(fit.fitted, rest(x))
        assert np.isnan(fit.residuals[:3]).all()
        assert fit.gcv == pytest.approx(rest.gcv)

    def test_booleans(self, name):
        x, y = data_for(name)
        assert_close(call(name, x, y > 0).fitted, call(name, x, 1.0 * (y > 0)).fitted)

    @pytest.mark.parametrize(
        ("shift", "scale"), [(1e9, 1), (0, 1e9), (0, 1e-9), (0, -1), (-1e9, 1e3)]
    )
    def test_units_are_irrelevant(self, name, shift, scale):
        x, y = (np.round(a * 2**20) / 2**20 for a in data_for(name))  # so that a shift is exact
        expected = call(name, x, y).fitted
        if not (name == "mars" and scale < 0):  # its knots are counted from the left
            assert_close(call(name, x * scale + shift, y).fitted, expected, 1e-7)
        assert_close((call(name, x, y * scale + shift).fitted - shift) / scale, expected, 1e-6)

    @pytest.mark.parametrize("scale", [1e-200, 1e200])
    def test_y_whose_squares_no_float_holds(self, name, scale):
        x, y = data_for(name)
        try:
            found = call(name, x, y * scale).fitted / scale
        except ValueError as error:
            found = error
        if isinstance(found, ValueError):
            assert "rescale" in str(found)
        else:
            assert_close(found, call(name, x, y).fitted, 1e-7)

    @pytest.mark.parametrize("value", [0, 0.1, 1e9])
    def test_constant_y(self, name, value):
        x, _ = data_for(name)
        fit = call(name, x, np.full(len(x), value))
        assert_allclose(fit.fitted, value, rtol=1e-14)
        assert "nan" not in repr(fit)

    def test_a_fit_owns_its_data_and_is_immutable(self, name):
        x, y = data_for(name)
        fit, expected = call(name, x, y), call(name, *data_for(name))
        x[:], y[:] = 0, 0
        assert_array_equal(fit.residuals, expected.residuals)
        with pytest.raises(ValueError, match="read-only"):
            fit.fitted[0] = 1
        with pytest.raises(AttributeError):
            fit.gcv = 0

    def test_missing_and_empty_x_new(self, name):
        x, y = data_for(name)
        fit = call(name, x, y)
        x[0] = np.nan
        assert_close(fit(x), np.r_[np.nan, fit.fitted[1:]])
        assert fit(x[:0]).shape == (0,)


@each(SMOOTHERS)
class TestSmoothers:
    def test_x_new_keeps_its_shape(self, name):
        fit = call(name, *noisy())
        points = np.array([[0.9, 0.1, 0.5], [-0.2, 0.1, 1.3]])
        assert isinstance(fit(0.5), float)
        assert_close(fit(points), np.vectorize(fit)(points))
        assert fit([]).shape == (0,)
        with pytest.raises(ValueError, match="x_new has infinite"):
            fit([np.inf])
        with pytest.raises(ValueError, match="largest size in x_new"):
            fit([np.nan, -1e200])

    def test_the_statistics_are_as_defined(self, name):
        x, y = noisy()
        w = np.random.default_rng(1).uniform(0.5, 2, x.size)
        plain = {"robust_iters": 0} if name == "lowess" else {}
        fit = call(name, x, y, weights=w, **fixed(name), **plain)
        assert_close(fit.fitted, fit(x))
        assert_close(fit.residuals, y - fit.fitted)
        assert fit.df == pytest.approx(fit.leverage.sum())
        mean_square = np.average(fit.residuals**2, weights=w)
        assert fit.gcv == pytest.approx(mean_square / (1 - fit.df / x.size) ** 2)
        left_out = fit.residuals / (1 - fit.leverage)
        assert fit.loocv == pytest.approx(np.average(left_out**2, weights=w))

    @pytest.mark.parametrize(
        "x",
        [
            np.arange(120) % 6,
            np.r_[np.zeros(100), np.arange(20)],
            np.arange(120) // 2,
            np.r_[np.linspace(0, 1e-9, 100), np.arange(1, 21)],
        ],
        ids=["levels", "mostly equal", "pairs", "clump"],
    )
    def test_tied_and_clumped_x(self, name, x):
        y = np.sin(x / np.max(x) * 3) + np.random.default_rng(0).normal(0, 0.1, 120)
        fit = call(name, x, y)
        assert np.std(fit.residuals) < 0.2
        assert np.abs(fit(np.linspace(0, np.max(x), 77))).max() < 2
        rows = np.random.default_rng(1).permutation(120)
        assert_close(call(name, x[rows], y[rows]).fitted, fit.fitted[rows], 1e-7)

    @pytest.mark.parametrize("nudge", [lambda x: x + 1e-13, lambda x: np.nextafter(x, 2)])
    def test_nearly_tied_x(self, name, nudge):
        x, y = noisy(60)[0], noisy(120)[1]
        tied = call(name, np.r_[x, x], y, **fixed(name))
        assert_close(call(name, np.r_[x, nudge(x)], y, **fixed(name)).fitted, tied.fitted, 1e-7)

    @pytest.mark.parametrize("repeats", [1, 4])
    def test_one_two_and_three_distinct_x(self, name, repeats):
        assert_close(call(name, [2] * repeats, [7] * repeats)([2, 3]), [7, 7])
        for levels in [0.0, 1.0], [0.0, 1.0, 3.0]:
            x = np.repeat(levels, repeats)
            fit = call(name, x, 2 * x + 1)
            assert np.isfinite(fit([0.5, 4])).all()
            if name != "nadaraya_watson":
                assert_close(fit.fitted, 2 * x + 1)

    def test_y_on_a_line(self, name):
        x = noisy()[0]
        fit = call(name, x, 3 * x + 1)
        assert_close(fit.fitted, 3 * x + 1, 0.1 if name == "nadaraya_watson" else 1e-12)
        assert "nan" not in repr(fit)

    def test_dates_everywhere(self, name):
        x, y = noisy()
        start = np.datetime64("2024-01-01T00:00:00")
        seconds = np.round(x * 1e6)
        fit, plain = call(name, start + seconds.astype("m8[s]"), y), call(name, seconds, y)
        when = start + np.timedelta64(5, "D")
        for held in when, pd.Timestamp(when), when.item(), dt.date(2024, 1, 6):
            assert fit(held) == pytest.approx(plain(5 * 86400))
        if name != "nadaraya_watson":
            assert fit(when, deriv=1) == pytest.approx(plain(5 * 86400, deriv=1))
        assert np.isnan(fit(np.array(["NaT"], "M8[s]"))).all()
        with pytest.raises(ValueError, match="time zone"):
            fit(pd.Timestamp(when, tz="UTC"))
        with pytest.raises(TypeError, match="x held naive dates"):
            fit(0.5)

    def test_candidates(self, name):
        keyword, values = AMOUNT[name]
        x, y = noisy()
        fit = call(name, x, y, **{keyword: values})
        assert sorted(fit.path["value"]) == values
        best = fit.path["value"][fit.path["score"].argmin()]
        assert_close(fit.fitted, call(name, x, y, **{keyword: type(values[0])(best)}).fitted)

    @pytest.mark.parametrize("value", [-1, np.nan, [], "best"])
    def test_a_bad_amount_of_smoothing(self, name, value):
        keyword = AMOUNT[name][0]
        with pytest.raises((ValueError, TypeError), match=keyword):
            call(name, *noisy(), **{keyword: value})


@pytest.mark.parametrize(
    ("name", "option", "allowed"),
    [
        ("smoothing_spline", {"criterion": "cv"}, "loocv"),
        ("smoothing_spline", {"solver": "banded"}, "reinsch"),
        ("penalized_spline", {"shape": "monotone"}, "increasing"),
        ("penalized_spline", {"placement": "even"}, "uniform"),
        ("regression_spline", {"criterion": "aic"}, "gcv"),
        ("local_polynomial", {"kernel": "normal"}, "gaussian"),
        ("local_polynomial", {"bandwidth": "rule"}, "plugin"),
        ("loess", {"span": "auto"}, "loocv"),
        *((name, {"degree": 99}, r"from \d to \d") for name in SMOOTHERS[1:4]),
        ("loess", {"degree": 99}, r"from \d to \d"),
    ],
)
def test_a_wrong_option_lists_what_is_allowed(name, option, allowed):
    with pytest.raises(ValueError, match=f"{next(iter(option))}.*{allowed}"):
        call(name, *noisy(), **option)


@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        ("local_polynomial", "bandwidth"),
        ("lowess", "delta"),
        ("penalized_spline", "period"),
        ("regression_spline", "period"),
    ],
)
def test_widths_take_durations(name, keyword):
    x, y = noisy()
    seconds = np.round((x - x.min()) * 1e6)
    dates = np.datetime64("2024-01-01") + seconds.astype("m8[s]")
    expected = call(name, seconds, y, **{keyword: 2 * 86400}).fitted
    for two_days in dt.timedelta(2), np.timedelta64(48, "h"), pd.Timedelta("2D"):
        assert_close(call(name, dates, y, **{keyword: two_days}).fitted, expected)


@each(["penalized_spline", "regression_spline"])
def test_knots_take_dates(name):
    days, y = np.arange(120), noisy()[1]
    start = np.datetime64("2024-01-01")
    fit = call(name, start + days, y, knots=start + np.array([80, 30]))
    assert_array_equal(fit.knots, start + np.array([30, 80]))
    assert_close(fit.fitted, call(name, days, y, knots=[30, 80]).fitted, 1e-7)


@each(["local_polynomial", "nadaraya_watson", "loess"])
def test_a_huge_y_stays_in_its_windows(name):
    x, y = np.linspace(0, 1, 3000), noisy(3000)[1]
    spoiled = np.where(np.arange(3000) == 300, 1e13, y)
    found, expected = (call(name, x, v, **fixed(name)).fitted for v in (spoiled, y))
    assert_close(found[1200:], expected[1200:])


@each(["mars", "pca"])
class TestDegenerateColumns:
    def test_constant_duplicated_and_collinear(self, name):
        X, y = table()
        padded = np.c_[X, np.full(len(X), 0.1), X[:, 0], X[:, 0] - 2 * X[:, 1]]
        if name == "pca":
            assert_close(fs.pca(padded).explained_variance[3:], 0, 1e-25)
        else:
            assert fs.mars(padded, y).r2 > 0.9

    def test_more_columns_than_rows(self, name):
        X = np.random.default_rng(0).random((15, 40))
        assert np.isfinite(outcome(name, X, X[:, 0])).all()
