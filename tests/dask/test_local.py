import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from fastsmooth._data.sample import Sample
from fastsmooth._local.reduce.quadrature import same_moments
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


@pytest.mark.parametrize("kernel", ["epanechnikov", "tricube", "gaussian"])
@pytest.mark.parametrize("width", [1e-6, 1e-9, 1e-12])
def test_a_cubic_that_needs_the_spread_within_a_clump(kernel, width, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.permutation(
        np.r_[rng.random(20), rng.integers(2, 4, 600) / 4 + width * rng.random(600)]
    )
    y, at = np.c_[np.sin(5 * x) + rng.normal(0, 0.3, x.size), rng.random(x.size)], GRID[3:-3]
    for bandwidth in 0.003, 0.06:
        options = {"kernel": kernel, "degree": 3, "bandwidth": bandwidth}
        fit = fsd.local_polynomial(*empty_and_one_row(x, y), **options)
        with monkeypatch.context() as patch:  # the quick attempts lose 1e-8 of some slopes here
            patch.setattr("fastsmooth._local.solve.attempts.WORST_CONDITION", 0)
            expected = [fs.local_polynomial(x, y, **options)(at, deriv) for deriv in (0, 1)]
        assert_allclose([fit(at), fit(at, 1)], expected, rtol=1e-9, atol=1e-9)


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


RNG = np.random.default_rng(2)
N = 2400
DESIGNS = {
    "uniform": RNG.random(N),
    "in order": np.sort(RNG.random(N)),
    "far from zero": 1e9 + RNG.random(N),
    "on the windows' edges": RNG.integers(0, 1000, N) / 1000,
    "Cauchy": RNG.standard_cauchy(N) / 10,
    "a tight clump": np.where(RNG.random(N) < 0.7, 0.5 + 1e-9 * RNG.random(N), RNG.random(N)),
    "a lone row": np.r_[RNG.random(N - 1), 3.0],
    "three levels": RNG.integers(0, 3, N) / 2,
    "clumps a window apart": RNG.integers(0, 5, N) / 5 + 1e-9 * RNG.random(N),
}


@pytest.mark.parametrize(
    ("design", "kernel", "degree", "bandwidth"),
    [
        ("uniform", "gaussian", 1, 0.03),
        ("in order", "triangular", 0, 0.4),
        ("far from zero", "tricube", 2, 0.2),
        ("on the windows' edges", "uniform", 1, 0.3),
        ("on the windows' edges", "epanechnikov", 1, 0.001),
        ("Cauchy", "gaussian", 1, 0.01),
        ("Cauchy", "epanechnikov", 2, 0.05),
        ("a tight clump", "uniform", 1, 0.3),
        ("a tight clump", "tricube", 2, 0.2),
        ("a lone row", "biweight", 1, 0.001),
        ("clumps a window apart", "uniform", 1, 0.2),
        ("three levels", "epanechnikov", 3, 0.1),
    ],
)
def test_results_for_each_row_of_many_chunks(design, kernel, degree, bandwidth):
    x, rng = DESIGNS[design], np.random.default_rng(0)
    y, w = 1000 + np.sin(8 * x) + rng.normal(0, 0.3, N), 10 ** rng.uniform(-2, 2, N)
    options = {"kernel": kernel, "degree": degree, "bandwidth": bandwidth}
    *lazy, weights = (da.from_array(a, N // 20) for a in (x, y, w))
    fit = fsd.local_polynomial(*lazy, weights=weights, **options)
    expected = fs.local_polynomial(x, y, weights=w, **options)
    for name in "df", "sigma":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9)
    at = np.r_[x, rng.uniform(x.min() - 0.01, x.max() + 0.01, 200)]
    assert_allclose(fit(cut(at, N)).compute(), expected(at), rtol=0, atol=1e-9)


def test_a_row_that_rounding_keeps_in_a_window_does_not_move_the_leverage():
    x = np.random.default_rng(0).integers(0, 80, 40) / 80
    options = {"kernel": "tricube", "degree": 3, "bandwidth": 0.05}
    fit = fsd.local_polynomial(*uneven(x, np.cos(np.arange(40))), **options)
    expected = fs.local_polynomial(x, np.cos(np.arange(40)), **options)
    assert_allclose(fit.leverage.compute(), expected.leverage, atol=1e-9)
    assert_allclose(fit.sigma, expected.sigma, rtol=1e-9)


@every_chunking
def test_lazy_points_in_any_chunks(chunking):
    x, y, _ = data()
    y, at = np.c_[y, x * y], np.r_[np.nan, np.nan, GRID[::-1], GRID]
    fit = fsd.local_polynomial(*uneven(x, y), bandwidth=0.3)
    expected = fs.local_polynomial(x, y, bandwidth=0.3)
    assert_allclose(fit(*chunking(at)).compute(), expected(at), atol=1e-9)
    assert np.isnan(fit(cut(at[:2], 1)).compute()).all()


def work_for_each_chunk(x, chunks):
    """The tasks that `fitted` takes and the bytes they read; and the most that any one reads."""
    x = da.from_array(x, x.size // chunks)
    fit, sizes, read = fsd.local_polynomial(x, da.sin(x), bandwidth=0.2), {}, []

    def note(key, result, graph, *_):
        sizes[key] = sizeof(result)
        inputs = [
            k for k in graph[key].dependencies if "split" not in str(k)
        ]  # read piece by piece
        read.append(sum(sizes.get(k, 0) for k in inputs))

    with dask.callbacks.Callback(posttask=note):
        fit.fitted.sum().compute()
    return np.array([len(read) / chunks, sum(read) / chunks, max(read)])


@pytest.mark.parametrize(
    ("draw", "growth"),
    [
        (lambda n: np.linspace(0, 1, n), 1.25),
        (np.random.default_rng(0).random, 1.8),  # with one more stage of the shuffle
        (np.random.default_rng(0).standard_cauchy, 1.8),
        (lambda n: np.arange(n) % 5 / 5 + 1e-9 * np.random.default_rng(0).random(n), 1.8),
    ],
)
def test_the_work_for_a_chunk_does_not_go_with_their_number(draw, growth):
    few, many = (work_for_each_chunk(draw(2000 * chunks), chunks) for chunks in (16, 128))
    assert (many[:2] < growth * few[:2]).all()
    assert many[2] < 2 * few[2]


@pytest.mark.parametrize("design", ["uniform", "far from zero", "Cauchy", "a tight clump"])
@pytest.mark.parametrize("count", [3, 16])
def test_few_rows_have_the_moments_of_many(design, count):
    x, rng = np.unique(DESIGNS[design]), np.random.default_rng(0)
    rows = Sample(x, rng.normal(size=(x.size, 2)), 10 ** rng.uniform(-6, 6, x.size))
    cuts = x[[5, 900]]
    few = same_moments(rows, cuts, count)
    assert few.n_rows < x.size / 4
    assert (few.w > 0).all()
    for low, high in (x[0], x[4]), (x[5], x[899]), (x[900], x[-1]):
        found, wanted = (
            np.vander((own.x - low) / (high - low), count).T * own.w @ np.c_[own.x * 0 + 1, own.y]
            for own in (s.within(np.array([low]), np.array([high])) for s in (few, rows))
        )
        assert_allclose(found, wanted, rtol=1e-9, atol=1e-13 * wanted[-1, 0])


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


def test_tied_rows_that_are_fetched_get_the_search_in_memory():
    rng = np.random.default_rng(0)
    x = rng.normal(size=70_000).round(2)
    y = np.sin(3 * x) + rng.normal(size=x.size)
    fit = fsd.local_polynomial(*uneven(x, y))
    assert_allclose(fit.bandwidth, fs.local_polynomial(x, y).bandwidth, rtol=1e-9)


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
    expected = fs.local_polynomial(x, y, bandwidth=fit.bandwidth)
    assert_allclose(fit.residuals.compute(), expected.residuals, atol=1e-9)
