import numpy as np

import fastsmooth as fs

from ..rows import Case, Data, Own, RPeer, noisy_sine, rms_error


def doppler(n, *, even):
    rng = np.random.default_rng(9000)
    x = np.linspace(0, 1, n) if even else rng.random(n)
    truth = np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))
    return Data(x=x, y=rng.normal(truth, 0.1), truth=truth)


def adaptive(d):
    return fs.smoothing_spline(d.x, d.y, adaptive=True).fitted


def plain(d):
    return fs.smoothing_spline(d.x, d.y).fitted


def mgcv(name, discrete):
    return RPeer(
        f'mgcv {name}, `bs="ad"`, k = 200',
        f'bam(y ~ s(x, bs = "ad", k = 200), discrete = {discrete})',
        result="fitted(fit)",
        package="mgcv",
        target=200,
    )


TITLE = "Adaptive smoothing spline, and a limit on the residuals"
ROWS = [
    Case(
        "doppler",
        "adaptive, Doppler, n = 1e4",
        data=lambda: doppler(10**4, even=True),
        call=adaptive,
        error=rms_error,
        peers=[mgcv("`bam`", "FALSE"), mgcv("discrete `bam`", "TRUE")],
    ),
    Case(
        "large",
        "adaptive, Doppler, n = 1e6, unsorted",
        data=lambda: doppler(10**6, even=False),
        call=adaptive,
        error=rms_error,
        peers=[Own("one automatic λ", plain, at_most=8)],
    ),
    Case(
        "large_smooth",
        "adaptive, a sine, n = 1e6, sorted",
        data=lambda: noisy_sine(10**6, ordered=True),
        call=adaptive,
        error=rms_error,
        peers=[Own("one automatic λ", plain, at_most=8)],
    ),
    Case(
        "rss",
        "`rss`, n = 1e6, unsorted",
        data=lambda: noisy_sine(10**6),
        call=lambda d: fs.smoothing_spline(d.x, d.y, rss=np.sum((d.y - d.truth) ** 2)).fitted,
        error=rms_error,
        peers=[Own("one automatic λ", plain)],
    ),
]
