"""With `by`, each group gets the fit of a separate call."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
from tests.functions import AMOUNT, SMOOTHERS, assert_close, call, each, fixed

POINTS = np.array([0.9, 0.1, 0.5, 1.1])


def grouped(sizes=(30, 12, 45, 150, 21), seed=0):
    """Groups in random order. The third has ties."""
    rng = np.random.default_rng(seed)
    by = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x = rng.random(by.size)
    x[by == 2] = x[by == 2].round(1)
    return x, np.sin(x * (3 + by % 5)) + by + rng.normal(0, 0.2, by.size), by


def automatic(name):
    return {"span": "auto"} if AMOUNT[name][0] == "span" else {}


def assert_as_separate_calls(name, x, y, by, weights=None, **options):
    fit = call(name, x, y, by=by, weights=weights, **options)
    assert_array_equal(fit.groups, np.unique(by))
    for k, label in enumerate(fit.groups):
        rows = by == label
        alone = call(
            name, x[rows], y[rows], weights=weights if weights is None else weights[rows], **options
        )
        for member in "fitted", "residuals", "leverage":
            assert_allclose(getattr(fit, member)[rows], getattr(alone, member), 1e-7, 1e-7)
        for member in "df", "sigma", "loocv", "gcv", "correlation", fit._amount_name:
            assert_allclose(
                getattr(fit, member)[k], getattr(alone, member), 1e-6, 1e-7, err_msg=member
            )
        assert_allclose(fit(POINTS)[:, k], alone(POINTS), 1e-7, 1e-7)
        assert_allclose(fit[label].fitted, alone.fitted, 1e-7, 1e-7)
        assert repr(fit[label]) == repr(alone)
    return fit


@each(SMOOTHERS)
class TestEverySmoother:
    @pytest.mark.parametrize("options", [fixed, automatic])
    def test_equals_separate_calls(self, name, options):
        assert_as_separate_calls(name, *grouped(), **options(name))

    def test_weights_missing_values_and_a_long_group(self, name):
        x, y, by = grouped((40, 1100, 60))
        weights = np.random.default_rng(1).uniform(0.5, 2, x.size)
        x[::50], y[1::20], weights[2::25] = np.nan, np.nan, 0
        assert_as_separate_calls(name, x, y, by, weights, nan_policy="omit", **automatic(name))

    def test_points_in_their_own_groups(self, name):
        x, y, by = grouped()
        options = {"robust_iters": 0} if name == "lowess" else {}
        fit, own = call(name, x, y, by=by, **options), np.array([3, 0, 3, 1])
        assert_close(fit(x, by=by), fit.fitted)
        assert_close(fit(POINTS, by=1), fit[1](POINTS))
        alone = call(name, x[by == 1], y[by == 1], **options)
        assert_allclose(fit.se(POINTS)[:, 1], alone.se(POINTS), 1e-6)
        for read in fit, fit.se, lambda *a, **k: fit.band(*a, **k)[0]:
            assert_close(read(POINTS, by=own), read(POINTS)[np.arange(4), own])

    def test_groups_with_few_rows_or_none(self, name):
        x, y, by = grouped((1, 2, 3, 3, 40, 5))
        y[by == 5] = np.nan
        asks = {"smoothing_spline": {"df": 8}, "penalized_spline": {"df": 8}}
        asks |= {"regression_spline": {"n_knots": 4}, "local_polynomial": {"degree": 3}}
        for options in {}, asks.get(name, {}):
            fit = call(name, x, y, by=by, nan_policy="omit", **options)
            assert np.isnan([*fit.fitted[by == 5], fit.df[5], fit(0.5)[5], fit[5](0.5)]).all()
            assert np.isfinite([*fit.fitted[by < 5], *fit(0.5)[:5], *fit.df[:5]]).all()
            assert_close(fit.fitted[by == 4], call(name, x[by == 4], y[by == 4], **options).fitted)
        if name in asks:
            assert_close(fit.fitted[by < 4], y[by < 4])

    def test_pickles(self, name):
        x, y, by = grouped()
        fit = call(name, x, y, by=np.array([*"abcde"])[by])
        again = pickle.loads(pickle.dumps(fit))
        assert repr(again) == repr(fit)
        assert "groups=5" in repr(fit)
        assert_close(again.fitted, fit.fitted)
        assert_close(again["c"](POINTS), fit(POINTS)[:, 2])

    def test_amounts_for_each_group_and_shared(self, name):
        x, y, by = grouped((40, 50))
        keyword, values = AMOUNT[name]
        fit = call(name, x, y, by=by, **{keyword: [values]})
        assert_close(fit[1].fitted, call(name, x[by == 1], y[by == 1], **fixed(name, 1)).fitted)
        fit = call(name, x, y, by=by, shared=True, **{keyword: values})
        apart = [call(name, x[by == k], y[by == k], **{keyword: values}) for k in (0, 1)]
        assert_allclose(fit.path["score"][:, 0], np.mean([f.path["score"] for f in apart], axis=0))
        assert (
            np.ptp(getattr(call(name, x, y, by=by, shared=True, **automatic(name)), keyword)) == 0
        )


KEYWORDS = [
    ("smoothing_spline", {"df": 4.5}),
    ("smoothing_spline", {"lam": 0}),
    ("smoothing_spline", {"criterion": "loocv"}),
    ("smoothing_spline", {"criterion": "reml"}),
    ("smoothing_spline", {"correlation": 0.4}),
    ("smoothing_spline", {"rss": 2.0}),
    ("smoothing_spline", {"adaptive": True}),
    ("smoothing_spline", {"robust_iters": 2}),
    ("smoothing_spline", {"quantile": 0.7}),
    ("penalized_spline", {"expectile": 0.7, "df": 4}),
    ("penalized_spline", {"limits": (0, 3)}),
    ("local_polynomial", {"bandwidth": "plugin"}),
    ("local_polynomial", {"bandwidth": "gcv", "kernel": "biweight"}),
    ("local_polynomial", {"bandwidth": 0.02, "degree": 2}),
    ("local_polynomial", {"bandwidth": 0.1, "kernel": "uniform"}),
    ("local_polynomial", {"bandwidth": 0.1, "kernel": "gaussian"}),
    ("loess", {"span": 1.5, "degree": 3}),
    ("loess", {"span": 0.15}),
    ("lowess", {"span": 0.3}),
    ("lowess", {"delta": 0.1}),
]


@pytest.mark.parametrize(("name", "options"), KEYWORDS, ids=str)
def test_other_keywords(name, options):
    x, y, by = grouped((30, 25, 45))
    fit, grid = call(name, x, y, by=by, **options), np.linspace(1.1, -0.1, 150)
    for k in range(3):
        alone = call(name, x[by == k], y[by == k], **options)
        assert_allclose(fit.fitted[by == k], alone.fitted, 1e-6, 1e-6)
        assert_allclose([fit.df[k], fit[k].df], alone.df, 1e-6)
        for deriv in 0, 1:
            assert_allclose(fit(grid, deriv)[:, k], alone(grid, deriv), 1e-6, 1e-6)
        if hasattr(alone, "robustness_weights"):
            assert_allclose(fit.robustness_weights[by == k], alone.robustness_weights, atol=1e-6)


@each(["smoothing_spline", "lowess"])
def test_thousands_of_groups(name):
    x, y, by = grouped(np.random.default_rng(0).integers(1, 70, 2500))
    fit = call(name, x, y, by=by)
    assert_close(fit(x, by=by), fit.fitted)
    for k in range(0, 2500, 83):
        alone = call(name, x[by == k], y[by == k])
        assert_allclose(fit.fitted[by == k], alone.fitted, atol=1e-7)
        assert_allclose([fit.df[k], fit[k].df], alone.df, 1e-6)


@each(["regression_spline", "penalized_spline"])
def test_knots_of_many_kinds_of_group(name):
    """Ties, skewed x, ripples and no noise: some go many at a time, and some one by one."""
    rng = np.random.default_rng(0)
    by = np.arange(60).repeat(rng.choice([4, 10, 16, 30, 32, 64, 200], 60))
    x = rng.random(by.size)
    x = np.select([by % 4 == 1, by % 4 == 2], [x.round(1), np.exp(9 * x - 8)], x)
    y = np.sin(x * rng.choice([0, 3, 25], 60)[by]) + x
    y += rng.normal(size=x.size) * rng.choice([0, 0.02, 0.3], 60)[by]
    fit = call(name, x, y, by=by)
    assert {part.ragged for part in fit._parts} == {False, True}
    values, slopes = fit(POINTS), fit(POINTS, 1)
    for k in range(60):
        # A column of a 2-D y takes the ordinary solver, which a short curve alone does not.
        alone = call(name, x[by == k], y[by == k, None])[0]
        assert_allclose(call(name, x[by == k], y[by == k]).fitted, alone.fitted, atol=1e-7)
        assert_allclose(fit.fitted[by == k], alone.fitted, atol=1e-7)
        assert_allclose([values[:, k], slopes[:, k]], [alone(POINTS), alone(POINTS, 1)], 1e-6, 1e-6)
        assert fit.n_knots[k] == alone.n_knots


DAYS = np.array(["2024-01-01", "2024-01-02", "2024-03-01"], "M8[D]")
WORDS = np.array(["ant", "bee", "cat"])
KINDS = {
    "far integers": lambda k: np.array([-(2**62), 7, 2**62])[k],
    "small integers": lambda k: np.array([-100, 0, 100], np.int8)[k],
    "floats": lambda k: k / 2,
    "list": lambda k: k.tolist(),
    "text": lambda k: WORDS[k],
    "bytes": lambda k: WORDS.astype("S")[k],
    "tuples": lambda k: [("a", int(j)) for j in k],
    "dates": lambda k: DAYS[k],
    "date objects": lambda k: DAYS[k].tolist(),
    "pandas text": lambda k: pd.Series(WORDS[k]),
    "pandas category": lambda k: pd.Series(WORDS[k]).astype(pd.CategoricalDtype([*WORDS, "x"])),
    "pandas intervals": lambda k: pd.cut(k, [-1, 0, 1, 10]),
    "pandas nullable": lambda k: pd.array(k, "Int64"),
    "pandas zoned": lambda k: pd.DatetimeIndex(DAYS[k], tz="Europe/Paris"),
    "pandas periods": lambda k: pd.period_range("2024-01", periods=9, freq="M")[k],
    "pandas levels": lambda k: pd.MultiIndex.from_arrays([DAYS[k], WORDS[k]]),
    "polars text": lambda k: pl.Series(WORDS[k]),
    "polars category": lambda k: pl.Series(WORDS[k]).cast(pl.Categorical),
    "polars dates": lambda k: pl.Series(DAYS[k]),
    "arrow text": lambda k: pa.array(WORDS[k]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_labels_of_any_type(kind):
    x, y, by = grouped((20, 20, 20))
    labels, plain = KINDS[kind](by), fs.smoothing_spline(x, y, by=by)
    fit = fs.smoothing_spline(x, y, by=labels)
    assert_array_equal(fit.df, plain.df)
    assert_close(fit(x, by=labels), plain.fitted)
    first = labels[0].as_py() if kind.startswith("arrow") else labels[0]
    assert fit[first].df == fit[fit.groups[by[0]]].df == plain[by[0]].df
    assert_close(fit(x[0], by=first), plain.fitted[0])


def test_several_columns_of_labels():
    x, y, by = grouped((20, 20, 20, 20))
    fit = fs.smoothing_spline(x, y, by=pd.DataFrame({"a": WORDS[by // 2], "b": by % 2}))
    assert fit.groups.tolist() == [("ant", 0), ("ant", 1), ("bee", 0), ("bee", 1)]
    assert_close(fit["bee", 0].fitted, fit.fitted[by == 2])


def test_a_list_of_columns_and_keys_as_users_type_them():
    x, y, by = grouped((20, 20, 20, 20))
    days, doses = pl.Series(DAYS[by // 2]), (by % 2 / 10).astype(np.float32)
    fit, wanted = fs.smoothing_spline(x, y, by=[days, by % 2]), fs.smoothing_spline(x, y, by=by)
    assert_array_equal(fit.df, wanted.df)
    assert fit[DAYS[1].item(), 0].df == fit[str(DAYS[1]), 0].df == wanted[2].df
    with pytest.raises(KeyError):
        fit[DAYS[1].item(), 2]
    with pytest.raises(ValueError, match="same length"):
        fs.smoothing_spline(x, y, by=[days, by[1:]])
    assert fs.smoothing_spline(x, y, by=doses)[0.1].fitted.size == 40


def test_a_tuple_with_a_missing_part_is_a_missing_label():
    x, y, by = grouped((20, 20))
    labels = [("a", float("nan") if k else 0.0) for k in by]
    with pytest.raises(ValueError, match="by has 20 missing"):
        fs.smoothing_spline(x, y, by=labels)
    assert fs.smoothing_spline(x, y, by=labels, nan_policy="omit").groups.tolist() == [("a", 0)]


def test_a_compact_fit_draws_each_group_over_its_own_range():
    x, y, by = grouped((20, 2, 20))
    fit = fs.smoothing_spline(x + by, y, by=WORDS[by])
    full, compact = (each.plot(Figure().subplots()) for each in (fit, fit.compact()))
    assert [text.get_text() for text in compact.get_legend().get_texts()] == WORDS.tolist()
    for found, wanted in zip(compact.lines, full.lines, strict=True):
        assert_allclose(found.get_xydata()[[0, -1]], wanted.get_xydata()[[0, -1]], atol=1e-3)


def test_missing_unknown_and_misshapen_labels():
    x, y, by = grouped((20, 20))
    labels = [None, *WORDS[by[1:]].tolist()]
    with pytest.raises(ValueError, match="by has 1 missing"):
        fs.smoothing_spline(x, y, by=labels)
    fit = fs.smoothing_spline(x, y, by=labels, nan_policy="omit")
    assert np.isnan(fit.fitted).tolist() == [True] + [False] * 39
    assert np.isnan(fit([0.5, np.nan, 0.5], by=[None, "ant", "ant"])).tolist() == [
        True,
        True,
        False,
    ]
    with pytest.raises(KeyError, match="cat"):
        fit["cat"]
    with pytest.raises(ValueError, match="no group for, such as cat"):
        fit([0.5], by=["cat"])
    with pytest.raises(ValueError, match="same length"):
        fs.smoothing_spline(x, y, by=by[1:])
    with pytest.raises(TypeError, match="one label for each row"):
        fs.smoothing_spline(x, y, by="site")
    with pytest.raises(ValueError, match="cannot be combined"):
        fs.smoothing_spline(x, np.c_[y, y], by=by)
    with pytest.raises(ValueError, match="made with by"):
        fs.smoothing_spline(x, y)(x, by=by)
    with pytest.raises(ValueError, match="for the group by = 0, knots must lie within"):
        fs.regression_spline(x, y, by=by, knots=[2])


def test_dates_in_x_and_a_group_without_a_band():
    x, y, by = grouped((30, 2))
    dates = np.datetime64("2024-01-01") + (x * 1e7).astype("m8[s]")
    fit, day = fs.smoothing_spline(dates, y, by=by), dt.datetime(2024, 2, 1)
    alone = fs.smoothing_spline(dates[by == 0], y[by == 0])
    assert_allclose(fit.se(day), [alone.se(day), np.nan], 1e-6)


def test_the_picture_names_the_groups():
    x, y, by = grouped((20, 2, 20))
    fit = fs.smoothing_spline(x, y, by=pd.Series(WORDS[by], name="animal"))
    ax = fit.plot(Figure().subplots())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == WORDS.tolist()
    assert ax.get_legend().get_title().get_text() == "animal"
    assert ax.get_title("right") == "no band for 1 of 3 groups"
    for k, line in enumerate(ax.lines):
        assert np.ptp(line.get_xdata()) == np.ptp(x[by == k])
    assert len(fit.plot_path(Figure().subplots()).get_legend().get_texts()) == 3
    assert fit.plot_residuals(Figure().subplots()).collections
