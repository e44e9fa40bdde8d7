import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastsmooth._select.invert import invert_df
from fastsmooth._select.search import Path, Scores, minimize

SCAN = np.exp(np.arange(-20.0, 21, 2))


def best(score, batch, tolerance):
    path = minimize(score, SCAN[:, None], batch, tolerance)
    return path.value[path.best()], path


def scorer(function):
    def score(values):
        scores = function(np.log(values))
        return Scores(scores, np.broadcast_to(1 / values, scores.shape))

    return score


@pytest.mark.parametrize("batch", [1, 8])
def test_each_curve_finds_its_deepest_dip_though_the_scan_favours_another(batch):
    centres = np.array([-7.0, 3.1, 13.0])
    score = scorer(
        lambda t: 3 - np.exp(-((t + 14) ** 2) / 4) - 1.05 * np.exp(-((t - centres) ** 2) / 4)
    )
    values, path = best(score, batch, 0.002)
    assert_allclose(np.log(values), centres, atol=0.004)
    assert not (np.diff(path.value, axis=0) < 0).any()


def test_equal_scores_go_to_the_smoothest():
    flat = scorer(np.ones_like)
    assert best(flat, 8, 0.01)[0] == SCAN[-1]
    path = Path.of(flat, np.array([[2.0], [5.0], [1.0]]))
    assert path.value[path.best()] == 5


@pytest.mark.parametrize("batch", [1, 8])
def test_a_minimum_beside_values_that_cannot_be_fitted(batch):
    values, _ = best(scorer(lambda t: np.where(t < 0.5, np.inf, (t - 1.2) ** 2 + 1)), batch, 0.002)
    assert np.log(values) == pytest.approx(1.2, abs=0.004)


def test_invert_df():
    targets = np.array([2.001, 5, 101.9])
    lam = invert_df(lambda lam: 2 + 100 / (1 + lam), SCAN, targets)
    assert_allclose(lam, 100 / (targets - 2) - 1, rtol=1e-7)
