import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth.jit import local_polynomial_values


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("bandwidth", [1e-4, 0.2, np.inf])
def test_it_is_the_public_fit(degree, bandwidth):
    rng = np.random.default_rng(degree)
    x = np.sort(np.r_[rng.random(200).round(2), 0.5 + 1e-5 * rng.random(50)])
    y, w = rng.normal(size=250), 10 ** rng.uniform(-3, 3, 250)
    at = np.linspace(-0.1, 1.1, 40)
    expected = fs.local_polynomial(x, y, weights=w, degree=degree, bandwidth=bandwidth)(at)
    found = local_polynomial_values(x, y, w, at, bandwidth, degree)
    assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


def test_compiled_code_can_call_it():
    @numba.njit
    def line_at(x, at):
        return local_polynomial_values(x, 2 * x + 1, np.ones(x.size), at, 1.5, 1)

    assert_allclose(line_at(np.arange(5.0), np.array([0.5, 7])), [2, 15])


@pytest.mark.parametrize(
    "change",
    [
        {"x": [1.0, 0, 2]},
        {"x": [1.0, 1, 1]},
        {"y": [0, np.nan, 0]},
        {"y": [0.0]},
        {"w": [1.0, 0, 1]},
        {"x_new": [1.0, 0]},
        {"x_new": [np.nan]},
        {"bandwidth": 0.0},
        {"degree": 4},
    ],
)
def test_preconditions_are_checked(change):
    given = {"x": [0.0, 1, 2], "y": [0.0, 1, 0], "w": [1.0, 1, 1], "x_new": [1.0]}
    given = given | {"bandwidth": 1.0, "degree": 1} | change
    with pytest.raises(ValueError, match="must"):
        local_polynomial_values(
            *(np.array(v) if isinstance(v, list) else v for v in given.values())
        )
