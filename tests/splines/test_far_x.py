"""The default splines reach a few far x in straight lines."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import fastsmooth as fs

BOTH = pytest.mark.parametrize("function", [fs.regression_spline, fs.penalized_spline])
FAR = pytest.mark.parametrize("far", [[30], [-1e6], [9, 9, 9, 9.5, 400], [-20, -19, 7]], ids=str)


def rows(far, n=200):
    rng = np.random.default_rng(0)
    x = np.r_[rng.random(n), far]
    return x, np.sin(6 * x) + rng.normal(0, 0.2, x.size)


@BOTH
@FAR
def test_the_curve_runs_straight_from_the_bulk_through_each_far_x(function, far):
    x, y = rows(far)
    fit, bulk = function(x, y), x[: -len(far)]
    ends = np.r_[bulk.min(), bulk.max()]
    levels = np.unique(np.r_[far, ends])
    heights = [fit(level) if level in ends else y[x == level].mean() for level in levels]
    for low, high in pairwise(levels):
        if low != ends[0]:
            grid = np.linspace(low, high, 9)
            assert_allclose(fit(grid), np.interp(grid, levels, heights), atol=1e-7)
    assert np.sqrt(np.mean((fit(bulk) - np.sin(6 * bulk)) ** 2)) < 0.06
    assert_allclose(pickle.loads(pickle.dumps(fit))(x), fit.fitted, atol=1e-9)
    assert_allclose(fit.to_scipy()(x), fit.fitted, atol=1e-7)
    assert_allclose(fs.bspline_basis(x, knots=fit.knots)(x) @ fit.coef, fit.fitted, atol=1e-7)
    lower, upper = fit.band(np.linspace(x.min(), x.max(), 50))
    assert -3 < lower.min() < upper.max() < 3


@pytest.mark.parametrize("far", [[5e4], [-4e3, 4e4], [5e4, 2e5]], ids=str)
def test_rounding_does_not_bend_the_way_to_a_far_x(far):
    x, y = rows(far)
    fit, levels = fs.penalized_spline(x, y), np.unique(x)
    grid = np.linspace(1, x.max(), 50)
    assert_allclose(fit(grid), np.interp(grid, levels, fit(levels)), atol=1e-10)
    assert_allclose(fit(2 * x.max(), deriv=1), fit(0.9 * x.max(), deriv=1), 1e-9)


def test_the_variance_between_corners_is_that_of_the_normal_equations():
    x, y = rows([3, 4, 9])
    knots, grid = [0.5, 1, 1, 1, 4, 4, 4], np.linspace(0.1, 11, 40)
    fit = fs.penalized_spline(x, y, knots=knots, lam=50)
    basis = BSpline(np.r_[[x.min()] * 4, knots, [9] * 4], np.eye(11), 3)
    nodes, weights = np.polynomial.legendre.leggauss(2)
    matrix = basis(x).T @ basis(x)
    for low, high in pairwise([x.min(), 0.5, 1, 4, 9]):
        bends = basis(low + (high - low) * (nodes + 1) / 2, 2)
        matrix += 50 * (high - low) / 2 * bends.T * weights @ bends
    design = basis(np.minimum(grid, 9)) + np.maximum(grid - 9, 0)[:, None] * basis(9, 1)
    assert_allclose(fit(grid), design @ np.linalg.solve(matrix, basis(x).T @ y), atol=1e-8)
    variance = np.einsum("ij,ji->i", design, np.linalg.solve(matrix, design.T))
    ratio = fit.se(grid, noise="constant") / np.sqrt(variance)
    assert_allclose(ratio, ratio[0], 1e-7)


@FAR
def test_a_regression_spline_is_least_squares_on_the_bulk(far):
    x, y = rows(far)
    fit, (bulk, own) = fs.regression_spline(x, y), (v[: -len(far)] for v in (x, y))
    knots = fit.knots[(bulk.min() < fit.knots) & (fit.knots < bulk.max())]
    design = BSpline.design_matrix(bulk, np.r_[[bulk.min()] * 4, knots, [bulk.max()] * 4], 3)
    hat = design @ np.linalg.pinv(design.toarray())
    assert_allclose(fit.fitted[: bulk.size], hat @ own, atol=1e-9)
    assert_allclose(fit.leverage[: bulk.size], hat.diagonal(), atol=1e-9)
    assert fit.df == knots.size + 4 + len(set(far))


@BOTH
@FAR
@pytest.mark.parametrize("as_dates", [False, True])
def test_a_fit_s_own_knots_give_it_back(function, far, as_dates):
    x, y = rows(far)
    grid = np.linspace(x.min() - 1, x.max() + 1, 200)
    if as_dates:
        x, grid = (np.datetime64("2020-01-01", "ms") + (1e6 * v).astype(int) for v in (x, grid))
    fit = function(x, y)
    own = {"lam": fit.lam} if function is fs.penalized_spline else {}
    again = function(x, y, knots=fit.knots, **own)
    assert_allclose(again(grid), fit(grid), atol=1e-5)
    assert_allclose(again.df, fit.df, 1e-6)


def test_a_given_corner_leaves_an_interval_with_rows_free_to_bend():
    x = np.linspace(0, 2, 41)
    y = np.abs(x - 1) ** 3
    assert_allclose(fs.regression_spline(x, y, knots=[1, 1, 1]).fitted, y, atol=1e-12)
    with pytest.raises(ValueError, match="undetermined"):
        fs.regression_spline(np.r_[x, 30], np.r_[y, 0], knots=[2, 2, 2, 9])


def test_a_df_that_is_the_least_but_for_rounding_is_taken():
    fit = fs.penalized_spline(*rows([30]), knots=[0.5, 0.9, 0.9, 0.9], df=3 - 1e-15)
    assert fit.lam == np.inf


@pytest.mark.parametrize(("n", "loss"), [(25, {"robust_iters": 2}), (40_000, {"quantile": 0.5})])
def test_other_losses_take_knots_beyond_the_rows_that_they_start_on(n, loss):
    x, y = rows([3, 30, 31], n)
    y[-2:] += 9, -9
    fit = fs.penalized_spline(x, y, knots=[0.25, 0.5, 0.75, 30.5], **loss)
    assert_array_equal(fit.knots, [0.25, 0.5, 0.75, 30.5])
    with pytest.raises(ValueError, match="within the bounds"):
        fs.penalized_spline(x, y, knots=[0.5, 32], **loss)


@BOTH
def test_a_far_cluster_keeps_its_own_shape(function):
    x, y = rows(50 + np.linspace(0, 1, 200), n=2000)
    assert np.abs(function(x, y).fitted - np.sin(6 * x)).max() < 0.25


@BOTH
def test_given_amounts_and_named_criteria_make_no_corner(function):
    x, y = rows([30])
    for options in {"n_knots": 6}, {"criterion": "gcv"}:
        knots = function(x, y, **options).knots
        assert_array_equal(knots, np.unique(knots))


@BOTH
def test_groups_and_many_rows_get_their_corners(function):
    x, y = (np.concatenate(v) for v in zip(rows([30]), rows([]), rows([-9], 300_000), strict=True))
    by = np.repeat([0, 1, 2], [201, 200, 300_001])
    corners = (np.diff(function(x, y, by=by).knots, axis=0) == 0).sum(axis=0)
    assert_array_equal(corners, [2, 0, 2])


@BOTH
@pytest.mark.parametrize(
    "x",
    [
        [-1e7, 3, 4, 4, 5, 5, 6],
        [-1e7, -1e5, 0.1, 0.3, 0.5, 0.7, 0.9],
        [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 1e9],
        [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 1e5, 1e12],
    ],
    ids=str,
)
def test_few_rows_beside_far_x_are_still_fitted(function, x):
    assert_allclose(function(x, np.full(len(x), 2.0)).fitted, 2)
    y = np.random.default_rng(0).normal(size=len(x))
    assert np.square(y - function(x, y).fitted).mean() <= y.var()


def test_short_curves_get_the_corners_and_the_scores_of_the_ordinary_solver():
    rng = np.random.default_rng(0)
    by = np.arange(40).repeat(rng.choice([9, 30, 100], 40))
    x = rng.standard_cauchy(by.size)
    x = np.where(by % 2, x, np.round(2 * x))
    y = np.tanh(x) + rng.normal(0, 0.1, x.size)
    fit = pickle.loads(pickle.dumps(fs.regression_spline(x, y, by=by)))
    assert sum(part.columns.size for part in fit._parts if part.ragged) > 30
    assert (np.diff(fit.knots, axis=0) == 0).any(axis=0).sum() > 10
    for k in range(40):
        alone = fs.regression_spline(x[by == k], y[by == k, None])[0]
        grid = np.linspace(x[by == k].min() - 1, x[by == k].max() + 1, 50)
        assert_array_equal(fit[k].knots, alone.knots)
        assert_allclose(fit(grid)[:, k], alone(grid), 1e-6, 1e-6)
        assert_allclose([fit.df[k], fit[k].df], alone.df)
        assert np.nanmin(fit.path["score"][:, k]) == pytest.approx(alone.path["score"].min())


def test_short_penalized_curves_on_skewed_x_are_those_of_the_ordinary_solver():
    rng = np.random.default_rng(0)
    by = np.arange(30).repeat(rng.choice([12, 100, 300], 30))
    x = np.where(by % 2, rng.standard_cauchy(by.size), rng.lognormal(0, 2, by.size))
    y = (by % 3 > 0) * np.tanh(x) + rng.normal(0, 0.1, x.size)
    fit = fs.penalized_spline(x, y, by=by)
    assert sum(part.columns.size for part in fit._parts if part.ragged) > 25
    assert (np.diff(fit.knots, axis=0) == 0).any(axis=0).sum() > 8
    for k in range(30):
        alone = fs.penalized_spline(x[by == k], y[by == k, None])[0]
        grid = np.linspace(x[by == k].min() - 1, x[by == k].max() + 1, 50)
        assert_array_equal(fit[k].knots, alone.knots)
        assert_allclose(fit(grid)[:, k], alone(grid), 1e-6, 1e-6)
        assert_allclose(fit.leverage[by == k], alone.leverage, atol=1e-6)


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_a_heavy_tail_neither_swings_nor_stiffens_the_bulk(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=100_000)
    x, truth = np.exp(2 * z), np.sin(1.5 * z)
    fit = fs.penalized_spline(x, truth + rng.normal(0, 0.2, z.size))
    assert np.sqrt(np.mean((fit.fitted - truth) ** 2)) < 0.03
    assert np.abs(fit(np.linspace(0, x.max(), 500))).max() < 3
