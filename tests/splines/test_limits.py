"""What is too large is refused at once, and what is not takes little memory."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastsmooth as fs
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.solve.system import systems_of

X = np.linspace(0, 1, 1000)
Y = np.random.default_rng(0).normal(np.sin(8 * X), 0.3)


def peak_memory(call):
    call()  # compiles
    tracemalloc.start()
    try:
        with fs.threads(1):
            call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("function", [fs.regression_spline, fs.penalized_spline])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_knots": 10**6}, "from 0 to 10000 for 1000 rows"),
        ({"n_knots": [5, 10_001]}, "from 0 to 10000 for 1000 rows"),
        ({"n_knots": 10**20}, "n_knots"),
        ({"knots": np.linspace(0, 1, 10_001)}, "at most 10000 for 1000 rows"),
        ({"n_knots": range(2000)}, "add up to at most 1000000"),
        ({"degree": 8}, "degree"),
        ({"degree": 10**20}, "degree"),
    ],
)
def test_too_much_is_refused_before_any_work(function, options, message):
    def call():
        with pytest.raises(ValueError, match=message):
            function(X, Y, **options)

    assert peak_memory(call) < 1e6


def test_the_most_knots_are_allowed():
    assert fs.penalized_spline(X, Y, n_knots=10_000, lam=1e-3).n_knots == 10_000


@pytest.mark.parametrize("options", [{"df": 10**6 + 1}, {"knots": np.zeros(10**6 + 1)}])
def test_a_basis_has_at_most_a_million_knots(options):
    with pytest.raises(ValueError, match="1000000"):
        fs.bspline_basis(X, **options)


def test_statistics_are_those_of_the_fits_in_memory_free_of_their_number():
    space = Space(X[1:-1], 0.0, 1.0, 3, "linear")
    (system,) = systems_of(Sample(X, Y[:, None], UNIT_WEIGHTS), [space], 2)
    few, many = np.geomspace(1e-20, 1, 11), np.geomspace(1e-20, 1, 400)
    fits = system.solve(few, system.summary)
    for name, values in system.statistics(few, system.summary)._asdict().items():
        assert_array_equal(values, getattr(fits, name))
    assert peak_memory(lambda: system.df_at(many)) < 1.2 * peak_memory(lambda: system.df_at(few))
