"""Print the coverage of `integrate`, `solve` and `peaks`, and the accuracy of `compact`."""

import argparse
import pickle
from functools import partial

import numpy as np

import fastsmooth as fs

from .coverage import SMOOTHERS
from .report import PAGE, print_table, write_table

HEADER = ("smoother", "n", "area", "crossing", "peak's place")
HEADER += ("none in noise", "none on a rise", "5 errors: fixed", "automatic")
COMPACT_HEADER = ("smoother", "kB", "curve", "`se`", "`band`", "slope")
SIZES = (200, 2000)
FIRST_SEED = 9000

ABOUT_TWELVE_DF = {
    "smoothing_spline": partial(fs.smoothing_spline, df=12),
    "penalized_spline": partial(fs.penalized_spline, df=12),
    "regression_spline": partial(fs.regression_spline, n_knots=8),
    "local_polynomial": partial(fs.local_polynomial, bandwidth=0.07),
    "nadaraya_watson": partial(fs.nadaraya_watson, bandwidth=0.07),
    "loess": partial(fs.loess, span=0.28),
}
THIRTY_DF = {
    "smoothing_spline": {"df": 30},
    "penalized_spline": {"df": 30},
    "regression_spline": {"n_knots": 26},
    "local_polynomial": {"bandwidth": 0.026},
    "nadaraya_watson": {"bandwidth": 0.026},
    "loess": {"span": 0.108},
}
HILLS = [
    lambda x: 40 * x**2 * np.exp(-5 * x),
    lambda x: np.sin(5 * x**1.5),
    lambda x: 0.4 * x + 1 / (1 + ((x - 0.6) / 0.15) ** 2),
]
RISES = [
    lambda x: 1.5 * x**3 / (0.3**3 + x**3),
    lambda x: 1 - np.exp(-8 * x),
    lambda x: 3 * np.maximum(x - 0.6, 0),
]
FINE = np.linspace(0, 1, 100_001)


def holds(rows, x):
    return np.any((rows["lower"] <= x) & (x <= rows["upper"]))


def trial(name, n, seed):
    """One outcome for each column of the table."""
    rng, smoother = np.random.default_rng([seed, n]), SMOOTHERS[name]
    x = rng.random(n)

    def noise():
        return rng.normal(0, 0.1 + 0.15 * x)

    hill, rise = HILLS[seed % 3], RISES[seed % 3]
    fit, (a, b) = smoother(x, hill(x) + noise()), np.sort(rng.random(2))
    area, se = fit.integrate(a, b)
    between = np.linspace(a, b, 2001)
    covered = abs(area - np.trapezoid(hill(between), between)) <= 1.96 * se
    top = holds(fit.peaks(), FINE[hill(FINE).argmax()])
    fit, half = smoother(x, rise(x) + noise()), rise(1.0) / 2
    crossing = holds(fit.solve(half), FINE[np.searchsorted(rise(FINE), half)])
    flat = noise()
    none = not smoother(x, flat).peaks().size, not fit.peaks().size
    centre = rng.uniform(0.35, 0.65)
    height = 5 * ABOUT_TWELVE_DF[name](x, flat).se(centre)
    y = height * np.exp(-0.5 * ((x - centre) / 0.1) ** 2) + noise()
    tops = (method(x, y).peaks()["x"] for method in (ABOUT_TWELVE_DF[name], smoother))
    return covered, crossing, top, *none, *(np.any(np.abs(t - centre) < 0.15) for t in tops)


def line(name, n, runs):
    shares = np.mean([trial(name, n, FIRST_SEED + k) for k in range(runs)], axis=0)
    return f"`{name}`", f"{n:,}", *(f"{100 * share:.0f}%" for share in shares)


def compact_line(name):
    """The size of a compact fit, and its worst misses in per cent of a standard error."""
    rng = np.random.default_rng(FIRST_SEED)
    x = rng.random(10**6)
    fit = getattr(fs, name)(x, HILLS[1](x) + rng.normal(0, 0.1 + 0.15 * x), **THIRTY_DF[name])
    small, at = fit.compact(), np.linspace(x.min(), x.max(), 3001)

    def miss(member, deriv=0):
        errors = np.subtract(*(getattr(f, member)(at, deriv=deriv) for f in (small, fit)))
        return f"{100 * np.abs(errors / fit.se(at, deriv)).max():.2f}"

    slope = "" if name == "nadaraya_watson" else miss("__call__", 1)
    size = f"{len(pickle.dumps(small)) / 1000:.0f}"
    return f"`{name}`", size, miss("__call__"), miss("se"), miss("band"), slope


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.reading", description=__doc__)
    parser.add_argument("smoothers", nargs="*", default=SMOOTHERS)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--write", action="store_true", help="update docs/methods/reading.md")
    options = parser.parse_args()
    lines = (line(name, n, options.runs) for name in options.smoothers for n in SIZES)
    table = print_table(HEADER, lines)
    compact = print_table(COMPACT_HEADER, map(compact_line, options.smoothers))
    if options.write:
        page = PAGE.parent / "methods" / "reading.md"
        write_table("reading", "Coverage", table, page)
        write_table("compact", "Compact fits", compact, page)
