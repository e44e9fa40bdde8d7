"""R's `spar`, the scale-free smoothing parameter of ``smooth.spline``."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fastsmooth._data.arrays import as_floats, unwrap
from fastsmooth._data.door import read_data
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag
from fastsmooth._splines.basis.mesh import penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.reduce.rows import summaries_on

_TIE_TOLERANCE = 1e-6


def lam_from_spar(
    x: ArrayLike,
    spar: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    all_knots: bool = False,
    nan_policy: str = "raise",
) -> float | Floats:
    """The `lam` that R's ``smooth.spline`` takes for a `spar`.

    R sets λ = r · 256^(3 spar − 1), where r compares the diagonals of BᵀWB and Ω on its own
    knots. This is that λ in our units. R's rounding of 1/3 in Ω leaves the two 0.3% apart.

    Parameters
    ----------
    x : array_like, shape (n,)
        The data's x, with at least 4 distinct values.
    spar : float or array_like
        R's value, typically between 0 and 1.5.
    weights : array_like, shape (n,), optional
        The data's weights.
    all_knots : bool
        R's ``all.knots``. From 50 distinct x on, R thins its knots unless this is set, and the same
        `spar` then stands for a larger λ.
    nan_policy : {"raise", "omit"}
        Whether missing values are an error, or their rows are left out.

    Returns
    -------
    float or ndarray
        Shaped as `spar`.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.arange(20)
    >>> fit = fs.smoothing_spline(x, np.sin(x), lam=fs.lam_from_spar(x, 0.5))
    >>> round(fit.df, 1)
    6.4
    """
    spars = as_floats(spar, "spar")
    if not np.isfinite(spars).all():
        raise ValueError("spar has missing or infinite values; R's are typically from 0 to 1.5")
    rows = unwrap(x, "x")[0].shape[:1]
    data = read_data(x, np.zeros(rows), weights, nan_policy)
    sample = data.sample(np.arange(1))
    distinct = _distinct_as_in_r(sample.x)
    breaks = distinct if flag(all_knots, "all_knots") else _thinned_as_in_r(distinct)
    space = Space(breaks[1:-1], breaks[0], breaks[-1], 3, "polynomial")
    (summary,) = summaries_on(sample, [space])
    numbers = (space.first[:, None] + np.arange(4)).ravel()

    def trace(rows: Floats) -> float:
        """Of Σ rowsᵀ rows, without the first two and the last three entries, as in R."""
        return np.bincount(numbers, (rows**2).sum(axis=1).ravel())[2:-3].sum()

    fit = trace(summary.r @ space.pieces)
    roughness = trace(penalty_rows(space.pieces, space.mesh.width, 2))
    with np.errstate(over="ignore"):
        lam = fit / roughness * 256 ** (3 * spars - 1)
    return lam if lam.ndim else float(lam)


def _distinct_as_in_r(x: Floats) -> Floats:
    """The distinct x, near ties merged."""
    x = np.sort(x)
    spread = np.subtract(*np.quantile(x, [0.75, 0.25]))
    levels = np.rint((x - x.mean()) / (_TIE_TOLERANCE * spread)) if spread else x
    distinct = x[np.diff(levels, prepend=-np.inf) > 0]
    n = distinct.size
    if n < 4:
        raise ValueError(f"x has {n} distinct value(s), and R defines spar only from 4; pass lam")
    return distinct


def _thinned_as_in_r(distinct: Floats) -> Floats:
    """The knots that R keeps by default: all of fewer than 50, and about 200 of very many."""
    n = distinct.size
    if n < 50:
        return distinct
    if n < 3200:
        count = 2 ** np.interp(n, [50, 200, 800, 3200], [*map(math.log2, (50, 100, 140, 200))])
    else:
        count = 200 + (n - 3200) ** 0.2
    return distinct[np.linspace(1, n, int(count)).astype(np.int64) - 1]
