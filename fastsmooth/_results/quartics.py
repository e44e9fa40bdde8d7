"""Any function of x as quartic pieces, which are halved wherever they miss it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

OfX = Callable[[Floats], Floats]
Tolerance = Callable[[Floats, Floats], Any]

_EIGHTHS = np.linspace(0, 1, 9)
_TO_POWERS = np.linalg.inv(np.vander(_EIGHTHS[::2]))
_TO_CHECKS = np.vander(_EIGHTHS[1::2], 5) @ _TO_POWERS
_SINGLE_ROUNDING = 2.0**-23
_MOST_ROUNDS = 40
_MOST_HALVINGS = 24
"""A jump is never matched, only cornered."""


@dataclass
class Quartics:
    """Each piece passes through five evenly spaced `values`, which are in units of `scale`.

    It is one of the stretches between `first_edges`, after so many `halvings`.
    """

    first_edges: Floats
    halvings: NDArray[np.uint8]
    values: NDArray[Any]
    offset: float
    scale: float

    @classmethod
    def through(
        cls,
        function: OfX,
        edges: Floats,
        tolerance: Tolerance,
        most: int,
        priority: Floats | float = 1.0,
    ) -> "Quartics":
        """Halve the pieces between `edges` until they are within ``tolerance(x, value)``.

        If `most` pieces are too few for that, they go to the worst misses, times `priority`.
        """
        x = edges[:-1, None] + np.diff(edges)[:, None] * _EIGHTHS
        x[:, -1] = edges[1:]
        y = function(x.ravel()).reshape(x.shape)
        halvings, priority = np.zeros(len(x)), np.broadcast_to(priority, len(x))
        allowed, excess, fresh = np.empty(x.shape), np.empty(len(x)), np.arange(len(x))
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            allowed[fresh], excess[fresh] = _misses(x[fresh], y[fresh], tolerance)
            excess[halvings == _MOST_HALVINGS] = 0
            chosen = _worst(excess, priority * 0.5 ** (halvings / 2), most - len(x))
            if not (chosen.size and rounds_left):
                break
            middles = x[chosen, :-1] + np.diff(x[chosen]) / 2
            found = function(middles.ravel()).reshape(middles.shape)
            halvings[chosen] += 1
            copies = np.bincount(chosen, minlength=len(x)) + 1
            halves = _halves(x[chosen], middles), _halves(y[chosen], found)
            x, y, allowed, excess, halvings, priority = (
                of_pieces.repeat(copies, axis=0)
                for of_pieces in (x, y, allowed, excess, halvings, priority)
            )
            fresh = np.flatnonzero(copies.repeat(copies) == 2)
            x[fresh], y[fresh] = halves
        offset = float(np.median(y))
        values = np.r_[y[:, :-1:2].ravel(), y[-1, -1]] - offset
        scale = float(np.abs(values).max()) or 1.0
        is_single_enough = (_SINGLE_ROUNDING * np.abs(y - offset) <= allowed).all()
        values = (values / scale).astype("f4" if is_single_enough else "f8")
        return cls(edges, halvings.astype(np.uint8), values, offset, scale)

    @cached_property
    def edges(self) -> Floats:
        """Where the pieces meet and end."""
        places = np.r_[0, np.cumsum(0.5 ** self.halvings.astype(float))]
        return np.asarray(np.interp(places, np.arange(self.first_edges.size), self.first_edges))

    def state(self) -> tuple[Any, ...]:
        """The fields, as plain values."""
        return self.first_edges, self.halvings, self.values, self.offset, self.scale

    def __call__(self, x: Floats) -> Floats:
        """The function, at points between the first and the last edge."""
        piece = np.searchsorted(self.edges[1:-1], x, "right")
        left = self.edges[piece]
        u = (x - left) / np.maximum(self.edges[piece + 1] - left, 1e-300)
        powers = _TO_POWERS @ self.values[4 * piece + np.arange(5)[:, None]]
        total = powers[0]
        for coefficient in powers[1:]:
            total = total * u + coefficient
        return self.offset + self.scale * total

    def quadrature(self) -> tuple[Floats, Floats]:
        """The nodes of each piece, as a row, and the weights that integrate it."""
        widths = np.diff(self.edges)[:, None]
        weights = 1 / np.arange(5, 0, -1) @ _TO_POWERS
        return self.edges[:-1, None] + widths * _EIGHTHS[::2], widths * weights


def _misses(x: Floats, y: Floats, tolerance: Tolerance) -> tuple[Floats, Floats]:
    """What is allowed at the nine points of some pieces, and each one's worst miss over that."""
    rounding = 1e-14 * np.abs(y.ravel()) + 1e-300
    allowed = np.maximum(tolerance(x.ravel(), y.ravel()), rounding).reshape(x.shape)
    excess = (np.abs(y[:, ::2] @ _TO_CHECKS.T - y[:, 1::2]) / allowed[:, 1::2]).max(axis=1)
    return allowed, np.where(np.diff(x).min(axis=1) > 0, excess, 0)


def _worst(excess: Floats, priority: Floats, room: int) -> NDArray[np.intp]:
    """The pieces to halve next. Where room is short the worst go first, as they may need more."""
    (missing,) = np.nonzero(excess > 1)
    if 4 * missing.size <= room or not missing.size:
        return missing
    score = (excess * priority)[missing]
    count = min(np.count_nonzero(score >= score.max() / 4), max(room, 0))
    return np.sort(missing[np.argsort(-score)[:count]])


def _halves(rows: Floats, middles: Floats) -> Floats:
    """Two rows of nine for each, given what lies between its entries."""
    both = np.empty((len(rows), 17))
    both[:, ::2], both[:, 1::2] = rows, middles
    return np.hstack((both[:, :9], both[:, 8:])).reshape(-1, 9)
