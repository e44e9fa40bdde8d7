"""`smoothing_spline(rss=...)`, in memory and on Dask."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs
import fastsmooth.dask as fsd
from tests.functions import noisy
from tests.reference.smoothing import dense


@pytest.mark.parametrize("digits", [2, 12])
@pytest.mark.parametrize("share", [0.3, 0.5, 0.999])
def test_the_limit_is_met_from_below_by_an_ordinary_spline(digits, share):
    x, y = noisy(40)
    x, w = x.round(digits), 0.5 + x
    limit = share * w @ fs.smoothing_spline(x, y, weights=w, lam=np.inf).residuals ** 2
    fit = fs.smoothing_spline(x, y, weights=w, rss=limit)
    assert limit * (1 - 1e-9) < w @ fit.residuals**2 <= limit
    design, inverse = dense(x, w, fit.lam)
    assert_allclose(fit.fitted, design(x) @ inverse @ design(x).T @ (w * y), atol=1e-6)
    assert fit.criterion is None


def test_the_ends_of_the_range():
    x, y = noisy(30)
    assert fs.smoothing_spline(x, y, rss=0).lam == 0
    assert fs.smoothing_spline(x, y, rss=1e3).lam == np.inf
    assert fs.smoothing_spline(x, y, rss=np.inf).lam == np.inf
    assert fs.smoothing_spline(x, 3 * x + 1, rss=0).lam == np.inf
    assert_allclose(np.sum(fs.smoothing_spline(x, y, rss=1e-12).residuals ** 2), 1e-12, 1e-6)
    assert fs.smoothing_spline([1], [2], rss=0)(5) == 2
    assert fs.smoothing_spline([0, 1], [0, 2], rss=1)(2) == pytest.approx(4)


def test_ties_set_a_least_limit():
    x, y = [0, 1, 1, 2, 3], [0, 1, 3, 0, 1]
    assert_allclose(fs.smoothing_spline(x, y, rss=2).fitted, [0, 2, 2, 0, 1], atol=1e-9)
    with pytest.raises(ValueError, match="rss must be at least 2,"):
        fs.smoothing_spline(x, y, rss=1.9)


def test_many_curves_and_candidates():
    x, y = noisy(200)
    Y = np.c_[y, 1.2 * y[::-1], 0.01 * y, np.where(x < 0.1, np.nan, y)]
    for rss in 17.0, np.array([[16, 100, 1e-3, 15]]):
        fit = fs.smoothing_spline(x, Y, rss=rss, nan_policy="omit")
        for j, own in enumerate(np.broadcast_to(rss, (1, 4))[0]):
            alone = fs.smoothing_spline(x, Y[:, j], rss=own, nan_policy="omit")
            assert fit.lam[j] == pytest.approx(alone.lam, 1e-6)
    best = fs.smoothing_spline(x, Y[:, :3], rss=[1, 18, 60], criterion="gcv")
    assert np.sum(best.residuals[:, 0] ** 2) == pytest.approx(18)


def test_dask_agrees():
    x, y = noisy(400)
    order = x.argsort()
    x, Y, rss = x[order].round(3), np.c_[y, 2 * y][order], [[34, 150]]
    fit = fsd.smoothing_spline(da.from_array(x, 150), da.from_array(Y, (150, 2)), rss=rss)
    assert_allclose(fit.lam, fs.smoothing_spline(x, Y, rss=rss).lam, 1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rss": -1}, "rss must be 0 or more"), ({"rss": 1, "df": 3}, "df and rss both")],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        fs.smoothing_spline(*noisy(), **options)
