"""Tukey's bisquare: the weight of a row falls with its residual, to 0 at a cutoff."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fastsmooth._data.sample import phase_of
from fastsmooth._losses.along import UNTUNED, Along, Bins, median, resolution
from fastsmooth._losses.curve_loss import CurveLoss, Evidence
from fastsmooth._losses.loss import Working
from fastsmooth._runtime.compile import Floats, In, loop

_CUTOFF = 7
"""Median absolute residuals of the rows within it: 4.7 σ, where the efficiency is 95%."""
_FIRST_CUTOFF = 4.5
_LEAST_CURVATURE = 0.1


@dataclass(frozen=True)
class Robust(CurveLoss):
    """So many reweightings, by the bisquare of √w·(y − η − centre) over `cutoff`."""

    iterations: int
    centre: float = 0.0
    cutoff: Along = UNTUNED
    curvature: Along = UNTUNED
    typical_weight: float = 1.0
    peaks: Along | None = None
    """1 over the peaks that rise and fall by degrees, where no row is an outlier; else 0."""

    keyword = "robust_iters"

    def tuned(self, evidence: Evidence) -> Self:
        bins, residuals = evidence.bins, evidence.y - evidence.eta
        typical_weight = float(bins.w.mean())
        root_w = np.sqrt(bins.w / typical_weight)
        # Most rows of a rounded y may lie on the curve. They count as spread over their step.
        least = max(evidence.negligible, resolution(evidence.y) / 4)
        # Outliers on one side shift the median and widen the spread, so both are measured again
        # without them. Each row is held against its neighbours, or noisy stretches would go too.
        kept = np.ones(residuals.size, bool)
        for _ in range(3):
            centre = median(residuals[kept])
            sizes = np.abs(residuals - centre) * root_w
            # Where the noise is larger, or the fit cannot follow the curve, fewer are outliers.
            local, overall = bins.local_size(sizes, least), max(median(sizes), least)
            scale = local._replace(values=np.maximum(local.values, overall))
            relative = np.maximum(sizes, least) / local(bins.x)
            size = median(relative[kept])
            kept = relative <= _FIRST_CUTOFF * size
        cutoff = scale._replace(values=_CUTOFF * size * scale.values)
        curvature = mean_curvature(bins, bisquare(sizes, cutoff(bins.x)))
        tuning = {"centre": centre, "cutoff": cutoff, "curvature": curvature}
        return replace(self, typical_weight=typical_weight, **tuning)  # type: ignore[arg-type]

    def spared(self, x: Floats, limits: Floats) -> Floats:
        """Some limits on the residuals at x, lifted over the peaks, in place."""
        if self.peaks is not None:
            knots, values, period = self.peaks
            limits[np.interp(phase_of(x, period), knots, values) == 1] = np.inf
        return limits

    def weights(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Floats:
        """The robustness weights, from 0 to 1."""
        return self.working(x, y, w, eta).weight

    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        """Weighted least squares, whose parabola lies above the bisquare."""
        relative = w / self.typical_weight if w.size else w
        cutoff = self.spared(x, self.cutoff(x))
        return Working(*_weighted_squares(y, eta, self.centre, relative, cutoff))

    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        return self.curvature(x)

    def reach(self, x: Floats) -> Floats:
        return self.cutoff(x) / _CUTOFF


@loop
def _weighted_squares(
    y: In, eta: In, centre: float, w: In, cutoff: In
) -> tuple[Floats, Floats, Floats]:
    deviance, score, weight = np.empty(y.size), np.empty(y.size), np.empty(y.size)
    for i in range(y.size):
        residual = y[i] - eta[i]
        u = (residual - centre) / cutoff[i]
        weight[i] = max(1 - u * u * (w[i] if w.size else 1.0), 0.0) ** 2
        score[i] = weight[i] * residual
        deviance[i] = score[i] * residual
    return deviance, score, weight


def bisquare(sizes: Floats, cutoff: Floats | float) -> Floats:
    """Turn absolute residuals into weights, in place."""
    u = np.minimum(sizes, cutoff, out=sizes)
    u /= cutoff
    return np.square(np.subtract(1, np.square(u, out=u), out=u), out=u)


def mean_curvature(bins: Bins, weights: Floats) -> Along:
    """How far a row's weighted residual follows its y, on average, from the bisquare weights.

    That is the derivative of u(1 − u²)², which is (1 − u²)(1 − 5u²).
    """
    mean = bins.local_mean(5 * weights - 4 * np.sqrt(weights))
    return mean._replace(values=np.maximum(mean.values, _LEAST_CURVATURE))
