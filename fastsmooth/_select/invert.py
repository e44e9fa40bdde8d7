"""From degrees of freedom, or another measure that moves one way with λ, to that λ.

SciPy's root finders are not used: they double the time of a small fit with `df`, or take one
target at a time, and importing them takes a tenth of a second.
"""

from collections.abc import Callable

import numpy as np

from fastsmooth._runtime.compile import Floats, Ints

_MAX_ROUNDS = 120
_USUAL_ROUNDS = 8
_MISS_TOLERANCE = 1e-12
_LAM_TOLERANCE = 1e-13


def invert_df(df_at: Callable[[Floats], Floats], scan: Floats, targets: Floats) -> Floats:
    """The λ that gives each target, where df falls as λ grows and `scan` brackets the targets."""
    scan = np.sort(scan[np.isfinite(scan)])
    misses = np.log(df_at(scan)[:, None] / targets)
    return invert(lambda lam, which: np.log(df_at(lam) / targets[which]), scan, misses)


def invert_each(df_at: Callable[[Floats], Floats], scan: Floats, targets: Floats) -> Floats:
    """`invert_df` for curves that each have a target (or NaN) and a column of `scan`."""

    def miss_at(lam: Floats, which: Ints) -> Floats:
        asked = np.full((1, targets.size), np.nan)
        asked[0, which] = lam
        return np.log(df_at(asked)[0, which] / targets[which])

    return invert(miss_at, scan, np.log(df_at(scan) / targets))


def invert(miss_at: Callable[[Floats, Ints], Floats], scan: Floats, misses: Floats) -> Floats:
    """The λ at which each of some falling functions is 0, given their `misses` along a scan.

    ``miss_at(lam, which)`` takes a λ for each of those functions. They should be nearly straight in
    log λ, as log df is: this is regula falsi there, with Anderson and Björck's damping. A root
    beyond the scan gets its nearer end. Each may have its own column of `scan`, ending in NaN.
    """
    logs, each = np.log(scan).reshape(len(scan), -1), np.arange(misses.shape[1])
    upper = np.clip((misses > 0).sum(axis=0), 1, np.isfinite(logs).sum(axis=0) - 1)
    # The two ends of each bracket, and the misses there.
    older, newer = logs[upper - 1, each % logs.shape[1]], logs[upper, each % logs.shape[1]]
    older_miss, newer_miss = misses[upper - 1, each], misses[upper, each]
    for rounds in range(_MAX_ROUNDS):
        unsettled = (np.abs(newer_miss) > _MISS_TOLERANCE) & (
            np.abs(newer - older) > _LAM_TOLERANCE
        )
        (i,) = np.nonzero(unsettled & (older_miss * newer_miss < 0))
        if not i.size:
            break
        if (
            rounds > _USUAL_ROUNDS and rounds % 2
        ):  # it crawls where the function levels off, so bisect too
            trial = (older[i] + newer[i]) / 2
        else:
            slope = (newer_miss[i] - older_miss[i]) / (newer[i] - older[i])
            trial = newer[i] - newer_miss[i] / slope
        miss = miss_at(np.exp(trial), i)
        # An end that stays has its miss damped, which draws the next trial towards it.
        crossed = miss * newer_miss[i] < 0
        damping = 1 - miss / newer_miss[i]
        damped = older_miss[i] * np.where(damping > 0, damping, 0.5)
        older[i] = np.where(crossed, newer[i], older[i])
        older_miss[i] = np.where(crossed, newer_miss[i], damped)
        newer[i], newer_miss[i] = trial, miss
    beyond_older = (older_miss * newer_miss > 0) & (np.abs(older_miss) < np.abs(newer_miss))
    return np.exp(np.where(beyond_older, older, newer))
