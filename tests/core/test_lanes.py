"""Each operation of the SIMD type against NumPy, bit for bit."""

import operator

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastsmooth._runtime import lanes
from fastsmooth._runtime.lanes import WIDTH, load, splat, store

A = np.array([1.5, -2.25, 0.0, -0.0, np.inf, np.nan, 1e300, 5e-324])
B = np.array([0.1, -2.25, 3.0, 0.0, -np.inf, 1.0, 1e300, 7.0])
POSITIVE = np.array([1.0, np.nextafter(1, 0), 2.0, 3.9, 1e-300, 2.0**-1022, 1e300, 0.3])


def of_lanes(function, a, b=B):
    """Compile a function of two vectors, and apply it to two arrays."""
    function = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)
    out = np.empty(WIDTH)
    numba.njit(lambda a, b, out: store(out, 0, function(load(a, 0), load(b, 0))))(a, b, out)
    return out


def assert_same_bits(found, expected):
    assert_array_equal(found, expected)
    numbers = ~np.isnan(expected)
    assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
def test_arithmetic_with_lanes_and_numbers(name):
    plain, in_place = getattr(operator, name), getattr(operator, f"i{name}")

    @numba.njit
    def every_form(a, b):
        out = np.empty((4, WIDTH))
        store(out, 0, plain(load(a, 0), load(b, 0)))
        store(out, WIDTH, plain(load(a, 0), 3))
        store(out, 2 * WIDTH, plain(0.7, load(b, 0)))
        store(out, 3 * WIDTH, in_place(load(a, 0), load(b, 0)))
        return out

    with np.errstate(all="ignore"):
        expected = np.array([plain(A, B), plain(A, 3), plain(0.7, B), plain(A, B)])
    assert_same_bits(every_form(A, B), expected)


@pytest.mark.parametrize("width", [4, WIDTH])
def test_loads_and_stores_touch_their_own_elements_at_any_alignment(width):
    splat, load = lanes.makers(width)

    @numba.njit
    def copy(source, offset, target):
        store(target, offset, load(source, offset + 1) + splat(100))

    source = np.arange(24.0)
    for offset in range(WIDTH + 1):
        target, expected = np.zeros(24), np.zeros(24)
        expected[offset : offset + width] = source[offset + 1 : offset + 1 + width] + 100
        copy(source, offset, target)
        assert_array_equal(target, expected)


def test_strided_loads_and_single_lanes():
    pick = numba.njit(lambda a, start, step, k: lanes.lane(lanes.load_every(a, start, step), k))
    values = np.arange(40.0)
    for start, step in (2, 5), (39, -3), (4, 0):
        found = [pick(values, start, step, k) for k in range(WIDTH)]
        assert_array_equal(found, values[start + step * np.arange(WIDTH)])


def test_where_less_is_false_for_nan_and_ties():
    assert_same_bits(of_lanes(lambda a, b: lanes.where_less(a, b, a, b), A), np.where(A < B, A, B))
    assert_same_bits(of_lanes(lambda a, _: lanes.where_less(0.0, a, 1, 2.0), A), 2.0 - (A > 0))


def test_comparisons_with_a_limit():
    compare = numba.njit(
        lambda a, limit: (lanes.any_above(load(a, 0), limit), lanes.count_less(load(a, 0), limit))
    )
    for values in A, B, *np.eye(WIDTH):
        for limit in -np.inf, 0.0, 1.0, 1e300, np.inf, np.nan:
            assert compare(values, limit) == ((values > limit).any(), (values < limit).sum())


def test_square_roots():
    with np.errstate(invalid="ignore"):
        assert_same_bits(of_lanes(lambda a, _: lanes.sqrt(a), A), np.sqrt(A))


def test_exponents():
    expected = np.frexp(POSITIVE)[1] - 1.0
    assert_array_equal(of_lanes(lambda a, _: lanes.exponent(a), POSITIVE), expected)
    assert_array_equal(of_lanes(lambda a, _: lanes.inverse_power_of_two(a), POSITIVE), 2**-expected)


def test_interleaving():
    first = of_lanes(lambda a, b: lanes.interleave(a, b)[0], A)
    second = of_lanes(lambda a, b: lanes.interleave(a, b)[1], A)
    assert_same_bits(np.r_[first, second], np.c_[A, B].ravel())


def test_vectors_of_two_widths_do_not_mix():
    narrow, _ = lanes.makers(4)
    with pytest.raises(numba.TypingError):
        numba.njit(lambda: lanes.lane(splat(1.0) + narrow(1.0), 0))()


@pytest.mark.parametrize("shape", [(1,), (3, 5), (2, 3, 8)])
def test_aligned_arrays_start_on_a_cache_line(shape):
    for array in [lanes.aligned(*shape) for _ in range(20)]:
        assert (array.shape, array.ctypes.data % 64) == (shape, 0)
