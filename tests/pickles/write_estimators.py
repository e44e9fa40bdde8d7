"""Store a fitted estimator of each class: ``python -m tests.pickles.write_estimators``.

Run it once for a release that adds a class or a parameter. Earlier files are never rewritten.
"""

import pickle
from pathlib import Path

import numpy as np

import fastsmooth as fs
from fastsmooth import sklearn as ours
from tests.functions import noisy, table


def estimators():
    """Each estimator, not fitted, with its data. The smoothness is given, so refits agree."""
    x, y = noisy(40)
    curve, columns = (x[:, None], y), table(60)
    yield ours.SmoothingSplineRegressor(df=5), *curve
    yield ours.PenalizedSplineRegressor(n_knots=8, lam=1e-3), *curve
    yield ours.RegressionSplineRegressor(n_knots=2, natural=True), *curve
    yield ours.LocalPolynomialRegressor(bandwidth=0.3, kernel="gaussian"), *curve
    yield ours.LoessRegressor(span=0.6), *curve
    yield ours.MARSRegressor(max_degree=2), *columns
    yield ours.MARSClassifier(), columns[0], columns[1] > np.median(columns[1])
    terms = "s(x0, k=6, lam=1e-3) + x1"
    yield ours.GAMRegressor(terms=terms, correlation=0), *columns
    yield ours.GAMClassifier(terms=terms, correlation=0), columns[0], np.arange(60) % 3
    yield ours.SplineFeatures(n_knots=2), *columns
    yield ours.PCA(2, scale=True), *columns


def output(estimator, X):
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X)
    return estimator.predict(X) if hasattr(estimator, "predict") else estimator.transform(X)


if __name__ == "__main__":
    stored = [(e.fit(X, y), e.get_params(), X, y, output(e, X)) for e, X, y in estimators()]
    with Path(__file__).with_name(f"estimators-{fs.__version__}.pickle").open("xb") as file:
        pickle.dump(stored, file, protocol=4)
