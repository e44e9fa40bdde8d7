import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline, CubicSpline
from scipy.sparse.linalg import spsolve

import fastsmooth as fs
from tests.reference import bsplines as reference


def noisy(x, seed=0):
    return np.sin(8 * x) + np.random.default_rng(seed).normal(0, 0.3, x.size)


@pytest.mark.parametrize("lam", [0, 1e-300, 1e-9, 1e-3, 1e6, 1e300, np.inf])
@pytest.mark.parametrize(
    ("degree", "order", "ends"), [(3, 2, "linear"), (4, 3, "linear"), (3, 2, "periodic")]
)
def test_every_result_matches_the_reference(lam, degree, order, ends):
    rng = np.random.default_rng(1)
    x, w = np.r_[rng.random(25) * 0.3, 1 - rng.random(25) * 0.3], rng.uniform(0.5, 2, 50)
    y, knots = noisy(x), [0.1, 0.2, 0.35, 0.4, 0.45, 0.5, 0.6, 0.8]
    options = {
        "degree": degree,
        "penalty_order": order,
        "period": 1 if ends == "periodic" else None,
    }
    fit = fs.penalized_spline(x, y, weights=w, knots=knots, bounds=(0, 1), lam=lam, **options)
    expected = reference.fit(reference.Splines(knots, (0, 1), degree, ends), x, y, w, lam, order)
    new = np.array([-0.2, 0.05, 0.42, 0.9, 1.3])
    for deriv in range(3):
        assert_allclose(fit(new, deriv), expected.curve(new, deriv), rtol=1e-8, atol=1e-9)
        assert_allclose(fit.to_scipy()(new, deriv), fit(new, deriv), rtol=1e-10, atol=1e-10)
    assert_allclose(fit.coef, expected.coef, rtol=1e-8, atol=1e-9)
    errors = (y - expected.fitted) / (1 - expected.leverage)
    assert fit.loocv == pytest.approx(w @ errors**2 / w.sum(), rel=1e-8)
    assert fit.sigma == pytest.approx(np.sqrt(expected.rss / (50 - expected.df)), rel=1e-9)


@pytest.mark.parametrize("lam", [1e-12, 1e-6, 1, 1e12])
@pytest.mark.parametrize("design", ["uniform", "clumps", "heavy tails"])
def test_a_knot_at_each_of_10_000_x_gives_the_smoothing_spline(design, lam):
    rng = np.random.default_rng(2)
    x = {
        "uniform": rng.random(10_000),
        "clumps": rng.integers(0, 100, 10_000) / 100 + rng.random(10_000) * 1e-11,
        "heavy tails": rng.standard_cauchy(10_000) / 10,
    }[design]
    y, w = noisy(x), rng.uniform(0.1, 10, x.size)
    fit = fs.penalized_spline(x, y, weights=w, knots=x, lam=lam)
    expected = fs.smoothing_spline(x, y, weights=w, lam=lam)
    assert_allclose(fit.fitted, expected.fitted, atol=1e-9)
    assert_allclose(fit.leverage, expected.leverage, atol=1e-9)


def test_the_limits_of_lam():
    x = np.sort(np.random.default_rng(3).random(200))
    y, grid = noisy(x), np.linspace(x[0], x[-1], 500)
    for options in {"lam": 0}, {"lam": 1e-300}, {"df": 200}:
        fit = fs.penalized_spline(x, y, **options)
        assert_allclose(fit(grid), CubicSpline(x, y, bc_type="natural")(grid), atol=1e-8)
        assert (fit.df, fit.loocv, fit.gcv, fit.sigma) == (200, np.inf, np.inf, 0)
    for options in {"lam": np.inf}, {"lam": 1e300}, {"df": 2}:
        fit = fs.penalized_spline(x, y, n_knots=10_000, placement="uniform", **options)
        assert_allclose(fit(grid), np.polyval(np.polyfit(x, y, 1), grid), atol=1e-11)


@pytest.mark.parametrize("n_knots", [30, 10_000])
def test_large_least_squares_matches_scipy_on_any_number_of_threads(n_knots):
    x = np.random.default_rng(4).random(600_000)
    y = noisy(x)
    with fs.threads(1):
        fit = fs.regression_spline(x, y, n_knots=n_knots)
    with fs.threads(3):
        assert (fs.regression_spline(x, y, n_knots=n_knots).coef == fit.coef).all()
    assert_allclose(fit.knots, np.quantile(x, np.linspace(0, 1, n_knots + 2)[1:-1]), rtol=1e-14)
    t = np.r_[[x.min()] * 4, fit.knots, [x.max()] * 4]
    design = BSpline.design_matrix(x, t, 3)
    assert_allclose(fit.coef, spsolve((design.T @ design).tocsc(), design.T @ y), atol=1e-11)


def test_scores_on_the_path_are_the_criteria():
    x = np.random.default_rng(5).random(40)
    y, w = noisy(x), np.linspace(1, 3, 40)
    lams, options = [1e-18, 1e-6, 1e-3, 1], {"weights": w, "n_knots": 5}
    fits = [fs.penalized_spline(x, y, lam=lam, **options) for lam in lams]
    paths = {
        criterion: fs.penalized_spline(x, y, lam=lams, criterion=criterion, **options).path
        for criterion in ("loocv", "gcv", "reml")
    }
    assert_allclose(paths["loocv"]["score"], [fit.loocv for fit in fits], rtol=1e-10)
    assert_allclose(paths["gcv"]["score"], [fit.gcv for fit in fits], rtol=1e-10)
    splines = reference.Splines(fits[0].knots, (x.min(), x.max()))
    reml = [reference.fit(splines, x, y, w, lam).reml(2) for lam in lams]
    assert_allclose(np.diff(38 * np.log(paths["reml"]["score"])), np.diff(reml), rtol=1e-10)


def test_loocv_is_that_of_refitting():
    x = np.random.default_rng(6).integers(0, 15, 40) / 15
    y, w = noisy(x), np.linspace(1, 3, 40)
    options = {"knots": [0.3, 0.6], "bounds": (0, 1)}
    errors = [
        fs.regression_spline(x, y, weights=w * (np.arange(40) != i), **options).residuals[i]
        for i in range(40)
    ]
    fit = fs.regression_spline(x, y, weights=w, **options)
    assert fit.loocv == pytest.approx(w @ np.square(errors) / w.sum(), rel=1e-11)
