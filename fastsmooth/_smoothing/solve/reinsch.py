"""The Reinsch solver: (R + λQᵀW⁻¹Q)γ = Qᵀy for the second derivatives γ, by banded Cholesky.

Reinsch (1967). The leverages come from the central bands of the inverse, by the recursion of
Hutchinson and de Hoog (1985).
"""

from collections.abc import Collection

import numpy as np

from fastsmooth._runtime.compile import Floats, In, In2, Out2, Out3, inline, loop
from fastsmooth._smoothing.reduce.knots import Knots, Panel
from fastsmooth._smoothing.solve.filters import Ties
from fastsmooth._smoothing.solve.solution import FIELDS, SMALLEST_LAM, Totals

MAX_STIFFNESS = 1e7
"""Up to this ρ the solver keeps nine digits."""


def stiffness(knots: Knots, lam: float) -> float:
    """ρ: the largest ratio of a diagonal entry of λQᵀW⁻¹Q to that of R."""
    return _assemble(*_design(knots, lam), np.empty((knots.x.size - 2, 3)))


def _design(knots: Knots, lam: float) -> tuple[Floats, Floats, float, float]:
    return knots.x, knots.w, 1 / knots.units.length, max(lam, SMALLEST_LAM)


def solve(
    knots: Knots, panel: Panel, lam: Floats, wanted: Collection[str] = ()
) -> tuple[Totals, dict[str, Floats]]:
    """The sums and any `wanted` fields for λ of shape (1, 1) or (1, curves)."""
    from scipy.linalg.lapack import dpbtrf, dpbtrs

    n, count = knots.x.size, panel.centre.size
    ties = knots.starts, knots.row_w, knots.others_w, panel.deviation
    found, sums = np.zeros((len(FIELDS), count, n)), np.empty((4, 1, count))
    slopes = (panel.y[1:] - panel.y[:-1]) / (knots.x[1:] - knots.x[:-1])[:, None]
    bends = (slopes[1:] - slopes[:-1]) * knots.units.length
    for k in range(count):
        if k < lam.size:
            design, bands = _design(knots, lam[0, k]), np.empty((n - 2, 3))
            _assemble(*design, bands)
            factor = dpbtrf(bands.T, lower=1, overwrite_ab=1)[0]
        found[2, k, 1:-1] = dpbtrs(factor, bends[:, k], lower=1)[0]
        sums[:, 0, k] = _complete(*design, panel.y, ties, k, factor.T, found)
    fields = {name: found[FIELDS.index(name)].T for name in wanted}
    return Totals(*sums).with_ties(knots, panel), fields


@inline
def _gap(x: In, scale: float, i: int) -> float:
    return (x[i + 1] - x[i]) * scale


@inline
def _give(w: In, lam: float, i: int) -> float:
    """λ/w: how far a knot gives way."""
    return lam / w[i] if w.size else lam


@loop
def _assemble(x: In, w: In, scale: float, lam: float, bands: Out2) -> float:
    """Fill column j of the lower triangle into ``bands[j]``, and return ρ."""
    last = len(bands) - 1
    rho = 0.0
    for j in range(last + 1):
        h0, h1 = _gap(x, scale, j), _gap(x, scale, j + 1)
        r0, r1, r2 = 1 / h0, 1 / h1, 1 / _gap(x, scale, min(j + 2, last + 1))
        g0, g1, g2 = _give(w, lam, j), _give(w, lam, j + 1), _give(w, lam, j + 2)
        rough, smooth = g0 * r0 * r0 + g1 * (r0 + r1) ** 2 + g2 * r1 * r1, (h0 + h1) / 3
        rho = max(rho, rough / smooth)
        bands[j, 0] = smooth + rough
        bands[j, 1] = h1 / 6 - r1 * (g1 * (r0 + r1) + g2 * (r1 + r2)) if j < last else 0.0
        bands[j, 2] = g2 * r1 * r2 if j < last - 1 else 0.0
    return rho


@loop
def _complete(
    x: In, w: In, scale: float, lam: float, y: In2, ties: Ties, k: int, factor: In2, found: Out3
) -> tuple[float, float, float, float]:
    """Given curve k's f″ among the `FIELDS`, fill in the others, and return its `Totals`."""
    n = x.size
    starts, row_w, others_w, deviation = ties
    value, slope, gamma, variance = found[0, k], found[1, k], found[2, k], found[3, k]
    loo = rss = total_slack = 0.0
    # s00, s01, ... are the inverse's entries for γ at knots i − 1, i and i + 1; 0 at the ends.
    s00 = s01 = s11 = 0.0
    for i in range(n - 1, -1, -1):
        s11, s12, s22 = s00, s01, s11
        s00 = s01 = s02 = 0.0
        if i >= 2:
            pivot = factor[i - 2, 0]
            l1, l2 = factor[i - 2, 1] / pivot, factor[i - 2, 2] / pivot
            s01, s02 = -l1 * s11 - l2 * s12, -l1 * s12 - l2 * s22
            s00 = 1 / (pivot * pivot) - l1 * s01 - l2 * s02
        r0 = 1 / _gap(x, scale, i - 1) if i else 0.0
        r2 = 1 / _gap(x, scale, i) if i < n - 1 else 0.0
        r1, weight, give = -r0 - r2, w[i] if w.size else 1.0, _give(w, lam, i)
        form = r0 * r0 * s00 + r1 * r1 * s11 + r2 * r2 * s22
        slack = give * (form + 2 * (r0 * r1 * s01 + r0 * r2 * s02 + r1 * r2 * s12))
        jump = r2 * (gamma[min(i + 1, n - 1)] - gamma[i]) - r0 * (gamma[i] - gamma[i - 1])
        residual = give * jump
        value[i], variance[i] = y[i, k] - residual, (1 - slack) / weight
        rss, total_slack = rss + weight * residual**2, total_slack + slack
        if starts.size:
            for j in range(starts[i], starts[i + 1]):
                own = row_w[j] if row_w.size else 1.0
                row_slack = (others_w[j] + own * slack) / weight
                loo += own * ((residual + deviation[j, k]) / row_slack) ** 2
        else:
            loo += weight * (residual / slack) ** 2
    df = 0.0
    for i in range(n):
        df += variance[i] * (w[i] if w.size else 1.0)
        # The difference of f cancels less over the longer of the two intervals.
        j = i + 1 if i == 0 or (i < n - 1 and x[i + 1] - x[i] > x[i] - x[i - 1]) else i - 1
        gap = (x[j] - x[i]) * scale
        slope[i] = (value[j] - value[i]) / gap - gap * (2 * gamma[i] + gamma[j]) / 6
    return loo, rss, df, total_slack
