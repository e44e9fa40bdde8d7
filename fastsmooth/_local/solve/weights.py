"""The weights that a local fit gives to single rows: all of them as a matrix, or each row's own."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from fastsmooth._local.reduce.rows import IN_CACHE
from fastsmooth._local.reduce.windows import START, STOP
from fastsmooth._local.solve.attempts import Attempt
from fastsmooth._local.solve.gaps import place_between
from fastsmooth._local.solve.influence import Influences
from fastsmooth._local.solve.robust import Weighted
from fastsmooth._local.solve.smoother import LocalSmoother
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import run, run_ranges

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def weight_matrix(smoother: LocalSmoother, fit: Weighted, at: Floats, deriv: int) -> "csr_array":
    """The weights of the local fits, by (increasing target, input row)."""
    from scipy.sparse import csr_array, get_index_dtype

    rows = smoother.rows
    influences = Influences.from_rows(smoother.fit(fit.points, at, deriv, Attempt.influences))
    start, stop = rows.first_rows(influences.windows[[START, STOP]].astype(np.int64))
    pointers = np.append(0, np.cumsum(stop - start))
    index_type = get_index_dtype(maxval=max(pointers[-1], rows.x.size))
    data, columns = np.empty(pointers[-1]), np.empty(pointers[-1], index_type)

    def task(cut: tuple[int, int]) -> None:
        targets = np.arange(*cut).repeat((stop - start)[slice(*cut)])
        entries = slice(pointers[cut[0]], pointers[cut[1]])
        row = np.arange(entries.start, entries.stop) + (start - pointers[:-1])[targets]
        weights = influences.at(smoother.kernel, targets, rows.x[row])
        data[entries] = weights * fit.w[row] if fit.w.size else weights
        columns[entries] = rows.order[row] if rows.order.size else row

    cuts = np.unique(np.append(np.searchsorted(pointers, range(0, data.size, IN_CACHE)), at.size))
    run(task, list(pairwise(cuts)))
    return csr_array((data, columns, pointers.astype(index_type)), shape=(at.size, rows.x.size))


def mixing_matrix(members: Ints, shares: Floats, count: int) -> "csr_array":
    """The matrix whose rows give these shares to these members, of `count` fits."""
    from scipy.sparse import csr_array

    pointers = members.shape[1] * np.arange(len(members) + 1)
    return csr_array((shares.ravel(), members.ravel(), pointers), shape=(len(members), count))


def interpolated_leverage(smoother: LocalSmoother, fit: Weighted) -> Floats:
    """The leverage of a unit weight at each level, through the anchors on its two sides."""
    levels, stations = smoother.rows.levels, smoother.stations
    influences = Influences.from_rows(smoother.fit(fit.points, stations, 0, Attempt.influences))
    starts, stops = influences.windows[[START, STOP]]
    leverage = np.zeros(levels.size)

    def task(start: int, stop: int) -> None:
        level = np.arange(start, stop)
        left, share = place_between(stations, levels[start:stop])
        for anchor, part in (left, 1 - share), (left + 1, share):
            inside = (starts[anchor] <= level) & (level < stops[anchor])
            own = influences.at(smoother.kernel, anchor[inside], levels[level[inside]])
            leverage[level[inside]] += part[inside] * own

    run_ranges(task, levels.size, IN_CACHE)
    return leverage
