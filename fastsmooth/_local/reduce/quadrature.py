"""A few rows with the same low moments as many, whose weights are positive as real rows' are.

Their x are the nodes of Gauss's quadrature, which follow the clumps and the heavy rows. Their
weights are found for the nodes as those are rounded, so the nodes need not be accurate.
"""

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._runtime.compile import Floats, Ints


def same_moments(rows: Sample, cuts: Floats, count: int) -> Sample:
    """Rows with the same Σ w·p(x) and Σ w·y·p(x) between any two cuts, for p of `count` terms.

    The rows that are given have weights and distinct x, in order. Those returned are in order too.
    """
    ends = np.unique(np.r_[0, np.searchsorted(rows.x, cuts), rows.n_rows])
    sizes = np.diff(ends)
    is_long = sizes > 2 * count
    if not is_long.any():
        return rows
    kept, many = (rows.rows(np.flatnonzero(own.repeat(sizes))) for own in (~is_long, is_long))
    sizes = sizes[is_long]
    stops = sizes.cumsum()
    lows, highs = many.x[stops - sizes], many.x[stops - 1]
    with np.errstate(all="ignore"):
        nodes = _gauss_nodes(many, sizes, lows, highs, count)
        squares, w, totals = np.split(_lagrange_sums(many, sizes, nodes), [1, 2], axis=2)
    # Gauss's rule has Σ w·L² = Σ w·L. Rounding can spoil that, as in a clump few floats wide.
    sound = (squares < 2 * w).all(axis=(1, 2))
    means = (totals[sound] / w[sound]).reshape(-1, rows.n_curves)
    found = kept.followed_by(Sample(nodes[sound].ravel(), means, w[sound].ravel()))
    if not sound.all():
        halved = np.r_[lows, lows / 2 + highs / 2]
        again = many.rows(np.flatnonzero(~sound.repeat(sizes)))
        found = found.followed_by(same_moments(again, halved, count))
    return found.rows(found.x.argsort(kind="stable"))


def _gauss_nodes(rows: Sample, sizes: Ints, lows: Floats, highs: Floats, count: int) -> Floats:
    """By cell, the zeros of its orthogonal polynomial of this degree, by Stieltjes's method."""
    starts, widths = sizes.cumsum() - sizes, highs - lows
    u = (rows.x - lows.repeat(sizes)) / widths.repeat(sizes)
    jacobi = np.zeros((sizes.size, count, count))
    p, before = np.sqrt(rows.w), np.zeros(u.size)
    for k in range(count):
        norms = np.sqrt(np.add.reduceat(p * p, starts))
        p /= norms.repeat(sizes)
        jacobi[:, k, k - 1] = norms if k else 0
        jacobi[:, k, k] = means = np.add.reduceat(u * p * p, starts)
        p, before = (u - means.repeat(sizes)) * p - norms.repeat(sizes) * before, p
    zeros = np.linalg.eigvalsh(np.nan_to_num(jacobi, posinf=0, neginf=0))
    return np.clip(lows[:, None] + zeros * widths[:, None], lows[:, None], highs[:, None])


def _lagrange_sums(rows: Sample, sizes: Ints, nodes: Floats) -> Floats:
    """By cell and node, Σ w·L², Σ w·L and Σ w·y·L, where L is 1 at the node and 0 at the others."""
    starts, count = sizes.cumsum() - sizes, nodes.shape[1]
    offsets = rows.x - nodes.T.repeat(sizes, axis=1)
    sums = np.empty((sizes.size, count, 2 + rows.n_curves))
    for k in range(count):
        lagrange = np.ones(rows.n_rows)
        for j in np.delete(range(count), k):
            lagrange *= offsets[j] / (nodes[:, k] - nodes[:, j]).repeat(sizes)
        weighted = lagrange * rows.w
        terms = [weighted * lagrange, weighted, *(weighted * y for y in rows.y.T)]
        sums[:, k] = np.transpose([np.add.reduceat(term, starts) for term in terms])
    return sums
