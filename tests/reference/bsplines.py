"""Splines by their definitions, with dense matrices and so many bits that nothing cancels."""

from functools import cache, wraps
from itertools import pairwise
from types import SimpleNamespace

import gmpy2
import numpy as np
from gmpy2 import mpfr

ALMOST_ZERO, ALMOST_INFINITE = 1e-120, 1e120


def precisely(function):
    @wraps(function)
    def wrapper(*args, **kwargs):
        with gmpy2.context(precision=1400):
            return function(*args, **kwargs)

    return wrapper


def exact(values):
    return np.frompyfunc(mpfr, 1, 1)(np.asarray(values, float))


class Splines:
    """B-splines on interior knots. `ends` is "polynomial", "linear", "natural" or "periodic"."""

    @precisely
    def __init__(self, knots, bounds, degree=3, ends="polynomial"):
        self.low, self.high = exact(bounds)
        self.degree, self.ends = degree, ends
        inner = [self.low, *exact(knots)]
        self.breaks = sorted({*inner, self.high})
        if ends == "periodic":
            p, period = len(inner), self.high - self.low
            self.t = [inner[i % p] + i // p * period for i in range(-degree, p + degree + 1)]
            self.mix = np.equal.outer(np.arange(p + degree) % p, np.arange(p)).astype(int)
            return
        self.t = [self.low] * degree + inner + [self.high] * (degree + 1)
        self.mix = np.eye(len(inner) + degree, dtype=int)
        if ends == "natural":
            bends = np.array([self._row(end, 2) for end in (self.low, self.high)])
            free = self.mix[:, 1:-1].astype(object)
            free[[0, -1]] = -solve(bends[:, [0, -1]], bends[:, 1:-1])
            self.mix = free

    def _row(self, x, deriv):
        t = self.t
        start = max([b for b in self.breaks[:-1] if b <= x], default=self.low)
        span = max(i for i in range(len(t)) if t[i] == start)

        @cache
        def bspline(i, k, deriv):
            if k == 0 or not i <= span <= i + k:
                return mpfr(i == span and deriv == 0)
            total = mpfr(0)
            for j, top, slope in (i, x - t[i], k), (i + 1, t[i + k + 1] - x, -k):
                if t[j + k] > t[j]:
                    factor = slope if deriv else top
                    total += factor * bspline(j, k - 1, max(deriv - 1, 0)) / (t[j + k] - t[j])
            return total

        return np.array([bspline(i, self.degree, deriv) for i in range(len(self.mix))])

    def _continued_row(self, x, deriv):
        if self.ends == "periodic":
            period = self.high - self.low
            return self._row(x - period * gmpy2.floor((x - self.low) / period), deriv)
        end = min(max(x, self.low), self.high)
        if end == x or self.ends == "polynomial":
            return self._row(x, deriv)
        slope = self._row(end, 1)
        return [self._row(end, 0) + (x - end) * slope, slope, 0 * slope][min(deriv, 2)]

    @precisely
    def design(self, x, deriv=0):
        return np.array([self._continued_row(point, deriv) for point in exact(x)]) @ self.mix

    @precisely
    def penalty(self, order):
        """By an open Newton–Cotes rule that is exact for the products."""
        count = 2 * (self.degree - order) + 1
        nodes = np.array([(mpfr(k) + 1) / (count + 1) for k in range(count)])
        moments = np.array([[1 / (mpfr(k) + 1)] for k in range(count)])
        weights = solve(np.array([nodes**k for k in range(count)]), moments)
        omega = np.zeros((len(self.mix), len(self.mix)), object)
        for a, b in pairwise(self.breaks):
            rows = np.array([self._row(a + (b - a) * u, order) for u in nodes])
            (used,) = np.nonzero((rows != 0).any(axis=0))
            omega[np.ix_(used, used)] += (b - a) * rows[:, used].T @ (weights * rows[:, used])
        return self.mix.T @ omega @ self.mix


def eliminate(matrix, targets):
    """Gauss–Jordan: the solution, and the logarithm of the determinant's size."""
    work, log_det = np.hstack([matrix, targets]).astype(object), 0
    for k in range(len(work)):
        best = k + np.abs(work[k:, k]).argmax()
        work[[k, best]] = work[[best, k]]
        log_det += gmpy2.log(abs(work[k, k]))
        row = work[k, k:] / work[k, k]
        work[:, k:] -= np.outer(work[:, k], row)
        work[k, k:] = row
    return work[:, len(work) :], log_det


def solve(matrix, targets):
    return eliminate(matrix, targets)[0]


@precisely
def looseness(splines, x, w=None, order=None):
    """The largest variance of a coefficient, over that of the heaviest row, at λ = ∞ if penalised.

    A faint ridge makes it 1e200 where it is infinite.
    """
    w = exact(np.ones(len(x)) if w is None else w / w.max())
    design = splines.design(x)
    unit = np.eye(design.shape[1], dtype=int)
    matrix = design.T @ (w[:, None] * design) + mpfr(1e-200) * unit
    if order is not None:
        matrix = matrix + mpfr(ALMOST_INFINITE) * splines.penalty(order)
    return float(solve(matrix, unit).diagonal().max())


@precisely
def fit(splines, x, y, w=None, lam=None, order=2):
    """(BᵀWB + λΩ)⁻¹BᵀWy, and what follows from it. With no λ there is no penalty."""
    y, w = exact(y), exact(np.ones(len(x)) if w is None else w)
    design = splines.design(x)
    matrix = design.T @ (w[:, None] * design)
    if lam is not None:
        lam = mpfr(min(max(lam, ALMOST_ZERO), ALMOST_INFINITE))
        matrix = matrix + lam * splines.penalty(order)
    inverse, log_det = eliminate(matrix, np.eye(len(matrix), dtype=int))
    influence = inverse @ design.T * w
    coef = influence @ y
    residuals, leverage = y - design @ coef, (design * influence.T).sum(axis=1)

    @precisely
    def posterior(x_new, deriv=0):
        rows = splines.design(x_new, deriv)
        return (rows @ inverse * rows).sum(axis=1).astype(float)

    @precisely
    def smoother(x_new, deriv=0):
        return (splines.design(x_new, deriv) @ influence).astype(float)

    @precisely
    def curve(x_new, deriv=0):
        return (splines.design(x_new, deriv) @ coef).astype(float)

    @precisely
    def reml(free):
        """Minus twice the profiled restricted log likelihood, up to a constant."""
        squares = (len(x) - free) * gmpy2.log(w @ (y * residuals))
        return float(squares + log_det - (len(matrix) - free) * gmpy2.log(lam))

    return SimpleNamespace(
        curve=curve,
        posterior=posterior,
        smoother=smoother,
        reml=reml,
        coef=coef.astype(float),
        amplification=float(np.abs(influence).max()),
        fitted=(y - residuals).astype(float),
        leverage=leverage.astype(float),
        df=float(leverage.sum()),
        rss=float(w @ residuals**2),
    )
