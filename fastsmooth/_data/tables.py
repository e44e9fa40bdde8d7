"""The door for a table X: arrays and frames, read by block or by column without a whole copy."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import is_missing, numbers, unwrap
from fastsmooth._data.axis import Axis
from fastsmooth._data.checks import check_nan_policy, refuse_bad_values
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

_BLOCK_VALUES = 1 << 17
_CATEGORICAL_DTYPES = ("categor", "str", "dictionary", "large_string", "enum")


@dataclass(frozen=True)
class Schema:
    """What a result remembers of its table, to read new data in the same way.

    `names` is None for an array. `levels` holds the categories of each categorical column, whose
    values are read as positions among them. `axes` covers the columns of times or huge integers.
    """

    width: int
    names: tuple[str, ...] | None = None
    levels: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    axes: dict[int, Axis] = field(default_factory=dict)

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, or x0, x1, ... for an array."""
        return self.names or tuple(f"x{j}" for j in range(self.width))

    def state(self) -> dict[str, Any]:
        """Plain data for a pickle."""
        axes = {j: tuple(axis) for j, axis in self.axes.items()}
        return {"width": self.width, "names": self.names, "levels": self.levels, "axes": axes}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Schema":
        """The reverse of `state`."""
        axes = {j: Axis(*axis) for j, axis in state["axes"].items()}
        return cls(state["width"], state["names"], state["levels"], axes)

    def read(self, X: Any, name: str = "X") -> "Table":
        """New rows. A frame is matched by name if the schema has names, else by position.

        A 1-D X is one column if the schema has one, and otherwise one row. A row of a pandas frame
        is matched by name too.
        """
        one_row = self.width > 1 and _library(X) == "pandas" and X.ndim == 1
        if one_row and any(str(label) in (self.names or ()) for label in X.index):
            X = X.to_frame().T
        columns = _frame_columns(X, name)
        if columns is not None and self.names is not None and hasattr(X, "columns"):
            absent = [label for label in self.names if label not in columns]
            if absent:
                raise ValueError(
                    f"{name} lacks the column(s) {_some(absent)}; the fit used {_some(self.names)}"
                )
            values = [columns[label] for label in self.names]
        elif columns is not None and (self.width == 1 or hasattr(X, "columns")):
            values = list(columns.values())
            self._check_width(len(values), name)
        else:
            if self.levels or self.axes:
                array = np.asanyarray(X, dtype=None if hasattr(X, "dtype") else object)
            else:
                array = numbers(X, name)
            array = _matrix(array, name, one_row=self.width > 1)
            self._check_width(array.shape[1], name)
            if not (self.levels or self.axes):
                return Table(array, self, name)
            values = list(array.T)
        return Table([self._convert(j, part, name) for j, part in enumerate(values)], self, name)

    def _check_width(self, width: int, name: str) -> None:
        if width != self.width:
            raise ValueError(f"{name} has {width} column(s), but the fit was made on {self.width}")

    def _convert(self, j: int, values: Any, name: str) -> NDArray[Any]:
        name = f"{name}[{self.names[j]!r}]" if self.names else f"{name}[:, {j}]"
        if j in self.axes:
            return self.axes[j].positions(values, name)
        if j not in self.levels:
            return numbers(values, name)
        codes, found = _factorize(values)
        positions = {level: k for k, level in enumerate(self.levels[j])}
        if unknown := [level for level in found if level not in positions]:
            raise ValueError(
                f"{name} holds {_some(unknown)}, which the fit never saw; "
                f"its categories are {_some(self.levels[j])}"
            )
        return np.array([*(positions[level] for level in found), np.nan])[codes]


@dataclass(frozen=True)
class Table:
    """Real numbers of any dtype and order, with NaN where one is missing.

    `source` is a 2-D array or a list of columns. It is usually the caller's memory: read it
    through `block` and `column`, and neither write to it nor keep it.
    """

    source: NDArray[Any] | list[NDArray[Any]]
    schema: Schema
    name: str = "X"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        rows = self.source[0] if isinstance(self.source, list) else self.source
        return len(rows), self.schema.width

    @property
    def block_rows(self) -> int:
        """A number of rows that fits in a core's cache."""
        return max(1, _BLOCK_VALUES // self.schema.width)

    def block(self, start: int, stop: int, out: Floats | None = None) -> Floats:
        """Rows as C-contiguous float64, perhaps not a copy; or copied to `out`, of any order."""
        if isinstance(self.source, list):
            if out is None:
                out = np.empty((len(self.source[0][start:stop]), self.schema.width))
            for j, column in enumerate(self.source):
                out[:, j] = column[start:stop]
        elif out is None:
            return np.require(self.source[start:stop], np.float64, ["C", "A", "E"])
        else:
            out[...] = self.source[start:stop]
        return out

    def column(self, j: int, rows: Any = slice(None)) -> Floats:
        """One column, or some rows of it, as contiguous float64. Perhaps not a copy."""
        values = self.source[j] if isinstance(self.source, list) else self.source[:, j]
        return np.require(values[rows], np.float64, ["C", "A", "E"])

    def complete_rows(self, nan_policy: str) -> NDArray[np.bool_] | None:
        """Which rows have no missing value; None if all. Raises the usual errors for bad values.

        This takes a pass over the data. A caller whose own pass would show a NaN or an infinity
        need only call it after seeing one.
        """
        check_nan_policy(nan_policy)
        n = self.shape[0]
        complete = np.ones(n, bool)

        def count(start: int, stop: int) -> tuple[int, int]:
            block = self.block(start, stop)
            if np.isfinite(block).all():
                return 0, 0
            missing = np.isnan(block)
            complete[start:stop] = ~missing.any(axis=1)
            return int(np.count_nonzero(np.isinf(block))), int(np.count_nonzero(missing))

        infinite, missing = map(sum, zip(*run_ranges(count, n, self.block_rows), strict=True))
        refuse_bad_values(self.name, infinite, missing, nan_policy)
        return complete if missing else None


def read_table(X: Any, name: str = "X", *, mixed: bool = False) -> Table:
    """Read a table to be fitted; a 1-D X is one column. `Table.complete_rows` checks its values.

    Times are read as seconds, and they and integers beyond 2⁵³ from an origin. With `mixed`, a
    frame's text and categorical columns are read as codes; without it they are refused.
    """
    columns = _frame_columns(X, name)
    if columns is not None:
        named = hasattr(X, "columns") or getattr(X, "name", None)
        table = _learn(columns, name, mixed, named=bool(named))
    else:
        array = _matrix(unwrap(X, name)[0], name, one_row=False)
        if _needs_axis(array):
            # Dates come back from `unwrap` without their time zone, so they are read afresh.
            source = np.asanyarray(X).reshape(array.shape) if array.dtype.kind == "M" else array
            table = _learn(dict(enumerate(source.T)), name, mixed, named=False)
        else:
            table = Table(numbers(array, name), Schema(array.shape[1]), name)
    if not table.schema.width:
        raise ValueError(f"{name} has no columns; at least one is needed")
    if not table.shape[0]:
        raise ValueError(f"{name} is empty: there are no rows to fit")
    return table


def _learn(columns: dict[Any, Any], name: str, mixed: bool, named: bool) -> Table:
    schema = Schema(len(columns), tuple(columns) if named else None)
    source = []
    for j, (label, values) in enumerate(columns.items()):
        where = f"{name}[{label!r}]" if named else f"{name}[:, {j}]"
        if _is_categorical(values):
            if not mixed:
                raise TypeError(
                    f"{where} holds text or categories; drop the column or encode it as numbers"
                )
            codes, schema.levels[j] = _factorize(values, declared=True)
            source.append(np.where(codes < 0, np.nan, codes))
        else:
            axis, array = Axis.learn(values, where)
            if axis != Axis():
                schema.axes[j] = axis
            source.append(array)
    return Table(source, schema, name)


def _needs_axis(array: NDArray[Any]) -> bool:
    if array.dtype.kind in "iu":
        # A column with any modest value gains nothing from an origin, which spares most a pass.
        first = np.ma.filled(array[:1].astype(np.float64), np.inf)
        return bool((np.abs(first) > 2**52).any()) and Axis.learn(array)[0] != Axis()
    return array.dtype.kind in "mM"


def _matrix(array: NDArray[Any], name: str, one_row: bool) -> NDArray[Any]:
    if array.ndim > 2:
        raise ValueError(f"{name} must have shape (n, p), or (n,); got {array.shape}")
    if array.ndim == 2:
        return array
    return array.reshape(1, -1) if one_row else array.reshape(-1, 1)


def _library(values: Any) -> str:
    """The library of a frame or series, seen through subclasses."""
    found = {kind.__module__.partition(".")[0] for kind in type(values).__mro__}
    return next(iter(found & {"pandas", "polars"}), "")


def _frame_columns(X: Any, name: str) -> dict[str, Any] | None:
    """The columns of a frame or series by name; None for anything else."""
    library = _library(X)
    if not library:
        return None
    if type(X).__name__ == "LazyFrame":
        raise TypeError(f"{name} is lazy; pass {name}.collect()")
    if not hasattr(X, "columns"):
        return {str(getattr(X, "name", None)): X}
    pairs = X.items() if library == "pandas" else X.to_dict().items()
    columns = {str(label): values for label, values in pairs}
    if len(columns) < len(X.columns):
        repeated = [label for label, count in Counter(map(str, X.columns)).items() if count > 1]
        raise ValueError(f"{name} repeats the column name(s) {_some(repeated)}; make them unique")
    return columns


def _is_categorical(values: Any) -> bool:
    if not _library(values):
        return False
    dtype = str(values.dtype).lower()
    if dtype == "object":
        return any(isinstance(item, str) for item in values)
    return dtype.startswith(_CATEGORICAL_DTYPES) and "struct" not in dtype


def _factorize(values: Any, declared: bool = False) -> tuple[NDArray[Any], tuple[Any, ...]]:
    """Each value's position among the sorted categories, or -1; and those categories.

    With `declared`, they include those that the dtype lists but no row holds.
    """
    library = _library(values)
    if library == "pandas":
        codes, uniques = values.factorize()
        found = uniques.tolist()
    elif library == "polars":
        found = values.drop_nulls().unique().to_list()
        codes = values.replace_strict(found, range(len(found)), default=-1).to_numpy()
    else:
        seen: dict[Any, int] = {}
        places = [-1 if is_missing(v) else seen.setdefault(v, len(seen)) for v in values.tolist()]
        codes = np.array(places, int)
        found = list(seen)
    if declared and str(values.dtype).lower().startswith(("category", "enum")):
        found += list(values.dtype.categories)
    # Intervals, stamps and the like become text, so that a pickle needs no other library.
    found = [level if isinstance(level, str | int | float) else str(level) for level in found]
    levels = sorted(set(found), key=lambda level: (isinstance(level, str), level))
    positions = {level: k for k, level in enumerate(levels)}
    return np.array([*(positions[level] for level in found), -1])[codes], tuple(levels)


def _some(items: Any) -> str:
    return ", ".join(map(repr, items[:8])) + (", ..." if len(items) > 8 else "")
