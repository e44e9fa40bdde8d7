"""The variance of the spline at any point, from what the two filters know there."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from fastsmooth._runtime.compile import Floats, In, In2, Out, inline, loop
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth._runtime.threads import run
from fastsmooth._smoothing.reduce.knots import Knots
from fastsmooth._smoothing.solve.filters import carry_spread, observe_spread, spread
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM

_KNOTS_PER_CHECKPOINT = 64


class _Target(NamedTuple):
    """A derivative; for the first two, as multiples of f and f′ where the filters stand."""

    deriv: int
    of_value: Floats | float
    of_slope: Floats | float


class _Known(NamedTuple):
    """What `spread` finds on one side of each point: its information, and the noise in (u, v)."""

    a: Floats
    b: Floats
    c: Floats
    d: Floats
    uu: Floats
    uv: Floats
    vv: Floats


def variance(knots: Knots, lam: float, points: Floats, deriv: int, noise: Floats | None) -> Floats:
    """The variance given each row's Var(y); or, for no noise, the posterior variance over σ²."""
    x, (length, weight) = knots.x, knots.units
    if deriv > (3 if x.size > 2 else x.size - 1):
        return np.zeros(points.size)
    order = argsort(points)
    points = take_rows(points, order)
    inside = np.clip(points, x[0], x[-1])
    beyond = (points - inside) / length
    points = inside
    if deriv == 3:  # constant between knots, and free of cancellation in the middle
        right = np.clip(np.searchsorted(x, points, "right"), 1, x.size - 1)
        points = x[right - 1] + (x[right] - x[right - 1]) / 2
    q = 1 / max(lam, SMALLEST_LAM) if x.size > 2 else 0.0
    # f is read at the nearest point within the data, and carried on along its slope.
    # Dividing by `far` keeps the squares in range.
    far: Floats | float = 1.0
    if deriv:
        target = _Target(deriv, of_value=0, of_slope=1)
    elif x.size == 1:
        target = _Target(0, of_value=1, of_slope=0)
    else:
        far = 1 + np.abs(beyond)
        target = _Target(0, of_value=1 / far, of_slope=beyond / far)
    flexibility: Floats | float = 1.0
    if knots.flexibility.size:
        flexibility = knots.flexibility[np.searchsorted(x[:-1], points, "right")]
    own_q = q * flexibility
    if noise is None:
        sides = _both_sides(knots, q, points, knots.weights)
        result = _posterior(*sides, own_q, target)
        if q:
            # The process also wanders between knots, as the spline cannot: take off what would be
            # left if f were known at every knot. Where that is nearly all, the fit interpolates,
            # and so has no bias to add to its frequentist variance.
            known = _both_sides(knots, 1 / SMALLEST_LAM, points, np.zeros(x.size))
            wandering = _posterior(*known, flexibility / SMALLEST_LAM, target) * (q * SMALLEST_LAM)
            result -= wandering
            lost = result < 1e-8 * np.abs(wandering)
            result = np.where(lost, _sandwich(*sides, own_q, target), result)
        result /= weight
    else:
        result = _sandwich(*_both_sides(knots, q, points, _by_knot(knots, noise)), own_q, target)
    if deriv > 1:
        result[beyond != 0] = 0
    return put_rows(result * far * far / length**deriv / length**deriv, order)


class Checkpoints:
    """The filters' states at every so many knots, so that a few points need no pass over all."""

    def __init__(self, knots: Knots, lam: float, noise: Floats) -> None:
        self._knots, self._lam, self._noise = knots, lam, noise

    @cached_property
    def _saved(self) -> tuple[Any, ...]:
        """The first arguments of `_resume_both`."""
        knots, q = self._knots, 1 / max(self._lam, SMALLEST_LAM)
        x = (knots.x - knots.x[0]) / knots.units.length
        fields = x, knots.weights, _by_knot(knots, self._noise), _q_of_gaps(knots, q)

        def side(step: int) -> Floats:
            along, w, noise, qs = (np.ascontiguousarray(v[::step]) for v in (step * x, *fields[1:]))
            at = along[::_KNOTS_PER_CHECKPOINT].copy()
            out = np.empty((len(_Known._fields), at.size))
            spread(along, w, noise, qs, 0.0, at, out)
            return out

        return *fields, *run(side, (1, -1), parallel=x.size > 1 << 16)

    def variance(self, points: Floats, deriv: int) -> Floats:
        """As the function `variance`, which is quicker for many points or few knots."""
        x, length = self._knots.x, self._knots.units.length
        if deriv > 1 or points.size * _KNOTS_PER_CHECKPOINT > x.size:
            return variance(self._knots, self._lam, points, deriv, self._noise)
        out = np.empty(points.size)
        _resume_both(*self._saved, (points - x[0]) / length, deriv, out)  # type: ignore[call-arg]
        return out / length / length if deriv else out


@loop
def _resume_both(
    x: In, w: In, noise: In, qs: In, left: In2, right: In2, points: In, deriv: int, out: Out
) -> None:
    for k in range(points.size):
        inside = min(max(points[k], x[0]), x[-1])
        far = 1.0 if deriv else 1 + abs(points[k] - inside)
        of_slope = 1.0 if deriv else (points[k] - inside) / far
        target = _Target(deriv, 0.0 if deriv else 1 / far, of_slope)
        below = min(np.searchsorted(x, inside, side="right"), x.size - 1)
        before = _resume(x, w, noise, qs, left, below, inside)
        after = _resume(x[::-1], w[::-1], noise[::-1], qs[::-1], right, x.size - below, inside)
        # Only higher derivatives need q here.
        out[k] = _sandwich(before, after, 0.0, target) * far * far


@inline
def _resume(x: Any, w: Any, noise: Any, qs: Any, saved: In2, count: Any, point: float) -> Any:
    """What the first `count` knots tell of a point, from the last checkpoint among them."""
    last = (count - 1) // _KNOTS_PER_CHECKPOINT
    state = saved[:, last]
    known = state[0], state[1], state[2], state[3], state[4], state[5], state[6]
    for i in range(last * _KNOTS_PER_CHECKPOINT + 1, count):
        known = carry_spread(known, abs(x[i] - x[i - 1]), qs[min(i, qs.size - 1)])
        known = observe_spread(known, w[i], noise[i])
    q = qs[min(count, qs.size - 1)]
    return _Known(*carry_spread(known, abs(point - x[count - 1]), q))  # type: ignore[arg-type]


def _q_of_gaps(knots: Knots, q: float) -> Floats:
    return q * knots.flexibility if knots.flexibility.size else np.array([q])


def _by_knot(knots: Knots, noise: Floats) -> Floats:
    """The variance of each knot's w·y, in the solvers' units."""
    w = knots.sample.w
    return knots.sum_by_knot(noise * (w / knots.units.weight) ** 2 if w.size else noise)


def _both_sides(knots: Knots, q: float, points: Floats, noise: Floats) -> tuple[_Known, _Known]:
    """`spread` from the left and from the right. A point on a knot counts as just right of it."""
    w, slope_prior = knots.weights, float(knots.x.size == 1)
    x, points = ((v - knots.x[0]) / knots.units.length for v in (knots.x, points))
    points[points == x[-1]] = np.nextafter(x[-1], -1)
    qs = _q_of_gaps(knots, q)

    def side(step: int) -> _Known:
        out = np.empty((len(_Known._fields), points.size))
        at = points if step > 0 else np.nextafter(-points[::-1], -np.inf)
        arrays = (np.ascontiguousarray(v[::step]) for v in (step * x, w, noise, qs))
        spread(*arrays, slope_prior, at, out)  # type: ignore[call-arg, arg-type]
        return _Known(*out[:, ::step])

    left, right = run(side, (1, -1), parallel=x.size + points.size > 1 << 16)
    return left, right


@register_jitable
def _functional(left: _Known, right: _Known, q: Any, target: _Target) -> tuple[Any, ...]:
    """The derivative is k₀f + k₁f′, plus a multiple of U or V. Return k, and J⁻¹k."""
    A, B, C, D = left.a, left.b, left.c, left.d
    a, b, c, d = right.a, right.b, right.c, right.d
    det = D + d + A * c + a * C + 2 * B * b
    k0, k1 = target.of_value, target.of_slope
    if target.deriv > 1:
        k0, k1 = (-q * B, q * C) if target.deriv == 2 else (-q * A, q * B)
    return k0, k1, ((C + c) * k0 + (B - b) * k1) / det, ((B - b) * k0 + (A + a) * k1) / det


@register_jitable
def _sandwich(left: _Known, right: _Known, q: Any, target: _Target) -> Floats:
    """The frequentist variance: that of the estimate, as a combination of both sides' (u, v)."""
    _, _, g0, g1 = _functional(left, right, q, target)

    def noise(side: _Known, on_u: Floats, on_v: Floats) -> Floats:
        return on_u * on_u * side.uu + 2 * on_u * on_v * side.uv + on_v * on_v * side.vv

    # f‴ also holds a multiple of the left side's u, and f″ one of its v.
    extra_u = q if target.deriv == 3 else 0.0
    extra_v = q if target.deriv == 2 else 0.0
    return noise(left, g0 + extra_u, extra_v - g1) + noise(right, g0, g1)


def _posterior(left: _Known, right: _Known, q: Any, target: _Target) -> Floats:
    """The process's posterior variance, less the infinite part that white noise gives f″ and f‴."""
    k0, k1, g0, g1 = _functional(left, right, q, target)
    result = k0 * g0 + k1 * g1
    if target.deriv > 1:
        result -= q * q * (left.c if target.deriv == 2 else left.a)
    return result
