import numpy as np
import pytest

import fastsmooth as fs

GRID = np.linspace(0.01, 0.99, 100)
CURVES = {
    "sine": lambda x: np.sin(8 * x),
    "bump": lambda x: x + 2 * np.exp(-(((x - 0.5) / 0.1) ** 2)),
    "gentle": lambda x: np.exp(2 * x) / 3,
}


def noise(x):
    return np.where(x < 0.5, 0.15, 0.6)


def simulate(curve, n, runs):
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        x = rng.random(n)
        yield fs.smoothing_spline(x, curve(x) + rng.normal(0, noise(x))), rng


def covers(band, values):
    return (band[0] <= values) & (values <= band[1])


@pytest.mark.parametrize(("n", "runs"), [(200, 200), (3000, 100)])
@pytest.mark.parametrize("name", CURVES)
def test_coverage_under_unequal_noise(name, n, runs):
    truth = CURVES[name](GRID)
    pointwise, whole, new = [], [], []
    for fit, rng in simulate(CURVES[name], n, runs):
        pointwise.append(covers(fit.band(GRID), truth))
        whole.append(covers(fit.band(GRID, kind="simultaneous"), truth).all())
        new.append(covers(fit.band(GRID, kind="prediction"), rng.normal(truth, noise(GRID))))
    for hits in pointwise, new:
        for half in np.hsplit(np.array(hits), 2):
            assert 0.92 <= half.mean() <= 0.98
    assert np.mean(whole) >= 0.9


def test_a_derivative_is_covered():
    hits = [
        covers(f.band(GRID, deriv=1), 8 * np.cos(8 * GRID))
        for f, _ in simulate(CURVES["sine"], 2000, 100)
    ]
    assert 0.92 <= np.mean(hits) <= 0.98


def test_an_interpolant_has_no_band():
    with pytest.raises(ValueError, match="interpolates"):
        fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=0).band(1)
