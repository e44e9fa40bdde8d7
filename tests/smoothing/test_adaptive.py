"""`smoothing_spline(adaptive=True)`."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import fastsmooth as fs
from fastsmooth._smoothing.choose import balance
from fastsmooth._smoothing.solve.filters import gap_penalties
from tests.functions import noisy
from tests.reference.signals import PLACES, blocks, bumps, doppler
from tests.reference.smoothing import dense_by_gap, trend_filter


def sine(x):
    return np.sin(12 * x)


def adaptive(x, y, **options):
    return fs.smoothing_spline(x, y, adaptive=True, **options)


def error(fit, x, signal):
    return np.mean((fit(x) - signal(x)) ** 2)


def peak(n=70, seed=0):
    """Unsorted, with ties and weights."""
    rng = np.random.default_rng(seed)
    x, w = (3 * rng.random(n)).round(2), rng.uniform(0.5, 4, n)
    return x, np.exp(-(((x - 1.5) / 0.15) ** 2)) + rng.normal(0, 0.05 / np.sqrt(w)), w


@pytest.mark.parametrize("deriv", range(4))
def test_it_is_the_dense_solution_at_its_own_lams(deriv):
    x, y, w = peak()
    fit, knots = adaptive(x, y, weights=w), np.unique(x)
    lams = fit.lam_at(knots[:-1])
    assert lams.max() > 100 * lams.min()
    basis, inverse = dense_by_gap(x, w, lams)
    to_coef, points = inverse @ basis(x).T * w, np.linspace(knots[0], knots[-1], 97)[1:-1] + 1e-6
    design, smoother = basis(points, deriv), basis(x) @ to_coef
    expected = design @ to_coef @ y
    for curve in fit, fit.to_scipy():
        assert_allclose(curve(points, deriv), expected, atol=1e-6 * np.abs(expected).max())
    assert_allclose(fit.leverage, np.diag(smoother), 1e-6)
    assert_allclose(
        fit.loocv, w @ ((y - smoother @ y) / (1 - np.diag(smoother))) ** 2 / w.sum(), 1e-6
    )
    assert_allclose(fit([-1, 4], 1), basis(knots[[0, -1]], 1) @ to_coef @ y, atol=1e-6)
    variance = next(fit._curve_models()).variance(points, deriv, 1 + x)
    assert_allclose(variance, (design @ to_coef) ** 2 @ (1 + x), 1e-5)
    posterior = np.diag(basis(knots) @ inverse @ basis(knots).T)
    assert_allclose(fit.se(knots, noise="constant"), fit.sigma * np.sqrt(posterior), 1e-5)


def test_long_data_solve_the_normal_equations():
    """λf‴ steps by the weighted residual at each knot, also where the filters meet."""
    x = np.linspace(0, 1, 40_000)
    fit = adaptive(x, doppler(x) + np.random.default_rng(0).normal(0, 0.3, x.size))
    middles = (x[1:] + x[:-1]) / 2
    assert_allclose(fit.lam_at(middles) * fit(middles, 3), fit.residuals.cumsum()[:-1], atol=1e-3)


def test_the_penalties_of_the_gaps():
    rng = np.random.default_rng(0)
    x, w, y = np.sort(rng.random(12)), rng.uniform(1, 2, 12), rng.normal(size=12)
    lams, h = 10 ** rng.uniform(-5, -2, 11), np.diff(x)
    df, penalty = np.empty((2, 11))
    gap_penalties(h, w, y, 1 / lams, df, penalty)
    basis, inverse = dense_by_gap(x, w, lams)
    terms = [(basis(x[1:] - h / 2, 2), lams * h), (basis(x[1:] - h / 2, 3), lams * h**3 / 12)]
    coef = inverse @ basis(x).T @ (w * y)
    assert_allclose(penalty, sum(share * (d @ coef) ** 2 for d, share in terms), 1e-6)
    assert_allclose(
        df, 2 - sum(share * np.diag(d @ inverse @ d.T) for d, share in terms), atol=1e-7
    )


@pytest.mark.parametrize(
    ("signal", "most"), [(doppler, 0.3), (bumps, 0.2), (blocks, 0.2), (sine, 1.2)]
)
def test_error_and_coverage(signal, most):
    x, errors, covered = np.linspace(0, 1, 4096), np.zeros(2), []
    for seed in range(100, 108):
        y = signal(x) + np.random.default_rng(seed).normal(0, 0.15, x.size)
        fits = adaptive(x, y), fs.smoothing_spline(x, y, criterion="loocv")
        errors += [error(fit, x, signal) for fit in fits]
        lower, upper = fits[0].band(x)
        covered.append((lower < signal(x)) & (signal(x) < upper))
    assert errors[0] < most * errors[1]
    assert 0.9 < np.mean(covered) < 0.98


def test_it_has_half_the_error_of_trend_filtering():
    x = np.linspace(0, 1, 10_000)
    y = doppler(x) + np.random.default_rng(100).normal(0, 0.34, x.size)
    errors = [np.mean((trend_filter(y, lam, 2) - doppler(x)) ** 2) for lam in (30, 100, 300, 1000)]
    assert 0 < np.argmin(errors) < 3
    assert error(adaptive(x, y), x, doppler) < min(errors) / 2


@pytest.mark.parametrize("kind", ["correlated", "unequal", "heavy tails", "copies"])
@pytest.mark.parametrize(("signal", "most"), [(sine, 1.15), (doppler, 0.6)])
def test_awkward_noise_does_not_mislead_it(kind, signal, most):
    errors = np.zeros(2)
    for seed in range(100, 110):
        rng = np.random.default_rng(seed)
        x, noise = np.sort(rng.random(4000)), rng.normal(0, 0.2, 4000)
        rows = rng.integers(x.size, size=x.size) if kind == "copies" else slice(None)
        noise = {
            "correlated": lfilter([0.8], [1, -0.6], noise),
            "unequal": noise * (0.2 + 2 * x),
            "heavy tails": 0.12 * rng.standard_t(3, x.size),
        }.get(kind, noise)
        x, y = x[rows], (signal(x) + noise)[rows]
        errors += [error(fit, x, signal) for fit in (adaptive(x, y), fs.smoothing_spline(x, y))]
    assert errors[0] < most * errors[1]


def test_pooling_hardly_changes_the_curve(monkeypatch):
    x = np.random.default_rng(0).random(8000)
    y = bumps(x) + np.random.default_rng(1).normal(0, 0.2, x.size)
    pooled = adaptive(x, y)
    monkeypatch.setattr(balance, "_UNPOOLED_LEVELS", x.size + 1)
    assert 0 < np.std(pooled.fitted - adaptive(x, y).fitted) < 0.1 * error(pooled, x, bumps) ** 0.5


def test_units_order_and_empty_rows_do_not_matter():
    x, y, w = peak(300)
    fit = adaptive(x, y, weights=w)
    other = adaptive(1e9 * x[::-1], 1e-9 * y[::-1], weights=1e6 * w[::-1])
    assert_allclose(1e9 * other.fitted[::-1], fit.fitted, atol=1e-7)
    assert_allclose(other.lam_at(1e9 * (x + 1e-3)), 1e33 * fit.lam_at(x + 1e-3), 1e-4)
    padded = adaptive(np.r_[x, 9], np.r_[y, 9], weights=np.r_[w, 0])
    assert_allclose(padded.fitted[:-1], fit.fitted, atol=1e-12)


def test_many_curves_are_fitted_each_alone():
    x, y, _ = peak(200)
    Y, points = np.c_[y, np.sin(2 * x) + y[::-1] / 5, x], np.linspace(0, 3, 7)
    fit = adaptive(x, Y)
    for j in range(3):
        alone = adaptive(x, Y[:, j])
        assert_allclose(fit.to_scipy()(points)[:, j], alone(points), atol=1e-6)
        assert_allclose(fit.lam_at(points)[:, j], alone.lam_at(points), 1e-4)
        assert_allclose(np.array(fit.band(points))[..., j], alone.band(points), atol=1e-6)


def test_one_lam_is_kept_where_it_serves():
    x, y = noisy(500)
    cases = [
        (x, y),
        (x, 0 * x),
        (x, 2 * x),
        (x, np.sin(6 * x)),
        *((x[:n], y[:n]) for n in (1, 2, 3)),
    ]
    for x, y in cases:
        fit, plain = adaptive(x, y), fs.smoothing_spline(x, y)
        assert_allclose(fit.fitted, plain.fitted, atol=1e-9)
        assert (fit.lam_at(x) == plain.lam).all()


def test_many_steps_do_not_pass_for_correlation():
    x = np.linspace(0, 1, 500)
    y = blocks(x) + np.random.default_rng(100).normal(0, 0.15, x.size)
    fit = adaptive(x, y)
    assert error(fit, x, blocks) < 0.15**2 / 4
    assert fit.correlation == 0


def test_an_outlier_is_smoothed_over_but_a_narrow_peak_is_kept():
    x = np.linspace(0, 1, 2000)
    y = doppler(x) + np.random.default_rng(100).normal(0, 0.2, x.size)
    y[1200] += 4
    y[1599:1602] += [1, 4, 1]
    outlier, top = adaptive(x, y).fitted[[1200, 1600]] - doppler(x[[1200, 1600]])
    assert outlier < 0.4
    assert top > 2


def test_rare_events_are_not_peaks():
    x = np.linspace(0, 1, 3000)
    assert adaptive(x, np.random.default_rng(0).random(x.size) < 0.003).df < 4


def test_a_step_between_near_ties_makes_no_spike():
    rng = np.random.default_rng(0)
    x = rng.random(1000).round(2) + 1e-13 * rng.random(1000)
    assert np.abs(adaptive(x, x > 0.5 + 5e-14)(np.linspace(0, 1, 999))).max() < 1.2


def test_groups_are_fitted_each_alone():
    (x, y, _), (other_x, other_y) = peak(200), noisy(50)
    by = np.repeat(["a", "b"], [200, 50])
    fit = adaptive(np.r_[x, other_x], np.r_[y, other_y], by=by)
    assert_allclose(fit.fitted, np.r_[adaptive(x, y).fitted, adaptive(other_x, other_y).fitted])
    assert_allclose(fit["a"].lam_at(x), adaptive(x, y).lam_at(x))
    limited = fs.smoothing_spline(np.r_[x, other_x], np.r_[y, other_y], by=by, rss=2)
    assert_allclose(np.add.reduceat(limited.residuals**2, [0, 200]), 2)


def test_it_is_read_as_any_fit_is():
    x = np.random.default_rng(0).random(20_000)
    fit = adaptive(x, bumps(x) + np.random.default_rng(1).normal(0, 0.2, x.size))
    points = np.linspace(0.01, 0.99, 500)
    se = fit.se(points)
    assert_allclose(fit.peaks()["x"], PLACES, atol=1e-3)
    assert fit.integrate(0.1, 0.7)[0] == pytest.approx(fit.to_scipy().integrate(0.1, 0.7))
    assert_allclose(fit.se(points[::100]), se[::100])  # a few points take another path
    assert_allclose(fit.compact()(points) / se, fit(points) / se, atol=0.02)


def test_pictures():
    x, y, _ = peak(200)
    dates = np.datetime64("2024-01-01") + (x * 1e6).astype("m8[s]")
    fit = adaptive(dates, y)
    across, lam = fit.plot_lam(Figure().subplots()).lines[0].get_data()
    assert lam.min() == pytest.approx(fit.lam_at(dates).min())
    assert across.size > 400
    assert fit.plot(Figure().subplots()).collections
    assert "infinite" in adaptive(x, x).plot_lam(Figure().subplots()).get_title("right")


@pytest.mark.parametrize(
    "options",
    [
        {"lam": 1},
        {"df": 4},
        {"rss": 1},
        {"criterion": "gcv"},
        {"solver": "reinsch"},
        {"shared": True},
    ],
)
def test_what_it_cannot_be_combined_with(options):
    with pytest.raises(ValueError, match=f"cannot be combined with.*{next(iter(options))}"):
        adaptive(*noisy(), **options)
