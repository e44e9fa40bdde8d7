"""The data that users really hold, against every function: the same result, or a clear error."""

import datetime as dt
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth import formula
from fastsmooth._runtime import machine
from tests.functions import (
    AMOUNT,
    BASES,
    SMOOTHERS,
    SPLINES,
    assert_close,
    call,
    each,
    fixed,
    noisy,
    table,
)

REGRESSIONS = [*SMOOTHERS, "mars", "gam"]
FITS = [*REGRESSIONS, "pca"]
OF_ONE_VARIABLE = [*SMOOTHERS, *BASES, "lam_from_spar"]
EVERYTHING = [*OF_ONE_VARIABLE, "mars", "gam", "pca"]


def data_for(name):
    return table() if name in ("mars", "gam", "pca") else noisy()


def outcome(name, x, y, **options):
    """What any function makes of its data, as an array with a row for each row of x."""
    if name == "lam_from_spar":
        return np.full(len(y), np.log(fs.lam_from_spar(x, 0.5, **options)))
    if name in BASES:
        return sparse.csr_array(call(name, x, df=6, **options)(x)).toarray()
    if name == "pca":
        return fs.pca(x, **options).transform(x)
    return call(name, x, y, **options).fitted


def named(X):
    return dict(zip("abcdef", X.T, strict=False))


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
    "pyarrow": lambda a: pa.chunked_array([a[:50], a[50:]]) if a.ndim == 1 else pa.table(named(a)),
    "dict": lambda a: a if a.ndim == 1 else named(a),
}

FRAMES = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
    "record batch": pa.record_batch,
    "dict": dict,
    "xarray": lambda columns: xr.Dataset({k: ("row", v) for k, v in columns.items()}),
}
frames = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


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

    @pytest.mark.parametrize(
        "lazy",
        [
            pl.LazyFrame({"x": np.arange(120.0)}),
            pl.col("x"),
            pc.field("x"),
            {"x": pl.col("x")},
            dd.from_dict({"x": np.arange(120.0)}, 1),
        ],
        ids=["polars frame", "polars column", "arrow column", "in a dict", "dask frame"],
    )
    def test_lazy_input_is_refused(self, name, lazy):
        x, y = data_for(name)
        with pytest.raises(TypeError, match=r"[xX] is (a )?lazy"):
            outcome(name, lazy, y)
        if name in REGRESSIONS:
            with pytest.raises(TypeError, match=r"y is (a )?lazy"):
                call(name, x, lazy)
            with pytest.raises(TypeError, match=r"_new is (a )?lazy"):
                call(name, x, y)(lazy)

    @pytest.mark.parametrize(
        "hold",
        [
            pa.array,
            pl.Series,
            list,
            lambda items: pa.table({"x": items}),
            lambda items: pl.DataFrame({"x": items}),
            lambda items: pl.Series(items, dtype=pl.Int128),
            lambda items: {"x": items},
            lambda items: pd.array(items, "Int64"),
            lambda items: pd.Series(items, dtype="int64[pyarrow]"),
            lambda items: xr.DataArray(pd.array(items, "Int64")),
        ],
    )
    def test_huge_integers_with_a_null_keep_their_last_digits(self, name, hold):
        steps, y = np.arange(120), noisy()[1]
        held = hold([*(2**60 + steps[:-1]).tolist(), None])
        expected = outcome(name, np.r_[steps[:-1], np.nan], y, nan_policy="omit")
        if name == "lam_from_spar":
            assert np.log(fs.lam_from_spar(held, 0.5, nan_policy="omit")) == expected[0]
        else:
            assert_close(outcome(name, held, y, nan_policy="omit"), expected)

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
        if name == "gam" and message == "text":  # each distinct text is a level of a factor
            error, message = ValueError, "fit all 120 row"
        with pytest.raises(error, match=message):
            outcome(name, x, y[: len(x)])


@each(OF_ONE_VARIABLE)
class TestOneVariable:
    def test_ranges_and_columns(self, name):
        x, y = np.arange(50.0), noisy(50)[1]
        for held in range(50), x[:, None], *(frame({"x": x}) for frame in FRAMES.values()):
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
            pa.array(zoned),
            pa.array(dates),
            xr.DataArray(pd.DatetimeIndex(zoned)),
            durations,
            pa.array(durations),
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

    def test_missing_weights_count_with_the_other_rows(self, name):
        x, y = data_for(name)
        w = np.ones(120)
        x[:2] = w[1:4] = np.nan
        with pytest.raises(ValueError, match=r"and weights has 3 .* keeps 116 of the 120 rows"):
            outcome(name, x, y, weights=w)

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
        score = "reml" if name == "gam" else "gcv"
        assert getattr(fit, score) == pytest.approx(getattr(rest, score))

    @frames
    def test_the_error_names_the_columns_and_counts_what_is_left(self, name, frame):
        if name == "gam":
            pytest.skip("it has one response: see tests/gam")
        x, y = data_for(name)
        columns = {"u": y.copy(), "v": y.copy(), "w": y.copy()}
        x.reshape(120, -1)[:2, -1] = columns["u"][1:4] = columns["w"][9] = np.nan
        where, left = "x has 2 missing value.s.", "for each curve 116 to 118"
        if name == "mars":
            x, where, left = frame(named(x)), "X has 2 missing .* column.s. 'c'", "115"
        message = f"{where} and y has 4 .* column.s. 'u', 'w' .*keeps {left} of the 120 rows"
        with pytest.raises(ValueError, match=message):
            call(name, x, frame(columns))

    def test_repr_counts_the_rows_used(self, name):
        x, y = data_for(name)
        x[0] = y[1] = np.nan
        fit = call(name, x, y, weights=np.arange(120) != 2, nan_policy="omit")
        assert "(n=117," in repr(fit)
        assert "(n=117," in repr(pickle.loads(pickle.dumps(fit)))

    @frames
    def test_a_column_of_dates_in_y_is_refused(self, name, frame):
        x, y = data_for(name)
        dates = np.arange(120).astype("M8[ms]")
        for columns in {"y": y, "day": dates}, {"day": dates}:
            with pytest.raises(TypeError, match=r"y(\['day'\])? holds dates"):
                call(name, x, frame(columns))

    @pytest.mark.parametrize(
        ("spoil", "message"),
        [
            (lambda y: np.r_[np.inf, y[1:]], "y has 1 infinite"),
            (lambda y: y + 1j, "y holds complex"),
            (lambda y: y.astype(str), "y holds text"),
            (lambda y: pa.array(y.astype(str)), "y holds text"),
            (lambda y: {"u": y, "v": y[1:]}, "y needs 1-D columns of one length"),
        ],
    )
    def test_bad_y_is_refused(self, name, spoil, message):
        x, y = data_for(name)
        with pytest.raises((ValueError, TypeError), match=message):
            call(name, x, spoil(y))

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
        for held in when, pd.Timestamp(when), when.item(), dt.date(2024, 1, 6), "2024-01-06":
            assert fit(held) == pytest.approx(plain(5 * 86400))
        if name != "nadaraya_watson":
            assert fit(when, deriv=1) == pytest.approx(plain(5 * 86400, deriv=1))
        assert np.isnan(fit(np.array(["NaT"], "M8[s]"))).all()
        with pytest.raises(ValueError, match="time zone"):
            fit(pd.Timestamp(when, tz="UTC"))
        with pytest.raises(TypeError, match="x held naive dates"):
            fit(0.5)

    def test_dates_as_text(self, name):
        dates, y = pd.date_range("2024-01-01", periods=120), noisy()[1]
        fit = call(name, dates, y)
        text = ["2024-02", "2024-02-03", "2024-02-03 12:30", "2024-02-03T12:30:15.25", None]
        expected = fit(np.array(text, "M8[ms]"))
        for hold in list, np.array, pd.Series, pl.Series, pa.array:
            assert_array_equal(fit(hold(text)), expected)
        for wrong in "03/02/2024", "20240203", "2024-02-30", "now", "":
            with pytest.raises(ValueError, match=r"x_new holds .* not an ISO date"):
                fit(wrong)
        for beyond in "3024-01-05T00:00:00.000000001", ["3024-01-05", dates.as_unit("ns")[0]]:
            with pytest.raises(ValueError, match="1678 to 2261"):
                fit(beyond)
        with pytest.raises(ValueError, match="time zone"):
            fit("2024-02-03T12:30Z")
        with pytest.raises(TypeError, match="x_new holds text"):
            call(name, *noisy())("2024-02-03")

    @pytest.mark.parametrize("hold", [pd.Series, xr.DataArray, pa.array, pl.Series])
    def test_a_time_zone_is_kept(self, name, hold):
        dates = pd.date_range("2024-01-01", periods=120, tz="Asia/Tokyo")
        fit = call(name, hold(dates), noisy()[1])
        same_time = [dates[9], "2024-01-10T00:00+09:00", "2024-01-09T15:00Z"]
        assert_close(fit(same_time), fit.fitted[9])
        assert_close(fit(pa.array(dates)[9]), fit.fitted[9])
        for naive in "2024-01-10", np.datetime64("2024-01-10"), [dates[9], "2024-01-10"]:
            with pytest.raises(ValueError, match="time zone"):
                fit(naive)

    def test_a_huge_deriv_is_refused(self, name):
        fit = call(name, *noisy())
        for member in fit, fit.se, fit.band:
            with pytest.raises(ValueError, match="deriv must be an integer from 0 to 100"):
                member(0.5, deriv=10**20)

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
        ("loess", {"span": "best"}, "loocv"),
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


@each(["penalized_spline", "regression_spline", "bspline_basis"])
def test_a_period_of_times_takes_text(name):
    dates, y = np.datetime64("2024-01-01") + np.arange(120), noisy()[1]
    expected = outcome(name, dates, y, period=dt.timedelta(14))
    assert_close(outcome(name, dates, y, period="2 weeks"), expected)
    with pytest.raises(ValueError, match="days, weeks or years; got '1 month'"):
        outcome(name, dates, y, period="1 month")
    with pytest.raises(TypeError, match="period holds text"):
        outcome(name, np.arange(120), y, period="2 weeks")


@each(["penalized_spline", "regression_spline"])
def test_knots_take_dates(name):
    days, y = np.arange(120), noisy()[1]
    start = np.datetime64("2024-01-01")
    fit = call(name, start + days, y, knots=start + np.array([80, 30]))
    assert_array_equal(fit.knots, start + np.array([30, 80]))
    assert_close(fit.fitted, call(name, days, y, knots=[30, 80]).fitted, 1e-7)


@each(["penalized_spline", "regression_spline", *BASES])
def test_knots_and_bounds_take_text(name):
    data = np.datetime64("2024-01-01") + np.arange(120), noisy()[1]
    text = {"knots": ["2024-03-01", "2024-02-01T06:00"], "bounds": ("2023-12", "2024-06")}
    result = call(name, *data[: 1 if name in BASES else 2], **text)
    assert_array_equal(result.knots, np.array(text["knots"][::-1], "M8[m]"))


@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        ("local_polynomial", "bandwidth"),
        ("nadaraya_watson", "bandwidth"),
        ("penalized_spline", "period"),
        ("regression_spline", "period"),
        ("bspline_basis", "period"),
    ],
)
def test_a_bare_width_under_the_spacing_of_dates_is_refused(name, keyword):
    dates, y = np.datetime64("2020-01-01T00:00:00") + 86400 * np.arange(1500), noisy(1500)[1]
    with pytest.raises(ValueError, match=rf"{keyword}=365.25 counts seconds.*days=365.25"):
        outcome(name, dates, y, **{keyword: 365.25})
    in_seconds = outcome(name, dates, y, **{keyword: 365.25 * 86400})
    assert_close(in_seconds, outcome(name, dates, y, **{keyword: dt.timedelta(365.25)}))
    dates[-1] = dates[0] + 60  # the smallest spacing, wherever its rows are
    assert np.isfinite(outcome(name, dates, y, **{keyword: 365.25})).all()


def test_a_dense_result_that_cannot_fit_is_refused(monkeypatch):
    x, y = noisy(2000)
    X, response = table(2000)
    curves, model = fs.smoothing_spline(x, np.c_[y, -y]), fs.mars(X, response)
    dense_results = [
        lambda: curves(x),
        lambda: curves.band(x),
        lambda: fs.truncated_power_basis(x, df=9)(x),
        lambda: formula.bs(x, 9),
        lambda: model.basis(X),
        lambda: model.gradient(X),
        lambda: fs.pca(X).transform(X),
    ]
    with pytest.raises(ValueError, match=r"shape \(10000000, 100000\) needs 8,000.0 GB"):
        fs.truncated_power_basis([0, 1], df=10**5, placement="uniform")(np.zeros(10**7))
    monkeypatch.setattr(machine, "memory_limit", lambda _: 20_000)
    for make in dense_results:
        with pytest.raises(ValueError, match=r"a dense result of shape \(2000, "):
            make()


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


def labelled_matrix(columns):
    return xr.DataArray(pd.DataFrame(columns))


@each(["mars", "pca"])
@pytest.mark.parametrize("new", [*FRAMES.values(), labelled_matrix])
@pytest.mark.parametrize("old", [pd.DataFrame, pa.table, dict, labelled_matrix])
def test_columns_are_matched_by_name(name, old, new):
    X, y = table()
    shuffled = new({"extra": y} | dict(reversed(named(X).items())))
    result = fs.mars(old(named(X)), y) if name == "mars" else fs.pca(old(named(X)))
    apply = result if name == "mars" else result.transform
    assert result.columns == ("a", "b", "c")
    assert_close(apply(shuffled), outcome(name, X, y))
    with pytest.raises(ValueError, match=r"lacks the column.s. 'a'"):
        apply(new({"b": y, "c": y, "d": y}))


def test_the_index_that_an_arrow_table_carries_is_not_a_column():
    frame = pd.DataFrame(named(table()[0])).query("a > 0.5")
    assert fs.pca(pa.table(frame)).columns == ("a", "b", "c")


@frames
def test_columns_that_mars_does_not_use_have_no_effect(frame):
    X, _ = table()
    kinds = np.where(X[:, 1] < 0.5, "p", "q")
    columns = {"a": X[:, 0], "kind": kinds, "noise": X[:, 2], "tag": np.tile(["u", "v"], 60)}
    fit = fs.mars(frame(columns), 2 * X[:, 0] + (kinds == "p"))
    assert_array_equal(fit.importance > 0, [True, True, False, False])
    spoiled = columns | {"noise": np.full(120, np.nan), "tag": np.full(120, "unseen")}
    for new in frame(spoiled), frame({"kind": kinds, "a": X[:, 0]}):
        for member in fit, fit.basis, fit.gradient:
            assert_array_equal(member(new), member(frame(columns)))
    assert_close(fit({"a": 0.25, "kind": "p"}), [1.5])
    (level,) = (f.knot for term in fit.terms for f in term if f.name == "kind")
    other = "q" if level == "p" else "p"
    assert fit({"a": 0.25, "kind": "unseen"}) == fit({"a": 0.25, "kind": other})


def test_a_missing_value_in_an_arrays_unused_column_has_no_effect():
    X, _ = table()
    fit = fs.mars(X, 2 * X[:, 0])
    X[:, 1] = X[0, 0] = np.nan
    assert_close(fit(X), 2 * X[:, 0])
    assert_close(fit.gradient(X), np.r_[[[np.nan] * 3], [[2, 0, 0]] * 119])


@pytest.mark.parametrize(
    ("name", "keyword"),
    [
        *((name, "degree") for name in [*SMOOTHERS[1:4], "loess", "bspline_basis"]),
        *((name, "df") for name in [*SPLINES[:2], *BASES]),
        *((name, "n_knots") for name in SPLINES[1:]),
        ("penalized_spline", "penalty_order"),
        ("pca", "n_components"),
    ],
)
def test_a_size_beyond_the_limit_is_refused(name, keyword):
    data = data_for(name)[: 2 if name in REGRESSIONS else 1]
    with pytest.raises(ValueError, match=keyword):
        call(name, *data, **{keyword: 10**20})


@pytest.mark.parametrize("rows", [120, 3000])
@pytest.mark.parametrize("lazily", [False, True])
def test_pca_names_the_columns_that_miss_values(rows, lazily):
    frame = pd.DataFrame(named(table(rows)[0]))
    frame.loc[[0, 1], "a"] = frame.loc[[1, 119], "c"] = np.nan
    pca, X = (fsd.pca, dd.from_pandas(frame, 2)) if lazily else (fs.pca, frame)
    with pytest.raises(ValueError, match=f"4 missing .* 'a', 'c' .* {rows - 3} of the {rows} rows"):
        pca(X)
    assert f"(n={rows - 3}," in repr(pca(X, nan_policy="omit"))


def test_dask_gives_the_same_errors():
    days = pd.date_range("2020-01-01", periods=120)
    frame = pd.DataFrame({"day": days, "u": noisy()[1], "v": [np.nan, *range(119)]})
    lazy = dd.from_pandas(frame, 3)
    with pytest.raises(ValueError, match=r"column.s. 'v' .* each curve 119 to 120 of the 120"):
        fsd.penalized_spline(lazy["day"], lazy[["u", "v"]])
    with pytest.raises(ValueError, match="period=7 counts seconds"):
        fsd.penalized_spline(lazy["day"], lazy["u"], period=7)


@each(BASES)
class TestBases:
    def test_missing_empty_and_bad_x_new(self, name):
        basis = call(name, noisy()[0], df=6)
        rows = sparse.csr_array(basis([np.nan, 0.5])).toarray()
        assert_array_equal(np.isnan(rows).any(axis=1), [True, False])
        assert basis([]).shape == (0, 6)
        with pytest.raises(ValueError, match="x_new has infinite"):
            basis([np.inf])
        with pytest.raises(ValueError, match="deriv must be"):
            basis([0.5], deriv=10**20)

    @pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e9), (0, 1e-9)])
    def test_knots_follow_the_units(self, name, shift, scale):
        x = noisy()[0]
        knots = call(name, x * scale + shift, df=8).knots
        assert_close((knots - shift) / scale, call(name, x, df=8).knots, 1e-6)

    def test_knots_are_sorted_and_quantiles_that_coincide_merge(self, name):
        assert_array_equal(call(name, noisy()[0], knots=[0.7, 0.2, 0.2]).knots, [0.2, 0.2, 0.7])
        knots = call(name, np.r_[0, np.ones(100), 2], df=9).knots
        assert_array_equal(knots, [1])


@each(SPLINES[:2])
def test_the_limits_of_lam_and_df_are_reached_continuously(name):
    x, y = np.linspace(0, 1, 12), noisy(12)[1]
    line = np.polyval(np.polyfit(x, y, 1), x)
    options = {"knots": x[1:-1]} if name == "penalized_spline" else {}
    for amount in {"lam": 1e300}, {"lam": np.inf}, {"df": 2}:
        assert_close(call(name, x, y, **amount, **options).fitted, line)
    for amount in {"lam": 0}, {"lam": 1e-300}, {"df": 12}:
        assert_close(call(name, x, y, **amount, **options).fitted, y, 1e-7)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("smoothing_spline", {"df": 10}),
        ("penalized_spline", {"df": 10}),
        ("regression_spline", {"n_knots": 8}),
    ],
)
def test_more_than_three_distinct_x_can_hold(name, option):
    with pytest.raises(ValueError, match=r"\b3\b"):
        call(name, np.arange(120) % 3, noisy()[1], **option)


def test_a_knot_interval_with_no_data():
    x = np.r_[np.linspace(0, 1, 50), np.linspace(4, 5, 50)]
    knots = np.linspace(1.5, 3.5, 6)
    assert_close(fs.penalized_spline(x, 2 * x, knots=knots)(2.5), 5)
    with pytest.raises(ValueError, match=r"interval \[1\.5, 3\.5\]"):
        fs.regression_spline(x, 2 * x, knots=knots)


@each(["loess", "lowess"])
def test_a_robust_fit_whose_residuals_are_mostly_zero(name):
    x = np.arange(100.0)
    y = np.where(x == 50, 1e3, 2 * x)
    fit = call(name, x, y, span=0.1, robust_iters=10)
    assert np.isfinite(fit.fitted).all()
    assert_close(fit.fitted[:35], y[:35])


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e9), (0, 1e-9)])
def test_pca_follows_the_units(shift, scale):
    X = np.round(table()[0] * 2**20) / 2**20
    assert_close(outcome("pca", X * scale + shift, None) / scale, outcome("pca", X, None), 1e-6)


def test_scaling_a_constant_column_is_an_error_that_names_it():
    with pytest.raises(ValueError, match="'flat'"):
        fs.pca(named(table()[0]) | {"flat": np.full(120, 0.1)}, scale=True)
