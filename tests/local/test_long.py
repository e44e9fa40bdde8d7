"""The automatic search on cells and on stretches, against the search on all the rows."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs

N = 270_000
RNG = np.random.default_rng(5)
X, NOISE = RNG.random(N), RNG.normal(size=N)
WEIGHTS = RNG.lognormal(size=N)
SKEWED = RNG.lognormal(0, 1.5, N)
AUTOMATIC_LOESS = partial(fs.loess, span="auto")

TIED = X.round(5)
RIPPLE = np.sin(3e4 * TIED) * (abs(TIED - 0.6) < 0.01)

# The smoother, x, the true curve, the size of the noise, and the weights.
CASES = {
    "a step on a steep trend": (fs.local_polynomial, X, 300 * X + (X > 0.3), 0.02, None),
    "a short ripple": (fs.nadaraya_watson, TIED, RIPPLE, 0.1 / np.sqrt(WEIGHTS), WEIGHTS),
    "a step in skewed x": (fs.local_polynomial, SKEWED, 1.0 * (SKEWED > 1), 0.01, None),
    "a span for a step": (AUTOMATIC_LOESS, X, 1.0 * (X > 0.3), 0.02, None),
    "a span for skewed x": (AUTOMATIC_LOESS, SKEWED, np.sin(np.log(SKEWED)), 1, None),
}


@pytest.mark.parametrize("name", CASES)
def test_stand_ins_choose_as_well_as_all_the_rows(monkeypatch, name):
    smoother, x, truth, size, w = CASES[name]
    quick = smoother(x, truth + size * NOISE, weights=w)
    monkeypatch.setattr("fastsmooth._select.problem.MOST_UNPOOLED", N)
    whole = smoother(x, truth + size * NOISE, weights=w)
    assert np.ptp(np.log(quick.path["value"])) < np.ptp(np.log(whole.path["value"]))
    errors = [np.average((fit.fitted - truth) ** 2, weights=w) for fit in (quick, whole)]
    assert errors[0] < 1.02 * errors[1]


def test_a_rough_and_a_smooth_curve_each_get_their_own_window():
    y = np.column_stack(((X > 0.3) + NOISE / 100, np.sin(6 * X) + NOISE))
    alone = [fs.local_polynomial(X, column).bandwidth for column in y.T]
    assert_allclose(fs.local_polynomial(X, y).bandwidth, alone, rtol=0.1)
