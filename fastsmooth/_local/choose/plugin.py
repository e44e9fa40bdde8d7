"""The direct plug-in bandwidth of Ruppert, Sheather and Wand (1995), with the constants of `dpill`.

It needs a few order statistics and two passes of sums, so it never holds the rows. Inside, x is a
share of the range that is left after trimming. As in the paper, θᵣₛ is the mean of f⁽ʳ⁾ · f⁽ˢ⁾.

1. Quartics in a few blocks of equally many rows give a rough σ² and θ₂₄.
2. Those set the bandwidth of a local cubic, which gives θ₂₂; and then of a local line, for σ².
3. The bandwidth with the least asymptotic error follows from σ² and θ₂₂.
"""

import math
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.polynomial import legendre, polynomial

from fastsmooth._data.door import SourceData
from fastsmooth._data.sample import Sample
from fastsmooth._data.source import Source
from fastsmooth._local.kernels import KERNELS, Kernel
from fastsmooth._local.reduce.proxies import (
    cell_moments,
    extents_between,
    to_proxies,
)
from fastsmooth._local.reduce.windows import WIDEST
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints

_TRIM = 0.01  # of the rows at each end
_MOST_BLOCKS = 5
_ROWS_PER_BLOCK = 20
_QUARTIC = 5  # coefficients
_GRID = np.linspace(0, 1, 401)
_ONE_BIN = 1 / 400  # where x has too few levels to show a curvature, they are kept apart
_GRID_ENDS = 20  # points left out of the mean squared curvature
_PILOT_REACH = 4  # standard deviations
_NOISE_CONSTANT = (2 + 8 * math.sqrt(2) - 16 / math.sqrt(3)) / math.sqrt(2 * math.pi)


def plugin_bandwidths(data: SourceData[Any], settings: State, shared: bool) -> Floats:
    """Each curve's bandwidth, of shape (1, m); their median if they are to share one."""
    bandwidths = np.full((1, data.n_curves), np.nan)
    for group in data.groups():
        bandwidths[0, group] = _for_gaussian_lines(data.sample(group))
    bandwidths *= _equivalent_width(KERNELS[settings["kernel"]], settings["degree"])
    return np.nanmedian(bandwidths, keepdims=True) if shared else bandwidths


def _for_gaussian_lines(sample: Source) -> Floats:
    """Each curve's bandwidth for a local line with the Gaussian kernel."""
    trimmed, m = int(_TRIM * sample.n_rows), sample.n_curves
    n = sample.n_rows - 2 * trimmed
    most = max(min(n // _ROWS_PER_BLOCK, _MOST_BLOCKS), 1)
    blockings = [trimmed + n // count * np.arange(count) for count in range(1, most + 1)]
    # Every block of every blocking is a run of the cells between these ranks.
    ranks = np.append(np.unique(np.concatenate(blockings)), trimmed + n)
    edges = sample.order_statistics(np.minimum(ranks, trimmed + n - 1))
    if edges[0] == edges[-1] or n <= _QUARTIC:
        return np.full(m, np.ptp(sample.bounds) or 1.0)
    y_sums, below, tied = sample.reduce(partial(_survey, edges), in_cache=True)
    earlier = np.cumsum(tied, axis=0) - tied  # the rows on each edge in the chunks before
    summary = partial(_summary, edges, y_sums / sample.total_weight)
    in_cells, in_bins = sample.reduce(summary, list(ranks - below - earlier), in_cache=True)
    per_weight = n / in_cells[:, 0, 0].sum()
    in_cells, in_bins = in_cells * per_weight, in_bins * per_weight
    firsts = [np.searchsorted(ranks, blocking) for blocking in blockings]
    shares = np.empty(m)
    for curve in range(m):
        squares, own = in_cells[:, 1 + m + curve, 0].sum(), [0, 1 + curve]
        noise, theta24 = _by_quartics(n, squares, _cells(edges), firsts, in_cells[:, own])
        shares[curve] = _by_pilots(n, squares, noise, theta24, in_bins[:, own])
    return (edges[-1] - edges[0]) * shares


def _cells(edges: Floats) -> Floats:
    shares = (edges - edges[0]) / (edges[-1] - edges[0])
    return extents_between(shares[:-1], shares[1:])


def _survey(edges: Floats, chunk: Sample) -> tuple[Floats, Ints, list[Ints]]:
    """Σ w·y, and the rows below and on each edge. The last are listed by chunk."""
    below = np.array([np.count_nonzero(chunk.x < edge) for edge in edges])
    tied = np.array([np.count_nonzero(chunk.x == edge) for edge in edges])
    y_sums = np.einsum("i,ij->j", chunk.w, chunk.y) if chunk.w.size else chunk.y.sum(axis=0)
    return y_sums, below, [tied]


def _summary(edges: Floats, centre: Floats, chunk: Sample, staying: Ints) -> tuple[Floats, Floats]:
    """Moments of w, w·y and w·y² in the cells, and between the points of the grid.

    Of the chunk's rows on each edge, the first `staying` lie below it, as after a stable sort.
    """
    cells = np.full(chunk.x.size, -1, np.int8)
    for edge, count in zip(edges, staying, strict=True):
        cells += chunk.x > edge
        cells[np.flatnonzero(chunk.x == edge)[max(count, 0) :]] += 1
    y = chunk.y - centre
    values = np.hstack((np.ones((len(y), 1)), y, y * y))
    if chunk.w.size:
        values *= chunk.w[:, None]
    values[np.flatnonzero((cells < 0) | (cells == edges.size - 1))] = 0
    x = (chunk.x.clip(edges[0], edges[-1]) - edges[0]) / (edges[-1] - edges[0])
    inside = cells.clip(0, edges.size - 2).astype(np.int64)
    bins = np.minimum(x * (_GRID.size - 1), _GRID.size - 2).astype(np.int64)
    return (
        cell_moments(x, values, inside, _cells(edges), 2 * _QUARTIC - 1),
        cell_moments(x, values, bins, extents_between(_GRID[:-1], _GRID[1:]), 2),
    )


def _by_quartics(
    n: int, squares: float, cells: Floats, firsts: list[Ints], moments: Floats
) -> tuple[float, float]:
    """Rough σ² and mean f″·f⁗, from quartics in the blocks that Mallows's Cp prefers."""
    offsets, values = to_proxies(moments, cells)
    # Every block of every blocking gets a row, in which t runs from −1 to 1 across its proxies.
    x, (w, wy) = (cells[:, :1] + offsets).ravel(), values.reshape(-1, 2).T
    starts = np.concatenate(firsts) * offsets.shape[1]
    stops = np.concatenate([[*own[1:], len(cells)] for own in firsts]) * offsets.shape[1]
    inside = (starts[:, None] <= np.arange(x.size)) & (np.arange(x.size) < stops[:, None])
    half = (x[stops - 1] - x[starts])[:, None] / 2
    half[half < 1e-15] = np.inf  # a block of ties has a constant
    t = np.where(inside, (x - x[starts, None]) / half - 1, 0)
    design = polynomial.polyvander(t, _QUARTIC - 1) * inside[..., None]
    right = wy @ design
    inverse = np.linalg.pinv(design.mT * w @ design, 1e-12, hermitian=True)
    c = (inverse @ right[..., None]).transpose(1, 0, 2)
    second, fourth = (2 * c[2] + 6 * c[3] * t + 12 * c[4] * t**2) / half**2, 24 * c[4] / half**4
    by_block = (right * c[..., 0].T).sum(axis=1), (second * fourth * inside) @ w / n
    explained, theta24 = np.add.reduceat(by_block, np.flatnonzero(starts == 0), axis=1)
    rss = np.maximum(squares - explained, 1e-14 * squares)
    sizes = _QUARTIC * np.arange(1, len(firsts) + 1)
    best = np.argmin(rss + 2 * sizes * rss[-1] / (n - sizes[-1]))
    return rss[best] / (n - sizes[best]), theta24[best]


def _by_pilots(n: int, squares: float, noise: float, theta24: float, moments: Floats) -> float:
    """The bandwidth, from better σ² and mean f″², by pilot fits to the linearly binned data."""
    if not noise:
        return WIDEST
    if not theta24 or np.count_nonzero(moments[:, 0, 0]) < _QUARTIC:
        return _ONE_BIN
    # Linear binning: each bin's sums go to its two ends, more to the one that its rows are nearer.
    total, tilt = moments[..., 0] / 2, moments[..., 1] / 2
    binned = np.pad(total - tilt, ((0, 1), (0, 0))) + np.pad(total + tilt, ((1, 0), (0, 0)))
    counts, y_sums = binned.T
    constant = (3 / 8 if theta24 < 0 else 15 / 16) / math.sqrt(math.pi)
    cubic = _Pilot(counts, (constant * noise / abs(theta24) / n) ** (1 / 7), degree=3, deriv=2)
    theta22 = (cubic.apply(y_sums) ** 2 * counts)[_GRID_ENDS:-_GRID_ENDS].sum() / n
    if not theta22:
        return _ONE_BIN
    line = _Pilot(counts, (_NOISE_CONSTANT * (noise / theta22 / n) ** 2) ** (1 / 9), 1, deriv=0)
    fitted = line.apply(y_sums)
    squared_weights = np.einsum("ij,ijk,ik->i", line.g, line.gram(counts, power=2), line.g)
    freedom = n - counts @ (2 * line.g[:, 0] - squared_weights)
    if freedom >= 1:
        noise = max(squares - fitted @ (2 * y_sums - fitted * counts), 1e-14 * squares) / freedom
    return min((noise / (2 * math.sqrt(math.pi) * theta22 * n)) ** (1 / 5), WIDEST)


class _Pilot:
    """A local fit on the grid, where sums are convolutions. `dpill` cuts the Gaussian's tails."""

    def __init__(self, counts: Floats, h: float, degree: int, deriv: int) -> None:
        h = min(max(h, _GRID[1] * degree), WIDEST)
        self._reach = min(int(_PILOT_REACH * h / _GRID[1]), _GRID.size - 1)
        offsets, unit = np.arange(-self._reach, self._reach + 1) * _GRID[1], min(h, 1)
        self._kernel, self._size = np.exp(-0.5 * (offsets / h) ** 2), degree + 1
        self._powers = np.vander(offsets / unit, 2 * degree + 1, increasing=True).T
        gram, identity = self.gram(counts), np.eye(self._size)
        gram += identity * (1e-15 * gram.trace(axis1=1, axis2=2) + 1e-100)[:, None, None]
        self.g = np.linalg.solve(gram, identity[deriv] * math.factorial(deriv) / unit**deriv)
        # Where too few bins are in reach, the ridge above would decide the fit.
        self.g[self._sums(counts > 0, 1, 0)[:, 0] <= degree] = 0

    def _sums(self, values: Any, count: int, power: int) -> Floats:
        padded, filters = np.zeros(_GRID.size + 2 * self._reach), self._powers[:count]
        padded[self._reach : -self._reach] = values
        return np.array([np.correlate(padded, f) for f in filters * self._kernel**power]).T

    def gram(self, counts: Floats, power: int = 1) -> Floats:
        """The normal matrix at each point of the grid, under a power of the kernel."""
        orders = np.arange(self._size)
        return self._sums(counts, 2 * self._size - 1, power)[:, orders + orders[:, None]]

    def apply(self, y_sums: Floats) -> Floats:
        """The estimates at the grid."""
        return (self.g * self._sums(y_sums, self._size, 1)).sum(axis=1)


@cache
def _equivalent_width(kernel: Kernel, degree: int) -> float:
    """The bandwidth that does the work of 1 for Gaussian lines.

    For lines it is the ratio of the two optimal bandwidths. Higher degrees get the same variance.
    """
    u, du = legendre.leggauss(48)
    u, du = (u + 1) * kernel.reach / 2, du * kernel.reach  # the right half, counted twice

    def equivalent_kernel(degree: int) -> Floats:
        weight, design = kernel.weight(u, 1.0), polynomial.polyvander(u * u, degree // 2)
        return weight * (design @ np.linalg.inv(design.T * (weight * du) @ design)[0])

    line = equivalent_kernel(1)
    ratio = (2 * math.sqrt(math.pi) * (du @ line**2) / (du @ (line * u * u)) ** 2) ** (1 / 5)
    return float(ratio * (du @ equivalent_kernel(degree) ** 2) / (du @ line**2))
