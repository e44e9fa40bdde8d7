"""Store a result of every kind in the current format: ``python -m tests.pickles.write``.

Run it once for each new format version. The files of earlier versions are never rewritten.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fastsmooth as fs
from fastsmooth._pickle import FORMAT_VERSION
from tests.functions import BASES, SMOOTHERS, call, noisy, table

MEMBERS = [
    *("fitted", "residuals", "leverage", "df", "sigma", "loocv", "gcv", "lam", "bandwidth", "span"),
    *("coef", "r2", "components", "explained_variance", "mean"),
]


def results():
    """Each result with points to evaluate it at."""
    x, y = noisy(24)
    dates = np.datetime64("2024-01-01") + (x * 1e7).astype("m8[s]")
    Y = np.c_[y, np.where(x < 0.2, np.nan, -y)]
    for name in SMOOTHERS:
        yield call(name, x, y), x[:4] + 0.01
        yield call(name, dates, Y, weights=1 + x, nan_policy="omit"), dates[:4]
        yield call(name, x, y, by=["a", "b"] * 12), x[:4]
    far = np.append(x[1:], 99)
    for spline in fs.penalized_spline, fs.regression_spline:
        yield spline(far, y), x[:4] + 50
        yield spline(np.tile(far, 2), np.r_[y, -y], by=np.repeat([0, 1], 24)), x[:4] + 50
    steps = np.linspace(0, 1, 120)
    spectrum = 9 * np.exp(-(((steps - 0.3) / 0.03) ** 2)) + noisy()[1]
    yield fs.smoothing_spline(steps, spectrum, expectile=0.01), x[:4]
    yield fs.smoothing_spline(steps, spectrum, robust_iters=2), x[:4]
    yield fs.smoothing_spline(steps, 4 * (steps > 0.5) + noisy()[1], adaptive=True), x[:4]
    yield fs.penalized_spline(x, y, period=1), x[:4] + 1
    yield fs.penalized_spline(x, y, shape="decreasing"), x[:4]
    yield fs.penalized_spline(x, y, limits=(-0.5, None)), x[:4] - 1
    yield fs.smoothing_spline(x, Y, weights=1 + x, robust_iters=2, nan_policy="omit"), x[:4]
    yield fs.smoothing_spline(x, y, expectile=0.2), x[:4]
    yield fs.penalized_spline(dates, y, quantile=[0.2, 0.8]), dates[:4]
    yield fs.penalized_spline(x, np.exp(y), family="gamma", period=1), x[:4]
    yield fs.regression_spline(x, y, n_knots=2, natural=True), x[:4] + 1
    yield fs.local_polynomial(x, y, degree=2, bandwidth=0.2, kernel="gaussian"), x[:4]
    yield fs.lowess(x, y, delta=0.1), x[:4]
    yield fs.smoothing_spline(dates, Y, nan_policy="omit").compact(), dates[:4]
    yield fs.penalized_spline(x, y > 0, family="binomial", period=1).compact(), x[:4] + 1
    for name in BASES:
        yield call(name, x, df=6), x[:4]
    X, y = table(60)
    columns = {"a": X[:, 0], "b": X[:, 1], "kind": np.where(X[:, 2] < 0.5, "p", "q")}
    frame = pd.DataFrame(columns).astype({"kind": "category"})
    yield fs.mars(X, y, max_degree=2), X[:4]
    yield fs.mars(frame, y + (X[:, 2] < 0.5)), {name: v[:4] for name, v in columns.items()}
    yield fs.mars(X, y > np.median(y), family="binomial"), X[:4]
    terms = "s(a) + te(a, b, k=4) + re(kind)"
    yield fs.gam(frame, y, terms=terms), {name: v[:4] for name, v in columns.items()}
    yield fs.gam(X, np.exp(y), terms="s(x0, period=1) + x1", family="gamma"), X[:4]
    yield fs.gam(X, y, terms="s(x0) + x1", quantile=0.7), X[:4]
    yield fs.pca(X, 2, scale=True), X[:4]
    yield fs.pca(X, 2, whiten=True), X[:4]


def observed(result, points):
    """What a user sees of a result, as plain arrays."""
    points = pd.DataFrame(points) if isinstance(points, dict) else points
    values = result.transform(points) if isinstance(result, fs.PCA) else result(points)
    if isinstance(result, fs.CompactFit):
        return {"values": values, "df": np.asarray(result.df), "band": result.band(points)}
    seen = {name: getattr(result, name, None) for name in MEMBERS}
    seen["values"] = values.toarray() if sparse.issparse(values) else values
    if isinstance(result, fs.Fit):
        seen["path"] = result.path["score"]
    return {name: np.asarray(value) for name, value in seen.items() if value is not None}


if __name__ == "__main__":
    stored = [(result, points, observed(result, points)) for result, points in results()]
    with Path(__file__).with_name(f"format{FORMAT_VERSION}.pickle").open("xb") as file:
        pickle.dump(stored, file, protocol=4)
