"""The direct plug-in bandwidth of Ruppert, Sheather and Wand (1995), with the constants of `dpill`.

It needs a few order statistics and two passes of sums, so it neither sorts nor holds the rows.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import legendre, polynomial

from fastsmooth._core.compile import Floats, Ints
from fastsmooth._core.data import Data, Sample
from fastsmooth._local.cells import Grid, add_up, to_proxies, weighted_columns
from fastsmooth._local.kernels import GAUSSIAN_REACH, KERNELS, Kernel
from fastsmooth._local.model import LocalModel

_TRIM = 0.01  # of the rows at each end
_MOST_BLOCKS = 5
_ROWS_PER_BLOCK = 20
_QUARTIC = 5  # coefficients
_BINS = 401
_END_BINS = 20  # left out of the mean squared curvature
_WIDEST = 16  # ranges of x
_NOISE_CONSTANT = (
    4 * (0.5 + 2 * math.sqrt(2) - 4 / 3 * math.sqrt(3)) / math.sqrt(2 * math.pi)
) ** (1 / 9)

AddUp = Callable[[Any, Callable[[Sample], Floats]], Floats]
OrderStatistics = Callable[[Any, Ints], Floats]


def _in_order(sample: Sample, ranks: Ints) -> Floats:
    return np.sort(sample.x)[ranks]


def plugin_bandwidths(
    data: Data,
    settings: dict[str, Any],
    shared: bool,
    total: AddUp = add_up,
    order_statistics: OrderStatistics = _in_order,
) -> Floats:
    """Each curve's bandwidth, of shape (1, m); their median if they are to share one."""
    bandwidths = np.empty((1, data.y.shape[1]))
    for group in data.groups():
        bandwidths[0, group] = _for_gaussian_lines(data.sample(group), total, order_statistics)
    bandwidths *= _equivalent_width(KERNELS[settings["kernel"]], settings["degree"])
    return np.median(bandwidths, keepdims=True) if shared else bandwidths


def _for_gaussian_lines(sample: Sample, total: AddUp, order_statistics: OrderStatistics) -> Floats:
    trimmed = int(_TRIM * sample.x.size)
    n = sample.x.size - 2 * trimmed
    counts = range(1, max(min(n // _ROWS_PER_BLOCK, _MOST_BLOCKS), 1) + 1)
    ranks = [trimmed + n // count * np.arange(count) for count in counts]
    values = order_statistics(sample, np.append(np.concatenate(ranks), trimmed + n - 1))
    low, length = values[0], values[-1] - values[0]
    if length == 0 or n <= _QUARTIC:
        return np.full(sample.y.shape[1], np.ptp(sample.bounds) or 1.0)
    edges = (values - low) / length
    cells, bins = Grid(np.unique(edges)), Grid(np.linspace(0, 1, _BINS))
    centre = total(sample, _weighted_sum) / sample.total_weight
    sums = total(sample, partial(_summary, low, length, centre, cells, bins))
    n, sums = round(sums[-1, 0, 0]), sums[:-1]
    sums *= n / sums[: len(cells.extents), 0, 0].sum()
    in_cells, in_bins = np.split(sums, [len(cells.extents)])
    firsts = np.split(np.searchsorted(np.unique(edges), edges[:-1]), np.cumsum(counts)[:-1])
    m = centre.size
    own = ([0, 1 + curve, 1 + m + curve] for curve in range(m))
    return length * np.array(
        [_select(n, cells, firsts, in_cells[:, c], in_bins[:, c]) for c in own]
    )


def _weighted_sum(chunk: Sample) -> Floats:
    return np.einsum("i,ij->j", chunk.w, chunk.y) if chunk.w.size else chunk.y.sum(axis=0)


def _summary(
    low: float, length: float, centre: Floats, cells: Grid, bins: Grid, chunk: Sample
) -> Floats:
    """Moments of w, w·y and w·y² in the cells and then the bins; last, the count of rows."""
    x, values = (chunk.x - low) / length, weighted_columns(chunk, centre)
    values = np.hstack((values, values[:, 1:] * (chunk.y - centre)))
    kept = (x >= 0) & (x <= 1)
    x, values = x[kept], values.compress(kept, axis=0)
    sums = np.zeros((len(cells.extents) + _BINS, values.shape[1], 2 * _QUARTIC - 1))
    sums[:-_BINS] = cells.moments(x, values, sums.shape[2])
    sums[-_BINS:-1, :, :2], sums[-1] = bins.moments(x, values, 2), x.size
    return sums


def _select(n: int, cells: Grid, firsts: list[Ints], in_cells: Floats, in_bins: Floats) -> float:
    """The bandwidth of one curve, as a share of the range."""
    squares = in_cells[:, 2, 0].sum()
    offsets, values = to_proxies(in_cells[:, :2], cells.extents)
    x = cells.extents[:, :1] + offsets
    fits = np.array(
        [_quartics(np.split(x, cuts[1:]), np.split(values, cuts[1:])) for cuts in firsts]
    )
    rss, sizes = (
        np.maximum(squares - fits[:, 0], 1e-14 * squares),
        _QUARTIC * np.arange(1, len(fits) + 1),
    )
    best = np.argmin(rss + 2 * sizes * rss[-1] / (n - sizes[-1]))  # Mallows's Cp
    noise, theta24 = rss[best] / (n - sizes[best]), fits[best, 1] / n
    if not (noise and theta24):
        return _WIDEST

    # Linear binning shares each row between the two grid points about it.
    total, tilt = in_bins[:, :2, 0] / 2, in_bins[:, :2, 1] / 2
    binned = np.pad(total - tilt, ((0, 1), (0, 0))) + np.pad(total + tilt, ((1, 0), (0, 0)))
    (filled,) = np.nonzero(binned[:, 0] > 1e-12 * binned[:, 0].max())
    counts, y_sums = binned[filled].T.copy()
    grid = Sample(filled / (_BINS - 1), (y_sums / counts)[:, None], counts)

    def pilot(degree: int, h: float) -> LocalModel:
        return LocalModel.restore(grid, {"kernel": "gaussian", "degree": degree, "bandwidth": h})

    constant = (3 / 8 if theta24 < 0 else 15 / 16) / math.sqrt(math.pi)
    curvature = pilot(3, (constant * noise / abs(theta24) / n) ** (1 / 7)).evaluate(grid.x, 2)[:, 0]
    inner = (filled >= _END_BINS) & (filled < _BINS - _END_BINS)
    theta22 = (curvature**2 * counts)[inner if inner.any() else ...].sum() / n
    if not theta22:
        return _WIDEST
    line = pilot(1, _NOISE_CONSTANT * (noise / theta22 / n) ** (2 / 9))
    fitted = line.fitted()[:, 0]
    freedom = n - 2 * line.df[0] + counts @ line.classical_variance(grid.x, 0)
    if freedom >= 1:
        noise = max(squares - fitted @ (2 * y_sums - fitted * counts), 1e-14 * squares) / freedom
    return min((noise / (2 * math.sqrt(math.pi) * theta22 * n)) ** (1 / 5), _WIDEST)


def _quartics(xs: list[Floats], values: list[Floats]) -> Floats:
    """Fit a quartic to each block's proxies. Return Σ w·y·f and Σ w·f″·f⁗."""
    sums = np.zeros(2)
    for x, columns in zip(xs, values, strict=True):
        if not x.size:
            continue
        (w, wy), half = columns.reshape(-1, 2).T, np.ptp(x) / 2 or 1.0
        t = (x.ravel() - x.min()) / half - 1
        design = polynomial.polyvander(t, _QUARTIC - 1)
        coef = np.linalg.lstsq(design.T * w @ design, wy @ design, rcond=1e-12)[0]
        second = polynomial.polyval(t, polynomial.polyder(coef, 2))
        sums += wy @ design @ coef, w @ second * 24 * coef[4] / half**6
    return sums


def _equivalent_width(kernel: Kernel, degree: int) -> float:
    """The bandwidth that does the work of 1 for Gaussian lines.

    For lines it is the ratio of the two optimal bandwidths. Higher degrees get the same variance.
    """

    def roughness_and_spread(kernel: Kernel, degree: int) -> tuple[float, float]:
        u, share = legendre.leggauss(48)
        u = (u + 1) / 2 * (GAUSSIAN_REACH if kernel.is_gaussian else 1)
        share = share * (GAUSSIAN_REACH if kernel.is_gaussian else 1)
        weight, design = kernel.weight(u, 1.0), polynomial.polyvander(u * u, degree // 2)
        gram = design.T * (weight * share) @ design
        equivalent = weight * (design @ np.linalg.inv(gram)[0])
        return share @ equivalent**2, share @ (equivalent * u * u)

    (roughness, spread), gaussian = roughness_and_spread(kernel, 1), 0.5 / math.sqrt(math.pi)
    ratio = (roughness / spread**2 / gaussian) ** (1 / 5)
    return ratio * roughness_and_spread(kernel, degree)[0] / roughness
