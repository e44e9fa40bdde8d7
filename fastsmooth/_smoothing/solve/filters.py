"""The two-filter recursion: the loops.

The spline is the posterior mean of an integrated Wiener process with a flat start (Wahba, 1978).
What the points on one side say about (f, f′) is an information matrix [[a, −b], [−b, c]]/e and a
vector (u, −v)/e. Carrying d = (ac − b²)/e, p = (cu − bv)/e and s = (bu − av)/e too leaves no
subtraction in the matrix part, and makes each step linear in the state (e, a, b, c, d, u, v, p, s).
Each lane holds its own q = 1/λ, and its own curve if there are several.
"""

from typing import Annotated, Any

import numpy as np

from fastsmooth._runtime.compile import (
    In,
    In2,
    In3,
    IntsIn,
    Out,
    Out2,
    Out3,
    inline,
    loop,
    tuple_of,
)
from fastsmooth._runtime.lanes import (
    Lanes,
    any_above,
    exponent,
    inverse_power_of_two,
    lane,
    makers,
    store,
    where_less,
)
from fastsmooth._smoothing.reduce.knots import LANES

splat, load = makers(LANES)

STATE = 9 * LANES
BLOCK = 1024
"""Knots between checkpoints. A block's states are recomputed in cache rather than all stored."""
_LARGE = 2.0**128  # e only grows; a state is scaled back once it passes this

Spread = tuple[float, float, float, float, float, float, float]
State = tuple[Any, ...]
Points = Annotated[tuple[Any, ...], tuple_of(In, In, In2, float, In)]
"""Sorted x, weights (empty for all 1), y with one column or a multiple of `LANES`, 1/length, and
`Knots.flexibility`."""
Ties = Annotated[tuple[Any, ...], tuple_of(IntsIn, In, In, In2)]
"""`starts`, `row_w`, `others_w` and `deviation`, as in `Knots` and `Panel`."""
Stretch = Annotated[tuple[Any, ...], tuple_of(int, int, int, float, float)]
"""First knot, number of knots, step (±1), and the x at which the states on either side stand."""
Curves = Annotated[tuple[Any, ...], tuple_of(IntsIn, In)]
"""For curves on their own knots, which lie end to end: where each begins, and its 1/length."""
ONE_STRETCH = np.empty(0, np.int64), np.empty(0)
"""`Curves` where all jobs have the same knots."""
Fields = Annotated[tuple[Any, ...], tuple_of(Out2, Out2, Out2, Out2)]
"""Arrays shaped as y for `solution.FIELDS`; empty where one is not wanted."""


@inline
def _cross(state: State, h: float, q: Any) -> State:
    """Carry a state across a gap, by way of its middle, where f and f′ wander independently."""
    e, a, b, c, d, u, v, p, s = state
    g, t = 0.5 * h, q * h
    m = t * (h * h * (1 / 12))
    mid_b, mid_v, mid_p = b + g * a, v + g * u, p + g * s
    mid_c = c + g * (b + mid_b)
    a, u = a + t * d, u + t * mid_p
    b = mid_b + g * a
    e, c = e + m * a + t * mid_c, mid_c + m * d + g * (mid_b + b)
    return e, a, b, c, d, u, mid_v - m * s + g * u, mid_p + g * s, s


@inline
def _q_of_gap(q: Any, flexibility: In, knot: int, step: int) -> Any:
    """The q of the gap by which a filter reaches a knot."""
    return q * flexibility[np.uint64(knot + (step < 0))] if flexibility.size else q


@inline
def _scaled(state: State) -> State:
    """The same state with e from 1 to 2. A power of two changes no digit."""
    e, a, b, c, d, u, v, p, s = state
    r = inverse_power_of_two(e)
    return e * r, a * r, b * r, c * r, d * r, u * r, v * r, p * r, s * r


@inline
def _in_range(state: State) -> State:
    return _scaled(state) if any_above(state[0], _LARGE) else state


@inline
def _observe(state: State, w: float, y: Any) -> State:
    e, a, b, c, d, u, v, p, s = state
    wy = w * y
    return e, a + w * e, b, c, d + w * c, u + wy * e, v, p + wy * c, s + wy * b - w * v


@inline
def _load_state(array: Any, at: int) -> State:
    return (
        load(array, at),
        load(array, at + LANES),
        load(array, at + 2 * LANES),
        load(array, at + 3 * LANES),
        load(array, at + 4 * LANES),
        load(array, at + 5 * LANES),
        load(array, at + 6 * LANES),
        load(array, at + 7 * LANES),
        load(array, at + 8 * LANES),
    )


@inline
def _store_state(array: Any, at: int, state: State) -> None:
    for k in range(9):
        store(array, at + k * LANES, state[k])


@inline
def _get(array: Any, row: int, column: int) -> Lanes:
    width = array.shape[1]
    return splat(array[np.uint64(row), 0]) if width == 1 else load(array, row * width + column)


@inline
def _put(array: Any, row: int, column: int, values: Lanes) -> None:
    if array.shape[1] == 1:
        array[np.uint64(row), 0] = lane(values, 0)
    else:
        store(array, row * array.shape[1] + column, values)


@loop
def advance(points: Points, stretch: Stretch, qs: In2, checkpoints: Out3, likelihood: Out3) -> None:
    """Filter along a stretch, for each job: a row of `qs`, on the next `LANES` columns in turn.

    A job starts from its first checkpoint and writes one after each block. Unless `likelihood` is
    empty, it gets the sum of squared innovations and log₂ of what the state was divided by.
    """
    x, w, y, scale, flexibility = points
    first, count, step, before, _ = stretch
    for job in range(len(qs)):
        q, column = load(qs, job * LANES), job * LANES % y.shape[1]
        at = job * checkpoints.shape[1] * STATE
        state = _load_state(checkpoints, at)
        previous = before
        squares = halvings = splat(0.0)
        for k in range(count):
            i = first + k * step
            here = x[np.uint64(i)]
            weight, observed = w[np.uint64(i)] if w.size else 1.0, _get(y, i, column)
            state = _cross(state, abs(here - previous) * scale, _q_of_gap(q, flexibility, i, step))
            previous = here
            block_ends = (k + 1) % BLOCK == 0 or k + 1 == count
            if any_above(state[0], _LARGE) or block_ends:
                halvings += exponent(state[0])
                state = _scaled(state)
            if likelihood.size:
                c, d, p = state[3], state[4], state[7]
                miss = observed - p / d
                squares += where_less(0.0, d, weight * miss * miss * d / (d + weight * c), 0.0)
            state = _observe(state, weight, observed)
            if block_ends:
                at += STATE
                _store_state(checkpoints, at, state)
        if likelihood.size:
            store(likelihood, 2 * job * LANES, squares)
            store(likelihood, (2 * job + 1) * LANES, halvings)


@loop
def finish(
    points: Points,
    ties: Ties,
    stretch: Stretch,
    curves: Curves,
    qs: In2,
    checkpoints: In3,
    opposite: In2,
    fields: Fields,
    sums: Out3,
) -> None:
    """Filter back along a stretch from the `opposite` states, joining the two sides at each knot.

    Each job gets the fields of `Totals` over the knots; the rows within ties count in `loo` alone.

    With `curves`, each has its equal share of the jobs, and all its knots, at most a `BLOCK`, as
    their stretch. Both sides start from state 0, or from state 1 for a single knot.
    """
    x, w, y, scale, flexibility = points
    starts, row_w, others_w, deviation = ties
    first, count, step, before, after = stretch
    firsts, scales = curves
    jobs_a_curve = len(qs) // max(scales.size, 1)
    value, slope, curvature, variance = fields
    sums_only = value.size + slope.size + variance.size == 0
    stored = np.empty((BLOCK + 1) * STATE)
    aligned: Any = -np.int64(stored.ctypes.data // 8) % LANES
    for job in range(len(qs)):
        q, column = load(qs, job * LANES), job * LANES % y.shape[1]
        sides = job
        if firsts.size:
            if np.isnan(qs[job, 0]):
                continue
            curve = job // jobs_a_curve
            first, count, scale = firsts[curve], firsts[curve + 1] - firsts[curve], scales[curve]
            before, after, sides = x[first], x[first + count - 1], int(count == 1)
        far, far_x = _load_state(opposite, sides * STATE), after
        total_loo = total_rss = total_df = total_slack = splat(0.0)
        for block in range((count - 1) // BLOCK, -1, -1):
            start, size = first + block * BLOCK * step, min(BLOCK, count - block * BLOCK)
            near = _load_state(checkpoints, (sides * checkpoints.shape[1] + block) * STATE)
            near_x = x[start - step] if block else before
            for k in range(size):
                i = start + k * step
                here = x[np.uint64(i)]
                own_q = _q_of_gap(q, flexibility, i, step)
                near, near_x = _in_range(_cross(near, abs(here - near_x) * scale, own_q)), here
                _store_state(stored, aligned + k * STATE, near)
                near = _observe(near, w[np.uint64(i)] if w.size else 1.0, _get(y, i, column))

            loo = rss = df = slack = splat(0.0)
            for k in range(size - 1, -1, -1):
                i = start + k * step
                here = x[np.uint64(i)]
                weight, observed = w[np.uint64(i)] if w.size else 1.0, _get(y, i, column)
                own_q = _q_of_gap(q, flexibility, i, -step)
                far, far_x = _in_range(_cross(far, abs(here - far_x) * scale, own_q)), here
                E, A, B, C, D, U, V, P, _ = _load_state(stored, aligned + k * STATE)
                e, a, b, c, d, u, v, p, _ = far
                far = _observe(far, weight, observed)

                det = D * e + d * E + A * c + a * C + 2 * B * b
                cc = C * e + c * E
                miss = observed * det - (P * e + p * E + C * u + c * U + B * v + b * V)
                inverse = 1 / (det + weight * cc)
                residual = miss * inverse
                rss += weight * residual * residual
                df += weight * cc * inverse
                slack += det * inverse
                if starts.size:
                    for j in range(starts[i], starts[i + 1]):
                        row_slack = (det + others_w[j] * cc) * inverse
                        error = (residual + _get(deviation, j, column)) / row_slack
                        loo += (row_w[j] if row_w.size else 1.0) * error * error
                else:
                    error = miss / det
                    loo += weight * error * error

                if sums_only:
                    continue
                f = observed - residual
                if value.size:
                    _put(value, i, column, f)
                if variance.size:
                    _put(variance, i, column, cc * inverse)
                if slope.size:
                    rise = ((B * e - b * E) * f - V * e + v * E) / cc
                    _put(slope, i, column, rise * step)
                    # Either side gives f″; the one that knows less of f′ cancels less.
                    bends = (V + C * rise - B * f) / E, (v - c * rise - b * f) / e
                    _put(curvature, i, column, q * where_less(C * e, c * E, bends[0], bends[1]))
            total_loo, total_rss = total_loo + loo, total_rss + rss
            total_df, total_slack = total_df + df, total_slack + slack
        store(sums, 4 * job * LANES, total_loo)
        store(sums, (4 * job + 1) * LANES, total_rss)
        store(sums, (4 * job + 2) * LANES, total_df)
        store(sums, (4 * job + 3) * LANES, total_slack)


@inline
def carry_spread(known: Spread, h: float, q: float) -> Spread:
    """Carry a, b, c, d and the covariance of (u, v) across a gap. Here e = 1."""
    a, b, c, d, uu, uv, vv = known
    # The step is linear in (u, v): its matrix is what it makes of (1, 0) and (0, 1).
    one = _cross((1.0, a, b, c, d, 1.0, 0.0, c, b), h, q)
    two = _cross((1.0, a, b, c, d, 0.0, 1.0, -b, -a), h, q)
    r = 1 / one[0]
    u1, v1, u2, v2 = one[5] * r, one[6] * r, two[5] * r, two[6] * r
    uu, uv, vv = (
        u1 * u1 * uu + 2 * u1 * u2 * uv + u2 * u2 * vv,
        u1 * v1 * uu + (u1 * v2 + u2 * v1) * uv + u2 * v2 * vv,
        v1 * v1 * uu + 2 * v1 * v2 * uv + v2 * v2 * vv,
    )
    return one[1] * r, one[2] * r, one[3] * r, one[4] * r, uu, uv, vv


@inline
def observe_spread(known: Spread, w: float, noise: float) -> Spread:
    """Take in a knot, whose w·y has the variance `noise`."""
    a, b, c, d, uu, uv, vv = known
    return a + w, b, c, d + w * c, uu + noise, uv, vv


@loop
def spread(x: In, w: In, noise: In, qs: In, slope_prior: float, targets: In, out: Out2) -> None:
    """Write a, b, c, d and the covariance of (u, v) at each target, from the knots up to it.

    Both x and the targets increase, and `noise` is the variance of each knot's w·y. `qs` holds
    one q, or one for the gap before each knot and one for beyond the last.
    """
    known = (0.0, 0.0, slope_prior, 0.0, 0.0, 0.0, 0.0)
    previous = min(x[0], targets[0])
    i = k = 0
    while k < targets.size:
        is_knot = i < x.size and x[i] <= targets[k]
        here = x[i] if is_knot else targets[k]
        known, previous = carry_spread(known, here - previous, qs[min(i, qs.size - 1)]), here
        if is_knot:
            known = observe_spread(known, w[i], noise[i])
            i += 1
        else:
            for field in range(len(known)):
                out[field, k] = known[field]
            k += 1


@inline
def _halfway(state: State, h: float, q: float) -> State:
    """Carry a state of numbers to the middle of a gap, and make e = 1."""
    e, a, b, c, d, u, v, p, s = _cross(state, h / 2, q)
    r = 1 / e
    return 1.0, a * r, b * r, c * r, d * r, u * r, v * r, p * r, s * r


@loop
def gap_penalties(gaps: In, w: In, y: In, qs: In, df: Out, penalty: Out) -> None:
    """Write each gap's λ∫f″², and its share of df − 2: the mean of that penalty if σ² is 1.

    In the middle of a gap, (f‴, f″) is q·(−r₁, r₂). Here r = N·(the right side's estimate of f and
    f′, less the left side's), and N, the inverse of that difference's variance, is also r's own.
    """
    flat = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    from_left, state = np.empty((gaps.size, 9)), flat
    for i in range(gaps.size):
        state = _halfway(_observe(state, w[i], y[i]), gaps[i], qs[i])
        for k in range(9):
            from_left[i, k] = state[k]
        state = _cross(state, gaps[i] / 2, qs[i])
    state = flat
    for i in range(gaps.size - 1, -1, -1):
        h, q = gaps[i], qs[i]
        state = _halfway(_observe(state, w[i + 1], y[i + 1]), h, q)
        _, A, B, C, D, U, V, P, S = from_left[i]
        _, a, b, c, d, u, v, p, s = state
        inverse = 1 / (D + d + A * c + a * C + 2 * B * b)
        r1 = (A * p + B * s + D * u - d * U - a * P - b * S) * inverse
        r2 = (D * v + d * V - B * p - C * s - b * P - c * S) * inverse
        df[i] = q * h * (d * C + D * c + h * h / 12 * (d * A + D * a)) * inverse
        penalty[i] = q * h * (r2 * r2 + h * h / 12 * r1 * r1)
        state = _cross(state, h / 2, q)
