"""The smoothing spline with a λ for each gap between its knots."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._smoothing.reduce.knots import FIRST_CURVE, Knots
from fastsmooth._smoothing.solve.model import SmoothingModel


class LocalLam(NamedTuple):
    """λ at some increasing x, in the user's units. Its logarithm is straight between them.

    A single value holds everywhere, and only it may be 0 or infinite.
    """

    x: Floats
    lam: Floats

    @classmethod
    def constant(cls, lam: float) -> "LocalLam":
        """One λ for all x."""
        return cls(np.zeros(1), np.array([lam]))

    def in_gaps(self, knots: Floats) -> Floats:
        """λ before each knot and beyond the last. A gap has that of its middle."""
        if self.x.size == 1:
            return self.lam.repeat(knots.size + 1)
        lam, logs = np.empty(knots.size + 1), np.log(self.lam)

        def fill(start: int, stop: int) -> None:
            left, right = knots[start:stop], knots[start + 1 : stop + 1]
            np.exp(np.interp(left + (right - left) / 2, self.x, logs), out=lam[1:][start:stop])

        run_ranges(fill, knots.size - 1, 1 << 15)
        lam[0], lam[-1] = lam[1], lam[-2]
        return lam


class AdaptiveModel(SmoothingModel):
    """Splines that share a `LocalLam`. `start` is the one λ from which it was found."""

    def __init__(self, knots: Knots, local: LocalLam, start: Floats) -> None:
        self.local, self._start = local, start
        lam = local.lam[:1]
        knots.panel(FIRST_CURVE)  # now, so that the copies share it
        knots = copy(knots)
        knots.flexibility = np.empty(0)
        if local.x.size > 1:
            lam = np.array([knots.units.lam])
            knots.flexibility = lam / local.in_gaps(knots.x)
        super().__init__(knots, lam, "two-filter")

    def settings(self) -> State:
        return {"lam": self._start, "solver": self.solver, "local_lam": tuple(self.local)}

    @classmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        return cls(Knots(sample), LocalLam(*settings["local_lam"]), settings["lam"])

    def lam_at(self, x: Floats) -> Floats:
        """The λ of the gap that holds each point, as a column."""
        knots = self.knots.x
        return self.local.in_gaps(knots)[np.searchsorted(knots, x, "right"), None]

    def less_biased(self) -> "AdaptiveModel":
        rougher = self.local._replace(lam=self._less_biased_lam(self.local.lam))
        return AdaptiveModel(self.knots, rougher, self._start)
