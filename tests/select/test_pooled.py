"""The shortcuts of the automatic search on very many rows, against the search on all of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs

N = 300_000
RNG = np.random.default_rng(0)
XS = {
    "even": np.linspace(0, 1, N),
    "skewed": RNG.lognormal(size=N) / 10,
    "clumps": RNG.integers(20, size=N) / 20 + RNG.normal(0, 0.002, N),
}
NOISE = RNG.normal(0, 0.3, N)


@pytest.mark.parametrize("smoother", [fs.smoothing_spline, fs.local_polynomial])
@pytest.mark.parametrize("name", XS)
def test_cells_choose_as_the_rows_do(monkeypatch, smoother, name):
    x = XS[name]
    y = np.sin(8 * np.minimum(x, 1)) + NOISE
    pooled = smoother(x, y)
    monkeypatch.setattr("fastsmooth._select.problem.MOST_UNPOOLED", N)
    whole = smoother(x, y)
    assert pooled.path["df"].max() < whole.path["df"].max() / 4
    # On all the rows, the choice scores within two degrees of freedom's worth of the best.
    cp = [
        np.sum(fit.residuals**2) / 0.09 + 2 * fit.df + 1.5 * fit.df**0.5 for fit in (pooled, whole)
    ]
    assert cp[0] < cp[1] + 4


@pytest.mark.parametrize("smoother", [fs.smoothing_spline, fs.local_polynomial])
@pytest.mark.parametrize("rows_a_cycle", [30, 300])
def test_a_ripple_that_cells_would_hide_is_kept(smoother, rows_a_cycle):
    truth = 0.3 * np.sin(2 * np.pi * np.arange(N) / rows_a_cycle)
    assert np.std(smoother(XS["even"], truth + NOISE).fitted - truth) < 0.13


@pytest.mark.parametrize(
    "smoother",
    [fs.smoothing_spline, fs.local_polynomial, fs.penalized_spline, fs.regression_spline],
)
def test_a_ripple_too_faint_to_raise_the_scatter_by_a_quarter_is_kept(smoother):
    truth = 0.18 * np.sin(2 * np.pi * np.arange(N) / 73.2)  # two cells, or a quarter of an interval
    assert np.std(smoother(XS["even"], truth + NOISE).fitted - truth) < 0.6 * truth.std()


@pytest.mark.parametrize("options", [{}, {"period": 0.25}, {"natural": True}])
def test_merged_cells_score_as_a_pass_for_each_candidate_does(options):
    x = XS["skewed"].round(3)
    y = np.sin(8 * np.pi * np.minimum(x, 1)) + NOISE
    fit = fs.regression_spline(x, y, n_knots=[0, 3, 7, 30], criterion="gcv", **options)
    each = [fs.regression_spline(x, y, n_knots=k, **options).gcv for k in fit.path["value"]]
    assert_allclose(fit.path["score"], each, rtol=1e-10)


@pytest.mark.parametrize("smoother", [fs.smoothing_spline, fs.local_polynomial])
def test_cells_serve_for_outliers_but_not_for_a_few_narrow_peaks(smoother):
    x = XS["even"]
    at = np.random.default_rng(1).integers(N // 50, N // 8, size=12)  # between two stretches
    outliers, peaks = np.sin(8 * x), np.sin(8 * x)
    outliers[at] += 100
    peaks[at[:, None] + np.arange(-3, 4)] += 100 * np.hanning(9)[1:-1]
    fit = smoother(x, outliers + NOISE)
    assert fit.path["df"].max() < 10_000  # that of the coarsest cells
    assert np.abs(fit.fitted - np.sin(8 * x)).max() < 0.2
    assert smoother(x, peaks + NOISE).fitted[at].min() > 80


@pytest.mark.parametrize("noise", [0.01, 0.1])
def test_a_step_too_sharp_for_cells_is_chosen_as_on_all_the_rows(monkeypatch, noise):
    x = XS["even"]
    y = (x > 0.4) + noise * NOISE
    short = fs.smoothing_spline(x, y)
    monkeypatch.setattr("fastsmooth._select.problem.MOST_UNPOOLED", N)
    assert short.df == pytest.approx(fs.smoothing_spline(x, y).df, rel=0.03)
