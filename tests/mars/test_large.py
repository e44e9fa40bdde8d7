"""Beyond `MOST_SEARCHED` rows a sample proposes the terms. All the rows must still count."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth._mars import selection
from tests.mars.cases import friedman, plain
from tests.reference import mars as reference

N = 200_000


def test_the_model_is_as_good_as_the_full_searchs(monkeypatch):
    X, y, truth = friedman(N // 2, p=5)
    error = np.std(fs.mars(X, y, max_degree=2).fitted - truth)
    monkeypatch.setattr(selection, "MOST_SEARCHED", N)
    assert error < 1.1 * np.std(fs.mars(X, y, max_degree=2).fitted - truth)


def test_the_path_is_least_squares_on_all_rows():
    X, y, _ = friedman(70_000, p=5)
    y, w = np.c_[y, X[:, 0] * y], np.random.default_rng(1).lognormal(size=70_000)
    fit = fs.mars(X, y, weights=w, max_degree=2, max_terms=15)
    coef, rss = reference.least_squares(X, y, w, plain(fit.terms))
    assert_allclose(fit.coef, coef, rtol=1e-8)
    assert_allclose(fit.path["rss"][[0, len(coef) - 1]], [reference.rss(X, y, w, [()]), rss], 1e-10)


@pytest.mark.parametrize("p", [3, 60], ids=["one batch of columns", "two"])
def test_effects_too_faint_for_the_sample_are_found(p):
    """Each gains about 50 residual variances on all rows, and 4 on the sample."""
    rng = np.random.default_rng(0)
    X = rng.random((N, p))
    truth = 0.055 * X[:, 0] + 0.11 * np.abs(X[:, -1] - 0.5)
    fit = fs.mars(X, truth + rng.normal(size=N))
    assert fit.importance[[0, -1]].min() > 0.25
    assert np.std(fit.fitted - truth) < 0.55 * np.std(truth)


def test_rare_levels_rare_flags_and_heavy_rows_are_not_missed():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(N), "flag": 0.0, "kind": rng.choice(["a", "b"], N)})
    rare, flagged, heavy = rng.choice(N, (3, 12), replace=False)
    X.loc[rare, "kind"], X.loc[flagged, "flag"] = "rare", 1.0
    truth = X.x + 2 * (X.kind == "rare") - 2 * X.flag
    w = np.ones(N)
    w[heavy] = 1e5
    fit = fs.mars(X, truth + rng.normal(size=N) / np.sqrt(w), weights=w)
    named = {
        term[0].name: (term[0].knot, c) for term, c in zip(fit.terms[1:], fit.coef[1:], strict=True)
    }
    assert (len(fit.terms), named["kind"][0]) == (4, "rare")
    assert_allclose([named["kind"][1], named["flag"][1]], [2, -2], atol=3 / 12**0.5)


@pytest.mark.parametrize("degree", [1, 2])
def test_noise_is_left_alone(degree):
    rng = np.random.default_rng(0)
    assert len(fs.mars(rng.random((N, 5)), rng.normal(size=N), max_degree=degree).terms) <= 3


def test_a_constant_and_a_few_distinct_rows_are_reproduced():
    X = np.resize([[0, 0], [0, 1], [1, 0], [1, 1]], (N, 2))
    assert str(fs.mars(X, np.full(N, 0.1))) == "y = 0.1"
    assert_allclose(fs.mars(X, X[:, 0] ^ X[:, 1], max_degree=2).residuals, 0, atol=1e-10)


@pytest.mark.parametrize("cycling", [False, True])
def test_every_one_of_thousands_of_levels_can_get_a_term(cycling):
    rng, n, levels = np.random.default_rng(0), 80_000, 2584  # a Fibonacci number: the worst cycle
    codes = np.arange(n) % levels if cycling else rng.integers(levels, size=n)
    fit = fs.mars({"shop": pd.Categorical(codes)}, 4 * (codes < 30) + rng.normal(size=n))
    assert_allclose(fit.fitted[codes < 30], 4, atol=1)


def test_many_rare_indicator_columns_are_not_missed():
    rng, n = np.random.default_rng(0), 100_000
    X = np.zeros((n, 100), bool)
    X[rng.choice(n, 800, replace=False), np.arange(800) % 100] = True
    fit = fs.mars(X, 8 * X[:, :30].sum(axis=1) + rng.normal(size=n))
    assert (fit.importance[:30] > 0).all()
