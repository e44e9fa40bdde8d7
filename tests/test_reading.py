"""Areas, crossings, peaks, draws and compact fits, for every smoother."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fastsmooth as fs
from fastsmooth._results.turns import forced_peaks
from tests.functions import SMOOTHERS, SPLINES, assert_close, call, each, fixed, noisy

LINEAR = [name for name in SMOOTHERS if name != "lowess"]
GRID = np.linspace(0.02, 0.98, 301)


def holds(rows, x):
    return bool(np.any((rows["lower"] <= x) & (x <= rows["upper"])))


def as_floats(rows):
    return np.array(rows.tolist())


def spectrum(n, seed, centres=(0.2, 0.45, 0.55, 0.8)):
    x = np.linspace(0, 1, n)
    y = np.exp(-0.5 * ((x[:, None] - centres) / 0.02) ** 2) @ [1, 0.6, 0.8, 0.3]
    return x, y + np.random.default_rng(seed).normal(0, 0.05, n)


@each(SPLINES)
def test_areas_and_crossings_are_scipys(name):
    x, y = noisy(200)
    fit = call(name, x, y)
    pieces = fit.to_scipy()
    a, b = np.array([0.1, 0.9, -0.5, 0.3, np.nan]), np.array([0.4, 0.2, 1.5, 0.3, 1])
    value, se = fit.integrate(a, b)
    assert_close(value[:4], [pieces.integrate(*pair) for pair in zip(a[:4], b, strict=False)])
    assert se[3] == 0
    assert np.isnan([value[4], se[4]]).all()
    # The last two cross twice within one step of any grid.
    for level in 0.3, fit.peaks()["height"][0] - 1e-7, fit.troughs()["height"][0] + 1e-7:
        roots = pieces.solve(level)
        assert_close(fit.solve(level)["x"], roots[(x.min() < roots) & (roots < x.max())])
    assert fit.solve(9).size == 0


@each(LINEAR)
@pytest.mark.parametrize("rough", [False, True])
def test_the_error_of_an_area_is_that_of_its_weights(name, rough):
    x, y = noisy(400)
    w, options = 1 + 3 * x, fixed(name)
    if rough:  # more cells than one band of them holds
        ((keyword, amount),) = options.items()
        options = {keyword: {"lam": 1e-6, "n_knots": 30}.get(keyword, amount / 4)}
    fit = call(name, x, y, weights=w, **options)
    bands, at = fit._only_uncertainty, np.linspace(0.2, 0.7, 2001)
    model = bands.model(rougher=False)
    of_rows = np.trapezoid(model.refit(np.eye(400)).evaluate(at, 0), at, axis=0)
    bias = np.trapezoid(fit(at) - bands.curve(at, 0, rougher=True)[:, 0], at)
    expected = np.sqrt(of_rows**2 @ bands.row_variance(model, 0) + bias**2)
    value, se = fit.integrate(0.2, 0.7)
    assert value == pytest.approx(np.trapezoid(fit(at), at), abs=1e-5)
    assert se == pytest.approx(expected, rel=0.04)


@each(LINEAR)
def test_a_crossing_is_bounded_by_the_band(name):
    fit = call(name, *noisy(300), **fixed(name))
    rising, falling = fit.solve(0.6, level=0.9)
    assert_close(fit([rising["x"], falling["x"]]), 0.6)
    assert_close(fit.band([rising["upper"], falling["lower"]], 0.9)[0], 0.6)
    assert_close(fit.band([rising["lower"], falling["upper"]], 0.9)[1], 0.6)


@each(LINEAR)
def test_draws_have_the_bands_spread_and_the_smoothers_correlations(name):
    x, y = noisy(300)
    fit = call(name, x, y, **fixed(name))
    at = np.r_[GRID[::15], 0.021, 1.05]
    draws = fit.sample(at, 20_000, rng=0)
    lower, upper = fit.band(at)
    inside = (lower < fit(at)) & (fit(at) < upper)  # else the band is stretched to the curve
    shares = ((lower < draws) & (draws < upper)).mean(axis=0)
    assert_close(shares[inside], 0.95, atol=0.007)
    bands = fit._only_uncertainty
    model = bands.model(rougher=True)
    weights = model.refit(np.diag(bands.row_variance(model, 0) ** 0.5)).evaluate(at, 0)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    assert_close(np.corrcoef(draws.T)[:-1, :-1], (weights @ weights.T)[:-1, :-1], atol=0.12)
    assert_close(fit.sample(at[:3], 5, rng=1), fit.sample(at, 5, rng=1)[:, :3])


def test_forced_peaks_are_those_with_a_clear_fall_on_both_sides():
    rng = np.random.default_rng(0)
    for _ in range(100):
        values, reach = rng.normal(size=12), rng.random(12)
        lower, upper = values - reach, values + reach
        tops = [
            i
            for i in range(1, 11)
            if (left := np.flatnonzero(upper[:i] < lower[i])).size
            and (right := i + np.flatnonzero(upper[i:] < lower[i])).size
            and lower[i] == lower[left[-1] : right[0]].max()
        ]
        found = forced_peaks(values, reach)
        assert [a + lower[a:b].argmax() for a, b in found] == tops


@each(LINEAR)
def test_a_spectrum_has_its_four_peaks(name):
    x, y = spectrum(1500, 0)
    options = {"span": 0.05} if name == "loess" else {}
    fit = call(name, x, y, **options)
    peaks = fit.peaks()
    assert_close(peaks["x"], [0.2, 0.45, 0.55, 0.8], atol=0.008)
    assert_close(peaks["height"], fit(peaks["x"]))
    assert (fit(peaks["x"][:, None] + [-1e-5, 1e-5]) < peaks["height"][:, None]).all()
    mirrored = as_floats(call(name, x, -y, **options).troughs())
    assert_close(mirrored[:, [0, 3]], as_floats(peaks)[:, [0, 3]] * [1, -1], atol=1e-6)


@each(["smoothing_spline", "local_polynomial"])
def test_a_peak_between_two_rows_is_covered(name):
    rng, covered = np.random.default_rng(1), []
    x = np.linspace(0, 1, 100)
    for centre in rng.uniform(0.4, 0.6, 20):
        peaks = call(
            name, x, np.exp(-(((x - centre) / 0.01) ** 2)) + rng.normal(0, 0.05, 100)
        ).peaks()
        covered.append(holds(peaks, centre))
        assert (peaks["upper"] - peaks["lower"]).min() < 0.02
    assert np.mean(covered) >= 0.9


def test_a_broad_peak_without_much_noise_is_placed_far_within_a_gap():
    x = np.linspace(0, 3, 40)
    y = np.sin(x) + np.random.default_rng(0).normal(0, 1e-3, 40)
    (peak,) = fs.smoothing_spline(x, y).peaks()
    assert np.pi / 2 - 0.02 < peak["lower"] < np.pi / 2 < peak["upper"] < np.pi / 2 + 0.02


def test_a_wide_area_under_correlated_noise_has_the_error_of_the_sum():
    x, correlation = np.linspace(0, 1, 4000), 0.9
    noise = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=(8, 4000)))
    exact = 1 / (1 - correlation) / np.sqrt(x.size)
    fits = [fs.smoothing_spline(x, y, df=800, correlation=correlation) for y in noise]
    assert np.mean([fit.integrate(0, 1)[1] for fit in fits]) == pytest.approx(exact, rel=0.15)
    assert fits[0].compact().integrate(0, 1)[1] == pytest.approx(fits[0].integrate(0, 1)[1], 0.01)


@each(LINEAR)
@pytest.mark.parametrize("design", ["tied", "heavy-tailed"])
def test_pooled_rows_give_the_errors_that_all_rows_do(name, design):
    rng = np.random.default_rng(0)
    x = rng.integers(300, size=50_000) / 300 if design == "tied" else rng.lognormal(size=50_000) / 9
    w = rng.lognormal(size=x.size)
    y = np.sin(8 * x) + rng.normal(0, 0.2 + x) / np.sqrt(w)
    pooled, whole = (call(name, x, y, weights=w, **fixed(name)) for _ in range(2))
    vars(whole._only_uncertainty)["_pooling"] = None
    assert pooled._only_uncertainty.probed(rougher=False).sample.n_rows < x.size / 3
    limits = np.quantile(x, [[0.1, 0.5, 0.9], [0.9, 0.51, 0.999]])
    np.testing.assert_allclose(pooled.integrate(*limits), whole.integrate(*limits), rtol=0.01)
    widths = [np.diff(fit.band(GRID, kind="simultaneous"), axis=0) for fit in (pooled, whole)]
    np.testing.assert_allclose(*widths, rtol=0.04)


def test_many_rows_without_noise_are_read_exactly():
    x = np.linspace(0, 1, 6000)
    full = fs.smoothing_spline(x, np.sin(8 * x), df=4000)
    assert full._only_reading.correlations(rougher=True).are_perfect
    for fit in full, full.compact():
        area, se = fit.integrate(0.1, 0.8)
        assert 0 < se < 1e-9
        assert_close(area, (np.cos(0.8) - np.cos(6.4)) / 8)
        assert_close(as_floats(fit.troughs())[:, :3], 3 * np.pi / 16, atol=1e-5)
        assert_close(fit.sample(GRID, 3, rng=0) - np.sin(8 * GRID), 0, atol=1e-8)


def test_small_peaks_are_found_beside_a_huge_one():
    x = np.linspace(0, 1, 6000)
    huge, small = (np.exp(-(((x - at) / width) ** 2)) for at, width in [(0.2, 0.04), (0.7, 0.004)])
    y = 1e7 * huge + 10 * small + np.random.default_rng(0).normal(size=x.size)
    fit = fs.smoothing_spline(x, y, df=2100)
    assert fit.se(x).max() < 1e-6 * np.ptp(y)
    assert_close(fit.peaks()["x"], [0.2, 0.7], atol=0.002)
    assert fit.integrate(0.5, 1)[1] == pytest.approx(0.5 / np.sqrt(3000), rel=0.2)


def test_a_swing_between_the_rows_is_no_peak():
    x = np.repeat([0, 0.5, 1, 1.5, 2, 8, 9], 20)
    y = np.minimum(x, 2) + np.random.default_rng(0).normal(0, 0.05, x.size)
    fit = fs.smoothing_spline(x, y)
    assert fit(4) > 2.5
    assert fit.peaks().size == 0


def test_intervals_cover_and_noise_has_no_peaks():
    rng, found = np.random.default_rng(5), []
    for _ in range(60):
        x = rng.random(300)
        noise = rng.normal(0, 0.3, 300)
        fit = fs.smoothing_spline(x, np.sin(8 * x) + noise)
        area, se = fit.integrate(0.1, 0.3)
        covered = abs(area - (np.cos(0.8) - np.cos(2.4)) / 8) < 1.96 * se
        crossing, top = holds(fit.solve(0.5), 5 * np.pi / 48), holds(fit.peaks(), np.pi / 16)
        found.append((covered, crossing, top, not fs.smoothing_spline(x, noise).peaks().size))
    assert (np.mean(found, axis=0) >= 0.9).all()
    assert np.mean(np.array(found)[:, :3]) <= 0.98


def test_dates_come_back_as_dates():
    x, y = noisy(200)
    seconds = np.round(x * 1e7) - np.round(x * 1e7).min()
    start = pd.Timestamp("2024-03-01", tz="Europe/Paris")
    plain = fs.smoothing_spline(seconds, y)
    for first in start, start.tz_localize(None):
        dates = first + pd.to_timedelta(seconds, "s")
        full = fs.smoothing_spline(dates, y)
        for fit, atol in (full, 1), (pickle.loads(pickle.dumps(full.compact())), 2000):
            for found, expected in (fit.peaks(), plain.peaks()), (fit.solve(0), plain.solve(0)):
                for field in "x", "lower", "upper":
                    elapsed = (pd.to_datetime(found[field]) - first).total_seconds()
                    assert_close(elapsed, expected[field], atol=atol)
            area = fit.integrate(first, first + dt.timedelta(days=30))
            assert area == pytest.approx(plain.integrate(0, 30 * 86400), rel=1e-3)
            assert fit.solve(9).dtype == fit.solve(0).dtype


def test_a_periodic_fit_is_read_and_drawn_round_one_cycle():
    rng = np.random.default_rng(0)
    x = np.r_[0, rng.uniform(0, 120, 2000)]
    y = 2 + np.cos(2 * np.pi * x / 24) + rng.normal(0, 0.3, x.size)
    full = fs.penalized_spline(x, y, period=24)
    for fit in full, full.compact():
        (peak,) = fit.peaks()
        assert 0 <= peak["x"] < 24
        assert holds(peak, 0) or holds(peak, 24)
        assert peak["upper"] - peak["lower"] < 2
        assert_close(fit.solve(2)["x"], [6, 18], atol=0.2)
        assert fit.integrate(-5, 67) == pytest.approx(3 * np.array(fit.integrate(0, 24)), 1e-3)
        assert fit.integrate(20, 30)[0] == pytest.approx(full.to_scipy().integrate(20, 30), 1e-4)
        assert_close(*fit.sample([3, 51], 4, rng=0).T)
    drawn = [line.get_xdata() for line in full.plot().lines]
    assert (min(map(np.min, drawn)), max(map(np.max, drawn))) == pytest.approx((0, 24))


def test_many_curves_and_groups_are_read_one_by_one():
    x, y = noisy(150)
    ys = [y, 1 - 2 * y]
    alone = [fs.smoothing_spline(x, own) for own in ys]
    columns = fs.smoothing_spline(x, np.c_[*ys])
    groups = fs.smoothing_spline(np.r_[x, x], np.r_[*ys], by=np.repeat(["a", "b"], 150))
    for full, field, keys in (columns, "curve", [0, 1]), (groups, "group", ["a", "b"]):
        for fit in full, pickle.loads(pickle.dumps(full.compact())):
            peaks, crossings = fit.peaks(), fit.solve([0.5, 0])
            assert fit.sample([[0.1, np.nan]], 3).shape == (3, 1, 2, 2)
            for j, (key, own) in enumerate(zip(keys, alone, strict=True)):
                assert_close(peaks["x"][peaks[field] == key], own.peaks()["x"], 1e-3)
                expected = own.solve([0.5, 0][j])["upper"]
                assert_close(crossings["upper"][crossings[field] == key], expected, 1e-3)
                assert_close(np.array(fit.integrate(0, 0.5))[:, j], own.integrate(0, 0.5), 1e-3)
                assert_close(fit[key].band(0.3), own.band(0.3), 1e-3)
                assert fit[key].df == pytest.approx(own.df, rel=1e-3)
    assert_close(groups.compact()([0.2, 0.4], by=["b", "a"]), [alone[1](0.2), alone[0](0.4)], 1e-3)


def test_an_empty_group_stops_no_other():
    x, y = noisy(100)
    by, gaps = np.repeat([1, 2], 100), np.r_[y * np.nan, y]
    full = fs.smoothing_spline(np.r_[x, x], gaps, by=by, nan_policy="omit")
    for fit in full, full.compact():
        assert fit.peaks()["group"].tolist() == [2]
        assert np.isnan(fit.integrate(0, 1)[0]).tolist() == [True, False]
        assert np.isnan(fit.band(0.5)[0]).tolist() == [True, False]


def test_a_fit_without_bands_gives_what_it_can_and_says_why():
    x = np.arange(10.0)
    full = fs.smoothing_spline(x, x**2, lam=0)
    for fit in full, full.compact():
        with pytest.warns(RuntimeWarning, match="lower and upper are missing.*interpolates"):
            assert_close(as_floats(fit.solve(16)), [[4, np.nan, np.nan]], 1e-5)
        with pytest.warns(RuntimeWarning, match="se is missing"):
            assert_close(fit.integrate(1, 5), [full.to_scipy().integrate(1, 5), np.nan], 1e-4)
        with pytest.raises(ValueError, match="interpolates"):
            fit.peaks()
        with pytest.raises(ValueError, match="interpolates"):
            fit.band(1)


@each(LINEAR)
def test_curves_without_noise(name):
    x = np.linspace(0, 1, 50)
    full = call(name, x, np.full(50, 3.0), **fixed(name))
    for fit in full, full.compact():
        assert fit.peaks().size == fit.troughs().size == fit.solve(2).size == 0
        assert fit.solve(3).size == 1
        assert_close(fit.integrate(0, 2), [6, 0])
        assert_close(fit.sample(x, 2), 3)


def test_bad_arguments():
    fit = fs.smoothing_spline(*noisy())
    for message, attempt in {
        "level": lambda: fit.peaks(1),
        "one number": lambda: fit.solve([1, 2]),
        "finite": lambda: fit.solve(np.nan),
        "infinite": lambda: fit.integrate(0, np.inf),
        "size": lambda: fit.sample(0.5, -1),
        "at most 2": lambda: fit.compact()(0.5, deriv=3),
        "64 times": lambda: fit.compact()(100.0),
    }.items():
        with pytest.raises(ValueError, match=message):
            attempt()


@each(LINEAR)
def test_a_compact_fit_matches_the_full_one(name):
    x, y = noisy(5000)
    fit = call(name, x, y, weights=1 + x, **fixed(name))
    small = pickle.loads(pickle.dumps(fit.compact()))
    at = np.r_[GRID, x.min(), x.max(), *([-0.3, 3.0] if name in SPLINES else [])]
    se = fit.se(at)
    assert_close((small(at) - fit(at)) / se, 0, atol=0.01)
    for noise in "varying", "constant":
        assert_close(small.se(at, noise=noise) / fit.se(at, noise=noise), 1, atol=0.01)
    for kind in "pointwise", "simultaneous", "prediction":
        limits = np.array(fit.band(at, 0.9, kind))
        share = 0.1 if kind == "prediction" else 0.01  # the rows' noise varies from row to row
        assert_close((small.band(at, 0.9, kind) - limits) / (limits[1] - limits[0]), 0, share)
    if name != "nadaraya_watson":
        assert_close((small(at, 1) - fit(at, 1)) / fit.se(at, 1), 0, atol=0.03)
    assert (small.df, small.sigma) == (fit.df, fit.sigma)
    assert small.plot().collections
    for member in "fitted", "residuals", "leverage", "loocv", "path":
        with pytest.raises(ValueError, match="compact"):
            getattr(small, member)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lowess", {"span": 0.2}),
        ("smoothing_spline", {"robust_iters": 2}),
        ("smoothing_spline", {"adaptive": True}),
        ("penalized_spline", {"quantile": [0.3, 0.7]}),
        ("smoothing_spline", {"family": "poisson"}),
        ("penalized_spline", {"family": "binomial"}),
        ("penalized_spline", {"limits": (0.2, 1.9)}),
    ],
    ids=str,
)
def test_other_kinds_of_fit_are_read_and_kept(name, options):
    x, y = noisy(600)
    rng, mean = np.random.default_rng(1), 1 + 0.9 * np.sin(6 * x)
    counts = {"poisson": rng.poisson(mean), "binomial": rng.random(600) < mean / 2}
    full = call(name, x, counts.get(options.get("family"), y + 1), **options)
    small = pickle.loads(pickle.dumps(full.compact()))
    for deriv, share in (0, 0.02), (1, 0.2):
        se = full.se(GRID, deriv)
        assert_close((small(GRID, deriv) - full(GRID, deriv)) / se, 0, share)
        assert_close(small.se(GRID, deriv) / se, 1, share)
    assert_close(np.subtract(small.band(GRID), full.band(GRID)) / full.se(GRID), 0, 0.03)
    for fit in full, small:
        assert_close(fit.peaks()["x"], [np.pi / 12] * fit._data.n_curves, atol=0.08)
        assert holds(fit.solve(fit(0.5)), 0.5)
        value, se = fit.integrate(GRID[0], GRID[-1])
        assert_close(value, np.trapezoid(full(GRID), GRID, axis=0), atol=1e-4)
        draws = fit.sample(GRID, 2000, rng=0)
        assert_close(np.trapezoid(draws, GRID, axis=1).std(axis=0) / se, 1, atol=0.25)
        lower, upper = fit.band(GRID)
        assert ((lower <= draws) & (draws <= upper)).mean() == pytest.approx(0.95, abs=0.02)


def test_a_compact_fits_size_follows_df_alone():
    def size(n, df):
        return len(pickle.dumps(fs.smoothing_spline(*noisy(n), df=df).compact()))

    usual = size(3000, 30)
    assert usual < 100_000
    assert size(60_000, 30) < 1.1 * usual
    assert size(3000, 120) < 4.4 * usual


@pytest.mark.parametrize("deriv", [0, 1])
@pytest.mark.parametrize("adaptive", [False, True])
def test_a_few_points_get_the_variance_that_many_do(deriv, adaptive):
    x, y = noisy(2000)
    x = x.round(3)
    fit = fs.smoothing_spline(x, y, weights=1 + x, adaptive=adaptive)
    at = np.r_[-1, x.min(), np.unique(x)[[63, 64, 65, -65]], 0.3141, x.max(), 1e9]
    among_many = fit.se(np.r_[at, x], deriv)[: at.size]
    np.testing.assert_allclose(fit.se(at, deriv), among_many, rtol=1e-9)
