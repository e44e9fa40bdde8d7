"""What a row of the table is made of. `d` is always the namespace that a data maker returned."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

Data = SimpleNamespace


@dataclass(frozen=True)
class Peer:
    """A Python library. ``call(module, d)`` is timed; we should be `target` times faster.

    ``result(returned, d)``, which is not timed, turns what it returned into what `error` takes.
    """

    name: str
    module: str
    call: Callable[[ModuleType, Data], Any]
    _: KW_ONLY
    result: Callable[[Any, Data], Any] = lambda returned, d: returned
    target: float | None = None


@dataclass(frozen=True)
class RPeer:
    """R code, timed inside R, that sees the data's arrays and numbers as variables.

    `setup` runs before it and `result` after it, untimed. `result` sees the code's value as `fit`,
    and reaches `error` as a flat array.
    """

    name: str
    code: str
    _: KW_ONLY
    result: str = "fit"
    setup: str = ""
    package: str = "stats"
    target: float | None = None


@dataclass(frozen=True)
class Own:
    """Another call of ours, on the same or its own data. The case may cost `at_most` times it."""

    name: str
    call: Callable[[Data], Any]
    _: KW_ONLY
    data: Callable[[], Data] | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Case:
    """A timed call of ours. ``error(returned, d)`` measures our result and each peer's."""

    name: str
    work: str
    _: KW_ONLY
    data: Callable[[], Data]
    call: Callable[[Data], Any]
    error: Callable[[Any, Data], float] | None = None
    peers: Sequence[Peer | RPeer | Own] = ()


@dataclass(frozen=True)
class Figure:
    """Any other number, such as a start-up time or bytes a point."""

    name: str
    work: str
    _: KW_ONLY
    measure: Callable[[], float]
    unit: str
    at_most: float | None = None


def noisy_sine(n, *, ordered=False, seed=0):
    """The usual data of one variable: `x` uniform on [0, 1], `truth`, and `y` with noise of 0.3."""
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(n)) if ordered else rng.random(n)
    truth = np.sin(8 * x)
    return Data(x=x, y=truth + rng.normal(0, 0.3, n), truth=truth)


def rms_error(values, d):
    """The root mean squared distance from ``d.truth``."""
    return float(np.sqrt(np.mean((np.ravel(values) - np.ravel(d.truth)) ** 2)))
