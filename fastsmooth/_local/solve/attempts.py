"""Fitting a table of windows: a quick attempt at all, then careful ones where digits were lost."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsmooth._local.kernels import Kernel, taylor_table
from fastsmooth._local.reduce.groups import choose_nodes, form_groups
from fastsmooth._local.reduce.points import Points
from fastsmooth._local.reduce.sweep import RING, layout, sweep
from fastsmooth._local.reduce.windows import NODE, START, STOP, with_spare_columns
from fastsmooth._local.solve.equations import WindowFits, solve
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH, aligned

WORST_CONDITION = 1e6
"""The most by which an attempt may magnify rounding errors, and stand."""


class Care(NamedTuple):
    """How an attempt trades speed for accuracy."""

    largest_group: int
    chooses_nodes: bool


ATTEMPTS = (
    Care(1 << 62, False),
    Care(1 << 12, True),
    Care(1 << 8, True),
    Care(16, True),
    Care(1, False),
    Care(1, True),  # as accurate as QR
)

_FIRST_ALONE = 4  # the first attempt without groups
_FEW_PAIRS = 20_000  # of target and point, below which groups save less than an attempt costs


class Attempt:
    """One sweep and solve. Its methods return rows with a column per target."""

    def __init__(
        self, points: Points, windows: Floats, kernel: Kernel, deriv: int, number: int = 0
    ) -> None:
        self.windows, self.kernel = windows, kernel
        self.count, self.size = windows.shape[1] - WIDTH, len(windows) - NODE + 1
        self._curves, self._deriv = points.values.shape[1] - 1, deriv
        self._firsts = self._group(points, ATTEMPTS[number])
        self.slots = layout(self.size - 1, self._curves).slots
        self.sums = self._sweep(points, kernel)
        self.solution = self.solve(self.sums)

    def solve(self, sums: Floats) -> WindowFits:
        """The solution for some sums in this attempt's bases."""
        columns = self.windows.shape[1]
        solution = WindowFits(
            condition=np.empty(columns),
            leverage=np.empty(columns),
            g=np.empty((self._deriv + 1, self.size, columns)),
            estimates=np.empty((self._curves, columns)),
        )
        work = aligned((self.size + 1) * self.size * WIDTH)
        solve(sums, self.slots, self.windows, work, *solution)
        return solution

    def _group(self, points: Points, care: Care) -> Ints:
        """Give the targets their bases, and return the first of each group, then an end."""
        firsts = np.empty(self.count + 1, np.int64)
        size = form_groups(tuple(points), self.kernel.a, care.largest_group, self.windows, firsts)
        firsts = firsts[:size]
        if care.chooses_nodes:
            choose_nodes(tuple(points), *self.kernel, firsts, self.windows)
        return firsts

    def _sweep(self, points: Points, kernel: Kernel) -> Floats:
        lanes = layout(self.size - 1, points.values.shape[1] - 1).lanes
        taylor = taylor_table(kernel)
        sums = aligned(2, self.windows.shape[1], len(lanes) * WIDTH)
        sums.fill(0)
        work = aligned(RING + 1, taylor.shape[1] * WIDTH)
        sweep(tuple(points), self.windows, self._firsts, *kernel, taylor, lanes, work, sums)
        return sums

    def estimates(self) -> Floats:
        """The estimate of each curve; NaN in a window without weight."""
        return self.solution.estimates[:, : self.count]

    def leverages_and_estimates(self) -> Floats:
        """The leverage of a unit weight, then `estimates`."""
        return np.vstack((self.solution.leverage[: self.count], self.estimates()))

    def influences(self) -> Floats:
        """What `Influences.from_rows` takes."""
        return np.vstack((self.windows[:, : self.count], self.solution.g[-1, :, : self.count]))

    def variances(self, noise: Points) -> Floats:
        """Σ (K Σₖ gₖ φₖ)² v, where `noise` holds the values v."""
        sums = self._sweep(noise, self.kernel.squared())[0, : self.count]
        gram = sums.T[self.slots[: self.size**2]].reshape(self.size, self.size, -1)
        g = self.solution.g[-1, :, : self.count]
        return (g * np.einsum("jki,ki->ji", gram, g)).sum(axis=0, keepdims=True)


Reader = Callable[[Attempt], Floats]


def fit_windows(
    points: Points, windows: Floats, kernel: Kernel, deriv: int, read: Reader, number: int = 0
) -> Floats:
    """What `read` takes from the first attempt that is accurate, for each target."""
    attempt = Attempt(points, windows, kernel, deriv, number)
    with np.errstate(over="ignore", invalid="ignore"):  # in targets that will be redone
        found = read(attempt)
    sound = attempt.solution.condition[: attempt.count] < WORST_CONDITION
    if number + 1 < len(ATTEMPTS) and not sound.all():
        again = np.flatnonzero(~sound)
        windows = with_spare_columns(windows, again)
        pairs = (windows[STOP] - windows[START]).sum()
        are_few = pairs < _FEW_PAIRS + 16 * again.size
        number = max(number + 1, _FIRST_ALONE if are_few else 0)
        found[:, again] = fit_windows(points, windows, kernel, deriv, read, number)
    return found
