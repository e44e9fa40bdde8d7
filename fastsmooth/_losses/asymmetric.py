"""Losses that weigh the two sides of a curve differently: those of quantiles and expectiles."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastsmooth._losses.along import UNTUNED, Along, median
from fastsmooth._losses.curve_loss import CurveLoss, Evidence
from fastsmooth._losses.loss import Working
from fastsmooth._runtime.compile import Floats, In, loop

_WIDTH = 3.0
"""In units of the distance between the quantiles that are half the tail to either side."""
_POW = 0.2
_MAXW = 3.0
_NARROWEST = 1e-3


@dataclass(frozen=True)
class Quantile(CurveLoss):
    """Twice the check loss, with its corner rounded over ±`width`.

    Rounding would move the curve towards the thinner side of the noise. So the loss's own `level`
    is set apart from τ, until a share τ of the rows lies below the curve.
    """

    tau: float
    level: float = 0.5
    width: Along = UNTUNED
    density: Along = UNTUNED
    """Of the noise at the quantile, as the rounded corner sees it, times `width`."""

    keyword = "quantile"
    has_noise_law = True
    damping = 0.03

    def tuned(self, evidence: Evidence) -> Self:
        bins, residuals = evidence.bins, self._left_out(evidence)
        scale = bins.local_size(np.abs(residuals), evidence.negligible)
        scaled = residuals / scale(bins.x)
        tail = min(self.tau, 1 - self.tau)
        low, centre, high = _quantiles(scaled, bins.w, self.tau + tail * np.array([-0.5, 0, 0.5]))
        rows_in_tail = tail / evidence.leverage
        factor = max((high - low) * min(_WIDTH * rows_in_tail**-_POW, _MAXW), _NARROWEST)
        # Narrower than the steps of a rounded y, the loss would draw the curve into a staircase.
        least = max(_resolution(evidence.y), evidence.negligible)
        width = scale._replace(values=np.maximum(factor * scale.values, least))
        widths = width(bins.x)
        u = (residuals - centre * scale(bins.x)) / widths
        _, score, weight = check_loss(0.0, u, np.ones(u.size))
        density = bins.local_mean(weight)
        floor = bins.mean(weight) / 4 + 1e-3 * tail
        density = density._replace(values=np.maximum(density.values, floor))
        level = float(np.clip(-bins.mean(score), self.tau / 4, 1 - (1 - self.tau) / 4))
        return replace(self, level=level, width=width, density=density)

    def _left_out(self, evidence: Evidence) -> Floats:
        """About the residuals that the rows would have, had each been left out of the fit."""
        bins, y, eta, leverage = evidence
        if self.width is UNTUNED:  # the fit is the first one, by least squares
            return y - eta
        pull = self.working(bins.x, y, bins.w, eta).score / self.expected_weight(bins.x, eta)
        return y - eta + leverage * pull

    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        return Working(*check_loss(self.level, y - eta, self.width(x)))

    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        return self.density(x) / self.width(x)

    def reach(self, x: Floats) -> Floats:
        """The width, or the distance over which the tail's share of the rows doubles."""
        return self.width(x) * np.maximum(min(self.tau, 1 - self.tau) / self.density(x), 1)

    def pseudo_variance(self, x: Floats, weight: Floats) -> Floats:
        """The score has the same variance everywhere."""
        return weight * (self.width(x) / self.density(x)) ** 2


@loop
def check_loss(level: float, residuals: In, widths: In) -> tuple[Floats, Floats, Floats]:
    """The fields of `Working` for twice the check loss, averaged over Epanechnikov's kernel."""
    n = residuals.size
    deviance, score, weight = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        r, inverse = residuals[i], 1 / widths[i]
        u = min(max(r * inverse, -1.0), 1.0)
        rounding = 0.375 - abs(u) + u * u * (0.75 - 0.125 * u * u)
        deviance[i] = (2 * level - 1) * r + abs(r) + widths[i] * rounding
        score[i] = level - 0.5 + u * (0.75 - 0.25 * u * u)
        weight[i] = 0.75 * (1 - u * u) * inverse
    return deviance, score, weight


def _quantiles(values: Floats, w: Floats, shares: Floats) -> Floats:
    if w.min() == w.max():
        return np.interp(shares * values.size - 0.5, np.arange(values.size), np.sort(values))
    order = values.argsort()
    return np.interp(shares * w.sum(), w[order].cumsum() - w[order] / 2, values[order])


def _resolution(y: Floats) -> float:
    """The usual step between the distinct values of y, if there are few of them; else 0."""
    steps = np.diff(np.sort(y))
    steps = steps[steps > 0]
    return median(steps) if 0 < 2 * steps.size < y.size else 0.0


@dataclass(frozen=True)
class Expectile(CurveLoss):
    """Squared residuals, times τ above the curve and 1 − τ below it."""

    tau: float
    curvature: Along = UNTUNED
    scale: float = 1.0

    keyword = "expectile"

    def tuned(self, evidence: Evidence) -> Self:
        bins, y, eta, _ = evidence
        curvature = bins.local_mean(self.working(bins.x, y, bins.w, eta).weight)
        scale = max(median(np.abs(y - eta)), evidence.negligible)
        return replace(self, curvature=curvature, scale=scale)

    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        residuals = y - eta
        weight = (1 - self.tau) + (2 * self.tau - 1) * (residuals > 0)
        score = weight * residuals
        return Working(score * residuals, score, weight)

    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        return self.curvature(x)

    def reach(self, x: Floats) -> float:
        return self.scale / 2
