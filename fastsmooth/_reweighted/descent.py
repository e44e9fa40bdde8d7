"""The curve of least loss at a given λ, by the reweighting loop."""

import math
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample, phase_of
from fastsmooth._data.source import Source
from fastsmooth._losses.along import Bins
from fastsmooth._losses.curve_loss import CurveLoss, Evidence, OfRows
from fastsmooth._losses.deviance import Deviance
from fastsmooth._losses.reweighting import Proposal, reweight
from fastsmooth._losses.robust import Robust
from fastsmooth._reweighted.fences import fenced
from fastsmooth._reweighted.pseudo import arranged, drawn, newton_rows, pseudo_data
from fastsmooth._reweighted.smoother import LinearCurve, Smoother
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

_WITNESSES = 1 << 14, 1 << 21
_ROWS_TO_A_WITNESS = 48
"""A loss is tuned by one row in so many, within those limits."""
_LEAST_FLOOR = 1e-10
"""Of the expected weight. Rows with no weight hold the curve where it is, if nothing else does."""
_RELEASE = 0.25
"""What the damping is multiplied by after each step."""
_RESTRAINT = 3.0
"""Likewise, after each halving of one."""
_LEAST_DAMPING = 1e-4
"""Of the damping at the start."""
_OVERSHOT = 1.5
"""Times the loss of the earlier curve."""
_ROUNDING = 1e-14


class WitnessedRows:
    """All the rows of one curve, and the `witnesses` among them by which its loss is tuned."""

    def __init__(self, source: Source, smoother: Smoother, loss: CurveLoss) -> None:
        self.source, self.smoother = arranged(source, smoother, loss), smoother
        period = smoother.period
        wanted = int(np.clip(source.n_rows // _ROWS_TO_A_WITNESS, *_WITNESSES))
        self.witnesses: Sample = drawn(self.source, wanted, period)
        self.are_all_witnesses = self.witnesses.n_rows == source.n_rows
        x = self.witnesses.x
        self.bins = Bins(phase_of(x, period), self.witnesses.w, period)

    @cached_property
    def copies(self) -> float:
        """How often each row is there on average, if tied rows are nothing but copies; or 1."""
        x, y = self.bins.x, self.witnesses.y[:, 0]
        tied = x[1:] == x[:-1]
        return 1.0 if (tied & (y[1:] != y[:-1])).any() else x.size / float(x.size - tied.sum())

    def to_start(self, loss: CurveLoss) -> Source:
        """The rows for a first fit, by least squares."""
        if isinstance(loss, Robust):
            return fenced(self.source, self.witnesses, self.smoother.period)
        return self.source

    def evidence(self, curve: LinearCurve, df: float) -> Evidence:
        """What the witnesses show of a fit."""
        eta = curve.evaluate(self.witnesses.x, 0)[:, 0]
        leverage = min(max(df, 1) / self.source.n_rows, 1)
        add_up = None if self.are_all_witnesses else partial(self._add_up, curve)
        return Evidence(self.bins, self.witnesses.y[:, 0], eta, leverage, add_up)

    def fitted(self, source: Source, like: LinearCurve, lam: float) -> LinearCurve:
        """The least-squares fit of these rows with other y or weights, on the knots of a curve."""
        measured = self.smoother.measure(source, like, None)
        return like.with_coef(self.smoother.step(measured, like, lam)[0])

    def _add_up(self, curve: LinearCurve, task: OfRows) -> Floats:
        return self.source.reduce(partial(_at_curve, task, curve), in_cache=True)


def _at_curve(task: OfRows, curve: LinearCurve, rows: Sample) -> Floats:
    return task(rows.x, rows.y[:, 0], rows.w, curve.evaluate(rows.x, 0)[:, 0])


class Step(NamedTuple):
    """The loop's last step: from `start`, where the loss was `measured`, to `curve`."""

    loss: CurveLoss
    start: LinearCurve
    measured: Any
    curve: LinearCurve


def minimise(
    rows: WitnessedRows,
    loss: CurveLoss,
    curve: LinearCurve,
    lam: float,
    tolerance: float,
    most_steps: float,
    earlier: LinearCurve | None = None,
) -> Step:
    """Newton's method, until a step's mean square is `tolerance` times that of the pseudo-noise.

    Where that noise is beyond the loss's reach, as in a far tail, the reach is the measure. If
    the curve is far worse than an `earlier` one, as a fit to pseudo-data may be, that is the start.
    """
    smoother, source = rows.smoother, rows.source
    bins, y, eta, *_ = rows.evidence(earlier or curve, 0)
    score, weight = loss.score_and_expected_weight(bins.x, y, bins.w, eta)
    information = bins.mean(weight) * source.total_weight
    squares = bins.mean(score**2) / bins.mean(weight) * source.total_weight
    squares = min(squares, bins.mean(weight * loss.reach(bins.x) ** 2) * source.total_weight)
    if isinstance(loss, Deviance):  # where classes separate, the scores vanish as the steps do
        squares = max(squares, loss.known_variance * min(source.n_rows, information))
    rounding = information * (_ROUNDING * np.abs(eta).max()) ** 2
    steps, least_weight = count(1), weight.min()
    damping, trials, last = loss.damping, 0, None

    def measure(coef: Floats) -> Any:
        nonlocal damping, trials
        # As in Levenberg's method: more damping after a step that was too long, else less.
        damping = min(damping * _RESTRAINT, 1.0) if trials else damping
        floor, trials = least_weight * max(damping, _LEAST_FLOOR), trials + 1
        return smoother.measure(source, curve.with_coef(coef), partial(newton_rows, loss, floor))

    def penalty(coef: Floats) -> float:
        # Every step at an infinite λ is among the curves that have no roughness.
        return lam * curve.with_coef(coef).roughness() if 0 < lam < math.inf else 0.0

    def propose(coef: Floats, at: Any) -> Proposal:
        nonlocal damping, trials, last
        proposed, moved = smoother.step(at, curve.with_coef(coef), lam)
        last = Step(loss, curve.with_coef(coef), at, curve.with_coef(proposed))
        damping, trials = max(damping * _RELEASE, _LEAST_DAMPING * loss.damping), 0
        is_final = moved <= tolerance * squares + 1e4 * rounding or next(steps) >= most_steps
        here = penalty(coef)
        unseen = 1e-13 * abs(at.deviance) + 1e-9 * here + math.sqrt(rounding * squares)
        return Proposal(proposed, penalty, at.deviance + here + unseen, is_final)

    at = measure(curve.coef)
    usual = bins.mean(loss.working(bins.x, y, bins.w, eta).deviance) * source.total_weight
    if earlier and not at.deviance <= _OVERSHOT * usual:
        on_it = pseudo_data(loss, earlier, source).changed(partial(_on, earlier))
        curve, trials = rows.fitted(on_it, curve, lam), 0
        at = measure(curve.coef)
    reweight(measure, propose, curve.coef, at)
    assert last is not None
    return last


def _on(curve: LinearCurve, rows: Sample) -> Sample:
    return rows.with_y(curve.evaluate(rows.x, 0))


def reweight_robustly(rows: WitnessedRows, loss: Robust, curve: LinearCurve, lam: float) -> Step:
    """So many weighted fits from a curve, each with the weights that the one before leaves."""
    smoother, steps = rows.smoother, count(1)
    tuned, last = loss, None

    def measure(coef: Floats) -> Any:
        nonlocal tuned
        about = curve.with_coef(coef)
        tuned = loss.tuned(rows.evidence(about, 0))
        return smoother.measure(rows.source, about, partial(newton_rows, tuned, _LEAST_FLOOR))

    def propose(coef: Floats, at: Any) -> Proposal:
        nonlocal last
        proposed, _ = smoother.step(at, curve.with_coef(coef), lam)
        last = Step(tuned, curve.with_coef(coef), at, curve.with_coef(proposed))
        # The cutoff changes at each step, so their losses cannot be compared.
        return Proposal(proposed, lambda _: 0.0, math.inf, next(steps) >= loss.iterations)

    reweight(measure, propose, curve.coef, measure(curve.coef))
    assert last is not None
    return last
