import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.dask.chunkings import uneven

POINTS = np.linspace(0, 1, 23)
FITS = [
    ("smoothing_spline", {"lam": 0.01}),
    ("penalized_spline", {"lam": 0.01, "n_knots": 40}),
    ("regression_spline", {"n_knots": 12}),
    ("local_polynomial", {"bandwidth": 0.05}),
]


def make(n):
    """Noise that grows along x."""
    rng = np.random.default_rng(0)
    x, w = np.sort(rng.random(n)), rng.uniform(1, 9, n)
    return x, np.sin(2 * np.pi * x) + 0.3 * (1 + x) * rng.normal(size=n) / np.sqrt(w), w


def both(name, x, y, w, **options):
    lazy_x, lazy_y, lazy_w = uneven(x, y, w)
    lazy = getattr(fsd, name)(lazy_x, lazy_y, weights=lazy_w, **options)
    return lazy, getattr(fs, name)(x, y, weights=w, **options)


def assert_close_bands(lazy, plain, points, share, **options):
    """Each limit is within a share of the band's half-width."""
    lower, upper = plain.band(points, **options)
    misses = np.subtract(lazy.band(points, **options), (lower, upper)) / ((upper - lower) / 2)
    assert np.abs(misses).max() < share


@pytest.mark.parametrize(("name", "options"), FITS)
def test_few_rows_give_the_bands_in_memory(name, options):
    x, y, w = make(300)
    y = np.c_[y, np.where(x < 0.02, np.nan, 2 * y), -y]
    lazy, plain = both(name, x, y, w, nan_policy="omit", **options)
    assert_allclose(lazy.se(POINTS, deriv=1), plain.se(POINTS, deriv=1), rtol=1e-8)
    assert_close_bands(lazy, plain, POINTS, 1e-8, kind="simultaneous")


@pytest.mark.parametrize(("name", "options"), FITS)
def test_many_rows_give_nearly_those_bands(name, options):
    x, y, w = make(300_000)
    lazy, plain = both(name, x, y, w, **options)
    assert_allclose(
        lazy.se(POINTS, noise="constant"), plain.se(POINTS, noise="constant"), rtol=1e-3
    )
    assert_allclose(lazy.se(POINTS), plain.se(POINTS), rtol=0.05)
    for kind in "pointwise", "simultaneous", "prediction":
        assert_close_bands(lazy, plain, POINTS, 0.1, kind=kind)


def test_a_long_tail_whose_rows_are_nearly_interpolated():
    rng = np.random.default_rng(0)
    x = np.sort(rng.lognormal(0, 2, 300_000))
    lazy, plain = both("smoothing_spline", x, np.arctan(x) + rng.normal(size=x.size), None, lam=1)
    points = x[-np.geomspace(1, x.size, 40).astype(int)]
    assert_allclose(
        lazy.se(points, noise="constant"), plain.se(points, noise="constant"), rtol=0.01
    )


def test_the_rise_across_a_cell_is_not_taken_for_noise():
    x = make(300_000)[0]
    y = x + np.random.default_rng(1).normal(0, 1e-9, x.size)
    lazy, plain = both("penalized_spline", x, np.c_[y, -y], None, lam=1, n_knots=10)
    assert_allclose(lazy.se(POINTS), plain.se(POINTS), rtol=0.05)


def test_periods_that_are_shorter_than_a_cell():
    x, y, w = make(300_000)
    x = x + np.random.default_rng(1).integers(100_000, size=x.size)
    lazy, plain = both("regression_spline", x, y, w, period=1, n_knots=12)
    for kind in "pointwise", "prediction":
        assert_close_bands(lazy, plain, POINTS + 500, 0.1, kind=kind, noise="constant")
    lower, upper = lazy.band([500.1, 500.9], kind="prediction")
    assert (upper - lower)[1] / (upper - lower)[0] == pytest.approx(1.9 / 1.1, rel=0.05)


@pytest.mark.parametrize(("most", "rtol"), [(1 << 22, 1e-8), (390_000, 0.02)])
def test_a_rough_fit_has_its_rows_fetched_or_else_more_cells(monkeypatch, most, rtol):
    monkeypatch.setattr("fastsmooth._results.stand_ins._MOST_HELD", most)
    lazy, plain = both("smoothing_spline", *make(400_000), df=6000)
    assert_allclose(lazy.se(POINTS, noise="constant"), plain.se(POINTS, noise="constant"), rtol)


def test_a_fit_too_rough_for_the_cells_is_refused_and_drawn_without_a_band(monkeypatch):
    monkeypatch.setattr("fastsmooth._results.stand_ins._MOST_HELD", 1 << 18)
    x, y, _ = make(300_000)
    fit = fsd.smoothing_spline(*uneven(x, y), lam=1e-14)
    with pytest.raises(ValueError, match="too rough"):
        fit.se(0.5)
    assert "no band" in fit.plot().get_title("right")
