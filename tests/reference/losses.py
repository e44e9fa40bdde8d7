"""Dense minimisers of Σ w·loss + λ∫f″², on B-splines from SciPy."""

import numpy as np
from scipy import optimize
from scipy.interpolate import BSpline


def design_and_penalty(x, knots):
    t = np.r_[[x.min()] * 4, knots, [x.max()] * 4]
    splines = BSpline(t, np.eye(t.size - 4), 3)
    nodes, weights = np.polynomial.legendre.leggauss(2)
    edges = np.unique(t)
    half = np.diff(edges)[:, None] / 2
    bends = splines((edges[:-1, None] + half * (1 + nodes)).ravel(), 2)
    return splines(x), bends.T @ ((half * weights).reshape(-1, 1) * bends)


def minimum(x, knots, lam, slope, w=1.0):
    """η at x, where `slope` gives each row's derivative of the loss by η, and its second."""
    design, penalty = design_and_penalty(x, knots)
    coef = np.zeros(design.shape[1])
    for _ in range(300):
        first, second = slope(design @ coef)
        gradient = design.T @ (w * first) + 2 * lam * penalty @ coef
        hessian = design.T @ ((w * second + 1e-3)[:, None] * design) + 2 * lam * penalty
        step = -np.linalg.solve(hessian, gradient)

        def along(t, coef=coef, step=step):
            moved = coef + t * step
            return (design @ step) @ (
                w * slope(design @ moved)[0]
            ) + 2 * lam * step @ penalty @ moved

        if np.abs(design @ step).max() < 1e-9:
            return design @ coef
        coef = coef + step * (1 if along(1) <= 0 else optimize.brentq(along, 0, 1))
    raise AssertionError("the reference did not converge")


def within_limits(x, y, knots, lam, low, high):
    """The least-squares fit at x whose coefficients lie within limits."""
    design, penalty = design_and_penalty(x, knots)
    values, vectors = np.linalg.eigh(lam * penalty)
    rows = np.vstack((design, np.sqrt(values.clip(0))[:, None] * vectors.T))
    targets = np.r_[y, np.zeros(values.size)]
    return design @ optimize.lsq_linear(rows, targets, (low, high), "bvls", tol=1e-14).x


def regression_quantile(x, y, tau):
    """The line of least check loss at x, by linear programming."""
    design, each = np.c_[np.ones(x.size), x], np.ones(x.size)
    dual = optimize.linprog(-y, A_eq=design.T, b_eq=(1 - tau) * design.T @ each, bounds=(0, 1))
    return -design @ dual.eqlin.marginals
