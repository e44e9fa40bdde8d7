"""The model of one curve that was fitted under another loss than squared error."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._data.source import PerRow, Source
from fastsmooth._losses.deviance import Deviance
from fastsmooth._losses.links import through_link
from fastsmooth._losses.options import LOSSES
from fastsmooth._losses.robust import Robust
from fastsmooth._pickle import State
from fastsmooth._results.model import Linearised, Model, NoiseLaw, SourceModel, within_limits
from fastsmooth._reweighted.memory import Memory
from fastsmooth._reweighted.pseudo import pseudo_data
from fastsmooth._reweighted.rounds import Found
from fastsmooth._reweighted.smoother import LinearCurve
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property


class Place(NamedTuple):
    """A curve is the one of this `rank`, from the lowest, among several at each x."""

    among: Sequence[LinearCurve]
    rank: int


class ReweightedModel(SourceModel):
    """A curve, wherever its rows are. Its df and errors are those of the fit to its pseudo-data."""

    linear_type: ClassVar[type[Model]]

    def __init__(self, sample: Source, found: Found, place: Place | None = None) -> None:
        self.sample, self.found, self.place = sample, found, place
        loss = found.loss
        self.link = loss.family.link_name if isinstance(loss, Deviance) else None

    @staticmethod
    @abstractmethod
    def _curve_from(state: State) -> LinearCurve:
        """The reverse of `LinearCurve.state`."""

    @abstractmethod
    def _linear_on(self, rows: Source) -> SourceModel:
        """The least-squares model of some rows, with this one's settings."""

    def settings(self) -> State:
        """Those of the linear model, and the fit itself: finding it again takes many passes."""
        found, place = self.found, self.place
        return {
            **found.settings,
            "loss": (found.loss.keyword, found.loss.state()),
            "memory": tuple(found.memory),
            "curve": found.curve.state(),
            "about": found.about and found.about.state(),
            "place": ([curve.state() for curve in place.among], place.rank) if place else None,
        }

    @classmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        """The model with these settings on its rows."""
        own = dict(settings)
        (keyword, loss), curve, about, place = map(own.pop, ("loss", "curve", "about", "place"))
        memory = own.pop("memory")
        found = Found(
            LOSSES[keyword].from_state(loss),
            cls._curve_from(curve),
            own,
            memory=Memory(*memory),
            about=about and cls._curve_from(about),
        )
        return cls(sample, found, place and Place(list(map(cls._curve_from, place[0])), place[1]))

    @property
    def period(self) -> float:
        return self.found.curve.period

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        return self.evaluator(deriv)(x)

    def evaluator(self, deriv: int) -> Callable[[Floats], Floats]:
        return partial(through_link, self.link, self._before_link(), deriv)

    def predictor(self, x: Floats, deriv: int) -> Floats:
        return self._before_link()(x, deriv)

    def _before_link(self) -> Callable[[Floats, int], Floats]:
        curve = partial(_ranked, self.place) if self.place else self.found.curve.evaluate
        if limits := self.found.settings.get("limits"):
            curve = partial(within_limits, curve, limits)
        return curve

    @cached_property
    def linear(self) -> SourceModel:
        """The least-squares fit to the pseudo-data, which is η again."""
        return self._linear_on(pseudo_data(self.found.loss, self.found.curve, self.sample))

    @cached_property
    def linearised(self) -> Linearised:
        loss, constrained = self.found.loss, self.linear.linearised
        ranges = constrained.ranges if constrained else {}
        if self.link:
            # A link keeps the sign of the slope, and of no higher derivative.
            ranges = {order: ends for order, ends in ranges.items() if order < 2}
            if 0 in ranges:
                ranges[0] = tuple(loss.link.mean(np.array(ranges[0])))
        law = None
        if loss.has_noise_law:
            least = loss.known_factor * self.found.memory.copies
            law = NoiseLaw(loss.pseudo_variance, least, loss.known_variance)
        twin = constrained.model if constrained else self.linear
        return Linearised(twin, ranges, self.link, law, isinstance(loss, Robust), self.linear_type)

    def leverage(self) -> PerRow:
        return self.linear.leverage()

    @cached_property
    def df(self) -> Floats:
        return self.linear.df

    def rss(self) -> Floats:
        """With a family, Pearson's statistic."""
        return self.linear.rss() if self.link else super().rss()

    def robustness_weights(self) -> PerRow:
        """Those of the last weighted fit."""
        loss, about = self.found.loss, self.found.about
        assert isinstance(loss, Robust)
        assert about is not None
        return self.sample.map(partial(_robustness_weights, loss, about), width=1)


def _ranked(place: Place, x: Floats, deriv: int) -> Floats:
    values = np.hstack([curve.evaluate(x, 0) for curve in place.among])
    which = values.argsort(axis=1, kind="stable")[:, [place.rank]]
    if deriv:
        values = np.hstack([curve.evaluate(x, deriv) for curve in place.among])
    return np.take_along_axis(values, which, axis=1)


def _robustness_weights(loss: Robust, about: LinearCurve, rows: Sample) -> Floats:
    return loss.weights(rows.x, rows.y[:, 0], rows.w, about.evaluate(rows.x, 0)[:, 0])[:, None]
