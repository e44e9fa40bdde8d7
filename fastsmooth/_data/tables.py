"""The door for a table X: arrays and frames, read by block or by column without a whole copy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import numbers, unwrap
from fastsmooth._data.axis import Axis
from fastsmooth._data.categories import factorize, is_categorical
from fastsmooth._data.checks import check_nan_policy, refuse_infinite
from fastsmooth._data.frames import frame_columns, library_of, quoted
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

_BLOCK_VALUES = 1 << 17


@dataclass(frozen=True)
class Schema:
    """What a result remembers of its table, to read new data in the same way.

    `names` is None for an array. `levels` holds the categories of each categorical column, whose
    values are read as positions among them, or −1 for a new one. `axes` covers the columns of times
    or huge integers.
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

    def read(self, X: Any, name: str = "X", used: Collection[int] | None = None) -> "Table":
        """New rows. A frame is matched by name if the schema has names, else by position.

        A 1-D X is one column if the schema has one, and otherwise one row. A row of a pandas frame
        is matched by name too. Columns outside `used` may be absent, and hold anything afterwards.
        """
        one_row = self.width > 1 and library_of(X) == "pandas" and X.ndim == 1
        if one_row and any(str(label) in (self.names or ()) for label in X.index):
            X = X.to_frame().T
        wanted = range(self.width) if used is None else used
        frame = frame_columns(X, name)
        if frame is not None and self.names is not None:
            needed = [self.names[j] for j in wanted]
            if absent := [label for label in needed if label not in frame]:
                raise ValueError(
                    f"{name} lacks the column(s) {quoted(absent)}; the fit uses {quoted(needed)}"
                )
            columns: list[Any] = [frame.get(label) for label in self.names]
        elif frame is not None:
            columns = list(frame.values())
        elif self.width == 1 and _is_series(X):
            columns = [X]
        elif self.levels or self.axes:
            array = np.asanyarray(X, dtype=None if hasattr(X, "dtype") else object)
            columns = list(_matrix(array, name, one_row=self.width > 1).T)
        else:
            array = _matrix(numbers(X, name), name, one_row=self.width > 1)
            self._check_width(array.shape[1], name)
            return Table(array, self, name)
        self._check_width(len(columns), name)
        rows = len(columns[0]) if frame is None else len(next(iter(frame.values()), ()))
        source = [np.broadcast_to(0.0, rows)] * self.width
        for j in wanted:
            source[j] = self._convert(j, columns[j], name)
        return Table(source, self, name)

    def _check_width(self, width: int, name: str) -> None:
        if width != self.width:
            raise ValueError(f"{name} has {width} column(s), but the fit was made on {self.width}")

    def _convert(self, j: int, values: Any, name: str) -> NDArray[Any]:
        name = f"{name}[{self.names[j]!r}]" if self.names else f"{name}[:, {j}]"
        if j in self.axes:
            return self.axes[j].positions(values, name)
        if j not in self.levels:
            return numbers(values, name)
        codes, found = factorize(values)
        positions = {level: k for k, level in enumerate(self.levels[j])}
        are_text = {isinstance(level, str) for level in positions}
        if foreign := [level for level in found if isinstance(level, str) not in are_text]:
            raise TypeError(
                f"{name} holds {quoted(foreign)}, but the fit's categories are of another type: "
                f"{quoted(self.levels[j])}; convert the column"
            )
        return np.array([*(positions.get(level, -1) for level in found), np.nan])[codes]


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

    def complete_rows(
        self, nan_policy: str, beside: Sequence[tuple[str, Floats, Sequence[str]]] = ()
    ) -> NDArray[np.bool_] | None:
        """Which rows have no missing value; None if all. Raises the usual errors for bad values.

        `beside` lists other arguments that miss values in these rows, such as y: the name of each,
        its values and the names of its columns.

        This takes a pass over the data. A caller whose own pass would show a NaN or an infinity
        need only call it after seeing one.
        """
        check_nan_policy(nan_policy)
        complete, missing = self._find_missing()
        if not (missing.total or beside):
            return None
        for _, values, _ in beside:
            complete &= ~np.isnan(values).any(axis=1)
        if nan_policy == "raise":
            arguments = [missing, *(Missing.of(*argument) for argument in beside)]
            refuse_missing(arguments, np.count_nonzero(complete), complete.size)
        return complete

    def _find_missing(self) -> tuple[NDArray[np.bool_], Missing]:
        """The complete rows, and what the others miss. Infinite values are refused."""
        n, p = self.shape
        complete = np.ones(n, bool)

        def count(start: int, stop: int) -> tuple[int, NDArray[Any] | int]:
            block = self.block(start, stop)
            if np.isfinite(block).all():
                return 0, 0
            missing = np.isnan(block)
            complete[start:stop] = ~missing.any(axis=1)
            return int(np.count_nonzero(np.isinf(block))), missing.sum(axis=0)

        infinite, by_column = zip(*run_ranges(count, n, self.block_rows), strict=True)
        refuse_infinite(self.name, sum(infinite))
        counts = sum(by_column, np.zeros(p, int))
        return complete, Missing(self.name, counts.sum(), counts > 0, self.schema.names)


def read_table(X: Any, name: str = "X", *, mixed: bool = False) -> Table:
    """Read a table to be fitted; a 1-D X is one column. `Table.complete_rows` checks its values.

    Times are read as seconds, and they and integers beyond 2⁵³ from an origin. With `mixed`, a
    frame's text and categorical columns are read as codes; without it they are refused.
    """
    if (columns := frame_columns(X, name)) is not None:
        table = _learn(columns, name, mixed, named=True)
    elif _is_series(X):
        title = getattr(X, "name", None)
        table = _learn({str(title): X}, name, mixed, named=bool(title))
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
        if is_categorical(values):
            if not mixed:
                raise TypeError(
                    f"{where} holds text or categories; drop the column or encode it as numbers"
                )
            codes, schema.levels[j] = factorize(values, declared=True)
            source.append(np.where(codes < 0, np.nan, codes))
        else:
            axis, array = Axis.learn(values, where)
            if array.ndim != 1:
                raise ValueError(f"{where} holds several values in a row; give each a column")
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


def _is_series(X: Any) -> bool:
    return bool(library_of(X)) and getattr(X, "ndim", 1) == 1 and hasattr(X, "__len__")
