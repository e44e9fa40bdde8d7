"""The variable genes of a shallow single-cell sample (simulated): a loess through tied counts."""

import numpy as np

import fastsmooth as fs

rng = np.random.default_rng(0)
rate = rng.lognormal(-6, 2.5, 5000) * np.ones((200, 1))
rate[:20, :100] *= 30  # a hundred genes mark a type of cell
counts = rng.negative_binomial(2, 2 / (2 + rate))  # cells × genes
counts = counts[:, counts.any(axis=0)]

log_mean, log_variance = np.log10(counts.mean(axis=0)), np.log10(counts.var(axis=0, ddof=1))
trend = fs.loess(log_mean, log_variance, span=0.3)
variable = np.argsort(trend.residuals)[-30:]
print(f"{np.mean(log_mean == log_mean.min()):.0%} of the genes have the same mean")

ax = trend.plot(band=False)
ax.plot(log_mean[variable], log_variance[variable], "C3.", label="the 30 most variable")
ax.set(xlabel="log₁₀ mean", ylabel="log₁₀ variance")
ax.legend()
ax.figure.savefig("genes.png", dpi=90)
