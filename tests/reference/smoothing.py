"""The smoothing spline, plainly: Reinsch's equations in 600-bit arithmetic, and the dense form."""

from types import SimpleNamespace

import gmpy2
import numpy as np
from scipy.interpolate import CubicHermiteSpline, CubicSpline
from scipy.linalg import solveh_banded


def _solve_banded(matrix, rhs):
    """Gaussian elimination within two diagonals; also the log determinant."""
    matrix, rhs, n = matrix.copy(), rhs.copy(), len(matrix)
    for i in range(n):
        for j in range(i + 1, min(i + 3, n)):
            factor = matrix[j, i] / matrix[i, i]
            matrix[j, i : i + 3] -= factor * matrix[i, i : i + 3]
            rhs[j] -= factor * rhs[i]
    for i in reversed(range(n)):
        for j in range(i + 1, min(i + 3, n)):
            rhs[i] -= matrix[i, j] * rhs[j]
        rhs[i] /= matrix[i, i]
    return rhs, sum(gmpy2.log(matrix[i, i]) for i in range(n))


def exact(x, y, w, lam):
    """Fit, leverages, derivatives at the knots and the three criteria; at least three knots."""
    with gmpy2.context(precision=600):
        big = np.vectorize(lambda value: gmpy2.mpfr(float(value)), otypes=[object])
        knots, which = np.unique(x, return_inverse=True)
        y, w, lam, n, k = big(y), big(w), gmpy2.mpfr(lam), len(x), len(knots)
        total = np.array([w[which == i].sum() for i in range(k)])
        mean = np.array([(w * y)[which == i].sum() for i in range(k)]) / total
        h = np.diff(big(knots))

        def q_transposed(values):
            return np.diff(np.diff(values, axis=0) / h[:, None], axis=0)

        def q(values):
            padded = np.pad(values, ((1, 1), (0, 0)))
            slopes = np.diff(padded, axis=0) / h[:, None]
            return np.diff(np.pad(slopes, ((1, 1), (0, 0))), axis=0)

        r = np.diag((h[:-1] + h[1:]) / 3) + np.diag(h[1:-1] / 6, 1) + np.diag(h[1:-1] / 6, -1)
        rough = lam * q_transposed(q(big(np.eye(k - 2))) / total[:, None])
        to_gamma, log_det = _solve_banded(r + rough, q_transposed(big(np.eye(k))))
        log_det -= _solve_banded(rough, big(np.zeros((k - 2, 1))))[1]
        smoother = big(np.eye(k)) - lam * q(to_gamma) / total[:, None]
        f, gamma = smoother @ mean, np.r_[0, to_gamma @ mean, 0]
        slope = np.diff(f) / h - h * (2 * gamma[:-1] + gamma[1:]) / 6
        slope = np.r_[slope, slope[-1] + h[-1] * gamma[-2] / 2]
        leverage = w * (np.diag(smoother) / total)[which]
        residuals = y - f[which]
        return SimpleNamespace(
            knots=knots,
            fitted=f[which].astype(float),
            slope=slope.astype(float),
            curvature=gamma.astype(float),
            leverage=leverage.astype(float),
            df=float(leverage.sum()),
            loocv=float((w * (residuals / (1 - leverage)) ** 2).sum() / w.sum()),
            gcv=float((w * residuals**2).sum() / w.sum() / (1 - leverage.sum() / n) ** 2),
            reml=float((w * y * residuals).sum() / w.sum() * gmpy2.exp(log_det / (n - 2))),
        )


def dense(x, w, lam):
    """The natural cardinal basis X, and (XᵀWX + λΩ)⁻¹ with Ω by Simpson's rule."""
    knots = np.unique(x)
    basis = CubicSpline(knots, np.eye(knots.size), bc_type="natural")
    h = np.diff(knots)[:, None]
    left, right = basis(knots[:-1], 2), basis(knots[1:], 2)
    omega = sum(
        (part * h * share).T @ part
        for part, share in [(left, 1 / 6), ((left + right) / 2, 4 / 6), (right, 1 / 6)]
    )

    def design(points, deriv=0):
        ends = np.clip(points, knots[0], knots[-1])
        beyond = (points - ends)[:, None]
        if deriv == 0:
            return basis(ends) + beyond * basis(ends, 1)
        return basis(ends, deriv) * (deriv == 1 or beyond == 0)

    return design, np.linalg.inv((design(x).T * w) @ design(x) + lam * omega)


def dense_by_gap(x, w, lams):
    """As `dense` with a λ for each gap, on the cubic Hermite basis, which lets f″ step."""
    knots = np.unique(x)
    values, slopes = np.split(np.eye(2 * knots.size), 2)
    basis = CubicHermiteSpline(knots, values, slopes)
    h, middles = np.diff(knots), (knots[1:] + knots[:-1]) / 2
    omega = sum(
        (part.T * (lams * share)) @ part
        for part, share in [(basis(middles, 2), h), (basis(middles, 3), h**3 / 12)]
    )
    return basis, np.linalg.inv((basis(x).T * w) @ basis(x) + omega)


def trend_filter(y, lam, order):
    """Minimise ½‖y − f‖² + λ‖Df‖₁ on even x, for differences D of `order` + 1.

    The dual is a quadratic in a box, solved by a primal-dual interior-point method.
    """
    k = order + 1
    row = np.diff(np.eye(k + 1), k)[:, 0]
    band = np.correlate(row, row, "full")[k:, None].repeat(y.size - k, axis=1)
    u, low, high = np.zeros(y.size - k), np.ones(y.size - k), np.ones(y.size - k)
    for _ in range(200):
        f = y - np.convolve(u, row)
        gap = low @ (lam + u) + high @ (lam - u)
        if gap < 1e-8 * (y @ y):
            return f
        aim, matrix = gap / (10 * u.size), band.copy()
        matrix[0] += low / (lam + u) + high / (lam - u)
        du = solveh_banded(matrix, np.diff(f, k) + aim / (lam + u) - aim / (lam - u), lower=True)
        d_low, d_high = (aim - low * du) / (lam + u) - low, (aim + high * du) / (lam - u) - high
        shrinking = np.r_[-d_low / low, -d_high / high, du / (lam - u), -du / (lam + u)]
        step = 1 / max(1, shrinking.max() / 0.99)
        u, low, high = u + step * du, low + step * d_low, high + step * d_high
    raise AssertionError("the reference did not converge")
