"""Many curves in one call equal separate calls, in every smoother."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.functions import AMOUNT, SMOOTHERS, assert_close, call, each, fixed

POINTS = np.array([[0.9, 0.1], [0.5, 1.1]])
MEMBERS = ["fitted", "residuals", "leverage", "df", "sigma", "loocv", "gcv"]


def curves(m=4, n=90):
    rng = np.random.default_rng(0)
    x = rng.random(n).round(2)
    return x, np.sin(x[:, None] * np.linspace(2, 14, m)) + rng.normal(0, 0.2, (n, m))


def automatic(name):
    return {"span": "gcv"} if AMOUNT[name][0] == "span" else {}


def assert_same(together, apart):
    for member in MEMBERS:
        expected = np.stack([getattr(fit, member) for fit in apart], axis=-1)
        assert_allclose(getattr(together, member), expected, 1e-7, 1e-8, err_msg=member)
    assert_close(together(POINTS), np.stack([fit(POINTS) for fit in apart], axis=-1), 1e-7)


@each(SMOOTHERS)
class TestManyCurves:
    @pytest.mark.parametrize("m", [1, 3, 11])
    @pytest.mark.parametrize("options", [fixed, automatic])
    def test_equal_separate_calls(self, name, options, m):
        x, Y = curves(m)
        together = call(name, x, pd.DataFrame(Y), **options(name))
        assert_same(together, [call(name, x, y, **options(name)) for y in Y.T])

    def test_own_weights_and_missing_values(self, name):
        x, Y = curves()
        W = np.random.default_rng(1).uniform(0.5, 2, Y.shape)
        W[:5, 0], W[:, 3], Y[10:20, 1] = 0, W[:, 2], np.nan
        options = {"nan_policy": "omit", **automatic(name)}
        apart = [call(name, x, y, weights=w, **options) for y, w in zip(Y.T, W.T, strict=True)]
        assert_same(call(name, x, Y, weights=W, **options), apart)

    def test_one_amount_for_each_curve(self, name):
        x, Y = curves(2)
        keyword, values = AMOUNT[name]
        apart = [call(name, x, Y[:, k], **fixed(name, k)) for k in range(2)]
        assert_same(call(name, x, Y, **{keyword: [values]}), apart)

    def test_one_shared_amount(self, name):
        x, Y = curves()
        keyword, values = AMOUNT[name]
        fit = call(name, x, Y, shared=True, **{keyword: values})
        each_alone = [call(name, x, y, **{keyword: values}).path["score"] for y in Y.T]
        assert_allclose(fit.path["score"][:, 0], np.mean(each_alone, axis=0))
        best = values.index(fit.path["value"][fit.path["score"][:, 0].argmin(), 0])
        assert_close(fit.fitted, call(name, x, Y, **fixed(name, best)).fitted)

    def test_bands(self, name):
        x, Y = curves(3)
        options = {"robust_iters": 0} if name == "lowess" else {}
        together, apart = call(name, x, Y, **options), [call(name, x, y, **options) for y in Y.T]
        assert_close(together.se(POINTS), np.stack([f.se(POINTS) for f in apart], -1), 1e-7)
        assert_close(together.band(POINTS), np.stack([f.band(POINTS) for f in apart], -1), 1e-7)

    def test_a_curve_with_no_rows_gives_nan(self, name):
        x, Y = curves()
        Y[:, 2], Y[::3, 1] = np.nan, np.nan
        options = {"nan_policy": "omit"} | ({"robust_iters": 0} if name == "lowess" else {})
        fit, others = call(name, x, Y, **options), call(name, x, Y[:, [0, 1, 3]], **options)
        for read in lambda f: f.fitted, lambda f: f.df, lambda f: f(POINTS), lambda f: f.se(POINTS):
            assert np.isnan(read(fit)[..., 2]).all()
            assert_close(read(fit)[..., [0, 1, 3]], read(others))
        assert "nan" not in repr(fit)
        nothing = call(name, x, Y * np.nan, **options)
        assert np.isnan([*nothing.fitted[0], *nothing(0.5), *nothing.se(0.5), *nothing.df]).all()

    def test_items_are_the_curves(self, name):
        x, Y = curves()
        Y[::3, 1] = Y[::4, 2] = np.nan
        options = {"nan_policy": "omit", **automatic(name)}
        fit = call(name, x, pd.DataFrame(Y, columns=[*"abcd"]), **options)
        assert_same(fit, [fit[0], fit[1], fit["c"], fit[-1]])
        with pytest.raises(IndexError):
            fit[4]
