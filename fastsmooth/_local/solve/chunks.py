"""Local fits to rows that come in chunks: what a chunk contributes, and how contributions join.

A first pass finds the x nearest to each target, which settles the windows. In a second, each chunk
reduces each window to the triangular factor R of its weighted least-squares problem, in powers of
u = (x − centre)/h, with the right-hand sides beside it. Factors join by QR, which keeps the digits
that adding their normal equations would lose.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._local.kernels import Kernel
from fastsmooth._local.reduce.rows import SortedCurves, SortedRows
from fastsmooth._local.reduce.windows import (
    CENTRE,
    NODE,
    REACH,
    SCALE,
    START,
    STOP,
    H,
    find_cuts,
    needed_distance,
    new_windows,
    widen,
    with_spare_columns,
)
from fastsmooth._local.solve.attempts import Attempt, fit_windows
from fastsmooth._local.solve.equations import SMALLEST_PIVOT
from fastsmooth._local.solve.gaps import Gaps, find_blend, local_shares
from fastsmooth._local.solve.model import refuse_overflow
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

_TARGETS_AT_A_TIME = 1 << 14


class Nearby(NamedTuple):
    """The distinct x that are nearest to some centres, and a typical y from the most `rows`."""

    centres: Floats
    degree: int
    x: Floats
    rows: int
    typical_y: Floats


def nearby(degree: int, chunk: Sample, centres: Floats) -> Nearby:
    """A chunk's share of the first pass."""
    x, typical_y = (
        _keep_nearest(np.unique(chunk.x), centres, degree),
        SortedCurves(SortedRows(chunk), chunk.y).centre,
    )
    return Nearby(centres, degree, x, chunk.x.size, typical_y)


def join_nearby(left: Nearby, right: Nearby) -> Nearby:
    """Two shares of the first pass as one."""
    larger = left if left.rows >= right.rows else right
    return larger._replace(x=_keep_nearest(np.union1d(left.x, right.x), left.centres, left.degree))


def _keep_nearest(x: Floats, centres: Floats, degree: int) -> Floats:
    """Enough of some distinct x to settle the windows at the centres and at their neighbours."""
    nearest = np.searchsorted(x, centres)[:, None] + np.arange(-degree - 2, degree + 2)
    return x[np.unique(nearest.clip(0, x.size - 1))]


class Plan(NamedTuple):
    """The windows about some increasing centres: the targets', and the x on either side of them."""

    kernel: Kernel
    bandwidth: float
    degree: int
    nearest: Floats
    centres: Floats
    h: Floats
    reach: Floats
    typical_y: Floats


def plan(kernel: Kernel, bandwidth: float, found: Nearby) -> Plan:
    """Settle the windows, after the first pass."""
    x, degree = found.x, min(found.degree, found.x.size - 1)
    above = np.searchsorted(x, found.centres)
    above = above[x[above] != found.centres]
    centres = np.unique(np.concatenate((found.centres, x[above - 1], x[above])))
    h, reach = np.full((2, centres.size), bandwidth)
    widen(needed_distance(x, centres, degree), *kernel, h, reach)
    return Plan(kernel, bandwidth, degree, x, centres, h, reach, found.typical_y)


def factors(kernel: Kernel, chunk: Sample, plan: Plan) -> Floats:
    """A chunk's factors by (target, power, power and then curve)."""
    rows, size = SortedRows(chunk), plan.degree + 1
    y = SortedCurves(rows, chunk.y, plan.typical_y).y
    points = rows.points(rows.w, y, kernel.moment_count(plan.degree))
    found = np.zeros((plan.centres.size, size, size + y.shape[1]))

    def task(start: int, stop: int) -> None:
        windows = new_windows(plan.centres[start:stop], -np.inf, np.inf, plan.degree)
        windows[[H, REACH], : stop - start] = plan.h[start:stop], plan.reach[start:stop]
        find_cuts(rows.levels, kernel.is_closed, windows)
        filled = np.flatnonzero((windows[START] < windows[STOP])[: stop - start])
        if filled.size:
            flat = fit_windows(points, with_spare_columns(windows, filled), kernel, 0, _factors)
            found[start + filled] = flat.T.reshape(filled.size, size, -1)

    run_ranges(task, plan.centres.size, _TARGETS_AT_A_TIME)
    return found * math.sqrt(chunk.total_weight / chunk.x.size)


def squared_factors(kernel: Kernel, chunk: Sample, plan: Plan) -> Floats:
    """`factors` under the squares of the kernel and the weights, with no curves."""
    squared = Sample(chunk.x, chunk.y[:, :0], chunk.w**2)
    return factors(kernel.squared(), squared, plan._replace(typical_y=plan.typical_y[:0]))


def _factors(attempt: Attempt) -> Floats:
    """Cholesky's factor in the attempt's own basis, where it is accurate; then in powers of u."""
    size, windows = attempt.size, attempt.windows[:, : attempt.count]
    system = attempt.sums[0, : attempt.count].T[attempt.slots].reshape(-1, size, attempt.count)
    factor: Floats = system.transpose(1, 0, 2).copy()
    for k in range(size):
        pivot = factor[k, k]
        factor[k] = factor[k] / np.sqrt(np.where(pivot > SMALLEST_PIVOT, pivot, np.inf))
        factor[k, :k] = 0
        factor[k + 1 :] -= factor[k, k + 1 : size, None] * factor[k]
    # u φₖ = step · φₖ₊₁ + shiftₖ · φₖ
    scale = windows[SCALE] * windows[H]
    step = np.divide(1, scale, out=np.zeros(scale.size), where=scale > 0)
    shifts = (windows[NODE:] - windows[CENTRE]) / windows[H]
    in_basis = factor[:, :size].copy()
    for power in range(1, size):
        in_basis = step * in_basis[:, 1:] + shifts[: size - power] * in_basis[:, :-1]
        factor[:, power] = in_basis[:, 0]
    return factor.reshape(-1, attempt.count)


def join_factors(left: Floats, right: Floats) -> Floats:
    """The factors of two chunks' rows together."""
    both = np.concatenate((left, right), axis=1)
    # Householder's method is accurate under very unequal weights if the heavy rows come first.
    order = np.argsort(-np.abs(both[..., : left.shape[1]]).max(axis=2), axis=1)
    sorted_rows = np.take_along_axis(both, order[..., None], axis=1)
    return np.asarray(np.linalg.qr(sorted_rows, mode="r"))[:, : left.shape[1]]


class _Fits(NamedTuple):
    """The joined factors and the windows of some targets."""

    at: Floats
    centres: Floats
    h: Floats
    r: Floats
    right_sides: Floats

    def solved(self, deriv: int) -> Floats:
        """R⁻ᵀ times the powers' derivatives at the targets."""
        r, u, orders = self.r, (self.at - self.centres) / self.h, range(self.r.shape[1])
        powers = [math.perm(k, deriv) * u ** max(k - deriv, 0) / self.h**deriv for k in orders]
        solved = np.column_stack(powers)
        for k in orders:
            solved[:, k] /= r[:, k, k]
            solved[:, k + 1 :] -= solved[:, k, None] * r[:, k, k + 1 :]
        return solved

    def g(self) -> Floats:
        """The equivalent kernel's coefficients, by (target, power)."""
        g = self.solved(0)
        for k in reversed(range(g.shape[1])):
            g[:, k] /= self.r[:, k, k]
            g[:, :k] -= g[:, k, None] * self.r[:, :k, k]
        return g

    def estimates(self, deriv: int) -> Floats:
        """The centred local fits, by (curve, target)."""
        return np.einsum("tk,tkm->mt", self.solved(deriv), self.right_sides)


def _fits_at(plan: Plan, joined: Floats, at: Floats) -> _Fits:
    """For targets that were planned for. One beyond the data gets the window of the last x."""
    own, size = np.searchsorted(plan.centres[:-1], at), plan.degree + 1
    return _Fits(at, plan.centres[own], plan.h[own], joined[own, :, :size], joined[own, :, size:])


def estimates(plan: Plan, joined: Floats, at: Floats, deriv: int) -> Floats:
    """The curves or a derivative, by (target, curve)."""
    fits = _fits_at(plan, joined, at)
    with np.errstate(all="ignore"):  # in gaps, where the line takes over, or refused below
        values, shares = fits.estimates(deriv), _local_shares(plan, fits)
    if blend := find_blend(plan.nearest, at, shares):
        values[:, blend.targets] = blend.mix(lambda x: _fits_at(plan, joined, x).estimates(deriv))
    return refuse_overflow(values.T if deriv else values.T + plan.typical_y)


def _local_shares(plan: Plan, fits: _Fits) -> Floats:
    x, count = plan.nearest, fits.at.size
    windows = new_windows(fits.centres, -np.inf, np.inf, plan.degree)
    # With every node at the centre, the basis is the powers of u.
    windows[H, :count], windows[SCALE, :count] = fits.h, 1 / fits.h
    windows[NODE:, :count] = fits.centres
    places = np.searchsorted(x, fits.centres)
    reach = np.full(count, plan.bandwidth * plan.kernel.reach)
    gaps = Gaps(x.take(places - 1, mode="clip"), x[places], reach, reach)
    return local_shares(windows, fits.g().T.copy(), *plan.kernel, *gaps, x, places)


def unit_leverages(plan: Plan, joined: Floats, at: Floats) -> Floats:
    """The leverage of a unit weight at each of some x of the data, as a column."""
    return np.square(_fits_at(plan, joined, at).solved(0)).sum(axis=1, keepdims=True)


def squared_weights(plan: Plan, joined: Floats, at: Floats, squared: Floats) -> Floats:
    """Σᵢ lᵢ² at each of some x of the data, as a column, given the joined `squared_factors`."""
    g = _fits_at(plan, joined, at).g()
    return np.square(_fits_at(plan, squared, at).r @ g[..., None]).sum(axis=1)
