"""A few targets on many rows, without sorting them.

One pass sums the rows into the cells between the windows' edges, and the cells' proxies are then
fitted as if they were the data. That is exact where the windows are well filled, which is checked.
"""

import numpy as np

from fastsmooth._core.compile import Floats
from fastsmooth._core.data import Sample
from fastsmooth._local.cells import Grid, add_up, to_proxies, weighted_columns
from fastsmooth._local.engine import WORST_CONDITION, Attempt
from fastsmooth._local.kernels import GAUSSIAN_CELL, GAUSSIAN_REACH, Kernel
from fastsmooth._local.points import blank_points
from fastsmooth._local.solve import CONDITION
from fastsmooth._local.windows import CENTRE, REACH, SCALE, START, STOP, H, find_cuts, new_windows

_FEWEST_ROWS = 1 << 16
_FEWEST_TARGETS = 16  # fewer suggest a loop over points, which one sort serves better
_MOST_CELLS = 1 << 13


def fit_unsorted(
    sample: Sample, centre: Floats, kernel: Kernel, degree: int, h: float, at: Floats, deriv: int
) -> Floats | None:
    """The estimates of y − `centre` by (curve, increasing target); None if sorting is better."""
    most = min(_MOST_CELLS, sample.x.size // 64)
    # The uniform kernel's jump would make the rounding of an edge matter.
    if sample.x.size < _FEWEST_ROWS or not _FEWEST_TARGETS <= at.size <= most // 3 or not kernel.b:
        return None
    low, high = sample.bounds
    length = high - low
    if not length / most < GAUSSIAN_CELL * h < length:
        return None
    windows = new_windows(at - low, 0, length, degree)
    windows[H], windows[REACH] = h, h * (GAUSSIAN_REACH if kernel.is_gaussian else 1)
    centres = windows[CENTRE, : at.size]
    if kernel.is_gaussian:
        edges = np.arange(0, length, GAUSSIAN_CELL * h)
    else:
        edges = np.concatenate([centres - h, centres + h] + [centres] * (kernel.a % 2))
    grid = Grid(np.unique(np.append(edges.clip(0, length), (0, length))))
    count = kernel.moment_count(degree)

    def moments_of(chunk: Sample) -> tuple[Floats]:
        return (grid.moments(chunk.x - low, weighted_columns(chunk, centre), count),)

    moments = add_up(sample, moments_of)[0] * (sample.x.size / sample.total_weight)
    offsets, values = to_proxies(moments, grid.extents)
    points = blank_points((grid.extents[:, :1] + offsets).ravel(), values.shape[2], 0)
    points.values[: points.n] = values.reshape(points.n, -1)
    find_cuts(points.x, kernel.is_closed, windows)
    start, stop = windows[[START, STOP], : at.size].astype(np.int64)
    if (stop - start <= degree).any():
        return None
    attempt = Attempt(points, windows, kernel, 0)
    # A proxy's rounding error goes with its whole cell's weight, wherever in the cell that lies.
    masses = np.append(0, moments[:, 0, 0].cumsum())
    mass = masses[-(-stop // count)] - masses[start // count] + 1e-15 * masses[-1]
    width = min(2 * h, length) * windows[SCALE, : at.size]
    for k, slot in enumerate(attempt.slots[: (degree + 1) ** 2 : degree + 2]):
        attempt.sums[1, : at.size, slot] = mass * width ** (2 * k)
    attempt.solve(deriv)
    return attempt.estimates() if (attempt.results[CONDITION] < WORST_CONDITION).all() else None
