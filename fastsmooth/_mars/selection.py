"""Both passes over a source of rows, and their outcome in the user's units.

The source's x is each row's position, and its y holds the columns of X and then the responses.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._data.tables import Schema
from fastsmooth._mars.backward import Pruned, prune
from fastsmooth._mars.basis import TermBasis
from fastsmooth._mars.design import SearchUnits, make_design
from fastsmooth._mars.forward import grow
from fastsmooth._mars.large import MOST_SEARCHED, grow_in_rounds
from fastsmooth._mars.rules import Rules
from fastsmooth._mars.terms import PlainTerm
from fastsmooth._runtime.compile import Floats, Ints


class Selection(NamedTuple):
    """A least-squares model. The sums of squares are in `units`.

    `added` lists the forward pass's terms. The model of k terms is made of those that the first k
    of `order` name, and has ``rss[k - 1]``. The chosen one has `terms`, and `coef` for each
    response. `sizes` scale its terms to about 1. `loss` is each column's unscaled importance.
    """

    added: list[PlainTerm]
    order: list[int]
    rss: Floats
    total: float
    terms: list[PlainTerm]
    coef: Floats
    sizes: Floats
    loss: Floats
    quantiles: Floats
    units: SearchUnits


def gathered(source: Source) -> Source:
    """The rows in memory, if they are few enough to be searched all together."""
    if isinstance(source, Sample) or source.n_rows > MOST_SEARCHED:
        return source
    return source.within(np.array([-np.inf]), np.array([np.inf]))


def select(source: Source, schema: Schema, roles: Ints, rules: Rules) -> Selection:
    """Grow and prune a model on rows that have been `gathered`."""
    if isinstance(source, Sample) and source.n_rows <= MOST_SEARCHED:
        basis, searched = grow(make_design(source, schema, roles, rules), rules), source
    else:
        basis, searched = grow_in_rounds(source, schema, roles, rules)
    pruned, design = prune(basis, rules.penalty), basis.design
    plain = _plain_terms(basis, searched)
    position = {k: i for i, k in enumerate(basis.terms)}
    coef, sizes = _coefficients(basis, pruned)
    return Selection(
        added=[plain[k] for k in position],
        order=[position[k] for k in pruned.order.tolist()],
        rss=pruned.rss,
        total=basis.total,
        terms=[plain[k] for k in pruned.kept],
        coef=coef,
        sizes=sizes,
        loss=_loss(basis, pruned),
        quantiles=design.quantiles,
        units=design.units,
    )


def _plain_terms(basis: TermBasis, searched: Sample) -> dict[int, PlainTerm]:
    """The terms by their place in the basis. Knots are read from the rows, so they are exact."""
    terms: dict[int, PlainTerm] = {0: ()}
    for k in range(1 + basis.design.m, basis.size):
        parent, column, knot, kind = basis.rows[k].tolist()
        value = searched.y[basis.design.row_of(int(column), knot), int(column)].item()
        terms[k] = (*terms[int(parent)], (int(column), value, int(kind)))
    return terms


def _coefficients(basis: TermBasis, pruned: Pruned) -> tuple[Floats, Floats]:
    """The coefficients in the user's units, and what the design multiplies each term by."""
    centre, scale, _ = basis.design.units
    with np.errstate(over="ignore", under="ignore"):
        sizes = np.array([math.prod(scale[j] for j in basis.uses[k]) for k in pruned.kept], float)
        coef = pruned.coef * (sizes / scale[-1])[:, None]
    if not (np.isfinite(coef).all() and sizes.min() > 1e-300):
        raise ValueError("the model's terms or coefficients overflow; rescale X and y nearer to 1")
    coef[0] += centre[basis.design.p :]
    return coef, sizes


def _loss(basis: TermBasis, pruned: Pruned) -> Floats:
    """For each column, the rise in RSS from deleting all its terms and refitting."""
    uses: dict[int, list[int]] = {}
    for position, k in enumerate(pruned.kept.tolist()):
        for column in basis.uses[k]:
            uses.setdefault(column, []).append(position)
    loss = np.zeros(basis.design.p)
    for column, own in uses.items():
        coef = pruned.coef[own]
        loss[column] = abs(np.vdot(coef, np.linalg.solve(pruned.covariance[own][:, own], coef)))
    return loss
