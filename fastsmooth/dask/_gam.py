"""Additive models on Dask: the door to the same rows that `fastsmooth.gam` fits."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastsmooth._data.arrays import as_floats, unwrap
from fastsmooth._data.categories import is_categorical
from fastsmooth._data.checks import check_nan_policy
from fastsmooth._data.sample import Sample
from fastsmooth._gam.choose.search import Search
from fastsmooth._gam.estimate import estimate_of
from fastsmooth._gam.fit import GAMFit, PerRow, fitted_predictor
from fastsmooth._gam.function import check_vector_shape, names_of, read_request
from fastsmooth._gam.rows import Cleaning, Survey, gather, settle, survey
from fastsmooth._gam.sources import is_made_from
from fastsmooth._gam.variables import Variable, read_formula, stack
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth.dask._arrays import (
    ROWS_TO_DRAW,
    first_pass,
    float_columns,
    is_frame,
    read_arrays,
    refuse_shuffled,
    some_rows,
)
from fastsmooth.dask._data import zoneless
from fastsmooth.dask._sample import ChunkedSample, Outline
from fastsmooth.dask._tables import map_rows
from fastsmooth.dask._tasks import map_chunks


class DaskGAMFit(GAMFit):
    """A `fastsmooth.GAMFit` whose rows stay in Dask.

    `fitted` and `residuals` are lazy Dask arrays. Predictions for a Dask DataFrame line up with it.
    It pickles as its `compact` form.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> X = da.linspace(0, 1, 1000, chunks=250)[:, None]
    >>> fsd.gam(X, 2 * X[:, 0]).fitted.chunks
    ((250, 250, 250, 250),)
    """

    def __call__(
        self, X_new: Any, scale: str = "response", *, offset: Any = None, exclude: Any = ()
    ) -> Any:
        """As `fastsmooth.GAMFit`, but lazily for rows in Dask; for a frame, as a Series."""
        predict = partial(self.compact(), scale=scale, offset=offset, exclude=exclude)
        if not dask.is_dask_collection(X_new):
            return predict(X_new)
        if not (offset is None or np.isscalar(offset)):
            raise TypeError("for rows in Dask, offset must be a number or the name of a column")
        return map_rows(predict, X_new, "X_new", "fitted")

    @cached_property
    def fitted(self) -> da.Array:
        """The fitted mean at each input row, lazily."""
        refuse_shuffled(self._per_row.eta, "fitted and residuals", "fit(frame)")
        return map_chunks(self._estimate.family.link.mean, self._per_row.eta)

    @cached_property
    def residuals(self) -> da.Array:
        """``y - fitted``, lazily."""
        return self._per_row.y - self.fitted

    def _rows_to_draw(self) -> PerRow:
        return PerRow(*some_rows(ROWS_TO_DRAW / len(self._per_row.y), *self._per_row))

    def _state(self) -> dict[str, Any]:
        return self.compact()._state()


def gam(
    X: Any,
    y: Any,
    *,
    terms: str | None = None,
    family: str = "gaussian",
    link: str | None = None,
    offset: Any = None,
    quantile: float | None = None,
    select: bool = False,
    correlation: float | str = "auto",
    weights: Any = None,
    nan_policy: str = "raise",
) -> DaskGAMFit:
    """As `fastsmooth.gam`, for a Dask DataFrame or array. The fit is that of the rows in memory.

    A Gaussian model takes four passes, and two more each time that a basis grows. Other families
    take a few more. A chunk sends a matrix of the number of coefficients squared.

    Parameters
    ----------
    X : dask.dataframe.DataFrame or dask.array.Array, shape (n, p)
        In any chunks.
    y, offset, weights : Dask arrays or Dask DataFrame columns, or the names of columns of X
        As in `fastsmooth.gam`.
    terms, family, link, quantile, select, correlation, nan_policy
        As in `fastsmooth.gam`.

    Returns
    -------
    DaskGAMFit

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> X = da.random.default_rng(0).random((50_000, 2), chunks=(10_000, 2))
    >>> fit = fsd.gam(X, da.sin(3 * X[:, 0]) + X[:, 1], terms="s(x0, k=20) + x1")
    >>> fit([[0.5, 1]]).round(3)
    array([1.997])
    """
    check_nan_policy(nan_policy)
    columns, roles = _named_columns(X), {"y": y, "weights": weights, "offset": offset}
    is_source = partial(_is_source, columns, y)
    formula = read_formula(terms, columns, _has_levels, _are_same, is_source, roles)
    request = read_request(formula, family, link, select, correlation, offset, quantile)
    variables = _learn(columns, formula.variables)

    given = {role: columns[v] if isinstance(v, str) else v for role, v in roles.items()}
    for j, variable in enumerate(variables):
        given[f"X[{variable.name!r}] ({j})"] = _coded(columns[variable.name], variable)
    arrays = read_arrays(**given)
    for role in roles:
        if arrays[role] is not None:
            check_vector_shape(arrays[role].shape, role, np.nan)
    arrays, surveys = first_pass(partial(_survey, variables), arrays)
    found = sum(surveys[1:], surveys[0])
    settled, clean = settle(variables, found, nan_policy)

    lazy = partial(map_chunks, rows=[each.rows for each in surveys])
    y_, w_, *others = arrays.values()
    response = lazy(partial(float_columns, name="y"), y_, width=1)
    w = None if w_ is None else lazy(partial(float_columns, name="weights"), w_, width=1)
    width = len(variables) + request.has_offset
    matrix = lazy(partial(_matrix, variables), y_, *others, width=width)
    ranges = [tuple(each.ranges[:, -1]) for each in surveys if each.counted]
    counts = tuple(each.counted for each in surveys)
    source = ChunkedSample(
        (response, matrix, w),
        partial(_clean_rows, clean),
        counts,
        width,
        Outline(ranges, found.weight),
    )

    search = Search(gather(source, partial(_take, source), settled, found), request)
    estimate = estimate_of(search, search.best())
    predictor = partial(fitted_predictor, estimate, request.has_offset, clean)
    eta = map_rows(predictor, matrix, "X", "eta")
    return DaskGAMFit(
        estimate,
        names_of(columns, roles),
        PerRow(response[:, 0], None if w is None else w[:, 0], eta),
    )


def _named_columns(X: Any) -> dict[str, Any]:
    if is_frame(X):
        frame = X if X.ndim == 2 else X.to_frame(name=X.name or "x0")
        return {str(label): frame[label] for label in frame.columns}
    if not dask.is_dask_collection(X):
        raise TypeError(
            f"X must be a Dask DataFrame or array; got {type(X).__name__}, for which there is "
            "fastsmooth.gam"
        )
    array = read_arrays(X=X)["X"]
    if array.ndim == 1:
        return {"x0": array}
    # Unlike slices, these fuse with the tasks that use them, so no column is ever stored.
    take = partial(map_chunks, width=1, dtype=array.dtype)
    return {f"x{j}": take(partial(_column, j), array) for j in range(array.shape[1])}


def _column(j: int, block: Any) -> Any:
    return block[:, j : j + 1]


def _has_levels(column: Any) -> bool:
    return is_frame(column) and is_categorical(column._meta_nonempty)


def _are_same(column: Any, values: Any) -> bool:
    return dask.is_dask_collection(values) and column.__dask_keys__() == values.__dask_keys__()


def _is_source(columns: dict[str, Any], y: Any, name: str) -> bool:
    """Whether y has a column's name and is made from it, which reads the first partition."""
    if not (is_frame(y) and is_frame(columns[name]) and y.ndim == 1 and y.name == name):
        return False
    column, made = dask.compute(columns[name].partitions[0], y.partitions[0])
    return len(column) == len(made) and is_made_from(column, made, True)


def _learn(columns: dict[str, Any], wanted: Sequence[tuple[str, bool]]) -> list[Variable]:
    """Each variable from a few of its values. Levels, times and 64-bit integers take a pass."""

    def telling(column: Any, as_levels: bool) -> Any:
        column = column[:, 0] if column.ndim == 2 else column
        if as_levels:
            return column.drop_duplicates() if is_frame(column) else da.unique(column)
        if column.dtype.kind in "fb" or getattr(column.dtype, "itemsize", 8) < 8:
            return np.empty(0)
        if is_frame(column):
            return column.map_partitions(_ends_of_series, meta=column._meta)
        return map_chunks(_ends, column, rows=[np.nan] * column.numblocks[0], dtype=column.dtype)

    values = dask.compute(*(telling(columns[name], as_levels) for name, as_levels in wanted))
    each = zip(wanted, values, strict=True)
    return [Variable.learn(name, own, as_levels)[0] for (name, as_levels), own in each]


def _ends_of_series(series: Any) -> Any:
    series = series.dropna()
    return series.iloc[[series.argmin(), series.argmax()]] if len(series) else series


def _ends(block: Any) -> Any:
    block = np.ma.compressed(block[block == block])
    return np.array([block.min(), block.max()]) if block.size else block


def _coded(column: Any, variable: Variable) -> Any:
    """Levels as their codes, since an array cannot carry text. Other columns stay as they are."""
    if variable.levels is None:
        return column
    if is_frame(column):
        return column.map_partitions(partial(_codes_of_series, variable), meta=(None, "f8"))
    return map_chunks(partial(_codes_of_block, variable), column, width=1)


def _codes_of_block(variable: Variable, block: Any) -> Floats:
    return variable.read(block.reshape(-1))[:, None]


def _codes_of_series(variable: Variable, series: Any) -> Any:
    return type(series)(variable.read(series), series.index)


def _vector(name: str, block: Any) -> Floats:
    return as_floats(block, name).reshape(-1)


def _clean_rows(clean: Cleaning, y: Floats, matrix: Floats, w: Floats | None) -> Sample:
    return clean(y.reshape(-1), matrix, None if w is None else w.reshape(-1))


def _matrix(variables: Sequence[Variable], y: Any, offset: Any, *blocks: Any) -> Floats:
    each = zip(variables, (block.reshape(-1) for block in blocks), strict=True)
    columns = [b if b.dtype == float else zoneless(v.axis).positions(b, v.name) for v, b in each]
    columns = [np.ma.filled(unwrap(column, "X")[0], np.nan) for column in columns]
    return stack(columns + ([] if offset is None else [_vector("offset", offset)]), len(y))


def _survey(variables: Sequence[Variable], y: Any, w: Any, *others: Any) -> list[Survey]:
    weights = None if w is None else _vector("weights", w)
    return [survey(variables, _vector("y", y), _matrix(variables, y, *others), weights)]


def _take(source: ChunkedSample, positions: Ints) -> Sample:
    """The rows at some increasing positions. One pass."""
    starts = np.cumsum([0, *filter(None, source.rows)])
    each = np.split(positions, np.searchsorted(positions, starts[1:-1]))
    first, *others = source.reduce(
        _rows_at, [own - k for own, k in zip(each, starts, strict=False)]
    )
    return first.followed_by(*others)


def _rows_at(chunk: Sample, positions: Ints) -> list[Sample]:
    return [chunk.rows(positions)]
