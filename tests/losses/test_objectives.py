"""At a given λ, each fit is the minimum of its objective."""

import numpy as np
import pytest
from scipy.special import expit, logit

import fastsmooth as fs
from tests.functions import assert_close, call, each, noisy
from tests.reference import losses as reference

BOTH = ["smoothing_spline", "penalized_spline"]
X = np.random.default_rng(0).permutation(np.linspace(0, 1, 60).repeat(2))
Y = np.sin(6 * X) + np.random.default_rng(1).normal(0, 0.3, X.size)
W, LAM = 0.5 + np.arange(X.size) % 3, 2e-3


def minimum(fit, slope):
    return reference.minimum(X, fit.knots, LAM, slope, W)


@each(BOTH)
@pytest.mark.parametrize("tau", [0.02, 0.7])
def test_an_expectile(name, tau):
    def slope(eta):
        weight = 2 * np.where(eta < Y, tau, 1 - tau)
        return weight * (eta - Y), weight

    fit = call(name, X, Y, weights=W, lam=LAM, expectile=tau)
    assert_close(fit.fitted, minimum(fit, slope), 1e-6)


@each(BOTH)
@pytest.mark.parametrize("tau", [0.1, 0.5])
def test_a_quantile(name, tau):
    fit = call(name, X, Y, weights=W, lam=LAM, quantile=tau)
    loss = fit._first_model().found.loss
    level, width = (np.interp(X, along.knots, along.values) for along in (loss.level, loss.width))

    def slope(eta):
        u = np.clip((eta - Y) / width, -1, 1)
        return 1 - 2 * level + (3 * u - u**3) / 2, 1.5 * (1 - u * u) / width

    assert_close(fit.fitted, minimum(fit, slope), 1e-6)


@each(BOTH)
def test_a_straight_quantile_is_near_that_of_linear_programming(name):
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    y = x + (1 + x) * rng.exponential(size=x.size)
    fit = call(name, x, y, lam=np.inf, quantile=0.8)
    assert (np.abs(fit.fitted - reference.regression_quantile(x, y, 0.8)) < 1.5 * fit.se(x)).all()


@each(BOTH)
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "negative_binomial", "tweedie"])
def test_a_family(name, family):
    counts = np.random.default_rng(2).poisson(np.exp(2 * Y))
    y = {"binomial": 1.0 * (Y > 0.3), "gamma": np.exp(Y)}.get(family, counts)
    fit = call(name, X, y, weights=W, lam=LAM, family=family)
    own = fit.family_parameters

    def slope(eta):
        mean = expit(eta) if family == "binomial" else np.exp(eta)
        rise = mean * (1 - mean) if family == "binomial" else mean
        variance = {
            "gamma": mean**2,
            "negative_binomial": mean + mean**2 / own.get("theta", 1),
            "tweedie": mean ** own.get("power", 1),
        }.get(family, rise)
        return 2 * (mean - y) * rise / variance, 2 * rise**2 / variance

    link = logit if family == "binomial" else np.log
    assert_close(link(fit.fitted), minimum(fit, slope), 1e-5)


@each([*BOTH, "lowess"])
def test_a_robust_fit_is_the_plain_one_with_its_weights(name):
    y = Y + 10 * (np.arange(X.size) % 17 == 0)
    fit = call(name, X, y, weights=W, robust_iters=3)
    weights = fit.robustness_weights
    assert not weights[::17].any()
    assert np.median(weights) > 0.8
    if name == "lowess":
        earlier = fs.lowess(X, y, weights=W, robust_iters=2).residuals
        assert_close(weights, (1 - (earlier / np.median(6 * abs(earlier))) ** 2).clip(0) ** 2)
        return
    design, penalty = reference.design_and_penalty(X, fit.knots)
    weighted = design.T * (W * weights)
    coef = np.linalg.solve(weighted @ design + fit.lam * penalty, weighted @ y)
    assert_close(fit.fitted, design @ coef, 1e-8)


@each(BOTH)
def test_data_without_noise_are_reproduced(name):
    y = 3 * X + 1.1
    for loss in {"robust_iters": 3}, {"quantile": 0.9}, {"expectile": 0.1}:
        assert_close(call(name, X, y, **loss).fitted, y, 1e-6)
    assert_close(call(name, X, y, family="gamma").fitted, y, 1e-3)


def test_a_chosen_lam_gives_the_same_robust_fit_again():
    fit = fs.smoothing_spline(X, Y, robust_iters=2)
    assert_close(fs.smoothing_spline(X, Y, robust_iters=2, lam=fit.lam).fitted, fit.fitted)


@pytest.mark.parametrize("limits", [(-0.5, 0.6), (None, 0.2), (0.1, None)])
def test_limits(limits):
    fit = fs.penalized_spline(X, Y, n_knots=12, lam=LAM, limits=limits)
    low, high = limits[0] or -np.inf, limits[1] or np.inf
    assert_close(fit.fitted, reference.within_limits(X, Y, fit.knots, LAM, low, high), 1e-7)
    grid = np.linspace(-3, 4, 300)
    for values in fit(grid), *fit.band(grid):
        assert low <= values.min() <= values.max() <= high


@pytest.mark.parametrize(
    "loss", [{"robust_iters": 2}, {"quantile": 0.8}, {"expectile": 0.2}, {"family": "gamma"}]
)
class TestEveryLoss:
    def test_shapes_limits_and_periods_hold(self, loss):
        grid, y = np.linspace(0, 1, 200), np.exp(Y)
        fit = fs.penalized_spline(X, y, shape="decreasing", limits=(0.7, 1.5), **loss)
        assert np.diff(fit(grid)).max() < 1e-9
        assert 0.7 - 1e-12 <= fit(1) < 1 < fit(0) <= 1.5 + 1e-12
        assert fit.band(grid, deriv=1)[1].max() < 1e-9
        cyclic = fs.penalized_spline(X + 3 * (X > 0.5), y, period=1, **loss)
        assert_close(cyclic(grid + 2), cyclic(grid))
        assert cyclic(0.25) > 3 * cyclic(0.8)

    @each(BOTH)
    def test_df_is_met_and_derivatives_follow_the_curve(self, name, loss):
        fit = call(name, X, np.exp(Y), df=6, **loss)
        assert fit.df == pytest.approx(6, abs=1e-4)
        assert fit.leverage.sum() == pytest.approx(6, abs=1e-4)
        at = np.array([0.21, 0.63])
        for k in 1, 2:
            assert_close(fit(at, k), (fit(at + 1e-6, k - 1) - fit(at - 1e-6, k - 1)) / 2e-6, 1e-5)

    @each(BOTH)
    def test_many_curves_and_groups_equal_separate_calls(self, name, loss):
        y = np.exp(np.c_[Y, np.where(X < 0.1, np.nan, Y[::-1])])
        alone = [call(name, X, column, nan_policy="omit", **loss) for column in y.T]
        together = call(name, X, y, nan_policy="omit", **loss)
        labels = np.repeat(["a", "b"], X.size)
        groups = call(name, np.r_[X, X], y.T.ravel(), by=labels, nan_policy="omit", **loss)
        for fit in together, groups:
            assert_close(fit(X), np.transpose([own(X) for own in alone]))
            assert_close(fit.se(X), np.transpose([own.se(X) for own in alone]))
        shared = call(name, X, y, nan_policy="omit", shared=True, **loss)
        assert shared.lam[0] == shared.lam[1]
        assert together.lam.min() <= shared.lam[0] <= together.lam.max()

    def test_units_and_order_do_not_matter(self, loss):
        fit, order = fs.smoothing_spline(X, np.exp(Y), **loss), X.argsort()
        moved = fs.smoothing_spline(1e6 * X[order] + 5, 1e-6 * np.exp(Y[order]), **loss)
        assert_close(1e6 * moved.fitted, fit.fitted[order], 1e-4)

    def test_on_dask(self, loss):
        import dask.array as da

        import fastsmooth.dask as fsd

        x, y = (da.from_array(values, chunks=70) for values in (X, np.exp(Y)))
        options = {"n_knots": 8, "placement": "uniform", **loss}
        lazy, fit = (
            fsd.penalized_spline(x, y, **options),
            fs.penalized_spline(X, np.exp(Y), **options),
        )
        assert_close(lazy.fitted.compute(), fit.fitted, 1e-6)
        assert_close(lazy.band(X), fit.band(X), 1e-6)
        if "robust_iters" in loss:
            assert_close(lazy.robustness_weights.compute(), fit.robustness_weights, 1e-6)


def test_several_quantiles_on_dask():
    import dask.array as da

    import fastsmooth.dask as fsd

    options = {"n_knots": 8, "placement": "uniform", "lam": LAM, "quantile": [0.2, 0.8]}
    lazy = fsd.penalized_spline(*(da.from_array(v, chunks=70) for v in (X, Y)), **options)
    assert_close(lazy.fitted.compute(), fs.penalized_spline(X, Y, **options).fitted, 1e-6)


def test_the_steps_on_runs_of_many_rows_end_at_the_exact_fit():
    x, y = noisy(50_000)
    y[::9] += 5
    fit = fs.smoothing_spline(x, y, robust_iters=3)
    plain = fs.smoothing_spline(x, y, weights=fit.robustness_weights, lam=fit.lam)
    assert_close(fit.fitted, plain.fitted, 1e-8)
    fit = fs.smoothing_spline(x, y, expectile=0.3)
    plain = fs.smoothing_spline(x, y, weights=np.where(fit.residuals > 0, 0.3, 0.7), lam=fit.lam)
    assert_close(fit.fitted, plain.fitted, 1e-5)


@each(BOTH)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantile": 0.5, "robust_iters": 1}, "robust_iters and quantile cannot be combined"),
        ({"expectile": 0.5, "family": "gamma"}, "expectile and family cannot be combined"),
        ({"quantile": 1}, "strictly between"),
        ({"quantile": []}, "a number or a sequence"),
        ({"expectile": -0.1}, "strictly between"),
        ({"family": "normal"}, "binomial"),
        ({"family": "poisson"}, "y must be at least 0"),
        ({"quantile": [0.1, 0.9], "by": X > 0.5}, "cannot be combined"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(ValueError, match=message):
        call(name, X, Y, **options)


def test_what_has_no_meaning_is_refused():
    for options in {"adaptive": True}, {"rss": 3}:
        with pytest.raises(ValueError, match="cannot be combined"):
            fs.smoothing_spline(X, Y, quantile=0.5, **options)
    for limits in (1, 1), (0, 1, 2), "ab":
        with pytest.raises(ValueError, match="limits must"):
            fs.penalized_spline(X, Y, limits=limits)
    with pytest.raises(ValueError, match="cannot be combined"):
        fs.gam(X, Y, quantile=0.5, family="gamma")
    fit = fs.smoothing_spline(X, Y > 0, family="binomial")
    with pytest.raises(ValueError, match="fit quantile="):
        fit.band(0.5, kind="prediction")
    with pytest.raises(ValueError, match="no SciPy spline"):
        fit.to_scipy()
    assert not hasattr(fit, "robustness_weights")
