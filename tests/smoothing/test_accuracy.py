import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests.reference.smoothing import dense, exact

N = 60
DESIGNS = {
    "even": lambda rng: np.linspace(0, 1, N),
    "uneven": lambda rng: rng.random(N),
    "bursty": lambda rng: rng.integers(0, 6, N) / 5 + 1e-7 * rng.random(N),
    "geometric": lambda rng: 0.6 ** np.arange(N),
    "nearly tied": lambda rng: (
        np.repeat(rng.random(N // 3), 3) + np.tile([0, 1e-13, 3e-13], N // 3)
    ),
    "one ulp": lambda rng: np.r_[(x := rng.random(N // 2)), np.nextafter(x, 2)],
    "tied": lambda rng: rng.integers(0, 25, N) / 24,
    "offset": lambda rng: 1e9 + rng.random(N),
}


def make(design, weighted, seed=0):
    rng = np.random.default_rng(seed)
    x = DESIGNS[design](rng)
    y = np.sin(8 * (x - x.min())) + rng.normal(0, 0.3, N) + (1e9 if design == "offset" else 0)
    return x, y, 10 ** rng.uniform(-6, 6, N) if weighted else np.ones(N)


@pytest.mark.parametrize("solver", ["auto", "two-filter"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_matches_high_precision(design, weighted, solver):
    x, y, w = make(design, weighted)
    for lam in 1e-30, 1e-12, 1e-6, 1e-3, 1.0, 1e12:
        fit = fs.smoothing_spline(x, y, weights=w if weighted else None, lam=lam, solver=solver)
        true = exact(x, y, w, lam)
        tolerance = 1e-9 * np.ptp(y) + 4 * np.spacing(np.abs(y).max())
        assert_allclose(fit.fitted, true.fitted, rtol=0, atol=tolerance)
        assert_allclose(fit(x), true.fitted, rtol=0, atol=tolerance)
        assert_allclose(fit.leverage, true.leverage, rtol=0, atol=1e-9)
        assert_allclose([fit.df, fit.loocv, fit.gcv], [true.df, true.loocv, true.gcv], rtol=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_reml_and_derivatives_match_high_precision(design, weighted):
    x, y, w = make(design, weighted)
    lams = [1e-6, 1e-3, 1.0]
    path = fs.smoothing_spline(x, y, weights=w, lam=lams, criterion="reml").path
    for lam, score in zip(lams, path["score"], strict=True):
        true = exact(x, y, w, lam)
        assert score == pytest.approx(true.reml, rel=1e-9)
        fit = fs.smoothing_spline(x, y, weights=w, lam=lam)
        for deriv, values in (1, true.slope), (2, true.curvature):
            assert_allclose(fit(true.knots, deriv), values, atol=1e-7 * np.abs(values).max())


@pytest.mark.parametrize("solver", ["reinsch", "two-filter"])
@pytest.mark.parametrize("design", ["even", "tied"])
def test_shortcut_equals_leaving_each_row_out(design, solver):
    x, y, _ = make(design, False)
    w = np.random.default_rng(1).uniform(0.2, 5, N)
    errors = [
        y[i] - fs.smoothing_spline(x, y, weights=w * (np.arange(N) != i), lam=1e-3)(x[i])
        for i in range(N)
    ]
    fit = fs.smoothing_spline(x, y, weights=w, lam=1e-3, solver=solver)
    assert fit.solver == solver
    assert fit.loocv == pytest.approx(np.average(np.square(errors), weights=w), rel=1e-9)


@pytest.mark.parametrize("n", [3, 4, 511, 512, 513, 1025, 40_001])
def test_solvers_agree(n):
    rng = np.random.default_rng(n)
    x, y = rng.permutation(n) + rng.uniform(0, 0.5, n), rng.normal(size=n)
    w = rng.uniform(0.5, 2, n)
    one, two = (
        fs.smoothing_spline(x, y, weights=w, lam=50, solver=s) for s in ("reinsch", "two-filter")
    )
    points = rng.uniform(-2, n + 2, 500)
    for deriv in range(5):
        assert_allclose(one(points, deriv), two(points, deriv), atol=1e-10)
    assert_allclose(one.leverage, two.leverage, atol=1e-10)
    assert_allclose([one.loocv, one.gcv, one.sigma], [two.loocv, two.gcv, two.sigma], rtol=1e-10)


def test_reinsch_runs_only_where_accurate():
    x, y, _ = make("nearly tied", False)
    assert fs.smoothing_spline(x, y, lam=1e-3).solver == "two-filter"
    assert fs.smoothing_spline(np.arange(N), y, lam=1.0).solver == "reinsch"
    with pytest.raises(ValueError, match="inaccurate"):
        fs.smoothing_spline(x, y, lam=1e-3, solver="reinsch")


@pytest.mark.parametrize("deriv", range(4))
@pytest.mark.parametrize("design", ["even", "tied"])
def test_equals_the_dense_ridge_form(design, deriv):
    x, y, _ = make(design, False)
    x, w = 7 * x + 3, np.random.default_rng(1).uniform(0.2, 5, N)
    points = np.r_[np.linspace(1.01, 12, 57), x]
    basis, inverse = dense(x, w, 0.3)
    rows = basis(points, deriv)
    smoother = rows @ inverse @ basis(x).T * w
    fit = fs.smoothing_spline(x, y, weights=w, lam=0.3)
    assert_allclose(fit(points, deriv), smoother @ y, atol=1e-8)
    assert_allclose(fit.to_scipy()(points[:57], deriv), smoother[:57] @ y, atol=1e-8)

    bayesian = np.einsum("ij,jk,ik->i", rows, inverse, rows) * fit.sigma**2
    assert_allclose(fit.se(points, deriv, noise="constant") ** 2, bayesian, rtol=1e-7, atol=1e-10)
    noise = 1 + x**2
    variance = next(fit._curve_models()).variance(points, deriv, noise)
    assert_allclose(variance, smoother**2 @ noise, rtol=1e-7, atol=1e-10)


def test_a_large_fit_meets_the_conditions_that_define_it():
    """λf″ is the twice-summed residuals, and f″ vanishes at both ends."""
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(300_000))
    y = np.sin(8 * x) + rng.normal(0, 0.3, x.size)
    fit = fs.smoothing_spline(x, y, lam=0.1)
    shear = np.cumsum(fit.residuals.astype(np.longdouble))
    moment = np.r_[0, np.cumsum(shear[:-1] * np.diff(x))].astype(float)
    assert_allclose(0.1 * fit(x, 2), moment, atol=1e-7)
    assert abs(shear[-1]) < 1e-7
    assert_allclose(fit(x[1:] - 1e-15), fit.fitted[1:], atol=1e-11)
