"""Fitted splines apart from their rows: small enough to send to every chunk of a cluster."""

from dataclasses import dataclass, replace

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.criteria import NO_SLACK
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.solve.system import System

_SLACK_AT_THE_LIMIT = 1e-10
"""A tiny λ stands in for 0 there, which leaves a leverage of 1 short by about this."""


@dataclass(frozen=True)
class Splines:
    """The pieces of some curves less their `centre`, at one λ for all or one for each."""

    space: Space
    lams: Floats
    pieces: Floats
    centre: Floats
    rss: Floats

    def derivative(self, order: int) -> Floats:
        """The pieces of the curves themselves or of a derivative."""
        return self.space.mesh.derivative(self.pieces, order) if order else self._values

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """The curves or a derivative at x."""
        return self.space.mesh_for(deriv).evaluate(self.derivative(deriv), x)

    @cached_property
    def _values(self) -> Floats:
        pieces = self.pieces.copy()
        pieces[:, 0] += self.centre
        return pieces

    def take(self, k: int) -> "Splines":
        """One of some curves that share their λ."""
        one = slice(k, k + 1)
        return replace(
            self, pieces=self.pieces[..., one], centre=self.centre[one], rss=self.rss[one]
        )


@dataclass(frozen=True)
class Influence:
    """What follows from the smoother matrix alone, whatever y is, with a first axis for λ.

    The squares of the pieces `roots` add up to the curve's variance over σ². A leverage within
    `slack` of 1 is 1.
    """

    space: Space
    roots: Floats
    df: Floats
    slack: Floats | float = NO_SLACK

    def leverage(self, sample: Sample) -> Floats:
        """The leverage of rows that were part of the fit, with a column for each λ."""
        each = [self.space.mesh.sum_of_squares(roots, sample.x) for roots in self.roots]
        leverage = np.stack(each, axis=1) if len(each) > 1 else each[0][:, None]
        if sample.w.size:
            leverage *= sample.w[:, None]
        leverage[leverage > 1 - self.slack] = 1
        return leverage


def solve_curves(system: System, lams: Floats, columns: Ints) -> Splines | None:
    """Some curves of a system, at one λ or one each; None if the data do not determine them."""
    summary, lams = system.summary.take(columns), lams.copy()
    done = system.suits_normal_equations(lams)
    if done.any():
        # A λ that does not suit is given a stand-in, whose results the sweeps then replace.
        tried = np.where(done, lams, lams[done][0])
        pieces, rss, sound = system.normal_equations.solve(tried, summary)
        done &= sound
    else:
        pieces, rss = np.empty(summary.z.shape), np.empty(columns.size)
    for lam in dict.fromkeys(lams[~done].tolist()):
        (which,) = np.nonzero(np.broadcast_to(lams == lam, columns.size))
        swept = _sweep_curves(system, lam, columns[which])
        if swept is None:
            return None
        pieces[..., which], rss[which], lams[lams == lam] = swept
    return Splines(system.space, lams, pieces, summary.centre, rss)


def _sweep_curves(system: System, lam: float, columns: Ints) -> tuple[Floats, Floats, float] | None:
    """The pieces and the rss of some curves at one λ, and the λ to report."""
    blocks = run(
        lambda block: system.solve(np.array([lam]), system.summary.take(block)),
        system.blocks(columns),
    )
    if system.order is None and not system.determines(blocks[0]):
        return None
    pieces = np.dstack([block.curves[0] for block in blocks])
    rss = np.hstack([block.rss[0] for block in blocks])
    return pieces, rss, lam if system.is_projection(lam, blocks[0].df[0]) else system.reachable(lam)


def influence_at(system: System, lams: Floats) -> Influence:
    """The influence of a system's rows at the λ that `solve_curves` has reported."""
    fits = system.solve(lams, system.one_curve)
    # At both limits the smoother is a projection, and df a whole number.
    df = fits.df
    df[lams == np.inf] = system.free
    at_limit = np.array(list(map(system.is_projection, lams.tolist(), df.tolist())))
    df[at_limit] = np.rint(df[at_limit])
    slack = np.where(at_limit & (system.order is not None), _SLACK_AT_THE_LIMIT, NO_SLACK)
    slack[at_limit & (df == system.summary.count)] = 1  # every row is interpolated
    return Influence(system.space, fits.roots, df, slack)
