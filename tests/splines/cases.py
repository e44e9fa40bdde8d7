"""Small nasty fits, drawn from a seed."""

from types import SimpleNamespace

import numpy as np

import fastsmooth as fs
from tests.reference import bsplines as reference

DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "even": lambda rng, n: np.arange(n) / n,
    "levels": lambda rng, n: rng.integers(0, rng.integers(2, 9), n) / 8,
    "mostly equal": lambda rng, n: np.where(rng.random(n) < 0.7, 0.5, rng.random(n)),
    "clumps": lambda rng, n: (
        rng.integers(0, 6, n) / 5 + rng.random(n) * 10.0 ** -rng.integers(2, 10)
    ),
    "near ties": lambda rng, n: rng.integers(0, 12, n) / 11 + rng.integers(0, 3, n) * 1e-13,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) / 10,
    "gap": lambda rng, n: rng.random(n) / 5 + 0.8 * (rng.random(n) < 0.5),
}


def draw(seed):
    rng = np.random.default_rng(seed)
    n, design = int(rng.integers(4, 40)), str(rng.choice(list(DESIGNS)))
    scale = 10.0 ** rng.choice([0, 0, -9, 9])
    x = DESIGNS[design](rng, n)
    y = np.sin(5 * x) + rng.normal(0, 0.3, n)
    offset = rng.choice([0, 0, 1e9])
    x = x * scale
    w = [None, None, rng.uniform(0.5, 2, n), 10 ** rng.uniform(-6, 6, n)][rng.integers(4)]
    degree = int(rng.choice([0, 1, 2, 3, 3, 3, 4, 5]))
    options = {"degree": degree, "placement": str(rng.choice(["quantile", "uniform"]))}
    if rng.random() < 0.25:
        options["knots"] = rng.choice(x, rng.integers(1, 9))
    else:
        options["n_knots"] = int(rng.integers(0, 14))
    penalized = rng.random() < 0.7
    ends = "linear" if penalized else "polynomial"
    if rng.random() < 0.15:
        ends, options["period"] = "periodic", scale * rng.choice([1.25, 0.77])
    elif not penalized and degree == 3 and rng.random() < 0.5:
        ends, options["natural"] = "natural", True
    if penalized:
        order = options["penalty_order"] = int(rng.integers(0, min(degree, 3) + 1))
        lam = 10 ** rng.uniform(-12, 8) * scale ** (2 * order - 1)
        options["lam"] = rng.choice([lam] * 6 + [0, 1e-300, 1e300, np.inf])
    y += offset * (options.get("penalty_order") != 0)  # which would penalise the offset
    function = fs.penalized_spline if penalized else fs.regression_spline
    return SimpleNamespace(
        x=x, y=y, w=w, design=design, ends=ends, function=function, options=options
    )


def expected(case, fit):
    """The reference fit on the knots that `fit` placed."""
    options, low = case.options, case.x.min()
    high = low + options["period"] if "period" in options else case.x.max()
    splines = reference.Splines(fit.knots, (low, high), options["degree"], case.ends)
    penalty = getattr(fit, "lam", None), options.get("penalty_order")
    return reference.fit(splines, case.x, case.y, case.w, *penalty)
