import numpy as np
from scipy.special import expit

FAMILIES = ["gaussian", "binomial", "poisson", "negative_binomial", "gamma", "tweedie"]


def table(n=400, family="gaussian", seed=0):
    """Columns a, b, z and g, and a y whose link is `eta`. The column z has no effect."""
    rng = np.random.default_rng(seed)
    d = {"a": rng.random(n), "b": rng.random(n), "z": rng.normal(size=n)}
    d["g"] = rng.choice(["p", "q", "r"], n)
    eta = d["eta"] = np.sin(6 * d["a"]) + d["b"] ** 2 + 0.5 * (d["g"] == "q")
    mean = np.exp(eta)
    draw = {
        "gaussian": lambda: rng.normal(eta, 0.3),
        "binomial": lambda: rng.random(n) < expit(eta),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + mean)),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
    }
    return d | {"y": 1.0 * draw[family]()}


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
