"""Which of the sorted, distinct x lie in the window of each target.

Windows are a table with a column per target, and `WIDTH` spare columns for the lanes to overrun.
Its rows are the target AT; the window's CENTRE, the nearest point of the data's range; the
bandwidth H; and the numbers of its first x (START), the first not below the centre (MIDDLE) and the
first beyond it (STOP).
"""

import math

import numpy as np

from fastsmooth._core.compile import In, IntsIn, Out2, inline, loop
from fastsmooth._core.lanes import WIDTH
from fastsmooth._local.kernels import GAUSSIAN_REACH, KernelIn

AT, CENTRE, H, START, MIDDLE, STOP = range(6)
ROWS = 6

_WIDENING = 1.5
_JUST_UNDER_ONE = 1 - 2.0**-53


@inline
def _below(offset: float, bound: float, inclusive: bool) -> bool:
    return offset <= bound if inclusive else offset < bound


@inline
def _count_below(x: In, centre: float, bound: float, inclusive: bool, guess: int) -> int:
    """How many x − centre lie below a bound. Quick, and without a branch, just after the guess."""
    low = guess if guess > 0 and _below(x[guess - 1] - centre, bound, inclusive) else 0
    if low + 4 < x.size and not _below(x[low + 4] - centre, bound, inclusive):
        count = low
        for j in range(4):
            count += _below(x[np.uint64(low + j)] - centre, bound, inclusive)
        return count
    high, step = x.size, 8
    while low < high:
        probe = min(low + step, (low + high) >> 1)
        if _below(x[probe] - centre, bound, inclusive):
            low, step = probe + 1, 2 * step
        else:
            high = probe
    return low


@inline
def _distance_to_nearest(x: In, centre: float, middle: int, count: int) -> float:
    """The distance to the last of the `count` nearest x."""
    best = np.inf
    for first in range(max(middle - count, 0), min(middle, x.size - count) + 1):
        best = min(best, max(centre - x[first], x[first + count - 1] - centre))
    return best


@inline
def _has_ties(x: In, first_row: IntsIn, centre: float, h: float, start: int, stop: int) -> bool:
    """Whether rows are tied in a window or on its edges."""
    start -= start > 0 and centre - x[start - 1] <= h
    stop += stop < x.size and x[stop] - centre <= h
    return first_row[stop] - first_row[start] > stop - start


@loop
def span_widths(rows: In, count: int, stretch: float, windows: Out2) -> None:
    """Set H to `stretch` times the distance from each target to its `count`-th nearest row."""
    first, last = 0, rows.size - count
    for i in range(windows.shape[1] - WIDTH):
        centre = min(max(windows[AT, i], rows[0]), rows[-1])
        # Long strides first, for targets that are far apart.
        for stride in 4096, 64, 1:
            while first + stride <= last:
                probe = first + stride - 1
                if not rows[probe + count] - centre < centre - rows[probe]:
                    break
                first += stride
        windows[H, i] = stretch * max(centre - rows[first], rows[first + count - 1] - centre)


@loop
def place_windows(x: In, first_row: IntsIn, kernel: KernelIn, degree: int, windows: Out2) -> None:
    """Complete windows of which AT, in increasing order, and H are set. x has over `degree` values.

    A window with too few x widens. But given `first_row`, which is where each x starts among the
    rows, one that has ties stays as it is, and its degree will drop.
    """
    start = middle = stop = 0
    for i in range(windows.shape[1] - WIDTH):
        centre, h = min(max(windows[AT, i], x[0]), x[-1]), windows[H, i]
        middle = _count_below(x, centre, 0.0, False, middle)
        # The furthest that a point of the window may be. Only the uniform kernel's is closed.
        reach = h * _JUST_UNDER_ONE if kernel.b else h
        if kernel.a == 0:
            needed = _distance_to_nearest(x, centre, middle, degree + 1)
            if needed > GAUSSIAN_REACH * h:
                h = _WIDENING * needed / GAUSSIAN_REACH
            reach = h * math.sqrt((needed / h) ** 2 + GAUSSIAN_REACH**2)
        for _ in range(2):
            start = _count_below(x, centre, -reach, False, start)
            stop = _count_below(x, centre, reach, True, stop)
            if stop - start > degree or h == 0:
                break
            if first_row.size and stop > start and _has_ties(x, first_row, centre, h, start, stop):
                break
            h = _WIDENING * _distance_to_nearest(x, centre, middle, degree + 1)
            reach = h * _JUST_UNDER_ONE if kernel.b else h
        windows[CENTRE, i], windows[H, i] = centre, h if h else 1.0
        windows[START, i], windows[MIDDLE, i], windows[STOP, i] = start, middle, stop
