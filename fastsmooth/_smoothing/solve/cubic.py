"""A natural cubic spline given by f, f′ and f″ at its knots."""

from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.ragged import Runs
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out2, loop
from fastsmooth._runtime.sorting import IN_ORDER, argsort
from fastsmooth._runtime.threads import run_ranges

_KNOTS_IN_CACHE = 64


class Cubic(NamedTuple):
    """Knots, and arrays with a row per knot and a column per curve, in the user's units.

    Where λ varies, f″ steps at the knots: in each gap it is `curvature` times `Knots.flexibility`.
    """

    x: Floats
    value: Floats
    slope: Floats
    curvature: Floats
    flexibility: Floats = np.empty(0)

    def evaluate(self, points: Floats, deriv: int) -> Floats:
        """The curves or a derivative. Among many knots, sorting the points beats searching."""
        m = self.value.shape[1]
        out = np.empty((points.size, m))
        order = argsort(points) if self.x.size > _KNOTS_IN_CACHE else IN_ORDER
        run_ranges(
            lambda start, stop: _evaluate(
                *self, IN_ORDER, IN_ORDER, deriv, points, order, start, stop, out
            ),
            points.size,
            max(1, (1 << 17) // m),
        )
        return out

    def evaluate_runs(self, firsts: Ints, points: Runs, deriv: int) -> Floats:
        """For curves that lie end to end in one column, from `firsts`: each at its own points."""
        x, out = points.x, np.empty((points.x.size, 1))
        _evaluate(*self, firsts, points.starts, deriv, x, IN_ORDER, 0, x.size, out)
        return out[:, 0]

    def pieces(self) -> Floats:
        """The coefficients that `to_ppoly` takes, with a last axis for the curves."""
        x = self.x
        c = np.zeros((4, x.size + 1, self.value.shape[1]))
        c[0, 1:-1] = np.diff(self.curvature, axis=0) / (6 * np.diff(x)[:, None])
        c[1, 1:-1], c[2, 1:], c[3, 1:] = self.curvature[:-1] / 2, self.slope, self.value
        if self.flexibility.size:
            c[:2] *= self.flexibility[:, None]
        c[2, 0], c[3, 0] = self.slope[0], self.value[0] - (x[0] - _ends(x)[0]) * self.slope[0]
        return c


def to_ppoly(knots: Floats, pieces: Floats) -> Any:
    """A SciPy ``PPoly``, with a straight piece added at each end."""
    from scipy.interpolate import PPoly

    low, high = _ends(knots)
    return PPoly.construct_fast(pieces, np.r_[low, knots, high], extrapolate=True)


def _ends(knots: Floats) -> tuple[float, float]:
    margin = (knots[-1] - knots[0]) or max(1.0, abs(knots[0]))
    return knots[0] - margin, knots[-1] + margin


@loop
def _evaluate(
    x: In,
    value: In2,
    slope: In2,
    curvature: In2,
    flexibility: In,
    firsts: IntsIn,
    starts: IntsIn,
    deriv: int,
    points: In,
    order: IntsIn,
    start: int,
    stop: int,
    out: Out2,
) -> None:
    first, last = 0, x.size - 1
    i = curve = 0
    increasing = x.size > _KNOTS_IN_CACHE and not starts.size  # on short curves, halving is quicker
    for k in range(start, stop):
        row = order[np.uint64(k)] if order.size else k
        point = points[np.uint64(row)]
        while starts.size and k == starts[np.uint64(curve)]:
            first, last, curve = firsts[curve], firsts[curve + 1] - 1, curve + 1
            i = first
        # Gallop from the last interval to a bracket, then halve it.
        size = x.size
        if increasing and k > start:
            size = 1
            while i + size <= last and x[np.uint64(i + size)] <= point:
                i, size = i + size, 2 * size
        else:
            i = first
        size = min(size, last - i)
        while size > 1:
            half = size >> 1
            i += half * (x[np.uint64(i + half)] <= point)
            size -= half
        inside = x[first] <= point <= x[last] and last > first
        i = min(i, max(last - 1, first))
        knot = last if point > x[last] else i
        t = point - x[knot]
        factor = flexibility[i + 1] if flexibility.size else 1.0
        for j in range(out.shape[1]):
            f2 = f3 = 0.0
            if inside:
                f2 = curvature[i, j] * factor
                f3 = (curvature[i + 1, j] - curvature[i, j]) * factor / (x[i + 1] - x[i])
            if deriv == 0:
                result = value[knot, j] + t * (slope[knot, j] + t * (f2 / 2 + t * f3 * (1 / 6)))
            elif deriv == 1:
                result = slope[knot, j] + t * (f2 + t * f3 / 2)
            else:
                result = f2 + t * f3 if deriv == 2 else f3 if deriv == 3 else 0.0
            out[row, j] = result
