"""Automatic choices, many curves, small data and errors."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs

both = pytest.mark.parametrize("function", [fs.regression_spline, fs.penalized_spline])


def data(n=300, frequency=8, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(frequency * x) + rng.normal(0, 0.3, n)


@pytest.mark.parametrize("criterion", ["loocv", "gcv", "reml"])
def test_the_search_finds_the_lowest_score(criterion):
    x, y = data()
    options = {"n_knots": 30, "criterion": criterion}
    fit = fs.penalized_spline(x, y, **options)
    grid = fs.penalized_spline(x, y, lam=np.geomspace(1e-12, 1e4, 500), **options)
    assert np.nanmin(fit.path["score"]) <= grid.path["score"].min() * (1 + 1e-7)


@pytest.mark.parametrize("criterion", ["loocv", "gcv"])
def test_the_number_of_knots_with_the_lowest_score_is_taken(criterion):
    x, y = data()
    fit = fs.regression_spline(x, y, criterion=criterion)
    counts = fit.path["value"]
    scores = [getattr(fs.regression_spline(x, y, n_knots=k), criterion) for k in counts]
    assert_allclose(fit.path["score"], scores, rtol=1e-10)
    assert fit.n_knots == counts[np.argmin(scores)]
    assert fs.regression_spline(x, y, n_knots=[0, 5, 299]).n_knots == 5
    assert fs.penalized_spline(x, y, n_knots=[0, 1, 8], criterion=criterion).n_knots == 8


@pytest.mark.parametrize("ripple", [0, 300, 4000])
def test_default_knots_do_not_limit_the_fit(ripple):
    x, y = data(30_000)
    truth = np.sin(8 * x) + 0.3 * np.sin(ripple * x)
    y += 0.3 * np.sin(ripple * x)
    ours, unlimited = fs.penalized_spline(x, y), fs.smoothing_spline(x, y)
    assert np.std(ours.fitted - truth) < 1.02 * np.std(unlimited.fitted - truth)
    assert ours.n_knots < 8 * ours.df
    assert fs.penalized_spline(x, y, lam=unlimited.lam).df == pytest.approx(unlimited.df, rel=0.015)


def test_data_without_noise_get_only_the_knots_that_they_need():
    x = data(100_000)[0]
    fit = fs.penalized_spline(x, np.sin(8 * x))
    assert fit.n_knots < 2000
    assert np.abs(fit.residuals).max() < 1e-7


@pytest.mark.parametrize(
    ("function", "outlier"),
    [(fs.regression_spline, 1e4), (fs.penalized_spline, 1e4), (fs.penalized_spline, -1e7)],
)
def test_a_far_outlier_in_x_does_not_spoil_the_choice(function, outlier):
    x, y = data(2000)
    fit = function(np.r_[x, outlier], np.r_[y, 0])
    assert np.std(fit(x) - np.sin(8 * x)) < 0.04


def test_crowded_periodic_knots_are_thinned_or_refused():
    x, y = data()
    levels = np.round(x * 10) / 10
    options = {"period": 1.05, "penalty_order": 3, "lam": 1e-6, "n_knots": 100}
    fit = fs.penalized_spline(levels + 1e-7 * x[::-1], y, **options)
    assert_allclose(fit.fitted, fs.penalized_spline(levels, y, **options).fitted, atol=1e-2)
    with pytest.raises(ValueError, match="no 4 knots may lie within"):
        fs.penalized_spline(x, y, period=1, knots=0.5 + 1e-10 * np.arange(4))


@pytest.mark.parametrize("df", [2.001, 5, 40, 250])
def test_df_is_met(df):
    assert fs.penalized_spline(*data(), df=df).df == pytest.approx(df, rel=1e-9)


@both
@pytest.mark.parametrize(("a", "b"), [(1e9, 1), (0, 1e9), (0, 1e-9)])
def test_automatic_fits_follow_shifts_and_scales(function, a, b):
    x, y = (values + 1e9 - 1e9 for values in data())
    fit = function(a + b * x, a + b * y, weights=np.full(x.size, b))
    assert_allclose((fit.fitted - a) / b, function(x, y).fitted, atol=1e-6 if a else 1e-9)


@both
def test_rows_of_no_weight_change_nothing(function):
    x, y = data()
    kept = (x > 0.1) & (np.abs(x - 0.5) > 0.05)
    fit, expected = function(x, y, weights=kept), function(x[kept], y[kept])
    assert_array_equal(fit.knots, expected.knots)
    assert_allclose(fit.fitted, expected(x), atol=1e-10)


@both
def test_few_distinct_x_and_exact_data(function):
    assert function([3], [2])([0, 3, 9]).tolist() == [2, 2, 2]
    assert_allclose(function([3, 3], [1, 3])([0, 9]), [2, 2])
    assert_allclose(function([0, 1, 1], [1, 2, 4])([-1, 2]), [-1, 5])
    assert 2 <= function([0, 1, 2], [0, 1, 0]).df <= 3
    x, _ = data()
    assert_array_equal(function(x, np.full(x.size, 0.1)).fitted, 0.1)
    line = function(x, 3 * x + 1)
    assert_allclose(line.fitted, 3 * x + 1, rtol=1e-13)
    assert line.df <= 4


@both
def test_seasonal_data_with_rounded_phases(function):
    months = np.arange(600) / 12 + 1970
    y = np.cos(2 * np.pi * months) + np.random.default_rng(0).normal(0, 0.1, 600)
    fit = function(months, y, period=1)
    grid = np.linspace(1900, 1901, 50)
    assert_allclose(fit(grid), np.cos(2 * np.pi * grid), atol=0.06)
    for deriv in range(3):
        assert fit(1970 - 1e-9, deriv) == pytest.approx(fit(1970 + 1e-9, deriv), abs=1e-5)


@both
def test_many_curves_equal_separate_calls(function):
    x = data()[0]
    y = np.column_stack([data(frequency=f)[1] for f in (0, 8, 60, 20, 8)])
    y[::7, 3] = np.nan
    fit = pickle.loads(pickle.dumps(function(x, y, nan_policy="omit")))
    assert np.unique(fit.n_knots).size > 1
    for j in range(5):
        alone = function(x, y[:, j], nan_policy="omit")
        assert_array_equal(fit.knots[: alone.n_knots, j], alone.knots)
        assert_allclose(fit.coef[: alone.coef.size, j], alone.coef, atol=1e-9)
        for name in "fitted", "leverage", "df", "sigma", "loocv":
            assert_allclose(getattr(fit, name)[..., j], getattr(alone, name), atol=1e-9)
        assert_allclose(np.array(fit.band([0.3]))[..., j], alone.band([0.3]), atol=1e-9)
    with pytest.raises(ValueError, match="own knots"):
        fit.to_scipy()


def test_amounts_for_many_curves():
    x, y = data()
    y = y[:, None] * np.linspace(0.1, 1, 70) + np.random.default_rng(1).normal(0, 0.3, (300, 70))
    lams = np.geomspace(1e-6, 1, 70)
    fit = fs.penalized_spline(x, y, lam=lams[None], n_knots=9)
    assert_allclose(fit.fitted[:, 66], fs.penalized_spline(x, y[:, 66], lam=lams[66], n_knots=9)(x))
    assert_allclose(fit.to_scipy()(x), fit.fitted, atol=1e-12)
    shared = fs.penalized_spline(x, y, shared=True, n_knots=9, criterion="loocv")
    for factor in 0.9, 1.1:
        other = fs.penalized_spline(x, y, lam=shared.lam[0] * factor, n_knots=9)
        assert shared.loocv.mean() < other.loocv.mean()
    assert np.ptp(fs.penalized_spline(x, y, shared=True).lam) == 0
    assert_allclose(fs.penalized_spline(x, y, df=[2, 8, 60], shared=True).df, 8)
    assert np.ptp(fs.regression_spline(x, y, shared=True).n_knots) == 0
    assert fs.regression_spline(x, y[:, :2], n_knots=[[1, 4]]).df.tolist() == [5, 8]


@both
def test_memory_beyond_the_copy_does_not_grow_with_the_rows(function):
    x, y = data(2_000_000)
    function(x[:70_000], y[:70_000], n_knots=[20, 40])
    tracemalloc.start()
    with fs.threads(1):
        function(x, y, n_knots=[20, 40])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes + y.nbytes + 4e6


def test_a_gap_is_bridged_or_named():
    x, y = data()
    kept, knots = np.abs(x - 0.5) > 0.15, np.arange(1, 20) / 20
    assert abs(fs.penalized_spline(x[kept], y[kept], knots=knots)(0.5) - np.sin(4)) < 0.3
    with pytest.raises(ValueError, match=r"interval \[0.35, 0.65\]"):
        fs.regression_spline(x[kept], y[kept], knots=knots)
    with pytest.raises(ValueError, match="3 distinct x allow at most 0 knots"):
        fs.regression_spline([0, 1, 2], [0, 1, 0], n_knots=8)


def test_repeated_knots_lower_the_continuity():
    x = np.linspace(0, 1, 101)
    kink = fs.penalized_spline(x, np.abs(x - 0.5), knots=[0.5] * 3, lam=np.inf)
    assert_allclose(kink.residuals, 0, atol=1e-13)
    assert kink.df == 3
    assert_allclose(fs.regression_spline(x, x >= 0.5, knots=[0.5] * 9).residuals, 0, atol=1e-13)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (fs.regression_spline, {"degree": 8}, "degree must be an integer from 0 to 7"),
        (fs.regression_spline, {"natural": True, "degree": 2}, "natural splines are cubic"),
        (fs.regression_spline, {"natural": True, "period": 1}, "drop period or natural"),
        (fs.regression_spline, {"n_knots": 2.5}, "whole number"),
        (fs.regression_spline, {"n_knots": 2, "knots": [0.5]}, "only one"),
        (fs.regression_spline, {"criterion": "reml"}, "'loocv', 'gcv'"),
        (fs.regression_spline, {"knots": [np.nan]}, "knots has missing"),
        (fs.penalized_spline, {"degree": 1}, "penalty_order must be from 0 to the degree"),
        (fs.penalized_spline, {"df": 11, "n_knots": 6}, "df must be from 2 to 10"),
        (fs.penalized_spline, {"df": 301}, "df must be from 2 to 300"),
        (fs.penalized_spline, {"period": -1}, "period must be one positive"),
        (fs.penalized_spline, {"period": 1, "bounds": (0, 2)}, "one period apart"),
        (fs.penalized_spline, {"knots": [0.5] * 4 + [0.50001] * 4}, "cannot bridge a jump"),
    ],
)
def test_errors(function, options, message):
    with pytest.raises(ValueError, match=message):
        function(*data(), **options)


@pytest.mark.parametrize("true_precisions", [False, True])
def test_uneven_weights_neither_fake_a_ripple_nor_hide_one(true_precisions):
    rng = np.random.default_rng(1)
    x, w = rng.random(30_000), rng.lognormal(size=30_000)
    y = np.sin(8 * x) + rng.normal(0, 0.3 / np.sqrt(w) if true_precisions else 0.3, x.size)
    assert fs.penalized_spline(x, y, weights=w).knots.size < 300
    assert fs.penalized_spline(x, y + 0.3 * np.sin(3000 * x), weights=w).df > 1000


def test_a_short_curve_gets_no_knots_that_the_ordinary_solver_finds_undetermined():
    # Rounded, skewed x with no noise: the most knots win, and barely have a row each.
    x = np.round(3 * np.random.default_rng(492).lognormal(3, 1, 100))
    assert_allclose(fs.regression_spline(x, np.sqrt(x)).fitted, np.sqrt(x), atol=0.01)


def test_an_exact_fit_ends_the_search_for_more_knots():
    x = np.random.default_rng(1).random(10_000)
    fit = fs.regression_spline(x, np.sin(6 * x))
    assert fit.path["value"].max() < 1000
    assert_allclose(fit.fitted, np.sin(6 * x), atol=1e-9)
