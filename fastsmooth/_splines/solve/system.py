"""The penalized least-squares problem that a summary poses, for any λ from 0 to infinity."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.invert import invert_df
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.rows import summaries_on
from fastsmooth._splines.reduce.summary import Summary
from fastsmooth._splines.solve.banded import NormalEquations
from fastsmooth._splines.solve.chain import Chain, bspline_chain, stiff_chain

# Multiples of the λ at which the penalty starts to matter somewhere.
_LOWEST, _NEGLIGIBLE, _SWITCH, _FIRST_SCANNED, _STIFFEST = 1e-26, 1e-13, 1e-6, 1e-4, 1e9
# Multiples of the total weight, which is about the λ that leaves only the unpenalised functions.
_ALWAYS_SAFE, _LAST_SCANNED, _CEILING = 1e-19, 10, 1e60
_MOST_SCANNED = 12 * WIDTH
_CURVES_AT_ONCE, _CELLS_AT_ONCE = 64, 1 << 13
_LARGEST_VARIANCE = 1e21
"""Of the terms of a cell's polynomial at its rows. Rounding errors grow as its square root."""


class System:
    """A space with the penalty ∫(f⁽ᵐ⁾)² for m = `order`, or None for none, and some rows' summary.

    The curves share the summary's triangles. Whatever does not depend on y is worked out once.
    """

    def __init__(self, space: Space, order: int | None, summary: Summary) -> None:
        self.space, self.order = space, order
        # A penalty on f itself does not let a constant be taken out of y.
        self.summary = summary.about(np.zeros_like(summary.centre)) if order == 0 else summary
        self._unit = 1.0 if order is None else (space.high - space.low) ** (2 * order - 1)

    def solve(self, lams: Floats, summary: Summary, *fields: str) -> list[Floats]:
        """Some fields of `Solutions`, for any number of λ and for some of the summary's curves."""
        if self.order is None:
            solutions = self._bspline_chain.solve(summary, lams)
            return [np.array(getattr(solutions, field), order="C") for field in fields]
        return self._solve(self._effective(lams), summary, *fields)

    def _solve(self, lams: Floats, summary: Summary, *fields: str) -> list[Floats]:
        stiff = lams >= _SWITCH * self._onset
        batches = [
            part[start : start + WIDTH]
            for part in (np.flatnonzero(~stiff), np.flatnonzero(stiff))
            for start in range(0, part.size, WIDTH)
        ]

        def solve(batch: Ints) -> list[Floats]:
            solutions = self._chain(lams[batch[0]]).solve(summary, lams[batch])
            return [getattr(solutions, field) for field in fields]

        solved = run(solve, batches, parallel=summary.z.size > 2000)
        results = [np.empty((lams.size, *first.shape[1:])) for first in solved[0]]
        for batch, values in zip(batches, solved, strict=True):
            for result, value in zip(results, values, strict=True):
                result[batch] = value
        return results

    def suits_normal_equations(self, lams: Floats) -> NDArray[np.bool_]:
        """Whether each λ is worth trying there: the matrix is banded, and λ is no limit."""
        if self.order is None or self.space.period:
            return np.full(lams.size, not self.space.period)
        # Further on, rounding could leave one matrix indefinite, and LAPACK would stop for all.
        return (lams >= self._safe * self._unit) & (lams <= _STIFFEST * self._onset * self._unit)

    @cached_property
    def normal_equations(self) -> NormalEquations:
        """The quick solver for well-conditioned fits."""
        return NormalEquations(self.space, self.order, self.summary.r)

    def blocks(self, columns: Ints) -> list[Ints]:
        """Columns in blocks that the sweeps take at once, so that their triangles stay small."""
        size = min(max(_CELLS_AT_ONCE // self.space.mesh.size, 1), _CURVES_AT_ONCE)
        return [columns[k : k + size] for k in range(0, columns.size, size)]

    def df_at(self, lams: Floats) -> Floats:
        """The degrees of freedom."""
        return self.solve(lams, self.one_curve, "df")[0]

    def log_det(self, lams: Floats, pivots: Floats) -> Floats:
        """−log det⁺(I − S), from the pivots at these λ."""
        lams = self._effective(lams)
        log_det = self._log_det(lams, pivots) - self._log_det_at_infinity
        rough = lams < _SWITCH * self._onset
        if rough.any():
            log_det[rough] += self._log_det_between_chains
        return log_det

    def recursion(self, lam: float) -> tuple[Floats, Floats, Floats]:
        """The pieces of the chain that fits at λ, and its `Chain.recursion`."""
        (lam,) = self._effective(np.array([lam]))
        chain = self._chain(lam)
        return chain.pieces, *chain.recursion(self.one_curve, lam)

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

    def scan(self) -> Floats:
        """Values of λ from nearly no smoothing to the most, on a lattice that all meshes share."""
        assert self.order is not None
        step = 1.25 ** (2 * max(self.order, 1.5))
        top = _LAST_SCANNED * self._weight
        if not self.order:  # a narrow cell then holds out longest
            top = 100 * float(np.max(self.summary.mass / self.space.mesh.width)) / self._unit
        span = max(math.log(top / (_FIRST_SCANNED * self._onset), step), 1)
        stride = math.ceil(span / (_MOST_SCANNED - 2))
        lams = top / step ** (stride * np.arange(math.ceil(span / stride), -1, -1))
        return np.append(lams * self._unit, np.inf)

    def lam_for(self, df: Floats) -> Floats:
        """The λ that gives each number of degrees of freedom."""
        low, high = self.free, round(self.df_at(np.zeros(1))[0])
        if df.min() < low or df.max() > high:
            raise ValueError(
                f"df must be from {low} to {high}, as many as these knots and distinct x allow; "
                f"got {df[(df < low) | (df > high)][0]:g}"
            )
        lams = np.where(df == low, np.inf, 0.0)
        between = (df > low) & (df < high)
        if between.any():
            scan = self.scan()[:-1]
            beyond = np.r_[scan[0] * 1e-4, scan[0] * 1e-9, scan[-1] * 1e4, scan[-1] * 1e16]
            lams[between] = invert_df(self.df_at, np.r_[scan[::3], beyond], df[between])
        return lams

    def reachable(self, lam: float) -> float:
        """The λ itself, or the smallest that keeps some digits where the data leave much open."""
        return max(lam, self._floor * self._unit) if lam < self._safe * self._unit else lam

    def stiffness(self, lam: float) -> float:
        """How many times the penalty outweighs the rows, in the cell where it does so most."""
        return min(lam, _CEILING * self._weight * self._unit) / self._unit / self._onset

    def is_projection(self, lam: float, df: float) -> bool:
        """Whether a fit has reached its limit at λ = 0."""
        if self.order is None:
            return True
        if lam <= _LOWEST * self._onset * self._unit or self.reachable(lam) > lam:
            return abs(df - round(df)) < 1e-6
        return lam <= _NEGLIGIBLE * self._onset * self._unit and abs(df - round(df)) < 1e-9

    def determines(self, roots: Floats, pivots: Floats) -> bool:
        """Whether the data pin down the fit with these roots and pivots, to some digits."""
        if np.count_nonzero(pivots) < self.space.size:
            return False
        # Rows on the knots hide what cancels between cells. Only an outer interval is excused from
        # this test, since an outlier in x makes it wide.
        mass, inner = self.summary.mass, roots[2:-2]
        with np.errstate(over="ignore", invalid="ignore"):
            variance = np.einsum("cpj,cpj->c", inner, inner)
            variance *= np.maximum(mass[2:-2], mass[mass > 0].min())
        return bool(variance.max(initial=0) < _LARGEST_VARIANCE and self._keeps_digits(roots))

    def loosest_interval(self) -> tuple[float, float]:
        """The ends of the stretch of x where the data say least about an unpenalised spline."""
        mesh, mass = self.space.mesh, self.summary.mass
        chain = bspline_chain(self.space, None)
        ridge = Chain(chain.pieces, chain.links, chain.drops, chain.pieces)
        roots = ridge.solve(self.one_curve, 1e-12 * mass[mass > 0].min(keepdims=True)).roots[0]
        variance = (penalty_rows(roots, np.ones(mesh.size), 0) ** 2).sum(axis=(1, 2))
        first = last = int(variance.argmax())
        while first > 1 and not mass[first - 1]:
            first -= 1
        while last < mesh.size - 2 and not mass[last + 1]:
            last += 1
        return mesh.left[first], mesh.left[last + 1]

    def _keeps_digits(self, roots: Floats) -> NDArray[np.bool_]:
        """A wide gap makes the variance huge, which harms only if it has to cancel at the rows."""
        with np.errstate(over="ignore", invalid="ignore"):
            terms = ((np.abs(self.summary.r) @ np.abs(roots)) ** 2).sum(axis=(-2, -1))
        return terms.max(axis=-1) < _LARGEST_VARIANCE

    @cached_property
    def one_curve(self) -> Summary:
        """The summary to solve with where y has no say."""
        return self.summary.take(np.arange(1))

    @cached_property
    def _weight(self) -> float:
        return float(self.summary.mass.sum())

    @cached_property
    def _bspline_chain(self) -> Chain:
        return bspline_chain(self.space, self.order)

    @cached_property
    def _stiff_chain(self) -> Chain:
        assert self.order is not None
        return stiff_chain(self.space, self.order)

    def _chain(self, lam: float) -> Chain:
        is_stiff = self.order is not None and lam >= _SWITCH * self._onset
        return self._stiff_chain if is_stiff else self._bspline_chain

    @cached_property
    def _onset(self) -> float:
        """The lowest λ at which the penalty in some cell weighs as much as the rows there."""
        assert self.order is not None
        space, mass = self.space, self.summary.mass
        rows = penalty_rows(space.pieces, space.mesh.width / (space.high - space.low), self.order)
        penalty = np.einsum("cij,cij->c", rows, rows)
        both = (mass > 0) & (penalty > 0)
        return float(np.min(mass[both] / penalty[both], initial=self._weight))

    @cached_property
    def _floor(self) -> float:
        """The λ that stands in for all lower ones; 0 if the data alone determine the fit."""
        alone = self._bspline_chain.solve(self.one_curve, np.zeros(1))
        if self.determines(alone.roots[0], alone.pivots[0]):
            return 0.0
        lams = np.geomspace(self._safe, _LOWEST * self._onset, 4 * WIDTH)
        roots, df = self._solve(lams, self.one_curve, "roots", "df")
        last = max(int(np.logical_and.accumulate(self._keeps_digits(roots)).sum()) - 1, 0)
        # Once df has reached its limit, a smaller λ only adds rounding error.
        arrived = (lams <= _NEGLIGIBLE * self._onset) & (np.abs(df - np.rint(df[last])) < 1e-10)
        return float(lams[min(int(arrived.argmax()), last) if arrived.any() else last])

    @cached_property
    def _safe(self) -> float:
        """A λ that is no lower than the floor."""
        return max(_ALWAYS_SAFE * self._weight, _NEGLIGIBLE * self._onset)

    def _effective(self, lams: Floats) -> Floats:
        """λ for bounds one unit apart, kept to where the limits are reached but for rounding."""
        if self.order is None:
            return lams
        lams = np.minimum(lams, _CEILING * self._weight * self._unit) / self._unit
        return np.maximum(lams, self._floor) if lams.min() < self._safe else lams

    def _log_det(self, lams: Floats, pivots: Floats) -> Floats:
        penalised = (self.space.size - self.free) * np.log(np.maximum(lams, 1e-300))
        return 2 * np.log(np.where(pivots > 0, pivots, 1)).sum(axis=1) - penalised

    def _log_det_on(self, chain: Chain, lam: float) -> float:
        lams = np.array([lam])
        return float(self._log_det(lams, chain.solve(self.one_curve, lams).pivots)[0])

    @cached_property
    def _log_det_at_infinity(self) -> float:
        return self._log_det_on(self._stiff_chain, _CEILING * self._weight)

    @cached_property
    def _log_det_between_chains(self) -> float:
        """The chains' coordinates differ, and so their determinants do by a constant factor."""
        stiff, bspline = (
            self._log_det_on(chain, self._onset)
            for chain in (self._stiff_chain, self._bspline_chain)
        )
        return stiff - bspline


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
