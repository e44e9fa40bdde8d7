import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests.mars.cases import ames

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"idle": rng.random(500), "dose": rng.integers(21, size=500)})
    X["site"] = rng.choice(["north", "south"], 500)
    X["day"] = np.datetime64("2024-01-01") + rng.integers(90, size=500)
    y = 3 * np.maximum(X.dose - 8, 0) + 5 * (X.site == "south") + X.day.dt.day_of_year / 50
    return fs.mars(X, y.rename("yield"), min_span=1)


def test_a_panel_for_each_variable_in_the_model(fit):
    dose, site, day = fit.plot()
    assert [ax.get_xlabel() for ax in (dose, site, day)] == ["dose", "site", "day"]
    x, effect = dose.lines[0].get_data()
    assert_allclose(effect - effect[0], 3 * np.maximum(x - 8, 0), atol=1e-6)
    assert [label.get_text() for label in site.get_xticklabels()] == ["north", "south"]
    assert_allclose(np.diff(site.lines[0].get_ydata()), 5)
    assert day.lines[0].get_xdata()[0] == np.datetime64("2024-01-01")
    assert dose.get_ylabel() == "yield"
    assert dose.get_ylim() == day.get_ylim()


@pytest.mark.parametrize("sharey", [False, True])
def test_given_panels_are_filled_as_far_as_they_go(fit, sharey):
    _, axes = plt.subplots(1, 2, sharey=sharey)
    assert fit.plot(axes) is axes
    assert [ax.get_xlabel() for ax in axes] == ["dose", "site"]


def test_one_axes_holds_every_effect(fit):
    _, ax = plt.subplots()
    assert fit.plot(ax) is ax
    assert [line.get_label() for line in ax.lines] == ["dose", "site", "day"]
    with pytest.raises(TypeError, match="matplotlib Axes"):
        fit.plot(ax.figure)


def test_importance_bars(fit):
    ax = fit.plot_importance()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["dose", "site", "day"]
    assert_allclose([bar.get_width() for bar in ax.patches], fit.importance[1:])


def test_far_outliers_do_not_flatten_a_curve():
    x = np.r_[np.linspace(0, 1, 300), 1e4]
    assert fs.mars(x, np.minimum(x, 0.5)).plot().get_xlim()[1] < 2


def test_several_responses_and_an_empty_model():
    x = np.arange(50.0)
    legend = fs.mars(x, pd.DataFrame({"up": x, "down": -x})).plot().get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["up", "down"]
    constant = fs.mars(x, 0 * x + 2)
    assert_allclose(constant.plot().lines[0].get_ydata(), 2)
    assert not constant.plot_importance().patches


def test_what_is_left_out_is_said_and_what_is_drawn_is_labelled():
    fit = fs.mars(*ames())
    used = np.count_nonzero(fit.importance)
    panels = fit.plot()
    assert f"the 16 most important of {used} variables" in panels[0].get_title("right")
    assert f"10 most important of {used}" in fit.plot(plt.subplots()[1]).get_title("right")
    assert f"30 most important of {used}" in fit.plot_importance().get_title("right")
    (places,) = (ax for ax in panels if ax.get_xlabel() == "Neighborhood")
    labels = [label.get_text() for label in places.get_xticklabels()]
    assert len(set(labels)) == len(labels) == len(places.lines[0].get_xdata())
    own = {f.knot for term in fit.terms for f in term if f.name == "Neighborhood"}
    assert labels[-1] == f"{28 - len(own)} others"


def test_of_many_levels_the_largest_effects_are_drawn():
    codes = np.arange(3000) % 30
    ax = fs.mars({"kind": [f"k{code:02}" for code in codes]}, np.maximum(codes - 9, 0)).plot()
    assert ax.get_title("right") == "the 11 largest of 20 effects"
    labels = [label.get_text() for label in ax.get_xticklabels()]
    assert labels == [*(f"k{code}" for code in range(19, 30)), "10 others"]
    assert_allclose(ax.lines[0].get_ydata(), [*range(10, 21), 0], atol=1e-9)
