"""Smooth a million unsorted points, print the fit and save a picture."""

import numpy as np

import fastsmooth as fs

rng = np.random.default_rng(0)
x = rng.uniform(0, 1, 1_000_000)
y = np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.1)) + rng.normal(0, 0.2, x.size)

fit = fs.smoothing_spline(x, y)
print(fit)

fit.plot().figure.savefig("quickstart.png", dpi=120)
print("saved quickstart.png")
