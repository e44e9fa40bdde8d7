"""What a fit offers, what it is invariant to, and what is refused."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
from tests.mars.cases import friedman, plain
from tests.reference import mars as reference

sizes = pytest.mark.parametrize("n", [300, 9000])
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])


def shop(n=600):
    rng = np.random.default_rng(0)
    columns = {
        "price": rng.integers(40, size=n) / 2,
        "town": rng.choice(["Ayr", "Bath", "Cork"], n).tolist(),
        "day": (np.datetime64("2024-01-01") + rng.integers(30, size=n)).astype("M8[ms]"),
    }
    late = np.maximum((columns["day"] - np.datetime64("2024-01-20")) / np.timedelta64(1, "D"), 0)
    bath = np.array(columns["town"]) == "Bath"
    return columns, 50 + 9 * np.maximum(8 - columns["price"], 0) - 20 * bath + 0.864 * late


@sizes
def test_row_order_does_not_matter(n):
    X, y, _ = friedman(n)
    X[:, 1] = X[:, 1].round(2)
    order = np.random.default_rng(1).permutation(n)
    fit, shuffled = fs.mars(X, y, max_degree=2), fs.mars(X[order], y[order], max_degree=2)
    assert shuffled.terms == fit.terms
    assert_allclose(shuffled.fitted, fit.fitted[order], atol=1e-9)


def test_column_order_does_not_matter():
    X, y, _ = friedman(400)
    X = X + 5 * X.mean(axis=1, keepdims=True)  # correlated, so that interactions are refused
    fit, reversed_ = fs.mars(X, y, max_degree=2), fs.mars(X[:, ::-1], y, max_degree=2)
    assert_allclose(reversed_.fitted, fit.fitted, atol=1e-9)


@pytest.mark.parametrize(("n", "p"), [(80_000, 6), (1500, 30)])
def test_threads_do_not_matter(n, p):
    X, y, _ = friedman(n, p)
    fits = []
    for count in 1, 3:
        with fs.threads(count):
            fits.append(fs.mars(X, y, max_degree=2, max_terms=15))
    assert fits[0].terms == fits[1].terms
    assert_array_equal(fits[0].fitted, fits[1].fitted)


@sizes
def test_idle_and_badly_scaled_columns_change_nothing(n):
    X, y, _ = friedman(n)
    X = (X * 2**20).round() / 2**20  # so that the shift below is exact
    options = {"max_degree": 2, "max_terms": 11, "min_span": 4, "end_span": 20}
    scaled = X * [1e-9, 1e9, 1, 1, 1e-100, 1] + [0, 0, 1e9, -1e9, 0, 0]
    padded = np.c_[scaled, np.full(n, 7.0), X[:, 3], 2 * X[:, 4] + 1]
    fit = fs.mars(padded, y, **options)
    assert_allclose(fit.fitted, fs.mars(X, y, **options).fitted, atol=1e-9)
    assert not fit.importance[6:].any()


@sizes
def test_rows_left_out_change_nothing(n):
    X, y, _ = friedman(n)
    frame = pd.DataFrame(X).assign(kind=["a"] * (n - 30) + [str(k) for k in range(30)])
    expected = fs.mars(frame[:-30], y[:-30], max_degree=2)
    w = np.r_[np.full(n - 30, 5.0), np.zeros(28), 1, 1]
    frame.iloc[-2, 0] = y[-1] = np.nan
    fit = fs.mars(frame, y, max_degree=2, weights=w, nan_policy="omit")
    assert fit.terms == expected.terms
    assert_allclose(fit.gcv, expected.gcv, rtol=1e-10)
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [n - 2]


@pytest.mark.parametrize("n", [1, 2, 50, 5000])
def test_a_constant_is_reproduced(n):
    fit = fs.mars(friedman(n)[0], np.full(n, 0.1), max_degree=2)
    assert (str(fit), fit.r2) == ("y = 0.1", 1)
    assert not fit.residuals.any()


@pytest.mark.parametrize("n", [2, 3, 4])
def test_a_line_through_a_few_points(n):
    assert str(fs.mars(range(n), 1 + 2 * np.arange(n))) == "y = 1\n  + 2 * x0"


@sizes
def test_a_plane_takes_one_term_a_column(n):
    x = np.random.default_rng(0).normal(size=n)
    fit = fs.mars(x, 3 * x + 1)
    assert [factor.kind for (factor,) in fit.terms[1:]] == ["linear"]
    assert_allclose(fit([-100, 100]), [-299, 301], rtol=1e-12)
    X = friedman(n)[0]
    assert_allclose(fs.mars(X, X @ np.arange(6)).fitted, X @ np.arange(6), atol=1e-9)


def test_more_columns_than_rows():
    X = np.random.default_rng(0).normal(size=(40, 3000))
    fit = fs.mars(X, 5 * X[:, 2345], max_degree=2)
    assert fit.importance[2345] == 1


def test_basis_gradient_and_importance():
    X, y, _ = friedman(400)
    y = np.c_[y, 30 * X[:, 0] * X[:, 1] * X[:, 2]]
    fit = fs.mars(X, y, max_degree=3)
    terms, new = plain(fit.terms), 3 * friedman(50, seed=1)[0] - 1
    assert_allclose(fit.basis(new), reference.basis(new, terms), atol=1e-14)
    assert_allclose(fit(new), np.clip(fit.basis(new) @ fit.coef, *fit.limits), atol=1e-11)
    assert (fit(new) == fit.limits[1]).any()
    assert_array_equal(fit.fitted, fit(X))
    assert_array_equal(fit.residuals, y - fit.fitted)
    slopes = [(fit(new + step) - fit(new - step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    assert_allclose(fit.gradient(new), np.stack(slopes, axis=1), atol=1e-6)

    def without(j):
        return reference.rss(X, y, np.ones(400), [t for t in terms if all(f[0] != j for f in t)])

    rises = np.array([without(j) - without(None) for j in range(6)])
    assert_allclose(fit.importance, rises / rises.sum(), atol=1e-10)


def test_shapes_of_new_rows():
    X, y, _ = friedman(100)
    fit, curve = fs.mars(X, y), fs.mars(X[:, 3], y)
    assert (fit(X[0]).shape, fit(X[:0]).shape, fit.gradient(X[:0]).shape) == ((1,), (0,), (0, 6))
    assert curve(0.5) == curve([[0.5]])[0]
    assert curve(np.array(0.5)).shape == ()
    X[1, 3] = np.nan
    for values in fit(X[:2]), fit.basis(X[:2]), fit.gradient(X[:2]):
        assert np.isfinite(values[0]).all()
        assert np.isnan(values[1]).all()
    with pytest.raises(ValueError, match=f"X_new has {np.count_nonzero(fit.importance)} infinite"):
        fit(np.full(6, np.inf))


@frames
def test_a_frame_gives_a_readable_model(frame):
    columns, y = shop(6000)
    fit = fs.mars(frame(columns), pd.Series(y, name="sales"))
    assert str(fit).splitlines() == [
        "sales = 50",
        "      + 9 * max(0, 8 - price)",
        "      - 20 * [town = Bath]",
        "      + 0.864 * max(0, days(day - 2024-01-20))",
    ]
    assert fit.columns == ("price", "town", "day")
    assert repr(fit).startswith("MARSFit(n=6000, terms=4, variables=3 of 3")
    shuffled = frame({"other": y} | dict(reversed(columns.items())))
    for model in fit, pickle.loads(pickle.dumps(fit)):
        assert_allclose(model(shuffled), y, atol=1e-9)
        assert model.terms == fit.terms


@pytest.mark.parametrize("linear", ["price", {"price"}, [0], -3, [True, False, False], True])
def test_linear_columns_have_no_knots(linear):
    columns, y = shop()
    fit = fs.mars(pd.DataFrame(columns), y, linear=linear, max_degree=2)
    assert {f.kind for term in fit.forward_terms for f in term if f.name == "price"} == {"linear"}


@sizes
def test_a_category_for_each_row(n):
    y = np.zeros(n)
    y[123] = 1
    ids = pd.Series(map(str, range(n)), name="id")
    assert str(fs.mars(ids, y, cautious=False).terms[1]) == "[id = 123]"
    assert len(fs.mars(ids, y).terms) == 1


def test_a_fit_owns_its_data():
    X, y, _ = friedman(100)
    fit = fs.mars(X, y)
    residuals = fit.residuals.copy()
    X[:], y[:] = 0, 0
    assert_array_equal(fit.residuals, residuals)
    for array in fit.coef, fit.fitted, fit.residuals, fit.importance, fit.path:
        assert not array.flags.writeable


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"max_degree": 0}, ValueError),
        ({"max_terms": 0}, ValueError),
        ({"max_terms": 2001}, ValueError),
        ({"max_terms": 2.5}, TypeError),
        ({"threshold": -1}, ValueError),
        ({"penalty": np.nan}, ValueError),
        ({"min_span": 0}, ValueError),
        ({"end_span": -1}, ValueError),
        ({"cautious": "no"}, TypeError),
        ({"linear": [6]}, ValueError),
        ({"linear": "age"}, ValueError),
        ({"weights": np.ones((3000, 2))}, ValueError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        fs.mars(*friedman(3000)[:2], **options)


def test_one_row_of_a_frame_is_matched_by_name():
    columns, y = shop()
    frame = pd.DataFrame(columns)
    fit = fs.mars(frame, y)
    assert fit(frame.iloc[7][::-1]) == fit.fitted[7]
    with pytest.raises(ValueError, match=r"lacks the column.*'day'"):
        fit(frame.iloc[7].rename({"day": "date"}))


def test_a_missing_category_in_a_plain_row():
    columns, y = shop()
    fit = fs.mars(pd.DataFrame(columns).drop(columns="day"), y)
    assert np.isnan(fit([[1.0, None], [1.0, pd.NA], [1.0, np.nan]])).all()


def test_names_that_look_like_arithmetic_are_quoted():
    X = np.random.default_rng(0).integers(9, size=(500, 3))
    frame = pd.DataFrame(X, columns=[0, "a-b", "Sepal.Width"])
    fit = fs.mars(frame, 1 + X @ [9, 3, 1])
    assert str(fit) == "y = 1\n  + 9 * `0`\n  + 3 * `a-b`\n  + 1 * Sepal.Width"


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (47.6, 1e-3), (-1, 1e-7), (1e9, 1e3)])
def test_the_printed_equation_predicts(origin, unit):
    X, y, _ = friedman(300)
    X = origin + unit * X
    fit = fs.mars(X, y, max_degree=2)
    names = dict(zip(fit.columns, X.T, strict=True)) | {"max": np.maximum}
    assert_allclose(eval(f"({str(fit).removeprefix('y =')})", names), fit.fitted, atol=2e-3)
