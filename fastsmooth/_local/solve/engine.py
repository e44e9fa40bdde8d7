"""Fitting a table of windows: a quick attempt at all, then careful ones where digits were lost."""

from collections.abc import Callable

import numpy as np

from fastsmooth._local.reduce.groups import choose_nodes, form_groups
from fastsmooth._local.reduce.kernels import Kernel, taylor_table
from fastsmooth._local.reduce.points import Points
from fastsmooth._local.reduce.sweep import RING, layout, sweep
from fastsmooth._local.reduce.windows import CENTRE, NODE, SCALE, START, STOP, H, with_spare_columns
from fastsmooth._local.solve.estimates import CONDITION, LEVERAGE, MASS, G, solve
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH, aligned

WORST_CONDITION = 1e6
"""The most by which an attempt may magnify rounding errors, and stand."""

ATTEMPTS = ((1 << 62, False), (1 << 12, True), (1 << 8, True), (16, True), (1, False), (1, True))
"""The most targets in a group, and whether to choose nodes. The last is as accurate as QR."""

_FIRST_ALONE = 4  # the first attempt without groups
_FEW_PAIRS = 20_000  # of target and point, below which groups save less than an attempt costs


class Attempt:
    """One sweep and solve. Its methods return rows with a column per target."""

    def __init__(self, points: Points, windows: Floats, kernel: Kernel, number: int) -> None:
        self.windows, self.kernel = windows, kernel
        self.count, self.size = windows.shape[1] - WIDTH, len(windows) - NODE + 1
        self._curves = points.values.shape[1] - 1
        firsts, (most, careful) = np.empty(self.count + 1, np.int64), ATTEMPTS[number]
        self._firsts = firsts[: form_groups(tuple(points), kernel.a, most, windows, firsts)]
        if careful:
            choose_nodes(tuple(points), *kernel, self._firsts, windows)
        self.slots = layout(self.size - 1, self._curves).slots
        self.sums = self._sweep(points, kernel)

    def _sweep(self, points: Points, kernel: Kernel) -> Floats:
        lanes = layout(self.size - 1, points.values.shape[1] - 1).lanes
        taylor = taylor_table(kernel)
        sums = aligned(2, self.windows.shape[1], len(lanes) * WIDTH)
        sums.fill(0)
        work = aligned(RING + 1, taylor.shape[1] * WIDTH)
        sweep(tuple(points), self.windows, self._firsts, *kernel, taylor, lanes, work, sums)
        return sums

    def solve(self, deriv: int) -> None:
        """Set `results`."""
        results = np.empty((G + self.size + self._curves, self.windows.shape[1]))
        work = aligned((self.size + 1) * self.size * WIDTH)
        solve(self.sums, self.slots, self.windows, deriv, work, results)
        self.results = results[:, : self.count]

    def estimates(self) -> Floats:
        """The estimate of each curve; NaN in a window without weight."""
        estimates = self.results[G + self.size :]
        if not self.results[MASS].all():
            estimates[:, self.results[MASS] == 0] = np.nan
        return estimates

    def leverages_and_estimates(self) -> Floats:
        """The leverage of a unit weight, then `estimates`."""
        return np.vstack((self.results[LEVERAGE], self.estimates()))

    def influences(self) -> Floats:
        """The rows of the windows, then the coefficients g: what `influence` takes."""
        return np.vstack((self.windows[:, : self.count], self.results[G : G + self.size]))

    def variances(self, noise: Points) -> Floats:
        """Σ (K Σₖ gₖ φₖ)² v, where `noise` holds the values v."""
        sums = self._sweep(noise, self.kernel.squared())[0, : self.count]
        gram = sums.T[self.slots[: self.size**2]].reshape(self.size, self.size, -1)
        g = self.results[G : G + self.size]
        return (g * np.einsum("jki,ki->ji", gram, g)).sum(axis=0, keepdims=True)


Reader = Callable[[Attempt], Floats]


def influence(table: Floats, kernel: Kernel, targets: Ints, x: Floats) -> Floats:
    """What a unit of w·y at each x, inside its target's window, adds to that target's estimate."""
    degree = (len(table) - NODE) // 2
    value, scale = table[-1, targets], table[SCALE, targets]
    for k in reversed(range(degree)):
        value = value * (x - table[NODE + k, targets]) * scale + table[NODE + degree + k, targets]
    return value * kernel.weight(x - table[CENTRE, targets], table[H, targets])


def fit_windows(
    points: Points, windows: Floats, kernel: Kernel, deriv: int, read: Reader, number: int = 0
) -> Floats:
    """What `read` takes from the first attempt that is accurate, for each target."""
    attempt = Attempt(points, windows, kernel, number)
    attempt.solve(deriv)
    with np.errstate(over="ignore", invalid="ignore"):  # in targets that will be redone
        found = read(attempt)
    sound = attempt.results[CONDITION] < WORST_CONDITION
    if number + 1 < len(ATTEMPTS) and not sound.all():
        again = np.flatnonzero(~sound)
        windows = with_spare_columns(windows, again)
        pairs = (windows[STOP] - windows[START]).sum()
        number = max(number + 1, _FIRST_ALONE if pairs < _FEW_PAIRS + 16 * again.size else 0)
        found[:, again] = fit_windows(points, windows, kernel, deriv, read, number)
    return found
