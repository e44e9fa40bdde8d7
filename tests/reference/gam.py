"""Additive models from dense matrices, with SciPy's B-splines."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag, null_space


def splines(x, breaks):
    """Cubic B-splines at x, and the matrix of ∫(f″)² by Simpson's rule, which is exact for it."""
    t = np.r_[[breaks[0]] * 3, breaks, [breaks[-1]] * 3]
    basis = BSpline(t, np.eye(len(t) - 4), 3)
    left, right, width = breaks[:-1], breaks[1:], np.diff(breaks)
    nodes = (left, 1), ((left + right) / 2, 4), (right, 1)
    return basis(x), sum(basis(at, 2).T * (w * width / 6) @ basis(at, 2) for at, w in nodes)


def tensor(margins, lams):
    """The row-wise products of some `splines`, and the sum of their penalties."""
    X, S = np.ones((len(margins[0][0]), 1)), np.zeros((1, 1))
    for (B, penalty), lam in zip(margins, lams, strict=True):
        S = np.kron(S, np.eye(len(penalty))) + lam * np.kron(np.eye(len(S)), penalty)
        X = (X[:, :, None] * B[:, None, :]).reshape(len(X), -1)
    return X, S


def centred(X, S):
    """The columns that sum to 0."""
    Z = null_space(X.sum(axis=0)[None])
    return X @ Z, Z.T @ S @ Z


def indicators(labels):
    return 1.0 * (labels[:, None] == np.unique(labels))


def fit(blocks, y, w, family):
    """Newton's method on (X, S) blocks beside an intercept. Gives η, its covariance and df."""
    X = np.column_stack([np.ones(y.size), *(X for X, _ in blocks)])
    S = block_diag(0, *(S for _, S in blocks))
    coef = np.zeros(len(S))
    for _ in range(40):
        eta = X @ coef
        mean = {"gaussian": eta, "binomial": 1 / (1 + np.exp(-eta)), "poisson": np.exp(eta)}[family]
        variance = {"gaussian": 1, "binomial": mean * (1 - mean), "poisson": mean}[family]
        gram = X.T * (w * variance) @ X
        coef += np.linalg.solve(gram + S, X.T @ (w * (y - mean)) - S @ coef)
    df = np.trace(np.linalg.solve(gram + S, gram))
    scale = w @ (y - mean) ** 2 / (y.size - df) if family == "gaussian" else 1
    return eta, scale * X @ np.linalg.solve(gram + S, X.T), df
