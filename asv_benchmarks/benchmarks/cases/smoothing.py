import time

import numpy as np

import fastsmooth as fs

from ..measure import peak_bytes
from ..rows import Case, Data, Figure, Own, Peer, RPeer, noisy_sine, rms_error


def fitted(**options):
    return lambda d: fs.smoothing_spline(d.x, d.y, **options).fitted


def curves(n=1000, m=5000, ordered=True):
    d = noisy_sine(n, ordered=ordered)
    truth = np.repeat(d.truth[:, None], m, axis=1)
    return Data(x=d.x, y=np.random.default_rng(1).normal(truth, 0.3), truth=truth)


def even(n):
    x = np.linspace(0, 1, n)
    return Data(x=x, y=np.random.default_rng(0).normal(np.sin(8 * x), 0.3), truth=np.sin(8 * x))


def peak(d):
    return peak_bytes(lambda: fitted()(d)) / d.y.size


def first_plot():
    from matplotlib.figure import Figure as Picture

    for n in 300_000, 10**7:  # the first compiles
        d = noisy_sine(n)
        fit, start = fs.smoothing_spline(d.x, d.y, lam=0.1), time.perf_counter()
        fit.plot(Picture().subplots())
    return time.perf_counter() - start


def scipy_spline(lam):
    def call(module, d):
        return module.make_smoothing_spline(d.x, d.y, lam=lam)(d.x)

    return call


def solvers(n):
    lam = 1e5 / n**3
    return Case(
        f"solvers_{n}",
        f"two-filter solver, n = {n:,}, even x",
        data=lambda: even(n),
        call=fitted(lam=lam, solver="two-filter"),
        error=rms_error,
        peers=[Own("Reinsch solver", fitted(lam=lam, solver="reinsch"))],
    )


def r_spline(name, code, target):
    return RPeer(f"R `{name}`", code, result="predict(fit, x)$y", target=target)


TITLE = "Smoothing spline"
ROWS = [
    Case(
        "fixed",
        "fixed λ, n = 1e6, sorted",
        data=lambda: noisy_sine(10**6, ordered=True),
        call=fitted(lam=0.1),
        error=rms_error,
        peers=[
            Peer("csaps", "csaps", lambda m, d: m.csaps(d.x, d.y, d.x, smooth=1 / 1.1), target=20)
        ],
    ),
    Case(
        "small",
        "automatic λ, n = 100",
        data=lambda: noisy_sine(100),
        call=fitted(),
        error=rms_error,
        peers=[r_spline("smooth.spline(cv=TRUE)", "smooth.spline(x, y, cv = TRUE)", 1)],
    ),
    Case(
        "large",
        "automatic λ, n = 1e7",
        data=lambda: noisy_sine(10**7),
        call=fitted(),
        error=rms_error,
        peers=[Own("n = 1e6", fitted(), data=lambda: noisy_sine(10**6), at_most=13)],
    ),
    solvers(100),
    solvers(10_000),
    solvers(1_000_000),
    Case(
        "curves_fixed",
        "5,000 curves of 1,000 points, fixed λ",
        data=curves,
        call=fitted(lam=1e-3),
        error=rms_error,
        peers=[Peer("SciPy, batched", "scipy.interpolate", scipy_spline(1e-3), target=4)],
    ),
    Case(
        "curves_automatic",
        "5,000 curves of 1,000 points, each its own λ",
        data=curves,
        call=fitted(),
        error=rms_error,
        peers=[
            RPeer(
                "R `smooth.spline(cv=TRUE)`, looped",
                "lapply(seq_len(ncol(y)), function(j) smooth.spline(x, y[, j], cv = TRUE))",
                result="sapply(fit, function(one) predict(one, x)$y)",
                target=10,
            )
        ],
    ),
    Case(
        "band",
        "fit and pointwise band at every point, n = 1e6",
        data=lambda: noisy_sine(10**6),
        call=lambda d: fs.smoothing_spline(d.x, d.y, lam=0.1).band(d.x),
    ),
    Figure("plot", "first `plot()`, n = 1e7", measure=first_plot, unit="s", at_most=1),
    Figure(
        "memory",
        "peak memory, n = 1e7",
        measure=lambda: peak(noisy_sine(10**7)),
        unit="bytes a point",
        at_most=100,
    ),
    Figure(
        "curves_memory",
        "peak memory, 5,000 unsorted curves",
        measure=lambda: peak(curves(ordered=False)) / 8,
        unit="times y",
        at_most=4,
    ),
]
