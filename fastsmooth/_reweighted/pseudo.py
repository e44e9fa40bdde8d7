"""Pseudo-data: rows whose least-squares fit is a step towards the least loss.

A row with the score ψ and any positive weight a becomes z = η + ψ/a, of weight w·a. A spline that
reproduces η from these has the least loss, whatever a is. The observed curvature makes the steps
Newton's. The expected one makes z an observation of the true curve with noise of a known size, from
which the smoothness and the bands follow as they do for y.
"""

import math
from functools import partial

import numpy as np

from fastsmooth._data.sample import GOLDEN_RATIO, Sample, sort_sample
from fastsmooth._data.source import Source
from fastsmooth._losses.curve_loss import CurveLoss
from fastsmooth._losses.deviance import Deviance
from fastsmooth._reweighted.smoother import LinearCurve, Smoother
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.sorting import IN_ORDER, argsort, take_rows
from fastsmooth._runtime.threads import run_ranges

_IN_CACHE = 1 << 15


def pseudo_data(
    loss: CurveLoss, curve: LinearCurve, rows: Source, longest: float = math.inf
) -> Source:
    """With the expected weights; or larger ones, where z would lie more than `longest` from η."""
    return rows.changed(partial(_expected_rows, loss, curve, longest))


@np.errstate(over="ignore", invalid="ignore")  # a wild step shows as an infinite deviance
def newton_rows(loss: CurveLoss, floor: float, rows: Sample, eta: Floats) -> tuple[float, Sample]:
    """As `Work`, with the observed weights, to which a positive `floor` is added."""
    deviance, score, weight = loss.working(rows.x, rows.y[:, 0], rows.w, eta)
    total = rows.w @ deviance if rows.w.size else deviance.sum()
    return float(total), _moved(rows, eta, score, weight + floor)


def _expected_rows(loss: CurveLoss, curve: LinearCurve, longest: float, rows: Sample) -> Sample:
    z, w = np.empty(rows.y.shape), np.empty(rows.n_rows)

    def fill(start: int, stop: int) -> None:
        block = rows.rows(slice(start, stop))
        eta = curve.evaluate(block.x, 0)[:, 0]
        score, weight = loss.score_and_expected_weight(block.x, block.y[:, 0], block.w, eta)
        if longest < math.inf:
            weight = np.maximum(weight, np.abs(score) * (1 / longest))
        moved = _moved(block, eta, score, weight)
        z[start:stop], w[start:stop] = moved.y, moved.w

    run_ranges(fill, rows.n_rows, _IN_CACHE)
    return Sample(rows.x, z, w)


def _moved(rows: Sample, eta: Floats, score: Floats, weight: Floats) -> Sample:
    z = score / weight
    z += eta
    return Sample(rows.x, z[:, None], weight * rows.w if rows.w.size else weight)


def arranged(rows: Source, smoother: Smoother, loss: CurveLoss) -> Source:
    """Rows in memory in an order of their own, so that the witnesses among them are the same.

    A family's curve hardly depends on its witnesses, so there the sort is spared if it can be.
    """
    if not isinstance(rows, Sample):
        return rows
    if isinstance(loss, Deviance):
        return sort_sample(rows).sample if smoother.needs_order else rows
    return _in_order(rows)


def _in_order(rows: Sample) -> Sample:
    """By x, then y, then weight."""
    by_x = sort_sample(rows).sample
    if not (by_x.x[1:] == by_x.x[:-1]).any():
        return by_x
    order = argsort(rows.w) if rows.w.size else IN_ORDER
    for key in rows.y[:, 0], rows.x:
        if (then := argsort(take_rows(key, order))).size:
            order = order[then] if order.size else then
    return Sample(*(take_rows(v, order) if v.size else v for v in (rows.x, rows.y, rows.w)))


def drawn(rows: Source, count: int, period: float) -> Sample:
    """All the rows or about so many, in memory, in order of x; with a period, of its phase."""
    first, *others = rows.reduce(partial(_share_of, count / rows.n_rows))
    return by_phase(_in_order(first.followed_by(*others)), period)


def by_phase(rows: Sample, period: float) -> Sample:
    """In order of x; with a period, of its phase. Ties keep their order."""
    if period:
        return rows.rows(np.argsort(rows.x % period, kind="stable"))
    return sort_sample(rows).sample


def _share_of(share: float, chunk: Sample) -> list[Sample]:
    if share >= 1:
        return [chunk]
    # One row from each of equal runs, at a place that never falls in step with a pattern.
    runs = np.arange(math.ceil(share * chunk.n_rows))
    places = (runs + runs * GOLDEN_RATIO % 1) * (chunk.n_rows / runs.size)
    return [chunk.rows(places.astype(np.int64))]
