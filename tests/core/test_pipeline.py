"""The shortened compiler gives what Python does."""

import gc
import itertools

import numba
import numpy as np
import pytest

from fastsmooth._runtime.compile import inline
from fastsmooth._runtime.pipeline import collector_paused


@inline
def extremes(a, b, k, out):
    out[0], out[1] = min(a, b), max(a, b)
    out[2], out[3] = min(a, k, b), max(k, a, 0, b)
    out[4] = out[min(k, 1)]  # integers stay integers, or this would not compile


def test_min_and_max_are_pythons_also_for_nan_and_mixed_types():
    values, out = [-np.inf, -1.5, 0.0, 2.5, np.nan], np.empty(5)
    compiled = numba.njit(lambda a, b, k, out: extremes(a, b, k, out))
    for a, b, k in itertools.product(values, values, [0, 2]):
        compiled(a, b, k, out)
        expected = [min(a, b), max(a, b), min(a, k, b), max(k, a, 0, b)]
        np.testing.assert_array_equal(out, [*expected, expected[min(k, 1)]])


@pytest.mark.parametrize("running", [True, False])
def test_the_collector_is_left_as_it_was_even_after_an_error(running):
    (gc.enable if running else gc.disable)()
    try:
        with pytest.raises(KeyError), collector_paused():
            raise KeyError(gc.isenabled())
        assert gc.isenabled() == running
    finally:
        gc.enable()
