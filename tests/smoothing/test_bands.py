import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests.reference.smoothing import dense

GRID = np.linspace(0.01, 0.99, 100)
CURVES = {
    "sine": lambda x: np.sin(8 * x),
    "bump": lambda x: x + 2 * np.exp(-(((x - 0.5) / 0.1) ** 2)),
    "gentle": lambda x: np.exp(2 * x) / 3,
}


def noise(x):
    return np.where(x < 0.5, 0.15, 0.6)


def simulate(curve, n, runs):
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x = rng.random(n)
        yield fs.smoothing_spline(x, curve(x) + rng.normal(0, noise(x))), rng


def covers(band, values):
    return (band[0] <= values) & (values <= band[1])


@pytest.mark.parametrize(("n", "runs"), [(200, 200), (3000, 100)])
@pytest.mark.parametrize("name", CURVES)
def test_coverage_under_unequal_noise(name, n, runs):
    truth = CURVES[name](GRID)
    pointwise, whole, new = [], [], []
    for fit, rng in simulate(CURVES[name], n, runs):
        pointwise.append(covers(fit.band(GRID), truth))
        whole.append(covers(fit.band(GRID, kind="simultaneous"), truth).all())
        new.append(covers(fit.band(GRID, kind="prediction"), rng.normal(truth, noise(GRID))))
    for hits in pointwise, new:
        for half in np.hsplit(np.array(hits), 2):
            assert 0.92 <= half.mean() <= 0.98
    assert np.mean(whole) >= 0.9


@pytest.mark.parametrize("curve", [lambda x: 2 * np.sqrt(x), lambda x: 2 * abs(x - 0.43) ** 0.5])
def test_a_simultaneous_band_holds_an_infinite_slope(curve):
    whole = []
    for seed in range(100, 140):
        rng = np.random.default_rng(seed)
        x = rng.random(3000)
        fit = fs.smoothing_spline(x, curve(x) + rng.normal(0, 0.2, 3000))
        at = np.r_[x.min(), GRID, 0.43]
        whole.append(covers(fit.band(at, kind="simultaneous"), curve(at)).all())
    assert np.mean(whole) >= 0.85


@pytest.mark.parametrize("df", [200, 360, 399, 400 - 1e-4])
def test_a_rough_fit_has_the_error_of_its_noise(df):
    rng = np.random.default_rng(0)
    x, w = np.linspace(0, 1, 400), rng.uniform(0.5, 2, 400)
    fit = fs.smoothing_spline(x, np.sin(8 * x) + rng.normal(0, 0.3 / np.sqrt(w)), weights=w, df=df)
    smoother = fs.smoothing_spline(x, np.eye(400), weights=w, lam=fit.lam).fitted
    ratio = np.median(fit.se(x) / np.sqrt(smoother**2 @ (0.09 / w)))
    assert 0.85 < ratio < (1.15 if df <= 399 else 1.6)


def test_a_derivative_is_covered():
    hits = [
        covers(f.band(GRID, deriv=1), 8 * np.cos(8 * GRID))
        for f, _ in simulate(CURVES["sine"], 2000, 100)
    ]
    assert 0.92 <= np.mean(hits) <= 0.98


def test_an_interpolant_has_no_band():
    with pytest.raises(ValueError, match="interpolates"):
        fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=0).band(1)


def test_a_fit_that_all_but_interpolates_has_no_band():
    with pytest.raises(ValueError, match="interpolates"):
        fs.smoothing_spline(range(5), [0, 1, 0, 1, 1], lam=1e-4).band(2)


@pytest.mark.parametrize("lam", [0, 1e-30, 1e-12])
@pytest.mark.parametrize("deriv", range(4))
def test_the_classical_error_of_a_fit_through_tied_rows(lam, deriv):
    x = np.repeat(np.arange(8.0), 3)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, x.size)
    points = np.array([-3, 2, 2.5, 6.9, 20])
    fit = fs.smoothing_spline(x, y, lam=lam)
    basis, inverse = dense(x, np.ones(x.size), lam)
    rows = basis(points, deriv)
    expected = fit.sigma * np.sqrt(np.einsum("ij,jk,ik->i", rows, inverse, rows))
    assert_allclose(fit.se(points, deriv, noise="constant"), expected, 1e-6)


@pytest.mark.parametrize("noise", ["varying", "constant"])
def test_far_beyond_the_data_the_error_is_that_of_the_slope(noise):
    fit, _ = next(simulate(CURVES["sine"], 200, 1))
    expected = fit.se(0.5, noise=noise), 1e99 * fit.se(2, 1, noise)
    assert_allclose(fit.se([0.5, 1e99], noise=noise), expected)


def test_a_prediction_band_takes_the_new_rows_weights():
    rng = np.random.default_rng(0)
    x, w = rng.random(4000), 10 ** rng.uniform(-2, 2, 4000)
    y, new = rng.normal(np.sin(8 * x), 0.2 / np.sqrt(w), (2, 4000))
    fit = fs.smoothing_spline(x, y, weights=w)
    assert 0.93 < covers(fit.band(x, kind="prediction", weights=w), new).mean() < 0.97
    with pytest.raises(ValueError, match="weights must be positive"):
        fit.band(x, kind="prediction", weights=0)
