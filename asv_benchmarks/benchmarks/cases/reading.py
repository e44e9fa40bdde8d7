import pickle
from functools import cache, partial

import numpy as np

import fastsmooth as fs

from ..rows import Case, Data, Figure, Own, noisy_sine

TITLE = "Reading and serving a curve"

THIRTY_DF = {
    "smoothing_spline": {"df": 30},
    "penalized_spline": {"df": 30},
    "local_polynomial": {"bandwidth": 0.026},
}


@cache
def served(name):
    """A fit of a million rows that has already given one band."""
    d = noisy_sine(10**6)
    fit = getattr(fs, name)(d.x, d.y, **THIRTY_DF[name])
    fit.band(0.3)
    return Data(fit=fit)


@cache
def compact():
    return Data(fit=served("smoothing_spline").fit.compact())


def kilobytes():
    return len(pickle.dumps(compact().fit)) / 1000


def worst_miss():
    fit, small, x = served("smoothing_spline").fit, compact().fit, np.linspace(0, 1, 5001)
    misses = np.r_[[small(x) - fit(x)], np.subtract(small.band(x), fit.band(x))]
    return 100 * np.abs(misses / fit.se(x)).max()


def band(name, work, data):
    value = Own("`fit(0.3)`", lambda d: d.fit(0.3), at_most=10)
    return Case(name, work, data=data, call=lambda d: d.fit.band(0.3), peers=[value])


def first_reading(member, *arguments):
    """With the fit, since a fit keeps what its first reading finds."""

    def fit(d):
        return fs.smoothing_spline(d.x, d.y, df=30)

    return Case(
        member,
        f"a fit and its first `{member}`, n = 1e4, 30 df",
        data=partial(noisy_sine, 10**4),
        call=lambda d: getattr(fit(d), member)(*arguments),
        peers=[Own("the fit alone", fit)],
    )


ROWS = [
    *(
        band(f"band_{name}", f"`band(0.3)` again, `{name}`, n = 1e6", partial(served, name))
        for name in THIRTY_DF
    ),
    band("band_compact", "`band(0.3)` of a compact fit", compact),
    first_reading("integrate", 0.1, 0.9),
    first_reading("solve", 0.5),
    first_reading("peaks"),
    first_reading("compact"),
    Figure("size", "a compact pickle, n = 1e6, 30 df", measure=kilobytes, unit="kB", at_most=100),
    Figure(
        "miss",
        "its worst miss of the curve or the band",
        measure=worst_miss,
        unit="% of a standard error",
        at_most=1,
    ),
]
