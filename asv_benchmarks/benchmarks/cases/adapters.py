"""Adapters against their plain calls. Libraries are imported in the calls: some may be absent."""

import io
import time
from importlib import import_module

import numpy as np

import fastsmooth as fs

from ..rows import Case, Data, Figure, Own, Peer, noisy_sine

TITLE = "Adapters and pictures"
N = 10**6
OVERHEAD = 1.1


def curve():
    d = noisy_sine(N)
    return Data(x=d.x, y=d.y, X=d.x[:, None], grid=np.linspace(d.x.min(), d.x.max(), 200))


def frame():
    d = curve()
    d.frame = import_module("pandas").DataFrame({"x": d.x, "y": d.y})
    return d


def table():
    rng = np.random.default_rng(0)
    X = rng.random((N, 5))
    return Data(X=X, y=np.sin(8 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.3, N))


def estimator(name, **options):
    return getattr(import_module("fastsmooth.sklearn"), name)(**options)


def overhead(name, work, data, adapter, plain):
    return Case(name, work, data=data, call=adapter, peers=[Own("plain", plain, at_most=OVERHEAD)])


def regressor(name, function, data=curve, **options):
    def plain(d):
        x = d.X if data is table else d.x
        return function(x, d.y, **options)(x)

    def adapter(d):
        return estimator(name, **options).fit(d.X, d.y).predict(d.X)

    return overhead(function.__name__, f"`{name}`, fit and predict, n = 1e6", data, adapter, plain)


def features(name, sparse):
    def ours(d):
        return estimator("SplineFeatures", sparse_output=sparse).fit_transform(d.X)

    def theirs(module, d):
        return module.SplineTransformer(knots="quantile", sparse_output=sparse).fit_transform(d.X)

    def ours_uniform(d):
        options = {"placement": "uniform", "sparse_output": sparse}
        return estimator("SplineFeatures", **options).fit_transform(d.X)

    def theirs_uniform(module, d):
        return module.SplineTransformer(sparse_output=sparse).fit_transform(d.X)

    for knots, call, peer in ("quantile", ours, theirs), ("uniform", ours_uniform, theirs_uniform):
        peers = [Peer("`SplineTransformer`", "sklearn.preprocessing", peer, target=5)]
        work = f"`SplineFeatures`, 1e6 × 5, {name}, {knots} knots"
        yield Case(f"features_{name}_{knots}", work, data=table, call=call, peers=peers)


def formula_term(d):
    return import_module("fastsmooth.formula").ns(d.frame["x"], 6)


def curve_and_band(d):
    fit = fs.smoothing_spline(d.x, d.y, lam=1)
    return fit(d.grid), fit.band(d.grid)


def seaborn_stat(d):
    groups = import_module("seaborn._core.groupby").GroupBy(["color"])
    return import_module("fastsmooth.seaborn").Smooth(lam=1)(d.frame, groups, "x", {})


def plotnine_method(d):
    params = {"method_args": {}, "se": True, "level": 0.95, "fullrange": False}
    return import_module("fastsmooth.plotnine").smoother(lam=1)(d.frame, d.grid, params)


def picture(function, band, **options):
    def seconds(n):
        d = noisy_sine(n)
        fit = function(d.x, d.y, **options)
        figure = import_module("matplotlib.figure").Figure()
        start = time.perf_counter()
        fit.plot(figure.subplots(), band=band)
        figure.savefig(io.BytesIO(), format="raw")
        return time.perf_counter() - start

    def measure():
        seconds(N // 2)  # compiles
        return seconds(10 * N)

    name = f"plot_{function.__name__}{'_band' * band}"
    work = f"`{function.__name__}`'s `plot(band={band})`, drawn, n = 1e7"
    return Figure(name, work, measure=measure, unit="s", at_most=1)


ROWS = [
    *features("dense", sparse=False),
    *features("sparse", sparse=True),
    regressor("SmoothingSplineRegressor", fs.smoothing_spline, lam=1),
    regressor("PenalizedSplineRegressor", fs.penalized_spline, lam=1),
    regressor("RegressionSplineRegressor", fs.regression_spline, n_knots=10),
    regressor("LocalPolynomialRegressor", fs.local_polynomial, bandwidth=0.05),
    regressor("LoessRegressor", fs.loess, span=0.1),
    regressor("MARSRegressor", fs.mars, table),
    overhead(
        "pca",
        "`PCA`, fit and transform, 1e6 × 5",
        table,
        lambda d: estimator("PCA", n_components=2).fit_transform(d.X),
        lambda d: fs.pca(d.X, 2).transform(d.X),
    ),
    overhead(
        "features",
        "`SplineFeatures`, one column, n = 1e6, sparse",
        curve,
        lambda d: estimator("SplineFeatures", df=7, sparse_output=True).fit_transform(d.X),
        lambda d: fs.bspline_basis(d.x, df=7)(d.x),
    ),
    overhead(
        "formula",
        "the term `ns(x, 6)`, n = 1e6",
        frame,
        formula_term,
        lambda d: fs.natural_basis(d.x, df=6, intercept=False)(d.x).toarray(),
    ),
    overhead("seaborn", "seaborn's stat, with band, n = 1e6", frame, seaborn_stat, curve_and_band),
    overhead(
        "plotnine", "plotnine's method, with band, n = 1e6", frame, plotnine_method, curve_and_band
    ),
    picture(fs.smoothing_spline, band=False, lam=1),
    picture(fs.smoothing_spline, band=True, lam=1),
    picture(fs.penalized_spline, band=True),
    picture(fs.local_polynomial, band=True, bandwidth=0.02),
]
