"""Choosing for every curve of the data: each its own amount of smoothing, or one for all."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.door import SourceData
from fastsmooth._data.sample import take_columns
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.options import flag
from fastsmooth._select.problem import Problem, Problems
from fastsmooth._select.search import Path, Scores, minimize
from fastsmooth._select.swings import swings, without_swings

S = TypeVar("S", bound=Source)

_MOST_KEPT = 64
"""Many problems, each with its own rows, would outweigh y; so the others are made anew."""


class Choice(NamedTuple):
    """A value for all curves or one for each, and the path to it; None if it was given."""

    values: Floats
    path: NDArray[Any] | None

    @classmethod
    def best_on(cls, path: Path) -> "Choice":
        """The lowest point of each curve's path."""
        return cls(path.value[path.best()], path.records())


class Piece(NamedTuple):
    """Some columns of y, in increasing order; their model; and their paths, one a column."""

    columns: Ints
    model: Any
    path: NDArray[Any] | None


def fit_curves(
    data: SourceData[S], prepare: Callable[[S], Problems], given: Floats | None, shared: bool
) -> Iterator[Piece]:
    """Yield models that cover the columns of y. `given` is from `read_amounts`, or None."""
    common_path = None
    if flag(shared, "shared") and data.y.shape[1] > 1 and (given is None or len(given) > 1):
        value, common_path = _choose_for_all(data, prepare, given)
        given = value[None]
    for group in data.groups():
        for part, problem in prepare(data.sample(group)).split(_share(given, group), False):
            columns = group[part]
            values, path = choose(problem, _share(given, columns))
            if common_path is not None:
                path = np.broadcast_to(common_path, (len(common_path), columns.size))
            for own, model in problem.solve(values, np.arange(columns.size)):
                yield Piece(columns[own], model, None if path is None else take_columns(path, own))


def choose(problem: Problem, given: Floats | None) -> Choice:
    """Each curve's amount: the one given, the best of those given, or the best of all."""
    if given is not None and len(given) == 1:
        return Choice(problem.values_for(given)[0], None)
    return Choice.best_on(search(problem, given))


def search(problem: Problem, given: Floats | None) -> Path:
    """The scores of the given amounts, or of as many as it takes to find the best of all."""
    if given is None:
        path = minimize(problem.score, problem.scan(), problem.batch, problem.tolerance)
    else:
        path = Path.of(problem.score, problem.values_for(given))
    if not problem.rule.is_automatic:
        return path
    return without_swings(path, problem.price, problem.noise.correlation, partial(swings, problem))


def _share(given: Floats | None, columns: Ints) -> Floats | None:
    """The amounts that concern some columns."""
    return take_columns(given, columns) if given is not None and given.shape[1] > 1 else given


def _choose_for_all(
    data: SourceData[S], prepare: Callable[[S], Problems], given: Floats | None
) -> Choice:
    """The one amount with the lowest mean score over the curves."""

    def made(groups: list[Ints]) -> Iterator[Problem]:
        for group in groups:
            yield from (problem for _, problem in prepare(data.sample(group)).split(given, True))

    groups = data.groups()
    kept = list(made(groups[:_MOST_KEPT]))

    def problems() -> Iterator[Problem]:
        yield from kept
        yield from made(groups[_MOST_KEPT:])

    def own(problem: Problem, amounts: Floats) -> Floats:
        return amounts if given is None else problem.values_for(amounts)

    def mean_score(amounts: Floats) -> Scores:
        each = [problem.score(own(problem, amounts)) for problem in problems()]
        return Scores(*(np.hstack(part).mean(1, keepdims=True) for part in zip(*each, strict=True)))

    def any_swings(amount: Floats, df: Floats, _: Ints) -> NDArray[Any]:
        def some(problem: Problem) -> bool:
            m, value = problem.rows.n_curves, own(problem, amount[None])[0]
            return bool(swings(problem, value.repeat(m), df.repeat(m), np.arange(m)).any())

        return np.array([any(map(some, problems()))])

    if given is None:
        scans = [np.unique(scan[~np.isnan(scan)]) for scan in (p.scan() for p in problems())]
        ends = min(map(min, scans)), max(map(max, scans))
        scan = np.union1d(max(scans, key=len), ends)[:, None]
        path = minimize(mean_score, scan, kept[0].batch, kept[0].tolerance)
    else:
        path = Path.of(mean_score, given)
    if kept[0].rule.is_automatic:
        each = [(problem.price, problem.noise.correlation) for problem in problems()]
        price, correlation = np.hstack(each).mean(axis=1, keepdims=True)
        path = without_swings(path, price, correlation, any_swings)
    return Choice.best_on(path)
