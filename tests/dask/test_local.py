import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth._local.solve.chunks import ChunkedLocalModel
from tests.dask.chunkings import cut, empty_and_one_row, every_chunking, uneven
from tests.local.test_gaps import clusters
from tests.reference.local import KERNELS

GRID = np.linspace(-0.1, 1.1, 25)


def data(n=400):
    """With ties, which straddle the chunks' ends, and some rows of no weight."""
    rng = np.random.default_rng(0)
    x = rng.integers(0, n // 2, n) / n * 2
    w = rng.uniform(0.5, 2, n) * (rng.random(n) > 0.1)
    return x, np.sin(8 * x) + rng.normal(0, 0.3, n), w


@every_chunking
def test_any_chunking_gives_the_plug_in_fit_in_memory(chunking):
    x, y, w = data()
    *lazy, weights = chunking(x, y, w)
    fit = fsd.local_polynomial(*lazy, weights=weights, bandwidth="plugin")
    expected = fs.local_polynomial(x, y, weights=w, bandwidth="plugin")
    assert_allclose(fit.bandwidth, expected.bandwidth, rtol=1e-9)
    assert_allclose(fit(GRID), expected(GRID), atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("degree", "bandwidth"), [(0, 0.1), (2, 1e-4), (5, 0.3)])
def test_kernels_degrees_and_widened_windows(kernel, degree, bandwidth):
    x, y, _ = data()
    options = {"kernel": kernel, "degree": degree, "bandwidth": bandwidth}
    fit = fsd.local_polynomial(*uneven(x + 1e9, y), **options)
    expected = fs.local_polynomial(x + 1e9, y, **options)
    at, deriv = GRID[2:-2] + 1e9, min(degree, 1)
    assert_allclose(fit(at), expected(at), atol=1e-9)
    assert_allclose(fit(at, deriv), expected(at, deriv), rtol=1e-8, atol=1e-9)


def test_clumps_an_outlier_and_unequal_weights():
    rng = np.random.default_rng(1)
    x = np.r_[rng.random(40), 0.5 + 1e-9 * rng.random(6000), 3.0]
    y, w = rng.normal(size=x.size), 10 ** rng.uniform(-6, 6, x.size)
    y[-1] = 1e13
    *lazy, weights = empty_and_one_row(x[::-1], y[::-1], w[::-1])
    fit = fsd.local_polynomial(*lazy, weights=weights, degree=2, bandwidth=0.2)
    expected = fs.local_polynomial(x, y, weights=w, degree=2, bandwidth=0.2)
    assert_allclose(fit(GRID[2:-3]), expected(GRID[2:-3]), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("degree", [0, 1, 2])
def test_gaps_are_bridged_as_in_memory(degree):
    (x, y, w), at = clusters(60), np.linspace(-0.1, 2.7, 200)
    *lazy, weights = uneven(x, y, w)
    for h in 0.05, 0.4:
        fit = fsd.local_polynomial(*lazy, weights=weights, degree=degree, bandwidth=h)
        expected = fs.local_polynomial(x, y, weights=w, degree=degree, bandwidth=h)
        for deriv in {0, degree}:
            assert_allclose(fit(at, deriv), expected(at, deriv), rtol=1e-8, atol=1e-9)


def test_a_point_where_the_polynomial_overflows_is_refused():
    with pytest.raises(ValueError, match="x_new is so far beyond the data"):
        fsd.local_polynomial(*uneven(*data()[:2]), degree=7, bandwidth=0.3)(1e60)


def test_results_for_each_row_stay_lazy():
    x, y, w = data(100)
    y[5] = x[9] = np.nan
    options = {"bandwidth": 0.2, "nan_policy": "omit"}
    fit = fsd.local_polynomial(*(cut(a, 0, 40) for a in (x, y)), weights=cut(w, 0, 40), **options)
    expected = fs.local_polynomial(x, y, weights=w, **options)
    for name in "fitted", "leverage":
        assert isinstance(getattr(fit, name), da.Array)
        assert_allclose(getattr(fit, name).compute(), getattr(expected, name), atol=1e-9)
    for name in "df", "sigma", "loocv", "gcv":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9)
    assert_allclose(fit(cut(GRID, 7), 1).compute(), expected(GRID, 1), atol=1e-9)
    assert_allclose(fit.band(GRID), expected.band(GRID), atol=1e-9)


def test_bands_and_pictures_of_many_rows_need_no_result_for_each_row(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.random(300_000)
    y = rng.normal(np.sin(8 * x), 0.1 + x)
    fit = fsd.local_polynomial(*(cut(a, 100_000) for a in (x, y)), bandwidth=0.03)
    for per_row in "evaluate_lazily", "leverage", "residual_df":
        monkeypatch.setattr(ChunkedLocalModel, per_row, None)
    expected, at = fs.local_polynomial(x, y, bandwidth=0.03), GRID[3:-3]
    se = expected.se(at)
    assert_allclose(fit.se(at), se, rtol=0.03)
    assert (np.abs(np.subtract(fit.band(at), expected.band(at))) < 0.1 * se).all()
    assert fit.plot(Figure().subplots()).lines


def test_many_curves_have_their_own_bandwidths():
    x, y, _ = data()
    y = np.column_stack([y, x * x + 0.1 * y, y])
    y[3, 2] = np.nan
    fit = fsd.local_polynomial(*uneven(x, y), nan_policy="omit")
    expected = fs.local_polynomial(x, y, nan_policy="omit")
    assert_allclose(fit(GRID), expected(GRID), atol=1e-9)
    assert "bandwidth=[" in repr(fit)


def test_too_few_distinct_x_lower_the_degree():
    x = np.arange(30) % 2
    assert_allclose(fsd.local_polynomial(*uneven(x, 2 * x + 1), degree=3)([0.5, 2]), [2, 5])


@pytest.mark.parametrize("bandwidth", ["loocv", [0.1, 0.2]])
def test_cross_validation_is_refused(bandwidth):
    with pytest.raises(ValueError, match="on Dask, bandwidth must be 'auto', 'plugin'"):
        fsd.local_polynomial(*uneven(*data()[:2]), bandwidth=bandwidth)


@pytest.mark.usefixtures("cluster")
def test_on_a_cluster():
    x, y, _ = data(20_000)
    fit = fsd.local_polynomial(*(da.from_array(a, chunks=6000) for a in (x, y)))
    assert_allclose(fit(GRID), fs.local_polynomial(x, y)(GRID), atol=1e-9)
