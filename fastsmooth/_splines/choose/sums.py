"""What spline fits leave for the criteria. Only leave-one-out needs another pass over the rows.

A *table* holds the fields of `Sums` as one array, by field, value of λ and curve.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.threads import run
from fastsmooth._select.criteria import Rule, Sums
from fastsmooth._select.problem import by_value
from fastsmooth._splines.basis.mesh import penalty_root
from fastsmooth._splines.reduce.press import press
from fastsmooth._splines.solve.system import System

_CELLS_AT_ONCE = 1 << 16
"""Over all the values of λ whose fits are held together."""
MOST_LOOSENESS = 10
"""Of one interval, so that a single wide gap does not outweigh the fit to all the rows."""
_LEAST_RESIDUAL_DF = 1e-9
"""Of the rows: less than this is rounding error."""


class Trial(NamedTuple):
    """Some curves of a system at some values of λ."""

    system: System
    lams: Floats
    columns: Ints


def tables_of(rows: Source, rule: Rule, trials: Sequence[Trial]) -> list[Floats]:
    """A table for each trial, in at most one pass. Undetermined fits have infinite squares."""
    n, weight = rows.n_rows, rows.total_weight
    tables = [np.full((len(Sums._fields), t.lams.size, t.columns.size), np.nan) for t in trials]
    passes = {}
    for k, (system, lams, columns) in enumerate(trials):
        sums, summary = Sums(*tables[k]), system.summary.take(columns)
        sums.looseness[:] = 0
        if system.order is not None and rule.criterion in ("auto", "gcv"):
            df, rss, _ = system.statistics(lams, summary)
        else:
            fits = system.solve(lams, summary)
            df = np.array([system.space.size]) if system.order is None else fits.df
            rss = fits.rss
            if system.order is None and not system.determines(fits):
                rss = np.full(rss.shape, np.inf)
            elif rule.is_automatic:
                sums.looseness[:] = _looseness(system, fits.roots[0])
            elif rule.criterion == "loocv":
                mesh = system.space.mesh
                passes[k] = partial(press, mesh, fits.curves, summary.centre, fits.roots, columns)
            elif rule.criterion == "reml":
                log_det = system.log_det(lams, fits.pivots) / max(n - system.free, 1)
                sums.penalized[:], sums.log_det[:] = fits.objective / weight, log_det[:, None]
        sums.df[:], sums.squares[:] = df[:, None], rss / weight
        sums.residual_df[:] = residual_df(n, df)[:, None]
    for k, totals in zip(passes, rows.reduce_each(list(passes.values())), strict=True):
        squares, interpolated_rows = totals[:, :-1], totals[:, -1:]
        Sums(*tables[k]).left_out[:] = np.where(interpolated_rows, np.inf, squares / weight)
    return tables


def residual_df(n: Any, df: Floats) -> Floats:
    """What a fit to n rows leaves."""
    return np.where(n - df > _LEAST_RESIDUAL_DF * n, n - df, 0)


def _looseness(system: System, roots: Floats) -> float:
    """How far the intervals' leverage would grow, were their rows spread evenly over them."""
    inner, summary = slice(1, -1), system.summary
    evenly = np.square(penalty_root(roots.shape[1], 0) @ roots[inner]).sum(axis=(1, 2))
    as_they_are = np.square(summary.r[inner] @ roots[inner]).sum(axis=(1, 2))
    return float(np.clip(summary.mass[inner] * evenly - as_they_are, 0, MOST_LOOSENESS).sum())


def shared_table(rows: Source, rule: Rule, system: System, lams: Floats, columns: Ints) -> Floats:
    """The table of curves that share their λ, and so their rotations."""
    size = max(_CELLS_AT_ONCE // system.space.mesh.size // WIDTH, 1) * WIDTH

    def of_curves(block: Ints) -> Floats:
        trials = (Trial(system, lams[k : k + size], block) for k in range(0, lams.size, size))
        return np.hstack([tables_of(rows, rule, [trial])[0] for trial in trials])

    return np.concatenate(run(of_curves, system.blocks(columns)), axis=2)


class Interpolant:
    """The tables of many curves, each at its own λ, from those at some λ that they share.

    The sums have their poles at λ ≤ 0, which is π away from any real log λ. So 16 Chebyshev nodes
    give them to about 1e-13 within 1 of their centre, for far less than a sweep for each curve.
    """

    _NODES = chebyshev.chebpts1(16)
    _TO_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, 15))

    def __init__(self, table_at: Callable[[Floats, Ints], Floats], m: int) -> None:
        self._table_at = table_at
        # Each curve's latest series is kept, since its next values mostly have the same centre.
        self._centres, self._converged = np.full(m, np.nan), np.zeros(m, bool)
        self._series = np.zeros((len(Sums._fields), self._NODES.size, m))

    def __call__(self, lams: Floats, columns: Ints) -> tuple[Floats, NDArray[np.bool_]]:
        """The table of some curves with a column of λ each, and whether each curve's holds."""
        logs = np.log(lams)
        centres = np.rint(logs.min(axis=0) + logs.max(axis=0)) / 2
        near = np.abs(logs - centres).max(axis=0) <= 1
        new = near & (centres != self._centres[columns])
        for centre, which in by_value(centres[new], new.sum()):
            self._expand(centre, columns[new][which])
        terms = chebyshev.chebvander(logs - centres, self._NODES.size - 1)
        table = np.einsum("kjt,ftj->fkj", terms, self._series[..., columns])
        return table, near & self._converged[columns]

    def _expand(self, centre: float, columns: Ints) -> None:
        table = self._table_at(np.exp(centre + self._NODES), columns)
        series = self._TO_SERIES @ np.where(np.isinf(table), 0, table)
        slow = np.abs(series[:, -2:]).max(axis=1) > 1e-11 * np.abs(table).max(axis=1)
        self._centres[columns], self._series[..., columns] = centre, series
        self._converged[columns] = ~(slow | np.isinf(table).any(axis=1)).any(axis=0)
