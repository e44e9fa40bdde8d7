"""Fitted splines apart from their rows: small enough to send to every chunk of a cluster."""

from dataclasses import dataclass, replace

import numpy as np

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.data import Sample
from fastsmooth._core.threads import run
from fastsmooth._splines.space import Space
from fastsmooth._splines.summary import NO_SLACK
from fastsmooth._splines.system import System

_SLACK_AT_THE_LIMIT = 1e-10


@dataclass(frozen=True)
class Curves:
    """The pieces of some curves less their `centre`, and of the roots of their variance over σ².

    A leverage within `slack` of 1 is 1.
    """

    space: Space
    lam: float
    pieces: Floats
    centre: Floats
    roots: Floats
    df: float
    rss: Floats
    slack: float = NO_SLACK

    def derivative(self, order: int) -> Floats:
        """The pieces of the curves themselves or of a derivative."""
        if order:
            return self.space.mesh.derivative(self.pieces, order)
        pieces = self.pieces.copy()
        pieces[:, 0] += self.centre
        return pieces

    def evaluate(self, x: Floats, deriv: int = 0) -> Floats:
        """The curves or a derivative at x."""
        return self.space.mesh_for(deriv).evaluate(self.derivative(deriv), x)

    def variance(self, x: Floats, deriv: int = 0) -> Floats:
        """b(x)ᵀ(BᵀWB + λΩ)⁻¹b(x), where b is the basis or its derivative."""
        mesh = self.space.mesh_for(deriv)
        return mesh.sum_of_squares(mesh.derivative(self.roots, deriv), x)

    def take(self, k: int) -> "Curves":
        """One of the curves."""
        one = slice(k, k + 1)
        return replace(
            self, pieces=self.pieces[..., one], centre=self.centre[one], rss=self.rss[one]
        )

    def leverage(self, sample: Sample) -> Floats:
        """The leverage of rows that were part of the fit, as a column."""
        leverage = self.space.mesh.sum_of_squares(self.roots, sample.x)
        if sample.w.size:
            leverage *= sample.w
        leverage[leverage > 1 - self.slack] = 1
        return leverage[:, None]


def solve_curves(system: System, lam: float, columns: Ints) -> Curves | None:
    """Some of a system's curves at one λ; None if the data do not determine them."""
    fields = "curves", "rss", "roots", "pivots", "df"
    blocks = run(
        lambda block: system.solve(np.array([lam]), system.summary.take(block), *fields),
        system.blocks(columns),
    )
    roots, pivots, df = (values[0] for values in blocks[0][2:])
    if system.order is None and not system.determines(roots, pivots):
        return None
    pieces, rss = (np.concatenate([block[k][0] for block in blocks], axis=-1) for k in range(2))
    slack = NO_SLACK
    if system.is_projection(lam, df):
        df = round(df)
        if df == system.summary.count:
            slack = 1.0
        elif system.order is not None:
            slack = _SLACK_AT_THE_LIMIT
    else:
        df, lam = system.free if lam == np.inf else df, system.reachable(lam)
    centre = system.summary.centre[columns]
    return Curves(system.space, lam, pieces, centre, roots, float(df), rss, slack)
