import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.dask.chunkings import empty_and_one_row, every_chunking, uneven


def data(n=400):
    """With ties, which straddle the chunks' ends, and some rows of no weight."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, n // 2, n) / n * 2
    w = rng.uniform(0.5, 2, n) * (rng.random(n) > 0.1)
    return x, np.sin(8 * x) + rng.normal(0, 0.3, n), w


def assert_same_fit(fit, expected):
    grid = np.linspace(-0.1, 1.1, 13)
    assert_allclose(fit.knots, expected.knots, rtol=1e-12)
    assert_allclose(fit(grid, deriv=1), expected(grid, deriv=1), atol=1e-9)
    for name in "df", "sigma", "gcv", "loocv", "coef":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9, atol=1e-12)
    for name in "fitted", "leverage":
        assert isinstance(getattr(fit, name), da.Array)
        assert_allclose(getattr(fit, name).compute(), getattr(expected, name), atol=1e-9)


@every_chunking
def test_any_chunking_gives_the_fit_in_memory(chunking):
    x, y, w = data()
    *lazy, weights = chunking(x, y, w)
    assert_same_fit(
        fsd.penalized_spline(*lazy, weights=weights, n_knots=12, lam=1e-3),
        fs.penalized_spline(x, y, weights=w, n_knots=12, lam=1e-3),
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("regression_spline", {}),
        ("regression_spline", {"n_knots": 4, "natural": True, "bounds": (0.1, 0.9)}),
        ("regression_spline", {"n_knots": [2, 5], "period": np.pi / 4, "criterion": "gcv"}),
        ("penalized_spline", {}),
        ("penalized_spline", {"criterion": "reml", "placement": "uniform", "penalty_order": 3}),
        ("penalized_spline", {"df": 6, "shape": "decreasing"}),
        ("penalized_spline", {"knots": [0.2, 0.5, 0.5], "lam": 0.1, "penalty_order": 0}),
    ],
)
def test_options_and_automatic_choices_agree(name, options):
    x, y, _ = data()
    fit = getattr(fsd, name)(*empty_and_one_row(x, y), **options)
    assert_same_fit(fit, getattr(fs, name)(x, y, **options))


def test_many_curves_with_their_own_gaps():
    x, y, _ = data()
    curves = np.c_[y, np.where(x < 0.1, np.nan, y), x + y[::-1]]
    fit = fsd.penalized_spline(*uneven(x, curves), nan_policy="omit")
    assert_same_fit(fit, fs.penalized_spline(x, curves, nan_policy="omit"))


def test_a_large_offset_in_y_costs_no_digits():
    x, y, _ = data()
    fit = fsd.regression_spline(*uneven(x, y + 1e9), n_knots=5)
    expected = fs.regression_spline(x, (y + 1e9) - 1e9, n_knots=5)
    assert_allclose(fit(x, deriv=1), expected(x, deriv=1), atol=1e-9)


def test_dates():
    x, y, _ = data()
    times = np.datetime64("2020-01-01") + (x * 1e6).astype("m8[s]")
    options = {"n_knots": 5, "period": np.timedelta64(9, "D")}
    fit = fsd.regression_spline(*uneven(times, y), **options)
    expected = fs.regression_spline(times, y, **options)
    assert_array_equal(fit.knots, expected.knots)
    assert_allclose(fit(uneven(times)[0]).compute(), expected.fitted, atol=1e-9)


def test_errors_are_the_usual_ones():
    x, y, _ = data()
    with pytest.raises(ValueError, match="y has 1 missing value"):
        fsd.penalized_spline(*uneven(x, np.r_[y[:-1], np.nan]))
    with pytest.raises(ValueError, match=r"undetermined.*interval \["):
        fsd.regression_spline(*uneven(x, y), knots=np.linspace(0.501, 0.504, 6))


def test_on_a_cluster(cluster):
    x, y, _ = data(2000)
    fit = pickle.loads(pickle.dumps(fsd.penalized_spline(*uneven(x, y))))
    expected = fs.penalized_spline(x, y)
    assert_same_fit(fit, expected)
    assert_allclose(fit.to_scipy()(x), expected.fitted, atol=1e-9)


def test_curves_with_their_own_lam():
    rng = np.random.default_rng(0)
    x, y = rng.random(400), rng.normal(size=(400, 3))
    options = {"n_knots": 10, "placement": "uniform", "lam": [[1e-4, 1e-2, np.inf]]}
    lazy = fsd.penalized_spline(da.from_array(x, 150), da.from_array(y, (150, 3)), **options)
    fit = fs.penalized_spline(x, y, **options)
    for name in "fitted", "leverage", "df", "loocv":
        assert_allclose(np.asarray(getattr(lazy, name)), getattr(fit, name), 1e-9, 1e-12)


@pytest.mark.parametrize("name", ["regression_spline", "penalized_spline"])
def test_far_x_in_several_chunks_get_the_corners_that_they_do_in_memory(name):
    x, y, _ = data()
    x[[3, 200, 390]] = 40, -25, 200
    fit = getattr(fsd, name)(da.from_array(x, chunks=150), da.from_array(y, chunks=150))
    assert np.count_nonzero(fit.knots == 40) == 3
    assert_same_fit(fit, getattr(fs, name)(x, y))
