"""The one search for the amount of smoothing.

Criteria have several local minima and flat ends, so the whole range is scanned first. Then every
dip that might hold the lowest score is refined, on a log scale. All curves advance together.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats, In2, Out, Out2, loop

PATH = np.dtype([("value", np.float64), ("df", np.float64), ("score", np.float64)])
_MAX_ROUNDS = 60
_GOLDEN = 0.381966


class Scores(NamedTuple):
    """A criterion and the degrees of freedom, with a row per value and a column per curve."""

    score: Floats
    df: Floats


Scorer = Callable[[Floats], Scores]


def _extended(table: Floats | None, score: Scorer, values: Floats) -> Floats:
    """A path with rows for more values. As a table, it has three columns for each curve."""
    scores, df = score(values)
    rows = np.empty((len(scores), 3 * scores.shape[1]))
    rows[:, ::3], rows[:, 1::3], rows[:, 2::3] = values, df, scores
    return rows if table is None else np.concatenate((table, rows))


def _call(step: Any, plain: bool, *args: Any) -> Any:
    """Call a loop; if `plain`, as Python, which for one value at a time beats compiling it."""
    if not plain:
        return step(*args)
    with np.errstate(all="ignore"):
        return step.__wrapped__(*args)


def _outcome(table: Floats, plain: bool = False) -> tuple[Floats, NDArray[Any]]:
    values = np.empty(table.shape[1] // 3)
    _call(_lowest, plain, table, values)
    return values, table.view(PATH)


def best_of(score: Scorer, values: Floats) -> tuple[Floats, NDArray[Any]]:
    """Each curve's best among values of shape (k, 1), and the path."""
    return _outcome(_extended(None, score, values))


def minimize(
    score: Scorer, scan: Floats, batch: int, tolerance: float, costly: bool = False
) -> tuple[Floats, NDArray[Any]]:
    """Each curve's best value, and the path in increasing value, padded with NaN.

    Beside `costly` scores, the search for one curve is not worth compiling.
    """
    table = _extended(None, score, np.sort(scan)[:, None])
    plain = (batch == 1 or costly) and table.shape[1] == 3
    for _ in range(_MAX_ROUNDS if tolerance < np.inf else 0):
        values = np.empty((batch, table.shape[1] // 3))
        if not _call(_propose, plain, table, tolerance, values):
            break
        table = _extended(table, score, values)
        if plain:
            table = table[table[:, 0].argsort(kind="stable")]
        else:
            _sort_last_rows(table, batch)
    return _outcome(table, plain)


@loop
def _lowest(path: In2, values: Out) -> None:
    """Each curve's best value; among equal scores, that with the fewest degrees of freedom."""
    for j in range(values.size):
        values[j], fewest, best = path[0, 3 * j], np.inf, np.inf
        for i in range(len(path)):
            df, score = path[i, 3 * j + 1], path[i, 3 * j + 2]
            if score < best or (score == best and df < fewest):
                values[j], fewest, best = path[i, 3 * j], df, score


@loop
def _sort_last_rows(path: Out2, count: int) -> None:
    """Move each curve's newest rows into place. A row with a NaN value stays last, all NaN."""
    for j in range(0, path.shape[1], 3):
        for new in range(len(path) - count, len(path)):
            value, df, score, i = path[new, j], path[new, j + 1], path[new, j + 2], new
            if np.isnan(value):
                df = score = value
            while i and value == value and not path[i - 1, j] <= value:
                for k in range(j, j + 3):
                    path[i, k] = path[i - 1, k]
                i -= 1
            path[i, j], path[i, j + 1], path[i, j + 2] = value, df, score


@loop
def _propose(path: In2, tolerance: float, values: Out2) -> bool:
    """Fill each curve's next values, or NaN if it is done. Return whether any curve goes on."""
    batch, m = values.shape
    going = False
    for j in range(m):
        value, score = 3 * j, 3 * j + 2
        best = np.inf
        for i in range(len(path)):
            if path[i, score] < best:
                best = path[i, score]
        # Of the dips that are not yet pinned down, take the one that could reach lowest.
        reach, left, middle, right, vertex = best, 0.0, 0.0, 0.0, 0.0
        for i in range(1, len(path) - 1):
            here = path[i, score]
            rise_left, rise_right = path[i - 1, score] - here, path[i + 1, score] - here
            # Rises at the level of rounding are a flat end, not a dip.
            if not (rise_left >= 0 and rise_right >= 0) or here == np.inf:
                continue
            if rise_left + rise_right <= 1e-13 * abs(here):
                continue
            a = np.log(path[i, value] / path[i - 1, value])
            b = np.log(path[i + 1, value] / path[i, value])
            if not 2 * tolerance < a + b < np.inf:
                continue
            # A convex dip falls no lower than either side's slope, carried across the other side.
            low = here - max(rise_left * b / a, rise_right * a / b)
            bend = (rise_left / a + rise_right / b) / (a + b)
            tilt = rise_right / b - bend * b
            shift = -0.5 * tilt / bend
            if batch > 1 and 1 < i < len(path) - 2:
                # Two more neighbours give a quartic, whose vertex often saves a round.
                c = np.log(path[i, value] / path[i - 2, value])
                d = np.log(path[i + 2, value] / path[i, value])
                left_term = (path[i - 2, score] - here - c * (bend * c - tilt)) / (c - a)
                right_term = (path[i + 2, score] - here - d * (bend * d + tilt)) / (d - b)
                left_term, right_term = -left_term / (c * (c + b)), right_term / (d * (d + a))
                growth = (right_term - left_term) / (c + d)
                better = shift
                for _ in range(3):
                    t = better
                    cubic, cubic_slope = t * (t + a) * (t - b), t * (3 * t + 2 * (a - b)) - a * b
                    extra = cubic_slope * (left_term + growth * (t + c)) + cubic * growth
                    better = shift - 0.5 * extra / bend
                if abs(better - shift) < 0.25 * min(a, b):
                    shift = better
            close = abs(shift) < tolerance or bend * shift * shift < 1e-10 * abs(here)
            settled = close and a + b < 8 * np.sqrt(tolerance) and batch > 1
            if low < reach and not settled:
                reach, left, middle, right, vertex = low, -a, path[i, value], b, shift
        going |= reach < best
        width = right - left
        for k in range(batch):
            if batch == 1:
                # The parabola's vertex, unless it would leave the bracket much as it is.
                step = vertex
                if not abs(vertex) > max(0.5 * tolerance, 0.05 * width):
                    step = _GOLDEN * (right if right > -left else left)
            elif width < 2 and abs(vertex) < width:
                # Close in, a parabola is good: crowd about its vertex.
                room = min(vertex - left, right - vertex, width / 8)
                step = vertex + (k - batch // 2) * room / (batch // 2 + 0.5)
            else:
                half = batch // 2
                step = left * (k + 1) / (half + 1)
                if k >= half:
                    step = right * (k - half + 1) / (batch - half + 1)
            values[k, j] = middle * np.exp(step) if reach < best else np.nan
    return going
