"""Input with `by`: one column of y, whose groups of rows are the curves."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.checks import check_lengths
from fastsmooth._data.door import Data, read_data
from fastsmooth._data.frames import label
from fastsmooth._data.labels import Labels, column_of
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.ragged import LONGEST, Collected, collect, offsets
from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats, Ints, IntsIn, IntsOut, loop
from fastsmooth._runtime.lazy import cached_property


@dataclass(frozen=True)
class GroupedData(Data):
    """`labels` and `codes` are as in `Labels`. A group's column is its label's position."""

    labels: NDArray[Any] = field(kw_only=True)
    codes: Ints = field(kw_only=True)
    by_name: str = field(kw_only=True)

    @property
    def n_curves(self) -> int:
        """The number of groups."""
        return self.labels.size

    @property
    def has_own_rows(self) -> bool:
        """Groups always have."""
        return True

    def name_of(self, column: int) -> str:
        """A group, for a message."""
        return f"the group {self.by_name} = {self.labels[column]}"

    def column_of(self, key: Any) -> int:
        """The group with a label."""
        return column_of(self.labels, key)

    def rows_of(self, column: int) -> Ints:
        """The rows of a group, in the input's order."""
        order, starts = self._by_group
        return order[starts[column] : starts[column + 1]]

    def curve(self, column: int) -> Data:
        """One group, as the input of a separate call."""
        rows = self.rows_of(column)
        x, y, w = frozen(self.x[rows]), frozen(self.y[rows]), self.w
        w = None if w is None else frozen(w[rows])
        return Data(x, y, w, self.axis, False, self.complete, self.x_name, self.y_name)

    def groups(self) -> list[Ints]:
        """No two share their rows."""
        return list(np.flatnonzero(self.rows_used())[:, None])

    def clean_rows(self, columns: Ints) -> Sample:
        """The clean rows of one group."""
        return self.curve(columns[0]).clean_rows(np.zeros(1, np.int64))

    def shares(self) -> tuple[list[Ints], Ints]:
        """As in `Data`: the long groups, and the short ones."""
        used, short = self.rows_used() > 0, np.diff(self._with_x[1]) <= LONGEST
        return list(np.flatnonzero(used & ~short)[:, None]), np.flatnonzero(used & short)

    def ragged(self, columns: Ints) -> Collected:
        """Some short groups."""
        order, starts = self._with_x
        firsts, lengths = starts[columns], starts[columns + 1] - starts[columns]
        return collect(self.x, self.y, self.w, order, firsts, lengths, np.zeros_like(columns))

    def put(self, out: Floats, columns: Ints, values: Floats) -> None:
        """As in `Data`, for one group."""
        out[self.rows_of(columns[0])] = values

    def rows_for(self, columns: Ints) -> tuple[Floats, NDArray[np.bool_] | None]:
        """As in `Data`, for one group."""
        own = self.curve(columns[0])
        return own.x, own.usable(0)

    @cached_property
    def _rows_used(self) -> Ints:
        rows = self.usable(0)
        if rows is None:
            return np.diff(self._by_group[1])
        return np.bincount(self.codes[rows & (self.codes >= 0)], minlength=self.n_curves)

    @cached_property
    def _by_group(self) -> tuple[Ints, Ints]:
        return sort_by_code(self.codes, self.n_curves)

    @cached_property
    def _with_x(self) -> tuple[Ints, Ints]:
        if self.complete:
            return self._by_group
        return sort_by_code(np.where(np.isnan(self.x), -1, self.codes), self.n_curves)


def sort_by_code(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """The rows in order of their codes, without those of −1; and where each code's rows begin."""
    starts = offsets(np.bincount(codes + 1, minlength=count + 1)[1:])
    order = np.empty(starts[-1], np.int64)
    _deal(codes, starts.copy(), order)
    return order, starts


@loop
def _deal(codes: IntsIn, places: IntsOut, order: IntsOut) -> None:
    for row in range(codes.size):
        if codes[row] >= 0:
            code = np.uint64(codes[row])
            order[np.uint64(places[code])] = row
            places[code] += 1


def read_curves(x: Any, y: Any, weights: Any, by: Any, nan_policy: str) -> Data:
    """`read_data`, in groups if there is a `by`."""
    data = read_data(x, y, weights, nan_policy)
    if by is None:
        return data
    if data.y.shape[1] > 1:
        raise ValueError(
            "by cannot be combined with several columns of y; fit each column in turn, or stack "
            "them and put the column's name in by"
        )
    labels, codes = Labels.read(by)
    check_lengths("x", data.x.size, "by", codes.size)
    if missing := int(np.count_nonzero(codes < 0)):
        if nan_policy == "raise":
            refuse_missing([Missing("by", missing)], codes.size - missing, codes.size)
        if not labels.size:
            raise ValueError("no rows are left to fit: every label in by is missing")
    own = {each.name: getattr(data, each.name) for each in fields(Data)}
    own |= {"many": True, "complete": data.complete and not missing}
    return GroupedData(**own, labels=labels, codes=codes, by_name=label(by, "by"))
