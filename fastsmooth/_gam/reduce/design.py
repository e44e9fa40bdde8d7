"""The raw design of some blocks, as products with it. `loops` says how its rows are laid out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.basis.margins import Margin
from fastsmooth._gam.reduce import loops
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.threads import run_ranges

_SPARE = np.zeros(3)
_UNIT_RUN = np.array([1.0, 0, 0, 0])
_ROWS_FOR_A_THREAD = 1 << 16


class Bordered(NamedTuple):
    """A symmetric matrix [[dense, crossᵀ], [cross, B]], with only the diagonal of B.

    The *border* is the levels of one large random effect, and is often empty. No row has two of its
    levels, so XᵀWX has a diagonal B, and xᵀAx needs no more of any A.
    """

    dense: Floats
    cross: Floats
    diagonal: Floats

    def mapped(self, matrix: Floats) -> "Bordered":
        """MᵀAM, for an M that leaves the border as it is."""
        return Bordered(matrix.T @ self.dense @ matrix, self.cross @ matrix, self.diagonal)

    def times(self, factor: float) -> "Bordered":
        """A multiple."""
        return Bordered(*(part * factor for part in self))

    def plus_square(self, root: Floats) -> "Bordered":
        """A + RRᵀ."""
        upper, lower = root[: len(self.dense)], root[len(self.dense) :]
        diagonal = self.diagonal + np.einsum("ij,ij->i", lower, lower)
        return Bordered(self.dense + upper @ upper.T, self.cross + lower @ upper.T, diagonal)

    def form(self, vector: Floats) -> float:
        """vᵀAv, if B is diagonal."""
        upper, lower = vector[: len(self.dense)], vector[len(self.dense) :]
        value = upper @ self.dense @ upper
        if lower.size:
            value += lower @ (2 * (self.cross @ upper) + self.diagonal * lower)
        return float(value)


class Products(NamedTuple):
    """Xᵀ1, Xᵀscore and XᵀWX. Those of chunks add up."""

    sums: Floats
    score: Floats
    gram: Bordered


class BlockDesign:
    """An intercept and some blocks, of which the one at `border`, if any, comes last.

    It holds only arrays, so it travels to Dask's workers cheaply.
    """

    def __init__(self, blocks: Sequence[Block], border: int | None = None) -> None:
        order = sorted(range(len(blocks)), key=lambda b: b == border)
        self.slices = [slice(0)] * len(blocks)
        self.size, runs = 1, 0
        steps: list[tuple[int, ...]] = []
        tables = [_UNIT_RUN]
        for b in order:
            self.slices[b] = slice(self.size, self.size + blocks[b].size)
            runs += _add_steps(blocks[b], runs, self.size, steps, tables)
            self.size += blocks[b].size
        self.dense_size = self.size if border is None else self.slices[border].start
        self._plan = np.array(steps, np.int64).ravel(), np.concatenate(tables), runs

    def predict(self, rows: Floats, coef: Floats) -> Floats:
        """X·coef."""
        padded, out = np.concatenate((coef, _SPARE)), np.empty(len(rows))

        def fill(start: int, stop: int) -> None:
            loops.predict(self._plan, rows[start:stop], padded, out[start:stop])

        run_ranges(fill, len(rows), _ROWS_FOR_A_THREAD)
        return out

    def padded(self, matrix: Bordered) -> Bordered:
        """A matrix with the spare columns that `quadratic` needs."""
        size, levels = self.dense_size, matrix.diagonal.size
        dense, cross = np.zeros((size + 3, size + 3)), np.zeros((levels, size + 3))
        dense[:size, :size], cross[:, :size] = matrix.dense, matrix.cross
        return Bordered(dense, cross, matrix.diagonal)

    def quadratic(self, rows: Floats, padded: Bordered) -> Floats:
        """xᵀAx for each row x."""
        out = np.empty(len(rows))

        def fill(start: int, stop: int) -> None:
            loops.quadratic(self._plan, rows[start:stop], *padded, out[start:stop])

        run_ranges(fill, len(rows), _ROWS_FOR_A_THREAD)
        return out

    def matrix(self, rows: Floats) -> Any:
        """X itself, sparse."""
        from scipy.sparse import csr_array

        n, runs = len(rows), self._plan[2]
        starts, values = np.empty(n * runs, np.int64), np.empty(4 * n * runs)
        loops.expand(self._plan, rows, starts, values)
        columns = (starts[:, None] + np.arange(4)).reshape(n, 4 * runs)
        columns = np.column_stack((np.zeros(n, np.int64), np.minimum(columns, self.size - 1)))
        entries = np.column_stack((np.ones(n), values.reshape(n, 4 * runs)))
        pointers = np.arange(n + 1) * (4 * runs + 1)
        return csr_array((entries.ravel(), columns.ravel(), pointers), (n, self.size))


class Accumulator:
    """`Products` of a design, a block of rows at a time. Without `gram`, only the vectors."""

    def __init__(self, design: BlockDesign, gram: bool = True) -> None:
        self._design = design
        width = (design.dense_size + 3) * gram
        levels = design.size - design.dense_size
        self._vectors = np.zeros((3, design.size + 3))
        self._parts = np.zeros((width, width)), np.zeros((levels, width)), np.zeros(levels)

    def add(self, rows: Floats, w: Floats, score: Floats) -> None:
        """Take in some rows."""
        loops.accumulate(self._design._plan, rows, w, score, self._vectors, *self._parts)
        self._vectors[:, 0] += w.size, w.sum(), score.sum()

    def products(self) -> Products:
        """The sums so far."""
        size = self._design.dense_size
        sums, weights, score = self._vectors[:, :-3]
        half, cross, diagonal = self._parts
        dense, cross = (half + half.T)[:size, :size], cross[:, :size]
        if dense.size:
            dense[0] = dense[:, 0] = weights[:size]
            cross[:, 0] = weights[size:]
        return Products(sums, score, Bordered(dense, cross, diagonal))


def _add_steps(
    block: Block, run: int, column: int, steps: list[tuple[int, ...]], tables: list[Floats]
) -> int:
    """List the steps that make a block's runs, given its first run and column. Returns how many."""
    count, stride = 1, 1

    def step(kind: int, variable: int, place: int, table: Floats) -> None:
        steps.append((kind, variable, run, count, place, sum(map(len, tables))))
        tables.append(table)

    if not block.splines:
        step(loops.NEW_UNIT, 0, column, _UNIT_RUN)
    sizes = list(block.shape)
    for k, margin in enumerate(reversed(block.splines)):
        kind, place = (loops.TIMES_SPLINE, stride) if k else (loops.NEW_SPLINE, column)
        step(kind, margin.variable, place, _spline_table(margin))
        count, stride = 4**k, stride * sizes.pop()
    for variable, _, _ in reversed(block.levels):
        step(loops.TIMES_LEVEL, variable, stride, _SPARE)
        stride *= sizes.pop()
    for variable, centre in block.numbers:
        step(loops.TIMES_NUMBER, variable, 0, np.array([centre]))
    return count


def _spline_table(margin: Margin) -> Floats:
    space, mesh = margin.space, margin.space.mesh
    edges = np.full(-(-mesh.size // WIDTH**2) * WIDTH**2, np.inf)
    edges[: mesh.size - 1] = np.nextafter(mesh.edges[1:-1], -np.inf)  # the loop compares strictly
    index = edges[WIDTH - 1 :: WIDTH]
    cells = np.column_stack((space.pieces.reshape(-1, 16), mesh.origin, 1 / mesh.step, space.first))
    header = [space.period, space.low, index.size, *margin.limits]
    return np.concatenate((header, index, edges, cells.ravel()))
