"""Losses that weigh the two sides of a curve differently: those of quantiles and expectiles."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastsmooth._losses.along import UNTUNED, Along, Bins, far_out, resolution
from fastsmooth._losses.curve_loss import CurveLoss, Evidence
from fastsmooth._losses.families import Family
from fastsmooth._losses.loss import Working
from fastsmooth._runtime.compile import Floats, In, loop

_WIDTH = 3.0
"""The widest rounding, over the distance between the quantiles half the tail to either side of τ.
It shrinks as the fifth root of the rows in the tail for each degree of freedom."""
_NARROWEST = 1e-3
"""Of the median absolute residual, for noise that has an atom at the quantile."""
_FURTHEST = 0.7
"""Of the way from a far quantile to the median. The rounding must miss the bulk of the noise."""
_AMPLE_TAIL = 16
"""With fewer rows in the tail, the curve needs the bulk to hold it where x is sparse."""
_MOST_LEVERAGE = 8
_FEWEST_IN_A_TAIL = 4
_HALVINGS = 16
_BASELINE = 0.025
"""An expectile further out is a baseline or an envelope, and no longer the edge of a band."""
_CEILING = 2.0
"""Times the median absolute residual where that is least, and so free of peaks."""


@dataclass(frozen=True)
class Asymmetric(CurveLoss):
    """A loss of level τ. In a far tail its scores are rare events, which a fit makes too small.

    So their size is measured on residuals as they would be if each row were left out: `variance` is
    `known_variance`, and `spread` is the factor of `pseudo_variance`.
    """

    tau: float
    variance: float = 0.0
    spread: float = 0.0

    has_noise_law = True

    @property
    def known_variance(self) -> float:
        return self.variance

    @property
    def known_factor(self) -> float:
        return self.spread


class _Rounding(NamedTuple):
    """Each y is spread over its `step`, but within its range: no quantile of counts is negative."""

    step: float
    low: float
    high: float

    def spans(self, y: Floats) -> tuple[Floats, Floats]:
        """How far down each y reaches, and the length over which it is spread."""
        down, up = (np.clip(room, 0, self.step / 2) for room in (y - self.low, self.high - y))
        return down, down + up

    def share_below(self, y: Floats, residuals: Floats) -> Floats:
        """How much of each row lies below the curve."""
        if not self.step:
            return (residuals < 0).astype(float)
        down, steps = self.spans(y)
        return np.clip((down - residuals) / steps, 0, 1)


@dataclass(frozen=True)
class Quantile(Asymmetric):
    """Twice the check loss, with its corner rounded over ±`width`.

    Rounding would move the curve towards the thinner side of the noise. So the loss's own `level`
    is set apart from τ, until a share τ of the rows lies below the curve in each stretch of x.
    """

    level: Along = UNTUNED
    width: Along = UNTUNED
    density: Along = UNTUNED
    """Of the noise at the quantile, as the rounded corner sees it, times `width`."""

    keyword = "quantile"
    damping = 0.03

    def start(self, y: Floats, some: Floats) -> Floats:
        return np.clip(y, *far_out(some))

    def tuned(self, evidence: Evidence) -> Self:
        bins, y, eta, leverage, _ = evidence
        residuals, tail = self._left_out(leverage, bins.x, y, eta), min(self.tau, 1 - self.tau)
        # A rounded y counts as spread over its step, or whole levels would change sides at once.
        step = min(resolution(y), np.ptp(residuals))  # a y without noise is not rounded
        rounding = _Rounding(step, y.min(), y.max())
        scale = bins.local_size(np.abs(residuals), max(step / 4, evidence.negligible))
        scales = scale(bins.x)
        seen = min(max(tail, _FEWEST_IN_A_TAIL / y.size), 0.5)
        near = np.clip(self.tau, seen, 1 - seen)
        shares = np.array([near - seen / 2, near + seen / 2, self.tau])
        low, high, centre = _quantiles(residuals / scales, bins.w, shares)
        if step:
            down, steps = rounding.spans(y)
            centre = _spread_quantile(bins, (residuals - down) / scales, steps / scales, self.tau)
        widening = _WIDTH * min(leverage / tail, _MOST_LEVERAGE) ** 0.2
        # Narrower than the steps of a rounded y, the loss would draw the curve into a staircase.
        least = max(step, evidence.negligible)
        if tail * y.size >= _AMPLE_TAIL and tail < 0.5 and low < high:
            widening = min(widening, _FURTHEST / (1 - 2 * tail) ** 2 / (high - low))
        factor = max(widening * (high - low), _NARROWEST)
        width = scale._replace(values=np.maximum(factor * scale.values, least))

        # An error of the level moves the whole curve, so every row has a say in it.
        shift = scale._replace(values=centre * scale.values)
        bias = evidence.local_mean(partial(self._bias, leverage, rounding, shift, width))
        residuals -= centre * scales
        level = bins.mean(rounding.share_below(y, residuals)) + bias.values
        level = np.clip(level, self.tau / 4, (3 + self.tau) / 4)

        tuned = replace(self, level=bias._replace(values=level), width=width)
        return tuned._with_scores(bins, residuals, seen * widening, leverage * y.size)

    def _with_scores(self, bins: Bins, residuals: Floats, in_corner: float, df: float) -> Self:
        """With the density and the variances that residuals from the quantile show.

        `in_corner` is the `density` that the width was meant to give.
        """
        widths, ones = self.width(bins.x), np.ones(residuals.size)
        _, score, weight = check_loss(self.level(bins.x), residuals / widths, ones)
        mean_density = max(bins.mean(weight), in_corner / 4)
        density = bins.local_mean(weight)
        density = density._replace(values=np.maximum(density.values, mean_density / 16))
        variance = bins.mean(bins.w * score**2) * bins.mean(widths) / mean_density
        # The level is found from the plain share of rows below the curve, whose error all x share.
        plain = self.tau * (1 - self.tau) * (mean_density / in_corner) ** 2
        spread = bins.mean(score**2)
        spread += max(plain - spread, 0) / max(df, 1)
        return replace(self, density=density, variance=variance, spread=spread)

    def _left_out(self, leverage: float, x: Floats, y: Floats, eta: Floats) -> Floats:
        """About what each residual would be, had its row been left out of the fit."""
        residuals = y - eta
        if self.width is UNTUNED:  # the fit is the first one, by least squares
            return residuals
        widths = self.width(x)
        pull = check_loss(self.level(x), residuals, widths)[1] / self.density(x)
        return residuals + np.clip(leverage * pull, -0.5, 0.5) * widths

    def _bias(
        self,
        leverage: float,
        rounding: _Rounding,
        shift: Along,
        width: Along,
        x: Floats,
        y: Floats,
        w: Floats,
        eta: Floats,
    ) -> Floats:
        """How much more each row counts as below η + shift with the corner rounded than without."""
        residuals = self._left_out(leverage, x, y, eta) - shift(x)
        score = check_loss(np.zeros(y.size), residuals, width(x))[1]
        return -score - rounding.share_below(y, residuals)

    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        return Working(*check_loss(self.level(x), y - eta, self.width(x)))

    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        return self.density(x) / self.width(x)

    def reach(self, x: Floats) -> Floats:
        """The width, or the distance over which the tail's share of the rows doubles."""
        return self.width(x) * np.maximum(min(self.tau, 1 - self.tau) / self.density(x), 1)

    def pseudo_variance(self, x: Floats, weight: Floats) -> Floats:
        """The score has the same variance everywhere."""
        return weight * (self.width(x) / self.density(x)) ** 2


@dataclass(frozen=True)
class RoundedCheck(Family):
    """A `Quantile` as a family: at one x, or with arrays, at those of some rows.

    The loss is multiplied by `precision`. The scale gives the posterior the right spread.
    """

    tau: float = 0.5
    level: Floats | float = 0.5
    width: Floats | float = 1.0
    density: Floats | float = 1.0
    variance: float = 1.0
    precision: Floats | float = 1.0

    name = "quantile"
    support = -np.inf, np.inf
    can_separate = False

    @property
    def scale(self) -> float:
        return self.variance

    @property
    def estimates(self) -> dict[str, float]:
        return {"quantile": self.tau}

    def start(self, y: Floats) -> Floats:
        return y

    def working(self, y: Floats, eta: Floats) -> Working:
        levels, widths = np.full(y.size, self.level), np.full(y.size, self.width)
        deviance, score, weight = check_loss(levels, y - eta, widths)
        weight += Quantile.damping * self.density
        return Working(*(field * self.precision for field in (deviance, score, weight)))

    def expected_weight(self, eta: Floats) -> Floats:
        return np.full(eta.size, self.density * self.precision)

    def weight_slope(self, y: Floats, eta: Floats) -> Floats:
        """That of the expected weights."""
        return np.zeros(y.size)

    def saturated(self, y: Floats, w: Floats | float, scale: float) -> float:
        """Of the asymmetric Laplace density, which is the check loss's."""
        return y.size * float(
            np.mean(np.log(self.tau * (1 - self.tau) * w * self.precision / scale))
        )


@loop
def check_loss(levels: In, residuals: In, widths: In) -> tuple[Floats, Floats, Floats]:
    """The fields of `Working` for twice the check loss, averaged over Epanechnikov's kernel."""
    n = residuals.size
    deviance, score, weight = np.empty(n), np.empty(n), np.empty(n)
    for i in range(n):
        level, r, inverse = levels[i], residuals[i], 1 / widths[i]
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


def _spread_quantile(bins: Bins, starts: Floats, steps: Floats, tau: float) -> float:
    """The quantile of values that are each spread over a step."""
    low = float(_quantiles(starts, bins.w, np.array([tau]))[0])
    high = low + steps.max()
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_below = np.clip((middle - starts) / steps, 0, 1)
        low, high = (middle, high) if bins.mean(is_below) < tau else (low, middle)
    return middle


@dataclass(frozen=True)
class Expectile(Asymmetric):
    """Squared residuals, times τ above the curve and 1 − τ below it."""

    curvature: Along = UNTUNED
    scale: Along = UNTUNED
    """The median absolute residual, at weight 1."""
    typical_weight: float = 1.0
    ceiling: float = np.inf
    """On the light side, the loss of a residual grows linearly from here on, at weight 1."""
    may_have_peaks: bool = True

    keyword = "expectile"

    @property
    def is_baseline(self) -> bool:
        return self.may_have_peaks and min(self.tau, 1 - self.tau) < _BASELINE

    def for_choosing(self) -> Self:
        return (
            replace(self, ceiling=_CEILING * self.scale.values.min()) if self.is_baseline else self
        )

    def tuned(self, evidence: Evidence) -> Self:
        bins, y, eta, leverage, _ = evidence
        _, _, weight = self.working(bins.x, y, bins.w, eta)
        residuals, root_w = y - eta, np.sqrt(bins.w)
        # Rows on the heavy side draw the curve to themselves, and would lie further if left out.
        residuals /= 1 - np.minimum(leverage * weight / bins.mean(weight), 0.5)
        scale = bins.local_size(np.abs(residuals) * root_w, evidence.negligible * root_w.max())
        _, score, weight = self.working(bins.x, residuals, bins.w, np.zeros(y.size))
        squares = bins.w * score**2
        return replace(
            self,
            curvature=bins.local_mean(weight),
            scale=scale,
            typical_weight=float(bins.w.mean()),
            variance=bins.mean(squares) / bins.mean(weight),
            spread=bins.mean(squares) / bins.mean(scale(bins.x) ** 2),
        )

    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        residuals = y - eta
        weight = (1 - self.tau) + (2 * self.tau - 1) * (residuals > 0)
        if self.ceiling == np.inf:
            score = weight * residuals
            return Working(score * residuals, score, weight)
        most = self.ceiling / (np.sqrt(w) if w.size else 1)
        held = np.minimum(residuals, most) if self.tau < 0.5 else np.maximum(residuals, -most)
        score, excess = weight * held, residuals - held
        return Working(score * (residuals + excess), score, weight * most / (most + np.abs(excess)))

    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        return self.curvature(x)

    def reach(self, x: Floats) -> Floats:
        return self.scale(x) / (3 * self.typical_weight**0.5)

    def pseudo_variance(self, x: Floats, weight: Floats) -> Floats:
        return self.scale(x) ** 2 / self.curvature(x)
