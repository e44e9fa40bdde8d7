"""The model's columns: those of the blocks side by side, less any that others determine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fastsmooth._gam.basis.blocks import Block, Columns, block_diagonal
from fastsmooth._gam.reduce.design import BlockDesign, Products
from fastsmooth._runtime.compile import Floats, Ints

_ALIASED = 1e-11
"""A column goes if those before it leave less than this share of its sum of squares."""
_STIFFEST = 1e200
"""A penalty that stands for an infinite one."""

_INTERCEPT = -1


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns are the intercept, those of the other blocks, and last the border's.

    `functions` takes coefficients outside the border to raw ones. Each column has its block as
    `owner`, or −1; its `place` among that block's `Columns`; and its `curve`. `penalties` has a row
    for each λ, with its block in `lam_owner`, and its value in `given` or else NaN.
    """

    functions: Floats
    owner: Ints
    place: Ints
    curve: Ints
    penalties: Floats
    lam_owner: Ints
    given: Floats
    constraints: Floats
    aliased: Ints

    @classmethod
    def of(
        cls, blocks: Sequence[Block], design: BlockDesign, raw: Products, select: bool
    ) -> "Layout":
        """The columns, given the raw design's products under any sensible weights."""
        order = sorted(range(len(blocks)), key=lambda b: design.slices[b].start)
        one, nothing = np.ones((1, 1)), np.empty((0, 1))
        parts = [Columns(one, nothing, np.empty(0), np.zeros(1, int), nothing)]
        for b in order:
            if design.slices[b].start < design.dense_size:
                parts.append(blocks[b].columns(raw.sums[design.slices[b]], select))
            else:
                size, lam, none = blocks[b].size, blocks[b].term.lam[0], np.empty((0, 0))
                lams = np.array([np.nan if lam is None else lam])
                parts.append(Columns(none, np.ones((1, size)), lams, np.zeros(size, int), none))
        functions, penalties, given, curve, constraints = zip(*parts, strict=True)
        owners = np.array([_INTERCEPT, *order])
        owner = owners.repeat([own.size for own in curve])
        whole, rows, lams = block_diagonal(functions), block_diagonal(penalties), np.hstack(given)

        (flat,) = np.nonzero(~rows[lams != 0].any(axis=0))
        priority = np.array([*map(_priority, blocks), -1])
        flat = flat[np.argsort(priority[owner[flat]], kind="stable")]
        moments = raw.gram.dense @ whole
        least = _ALIASED * (raw.gram.dense.diagonal() @ whole**2)
        kept = np.ones(owner.size, bool)
        kept[: least.size] = np.einsum("ij,ij->j", whole, moments) > least  # 0 in every row
        kept[flat] = _independent(whole[:, flat].T @ moments[:, flat], least[flat])
        whole = whole[:, kept[: whole.shape[1]]]
        return cls(
            functions=whole,
            owner=owner[kept],
            place=np.concatenate([np.arange(own.size) for own in curve])[kept],
            curve=np.concatenate(curve)[kept],
            penalties=rows[:, kept],
            lam_owner=owners.repeat([own.size for own in given]),
            given=lams,
            constraints=block_diagonal(constraints) @ whole,
            aliased=owner[~kept],
        )

    @property
    def flat(self) -> NDArray[np.bool_]:
        """Which columns have no penalty."""
        return ~self.penalties[self.given != 0].any(axis=0)

    def penalty(self, lams: Floats) -> Floats:
        """The diagonal of the whole penalty."""
        with np.errstate(over="ignore"):
            return np.minimum(np.minimum(lams, 1e308) @ self.penalties, _STIFFEST)

    def to_raw(self, coef: Floats) -> Floats:
        """The raw coefficients of the same function."""
        size = self.functions.shape[1]
        return np.concatenate((self.functions @ coef[:size], coef[size:]))

    def from_raw(self, products: Floats) -> Floats:
        """Xᵀv, given that of the raw design."""
        size = len(self.functions)
        return np.concatenate((products[:size] @ self.functions, products[size:]))


def _priority(block: Block) -> int:
    """Where terms overlap, a curve with a shape keeps its line; then the simpler term does."""
    if block.term.shape:
        return 0
    return len(block.variables) + 10 * bool(block.splines)


def _independent(gram: Floats, least: Floats) -> NDArray[np.bool_]:
    """Which columns are not combinations of earlier ones: Cholesky's method, skipping those."""
    root, kept = np.zeros(gram.shape), np.zeros(len(gram), bool)
    for j in range(len(gram)):
        column = gram[j:, j] - root[j:, :j] @ root[j, :j]
        if column[0] > least[j]:
            root[j:, j], kept[j] = column / np.sqrt(column[0]), True
    return kept
