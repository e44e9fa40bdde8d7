"""The public functions, as the suites that hold them all to the same rules call them."""

import numpy as np
import pytest

import fastsmooth as fs

SPLINES = ["smoothing_spline", "penalized_spline", "regression_spline"]
LOCAL_FITS = ["local_polynomial", "nadaraya_watson", "loess", "lowess"]
SMOOTHERS = SPLINES + LOCAL_FITS
BASES = ["bspline_basis", "natural_basis", "truncated_power_basis"]

AMOUNT = {
    "smoothing_spline": ("lam", [1e-4, 1e-2]),
    "penalized_spline": ("lam", [1e-4, 1e-2]),
    "regression_spline": ("n_knots", [2, 5]),
    "local_polynomial": ("bandwidth", [0.1, 0.3]),
    "nadaraya_watson": ("bandwidth", [0.1, 0.3]),
    "loess": ("span", [0.3, 0.6]),
    "lowess": ("span", [0.3, 0.6]),
}
"""The keyword that sets each smoother's smoothness, and two values of it for x in [0, 1]."""


def each(names):
    """Run a test for each function, which it takes as `name`."""
    return pytest.mark.parametrize("name", names)


def call(name, *data, **options):
    return getattr(fs, name)(*data, **options)


def fixed(name, which=0):
    """Options that fix a smoother's smoothness."""
    keyword, values = AMOUNT[name]
    return {keyword: values[which]}


def noisy(n=120, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(6 * x) + rng.normal(0, 0.3, n)


def table(n=120, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    return X, np.sin(6 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, n)


def assert_close(found, expected, atol=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol)
