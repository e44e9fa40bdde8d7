from functools import partial

import numpy as np

import fastsmooth as fs

from ..measure import peak_bytes, startup_seconds
from ..rows import Case, Data, Figure, Own, Peer, RPeer, rms_error

TITLE = "Additive models"


def four_curves(X):
    """Gu and Wahba's functions, of which the last is 0."""
    a, b, c = X.T[:3]
    bumps = 0.2 * c**11 * (10 * (1 - c)) ** 6 + 10 * (10 * c) ** 3 * (1 - c) ** 10
    return 2 * np.sin(np.pi * a) + np.exp(2 * b) + bumps


def two_hills(X):
    def hill(a, b):
        return np.exp(-(((X[:, 0] - a) / 0.3) ** 2) - ((X[:, 1] - b) / 0.4) ** 2)

    return 10 * hill(0.2, 0.3) + 7 * hill(0.7, 0.8)


def make(n, kind, p=4, levels=0):
    """`truth` is the mean of y."""
    rng = np.random.default_rng(0)
    X = rng.random((n, 2 if kind == "tensor" else p))
    if kind == "tensor":
        truth = two_hills(X)
    else:
        truth = sum(four_curves(X[:, j : j + 4]) - 7.8 for j in range(0, p, 4)) / np.sqrt(p / 4)
    if levels:
        X = np.column_stack((X, rng.integers(levels, size=n)))
        truth += rng.normal(size=levels)[X[:, -1].astype(int)]
    if kind == "binomial":
        truth = 1 / (1 + np.exp(-truth / 3))
        return Data(X=X, y=1.0 * (rng.random(n) < truth), truth=truth)
    return Data(X=X, y=truth + rng.normal(0, 2, n), truth=truth)


def family(kind):
    return "binomial" if kind == "binomial" else "gaussian"


def ours(kind, p=4, k=", k=20", more=""):
    curves = " + ".join(f"s(x{j}{k})" for j in range(p))
    terms = "te(x0, x1, k=10)" if kind == "tensor" else curves + more
    return lambda d: fs.gam(d.X, d.y, terms=terms, family=family(kind)).fitted


def formula(kind, p):
    curves = " + ".join(f"s(x{j}, bs='cr', k=20)" for j in range(p))
    return "y ~ " + ("te(x0, x1, k=c(10, 10))" if kind == "tensor" else curves)


def hea(kind, target, p=4):
    def call(module, d):
        table = {f"x{j}": column for j, column in enumerate(d.X.T)} | {"y": d.y}
        distribution = getattr(module.family, family(kind).title())()
        return module.models.bam(formula(kind, p), table, family=distribution, discrete=True)

    name = "`hea` discrete `bam`"
    return Peer(name, "hea", call, result=lambda fit, d: fit.fitted_values, target=target)


def mgcv(kind, target, p=4):
    return RPeer(
        "R mgcv discrete `bam`",
        f"bam({formula(kind, p)}, {family(kind)}, d, discrete = TRUE, nthreads = 2)",
        setup='d <- data.frame(X, y); names(d) <- c(paste0("x", seq_len(ncol(X)) - 1), "y")',
        result="fitted(fit)",
        package="mgcv",
        target=target,
    )


def gamrs(kind):
    def call(module, d):
        curves = [module.CrTerm(j, k=20) for j in range(d.X.shape[1])]
        terms = [module.TeTerm((0, 1), k=(10, 10))] if kind == "tensor" else curves
        return module.Gam(terms=terms, family=family(kind)).fit(d.X, d.y).predict(d.X)

    return Peer("`gamrs`", "gamrs", call, target=1)


def case(name, work, n, kind, peers, p=4, levels=0, **terms):
    data, call = partial(make, n, kind, p, levels), ours(kind, p, **terms)
    return Case(name, f"{work}, n = {n:,}", data=data, call=call, error=rms_error, peers=peers)


def default_k(n, kind):
    given = Own("k = 20", ours(kind), at_most=2)
    return case(f"default-{kind}-{n}", f"{WORK[kind]}, default k", n, kind, [given], k="")


def times_the_columns():
    d = make(10**7, "gaussian")
    return peak_bytes(partial(ours("gaussian"), d)) / (d.X.nbytes + d.y.nbytes)


def first_call():
    code = (
        "import numpy as np, fastsmooth as fs; x = np.arange(3000.0); "
        "fs.gam(x, np.sin(x / 500) > np.sin(x * x), family='binomial').fitted"
    )
    return startup_seconds(code, cold=True)


WORK = {
    "gaussian": "four smooths",
    "binomial": "four smooths, binomial",
    "tensor": "10 × 10 tensor",
}
TARGETS = {"gaussian": (10, 40), "binomial": (12, 30), "tensor": (20, 20)}
A_MILLION = Own("n = 1e6", ours("gaussian"), data=partial(make, 10**6, "gaussian"), at_most=12)

ROWS = [
    *(
        case(f"large-{kind}", WORK[kind], 10**6, kind, [hea(kind, first), mgcv(kind, second)])
        for kind, (first, second) in TARGETS.items()
    ),
    *(case(f"small-{kind}", WORK[kind], 1000, kind, [gamrs(kind)]) for kind in WORK),
    case("wide", "20 smooths, binomial", 10**6, "binomial", [hea("binomial", 5, p=20)], p=20),
    case(
        "random",
        "four smooths and 10,000 random levels",
        10**6,
        "gaussian",
        [],
        levels=10_000,
        more=" + re(x4)",
    ),
    *(default_k(n, kind) for n in (1000, 10**6) for kind in ("gaussian", "binomial")),
    case("scaling", WORK["gaussian"], 10**7, "gaussian", [A_MILLION]),
    Figure(
        "memory", "peak memory, n = 1e7", measure=times_the_columns, unit="× the columns", at_most=2
    ),
    Figure("compile", "first call, compiling", measure=first_call, unit="s", at_most=8),
]
