"""The forward pass over many rows, in a few passes over a source.

A step gains (c⊥·r)² / ‖c⊥‖². The numerator is mostly noise unless it uses every row, but the
denominator does not involve y, and a sample gives it well. So the search runs on a sample, and in
rounds takes each c·r from all the rows. Each round ends with least squares on all the rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from fastsmooth._data.sample import GOLDEN_RATIO, Sample
from fastsmooth._data.source import Source, add
from fastsmooth._data.tables import Schema
from fastsmooth._mars.basis import TermBasis
from fastsmooth._mars.design import PAGE, QUANTILES, RangeTask, SearchUnits, make_design
from fastsmooth._mars.forward import Growth, grow
from fastsmooth._mars.rules import Rules
from fastsmooth._runtime.compile import Floats, Ints

T = TypeVar("T")

MOST_SEARCHED = 1 << 16
"""Up to this many rows, the search runs on them all."""

_SAMPLED = 1 << 14
"""The rows that are drawn evenly. Rare and heavy rows add up to twice as many, or their quotas."""

_LEAST_QUOTA = 20
"""The rows drawn of each level and tail, so that chance leaves it the few that a term needs."""

_TAIL_ROWS = 16
"""What lies beyond so many of the evenly drawn rows is a column's tail."""

_ROUND_STEPS = 12
_BLOCK_VALUES = 1 << 18


class AllRows(NamedTuple):
    """A source's rows in the units of a design."""

    source: Source
    units: SearchUnits

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.source.n_rows

    def sum(self, task: RangeTask, functions: int) -> Floats:
        """A task's sum over all rows, in one pass."""
        return in_blocks(self.source, partial(_on_columns, self.units, task))


def in_blocks(source: Source, task: Callable[[Sample], T], join: Callable[[T, T], T] = add) -> T:
    """`Source.reduce` over chunks that fit in the cache, however large the source's own are."""
    return source.reduce(partial(_split, task, join), join=join, in_cache=True)


def _split(task: Callable[[Sample], T], join: Callable[[T, T], T], chunk: Sample) -> T:
    size = max(_BLOCK_VALUES // chunk.n_curves, PAGE)
    blocks = (chunk.rows(slice(start, start + size)) for start in range(0, chunk.n_rows, size))
    return reduce(join, map(task, blocks))


def _on_columns(units: SearchUnits, task: RangeTask, chunk: Sample) -> Floats:
    columns = units.columns(chunk)
    return task(columns, 0, columns.shape[1])


def grow_in_rounds(
    source: Source, schema: Schema, roles: Ints, rules: Rules
) -> tuple[TermBasis, Sample]:
    """The forward pass's terms, fitted to all the rows; and the sample that holds their knots."""
    sample, quantiles = _draw(source, schema)
    design = make_design(sample, schema, roles, rules)
    design.quantiles[:, 1:-1] = quantiles[: design.p, 1:-1]  # the sample's own favour the tails
    basis = grow(design, rules)
    whole = TermBasis(design, rules.max_terms, AllRows(source, design.units))
    growth, going = Growth(basis, rules), True
    while True:
        if basis.size > whole.size:
            whole.extend(basis.rows[whole.size :].tolist())
        if not going or basis.size - design.m == rules.max_terms:
            break
        growth.rescore(whole)
        # A round cannot offer the children of its own terms, so only an idle one is the last.
        settled = growth.settled
        going = all(growth.step() for _ in range(_ROUND_STEPS)) or growth.settled > settled
    whole.truncate(growth.settled)
    return whole, sample


def level_counts(source: Source, schema: Schema) -> tuple[Ints, ...]:
    """The rows of each level, for each categorical column."""
    sizes = {j: len(levels) for j, levels in schema.levels.items()}
    return source.reduce(partial(_count_levels, sizes)) if sizes else ()


def _count_levels(sizes: dict[int, int], rows: Sample) -> tuple[Ints, ...]:
    return tuple(np.bincount(rows.y[:, j].astype(int), minlength=size) for j, size in sizes.items())


class _Boosts(NamedTuple):
    """What makes a row likelier to be drawn: a value in a tail, its weight, and its levels.

    `tails` holds the factors below `lows` and above `highs`, and `levels` holds chances.
    """

    levels: dict[int, Floats]
    lows: Floats
    highs: Floats
    tails: Floats
    mean_weight: float

    def of(self, rows: Sample) -> Floats:
        """Each row's factor in the even draw."""
        boost = np.ones(rows.n_rows)
        beyond = np.flatnonzero((rows.y < self.lows) | (rows.y > self.highs))
        i, j = np.divmod(beyond, rows.n_curves)
        np.maximum.at(boost, i, self.tails[(rows.y[i, j] > self.highs[j]).astype(np.intp), j])
        return np.maximum(boost, rows.w / self.mean_weight) if rows.w.size else boost

    def for_levels(self, rows: Sample) -> Floats:
        """Each row's chance of being drawn for its rarest level."""
        each = (chances[rows.y[:, j].astype(np.intp)] for j, chances in self.levels.items())
        return reduce(np.maximum, each)


def _draw(source: Source, schema: Schema) -> tuple[Sample, Floats]:
    """A sample that misses no tail or level, weighted to stand for all rows; and quantiles."""
    rate = _SAMPLED / source.n_rows
    even = Sample.followed_by(*in_blocks(source, partial(_pick, rate, None)))
    ordered = even.y.T.copy()
    ordered.sort()
    # Each tail and each level is entitled to an equal number of rows.
    claims = 2 * source.n_curves + sum(map(len, schema.levels.values()))
    quota = max(_SAMPLED / claims, _LEAST_QUOTA)
    counts = zip(schema.levels, level_counts(source, schema), strict=True)
    levels = {j: quota / np.maximum(count, quota) for j, count in counts}
    lows, highs = ordered[:, _TAIL_ROWS].copy(), ordered[:, -1 - _TAIL_ROWS].copy()
    # Ties shorten a tail: that of an indicator column is its few ones.
    seen = np.array([(even.y < lows).sum(axis=0), (even.y > highs).sum(axis=0)])
    tails = quota / np.maximum(seen, 1)
    boosts = _Boosts(levels, lows, highs, tails, source.total_weight / source.n_rows)
    quantiles = ordered[:, np.arange(QUANTILES) * (even.n_rows - 1) // (QUANTILES - 1)]
    return Sample.followed_by(*in_blocks(source, partial(_pick, rate, boosts))), quantiles


def _pick(rate: float, boosts: _Boosts | None, chunk: Sample) -> list[Sample]:
    """Draw rows by their position alone, so that it does not matter how they are cut in chunks."""
    chance = np.minimum(rate * (boosts.of(chunk) if boosts else np.ones(chunk.n_rows)), 1)
    turns = chunk.x * GOLDEN_RATIO
    drawn = turns - np.floor(turns) < chance
    if boosts and boosts.levels:
        # Levels that come round in a long cycle can fall in step with the even draw.
        second = boosts.for_levels(chunk)
        drawn |= _scrambled(chunk.x) < second
        chance += second * (1 - chance)
    chosen = np.flatnonzero(drawn)
    rows = chunk.rows(chosen)
    return [replace(rows, w=(rows.w if chunk.w.size else 1.0) / chance[chosen])]


def _scrambled(positions: Floats) -> Floats:
    """A number from 0 to 1 for each position, with no pattern: the SplitMix64 generator."""
    bits = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) * 2.0**-53
