"""Fitting one curve: rounds that tune the loss to the noise and choose λ on pseudo-data.

See docs/internals/losses.md.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._losses.asymmetric import Expectile
from fastsmooth._losses.curve_loss import CurveLoss
from fastsmooth._losses.deviance import Deviance
from fastsmooth._losses.robust import Robust
from fastsmooth._pickle import State
from fastsmooth._reweighted.descent import WitnessedRows, minimise, reweight_robustly
from fastsmooth._reweighted.memory import NO_MEMORY, Memory, discrete_noise
from fastsmooth._reweighted.pseudo import drawn, pseudo_data
from fastsmooth._reweighted.smoother import LinearCurve, Smoother
from fastsmooth._runtime.compile import Floats
from fastsmooth._select.choice import choose
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import noise_for

_PILOT_ROWS = 1 << 13
_MANY_ROWS = 1 << 15
"""Of more than these, `_PILOT_ROWS` are fitted first."""
_ROWS_PER_DF = 500
"""A fit with fewer starts again from all the rows."""
_STIFF_DF = 8.0
"""Those of a baseline's start."""
_ONE_SIDED = 3.0
"""Peaks rise this many times as far above the median as the lowest tenth of a curve lies below."""
_HELD_WITHIN = 0.002, 0.998
_MOST_ROUNDS = 10
_SETTLED = 0.15
"""Of the loss's reach: a round that moves the curve less than this is the last."""
_LOOSE = 1e-3
"""The tolerance of `minimise` between two rounds."""
_LOOSE_STEPS = 30
_TIGHT = 1e-9
_TIGHT_FOR_MANY = 1e-6
"""The error that the last step leaves is a far smaller share of the noise than the step itself."""
_MOST_CORRECTIONS = 30


class Found(NamedTuple):
    """A curve of η, with its loss. `settings` are those of the linear model on its pseudo-data."""

    loss: CurveLoss
    curve: LinearCurve
    settings: State
    df: float = math.nan
    path: NDArray[Any] | None = None
    about: LinearCurve | None = None
    """The curve that gave the pseudo-data of a round, or the last weights of a robust fit."""
    memory: Memory = NO_MEMORY

    @property
    def lam(self) -> float:
        """The weight of the penalty."""
        return float(np.ravel(self.settings["lam"])[0])


def fit_least_loss(rows: WitnessedRows, loss: CurveLoss, given: Floats | None) -> Found:
    """The fit at the amount that is given, at the best of several, or at the best of all."""
    found = _converged(rows, settle(rows, loss, given))
    is_df_given = rows.smoother.by_df and given is not None and len(given) == 1
    return _with_df(rows, found, given) if is_df_given else found


def settle(
    rows: WitnessedRows, loss: CurveLoss, given: Floats | None, first: Source | None = None
) -> Found:
    """The loss and λ, with a curve that is near their fit. The start fits the rows `first`."""
    found, is_last = None, False
    if rows.source.n_rows > _MANY_ROWS and (pilot := _pilot(rows, loss)):
        found, is_last = _round(rows, pilot, given)
    # A pilot sees neither fine detail nor the correlation of neighbours.
    if found is None or found.df * _ROWS_PER_DF > rows.source.n_rows:
        found, is_last = _round(rows, _start(rows, loss, first), given)
    dfs = [found.df]
    while not (is_last or _is_cycling(dfs) or len(dfs) > _MOST_ROUNDS):
        found, is_last = _round(rows, _towards_least_loss(rows, found), given)
        dfs.append(found.df)
    return found


def _is_cycling(dfs: list[float]) -> bool:
    """Whether the rounds have gone down, up and down again. They then end at the smoother fit."""
    return len(dfs) > 3 and dfs[-4] > dfs[-3] < dfs[-2] > dfs[-1]


def _pilot(rows: WitnessedRows, loss: CurveLoss) -> Found | None:
    """A fit to a few of the rows, unless even those share their noise."""
    few = drawn(rows.source, _PILOT_ROWS, 0.0)
    some = WitnessedRows(few, rows.smoother.for_pilot().on_some(few), loss)
    start = _start(some, loss)
    if start.memory.correlation:
        return None
    pilot = _towards_least_loss(some, _round(some, start, None)[0])
    low, high = np.quantile(some.evidence(pilot.curve, 0).eta, _HELD_WITHIN)
    held = cast(LinearCurve, _Held(pilot.curve, low, high))  # a round only evaluates its start
    return pilot._replace(curve=held, memory=NO_MEMORY)


class _Held(NamedTuple):
    """A pilot's curve within its usual values. Where x is sparse it may swing between its rows."""

    curve: LinearCurve
    low: float
    high: float

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        return np.clip(self.curve.evaluate(x, deriv), self.low, self.high)


def _start(rows: WitnessedRows, loss: CurveLoss, first: Source | None = None) -> Found:
    """The automatic least-squares fit, and what its data show of the noise's correlation."""
    smoother = rows.smoother.on_some(first) if first else rows.smoother
    started = (first or rows.to_start(loss)).changed(partial(_started, loss, rows.witnesses.y))
    noise = noise_for(started, smoother.rule, smoother.period)
    seen, is_open = noise, smoother.rule.is_automatic and smoother.rule.correlation is None
    if is_open and isinstance(loss, Deviance) and loss.is_discrete and not noise.correlation[0]:
        seen = discrete_noise(started, smoother.period)
    memory = Memory(float(seen.correlation[0]), float(seen.decay[0]), rows.copies)
    if seen is not noise and memory.correlation:
        noise = noise._replace(variance=np.maximum(noise.variance, seen.variance))
    found = least_squares(started, smoother, loss, None, noise)._replace(memory=memory)
    return _stiffened(rows, found) if loss.is_baseline and found.df > _STIFF_DF else found


def _stiffened(rows: WitnessedRows, found: Found) -> Found:
    """The loss's own fit with few degrees of freedom, which go as the fourth root of 1/λ.

    What that leaves out must be peaks, which stand out to one side. Waves are the curve's own.
    """
    assert isinstance(found.loss, Expectile)
    evidence = rows.evidence(found.curve, found.df)
    loss = found.loss.tuned(evidence)
    weight = rows.bins.mean(loss.expected_weight(rows.bins.x, evidence.eta))
    lam = found.lam * weight * (found.df / _STIFF_DF) ** 4
    step = minimise(rows, loss.for_choosing(), found.curve, lam, _LOOSE, _LOOSE_STEPS)
    detail = evidence.eta - rows.evidence(step.curve, _STIFF_DF).eta
    low, middle, high = np.quantile(detail * np.sign(0.5 - found.loss.tau), [0.1, 0.5, 1])
    if high - middle < _ONE_SIDED * (middle - low):
        return found._replace(loss=replace(found.loss, may_have_peaks=False))
    return found._replace(curve=step.curve, df=_STIFF_DF)


def _round(rows: WitnessedRows, found: Found, given: Floats | None) -> tuple[Found, bool]:
    """Tune the loss and fit its pseudo-data. Also whether that has hardly moved the curve."""
    bins, memory = rows.bins, found.memory
    before = rows.evidence(found.curve, found.df * memory.gain)
    found = found._replace(loss=(loss := found.loss.tuned(before)))
    pseudo = pseudo_data(loss.for_choosing(), found.curve, rows.source, loss.longest_step)
    noise = pseudo_noise(pseudo, rows.smoother, found) if given is None or len(given) > 1 else None
    fit = least_squares(pseudo, rows.smoother, loss, given, noise)
    found = fit._replace(memory=memory, about=found.curve)
    moves = (rows.evidence(found.curve, found.df).eta - before.eta) / loss.reach(bins.x)
    weights = loss.expected_weight(bins.x, before.eta)
    return found, bins.mean(weights * moves**2) < _SETTLED**2 * bins.mean(weights)


def _towards_least_loss(rows: WitnessedRows, found: Found) -> Found:
    loss = found.loss
    if isinstance(loss, Robust):
        step = reweight_robustly(rows, replace(loss, iterations=1), found.curve, found.lam)
    else:
        step = minimise(
            rows, loss.for_choosing(), found.curve, found.lam, _LOOSE, _LOOSE_STEPS, found.about
        )
    return found._replace(curve=step.curve, about=None)


def pseudo_noise(pseudo: Source, smoother: Smoother, found: Found) -> Noise:
    """The noise of pseudo-data, but at least what the loss knows of it.

    The stretches in which noise is measured may miss rare events, or take their runs for peaks.
    """
    noise = found.memory.added_to(noise_for(pseudo, smoother.rule, smoother.period))
    least = found.loss.least_variance * found.memory.gain
    return noise._replace(variance=np.maximum(noise.variance, least))


def least_squares(
    rows: Source,
    smoother: Smoother,
    loss: CurveLoss,
    given: Floats | None,
    noise: Noise | None = None,
) -> Found:
    """The plain fit of some rows, on their way to a loss."""
    ((columns, problem),) = smoother.problems(rows, noise).split(given, False)
    values, path = choose(problem, given)
    ((_, model),) = problem.solve(values, columns)
    df = float(model.df[0] if path is None else path["df"][path["value"] == values[0]][0])
    return Found(loss, smoother.curve_of(model, df), model.settings(), df, path)


def _started(loss: CurveLoss, some: Floats, rows: Sample) -> Sample:
    return rows.with_y(loss.start(rows.y, some))


def _converged(rows: WitnessedRows, found: Found) -> Found:
    tolerance = _TIGHT if rows.source.n_rows <= _MANY_ROWS else _TIGHT_FOR_MANY
    step = minimise(rows, found.loss, found.curve, found.lam, tolerance, math.inf, found.about)
    if exact := rows.smoother.sharpened(step.measured, step.start, found.lam):
        step = minimise(rows, found.loss, exact, found.lam, tolerance, math.inf)
    return found._replace(curve=step.curve, about=None)


def _with_df(rows: WitnessedRows, found: Found, df: Floats | None) -> Found:
    """Correct λ until the expected weights, which may depend on the curve, give the df."""
    for _ in range(_MOST_CORRECTIONS):
        pseudo = pseudo_data(found.loss, found.curve, rows.source)
        before, found = found, least_squares(pseudo, rows.smoother, found.loss, df)
        found = found._replace(memory=before.memory)
        if math.isclose(found.lam, before.lam, rel_tol=1e-6):
            return found._replace(curve=before.curve)
        found = _converged(rows, found)
    return found
