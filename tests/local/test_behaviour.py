import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs
from tests.reference import local as reference


def noisy(n=150, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n).round(3)
    return x, np.sin(8 * x) + rng.normal(0, 0.3, n), rng.uniform(0.5, 2, n)


def error(fit, truth):
    return np.sqrt(np.mean((fit.fitted - truth) ** 2))


class TestEquivalentWeights:
    @pytest.mark.parametrize("kernel", reference.KERNELS)
    def test_they_cancel_powers_and_vanish_outside_the_window(self, kernel):
        x, y, w = noisy()
        fit = fs.local_polynomial(x, y, weights=w, degree=3, bandwidth=0.1, kernel=kernel)
        at = np.array([0.7, x.min(), 0.3])
        matrix, offsets = fit.equivalent_weights(at).toarray(), x - at[:, None]
        for power in range(4):
            assert_allclose((matrix * offsets**power).sum(axis=1), power == 0, atol=1e-11)
        assert not matrix[np.abs(offsets) > (1.3 if kernel == "gaussian" else 0.1)].any()
        assert_allclose(fit.equivalent_weights(at, 2) @ y, fit(at, 2), rtol=1e-9)

    @pytest.mark.parametrize("options", [{}, {"delta": 0.07}, {"delta": 0.3, "robust_iters": 2}])
    def test_they_give_the_fit_and_the_leverage(self, options):
        x, y, w = noisy()
        fit, at = fs.loess(x, y, weights=w, span=0.3, **options), [1.2, 0.5, -0.1, 0.25]
        assert_allclose(fit.equivalent_weights(at) @ y, fit(at), atol=1e-10)
        assert_allclose(fit.equivalent_weights(x).diagonal(), fit.leverage, atol=1e-10)

    def test_with_delta_only_the_nearest_anchors_take_memory(self):
        x = np.random.default_rng(0).random(10_000)
        fit = fs.loess(x, x, delta=0.002)
        fit.equivalent_weights([0.2])
        tracemalloc.start()
        fit.equivalent_weights([0.5])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 500 * x.size

    def test_missing_rows_and_points(self):
        x, y, w = noisy()
        y[3], x[7], w[9] = np.nan, np.nan, 0
        fit = fs.local_polynomial(x, y, weights=w, bandwidth=0.5, nan_policy="omit")
        at = [np.nan, 0.5, np.nan, np.nan, 0.2]
        assert_allclose(fit.equivalent_weights(at) @ y, fit(at))
        assert fit.equivalent_weights([]).shape == (0, x.size)

    def test_many_curves_need_the_same_windows(self):
        x, y, _ = noisy()
        y = y[:, None] * np.arange(70)
        fit = fs.local_polynomial(x, y, bandwidth=0.2)
        assert_allclose(fit.equivalent_weights([0.5]) @ y, fit([0.5]))
        with pytest.raises(ValueError, match="their own windows"):
            fs.local_polynomial(x, y[:, :2], bandwidth=[[0.1, 0.2]]).equivalent_weights(0.5)


class TestCriteria:
    def test_leave_one_out_is_a_refit_without_the_row(self):
        x, y, w = noisy(60)
        errors = []
        for i in range(x.size):
            fit = fs.local_polynomial(x, y, weights=w * (np.arange(x.size) != i), bandwidth=0.2)
            inside = x.min() < x[i] < x.max()  # else the window would move with the data's range
            errors.append(y[i] - fit(x[i]) if inside else np.nan)
        fit, known = fs.local_polynomial(x, y, weights=w, bandwidth=0.2), ~np.isnan(errors)
        left_out = fit.residuals / (1 - fit.leverage)
        assert_allclose(left_out[known], np.array(errors)[known], atol=1e-10)
        assert fit.loocv == pytest.approx(np.average(left_out**2, weights=w))

    def test_sigma(self):
        x, y, w = noisy()
        matrix = reference.smoother_matrix(x, x, w=w, bandwidth=0.1)
        freedom = x.size - 2 * matrix.trace() + np.sum(matrix**2)
        fit = fs.local_polynomial(x, y, weights=w, bandwidth=0.1)
        assert fit.sigma == pytest.approx(np.sqrt(w @ (y - matrix @ y) ** 2 / freedom), rel=1e-10)

    def test_candidates_get_their_exact_scores(self):
        (x, y, w), candidates = noisy(), [0.002, 0.05, 0.1, 0.3]
        scores = [
            reference.loocv(reference.smoother_matrix(x, x, w=w, bandwidth=h), y, w)
            for h in candidates
        ]
        fit = fs.local_polynomial(x, y, weights=w, bandwidth=candidates)
        assert scores[0] == np.inf
        assert_allclose(fit.path["score"], scores, rtol=1e-10)
        assert fit.bandwidth == candidates[np.argmin(scores)]

    @pytest.mark.parametrize("criterion", ["loocv", "gcv"])
    @pytest.mark.parametrize("seed", range(3))
    def test_the_search_is_as_good_as_a_fine_grid(self, criterion, seed):
        x, y, _ = noisy(300, seed)
        for function, name in (fs.local_polynomial, "bandwidth"), (fs.loess, "span"):
            grid = (function(x, y, **{name: v}) for v in np.geomspace(0.03, 1, 80))
            best = min(getattr(fit, criterion) for fit in grid)
            assert getattr(function(x, y, **{name: criterion}), criterion) < best * 1.001

    @pytest.mark.parametrize("n", [30, 100, 1000])
    @pytest.mark.parametrize("decimals", [2, 15])
    def test_normal_x_get_the_minimum_of_the_plain_criterion(self, n, decimals):
        rng = np.random.default_rng(1 if n == 30 else 0)
        x = (rng.normal(size=n) / 4).round(decimals)
        y = np.sin(8 * x) + rng.normal(0, 0.3, n)
        fit = fs.local_polynomial(x, y, bandwidth="loocv")
        scores = [fs.local_polynomial(x, y, bandwidth=h).loocv for h in fit.path["value"]]
        assert_allclose(fit.path["score"], scores, rtol=1e-9)
        assert fit.loocv == pytest.approx(min(scores))
        grid = np.geomspace(0.005, 2, 100)
        assert fit.loocv < 1.001 * fs.local_polynomial(x, y, bandwidth=grid).loocv < np.inf

    @pytest.mark.parametrize("criterion", ["loocv", "gcv"])
    def test_a_few_levels_are_kept_apart(self, criterion):
        rng = np.random.default_rng(0)
        x = rng.integers(0, 5, 20_000) / 5
        truth = np.sin(8 * x)
        assert (
            error(fs.local_polynomial(x, rng.normal(truth, 0.1), bandwidth=criterion), truth) < 4e-3
        )

    @pytest.mark.parametrize("levels", [2, 3])
    def test_the_plug_in_keeps_a_few_levels_apart(self, levels):
        rng = np.random.default_rng(0)
        x = rng.integers(0, levels, 2000)
        assert error(fs.nadaraya_watson(x, rng.normal(x, 0.3), bandwidth="plugin"), x) < 0.03

    def test_a_fast_ripple_is_found(self):
        rng = np.random.default_rng(0)
        x = rng.random(50_000)
        truth = np.sin(6 * x) + 0.2 * np.sin(3000 * x)
        assert error(fs.local_polynomial(x, rng.normal(truth, 0.3)), truth) < 0.07

    @pytest.mark.parametrize(
        "design",
        [
            lambda rng: np.r_[rng.random(1999), 50],
            lambda rng: rng.lognormal(-1, 1, 2000),
            lambda rng: rng.integers(0, 12, 2000) / 3,
            lambda rng: rng.choice([0, 1, 1.5, 4], 2000) + rng.normal(0, 0.1, 2000),
        ],
        ids=["stray", "tail", "ties", "clusters"],
    )
    def test_uneven_x_do_not_force_a_wide_window(self, design):
        rng = np.random.default_rng(0)
        x = design(rng)
        truth = np.sin(8 * np.minimum(x, 4))
        assert error(fs.local_polynomial(x, rng.normal(truth, 0.3)), truth) < 0.09

    @pytest.mark.parametrize("kernel", reference.KERNELS)
    def test_the_plug_in_is_near_the_optimum_for_every_kernel(self, kernel):
        rng = np.random.default_rng(0)
        x, u = rng.random(20_000), np.linspace(-9, 9, 18_001)
        k = reference.kernel_weights(np.abs(u), 1, kernel)
        k /= k.sum() / 1000
        roughness, spread = k @ k / 1000, k @ u**2 / 1000
        best = (roughness * 0.09 / (spread**2 * 8**4 / 2 * x.size)) ** 0.2
        y = rng.normal(np.sin(8 * x), 0.3)
        fit = fs.local_polynomial(x, y, bandwidth="plugin", kernel=kernel)
        assert fit.bandwidth == pytest.approx(best, rel=0.06)


class TestWindows:
    def test_a_sparse_window_widens(self):
        x, y = np.array([0.0, 1, 2, 2.8, 10]), np.array([3.0, 1, 4, 1, 5])
        narrow = fs.local_polynomial(x, y, bandwidth=0.01)
        assert narrow(2) == pytest.approx(fs.local_polynomial(x, y, bandwidth=1.5 * 0.8)(2))

    def test_the_uniform_window_is_closed(self):
        fit = fs.nadaraya_watson(range(5), [1, 2, 4, 8, 16], bandwidth=1, kernel="uniform")
        assert fit(2) == pytest.approx(14 / 3)

    def test_a_span_within_one_level_gives_its_mean(self):
        x, y = np.repeat([0, 1, 2], 10), np.arange(30.0) ** 2
        assert_allclose(fs.loess(x, y, span=0.1).fitted, y.reshape(3, 10).mean(axis=1).repeat(10))

    def test_a_derivative_above_the_degree_is_refused(self):
        with pytest.raises(ValueError, match="deriv must be at most the fit's degree, 1"):
            fs.lowess(*noisy()[:2])(0.5, deriv=2)

    def test_durations(self):
        _, y, _ = noisy(50)
        days, week = np.datetime64("2024-01-01") + np.arange(50), np.timedelta64(7, "D")
        expected = fs.local_polynomial(range(50), y, bandwidth=7).fitted
        assert_allclose(fs.local_polynomial(days, y, bandwidth=week).fitted, expected)
        assert_allclose(
            fs.lowess(days, y, delta=week).fitted, fs.lowess(range(50), y, delta=7).fitted
        )


class TestRobust:
    @pytest.mark.parametrize("span", [0.01, 0.1, 2 / 3])
    def test_a_line_is_kept(self, span):
        x = np.random.default_rng(0).standard_cauchy(200).round(1)
        assert_allclose(fs.lowess(x, 3 * x + 1, span=span).fitted, 3 * x + 1, atol=1e-9)

    def test_a_huge_outlier_is_ignored(self):
        x, y, _ = noisy(500)
        spoilt = np.r_[1e13, y[1:]]
        away = np.abs(x - x[0]) > 0.2
        found, clean = (fs.lowess(x, values, span=0.1).fitted for values in (spoilt, y))
        assert_allclose(found[away], clean[away], atol=0.05)

    def test_a_window_without_weight_keeps_its_earlier_value(self):
        x, y = np.arange(100.0), np.random.default_rng(0).normal(0, 0.1, 100)
        y[40:60] += 50 * (-1) ** np.arange(20)
        fit, plain = (fs.lowess(x, y, span=0.08, robust_iters=k) for k in (1, 0))
        at, expected = [47.5, 50], [plain([47, 48]).mean(), plain(50)]
        assert_allclose(fit.fitted[47:53], plain.fitted[47:53])
        assert_allclose(fit(at), expected)
        assert_allclose(fit.equivalent_weights(at) @ y, expected)

    @pytest.mark.parametrize("criterion", ["loocv", "gcv"])
    def test_a_named_criterion_is_the_plain_one(self, criterion):
        x, y, _ = noisy(2000)
        y[::15] += 30
        fit = fs.lowess(x, y, span=criterion)
        assert getattr(fit, criterion) == pytest.approx(fit.path["score"].min())

    @pytest.mark.parametrize("size", [30, 1e13])
    def test_outliers_do_not_choose_the_span(self, size):
        x, y, _ = noisy(2000)
        y[:: 15 if size < 100 else 2000] += size
        fit = fs.lowess(x, y, span="auto")
        assert np.median(np.abs(fit.fitted - np.sin(8 * x))) < 0.04


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (fs.local_polynomial, {"bandwidth": 0.1, "degree": 2}),
        (fs.local_polynomial, {"bandwidth": "plugin"}),
        (fs.loess, {"span": 0.2, "delta": 0.02}),
        (fs.lowess, {}),
    ],
)
def test_many_long_curves_equal_separate_calls(function, options):
    x, y, w = noisy(5000)
    x, y = x + np.arange(5000) * 1e-7, np.column_stack([np.roll(y, k) + y * k for k in range(9)])
    fit = function(x, y, weights=w, **options)
    for k in 0, 8:
        alone = function(x, y[:, k], weights=w, **options)
        assert_allclose(fit.fitted[:, k], alone.fitted, atol=1e-9)
        assert fit.sigma[k] == pytest.approx(alone.sigma)


def test_a_pickle_holds_plain_settings():
    fit = fs.lowess(*noisy()[:2], delta=0.05)
    assert b"_local" not in pickle.dumps(fit)
    assert_array_equal(pickle.loads(pickle.dumps(fit))([0.2, 2]), fit([0.2, 2]))
