"""The rule that gives each target its window, and the driver that fits many targets."""

import numpy as np
from numpy.typing import NDArray

from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.reduce.points import Points
from fastsmooth._local.reduce.rows import IN_CACHE, SortedRows
from fastsmooth._local.reduce.windows import (
    CENTRE,
    MIDDLE,
    OWN,
    REACH,
    START,
    STOP,
    H,
    bounded,
    find_cuts,
    find_distances,
    needed_distance,
    new_windows,
    span_window,
    widen,
)
from fastsmooth._local.solve.attempts import Attempt, Reader, fit_windows
from fastsmooth._local.solve.gaps import Blend, Gaps, find_blend, local_shares
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, In, Ints, IntsOut, loop
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run_ranges


def _task_size(targets: int) -> int:
    """Larger tasks share more of their sums, but a target takes some 300 bytes while it runs."""
    return min(max(targets // 60, 1 << 13), 1 << 15)


def amount_name(settings: State) -> str:
    """The setting that holds the amount of smoothing."""
    return "span" if "method" in settings else "bandwidth"


class LocalSmoother:
    """The windows that some settings give on some rows.

    The settings are `kernel`, `degree`, and either `bandwidth`, or `span` with its `method`
    ("loess" or "lowess"), `robust_iters` and `delta`.
    """

    def __init__(self, rows: SortedRows, settings: State) -> None:
        self.rows, self.settings = rows, settings
        self.kernel = KERNELS[settings["kernel"]]
        self.degree = min(settings["degree"], rows.levels.size - 1)
        self.moment_count = self.kernel.moment_count(self.degree)

    @cached_property
    def anchors(self) -> Ints | None:
        """The levels that are fitted where `delta` interpolates the rest; else None."""
        if not self.settings.get("delta") or self.rows.levels.size < 2:
            return None
        anchors = np.empty(self.rows.levels.size, np.int64)
        return anchors[: _find_anchors(self.rows.levels, self.settings["delta"], anchors)].copy()

    @property
    def stations(self) -> Floats:
        """The x at which the curve is fitted in order to know it at every row."""
        return self.rows.levels if self.anchors is None else self.rows.levels[self.anchors]

    def between(self, values: Floats, at: Floats) -> Floats:
        """Rows of values at the anchors, joined by straight lines, at points within their range."""
        stations, lines = self.stations, np.empty((len(values), at.size))

        def task(start: int, stop: int) -> None:
            for line, known in zip(lines, values, strict=True):
                line[start:stop] = np.interp(at[start:stop], stations, known)

        run_ranges(task, at.size, max(stations.size, 2 * IN_CACHE))
        return lines

    def at_rows(self, values: Floats) -> Floats:
        """Rows of values at the stations, as columns with an entry for each sorted row."""
        if self.anchors is None:
            return self.rows.spread(values.T)
        return self.between(values, self.rows.x).T

    def fit(
        self, points: Points, at: Floats, deriv: int, read: Reader, own: Floats | None = None
    ) -> Floats:
        """The rows that `read` gives, with a column for each of some increasing targets.

        `own` is the weight at each target, where leverages near 1 are to keep their digits.
        """
        found: dict[str, Floats] = {}  # the first task to finish learns how many rows there are

        def task(start: int, stop: int) -> None:
            windows = self._windows(at[start:stop])
            if own is not None:
                windows[OWN, : stop - start] = own[start:stop]
            rows = fit_windows(points, windows, self.kernel, deriv, read)
            if not found:
                found.setdefault("rows", np.empty((len(rows), at.size)))
            found["rows"][:, start:stop] = rows

        run_ranges(task, at.size, _task_size(at.size))
        return found["rows"]

    def fit_anywhere(
        self, points: Points, weighted: Floats, at: Floats, deriv: int, read: Reader
    ) -> tuple[Floats, Blend | None]:
        """`fit`, and the blend that replaces it at targets in gaps.

        `weighted` holds the levels that have weight in `points`.
        """

        def read_with_shares(attempt: Attempt) -> Floats:
            return np.concatenate((read(attempt), self._local_shares(attempt, weighted)[None]))

        rows = self.fit(points, at, deriv, read_with_shares)
        return rows[:-1], find_blend(self.rows.levels, at, rows[-1])

    def _local_shares(self, attempt: Attempt, weighted: Floats) -> Floats:
        levels, windows = self.rows.levels, attempt.windows
        places = windows[MIDDLE, : attempt.count].astype(np.int64)
        ends = levels.take(places - 1, mode="clip"), levels[places]
        reaches = np.empty((2, places.size))
        reaches[0], reaches[1] = (self._widths(end) * self.kernel.reach for end in ends)
        gaps = Gaps(*ends, *reaches)
        if weighted.size < levels.size:
            places = np.searchsorted(weighted, gaps.above)
        return local_shares(windows, attempt.solution.g[0], *self.kernel, *gaps, weighted, places)

    def update(self, points: Points, values: Floats) -> None:
        """Overwrite the estimates at the stations, except where a window has no weight."""
        at = self.stations

        def task(start: int, stop: int) -> None:
            windows = self._windows(at[start:stop])
            new = fit_windows(points, windows, self.kernel, 0, Attempt.estimates)
            np.copyto(values[:, start:stop], new, where=~np.isnan(new))

        run_ranges(task, at.size, _task_size(at.size))

    def _widths(self, centres: Floats) -> Floats | float:
        """The h at some increasing centres, before any widening."""
        settings = self.settings
        if "bandwidth" in settings:
            return settings["bandwidth"]
        x, widths = self.rows.counted, np.empty(centres.size)
        count, factor = span_window(settings["span"], x.size, settings["method"] == "lowess")
        find_distances(x, centres, count, widths)
        return widths if factor == 1 else factor * widths

    def _windows(self, at: Floats) -> Floats:
        """The table of windows for some increasing targets, widened where they hold too few x."""
        x, kernel = self.rows.levels, self.kernel
        windows = new_windows(at, x[0], x[-1], self.degree)
        table = windows[:, : at.size]
        table[H] = table[REACH] = bounded(self._widths(table[CENTRE]), x[-1] - x[0])
        short: Ints | slice = slice(None)
        if not kernel.is_gaussian:  # whose reach always depends on the distance that is needed
            find_cuts(x, kernel.is_closed, windows)
            short = np.flatnonzero(table[STOP] - table[START] <= self.degree)
            if short.size and "span" in self.settings and self.rows.starts is not None:
                short = short[~self._keeps_its_width(table[:, short])]
            if not short.size:
                return windows
        h, reach = table[H, short], table[REACH, short]
        widen(needed_distance(x, table[CENTRE, short], self.degree), *kernel, h, reach)
        table[H, short], table[REACH, short] = h, reach
        find_cuts(x, kernel.is_closed, windows)
        return windows

    def _keeps_its_width(self, table: Floats) -> NDArray[np.bool_]:
        """Which of a span's windows drop their degree instead, since ties are what fills them."""
        x, (start, stop) = self.rows.levels, table[[START, STOP]].astype(np.int64)
        few = (start < stop) & (stop - start <= self.degree)
        # The levels on the window's edges count among the span's rows, though they get no weight.
        start -= (start > 0) & (table[CENTRE] - x[start - 1] <= table[H])
        stop += (stop < x.size) & (x.take(stop, mode="clip") - table[CENTRE] <= table[H])
        rows = self.rows.first_rows(stop) - self.rows.first_rows(start)
        return few & (rows > stop - start)


@loop
def _find_anchors(x: In, delta: float, anchors: IntsOut) -> int:
    """From each anchor, the next is the last x within `delta`, or else the first beyond."""
    anchors[0], count, cut = 0, 1, x[0] + delta
    for i in range(1, x.size):
        if i + 1 == x.size or x[i + 1] > cut:
            anchors[count], count, cut = i, count + 1, x[i] + delta
    return count
