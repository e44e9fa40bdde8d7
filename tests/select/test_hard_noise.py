"""Noise that is far from normal AR(1), or that the stretches of large data miss."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.select.test_real_data import ALL, MAIN, autoregressive, data, each, overshoot


@each(MAIN)
@pytest.mark.parametrize("kind", ["outlier", "burst", "Cauchy"])
def test_noise_between_the_stretches_is_not_followed(smoother, kind):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 60_000)
    y = np.sin(8 * x) + 0.1 * (rng.standard_cauchy if kind == "Cauchy" else rng.normal)(size=x.size)
    if kind == "outlier":
        y[12_600] = 100
    elif kind == "burst":
        y[12_000:13_800] += rng.normal(size=1800)
    assert smoother(x, y).df < 60


def test_an_outlier_is_not_followed_wherever_it_lies():
    rng = np.random.default_rng(0)
    x = rng.random(300)
    Y = np.sin(8 * x)[:, None] + rng.normal(0, 0.3, (300, 100)) + 9 * np.eye(300, 100)
    together = fs.smoothing_spline(x, Y).df
    assert np.mean(together > 20) <= 0.02
    grouped = fs.smoothing_spline(np.tile(x, 100), Y.T.ravel(), by=np.arange(100).repeat(300))
    assert_allclose(grouped.df, together, rtol=1e-6)


def test_an_outlier_is_not_followed_on_dask():
    x = np.linspace(0, 1, 60_000)
    y = np.sin(8 * x) + np.random.default_rng(0).normal(0, 0.1, x.size)
    y[12_600] = 100
    fit = fsd.smoothing_spline(da.from_array(x, 25_000), da.from_array(y, 25_000))
    assert fit.df == pytest.approx(fs.smoothing_spline(x, y).df, rel=0.01)


@pytest.mark.parametrize("kind", ["rolling mean", "held", "skewed"])
@pytest.mark.parametrize("width", [5, 10])
def test_other_correlated_noise_is_not_followed(kind, width):
    x = np.linspace(0, 1, 5000)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        white = rng.normal(size=x.size + width - 1)
        noise = {
            "rolling mean": np.convolve(white, np.ones(width) / width**0.5, "valid"),
            "held": white[np.arange(x.size) // width],
            "skewed": np.exp(0.7 * autoregressive(rng, x.size, 1 - 1 / width)),
        }[kind]
        assert fs.smoothing_spline(x, np.sin(8 * x) + 0.3 * noise).df < x.size / 50


@pytest.mark.parametrize("period", [365, 365.25, 24 * np.pi])
def test_a_periodic_band_covers_under_correlation(period):
    day, hits = np.arange(3650.0), []
    truth = np.sin(2 * np.pi * day / period)
    for seed in range(15):
        y = truth + 0.5 * autoregressive(np.random.default_rng(seed), day.size, 0.9)
        lower, upper = fs.penalized_spline(day, y, period=period).band(day[:365])
        hits.append((lower < truth[:365]) & (truth[:365] < upper))
    assert np.mean(hits) > 0.9


@each(ALL)
@pytest.mark.parametrize("levels", [20, 25, 29, 31])
def test_few_levels_that_share_noise_give_no_swing(smoother, levels):
    rng, x = np.random.default_rng(0), np.arange(levels).repeat(200) / levels
    shared = rng.normal(0, 0.2, (levels, 9)).repeat(200, axis=0)
    Y = np.sin(5 * x)[:, None] + shared + rng.normal(0, 0.3, shared.shape)
    fit = smoother(x, Y)
    assert np.abs(fit(np.linspace(0, x[-1], 1000))).max() < np.abs(Y).max()
    assert np.median(fit.df) < levels / 2


def test_a_pattern_over_few_levels_stays():
    rng, hour = np.random.default_rng(0), np.arange(24).repeat(500)
    rush = np.exp(-(((hour - 8) / 1.5) ** 2)) + np.exp(-(((hour - 17) / 2) ** 2))
    assert (
        np.std(fs.smoothing_spline(hour, rush + rng.normal(0, 0.3, hour.size)).fitted - rush) < 0.02
    )


@each([fs.smoothing_spline, fs.penalized_spline])
def test_the_brains_of_animals_get_no_swing(smoother):
    animals = data("MASS", "Animals")
    body, brain = animals["body"].to_numpy(), animals["brain"].to_numpy()
    assert overshoot(smoother(body, brain), body, brain) < 0.25


@pytest.mark.parametrize(
    ("n", "curve"), [(10, np.exp), (6, lambda x: x**3), (7, lambda x: np.sin(x / 2))]
)
def test_a_few_noiseless_points_are_reproduced(n, curve):
    x = np.arange(float(n))
    assert_allclose(fs.smoothing_spline(x, curve(x)).fitted, curve(x), atol=1e-9)


def test_a_local_fit_of_large_unsorted_chunks_has_a_df():
    x = np.random.default_rng(0).random(6000)
    fit = fsd.local_polynomial(da.from_array(x, 3000), da.from_array(x**2, 3000), bandwidth=0.1)
    assert fit.df == pytest.approx(fs.local_polynomial(x, x**2, bandwidth=0.1).df)


@pytest.mark.parametrize(("n", "noise"), [(300, 0.2), (3000, 1.0)])
def test_level_shifts_are_not_taken_for_correlated_noise(n, noise):
    rng, x = np.random.default_rng(5), np.linspace(0, 1, n)
    for _ in range(10):
        truth = (x[:, None] > rng.random(10)) @ (rng.choice([-1, 1], 10) * rng.uniform(4, 8, 10))
        y = truth + rng.normal(0, noise, n)
        automatic, independent = (
            np.mean((fs.smoothing_spline(x, y, correlation=c).fitted - truth) ** 2)
            for c in ("auto", 0)
        )
        assert automatic < 1.5 * independent


@each(MAIN)
def test_a_tiny_group_does_not_decide_a_shared_amount(smoother):
    rng, x = np.random.default_rng(0), np.tile(np.linspace(0, 6, 30), 3)
    y, groups = np.sin(x) + rng.normal(0, 0.3, 90), np.repeat([0, 1, 2], 30)
    without = smoother(x, y, by=groups, shared=True)
    fit = smoother(np.r_[x, 1, 2, 3], np.r_[y, 1, 5, 2], by=np.r_[groups, 3, 3, 3], shared=True)
    assert_allclose(fit.df[:3], without.df, rtol=0.1)
