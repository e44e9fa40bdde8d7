"""A prior for data that separate, where the likelihood has no maximum.

It starts too faint to matter. A column whose information collapses gets a firm one, and where none
does it goes altogether, so that an ordinary fit is not changed at all.
"""

from collections.abc import Sequence

import numpy as np

from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.solve.layout import Layout
from fastsmooth._gam.solve.system import Inverse, Parabola

_FAINT = 1e-7
"""In rows' worth of information."""
_FIRM = 1 / 10**2
"""The precision of a column's effect on η, for a level or for one deviation of a number."""
_TELLING_SHARE = 5e-3
_COLLAPSE = 100.0
"""A column separates if the faint prior gives `_TELLING_SHARE` of its precision, and its variance
has grown this many times. Collinear columns have a large variance from the start."""
_LEAST_INFORMATION = 0.25
"""Of one row's weight. With less in all the rows together, every one of them is fitted exactly."""


class Ridge:
    """`diagonal` adds to the penalty. `is_firm` says whether the data were seen to separate."""

    def __init__(
        self, blocks: Sequence[Block], layout: Layout, start: Parabola, rows: int, weight: float
    ) -> None:
        information = start.gram.dense[0, 0]
        self._sizes = (
            np.concatenate((start.gram.dense.diagonal(), start.gram.diagonal)) / information
        )
        is_level = np.array([*(not (block.splines or block.numbers) for block in blocks), True])
        self._sizes[is_level[layout.owner]] = 1
        self._sizes[0] = 0
        self._row = weight / rows
        self._least = _LEAST_INFORMATION * min(self._row, information)
        self._first_variances = np.empty(0)
        self._firm = np.zeros(self._sizes.size, bool)
        self.diagonal = self._sizes * layout.flat * (_FAINT * min(information / rows, self._row))

    @property
    def is_firm(self) -> bool:
        """Whether any column has the firm prior."""
        return bool(self._firm.any())

    def tighten(self, system: Parabola, inverse: Inverse) -> bool:
        """Give the firm prior to the columns that separate. Says whether any new one does."""
        if not self._first_variances.size:
            self._first_variances = inverse.diagonal
        found = self.diagonal * inverse.diagonal > _TELLING_SHARE
        found &= inverse.diagonal > _COLLAPSE * self._first_variances
        if system.gram.dense[0, 0] < self._least:
            found = self._sizes > 0
        if not (found := found & ~self._firm).any():
            return False
        self._firm |= found
        self.diagonal = np.where(found, _FIRM * self._row * self._sizes, self.diagonal)
        return True

    def relax(self) -> bool:
        """Drop the faint prior, unless the data separate. Says whether that changes anything."""
        if self.is_firm or not self.diagonal.any():
            return False
        self.diagonal = np.zeros(self.diagonal.size)
        return True
