"""How the mean squared error falls with n, beside the known rates n^(−2k/(2k+1)).

The truth is a cosine series whose j-th term has size j^(−k−1/2). It has k derivatives in mean
square, all but a logarithm, and no more, so it is as hard as the rate allows.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.fft import dct
from scipy.interpolate import CubicSpline

import fastsmooth as fs

SIZES = 2 ** np.arange(9, 18)
GRID = np.linspace(0.1, 0.9, 801)  # the ends have their own, slower, rates
NOISE = 0.3
rng = np.random.default_rng(0)


def function_of_smoothness(k, terms=2**14):
    j = np.arange(1, terms + 1)
    series = rng.choice([-1, 1], terms) * (j / 2) ** (-k - 0.5)
    return CubicSpline(np.linspace(0, 1, terms + 1), dct(np.r_[0, series], type=1) / 2)


def local_polynomial(x, Y, k):
    return fs.local_polynomial(x, Y, degree=k - 1, bandwidth=x.size ** (-1 / (2 * k + 1)) / 4)


def regression_spline(x, Y, k):
    count = round(4 * x.size ** (1 / (2 * k + 1)))
    return fs.regression_spline(x, Y, degree=k - 1, n_knots=count, placement="uniform")


def smoothing_spline(x, Y, k):
    return fs.smoothing_spline(x, Y, lam=1e-4 * x.size ** (1 / 5))


def error(method, truth, k, n, repeats=8):
    x = rng.random(n)
    Y = truth(x)[:, None] + rng.normal(0, NOISE, (n, repeats))
    return np.mean((method(x, Y, k)(GRID) - truth(GRID)[:, None]) ** 2)


truths = {k: function_of_smoothness(k) for k in (1, 2, 3)}
orders = {local_polynomial: (1, 2, 3), regression_spline: (1, 2, 3), smoothing_spline: (2,)}
figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for ax, method in zip(axes, orders, strict=True):
    for k in orders[method]:
        errors = np.array([error(method, truths[k], k, n) for n in SIZES])
        slope, known = np.polyfit(np.log(SIZES), np.log(errors), 1)[0], -2 * k / (2 * k + 1)
        label = f"k = {k}: slope {slope:.2f}, theory {known:.2f}"
        print(method.__name__, label)
        level = np.exp(np.mean(np.log(errors / SIZES**known)))
        ax.loglog(SIZES, errors, "o", color=f"C{k - 1}", label=label)
        ax.loglog(SIZES, level * SIZES**known, color=f"C{k - 1}", linewidth=1)
    ax.set(title=method.__name__, xlabel="n")
    ax.legend()
axes[0].set_ylabel("mean squared error")
figure.savefig("rates.png", dpi=90)
