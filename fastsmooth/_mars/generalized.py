"""MARS for a family: search on the working response of a fit, refit by likelihood, and repeat."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._data.tables import Schema
from fastsmooth._losses.families import Family
from fastsmooth._losses.loss import Working
from fastsmooth._losses.reweighting import Proposal, reweight
from fastsmooth._mars.large import in_blocks
from fastsmooth._mars.rules import Rules
from fastsmooth._mars.selection import Selection, select
from fastsmooth._mars.terms import Evaluator
from fastsmooth._runtime.compile import Floats, Ints

_MOST_SEARCHES = 4

_LEAST_WEIGHT = 0.05
"""Of the constant fit's working weight. With less, one surprising row would steer the search."""

_RIDGE = 0.3
"""The penalty on the variance of η, in `_event_weight`s. It keeps separated classes' η finite."""

_SETTLED = 1e-9
"""The share of the null deviance below which a Newton step's promise ends the loop."""


class _Sums(NamedTuple):
    """The deviance; and by the coefficients, its gradient over −2 and its Hessian over 2."""

    deviance: float
    score: Floats
    information: Floats


def select_for(
    family: Family, source: Source, schema: Schema, roles: Ints, rules: Rules
) -> Selection:
    """Search again for as long as the model improves by BIC.

    Its `coef` are on the link's scale, and its `total` is the null deviance.
    """
    ends, weighted, fractions = source.reduce(_describe_y)
    family = family.for_data(min(ends), max(ends), weighted / source.total_weight)
    n, start = source.n_rows, family.link.predictor(np.full((1, 1), family.typical))
    if family.name == "binomial" and not fractions:
        # Residuals vanish as classes come apart, but a 0 or a 1 is no less noisy for that.
        rules = replace(rules, least_noise=source.total_weight / n)
    floor = _LEAST_WEIGHT * float(family.expected_weight(start)[0, 0])
    evaluate, coef = Evaluator([()]), start
    null = in_blocks(source, partial(_deviance, family, evaluate, coef))
    strength = _RIDGE * _event_weight(family, source)
    best, best_deviance = None, null
    for _ in range(_MOST_SEARCHES):
        working = source.changed(partial(_working_rows, family, floor, evaluate, coef))
        found = select(working, schema, roles, rules)
        evaluate = Evaluator(found.terms)
        coef = _maximize_likelihood(family, source, found, float(start[0, 0]), strength)
        deviance = in_blocks(source, partial(_deviance, family, evaluate, coef))
        if best is not None:
            more = len(coef) - len(best.coef)
            more += max(more, 0)  # a term that was searched for costs its knot too
            charge = more * (rules.least_noise or best_deviance / n) * math.log(n)
            if best_deviance - deviance <= charge + _SETTLED * null:
                break
        best, best_deviance = found._replace(coef=coef, total=found.units.scaled(null)), deviance
    assert best is not None
    return best


def _deviance(family: Family, evaluate: Evaluator, coef: Floats, rows: Sample) -> float:
    return float(_working(family, rows, evaluate.at(rows, coef)[:, 0]).deviance.sum())


def _working(family: Family, rows: Sample, eta: Floats) -> Working:
    return family.working(rows.y[:, -1], eta).times(rows.w)


def _describe_y(rows: Sample) -> tuple[list[float], float, int]:
    """Its ends, its weighted sum, and how many of its values are not whole."""
    y = rows.y[:, -1]
    weighted = float((y * rows.w).sum() if rows.w.size else y.sum())
    return [y.min(), y.max()], weighted, int(np.count_nonzero(y != np.floor(y)))


def _event_weight(family: Family, source: Source) -> float:
    """The mean weight; or if that is less, the mean of w·y in the rows that have any event.

    A rate of a few events in a million trials tells no more than those few, whatever its weight.
    """
    amounts, rows = source.reduce(partial(_events, family.name == "binomial"))
    return min(source.total_weight / source.n_rows, float((amounts / rows).min()))


def _events(failures: bool, rows: Sample) -> tuple[Floats, Ints]:
    """Σ w·y and the number of rows that add to it; with `failures`, also those of 1 − y."""
    y = rows.y[:, -1]
    events = np.array([y, 1 - y] if failures else [y])
    return (events * (rows.w if rows.w.size else 1.0)).sum(axis=1), (events > 0).sum(axis=1)


def _working_rows(
    family: Family, floor: float, evaluate: Evaluator, coef: Floats, rows: Sample
) -> Sample:
    """The rows whose least-squares fit is a Newton step from a model, damped by the `floor`."""
    eta = evaluate.at(rows, coef)[:, 0]
    _, score, weight = family.working(rows.y[:, -1], eta)
    weight, matrix = np.maximum(weight, floor), rows.y.copy()
    matrix[:, -1] = eta + score / weight
    return Sample(rows.x, matrix, weight * rows.w if rows.w.size else weight)


def _maximize_likelihood(
    family: Family, source: Source, found: Selection, start: float, strength: float
) -> Floats:
    """The coefficients of the terms, from a constant η, with a penalty on the variance of η."""
    sums = partial(_sums, family, Evaluator(found.terms), found.sizes)

    def measure(coef: Floats) -> _Sums:
        return in_blocks(source, partial(sums, coef))

    constant = start * np.eye(len(found.terms))[0]
    null = measure(constant)
    # At a constant η the information is in proportion to the terms' weighted second moments.
    moments = null.information / null.information[0, 0]
    ridge = (moments - np.outer(moments[0], moments[0])) * strength

    def penalty(coef: Floats) -> float:
        return float(coef @ ridge @ coef)

    def propose(coef: Floats, at: _Sums) -> Proposal:
        score, information = at.score - ridge @ coef, at.information + ridge
        # Means of very unequal size can leave a direction with no information but rounding.
        sizes = np.sqrt(information.diagonal())
        step = np.linalg.lstsq(information / sizes / sizes[:, None], score / sizes)[0] / sizes
        final = score @ step <= _SETTLED * null.deviance + 1e-13 * null.information[0, 0]
        return Proposal(coef + step, penalty, at.deviance + penalty(coef), final)

    return (reweight(measure, propose, constant, null) * found.sizes)[:, None]


def _sums(family: Family, evaluate: Evaluator, sizes: Floats, coef: Floats, rows: Sample) -> _Sums:
    basis = evaluate.at(rows, np.diag(sizes))
    loss = _working(family, rows, basis @ coef)
    with np.errstate(over="ignore", invalid="ignore"):  # after too long a step, which is halved
        rooted = basis * np.sqrt(loss.weight)[:, None]
        return _Sums(float(loss.deviance.sum()), loss.score @ basis, rooted.T @ rooted)
