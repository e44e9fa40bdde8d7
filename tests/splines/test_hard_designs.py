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
