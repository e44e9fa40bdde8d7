"""The iterative solver, on dense and sparse tables; and whitening."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastsmooth as fs
from fastsmooth._pca import iterative
from tests.pca.cases import check
from tests.reference import pca as reference

SIZES = 30 / np.arange(1, 31)


def factors(n=1100, p=1001, sizes=SIZES, noise=0.1):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(p, len(sizes))))[0].T
    return rng.normal(size=(n, len(sizes))) * sizes @ axes + noise * rng.normal(size=(n, p))


def counts(n=900, p=500):
    rng = np.random.default_rng(0)
    return rng.poisson(rng.gamma(0.3, 1, (n, 20)) @ rng.gamma(0.05, 0.4, (20, p)) + 0.02)


def assert_converged(result, X, weights=None, scale=False):
    A, mean, scales = reference.centred(X, weights, scale)
    every = np.linalg.eigvalsh(A.T @ A)[::-1]
    V, values = result.components, result.explained_variance
    assert_allclose(values, every[: len(V)], rtol=1e-10)
    assert_allclose(V @ V.T, np.eye(len(V)), atol=1e-12)
    assert (np.linalg.norm(V @ A.T @ A - values[:, None] * V, axis=1) <= 1e-8 * values).all()
    assert_allclose(result.explained_variance_ratio, values / every.sum(), rtol=1e-11)
    assert_allclose([result.mean, result.scale], [mean, scales], rtol=1e-12, atol=1e-13)


@pytest.fixture
def solved(monkeypatch):
    """For each run of the solver, whether it converged."""
    outcomes = []

    def spy(solver, *arguments):
        found = solver(*arguments)
        outcomes.append(found is not None)
        return found

    for name in "leading", "leading_in_stages":
        monkeypatch.setattr(iterative, name, partial(spy, getattr(iterative, name)))
    return outcomes


@pytest.mark.parametrize(
    ("form", "n", "k"),
    [
        (np.asarray, 1100, 10),
        (np.asfortranarray, 900, 1),
        (pd.DataFrame, 1100, 20),
        (np.float32, 900, 12),
    ],
)
def test_dense_tables_converge(form, n, k, solved):
    X = form(factors(n))
    assert_converged(fs.pca(X, k), X)
    assert solved == [True]


@pytest.mark.parametrize("units", [[1e6], [1e9], [1e6, 1e6], [1e9, 1e5]])
def test_huge_columns_do_not_drown_a_sparse_matrixs_other_components(units, solved):
    X = np.c_[units * np.random.default_rng(0).lognormal(size=(400, len(units))), counts(400, 200)]
    result = fs.pca(sparse.csr_array(X), 5)
    _, values, axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    assert_allclose(result.singular_values, values[:5], rtol=1e-7)
    assert_allclose(abs(result.components @ axes[:5].T), np.eye(5), atol=1e-4)
    assert solved == [True]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("scale", [False, True])
def test_offsets_weights_and_gaps(form, scale, solved):
    X, w = factors(), np.random.default_rng(1).integers(4, size=1100).astype(float)
    X[:, :9] += 1e9
    X[[3, 800], 5] = w[7] = np.nan
    assert_converged(fs.pca(form(X), 5, scale=scale, weights=w, nan_policy="omit"), X, w, scale)
    assert solved == [True]
    with pytest.raises(ValueError, match=r"X has 2 missing value.s. in the column.s. 5 "):
        fs.pca(form(X), 5)
    X[3, 5] = np.inf
    with pytest.raises(ValueError, match="1 infinite"):
        fs.pca(form(X), 5, nan_policy="omit")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_repeated_and_vanishing_variances(form):
    X = np.kron(np.eye(12), np.ones((80, 80)))  # 11 equal variances, and then none
    result = fs.pca(form(X), 12)
    assert_allclose(result.explained_variance, [6400 / 959] * 11 + [0], atol=1e-12)
    assert_allclose(result.components @ result.components.T, np.eye(12), atol=1e-12)
    assert not fs.pca(form(0 * X), 3).explained_variance.any()


def test_hard_spectra_fall_back_to_the_direct_way(solved):
    noise, graded = (
        factors(800, 701, np.zeros(1)),
        factors(800, 701, sizes=0.1 ** np.arange(6), noise=1e-9),
    )
    check(fs.pca(noise, 10), noise)
    check(fs.pca(graded, 6), graded)
    assert solved == [False, True]


def test_threads_do_not_matter():
    X, results = factors(1600), []
    for count in 1, 3:
        with fs.threads(count):
            results.append(fs.pca(X, 4).components)
    assert_array_equal(*results)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize(("rows", "wanted"), [(900, 10), (300, 3), (900, 0.75)])
def test_sparse_tables_converge(form, rows, wanted, solved):
    X = counts()[:rows]
    result = fs.pca(form(X), wanted)
    assert solved
    assert all(solved)
    assert_converged(result, X)
    assert result.n_components == fs.pca(X, wanted).n_components
    assert_allclose(result.transform(form(X)), result.transform(X), atol=1e-11)


@pytest.mark.parametrize(("n", "p"), [(900, 40), (30, 500)])
def test_all_the_components_of_a_sparse_table(n, p):
    X = counts()[:n, :p]
    check(fs.pca(sparse.csr_array(X)), X)


def test_a_sparse_table_is_neither_made_dense_nor_changed():
    rng = np.random.default_rng(0)
    columns = (5000 ** rng.random(200_000)).astype(int)
    X = sparse.csr_array((np.ones(200_000), columns, np.arange(0, 200_001, 5)), (40_000, 5000))
    tracemalloc.start()
    result = fs.pca(X, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.03 * 8 * 40_000 * 5000
    assert_array_equal(X.indices, columns)  # with its repeats, and out of order
    assert_allclose(result.transform(X).var(axis=0, ddof=1), result.explained_variance)


def test_whitened_scores_and_singular_values():
    X = factors(50, 6, np.array([1e3, 1, 1e-3]), noise=0)
    result = fs.pca(X, whiten=True)
    scores = result.transform(X)
    assert_allclose(np.cov(scores.T), np.diag([1, 1, 1, 0, 0, 0]), atol=1e-8)
    assert_allclose(result.inverse_transform(scores), X, atol=1e-10)
    singular = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(result.singular_values, singular, atol=1e-10)


def test_a_column_in_tiny_units_is_whitened_too():
    X = np.random.default_rng(0).normal(size=(5000, 2)) * [1, 1e-15]
    assert_allclose(fs.pca(X, whiten=True).transform(X).std(axis=0, ddof=1), 1)
