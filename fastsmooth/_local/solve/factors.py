"""Windows as triangular factors, which can be found for each chunk of rows and then joined.

A window's factor is the R of its weighted least-squares problem, in powers of u = (x − centre)/h,
with the right-hand sides beside it. Factors join by QR, which keeps the digits that adding their
normal equations would lose.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._local.kernels import Kernel
from fastsmooth._local.reduce.rows import SortedRows
from fastsmooth._local.reduce.windows import (
    CENTRE,
    NODE,
    REACH,
    SCALE,
    START,
    STOP,
    H,
    find_cuts,
    new_windows,
    with_spare_columns,
)
from fastsmooth._local.solve.attempts import Attempt, fit_windows
from fastsmooth._local.solve.equations import SMALLEST_PIVOT
from fastsmooth._local.solve.influence import Influences
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

_TARGETS_AT_A_TIME = 1 << 14


class Plan(NamedTuple):
    """The windows that the curve needs at some increasing targets."""

    kernel: Kernel
    bandwidth: float
    degree: int
    at: Floats
    nearest: Floats
    """The distinct x that are nearest to the targets."""
    centres: Floats
    """In order, the targets brought within the data's range, and the x on either side of them."""
    h: Floats
    reach: Floats
    typical_y: Floats
    """What is taken from each curve, to keep an offset out of the sums."""


def factors(chunk: Sample, plan: Plan) -> Floats:
    """A chunk's factors by (centre, power, power and then curve)."""
    rows, kernel, size = SortedRows(chunk), plan.kernel, plan.degree + 1
    y = rows.centred(chunk.y, plan.typical_y)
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
    # Column 0 of the basis times uᵖ is the column of uᵖ, and u φₖ = step · φₖ₊₁ + shiftₖ · φₖ.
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


class Factored(NamedTuple):
    """The joined factors and the windows of some targets."""

    at: Floats
    centres: Floats
    h: Floats
    r: Floats
    right_sides: Floats

    @classmethod
    def of(cls, plan: Plan, joined: Floats, at: Floats) -> Self:
        """For targets that were planned for. One beyond the data gets the window at that end."""
        own, size = np.searchsorted(plan.centres[:-1], at), plan.degree + 1
        return cls(at, plan.centres[own], plan.h[own], joined[own, :, :size], joined[own, :, size:])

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

    def influences(self) -> Influences:
        """The equivalent kernels. With every node at the centre, the basis is the powers of u."""
        windows = new_windows(self.centres, -np.inf, np.inf, self.r.shape[1] - 1)
        own = windows[:, : self.at.size]
        own[H], own[SCALE], own[NODE:] = self.h, 1 / self.h, self.centres
        return Influences(windows, self.g().T.copy())

    def estimates(self, deriv: int) -> Floats:
        """The centred local fits, by (curve, target)."""
        return np.einsum("tk,tkm->mt", self.solved(deriv), self.right_sides)
