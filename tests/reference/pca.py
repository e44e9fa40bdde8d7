"""PCA by the definition: an SVD of the centred rows, and variances in exact arithmetic."""

from fractions import Fraction

import numpy as np


def centred(X, weights=None, scale=False):
    """The matrix A with AᵀA the covariance of the usable rows; their mean; the columns' scales."""
    X = np.asarray(X, float)
    w = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    keep = ~np.isnan(X).any(axis=1) & (w > 0)
    X, w = X[keep], w[keep] / w[keep].mean()
    origin = X[w.argmax()]
    offset = np.average(X - origin, axis=0, weights=w)
    A = (X - origin - offset) * np.sqrt(w / (len(X) - 1))[:, None]
    scales = np.linalg.norm(A, axis=0) if scale else np.ones(X.shape[1])
    return A / scales, origin + offset, scales


def pca(X, weights=None, scale=False):
    """The variances, and the components with their largest entries positive."""
    _, singular, axes = np.linalg.svd(centred(X, weights, scale)[0], full_matrices=False)
    return singular**2, np.array([axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes])


def variances_above(X, level):
    """How many principal variances exceed a level, exactly, by Sylvester's law of inertia."""
    rows = np.array([[Fraction(value) for value in row] for row in X.tolist()])
    rows -= rows.sum(axis=0) / len(rows)
    matrix = rows.T @ rows / (len(rows) - 1) - np.diag([Fraction(level)] * rows.shape[1])
    count = 0
    while matrix.size:
        count += matrix[0, 0] > 0
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0], matrix[0, 1:]) / matrix[0, 0]
    return count
