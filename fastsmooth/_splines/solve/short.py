"""Cubic splines of short curves on their own knots: the loops, which walk the curves by offsets.

Rows are rotated straight into a band of B-splines, by Gentleman's form of Givens's rotations, with
a λ in each lane. That keeps its digits unless the knots crowd or the data barely determine the fit,
so the loops also measure both.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from fastsmooth._runtime.compile import (
    Floats,
    In,
    In2,
    IntsIn,
    Out,
    Out2,
    Out3,
    inline,
    loop,
    tuple_of,
)
from fastsmooth._runtime.lanes import WIDTH, Lanes, keep_small, lane, load, splat, store, where_less
from fastsmooth._splines.basis.mesh import gauss_rule

Rows = Annotated[tuple[Any, ...], tuple_of(In, In, In, IntsIn)]
"""x, y, weights and `starts`, as in `Ragged`."""

_NODES, _NODE_WEIGHTS = gauss_rule(4)
_STRAIGHT = 1e12
"""Times the total weight: the λ that keeps an interval of unit width straight."""
_STIFFEST = 1e5
"""Times the total weight: the λ that leaves a line on a bulk of unit width, to about 1e-8."""

_ROW = 5 * WIDTH  # of the band: a weight, three multipliers and a value


@inline
def _knot_vector(knots: In, low: float, high: float, t: Out) -> int:
    """Write the full vector of increasing knots that end in NaN, and return the dimension."""
    size = 4
    while size - 4 < knots.size and knots[size - 4] < high:
        t[size], size = knots[size - 4], size + 1
    for k in range(4):
        t[k], t[size + k] = low, high
    return size


@inline
def _bsplines(t: Floats, span: int, x: float) -> tuple[float, float, float, float]:
    i, one, two, three = np.uint64(span), np.uint64(1), np.uint64(2), np.uint64(3)
    l1, l2, l3 = x - t[i], x - t[i - one], x - t[i - two]
    r1, r2, r3 = t[i + one] - x, t[i + two] - x, t[i + three] - x
    a = 1 / (t[i + one] - t[i])
    a, b = r1 * a / (t[i + one] - t[i - one]), l1 * a / (t[i + two] - t[i])
    a, b, c = r1 * a, l2 * a + r2 * b, l1 * b
    a, b, c = (
        a / (t[i + one] - t[i - two]),
        b / (t[i + two] - t[i - one]),
        c / (t[i + three] - t[i]),
    )
    return r1 * a, l3 * a + r2 * b, l2 * b + r3 * c, l1 * c


@inline
def _bend(t: Floats, i: int, sign: float) -> tuple[float, float, float, float]:
    """The B-splines' f″ at an interval's right end, plus or minus that at its left end."""
    left, right, across = 6 / (t[i + 1] - t[i - 1]), 6 / (t[i + 2] - t[i]), t[i + 2] - t[i - 1]
    a, b = sign * left / (t[i + 1] - t[i - 2]), sign * left / across
    c, d = right / across, right / (t[i + 3] - t[i])
    return a, c - a - b, b - c - d, d


@inline
def _rotate(band: Out, first: int, weight: Lanes, row: Any, target: float) -> Lanes:
    """Fold in a row that starts at some column, and return the weighted square that is left."""
    r0, r1, r2, r3, y = splat(row[0]), splat(row[1]), splat(row[2]), splat(row[3]), splat(target)
    for at in range(first * _ROW, (first + 4) * _ROW, _ROW):
        old, u1, u2 = load(band, at), load(band, at + WIDTH), load(band, at + 2 * WIDTH)
        u3, z = load(band, at + 3 * WIDTH), load(band, at + 4 * WIDTH)
        new = old + weight * r0 * r0
        inverse = where_less(0.0, new, 1.0 / new, 0.0)
        kept, taken = where_less(0.0, new, old * inverse, 1.0), weight * r0 * inverse
        store(band, at, new)
        store(band, at + WIDTH, kept * u1 + taken * r1)
        store(band, at + 2 * WIDTH, kept * u2 + taken * r2)
        store(band, at + 3 * WIDTH, kept * u3 + taken * r3)
        store(band, at + 4 * WIDTH, kept * z + taken * y)
        y, weight = y - r0 * z, weight * kept
        r0, r1, r2, r3 = r1 - r0 * u1, r2 - r0 * u2, r3 - r0 * u3, splat(0.0)
    return weight * y * y


@inline
def _invert(band: Out, size: int) -> Lanes:
    """Turn each row into that of the covariance, and a coefficient. Return the largest variance."""
    s11 = s12 = s13 = s22 = s23 = s33 = c1 = c2 = c3 = largest = splat(0.0)
    for at in range((size - 1) * _ROW, -1, -_ROW):
        u1, u2, u3 = load(band, at + WIDTH), load(band, at + 2 * WIDTH), load(band, at + 3 * WIDTH)
        s01 = 0.0 - u1 * s11 - u2 * s12 - u3 * s13
        s02 = 0.0 - u1 * s12 - u2 * s22 - u3 * s23
        s03 = 0.0 - u1 * s13 - u2 * s23 - u3 * s33
        own = 1.0 / load(band, at)
        s00 = own - u1 * s01 - u2 * s02 - u3 * s03
        c0 = load(band, at + 4 * WIDTH) - u1 * c1 - u2 * c2 - u3 * c3
        store(band, at, s00)
        store(band, at + WIDTH, s01)
        store(band, at + 2 * WIDTH, s02)
        store(band, at + 3 * WIDTH, s03)
        store(band, at + 4 * WIDTH, c0)
        s11, s12, s13, s22, s23, s33, c1, c2, c3 = s00, s01, s02, s11, s12, s22, c0, c1, c2
        largest = where_less(largest, own, own, where_less(largest, s00, s00, largest))
    return largest


@inline
def _value_and_variance(band: Out, first: int, row: Any) -> tuple[Lanes, Lanes]:
    value = variance = splat(0.0)
    for j in range(4):
        at = (first + j) * _ROW
        value += row[j] * load(band, at + 4 * WIDTH)
        for k in range(j, 4):
            variance += (1.0 + (k > j)) * row[j] * row[k] * load(band, at + (k - j) * WIDTH)
    return value, variance


@inline
def _is_between_corners(t: Floats, span: int) -> bool:
    return t[span - 2] == t[span] < t[span + 1] == t[span + 3]


@inline
def _largest_lam(t: Floats, size: int, mass: float) -> float:
    """Where corners keep a curve from being one `_Line`, the λ that stands for all larger ones."""
    bulk, has_corner = 0.0, False
    for span in range(3, size):
        bulk += 0.0 if _is_between_corners(t, span) else t[span + 1] - t[span]
        has_corner |= t[span] == t[span + 1]
    return _STIFFEST * mass * bulk * bulk * bulk if has_corner else np.inf


class _Line(NamedTuple):
    """The fit at an infinite λ. Its x is from the lower bound, and has Σw(x − mean)² = `spread`."""

    mass: float
    mean_x: float
    mean_y: float
    spread: float
    slope: float


@inline
def _tabulate(rows: Rows, curve: int, t: Floats, size: int, bsplines: Out2) -> _Line:
    """Write the B-splines at a curve's rows, and fit its line on the way."""
    x, y, w, starts = rows
    span = 3
    mass = mean_x = mean_y = spread = product = 0.0
    for i in range(starts[curve], starts[curve + 1]):
        while span < size - 1 and t[span + 1] <= x[i]:
            span += 1
        bsplines[0, i], bsplines[1, i], bsplines[2, i], bsplines[3, i] = _bsplines(t, span, x[i])
        dx, dy, share = x[i] - t[0] - mean_x, y[i] - mean_y, w[i] / (mass + w[i])
        spread, product = spread + mass * share * dx * dx, product + mass * share * dx * dy
        mass, mean_x, mean_y = mass + w[i], mean_x + share * dx, mean_y + share * dy
    return _Line(mass, mean_x, mean_y, spread, product / spread)


@loop
def fit_each(
    rows: Rows, knots: In2, lams: In2, most_looseness: float, sums: Out3, at_rows: Out2, coef: Out2
) -> None:
    """Fit on each row of `knots` at its row of `lams`, which holds whole vectors.

    The curves take the rows in turn, and a row or a vector that starts with NaN is skipped. `sums`
    is by field of `ShortFits`, row and λ. Unless they are empty, `at_rows` gets the fitted values
    and leverages, and `coef` the coefficients, of lane 0.
    """
    keep_small()
    x, y, w, starts = rows
    t, band = np.empty(knots.shape[1] + 8), np.empty((knots.shape[1] + 4) * _ROW)
    bsplines = np.empty((4, x.size))
    for trial in range(len(knots)):
        if np.isnan(lams[trial, 0]):
            continue
        curve = trial % (starts.size - 1)
        first, stop = starts[curve], starts[curve + 1]
        size = _knot_vector(knots[trial], x[first], x[stop - 1], t)
        mass, mean_x, mean_y, spread, slope = _tabulate(rows, curve, t, size, bsplines)
        most = _largest_lam(t, size, mass)
        for job in range(trial * lams.shape[1], (trial + 1) * lams.shape[1], WIDTH):
            given = load(lams, job)
            if np.isnan(lane(given, 0)):
                continue
            given = where_less(given, most, given, most)
            lam, i = where_less(given, np.inf, given, 0.0), first
            for at in range(0, size * _ROW, WIDTH):
                store(band, at, splat(0.0))
            for span in range(3, size):
                width, is_empty = t[span + 1] - t[span], True
                while i < stop and (span == size - 1 or x[i] < t[span + 1]):
                    own = bsplines[0, i], bsplines[1, i], bsplines[2, i], bsplines[3, i]
                    _rotate(band, span - 3, splat(w[i]), own, y[i])
                    is_empty &= not t[span] < x[i] < t[span + 1]
                    i += 1
                # An empty interval between corners is straight, which no row can object to.
                is_straight = is_empty and _is_between_corners(t, span)
                weight = splat(_STRAIGHT * mass * width**3) if is_straight else lam
                # ∫f″² is the width times the square of its mean, and a twelfth of that of its rise.
                for k in range(2 if is_straight or lane(given, 0) * width > 0 else 0):
                    bend = _bend(t, span, 1.0 - 2 * k)
                    _rotate(band, span - 3, weight * (width / (4 + 8 * k)), bend, 0.0)
            largest = where_less(given, np.inf, _invert(band, size), 0.0)

            df = rss = splat(0.0)
            looseness, i = 0.0, first
            for span in range(3, size):
                inner = as_they_are = evenly = 0.0
                while i < stop and (span == size - 1 or x[i] < t[span + 1]):
                    own = bsplines[0, i], bsplines[1, i], bsplines[2, i], bsplines[3, i]
                    value, variance = _value_and_variance(band, span - 3, own)
                    dx = x[i] - t[0] - mean_x
                    value = where_less(given, np.inf, value, mean_y + slope * dx)
                    of_line = 1 / mass + dx * dx / spread
                    leverage = w[i] * where_less(given, np.inf, variance, of_line)
                    df, rss = df + leverage, rss + w[i] * (y[i] - value) * (y[i] - value)
                    if at_rows.size:
                        at_rows[0, i], at_rows[1, i] = lane(value, 0), lane(leverage, 0)
                    if t[0] < x[i] < t[size]:  # in a `Mesh`, a bound belongs to its tail
                        inner, as_they_are = inner + w[i], as_they_are + lane(leverage, 0)
                    i += 1
                for k in range(4 if most_looseness and inner else 0):
                    own = _bsplines(t, span, t[span] + _NODES[k] * (t[span + 1] - t[span]))
                    _, variance = _value_and_variance(band, span - 3, own)
                    evenly += _NODE_WEIGHTS[k] * lane(variance, 0)
                looseness += min(max(inner * evenly - as_they_are, 0.0), most_looseness)
            for field, value in enumerate((df, rss, largest, splat(looseness))):
                store(sums, field * lams.size + job, value)
            for j in range(size if coef.size else 0):
                place = ((t[j + 1] - t[0]) + (t[j + 2] - t[0]) + (t[j + 3] - t[0])) / 3 - mean_x
                is_line = lane(given, 0) == np.inf
                coef[curve, j] = mean_y + slope * place if is_line else band[j * _ROW + 4 * WIDTH]


@loop
def survey(rows: Rows, knots: In2, found: Out2) -> None:
    """Fill the fields of `ShortCells` for each curve, with the onset in the units of x."""
    keep_small()
    x, y, w, starts = rows
    t, band = np.empty(knots.shape[1] + 8), np.empty(4 * _ROW)
    for curve in range(len(knots)):
        i, stop = starts[curve], starts[curve + 1]
        size, span = _knot_vector(knots[curve], x[i], x[stop - 1], t), 3
        rank, scatter, onset = 0, 0.0, np.inf
        while i < stop:
            while span < size - 1 and t[span + 1] <= x[i]:
                span += 1
            is_inner, first, width = t[0] < x[i] < t[size], i, t[span + 1] - t[span]
            levels, mass, tied, mean, within = 0, 0.0, 0.0, 0.0, 0.0
            while i < stop and (x[i] < t[span + 1] if is_inner else x[i] == x[first]):
                if i == first or x[i] > x[i - 1]:
                    levels, tied, mean = levels + 1, 0.0, y[i]
                step, share = y[i] - mean, w[i] / (tied + w[i])
                within, mean = within + tied * share * step * step, mean + share * step
                tied, mass, i = tied + w[i], mass + w[i], i + 1
            if levels > 4:
                for at in range(0, band.size, WIDTH):
                    store(band, at, splat(0.0))
                within = 0.0
                for j in range(first, i):
                    u = (x[j] - t[span]) / width
                    powers = 1.0, u, u * u, u * u * u
                    within += lane(_rotate(band, 0, splat(w[j]), powers, y[j]), 0)
            rank, scatter, penalty = rank + min(levels, 4), scatter + within, 0.0
            for k in range(2):
                for bend in _bend(t, span, 1.0 - 2 * k):
                    penalty += bend * bend * width / (4 + 8 * k)
            onset = min(onset, mass / penalty) if is_inner else onset
        found[0, curve], found[1, curve], found[2, curve] = rank, scatter, onset


@loop
def evaluate_each(
    bounds: In2, knots: In2, coef: In2, straight: bool, x: In, starts: IntsIn, values: Out
) -> None:
    """Each curve at its increasing points. Beyond its bounds it is `straight`, or a cubic."""
    keep_small()
    t = np.empty(knots.shape[1] + 8)
    for curve in range(len(knots)):
        low, high, own = bounds[0, curve], bounds[1, curve], coef[curve]
        size, span = _knot_vector(knots[curve], low, high, t), 3
        for i in range(starts[curve], starts[curve + 1]):
            while span < size - 1 and t[span + 1] <= x[i]:
                span += 1
            a, b, c, d = _bsplines(t, span, x[i])
            values[i] = a * own[span - 3] + b * own[span - 2] + c * own[span - 1] + d * own[span]
            if straight and not low <= x[i] <= high:
                end, near, knot = (0, 1, t[4]) if x[i] < low else (size - 1, size - 2, t[size - 1])
                bound = low if x[i] < low else high
                values[i] = own[end] + 3 * (own[near] - own[end]) * (x[i] - bound) / (knot - bound)
