"""Telling the column that y is made from, as in ``np.log(table.price)``, from a predictor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.arrays import unwrap
from fastsmooth._data.categories import is_categorical
from fastsmooth._gam.variables import codes_of

_FIRST_ROWS = 256
_TRANSFORMS = np.positive, np.log, np.log1p, np.log2, np.log10, np.sqrt


def is_made_from(column: Any, y: Any, has_its_name: bool) -> bool:
    """Whether y is a column transformed, in every row.

    A name alone proves nothing, since ``table.a + noise`` keeps that of a. Nor does order alone,
    since a running total rises with the date.
    """
    # A frame of one column would pass for text, by its name.
    if (np.ndim(y) == 1 and is_categorical(y)) or (is_categorical(column) and not has_its_name):
        return False
    # The first rows rule out nearly every column at once.
    of_levels, stops = is_categorical(column), (_FIRST_ROWS, None)
    if not of_levels and all(_is_transform(column[:stop], y[:stop]) for stop in stops):
        return _count_values(_plain(y)) > (1 if has_its_name else 2)
    if not has_its_name:
        return False
    x, y = codes_of(column)[0] if of_levels else _plain(column).astype(float), _plain(y)
    is_function = all(_is_function(x[:stop], y[:stop], of_levels) for stop in stops)
    return is_function and _count_values(y) > 1


def _count_values(y: NDArray[Any]) -> int:
    """The number of distinct finite values, up to 3."""
    y = y[np.isfinite(y)]
    return y.size and 1 + int(y.min() < y.max()) + int(((y.min() < y) & (y < y.max())).any())


def _plain(values: Any) -> NDArray[Any]:
    array = unwrap(values, "X")[0].ravel()
    return np.ma.filled(array.astype(float), np.nan) if np.ma.isMaskedArray(array) else array


def _rounding(*arrays: NDArray[Any]) -> float:
    """The relative error that a few operations leave."""
    return 16 * max(np.finfo(a.dtype if a.dtype.kind == "f" else float).eps for a in arrays)


@np.errstate(all="ignore")
def _is_transform(column: Any, y: Any) -> bool:
    """Whether y is the column itself, a logarithm or its root."""
    x, y = _plain(column), _plain(y)
    if not (x.dtype.kind in "fiu" and y.dtype.kind in "fiu" and x.shape == y.shape):
        return False
    slack, x = _rounding(x, y) * np.abs(y), x.astype(float)
    return any(((np.abs(f(x) - y) <= slack) | ~np.isfinite(y)).all() for f in _TRANSFORMS)


@np.errstate(all="ignore")
def _is_function(x: NDArray[Any], y: NDArray[Any], of_levels: bool) -> bool:
    """Whether y is one of x: any of levels, or else a monotone one that is in steps or smooth.

    Noise that is less than the spacing of x leaves y monotone, but makes its slope jitter.
    """
    (rows,) = np.nonzero(np.isfinite(y) & (x >= 0 if of_levels else np.isfinite(x)))
    rows, rounding = rows[x[rows].argsort()], _rounding(y)
    x, y = x[rows], y[rows].astype(float)
    rises, is_new = np.diff(y), np.diff(x) > 0
    if rises[~is_new].any():
        return False
    if of_levels or not ((rises >= 0).all() or (rises <= 0).all()):
        return of_levels
    if 2 * np.count_nonzero(rises) <= np.count_nonzero(is_new):
        return True
    runs = np.diff(x)[is_new]
    slopes = rises[is_new] / runs
    # y may be the small difference of large numbers, as when it is centred.
    errors = rounding * (np.abs(y).max() + np.abs(slopes) * np.abs(x).max()) / runs
    bends = np.diff(slopes)
    ways = np.sign(bends[np.abs(bends) > errors[1:] + errors[:-1]])
    return bool(np.count_nonzero(np.diff(ways)) <= 1)
