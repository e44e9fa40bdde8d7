"""Generated hard tables, and the check of a result, for PCA in memory and on Dask."""

import numpy as np
from numpy.testing import assert_allclose

from tests.reference import pca as reference


def check(result, X, weights=None, scale=False):
    """Agreement with the reference, in terms that hold for tied and vanishing variances too."""
    A, mean, scales = reference.centred(X, weights, scale)
    sd = np.linalg.svd(A, compute_uv=False)
    V, k = result.components, result.n_components
    assert_allclose(np.sqrt(result.explained_variance), sd[:k], rtol=1e-12, atol=1e-13 * sd[0])
    assert_allclose(V @ V.T, np.eye(k), atol=1e-12)
    assert_allclose(A @ V.T @ V @ V.T, A @ V.T, atol=1e-12 * sd[0])
    covariance = (A @ V.T).T @ (A @ V.T)
    assert_allclose(covariance, np.diag(result.explained_variance), atol=1e-12 * sd[0] ** 2)
    assert (V.max(axis=1) >= -V.min(axis=1) - 1e-11).all()
    assert_allclose(
        (result.mean - mean) / scales, 0, atol=1e-13 * np.abs(mean / scales).max() + 1e-12 * sd[0]
    )
    assert_allclose(result.scale, scales, rtol=1e-12)
    assert_allclose(result.explained_variance_ratio, sd[:k] ** 2 / ((sd**2).sum() or 1), atol=1e-12)


def nasty_case(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.choice([2, 3, 9, 40, 600, 1500]), rng.choice([1, 2, 3, 7, 8, 9, 17, 45])
    rank = rng.integers(1, p + 1)
    X = rng.standard_t(rng.choice([1, 30]), (n, rank)) * 10.0 ** -rng.integers(0, 9, rank)
    X = X @ rng.normal(size=(rank, p))
    X = np.round(3 * X) if rng.random() < 0.2 else X
    X = (X + rng.choice([0, 0, 1e9])) * 10.0 ** (rng.integers(-9, 10, p) * rng.integers(2))
    X[rng.random(X.shape) < rng.choice([0, 0.01])] = np.nan
    w = 10 ** rng.uniform(-6, 6, n) * (rng.random(n) < 0.8) if rng.random() < 0.5 else None
    options = {"weights": w, "scale": bool(rng.integers(2))}
    return np.array(X, order=rng.choice(["C", "F"])), [None, 1, 2, 0.9][rng.integers(4)], options


def check_generated(pca, seeds):
    """Each case agrees with the reference, or is refused for a clear cause."""
    errors = []
    for seed in seeds:
        X, n_components, options = nasty_case(seed)
        try:
            result = pca(X, n_components, nan_policy="omit", **options)
        except ValueError as error:
            errors.append(str(error))
        else:
            check(result, X, **options)
    causes = "constant column", "at most", "needs 2", "all zero"
    assert all(any(cause in error for cause in causes) for error in errors)
    assert len(errors) < 0.4 * len(seeds)
