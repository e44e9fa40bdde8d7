"""What a local fit leaves for the criteria."""

from typing import NamedTuple

import numpy as np

from fastsmooth._local.reduce.rows import IN_CACHE, SortedCurves
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.threads import run_ranges
from fastsmooth._select.criteria import NO_SLACK


class Errors(NamedTuple):
    """Each curve's df, and its weighted mean squared residual and leave-one-out error."""

    df: Floats
    squares: Floats
    left_out: Floats


class Draw(NamedTuple):
    """Some levels, and for how many each one counts."""

    levels: Ints | slice
    counts: Floats | float


EVERY_LEVEL = Draw(slice(None), 1.0)


def errors_by_level(curves: SortedCurves, draw: Draw, leverage: Floats, fitted: Floats) -> Errors:
    """All but the leave-one-out error, from the drawn levels' leverage per weight and their fits.

    `fitted` has a row for each curve, and is overwritten.
    """
    w = curves.level_weights[draw.levels] * draw.counts
    fitted -= curves.level_means[draw.levels].T
    squares = np.einsum("ji,ji,i->j", fitted, fitted, w) + curves.scatter
    df = np.full(squares.size, np.einsum("i,i", leverage, w))
    return Errors(df, squares / curves.sample.n_rows, df * np.nan)


def errors_of(curves: SortedCurves, leverage: Floats, fitted: Floats) -> Errors:
    """From one pass over the sorted rows."""
    y, w = curves.y, curves.rows.w

    def task(start: int, stop: int) -> Floats:
        squares, slack = np.square(y[start:stop] - fitted[start:stop]), 1 - leverage[start:stop]
        if w.size:
            squares *= w[start:stop, None]
        sums = np.full((3, y.shape[1]), np.inf)
        sums[0], sums[1] = leverage[start:stop].sum(), squares.sum(axis=0) / len(y)
        if slack.min() > NO_SLACK:
            sums[2] = (squares / np.square(slack, out=slack)).sum(axis=0) / len(y)
        return sums

    return Errors(*np.sum(run_ranges(task, len(y), IN_CACHE), axis=0))
