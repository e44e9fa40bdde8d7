import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests.reference import bsplines as reference


@pytest.mark.parametrize(
    ("ends", "lam"),
    [
        ("polynomial", None),
        ("natural", None),
        ("periodic", None),
        ("periodic", 1e-3),
        ("linear", 0),
        ("linear", 1e-4),
        ("linear", np.inf),
    ],
)
def test_variances_match_the_dense_smoother(ends, lam):
    rng = np.random.default_rng(0)
    x, y, w, noise = rng.random((4, 50))
    knots, new = [0.2, 0.4, 0.4, 0.7], np.array([-0.1, 0.1, 0.45, 0.99, 1.2])
    options = {"weights": w, "knots": knots, "bounds": (0, 1)}
    options["period"] = 1 if ends == "periodic" else None
    if lam is None:
        fit = fs.regression_spline(x, y, natural=ends == "natural", **options)
    else:
        fit = fs.penalized_spline(x, y, lam=lam, **options)
    expected = reference.fit(reference.Splines(knots, (0, 1), 3, ends), x, y, w, lam)
    ((_, model),) = fit._models()
    for deriv in range(5):
        sandwich = expected.smoother(new, deriv) ** 2 @ noise
        assert_allclose(model.variance(new, deriv, noise), sandwich, rtol=1e-9, atol=1e-20)
        classical = fit.sigma * np.sqrt(expected.posterior(new, deriv))
        assert_allclose(fit.se(new, deriv, noise="constant"), classical, rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize("function", [fs.regression_spline, fs.penalized_spline])
def test_coverage_under_unequal_noise(function):
    rng, grid = np.random.default_rng(0), np.linspace(0.02, 0.98, 50)
    truth, pointwise, whole, widths = np.sin(8 * grid), [], [], []
    for _ in range(150):
        x = rng.random(1000)
        fit = function(x, np.sin(8 * x) + rng.normal(0, 0.1 + 0.4 * x))
        lower, upper = fit.band(grid)
        pointwise.append((lower < truth) & (truth < upper))
        widths.append((upper - lower) / (2 * 1.96 * fit.se(grid)))
        lower, upper = fit.band(grid, kind="simultaneous")
        whole.append(np.all((lower < truth) & (truth < upper)))
    for half in np.hsplit(np.array(pointwise), 2):
        assert 0.92 < half.mean() < 0.98
    assert np.mean(whole) >= 0.9
    assert np.mean(widths) < 1.5


@pytest.mark.parametrize("jitter", [1e-4, 1e-6, 1e-9])
@pytest.mark.parametrize("lam", [None, 1e-20, 1e-10])
def test_variances_keep_their_digits_in_tight_clumps(jitter, lam):
    rng = np.random.default_rng(0)
    x, (y, noise) = np.arange(90) % 5 + jitter * rng.normal(size=90), rng.random((2, 90))
    if lam is None:
        fit = fs.regression_spline(x, y, n_knots=4)
    else:
        fit = fs.penalized_spline(x, y, n_knots=12, lam=lam)
    expected = reference.fit(reference.Splines(fit.knots, (x.min(), x.max())), x, y, None, lam)
    ((_, model),) = fit._models()
    assert_allclose(model.variance(x, 0, noise), expected.smoother(x) ** 2 @ noise, 1e-14 / jitter)
