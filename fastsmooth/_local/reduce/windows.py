"""Which of the sorted, distinct x lie in the window of each target.

Windows are a table with a column per target, in increasing order, and `WIDTH` spare columns for the
lanes to overrun. The rows are named below.
"""

import math

import numpy as np

from fastsmooth._local.kernels import GAUSSIAN_REACH
from fastsmooth._runtime.compile import Floats, In, Ints, Out, Out2, loop
from fastsmooth._runtime.lanes import WIDTH, count_less, load

AT = 0  # the target
CENTRE = 1  # the nearest point of the data's range
H = 2  # the bandwidth
REACH = 3  # the window's half-width: H, but for a Gaussian
OWN = 4  # the weight at the target, if its leverage is wanted; else 0
START, MIDDLE, STOP = 5, 6, 7  # the first x in the window, not below the centre, and beyond it
LEFT, RIGHT = 8, 9  # where the outer parts of the window meet the inner ones
SCALE = 10  # what the factors x − node of the basis are multiplied by
NODE = 11  # and on: a node for each degree

NARROWEST = 1e-300
"""The smallest width that is divided by."""

WIDEST = 16
"""The largest bandwidth that is ever chosen, in ranges of x."""

WIDENING = 1.5  # times the distance of the last x that the degree needs
_SPARSE_REACH = 13.0  # bandwidths: a Gaussian is then 1e-19 of its weight at that last x
_TO_NEXT_FLOAT = 1.25 * 2.0**-53  # between a half and one and a half units in the last place


def new_windows(at: Floats, low: float, high: float, degree: int) -> Floats:
    """A table in which the targets are set, for data from `low` to `high`."""
    windows = np.empty((NODE + degree, at.size + WIDTH))
    windows[:, at.size :] = 1
    windows[AT, : at.size], windows[OWN] = at, 0
    np.minimum(np.maximum(at, low), high, out=windows[CENTRE, : at.size])
    return windows


def with_spare_columns(windows: Floats, targets: Ints) -> Floats:
    """A table of some of the targets."""
    return windows.take(np.append(targets, np.arange(-WIDTH, 0)), axis=1)


def bounded(h: Floats | float, length: float) -> Floats:
    """A bandwidth that can be divided by, and gives the same weights to data of this range."""
    return np.minimum(np.maximum(h, NARROWEST), 1e17 * length or 1.0)


def span_window(span: float, n: int, is_lowess: bool) -> tuple[int, float]:
    """How many of n rows a span stands for, and what multiplies the distance of the farthest.

    R's two functions round differently, and so do ours.
    """
    count = int(n * min(span, 1.0) + (1e-7 if is_lowess else 1e-5))
    factor = 1.0 if is_lowess else math.sqrt(min(max(span, 1.0), 1e30))
    return min(max(count, 2 if is_lowess else 1), n), factor


def needed_distance(x: Floats, centres: Floats, degree: int) -> Floats:
    """How far each of some increasing centres is from the last of the x that a degree needs."""
    distances = np.empty(centres.size)
    find_distances(x, np.ascontiguousarray(centres), degree + 1, distances)
    return distances


@loop
def widen(needed: In, a: int, b: int, h: Out, reach: Out) -> None:
    """Widen each h whose window misses its `needed_distance`, and write the half-widths.

    `a` and `b` are the kernel's.
    """
    for i in range(needed.size):
        if a == 0:
            if needed[i] > GAUSSIAN_REACH * h[i]:
                h[i] = WIDENING / GAUSSIAN_REACH * needed[i]
            reach[i] = h[i] * (_SPARSE_REACH if needed[i] > h[i] else GAUSSIAN_REACH)
        else:
            if needed[i] > h[i] or (needed[i] == h[i] and b > 0):  # only a uniform window is closed
                h[i] = WIDENING * needed[i]
            reach[i] = h[i]


@loop
def find_distances(x: In, centres: In, count: int, distances: Out) -> None:
    """The distance from each of some increasing centres to its `count`-th nearest sorted x."""
    first, last = 0, x.size - count
    for i in range(centres.size):
        centre, step = centres[i], 1
        if first + WIDTH <= last:  # mostly enough, and with no branch to mispredict
            moved = WIDTH - count_less(
                (centre - load(x, first)) - (load(x, first + count) - centre), 0.0
            )
            first, step = first + moved, moved // WIDTH
        while step:  # gallop on while the x past the window is no further off than its first
            probe = first + step - 1
            if probe < last and x[probe + count] - centre <= centre - x[probe]:
                first, step = first + step, 2 * step
            else:
                step >>= 1
        distances[i] = max(centre - x[first], x[first + count - 1] - centre)


@loop
def find_cuts(x: In, closed: bool, windows: Out2) -> None:
    """Set START, MIDDLE and STOP from CENTRE and REACH."""
    n = x.size
    for i in range(windows.shape[1] - WIDTH):
        centre, reach = windows[CENTRE, i], windows[REACH, i]
        for side in range(-1, 2):
            # Every comparison is of x − centre, so a point on an edge falls as a plain fit has it.
            bound = side * reach
            if side and closed == (side > 0):
                bound += reach * _TO_NEXT_FLOAT
            # Count the x under the bound, starting from the last target's count if that is safe.
            count = np.int64(windows[MIDDLE + side, i - 1]) if i else 0
            if count and not x[np.uint64(count - 1)] - centre < bound:
                count = 0
            if count + WIDTH < n and not x[np.uint64(count + WIDTH)] - centre < bound:
                count += count_less(load(x, count) - centre, bound)  # no branch to mispredict
            else:
                step = 1
                while step:
                    if count + step <= n and x[np.uint64(count + step - 1)] - centre < bound:
                        count, step = count + step, 2 * step
                    else:
                        step >>= 1
            windows[MIDDLE + side, i] = count
