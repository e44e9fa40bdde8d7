import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import nnls

import fastsmooth as fs

SIGNS = {
    "nonnegative": (0, 1),
    "increasing": (1, 1),
    "decreasing": (1, -1),
    "convex": (2, 1),
    "concave": (2, -1),
}
SHAPES = [
    *((name,) for name in SIGNS),
    ("increasing", "concave"),
    ("nonnegative", "convex"),
    ("nonnegative", "concave"),
    ("decreasing", "concave"),
    ("nonnegative", "decreasing", "convex"),
]
X = np.random.default_rng(0).random(200)
Y = np.sin(5 * X) + np.random.default_rng(1).normal(0, 0.3, 200)


def assert_has_shape(fit, shapes, low=None, high=None):
    grid = np.linspace(X.min() if low is None else low, X.max() if high is None else high, 2000)
    for deriv, sign in map(SIGNS.get, shapes):
        values = sign * fit(grid, deriv)
        assert values.min() >= -1e-9 * max(values.max(), 1)


@pytest.mark.parametrize("lam", [0, 1e-4, 1])
@pytest.mark.parametrize("shapes", SHAPES)
def test_the_fit_is_the_constrained_optimum(shapes, lam):
    """By the Karush–Kuhn–Tucker conditions, on dense matrices."""
    fit = fs.penalized_spline(X, Y, n_knots=10, lam=lam, shape=shapes)
    assert_has_shape(fit, shapes)
    basis = fs.bspline_basis(X, knots=fit.knots)
    design, t = basis(X).toarray(), np.r_[[X.min()] * 4, fit.knots, [X.max()] * 4]
    slopes = np.diff(np.eye(14), axis=0) / (t[4:-1] - t[1:-4])[:, None]
    levels = np.eye(14), slopes, np.diff(slopes, axis=0)
    rules = np.vstack([sign * levels[deriv] for deriv, sign in map(SIGNS.get, shapes)])
    gradient = design.T @ (design @ fit.coef - Y) + lam * basis.penalty() @ fit.coef
    binding = rules[rules @ fit.coef < 1e-9]
    assert nnls(np.vstack([binding, np.zeros(14)]).T, gradient)[1] < 1e-7
    assert fit.df == pytest.approx(fit.leverage.sum())
    assert fit.sigma**2 == pytest.approx(fit.residuals @ fit.residuals / (200 - fit.df))


@pytest.mark.parametrize(
    "options", [{}, {"lam": np.inf}, {"lam": 0}, {"lam": 1e9}, {"n_knots": 150}]
)
@pytest.mark.parametrize("shapes", SHAPES)
def test_the_shape_holds_at_any_smoothness(shapes, options):
    assert_has_shape(fs.penalized_spline(X, Y, shape=shapes, **options), shapes)


@pytest.mark.parametrize("lam", [0, 1e-9, 1, np.inf])
@pytest.mark.parametrize("x", [np.tan(3.1 * (X - 0.5)), np.round(8 * X) / 8 + 1e-6 * X[::-1]])
def test_the_shape_holds_across_wide_gaps_and_clumps(x, lam):
    grid = np.linspace(x.min(), x.max(), 2000)
    for shapes in SHAPES:
        curve = fs.penalized_spline(x, Y, n_knots=60, lam=lam, shape=shapes)(grid)
        for order, sign in map(SIGNS.get, shapes):
            assert (sign * np.diff(curve, order)).min() > -1e-9 * max(np.ptp(curve), 1)


def test_leverage_is_the_response_to_a_row():
    options = {"n_knots": 10, "lam": 1e-3, "shape": "decreasing"}
    fit = fs.penalized_spline(X, Y, **options)
    moved = fs.penalized_spline(X, Y + 1e-5 * (np.arange(200) == 7), **options)
    assert (moved.fitted[7] - fit.fitted[7]) / 1e-5 == pytest.approx(fit.leverage[7], rel=1e-6)


def test_a_shape_that_holds_anyway_changes_nothing():
    y = 5 * X + Y / 10
    assert_allclose(fs.penalized_spline(X, y, shape="increasing")(X), fs.penalized_spline(X, y)(X))


def test_many_curves_periods_and_pickles():
    fit = fs.penalized_spline(X, np.c_[Y, -Y], shape="nonnegative", period=1)
    assert_has_shape(fit, ["nonnegative"], -1, 2)
    alone = fs.penalized_spline(X, -Y, shape="nonnegative", period=1)
    assert_allclose(pickle.loads(pickle.dumps(fit))(X)[:, 1], alone.fitted, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "monotone"}, "shape must be one of"),
        ({"shape": ("convex", "concave")}, "opposites"),
        ({"shape": "increasing", "period": 1}, "only a constant"),
        ({"shape": "convex", "knots": [0.5] * 4}, "cannot jump"),
        ({"shape": "convex", "n_knots": 1001, "placement": "uniform"}, "at most 1000 knots"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        fs.penalized_spline(X, Y, **options)
