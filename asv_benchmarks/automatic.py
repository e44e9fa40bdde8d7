"""Print the automatic rule's error over that of the best amount of smoothing in hindsight.

These signals and seeds played no part in setting the rule's constants.
"""

import argparse
import zlib
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.signal import lfilter

import fastsmooth as fs

from .report import PAGE, print_table, write_table

SEEDS = range(9000, 9012)
PLACES, HEIGHTS = np.random.default_rng(99).uniform([0, 2], [1, 5], (11, 2)).T
HEIGHTS *= np.random.default_rng(98).choice([-1, 1], 11)
PEAKS = np.random.default_rng(97).uniform([0, 0.002, 0.3], [1, 0.008, 1], (25, 3))


def standardised(signal):
    spread = signal(np.linspace(0, 1, 20_001)).std()
    return lambda x: signal(x) / spread


SMOOTH = {
    "line": lambda x: 1 - 2 * x,
    "sine": lambda x: np.sin(2 * np.pi * x + 0.4),
    "exponential": lambda x: np.exp(-4 * x),
    "bump": lambda x: -x + 1.2 * np.exp(-(((x - 0.35) / 0.1) ** 2)),
}
ROUGH = {
    "Doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.2 * np.pi / (1.1 - x)),
    "ripple": lambda x: np.cos(3 * x) + 0.3 * np.sin(150 * x),
    "bumps": lambda x: (1 + np.abs(x[:, None] - PLACES) / 0.01) ** -4 @ np.abs(HEIGHTS),
    "blocks": lambda x: (x[:, None] > PLACES) @ HEIGHTS,
    "peaks": lambda x: 1 / (1 + ((x[:, None] - PEAKS[:, 0]) / PEAKS[:, 1]) ** 2) @ PEAKS[:, 2],
}
CONDITIONS = (
    "uniform x, normal noise",
    "noise that grows along x",
    "t₃ noise",
    "lognormal x",
    "one x at 30 times the range",
    "a bootstrap sample",
    "61 levels of x",
    "61 levels that share a quarter of the noise",
    "AR(1) noise of 0.3",
    "AR(1) noise of 0.6",
    "AR(1) noise of 0.9",
    "AR(1) of 0.8 plus as much white noise",
)


def autoregressive(rng, n, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 200))[200:]


def smooth_case(condition, signal, n, rng):
    """x, y, new x and the true curve there. The noise has a standard deviation of 0.5."""
    x, new, noise = np.sort(rng.random(n)), rng.random(400), rng.normal(size=n)
    if "grows" in condition:
        noise *= (0.2 + 1.6 * x) / 1.1
    elif "t₃" in condition:
        noise = rng.standard_t(3, n) / np.sqrt(3)
    elif "lognormal" in condition:
        x, new = np.sort(rng.lognormal(size=n)), rng.lognormal(size=400)
        x, new = x / x[-1], np.minimum(new / x[-1], 2)
    elif "levels" in condition:
        level = np.sort(rng.integers(61, size=n))
        x = level / 60
        if "share" in condition:
            noise = 0.5 * rng.normal(size=61)[level] + np.sqrt(0.75) * noise
    elif "white" in condition:
        noise = (autoregressive(rng, n, 0.8) + noise) / np.sqrt(2)
    elif "AR" in condition:
        noise = autoregressive(rng, n, float(condition[-3:]))
    y = signal(x) + 0.5 * noise
    if "30 times" in condition:
        x[rng.integers(n)] = 30
    elif "bootstrap" in condition:
        drawn = rng.integers(n, size=n)
        x, y = x[drawn], y[drawn]
    return x, y, new, signal(new)


def rough_case(signal, n, noise, even, rng):
    x, new = np.linspace(0, 1, n) if even else np.sort(rng.random(n)), rng.random(2000)
    return x, signal(x) + rng.normal(0, noise, n), new, signal(new)


def scenarios(smooth=SMOOTH, rough=ROUGH):
    """Each scenario's condition, name and maker."""
    for name, signal in smooth.items():
        for condition in CONDITIONS:
            for n in 50, 300, 3000:
                make = partial(smooth_case, condition, standardised(signal), n)
                yield condition, f"{name}, n = {n}", make
    for name, signal in rough.items():
        for n, noise, even in np.ndindex(2, 2, 2):
            n, noise = (300, 3000)[n], (0.05, 0.3)[noise]
            make = partial(rough_case, standardised(signal), n, noise, even)
            yield "rough signals", f"{name}, n = {n}, {noise}, {'even' if even else 'random'}", make


def each_at(smoother, keyword, amounts, x, y, new):
    """The fit at new x for each amount, as columns."""
    return smoother(x, np.tile(y[:, None], amounts.size), **{keyword: amounts[None]})(new)


def by_lam(x, y, new):
    """A penalized spline is measured against the best smoothing spline, which has every knot."""
    lams = 10 ** np.arange(-14, 5, 0.25) * np.subtract(*np.quantile(x, [0.95, 0.05])) ** 3
    return each_at(partial(fs.smoothing_spline, solver="two-filter"), "lam", lams, x, y, new)


def by_bandwidth(x, y, new):
    widths = np.geomspace(1.5 / x.size, 4, 28) * np.subtract(*np.quantile(x, [0.99, 0.01]))
    return each_at(fs.local_polynomial, "bandwidth", widths, x, y, new)


def by_knots(x, y, new):
    curves = []
    for count in np.unique(np.r_[0:12, np.geomspace(12, 0.7 * x.size, 14).astype(int)]):
        try:
            curves.append(fs.regression_spline(x, y, n_knots=count)(new))
        except ValueError:  # more knots than these x determine
            break
    return np.column_stack(curves)


SMOOTHERS = {
    "smoothing_spline": (by_lam, "criterion"),
    "penalized_spline": (by_lam, "criterion"),
    "local_polynomial": (by_bandwidth, "bandwidth"),
    "regression_spline": (by_knots, "criterion"),
}


def measure(name, scenarios, seeds=SEEDS):
    """By condition, each scenario's mean error over the best's; and over leave-one-out's."""
    smoother, (fixed, keyword), ratios = getattr(fs, name), SMOOTHERS[name], defaultdict(dict)
    for condition, label, make in scenarios:
        errors = []
        for seed in seeds:
            x, y, new, truth = make(np.random.default_rng([seed, zlib.crc32(label.encode())]))
            inside = (x.min() <= new) & (new <= x.max())
            new, truth = new[inside], truth[inside]
            rules = ("auto", "loocv")[: 1 + (condition == "rough signals")]
            curves = np.column_stack([smoother(x, y, **{keyword: rule})(new) for rule in rules])
            own, others = (((c.T - truth) ** 2).mean(axis=1) for c in (curves, fixed(x, y, new)))
            errors.append([min(others.min(), own[0]), *own])
        best, own, *left_out = np.mean(errors, axis=0)
        ratios[condition][label] = ratios["**all**"][condition, label] = own / best
        if left_out:
            ratios["rough signals, over leave-one-out"][label] = own / left_out[0]
    return ratios


def summary(ratios):
    values = list(ratios.values())
    return f"{np.exp(np.log(values).mean()):.2f} / {max(values):.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.automatic", description=__doc__)
    parser.add_argument("smoothers", nargs="*", default=SMOOTHERS)
    parser.add_argument("--write", action="store_true", help="update docs/methods/automatic.md")
    options = parser.parse_args()
    found = [measure(name, scenarios()) for name in options.smoothers]
    rows = (*CONDITIONS, "rough signals", "**all**", "rough signals, over leave-one-out")
    lines = ((row, *(summary(ratios[row]) for ratios in found)) for row in rows)
    table = print_table(("condition", *(f"`{name}`" for name in options.smoothers)), lines)
    if options.write:
        write_table("errors", "Errors", table, PAGE.parent / "methods" / "automatic.md")
