"""Fitting every curve of the data: by group, each with its own amount of smoothing or all alike."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from fastsmooth._data.arrays import as_floats
from fastsmooth._data.door import SourceData
from fastsmooth._data.sample import take_columns
from fastsmooth._data.source import Source
from fastsmooth._results.model import Piece, Problem
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag
from fastsmooth._select.search import Scores, best_of, minimize

S = TypeVar("S", bound=Source)
Prepare = Callable[[S], Problem]

_MOST_KEPT = 16


def read_amounts(values: Any, name: str, m: int, *, positive: bool = False) -> Floats:
    """An amount of smoothing, as candidates of shape (k, 1) or one for each curve, (1, m)."""
    array = as_floats(values, name)
    if not array.size or (array.ndim > 1 and array.shape != (1, m)):
        raise ValueError(
            f"{name} must be a number, a sequence of candidates, or one value for each curve, "
            f"of shape (1, {m}); got shape {array.shape}"
        )
    allowed = array > 0 if positive else array >= 0
    if not allowed.all():
        limit = "positive" if positive else "0 or more"
        raise ValueError(f"{name} must be {limit}; got {array[~allowed][0]}")
    return array.copy() if array.ndim == 2 else array.reshape(-1, 1).copy()


def read_lam_or_df(lam: Any, df: Any, m: int) -> Floats | None:
    """Whichever of `lam` and `df` was given, as `read_amounts` returns it."""
    if lam is not None and df is not None:
        raise ValueError("lam and df both set the amount of smoothing; give only one")
    if df is not None:
        return read_amounts(df, "df", m)
    return None if lam is None else read_amounts(lam, "lam", m)


def fit_curves(
    data: SourceData[S], prepare: Prepare[S], given: Floats | None, shared: bool
) -> Iterator[Piece]:
    """Yield models that cover the columns of y. `given` is from `read_amounts`, or None."""
    path = None
    if flag(shared, "shared") and data.y.shape[1] > 1 and (given is None or len(given) > 1):
        given, path = _choose_for_all(data, prepare, given)
    for group in data.groups():
        own = take_columns(given, group) if given is not None and given.shape[1] > 1 else given
        for columns, model, own_path in prepare(data.sample(group)).pieces(own):
            if path is not None:
                own_path = np.broadcast_to(path, (len(path), columns.size))
            yield Piece(group[columns], model, own_path)


def _choose_for_all(
    data: SourceData[S], prepare: Prepare[S], given: Floats | None
) -> tuple[Floats, Any]:
    """The one value with the lowest mean score over the curves, and its path."""
    groups = data.groups()
    # Many problems, each with its own rows, would outweigh y many times; so they are made anew.
    kept = [prepare(data.sample(group)) for group in groups[:_MOST_KEPT]]

    def problems() -> Iterator[Problem]:
        yield from kept
        yield from (prepare(data.sample(group)) for group in groups[_MOST_KEPT:])

    def mean_score(values: Floats) -> Scores:
        each = [p.score(values if given is None else p.values_for(values)) for p in problems()]
        return Scores(*(np.hstack(part).mean(1, keepdims=True) for part in zip(*each, strict=True)))

    if given is not None:
        value, path = best_of(mean_score, given)
    else:
        scans = [problem.scan() for problem in problems()]
        ends = min(map(min, scans)), max(map(max, scans))
        scan = np.union1d(max(scans, key=len), ends)
        value, path = minimize(mean_score, scan, kept[0].batch, kept[0].tolerance)
    return value[None], path
