"""MARS on Dask: the table becomes a source of rows, and `fastsmooth._mars` does the work."""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from fastsmooth._data.checks import (
    Tally,
    check_nan_policy,
    check_weights_shape,
    check_y_shape,
    refuse_infinite,
)
from fastsmooth._data.frames import column_names
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._data.tables import Schema, Table
from fastsmooth._mars.fit import MARSFit, predict
from fastsmooth._mars.function import response_names
from fastsmooth._mars.model import Contents, fit_source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth.dask._arrays import (
    first_pass,
    float_columns,
    is_frame,
    read_arrays,
    refuse_shuffled,
    width_of,
)
from fastsmooth.dask._sample import ChunkedSample, Outline
from fastsmooth.dask._tables import encoded, learn_schema, map_rows
from fastsmooth.dask._tasks import map_chunks, one_per_chunk


class DaskMARSFit(MARSFit):
    """A `fastsmooth.MARSFit` whose per-row results are lazy for Dask data.

    Predictions for a Dask DataFrame line up with it. `fitted` and `residuals` are Dask arrays.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.arange(100, chunks=50)
    >>> fsd.mars(x, 2 * x).fitted.chunks
    ((50, 50),)
    """

    def __init__(self, schema: Schema, contents: Contents, X: da.Array, y: da.Array) -> None:
        super().__init__(schema, contents)
        self._rows = X, y
        self._in_memory = MARSFit(schema, contents)

    def __call__(self, X_new: Any, scale: str = "response") -> Any:
        """Predict; lazily for Dask data, as a Series or DataFrame if they are one."""
        if not dask.is_dask_collection(X_new):
            return super().__call__(X_new, scale=scale)
        names = self._contents.responses
        task = partial(self._in_memory, scale=scale)
        return map_rows(task, X_new, "X_new", names if self._contents.many else names[0])

    def basis(self, X: Any) -> Any:
        """The terms at the rows of X, as columns; lazily for Dask data."""
        if not dask.is_dask_collection(X):
            return super().basis(X)
        return map_rows(self._in_memory.basis, X, "X", tuple(map(str, self.terms)))

    @property
    def fitted(self) -> Any:
        """The prediction at each input row."""
        return self._per_row(None)

    @property
    def residuals(self) -> Any:
        """``y - fitted``."""
        return self._per_row(self._rows[1])

    def _per_row(self, y: da.Array | None) -> da.Array:
        refuse_shuffled(self._rows[0], "fitted" if y is None else "residuals", "fit(frame)")
        task = partial(_fitted_or_residuals, self._in_memory)
        return self._shaped(map_chunks(task, self._rows[0], y, width=len(self._contents.responses)))

    def __reduce__(self) -> tuple[Any, ...]:
        return DaskMARSFit, (self._schema, self._contents, *self._rows)


def _fitted_or_residuals(fit: MARSFit, X: Any, y: Any) -> Floats:
    fitted = predict(fit, Table(float_columns(X, "X"), Schema(width_of(X))))
    return fitted if y is None else float_columns(y, "y") - fitted


class _TableSurvey(NamedTuple):
    """What the first pass learns. Surveys add up, to lists with an item for each block."""

    rows: list[int]
    usable: list[int]
    weight: float
    tallies: tuple[Tally, ...]
    gaps: tuple[Ints, ...]


def _blocks(X: Any, y: Any, w: Any) -> list[Floats]:
    given = {"X": X, "y": y, "weights": w}
    return [float_columns(block, name) for name, block in given.items() if block is not None]


def _usable_rows(first: int, X: Any, y: Any, w: Any) -> Sample:
    """The complete rows of positive weight, as `selection` takes them, numbered from `first`."""
    X, y, *weights = _blocks(X, y, w)
    matrix, w = np.hstack([X, y]), weights[0][:, 0] if weights else UNIT_WEIGHTS
    usable = ~np.isnan(matrix).any(axis=1) & (w > 0 if weights else True)
    if not usable.all():
        matrix, w = matrix[usable], w[usable] if weights else w
    return Sample(first + np.arange(float(len(matrix))), np.ascontiguousarray(matrix), w)


def _read(first: int | None, table: tuple[Any, ...], _: None) -> Sample:
    return _usable_rows(first or 0, *table)


def _together(*blocks: Any) -> tuple[Any, ...]:
    return blocks


def _survey(X: Any, y: Any, w: Any) -> _TableSurvey:
    blocks, rows = _blocks(X, y, w), _usable_rows(0, X, y, w)
    with np.errstate(over="ignore"):  # weights that large are refused
        weight = rows.total_weight
    gaps = tuple(np.isnan(block).sum(axis=0) for block in blocks)
    return _TableSurvey([len(X)], [rows.n_rows], weight, tuple(map(Tally.of, blocks)), gaps)


def _check(found: _TableSurvey, names: tuple[Any, Any], nan_policy: str) -> None:
    """Raise what `fastsmooth.mars` would, given the names of the columns of X and of y."""
    if not sum(found.rows):
        raise ValueError("X is empty: there are no rows to fit")
    X, y, *weights = found.tallies
    refuse_infinite("X", X.infinite)
    y.check("y")
    for tally in weights:
        tally.check("weights")
        tally.check_weights()
    if nan_policy == "raise" and any(tally.missing for tally in found.tallies):
        arguments = zip(["X", "y", "weights"], found.gaps, [*names, ()], strict=False)
        missing = [Missing(name, gaps.sum(), gaps > 0, labels) for name, gaps, labels in arguments]
        refuse_missing(missing, sum(found.usable), sum(found.rows))
    if not sum(found.usable):
        raise ValueError("no rows are left to fit: each has a missing value or a weight of 0")


def _source(arrays: dict[str, da.Array], found: _TableSurvey) -> ChunkedSample:
    firsts = np.cumsum([0, *found.usable]).tolist()
    ranges = [(first, stop - 1) for first, stop in pairwise(firsts) if stop > first]
    blocks = map_chunks(_together, *arrays.values(), width=1, dtype=object)
    width = width_of(arrays["X"]) + width_of(arrays["y"])
    parts = one_per_chunk(firsts[:-1]), blocks, None
    return ChunkedSample(parts, _read, tuple(found.usable), width, Outline(ranges, found.weight))


def mars(
    X: Any,
    y: Any,
    *,
    family: str = "gaussian",
    max_degree: int = 1,
    max_terms: int | None = None,
    threshold: float | None = None,
    penalty: float | None = None,
    min_span: int | None = None,
    end_span: int | None = None,
    linear: Any = None,
    cautious: bool = True,
    weights: Any = None,
    nan_policy: str = "raise",
) -> DaskMARSFit:
    """As `fastsmooth.mars`, for a Dask array or DataFrame. It gives the same model.

    Up to 65,536 rows are gathered. Of more, a sample is: at most about 50,000 rows, and 20 for
    each category. The rest is read in about 10 to 20 passes; with a `family`, several times as
    many.

    Parameters
    ----------
    X : dask.array.Array or dask.dataframe.DataFrame, shape (n, p)
        A DataFrame may hold text, categories and dates, which take one more pass.
    y : Dask array, Series or DataFrame, shape (n,) or (n, m)
        Its rows are matched with those of X by position.
    family, max_degree, max_terms, threshold, penalty, min_span, end_span, linear, cautious
        As in `fastsmooth.mars`.
    weights, nan_policy
        As in `fastsmooth.mars`.

    Returns
    -------
    DaskMARSFit

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.arange(200_000, chunks=50_000) % 50
    >>> print(fsd.mars(x, 3 + 2 * da.maximum(x - 20, 0)))
    y = 3
      + 2 * max(0, x0 - 20)
    """
    check_nan_policy(nan_policy)
    schema = learn_schema(X)
    arrays = read_arrays(X=encoded(X, schema), y=y, weights=weights)
    check_y_shape(arrays["y"].shape, np.nan)
    if weights is not None:
        check_weights_shape(arrays["weights"].shape, arrays["X"].shape[0], 1)
    arrays, found = first_pass(_survey, arrays)
    named = y._meta if is_frame(y) else None if dask.is_dask_collection(y) else y
    _check(found, (schema.names, column_names(named)), nan_policy)
    contents = fit_source(
        _source(arrays, found),
        schema,
        response_names(named, width_of(arrays["y"])),
        many=arrays["y"].ndim == 2,
        family=family,
        max_degree=max_degree,
        max_terms=max_terms,
        threshold=threshold,
        penalty=penalty,
        min_span=min_span,
        end_span=end_span,
        linear=linear,
        cautious=cautious,
    )
    return DaskMARSFit(schema, contents, arrays["X"], arrays["y"])
