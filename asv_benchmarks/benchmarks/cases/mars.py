from functools import partial

import numpy as np

import fastsmooth as fs

from ..measure import peak_bytes, startup_seconds
from ..rows import Case, Data, Figure, Own, Peer, RPeer, rms_error

TITLE = "MARS"
EARTHS_LIMITS = {"max_terms": 21, "threshold": 1e-3}


def friedman(n, p=10, *, new_rows=20_000, weighted=False):
    """Friedman's first function with noise of 1, and its true values at new rows."""

    def truth(X):
        a, b, c, d, e = X.T[:5]
        return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e

    rng = np.random.default_rng(0)
    X, X_new = rng.random((n, p)), rng.random((new_rows, p))
    d = Data(X=X, y=truth(X) + rng.standard_normal(n), X_new=X_new, truth=truth(X_new))
    if weighted:
        d.w = rng.uniform(0.5, 2, n)
    return d


def new_error(result, d):
    """The error at the new rows, of a fit of ours or of a peer's predictions."""
    return rms_error(result(d.X_new) if callable(result) else result, d)


def fit(d, degree, limits=EARTHS_LIMITS):
    return fs.mars(d.X, d.y, max_degree=degree, weights=getattr(d, "w", None), **limits)


def against_earth(name, n, degree, target, p=10, weighted=False):
    code = f"earth(X, y, degree = {degree}, nk = 21{', weights = w' * weighted})"
    return Case(
        f"{name}-{degree}",
        f"n = {n:,}, p = {p}, degree {degree}{', weights' * weighted}, earth's limits",
        data=partial(friedman, n, p, weighted=weighted),
        call=partial(fit, degree=degree),
        error=new_error,
        peers=[
            RPeer("R `earth`", code, result="predict(fit, X_new)", package="earth", target=target)
        ],
    )


def against_boosting(name, n, target=None):
    boosting = Peer(
        "scikit-learn `HistGradientBoostingRegressor`",
        "sklearn.ensemble",
        lambda module, d: module.HistGradientBoostingRegressor(random_state=0).fit(d.X, d.y),
        result=lambda model, d: model.predict(d.X_new),
        target=target,
    )
    return Case(
        name,
        f"n = {n:,}, p = 10, degree 2, defaults",
        data=partial(friedman, n),
        call=partial(fit, degree=2, limits={}),
        error=new_error,
        peers=[boosting],
    )


def fitted_friedman():
    d = friedman(5000, new_rows=10**6)
    d.predict = fit(d, 2)
    return d


def times_the_input():
    d = friedman(10**7)
    return peak_bytes(lambda: fit(d, 2)) / d.X.nbytes


def first_call():
    code = (
        "import numpy as np, fastsmooth as fs; x = np.arange(3000.0); fs.mars(x, np.sin(x / 500))"
    )
    return startup_seconds(code, cold=True)


EARTH_PREDICTS = RPeer(
    "R `earth`",
    "predict(model, X_new)",
    setup="model <- earth(X, y, degree = 2)",
    package="earth",
    target=20,
)

ROWS = [
    against_earth("large", 100_000, 1, 40),
    against_earth("large", 100_000, 2, 120),
    *(against_earth("small", 500, degree, 2) for degree in (1, 2)),
    *(against_earth("medium", 5000, degree, 2) for degree in (1, 2)),
    *(against_earth("wide", 10_000, degree, None, p=100) for degree in (1, 2)),
    against_earth("weights", 1000, 2, None, weighted=True),
    Case(
        "predict",
        "prediction, n = 1e6, degree 2",
        data=fitted_friedman,
        call=lambda d: d.predict(d.X_new),
        error=rms_error,
        peers=[EARTH_PREDICTS],
    ),
    against_boosting("defaults-1e5", 10**5),
    against_boosting("defaults-1e6", 10**6, 1.5),
    Case(
        "scaling",
        "n = 1e7, p = 10, degree 2, earth's limits",
        data=partial(friedman, 10**7),
        call=partial(fit, degree=2),
        error=new_error,
        peers=[Own("n = 1e6", partial(fit, degree=2), data=partial(friedman, 10**6), at_most=13)],
    ),
    Figure("memory", "peak memory, n = 1e7", measure=times_the_input, unit="× X", at_most=2),
    Figure("compile", "first call, compiling", measure=first_call, unit="s", at_most=10),
]
