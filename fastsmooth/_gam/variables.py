"""Which columns of a table a model uses, and how each is read as numbers."""

from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import unwrap
from fastsmooth._data.axis import Axis
from fastsmooth._data.categories import factorize, is_categorical
from fastsmooth._data.frames import frame_columns, label, library_of, quoted
from fastsmooth._gam.terms import Term, parse_terms, smooth_of
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

UNSEEN = -1.0
"""The code of a level that no fitted row holds."""

_BLOCK_VALUES = 1 << 17


class Variable(NamedTuple):
    """A column, read as positions on an axis or, if it has `levels`, as positions among those."""

    name: str
    axis: Axis = Axis()
    levels: tuple[Any, ...] | None = None

    @classmethod
    def learn(cls, name: str, values: Any, as_levels: bool) -> tuple["Variable", NDArray[Any]]:
        """The variable of some data, and the data as its numbers."""
        if not as_levels:
            axis, array = Axis.learn(values, f"X[{name!r}]")
            if array.ndim != 1:
                raise ValueError(f"X[{name!r}] holds several values in a row; give each a column")
            return cls(name, axis), array
        codes, found = codes_of(values)
        # A dtype that lists its categories knows their order best.
        listed = list(getattr(getattr(values, "dtype", None), "categories", ()))
        order = {str(level): k for k, level in enumerate(listed)}
        variable = cls(
            name, levels=tuple(sorted(found, key=lambda level: order.get(str(level), 0)))
        )
        return variable, variable.codes_of(found)[codes]

    def read(self, values: Any) -> Floats:
        """New values as numbers, with NaN for a missing one."""
        if self.levels is None:
            return self.axis.positions(values, f"X[{self.name!r}]")
        codes, found = codes_of(values)
        return self.codes_of(found)[codes]

    def codes_of(self, levels: Sequence[Any]) -> Floats:
        """The code of each of some levels, and then NaN."""
        codes = {level: k for k, level in enumerate(self.levels or ())}
        return np.array([*(codes.get(level, UNSEEN) for level in levels), np.nan])

    def refuse_unseen(self, values: Any) -> None:
        """Raise the error for new values that hold a level without a coefficient."""
        known = set(self.levels or ())
        unseen = [level for level in codes_of(values)[1] if level not in known]
        raise ValueError(
            f"X[{self.name!r}] holds {quoted(unseen)}, which the fit never saw; its levels are "
            f"{quoted(self.levels or ())}. Only re({self.name}) can predict for a new level"
        )


def codes_of(values: Any) -> tuple[NDArray[Any], tuple[Any, ...]]:
    """As `factorize`, which walks an array of numbers in Python, and knows no NaN in Arrow's."""
    if is_categorical(values):
        return factorize(values)
    array, _ = unwrap(values, "a column of levels")
    present = ~np.ma.getmaskarray(array) & (np.asarray(array) == np.asarray(array))
    found, places = np.unique(np.asarray(array)[present], return_inverse=True)
    codes = np.full(present.shape, -1)
    codes[present] = places
    if found.dtype.kind in "mM":
        return codes, tuple(map(str, found.astype(f"{found.dtype.kind}8[us]")))
    return codes, tuple(found.tolist())


def named_columns(X: Any, name: str = "X") -> dict[str, Any]:
    """The columns of a frame or an array by name, none of them read."""
    if (columns := frame_columns(X, name)) is not None:
        return columns
    if library_of(X) and getattr(X, "ndim", 1) == 1:
        return {label(X, "x0"): X}
    if not isinstance(X, np.ndarray):
        items = np.array(X, object) if isinstance(X, list | tuple) else None
        has_text = items is not None and is_categorical(items.ravel())
        X = items if has_text else unwrap(X, name)[0]
    if X.ndim > 2:
        raise ValueError(f"{name} must have shape (n, p), or (n,); got {X.shape}")
    matrix = X if X.ndim == 2 else X.reshape(-1, 1)
    matrix = matrix if np.ma.isMaskedArray(matrix) else np.asarray(matrix)
    return {f"x{j}": matrix[:, j] for j in range(matrix.shape[1])}


def require_column(column: str, available: Collection[str], asked_by: str) -> None:
    """Refuse the name of a column that is not there."""
    if column not in available:
        close = get_close_matches(column, available, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {quoted(list(available))}"
        raise ValueError(f"{asked_by} names the column {column!r}, which X lacks; {hint}")


class Formula(NamedTuple):
    """The terms; the variables, each a column and whether it has levels; and each term's variables.

    A term's variables are positions in that list: those of its columns, and then that of `by`.
    """

    terms: list[Term]
    variables: list[tuple[str, bool]]
    uses: list[tuple[int, ...]]


def read_formula(
    text: Any,
    columns: dict[str, Any],
    has_levels: Callable[[Any], bool],
    are_same: Callable[[Any, Any], bool],
    is_source: Callable[[str], bool],
    roles: dict[str, Any],
) -> Formula:
    """Match `terms` to the columns. `roles` holds y and the other arguments that may name one.

    A column that is passed itself, as in ``gam(table, table.y)``, gets no term by default either.
    Nor does one that `is_source` of y, as in ``np.log(table.y)``, unless there is no other.
    """
    if roles["y"] is None:
        raise TypeError("y must be an array or the name of a column; got None")
    taken = {value: role for role, value in roles.items() if isinstance(value, str)}
    for column, role in taken.items():
        require_column(column, columns, role)
    passed = {label(value, ""): value for value in roles.values()}
    if text is not None:
        terms = parse_terms(text)
    elif others := [
        name
        for name, own in columns.items()
        if not (name in taken or (name in passed and are_same(own, passed[name])))
    ]:
        others = [name for name in others if not is_source(name)] or others
        terms = [Term("", (c,)) if has_levels(columns[c]) else smooth_of(c) for c in others]
    else:
        raise ValueError("X has no columns to fit y to; at least one is needed")
    for term in terms:
        for column in term.all_columns:
            require_column(column, columns, term.name)
            if taken.get(column) == "y":
                raise ValueError(f"{term.name} uses {column!r}, which is y; leave it out of terms")
    categorical = {c: has_levels(columns[c]) for term in terms for c in term.all_columns}
    for term in list(terms):
        _check_kinds(term, categorical)
        if term.is_smooth and term.by is not None and categorical[term.by]:
            means = {("", frozenset([term.by]), None), ("re", frozenset([term.by]), None)}
            if not any(other.identity[:3] in means for other in terms):
                terms.insert(terms.index(term), Term("", (term.by,)))
    wanted = [
        [(c, categorical[c] or (t.kind == "re" and not j)) for j, c in enumerate(t.all_columns)]
        for t in terms
    ]
    variables = list(dict.fromkeys(key for keys in wanted for key in keys))
    return Formula(terms, variables, [tuple(map(variables.index, keys)) for keys in wanted])


def _check_kinds(term: Term, categorical: dict[str, bool]) -> None:
    if term.is_smooth and (wrong := [c for c in term.columns if categorical[c]]):
        raise TypeError(
            f"{term.name} needs numbers or dates, but {wrong[0]!r} holds text or categories; "
            f"write it alone, as re({wrong[0]}), or as by={wrong[0]}"
        )
    if term.by is not None and term.kind == "re" and categorical[term.by]:
        raise TypeError(f"{term.name} needs numbers for its slopes, but {term.by!r} has levels")
    if term.by is not None and term.kind == "ti" and not categorical[term.by]:
        raise TypeError(f"ti() takes only a factor as by; for {term.name}, use te()")


def stack(columns: Sequence[NDArray[Any]], n: int) -> Floats:
    """Columns of real numbers as one C-contiguous matrix of floats."""
    matrix = np.empty((n, len(columns)))

    def fill(start: int, stop: int) -> None:
        for j, column in enumerate(columns):
            matrix[start:stop, j] = column[start:stop]

    run_ranges(fill, n, _BLOCK_VALUES // min(max(len(columns), 1), 8))
    return matrix
