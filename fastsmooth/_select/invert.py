"""From degrees of freedom to the λ that gives them.

SciPy's root finders are not used: they double the time of a small fit with `df`, or take one
target at a time, and importing them takes a tenth of a second.
"""

from collections.abc import Callable

import numpy as np

from fastsmooth._runtime.compile import Floats

_MAX_ROUNDS = 120
_USUAL_ROUNDS = 8
_DF_TOLERANCE = 1e-12
_LAM_TOLERANCE = 1e-13


def invert_df(df_at: Callable[[Floats], Floats], scan: Floats, targets: Floats) -> Floats:
    """The λ that gives each target, where df falls as λ grows and `scan` brackets the targets.

    log df is nearly straight in log λ, so this is regula falsi on those, with Anderson and Björck's
    damping. A target beyond the scan gets its nearer end.
    """
    logs = np.log(np.sort(scan[np.isfinite(scan)]))
    dfs = df_at(np.exp(logs))
    upper = np.clip(np.searchsorted(-dfs, -targets), 1, logs.size - 1)
    # The two ends of each target's bracket, and by how much log df misses it there.
    older, newer = logs[upper - 1], logs[upper]
    older_miss, newer_miss = np.log(dfs[upper - 1] / targets), np.log(dfs[upper] / targets)
    for rounds in range(_MAX_ROUNDS):
        unsettled = (np.abs(newer_miss) > _DF_TOLERANCE) & (np.abs(newer - older) > _LAM_TOLERANCE)
        (i,) = np.nonzero(unsettled & (older_miss * newer_miss < 0))
        if not i.size:
            break
        if rounds > _USUAL_ROUNDS and rounds % 2:  # it crawls where df levels off, so bisect too
            trial = (older[i] + newer[i]) / 2
        else:
            slope = (newer_miss[i] - older_miss[i]) / (newer[i] - older[i])
            trial = newer[i] - newer_miss[i] / slope
        miss = np.log(df_at(np.exp(trial)) / targets[i])
        # An end that stays has its miss damped, which draws the next trial towards it.
        crossed = miss * newer_miss[i] < 0
        damping = 1 - miss / newer_miss[i]
        damped = older_miss[i] * np.where(damping > 0, damping, 0.5)
        older[i] = np.where(crossed, newer[i], older[i])
        older_miss[i] = np.where(crossed, newer_miss[i], damped)
        newer[i], newer_miss[i] = trial, miss
    beyond_older = (older_miss * newer_miss > 0) & (np.abs(older_miss) < np.abs(newer_miss))
    return np.exp(np.where(beyond_older, older, newer))
