import numpy as np
import pytest

import fastsmooth as fs

GRID = np.linspace(0.01, 0.99, 100)
FITS = {
    "local_polynomial": fs.local_polynomial,
    "nadaraya_watson": fs.nadaraya_watson,
    "loess": lambda x, y: fs.loess(x, y, span="loocv"),
}


def noise(x):
    return np.where(x < 0.5, 0.15, 0.6)


@pytest.mark.parametrize("name", FITS)
def test_coverage_and_width_under_unequal_noise(name):
    truth, hits, whole, widths, errors = np.sin(8 * GRID), [], [], [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.random(400)
        fit = FITS[name](x, rng.normal(np.sin(8 * x), noise(x)))
        lower, upper = fit.band(GRID)
        hits.append((lower < truth) & (truth < upper))
        widths.append(upper - lower)
        errors.append(fit(GRID) - truth)
        lower, upper = fit.band(GRID, kind="simultaneous")
        whole.append(((lower < truth) & (truth < upper)).all())
    for half in np.hsplit(np.array(hits), 2):
        assert 0.92 <= half.mean() <= 0.98
    assert np.mean(whole) >= 0.9
    # Against the width that knowing the fit's true error at each point would give.
    assert (
        np.median(widths, axis=0).mean()
        < 1.5 * 3.92 * np.sqrt(np.mean(np.square(errors), 0)).mean()
    )
