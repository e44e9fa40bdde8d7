"""What the order of a series shows before any fit: runs of outliers, and true peaks.

Least squares may follow a run of outliers, and then no residual shows it. It may also cut off the
top of a peak, which then loses its weight row by row. But outliers are reached in one jump, and a
peak by degrees.
"""

import numpy as np

from fastsmooth._data.sample import UNIT_WEIGHTS, Sample, phase_of
from fastsmooth._losses.along import Along, Bins, median, resolution
from fastsmooth._runtime.compile import Floats, In, Out, inline, loop

_FEWEST_ROWS = 20
_MANY_ROWS = 1 << 14
_STRETCHES = 8
"""Of more rows, so many are looked at first, in so many stretches."""
_MOST_TIED = 0.1
_LONGEST_RUN = 6
_PRICE_OF_A_RUN = 6.0
"""In variances of the noise, as are the next two."""
_PRICE_OF_A_ROW = 4.0
_DEAREST_BEND = 400.0
_FLANK = 3
"""The fewest steps on each side of a peak."""
_LONGEST_FLANK = 5
"""No more steps count, or a season would make the jump of a cloud look small."""
_LEVEL = 2.5
"""How uneven the top of a peak may be. This and the next are in deviations of the noise."""
_LOWEST_PEAK = 5.0


class Series:
    """Rows in order of x or its phase, of which few tie, with the `deviation` of their noise."""

    def __init__(self, rows: Sample, period: float) -> None:
        self._rows, self._period = rows, period
        self._x, self._y = phase_of(rows.x, period), rows.y[:, 0]
        # A low quantile, since a run of outliers disturbs two more differences than it has rows.
        # That of normal noise is 1.055σ.
        bends = np.abs(np.diff(self._y, 2))
        usual = max(np.sort(bends)[bends.size // 3] / 1.055, resolution(self._y) / 2, 1e-150)
        # Where the noise is larger, its own jumps would pass for runs and its own swings for peaks.
        local = Bins(self._x[1:-1], UNIT_WEIGHTS, period).local_size(bends, usual / 4)
        ratios = np.maximum(local.values / median(local.values), 1)
        self.deviation = local._replace(values=usual * ratios)
        self._deviations = self.deviation(self._x)
        self._kept = np.zeros(rows.n_rows)
        _smoothest_path(self._y, self._deviations, self._kept)

    @classmethod
    def of(cls, rows: Sample, period: float) -> "Series | None":
        """None, if the rows are few or have no one order, or are many and show nothing."""
        if rows.n_rows > _MANY_ROWS:
            length = _MANY_ROWS // _STRETCHES
            starts = np.linspace(0, rows.n_rows - length, _STRETCHES).astype(np.int64)
            some = cls.of(rows.rows((starts[:, None] + np.arange(length)).ravel()), period)
            if not (some and (some._has_clear_runs() or some.peaks())):
                return None
        ties = np.count_nonzero(np.diff(phase_of(rows.x, period)) == 0)
        is_series = rows.n_rows >= _FEWEST_ROWS and ties <= _MOST_TIED * rows.n_rows
        return cls(rows, period) if is_series else None

    def peaks(self) -> Along | None:
        """A function that is 1 over each peak and dip, and else 0; if there are any."""
        inside = np.zeros(self._x.size)
        _mark_peaks(self._y, self._deviations, self._kept, inside)
        (changes,) = np.nonzero(np.diff(inside))
        ends = np.union1d(changes, changes + 1)
        return Along(self._x[ends], inside[ends], self._period) if ends.size else None

    def _has_clear_runs(self) -> bool:
        """Whether outliers lie side by side far more often than by chance."""
        (kept,) = np.nonzero(self._kept)
        path = np.interp(np.arange(self._y.size), kept, self._y[kept])
        far = (np.abs(self._y - path) > _LOWEST_PEAK * self._deviations).astype(float)
        return bool(far[1:] @ far[:-1] > 2 * far.sum() * far.mean() + 2 * _STRETCHES)

    def without_runs(self) -> Sample | None:
        """The rows that are no outliers, if those come in runs."""
        kept = self._kept
        return None if (kept[1:] + kept[:-1]).all() else self._rows.rows(np.flatnonzero(kept))


def bridged(kept: Sample, period: float, rows: Sample) -> Sample:
    """Some rows with the y of those that are kept, and straight lines across the others."""
    places = phase_of(rows.x, period), phase_of(kept.x, period)
    return rows.with_y(np.interp(*places, kept.y[:, 0])[:, None])


@inline
def _foot(y: Floats, top: int, way: int, sign: float, deviation: float) -> int:
    """The row to which y falls from a top by degrees, going one way; or −1 if it does not."""
    last = y.size - 1 if way > 0 else 0
    shoulder = top
    for _ in range(_FLANK):
        if shoulder != last and abs(y[top] - y[shoulder + way]) < _LEVEL * deviation:
            shoulder += way
    foot, longest, steps = shoulder, 0.0, 0
    for _ in range(_LONGEST_FLANK):
        if foot != last and sign * (y[foot] - y[foot + way]) > 0:
            foot, longest = foot + way, max(longest, abs(y[foot] - y[foot + way]))
    for i in range(shoulder, foot, way):
        steps += abs(y[i] - y[i + way]) > longest / 4
    height = abs(y[top] - y[foot])
    return foot if steps >= _FLANK and height > max(2 * longest, _LOWEST_PEAK * deviation) else -1


@loop
def _mark_peaks(y: In, deviations: In, kept: In, inside: Out) -> None:
    """Mark each rise and fall, or fall and rise, that takes several steps on both sides.

    The smoothest path may skip the top of a sharp peak. What it skips beside a top are outliers.
    """
    for top in range(1, y.size - 1):
        sign = 1.0 if y[top] > y[top - 1] else -1.0
        if sign * (y[top] - y[top + 1]) >= 0:
            deviation = deviations[top]
            left, right = _foot(y, top, -1, sign, deviation), _foot(y, top, 1, sign, deviation)
            for i in range(left + 1, right if left >= 0 else 0):
                inside[i] = max(inside[i], kept[i], 1 - kept[top])


@inline
def _bend(y: Floats, i: int, j: int, k: int, deviation: float) -> float:
    """The squared change of slope at row j, over its variance. The curve adds some across a gap."""
    left, right = 1 / (j - i), 1 / (k - j)
    change = ((y[k] - y[j]) * right - (y[j] - y[i]) * left) / deviation
    variance = 2 * (left * left + left * right + right * right) + (k - i - 2) / 2
    return min(change * change / variance, _DEAREST_BEND)


@inline
def _price(skipped: int) -> float:
    return _PRICE_OF_A_RUN + _PRICE_OF_A_ROW * skipped if skipped else 0.0


@loop
def _smoothest_path(y: In, deviations: In, kept: Out) -> None:
    """Mark the rows on the path of least bending, which may skip some at a price, by Viterbi.

    A state is the last row, and how many were skipped before it.
    """
    n, gaps = y.size, _LONGEST_RUN + 1
    recent, before = np.full((gaps + 1, gaps), np.inf), np.zeros((n, gaps), np.int8)
    for k in range(1, n):
        here = k % (gaps + 1)  # the costs of earlier rows are no longer needed
        for gap in range(gaps):
            recent[here, gap] = np.inf
        for gap in range(min(gaps, k)):
            j = k - 1 - gap
            if j < gaps:  # the path may begin at j
                recent[here, gap], before[k, gap] = _price(j) + _price(gap), -1
            for earlier in range(min(gaps, j)):
                cost = recent[j % (gaps + 1), earlier] + _price(gap)
                if cost < recent[here, gap]:
                    cost += _bend(y, j - 1 - earlier, j, k, deviations[j])
                    if cost < recent[here, gap]:
                        recent[here, gap], before[k, gap] = cost, earlier
    k, gap, least = n - 1, 0, np.inf
    for last in range(n - gaps, n):
        for other in range(gaps):
            cost = recent[last % (gaps + 1), other] + _price(n - 1 - last)
            if cost < least:
                k, gap, least = last, other, cost
    kept[k] = 1
    while gap >= 0:
        k, gap = k - 1 - gap, int(before[k, gap])
        kept[k] = 1
