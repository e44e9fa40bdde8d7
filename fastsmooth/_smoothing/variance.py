"""The variance of the spline at any point, from what the two filters know there."""

from typing import Any

import numpy as np

from fastsmooth._core.compile import Floats
from fastsmooth._core.sorting import argsort, put_rows, take_rows
from fastsmooth._core.threads import run
from fastsmooth._smoothing.filters import spread
from fastsmooth._smoothing.knots import Knots
from fastsmooth._smoothing.solution import SMALLEST_LAM


def variance(knots: Knots, lam: float, points: Floats, deriv: int, noise: Floats | None) -> Floats:
    """The variance given each row's Var(y); or, for no noise, the posterior variance over σ²."""
    x, (length, weight) = knots.x, knots.units
    if deriv > (3 if x.size > 2 else x.size - 1):
        return np.zeros(points.size)
    order = argsort(points)
    points = take_rows(points, order)
    outside = (points < x[0]) | (points > x[-1])
    if deriv == 3:  # constant between knots, and free of cancellation in the middle
        right = np.clip(np.searchsorted(x, points, "right"), 1, x.size - 1)
        points = x[right - 1] + (x[right] - x[right - 1]) / 2
    q = 1 / max(lam, SMALLEST_LAM) if x.size > 2 else 0.0
    if noise is None:
        # The process also wanders between knots, as the spline cannot: take off what would be left
        # if f were known at every knot.
        result = _posterior(knots, q, points, deriv)
        if q:
            result -= _posterior(knots, 1 / SMALLEST_LAM, points, deriv) * (q * SMALLEST_LAM)
        result /= weight
    else:
        w = knots.sample.w
        pooled = knots.sum_by_knot(noise * (w / weight) ** 2 if w.size else noise)
        before, after = _both_sides(knots, q, points, pooled)
        result = _sandwich(before, after, q, deriv)
    if deriv > 1:
        result[outside] = 0
    return put_rows(result / length**deriv / length**deriv, order)


def _both_sides(knots: Knots, q: float, points: Floats, noise: Floats) -> list[Floats]:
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

    return run(side, (1, -1), parallel=x.size + points.size > 1 << 16)


def _functional(left: Floats, right: Floats, q: float, deriv: int) -> tuple[Any, ...]:
    """The derivative is k₀f + k₁f′, plus a multiple of U or V. Return k, and J⁻¹k."""
    (A, B, C, D), (a, b, c, d) = left[:4], right[:4]
    det = D + d + A * c + a * C + 2 * B * b
    k0, k1 = (1, 0) if deriv == 0 else (0, 1) if deriv == 1 else (-q * B, q * C)
    if deriv == 3:
        k0, k1 = -q * A, q * B
    return k0, k1, ((C + c) * k0 + (B - b) * k1) / det, ((B - b) * k0 + (A + a) * k1) / det


def _sandwich(left: Floats, right: Floats, q: float, deriv: int) -> Floats:
    _, _, g0, g1 = _functional(left, right, q, deriv)
    total = np.zeros(g0.size)
    for side, on_u, on_v in (left, g0 + q * (deriv == 3), q * (deriv == 2) - g1), (right, g0, g1):
        uu, uv, vv = side[4:]
        total += on_u * on_u * uu + 2 * on_u * on_v * uv + on_v * on_v * vv
    return total


def _posterior(knots: Knots, q: float, points: Floats, deriv: int) -> Floats:
    """The process's posterior variance, less the infinite part that white noise gives f″ and f‴."""
    left, right = _both_sides(knots, q, points, np.zeros(knots.x.size))
    k0, k1, g0, g1 = _functional(left, right, q, deriv)
    return k0 * g0 + k1 * g1 - (q * q * left[2 if deriv == 2 else 0] if deriv > 1 else 0)
