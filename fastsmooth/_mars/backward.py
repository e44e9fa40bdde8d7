"""The backward pass: delete terms one by one, keep the model of least GCV, and solve for it."""

from typing import NamedTuple

import numpy as np

from fastsmooth._mars.basis import TermBasis
from fastsmooth._mars.forward import NOTHING_LEFT
from fastsmooth._mars.scores import TIE
from fastsmooth._runtime.compile import Floats, In2, Ints, IntsOut, Out, Out2, reduction

_WELL_CONDITIONED = 1e5
"""The variance inflation up to which the Gram matrix alone gives about 11 digits."""

_MOST_CORRECTIONS = 8


class Pruned(NamedTuple):
    """The chosen model, in the design's units.

    `order` lists the functions so that each model on the path is a prefix, and ``rss[k]`` belongs
    to the first k + 1. `covariance` is the inverse Gram matrix of the terms that were `kept`.
    """

    order: Ints
    rss: Floats
    kept: Ints
    coef: Floats
    covariance: Floats


def gcv_factor(terms: Ints, n: int, penalty: float) -> Floats:
    """What GCV multiplies the mean squared error by; inf if no degrees of freedom are left."""
    spare = np.maximum(1 - (terms + penalty * (terms - 1) / 2) / n, 0)
    with np.errstate(divide="ignore"):
        return 1 / spare**2


def prune(basis: TermBasis, penalty: float) -> Pruned:
    """Run the backward pass, without the data unless the terms are nearly collinear."""
    terms = np.array(basis.terms)
    root, effects = basis.mix[terms][:, terms].T.copy(), basis.effects[terms].T.copy()
    order, rises = np.empty(terms.size, np.int64), np.empty(terms.size)
    _eliminate(root.copy(), effects, 1, order, rises)
    # A model's RSS is that of the full one, plus the rises from the terms that it lacks.
    full_rss = max(basis.total - rises[1:].sum(), 0)
    rss = full_rss + np.append(rises[:0:-1].cumsum()[::-1], 0)
    factor = gcv_factor(np.arange(1, terms.size + 1), basis.data.n, penalty)
    size = int(np.argmin((rss + NOTHING_LEFT * basis.total + 1e-300) * factor)) + 1
    if terms.size > 1 and rss[1] <= NOTHING_LEFT * basis.total:
        size = 2  # a line through every point, even if they are too few for GCV to score it

    _eliminate(root, effects, size, order.copy(), rises)
    kept = np.sort(order[:size])
    root = root[kept]
    coef, covariance = root @ effects.T, root @ root.T
    if _inflation(basis, terms) > _WELL_CONDITIONED:
        coef = _polish(basis, terms[kept], coef, root)
    return Pruned(terms[order], rss, terms[kept], coef, covariance)


def _inflation(basis: TermBasis, terms: Ints) -> float:
    """The largest variance inflation factor: what the Gram matrix multiplies rounding by."""
    return float((basis.norms[terms] * (basis.mix[:, terms] ** 2).sum(axis=0)).max())


def _polish(basis: TermBasis, kept: Ints, coef: Floats, root: Floats) -> Floats:
    """Win back the digits that the Gram matrix lost, by fitting the rows' residuals again.

    This is as accurate as QR, in O(nM) rather than O(nM²).
    """
    m = basis.design.m
    mix = np.eye(basis.size)[np.append(kept, np.arange(1, 1 + m))]
    last = np.inf
    for _ in range(_MOST_CORRECTIONS):
        mix[-m:, kept] = -coef.T
        effects = root.T @ basis.products(mix, m)
        fall = float(np.vdot(effects, effects))
        if fall >= last:
            break
        coef, last = coef + root @ effects, fall
        if fall < 1e-22 * basis.total:
            break
    return coef


@reduction
def _eliminate(root: Out2, effects: In2, size: int, order: IntsOut, rises: Out) -> None:
    """Delete terms down to `size`, each time the one whose loss raises the RSS least.

    The coefficients are ``root @ effects.T``, and their covariance ``root @ root.T``. Deleting a
    term projects its row out of the others. ``order[k]`` is the term that left k terms behind.
    """
    count = len(root)
    for k in range(count):
        order[k] = k
    for last in range(count - 1, size - 1, -1):
        least, choice, choice_norm = np.inf, last, 1.0
        for k in range(last, 0, -1):
            row, norm, square = root[order[k]], 0.0, 0.0
            for i in range(count):
                norm += row[i] * row[i]
            for r in range(len(effects)):
                coef = 0.0
                for i in range(count):
                    coef += row[i] * effects[r, i]
                square += coef * coef
            if square / norm * (1 + TIE) < least:
                least, choice, choice_norm = square / norm, k, norm
        gone = order[choice]
        for k in range(choice, last):
            order[k] = order[k + 1]
        order[last], rises[last] = gone, least
        for k in range(last):
            row, along = root[order[k]], 0.0
            for i in range(count):
                along += row[i] * root[gone, i]
            for i in range(count):
                row[i] -= along / choice_norm * root[gone, i]
