"""The sums of squared errors behind the criteria, plain and with a cap on what a few rows add."""

from typing import NamedTuple

import numpy as np

from fastsmooth._local.reduce.rows import IN_CACHE, SortedCurves
from fastsmooth._local.solve.robust import median
from fastsmooth._results.model import left_out
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.threads import run_ranges

_LONE_SLACK = 0.01  # 1 − leverage, below which its neighbours can hardly predict a row
_LONE_SHARE = 0.05
_LONE_PRICE = 10  # times the mean error of the other rows
_OUTLIER = 4.5  # median absolute errors: three standard deviations of normal noise


class Errors(NamedTuple):
    """For each curve, with weights of mean 1. Each sum has two rows: plain, and capped."""

    df: Floats
    squares: Floats
    left_out: Floats


def linear_errors(curves: SortedCurves, leverage: Floats, fitted: Floats) -> Errors:
    """From one pass over the sorted rows. The cap is on a few rows of leverage near 1."""
    y, w = curves.y, curves.rows.w

    def task(start: int, stop: int) -> Floats:
        squares, slack = np.square(y[start:stop] - fitted[start:stop]), 1 - leverage[start:stop]
        if w.size:
            squares *= w[start:stop, None]
        sums = np.zeros((5, y.shape[1]))
        sums[0], sums[1] = leverage[start:stop].sum(), squares.sum(axis=0)
        if (lone := np.flatnonzero(slack < _LONE_SLACK)).size:
            sums[3], sums[4] = left_out(squares[lone], slack[lone]).sum(axis=0), lone.size
            slack[lone] = np.inf
        squares /= np.square(slack, out=slack)
        sums[2] = squares.sum(axis=0)
        return sums

    df, squares, others, lone, count = np.sum(run_ranges(task, len(y), IN_CACHE), axis=0)
    cap = (
        _LONE_PRICE * others / (len(y) - count) * count
        if count[0] <= _LONE_SHARE * len(y)
        else lone
    )
    return Errors(
        df, np.array([squares, squares]), others + np.array([lone, np.minimum(lone, cap)])
    )


def robust_errors(curves: SortedCurves, leverage: Floats, fitted: Floats) -> Errors:
    """For one curve. The cap is on outliers."""
    squares, w = np.square(curves.y - fitted)[:, 0], curves.rows.w
    without = left_out(squares, 1 - leverage[:, 0])
    cap = _OUTLIER**2 * median(without)  # not of the residuals: a narrow fit makes most of them 0

    def sums(values: Floats) -> Floats:
        both = np.array([values, np.minimum(values, cap)])
        return (both * w if w.size else both).sum(axis=1, keepdims=True)

    return Errors(leverage.sum(axis=0), sums(squares), sums(without))
