"""A second look at the noise, for fits so rough that they can follow single rows.

The stretches may have missed the noisiest rows, and differences pass over an outlier whose x stands
apart. A fit that follows such rows leaves no trace of them in its residuals either.
"""

from functools import partial

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import Sample, sort_sample
from fastsmooth._data.source import Source
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.criteria import price_of_df
from fastsmooth._select.levels import ROWS_MEASURED
from fastsmooth._select.noise import measure_noise
from fastsmooth._select.problem import Problem

_ROWS_A_DF = 32
_FEWEST_DF = 12
_MOST_ROWS_MEASURED = 1 << 21
_LONE = 5.0
"""An outlier is this many standard deviations beyond both its neighbours, and as many times the
differences among the four nearest. A narrow peak raises its neighbours too."""
_OUTLIER_CHARGE = 1.5
"""With what the variance holds of it, enough for an outlier with twice the mean leverage."""
_WORTH_A_SEARCH = 1.2


def price_on_second_look(problem: Problem, df: Floats) -> Floats:
    """The problem's price, raised for the curves whose best fit, of so many df, follows noise."""
    rows, price = problem.rows, problem.price
    rough = (df > _FEWEST_DF) & (_ROWS_A_DF * df > rows.n_rows) & (problem.noise.variance > 0)
    (columns,) = rough.nonzero()
    if not columns.size:
        return price
    rows, own = rows.take(columns), price[columns]
    if not isinstance(rows, Ragged) and rows.n_rows > ROWS_MEASURED:
        noise = measure_noise(rows, problem.rule.correlation, problem.period, _MOST_ROWS_MEASURED)
        own = np.maximum(own, price_of_df(noise, rows.total_weight))
    lone = _lone_squares(rows, own * rows.total_weight)
    own = own + _OUTLIER_CHARGE * lone / rows.n_rows / rows.total_weight
    price = price.copy()
    price[columns] = np.where(own > _WORTH_A_SEARCH * price[columns], own, price[columns])
    return price


def _lone_squares(rows: Source | Ragged, variance: Floats) -> Floats:
    """Each curve's Σ w·d² over its outliers, with d the distance to the nearer neighbour."""
    if isinstance(rows, Ragged):
        squares = _of_rows(rows.y[:, None], rows.w, rows.spread(variance)[:, None], rows.starts)
        return rows.sums(squares[:, 0])
    return (
        _in_chunk(variance, rows)
        if isinstance(rows, Sample)
        else rows.reduce(partial(_in_chunk, variance))
    )


def _in_chunk(variance: Floats, chunk: Sample) -> Floats:
    rows = sort_sample(chunk).sample
    return _of_rows(rows.y, rows.w, variance, np.array([0, rows.n_rows])).sum(axis=0)


def _of_rows(y: Floats, w: Floats, variance: Floats, starts: Ints) -> Floats:
    """The terms of that sum, for sorted rows of curves that begin at `starts`."""
    squares = np.zeros(y.shape)
    if len(y) < 5:
        return squares
    steps = np.abs(y[2:-1] - y[1:-2])
    distance = np.minimum(steps[:-1], steps[1:], out=squares[2:-2])
    distance *= distance
    squares[np.r_[starts[:-1], starts[:-1] + 1, starts[1:] - 2, starts[1:] - 1]] = 0
    i, j = np.nonzero((squares * w[:, None] if w.size else squares) > _LONE**2 * variance)
    left2, left, right, right2 = (y[i + k, j] for k in (-2, -1, 1, 2))
    nearby = np.max(np.abs([left - right, left - left2, right - right2]), axis=0)
    lone = np.zeros(y.shape)
    lone[i, j] = squares[i, j] * (squares[i, j] > (_LONE * nearby) ** 2) * (w[i] if w.size else 1)
    return lone
