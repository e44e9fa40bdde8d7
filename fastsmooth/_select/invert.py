"""From degrees of freedom to the λ that gives them."""

from collections.abc import Callable

import numpy as np

from fastsmooth._runtime.compile import Floats

_MAX_ROUNDS = 120


def invert_df(df_at: Callable[[Floats], Floats], scan: Floats, targets: Floats) -> Floats:
    """The λ that gives each target, where df falls as λ grows and `scan` brackets the targets."""
    logs = np.log(np.sort(scan[np.isfinite(scan)]))
    dfs = df_at(np.exp(logs))
    upper = np.clip(np.searchsorted(-dfs, -targets), 1, logs.size - 1)
    a, b = logs[upper - 1], logs[upper]
    miss_a, miss_b = np.log(dfs[upper - 1] / targets), np.log(dfs[upper] / targets)
    # Regula falsi on log df, which is nearly straight in log λ, with Anderson and Björck's damping.
    for done in range(_MAX_ROUNDS):
        going = (miss_a * miss_b < 0) & (np.abs(miss_b) > 1e-12) & (np.abs(a - b) > 1e-13)
        if not going.any():
            break
        (i,) = np.nonzero(going)
        c = b[i] - miss_b[i] * (b[i] - a[i]) / (miss_b[i] - miss_a[i])
        if done > 8 and done % 2:  # it crawls where df levels off, so bisect as well
            c = (a[i] + b[i]) / 2
        miss_c = np.log(df_at(np.exp(c)) / targets[i])
        crossed = miss_c * miss_b[i] < 0
        damping = 1 - miss_c / miss_b[i]
        a[i] = np.where(crossed, b[i], a[i])
        miss_a[i] = np.where(crossed, miss_b[i], miss_a[i] * np.where(damping > 0, damping, 0.5))
        b[i], miss_b[i] = c, miss_c
    return np.exp(np.where((miss_a * miss_b > 0) & (np.abs(miss_a) < np.abs(miss_b)), a, b))
