"""Fifty noisy points of sin x, from interpolation to a line as λ grows."""

import matplotlib.pyplot as plt
import numpy as np

import fastsmooth as fs

x = np.linspace(0, 2 * np.pi, 50)
y = np.sin(x) + np.random.default_rng(0).normal(0, 0.25, x.size)
chosen = fs.smoothing_spline(x, y)

figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
for ax, lam in zip(axes.flat, [0, 1e-3, chosen.lam, 30, np.inf], strict=False):
    fit = fs.smoothing_spline(x, y, lam=lam)
    print(fit)
    fit.plot(ax, band=False).plot(x, np.sin(x), "k:")
    ax.set_title(f"λ = {lam:.2g}{' (automatic)' * (lam == chosen.lam)}, df = {fit.df:.1f}")

sweep = fs.smoothing_spline(x, y, lam=np.logspace(-8, 5, 100)).path
axes[1, 2].semilogx(sweep["value"], sweep["df"])
axes[1, 2].set(
    xlabel="λ", ylabel="df", yticks=[2, 10, 20, 30, 40, 50], title="df falls from n to 2"
)
figure.savefig("lam_sweep.png", dpi=90)
