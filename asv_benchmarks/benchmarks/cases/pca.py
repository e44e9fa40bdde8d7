from functools import partial

import numpy as np

import fastsmooth as fs

from ..measure import peak_bytes
from ..rows import Case, Data, Figure, Own, Peer, RPeer

TITLE = "PCA"


def table(n, p, offset=0.0):
    """Correlated columns of unequal spread."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * np.linspace(5, 1, p)
    X[:, 1:] += 0.5 * X[:, :1]
    X += offset
    return Data(X=X)


def variance_error(variances, d):
    """The largest relative error of the leading variances, against centring first."""
    centred = d.X - d.X[0]
    centred -= centred.mean(axis=0)
    gram = centred.T @ centred if len(centred) > centred.shape[1] else centred @ centred.T
    truth = np.linalg.eigvalsh(gram)[::-1][:5] / (len(centred) - 1)
    return np.abs(variances[:5] / truth - 1).max()


def variances(d):
    return fs.pca(d.X, 5).explained_variance


def sklearn(target):
    def call(module, d):
        return module.PCA(5).fit(d.X).explained_variance_

    return Peer("scikit-learn `PCA(5).fit`", "sklearn.decomposition", call, target=target)


def case(name, work, data, *peers):
    return Case(name, work, data=data, call=variances, error=variance_error, peers=peers)


def share_of_input():
    d = table(10**6, 50)
    return 100 * peak_bytes(lambda: variances(d)) / d.X.nbytes


PRCOMP = RPeer("R `prcomp`", "prcomp(X, rank. = 5, retx = FALSE)", result="fit$sdev^2", target=1)
SMALLER = Own("n = 1e6", variances, data=partial(table, 10**6, 10), at_most=13)

ROWS = [
    case("narrow", "n = 1e6, p = 10", partial(table, 10**6, 10), sklearn(2.5), PRCOMP),
    case("broad", "n = 1e6, p = 50", partial(table, 10**6, 50), sklearn(1.2)),
    case("offset", "n = 1e6, p = 10, offset of 1e9", partial(table, 10**6, 10, 1e9), sklearn(2.5)),
    case("small", "n = 100, p = 10", partial(table, 100, 10), sklearn(1), PRCOMP),
    case("wide", "n = 200, p = 20,000", partial(table, 200, 20_000), sklearn(1)),
    case("scaling", "n = 1e7, p = 10", partial(table, 10**7, 10), SMALLER),
    Figure("memory", "peak memory, n = 1e6, p = 50", measure=share_of_input, unit="% of X"),
]
