"""With the same knots, every family and kind of term against mgcv's REML fit: see tests/r/gam.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastsmooth as fs

R = json.loads((Path(__file__).parents[1] / "r" / "gam.json").read_text())
DATA = {name: np.array(column) for name, column in R["data"].items()}
CURVES = "s(a, k=8) + s(b, k=8) + s(c, k=8) + g"

CASES = {
    "gaussian": ("y", CURVES, {}),
    "weights": ("y", CURVES, {"weights": "w"}),
    "select": ("y", CURVES, {"select": True}),
    "logit": ("event", CURVES, {"family": "binomial"}),
    "probit": ("event", CURVES, {"family": "binomial", "link": "probit"}),
    "cloglog": ("event", CURVES, {"family": "binomial", "link": "cloglog"}),
    "shares": ("share", CURVES, {"family": "binomial", "weights": "trials"}),
    "poisson": ("count", CURVES, {"family": "poisson"}),
    "offset": ("count", CURVES, {"family": "poisson", "offset": "z"}),
    "negative_binomial": ("clumped", CURVES, {"family": "negative_binomial"}),
    "gamma": ("amount", CURVES, {"family": "gamma"}),
    "tweedie": ("claim", CURVES, {"family": "tweedie"}),
    "periodic": ("y", "s(a, k=8, period=1) + s(b, k=8)", {}),
    "by_factor": ("y", "s(a, k=8, by=g)", {}),
    "by_number": ("y", "s(a, k=8) + s(b, k=8, by=z)", {}),
    "te": ("y", "te(a, c, k=5)", {}),
    "ti": ("y", "s(a, k=5) + s(c, k=5) + ti(a, c, k=5)", {}),
    "products": ("y", "s(a, k=8) + g*z + b:c", {}),
    "random": ("y", "s(a, k=8) + re(h) + re(h, by=z)", {}),
    "random_many": ("y", "s(a, k=8) + re(many)", {}),
    "random_counts": ("clumped", "s(a, k=8) + re(many)", {"family": "poisson"}),
}


def fitted(name):
    y, terms, options = CASES[name]
    return fs.gam(DATA, y, terms=terms, correlation=0, **options)


@pytest.mark.parametrize("name", CASES)
def test_the_fit_is_mgcvs(name):
    fit, r = fitted(name), R[name]
    # Where a λ is infinite, the two searches stop at different large values.
    assert_allclose(fit(DATA, "link")[:25], r["eta"], atol=1e-3)
    assert fit.df == pytest.approx(r["df"][0], abs=0.01)
    # mgcv centres a level's curve over all rows, and we over its own: that shifts the score's
    # constant.
    assert fit.reml == pytest.approx(r["reml"][0], abs=0.01 if name == "by_factor" else 1e-3)
    assert_allclose([fit.sigma**2, fit.deviance], r["scale"] + r["deviance"], rtol=1e-4)
    assert fit.deviance_explained == pytest.approx(r["explained"][0], abs=1e-4)
    assert (fit.theta or fit.power or 0) == pytest.approx(r["parameter"][0], rel=1e-4)
    basis = fit.basis(DATA)[:25]
    assert_allclose(np.sqrt(np.sum(basis @ fit.cov * basis, axis=1)), r["se"], rtol=2e-3)
    # mgcv's df for the AIC have a second-order term for the choice of λ, which ours lack.
    assert -0.01 < r["aic"][0] - fit.aic + 0.01 < (6 if name == "random_many" else 1.3)


@pytest.mark.parametrize("name", [name for name in CASES if name != "by_factor"])
def test_the_terms_df_and_p_values_are_mgcvs(name):
    fit, r = fitted(name), R[name]
    smooths = [fit[term] for term in fit.terms if "(" in term]
    plain = [fit[term] for term in fit.terms if "(" not in term]
    assert_allclose([term.df for term in smooths], r["term_df"], atol=0.01)
    # mgcv finds tail probabilities to 2e-5. Beside another random effect it has another statistic,
    # and for many levels we approximate the null distribution.
    rtol = {"random": 0.25, "random_many": 0.02}.get(name, 5e-3)
    assert_allclose([term.p_value for term in smooths], r["p_values"], rtol=rtol, atol=2e-5)
    assert_allclose([term.p_value for term in plain], r["plain_p_values"], rtol=5e-3)
