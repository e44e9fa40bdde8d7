import numpy as np
from numpy.testing import assert_allclose

import fastsmooth as fs
from tests.fuzz import cases
from tests.reference.smoothing import exact


def nasty(rng):
    n = rng.integers(3, 16)
    x = [
        rng.random(n),
        rng.integers(0, 5, n),
        rng.standard_cauchy(n) ** 3,
        rng.integers(0, 3, n) + 10.0 ** rng.integers(-15, -3) * rng.random(n),
        rng.uniform(0.05, 0.9) ** np.arange(n),
    ][rng.integers(5)]
    x = x * 10.0 ** rng.integers(-9, 10) + rng.choice([0, 0, 1e9])
    y = [rng.normal(size=n), rng.integers(0, 2, n), rng.standard_cauchy(n) ** 3][rng.integers(3)]
    y = y * 10.0 ** rng.integers(-9, 10) + rng.choice([0, 0, 1e9])
    return x, y, 10 ** (rng.choice([0, 1, 6]) * rng.uniform(-1, 1, n))


def test_nasty_cases_match_high_precision():
    checked = 0
    for seed in cases(150):
        rng = np.random.default_rng(seed)
        x, y, w = nasty(rng)
        distinct = np.unique(x).size
        options = [
            {"criterion": rng.choice(["loocv", "gcv", "reml"])},
            {"lam": np.ptp(x) ** 3 * 10 ** rng.uniform(-30, 12)},
            {"df": rng.uniform(min(2, distinct), distinct)},
        ][rng.integers(3)]
        fit = fs.smoothing_spline(x, y, weights=w, **options)
        points = np.linspace(2 * x.min() - x.max(), x.max(), 9)
        assert np.isfinite([fit(points), fit(points, 1), fit(points, 2)]).all(), seed
        if distinct > 2:
            lam = np.clip(fit.lam, 1e-100 * np.ptp(x) ** 3, 1e60 * np.ptp(x) ** 3)
            true = exact(x, y, w, lam)
            tolerance = 1e-9 * np.ptp(y) + 8 * np.spacing(np.abs(y).max())
            assert_allclose(fit.fitted, true.fitted, rtol=0, atol=tolerance, err_msg=str(seed))
            assert_allclose(fit.leverage, true.leverage, rtol=0, atol=1e-9, err_msg=str(seed))
            assert_allclose(fit.df, options.get("df", true.df), rtol=1e-9, err_msg=str(seed))
            checked += 1
    assert checked > len(cases(150)) / 2
