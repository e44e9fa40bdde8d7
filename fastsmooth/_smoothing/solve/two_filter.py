"""The two-filter solver: sets up the loops of `filters` and shares them among threads."""

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastsmooth._data.arrays import frozen
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run
from fastsmooth._smoothing.reduce.knots import NOTHING, Knots, Panel, padded
from fastsmooth._smoothing.solve.filters import (
    BLOCK,
    LANES,
    ONE_STRETCH,
    STATE,
    Fields,
    Points,
    Ties,
    advance,
    finish,
)
from fastsmooth._smoothing.solve.solution import FIELDS, SMALLEST_LAM, Totals

_PARALLEL_STEPS = 1 << 15
_NO_FIELDS = (NOTHING,) * len(FIELDS)
_NO_LIKELIHOOD = np.empty((0, 0, 0))


class Side(NamedTuple):
    """What is known beyond one end of the knots: a state for each job, and the x it stands at."""

    states: Floats
    x: float


class Sides(NamedTuple):
    """What is known beyond both ends of the knots."""

    left: Side
    right: Side


@lru_cache(maxsize=16)
def flat_start(jobs: int, slope_prior: float = 0.0) -> Floats:
    """States that know nothing; or only that the slope is 0, which a single knot needs."""
    states = np.zeros((jobs, STATE))
    states[:, :LANES] = 1
    states[:, 3 * LANES : 4 * LANES] = slope_prior
    return frozen(states)


def to_jobs(lam: Floats, curves: int) -> Floats:
    """Lay out q = 1/λ in lanes, from λ of shape (k, 1) or (k, curves)."""
    k, q = len(lam), np.reciprocal(np.maximum(lam, SMALLEST_LAM), order="C")
    shape = (k, padded(curves)) if curves > 1 else (-(-k // LANES) * LANES, 1)
    if q.shape != shape:
        given, q = q, np.zeros(shape)
        q[:k, :curves] = given
    return q.reshape(-1, LANES)


def from_jobs(values: Floats, k: int, curves: int) -> Floats:
    """The reverse of `to_jobs`: from (jobs, parts, `LANES`) to (parts, k, curves)."""
    by_part = values.transpose(1, 0, 2).reshape(values.shape[1], -1, padded(curves))
    return by_part[:, :k, :curves]


def points_of(knots: Knots, y: Floats) -> tuple[Floats, Floats, Floats, float, Floats]:
    """The loops' `Points`."""
    return knots.x, knots.w, y, 1 / knots.units.length, knots.flexibility


def _checkpoints(start: Floats, count: int) -> Floats:
    checkpoints = np.empty((len(start), -(-count // BLOCK) + 1, STATE))
    checkpoints[:, 0] = start
    return checkpoints


def filter_through(
    knots: Knots, y: Floats, qs: Floats, side: Side, step: int = 1
) -> tuple[Floats, Floats]:
    """The states after one pass over all the knots, and the likelihood's parts from `advance`."""
    n = knots.x.size
    checkpoints, parts = _checkpoints(side.states, n), np.empty((len(qs), 2, LANES))
    stretch = (0 if step > 0 else n - 1, n, step, side.x, side.x)
    run(
        lambda jobs: advance(
            points_of(knots, y), stretch, qs[jobs], checkpoints[jobs], parts[jobs]
        ),
        _job_groups(len(qs), n, y.shape[1]),
    )
    return checkpoints[:, -1], parts


def likelihood(states: Floats, parts: Floats) -> Floats:
    """From the end of `filter_through`: yᵀW(y − f), and −log det⁺(I − S) up to a constant."""
    d = states[:, 4 * LANES : 5 * LANES]
    return np.stack([parts[:, 0], np.log(d) + np.log(2) * parts[:, 1]], axis=1)


def _job_groups(jobs: int, n: int, width: int) -> list[slice]:
    """Jobs in groups that are worth a thread, each group covering all of the panel's columns."""
    row = -(-width // LANES)
    size = row * (1 + _PARALLEL_STEPS // (n * row))
    return [slice(start, start + size) for start in range(0, jobs, size)]


def solve(
    knots: Knots,
    panel: Panel,
    lam: Floats,
    wanted: Collection[str] = (),
    sides: Sides | None = None,
) -> tuple[Totals, dict[str, Floats]]:
    """The sums for λ of shape (k, 1) or (k, curves), and for k = 1 any `wanted` fields.

    `sides` stand for further data to the left and to the right.
    """
    x, n = knots.x, knots.x.size
    qs = to_jobs(lam, panel.centre.size)
    found = {name: np.empty(panel.y.shape) for name in wanted}
    fields = tuple([found.get(name, NOTHING) for name in FIELDS]) if found else _NO_FIELDS
    if sides is None:
        flat = flat_start(len(qs), n == 1)
        sides = Sides(Side(flat, x[0]), Side(flat, x[-1]))
    ties = knots.starts, knots.row_w, knots.others_w, panel.deviation
    walk = _there_and_back if n < _PARALLEL_STEPS else _from_both_ends
    sums = walk(points_of(knots, panel.y), ties, qs, sides, fields)
    parts = from_jobs(sums, len(lam), panel.centre.size)  # indexing is quicker than unpacking
    return Totals(parts[0], parts[1], parts[2], parts[3]).with_ties(knots, panel), found


def _there_and_back(points: Points, ties: Ties, qs: Floats, sides: Sides, fields: Fields) -> Floats:
    """The jobs' sums, by a filter from the left and then one from the right."""
    (n, width), (left, right) = points[2].shape, sides
    checkpoints = _checkpoints(left.states, n) if n > BLOCK else left.states[:, None]
    sums, whole = np.empty((len(qs), 4, LANES)), (0, n, 1, left.x, right.x)

    def task(jobs: slice) -> None:
        q, near, far = qs[jobs], checkpoints[jobs], right.states[jobs]
        if n > BLOCK:  # `finish` needs no checkpoint after the last block
            stretch = (0, (n - 1) // BLOCK * BLOCK, 1, left.x, right.x)
            advance(points, stretch, q, near, _NO_LIKELIHOOD)
        finish(points, ties, whole, ONE_STRETCH, q, near, far, fields, sums[jobs])

    if n * len(qs) <= _PARALLEL_STEPS:
        task(slice(None))
    else:
        run(task, _job_groups(len(qs), n, width))
    return sums


def _from_both_ends(points: Points, ties: Ties, qs: Floats, sides: Sides, fields: Fields) -> Floats:
    """The same, by filters that meet in the middle and cross: two threads for one λ."""
    x, (n, width), (left, right) = points[0], points[2].shape, sides
    half = n // 2
    stretches = (0, half, 1, left.x, x[half]), (n - 1, n - half, -1, right.x, x[half - 1])
    stores = _checkpoints(left.states, half), _checkpoints(right.states, n - half)
    sums = np.empty((2, len(qs), 4, LANES))
    tasks = [(end, jobs) for jobs in _job_groups(len(qs), n, width) for end in (0, 1)]

    def inwards(task: tuple[int, slice]) -> None:
        end, jobs = task
        advance(points, stretches[end], qs[jobs], stores[end][jobs], _NO_LIKELIHOOD)

    def outwards(task: tuple[int, slice]) -> None:
        end, jobs = task
        q, near, far = qs[jobs], stores[end][jobs], stores[1 - end][jobs, -1].copy()
        finish(points, ties, stretches[end], ONE_STRETCH, q, near, far, fields, sums[end, jobs])

    run(inwards, tasks)
    run(outwards, tasks)
    return sums[0] + sums[1]
