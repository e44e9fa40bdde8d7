"""Both passes against brute force, and the search by bins against the full one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests import fuzz
from tests.mars.cases import forward_steps, friedman, plain, pruned_models
from tests.reference import mars as reference

SETTINGS = {
    "additive": {},
    "spans": {"min_span": 4, "end_span": 9},
    "no end span": {"end_span": 0},
    "pairs": {"max_degree": 2, "min_span": 2, "end_span": 4},
    "triples": {"max_degree": 3, "min_span": 3, "end_span": 3},
    "linear": {"max_degree": 2, "min_span": 2, "linear": [0, 3]},
}


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "weights, ties, responses"])
@pytest.mark.parametrize("options", SETTINGS.values(), ids=SETTINGS)
def test_each_step_is_the_brute_force_one(options, extras):
    options = {"min_span": 1, "end_span": 1} | options
    X, y, _ = friedman(60, p=5)
    y, w = y[:, None], np.ones(60)
    if extras:
        y, w = np.c_[y, 20 * X[:, 0] * X[:, 4]], np.random.default_rng(1).lognormal(size=60)
        X = np.c_[X[:, :3], X[:, 3:].round(1)]
    fit = fs.mars(
        X, y, weights=w, max_terms=14, threshold=0, penalty=2.5, cautious=False, **options
    )

    assert len(fit.forward_terms) == 14
    for before, step in forward_steps(fit):
        if len(before) < 13:  # the last place has no room for a pair
            least, _ = reference.best_step(X, y, w, before, **options)
            assert_allclose(reference.rss(X, y, w, before + step), least, rtol=1e-11)
            assert any(set(step) <= set(s) for s in reference.steps(X, before, **options))
    models = pruned_models(fit)
    for terms in models[1:]:
        assert reference.best_deletion(X, y, w, terms)[1] == terms[-1]
    rss = [reference.rss(X, y, w, terms) for terms in models]
    gcv = [reference.gcv(value, w, k + 1, 2.5) for k, value in enumerate(rss)]
    assert_allclose(fit.path["rss"], rss, rtol=1e-10)
    assert_allclose(fit.path["gcv"], gcv, rtol=1e-10)
    assert set(plain(fit.terms)) == set(models[np.argmin(gcv)])
    assert_allclose([fit.gcv, fit.r2], [min(gcv), 1 - rss[np.argmin(gcv)] / rss[0]], rtol=1e-10)
    assert_allclose(fit.coef, reference.least_squares(X, y, w, plain(fit.terms))[0], rtol=1e-9)


def test_categories_compete_level_by_level():
    X, y, _ = friedman(80, p=5)
    X[:, 0], X[:, 3] = (X[:, 0] * 4).astype(int), X[:, 3] > 0.5
    y = y + 15 * (X[:, 0] == 2) * X[:, 4]
    frame = pd.DataFrame(X).astype({0: "category", 3: "category"})
    options = {"max_degree": 2, "min_span": 3, "end_span": 3}
    fit = fs.mars(frame, y, max_terms=13, threshold=0, cautious=False, **options)
    data = X, y[:, None], np.ones(80)
    assert any(factor.kind == "level" for term in fit.terms if len(term) > 1 for factor in term)
    for before, step in list(forward_steps(fit))[:-1]:
        least, _ = reference.best_step(*data, before, categorical=(0, 3), **options)
        assert_allclose(reference.rss(*data, before + step), least, rtol=1e-11)


@pytest.mark.parametrize("shape", [np.asarray, np.exp, lambda x: x.round(2)])
def test_bins_lose_almost_nothing(shape):
    """The reference tries every 5th row's value; binned knots may fall on any."""
    X, y, _ = friedman(2500, p=5)
    X, y = shape(5 * X[:, :2]), y[:, None]
    data = X, y, np.ones(2500)
    fit = fs.mars(X, y, max_degree=2, max_terms=7, threshold=0, end_span=100, cautious=False)
    for before, step in list(forward_steps(fit))[:3]:
        least, _ = reference.best_step(*data, before, max_degree=2, min_span=5, end_span=100)
        assert reference.rss(*data, before + step) < 1.0002 * least
        assert all(knot in X[:, column] for column, _, knot in step[0])


@pytest.mark.parametrize("knot", [0.03, 0.3137, 0.77])
def test_a_knot_is_found_between_the_edges_of_bins(knot):
    rng = np.random.default_rng(0)
    X = rng.random((50_000, 3))
    fit = fs.mars(X, np.abs(X[:, 1] - knot) + 1e-3 * rng.normal(size=50_000), max_terms=3)
    assert abs(fit.terms[1][0].knot - knot) < 3e-4  # a bin is 0.016 wide


@pytest.mark.parametrize("gap", [1, 1e-4], ids=["apart", "nearly collinear"])
def test_coefficients_on_large_data_are_least_squares(gap):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(70_001, 3)), rng.lognormal(size=70_001)
    y = np.c_[np.sin(X[:, 0]) + X[:, 1], X[:, 2] * X[:, 1]] + 0.1 * rng.normal(size=(70_001, 2))
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    fit = fs.mars(X, y, weights=w, max_degree=2, max_terms=15, linear=[1])
    coef, _ = reference.least_squares(X, y, w, plain(fit.terms))
    assert_allclose(fit.fitted, reference.basis(X, plain(fit.terms)) @ coef, atol=1e-9)


def nasty_column(rng, n):
    x = rng.normal(size=n)
    shapes = [
        x,
        x.round(),
        x > 1,
        0 * x,
        rng.standard_cauchy(n),
        np.exp(5 * x),
        np.where(x > 1, x, 0),
        x.round() + 1e-13 * rng.normal(size=n),
        np.where(np.arange(n), x, 1e9),
        np.arange(n),
    ]
    return shapes[rng.integers(len(shapes))].astype(float)


def nasty_case(seed):
    rng = np.random.default_rng(seed)
    n, p, m = rng.choice([1, 2, 3, 5, 8, 13, 24]), rng.integers(1, 4), rng.choice([1, 1, 2])
    X = np.column_stack([nasty_column(rng, n) for _ in range(p)])
    if rng.random() < 0.2:
        X[:, -1] = 3 * X[:, 0] - 1
    signals = [X[:, 0], np.abs(X[:, 0]) * X[:, -1], np.sin(X.sum(axis=1)), nasty_column(rng, n)]
    y = np.column_stack([signals[rng.integers(4)] for _ in range(m)])
    y = y + rng.choice([0, 1e-3, 1]) * rng.normal(size=y.shape)
    X = X * 10.0 ** rng.choice([0, 0, -9, 9], p) + rng.choice([0, 0, 0, 1e9], p)
    y = y * 10.0 ** rng.choice([0, -9, 9]) + rng.choice([0, 0, 1e9])
    w = [np.ones(n), rng.integers(3, size=n), 10 ** rng.uniform(-6, 6, n)][rng.integers(3)]
    options = {"max_degree": int(rng.integers(1, 4))}
    if rng.random() < 0.7:
        options |= {"min_span": int(rng.integers(1, 3)), "end_span": int(rng.integers(3))}
    return X, y, np.r_[1.0, w[1:]], options


@pytest.mark.parametrize("seed", fuzz.cases(150))
def test_nasty_cases(seed):
    X, y, w, options = nasty_case(seed)
    exhaustive = "min_span" in options
    limits = {"threshold": 0, "max_terms": 7, "cautious": False} if exhaustive else {}
    fit = fs.mars(X, y, weights=w, **options, **limits)
    assert np.isfinite(fit.fitted).all()
    assert np.isfinite(fit.importance).all()
    assert 0 <= fit.r2 <= 1

    fitted, (X, y, w) = fit.fitted[w > 0], (array[w > 0] for array in (X, y, w))
    total = reference.rss(X, y, w, [()])
    rounding = w.sum() * (1e-15 * np.abs(y).max()) ** 2
    B = reference.basis(X, plain(fit.terms))
    error = w @ ((fitted - B @ reference.least_squares(X, y, w, plain(fit.terms))[0]) ** 2)
    assert error.sum() <= 1e-18 * total + 4 * rounding

    slack = 1e-5 * total + rounding  # near collinearity costs a Gram matrix up to ten digits
    for terms in pruned_models(fit)[1:]:
        least, _ = reference.best_deletion(X, y, w, terms)
        assert reference.rss(X, y, w, terms[:-1]) <= least + slack
    for before, step in forward_steps(fit) if exhaustive else ():
        reached = reference.rss(X, y, w, before + step)
        for other in reference.steps(X, before, **options):
            fits = len(before + other) <= min(7, len(X))
            if fits and reference.novelty(X, w, before, other) > 1e-7:
                assert reached <= reference.rss(X, y, w, before + other) + slack
