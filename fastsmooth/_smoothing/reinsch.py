"""The Reinsch solver: (R + λQᵀW⁻¹Q)γ = Qᵀy for the second derivatives γ, by banded Cholesky.

Reinsch (1967). The leverages come from the central bands of the inverse, by the recursion of
Hutchinson and de Hoog (1985).
"""

from collections.abc import Collection

import numpy as np

from fastsmooth._core.compile import Floats, In, In2, Out2, loop
from fastsmooth._smoothing.knots import Knots, Panel
from fastsmooth._smoothing.solution import FIELDS, SMALLEST_LAM, Sums

MAX_STIFFNESS = 1e7
"""Up to this ρ the solver keeps nine digits."""


def stiffness(knots: Knots, lam: float) -> float:
    """ρ: the largest ratio of a diagonal entry of λQᵀW⁻¹Q to that of R."""
    return _system(knots, lam)[0]


def _system(knots: Knots, lam: float) -> tuple[float, Floats, Floats, Floats]:
    """ρ, the gaps, λ/w and the matrix's bands."""
    h = (knots.x[1:] - knots.x[:-1]) / knots.units.length
    give = max(lam, SMALLEST_LAM) / knots.weights
    bands = np.empty((h.size - 1, 3))
    return _assemble(h, give, bands), h, give, bands


def solve(
    knots: Knots, panel: Panel, lam: Floats, wanted: Collection[str] = ()
) -> tuple[Sums, dict[str, Floats]]:
    """The sums and any `wanted` fields for λ of shape (1, 1) or (1, curves)."""
    from scipy.linalg.lapack import dpbtrf, dpbtrs

    n, count = knots.x.size, panel.centre.size
    found = np.empty((count, 6, n))
    for k in range(count):
        if k < lam.size:
            _, h, give, bands = _system(knots, lam[0, k])
            factor = dpbtrf(bands.T, lower=1, overwrite_ab=1)[0]
        y = np.ascontiguousarray(panel.y[:, k])
        slopes = (y[1:] - y[:-1]) / h
        found[k, 2, 0] = found[k, 2, -1] = 0
        found[k, 2, 1:-1] = dpbtrs(factor, slopes[1:] - slopes[:-1], lower=1)[0]
        _complete(h, give, y, factor.T, found[k])
    value, slope, curvature, leverage, residual, slack = found.transpose(1, 2, 0)

    w = knots.weights[:, None]
    row_w, row_residual, row_slack = w, residual, slack
    if knots.starts.size:
        knot = np.repeat(np.arange(n), np.diff(knots.starts))
        row_w = knots.row_w[:, None] if knots.row_w.size else np.ones((1, 1))
        row_residual = residual[knot] + panel.deviation[:, :count]
        row_slack = (knots.others_w[:, None] + row_w * slack[knot]) / w[knot]
    terms = row_w * (row_residual / row_slack) ** 2, w * residual**2, leverage, slack
    sums = Sums(*[term.sum(axis=0, keepdims=True) for term in terms]).with_ties(knots, panel)
    fields = dict(zip(FIELDS, (value, slope, curvature, leverage / w), strict=True))
    return sums, {name: fields[name] for name in wanted}


@loop
def _assemble(h: In, give: In, bands: Out2) -> float:
    """Fill column j of the lower triangle into ``bands[j]``, and return ρ."""
    last = len(bands) - 1
    rho = 0.0
    for j in range(last + 1):
        r0, r1, r2 = 1 / h[j], 1 / h[j + 1], 1 / h[min(j + 2, last + 1)]
        rough = give[j] * r0 * r0 + give[j + 1] * (r0 + r1) ** 2 + give[j + 2] * r1 * r1
        smooth = (h[j] + h[j + 1]) / 3
        rho = max(rho, rough / smooth)
        bands[j, 0] = smooth + rough
        coupling = r1 * (give[j + 1] * (r0 + r1) + give[j + 2] * (r1 + r2))
        bands[j, 1] = h[j + 1] / 6 - coupling if j < last else 0.0
        bands[j, 2] = give[j + 2] * r1 * r2 if j < last - 1 else 0.0
    return rho


@loop
def _complete(h: In, give: In, y: In, factor: In2, out: Out2) -> None:
    """Given f″ in ``out[2]``, fill in f, f′, the leverage, the residual and 1 − leverage."""
    n = y.size
    value, slope, gamma = out[0], out[1], out[2]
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
        r0, r2 = 1 / h[i - 1] if i else 0.0, 1 / h[i] if i < n - 1 else 0.0
        r1 = -r0 - r2
        form = r0 * r0 * s00 + r1 * r1 * s11 + r2 * r2 * s22
        slack = give[i] * (form + 2 * (r0 * r1 * s01 + r0 * r2 * s02 + r1 * r2 * s12))
        jump = r2 * (gamma[min(i + 1, n - 1)] - gamma[i]) - r0 * (gamma[i] - gamma[i - 1])
        value[i] = y[i] - give[i] * jump
        out[3, i], out[4, i], out[5, i] = 1 - slack, give[i] * jump, slack
    for i in range(n):
        # The difference of f cancels less over the longer of the two intervals.
        j = i + 1 if i == 0 or (i < n - 1 and h[i] > h[i - 1]) else i - 1
        gap = h[i] if j > i else -h[j]
        slope[i] = (value[j] - value[i]) / gap - gap * (2 * gamma[i] + gamma[j]) / 6
