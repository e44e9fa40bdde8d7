"""All the λ at once: Newton's method on the REML score of a `Parabola`, in log λ."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._gam.solve.layout import Layout
from fastsmooth._gam.solve.system import Parabola, Solution
from fastsmooth._losses.reweighting import NotConverged
from fastsmooth._runtime.compile import Floats

_MOST_STEPS = 200
_MOST_HALVINGS = 8
_LONGEST_STEP = 4.0
_FLAT_GRADIENT = 1e-4
"""The score is on the scale of a deviance, on which differences below 1 mean little."""
_BELOW_BALANCE, _ABOVE_BALANCE = 14.0, 16.0
"""How far log λ may go beyond where the penalty equals the data's information on any column."""
_LOST_IN_ROUNDING = 30.0
"""This far below the balance, a penalty no longer keeps dependent columns apart."""
_LEAST_CURVATURE = 0.02
"""Of the log posterior of log λ: its deviation is taken to be at most 7."""


class Point(NamedTuple):
    """Some λ, their fit, its scale, and twice its REML score, up to a constant."""

    lams: Floats
    solution: Solution
    scale: float
    score: float


@dataclass(frozen=True)
class Criterion:
    """The score of a system as a function of λ.

    A `scale` of None is estimated, on `freedom` degrees of freedom and from a sum of squares to
    which `floor` is added. `ridge` is a penalty that no λ multiplies. `tilt` is the derivative of
    log|H| by the coefficients: with it the score is Laplace's, to first order about the base.
    """

    system: Parabola
    layout: Layout
    scale: float | None
    freedom: float
    floor: float
    ridge: Floats | float = 0.0
    tilt: Floats | None = None

    def at(self, lams: Floats) -> Point:
        """Fit and score."""
        penalty = self.layout.penalty(lams) + self.ridge
        solution = self.system.solve(penalty)
        squares = solution.deviance + solution.roughness + self.floor
        scale = self.scale or squares / self.freedom
        score = squares / scale if self.scale else self.freedom * math.log(squares)
        score += solution.inverse.log_determinant - np.log(penalty[penalty > 0]).sum()
        if self.tilt is not None:
            score += self.tilt @ (solution.coef - self.system.base)
        return Point(lams, solution, scale, float(score))

    def derivatives(self, point: Point, free: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
        """By the free log λ: the score's gradient and Hessian, and the coefficients' slopes."""
        coef, inverse = point.solution.coef, point.solution.inverse
        parts = self.layout.penalties[free] * point.lams[free, None]
        shares = parts / (self.layout.penalty(point.lams) + self.ridge + 1e-300)
        pulls = parts * coef
        slopes = -inverse.solve(pulls)
        roughness = pulls @ coef / point.scale
        gradient = roughness + parts @ inverse.diagonal - shares.sum(axis=1)
        hessian = 2 / point.scale * pulls @ slopes.T + shares @ shares.T
        hessian -= inverse.traces(parts, parts)
        if not self.scale:
            hessian -= roughness[:, None] * roughness / self.freedom
        if self.tilt is not None:
            gradient += slopes @ self.tilt
            mixed = parts * inverse.solve(self.tilt) @ slopes.T
            hessian -= mixed + mixed.T
        hessian.flat[:: gradient.size + 1] += gradient
        return gradient, hessian, slopes

    def spread(self, point: Point, free: NDArray[np.bool_]) -> Floats:
        """R, where RRᵀ is what doubt about the free λ adds to the coefficients' covariance."""
        _, hessian, slopes = self.derivatives(point, free)
        curvatures, axes = np.linalg.eigh(hessian / 2)
        return slopes.T @ axes / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))


class Range(NamedTuple):
    """For each log λ: where to start, and the limits within which it matters."""

    start: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, system: Parabola, layout: Layout) -> "Range":
        """The start holds about half of a penalty's columns."""
        information = np.concatenate((system.gram.dense.diagonal(), system.gram.diagonal))
        found = np.zeros((3, layout.given.size))
        for j, penalty in enumerate(layout.penalties):
            seen = (penalty > 0) & (information > 0)
            if seen.any():
                balance = np.sort(np.log(information[seen] / penalty[seen]))
                low = max(balance[0] - _BELOW_BALANCE, balance[-1] - _LOST_IN_ROUNDING)
                found[:, j] = (
                    max(balance[balance.size // 2], low),
                    low,
                    balance[-1] + _ABOVE_BALANCE,
                )
        return cls(*found)


def minimise(
    criterion: Criterion, point: Point, free: NDArray[np.bool_], low: Floats, high: Floats
) -> Point:
    """The nearest minimum of the score, with the free log λ kept within limits."""
    low, high = low[free], high[free]
    for _ in range(_MOST_STEPS):
        logs = np.log(point.lams[free])
        gradient, hessian, _ = criterion.derivatives(point, free)
        # The score levels off for a large λ, where a gentle slope may yet lead far down.
        sliding = (gradient > _FLAT_GRADIENT**2) & (hessian.diagonal() < -gradient / 2)
        room = np.where(gradient > 0, logs - low, high - logs) > 1e-9
        moving = room & (sliding | (np.abs(gradient) > _FLAT_GRADIENT / 4))
        if not (sliding | (np.abs(gradient) > _FLAT_GRADIENT))[moving].any():
            return point
        step = np.zeros(logs.size)
        step[moving] = _newton_step(gradient[moving], hessian[moving][:, moving])
        for _ in range(_MOST_HALVINGS):
            lams = point.lams.copy()
            lams[free] = np.exp(np.minimum(np.maximum(logs + step, low), high))
            if (trial := _attempt(criterion, lams)) and trial.score < point.score:
                break
            step /= 3
        else:
            return point  # what is left to gain is below the score's rounding error
        point = trial
    raise NotConverged(f"the search for λ did not converge in {_MOST_STEPS} steps; simplify terms")


def _attempt(criterion: Criterion, lams: Floats) -> Point | None:
    try:
        return criterion.at(lams)
    except np.linalg.LinAlgError:
        return None


def _newton_step(gradient: Floats, hessian: Floats) -> Floats:
    """A step downhill, also where the score is not convex, and no longer than the limit."""
    # A shift that goes with the gradient bounds each λ's step, without holding back the others.
    size = np.abs(gradient)
    curvature = hessian.diagonal()
    shift = np.maximum(size / _LONGEST_STEP - np.abs(curvature), 0) * np.sign(curvature + 1e-300)
    curvatures, axes = np.linalg.eigh(hessian + np.diag(shift))
    step = -axes @ (gradient @ axes / np.maximum(np.abs(curvatures), 1e-12))
    # Where the score is a + b/λ, Newton's step is 1 however far the minimum is.
    levelling = (size < 0.1) & (np.abs(gradient + curvature) < 0.15 * size)
    step[levelling] = -_LONGEST_STEP * np.sign(gradient[levelling])
    return step / max(np.abs(step).max() / _LONGEST_STEP, 1)
