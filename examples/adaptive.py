"""A chirp and a step: one λ is too rough in one place and too smooth in another."""

import matplotlib.pyplot as plt
import numpy as np

import fastsmooth as fs

x = np.linspace(0, 1, 2000)
truth = np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)) + 0.6 * (x > 0.75)
y = truth + np.random.default_rng(0).normal(0, 0.08, x.size)
plain, adaptive = fs.smoothing_spline(x, y), fs.smoothing_spline(x, y, adaptive=True)

figure, axes = plt.subplots(
    3, sharex=True, figsize=(8, 6.4), height_ratios=(2, 2, 1), layout="constrained"
)
plain.plot(axes[0]).set(title=f"one λ: {plain.df:.0f} degrees of freedom", xlabel="")
adaptive.plot(axes[1]).set(title=f"adaptive: {adaptive.df:.0f} degrees of freedom", xlabel="")
adaptive.plot_lam(axes[2])
figure.savefig("adaptive.png", dpi=100)
