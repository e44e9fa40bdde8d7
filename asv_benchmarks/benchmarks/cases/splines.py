import numpy as np

import fastsmooth as fs

from ..measure import peak_bytes
from ..rows import Case, Data, Figure, Own, Peer, RPeer, noisy_sine, rms_error
from .smoothing import curves

KNOTS = np.linspace(0, 1, 48)[1:-1]
T = np.r_[[0.0] * 4, KNOTS, [1.0] * 4]
FIFTY = {"knots": KNOTS, "bounds": (0, 1)}
SCIPY = "scipy.interpolate"


def million():
    return noisy_sine(10**6)


def with_sorted_copy():
    d = million()
    order = d.x.argsort()
    return Data(**vars(d), sorted_x=d.x[order], sorted_y=d.y[order])


def with_fit():
    d = million()
    fit = fs.regression_spline(d.x, d.y, **FIFTY)
    return Data(**vars(d), fit=fit, coef=fit.coef)


def penalized(**options):
    return lambda d: fs.penalized_spline(d.x, d.y, **options).fitted


def mgcv(name, code, target):
    return RPeer(f"R `mgcv::{name}`", f"fitted({code})", package="mgcv", target=target)


def peak(d):
    return peak_bytes(lambda: penalized()(d)) / d.y.size


TITLE = "Bases, regression splines and penalized splines"
ROWS = [
    Case(
        "design",
        "sparse design matrix, 50 columns, n = 1e6",
        data=million,
        call=lambda d: fs.bspline_basis(d.x, **FIFTY)(d.x),
        peers=[
            Peer(
                "SciPy `BSpline.design_matrix`",
                SCIPY,
                lambda m, d: m.BSpline.design_matrix(d.x, T, 3),
                target=5,
            )
        ],
    ),
    Case(
        "least_squares",
        "least squares, 50 coefficients, n = 1e6, unsorted",
        data=with_sorted_copy,
        call=lambda d: fs.regression_spline(d.x, d.y, **FIFTY),
        error=lambda fit, d: rms_error(fit(d.x), d),
        peers=[
            Peer(
                "SciPy `make_lsq_spline`, given sorted data",
                SCIPY,
                lambda m, d: m.make_lsq_spline(d.sorted_x, d.sorted_y, T, method="norm-eq"),
                target=3,
            )
        ],
    ),
    Case(
        "evaluation",
        "evaluation at 1e6 unsorted points",
        data=with_fit,
        call=lambda d: d.fit(d.x),
        error=rms_error,
        peers=[Peer("SciPy `BSpline`", SCIPY, lambda m, d: m.BSpline(T, d.coef, 3)(d.x), target=5)],
    ),
    Case(
        "reml",
        "penalized by REML, 50 coefficients, n = 1e6",
        data=million,
        call=penalized(n_knots=46, criterion="reml"),
        error=rms_error,
        peers=[mgcv("bam(discrete=TRUE)", 'bam(y ~ s(x, bs = "cr", k = 50), discrete = TRUE)', 25)],
    ),
    Case(
        "small",
        "penalized, automatic knots and λ, n = 100",
        data=lambda: noisy_sine(100),
        call=penalized(),
        error=rms_error,
        peers=[mgcv("gam", 'gam(y ~ s(x, bs = "cr", k = 20))', 1)],
    ),
    Case(
        "large",
        "penalized, automatic knots and λ, n = 1e7",
        data=lambda: noisy_sine(10**7),
        call=penalized(),
        error=rms_error,
        peers=[Own("n = 1e6", penalized(), data=million, at_most=13)],
    ),
    Case(
        "many_knots",
        "penalized by REML, 10,000 knots, n = 1e6",
        data=million,
        call=penalized(n_knots=10_000, criterion="reml"),
        error=rms_error,
    ),
    Case(
        "curves_fixed",
        "penalized, 5,000 curves of 1,000 points, fixed λ",
        data=curves,
        call=penalized(lam=1e-3),
        error=rms_error,
        peers=[
            Peer(
                "SciPy `make_smoothing_spline`, batched",
                SCIPY,
                lambda m, d: m.make_smoothing_spline(d.x, d.y, lam=1e-3)(d.x),
                target=1,
            )
        ],
    ),
    Case(
        "curves_automatic",
        "penalized, 5,000 curves of 1,000 points, each its own knots and λ",
        data=curves,
        call=penalized(),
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
    Figure(
        "memory",
        "peak memory of a penalized fit with `fitted`, n = 1e7",
        measure=lambda: peak(noisy_sine(10**7)),
        unit="bytes a point",
    ),
    Figure(
        "curves_memory",
        "peak memory, 5,000 curves",
        measure=lambda: peak(curves()) / 8,
        unit="times y",
        at_most=4,
    ),
]
