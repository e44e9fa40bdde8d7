import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth._smoothing.jit import smoothing_spline_solve


@numba.njit
def solve(x, y, w, lam):
    return smoothing_spline_solve(x, y, w, lam)


@pytest.mark.parametrize("lam", [0.0, 1e-3, 10.0, np.inf])
def test_equals_the_public_call(lam):
    rng = np.random.default_rng(0)
    x, y, w = np.sort(rng.integers(0, 900, 2500)) / 7, rng.normal(size=2500), 1 + rng.random(2500)
    fit = fs.smoothing_spline(x, y, weights=w, lam=lam)
    assert_allclose(solve(x, y, w, lam), [fit.fitted, fit.leverage], atol=1e-9)


@pytest.mark.parametrize(
    ("x", "w", "lam", "message"),
    [
        ([0, 2, 1], [1, 1, 1], 1, "increasing"),
        ([1, 1, 1], [1, 1, 1], 1, "two distinct"),
        ([0, 1, 2], [1, 0, 1], 1, "positive"),
        ([0, 1, 2], [1, 1], 1, "same length"),
        ([0, 1, 2], [1, 1, 1], -1, "lam"),
    ],
)
def test_preconditions(x, w, lam, message):
    with pytest.raises(ValueError, match=message):
        solve(np.array(x, float), np.zeros(3), np.array(w, float), float(lam))
