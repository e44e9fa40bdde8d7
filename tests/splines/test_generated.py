"""Small nasty cases, drawn from a seed: each is answered rightly or refused clearly."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import fastsmooth as fs
from tests import fuzz
from tests.reference import bsplines as reference

DESIGNS = {
    "uniform": lambda rng, n: rng.random(n),
    "even": lambda rng, n: np.arange(n) / n,
    "levels": lambda rng, n: rng.integers(0, rng.integers(2, 9), n) / 8,
    "mostly equal": lambda rng, n: np.where(rng.random(n) < 0.7, 0.5, rng.random(n)),
    "clumps": lambda rng, n: (
        rng.integers(0, 6, n) / 5 + rng.random(n) * 10.0 ** -rng.integers(2, 10)
    ),
    "near ties": lambda rng, n: rng.integers(0, 12, n) / 11 + rng.integers(0, 3, n) * 1e-13,
    "heavy tails": lambda rng, n: rng.standard_cauchy(n) / 10,
    "gap": lambda rng, n: rng.random(n) / 5 + 0.8 * (rng.random(n) < 0.5),
}
SHAPES = {"nonnegative": (0, 1), "increasing": (1, 1), "convex": (2, 1), "concave": (2, -1)}


def draw(seed):
    rng = np.random.default_rng(seed)
    n, design = int(rng.integers(4, 40)), str(rng.choice(list(DESIGNS)))
    scale = 10.0 ** rng.choice([0, 0, -9, 9])
    x = DESIGNS[design](rng, n)
    y = np.sin(5 * x) + rng.normal(0, 0.3, n)
    offset = rng.choice([0, 0, 1e9])
    x = x * scale
    w = [None, None, rng.uniform(0.5, 2, n), 10 ** rng.uniform(-6, 6, n)][rng.integers(4)]
    degree = int(rng.choice([0, 1, 2, 3, 3, 3, 4, 5]))
    options = {"degree": degree, "placement": str(rng.choice(["quantile", "uniform"]))}
    if rng.random() < 0.25:
        options["knots"] = rng.choice(x, rng.integers(1, 9))
    else:
        options["n_knots"] = int(rng.integers(0, 14))
    penalized = rng.random() < 0.7
    ends = "linear" if penalized else "polynomial"
    if rng.random() < 0.15:
        ends, options["period"] = "periodic", scale * rng.choice([1.25, 0.77])
    elif not penalized and degree == 3 and rng.random() < 0.5:
        ends, options["natural"] = "natural", True
    if penalized:
        order = options["penalty_order"] = int(rng.integers(0, min(degree, 3) + 1))
        lam = 10 ** rng.uniform(-12, 8) * scale ** (2 * order - 1)
        options["lam"] = rng.choice([lam] * 6 + [0, 1e-300, 1e300, np.inf])
    y += offset * (options.get("penalty_order") != 0)  # which would penalise the offset
    function = fs.penalized_spline if penalized else fs.regression_spline
    return SimpleNamespace(
        rng=rng, x=x, y=y, w=w, design=design, ends=ends, function=function, options=options
    )


def answered(make, seeds):
    """Each case with what `make` returns for it. The definitions must bear out each refusal."""
    for seed in seeds:
        case = draw(seed)
        try:
            result = make(case)
        except ValueError as error:
            refusal = str(error)
        else:
            yield seed, case, result
            continue
        reasons = [holds for words, holds in REFUSALS.items() if words in refusal]
        assert reasons, (seed, refusal)
        assert reasons[0](case), (seed, refusal)


def bounds_of(case):
    low = case.x.min()
    return low, low + case.options["period"] if case.ends == "periodic" else case.x.max()


def knots_of(case):
    """The knots that the options stand for, by way of a basis, which refuses none."""
    options = {name: case.options.get(name) for name in ("knots", "placement", "degree", "period")}
    if "n_knots" in case.options:
        extra = 1 if case.ends == "periodic" else options["degree"] + 1
        options["df"] = case.options["n_knots"] + extra
    return fs.bspline_basis(case.x, **options).knots


def most_repeats(case):
    return np.unique(knots_of(case), return_counts=True)[1].max()


def is_undetermined(case):
    """Some coefficient has a standard error of 1e8 times a row's, even at the largest λ."""
    if np.ptp(case.x) == 0:
        return True
    splines = reference.Splines(knots_of(case), bounds_of(case), case.options["degree"], case.ends)
    return reference.looseness(splines, case.x, case.w, case.options.get("penalty_order")) > 1e16


def has_knots_outside(case):
    knots = case.options["knots"]
    return knots.min() < case.x.min() or knots.max() > case.x.max()


def has_few_levels_for_r(case):
    """R merges the x that round alike at a millionth of their interquartile range."""
    tolerance = 1e-6 * np.subtract(*np.quantile(case.x, [0.75, 0.25]))
    levels = np.rint((case.x - case.x.mean()) / tolerance) if tolerance else case.x
    return np.unique(levels).size < 4


REFUSALS = {
    "undetermined": is_undetermined,
    "cannot bridge a jump": is_undetermined,
    "must lie within the bounds": has_knots_outside,
    "spar only from 4": has_few_levels_for_r,
    "needs a degree of 1": lambda case: case.options["degree"] == 0,
    "shape cannot jump": lambda case: most_repeats(case) > case.options["degree"],
    "with period, knots may repeat": lambda case: (
        most_repeats(case) > case.options["degree"] + 1 - case.options["penalty_order"]
    ),
}


def reference_for(case, fit):
    """The exact fit on the same knots at the same λ, with no shape; None where the degree drops."""
    degree = case.options["degree"]
    if np.unique(case.x).size <= max(degree, 1):
        return None
    splines = reference.Splines(fit.knots, bounds_of(case), degree, case.ends)
    penalty = getattr(fit, "lam", None), case.options.get("penalty_order")
    return reference.fit(splines, case.x, case.y, case.w, *penalty)


def fit_of(case):
    return case.function(case.x, case.y, weights=case.w, **case.options)


def test_fits_match_the_reference():
    for seed, case, fit in answered(fit_of, fuzz.cases(200)):
        options = case.options
        assert np.isfinite([*fit.fitted, *fit.leverage, *fit.coef, fit.df, fit.sigma]).all(), seed
        # Interpolating x that nearly tie is ill-posed, and so is wrapping x onto a jump.
        ill_posed = case.design in ("clumps", "near ties") and options.get("lam", 0) < 1e-30
        ill_posed |= case.ends == "periodic" and not options["degree"]
        expected = None if ill_posed else reference_for(case, fit)
        if expected is None:
            continue
        # Rounding grows with how far y moves the coefficients, and with the range of the weights.
        ratio = 1 if case.w is None else case.w.max() / case.w.min()
        tolerance = 1e-9 + 1e-14 * expected.amplification * ratio**0.5
        if options.get("lam", 0) > 1e-30:  # but not far, where a penalty holds them
            tolerance = min(tolerance, 3e-8)
        if case.design == "near ties":  # one ulp in the x of a heavy row moves the light ones
            tolerance += 2e-16 * ratio
        assert_allclose(fit.fitted, expected.fitted, 1e-15, tolerance, err_msg=seed)
        assert_allclose(fit.leverage, expected.leverage, 0, 10 * tolerance, err_msg=seed)
        assert fit.df == pytest.approx(expected.df, abs=10 * tolerance), seed


def automatic_fit_of(case):
    options, rng = case.options, case.rng
    rows = slice(rng.choice([1, 2, 3, *[None] * 7]))
    case.x, case.y, case.w = case.x[rows], case.y[rows], None if case.w is None else case.w[rows]
    for name in "knots", "n_knots", "lam":
        if rng.random() < 0.75:
            options.pop(name, None)
    penalized = case.function is fs.penalized_spline
    options["criterion"] = str(rng.choice(["loocv", "gcv", "reml"][: 2 + penalized]))
    if penalized and rng.random() < 0.4:
        options["shape"] = "nonnegative" if "period" in options else str(rng.choice(list(SHAPES)))
    return fit_of(case)


def differences(grid, curve, order):
    """As `np.diff`, on a grid that rounding has left a little uneven."""
    if order < 2 or not np.ptp(grid):
        return np.diff(curve, order)
    return np.diff(np.diff(curve) / np.diff(grid)) * np.diff(grid).mean()


def test_automatic_and_shaped_fits_are_sound():
    for seed, case, fit in answered(automatic_fit_of, fuzz.cases(200)):
        grid = np.linspace(case.x.min(), case.x.max(), 200)
        curve = fit(grid)
        assert np.isfinite([*curve, *fit.fitted, *fit.coef, fit.sigma]).all(), seed
        assert not np.isnan([fit.loocv, fit.gcv, *fit.path["score"]]).any(), seed
        assert fit.leverage.sum() == pytest.approx(fit.df, abs=1e-4), seed
        if "shape" in case.options:
            order, sign = SHAPES[case.options["shape"]]
            expected = reference_for(case, fit)
            swing = 1 if expected is None else np.ptp(expected.curve(grid))
            rounding = 1e-9 + 1e-13 * swing + 2e-15 * abs(case.y[0])
            assert (sign * differences(grid, curve, order)).min(initial=0) > -rounding, seed
        elif case.x.size - fit.df > 0.5:
            assert not np.isnan(fit.band(grid)).any(), seed


def bases_of(case):
    knots = case.options.get("knots")
    options = {"knots": knots, "placement": case.options["placement"]}
    degree, extra = case.options["degree"], case.options.get("n_knots")
    df = (None, None) if extra is None else (extra + degree + 1, extra + 2)
    return (
        fs.bspline_basis(case.x, df=df[0], degree=degree, **options),
        fs.truncated_power_basis(case.x, df=df[0], degree=degree, **options),
        fs.natural_basis(case.x, df=df[1], **options),
    )


def test_bases_match_their_definitions():
    for seed, case, (bsplines, powers, natural) in answered(bases_of, fuzz.cases(200)):
        x, degree, knots, (low, high) = case.x, bsplines.degree, bsplines.knots, bsplines.bounds
        t = np.r_[[low] * (degree + 1), knots, [high] * (degree + 1)]
        expected = BSpline.design_matrix(x, t, degree).toarray()
        assert_allclose(bsplines(x).toarray(), expected, atol=1e-12, err_msg=seed)
        exponents = degree - (np.arange(knots.size) - np.searchsorted(knots, knots))
        beyond = (x[:, None] >= knots) * (x[:, None] - knots) ** exponents
        assert_allclose(powers(x), np.c_[np.vander(x, degree + 1, True), beyond], 1e-13)
        assert_allclose(natural(x).sum(axis=1), 1, atol=1e-12, err_msg=seed)


def test_spar_scales_with_x_and_the_weights():
    def lams(case):
        w = np.ones(case.x.size) if case.w is None else case.w
        return fs.lam_from_spar(case.x, 0.5, w), fs.lam_from_spar(2 * case.x, 0.5, 4 * w)

    for seed, _, (lam, scaled) in answered(lams, fuzz.cases(200)):
        assert 0 < lam < np.inf, seed
        assert scaled == pytest.approx(32 * lam, rel=1e-9), seed
