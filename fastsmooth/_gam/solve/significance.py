"""Tests that a term is 0, after Wood (Biometrika 100, 2013, pages 221 and 1005).

`freedom` is that of the estimated scale, and infinite for a known one.
"""

import math

import numpy as np

from fastsmooth._runtime.compile import Floats


def wald_test(coef: Floats, cov: Floats, freedom: float) -> float:
    """For coefficients without a penalty."""
    deviations = np.sqrt(cov.diagonal())
    scores = coef / deviations
    statistic = scores @ np.linalg.solve(cov / deviations / deviations[:, None], scores)
    return tail_probability(float(statistic), np.ones(coef.size), freedom)


def smooth_test(coef: Floats, cov: Floats, gram: Floats, rank: float, freedom: float) -> float:
    """For a smooth with unpenalized parts: a Wald test of its values, of a fractional rank."""
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    strengths, axes = np.linalg.eigh(gram / sizes / sizes[:, None])
    root = (axes * np.sqrt(np.maximum(strengths, 0))).T * sizes
    variances, axes = np.linalg.eigh(root @ cov @ root.T)
    order = np.flatnonzero(variances > 1e-14 * variances[-1])[::-1]
    scores = root @ coef @ axes[:, order] / np.sqrt(variances[order])
    whole, part = divmod(min(max(rank, 1), scores.size), 1)
    whole = int(whole)
    if not part:
        return tail_probability(scores[:whole] @ scores[:whole], np.ones(whole), freedom)
    # The last two directions share 1 + part degrees of freedom. Their signs are arbitrary.
    last, beyond = scores[whole - 1 : whole + 1]
    statistic = scores[:whole] @ scores[:whole] + part * beyond**2
    mixed = 2 * math.sqrt(part * (1 - part) / 2) * last * beyond
    larger = (1 + part + math.sqrt(1 - part * part)) / 2
    weights = np.array([*[1.0] * (whole - 1), larger, 1 + part - larger])
    return sum(tail_probability(statistic + d, weights, freedom) for d in (mixed, -mixed)) / 2


def penalized_test(coef: Floats, cov: Floats, null_cov: Floats, freedom: float) -> float:
    """For a term that is all penalized. `null_cov` is the covariance of `coef` if the term is 0."""
    deviations = np.sqrt(cov.diagonal())
    variances, axes = np.linalg.eigh(cov / deviations / deviations[:, None])
    seen = variances > 1e-13 * variances[-1]
    whiten = axes[:, seen] / np.sqrt(variances[seen]) / deviations[:, None]
    weights = np.linalg.eigvalsh(whiten.T @ null_cov @ whiten)
    return tail_probability(np.sum((coef @ whiten) ** 2), weights, freedom)


def tail_probability(statistic: float, weights: Floats, freedom: float) -> float:
    """P(Σ weights·χ²₁ > statistic·χ²/freedom), for a last χ² of `freedom` degrees.

    The moment generating function is inverted along a ray that leaves the real axis at the
    saddle point. Nothing cancels there, so that the far tail keeps its digits.
    """
    from scipy.optimize import brentq

    largest = weights.max(initial=0)
    if not (largest > 0 and statistic > 1e-12 * largest):
        return 1.0
    weights, statistic = weights[weights > 0] / largest, min(statistic / largest, 1e12)
    per_freedom = 2 * statistic / freedom

    def log_integrand(s: Floats) -> Floats:
        scale = freedom / 2 * np.log1p(per_freedom * s) if per_freedom else statistic * s
        return -0.5 * np.log1p(-2 * s[:, None] * weights).sum(axis=1) - scale - np.log(s)

    def slope(s: float) -> float:
        return np.sum(weights / (1 - 2 * s * weights)) - statistic / (1 + per_freedom * s) - 1 / s

    saddle = brentq(slope, 1e-12, 0.5 - 1e-15, xtol=1e-16)
    width = (np.sum(2 * (weights / (1 - 2 * saddle * weights)) ** 2) + saddle**-2) ** -0.5
    # The trapezoidal rule, after a substitution that makes both ends fall doubly exponentially.
    t, spacing = np.linspace(-4, 4, 513, retstep=True)
    along = width * np.exp(
        1.5 * np.sinh(t) + 1j * _slant(weights.sum(), statistic / (1 + per_freedom / 2))
    )
    values = np.exp(log_integrand(saddle + along)) * along * 1.5 * np.cosh(t)
    return float(np.clip(values.imag.sum() * spacing / math.pi, 0, 1))


def _slant(mean: float, damping: float) -> float:
    """The ray's angle. Leaning right damps the oscillation, but passes nearer to the poles."""
    return math.pi / 2 - math.pi / 8 * min(damping / mean, 1)
