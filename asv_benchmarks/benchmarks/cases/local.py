import numpy as np

import fastsmooth as fs

from ..measure import peak_bytes
from ..rows import Case, Data, Figure, Own, Peer, RPeer, noisy_sine, rms_error

GRID = np.linspace(0, 1, 401)


def million():
    return noisy_sine(10**6)


def clumps():
    rng = np.random.default_rng(0)
    x = rng.choice(rng.random(20), 10**6) + rng.normal(0, 1e-4, 10**6)
    return Data(x=x, y=rng.normal(np.sin(8 * x), 0.3), truth=np.sin(8 * x))


def fitted(function, **options):
    return lambda d: function(d.x, d.y, **options).fitted


def on_grid(kernel, h):
    return Case(
        f"grid_{kernel}",
        f"local lines, {kernel}, on 401 points",
        data=lambda: Data(x=(d := million()).x, y=d.y, truth=np.sin(8 * GRID)),
        call=lambda d: fs.local_polynomial(d.x, d.y, bandwidth=h, kernel=kernel)(GRID),
        error=rms_error,
        peers=[
            RPeer(
                "R `locpoly`",
                "locpoly(x, y, degree = 1, bandwidth = 0.01)",
                result="fit$y",
                package="KernSmooth",
                target=1,
            )
        ],
    )


def at_every_point(kernel, h):
    # Given one bandwidth, fastlpr 1.0 returns a flat line at order 1, after doing all the work.
    # Given the same one twice it returns the curve, and takes longer. Our target is the quicker.
    def fastlpr(copies):
        def call(module, d):
            h = [[0.01 / d.x.std()]] * copies  # it standardises x
            return module.cv_fastlpr(d.x[:, None], d.y, h, {"order": 1, "calc_dof": False}).yhat

        return call

    return Case(
        f"lines_{kernel}",
        f"local lines, {kernel}, at every point",
        data=million,
        call=fitted(fs.local_polynomial, bandwidth=h, kernel=kernel),
        error=rms_error,
        peers=[
            Peer("fastlpr, one bandwidth (returns a flat line)", "fastlpr", fastlpr(1), target=10),
            Peer("fastlpr, that bandwidth twice", "fastlpr", fastlpr(2)),
        ],
    )


def r_lowess(arguments, target):
    code = f"lowess(x, y{arguments})"
    return RPeer("R `lowess`", code, result="fit$y[rank(x)]", target=target)


def fastlowess(module, d):
    return module.Lowess(fraction=0.1, iterations=0, delta=0.0).fit(d.x, d.y)


def peak(function, **options):
    d = million()
    return peak_bytes(lambda: fitted(function, **options)(d)) / d.x.size


FIXED = fitted(fs.local_polynomial, bandwidth=0.022)

TITLE = "Local fits (n = 1e6 and unsorted, unless stated)"
ROWS = [
    at_every_point("epanechnikov", 0.022),
    at_every_point("gaussian", 0.01),
    on_grid("epanechnikov", 0.022),
    on_grid("gaussian", 0.01),
    Case(
        "plugin",
        "plug-in bandwidth",
        data=million,
        call=lambda d: (
            fs.local_polynomial(d.x, d.y, bandwidth="plugin", kernel="gaussian").bandwidth
        ),
        peers=[RPeer("R `dpill`", "dpill(x, y)", package="KernSmooth", target=4)],
    ),
    Case(
        "automatic",
        "automatic bandwidth",
        data=million,
        call=fitted(fs.local_polynomial),
        error=rms_error,
        peers=[Own("a fixed bandwidth", FIXED, at_most=20)],
    ),
    Case(
        "lowess",
        "`lowess` defaults, exact",
        data=million,
        call=fitted(fs.lowess),
        error=rms_error,
        peers=[r_lowess("", target=5)],
    ),
    Case(
        "lowess_delta",
        "`lowess(span=0.1, delta=0.01)`",
        data=million,
        call=fitted(fs.lowess, span=0.1, delta=0.01),
        error=rms_error,
        peers=[r_lowess(", f = 0.1", target=3)],
    ),
    Case(
        "loess",
        "`loess` defaults, exact",
        data=million,
        call=fitted(fs.loess),
        error=rms_error,
        peers=[
            RPeer("R `loess`", 'loess(y ~ x, statistics = "none")', result="fitted(fit)", target=3)
        ],
    ),
    Case(
        "lowess_exact",
        "exact `lowess`, span 0.1, no robustness, n = 1e5",
        data=lambda: noisy_sine(10**5),
        call=fitted(fs.lowess, span=0.1, robust_iters=0),
        error=rms_error,
        peers=[
            Peer("fastlowess", "fastlowess", fastlowess, result=lambda fit, d: fit.y, target=300)
        ],
    ),
    Case(
        "clumps",
        "`loess(span=0.1)`, x in 20 tight clumps",
        data=clumps,
        call=fitted(fs.loess, span=0.1),
        error=rms_error,
        peers=[Own("uniform x", fitted(fs.loess, span=0.1), data=million, at_most=3)],
    ),
    Case(
        "scaling",
        "local lines, n = 1e7",
        data=lambda: noisy_sine(10**7),
        call=FIXED,
        error=rms_error,
        peers=[Own("n = 1e6", FIXED, data=million, at_most=13)],
    ),
    Figure(
        "memory",
        "peak memory, automatic bandwidth",
        measure=lambda: peak(fs.local_polynomial),
        unit="bytes a point",
        at_most=100,
    ),
    Figure(
        "memory_lowess",
        "peak memory, `lowess`",
        measure=lambda: peak(fs.lowess),
        unit="bytes a point",
        at_most=100,
    ),
]
