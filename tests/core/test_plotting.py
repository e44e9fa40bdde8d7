import pickle
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection, QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastsmooth as fs


@pytest.fixture
def ax():
    return Figure().subplots()


def sample(n, m=None):
    rng = np.random.default_rng(0)
    x = rng.random(n)
    curves = np.sin(8 * x) if m is None else np.sin(8 * x[:, None] + np.arange(m))
    return x, curves + rng.normal(0, 0.3, curves.shape)


def drawn(ax, kind):
    return [artist for artist in ax.collections if isinstance(artist, kind)]


def test_a_small_fit_shows_its_points_curve_band_and_names(ax):
    x, y = sample(200)
    fit = fs.smoothing_spline(pd.Series(x, name="dose"), pd.Series(y, name="response"))
    assert fit.plot(ax, color="red", label="spline") is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "response")
    assert_array_equal(drawn(ax, PathCollection)[0].get_offsets(), np.c_[x, y])
    (line,) = ax.lines
    grid, curve = line.get_data()
    assert_allclose(grid[[0, -1]], [x.min(), x.max()])
    assert_allclose(curve, fit(grid))
    assert (line.get_color(), line.get_label()) == ("red", "spline")
    across, up = drawn(ax, PolyCollection)[0].get_paths()[0].vertices.T
    assert np.isclose(up, fit.band(across)).any(axis=0).all()


def test_points_and_band_can_be_left_out(ax):
    fs.smoothing_spline(*sample(50)).plot(ax, points=False, band=False)
    assert (len(ax.lines), len(ax.collections)) == (1, 0)


def test_without_axes_each_picture_gets_a_new_figure():
    from matplotlib import pyplot

    fit = pickle.loads(pickle.dumps(fs.smoothing_spline(*sample(50))))
    figures = {draw().figure for draw in (fit.plot, fit.plot_path, fit.plot_residuals)}
    assert len(figures) == 3
    for figure in figures:
        pyplot.close(figure)


def test_many_points_become_their_histogram(ax):
    x, y = sample(300_000)
    fs.smoothing_spline(x, y, lam=1).plot(ax, band=False)
    assert not drawn(ax, PathCollection)
    (mesh,) = drawn(ax, QuadMesh)
    corners = np.asarray(mesh.get_coordinates())
    counts = np.histogram2d(y, x, [corners[:, 0, 1], corners[0, :, 0]])[0]
    assert counts.sum() == x.size
    assert_array_equal(mesh.get_array().filled(0), counts)


def test_the_density_fills_limits_that_were_set(ax):
    x, y = sample(200_000)
    ax.set_xlim(0.2, 0.3)
    fs.smoothing_spline(x, y, lam=1).plot(ax)
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [0.2, 0.3])
    assert_allclose(drawn(ax, QuadMesh)[0].get_coordinates()[0, [0, -1], 0], [0.2, 0.3], atol=1e-3)


@pytest.mark.parametrize(("zone", "label"), [(None, "when"), ("Asia/Tokyo", "when (UTC)")])
def test_dates_lie_where_matplotlib_puts_them(ax, zone, label):
    when = pd.Series(pd.date_range("2021-03-01", periods=50, freq="7h", tz=zone), name="when")
    fs.smoothing_spline(when, sample(50)[1]).plot(ax)
    across = drawn(ax, PathCollection)[0].get_offsets()[:, 0]
    assert_allclose(across, mpl.dates.date2num(when.tolist()), rtol=1e-14)
    assert ax.get_xlabel() == label
    assert "Mar" in ax.xaxis.get_major_formatter().format_ticks(ax.get_xticks())


@pytest.mark.parametrize(
    ("x", "label", "last"),
    [
        (np.arange(20).astype("m8[h]"), "x (hours)", 19),
        (np.arange(20).astype("M8[ns]"), "x (seconds since 1970-01-01T00:00:00)", 19e-9),
        (2**60 + np.arange(20), f"x − {2**60}", 19),
    ],
)
def test_other_kinds_of_x_get_a_readable_unit(ax, x, label, last):
    fs.smoothing_spline(x, sample(20)[1]).plot(ax)
    assert ax.get_xlabel() == label
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [0, last])


def test_far_points_are_counted_and_do_not_flatten_the_curve(ax):
    x, y = sample(500)
    y[:3] = 1e6
    fs.smoothing_spline(x, y, weights=np.where(y > 10, 1e-12, 1), df=10).plot(ax)
    assert np.abs(ax.get_ylim()).max() < 10
    assert ax.get_title("right") == "3 far points not shown"


def test_a_narrow_peak_of_the_curve_stays_in_view(ax):
    x = np.linspace(0, 1, 2000)
    y = 100 * np.exp(-(((x - 0.5) / 0.003) ** 2)) + 0.1 * sample(2000)[1]
    fs.smoothing_spline(x, y).plot(ax)
    assert ax.get_ylim()[1] > 100


@pytest.mark.parametrize(("shift", "scale"), [(0, "log"), (-1, "symlog"), (1e9, "linear")])
def test_long_tails_of_x_are_compressed(ax, shift, scale):
    x = np.random.default_rng(0).lognormal(0, 3, 20_000) + shift
    fs.smoothing_spline(x, sample(x.size)[1], df=5).plot(ax)
    assert ax.get_xscale() == scale
    assert drawn(ax, QuadMesh)[0].get_array().sum() == x.size


def test_rows_that_do_not_count_are_not_drawn(ax):
    x, y = sample(30)
    x[0], y[1], x[2] = np.nan, np.nan, 50
    fs.smoothing_spline(x, y, weights=x < 2, nan_policy="omit").plot(ax)
    assert_array_equal(drawn(ax, PathCollection)[0].get_offsets(), np.c_[x, y][3:])


def test_a_fit_without_a_band_says_so(ax):
    fs.smoothing_spline(*sample(10), lam=0).plot(ax)
    assert not drawn(ax, PolyCollection)
    assert ax.get_title("right") == "no band for this fit"


@pytest.mark.parametrize(("m", "lines", "bands"), [(3, 3, 3), (20, 20, 0), (300, 100, 0)])
def test_many_curves(ax, m, lines, bands):
    fit = fs.smoothing_spline(*sample(40, m), df=6)
    fit.plot(ax)
    assert (len(ax.lines), len(drawn(ax, PolyCollection))) == (lines, bands)
    grid, last = ax.lines[-1].get_data()
    assert_allclose(last, fit(grid)[:, -1])


@pytest.mark.parametrize("n", [1, 2, 3, 20_000])
@pytest.mark.parametrize("levels", [1, 2])
def test_degenerate_data_can_be_drawn(ax, n, levels):
    fit = fs.smoothing_spline(np.arange(n) % levels + 5, np.full(n, 7.0))
    fit.plot(ax).figure.draw_without_rendering()
    assert_allclose(ax.lines[0].get_ydata(), 7)
    assert ax.get_xlim()[0] < 5 < ax.get_xlim()[1]


def test_the_path_rings_the_chosen_fit(ax):
    fit = fs.smoothing_spline(*sample(200), criterion="loocv")
    assert fit.plot_path(ax) is ax
    path, ring = ax.lines
    assert_array_equal(path.get_xdata(), fit.path["df"])
    assert_allclose(ring.get_xydata(), [[fit.df, fit.loocv]])
    assert f"lam = {fit.lam:.4g}" in ring.get_label()


def test_the_paths_of_many_curves(ax):
    fit = fs.smoothing_spline(*sample(100, 3), criterion="loocv")
    assert_allclose(fit.plot_path(ax).lines[-1].get_xydata(), np.c_[fit.df, fit.loocv])


def test_a_given_amount_has_no_path(ax):
    with pytest.raises(ValueError, match="no path"):
        fs.smoothing_spline(*sample(20), lam=1).plot_path(ax)


def test_residuals_are_scaled_by_their_weights(ax):
    x, y = sample(100)
    fit = fs.smoothing_spline(x, y, weights=1 + x)
    assert fit.plot_residuals(ax) is ax
    expected = np.c_[x, fit.residuals * np.sqrt(1 + x)]
    assert_allclose(drawn(ax, PathCollection)[0].get_offsets(), expected)


def test_errors_name_the_way_out(monkeypatch):
    fit = fs.smoothing_spline(*sample(20))
    with pytest.raises(TypeError, match="ax must be one matplotlib Axes"):
        fit.plot(Figure())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"fastsmooth\[plot\]"):
        fit.plot()


@pytest.mark.parametrize("make", [fs.bspline_basis, fs.natural_basis, fs.truncated_power_basis])
def test_a_basis_shows_its_functions_and_knots(ax, make):
    basis = make([0, 1], knots=[0.3, 0.3001, 0.8])
    assert basis.plot(ax) is ax
    grid = ax.lines[0].get_xdata()
    assert np.count_nonzero((grid > 0.3) & (grid < 0.3001)) > 10
    functions = np.column_stack([line.get_ydata() for line in ax.lines])
    assert_allclose(functions, basis(grid) @ np.eye(basis.df))
    assert_array_equal([line[0, 0] for line in ax.collections[0].get_segments()], basis.knots)


@pytest.mark.parametrize("levels", [None, 6])
@pytest.mark.parametrize("smoother", [fs.smoothing_spline, fs.regression_spline])
def test_the_band_of_many_rows_is_nearly_the_exact_one(ax, smoother, levels):
    x, y = sample(300_000)
    x = np.floor(x * levels) if levels else x
    fit = smoother(x, y * (1 + x), weights=1 + np.arange(x.size) % 3)
    fit.plot(ax, points=False)
    across, up = drawn(ax, PolyCollection)[0].get_paths()[0].vertices.T
    lower, upper = fit.band(across)
    assert (np.minimum(abs(up - lower), abs(up - upper)) < 0.05 * (upper - lower)).all()


def test_a_spike_narrower_than_the_grid_is_drawn(ax):
    x = np.arange(200_000)
    y = 5 * np.exp(-(((x - 80_123) / 5) ** 2)) + np.random.default_rng(0).normal(0, 0.02, x.size)
    fit = fs.smoothing_spline(x, y)
    assert fit.plot(ax).lines[0].get_ydata().max() == pytest.approx(fit.fitted.max())


def test_quantiles_share_their_points_and_keep_clear_of_the_legend(ax):
    x = np.linspace(0, 1, 200)
    y = 10 * x + np.random.default_rng(0).normal(size=200)
    fs.smoothing_spline(x, y, quantile=[0.1, 0.9], df=3).plot(ax, band=False)
    (dots,) = ax.collections
    assert len(dots.get_offsets()) == 200
    ax.figure.canvas.draw()
    legend = ax.get_legend().get_window_extent()
    for line in ax.lines:
        assert legend.count_contains(ax.transData.transform(line.get_xydata())) == 0


def test_a_frames_columns_name_its_curves(ax):
    x, y = sample(50, 2)
    fs.smoothing_spline(x, pd.DataFrame(y, columns=["north", "south"])).plot(ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["north", "south"]
