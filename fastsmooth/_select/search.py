"""The one search for the amount of smoothing.

Criteria have several local minima and flat ends, so the whole range is scanned first. Then every
dip that might hold the lowest score is refined, on a log scale. All curves advance together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats, In2, Ints, IntsOut, Out2, Out3, inline, loop
from fastsmooth._runtime.lanes import keep_small

PATH = np.dtype([("value", np.float64), ("df", np.float64), ("score", np.float64)])
_MAX_ROUNDS = 60
_GOLDEN = 0.381966


class Scores(NamedTuple):
    """A criterion and the degrees of freedom, with a row per value and a column per curve."""

    score: Floats
    df: Floats


Scorer = Callable[[Floats], Scores]
"""Scores values of shape (k, 1) or (k, m). A NaN value asks for nothing."""


class Path(NamedTuple):
    """What was tried, with a column per curve. A shorter column ends in NaN."""

    value: Floats
    df: Floats
    score: Floats

    @classmethod
    def of(cls, score: Scorer, values: Floats) -> "Path":
        """Try some values."""
        return cls.at(values, score(values))

    @classmethod
    def at(cls, values: Floats, found: Scores) -> "Path":
        """Values that were tried."""
        scores, df = found
        blank = np.empty(scores.shape)
        np.minimum(values, 0, out=blank)  # 0, or NaN where nothing was asked
        each = [np.add(field, blank, order="C") for field in (values, df, scores)]
        return cls(*each)

    def merged(self, other: "Path") -> "Path":
        """Both paths together, in increasing value."""
        both = np.empty((3, len(self.value) + len(other.value), self.value.shape[1]))
        _merge(*self, *other, both)  # type: ignore[call-arg]
        return Path(both[0], both[1], both[2])

    def replaced(self, curves: NDArray[np.bool_], other: "Path") -> "Path":
        """The path with the columns of some curves from another."""
        both = np.full((2, 3, max(len(self.value), len(other.value)), curves.size), np.nan)
        both[0, :, : len(self.value)], both[1, :, : len(other.value)] = self, other
        fields = np.where(curves, both[1], both[0])
        return Path(*fields[:, : np.count_nonzero(~np.isnan(fields[0]).all(axis=1))])

    def best(self) -> tuple[Ints, Ints]:
        """The index of each curve's lowest score; among equal ones, that with the fewest df."""
        rows, columns = np.empty(self.df.shape[1], np.int64), np.arange(self.df.shape[1])
        _find_best(np.ascontiguousarray(self.df), np.ascontiguousarray(self.score), rows)
        return rows, columns

    def records(self) -> NDArray[Any]:
        """As users see it."""
        records = np.empty(self.value.shape, PATH)
        records["value"], records["df"], records["score"] = self
        return records


def minimize(score: Scorer, scan: Floats, batch: int, tolerance: float) -> Path:
    """Try a scan, and `refine` it."""
    return refine(score, Path.of(score, np.sort(scan, axis=0)), batch, tolerance)


def refine(score: Scorer, path: Path, batch: int, tolerance: float) -> Path:
    """Add `batch` values at a time to a path, until the best is within `tolerance` in its log."""
    for _ in range(_MAX_ROUNDS if tolerance < np.inf else 0):
        values = np.empty((batch, path.value.shape[1]))
        if not _propose(path.value, path.score, tolerance, values):
            break
        path = path.merged(Path.of(score, values))
    return path


@loop
def _merge(
    value: In2, df: In2, score: In2, new_value: In2, new_df: In2, new_score: In2, both: Out3
) -> None:
    """Sort each curve's two paths into one, by insertion: the first is mostly in order."""
    keep_small()
    old = len(value)
    for i in range(both.shape[1]):
        for j in range(both.shape[2]):
            if i < old:
                entry = value[i, j], df[i, j], score[i, j]
            else:
                entry = new_value[i - old, j], new_df[i - old, j], new_score[i - old, j]
            k = i
            while k and not (both[0, k - 1, j] <= entry[0] or np.isnan(entry[0])):
                for field in range(3):
                    both[field, k, j] = both[field, k - 1, j]
                k -= 1
            both[0, k, j], both[1, k, j], both[2, k, j] = entry


@loop
def _find_best(df: In2, score: In2, rows: IntsOut) -> None:
    keep_small()
    for j in range(rows.size):
        rows[j], lowest, fewest = 0, np.inf, np.inf
        for i in range(len(score)):
            if score[i, j] < lowest or (score[i, j] == lowest and df[i, j] < fewest):
                rows[j], lowest, fewest = i, score[i, j], df[i, j]


@loop
def _propose(value: In2, score: In2, tolerance: float, proposed: Out2) -> bool:
    """Fill each curve's next values, or NaN if it is done. Return whether any curve goes on."""
    batch, m = proposed.shape
    going = False
    for j in range(m):
        best = np.inf
        for i in range(len(score)):
            best = score[i, j] if score[i, j] < best else best
        # Of the dips that are not yet pinned down, take the one that could reach lowest.
        reach, middle, left, right, vertex = best, np.nan, 0.0, 0.0, 0.0
        for i in range(1, len(score) - 1):
            here = score[i, j]
            rise_left, rise_right = score[i - 1, j] - here, score[i + 1, j] - here
            # Rises at the level of rounding are a flat end, not a dip.
            if not (rise_left >= 0 and rise_right >= 0 and rise_left + rise_right > 1e-13 * here):
                continue
            a, b = np.log(value[i, j] / value[i - 1, j]), np.log(value[i + 1, j] / value[i, j])
            if not 2 * tolerance < a + b < np.inf:
                continue
            # The parabola through the three points is bend·(t − shift)², plus a constant.
            bend = (rise_left / a + rise_right / b) / (a + b)
            shift = (b - rise_right / b / bend) / 2
            close = abs(shift) < tolerance or bend * shift * shift < 1e-10 * here
            settled = close and a + b < 8 * np.sqrt(tolerance) and batch > 1
            # A convex dip falls no lower than either side's slope, carried across the other side.
            low = here - max(rise_left * b / a, rise_right * a / b)
            if low < reach and not settled:
                reach, middle, left, right, vertex = low, value[i, j], -a, b, shift
        going |= reach < best
        for k in range(batch):
            proposed[k, j] = middle * np.exp(_step(k, batch, left, right, vertex, tolerance))
    return going


@inline
def _step(k: int, batch: int, left: float, right: float, vertex: float, tolerance: float) -> float:
    """The k-th trial within a bracket, as a logarithm from its lowest point so far."""
    width, half = right - left, batch // 2
    if batch == 1:
        # The parabola's vertex, unless it would leave the bracket much as it is.
        if abs(vertex) > max(0.5 * tolerance, 0.05 * width):
            return vertex
        return _GOLDEN * (right if right > -left else left)
    if width < 2 and abs(vertex) < width:
        # Close in, a parabola is good: crowd about its vertex.
        room = min(vertex - left, right - vertex, width / 8)
        return vertex + (k - half) * room / (half + 0.5)
    return left * (k + 1) / (half + 1) if k < half else right * (k - half + 1) / (batch - half + 1)
