"""`by` on Dask. Whole groups are gathered into *bundles*, and each bundle is a fit in memory."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count, repeat
from operator import attrgetter, getitem, methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from fastsmooth._data.checks import check_nan_policy, check_x_shape
from fastsmooth._data.frames import label
from fastsmooth._data.groups import read_curves, sort_by_code
from fastsmooth._data.labels import Labels, column_of, columns_of, positions_among
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._results.canvas import note
from fastsmooth._results.compact import CompactFit
from fastsmooth._results.fit import Fit
from fastsmooth._results.parts import Blueprint, NoCurveError, relabel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth.dask._arrays import (
    first_pass,
    has_time_zone,
    is_frame,
    read_arrays,
    refuse_shuffled,
)
from fastsmooth.dask._tasks import chunk_results, map_chunks, on_one_core

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN = 100
_OF_EACH_GROUP = ("df", "sigma", "loocv", "gcv", "correlation", "lam", "bandwidth", "n_knots")


class _Rows(NamedTuple):
    """Some rows as they were given, but for the codes of their groups."""

    x: Any
    y: Any
    weights: Any
    codes: Any

    def take(self, which: Any) -> "_Rows":
        fields: list[Any] = [None if field is None else field[which] for field in self]
        return _Rows(*fields)


class DaskGroupedFit:
    """The fits of groups whose rows stay in Dask, from any function here that is given `by`.

    It has `groups`, ``fit[label]`` (an ordinary fit in memory), `plot`, the numbers of each group
    such as `df`, and lazy `fitted`, `residuals` and `leverage`. It evaluates, and has `se` and
    `band`, at points in memory, and has `solve`, `peaks`, `compact` and their like. Each of these
    reads the rows again, but repeats no search.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.arange(100, chunks=25)
    >>> fit = fsd.smoothing_spline(x, x * (x % 2), by=x % 2, lam=1)
    >>> fit.groups, fit(10).round(6) + 0
    (array([0, 1]), array([ 0., 10.]))
    """

    def __init__(self, method: Callable[..., Fit], arguments: dict[str, Any]) -> None:
        options = dict(arguments)
        x, y, weights, by = (options.pop(name) for name in ("x", "y", "weights", "by"))
        check_nan_policy(options["nan_policy"])
        if options["shared"]:
            raise ValueError(
                "on Dask, shared=True cannot be combined with by; choose the amount on some of "
                "the groups in memory, and give it"
            )
        self._groups, counts, codes = _read_labels(by)
        arrays = read_arrays(x=x, y=y, weights=weights, by=codes)
        check_x_shape(arrays["x"].shape)
        # A bundle has about as many rows as a chunk, in groups that are next to each other.
        size = max(counts.sum() // arrays["by"].numblocks[0], 1)
        self._bundle_of = np.unique((np.cumsum(counts) - counts) // size, return_inverse=True)[1]
        self._arrays, surveys = first_pass(partial(_survey, self._bundle_of), arrays)
        self._lengths, self._held = zip(*surveys, strict=True)
        n, missing = sum(self._lengths), sum(self._lengths) - int(counts.sum())
        if missing and options["nan_policy"] == "raise":
            refuse_missing([Missing("by", missing)], n - missing, n)
        self._names = {"x_name": label(x, "x"), "y_name": label(y, "y"), "by_name": label(by, "by")}
        self._zoned, self._method, self._options = has_time_zone(x, "x"), method, options

        cut = partial(_cut, self._bundle_of)
        self._cuts = chunk_results(cut, *self._arrays.values())
        self._sources: list[list[int]] = [[] for _ in range(self._bundle_of[-1] + 1)]
        for chunk, held in enumerate(self._held):
            for bundle in held:
                self._sources[bundle].append(chunk)
        self._rows = [
            _task(_joined, self._zoned, *(_task(_rows_of, self._cuts[k], bundle) for k in chunks))
            for bundle, chunks in enumerate(self._sources)
        ]
        each = [
            _task(partial(_choose, method, self._options_of(self._bundle_of == bundle)), rows)
            for bundle, rows in enumerate(self._rows)
        ]
        # The rows are let go, and what was chosen for them is kept.
        chosen = dask.compute(*each)
        self._fits = [
            _task(partial(_restore, own), rows)
            for own, rows in zip(chosen, self._rows, strict=True)
        ]

    @property
    def groups(self) -> NDArray[Any]:
        """The sorted labels, in the order of a result's last axis."""
        return self._groups

    def __getitem__(self, key: Any) -> Fit:
        column = column_of(self._groups, key)
        return _task(getitem, self._fits[self._bundle_of[column]], column).compute()

    __iter__ = None

    def __getattr__(self, name: str) -> Any:
        if name not in _OF_EACH_GROUP:
            raise AttributeError(f"{type(self).__name__} has no {name!r}; fit[label] may have it")
        return vars(self).setdefault(name, self._of_groups(attrgetter(name)))

    def __call__(self, x_new: Any, deriv: int = 0, *, by: Any = None) -> Any:
        """As `fastsmooth.Fit`."""
        return self._at("__call__", x_new, by, deriv)

    def se(self, x_new: Any, *args: Any, by: Any = None, **options: Any) -> Any:
        """As `fastsmooth.Fit.se`."""
        return self._at("se", x_new, by, *args, **options)

    def band(self, x_new: Any, *args: Any, by: Any = None, **options: Any) -> tuple[Any, Any]:
        """As `fastsmooth.Fit.band`."""
        lower, upper = self._at("band", x_new, by, *args, **options)
        return lower, upper

    def integrate(self, a: Any, b: Any) -> tuple[Any, Any]:
        """As `fastsmooth.Fit.integrate`."""
        value, se = self._at("integrate", a, None, b)
        return value, se

    def solve(self, y: Any, level: float = 0.95) -> NDArray[Any]:
        """As `fastsmooth.Fit.solve`."""
        is_by_group = np.shape(y) == self._groups.shape
        own = (np.asarray(y)[self._bundle_of == b] if is_by_group else y for b in count())
        return self._table(methodcaller("solve", values, level) for values in own)

    def peaks(self, level: float = 0.95) -> NDArray[Any]:
        """As `fastsmooth.Fit.peaks`."""
        return self._table(repeat(methodcaller("peaks", level)))

    def troughs(self, level: float = 0.95) -> NDArray[Any]:
        """As `fastsmooth.Fit.troughs`."""
        return self._table(repeat(methodcaller("troughs", level)))

    def sample(self, x_new: Any, size: int, rng: Any = None) -> Floats:
        """As `fastsmooth.Fit.sample`."""
        streams = np.random.default_rng(rng).spawn(len(self._fits))
        return self._side_by_side(
            self._each(methodcaller("sample", x_new, size, s) for s in streams)
        )

    def compact(self) -> CompactFit:
        """As `fastsmooth.Fit.compact`."""
        fits = self._each(repeat(methodcaller("compact"))).values()
        return CompactFit.of_groups(list(fits), labels=self._groups, **self._names)

    @cached_property
    def fitted(self) -> da.Array:
        """Each row's own curve at its x, lazily; NaN where x or the label is missing."""
        return self._by_row("fitted")

    @cached_property
    def residuals(self) -> da.Array:
        """Each row's y minus `fitted`, lazily."""
        return self._by_row("residuals")

    @cached_property
    def leverage(self) -> da.Array:
        """The diagonal of each smoother matrix, lazily."""
        return self._by_row("leverage")

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """As `fastsmooth.Fit.plot`. Of many groups, an even share is drawn."""
        m = self._groups.size
        drawn = np.isin(np.arange(m), np.linspace(0, m - 1, _MOST_DRAWN).round())
        some = chunk_results(partial(_some_groups, drawn), *self._arrays.values())
        rows = _joined(self._zoned, *dask.compute(*some))
        fit = _fit(self._method, self._options_of(drawn), rows)
        relabel(fit, labels=self._groups[drawn], **self._names)
        ax = fit.plot(ax, **options)
        if m > _MOST_DRAWN:
            note(ax, f"{_MOST_DRAWN} of {m:,} groups")
        return ax

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._method.__name__}, groups={self._groups.size})"

    def _options_of(self, groups: NDArray[np.bool_]) -> dict[str, Any]:
        """The options for some groups: an amount may have been given for each."""
        return {
            name: np.asarray(value)[:, groups] if np.shape(value) == (1, groups.size) else value
            for name, value in self._options.items()
        }

    def _of_groups(self, result: Callable[[Fit], Any]) -> Any:
        return self._side_by_side(self._each(repeat(result)))

    def _side_by_side(self, results: dict[int, Floats]) -> Floats:
        """Join the bundles' results on the last axis, with NaN for the groups of any other."""
        some = list(results.values())
        if len(some) == len(self._fits):
            return np.concatenate(some, axis=-1)
        joined = np.full((*some[0].shape[:-1], self._groups.size), np.nan)
        joined[..., np.isin(self._bundle_of, list(results))] = np.concatenate(some, axis=-1)
        return joined

    def _each(self, tasks: Iterable[Callable[[Fit], Any]]) -> dict[int, Any]:
        """Each bundle's result of its own task."""
        return self._results(dict(zip(range(len(self._fits)), tasks, strict=False)))

    def _results(self, tasks: dict[int, Callable[[Fit], Any]]) -> dict[int, Any]:
        """Some bundles' results. One whose groups all lack rows or bands stops no other."""
        lazy = (_task(partial(_or_refusal, task), self._fits[b]) for b, task in tasks.items())
        found = dict(zip(tasks, dask.compute(*lazy), strict=True))
        refusals = {b: own for b, own in found.items() if isinstance(own, NoCurveError)}
        if refusals:
            first = next(iter(refusals.values()))
            if len(refusals) == len(found):
                raise first
            lacking = np.isin(self._bundle_of, list(refusals)).sum()
            message = f"results are missing for {lacking} of {self._groups.size} groups: {first}"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return {b: own for b, own in found.items() if b not in refusals}

    def _table(self, tasks: Iterable[Callable[[Fit], Any]]) -> NDArray[Any]:
        """The bundles' rows, with labels in place of their codes."""
        rows: Any = np.concatenate(list(self._each(tasks).values()))
        others = [(name, rows.dtype[name]) for name in rows.dtype.names[1:]]
        table = np.empty(rows.size, [("group", self._groups.dtype), *others])
        for name, _ in others:
            table[name] = rows[name]
        table["group"] = self._groups[rows["group"]]
        return table

    def _at(self, member: str, x_new: Any, by: Any, *args: Any, **options: Any) -> Any:
        if dask.is_dask_collection(x_new) or dask.is_dask_collection(by):
            raise TypeError(
                "a fit of groups is evaluated at points in memory; compute them, or use fitted"
            )
        if by is None:
            return self._of_groups(partial(_read, member, x_new, args, options))
        columns = columns_of(self._groups, by, np.size(x_new))
        bundles = np.where(columns < 0, -1, self._bundle_of[columns])
        each: dict[int, Callable[[Fit], Any]] = {}
        for bundle in np.unique(np.append(bundles, 0).clip(0)).tolist():
            own = {**options, "by": np.where(bundles == bundle, columns, np.nan)}
            each[bundle] = partial(_read, member, x_new, args, own)
        # A point is NaN in every bundle but its own.
        return np.fmax.reduce(list(self._results(each).values()))

    def _by_row(self, name: str) -> da.Array:
        refuse_shuffled(self._arrays["x"], name, "fit[label](x)")
        split = [
            _task(partial(_split, name, [self._held[k][bundle] for k in chunks], chunks), fit)
            for bundle, (chunks, fit) in enumerate(zip(self._sources, self._fits, strict=True))
        ]
        blocks = []
        for k, (n, held) in enumerate(zip(self._lengths, self._held, strict=True)):
            own = _task(_placed, n, self._cuts[k], *(_task(getitem, split[b], k) for b in held))
            blocks.append(da.from_delayed(own, (n,), np.float64))
        return da.concatenate(blocks)


def _task(function: Callable[..., Any], *arguments: Any) -> Delayed:
    return dask.delayed(partial(on_one_core, function), traverse=False)(*arguments)


def _read_labels(by: Any) -> tuple[NDArray[Any], Ints, Any]:
    """The sorted labels, the rows that each has, and the rows' codes. One pass."""
    by = by.data if type(by).__name__ == "DataArray" else by
    if not dask.is_dask_collection(by):
        groups, codes = Labels.read(by)
        counts = np.bincount(codes + 1, minlength=groups.size + 1)[1:]
    else:
        blocks = by.to_delayed() if is_frame(by) else by.to_delayed().flat
        found = [own for own in dask.compute(*(_task(_count, b) for b in blocks)) if own[0].size]
        distinct, rows = zip(*found or [(np.empty(0), np.empty(0))], strict=True)
        groups, places = Labels.read(np.concatenate(distinct))
        counts = np.bincount(places, np.concatenate(rows)).astype(np.int64)
        if is_frame(by):
            codes = by.map_partitions(partial(_codes_of_partition, groups), meta=("by", np.int64))
        else:
            codes = map_chunks(partial(_codes, groups), by, dtype=np.int64)
    if not groups.size:
        raise ValueError("no rows are left to fit: by has no labels")
    return groups, counts, codes


def _count(block: Any) -> tuple[NDArray[Any], Ints]:
    distinct, codes = Labels.read(block)
    return distinct, np.bincount(codes + 1, minlength=distinct.size + 1)[1:]


def _codes(groups: NDArray[Any], block: Any) -> Ints:
    distinct, codes = Labels.read(block)
    return np.append(positions_among(groups, distinct), -1)[codes]


def _codes_of_partition(groups: NDArray[Any], partition: Any) -> Any:
    import pandas as pd

    return pd.Series(_codes(groups, partition), partition.index, name="by")


def _places(bundle_of: Ints, codes: Ints) -> dict[int, Ints]:
    """A chunk's rows in each bundle that has any."""
    order, starts = sort_by_code(np.append(bundle_of, -1)[codes], int(bundle_of[-1]) + 1)
    return {b: order[starts[b] : starts[b + 1]] for b in np.flatnonzero(np.diff(starts)).tolist()}


def _survey(bundle_of: Ints, *block: Any) -> list[tuple[int, dict[int, int]]]:
    codes = block[-1]
    return [(codes.size, {b: rows.size for b, rows in _places(bundle_of, codes).items()})]


def _cut(bundle_of: Ints, *block: Any) -> dict[int, tuple[Ints, _Rows]]:
    rows = _Rows(*block)
    return {b: (own, rows.take(own)) for b, own in _places(bundle_of, rows.codes).items()}


def _rows_of(cut: dict[int, tuple[Ints, _Rows]], bundle: int) -> _Rows:
    return cut[bundle][1]


def _some_groups(wanted: NDArray[np.bool_], *block: Any) -> _Rows:
    return _Rows(*block).take(np.append(wanted, False)[block[-1]])


def _joined(zoned: bool, *parts: _Rows) -> _Rows:
    def join(fields: tuple[Any, ...]) -> Any:
        masked = any(isinstance(field, np.ma.MaskedArray) for field in fields)
        return None if fields[0] is None else (np.ma if masked else np).concatenate(fields)

    rows = _Rows(*map(join, zip(*parts, strict=True)))
    if not zoned:
        return rows
    import pandas as pd

    return rows._replace(x=pd.DatetimeIndex(rows.x.ravel(), tz="UTC"))


def _fit(method: Callable[..., Fit], options: dict[str, Any], rows: _Rows) -> Fit:
    return method(rows.x, rows.y, weights=rows.weights, by=rows.codes, **options)


def _choose(method: Callable[..., Fit], options: dict[str, Any], rows: _Rows) -> Blueprint:
    return Blueprint.of(_fit(method, options, rows))


def _restore(blueprint: Blueprint, rows: _Rows) -> Fit:
    return blueprint.build(read_curves(*rows, "omit"))


def _or_refusal(task: Callable[[Fit], Any], fit: Fit) -> Any:
    try:
        return task(fit)
    except NoCurveError as refusal:
        return refusal.with_traceback(None)  # which would hold the bundle's rows


def _read(member: str, x_new: Any, args: Any, options: dict[str, Any], fit: Fit) -> Any:
    return np.asarray(getattr(fit, member)(x_new, *args, **options))


def _split(name: str, lengths: list[int], chunks: list[int], fit: Fit) -> dict[int, Floats]:
    return dict(zip(chunks, np.split(getattr(fit, name), np.cumsum(lengths)[:-1]), strict=True))


def _placed(n: int, cut: dict[int, tuple[Ints, _Rows]], *parts: Floats) -> Floats:
    values = np.full(n, np.nan)
    for (rows, _), part in zip(cut.values(), parts, strict=True):
        values[rows] = part
    return values
