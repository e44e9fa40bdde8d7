"""Far outliers and tight clumps in x, and fine detail in y."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests.reference import bsplines as reference

FUNCTIONS = [fs.regression_spline, fs.penalized_spline]


def with_outlier(n, far):
    rng = np.random.default_rng(1)
    x = rng.random(n)
    truth = np.sin(8 * x)
    x[0] = far
    return x, rng.normal(truth, 0.3), truth


@pytest.mark.parametrize("far", [1e4, -1e4, 1e9, -1e9])
@pytest.mark.parametrize("natural", [False, True])
def test_an_outlier_on_either_side_costs_no_digits(far, natural):
    x, y, _ = with_outlier(60, far)
    fit = fs.regression_spline(x, y, n_knots=4, natural=natural)
    ends = "natural" if natural else "polynomial"
    expected = reference.fit(reference.Splines(fit.knots, (x.min(), x.max()), 3, ends), x, y)
    assert_allclose(fit.fitted, expected.fitted, 0, 1e-11)
    assert_allclose(fit.leverage, expected.leverage, 0, 1e-11)


@pytest.mark.parametrize("far", [1e6, -1e6, 1e9, -1e9])
@pytest.mark.parametrize(("order", "lam"), [(1, 0.1), (2, 1e-3), (2, 1e3), (3, 1e-5), (4, 1e-7)])
def test_nor_does_it_under_a_penalty(far, order, lam):
    x, y, _ = with_outlier(60, far)
    fit = fs.penalized_spline(x, y, n_knots=8, degree=order + 1, penalty_order=order, lam=lam)
    splines = reference.Splines(fit.knots, (x.min(), x.max()), order + 1, "linear")
    expected = reference.fit(splines, x, y, None, lam, order)
    assert_allclose(fit.fitted, expected.fitted, 0, 1e-9)
    assert_allclose(fit.leverage, expected.leverage, 0, 1e-9)


def test_reml_is_one_curve_across_the_change_of_coordinates():
    x, y, _ = with_outlier(60, 1e7)
    lams = np.geomspace(1e-6, 1e9, 6)
    fit = fs.penalized_spline(x, y, n_knots=8, lam=lams, criterion="reml")
    splines = reference.Splines(fit.knots, (x.min(), x.max()), 3, "linear")
    expected = [reference.fit(splines, x, y, None, lam).reml(2) for lam in fit.path["value"]]
    assert np.ptp(58 * np.log(fit.path["score"]) - expected) < 1e-6


@pytest.mark.parametrize("far", [1e9, 2e10, -1e12, 1e16, -1e20, 1e50, 1e99])
@pytest.mark.parametrize(
    ("function", "options", "limit"),
    [
        (fs.penalized_spline, {}, 1e10),
        (fs.penalized_spline, {"df": 8}, 1e10),
        (fs.penalized_spline, {"criterion": "reml", "penalty_order": 3}, 1e10),
        (fs.penalized_spline, {"penalty_order": 1}, 1e18),
        (fs.regression_spline, {}, 1e18),
        (fs.regression_spline, {"n_knots": 5, "degree": 7}, 1e18),
    ],
)
def test_a_far_outlier_is_fitted_or_refused(function, options, limit, far):
    x, y, truth = with_outlier(200, far)
    if abs(far) < limit:
        assert np.std((function(x, y, **options).fitted - truth)[1:]) < 0.08
    else:
        with pytest.raises(ValueError, match="far outliers"):
            function(x, y, **options)


@pytest.mark.parametrize(("scale", "order"), [(1e-99, 2), (1e99, 2), (1e70, 3), (1e-300, 1)])
def test_a_penalty_that_no_float_holds_is_refused(scale, order):
    x, y, _ = with_outlier(60, 0.5)
    with pytest.raises(ValueError, match="Rescale"):
        fs.penalized_spline(x * scale, y, penalty_order=order)


def test_polynomials_that_overflow_are_refused():
    x, y, _ = with_outlier(60, 0.5)
    fit = fs.regression_spline(x, y, n_knots=3, degree=7)
    bases = [make(x, df=10, degree=7) for make in (fs.bspline_basis, fs.truncated_power_basis)]
    for evaluate in fit, fit.se, *bases:
        assert np.isfinite(evaluate([1e15]).sum())
        with pytest.raises(ValueError, match="overflows"):
            evaluate([np.nan, -1e60])
    with pytest.raises(ValueError, match="overflows"):
        fs.truncated_power_basis(x * 1e30, df=10, degree=7).penalty()


@pytest.mark.parametrize("far", [100, -9999, 1e8])
@pytest.mark.parametrize("n", [50, 2000, 50_000])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_outlier_does_not_spoil_the_automatic_fit(function, n, far):
    x, y, truth = with_outlier(n, far)
    fit = function(x, y)
    assert np.mean((fit.fitted - truth)[1:] ** 2) < 40 * 0.3**2 / n
    assert 0.1 < fit.se(far) < 1


@pytest.mark.parametrize("jitter", [1e-6, 1e-10])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_noise_within_clumps_does_not_swing_the_curve(function, jitter):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 9, 300) + jitter * rng.normal(size=300)
    fit = function(x, rng.normal(np.sin(x)[:, None], 0.3, (300, 40)))
    assert np.abs(fit(np.linspace(0, 8, 50))).max() < 10


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_true_signal_within_clumps_is_followed(function):
    rng = np.random.default_rng(0)
    within = rng.random(3000)
    x, truth = rng.integers(0, 3, 3000) + 1e-6 * within, np.sin(6 * within)
    assert np.std(function(x, rng.normal(truth, 0.3)).fitted - truth) < 0.1


def test_a_fast_ripple_gets_more_than_the_usual_knots():
    rng = np.random.default_rng(0)
    x = rng.random(10_000)
    truth = np.sin(x[:, None] * [800, 8])
    y = rng.normal(truth, 0.3)
    fit = fs.regression_spline(x, y)
    assert (np.std(fit.fitted - truth, axis=0) < [0.1, 0.02]).all()
    assert fit.n_knots[1] == fs.regression_spline(x, y[:, 1]).n_knots


def test_jumps_that_the_levels_of_x_cannot_carry_are_refused():
    x = np.arange(6).repeat(3) / 8
    knots = np.array([2, 3, 3, 3, 4, 4]) / 8
    with pytest.raises(ValueError, match="cannot bridge a jump"):
        fs.penalized_spline(x, np.sin(9 * x), knots=knots, penalty_order=3, lam=1e-10)
