"""Standard errors and bands for rows that are elsewhere, from a stand-in that fits in memory.

Few rows are simply fetched. Many are pooled into cells, as `fastsmooth._data.cells` explains.
What is pooled is the residuals, so that the curve's rise across a cell is not taken for noise.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fastsmooth._data.cells import FEW_ROWS, Cells, Within
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import PerRow, Source
from fastsmooth._results.bands import Bands
from fastsmooth._results.model import Model, SourceModel
from fastsmooth._results.nonlinear import bands_of, linear_twin
from fastsmooth._results.pooling import CELLS_BY_COUNT
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._select.noise import Noise

_CELLS_PER_DF = 50
_MOST_HELD = 1 << 22
"""Rows or cells, for a fit that is too rough for fewer."""


def uncertainties(fit: SourceModel, in_memory: type[Model], noise: Noise) -> Iterator[Bands]:
    """One for each curve of a model, given the type of its twin in memory."""
    model, in_memory = linear_twin(fit), (fit.linearised and fit.linearised.in_memory) or in_memory
    stand_ins = _fetched(model) if _is_fetched(model) else _pooled(model)
    for k, (sample, within) in enumerate(stand_ins):
        twin = in_memory.restore(sample, in_memory.settings_of_curve(model.settings(), k))
        yield bands_of(fit, noise.take(np.array([k])), twin, within)


def _is_fetched(model: SourceModel) -> bool:
    rows = model.sample
    if not FEW_ROWS < rows.n_rows <= _MOST_HELD:
        return rows.n_rows <= FEW_ROWS
    df = np.ptp(rows.bounds) / model.window_width if model.window_width else model.df.max()
    return bool(df * _CELLS_PER_DF > FEW_ROWS)


def _fetched(model: SourceModel) -> Iterator[tuple[Sample, None]]:
    rows = model.sample.within(np.array([-np.inf]), np.array([np.inf]))
    for k in range(rows.n_curves):
        yield rows.take(np.array([k])), None


def _pooled(model: SourceModel) -> Iterator[tuple[Sample, Within]]:
    sample = model.sample
    if model.window_width:
        starts = _starts_by_width(sample, model.window_width)
    else:
        starts = _starts_by_leverage(sample, model.leverage(), model.df.max())
    cells = Cells.about(starts, sample.bounds, model.period)
    curves = model.evaluate(cells.edges, 0).T
    filled, found = sample.reduce(partial(_residual_sums, cells, curves), join=_add_filled)
    for curve, sums in zip(curves, found, strict=True):
        rows, within = cells._replace(edges=cells.edges[filled]).means(sums)
        yield rows.with_y(rows.y + np.interp(rows.x, cells.edges, curve)[:, None]), within


def _residual_sums(cells: Cells, curves: Floats, chunk: Sample) -> tuple[Ints, Floats]:
    """The cells that a chunk has rows in, and each curve's sums there."""
    x = chunk.x % cells.period if cells.period else chunk.x
    pairs = zip(chunk.y.T, curves, strict=True)
    sums = np.stack([cells.sums(x, y - np.interp(x, cells.edges, f), chunk.w) for y, f in pairs])
    filled = np.flatnonzero(sums[0, :, 0])
    return filled, sums[:, filled]


def _add_filled(*both: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
    (left, first), (right, _) = both
    filled = np.union1d(left, right)
    total = np.zeros((len(first), filled.size, first.shape[2]))
    for own, sums in both:
        total[:, np.searchsorted(filled, own)] += sums
    return filled, total


def _starts_by_leverage(sample: Source, leverage: PerRow, df: float) -> Floats:
    """Random x, for cells that share out the rows and the df. Rows of a sparse tail stay apart."""
    _refuse_too_many(df * _CELLS_PER_DF, _MOST_HELD)
    per_df = max(CELLS_BY_COUNT / df, _CELLS_PER_DF)
    draw = partial(_drawn_x, CELLS_BY_COUNT / sample.n_rows, per_df)
    return np.concatenate(sample.reduce(draw, leverage))


def _starts_by_width(sample: Source, bandwidth: float) -> Floats:
    """Values of x, for cells that share out the rows and are far narrower than a bandwidth."""
    thin = partial(_first_in_each, sample.bounds[0], bandwidth / _CELLS_PER_DF)
    spaced = sample.reduce(partial(_of_x, thin), join=thin)
    draw = partial(_drawn_x, CELLS_BY_COUNT / sample.n_rows, 0.0)
    return np.concatenate([spaced, *sample.reduce(draw)])


def _drawn_x(
    per_row: float, per_df: float, chunk: Sample, leverage: Floats | None = None
) -> list[Floats]:
    """A random share of x: each row has a chance of its own, and more by its leverage."""
    chances = per_row if leverage is None else per_row + per_df * leverage.max(axis=1)
    return [chunk.x[np.random.default_rng(0).random(chunk.x.size) < chances]]


def _of_x(function: Callable[[Floats], Floats], chunk: Sample) -> Floats:
    return function(chunk.x)


def _first_in_each(low: float, width: float, *parts: Floats) -> Floats:
    """The least x in each step of `width`. It thins one chunk, and also joins two thinned ones."""
    x = np.sort(np.concatenate(parts))
    x = x[np.diff(np.floor((x - low) / width), prepend=-1) > 0]
    _refuse_too_many(x.size, FEW_ROWS)  # each costs a window in every chunk
    return x


def _refuse_too_many(cells: float, most: int) -> None:
    if cells > most:
        raise ValueError(
            f"this fit is too rough for standard errors or bands on Dask, which would need over "
            f"{most:,} cells; smooth more, or fit a part of the rows in memory"
        )
