"""A term's block of the design.

Its *raw* columns are products of B-splines, indicators and numbers, so a row has few that are not
0. Passes over the rows see only those. The model's columns are combinations of them that meet the
constraints, and in which every penalty is diagonal.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._gam.basis.margins import Margin, modes, shape_constraints, spline_count
from fastsmooth._gam.terms import Term
from fastsmooth._gam.variables import Variable
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._splines.basis.space import Space


class Columns(NamedTuple):
    """A block's columns in the model: `functions` has one for each, in raw coefficients.

    `penalties` has a row for each λ, which `lams` gives, or leaves free as NaN. `curve` says which
    level of `by` each column belongs to. Raw coefficients c must have ``constraints @ c ≥ 0``.
    """

    functions: Floats
    penalties: Floats
    lams: Floats
    curve: Ints
    constraints: Floats


@dataclass(frozen=True, eq=False)
class Block:
    """The factors of a term's raw columns. Each names its variable by position.

    The columns are ordered by the levels, and then by the splines, the last changing fastest.
    `levels` holds (variable, count, whether the first level is left out), and `numbers` (variable,
    what is subtracted).
    """

    term: Term
    levels: tuple[tuple[int, int, bool], ...] = ()
    numbers: tuple[tuple[int, float], ...] = ()
    splines: tuple[Margin, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of raw columns along each of the levels and splines."""
        levels = (count for _, count, _ in self.levels)
        return *levels, *(spline_count(margin.space) for margin in self.splines)

    @property
    def size(self) -> int:
        """The number of raw columns."""
        return math.prod(self.shape)

    @property
    def variables(self) -> list[int]:
        """Those that it uses."""
        of_splines = [margin.variable for margin in self.splines]
        return of_splines + [j for j, _, _ in self.levels] + [j for j, _ in self.numbers]

    @property
    def shift(self) -> float:
        """What a lone number loses for the fit, and the intercept makes up for."""
        return self.numbers[0][1] if len(self.variables) == len(self.numbers) == 1 else 0.0

    def state(self) -> State:
        """Plain data for a pickle."""
        splines = [(j, space.state(), *rest) for j, space, *rest in self.splines]
        return vars(self) | {"term": tuple(self.term), "splines": splines}

    @classmethod
    def from_state(cls, state: State) -> "Block":
        """The reverse of `state`."""
        splines = tuple(Margin(j, Space(**space), *rest) for j, space, *rest in state["splines"])
        return cls(Term(*state["term"]), state["levels"], state["numbers"], splines)

    def columns(self, sums: Floats, select: bool) -> Columns:
        """The model's columns, given the raw ones' sums over the rows."""
        if self.splines:
            return self._smooth_columns(sums, select)
        each = [np.eye(count)[:, int(contrast) :] for _, count, contrast in self.levels]
        functions = _kron(each)
        lams, width = _given(self.term.lam), functions.shape[1]
        none = np.empty((0, self.size))
        return Columns(functions, np.ones((lams.size, width)), lams, np.zeros(width, int), none)

    def labels(self, variables: Sequence[Variable]) -> list[str]:
        """A name for each column of a term without splines."""
        each = {
            variables[j].name: [f"[{level}]" for level in (variables[j].levels or ())[contrast:]]
            for j, _, contrast in self.levels
        }
        if self.term.kind:
            return [self.term.name + level for level in each[self.term.columns[0]]]
        named = ([c + level for level in each.get(c, [""])] for c in self.term.columns)
        return list(map(":".join, product(*named)))

    def _smooth_columns(self, sums: Floats, select: bool) -> Columns:
        functions, penalties = self._tensor_modes(sums.reshape(self.shape))
        lams = _given(self.term.lam)
        curves = sums.reshape(-1, len(functions))
        if self.term.kind == "ti" or self.numbers:
            each = [functions] * len(curves)
        else:  # the constant goes, and the others lose their means, which costs no penalty
            functions, penalties = functions[:, 1:], penalties[:, 1:]
            each = [functions - own @ functions / own.sum() for own in curves]
        flat = ~penalties.any(axis=0)
        if select and flat.any():
            penalties, lams = np.vstack((penalties, flat)), np.append(lams, np.nan)
        each = [_orthogonal_to_flat(own, flat) for own in each]
        constraints = np.empty((0, len(functions)))
        if self.term.shape:
            constraints = shape_constraints(self.splines[0].space, self.term.shape)
        count = len(each)
        return Columns(
            block_diagonal(each),
            block_diagonal([penalties] * count),
            np.tile(lams, count),
            np.arange(count).repeat(flat.size),
            block_diagonal([constraints] * count),
        )

    def _tensor_modes(self, sums: Floats) -> tuple[Floats, Floats]:
        """The products of the margins' modes, and their roughness along each margin."""
        margins = []
        for axis, (_, space, distinct, _) in enumerate(self.splines, len(self.levels)):
            others = tuple(k for k in range(sums.ndim) if k != axis)
            own = sums.sum(axis=others) if self.term.kind == "ti" else None
            straight = distinct < (2 if space.period else 3)
            margins.append(modes(space, straight, own))
        functions = _kron([margin.functions for margin in margins])
        roughness = np.meshgrid(*(margin.roughness for margin in margins), indexing="ij")
        return functions, np.reshape(roughness, (len(margins), functions.shape[1]))


def _kron(matrices: Sequence[Any]) -> Floats:
    whole = matrices[0] if matrices else np.ones((1, 1))
    for matrix in matrices[1:]:
        whole = np.kron(whole, matrix)
    return whole


def _given(lams: Sequence[float | None]) -> Floats:
    return np.array([np.nan if lam is None else lam for lam in lams])


def _orthogonal_to_flat(functions: Floats, flat: Any) -> Floats:
    """The same span and penalties, with the unpenalized columns orthonormal and apart."""
    if not flat.any():
        return functions
    axes = np.linalg.qr(functions[:, flat])[0]
    functions = functions - axes @ (axes.T @ functions)
    functions[:, flat] = axes
    return functions


def block_diagonal(matrices: Sequence[Floats]) -> Floats:
    """As SciPy's `block_diag`, which takes a tenth of a small fit's time."""
    if len(matrices) == 1:
        return matrices[0]
    whole = np.zeros(tuple(map(sum, zip(*(matrix.shape for matrix in matrices), strict=True))))
    row = column = 0
    for matrix in matrices:
        whole[row : row + matrix.shape[0], column : column + matrix.shape[1]] = matrix
        row, column = row + matrix.shape[0], column + matrix.shape[1]
    return whole
