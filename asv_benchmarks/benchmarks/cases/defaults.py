from functools import partial

import fastsmooth as fs

from ..measure import startup_seconds
from ..rows import Case, Figure, RPeer, noisy_sine, rms_error

TARGETS = {
    "smoothing_spline": 20,
    "penalized_spline": 50,
    "regression_spline": 25,
    "local_polynomial": 10,
}

FIRST_CALL = """
import numpy as np, fastsmooth as fs
rng = np.random.default_rng(0)
x = rng.random(100_000)
fs.{}(x, np.sin(8 * x) + rng.normal(0, 0.3, x.size)).fitted
"""


def default(name, target):
    peer = RPeer(
        "R `smooth.spline`", "smooth.spline(x, y)", result="predict(fit, x)$y", target=target
    )
    return Case(
        name,
        f"`{name}`, n = 1e6, unsorted",
        data=lambda: noisy_sine(10**6),
        call=lambda d: getattr(fs, name)(d.x, d.y).fitted,
        error=rms_error,
        peers=[peer],
    )


def first_call(name):
    seconds = partial(startup_seconds, FIRST_CALL.format(name))
    return Figure(
        f"first_{name}",
        f"compiling, in the first `{name}`, n = 1e5",
        measure=lambda: seconds(cold=True) - seconds(cold=False),
        unit="s",
        at_most=5,
    )


TITLE = "Default calls"
ROWS = [
    *map(default, TARGETS, TARGETS.values()),
    *map(first_call, [*TARGETS, "nadaraya_watson", "loess", "lowess"]),
    Figure(
        "process_cold",
        "a whole process with one `smoothing_spline`, n = 1e5, empty cache",
        measure=lambda: startup_seconds(FIRST_CALL.format("smoothing_spline"), cold=True),
        unit="s",
        at_most=5,
    ),
    Figure(
        "process_cached",
        "the same, cached",
        measure=lambda: startup_seconds(FIRST_CALL.format("smoothing_spline"), cold=False),
        unit="s",
        at_most=1.2,
    ),
]
