"""The curves at Dask points: an array for an array, and a column for a column."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._data.checks import present_points
from fastsmooth._results.model import ChunkedModel, SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth.dask._arrays import as_array
from fastsmooth.dask._data import zoneless
from fastsmooth.dask._slabs import look_up
from fastsmooth.dask._tasks import map_chunks, on_one_core

Evaluator = Callable[[Floats], Floats]


class Models(NamedTuple):
    """A fit's models, and each one's columns among the `width` of y. An empty column has none."""

    each: Sequence[SourceModel]
    columns: Sequence[Ints]
    width: int


def positions(axis: Axis, points: da.Array) -> da.Array:
    """Points of one axis as floats, which are checked when they are computed."""
    return map_chunks(partial(_positions, zoneless(axis)), points)


def curves_at(models: Models, x: da.Array, deriv: int) -> da.Array:
    """All the curves at `positions`, side by side; NaN where one is missing."""

    def of(model: SourceModel) -> da.Array:
        if isinstance(model, ChunkedModel):
            return model.evaluate_lazily(x, deriv)
        return map_chunks(_evaluator(model, deriv), x, width=model.sample.n_curves)

    return side_by_side(models, [of(model) for model in models.each], x)


def side_by_side(models: Models, results: Sequence[da.Array], x: da.Array) -> da.Array:
    """Join a result of each model at x, with the curves in the order of y's columns."""
    if [own.size for own in models.columns] == [models.width]:
        return results[0]
    join = partial(_in_order, models.columns, models.width)
    # Only a fit without any model needs to read x again, for the number of rows.
    return map_chunks(join, *results or [x], width=models.width)


def curves_at_column(
    models: Models, axis: Axis, column: Any, deriv: int, names: Sequence[Any] | None
) -> Any:
    """A Series that lines up with a Dask Series of points; or a DataFrame, given curves' names.

    After a shuffle, the rows of a partition come in another order each time. So the result must be
    a step of the column's own graph, which takes whatever points it is handed.
    """
    column = column.map_partitions(partial(_column_of_positions, axis), meta=_no_rows(column, None))
    if any(isinstance(model, ChunkedModel) for model in models.each):
        # Such a step can be handed one shared value, but not a value for each partition.
        x = as_array(column, "x_new")
        values = curves_at(models, x, deriv)
        curves = dask.delayed(_table)(*(a.to_delayed(False).ravel().tolist() for a in (x, values)))
    else:
        each = [_evaluator(model, deriv) for model in models.each]
        evaluate = partial(_all_curves, models.columns, models.width, each)
        curves = dask.delayed(evaluate, traverse=False)
    return column.map_partitions(_on_partition, curves, names, meta=_no_rows(column, names))


def _positions(axis: Axis, points: Any) -> Floats:
    x = axis.positions(points, "x_new")
    present_points(x)
    return x


def _in_order(columns: Sequence[Ints], width: int, *blocks: Floats) -> Floats:
    values = np.full((len(blocks[0]), width), np.nan)
    for own, block in zip(columns, blocks, strict=False):
        values[:, own] = block
    return values


def _all_curves(columns: Sequence[Ints], width: int, each: list[Evaluator], x: Floats) -> Floats:
    return _in_order(columns, width, *[evaluate(x) for evaluate in each] or [x])


def _evaluator(model: SourceModel, deriv: int) -> Evaluator:
    return partial(_at_present, model.evaluator(deriv), model.sample.n_curves)


def _at_present(evaluate: Evaluator, width: int, x: Floats) -> Floats:
    present = ~np.isnan(x)
    if x.size and present.all():
        return evaluate(np.ascontiguousarray(x))
    values = np.full((x.size, width), np.nan)
    if present.any():
        values[present] = evaluate(x[present])
    return values


def _table(points: list[Floats], values: list[Floats]) -> Evaluator:
    """The curves as a function that knows only these points."""
    distinct, firsts = np.unique(np.concatenate(points), return_index=True)
    return partial(look_up, distinct, np.concatenate(values)[firsts])


def _column_of_positions(axis: Axis, points: Any) -> Any:
    return _labelled(_positions(axis, points)[:, None], points, None)


def _on_partition(x: Any, curves: Evaluator, names: Sequence[Any] | None) -> Any:
    return _labelled(on_one_core(curves, x.to_numpy()), x, names)


def _no_rows(column: Any, names: Sequence[Any] | None) -> Any:
    """The empty result by which Dask knows the others' type."""
    return _labelled(np.empty((0, 1 if names is None else len(names))), column._meta, names)


def _labelled(values: Floats, points: Any, names: Sequence[Any] | None) -> Any:
    import pandas as pd

    if names is None:
        return pd.Series(values[:, 0], index=points.index)
    return pd.DataFrame(values, index=points.index, columns=names)
