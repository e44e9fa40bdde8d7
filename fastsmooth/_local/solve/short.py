"""Short curves, each on its own rows: their levels, their robust fits, and their errors."""

from typing import NamedTuple

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._data.sample import Sample
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.solve.direct import (
    ABOVE,
    BANDWIDTH,
    ESTIMATE,
    LEVERAGE,
    LOESS,
    LOWESS,
    fit_runs,
)
from fastsmooth._local.solve.robust import CUTOFF
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import (
    Floats,
    In,
    In3,
    Ints,
    IntsIn,
    IntsOut,
    Out,
    Out3,
    inline,
    loop,
)
from fastsmooth._runtime.lanes import keep_small
from fastsmooth._runtime.sorting import select
from fastsmooth._select.criteria import NO_SLACK

_SHORT = 512
"""Up to this many rows, summing each window of one curve is quicker than setting up a sweep."""

_METHODS = {None: BANDWIDTH, "loess": LOESS, "lowess": LOWESS}
_NONE = np.empty(0)


def takes_ragged(settings: State) -> bool:
    """Whether `fit_runs` has these settings' kernel, and is to fit at every row."""
    return not (KERNELS[settings["kernel"]].is_gaussian or settings.get("delta"))


def is_short(sample: Sample, settings: State) -> bool:
    """Whether a sample is one curve that is best fitted as a ragged one."""
    return sample.n_curves == 1 and sample.n_rows <= _SHORT and takes_ragged(settings)


class Reweighted(NamedTuple):
    """The rows' final weights; at the levels, the centred fit and the leverage per weight.

    Then the robustness iterations that each curve took.
    """

    w: Floats
    values: Floats
    leverage: Floats
    iterations: Ints


class RaggedLevels:
    """The distinct x of each curve. Its rows' y are less its `centre`, and w over their mean.

    `rounding` is the size of residuals that rounding alone may explain.
    """

    def __init__(self, rows: Ragged, settings: State) -> None:
        self.rows, self.settings = rows, settings
        self.ties, firsts = rows.levels
        self._row_starts = np.arange(rows.x.size + 1) if self.ties is None else self.ties
        self.runs = Runs(rows.x if self.ties is None else rows.x[self.ties[:-1]], firsts)
        self.y, self.w = np.empty(rows.x.size), np.empty(rows.x.size)
        self.centre, self.rounding = np.empty(rows.n_curves), np.empty(rows.n_curves)
        _standardise(rows.y, rows.w, rows.starts, self.y, self.w, self.centre, self.rounding)
        method = _METHODS[settings.get("method")]
        self._shape = *KERNELS[settings["kernel"]], settings["degree"], method

    def pooled(self, values: Floats) -> Floats:
        """Values of the rows, added up at each level."""
        return values if self.ties is None else np.add.reduceat(values, self.ties[:-1])

    def spread(self, values: Floats) -> Floats:
        """Values of the levels, on a last axis, for each row."""
        return values if self.ties is None else values.repeat(np.diff(self.ties), axis=-1)

    def fit(
        self, amounts: Floats, w: Floats, at: Runs | None = None, with_variance: bool = False
    ) -> Floats:
        """What `fit_runs` finds for amounts of shape (k, m), by default at the levels."""
        (x, firsts), total, y = self.runs, self.pooled(w), self.y
        if self.ties is not None:
            y = self.pooled(w * y) / np.where(total > 0, total, 1)
        weighted = _NONE, firsts
        if at is not None:
            (kept,) = total.nonzero()
            weighted = x[kept], kept.searchsorted(firsts)
        targets, noise = at or self.runs, self.pooled(w * w) if with_variance else _NONE
        last_field = ABOVE if with_variance or at else LEVERAGE
        found = np.zeros((last_field + 1, len(amounts), targets.x.size))
        data = (x, firsts), total, y, noise, (self.rows.x, self._row_starts), weighted
        fit_runs(*data, *self._shape, np.ascontiguousarray(amounts), tuple(targets), found)
        return found

    def reweighted(self, amounts: Floats) -> Reweighted:
        """As `reweight`, for amounts of shape (1, m). A curve stops once it fits most rows."""
        w, found = self.w.copy(), self.fit(amounts, self.w)
        values, iterations = found[ESTIMATE, 0], np.zeros(self.rows.n_curves, np.int64)
        data = self.y, self.w, self._row_starts, self.runs.starts, self.rounding
        for _ in range(self.settings.get("robust_iters", 0)):
            if not _reweight(*data, values, w, iterations):
                break
            found = self.fit(amounts, w)
            new = found[ESTIMATE, 0]
            np.copyto(values, new, where=new == new)  # a window without weight keeps its value
        return Reweighted(w, values, found[LEVERAGE, 0], iterations)

    def sums(self, amounts: Floats) -> Floats:
        """The first four fields of `Sums`, for amounts of shape (k, m) and no robustness."""
        sums = np.empty((4, *amounts.shape))
        found = self.fit(amounts, self.w)
        _add_errors(found, self.y, self.w, self._row_starts, self.runs.starts, sums)
        return sums


@inline
def _median(values: Out, first: int, stop: int) -> float:
    """That of a range of values, which are left in another order."""
    half = (stop - first) // 2
    upper = select(values, first, stop, half)
    if (stop - first) % 2:
        return upper
    lower = values[first]
    for i in range(first, first + half):
        lower = max(lower, values[i])
    return (lower + upper) / 2


@loop
def _standardise(
    y: In, w: In, starts: IntsIn, centred: Out, scaled: Out, centres: Out, rounding: Out
) -> None:
    """Take from each curve's y their median, and divide its weights by their mean."""
    keep_small()
    for k in range(centres.size):
        first, stop, centre, typical, total = starts[k], starts[k + 1], 0.0, 0.0, 0.0
        for is_about_centre in range(2):  # the median of y, and then that of its deviations
            for i in range(first, stop):
                centred[i] = abs(y[i] - centre) if is_about_centre else y[i]
            typical = _median(centred, first, stop)
            centre = centre if is_about_centre else typical
        centres[k], rounding[k] = centre, 2e-12 * typical + 1e-15 * abs(centre)
        for i in range(first, stop if w.size else first):
            total += w[i]
        for i in range(first, stop):
            centred[i] = y[i] - centre
            scaled[i] = w[i] * ((stop - first) / total) if w.size else 1.0


@loop
def _reweight(
    y: In,
    prior: In,
    row_starts: IntsIn,
    firsts: IntsIn,
    rounding: In,
    values: In,
    w: Out,
    iterations: IntsOut,
) -> bool:
    """Give bisquare weights to the curves whose residuals are not mostly 0; say if there is one."""
    keep_small()
    sizes, shuffled, any_goes_on = np.empty(y.size), np.empty(y.size), False
    for k in range(iterations.size):
        for level in range(firsts[k], firsts[k + 1]):
            for i in range(row_starts[level], row_starts[level + 1]):
                sizes[i] = shuffled[i] = abs(y[i] - values[level])
        first, stop = row_starts[firsts[k]], row_starts[firsts[k + 1]]
        typical = _median(shuffled, first, stop)
        if typical > rounding[k]:
            for i in range(first, stop):
                u = min(sizes[i] / (CUTOFF * typical), 1.0)
                w[i] = (1 - u * u) * (1 - u * u) * prior[i]
            iterations[k], any_goes_on = iterations[k] + 1, True
    return any_goes_on


@loop
def _add_errors(found: In3, y: In, w: In, row_starts: IntsIn, firsts: IntsIn, sums: Out3) -> None:
    """Write the df, the residual df, and the mean squared residual and leave-one-out error."""
    keep_small()
    for trial in range(sums.shape[1]):
        for k in range(sums.shape[2]):
            df = squares = left_out = 0.0
            for level in range(firsts[k], firsts[k + 1]):
                for i in range(row_starts[level], row_starts[level + 1]):
                    leverage = w[i] * found[LEVERAGE, trial, level]
                    residual, slack = y[i] - found[ESTIMATE, trial, level], 1 - leverage
                    square = w[i] * residual * residual
                    df, squares = df + leverage, squares + square
                    left_out += square / (slack * slack) if slack > NO_SLACK else np.inf
            n = row_starts[firsts[k + 1]] - row_starts[firsts[k]]
            sums[0, trial, k], sums[1, trial, k] = df, n - df if n - df > NO_SLACK * n else 0.0
            sums[2, trial, k], sums[3, trial, k] = squares / n, left_out / n
