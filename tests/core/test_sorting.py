import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastsmooth as fs
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows

KINDS = {
    "signed": lambda rng, n: rng.standard_cauchy(n),
    "tied": lambda rng, n: rng.choice([-1.0, -0.0, 0.0, 2.0], n),
    "clumps": lambda rng, n: rng.integers(-50, 50, n) + 1e-11 * rng.random(n),
    "offset": lambda rng, n: 1e9 + rng.random(n),
    "extreme": lambda rng, n: rng.choice([-1, 1], n) * 10 ** rng.uniform(-320, 308, n),
    "descending": lambda rng, n: -np.arange(n, dtype=float),
}


@pytest.mark.parametrize("n", [2049, 300_001])
@pytest.mark.parametrize("kind", KINDS)
def test_equals_the_stable_sort(kind, n):
    x = KINDS[kind](np.random.default_rng(0), n)
    with fs.threads(3):
        order = argsort(x)
    assert_array_equal(order, x.argsort(kind="stable"))
    assert_array_equal(take_rows(x, order), np.sort(x))
    assert_array_equal(put_rows(take_rows(x, order), order), x)
