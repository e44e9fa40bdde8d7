"""The criteria of spline fits. Only leave-one-out needs another pass over the rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.model import ratio
from fastsmooth._core.search import Scores
from fastsmooth._splines.rows import Rows
from fastsmooth._splines.summary import press
from fastsmooth._splines.system import System

_MOST_LOST = 0.01
_NEEDS = {"loocv": ("curves", "roots"), "gcv": ("rss",), "reml": ("objective", "pivots")}


class Trial(NamedTuple):
    """Some curves of a system at some values of λ."""

    system: System
    lams: Floats
    columns: Ints


def gcv(rss: Floats, df: Floats, n: int) -> Floats:
    """The GCV score times the total weight, with a row for each df."""
    slack = 1 - df[:, None] / n
    return ratio(rss, np.where(slack > 1e-9, slack**2, 0))


def _left_out(squares: Floats, lost: Floats, lams: Floats, n: int) -> Floats:
    """The leave-one-out totals, given how many rows have a leverage that rounds to 1.

    A few far outliers in x have one at every useful λ > 0, though their errors are finite. They say
    nothing about λ, so they are charged as GCV would charge them.
    """
    usable = (lost == 0) | ((lams > 0) & (lost <= _MOST_LOST * n))
    return np.where(usable[:, None] & ~np.isnan(squares), gcv(squares, lost, n), np.inf)


def score_trials(rows: Rows, criterion: str, trials: Sequence[Trial]) -> list[Scores]:
    """Each trial's scores and df, of shape (values of λ, columns). Undetermined fits score inf."""
    n, weight = rows.sample.x.size, rows.sample.total_weight
    results, passes = [], {}
    for k, (system, lams, columns) in enumerate(trials):
        summary = system.summary.take(columns)
        checked = ("roots", "pivots") if system.order is None else ()
        df, *found = system.solve(lams, summary, "df", *_NEEDS[criterion], *checked)
        totals = np.full((lams.size, columns.size), np.inf)
        if checked and not system.determines(found[-2][0], found[-1][0]):
            df[:] = system.space.size
        elif criterion == "loocv":
            mesh = system.space.row_mesh
            passes[k] = partial(press, mesh, found[0], summary.centre, found[1], columns)
        elif criterion == "gcv":
            totals = gcv(found[0], df, n)
        else:
            growth = system.log_det(lams, found[1]) / max(n - system.free, 1)
            totals = found[0] * np.exp(np.minimum(growth, 100))[:, None]
        df = (np.rint(df) if checked else df)[:, None].repeat(columns.size, axis=1)
        results.append((totals, df, summary.rounding))
    for k, totals in zip(passes, rows.totals(list(passes.values())), strict=True):
        results[k][0][:] = _left_out(totals[:, :-1], totals[:, -1], trials[k].lams, n)
    # Scores at the level of rounding tie at 0, so that the smoothest such fit is taken.
    return [
        Scores(np.where(totals <= weight * rounding, 0, totals / weight), df)
        for totals, df, rounding in results
    ]
