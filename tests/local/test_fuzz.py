"""Small nasty cases against exact arithmetic."""

import numpy as np
import pytest

import fastsmooth as fs
from tests.fuzz import cases
from tests.reference import local as reference


def nasty_x(rng, n):
    kind = rng.integers(8)
    if kind == 0:
        return rng.integers(0, rng.integers(1, 9), n) * 1.0
    if kind == 1:
        return rng.choice(rng.random(3), n) + rng.normal(0, 10.0 ** rng.integers(-13, -2), n)
    if kind == 2:
        return rng.standard_cauchy(n)
    if kind == 3:
        return np.where(rng.random(n) < 0.7, 0.5, rng.random(n))
    if kind == 4:
        return np.arange(n)[::-1] * 0.1
    if kind == 5:
        return 1e9 + rng.random(n)
    return rng.random(n) * 10.0 ** rng.choice([-9, 0, 9])


def nasty_case(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 3, 4, 6, 9, 14, 25]))
    x, y = nasty_x(rng, n), rng.normal(size=n)
    y = [y, y, y + 1e9, y * 1e-9, np.full(n, 3.7), np.where(y > 1, 1e13, y)][rng.integers(6)]
    w = [None, None, rng.random(n) + 0.1, 10.0 ** rng.uniform(-6, 6, n)][rng.integers(4)]
    new = x.min() + (np.ptp(x) or 1) * rng.uniform(-0.2, 1.2, 3)
    return rng, x, y, w, new


def agree(found, matrix, y, inside=True):
    """To 1e-8 of the y inside each window, times any magnifying that the fit itself does."""
    centre = np.median(y)
    size = np.abs(matrix).sum(axis=1) * np.abs(inside * (y - centre)).max(axis=-1)
    limit = 1e-8 * (size + np.ptp(np.quantile(y, [0.25, 0.75]))) + 1e-15 * abs(centre)
    assert (np.abs(found - centre - matrix @ (y - centre)) <= limit).all()


def check(fit, x, y, w, new, **window):
    at = np.append(x, new)
    matrix = reference.smoother_matrix(x, at, w=w, exact=True, **window)
    sure = np.ones(at.size, bool)
    if window["kernel"] == "gaussian":  # among near ties, even weights below rounding can matter
        cut = reference.smoother_matrix(x, at, w=w, exact=True, cut=True, **window)
        sure = np.abs(cut - matrix).sum(axis=1) < 1e-10
    window["degree"] = min(window["degree"], np.unique(x).size - 1)
    inside = np.zeros(matrix.shape, bool)
    for row, target in zip(inside, at.clip(x.min(), x.max()), strict=True):
        for centre, _ in reference.shares(x, target, w, **window):
            row |= reference.window(x, centre, **window) > 0
    for found in np.append(fit.fitted, fit(new)), fit(at):  # summed directly, and by the sweep
        agree(found[sure], matrix[sure], y, inside[sure])
    assert np.abs(fit.leverage - matrix.diagonal()).max(where=sure[: x.size], initial=0) < 1e-8
    assert np.isfinite([fit.df, fit.sigma]).all()
    assert not np.isnan([fit.loocv, fit.gcv]).any()


@pytest.mark.parametrize("seed", cases(120))
def test_local_polynomial(seed):
    rng, x, y, w, new = nasty_case(seed)
    options = {
        "degree": int(rng.choice([0, 1, 1, 2, 3, 5])),
        "kernel": rng.choice(reference.KERNELS),
    }
    h = (np.ptp(x) or 1) * rng.choice([1e-6, 0.03, 0.1, 0.25, 0.5, 1, 1e3])
    bandwidth = h if seed % 8 else rng.choice(["loocv", "gcv", "plugin"])
    fit = fs.local_polynomial(x, y, weights=w, bandwidth=bandwidth, **options)
    check(fit, x, y, w, new, bandwidth=fit.bandwidth, **options)


@pytest.mark.parametrize("seed", [*cases(80), 266, 355])  # pairs of x that are 1e-12 apart
def test_loess(seed):
    rng, x, y, w, new = nasty_case(seed)
    degree, span = int(rng.integers(4)), rng.choice([0.01, 0.2, 0.5, 0.75, 1, 2])
    fit = fs.loess(x, y, weights=w, degree=degree, span=span if seed % 8 else "loocv")
    check(fit, x, y, w, new, degree=degree, **reference.span_window(x.size, fit.span, "loess"))


@pytest.mark.parametrize("seed", [*cases(80), 9493])  # a slope that rests on a weight of 1e-32
def test_lowess(seed, monkeypatch):
    rng, x, y, w, new = nasty_case(seed)
    span, delta = rng.choice([0.01, 0.2, 0.5, 2 / 3, 2]), rng.choice([0, 0, 0.2]) * np.ptp(x)
    at, window = np.append(x, new), reference.span_window(x.size, span, "lowess")
    check(fs.lowess(x, y, weights=w, span=span, robust_iters=0), x, y, w, new, degree=1, **window)
    # Beside a y of 1e13, rounding is as large as the other rows' residuals and sets their weights.
    y = np.where(y == 1e13, 100, y)
    fit, centre = fs.lowess(x, y, weights=w, span=span, delta=delta), np.median(y)
    expected = reference.robust_fit(x, y, at, 3, w=w, delta=delta, exact=True, **window)
    limit = 1e-8 * np.maximum(np.ptp(y), np.abs(expected - centre)) + 1e-15 * abs(centre)
    assert (np.abs(np.append(fit.fitted, fit(new)) - expected) <= limit).all()
    agree(fit(at), fit.equivalent_weights(at).toarray(), y)
    assert np.isfinite([fit.df, fit.sigma]).all()
    monkeypatch.setattr("fastsmooth._local.solve.short._SHORT", 0)  # as if the curve were long
    swept = fs.lowess(x, y, weights=w, span=span, delta=delta)
    assert (np.abs(np.append(swept.fitted, swept(new)) - expected) <= limit).all()
