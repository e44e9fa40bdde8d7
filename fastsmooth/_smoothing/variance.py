"""The variance of the spline at any point, from what the two filters know there."""

from typing import Any, NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth._runtime.threads import run
from fastsmooth._smoothing.filters import spread
from fastsmooth._smoothing.knots import Knots
from fastsmooth._smoothing.solution import SMALLEST_LAM


class _Target(NamedTuple):
    """A derivative; for the first two, as multiples of f and f′ where the filters stand."""

    deriv: int
    of_value: Floats | float
    of_slope: Floats | float


def variance(knots: Knots, lam: float, points: Floats, deriv: int, noise: Floats | None) -> Floats:
    """The variance given each row's Var(y); or, for no noise, the posterior variance over σ²."""
    x, (length, weight) = knots.x, knots.units
    if deriv > (3 if x.size > 2 else x.size - 1):
        return np.zeros(points.size)
    order = argsort(points)
    points = take_rows(points, order)
    ends = np.clip(points, x[0], x[-1])
    points, beyond = ends, (points - ends) / length
    if deriv == 3:  # constant between knots, and free of cancellation in the middle
        right = np.clip(np.searchsorted(x, points, "right"), 1, x.size - 1)
        points = x[right - 1] + (x[right] - x[right - 1]) / 2
    q = 1 / max(lam, SMALLEST_LAM) if x.size > 2 else 0.0
    # f is read at the nearest point within the data, and carried on along its slope.
    far = 1 + np.abs(beyond) if deriv == 0 and x.size > 1 else 1.0
    target = (
        _Target(0, 1 / far, beyond / far * (x.size > 1)) if deriv == 0 else _Target(deriv, 0, 1)
    )
    if noise is None:
        sides = _both_sides(knots, q, points, knots.weights)
        result = _posterior(*sides, q, target)
        if q:
            # The process also wanders between knots, as the spline cannot: take off what would be
            # left if f were known at every knot. Where that is nearly all, the fit interpolates,
            # and so has no bias to add to its frequentist variance.
            known = _both_sides(knots, 1 / SMALLEST_LAM, points, np.zeros(x.size))
            wandering = _posterior(*known, 1 / SMALLEST_LAM, target) * (q * SMALLEST_LAM)
            result -= wandering
            lost = result < 1e-8 * np.abs(wandering)
            result = np.where(lost, _sandwich(*sides, q, target), result)
        result /= weight
    else:
        w = knots.sample.w
        pooled = knots.sum_by_knot(noise * (w / weight) ** 2 if w.size else noise)
        result = _sandwich(*_both_sides(knots, q, points, pooled), q, target)
    if deriv > 1:
        result[beyond != 0] = 0
    return put_rows(result * far * far / length**deriv / length**deriv, order)


def _both_sides(knots: Knots, q: float, points: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """`spread` from the left and from the right. A point on a knot counts as just right of it."""
    w, slope_prior = knots.weights, float(knots.x.size == 1)
    x, points = ((v - knots.x[0]) / knots.units.length for v in (knots.x, points))
    points[points == x[-1]] = np.nextafter(x[-1], -1)

    def side(step: int) -> Floats:
        out = np.empty((7, points.size))
        at = points if step > 0 else np.nextafter(-points[::-1], -np.inf)
        arrays = (np.ascontiguousarray(v[::step]) for v in (step * x, w, noise))
        spread(*arrays, q, slope_prior, at, out)  # type: ignore[call-arg, arg-type]
        return out[:, ::step]

    left, right = run(side, (1, -1), parallel=x.size + points.size > 1 << 16)
    return left, right


def _functional(left: Floats, right: Floats, q: float, target: _Target) -> tuple[Any, ...]:
    """The derivative is k₀f + k₁f′, plus a multiple of U or V. Return k, and J⁻¹k."""
    (A, B, C, D), (a, b, c, d) = left[:4], right[:4]
    det = D + d + A * c + a * C + 2 * B * b
    k0, k1 = target.of_value, target.of_slope
    if target.deriv > 1:
        k0, k1 = (-q * B, q * C) if target.deriv == 2 else (-q * A, q * B)
    return k0, k1, ((C + c) * k0 + (B - b) * k1) / det, ((B - b) * k0 + (A + a) * k1) / det


def _sandwich(left: Floats, right: Floats, q: float, target: _Target) -> Floats:
    _, _, g0, g1 = _functional(left, right, q, target)
    total, deriv = np.zeros(g0.size), target.deriv
    for side, on_u, on_v in (left, g0 + q * (deriv == 3), q * (deriv == 2) - g1), (right, g0, g1):
        uu, uv, vv = side[4:]
        total += on_u * on_u * uu + 2 * on_u * on_v * uv + on_v * on_v * vv
    return total


def _posterior(left: Floats, right: Floats, q: float, target: _Target) -> Floats:
    """The process's posterior variance, less the infinite part that white noise gives f″ and f‴."""
    (k0, k1, g0, g1), deriv = _functional(left, right, q, target), target.deriv
    return k0 * g0 + k1 * g1 - (q * q * left[2 if deriv == 2 else 0] if deriv > 1 else 0)
