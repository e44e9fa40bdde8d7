import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastsmooth._losses.families import FAMILIES, read_family
from fastsmooth._losses.loss import Working
from fastsmooth._losses.reweighting import NotConverged, Proposal, reweight

PAIRS = [(name, link) for name, kind in FAMILIES.items() for link in kind.links]
ETA = np.linspace(-2, 1.5, 6)


def family_and_y(name, link=None, parameters=(-0.7, 0.4)):
    y = {"binomial": [0, 1, 0.25, 1, 0, 0.5], "gamma": [0.1, 1, 2, 7, 0.5, 3]}.get(name)
    y = np.array(y or [0, 1, 2, 7, 0, 3], float)
    family = read_family(name, link).for_data(y.min(), y.max(), y.mean())
    return family.with_parameters(np.array(parameters[: len(family.parameters)])), y


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_the_score_and_the_weight_are_the_deviances_derivatives(name, link):
    family, y = family_and_y(name, link)
    here, above, below = (family.working(y, ETA + step) for step in (0, 1e-5, -1e-5))
    assert_allclose((below.deviance - above.deviance) / 4e-5, here.score, rtol=1e-7, atol=1e-9)
    if (name, link) != ("gaussian", "log"):  # which has the expected weights
        assert_allclose((below.score - above.score) / 2e-5, here.weight, rtol=1e-7)
    mean = family.link.mean(ETA)
    assert_allclose(family.working(mean, ETA).deviance, 0, atol=1e-13)
    assert_allclose(family.link.predictor(mean), ETA)
    assert_allclose((family.link.mean(ETA + 1e-7) - mean) / 1e-7, family.link.slope(ETA), rtol=1e-5)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_absurd_predictors_give_no_nan_and_no_warning(name, link):
    family, y = family_and_y(name, link)
    for eta in -1e4, -720, -50, 50, 720, 1e4:
        working = family.working(y, np.full(6, float(eta)))
        assert np.isfinite(working).all()
        assert (working.weight >= 0).all()


def tweedie_density(y, mean, scale, power):
    rate, shape = mean ** (2 - power) / scale / (2 - power), (2 - power) / (power - 1)
    counts = np.arange(1, 30_000)[:, None]
    amounts = stats.gamma.pdf(y + (y == 0), counts * shape, scale=mean / rate / shape)
    return np.where(y > 0, (stats.poisson.pmf(counts, rate) * amounts).sum(axis=0), np.exp(-rate))


@pytest.mark.parametrize("parameter", [-0.7, -8.0, 8.0])
@pytest.mark.parametrize("name", FAMILIES)
def test_likelihoods_are_scipys(name, parameter):
    family, y = family_and_y(name, parameters=(parameter, 0.4))
    eta = family.link.predictor(np.clip(y * 1.01, 1e-4, 0.9 if name == "binomial" else 9))
    mean, w, scale = family.link.mean(eta), np.full(6, 4.0), family.scale or 0.3
    theta, power = family.estimates.get("theta"), family.estimates.get("power")
    expected = {
        "gaussian": lambda: stats.norm.logpdf(y, mean, np.sqrt(scale / w)),
        "binomial": lambda: stats.binom.logpmf(y * w, w, mean),
        "poisson": lambda: w * stats.poisson.logpmf(y, mean),
        "negative_binomial": lambda: w * stats.nbinom.logpmf(y, theta, theta / (theta + mean)),
        "gamma": lambda: stats.gamma.logpdf(y, w / scale, scale=mean * scale / w),
        "tweedie": lambda: np.log(tweedie_density(y, mean, scale * family.deviance_unit, power)),
    }[name]().sum()
    w = np.ones(6) if name == "tweedie" else w
    found = family.saturated(y, w, scale) - w @ family.working(y, eta).deviance / (2 * scale)
    assert found == pytest.approx(expected, rel=1e-8)


def hyperbola(coef):
    """A loss on which whole Newton steps diverge from beyond 1."""
    root = np.sqrt(1 + coef[0] ** 2)
    return Working(2 * root, -coef / root, root**-3)


def test_the_loop_shortens_steps_that_overshoot():
    def propose(coef, at):
        step = at.score / at.weight
        return Proposal(coef + step, lambda _: 0.0, at.deviance, abs(step[0]) < 1e-6)

    start = np.array([30.0])
    assert abs(reweight(hyperbola, propose, start, hyperbola(start))[0]) < 1e-12


def test_the_loop_raises_if_no_step_helps():
    def uphill(coef, at):
        return Proposal(coef + 1, lambda _: 0.0, at.deviance, False)

    with pytest.raises(NotConverged, match="no step lowers"):
        reweight(hyperbola, uphill, np.ones(1), hyperbola(np.ones(1)))
