"""Print what each default call costs on easy data, and on the worst of several hard kinds."""

import argparse
import re
import time
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd

import fastsmooth as fs
import fastsmooth.dask
import fastsmooth.sklearn

from .benchmarks.rows import Data
from .report import duration, number, print_table, write_table

SIZES = {"100": 100, "1e4": 10**4, "1e6": 10**6, "1e7": 10**7}
MOST = 4
"""Times the easy input's cost."""
BUDGET = 0.15
"""Seconds of repeats for one figure. A call of under a second is timed at least twice."""
MAIN = "smoothing_spline", "penalized_spline", "regression_spline", "local_polynomial"


def signal(u):
    return np.cos(5 * u) + u


def kinds(n):
    """Each kind's name and data, the easy one first. The rows are in no order."""
    rng = np.random.default_rng(1800)
    u, noise = rng.random(n), rng.normal(0, 0.25, n)

    def made(x, y, weights=None):
        return Data(x=x, y=y, weights=weights)

    yield "easy", made(u, signal(u) + noise)
    tied = np.round(u * np.sqrt(n)) / np.sqrt(n)
    yield "ties", made(tied, signal(tied) + noise)
    clumped = rng.normal(rng.choice(rng.random(12), n), 1e-4)
    yield "clumps", made(clumped, signal(clumped) + noise)
    yield "heavy-tailed x", made(u ** (-1 / 1.2), signal(u) + noise)
    yield "heavy-tailed y", made(u, signal(u) + 0.25 * rng.standard_t(1.5, n))
    order = rng.permutation(n)
    yield "a random walk", made(order / n, noise.cumsum()[order])
    yield "a step", made(u, 2 * (u > 0.7) + noise)
    dates = np.datetime64("2019-06-01") + (u * 3e11).astype("timedelta64[ms]")
    yield "dates", made(dates, signal(u) + noise)
    weights = rng.gamma(2, size=n)
    yield "weights", made(u, signal(u) + noise / np.sqrt(weights), weights)


def fit_of(name, d):
    return getattr(fs, name)(d.x, d.y, weights=d.weights)


def whole(name, d):
    return lambda: fit_of(name, d).fitted


def members(name, d):
    fit, new = fit_of(name, d), d.x[:1000]
    return lambda: (fit(new), fit(new, deriv=1), fit.leverage, fit.sigma, fit.band(new))


def additive(d):
    table = pd.DataFrame({"x": d.x, "z": d.x[::-1]})
    return lambda: fs.gam(table, d.y, weights=d.weights).fitted


def adaptive_regression(d):
    table = pd.DataFrame({"x": d.x, "z": d.x[::-1]})
    return lambda: fs.mars(table, d.y, weights=d.weights).fitted


def estimator(d):
    model, table = fastsmooth.sklearn.PenalizedSplineRegressor(), d.x[:, None]
    return lambda: model.fit(table, d.y, sample_weight=d.weights).predict(table)


def on_dask(d):
    x, y, w = (v if v is None else da.from_array(v, 10**6) for v in (d.x, d.y, d.weights))
    return lambda: fastsmooth.dask.penalized_spline(x, y, weights=w).fitted.compute()


CALLS = {
    **{f"`{name}`": partial(whole, name) for name in (*MAIN, "nadaraya_watson", "loess", "lowess")},
    **{f"members of a `{name}`": partial(members, name) for name in MAIN},
    "`gam`, two columns": additive,
    "`mars`, two columns": adaptive_regression,
    "`PenalizedSplineRegressor`": estimator,
    "`penalized_spline` on Dask": on_dask,
}


def best_time(prepare, d):
    """Each repeat is prepared anew, since a fit keeps its members."""
    times, start = [], time.perf_counter()
    while not times or (times[0] < 1 and (len(times) < 2 or time.perf_counter() - start < BUDGET)):
        call, before = prepare(d), time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return min(times)


def cell(prepare, n):
    times = {kind: best_time(prepare, d) for kind, d in kinds(n)}
    easy = times.pop("easy")
    worst = max(times, key=times.get)
    ratio = f"{number(round(times[worst] / easy, 1))}×"
    return f"{duration(easy)}; {f'**{ratio}**' if times[worst] > MOST * easy else ratio} {worst}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.hard", description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES, help=f"any of {', '.join(SIZES)}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only calls whose name matches")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    fs.precompile()
    lines = (
        (name, *(cell(prepare, SIZES[size]) for size in options.sizes))
        for name, prepare in CALLS.items()
        if re.search(options.k, name)
    )
    table = print_table(("call", *(f"n = {size}" for size in options.sizes)), lines)
    if options.write:
        write_table("hard", "Hard inputs", table)
