"""The criteria of spline fits. Only leave-one-out needs another pass over the rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.model import ratio
from fastsmooth._core.search import Scores
from fastsmooth._splines.curves import uncentred
from fastsmooth._splines.rows import Rows
from fastsmooth._splines.summary import press
from fastsmooth._splines.system import System


class Trial(NamedTuple):
    """Some curves of a system at some values of λ."""

    system: System
    lams: Floats
    columns: Ints


def score_trials(rows: Rows, criterion: str, trials: Sequence[Trial]) -> list[Scores]:
    """Each trial's scores and df, of shape (values of λ, columns). Undetermined fits score inf."""
    n, weight = rows.sample.x.size, rows.sample.total_weight
    fields = {"loocv": ("curves", "roots"), "gcv": ("rss",), "reml": ("objective", "pivots")}
    results, passes = [], {}
    for k, (system, lams, columns) in enumerate(trials):
        summary = system.summary.take(columns)
        checked = ("roots", "pivots") if system.order is None else ()
        df, *found = system.solve(lams, summary, "df", *fields[criterion], *checked)
        scores = np.full((lams.size, columns.size), np.inf)
        if checked and not system.determines(found[-2][0], found[-1][0]):
            df[:] = system.space.size
        elif criterion == "loocv":
            curves = uncentred(found[0], summary.centre)
            passes[k] = partial(press, system.space.mesh, curves, found[1], columns)
        elif criterion == "gcv":
            slack = 1 - df[:, None] / n
            scores = ratio(found[0] / weight, np.where(slack > 1e-9, slack**2, 0))
        else:
            growth = system.log_det(lams, found[1]) / max(n - system.free, 1)
            scores = found[0] / weight * np.exp(np.minimum(growth, 300))[:, None]
        results.append((scores, np.rint(df) if checked else df, summary.rounding()))
    for k, total in zip(passes, rows.totals(list(passes.values())), strict=True):
        results[k][0][:] = np.where(np.isnan(total), np.inf, total / weight)
    # Scores at the level of rounding tie, so that the smoothest such fit is taken.
    return [
        Scores(np.maximum(scores, rounding), np.broadcast_to(df[:, None], scores.shape))
        for scores, df, rounding in results
    ]
