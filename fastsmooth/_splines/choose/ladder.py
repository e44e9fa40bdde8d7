"""The rule by which a penalized spline's knots grow, whichever solver scores them.

A *look* takes a ladder of nested knots, whose *rungs* double in size. Each curve settles on the
first rung that does as well as the finest, or else looks again at a longer ladder.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.criteria import Sums, automatic
from fastsmooth._select.noise import Noise

Flags = NDArray[np.bool_]

MOST_INTERVALS = 32768
_FEWEST_INTERVALS = 16
_FIRST_LOOK = 1024
"""The most intervals in the first look. Each further one has `_NEXT_LOOK` times as many."""
_NEXT_LOOK = 8

_DF_PER_PARAMETER = 0.4
"""A fit that uses more than this share of its parameters is limited by its knots."""
_GAIN_THAT_COUNTS = 2.0
"""In degrees of freedom's worth of noise: more knots must lower the score by more than this."""
_BLOCKS_SEEN = 4
"""The noise model sees detail in so many blocks together, where a parabola misses it."""

COSTLY = 300
"""Beyond this size, the sweeps cost more than another round of a search does."""
_STRIDE = 4
"""So many steps of a scan widen the smoother 2.4 times, which no dip that matters fits within."""


class Rung(Protocol):
    """Some curves on one set of knots each."""

    @property
    def size(self) -> Any:
        """The number of parameters, for all curves or for each."""

    @property
    def exact(self) -> Floats:
        """As `Summary.exact`."""

    @property
    def roughest(self) -> Any:
        """The first λ of its scan, which stands for 0 and may be far cheaper to solve at."""

    def scan(self) -> Floats:
        """As `Problem.scan`, in increasing order."""

    def sums(self, values: Floats) -> Sums:
        """As `Problem.sums`, for values that many curves share."""

    def leaves_detail(self, squares: Floats, df: Floats, price: Floats) -> Flags:
        """As `Summary.leaves_detail`, for mean squares."""


def looks(n: int, most: int = MOST_INTERVALS) -> Iterator[tuple[int, bool]]:
    """The most intervals of each look at n rows, and whether it is the last."""
    most = min(most, max(1 << n.bit_length(), _FEWEST_INTERVALS))
    intervals = min(max(1 << (n // 8).bit_length(), 64), _FIRST_LOOK)
    while intervals < most:
        yield intervals, False
        intervals *= _NEXT_LOOK
    yield most, True


def hides_detail(noise: Noise, rows_an_interval: Any) -> Flags:
    """Whether intervals are so long that even a free polynomial in each would miss some detail."""
    return _BLOCKS_SEEN * noise.finest_detail < rows_an_interval


def rungs_up_to(intervals: int) -> list[int]:
    """The number of intervals on each rung of a look."""
    return [_FEWEST_INTERVALS << k for k in range((intervals // _FEWEST_INTERVALS).bit_length())]


def thinned(count: int, size: int) -> Any:
    """Which of so many values of a scan to start from, for a spline of some size."""
    if size <= COSTLY:
        return slice(None)
    return np.r_[0 : count - 2 : _STRIDE, count - 2, count - 1]


def first_enough(ladder: Sequence[Rung], price: Floats, hidden: Flags, last: Any) -> Ints:
    """Each curve's first rung that has room to spare and scores as the finest does, at its λ.

    Only an exact fit is enough where detail is `hidden` from the finest, unless this is the `last`
    look. If no rung is enough, it takes the finest in that look, and otherwise −1.
    """
    finest, scan = ladder[-1], ladder[-1].scan()
    lam, fit, lowest = _best_fit(finest, scan, price)
    exact, seen = finest.exact, finest.leaves_detail(fit.squares, fit.df, price)
    resolved = last | ~(seen | hidden)
    tried, chosen = np.array([lam, lam]), np.full(price.size, -1)
    for number, rung in enumerate(ladder[:-1]):
        if not (waiting := chosen < 0).any():
            return chosen
        tried[1] = np.maximum(scan[0], rung.roughest)
        sums = rung.sums(np.where(waiting, tried, np.nan))
        score, unpenalised = automatic(sums, price)
        roomy = (sums.df[0] <= _DF_PER_PARAMETER * rung.size) & (score <= unpenalised)
        as_good = resolved & roomy & (score <= lowest + _GAIN_THAT_COUNTS * price)
        chosen[waiting & (as_good | (score <= exact))] = number
    enough = last | (lowest <= exact) | (resolved & (fit.df <= _DF_PER_PARAMETER * finest.size))
    return np.where((chosen < 0) & enough, len(ladder) - 1, chosen)


def _best_fit(rung: Rung, scan: Floats, price: Floats) -> tuple[Floats, Sums, Floats]:
    """Each curve's best λ of a scan, with its sums and its score. Of equals, the smoothest."""
    lams = scan if np.max(rung.size) <= COSTLY else _near_dips(rung, scan[:, 0], price)
    sums = rung.sums(lams)
    scores = automatic(sums, price)
    floored = np.where(np.isnan(lams + scores), np.inf, np.maximum(scores, rung.exact))
    best = len(lams) - 1 - floored[::-1].argmin(axis=0), np.arange(price.size)
    fit = Sums(sums.df[best], sums.residual_df[best], sums.squares[best])
    return np.broadcast_to(lams, scores.shape)[best], fit, scores[best]


def _near_dips(rung: Rung, scan: Floats, price: Floats) -> Floats:
    """For each curve, the values of a scan about the two lowest dips of its thinned scores."""
    tried = np.arange(scan.size)[thinned(scan.size, rung.size)][::-1]
    scores = np.maximum(automatic(rung.sums(scan[tried, None]), price), rung.exact)
    beside = np.pad(scores, ((1, 1), (0, 0)), constant_values=np.inf)
    dips = np.where((scores < beside[:-2]) & (scores <= beside[2:]), scores, np.inf)
    lowest = dips.argsort(axis=0, kind="stable")[:2]
    lowest[1] = np.where(np.isfinite(dips).sum(axis=0) > 1, lowest[1], lowest[0])
    around = np.vstack(tried[lowest] + np.arange(1 - _STRIDE, _STRIDE)[:, None, None])
    return scan[np.sort(around.clip(0, scan.size - 1), axis=0)]
