"""The criteria of spline fits. Only leave-one-out needs another pass over the rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._results.model import Problem, by_value
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.search import Scores
from fastsmooth._splines.basis.mesh import penalty_root
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.press import press
from fastsmooth._splines.solve.system import System

_MOST_LOST = 0.01
_DECISIVE = 12.0
"""A gain in twice the log likelihood that chance gives about once in a thousand times."""
_WILD = 1e3
"""A variance of the curve, over that of one row."""
_FAR = 20
"""The range of x over its interquartile range."""


class Trial(NamedTuple):
    """Some curves of a system at some values of λ."""

    system: System
    lams: Floats
    columns: Ints


def gcv(rss: Floats, df: Floats, n: int, cost: Floats | float = 1.0) -> Floats:
    """The GCV score times the total weight, with a row for each df, counted `cost` times."""
    slack = 1 - cost * df[:, None] / n
    return np.where(slack > 1e-9, rss / np.maximum(slack, 1e-9) ** 2, np.inf)


def _left_out(squares: Floats, lost: Floats, lams: Floats, n: int) -> Floats:
    """The leave-one-out totals, given how many rows have a leverage that rounds to 1.

    A few far outliers in x have one at every useful λ > 0, though their errors are finite. They say
    nothing about λ, so they are charged as GCV would charge them.
    """
    usable = (lost == 0) | ((lams > 0) & (lost <= _MOST_LOST * n))
    return np.where(usable[:, None] & ~np.isnan(squares), gcv(squares, lost, n), np.inf)


def score_trials(rows: Source, criterion: str, trials: Sequence[Trial]) -> list[Floats]:
    """Each trial's scores, df, GCV scores and looseness, of shape (4, values of λ, columns).

    Undetermined fits score inf. Looseness is the highest variance of the curve, averaged over an
    interval, over that of one row.
    """
    n, weight = rows.n_rows, rows.total_weight
    tables, roundings, passes = [], [], {}
    for k, (system, lams, columns) in enumerate(trials):
        summary = system.summary.take(columns)
        fits = system.solve(lams, summary)
        df, rss, objective, curves, roots, pivots = fits
        table = np.full((4, lams.size, columns.size), np.inf)
        tables.append(table)
        roundings.append(summary.rounding)
        if system.order is None:
            df[:] = system.space.size
        table[1] = df[:, None]
        if system.order is None and not system.determines(fits):
            continue
        table[0] = table[2] = gcv(rss, df, n)
        table[3] = _looseness(roots)[:, None] * (weight / n)
        if criterion == "loocv":
            passes[k] = partial(press, system.space.mesh, curves, summary.centre, roots, columns)
        elif criterion == "reml":
            growth = system.log_det(lams, pivots) / max(n - system.free, 1)
            table[0] = objective * np.exp(np.minimum(growth, 100))[:, None]
    for k, totals in zip(passes, rows.reduce_each(list(passes.values())), strict=True):
        tables[k][0] = _left_out(totals[:, :-1], totals[:, -1], trials[k].lams, n)
    for table, rounding in zip(tables, roundings, strict=True):
        # Scores at the level of rounding tie at 0, so that the smoothest such fit is taken.
        table[::2] = np.where(table[::2] <= weight * rounding, 0, table[::2] / weight)
    return tables


def _looseness(roots: Floats) -> Floats:
    at_nodes = penalty_root(roots.shape[2], 0) @ roots[:, 1:-1]
    return np.einsum("kcpj,kcpj->kc", at_nodes, at_nodes).max(axis=1)


class Interpolant:
    """The tables of many curves, each at its own λ, from those at some λ that they share.

    A criterion has its poles at λ ≤ 0, which is π away from any real log λ. So 16 Chebyshev nodes
    give it to about 1e-13 within 1 of their centre, for far less than a sweep for each curve.
    """

    _NODES = chebyshev.chebpts1(16)
    _TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, 15))

    def __init__(self, table_at: Callable[[Floats, Ints], Floats], m: int) -> None:
        self._table_at = table_at
        self._centres, self._series = np.full(m, np.nan), np.zeros((4, self._NODES.size, m))

    def __call__(self, lams: Floats, columns: Ints) -> Floats:
        """The table of some curves with a column of λ each; NaN for one that it cannot give."""
        logs = np.log(lams)
        wanted = np.rint(logs.min(axis=0) + logs.max(axis=0)) / 2
        new = ~_covers(self._centres[columns], logs) & _covers(wanted, logs)
        for centre, which in by_value(wanted[new], new.sum()):
            self._expand(centre, columns[new][which])
        centres = self._centres[columns]
        terms = chebyshev.chebvander(logs - centres, self._NODES.size - 1)
        table = np.einsum("kjt,ftj->fkj", terms, self._series[..., columns])
        return np.where(_covers(centres, logs), table, np.nan)

    def _expand(self, centre: float, columns: Ints) -> None:
        table = self._table_at(np.exp(centre + self._NODES), columns)
        with np.errstate(invalid="ignore"):
            series = self._TO_SERIES @ table
        converged = np.abs(series[0, -2:]).max(axis=0) < 1e-11 * table[0].min(axis=0)
        self._centres[columns] = centre
        self._series[..., columns] = np.where(converged, series, np.nan)


def _covers(centres: Floats, logs: Floats) -> NDArray[np.bool_]:
    return np.abs(logs - centres).max(axis=0) <= 1


class Referee:
    """Keeps an automatic search from two accidents, judging by the table of its scan.

    Far outliers in x have leave-one-out errors that swamp all others; GCV then scores instead. And
    noise within tight clumps of x can favour a curve that swings wildly between them; such a curve
    has to win decisively.
    """

    def __init__(self, n: int, criterion: str, space: Space, table: Floats) -> None:
        self._n = n
        score, df, gcvs, looseness = table
        each = np.arange(score.shape[1])
        gcvs = np.where(df > n / 2, np.inf, gcvs)  # it is erratic near interpolation
        best, winner = gcvs.argmin(axis=0), score.argmin(axis=0)
        self._swamped = np.zeros(each.size, bool)
        if criterion == "loocv" and _has_far_outliers(space):
            self._swamped = self._beats(gcvs[best, each], df[best, each], table[2, winner, each])
        self._to_beat = np.where(looseness < _WILD, self._criterion(table), np.inf).min(axis=0)

    def __call__(self, table: Floats) -> Scores:
        score, (_, df, _, looseness) = self._criterion(table), table
        lucky = (looseness >= _WILD) & (score < self._to_beat)
        if lucky.any():
            score[lucky & ~self._beats(score, df, self._to_beat)] = np.inf
        return Scores(score, df)

    def _criterion(self, table: Floats) -> Floats:
        score, df, gcvs, _ = table
        return np.where(self._swamped, np.where(df > 0.8 * self._n, np.inf, gcvs), score)

    def _beats(self, score: Floats, df: Floats, other: Floats) -> NDArray[np.bool_]:
        return score < other * np.exp(-_DECISIVE / np.maximum(self._n - df, 1))


class RefereedProblem(Problem):
    """A problem whose search over all values, which starts with `scan`, has a `Referee`."""

    rows: Source
    criterion: str
    costly = True
    _searching = False
    _referee: Referee | None = None

    def _scores(self, finest: Space, table: Floats) -> Scores:
        if not self._searching:
            return Scores(table[0], table[1])
        if self._referee is None:
            self._referee = Referee(self.rows.n_rows, self.criterion, finest, table)
        return self._referee(table)


def _has_far_outliers(space: Space) -> bool:
    knots, quarter = space.knots, space.knots.size // 4
    return knots.size > 1 and space.high - space.low > _FAR * (knots[~quarter] - knots[quarter])
