"""What the fit of one curve needs of its loss, which may depend on the noise at each x."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastsmooth._data.sample import phase_of
from fastsmooth._losses.along import Along, Bins, bin_sums
from fastsmooth._losses.links import LINKS, Link
from fastsmooth._losses.loss import Working
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats

_ROUNDING = 1e-13
"""Of the size of y."""
_FINEST = 1e-7
"""Of the range of the curve: noise below this is as good as none."""

OfRows = Callable[[Floats, Floats, Floats, Floats], Floats]
"""A function of some rows' x, y, weights and η."""


class Evidence(NamedTuple):
    """Some rows of the data in the order of their `bins`, and a fit so far, whose curve is η.

    `leverage` is that fit's degrees of freedom over the number of all its rows. If there are more
    than these, `add_up` sums a function over them all, in one pass.
    """

    bins: Bins
    y: Floats
    eta: Floats
    leverage: float
    add_up: Callable[[OfRows], Floats] | None = None

    def local_mean(self, values: OfRows) -> Along:
        """As `Bins.local_mean`, over all the rows."""
        bins = self.bins
        task = partial(_sums_of, values, bins.edges, bins.period)
        sums = self.add_up(task) if self.add_up else task(bins.x, self.y, bins.w, self.eta)
        return bins.mean_from(sums)

    @property
    def negligible(self) -> float:
        """A positive size of residual that is too small to measure the noise by."""
        low, high = self.eta.min(), self.eta.max()
        return float(_FINEST * (high - low) + _ROUNDING * max(-low, high)) + 1e-100


def _sums_of(
    values: OfRows, edges: Floats, period: float, x: Floats, y: Floats, w: Floats, eta: Floats
) -> Floats:
    return bin_sums(edges, phase_of(x, period), w, values(x, y, w, eta))


@dataclass(frozen=True)
class CurveLoss(ABC):
    """A loss for each unit of a row's weight. It is small, since it travels with each task.

    It can be used once it has been `tuned`. Positions are x; `w` may be `UNIT_WEIGHTS`.
    """

    keyword: ClassVar[str]
    """The option that asks for it."""
    longest_step: ClassVar[float] = np.inf
    """How far from η a pseudo-observation may lie, where the loss grows faster than a parabola."""
    has_noise_law: ClassVar[bool] = False
    """Whether the loss knows how the noise of its pseudo-data varies. The residuals nearby would
    not show where rare events are possible."""
    damping: ClassVar[float] = 0.0
    """The share of the expected weight that steadies the first steps, where most rows have none."""

    @property
    def link(self) -> Link:
        """The way from η to the curve."""
        return LINKS["identity"]

    @property
    def known_variance(self) -> float:
        """The variance of independent pseudo-data of weight 1, as far as the loss knows; or 0."""
        return 0.0

    @property
    def known_factor(self) -> float:
        """Likewise, what `pseudo_variance` is to be multiplied by."""
        return self.known_variance

    @property
    def least_variance(self) -> float:
        """The least that a degree of freedom is charged, if the rows are independent."""
        return self.known_variance

    @property
    def is_baseline(self) -> bool:
        """Whether the curve should pass by the peaks on one side, and so needs a stiff start."""
        return False

    def for_choosing(self) -> "CurveLoss":
        """The loss on whose pseudo-data the smoothness is chosen."""
        return self

    def start(self, y: Floats, some: Floats) -> Floats:
        """Values whose least-squares fit is a first η, given `some` y from all over the data."""
        return y

    @abstractmethod
    def tuned(self, evidence: Evidence) -> Self:
        """The loss that suits the noise about a fit."""

    @abstractmethod
    def working(self, x: Floats, y: Floats, w: Floats, eta: Floats) -> Working:
        """The loss near η. The weights of its parabola are the observed ones."""

    @abstractmethod
    def expected_weight(self, x: Floats, eta: Floats) -> Floats:
        """The mean of the loss's curvature over the noise, which is positive."""

    def score_and_expected_weight(
        self, x: Floats, y: Floats, w: Floats, eta: Floats
    ) -> tuple[Floats, Floats]:
        """What pseudo-data are made of. Override where the two share their work."""
        return self.working(x, y, w, eta).score, self.expected_weight(x, eta)

    @abstractmethod
    def reach(self, x: Floats) -> Floats | float:
        """About how far η can move before the expected weights change."""

    def pseudo_variance(self, x: Floats, weight: Floats) -> Floats:
        """With `has_noise_law`, Var(z)·weight for pseudo-data of these weights, up to a factor."""
        return np.ones(x.size)

    def state(self) -> State:
        """Plain data for `from_state`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: tuple(v) if isinstance(v, Along) else v for k, v in values.items()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The reverse of `state`."""
        return cls(**{k: Along(*v) if isinstance(v, tuple) else v for k, v in state.items()})
