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


def factors(n, p, decay=1.0):
    """Noise plus 100 factors, of which the j-th has a variance in proportion to 1 / j ** decay."""
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((100, p)) / np.arange(1, 101)[:, None] ** (decay / 2)
    return Data(X=rng.standard_normal((n, 100)) @ loadings + rng.standard_normal((n, p)))


def documents(n, p, words=60):
    """Counts of words, which follow Zipf's law in an order that depends on one of 30 topics."""
    from scipy.sparse import coo_array

    rng = np.random.default_rng(0)
    orders = np.argsort(np.log(np.arange(1, p + 1)) + rng.normal(0, 2, (30, p)))
    ranks = (p ** rng.random((n, words))).astype(int) - 1
    columns = orders[rng.integers(30, size=(n, 1)), ranks].ravel()
    entries = np.ones(n * words), (np.arange(n).repeat(words), columns)
    return Data(X=coo_array(entries, (n, p)).tocsr())


def residual(axes, d):
    """The largest ‖Cv − λv‖ / λ of some components v."""
    scores = d.X @ axes.T
    scores -= scores.mean(axis=0)
    values = (scores * scores).sum(axis=0)
    return (np.linalg.norm(d.X.T @ scores - axes.T * values, axis=0) / values).max()


def ten_components(name, work, data, target=1.5):
    def theirs(module, d):
        return module.PCA(10, random_state=0).fit(d.X).components_

    peer = Peer("scikit-learn `PCA(10).fit`", "sklearn.decomposition", theirs, target=target)
    return Case(
        name,
        f"10 components, {work}",
        data=data,
        call=lambda d: fs.pca(d.X, 10).components,
        error=residual,
        peers=[peer],
    )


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
    *(
        ten_components(f"columns-{p}", f"n = {n:,}, p = {p:,}", partial(factors, n, p))
        for n, p in ((20_000, 600), (10_000, 2000), (4000, 10_000))
    ),
    ten_components(
        "flat", "n = 10,000, p = 2,000, 100 equal factors", partial(factors, 10_000, 2000, 0), None
    ),
    ten_components("sparse", "sparse, n = 50,000, p = 10,000", partial(documents, 50_000, 10_000)),
    case("scaling", "n = 1e7, p = 10", partial(table, 10**7, 10), SMALLER),
    Figure("memory", "peak memory, n = 1e6, p = 50", measure=share_of_input, unit="% of X"),
]
