import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import fastsmooth as fs
from fastsmooth._data.ranks import order_statistics
from fastsmooth._splines.basis import design
from fastsmooth._splines.jit import bspline_values, spline_values
from tests.reference.bsplines import Splines

X = np.r_[0, 1, np.random.default_rng(0).random(30)]
NEW = np.r_[X[:8], -0.3, 1.4, 0.2, 0.5]
KNOTS = [0.2, 0.5, 0.5, 0.51, 0.9]


def assert_close(actual, expected):
    expected = np.asarray(expected, float)
    assert_allclose(actual, expected, atol=1e-12 * max(np.abs(expected).max(), 1), rtol=0)


@pytest.mark.parametrize("degree", range(8))
def test_bsplines_match_scipy(degree):
    basis = fs.bspline_basis(X, knots=KNOTS[::-1], degree=degree)
    t = np.r_[[0] * (degree + 1), basis.knots, [1] * (degree + 1)]
    scipys = BSpline(t, np.eye(basis.df), degree)
    for deriv in range(degree + 2):
        assert_close(basis(NEW, deriv).toarray(), scipys(NEW, deriv))
    assert basis(np.linspace(0, 1, 100_001)).data.min() >= 0


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("knots", [[], [0.4], [0.3, 0.6], KNOTS])
@pytest.mark.parametrize(("degree", "period"), [(1, None), (3, None), (2, 1), (3, 1)])
def test_values_and_penalties_match_the_definition(degree, period, knots, intercept):
    options = {"knots": knots, "degree": degree, "period": period, "intercept": intercept}
    if period and not knots and not intercept:
        with pytest.raises(ValueError, match="only the intercept"):
            fs.bspline_basis(X, **options)
        return
    basis, kept = fs.bspline_basis(X, **options), slice(not intercept, None)
    splines = Splines(knots, (0, 1), degree, "periodic" if period else "polynomial")
    new = NEW[NEW != 1]
    for order in range(degree + 1):
        matrix = basis(new, order)
        matrix.check_format()
        assert matrix.has_canonical_format
        assert_close(matrix.toarray(), splines.design(new, order)[:, kept])
        assert_close(basis.penalty(order).toarray(), splines.penalty(order)[kept, kept])


@pytest.mark.parametrize("knots", [[], [0.4], [0.3, 0.6], KNOTS])
def test_natural_basis_is_a_change_of_basis_of_the_definition(knots):
    basis, splines = fs.natural_basis(X, knots=knots), Splines(knots, (0, 1), 3, "natural")
    change = np.linalg.lstsq(splines.design(X).astype(float), basis(X).toarray())[0]
    assert np.linalg.matrix_rank(change) == basis.df == len(knots) + 2
    for deriv in range(3):
        assert_close(basis(NEW, deriv).toarray(), splines.design(NEW, deriv) @ change)
    assert_allclose(
        basis.penalty().toarray(), change.T @ splines.penalty(2).astype(float) @ change, atol=1e-8
    )


@pytest.mark.parametrize("degree", range(5))
def test_truncated_powers_give_the_same_fit(degree):
    x = np.linspace(0, 1, 301)
    options = {"knots": [0.2, 0.5, 0.5, 0.8], "degree": degree}
    fit = fs.regression_spline(x, np.sin(9 * x), **options)
    powers, bsplines = fs.truncated_power_basis(x, **options), fs.bspline_basis(x, **options)
    beta = fit.truncated_power_coef
    assert_allclose(np.linalg.lstsq(powers(x), np.sin(9 * x))[0], beta, rtol=1e-6, atol=1e-8)
    for deriv in range(degree + 2):
        assert_allclose(powers(NEW, deriv) @ beta, fit(NEW, deriv), rtol=1e-9, atol=1e-9)
        assert_allclose(bsplines(NEW, deriv) @ fit.coef, fit(NEW, deriv), rtol=1e-9, atol=1e-9)
    for order in range(degree + 1):
        expected = fit.coef @ bsplines.penalty(order) @ fit.coef
        assert beta @ powers.penalty(order) @ beta == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("make", [fs.bspline_basis, fs.natural_basis, fs.truncated_power_basis])
def test_common_behaviour(make):
    def dense(matrix):
        return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()

    basis = make(X, df=7, intercept=False)
    assert basis(X).shape == (X.size, 7)
    assert basis([]).shape == (0, 7)
    assert_array_equal(dense(pickle.loads(pickle.dumps(basis))(NEW)), dense(basis(NEW)))
    assert np.isnan(basis([np.nan, 0.5]) @ np.ones(7)).tolist() == [True, False]
    days = np.datetime64("2020-01-01") + np.arange(9)
    assert make(days, knots=days[[0, 3, 8]]).knots == days[3]
    assert make([0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2], df=6).knots.tolist() == [1]
    assert_array_equal(make([*X, np.nan], df=6, nan_policy="omit").knots, make(X, df=6).knots)
    for options, message in [
        ({"df": 1}, "df must be an integer from"),
        ({"df": 6, "knots": [0.5]}, "only one"),
        ({"knots": [2]}, r"within the bounds \[0, 1\]; got 2"),
        ({"knots": 5}, "sequence of positions"),
        ({"bounds": (1, 0)}, "low < high"),
        ({"bounds": (2, 3), "df": 6}, "no x lies within"),
        ({"placement": "even"}, "'quantile', 'uniform'"),
    ]:
        with pytest.raises(ValueError, match=message):
            make(X, **options)
    with pytest.raises(ValueError, match="infinite"):
        basis([np.inf])


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_several_bases_side_by_side(monkeypatch, index):
    assert (design.index_type(2**31 - 1), design.index_type(2**31)) == (np.int32, np.int64)
    monkeypatch.setattr(design, "index_type", lambda _: index)
    table = np.random.default_rng(1).random((140_000, 2), np.float32)
    bases = fs.bspline_basis(X, df=6, degree=2, period=1), fs.natural_basis(X, df=5)
    expected = np.hstack([basis(x).toarray() for basis, x in zip(bases, table.T, strict=True)])
    designs = [basis._design() for basis in bases]
    assert_array_equal(design.sparse_design(designs, table.T).toarray(), expected)
    assert_array_equal(design.dense_design(designs, table.T), expected)


@pytest.mark.parametrize("kind", ["normal", "standard_cauchy", "poisson", "constant"])
def test_order_statistics_without_a_sort(kind):
    rng = np.random.default_rng(2)
    x = np.ones(300_000) if kind == "constant" else getattr(rng, kind)(size=300_000) * 1.0
    ranks = np.r_[0, x.size - 1, rng.integers(0, x.size, 50)]
    assert_array_equal(order_statistics(x, ranks), np.sort(x)[ranks])


def test_cells_are_found_among_very_uneven_knots():
    x = np.random.default_rng(3).standard_cauchy(20_000) ** 3
    basis = fs.bspline_basis(x, df=1000, degree=0)
    points = np.r_[x, basis.knots]
    assert_array_equal(basis(points).indices, np.searchsorted(basis.knots, points, side="right"))


def test_from_a_users_njit_code():
    @numba.njit
    def both(t, coef, degree, x, deriv):
        return bspline_values(t, degree, x, deriv), spline_values(t, coef, degree, x, deriv)

    t, coef = np.r_[-3:1, KNOTS, 1:5], np.sin(np.arange(9))
    for deriv in range(5):
        (first, values), curve = both(t, coef, 3, NEW, deriv)
        assert_close(curve, BSpline(t, coef, 3)(NEW, deriv))
        assert_close((values * coef[first[:, None] + np.arange(4)]).sum(axis=1), curve)
    for arguments, message in [
        ((t, coef, 8, NEW, 0), "degree"),
        ((t, coef, 3, NEW, -1), "deriv"),
        ((t[:7], coef, 3, NEW, 0), "full knot vector"),
        ((np.r_[9, t[1:]], coef, 3, NEW, 0), "increasing"),
        ((t, coef[1:], 3, NEW, 0), "coef"),
    ]:
        with pytest.raises(ValueError, match=message):
            both(*arguments)
