"""Fitting every curve of the data under a loss: each has its own weights, and so its own passes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fastsmooth._data.door import SourceData
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._losses.curve_loss import CurveLoss
from fastsmooth._losses.deviance import Deviance
from fastsmooth._losses.options import Losses
from fastsmooth._losses.robust import Robust
from fastsmooth._reweighted.descent import WitnessedRows
from fastsmooth._reweighted.model import Place, ReweightedModel
from fastsmooth._reweighted.pseudo import pseudo_data
from fastsmooth._reweighted.robust import fit_robustly
from fastsmooth._reweighted.rounds import Found, fit_least_loss, pseudo_noise, settle
from fastsmooth._reweighted.smoother import Smoother
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.options import flag
from fastsmooth._runtime.threads import reusing_threads
from fastsmooth._select.choice import Choice, Piece, amounts_of, choose_for_all, naming
from fastsmooth._select.problem import Problems

D = TypeVar("D", bound=SourceData[Source])


def with_a_column_each(data: D, losses: Losses | None) -> D:
    """The data with a column of y for each of a sequence of quantiles."""
    if not (losses and losses.is_sequence):
        return data
    if data.many:
        raise ValueError(
            "a sequence for quantile cannot be combined with several columns of y or with by, "
            "since each gives the results a last axis; fit one quantile or one curve at a time"
        )
    k = len(losses.each)
    if isinstance(data.y, np.ndarray):
        refuse_oversize((len(data.y), k), "ask for fewer quantiles")
    names = tuple(f"quantile {loss.tau:g}" for loss in losses.each)  # type: ignore[attr-defined]
    return replace(data, y=data.y * np.ones(k), many=True, curve_names=names)


def fit_reweighted(
    data: SourceData[Source],
    smoother: Smoother,
    model_type: type[ReweightedModel],
    losses: Losses,
    given: Floats | None,
    shared: bool,
) -> Iterator[Piece]:
    """As `fit_curves`, for data from `with_a_column_each`."""

    def curves() -> Iterator[tuple[Ints, Source, CurveLoss]]:
        """Each curve's column, the rows to fit, and its loss."""
        groups = [np.arange(data.n_curves)] if losses.is_sequence else data.groups()
        for column in np.sort(np.concatenate([np.empty(0, np.int64), *groups]))[:, None]:
            loss = losses.each[column[0] * losses.is_sequence]
            with naming(data, column):
                yield column, *_for_rows(loss, data.sample(column), data.many)

    common = None
    if flag(shared, "shared") and data.n_curves > 1 and (given is None or len(given) > 1):
        common = _choose_shared(list(curves()), smoother, given, data.has_own_rows)
        given = common.values[None]

    def pieces() -> Iterator[Piece]:
        for column, rows, loss in curves():
            own = amounts_of(given, column)
            with naming(data, column):
                if own is not None and smoother.by_df and data.has_own_rows:
                    ((_, problem),) = smoother.problems(rows, None).split(own, False)
                    own = problem.within_reach(own)
                found = _fit_curve(rows, smoother, loss, own)
            yield Piece(
                column,
                model_type(data.sample(column), found),
                common.path if common else found.path,
            )

    if not losses.is_sequence:
        yield from pieces()
        return
    # Sorting the values at each x takes them no further from the true quantiles, which are sorted.
    each = list(pieces())
    among = [piece.model.found.curve for piece in each]
    ranks = np.argsort([loss.tau for loss in losses.each]).argsort()  # type: ignore[attr-defined]
    for (column, model, path), rank in zip(each, ranks.tolist(), strict=True):
        yield Piece(column, model_type(model.sample, model.found, Place(among, rank)), path)


@reusing_threads()
def _fit_curve(source: Source, smoother: Smoother, loss: CurveLoss, given: Floats | None) -> Found:
    rows = WitnessedRows(source, smoother, loss)
    if isinstance(loss, Robust):
        return fit_robustly(rows, loss, given)
    return fit_least_loss(rows, loss, given)


def _for_rows(loss: CurveLoss, rows: Source, is_one_of_many: bool) -> tuple[Source, CurveLoss]:
    """Refuses y that a family cannot have.

    Among many curves, one with no event at all is fitted as if half an event were spread over its
    rows. That is Jeffreys's prior, and keeps η finite.
    """
    if not isinstance(loss, Deviance):
        return rows, loss
    lows, highs, totals = zip(*rows.reduce(_outline), strict=True)
    low, high, mean = min(lows), max(highs), sum(totals) / rows.total_weight
    if is_one_of_many and low == high and low in loss.family.support and loss.family.can_separate:
        low = high = mean = abs(low - 0.5 / (max(rows.total_weight, rows.n_rows) + 1))
        rows = rows.changed(partial(_all_at, mean))
    return rows, Deviance(loss.family.for_data(low, high, mean, rows.total_weight / rows.n_rows))


def _all_at(value: float, rows: Sample) -> Sample:
    return rows.with_y(np.full(rows.y.shape, value))


def _outline(chunk: Sample) -> list[tuple[float, float, float]]:
    y = chunk.y[:, 0]
    return [(float(y.min()), float(y.max()), float(chunk.w @ y if chunk.w.size else y.sum()))]


def _choose_shared(
    curves: list[tuple[Ints, Source, CurveLoss]],
    smoother: Smoother,
    given: Floats | None,
    has_own_rows: bool,
) -> Choice:
    """By the mean score over the pseudo-data that each curve has at its own best amount."""

    def problems(rows: WitnessedRows, found: Found) -> Problems:
        pseudo = pseudo_data(found.loss, found.curve, rows.source, found.loss.longest_step)
        return smoother.problems(pseudo, pseudo_noise(pseudo, smoother, found))

    makers: list[Callable[[], Problems]] = []
    for _, source, loss in curves:
        rows = WitnessedRows(source, smoother, loss)
        makers.append(partial(problems, rows, settle(rows, loss, given)))
    return choose_for_all(makers, given, has_own_rows)
