"""From the terms to their blocks, for some numbers of basis functions."""

import math

import numpy as np

from fastsmooth._data.axis import seconds_in, smallest_gap
from fastsmooth._gam.basis.blocks import Block
from fastsmooth._gam.basis.margins import Margin, distinct_values
from fastsmooth._gam.rows import Rows
from fastsmooth._gam.terms import Term
from fastsmooth._gam.variables import Formula
from fastsmooth._runtime.compile import Floats

MOST_COLUMNS = 3000
"""Of the raw design, but for the border. The time of a solve grows as their cube."""
_FEWEST_BORDER_LEVELS = 100
_ROWS_PER_FIRST_FUNCTION = 100_000
"""Beyond 50 functions, a solve takes longer than a pass unless each has this many rows."""
_FIRST_COLUMNS = 500
"""The smooths of one variable start with no more functions than this in all, if each has 10."""
_FARTHEST_PRODUCT = 1e4
"""Of a product's distances from 0, in deviations. Its square takes half the digits of the sums."""

Sizes = list[tuple[int, ...]]
"""For each term, the k of each of its splines."""


class Terms:
    """The terms of a formula, with what the rows say about their variables."""

    def __init__(self, formula: Formula, rows: Rows) -> None:
        self._formula, self._rows = formula, rows
        self._values: dict[int, Floats] = {}
        levels = {
            b: self._level_count(uses[0])
            for b, (term, uses) in enumerate(zip(formula.terms, formula.uses, strict=True))
            if term.kind == "re" and term.lam != (0,)
        }
        largest = max(levels, key=levels.__getitem__, default=None)
        self.border = largest if levels.get(largest, 0) >= _FEWEST_BORDER_LEVELS else None  # type: ignore[arg-type]

    def first_sizes(self) -> Sizes:
        """The k that were given; and for the others, about twice what a smooth curve would use."""
        n, terms = self._rows.source.n_rows, self._formula.terms
        curves = sum(
            1 if term.by is None else self._level_count(uses[-1])
            for term, uses in zip(terms, self._formula.uses, strict=True)
            if term.kind == "s"
        )
        by_columns = {
            1: max(
                min(
                    round(4 * n**0.2),
                    max(50, n // _ROWS_PER_FIRST_FUNCTION),
                    _FIRST_COLUMNS // max(curves, 1),
                ),
                10,
            ),
            2: min(max(round(2.2 * n**0.14), 5), 15),
            3: 5 if n < 100_000 else 6,
        }
        return [tuple(k or by_columns[len(t.k)] for k in t.k) if t.is_smooth else () for t in terms]

    def blocks(self, sizes: Sizes) -> list[Block]:
        """A block for each term."""
        each = zip(self._formula.terms, self._formula.uses, sizes, strict=True)
        blocks = [self._block(*one) for one in each]
        dense = [block for b, block in enumerate(blocks) if b != self.border]
        if (total := sum(block.size for block in dense)) > MOST_COLUMNS:
            widest = max(dense, key=lambda block: block.size)
            raise ValueError(
                f"the model has {total:,} coefficients, {widest.size:,} of them in "
                f"{widest.term.name}, and the limit is {MOST_COLUMNS:,} beside one re(). Give a "
                "smaller k, merge rare levels, or write the factor of most levels as re()"
            )
        return blocks

    def _level_count(self, variable: int) -> int:
        return len(self._rows.variables[variable].levels or "1")

    def _block(self, term: Term, uses: tuple[int, ...], ks: tuple[int, ...]) -> Block:
        splines = tuple(map(self._margin, uses, ks, term.period))
        levels, numbers = [], []
        for j in uses[len(ks) :]:
            variable = self._rows.variables[j]
            if variable.levels is not None:
                levels.append((j, len(variable.levels), self._has_contrasts(term, variable.name)))
            else:
                numbers.append(j)
        centres = [0.0] * len(numbers) if term.kind else self._centres(term, numbers)
        return Block(term, tuple(levels), tuple(zip(numbers, centres, strict=True)), splines)

    def _centres(self, term: Term, numbers: list[int]) -> list[float]:
        """What each number of a product loses, lest the product cancel with simpler terms.

        Those terms must be there to make up for it, and their coefficients then hold at the
        centres. So a product of several columns stays as in R unless rounding would harm it.
        """
        values = self._rows.subsample.y[:, numbers]
        means = np.clip(values.mean(axis=0), *self._rows.ranges[numbers].T)
        if len(term.columns) == 1:
            return means.tolist()
        spreads = values.std(axis=0)
        distances = np.hypot(1, means / np.where(spreads > 0, spreads, np.inf))
        centres, rests = [0.0] * len(numbers), [frozenset(term.columns)]
        for k in np.argsort(-distances) if distances.prod() > _FARTHEST_PRODUCT else ():
            simpler = [rest - {self._rows.variables[numbers[k]].name} for rest in rests]
            if spreads[k] and all(map(self._has_product, simpler)):
                digits = 1 - math.floor(math.log10(spreads[k]))  # a round number, to be printed
                centres[k], rests = round(float(means[k]), digits), rests + simpler
        return centres

    def _has_product(self, columns: frozenset[str]) -> bool:
        """Whether the model has the product of some columns. That of none is the intercept."""
        present = (term.identity[:3] == ("", columns, None) for term in self._formula.terms)
        return not columns or any(present)

    def _has_contrasts(self, term: Term, column: str) -> bool:
        """As in R, a factor loses its first level if the product without it is in the model."""
        return not term.kind and self._has_product(frozenset(term.columns) - {column})

    def _margin(self, j: int, k: int, period: float | str | None) -> Margin:
        if j not in self._values:
            self._values[j] = distinct_values(self._rows.subsample.y[:, j], *self._rows.ranges[j])
        return Margin.place(j, self._values[j], k, self._period(j, period))

    def _period(self, j: int, period: float | str | None) -> float:
        name, axis, _ = self._rows.variables[j]
        if isinstance(period, str):
            if axis.kind == "numbers":
                raise TypeError(f"period is a duration but {name!r} holds numbers; give a number")
            return seconds_in(period)
        timed = period and axis.kind != "numbers"
        if period and timed and period < smallest_gap(self._values[j], period) < math.inf:
            raise ValueError(
                f"period={period:g} counts seconds, since {name!r} holds {axis.kind}, and no two "
                f'of them are that close; give a duration, such as period="{period:g} days"'
            )
        return period or 0.0
