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


def on_grid(name, d, **options):
    return on_dask(name)(chunked(d.x), chunked(d.y), **options)(GRID)


def grid_error(values, _):
    return float(np.abs(values - np.sin(8 * GRID)).max())


def sine_for(name, n):
    return partial(noisy_sine, n, ordered=name == "smoothing_spline")


def curve(name, settled, **options):
    def plain(d):
        return getattr(fs, name)(d.x, d.y, **options)(GRID)

    lazy = partial(on_grid, name, **options)
    return Case(
        name,
        f"`{name}`, {settled}, n = 1e7",
        data=sine_for(name, 10**7),
        call=lazy,
        error=grid_error,
        peers=[
            Own("in memory", plain),
            Own("n = 1e6", lazy, data=sine_for(name, 10**6), at_most=13),
        ],
    )


def default_over_fixed(name, settled, **options):
    return Case(
        f"{name}_default",
        f"`{name}`, default over fixed, n = 1e7",
        data=sine_for(name, 10**7),
        call=partial(on_grid, name),
        error=grid_error,
        peers=[Own(settled, partial(on_grid, name, **options), at_most=4)],
    )


def fitted_total(d):
    fit = on_dask("local_polynomial")(chunked(d.x), chunked(d.y), bandwidth=0.01)
    return fit.fitted.sum().compute()


def dask_svd(module, d):
    X = chunked(d.X)
    return module.svd(X - X.mean(axis=0))[1].compute() ** 2 / (len(X) - 1)


EVEN_GCV = {"n_knots": 100, "placement": "uniform", "criterion": "gcv"}
ROWS = [
    curve("smoothing_spline", "given λ", lam=0.1),
    curve("penalized_spline", "100 even knots", **EVEN_GCV),
    curve("regression_spline", "20 quantile knots", n_knots=20),
    curve("local_polynomial", "given bandwidth", bandwidth=0.01),
    default_over_fixed("smoothing_spline", "given λ", lam=0.1),
    default_over_fixed("penalized_spline", "100 even knots, GCV", **EVEN_GCV),
    default_over_fixed("regression_spline", "20 given knots", knots=np.arange(1, 21) / 21),
    default_over_fixed("local_polynomial", "given bandwidth", bandwidth=0.01),
    Case(
        "local_fitted",
        "`local_polynomial`'s `fitted`, unsorted x, n = 1e7 in 10 chunks",
        data=partial(noisy_sine, 10**7),
        call=fitted_total,
        peers=[Own("n = 2e6 in 2 chunks", fitted_total, data=partial(noisy_sine, 2 * 10**6))],
    ),
    Case(
        "pca",
        "`pca`, n = 1e7, p = 10",
        data=partial(table, 10**7, 10),
        call=lambda d: on_dask("pca")(chunked(d.X), 5).explained_variance,
        error=variance_error,
        peers=[Own("in memory", variances), Peer("Dask's `svd`", "dask.array.linalg", dask_svd)],
    ),
]
