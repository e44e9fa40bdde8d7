"""The peaks that every curve within a tube must have."""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsOut, Out, loop

WIDEST = 64.0
"""In standard errors. It leaves room for the heavy tails of noise that few rows have measured."""


def forced_peaks(values: Floats, reach: Floats) -> Ints:
    """A row for each peak of the tube values ± reach: the nearest points wholly below it."""
    found = np.empty(values.size, np.int64)
    count = _scan(values, reach, 1.0, found)
    return found[: 2 * count].reshape(count, 2)


def flattening_widths(paths: Floats, se: Floats) -> Floats:
    """For each row, the least multiple of `se` at which its tube has no peak."""
    widths = np.empty(len(paths))
    _bisect(np.ascontiguousarray(paths), se, widths)
    return widths


@loop
def _scan(values: In, reach: In, multiple: float, found: IntsOut) -> int:
    """Wait for the tube's floor to rise above its lowest ceiling, and then for the reverse."""
    count, top, is_up = 0, 0, False
    ceiling, floor = np.inf, -np.inf
    for i in range(values.size):
        lower, upper = values[i] - multiple * reach[i], values[i] + multiple * reach[i]
        if not is_up:
            ceiling = min(ceiling, upper)
            if lower > ceiling:
                is_up, floor, top = True, lower, i
        elif lower > floor:
            floor, top = lower, i
        elif upper < floor:
            while values[top] + multiple * reach[top] >= floor:
                top -= 1
            found[2 * count], found[2 * count + 1] = top, i
            count, is_up, ceiling = count + 1, False, upper
    return count


@loop
def _bisect(paths: In2, se: In, widths: Out) -> None:
    found = np.empty(se.size, np.int64)
    for k in range(len(paths)):
        low, high = 0.0, WIDEST
        while high - low > 0.01:
            middle = (low + high) / 2
            if _scan(paths[k], se, middle, found):
                low = middle
            else:
                high = middle
        widths[k] = high
