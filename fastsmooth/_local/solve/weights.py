"""The weights that a local fit gives to single rows: all of them as a matrix, or each row's own."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastsmooth._local.reduce.rows import IN_CACHE
from fastsmooth._local.reduce.windows import START, STOP
from fastsmooth._local.solve.engine import Attempt, influence
from fastsmooth._local.solve.robust import Weighted
from fastsmooth._local.solve.smoother import Smoother
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import run, run_ranges

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def weight_matrix(smoother: Smoother, fit: Weighted, at: Floats, deriv: int) -> "csr_array":
    """The weights by (increasing target, input row), with no `delta`."""
    from scipy.sparse import csr_array, get_index_dtype

    rows = smoother.rows
    table = smoother.fit(fit.points, at, deriv, Attempt.influences)
    start, stop = rows.first_rows(table[[START, STOP]].astype(np.int64))
    pointers = np.append(0, np.cumsum(stop - start))
    index_type = get_index_dtype(maxval=max(pointers[-1], rows.x.size))
    data, columns = np.empty(pointers[-1]), np.empty(pointers[-1], index_type)

    def task(cut: tuple[int, int]) -> None:
        targets = np.arange(*cut).repeat((stop - start)[slice(*cut)])
        entries = slice(pointers[cut[0]], pointers[cut[1]])
        row = np.arange(entries.start, entries.stop) + (start - pointers[:-1])[targets]
        weights = influence(table, smoother.kernel, targets, rows.x[row])
        data[entries] = weights * fit.w[row] if fit.w.size else weights
        columns[entries] = rows.order[row] if rows.order.size else row

    cuts = np.unique(np.append(np.searchsorted(pointers, range(0, data.size, IN_CACHE)), at.size))
    run(task, list(pairwise(cuts)))
    return csr_array((data, columns, pointers.astype(index_type)), shape=(at.size, rows.x.size))


def line_matrix(stations: Floats, at: Floats) -> "csr_array":
    """The matrix that joins values at two or more stations by straight lines."""
    from scipy.sparse import csr_array

    left, share = _place_between(stations, at)
    data, columns = np.column_stack((1 - share, share)), np.column_stack((left, left + 1))
    pointers = 2 * np.arange(at.size + 1)
    return csr_array((data.ravel(), columns.ravel(), pointers), shape=(at.size, stations.size))


def interpolated_leverage(smoother: Smoother, fit: Weighted) -> Floats:
    """The leverage of a unit weight at each level, through the anchors on its two sides."""
    levels, stations = smoother.rows.levels, smoother.stations
    table = smoother.fit(fit.points, stations, 0, Attempt.influences)
    leverage = np.zeros(levels.size)

    def task(start: int, stop: int) -> None:
        level = np.arange(start, stop)
        left, share = _place_between(stations, levels[start:stop])
        for anchor, part in (left, 1 - share), (left + 1, share):
            inside = (table[START, anchor] <= level) & (level < table[STOP, anchor])
            own = influence(table, smoother.kernel, anchor[inside], levels[level[inside]])
            leverage[level[inside]] += part[inside] * own

    run_ranges(task, levels.size, IN_CACHE)
    return leverage


def _place_between(stations: Floats, at: Floats) -> tuple[Ints, Floats]:
    """The station before each point, and the share of the way from there to the next."""
    left = np.searchsorted(stations[1:-1], at, side="right")
    return left, (at - stations[left]) / (stations[left + 1] - stations[left])
