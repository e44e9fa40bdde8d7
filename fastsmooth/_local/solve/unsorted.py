"""A few targets on many rows, without sorting them.

One pass sums the rows into the cells between the windows' edges, and the cells' proxies are then
fitted as if they were the data. That is exact where the windows are well filled and no target is
in a gap, both of which are checked.
"""

from functools import reduce

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._local.kernels import GAUSSIAN_CELL, Kernel
from fastsmooth._local.reduce.points import blank_points
from fastsmooth._local.reduce.proxies import add_powers, extents_between, to_proxies, zero_moments
from fastsmooth._local.reduce.windows import (
    CENTRE,
    REACH,
    SCALE,
    START,
    STOP,
    H,
    find_cuts,
    new_windows,
)
from fastsmooth._local.solve.attempts import WORST_CONDITION, Attempt
from fastsmooth._local.solve.gaps import Gaps, local_shares
from fastsmooth._runtime.compile import Floats, In, Ints, IntsIn, Out, Out3, loop
from fastsmooth._runtime.threads import run_ranges

_FEWEST_ROWS = 1 << 13
_ROWS_A_PROXY = 2  # with fewer, the rows themselves are fitted sooner
_FEWEST_TARGETS = 16  # fewer suggest a loop over points, which one sort serves better
_MOST_CELLS = 1 << 13
_BUCKETS_PER_CELL = 8
_BUCKETS_PER_BANDWIDTH = 32
_ROWS_AT_A_TIME = 1 << 18
_BLOCK = 512


def fit_unsorted(
    sample: Sample, centre: Floats, kernel: Kernel, degree: int, h: float, at: Floats, deriv: int
) -> Floats | None:
    """The estimates of y − `centre` by (curve, increasing target); None if sorting is better."""
    # The uniform kernel's jump would make the rounding of an edge matter; curves share a sort.
    if sample.x.size < _FEWEST_ROWS or not kernel.b or centre.size > 1:
        return None
    if not _FEWEST_TARGETS <= at.size <= _MOST_CELLS // 3:
        return None
    low, high = sample.bounds
    length = high - low
    if not length / _MOST_CELLS < GAUSSIAN_CELL * h < length:
        return None
    windows = new_windows(at - low, 0, length, degree)
    windows[H], windows[REACH] = h, h * kernel.reach
    centres = windows[CENTRE, : at.size]
    if kernel.is_gaussian:
        edges = np.arange(0, length, GAUSSIAN_CELL * h)
    else:
        edges = np.concatenate([centres - h, centres + h] + [centres] * (kernel.a % 2))
    edges = np.unique(np.append(edges.clip(0, length), (0, length)))
    count = kernel.moment_count(degree)
    if _ROWS_A_PROXY * count * edges.size > sample.x.size:
        return None
    extents = extents_between(edges[:-1], edges[1:])
    buckets = max(_BUCKETS_PER_CELL * edges.size, int(_BUCKETS_PER_BANDWIDTH * length / h))
    moments, occupied = _moments(sample, centre[0], edges, extents, count, buckets)
    offsets, values = to_proxies(moments, extents)
    points = blank_points((extents[:, :1] + offsets).ravel(), values.shape[2], 0)
    points.values[: points.n] = values.reshape(points.n, -1)
    find_cuts(points.x, kernel.is_closed, windows)
    start, stop = windows[[START, STOP], : at.size].astype(np.int64)
    if (stop - start <= degree).any():
        return None
    attempt = Attempt(points, windows, kernel, deriv)
    # A proxy's rounding error goes with its whole cell's weight, wherever in the cell that lies.
    masses = np.append(0, moments[:, 0, 0].cumsum())
    mass = masses[-(-stop // count)] - masses[start // count] + 1e-15 * masses[-1]
    if _is_accurate(attempt, mass, min(2 * h, length)) and _is_dense(
        attempt, occupied, buckets, length
    ):
        return attempt.estimates()
    return None


def _is_accurate(attempt: Attempt, mass: Floats, width: float) -> bool:
    """Whether the estimates stand if the sums' rounding goes with this mass over this width."""
    width_in_basis = width * attempt.windows[SCALE, : attempt.count]
    sums = attempt.sums.copy()
    for k, slot in enumerate(attempt.slots[: attempt.size**2 : attempt.size + 1]):
        sums[1, : attempt.count, slot] = mass * width_in_basis ** (2 * k)
    return bool((attempt.solve(sums).condition[: attempt.count] < WORST_CONDITION).all())


def _is_dense(attempt: Attempt, occupied: Ints, buckets: int, length: float) -> bool:
    """Whether no target is in a gap, even with its neighbours as far off as the buckets allow."""
    windows, width = attempt.windows, length / buckets
    centres = windows[CENTRE, : attempt.count]
    starts = np.multiply(occupied, width, dtype=np.float64)
    before = np.searchsorted(starts + width, centres, "right") - 1
    after = np.searchsorted(starts, centres)
    below = starts[before.clip(0)]
    above = np.minimum(starts.take(after, mode="clip") + width, length)
    above[after == starts.size] = length
    reach = windows[REACH, : attempt.count] - width
    gaps = Gaps(below, above, reach, reach)
    shares = local_shares(windows, attempt.solution.g[0], *attempt.kernel, *gaps, starts, after)
    return bool((shares == 1).all())


def _moments(
    sample: Sample, centre: float, edges: Floats, extents: Floats, count: int, buckets: int
) -> tuple[Floats, Ints]:
    """The moments of w and w·(y − centre), in cells between edges of x less its smallest value.

    Then which of some equal buckets across that range hold rows.
    """
    upper = np.append(edges[1:-1], np.inf)
    per_bucket = buckets / edges[-1]
    # The first cell that reaches each bucket, by the very rounding that the rows will meet.
    last_buckets = (edges[1:-1] * per_bucket).astype(np.int64)
    firsts = np.bincount(last_buckets + 1, minlength=buckets + 2).cumsum()
    cells = upper, extents[:, 0].copy(), 1 / extents[:, 1], firsts, per_bucket
    x, y, w, low = sample.x, sample.y[:, 0], sample.w, sample.bounds[0]

    def task(start: int, stop: int) -> tuple[Floats, Floats]:
        occupied = np.zeros(firsts.size)
        moments, rows = zero_moments(upper.size, 2, count), slice(start, stop)
        _add_rows(x[rows], y[rows], w[rows], low, centre, *cells, moments, occupied)
        return moments, occupied

    size = max(_ROWS_AT_A_TIME, min(x.size // 16, 1 << 24))
    each = zip(*run_ranges(task, x.size, size), strict=True)
    moments, occupied = (reduce(np.add, parts) for parts in each)
    scale = x.size / sample.total_weight
    return moments[..., :count] * scale, np.flatnonzero(occupied > 0)


@loop
def _add_rows(
    x: In,
    y: In,
    w: In,
    low: float,
    centre: float,
    upper: In,
    middle: In,
    per_half: In,
    firsts: IntsIn,
    per_bucket: float,
    moments: Out3,
    occupied: Out,
) -> None:
    found = np.empty(_BLOCK, np.uint64)
    for first in range(0, x.size, _BLOCK):
        start, stop = np.uint64(first), np.uint64(min(first + _BLOCK, x.size))
        # In two loops, since the sums would otherwise wait for each look-up.
        for i in range(start, stop):
            bucket = np.uint64(np.int64((x[i] - low) * per_bucket))
            cell, occupied[bucket] = np.uint64(firsts[bucket]), 1.0
            cell += np.uint64(upper[cell] <= x[i] - low)
            while upper[cell] <= x[i] - low:
                cell += np.uint64(1)
            found[i - start] = cell
        for i in range(start, stop):
            cell, weight = found[i - start], w[i] if w.size else 1.0
            t = (x[i] - low - middle[cell]) * per_half[cell]
            at = np.int64(cell) * 2 * moments.shape[2]
            add_powers(moments, at, t, weight, weight * (y[i] - centre))
