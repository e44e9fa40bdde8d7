"""The penalized least-squares problem that a summary poses, for any λ from 0 to infinity.

Callers give λ in the units of x. Inside, it is *scaled* to bounds that are one unit apart, and two
landmarks measure it. At the *onset*, the penalty in some cell first weighs as much as the rows
there. At about the *total weight*, it leaves only the functions that it does not penalise.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._select.invert import invert_df
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.rows import summaries_on
from fastsmooth._splines.reduce.summary import Summary
from fastsmooth._splines.solve.banded import NormalEquations
from fastsmooth._splines.solve.chain import (
    Chain,
    Recursion,
    Solutions,
    Statistics,
    bspline_chain,
    stiff_chain,
)

R = TypeVar("R", Solutions, Statistics)

_LOWEST = 1e-26
"""Times the onset: the smallest λ that stands in for 0, where the data leave the spline open."""

_NEGLIGIBLE = 1e-13
"""Times the onset: a λ that moves a fit which the data determine by no more than rounding."""

_STIFF = 1e-6
"""Times the onset: from here on, the stiff chain is usually the more accurate."""

_FIRST_SCANNED = 1e-4
"""Times the onset: the roughest fit of a search."""

_INDEFINITE = 1e9
"""Times the onset: beyond this, rounding could leave the normal equations indefinite."""

_STIFFEST_ON_BSPLINES = 1e20
"""Times the onset: beyond this, the squared rounding errors of B-splines would act as a penalty."""

_ALWAYS_SAFE = 1e-19
"""Times the total weight: from here on, the penalty alone keeps below `LARGEST_VARIANCE`."""

LAST_SCANNED = 10
"""Times the total weight: the smoothest fit of a search, but for infinity."""

_CEILING = 1e60
"""Times the total weight: the λ that stands in for infinity."""

LARGEST_VARIANCE = 1e21
"""Of the terms of a cell's polynomial, over one row's. Rounding errors grow as its square root."""

_ROUNDED_DF = 1e-12
_MOST_SCANNED = 12 * WIDTH
_CURVES_AT_ONCE = 64
_CELLS_AT_ONCE = 1 << 13


class System:
    """A space with the penalty ∫(f⁽ᵐ⁾)² for m = `order`, or None for none, and some rows' summary.

    The curves share the summary's triangles. Whatever does not depend on y is worked out once.
    """

    def __init__(self, space: Space, order: int | None, summary: Summary) -> None:
        self.space, self.order = space, order
        # A penalty on f itself does not let a constant be taken out of y.
        self.summary = summary.about(np.zeros_like(summary.centre)) if order == 0 else summary
        self._unit = 1.0 if order is None else (space.high - space.low) ** (2 * order - 1)
        self._weight = float(summary.mass.sum())

    @cached_property
    def free(self) -> int:
        """The dimension of the splines that the penalty leaves alone."""
        if self.order is None:
            return self.space.size
        return (min(self.order, 1) if self.space.period else self.order) + self.jumps

    @cached_property
    def jumps(self) -> int:
        """How many jumps in the derivatives below the penalty's are let in by repeated knots."""
        return int(np.count_nonzero(self.space.truncated_powers() < (self.order or 0)))

    @cached_property
    def one_curve(self) -> Summary:
        """The summary to solve with where y has no say."""
        return self.summary.take(np.arange(1))

    def take(self, columns: Ints) -> "System":
        """The system of some of the curves, given in increasing order."""
        summary = self.summary.take(columns)
        return self if summary is self.summary else System(self.space, self.order, summary)

    def blocks(self, columns: Ints) -> list[Ints]:
        """Columns in blocks that the sweeps take at once, so that their triangles stay small."""
        size = min(max(_CELLS_AT_ONCE // self.space.mesh.size, 1), _CURVES_AT_ONCE)
        return [columns[k : k + size] for k in range(0, columns.size, size)]

    # Solving

    def solve(self, lams: Floats, summary: Summary) -> Solutions:
        """The fits of some of the summary's curves. They take memory for each λ and cell."""
        return self._sweep(Chain.solve, self._scaled(lams), summary)

    def statistics(self, lams: Floats, summary: Summary) -> Statistics:
        """As `solve`, without the fits themselves; so any number of λ fits in memory."""
        return self._sweep(Chain.statistics, self._scaled(lams), summary)

    def df_at(self, lams: Floats) -> Floats:
        """The degrees of freedom."""
        return self.statistics(lams, self.one_curve).df

    def recursion(self, lam: float) -> Recursion:
        """How the errors of the fit at λ pass from cell to cell."""
        (scaled,) = self._scaled(np.array([lam]))
        return self._chain(scaled).recursion(scaled, self.one_curve)

    @cached_property
    def normal_equations(self) -> NormalEquations:
        """The quick solver for well-conditioned fits."""
        return NormalEquations(self.space, self.order, self.summary.r)

    def suits_normal_equations(self, lams: Floats) -> NDArray[np.bool_]:
        """Whether each λ is worth trying there: the matrix is banded, and λ is no limit."""
        if self.order is None or self.space.period:
            return np.full(lams.size, not self.space.period)
        # One indefinite matrix would stop LAPACK for all.
        return (lams >= self._safe * self._unit) & (lams <= _INDEFINITE * self._onset * self._unit)

    def _sweep(self, way: Callable[..., R], scaled: Floats, summary: Summary) -> R:
        """`Chain.solve` or `Chain.statistics`, with each λ on its own chain."""
        stiff = scaled >= self._switch
        if np.count_nonzero(stiff) in (0, stiff.size):
            return way(self._chain(scaled[0]), scaled, summary)
        soft = way(self._bspline_chain, scaled[~stiff], summary)
        both = zip(soft, way(self._stiff_chain, scaled[stiff], summary), strict=True)
        places = stiff.argsort(kind="stable").argsort()
        return type(soft)(*(np.concatenate(field)[places] for field in both))

    def _chain(self, scaled: float) -> Chain:
        return self._stiff_chain if scaled >= self._switch else self._bspline_chain

    @cached_property
    def _bspline_chain(self) -> Chain:
        return bspline_chain(self.space, self.order, self.summary.r)

    @cached_property
    def _stiff_chain(self) -> Chain:
        assert self.order is not None
        return stiff_chain(self.space, self.order, self.summary.r)

    @cached_property
    def _switch(self) -> float:
        """The scaled λ from which the stiff chain is used."""
        if self.order is None:
            return np.inf
        # That chain carries f and its derivatives across each interval. At a small λ the curve
        # swings so far in a very wide one that this costs more digits than B-splines do.
        widest = self.space.mesh.width.max() / (self.space.high - self.space.low)
        bridged = _ALWAYS_SAFE * self._weight * widest ** (2 * self.order - 1)
        return max(_STIFF * self._onset, min(bridged, _STIFFEST_ON_BSPLINES * self._onset))

    # The range of λ

    def scan(self) -> Floats:
        """Values of λ from nearly no smoothing to the most, on a lattice that all meshes share."""
        assert self.order is not None
        top = LAST_SCANNED * self._weight
        if not self.order:  # a narrow cell then holds out longest
            top = 100 * float(np.max(self.summary.mass / self.space.mesh.width)) / self._unit
        return lattice(top, self._onset, self.order)[:, 0] * self._unit

    def lam_for(self, df: Floats) -> Floats:
        """The λ that gives each number of degrees of freedom."""
        low, high = self.free, round(self.df_at(np.zeros(1))[0])
        df = np.where(abs(df - low) < _ROUNDED_DF, low, df)  # as a very smooth fit reports it
        if df.min() < low or df.max() > high:
            raise ValueError(
                f"df must be from {low} to {high}, as many as these knots and distinct x allow; "
                f"got {df[(df < low) | (df > high)][0]:g}"
            )
        lams = np.where(df == low, np.inf, 0.0)
        between = (df > low) & (df < high)
        if between.any():
            scan = self.scan()[:-1]
            # A df close to either limit lies beyond the scan.
            beyond = [scan[0] * 1e-9, scan[0] * 1e-4, scan[-1] * 1e4, scan[-1] * 1e16]
            lams[between] = invert_df(self.df_at, np.append(scan[::3], beyond), df[between])
        return lams

    def reachable(self, lam: float) -> float:
        """The λ itself, or the smallest that keeps some digits where the data leave much open."""
        return max(lam, self._floor * self._unit) if self._is_low(lam / self._unit) else lam

    def stiffness(self, lam: float) -> float:
        """How many times the penalty outweighs the rows, in the cell where it does so most."""
        return min(lam, _CEILING * self._weight * self._unit) / self._unit / self._onset

    def is_projection(self, lam: float, df: float) -> bool:
        """Whether a fit has reached its limit at λ = 0, where df is a whole number."""
        if self.order is None:
            return True
        stiffness, fraction = self.stiffness(lam), abs(df - round(df))
        if stiffness <= _LOWEST or self.reachable(lam) > lam:
            return fraction < 1e-6
        return stiffness <= _NEGLIGIBLE and fraction < 1e-9

    def _scaled(self, lams: Floats) -> Floats:
        """Scaled λ, kept to where the limits are reached but for rounding."""
        if self.order is None:
            return np.zeros(lams.size)
        scaled = np.minimum(lams, _CEILING * self._weight * self._unit) / self._unit
        if not self._is_low(scaled.min()):
            return scaled
        return np.where(scaled < self._sound, np.maximum(scaled, self._floor), scaled)

    def _is_low(self, scaled: float) -> bool:
        """Whether a λ may lie below the floor, which takes several sweeps to find."""
        return scaled < self._safe and scaled < self._sound

    @cached_property
    def _onset(self) -> float:
        assert self.order is not None
        space, mass = self.space, self.summary.mass
        rows = penalty_rows(space.pieces, space.mesh.width / (space.high - space.low), self.order)
        penalty = np.einsum("cij,cij->c", rows, rows)
        both = (mass > 0) & (penalty > 0)
        return float((mass[both] / penalty[both]).min(initial=self._weight))

    @cached_property
    def _safe(self) -> float:
        """A scaled λ that is no lower than the floor, and far quicker to find."""
        assert self.order is not None
        space, mesh, reach = self.space, self.space.mesh, self.order + 2
        held = np.concatenate(([space.low], mesh.left[self.summary.mass > 0], [space.high]))
        # The curve can stray only as far as the penalty lets it within a few cells that hold rows.
        stretch = (held[reach:] - held[:-reach]).max(initial=0) / (space.high - space.low) or 1.0
        bridged = _ALWAYS_SAFE * self._weight * stretch ** max(2 * self.order - 1, 0)
        return max(bridged, _NEGLIGIBLE * self._onset)

    @cached_property
    def _sound(self) -> float:
        """As `_safe`; but lower than any scan goes, if one sweep shows that to keep its digits."""
        scanned = self.scan()[0] / self._unit / 2
        if _NEGLIGIBLE * self._onset < scanned < self._safe:
            (roots,) = self._sweep(Chain.solve, np.array([scanned]), self.one_curve).roots
            if self._keeps_digits(roots):
                return scanned
        return self._safe

    @cached_property
    def _floor(self) -> float:
        """The scaled λ that stands in for all lower ones; 0 if the data alone determine the fit."""
        if self.determines(self._bspline_chain.solve(np.zeros(1), self.one_curve)):
            return 0.0
        falling = np.geomspace(self._safe, _LOWEST * self._onset, 4 * WIDTH)
        dfs: list[float] = []
        for batch in falling.reshape(-1, WIDTH):
            fits = self._sweep(Chain.solve, batch, self.one_curve)
            sound = len(list(takewhile(self._keeps_digits, fits.roots)))
            dfs.extend(fits.df[:sound])
            if sound < WIDTH:
                break
        # Once df has reached its limit, a smaller λ only adds rounding error.
        for scaled, df in zip(falling, dfs, strict=False):
            if scaled <= _NEGLIGIBLE * self._onset and abs(df - round(dfs[-1])) < 1e-10:
                return float(scaled)
        return float(falling[max(len(dfs) - 1, 0)])

    # Whether the data determine a fit

    def determines(self, fit: Solutions) -> bool:
        """Whether the data pin down a fit at one λ, to some digits."""
        (roots,), mass = fit.roots, self.summary.mass
        if np.count_nonzero(fit.pivots) < self.space.size:
            return False
        # Rows on the knots hide what cancels between cells. Only an outer interval is excused from
        # this test, since an outlier in x makes it wide.
        with np.errstate(over="ignore", invalid="ignore"):
            variance = np.einsum("cpj,cpj->c", roots, roots)
            variance *= np.maximum(mass, mass[mass > 0].min())
        return bool(variance[2:-2].max(initial=0) < LARGEST_VARIANCE) and self._keeps_digits(roots)

    def loosest_interval(self) -> tuple[float, float]:
        """The ends of the stretch of x where the data say least about an unpenalised spline."""
        mesh, mass = self.space.mesh, self.summary.mass
        # A faint penalty on the pieces themselves makes every variance finite.
        chain = self._bspline_chain
        ridge = replace(chain, rows=np.hstack((chain.rows, chain.pieces)))
        (roots,) = ridge.solve(1e-12 * mass[mass > 0].min(keepdims=True), self.one_curve).roots
        variance = (penalty_rows(roots, np.ones(mesh.size), 0) ** 2).sum(axis=(1, 2))
        first = last = int(variance.argmax())
        while first > 1 and not mass[first - 1]:
            first -= 1
        while last < mesh.size - 2 and not mass[last + 1]:
            last += 1
        return mesh.left[first], mesh.left[last + 1]

    def _keeps_digits(self, roots: Floats) -> bool:
        """A wide gap makes the variance huge, which harms only if it has to cancel at the rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.abs(self.summary.r) @ np.abs(roots)
            return bool(np.einsum("cpj,cpj->c", terms, terms).max() < LARGEST_VARIANCE)

    # The determinant, for REML

    def log_det(self, lams: Floats, pivots: Floats) -> Floats:
        """−log det⁺(I − S), from the pivots at these λ."""
        scaled = self._scaled(lams)
        log_det = self._log_det(scaled, pivots) - self._log_det_at_infinity
        on_bsplines = scaled < self._switch
        if on_bsplines.any():
            log_det[on_bsplines] += self._log_det_between_chains
        return log_det

    def _log_det(self, scaled: Floats, pivots: Floats) -> Floats:
        """The log of det(BᵀWB + λΩ) / det⁺(λΩ), but for a constant that depends on the chain."""
        penalised = (self.space.size - self.free) * np.log(np.maximum(scaled, 1e-300))
        return 2 * np.log(np.where(pivots > 0, pivots, 1)).sum(axis=1) - penalised

    def _log_det_on(self, chain: Chain, lam: float) -> float:
        scaled = np.array([lam])
        return float(self._log_det(scaled, chain.solve(scaled, self.one_curve).pivots)[0])

    @cached_property
    def _log_det_at_infinity(self) -> float:
        return self._log_det_on(self._stiff_chain, _CEILING * self._weight)

    @cached_property
    def _log_det_between_chains(self) -> float:
        """The chains' coordinates differ, and so their determinants do by a constant factor."""
        lam = max(self._onset, self._switch)
        return self._log_det_on(self._stiff_chain, lam) - self._log_det_on(self._bspline_chain, lam)


def lattice(top: float, onset: Any, order: int) -> Floats:
    """For each onset, a column of scaled λ up to `top`; then ``inf``, and NaN if it is short."""
    # The smoother's width goes as λ^(1/2m), and a step widens it by about a quarter.
    step = 1.25 ** (2 * max(order, 1.5))
    steps = np.maximum(np.log(top / (_FIRST_SCANNED * onset)) / math.log(step), 1)
    stride = np.ceil(steps / (_MOST_SCANNED - 2))
    count = np.ceil(steps / stride)
    left = count - np.arange(count.max() + 2)[:, None]
    scaled = top / step ** (stride * np.maximum(left, 0))
    return np.where(left >= 0, scaled, np.where(left == -1, np.inf, np.nan))


def systems_of(rows: Source, spaces: list[Space], order: int | None) -> list[System]:
    """The rows' system on each space."""
    pairs = zip(spaces, summaries_on(rows, spaces), strict=True)
    return [System(space, order, summary) for space, summary in pairs]


def lowered_system(rows: Source, system: System, order: int | None) -> System:
    """The polynomial through the few distinct x of a system that asks for more than they hold."""
    space = system.space
    ends = "linear" if space.ends == "natural" else space.ends
    lower = replace(space, knots=np.empty(0), degree=system.summary.rank - 1, ends=ends)
    return systems_of(rows, [lower], order)[0]
