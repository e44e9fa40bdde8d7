"""MARS by brute force: every candidate and every deletion is refitted by least squares.

A term is a tuple of ``(column, kind, knot)`` factors. `y` has shape (n, m).
"""

import numpy as np

FACTORS = {
    "left": lambda x, t: np.maximum(t - x, 0),
    "right": lambda x, t: np.maximum(x - t, 0),
    "linear": lambda x, t: x - t,
    "level": lambda x, t: x == t,
}


def basis(X, terms):
    B = np.ones((len(X), len(terms)))
    for k, term in enumerate(terms):
        for column, kind, knot in term:
            B[:, k] *= FACTORS[kind](X[:, column], knot)
    return B


def _scaled(X, w, terms):
    A = basis(X, terms) * np.sqrt(w)[:, None]
    A /= (peaks := np.where(A.any(axis=0), np.abs(A).max(axis=0), 1))
    return A, peaks


def least_squares(X, y, w, terms):
    """The coefficients and the residual sum of squares."""
    mean = np.average(y, axis=0, weights=w)
    (A, peaks), b = _scaled(X, w, terms), (y - mean) * np.sqrt(w)[:, None]
    solution = np.linalg.lstsq(A, b, rcond=1e-11)[0]
    coef = solution / peaks[:, None]
    coef[0] += mean
    return coef, ((b - A @ solution) ** 2).sum()


def rss(X, y, w, terms):
    return least_squares(X, y, w, terms)[1]


def novelty(X, w, terms, step):
    """How new a step's terms are: the least share of a squared norm that earlier terms leave.

    The norm is the term's own, or that of its parent times its centred column if that is larger.
    """
    A, peaks = _scaled(X, w, terms + step)
    *parent, (j, _, _) = step[0]
    line = basis(X, [(*parent, (j, "linear", np.sort(X[:, j])[len(X) // 2]))])[:, 0]
    norms = np.maximum((A**2).sum(axis=0), w @ line**2 / peaks**2)[len(terms) :]
    return (np.linalg.qr(A, "r").diagonal()[len(terms) :] ** 2 / (norms + 1e-300)).min()


def knots(x, min_span, end_span):
    """Every `min_span`-th value on a centred grid, with `end_span` others on either side."""
    x = np.sort(x)
    first = end_span + max(x.size - 2 * end_span - 1, 0) % min_span // 2
    return [t for t in np.unique(x[first::min_span]) if min(sum(x < t), sum(x > t)) >= end_span]


def steps(X, terms, *, max_degree=1, min_span=1, end_span=1, linear=(), categorical=()):
    """Each list of terms that one forward step may add."""
    for parent in (term for term in terms if len(term) < max_degree):
        support = basis(X, [parent])[:, 0] != 0
        for j, x in enumerate(X.T):
            if any(j == column for column, _, _ in parent):
                continue
            if j in categorical:
                yield from ([(*parent, (j, "level", t))] for t in np.unique(x))
                continue
            yield [(*parent, (j, "linear", x.min()))]
            for t in [] if j in linear else knots(x[support], min_span, end_span):
                yield [(*parent, (j, kind, t)) for kind in ("left", "right")]


def best_step(X, y, w, terms, **options):
    """The least RSS that one step reaches, and that step."""
    scored = ((rss(X, y, w, terms + step), step) for step in steps(X, terms, **options))
    return min(scored, key=lambda pair: pair[0])


def best_deletion(X, y, w, terms):
    """The least RSS without one term, and that term. The intercept stays."""
    scored = ((rss(X, y, w, [t for t in terms if t != gone]), gone) for gone in terms[1:])
    return min(scored, key=lambda pair: pair[0])


def gcv(rss, w, size, penalty):
    spare = 1 - (size + penalty * (size - 1) / 2) / len(w)
    return rss / w.sum() / spare**2 if spare > 0 else np.inf
