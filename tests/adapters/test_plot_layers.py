import numpy as np
import pandas as pd
import pytest
import seaborn.objects as so
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plotnine import aes, geom_smooth, ggplot

import fastsmooth as fs
from fastsmooth.plotnine import smoother
from fastsmooth.seaborn import Smooth
from tests.adapters.data import noisy_sine

X, Y, W = noisy_sine(300)
DATA = pd.DataFrame({"x": X, "y": Y + np.arange(300) % 2, "w": W, "g": ["a", "b"] * 150})
GROUPS = [group for _, group in DATA.groupby("g")]
WITH_TINY_GROUP = DATA.assign(g=["tiny", "tiny", *DATA["g"][2:]])


def axes_of(plot):
    ax = Figure().subplots()
    plot.on(ax).plot()
    return ax


def layer_data(plot):
    plot._build()
    return plot.layers[0].data


class TestSeaborn:
    def test_groups_weights_and_bands(self):
        stat = Smooth(fs.loess, span=0.4, level=0.8, band="simultaneous")
        plot = so.Plot(DATA, x="x", y="y", color="g")
        ax = axes_of(plot.add(so.Line(), stat, weight="w").add(so.Band(), stat, weight="w"))
        for group, line, band in zip(GROUPS, ax.lines, ax.patches, strict=True):
            fit = fs.loess(group["x"], group["y"], weights=group["w"], span=0.4)
            grid, curve = line.get_data()
            assert_allclose(curve, fit(grid))
            lower, upper = fit.band(grid, 0.8, "simultaneous")
            assert_allclose(band.get_xy()[:-1, 1], np.r_[lower, upper[::-1]])

    def test_along_y(self):
        ax = axes_of(so.Plot(x=Y, y=X).add(so.Line(), Smooth(df=6), orient="y"))
        curve, grid = ax.lines[0].get_data()
        assert_allclose(curve, fs.smoothing_spline(X, Y, df=6)(grid))

    def test_missing_values_and_lone_points_are_left_out(self):
        data = DATA.assign(y=DATA["y"].mask(X > 0.9), g=["lone", *["rest"] * 299])
        (line,) = axes_of(so.Plot(data, x="x", y="y", color="g").add(so.Line(), Smooth())).lines
        assert_allclose(line.get_xdata()[[0, -1]], [X[1], X[X <= 0.9][-1]])

    def test_zeros_on_a_log_scale_are_left_out(self):
        plot = so.Plot(x=np.r_[0, X + 1], y=np.r_[9, Y]).scale(x="log")
        grid, curve = axes_of(plot.add(so.Line(), Smooth(df=6))).lines[0].get_data()
        assert_allclose(curve, fs.smoothing_spline(np.log10(X + 1), Y, df=6)(np.log10(grid)))

    def test_a_group_with_no_band_costs_a_warning(self):
        plot = so.Plot(WITH_TINY_GROUP, x="x", y="y", color="g").add(so.Line(), Smooth())
        with pytest.warns(UserWarning, match="without its band"):
            assert len(axes_of(plot).lines) == 3

    @pytest.mark.parametrize("options", [{"band": "wide"}, {"level": 95}, {"gridsize": 1}])
    def test_bad_options(self, options):
        with pytest.raises(ValueError, match=next(iter(options))):
            axes_of(so.Plot(x=X, y=Y).add(so.Line(), Smooth(**options)))


class TestPlotnine:
    def test_groups_weights_and_bands(self):
        layer = geom_smooth(method=smoother(fs.loess), method_args={"span": 0.4}, level=0.8, n=30)
        drawn = layer_data(ggplot(DATA, aes("x", "y", color="g", weight="w")) + layer)
        for group, (_, rows) in zip(GROUPS, drawn.groupby("group"), strict=True):
            fit = fs.loess(group["x"], group["y"], weights=group["w"], span=0.4)
            assert len(rows) == 30
            assert_allclose(rows["y"], fit(rows["x"]))
            assert_allclose(rows[["ymin", "ymax"]].T, fit.band(rows["x"], 0.8))

    def test_the_full_range_of_an_integer_x(self):
        data = pd.DataFrame({"x": range(20), "y": np.arange(20) ** 2})
        layer = geom_smooth(method=smoother(fs.loess), fullrange=True, se=False, n=30)
        drawn = layer_data(ggplot(data, aes("x", "y")) + layer)
        assert_allclose(drawn["y"], np.linspace(0, 19, 30) ** 2, atol=1e-9)

    def test_without_a_band(self):
        plot = ggplot(DATA, aes("x", "y")) + geom_smooth(method=smoother(df=5), se=False)
        assert "ymin" not in layer_data(plot)

    def test_a_group_with_no_band_costs_a_warning(self):
        plot = ggplot(WITH_TINY_GROUP, aes("x", "y", color="g")) + geom_smooth(method=smoother())
        with pytest.warns(UserWarning, match="without its band"):
            assert len(plot.draw().axes[0].lines) == 3

    def test_a_name_is_not_a_method(self):
        with pytest.raises(TypeError, match="method must be a function"):
            smoother("loess")
