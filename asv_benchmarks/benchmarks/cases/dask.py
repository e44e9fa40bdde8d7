"""Dask's threads on data that is in memory, beside the plain call. `large.py` goes beyond it."""

from functools import partial
from importlib import import_module

import numpy as np

import fastsmooth as fs

from ..rows import Case, Own, Peer, noisy_sine
from .pca import table, variance_error, variances

TITLE = "Dask, on data that fits in memory"
GRID = np.linspace(0, 1, 101)


def chunked(array):
    return import_module("dask.array").from_array(array, (10**6, *array.shape[1:]), name=False)


def on_dask(name):
    return getattr(import_module("fastsmooth.dask"), name)


def curve(name, settled, **options):
    def lazy(d):
        return on_dask(name)(chunked(d.x), chunked(d.y), **options)(GRID)

    def plain(d):
        return getattr(fs, name)(d.x, d.y, **options)(GRID)

    data = partial(noisy_sine, ordered=name == "smoothing_spline")
    return Case(
        name,
        f"`{name}`, {settled}, n = 1e7",
        data=partial(data, 10**7),
        call=lazy,
        error=lambda values, _: float(np.abs(values - np.sin(8 * GRID)).max()),
        peers=[
            Own("in memory", plain),
            Own("n = 1e6", lazy, data=partial(data, 10**6), at_most=13),
        ],
    )


def dask_svd(module, d):
    X = chunked(d.X)
    return module.svd(X - X.mean(axis=0))[1].compute() ** 2 / (len(X) - 1)


ROWS = [
    curve("smoothing_spline", "given λ", lam=0.1),
    curve("penalized_spline", "100 even knots", n_knots=100, placement="uniform", criterion="gcv"),
    curve("regression_spline", "20 quantile knots", n_knots=20),
    curve("local_polynomial", "given bandwidth", bandwidth=0.01),
    Case(
        "pca",
        "`pca`, n = 1e7, p = 10",
        data=partial(table, 10**7, 10),
        call=lambda d: on_dask("pca")(chunked(d.X), 5).explained_variance,
        error=variance_error,
        peers=[Own("in memory", variances), Peer("Dask's `svd`", "dask.array.linalg", dask_svd)],
    ),
]
