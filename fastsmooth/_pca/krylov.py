"""The leading eigenvectors of a covariance matrix that is known only by its products.

This is block Lanczos in Davidson's form: the basis grows by the residuals of its best vectors, and
starts again from those vectors when it is full.
"""

import math
from collections.abc import Callable

import numpy as np

from fastsmooth._runtime.compile import Floats

BLOCK = 16
"""A pass over the rows multiplies a multiple of this many vectors."""

TOLERANCE = 1e-8
"""A pair has converged when ‖Cv − λv‖ is at most this share of λ."""

_ROUNDING = 1e-14
"""The share of the largest λ below which a residual is rounding."""

SMALLEST_SHARE = _ROUNDING / TOLERANCE
"""Of the largest λ. Beside it, a smaller one gets under 8 digits."""

_SPARE = 4
_MOST_BLOCKS = 8
_KEPT_BLOCKS = 3

Product = Callable[[Floats], Floats]
Pairs = tuple[Floats, Floats]


def block_size(k: int) -> int:
    """The vectors in a block. With over k, no copy of a repeated eigenvalue is missed."""
    return -(-(k + _SPARE) // BLOCK) * BLOCK


def leading_in_stages(multiply: Product, p: int, k: int, passes: float) -> Pairs | None:
    """As `leading`; but pairs that drown beside the largest are sought again, without those."""
    values, axes = np.empty(0), np.empty((0, p))
    while len(values) < k:
        if (found := leading(multiply, p, k - len(values), passes, (values, axes))) is None:
            return None
        sound = found[0] >= SMALLEST_SHARE * found[0][0]
        if values.size and found[0][0] <= _ROUNDING**2 * values[0]:  # the rank is spent
            sound[:] = True
        new = found[1][sound]
        if not sound.all():  # one more product, since what they miss would pass for a small pair
            new = np.linalg.qr(np.vstack([axes, multiply(new)]).T)[0].T[len(axes) :]
        values, axes = np.append(values, found[0][sound]), np.vstack([axes, new])
    order = np.argsort(-values, kind="stable")
    return values[order], axes[order]


def leading(
    multiply: Product, p: int, k: int, passes: float, known: Pairs | None = None
) -> Pairs | None:
    """The k largest eigenvalues and their vectors, as rows; None if that needs more `passes`.

    `multiply` takes a block of row vectors V to VC. Pairs that are `known` are left out.
    """
    larger, outside = known or (np.empty(0), np.empty((0, p)))
    size = block_size(k)
    basis, images = np.empty((2, _MOST_BLOCKS * size, p))
    projected = np.empty((len(basis), len(basis)))
    new, used = np.random.default_rng(0).uniform(-1, 1, (size, p)), 0
    errors: list[float] = []
    while _in_reach(errors, passes):
        new = _orthonormal(new, basis[:used], outside)
        start, used = used, used + len(new)
        basis[start:used], images[start:used] = new, _without(multiply(new), outside)
        projected[start:used, :used] = images[start:used] @ basis[:used].T
        values, turn = np.linalg.eigh(projected[:used, :used])  # which reads the lower triangle
        values, turn = np.maximum(values[::-1], 0), turn.T[::-1].copy()
        axes = turn[:size] @ basis[:used]
        new = turn[:size] @ images[:used] - values[:size, None] * axes
        new /= values[0] or 1  # so that squares stay in range
        # Known pairs leave rounding in the rows' scores, so it counts by their square root.
        excess = math.sqrt(larger.max(initial=values[0]) / values[0]) if values[0] else 1.0
        rounding = _ROUNDING * excess * max(1.0, _ROUNDING * excess)
        allowed = np.maximum(TOLERANCE * values[:k] / (values[0] or 1), rounding)
        errors.append(float((np.linalg.norm(new[:k], axis=1) / allowed).max()))
        if errors[-1] <= 1:
            return values[:k], axes[:k]
        if used + size > len(basis):
            kept = _KEPT_BLOCKS * size
            basis[:kept], images[:kept] = turn[:kept] @ basis[:used], turn[:kept] @ images[:used]
            projected[:kept, :kept], used = np.diag(values[:kept]), kept
    return None


def _in_reach(errors: list[float], passes: float) -> bool:
    """Whether the passes that are left may suffice, if convergence goes twice as fast as lately."""
    left = passes - len(errors)
    if len(errors) < 5:
        return True
    return left * math.log(errors[-3] / errors[-1]) >= math.log(errors[-1]) and left > 0


def _without(rows: Floats, basis: Floats) -> Floats:
    return rows - rows @ basis.T @ basis if basis.size else rows


def _orthonormal(new: Floats, basis: Floats, outside: Floats) -> Floats:
    """Orthonormal rows that span what some rows add to two bases. Twice, which mends rounding."""
    for _ in range(2):
        new = _without(_without(new, basis), outside)
        gram = new @ new.T
        norms = np.sqrt(gram.diagonal()) + 1e-150
        values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
        clear = values > 1e-12
        new = (vectors[:, clear] / np.sqrt(values[clear])).T / norms @ new
    return new
