import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastsmooth as fs


def frame(n, p):
    X = np.random.default_rng(0).normal(size=(n, p))
    return pd.DataFrame(X + X[:, :1], columns=[f"c{j}" for j in range(p)])


def test_scree_plot():
    result, ax = fs.pca(frame(50, 4)), Figure().subplots()
    assert result.plot(ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], result.explained_variance_ratio)
    assert_allclose(ax.lines[0].get_ydata()[-1], 1)


def test_biplot_shows_standardised_scores_and_correlations():
    X, ax = frame(50, 4), Figure().subplots()
    result = fs.pca(X, scale=True)
    assert result.biplot(X, ax, pair=(0, 2)) is ax
    scores = result.transform(X)[:, [0, 2]]
    assert_allclose(ax.collections[0].get_offsets(), scores / scores.std(axis=0, ddof=1))
    arrows, names = ax.texts[::2], [text.get_text() for text in ax.texts[1::2]]
    tips = np.array([arrow.xy for arrow in arrows])
    correlations = np.corrcoef(X[names].T, scores.T)[:4, 4:]
    assert_allclose(tips / tips[0, 0], correlations / correlations[0, 0])
    assert ax.get_ylabel().startswith("PC3")


def test_biplot_of_a_large_table_stays_legible():
    X, ax = frame(20_000, 30), Figure().subplots()
    fs.pca(X, 2).biplot(X, ax).figure.draw_without_rendering()
    assert type(ax.collections[0]).__name__ == "QuadMesh"
    assert "15 longest of 30" in ax.get_title("right")


@pytest.mark.parametrize("pair", [(0, 0), (0, 2), (0,)])
def test_biplot_needs_two_components(pair):
    with pytest.raises(ValueError, match="pair must be"):
        fs.pca(frame(50, 4), 2).biplot(pair=pair)
