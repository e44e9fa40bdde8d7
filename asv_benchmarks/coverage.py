"""Print how often the default 95% bands cover the true curve, and how wide they are."""

import argparse
from functools import partial

import numpy as np

import fastsmooth as fs

from .automatic import smooth_case
from .report import PAGE, print_table, write_table

SMOOTHERS = {
    "smoothing_spline": fs.smoothing_spline,
    "penalized_spline": fs.penalized_spline,
    "regression_spline": fs.regression_spline,
    "local_polynomial": fs.local_polynomial,
    "nadaraya_watson": fs.nadaraya_watson,
    "loess": partial(fs.loess, span="auto"),
}
CURVES = [
    lambda x: np.sin(8 * x),
    lambda x: x + 2 * np.exp(-(((x - 0.5) / 0.1) ** 2)),
    lambda x: np.exp(2 * x) / 3,
    lambda x: np.sin(20 * x**2),
]
RUNS = {200: 150, 3000: 60, 100_000: 10}
GRID = np.linspace(0.01, 0.99, 100)
SIZES = (1000, 10_000)
DEPENDENT = (
    "AR(1) noise of 0.3",
    "AR(1) noise of 0.6",
    "AR(1) noise of 0.9",
    "AR(1) of 0.8 plus as much white noise",
    "a bootstrap sample",
    "61 levels that share a quarter of the noise",
)
HEADER = ("smoother", "n", "quiet half", "noisy half", "width", "simultaneous", "its width")


def trial(smoother, curve, n, seed):
    """The share covered in each half, whether all is, and the two bands' half-widths."""
    rng = np.random.default_rng(seed)
    x, truth = rng.random(n), curve(GRID)
    fit = smoother(x, curve(x) + rng.normal(0, np.where(x < 0.5, 0.15, 0.6)))
    lower, upper = np.swapaxes([fit.band(GRID), fit.band(GRID, kind="simultaneous")], 0, 1)
    inside = (lower <= truth) & (truth <= upper)
    widths = np.median((upper - lower) / (2 * 1.96 * fit.se(GRID)), axis=1)
    return *inside[0].reshape(2, -1).mean(axis=1), inside[1].all(), *widths


def line(name, n):
    trials = [[trial(SMOOTHERS[name], f, n, seed) for seed in range(RUNS[n])] for f in CURVES]
    by_curve = np.mean(trials, axis=1).T
    shares = [f"{100 * share.min():.0f}–{100 * share.max():.0f}%" for share in by_curve[:3]]
    widths = [f"{width.mean():.2f}" for width in by_curve[3:]]
    return f"`{name}`", f"{n:,}", *shares[:2], widths[0], shares[2], widths[1]


def dependent_line(name, condition, runs=48, first_seed=5000):
    """The pointwise coverage, on average along x and over the curves, at each of `SIZES`."""

    def covered(curve, n, seed):
        x, y, _, _ = smooth_case(condition, curve, n, np.random.default_rng([seed, n]))
        lower, upper = SMOOTHERS[name](x, y).band(GRID)
        return np.mean((lower <= curve(GRID)) & (curve(GRID) <= upper))

    seeds = range(first_seed, first_seed + runs)
    shares = [np.mean([covered(CURVES[s % 4], n, s) for s in seeds]) for n in SIZES]
    return " / ".join(f"{100 * share:.0f}" for share in shares)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.coverage", description=__doc__)
    parser.add_argument("smoothers", nargs="*", default=SMOOTHERS)
    parser.add_argument("--write", action="store_true", help="update docs/methods/bands.md")
    options = parser.parse_args()
    table = print_table(HEADER, (line(name, n) for name in options.smoothers for n in RUNS))
    lines = ((c, *(dependent_line(name, c) for name in options.smoothers)) for c in DEPENDENT)
    dependent = print_table(("noise", *(f"`{name}`" for name in options.smoothers)), lines)
    if options.write:
        page = PAGE.parent / "methods" / "bands.md"
        write_table("coverage", "Coverage", table, page)
        write_table("dependent", "Coverage under dependent noise", dependent, page)
