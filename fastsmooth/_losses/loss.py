"""What the reweighting loop needs of a loss: its value and two derivatives at each row."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from fastsmooth._runtime.compile import Floats


class Working(NamedTuple):
    """A loss near the linear predictor η, row by row.

    At η + δ it is about ``deviance − 2·score·δ + weight·δ²``. So a Newton step is the least-squares
    fit to η + score/weight with these weights. A weight may be 0: prefer sums of `score` to that
    quotient.
    """

    deviance: Floats
    score: Floats
    weight: Floats

    def times(self, w: Floats) -> "Working":
        """With the rows' own weights, which may be `UNIT_WEIGHTS`."""
        return Working(*(field * w for field in self)) if w.size else self

    def moved(self, step: Floats) -> "Working":
        """The same parabola, seen from η + step."""
        score = self.score - self.weight * step
        return Working(self.deviance - step * (self.score + score), score, self.weight)


class Loss(ABC):
    """A loss of y and η. It is immutable and small, since it travels with each task."""

    @abstractmethod
    def working(self, y: Floats, eta: Floats) -> Working:
        """The loss near η. Where η is absurd the deviance may be infinite, with no warning."""
