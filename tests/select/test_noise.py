"""The noise model and the criteria, against plain references."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._select.correlation import _autoregressive_profile
from fastsmooth._select.levels import Designs, stretches
from fastsmooth._select.noise import measure_noise
from fastsmooth._select.profile import profile
from tests.select.test_real_data import ALL, GRID, autoregressive, each, sine


def noise_of(x, y, w=UNIT_WEIGHTS, correlation=None):
    return measure_noise(Sample(x, np.array(y).reshape(x.size, -1), w), correlation)


def correlated(n, rho, seed=0):
    x = np.linspace(0, 1, n)
    return x, np.sin(8 * x) + 0.3 * autoregressive(np.random.default_rng(seed), n, rho)


def differences(x, y, variances, k, order):
    """Each standardised divided difference of block means, from its definition."""
    found = []
    for i in range(x.size - 4 * k + 1):
        w = 1 / variances[i : i + (order + 1) * k].reshape(-1, k)
        at, mean = ((v[i : i + w.size].reshape(-1, k) * w).sum(1) / w.sum(1) for v in (x, y))
        c = np.linalg.inv(np.vander(at - at.mean()))[0]
        found.append(c @ mean / np.sqrt(c**2 @ (1 / w.sum(1))))
    return np.array(found)


def test_the_profile_equals_its_definition():
    rng = np.random.default_rng(0)
    x, y, variances = np.sort(rng.random(70)), rng.exponential(size=70), rng.lognormal(size=70)
    found = profile(Designs.of(Sample(x, y[:, None], UNIT_WEIGHTS)), variances[:, None])
    squares = [differences(x, y, variances, k, 3) ** 2 for k in (1, 2, 4, 8)]
    bends = [differences(x, y, variances, k, 2) for k in (1, 2, 4, 8)]
    assert_allclose(found.variance[0], [s.mean() for s in squares], rtol=1e-9)
    assert_allclose(found.skew[0], [b @ abs(b) / (b @ b) for b in bends], rtol=1e-9)
    for scale, finer in np.ndindex(2, 3):
        width = 3 * (4 << scale) + 1
        windows = np.convolve(squares[2 + scale - finer], np.ones(width) / width, "valid")
        harmonic = 1 / np.mean(1 / (windows + 1e-3 * squares[scale].mean()))
        assert found.quiet[0, 2 + scale, finer] == pytest.approx(harmonic, rel=1e-9)


@pytest.mark.parametrize("rho", [-0.5, 0, 0.6, 0.99])
def test_the_profile_of_a_model_equals_its_covariances(rho):
    for scale, found in enumerate(_autoregressive_profile(np.array([rho]))[0, :6]):
        c = np.repeat([1.0, -3, 3, -1], 1 << scale)
        assert found == pytest.approx(c @ toeplitz(rho ** np.arange(c.size)) @ c / (c @ c), 1e-7)


@pytest.mark.parametrize("rho", [0, 0.3, 0.6, 0.9])
def test_the_long_run_variance_is_recovered(rho):
    x, y = correlated(30_000, rho)
    for noise in noise_of(x, y), noise_of(x, y, correlation=rho):
        assert noise.variance == pytest.approx(0.09 * (1 + rho) / (1 - rho), rel=0.25)
        assert noise.correlation == pytest.approx(rho, abs=0.05)


def test_independent_noise_is_seldom_taken_for_correlated():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    noise = noise_of(x, np.sin(8 * x)[:, None] + rng.normal(0, 0.3, (500, 200)))
    assert np.mean(noise.correlation > 0) < 0.05


def test_weights_that_are_not_precisions_raise_the_variance():
    rng = np.random.default_rng(0)
    x, w, errors = rng.random(10_000), rng.lognormal(size=10_000), rng.normal(size=10_000)
    assert noise_of(x, errors / np.sqrt(w), w).variance == pytest.approx(1, rel=0.1)
    assert noise_of(x, errors, w).variance == pytest.approx(w @ w / w.sum(), rel=0.15)


@pytest.mark.parametrize("levels", [40, 3000, 30_000, 10**9])
def test_stretches_are_neighbouring_levels_in_any_order(levels):
    rng = np.random.default_rng(0)
    x, y = rng.integers(levels, size=600_000).astype(float), rng.normal(size=(600_000, 1))
    distinct, which, counts = np.unique(x, return_inverse=True, return_counts=True)
    means, found = np.bincount(which, y[:, 0]) / counts, stretches(Sample(x, y, UNIT_WEIGHTS))
    for stretch in found:
        first = np.searchsorted(distinct, stretch.x[0])
        own = slice(first, first + stretch.x.size)
        assert_array_equal(stretch.x, distinct[own])
        assert_allclose(stretch.y[:, 0], means[own], atol=1e-12)
    assert min(levels, 4096) <= sum(stretch.x.size for stretch in found) <= 16_384
    again = stretches(Sample(x[::-1].copy(), y[::-1].copy(), UNIT_WEIGHTS))
    assert_array_equal(*(np.concatenate([s.x for s in each]) for each in (found, again)))


@each(ALL)
def test_a_fit_says_how_it_was_chosen(smoother):
    x, y = correlated(2000, 0.6)
    fit = smoother(x, y)
    assert fit.criterion == "auto"
    assert fit.path["df"][fit.path["score"].argmin()] == pytest.approx(fit.df)
    assert f"correlation={fit.correlation:.3g}" in repr(fit)
    plain = smoother(x, y, correlation=0)
    assert plain.correlation == 0
    assert "correlation" not in repr(plain)
    assert plain.df > 5 * fit.df
    given = pickle.loads(pickle.dumps(smoother(x, y, correlation=0.6)))
    assert (given.criterion, given.correlation) == ("auto", 0.6)
    assert given.df == pytest.approx(fit.df, rel=0.3)


def test_a_given_amount_has_no_criterion_but_keeps_the_noise_model():
    x, y = correlated(5000, 0.6)
    fit, plain = (fs.smoothing_spline(x, y, df=12, correlation=c) for c in ("auto", 0))
    assert fit.criterion is None
    assert_array_equal(fit.fitted, plain.fitted)
    assert_allclose(fit.se(GRID, noise="constant"), plain.se(GRID, noise="constant"))
    assert np.mean(fit.se(GRID) / plain.se(GRID)) == pytest.approx(2, rel=0.15)
    assert fs.local_polynomial(x, y, bandwidth="plugin").criterion == "plugin"
    assert fs.local_polynomial(x, y, bandwidth=[0.1, 0.2]).criterion == "loocv"


@pytest.mark.parametrize(("df", "deriv"), [(10, 0), (10, 1), (150, 0), (150, 1)])
def test_the_standard_error_under_correlation_is_the_exact_one(df, deriv):
    x, at = np.linspace(0, 1, 1500), np.linspace(0.3, 0.7, 9)
    noise = np.array([autoregressive(np.random.default_rng(s), 1500, 0.7) for s in range(20)]).T
    fit = fs.smoothing_spline(x, noise, df=df, correlation=0.7)
    weights = fs.smoothing_spline(x, np.eye(1500), lam=fit.lam[0])(at, deriv)
    exact = np.einsum("ij,ij->i", weights @ toeplitz(0.7 ** np.arange(1500)), weights)
    assert np.mean(fit.se(at, deriv) ** 2) == pytest.approx(exact.mean(), rel=0.1)


@pytest.mark.parametrize("kind", ["correlated", "bootstrap", "levels"])
def test_bands_cover_under_dependent_noise(kind):
    hits = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x, y = correlated(1500, 0.9, seed) if kind == "correlated" else sine(1500, seed)
        if kind == "bootstrap":
            x, y = np.array([x, y])[:, rng.integers(1500, size=1500)]
        elif kind == "levels":
            level = rng.integers(61, size=1500)
            x = level / 60
            y = np.sin(8 * x) + rng.normal(0, 0.15, 61)[level] + rng.normal(0, 0.25, 1500)
        lower, upper = fs.smoothing_spline(x, y).band(GRID)
        hits.append((lower < np.sin(8 * GRID)) & (np.sin(8 * GRID) < upper))
    assert 0.9 <= np.mean(hits) <= 0.98


@pytest.mark.parametrize("criterion", ["loocv", "gcv"])
@pytest.mark.parametrize(
    ("smoother", "keyword", "amount"),
    [
        (fs.smoothing_spline, "criterion", "lam"),
        (fs.penalized_spline, "criterion", "lam"),
        (fs.regression_spline, "criterion", "n_knots"),
        (fs.local_polynomial, "bandwidth", "bandwidth"),
    ],
)
def test_a_named_criterion_has_no_guard(smoother, keyword, amount, criterion):
    x, y = sine(120)
    x[0] = 4
    knots = {"n_knots": 20} if smoother is fs.penalized_spline else {}
    fit = smoother(x, y, **{keyword: criterion}, **knots)
    assert fit.criterion == criterion
    path = fit.path[(fit.path["score"] < 1) & (fit.path["df"] < 30)]
    each = [getattr(smoother(x, y, **{amount: v}, **knots), criterion) for v in path["value"]]
    assert_allclose(path["score"], each, rtol=1e-5)
    assert getattr(fit, criterion) == pytest.approx(fit.path["score"].min(), rel=1e-5)


@pytest.mark.parametrize("value", ["none", 1, -1, 2, np.nan, [0.5], None])
def test_a_wrong_correlation_is_refused(value):
    with pytest.raises((TypeError, ValueError), match="correlation"):
        fs.smoothing_spline(*sine(), correlation=value)


@pytest.mark.parametrize(
    "name", ["smoothing_spline", "penalized_spline", "regression_spline", "local_polynomial"]
)
@pytest.mark.parametrize("n", [3000, 300_000])
def test_dask_chooses_as_memory_does(name, n):
    x, y = correlated(n, 0.6)
    fit = getattr(fsd, name)(*(da.from_array(v, chunks=n // 3 + 7) for v in (x, y)))
    expected = getattr(fs, name)(x, y)
    amount = fit._amount_name
    assert getattr(fit, amount) == pytest.approx(getattr(expected, amount), rel=0.01)
    assert (fit.criterion, fit.correlation) == ("auto", pytest.approx(expected.correlation))
    assert np.mean(fit.se(GRID) / expected.se(GRID)) == pytest.approx(1, abs=0.05)
