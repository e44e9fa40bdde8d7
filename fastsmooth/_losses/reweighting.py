"""The one reweighting loop: a pass over the rows, a weighted fit, and a shorter step if need be.

It knows nothing of rows or bases. Coefficients are any array in which the predictor is linear:
those of a basis, or a spline's values at its knots.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from fastsmooth._runtime.compile import Floats

_MOST_STEPS = 200
_MOST_HALVINGS = 40
_FREE_MOVES = 6


class Measured(Protocol):
    """What a pass finds at some coefficients: the sums for a weighted fit, and the loss."""

    @property
    def deviance(self) -> float:
        """The loss, summed over the rows."""


M = TypeVar("M", bound=Measured)


class Proposal(NamedTuple):
    """The result of a weighted fit, which may have chosen its smoothness or changed its loss.

    A step towards `coef` is taken if its deviance and `penalty` add up to at most `to_beat`: as a
    rule their sum where it starts, under the new smoothness and loss. Infinity allows any step of
    a finite loss, as suits the first, or one too short for rounding to judge. `final` ends the
    loop.
    """

    coef: Floats
    penalty: Callable[[Floats], float]
    to_beat: float
    final: bool


class Reach:
    """How far each of some quantities that are chosen along the way, such as log λ, may move next.

    One that turns back has its reach halved, so that the loop cannot cycle. One that presses on
    regains it slowly.
    """

    def __init__(self, count: int) -> None:
        self.limits, self._last, self._moves = np.full(count, np.inf), np.zeros(count), 0

    def record(self, move: Floats) -> None:
        """Take note of a move."""
        self._moves += 1
        if self._moves > _FREE_MOVES:
            self.limits[np.abs(move) > 0.99 * self.limits] *= 1.3
            turned = move * self._last < 0
            self.limits[turned] = np.abs(move[turned]) / 2
        self._last = np.where(move == 0, self._last, move)


class NotConverged(ValueError):
    """The loop did not settle, so there is no fit."""


def reweight(
    measure: Callable[[Floats], M], propose: Callable[[Floats, M], Proposal], coef: Floats, at: M
) -> Floats:
    """The coefficients at which `propose` settles, from a start and what was measured there."""
    for _ in range(_MOST_STEPS):
        proposal = propose(coef, at)
        if proposal.final:
            return proposal.coef
        coef, at = _descend(measure, coef, proposal)
    raise NotConverged(_failure(f"it had not settled after {_MOST_STEPS} steps"))


def _descend(measure: Callable[[Floats], M], coef: Floats, proposal: Proposal) -> tuple[Floats, M]:
    trial = proposal.coef
    for _ in range(_MOST_HALVINGS):
        at = measure(trial)
        objective = at.deviance + proposal.penalty(trial)
        if math.isfinite(objective) and objective <= proposal.to_beat:
            return trial, at
        trial = (coef + trial) / 2
    raise NotConverged(_failure("no step lowers its loss"))


def _failure(cause: str) -> str:
    return (
        f"the fit did not converge: {cause}. Look for far outliers in the data, or try a simpler "
        "model or another family"
    )
