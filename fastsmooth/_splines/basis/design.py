"""Design matrices: the bases of one or more variables, written side by side into one output."""

from collections.abc import Sequence
from math import perm
from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from fastsmooth._runtime.compile import Floats, In, In3, Ints, IntsIn, Out2, loop
from fastsmooth._runtime.lanes import WIDTH, lane, load, splat, where_less
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._splines.basis.mesh import Mesh
from fastsmooth._splines.basis.space import Space

Places = Annotated[Ints, types.Array(types.int64, 2, "C", readonly=True)]
Words = Annotated[NDArray[np.int32], types.int32[:, ::1]]

_ROUNDING = 1e-12
_ENTRIES_IN_CACHE = 1 << 16


class Design(NamedTuple):
    """A basis or its derivative, ready to be written.

    `columns` numbers the functions in each cell, and `pieces` holds them, padded to `WIDTH`.
    Values from `-rounding` to 0 are written as 0.
    """

    mesh: Mesh
    columns: Ints
    pieces: Floats
    n_columns: int
    rounding: float

    @classmethod
    def of(cls, space: Space, intercept: bool = True, deriv: int = 0) -> "Design":
        """The design of a space's basis."""
        columns, pieces = space.basis(intercept)
        pieces = pad(space.mesh.derivative(pieces, deriv))
        size = space.size - (not intercept)
        return cls(space.mesh_for(deriv), columns, pieces, size, 0.0 if deriv else _ROUNDING)


def sparse_design(designs: Sequence[Design], variables: Sequence[Any]) -> Any:
    """A ``csr_array`` of each design at its variable: real numbers of one length, not infinite."""
    from scipy.sparse import csr_array

    n = len(variables[0])
    slots = _starts([design.columns.shape[1] for design in designs])
    offsets = _starts([design.n_columns for design in designs])
    per_row = slots[-1]
    index = index_type(max(n * per_row, offsets[-1]))
    data, indices = np.empty((n, per_row)), np.empty((n, per_row), index)
    # As 32-bit words, so that one loop writes indices of either size.
    words, words_per_index = indices.view(np.int32), indices.itemsize // 4
    columns = [
        (design.columns + offset).astype(index).view(np.int32)
        for design, offset in zip(designs, offsets, strict=False)
    ]
    places = [
        np.full(design.columns.shape, np.arange(slots[k], slots[k + 1]))
        for k, design in enumerate(designs)
    ]

    def write(k: int, rows: slice, cells: Ints, u: Floats) -> None:
        write_values(designs[k].pieces, places[k], designs[k].rounding, cells, u, data[rows])
        _write_words(columns[k], slots[k] * words_per_index, cells, words[rows])

    _visit(designs, variables, per_row, write)
    pointers = np.arange(0, n * per_row + 1, per_row, dtype=index)
    return csr_array((data.ravel(), indices.ravel(), pointers), shape=(n, offsets[-1]))


def dense_design(designs: Sequence[Design], variables: Sequence[Any]) -> Floats:
    """As `sparse_design`, but an array."""
    offsets = _starts([design.n_columns for design in designs])
    shape = len(variables[0]), offsets[-1]
    refuse_oversize(shape, "use fewer knots, or a sparse basis")
    matrix = np.zeros(shape)
    places = [design.columns + offset for design, offset in zip(designs, offsets, strict=False)]

    def write(k: int, rows: slice, cells: Ints, u: Floats) -> None:
        write_values(designs[k].pieces, places[k], designs[k].rounding, cells, u, matrix[rows])
        if np.isnan(u.max()):
            matrix[rows][np.isnan(u), offsets[k] : offsets[k + 1]] = np.nan

    _visit(designs, variables, offsets[-1], write)
    return matrix


def power_design(
    space: Space, intercept: bool, x: Floats, deriv: int, offsets: Floats | None = None
) -> Floats:
    """The plain and the truncated powers at x, or at x + offsets."""
    plain = np.arange(int(not intercept), space.degree + 1)
    origins = np.concatenate((np.zeros(plain.size), space.knots))
    powers = np.concatenate((plain, space.truncated_powers()))
    refuse_oversize((x.size, powers.size), "use fewer knots, or bspline_basis, which is sparse")
    factors = np.array([perm(power, deriv) for power in powers.tolist()], float)
    matrix, added = np.empty((x.size, powers.size)), np.empty(0) if offsets is None else offsets

    def fill(start: int, stop: int) -> None:
        points = x[start:stop], added[start:stop]
        _write_powers(origins, powers - deriv, factors, plain.size, *points, matrix[start:stop])

    run_ranges(fill, x.size, max(1, (1 << 19) // powers.size))
    return matrix


def index_type(largest: int) -> type[np.signedinteger]:
    """The narrowest type of sparse index that SciPy takes and that holds a number."""
    return np.int32 if largest < 2**31 else np.int64


def _starts(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *sizes]).tolist()


def _visit(designs: Sequence[Design], variables: Sequence[Any], per_row: int, write: Any) -> None:
    """Call ``write(variable's number, rows, cells, u)`` while the output's rows are in cache."""
    size = max(_ENTRIES_IN_CACHE // per_row, 4096)

    def visit(start: int, stop: int) -> None:
        for first in range(start, stop, size):
            rows = slice(first, min(first + size, stop))
            for k, (design, x) in enumerate(zip(designs, variables, strict=True)):
                points = np.require(x[rows], np.float64, ["C", "A"])
                write(k, rows, *design.mesh.locate(points))

    run_ranges(visit, len(variables[0]))


@loop
def pad(pieces: In3) -> Floats:
    """Pieces with zero functions added, up to `WIDTH` of them."""
    count, size, functions = pieces.shape
    padded = np.zeros((count, size, WIDTH))
    for c in range(count):
        for power in range(size):
            for f in range(functions):
                padded[c, power, f] = pieces[c, power, f]
    return padded


@loop
def write_values(
    pieces: In3, places: Places, rounding: float, cells: IntsIn, u: In, out: Out2
) -> None:
    """Put function f of each point's cell at ``out[point, places[cell, f]]``."""
    size = pieces.shape[1]
    for i in range(u.size):
        cell = cells[i]
        values = splat(0.0)
        for power in range(size - 1, -1, -1):
            values = values * u[i] + load(pieces, (cell * size + power) * WIDTH)
        values = where_less(values, 0.0, where_less(values, -rounding, values, 0.0), values)
        for f in range(places.shape[1]):
            out[i, np.uint64(places[np.uint64(cell), f])] = lane(values, f)


@loop
def _write_powers(
    origins: In, powers: IntsIn, factors: In, plain: int, x: In, offsets: In, out: Out2
) -> None:
    for i in range(x.size):
        for j in range(origins.size):
            distance = (x[i] - origins[j]) + (offsets[i] if offsets.size else 0.0)
            value = factors[j] * ((j < plain) | (distance >= 0)) + 0 * distance  # NaN stays
            for _ in range(powers[j]):
                value *= distance
            out[i, j] = value + 0.0  # not −0


@loop
def _write_words(columns: Words, slot: int, cells: IntsIn, out: Words) -> None:
    for i in range(cells.size):
        for k in range(columns.shape[1]):
            out[i, np.uint64(slot + k)] = columns[np.uint64(cells[i]), k]
