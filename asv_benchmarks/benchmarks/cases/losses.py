from functools import partial

import numpy as np

import fastsmooth as fs

from ..rows import Case, Own, Peer, RPeer, noisy_sine

TITLE = "Other losses"

GRID = np.linspace(0.005, 0.995, 100)
AT_GRID = "data.frame(x = seq(0.005, 0.995, length = 100))"


def binary(n):
    d = noisy_sine(n)
    d.y = 1.0 * (np.random.default_rng(1).random(n) < 1 / (1 + np.exp(-2 * d.truth)))
    return d


def with_outliers(n):
    d = noisy_sine(n)
    d.spoilt = d.y + 3 * (np.random.default_rng(1).random(n) < 0.1)
    return d


def error_from(truth):
    def error(fit, d):
        values = fit(GRID) if callable(fit) else np.ravel(fit)
        return float(np.sqrt(np.mean((values - truth) ** 2)))

    return error


GAMRS = Peer(
    "`gamrs`, without calibration",
    "gamrs",
    lambda module, d: module.fit_quantile(d.x, d.y, 0.9, k=20, sigma=0.0),
    result=lambda fit, d: fit.predict(GRID[:, None]),
    target=25,
)
QGAM = RPeer(
    "R discrete `qgam`",
    'capture.output(q <- qgam(y ~ s(x, bs = "cr", k = 20), d, qu = 0.9, discrete = TRUE))',
    setup="d <- data.frame(x, y)",
    result=f"predict(q, {AT_GRID})",
    package="qgam",
    target=25,
)
BINOMIAL = "y ~ s(x, bs='cr', k=20)"
HEA = Peer(
    "`hea` discrete `bam`",
    "hea",
    lambda module, d: module.models.bam(
        BINOMIAL, {"x": d.x, "y": d.y}, family=module.family.Binomial(), discrete=True
    ),
    result=lambda fit, d: np.interp(
        GRID, np.sort(d.x), np.asarray(fit.fitted_values)[d.x.argsort()]
    ),
    target=20,
)
BAM = RPeer(
    "R mgcv discrete `bam`",
    f"bam({BINOMIAL}, binomial, d, discrete = TRUE, nthreads = 2)",
    setup="d <- data.frame(x, y)",
    result=f'predict(fit, {AT_GRID}, type = "response")',
    package="mgcv",
    target=20,
)

ROWS = [
    *(
        Case(
            f"quantile-{n}",
            f"penalized 0.9 quantile, n = {n:,}",
            data=partial(noisy_sine, n),
            call=lambda d: fs.penalized_spline(d.x, d.y, quantile=0.9),
            error=error_from(np.sin(8 * GRID) + 0.3 * 1.28155),
            peers=[GAMRS, QGAM],
        )
        for n in (10**5, 10**6)
    ),
    Case(
        "binomial",
        "penalized binomial, n = 1,000,000",
        data=partial(binary, 10**6),
        call=lambda d: fs.penalized_spline(d.x, d.y, family="binomial"),
        error=error_from(1 / (1 + np.exp(-2 * np.sin(8 * GRID)))),
        peers=[HEA, BAM],
    ),
    Case(
        "robust",
        "robust smoothing spline, 10% outliers, n = 1,000,000",
        data=partial(with_outliers, 10**6),
        call=lambda d: fs.smoothing_spline(d.x, d.spoilt, robust_iters=3),
        error=error_from(np.sin(8 * GRID)),
        peers=[
            Own(
                "the plain fit, without outliers",
                lambda d: fs.smoothing_spline(d.x, d.y),
                at_most=3,
            )
        ],
    ),
]
