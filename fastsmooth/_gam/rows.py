"""The rows of a model, wherever they are: one survey checks them, and says which count.

They travel as a source of rows whose `x` is the response, and whose `y` is the matrix of the
variables, with the offset as a last column if there is one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.checks import LARGEST, Tally, refuse_size
from fastsmooth._data.missing import Missing, refuse_missing
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._data.source import Source, add
from fastsmooth._gam.variables import Variable
from fastsmooth._runtime.compile import Floats, In2, Ints, Out2, loop
from fastsmooth._runtime.threads import run_ranges

SUBSAMPLE = 1 << 15
"""So many rows place the knots, and give a fit to more rows its start."""


class Rows(NamedTuple):
    """The rows that count, and a subsample in memory, which is all of them if they are few.

    `ranges` has the least and the greatest value of each variable, and then of the response.
    """

    source: Source
    subsample: Sample
    variables: list[Variable]
    ranges: Floats
    mean: float

    @property
    def are_few(self) -> bool:
        """Whether the subsample is all there is."""
        return self.source.n_rows <= SUBSAMPLE


class Survey(NamedTuple):
    """What a block of rows holds. All but `rows` and `faults` is of the rows that count.

    `faults` has a tally of each column, y and the weights; it is empty if all rows count.
    """

    rows: int
    faults: list[Tally]
    counted: int
    ranges: Floats
    weight: float
    weighted_y: float
    level_counts: tuple[Ints, ...]

    def __add__(self, other: "Survey") -> "Survey":  # type: ignore[override]
        both = self.faults and other.faults
        faults = list(map(add, self.faults, other.faults)) if both else self.faults or other.faults
        ranges = np.array(
            [
                np.minimum(self.ranges[0], other.ranges[0]),
                np.maximum(self.ranges[1], other.ranges[1]),
            ]
        )
        return Survey(
            self.rows + other.rows,
            faults,
            self.counted + other.counted,
            ranges,
            self.weight + other.weight,
            self.weighted_y + other.weighted_y,
            add(self.level_counts, other.level_counts),
        )


def survey(variables: Sequence[Variable], y: Floats, matrix: Floats, w: Floats | None) -> Survey:
    """Survey some rows, on all threads."""

    def of_block(start: int, stop: int) -> Survey:
        rows = slice(start, stop)
        return _survey(variables, y[rows], matrix[rows], None if w is None else w[rows])

    return reduce(add, run_ranges(of_block, y.size, 1 << 18))


def _survey(variables: Sequence[Variable], y: Floats, matrix: Floats, w: Floats | None) -> Survey:
    rows, faults = y.size, []
    ranges = _ranges(matrix, y)
    are_weights_plain = w is None or (w.min(initial=1) > 0 and w.max(initial=1) <= LARGEST)
    if rows and not (np.abs(ranges).max() <= LARGEST and are_weights_plain):
        faults = [Tally.of(values) for values in (*matrix.T, y, np.ones(1) if w is None else w)]
        kept = np.flatnonzero(_counts(y, matrix, w))
        y, matrix, w = y[kept], matrix[kept], None if w is None else w[kept]
        ranges = _ranges(matrix, y)
    levels = [(j, len(v.levels)) for j, v in enumerate(variables) if v.levels is not None]
    counts = tuple(np.bincount(matrix[:, j].astype(int), minlength=size) for j, size in levels)
    with np.errstate(over="ignore", invalid="ignore"):  # such values are refused
        totals = (y.size, y.sum()) if w is None else (w.sum(), (w * y).sum())
    return Survey(rows, faults, y.size, ranges, float(totals[0]), float(totals[1]), counts)


def _ranges(matrix: Floats, y: Floats) -> Floats:
    ranges = np.empty((2, matrix.shape[1] + 1))
    _find_ranges(matrix, ranges)
    ranges[:, -1] = y.min(initial=np.inf), y.max(initial=-np.inf)
    return ranges


@loop
def _find_ranges(matrix: In2, ranges: Out2) -> None:
    """Each column's least and greatest value; NaN for the greatest if it has one."""
    for j in range(matrix.shape[1]):
        ranges[0, j], ranges[1, j] = np.inf, -np.inf
    for start in range(0, len(matrix), 512):
        block = matrix[start : start + 512]
        for j in range(matrix.shape[1]):
            low, high = ranges[0, j], ranges[1, j]
            for i in range(len(block)):
                value = block[i, j]
                if not low <= value <= high:  # seldom, so that the branch is predicted
                    low = value if value < low else low
                    high = value if value > high or value != value else high
            ranges[0, j], ranges[1, j] = low, high


def _counts(y: Floats, matrix: Floats, w: Floats | None) -> NDArray[np.bool_]:
    complete = ~(np.isnan(y) | np.isnan(matrix).any(axis=1))
    return complete if w is None else complete & (w > 0)


@dataclass(frozen=True)
class Cleaning:
    """From a block of all rows to those that count. `codes` renumbers some columns' levels."""

    complete: bool
    codes: dict[int, Floats]

    def __call__(self, y: Floats, matrix: Floats, w: Floats | None) -> Sample:
        """The rows that count."""
        rows = Sample(y, self.recoded(matrix), UNIT_WEIGHTS if w is None else w)
        return rows if self.complete else rows.rows(np.flatnonzero(_counts(y, matrix, w)))

    def recoded(self, matrix: Floats) -> Floats:
        """All rows, with `UNSEEN` for a level that only the others hold."""
        matrix = matrix.copy() if self.codes else matrix
        for j, codes in self.codes.items():
            matrix[:, j] = codes[np.nan_to_num(matrix[:, j], nan=-1).astype(int)]
        return matrix


def settle(
    variables: list[Variable], found: Survey, nan_policy: str
) -> tuple[list[Variable], Cleaning]:
    """Refuse what cannot be fitted. Returns the variables with only the levels that count."""
    if not found.rows:
        raise ValueError("X is empty: there are no rows to fit")
    if found.faults:
        _check_faults(variables, found, nan_policy)
    if not found.counted:
        raise ValueError("no rows are left to fit: each has a missing value or a weight of 0")
    sizes = np.abs(found.ranges).max(axis=0)
    for variable, size in zip(variables, sizes, strict=False):
        refuse_size(f"X[{variable.name!r}]", size, small_too=True)
    refuse_size("y", sizes[-1], small_too=True)
    settled, codes, counts = list(variables), {}, iter(found.level_counts)
    for j, variable in enumerate(variables):
        if variable.levels is not None and not (count := next(counts)).all():
            levels = tuple(variable.levels[k] for k in np.flatnonzero(count))
            settled[j] = variable._replace(levels=levels)
            codes[j] = settled[j].codes_of(variable.levels)
    return settled, Cleaning(found.counted == found.rows, codes)


def _check_faults(variables: list[Variable], found: Survey, nan_policy: str) -> None:
    *columns, y, weights = found.faults
    own = {variable.name: tally for variable, tally in zip(variables, columns, strict=False)}
    others = dict(zip(["offset"], columns[len(variables) :], strict=False))
    others |= {"y": y, "weights": weights}
    for name, tally in ({f"X[{name!r}]": tally for name, tally in own.items()} | others).items():
        tally.check(name)
    if weights.negative or not found.counted:
        weights.check_weights()
    counts = np.array([tally.missing for tally in own.values()], int)
    missing = [Missing("X", counts.sum(), counts > 0, list(own))]
    missing += [Missing(name, tally.missing) for name, tally in others.items()]
    if nan_policy == "raise" and any(argument.total for argument in missing):
        refuse_missing(missing, found.counted, found.rows)


def gather(
    source: Source, take: Callable[[Ints], Sample], variables: list[Variable], found: Survey
) -> Rows:
    """The `Rows` of a source. `take` fetches those at some increasing positions."""
    n = source.n_rows
    positions: Any = np.arange(min(n, SUBSAMPLE))
    if n > SUBSAMPLE:  # one row from each stretch, at random so that no cycle is missed
        starts = np.arange(SUBSAMPLE + 1) * n // SUBSAMPLE
        shares = np.random.default_rng(0).random(SUBSAMPLE)
        positions = starts[:-1] + (shares * np.diff(starts)).astype(np.int64)
    subsample = source if isinstance(source, Sample) and n <= SUBSAMPLE else take(positions)
    source = subsample if n <= SUBSAMPLE else source
    return Rows(source, subsample, variables, found.ranges.T, found.weighted_y / found.weight)
