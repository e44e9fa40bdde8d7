"""Data large enough for shared sums, proxies and threads, against a QR fit at each point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
from fastsmooth._local.solve import model
from tests.reference import local as reference

N = 20_000
DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "offset": lambda rng, n: 1e9 + rng.random(n),
    "ties": lambda rng, n: rng.random(n).round(3),
    "clump": lambda rng, n: np.where(rng.random(n) < 0.1, rng.random(n), rng.normal(0.5, 1e-7, n)),
    "clusters": lambda rng, n: rng.choice([0, 0.15, 0.5, 1], n) + rng.normal(0, 1e-3, n),
    "heavy tail": lambda rng, n: rng.lognormal(-2, 1.5, n),
}


def data(design, n=N):
    rng = np.random.default_rng(0)
    x = DESIGNS[design](rng, n)
    return x, np.sin(8 * x) + rng.normal(0, 0.3, n)


def some_rows(x):
    """The ends, some ranks, and the rows nearest to where a clump enters or leaves a window."""
    order = x.argsort()
    edges = np.searchsorted(x[order], x.min() + np.array([0.3, 0.7])).clip(1, x.size - 1)
    return order[np.r_[np.linspace(0, x.size - 1, 6).astype(int), edges, edges - 1]]


def check(fit, x, y, **window):
    rows = some_rows(x)
    matrix = reference.smoother_matrix(x, x[rows], **window)
    assert_allclose(fit.fitted[rows], matrix @ y, rtol=0, atol=1e-9)
    assert_allclose(fit(x[rows]), matrix @ y, rtol=0, atol=1e-9)
    assert_allclose(fit.leverage[rows], matrix[np.arange(rows.size), rows], rtol=1e-7)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    ("kernel", "degree"),
    [(kernel, k % 3 + 1) for k, kernel in enumerate(reference.KERNELS)] + [("tricube", 5)],
)
def test_kernels(design, kernel, degree):
    x, y = data(design)
    options = {"kernel": kernel, "degree": degree, "bandwidth": 0.2}
    check(fs.local_polynomial(x, y, **options), x, y, **options)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("span", [0.002, 0.3, 0.75])
def test_spans_under_very_unequal_weights(design, span):
    x, y = data(design)
    w = 10 ** np.random.default_rng(1).uniform(-6, 6, N)
    window = reference.span_window(N, span, "loess")
    check(fs.loess(x, y, weights=w, span=span), x, y, w=w, degree=2, **window)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("degree", [2, 7])
def test_short_curves_are_summed_directly_to_the_same_fit(design, degree):
    x, y = data(design, 500)
    fit = fs.loess(x, y, weights=10 ** np.random.default_rng(1).uniform(-3, 3, 500), degree=degree)
    assert_allclose(fit.fitted, fit(x), rtol=0, atol=1e-9)


@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
@pytest.mark.parametrize(("degree", "bandwidth"), [(0, 3e-4), (7, 0.01), (1, np.inf)])
def test_extreme_degrees_and_bandwidths(kernel, degree, bandwidth):
    x, y = data("uniform")
    fit = fs.local_polynomial(x, y, kernel=kernel, degree=degree, bandwidth=bandwidth)
    check(fit, x, y, kernel=kernel, degree=degree, bandwidth=min(bandwidth, 1e99))


def test_widened_windows_whose_edges_move_backwards():
    rng = np.random.default_rng(50)
    x, y = rng.standard_cauchy(200), rng.normal(size=200)
    at, options = np.linspace(x.min(), x.max(), 50), {"degree": 5, "bandwidth": 1}
    expected = reference.smoother_matrix(x, at[1::6], exact=True, **options) @ y
    assert_allclose(fs.local_polynomial(x, y, **options)(at)[1::6], expected, rtol=1e-8)


def test_a_few_very_heavy_rows():
    (x, y), w = data("uniform", 5000), np.ones(5000)
    order, options = x.argsort(), {"degree": 3, "bandwidth": 0.3}
    w[order[[2200, 2201, 2230]]], rows = 1e12, order[[1000, 2202, 3000]]
    # QR itself is off by 1e-8 here.
    expected = reference.smoother_matrix(x, x[rows], w=w, exact=True, **options) @ y
    assert_allclose(
        fs.local_polynomial(x, y, weights=w, **options).fitted[rows], expected, atol=1e-9
    )


@pytest.mark.parametrize(
    "fit",
    [
        lambda x, y: fs.local_polynomial(x, y, bandwidth=0.1, degree=2),
        lambda x, y: fs.local_polynomial(x, y, bandwidth=0.008, kernel="gaussian"),
        lambda x, y: fs.loess(x, y, span=0.15),
    ],
)
def test_a_huge_y_leaves_no_trace(fit):
    x, y = data("uniform", 70_000)
    spoilt = y.copy()
    spoilt[np.abs(x - 0.5).argmin()] = 1e13
    away, grid = np.abs(x - 0.5) > 0.1001, np.r_[0:0.399:20j, 0.601:1:20j]
    assert_allclose(fit(x, spoilt).fitted[away], fit(x, y).fitted[away], rtol=0, atol=1e-12)
    assert_allclose(fit(x, spoilt)(grid), fit(x, y)(grid), rtol=0, atol=1e-12)


@pytest.mark.parametrize("design", ["uniform", "offset", "clump", "clusters"])
@pytest.mark.parametrize(
    ("kernel", "degree"), [("epanechnikov", 1), ("tricube", 2), ("gaussian", 1)]
)
def test_a_grid_needs_no_sort_where_windows_are_well_filled(design, kernel, degree, monkeypatch):
    x, y = data(design, 70_000 if design == "uniform" else 9000)
    w, grid = np.random.default_rng(1).uniform(0.5, 2, x.size), np.linspace(x.min(), x.max(), 17)
    if design in ("uniform", "offset"):
        monkeypatch.setattr(model, "LocalSmoother", None)
    options = {"kernel": kernel, "degree": degree, "bandwidth": 0.25}
    fit = fs.local_polynomial(x, y, weights=w, **options)
    for deriv in 0, 1:
        expected = reference.smoother_matrix(x, grid[::4], w=w, deriv=deriv, **options) @ y
        assert_allclose(fit(grid, deriv)[::4], expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("deriv", [0, 1, 2, 3])
@pytest.mark.parametrize("kernel", ["triangular", "triweight", "gaussian"])
def test_derivatives_and_standard_errors_inside_and_outside(kernel, deriv):
    x, y = data("uniform", 5000)
    w, at = np.random.default_rng(1).uniform(0.5, 2, x.size), [-0.1, 0.02, 0.5, 1.2]
    options = {"kernel": kernel, "degree": 3, "bandwidth": 0.3}
    fit = fs.local_polynomial(x, y, weights=w, **options)
    matrix = reference.smoother_matrix(x, at, w=w, deriv=deriv, **options)
    assert_allclose(fit(at, deriv), matrix @ y, rtol=1e-8)
    se = fit.sigma * np.sqrt(matrix**2 @ (1 / w))
    assert_allclose(fit.se(at, deriv, noise="constant"), se, rtol=1e-8)


@pytest.mark.parametrize("n", [300, 520])
def test_robust_iterations(n):
    x, y = data("ties", n)
    y[::9] += 10
    w, at = np.random.default_rng(1).uniform(0.5, 2, x.size), np.linspace(-0.1, 1.1, 9)
    window = reference.span_window(x.size, 0.3, "lowess")
    expected = reference.robust_fit(x, y, at, 3, w=w, **window)
    assert_allclose(fs.lowess(x, y, weights=w, span=0.3)(at), expected, atol=1e-9)


def test_results_do_not_depend_on_threads():
    x, y = data("clump", 100_000)
    found = []
    for count in 1, 3:
        with fs.threads(count):
            found.append(fs.lowess(x, y, robust_iters=1).fitted)
    assert_array_equal(*found)
