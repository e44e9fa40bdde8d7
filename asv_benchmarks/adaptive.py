"""Print the adaptive spline's squared error over that of one λ, and how often its band covers.

Its constants were set on the first three signals, among others, but not with these seeds.
"""

import argparse
from functools import partial

import numpy as np

import fastsmooth as fs
from tests.reference.signals import blocks, bumps, doppler
from tests.reference.smoothing import trend_filter

from .automatic import CONDITIONS, ROUGH, SMOOTH, rough_case, smooth_case, standardised
from .report import PAGE, print_table, write_table

SEEDS = range(8000, 8012)
SIZES = (500, 0.15), (2048, 0.15), (10_000, 0.3)
SIGNALS = {"Doppler": doppler, "bumps": bumps, "blocks": blocks}
SIGNALS |= {
    "a slower Doppler": ROUGH["Doppler"],
    "wider bumps": ROUGH["bumps"],
    "other blocks": ROUGH["blocks"],
    "25 peaks": ROUGH["peaks"],
    "ripple": ROUGH["ripple"],
    **SMOOTH,
}


def measure(make, criterion):
    """The ratio of the mean squared errors, and the 95% band's mean coverage along x."""
    found = []
    for seed in SEEDS:
        x, y, new, truth = make(np.random.default_rng(seed))
        inside = (x.min() <= new) & (new <= x.max())
        new, truth = new[inside], truth[inside]
        fits = (
            fs.smoothing_spline(x, y, adaptive=True),
            fs.smoothing_spline(x, y, criterion=criterion),
        )
        lower, upper = fits[0].band(new)
        errors = (np.mean((fit(new) - truth) ** 2) for fit in fits)
        found.append([*errors, np.mean((lower < truth) & (truth < upper))])
    own, plain, coverage = np.mean(found, axis=0)
    return f"{own / plain:.2f}, {coverage:.0%}"


def at_the_rows(signal, n, noise, rng):
    x, y, _, _ = rough_case(signal, n, noise, True, rng)
    return x, y, x, signal(x)


def by_signal():
    for name, signal in SIGNALS.items():
        cases = [partial(at_the_rows, standardised(signal), *size) for size in SIZES]
        cases.append(partial(rough_case, standardised(signal), *SIZES[-1], False))
        yield name, *(measure(make, "loocv") for make in cases)


def by_condition():
    signals = SMOOTH["sine"], doppler, bumps
    for condition in CONDITIONS:
        cases = (partial(smooth_case, condition, standardised(signal), 5000) for signal in signals)
        yield condition, *(measure(make, "auto") for make in cases)


def over_trend_filtering(n, noise):
    """On Doppler, against each order at the λ that is best for each sample."""
    errors = []
    for seed in SEEDS[:6]:
        x, y, _, truth = at_the_rows(standardised(doppler), n, noise, np.random.default_rng(seed))
        curves = [[fs.smoothing_spline(x, y, adaptive=True).fitted]]
        for order in 1, 2, 3:
            lams = noise * (n / 250) ** (order * 0.6 + 0.4) * np.geomspace(0.02, 4, 18)
            curves.append([trend_filter(y, lam, order) for lam in lams])
        errors.append([np.mean((np.array(own) - truth) ** 2, axis=1).min() for own in curves])
    own, *others = np.mean(errors, axis=0)
    return f"n = {n:,}, σ = {noise}", *(f"{own / other:.2f}" for other in others)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m asv_benchmarks.adaptive", description=__doc__)
    parser.add_argument("--write", action="store_true", help="update the smoothing spline's page")
    options, page = parser.parse_args(), PAGE.parent / "methods" / "smoothing-spline.md"
    sizes = [f"n = {n:,}, σ = {noise}" for n, noise in SIZES]
    tables = {
        "signals": print_table(("signal", *sizes, "the last on random x, at new x"), by_signal()),
        "conditions": print_table(("condition", "sine", "Doppler", "bumps"), by_condition()),
        "trend": print_table(
            ("Doppler", "linear", "quadratic", "cubic"),
            (over_trend_filtering(*size) for size in SIZES[1:]),
        ),
    }
    for name, table in tables.items() if options.write else ():
        write_table(name, name, table, page)
