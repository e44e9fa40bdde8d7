"""Fitting one curve: rounds that tune the loss to the noise and choose λ on pseudo-data.

See docs/methods/losses.md.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._losses.curve_loss import CurveLoss
from fastsmooth._losses.robust import Robust
from fastsmooth._pickle import State
from fastsmooth._results.model import SourceModel
from fastsmooth._reweighted.descent import Rows, minimise, reweight_robustly
from fastsmooth._reweighted.pseudo import drawn, pseudo_data
from fastsmooth._reweighted.smoother import Curve, Smoother
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import reusing_threads
from fastsmooth._select.choice import choose
from fastsmooth._select.noise import Noise
from fastsmooth._select.problem import noise_for

_PILOT_ROWS = 1 << 13
_MANY_ROWS = 1 << 15
"""Of more than these, `_PILOT_ROWS` are fitted first."""
_MOST_ROUNDS = 10
_SETTLED = 0.15
"""Of the loss's reach: a round that moves the curve less than this is the last."""
_LOOSE, _LOOSE_STEPS = 1e-3, 8
_TIGHT, _TIGHT_FOR_MANY = 1e-9, 1e-6
"""The error that the last step leaves is a far smaller share of the noise than the step itself."""
_MOST_CORRECTIONS = 30


class Found(NamedTuple):
    """A curve of η, with its loss. `settings` are those of the linear model on its pseudo-data."""

    loss: CurveLoss
    curve: Curve
    settings: State
    df: float = math.nan
    path: NDArray[Any] | None = None
    about: Curve | None = None
    """For a robust fit, the curve that gave the last weights."""

    @property
    def lam(self) -> float:
        """The weight of the penalty."""
        return float(np.ravel(self.settings["lam"])[0])


@reusing_threads()
def fit_curve(source: Source, smoother: Smoother, loss: CurveLoss, given: Floats | None) -> Found:
    """The fit at the amount that is given, at the best of several, or at the best of all."""
    rows = Rows(smoother.arranged(source), smoother)
    is_given = given is not None and len(given) == 1
    if isinstance(loss, Robust) and is_given and not smoother.by_df:
        return _robust_fit(rows, _least_squares(rows.source, smoother, loss, given))
    found = settle(rows, loss, given)
    if isinstance(found.loss, Robust):
        return _robust_fit(rows, found._replace(curve=_unweighted(rows, found)), found.loss)
    found = _converged(rows, found)
    return _with_df(rows, found, given) if is_given and smoother.by_df else found


def settle(rows: Rows, loss: CurveLoss, given: Floats | None, rounds: int = _MOST_ROUNDS) -> Found:
    """The loss and λ, with a curve that is near their fit."""
    smoother, source = rows.smoother, rows.source
    if source.n_rows > _MANY_ROWS:
        found = settle(Rows(drawn(source, _PILOT_ROWS, 0.0), smoother.for_pilot()), loss, None, 1)
    else:
        found = _least_squares(source.changed(partial(_started, loss)), smoother, loss, None)
    for _ in range(rounds):
        before = rows.evidence(found.curve, found.df)
        loss = found.loss.tuned(before)
        pseudo = pseudo_data(loss, found.curve, source, loss.longest_step)
        found = _least_squares(pseudo, smoother, loss, given)
        bins, moves = rows.bins, rows.evidence(found.curve, found.df).eta - before.eta
        weights = loss.expected_weight(bins.x, before.eta)
        if bins.mean(weights * (moves / loss.reach(bins.x)) ** 2) < _SETTLED**2 * bins.mean(
            weights
        ):
            break
        if isinstance(loss, Robust):
            step = reweight_robustly(rows, replace(loss, iterations=1), found.curve, found.lam)
        else:
            step = minimise(rows, loss, found.curve, found.lam, _LOOSE, _LOOSE_STEPS)
        found = found._replace(curve=step.curve)
    return found


def pseudo_noise(pseudo: Source, smoother: Smoother, loss: CurveLoss) -> Noise:
    """The noise of pseudo-data. The stretches in which it is measured may miss rare events."""
    noise = noise_for(pseudo, smoother.rule, smoother.period)
    return noise._replace(variance=np.maximum(noise.variance, loss.known_variance))


def _least_squares(
    rows: Source, smoother: Smoother, loss: CurveLoss, given: Floats | None
) -> Found:
    model, path = _chosen_model(rows, smoother, loss, given)
    df = path["df"][np.nanargmin(path["score"]), 0] if path is not None else model.df[0]
    return Found(loss, smoother.curve_of(model, df), model.settings(), float(df), path)


def _chosen_model(
    rows: Source, smoother: Smoother, loss: CurveLoss, given: Floats | None
) -> tuple[SourceModel, NDArray[Any] | None]:
    searches = given is None or len(given) > 1
    noise = pseudo_noise(rows, smoother, loss) if searches and loss.known_variance else None
    ((columns, problem),) = smoother.problems(rows, noise).split(given, False)
    values, path = choose(problem, given)
    ((_, model),) = problem.solve(values, columns)
    return model, path


def _started(loss: CurveLoss, rows: Sample) -> Sample:
    return rows.with_y(loss.start(rows.y))


def _converged(rows: Rows, found: Found) -> Found:
    tolerance = _TIGHT if rows.source.n_rows <= _MANY_ROWS else _TIGHT_FOR_MANY
    step = minimise(rows, found.loss, found.curve, found.lam, tolerance, math.inf)
    if exact := rows.smoother.sharpened(step.measured, step.start, found.lam):
        step = minimise(rows, found.loss, exact, found.lam, tolerance, math.inf)
    return found._replace(curve=step.curve)


def _with_df(rows: Rows, found: Found, df: Floats | None) -> Found:
    """Correct λ until the expected weights, which may depend on the curve, give the df."""
    for _ in range(_MOST_CORRECTIONS):
        pseudo = pseudo_data(found.loss, found.curve, rows.source)
        before, found = found, _least_squares(pseudo, rows.smoother, found.loss, df)
        if math.isclose(found.lam, before.lam, rel_tol=1e-6):
            return found._replace(curve=before.curve)
        found = _converged(rows, found)
    return found


def _unweighted(rows: Rows, found: Found) -> Curve:
    """The least-squares fit on the same knots, with the same λ."""
    measured = rows.smoother.measure(rows.source, found.curve, None)
    return found.curve.with_coef(rows.smoother.step(measured, found.curve, found.lam)[0])


def _robust_fit(rows: Rows, start: Found, settled: Robust | None = None) -> Found:
    """From least squares, so that a λ gives one fit, whether it was given or chosen."""
    assert isinstance(start.loss, Robust)
    loss, about, measured, curve = reweight_robustly(rows, start.loss, start.curve, start.lam)
    assert isinstance(loss, Robust)
    curve = rows.smoother.sharpened(measured, about, start.lam) or curve
    if settled and rows.smoother.by_df:
        loss = replace(loss, curvature=settled.curvature)  # by which df was turned into λ
    return start._replace(loss=loss, curve=curve, about=about)
