"""Slow loops run on a share of the groups, and their `target` is divided by that factor."""

from itertools import pairwise

import numpy as np

import fastsmooth as fs

from ..measure import best_time
from ..rows import Case, Data, Figure, Own, Peer, RPeer, noisy_sine

KNOTS = np.linspace(0, 1, 8)[1:-1]


def groups(count):
    """Groups of 20 to 40 rows, sorted as the peers need them."""
    sizes = np.random.default_rng(1).integers(20, 41, count)
    d, by = noisy_sine(sizes.sum()), np.arange(count).repeat(sizes)
    order, ends = np.lexsort((d.x, by)), pairwise([0, *sizes.cumsum().tolist()])
    apart = 2e-6 * (np.arange(by.size) - (sizes.cumsum() - sizes)[by])  # for whittaker-eilers
    return Data(x=d.x[order] + apart, y=d.y[order], by=by, rows=[slice(*own) for own in ends])


def pixels():
    rng, x = np.random.default_rng(0), np.arange(73.0)
    y = np.sin(x / 12)[:, None] + rng.normal(0, 0.1, (73, 100_000))
    clear = rng.random(y.shape) > 0.3
    return Data(x=x, y=np.where(clear, y, np.nan), series=y.T.copy(), clear=1.0 * clear.T.copy())


def looped(fit, share=1):
    return lambda m, d: [fit(m, d.x[rows], d.y[rows]) for rows in d.rows[::share]]


def whittaker_pixels(module, d):
    smoother = module.WhittakerSmoother(50, 2, 73)
    for y, w in zip(d.series[::4], d.clear[::4], strict=True):
        smoother.update_weights(w.tolist())
        smoother.smooth(y.tolist())


def whittaker(module, x, y):
    return module.WhittakerSmoother(1e-3, 2, x.size, x_input=x.tolist()).smooth(y.tolist())


def by_group(name, function, count, peer, **options):
    return Case(
        name,
        f"`{function.__name__}`, {count:,} groups of about 30 rows{', fixed λ' * bool(options)}",
        data=lambda: groups(count),
        call=lambda d: function(d.x, d.y, by=d.by, **options).fitted,
        peers=[peer],
    )


def against_a_loop(name, function, count):
    def loop(d):
        return [function(d.x[rows], d.y[rows]).fitted for rows in d.rows[::20]]

    return by_group(name, function, count, Own("our loop, on 1 group in 20", loop, at_most=1))


def local_per_group():
    d = groups(5000)
    return best_time(lambda: fs.local_polynomial(d.x, d.y, by=d.by).fitted)[0] / 5000 * 1e6


def small(name, work, call, peer):
    return Case(name, f"{work}, n = 100", data=sorted_hundred, call=call, peers=[peer])


def sorted_hundred():
    return noisy_sine(100, ordered=True)


def with_fits():
    from scipy.interpolate import LSQUnivariateSpline

    d = sorted_hundred()
    theirs = LSQUnivariateSpline(d.x, d.y, KNOTS)
    return Data(x=d.x, ours=fs.regression_spline(d.x, d.y, knots=KNOTS), theirs=theirs)


def automatic(name, function, target):
    peer = RPeer("R `smooth.spline`", "smooth.spline(x, y)", result="fit$y", target=target)
    work = f"automatic `{function.__name__}`"
    return small(name, work, lambda d: function(d.x, d.y).fitted, peer)


TITLE = "Groups and small calls"
ROWS = [
    by_group(
        "automatic",
        fs.smoothing_spline,
        50_000,
        Peer(
            "SciPy `UnivariateSpline` given `s`, looped",
            "scipy.interpolate",
            looped(lambda m, x, y: m.UnivariateSpline(x, y, s=0.09 * x.size)(x)),
            target=1,
        ),
    ),
    by_group(
        "fixed",
        fs.smoothing_spline,
        50_000,
        Peer("whittaker-eilers, looped", "whittaker_eilers", looped(whittaker), target=8),
        lam=1e-3,
    ),
    Case(
        "pixels",
        "1e5 curves of 73 dates with their own gaps, fixed λ",
        data=pixels,
        call=lambda d: fs.smoothing_spline(d.x, d.y, lam=50, nan_policy="omit").fitted,
        peers=[
            Peer(
                "whittaker-eilers, on 1 curve in 4", "whittaker_eilers", whittaker_pixels, target=2
            )
        ],
    ),
    by_group(
        "lowess",
        fs.lowess,
        50_000,
        Peer(
            "statsmodels, on 1 group in 50",
            "statsmodels.nonparametric.smoothers_lowess",
            looped(lambda m, x, y: m.lowess(y, x), 50),
            target=1,
        ),
    ),
    # One local fit runs in the groups' own loop, so the yardstick is a twentieth of 3 ms.
    Figure(
        "local",
        "`local_polynomial`, 5,000 groups of about 30 rows",
        measure=local_per_group,
        unit="µs a group",
        at_most=150,
    ),
    against_a_loop("penalized", fs.penalized_spline, 5000),
    against_a_loop("regression", fs.regression_spline, 5000),
    automatic("small_smoothing", fs.smoothing_spline, 1),
    automatic("small_penalized", fs.penalized_spline, 0.25),
    automatic("small_regression", fs.regression_spline, 0.25),
    automatic("small_local", fs.local_polynomial, 0.25),
    small(
        "small_fixed",
        "fixed λ",
        lambda d: fs.smoothing_spline(d.x, d.y, lam=1e-3).fitted,
        RPeer("R `smooth.spline`", "smooth.spline(x, y, lambda = 1e-3)", result="fit$y", target=1),
    ),
    small(
        "small_least_squares",
        "least squares on 6 knots",
        lambda d: fs.regression_spline(d.x, d.y, knots=KNOTS).fitted,
        Peer(
            "SciPy `LSQUnivariateSpline`",
            "scipy.interpolate",
            lambda m, d: m.LSQUnivariateSpline(d.x, d.y, KNOTS)(d.x),
            target=1,
        ),
    ),
    small(
        "small_lowess",
        "`lowess`",
        lambda d: fs.lowess(d.x, d.y).fitted,
        RPeer("R `lowess`", "lowess(x, y, delta = 0)", result="fit$y", target=1),
    ),
    Case(
        "small_evaluation",
        "a spline at 100 points",
        data=with_fits,
        call=lambda d: d.ours(d.x),
        peers=[Peer("SciPy", "scipy.interpolate", lambda _, d: d.theirs(d.x), target=1)],
    ),
]
