"""The accuracy of the other losses: ``python -m asv_benchmarks.losses_accuracy [--qgam FOLDER]``.

No constant was tuned on these signals or seeds. R's qgam takes minutes, so its fits are kept in the
folder that is given.
"""

import argparse
import subprocess
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import expit

import fastsmooth as fs

from .report import print_table

GRID = np.linspace(0.005, 0.995, 100)
SIGNALS = {
    "wave": lambda x: 1.4 * np.cos(9 * x),
    "logistic": lambda x: 3 / (1 + np.exp(-18 * (x - 0.55))),
    "hump": lambda x: 27 * x * np.exp(-4 * x),
}
NOISES = {
    "normal": (stats.norm(), lambda x: 0.5 + 0 * x),
    "skewed": (stats.gamma(2), lambda x: 0.4 + 0 * x),
    "unequal": (stats.norm(), lambda x: 0.15 + 0.8 * x),
    "t3": (stats.t(3), lambda x: 0.4 + 0 * x),
}
QUANTILES = (300, 0.5), (300, 0.9), (2000, 0.9), (2000, 0.01)
SPLINES = fs.smoothing_spline, fs.penalized_spline

QGAM = """
library(qgam); a <- read.csv("{0}.csv", header = FALSE); names(a)[1:2] <- c("x", "y")
fit <- qgam(y ~ s(x, k = 20), data = a, qu = {1})
write(predict(fit, data.frame(x = seq(0.005, 0.995, length = 100))), "{0}.out", 1)
"""


def qgam(stem, x, y, tau):
    if not stem.with_suffix(".out").exists():
        np.savetxt(stem.with_suffix(".csv"), np.c_[x, y], delimiter=",")
        subprocess.run(["Rscript", "-e", QGAM.format(stem, tau)], check=True, capture_output=True)
    return np.loadtxt(stem.with_suffix(".out"))


def against_qgam(folder):
    errors, shares = defaultdict(list), defaultdict(list)
    for k, (name, noise, (n, tau), run) in enumerate(product(SIGNALS, NOISES, QUANTILES, range(3))):
        rng = np.random.default_rng([2, run, n, len(name), len(noise)])
        f, (law, scale), x = SIGNALS[name], NOISES[noise], rng.random(n)
        y = f(x) + scale(x) * law.rvs(n, random_state=rng)
        ours = fs.penalized_spline(x, y, quantile=tau)(GRID)
        curves = np.array([ours, qgam(folder / str(k), x, y, tau)])
        truth = f(GRID) + scale(GRID) * law.ppf(tau)
        errors[noise, n, tau].append(np.mean((curves - truth) ** 2, axis=1))
        below = law.cdf((ours - f(GRID)) / scale(GRID))
        shares[noise, n, tau].append([third.mean() for third in np.array_split(below, 3)])

    def cell(key):
        thirds = np.mean(shares[key], axis=0)
        return (
            f"{np.divide(*np.mean(errors[key], axis=0)):.2f}; {min(thirds):.3f}–{max(thirds):.3f}"
        )

    header = ["noise", *(f"n = {n}, τ = {tau}" for n, tau in QUANTILES)]
    print_table(header, [[noise, *(cell((noise, *q)) for q in QUANTILES)] for noise in NOISES])


def runs(n):
    for (k, f), run in product(enumerate(SIGNALS.values()), range(12)):
        rng = np.random.default_rng([3, k, run, n])
        yield SPLINES[run % 2], f, rng.random(n), rng


def robustness(n):
    errors = []
    for spline, f, x, rng in runs(n):
        y, hit = f(x) + rng.normal(0, 0.3, n), 0.3 * (rng.random(n) < 0.2)
        shifts = 0, 10 * rng.choice([-1, 1], n), 6, 10, 1000
        fits = [spline(x, y), *(spline(x, y + hit * s, robust_iters=3) for s in shifts)]
        errors.append([np.mean((fit(GRID) - f(GRID)) ** 2) for fit in fits])
    plain, *robust = np.sqrt(np.mean(errors, axis=0))
    return [f"{n:,}", *(f"{error / plain:.2f}" for error in robust)]


def fits_and_truths(spline, f, x, rng):
    n, truth, spread = x.size, f(GRID), 0.2 + 0.6 * GRID
    noise = (0.2 + 0.6 * x) * rng.normal(size=n)
    y, mean = f(x) + noise, np.exp(f(x) / 2)
    spoilt = y + 8 * (rng.random(n) < 0.1)
    yield "robust spline", spline(x, spoilt, robust_iters=3), truth
    yield "`lowess(span=0.2)`", fs.lowess(x, spoilt, span=0.2), truth
    rising = fs.penalized_spline(x, 2 * x**3 + noise, shape="increasing", n_knots=20)
    yield "increasing", rising, 2 * GRID**3
    for tau in 0.5, 0.9, 0.01:
        yield f"quantile {tau}", spline(x, y, quantile=tau), truth + spread * stats.norm.ppf(tau)
    yield "expectile 0.9", spline(x, y, expectile=0.9), truth + spread * 0.8616
    events = rng.random(n) < expit(f(x) - 1)
    yield "binomial", spline(x, events, family="binomial"), expit(truth - 1)
    amounts = {
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.negative_binomial(2, 2 / (2 + mean)),
        "gamma": rng.gamma(2, mean / 2),
        "tweedie": rng.gamma(2 * rng.poisson(2 * mean**0.667), mean**0.333 / 4),
    }
    for family, values in amounts.items():
        yield family, spline(x, values, family=family), np.exp(truth / 2)


def coverage(n):
    shares = defaultdict(list)
    for run in runs(n):
        for name, fit, truth in fits_and_truths(*run):
            lower, upper = fit.band(GRID)
            shares[name].append(np.mean((lower <= truth) & (truth <= upper)))
    return {name: f"{np.mean(own):.0%}" for name, own in shares.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qgam", type=Path, metavar="FOLDER")
    if folder := parser.parse_args().qgam:
        folder.mkdir(exist_ok=True)
        against_qgam(folder)
    header = "n", "none", "±10σ", "+6σ", "+10σ", "+1000σ"
    print_table(header, [robustness(n) for n in (300, 3000)])
    small, large = coverage(300), coverage(3000)
    print_table(("fit", "n = 300", "n = 3,000"), [[k, small[k], large[k]] for k in small])


if __name__ == "__main__":
    main()
