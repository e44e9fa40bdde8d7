"""The automatic rule's last step: a score sees the rows, but a curve may swing between them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.problem import Problem
from fastsmooth._select.search import Path

MARGIN = 0.2
"""Of the range of y. A curve that leaves that range by more than this swings."""
_SHARE_GIVEN_UP = 0.15
"""Of what the best fit explains. A calm fit may lose this, and the worth of some df."""
_MOST_GIVEN_UP = 300
"""In prices of a df. Among many rows, that share would make the curve plainly wrong at them."""
_WILD = 10
"""Of the range of y. A swing beyond this is worse still, so that limit does not hold for it."""
_SAME_DF = 0.05
_GRID = np.linspace(0, 1, 258)
_CURVES_AT_A_TIME = 512

Swings = Callable[[Floats, Floats, Ints], Floats]
"""How far each of some columns leaves the range of y, in such ranges, at a value of some df."""


def swings(
    problem: Problem,
    values: Floats,
    df: Floats,
    columns: Ints,
    curves_at: Callable[[Floats, Floats, Ints], Floats] | None = None,
) -> Floats:
    """`Swings` of a problem's curves, or of others on its rows, within the range of x."""
    curves_at = curves_at or problem.curves_at
    low, high = problem.rows.bounds
    found = np.zeros(columns.size)
    # A curve cannot get far in a gap that is much shorter than its bends.
    (doubtful,) = (4 * _of(problem.widest_gap, columns) * df > _of(high - low, columns)).nonzero()
    for start in range(0, doubtful.size, _CURVES_AT_A_TIME):
        some = doubtful[start : start + _CURVES_AT_A_TIME]
        own = columns[some]
        grid = np.multiply.outer(_of(high - low, own), _GRID).T + _of(low, own)
        curves = curves_at(grid, values[some], own)
        least, most = problem.y_range[0][own], problem.y_range[1][own]
        beyond = np.maximum(least - curves.min(axis=0), curves.max(axis=0) - most)
        found[some] = beyond / np.where(most > least, most - least, np.inf)
    return found


def _of(values: Any, columns: Ints) -> Any:
    """What some curves have of one value for all, or of one for each."""
    return values[columns] if isinstance(values, np.ndarray) else values


def decisive(df: Any) -> Any:
    """By how many times the price of a df a curve that swings must beat one that does not."""
    return 10 + 2 * df


def without_swings(path: Path, price: Floats, correlation: Floats, swing: Swings) -> Path:
    """The path with a score of inf for the candidates that beat the best one that does not swing.

    That one must be smoother, if any is. It must not be decisively worse: where a far x makes every
    good fit swing on its way there, the fit to all the other rows matters more. But the closer the
    noise is to a random walk, the less the data say about where the trend ends and noise begins.
    """
    best, columns = path.best()
    columns = columns[np.isfinite(path.score[best, columns])]
    chosen = best[columns], columns
    reach = np.zeros(price.size)
    reach[columns] = swing(path.value[chosen], path.df[chosen], columns)
    (columns,) = (reach > MARGIN).nonzero()
    if not columns.size:
        return path
    each = np.arange(price.size)
    lowest, df = path.score[best, each], path.df[best, each]
    is_smoothest = df < np.fmin.reduce(path.df) + 0.5
    eligible = np.where((path.df <= df) | is_smoothest, path.score, np.inf)
    explained = (
        np.where((eligible < np.inf) & (path.df <= df), eligible, lowest).max(axis=0) - lowest
    )
    given_up = _SHARE_GIVEN_UP * explained
    given_up = np.where(reach > _WILD, given_up, np.minimum(given_up, _MOST_GIVEN_UP * price))
    limit = lowest + decisive(df) * price + np.maximum(given_up, correlation**4 / 2 * explained)
    score, ranking = path.score.copy(), np.lexsort((path.df, eligible), axis=0)
    for rank in range(1, len(score)):
        columns = columns[eligible[ranking[rank, columns], columns] < limit[columns]]
        if not columns.size:
            break
        tried = ranking[rank, columns], columns
        # A search crowds about the best, and those that are all but the same swing as it does.
        still = np.abs(path.df[tried] - df[columns]) < _SAME_DF * df[columns]
        new = ~still
        still[new] = swing(path.value[tried][new], path.df[tried][new], columns[new]) > MARGIN
        calm = columns[~still]
        score[:, calm] = np.where(score[:, calm] < score[tried][~still], np.inf, score[:, calm])
        columns = columns[still]
    return path._replace(score=score)
