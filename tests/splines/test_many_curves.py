"""The short cuts that many curves and many knots take give what the long way does."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose import ladder
from fastsmooth._splines.reduce.rows import summaries_on
from fastsmooth._splines.solve.system import systems_of


def curves(m, n=200):
    rng = np.random.default_rng(0)
    x = rng.random(n)
    return x, rng.normal(np.sin(x[:, None] * np.linspace(0, 20, m)), np.geomspace(1, 1e-3, m))


@pytest.mark.parametrize("criterion", ["loocv", "gcv", "reml"])
@pytest.mark.parametrize("options", [{}, {"n_knots": 20}, {"n_knots": 20, "period": 1.0}])
def test_each_curve_gets_the_lam_of_a_separate_call(criterion, options):
    x, y = curves(24)
    together = fs.penalized_spline(x, y, criterion=criterion, **options)
    for j in range(y.shape[1]):
        alone = fs.penalized_spline(x, y[:, j], criterion=criterion, **options)
        assert_allclose(together.fitted[:, j], alone.fitted, 0, 1e-8)
        assert together.df[j] == pytest.approx(alone.df, rel=1e-7)
        assert np.nanmin(together.path["score"][:, j]) == pytest.approx(alone.path["score"].min())


def test_one_model_holds_curves_with_any_lam():
    x, y = curves(7)
    lams = np.array([[1e-4, 0, np.inf, 1e-4, 1e-300, 1e3, 1e-7]])
    together = pickle.loads(pickle.dumps(fs.penalized_spline(x, y, n_knots=15, lam=lams)))
    for j, lam in enumerate(lams[0]):
        alone = fs.penalized_spline(x, y[:, j], n_knots=15, lam=lam)
        for name in "fitted", "leverage", "coef", "df", "lam", "sigma", "loocv":
            assert_allclose(getattr(together, name)[..., j], getattr(alone, name), 1e-9, 1e-11)
        assert together.se(0.5)[j] == pytest.approx(alone.se(0.5), rel=1e-9)


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_the_banded_solver_answers_only_where_it_matches_the_sweeps(degree):
    x, y = curves(30, n=2000)
    lams = np.geomspace(1e-12, 1e2, 30)
    space = Space(np.linspace(0, 1, 60)[1:-1], 0.0, 1.0, degree, "linear")
    (system,) = systems_of(Sample(x, y, UNIT_WEIGHTS), [space], 2)
    pieces, rss, sound = system.normal_equations.solve(lams, system.summary)
    assert sound[:15].all()
    assert not sound[-1]
    fits = system.solve(lams, system.summary)
    swept, swept_rss = fits.curves, fits.rss
    for j in np.flatnonzero(sound):
        assert_allclose(pieces[..., j], swept[j, ..., j], 0, 3e-11)
        assert rss[j] == pytest.approx(swept_rss[j, j], rel=1e-9)


@pytest.mark.parametrize("signal", [np.sign, np.sin, lambda x: np.sin(x) + 0.1 * np.sin(90 * x)])
def test_a_thinned_scan_finds_what_the_whole_one_does(signal, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 10_000)
    y = rng.normal(signal(x), 0.2)
    thinned = fs.penalized_spline(x, y)
    monkeypatch.setattr(ladder, "COSTLY", np.inf)
    whole = fs.penalized_spline(x, y)
    assert thinned.n_knots == whole.n_knots
    assert abs(np.log(thinned.lam / whole.lam)) < 2 * 0.05  # each search pins log λ to 0.05


def test_summaries_by_way_of_unions_are_those_of_separate_passes():
    x, y = curves(2, n=40_000)
    rows = Sample(x, y, UNIT_WEIGHTS)
    knots = (np.linspace(0, 1, count)[1:-1] for count in (2, 5, 9, 50, 210, 300, 410))
    spaces = [Space(own, 0.0, 1.0, 3, "polynomial") for own in knots]
    for space, summary in zip(spaces, summaries_on(rows, spaces), strict=True):
        (alone,) = summaries_on(rows, [space])
        for name in "r", "z", "scatter":
            assert_allclose(getattr(summary, name), getattr(alone, name), 1e-9, 1e-9)


def test_a_thinned_scan_finds_a_ripple_whose_dip_it_only_grazes():
    rng = np.random.default_rng(38)
    x = rng.random(8000)
    frequency = rng.choice([60, 200, 600])
    truth = np.sin(5 * x) + np.sqrt(frequency / x.size) * rng.uniform(0.8, 3) * np.sin(
        frequency * x
    )
    assert fs.penalized_spline(x, rng.normal(truth)).df > 50
