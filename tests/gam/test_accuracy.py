"""At given λ against dense matrices; the fast paths against the plain ones; and the statistics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.signal import lfilter

import fastsmooth as fs
from fastsmooth._gam import rows
from fastsmooth._gam.solve.significance import tail_probability
from tests.gam.data import FAMILIES, rms, table
from tests.reference import gam as dense


def dense_blocks(kind, d, fit):
    def margins(term):
        return [dense.splines(d[c], t) for c, t in zip(term.columns, term.knots, strict=False)]

    last = fit[fit.terms[-1]]
    levels = dense.indicators(d["g"])
    factor = levels[:, 1:], np.zeros((2, 2))
    if kind == "curves":
        curves = (dense.centred(*dense.tensor(margins(fit[t]), [0.01])) for t in ("s(a)", "s(b)"))
        return [factor, (d["z"][:, None], np.zeros((1, 1))), *curves]
    if kind in ("te", "te3"):
        return [dense.centred(*dense.tensor(margins(last), last.lam))]
    if kind == "ti":
        return [dense.tensor([dense.centred(*m) for m in margins(last)], last.lam)]
    X, S = dense.tensor(margins(fit["s(a)"]), [0.01])
    if kind == "by level":
        return [factor, *(dense.centred(X * own[:, None], S) for own in levels.T)]
    if kind == "by number":
        return [(X * d["z"][:, None], S)]
    slopes = dense.indicators(d["h"]) * d["z"][:, None]
    return [dense.centred(X, S), (levels, 2 * np.eye(3)), (slopes, 3 * np.eye(slopes.shape[1]))]


TERMS = {
    "curves": "g + z + s(a, k=70, lam=0.01) + s(b, k=7, lam=0.01)",
    "te": "te(a, b, k=(6, 5), lam=(0.001, 0.1))",
    "te3": "te(a, b, c, k=(5, 4, 4), lam=(0.001, 0.1, 0.02))",
    "ti": "ti(a, b, k=(6, 5), lam=(0.001, 0.1))",
    "by level": "s(a, by=g, k=8, lam=0.01)",
    "by number": "s(a, by=z, k=8, lam=0.01)",
    "random": "s(a, k=8, lam=0.01) + re(g, lam=2) + re(h, by=z, lam=3)",
}


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("kind", TERMS)
def test_given_lam_equals_dense_matrices(kind, family):
    d = table(400, family)
    rng = np.random.default_rng(1)
    d |= {"c": rng.random(400), "h": rng.integers(130, size=400)}
    w = rng.uniform(0.5, 2, 400)
    fit = fs.gam(d, "y", terms=TERMS[kind], family=family, weights=w, correlation=0)
    eta, cov, df = dense.fit(dense_blocks(kind, d, fit), d["y"], w, family)
    X = fit.basis(d)
    assert_allclose(X @ fit.coef, eta, rtol=0, atol=1e-8)
    assert_allclose(X @ fit.cov @ X.T, cov, rtol=0, atol=1e-8 * cov.max())
    assert_allclose(fit(d, "link"), eta, rtol=0, atol=1e-8)
    assert_allclose(fit.se(d, "link"), np.sqrt(cov.diagonal()), rtol=1e-8)
    assert fit.df == pytest.approx(df, rel=1e-8)
    # The same coefficients and covariance in our own columns.
    inverse = np.linalg.pinv(X)
    if np.linalg.matrix_rank(X) == X.shape[1]:
        assert_allclose(fit.coef, inverse @ eta, rtol=0, atol=1e-8 * np.abs(fit.coef).max())
        assert_allclose(fit.cov, inverse @ cov @ inverse.T, rtol=0, atol=1e-8 * fit.cov.max())


def test_one_smooth_is_the_penalized_spline():
    d = table()
    fit = fs.gam(d, "y", terms="s(a, k=12)", correlation=0)
    knots = fit["s(a)"].knots[0][1:-1]
    spline = fs.penalized_spline(d["a"], d["y"], knots=knots, criterion="reml")
    assert fit["s(a)"].lam == pytest.approx(spline.lam, rel=2e-3)
    assert_allclose(fit.fitted, spline.fitted, atol=1e-4)


def test_a_shape_gives_the_constrained_minimum():
    d = table(200)
    fit = fs.gam(d, "y", terms="s(b, k=9, shape='increasing', lam=1e-4) + z")
    B, S = dense.splines(d["b"], fit["s(b)"].knots[0])
    sums = np.tril(np.ones((9, 9)))  # the coefficients as a first one and their rises
    values, axes = np.linalg.eigh(1e-4 * S)
    root = np.sqrt(np.maximum(values, 0))[:, None] * axes.T
    A = np.block([[B @ sums, d["z"][:, None]], [root @ sums, np.zeros((9, 1))]])
    bounds = np.r_[-np.inf, np.zeros(8), -np.inf], np.inf
    best = optimize.lsq_linear(A, np.r_[d["y"], np.zeros(9)], bounds, method="bvls", tol=1e-14)
    assert (best.active_mask != 0).any()
    assert_allclose(fit.fitted, (A @ best.x)[:200], atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_many_rows_take_a_short_cut_to_the_same_fit(family, monkeypatch):
    d = table(36_000, family)
    d["a"] = d["a"].round(2)  # so that the subsample gives the same knots
    quick = fs.gam(d, "y", terms="s(a, k=12)", family=family, correlation=0)
    monkeypatch.setattr(rows, "SUBSAMPLE", 36_000)
    exact = fs.gam(d, "y", terms="s(a, k=12)", family=family, correlation=0)
    some = {"a": d["a"][:100]}
    assert np.abs((quick(some) - exact(some)) / exact.se(some)).max() < 0.02
    assert_allclose(quick.se(some), exact.se(some), rtol=0.01)


def test_results_do_not_depend_on_the_threads():
    d = table(300_000)
    with fs.threads(1):
        alone = fs.gam(d, "y", terms="s(a) + s(b)")
    assert_array_equal(alone.fitted, fs.gam(d, "y", terms="s(a) + s(b)").fitted)


@pytest.mark.parametrize("freedom", [3, 50, 1e6, np.inf])
@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_tail_probabilities_of_equal_weights_are_those_of_f(count, freedom):
    law = stats.chi2(count) if freedom == np.inf else stats.f(count, freedom, scale=count)
    for chance in 0.999, 0.5, 0.05, 1e-10:
        statistic = law.isf(chance)
        found = tail_probability(2 * statistic, np.full(count, 2.0), freedom)
        assert found == pytest.approx(law.sf(statistic), rel=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_bands_cover_and_a_null_term_is_seldom_rejected(family):
    covered, rejected = [], []
    for seed in range(200):
        d = table(300, family, seed)
        fit = fs.gam(d, "y", terms="s(a) + s(b) + s(z) + g", family=family)
        lower, upper = fit.band(d, scale="link")
        covered.append(np.mean((lower < d["eta"]) & (d["eta"] < upper)))
        rejected.append(fit["s(z)"].p_value < 0.05)
    assert 0.92 < np.mean(covered) < 0.98
    assert 0.01 < np.mean(rejected) < 0.1  # where 200 draws of 5% fall 99.5% of the time


def series(n, rho, seed):
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 1, n)
    noise = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(0, 0.5, n))
    order = rng.permutation(n)
    return {"t": t[order], "truth": np.sin(7 * t)[order], "y": (np.sin(7 * t) + noise)[order]}


@pytest.mark.parametrize(("n", "repeats"), [(1000, 20), (40_000, 4)])
def test_correlated_noise_is_not_chased_and_widens_the_bands(n, repeats):
    seen = {"auto": [], 0.8: [], 0: []}
    for seed in range(repeats):
        d = series(n, 0.8, seed)
        for correlation, found in seen.items():
            fit = fs.gam(d, "y", terms="s(t, k=40)", correlation=correlation)
            lower, upper = fit.band(d)
            covered = np.mean((lower < d["truth"]) & (d["truth"] < upper))
            found.append((rms(fit.fitted - d["truth"]), covered, fit.correlation))
    naive = np.mean(seen[0], axis=0)
    assert naive[1] < 0.85
    for correlation in "auto", 0.8:
        error, covered, assumed = np.mean(seen[correlation], axis=0)
        assert error < 0.7 * naive[0]
        assert 0.9 < covered < 0.995
        assert assumed == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(("n", "period", "correlation"), [(240, 12, 0.8), (700, 7, 0.9)])
def test_a_season_is_told_from_correlated_noise(n, period, correlation):
    t, seen = np.arange(n), []
    season = np.sin(2 * np.pi * t / period) + 0.5 * np.cos(4 * np.pi * t / period)
    trend = 3 * (t / n) ** 2 - np.mean(3 * (t / n) ** 2)
    for seed in range(10):
        noise = lfilter([0.3], [1, -correlation], np.random.default_rng(seed).normal(size=n))
        fit = fs.gam({"t": t}, trend + season + noise, terms=f"s(t) + s(t, period={period})")
        slow, repeating = (fit[name] for name in fit)
        lower, upper = slow.band(t)
        error = rms(repeating(t) - season)
        seen.append((np.mean((lower < trend) & (trend < upper)), error * np.sqrt(n / period)))
    covered, error = np.mean(seen, axis=0)
    assert covered > 0.9
    assert error < 0.45


def test_independent_noise_gives_the_fit_without_correlation():
    d = series(2000, 0, 0)
    fit = fs.gam(d, "y", terms="s(t)")
    assert fit.correlation == 0
    assert_array_equal(fit.fitted, fs.gam(d, "y", terms="s(t)", correlation=0).fitted)


@pytest.mark.parametrize("cycles", [6, 40])
def test_k_grows_to_waves_that_the_first_basis_cannot_hold(cycles):
    d = table(3000)
    truth = np.sin(2 * np.pi * cycles * d["a"])
    fit = fs.gam(d, truth + 0.3 * d["z"], terms="s(a) + s(b)")
    assert rms(fit.fitted - truth) < 0.3 * np.sqrt(10 * cycles / 3000)
    assert fit["s(a)"].k[0] > 4 * cycles
    assert fit["s(b)"].k == (20,)


def test_a_tensor_grows_too():
    d = table(3000)
    truth = np.sin(14 * d["a"]) * np.cos(14 * d["b"])
    fit = fs.gam(d, truth + 0.1 * d["z"], terms="s(a, b)")
    assert rms(fit.fitted - truth) < 0.04


def test_a_null_term_beside_counts_that_share_a_factor_in_their_rates():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(100):
        X = np.column_stack((np.linspace(0, 1, 500), rng.random(500)))
        noise = lfilter([0.25], [1, -0.6], rng.normal(size=500))
        y = rng.poisson(np.exp(3 + 2 * np.sin(7 * X[:, 0]) + noise))
        p_values.append(fs.gam(X, y, terms="s(x0) + x1", family="poisson")["x1"].p_value)
    assert 0.12 < np.mean(np.less(p_values, 0.2)) < 0.28
