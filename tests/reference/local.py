"""Local fits one window at a time, by the definition, in exact or in 64-bit arithmetic."""

import math

import numpy as np
from gmpy2 import mpq

POWERS = {
    "uniform": (2, 0),
    "triangular": (1, 1),
    "epanechnikov": (2, 1),
    "biweight": (2, 2),
    "triweight": (2, 3),
    "tricube": (3, 3),
}
KERNELS = [*POWERS, "gaussian"]


def kernel_weights(distance, h, kernel):
    if kernel == "gaussian":
        return np.exp(-0.5 * np.minimum(distance / h, 100) ** 2)
    a, b = POWERS[kernel]
    u = np.minimum(distance, h) / h
    # 1 − uᵃ, without losing its digits at the edge
    base = np.maximum(h - distance, 0) / h * sum(u**k for k in range(a))
    return np.where(distance <= h, base**b, 0)


def half_width(x, centre, bandwidth=None, neighbours=None, stretch=1, cut=False):
    """Before any widening."""
    if neighbours is None:
        return bandwidth
    return stretch * np.sort(np.abs(x - centre))[neighbours - 1]


def window(x, centre, degree, kernel, bandwidth=None, neighbours=None, stretch=1, cut=False):
    """Each row's kernel weight about a centre. `cut` drops a Gaussian's tails."""
    distance = np.abs(x - centre)
    h = half_width(x, centre, bandwidth, neighbours, stretch)
    needed = np.sort(np.abs(np.unique(x) - centre))[degree]
    if kernel == "gaussian":
        h = h if needed <= 9 * h else needed / 6
        reach = h * (np.inf if not cut else 9 if needed <= h else 13)
        return kernel_weights(distance, h, kernel) * (distance <= reach)
    weights = kernel_weights(distance, h, kernel) if h else 1.0 * (distance == 0)
    near = x[distance <= h]
    few = 0 < np.unique(x[weights > 0]).size <= degree
    tied = neighbours is not None and few and np.unique(near).size < near.size
    if needed < h or (needed == h and (kernel == "uniform" or not h)) or tied:
        return weights
    return kernel_weights(distance, 1.5 * needed, kernel)


def by_qr(offsets, w, degree, at, deriv):
    """The weights of the fitted polynomial's derivative at an offset."""
    scale = np.abs(offsets).max() or 1
    design = np.vander(offsets / scale, degree + 1, increasing=True) * np.sqrt(w)[:, None]
    order = np.argsort(-w)  # Householder's method needs the heavy rows first
    q, r = np.linalg.qr(design[order])
    q = q[order.argsort()]
    powers = [math.perm(k, deriv) * (at / scale) ** max(k - deriv, 0) for k in range(degree + 1)]
    return q @ np.linalg.solve(r.T, powers) * np.sqrt(w) / scale**deriv


def by_fractions(x, w, degree, at, deriv):
    """The same from the normal equations, with no rounding at all."""
    t, w = (np.array([mpq(v) for v in values], object) for values in (x, w))
    design = np.array([(t - mpq(at)) ** k for k in range(degree + 1)], object)
    unit = [[mpq(math.factorial(deriv) * (k == deriv))] for k in range(degree + 1)]
    system = np.hstack(((design * w) @ design.T, unit))
    for k in range(degree + 1):
        system[k] /= system[k, k]
        for j in range(degree + 1):
            if j != k:
                system[j] -= system[j, k] * system[k]
    return (system[:, -1] @ design * w).astype(float)


def bulge(x, w, target, below, above, degree, kernel, **width):
    """The share of the equivalent kernel that is above its chord, scaled to the gap's middle."""
    weights = w * window(x, target, degree, kernel, **width)
    inside = weights > 0
    # The equivalent kernel's polynomial: the weights of rows that are added with next to none.
    places, tiny = np.array([below, target, above]), 1e-150
    all_x, all_w = np.append(x[inside], places), np.append(weights[inside], [tiny] * 3)
    fit = by_fractions if x.size < 100 else lambda t, v, d, at, k: by_qr(t - at, v, d, 0, k)
    heights = fit(all_x, all_w, degree, target, 0)[-3:]
    heights *= kernel_weights(np.abs(places - target), half_width(x, target, **width), kernel)
    chord, way = np.interp(target, [below, above], heights[::2]), (target - below) / (above - below)
    return (1 - chord / heights[1]) / (4 * way * (1 - way) + 1e-6)


def shares(x, target, w=None, degree=1, kernel="epanechnikov", **width):
    """The centres of the local fits that make up the curve at a target, each with its share."""
    if target in x or not x.min() < target < x.max():
        return [(target, 1)]
    w, degree = np.ones(x.size) if w is None else w, min(degree, np.unique(x).size - 1)
    below, above, common = x[x < target].max(), x[x > target].min(), w > 0
    for end in below, above:
        reach = half_width(x, end, **width) * (9 if kernel == "gaussian" else 1)
        closed = kernel in ("uniform", "gaussian")
        common &= np.abs(x - end) <= reach if closed else np.abs(x - end) < reach
    local = 0
    if np.unique(x[common]).size >= np.clip(np.unique(x[w > 0]).size, degree + 1, degree + 2):
        found = bulge(x, w, target, below, above, degree, kernel, **width)
        local = np.interp(found, [0.2, 0.5], [1, 0])
    way = (target - below) / (above - below)
    parts = (below, (1 - local) * (1 - way)), (target, local), (above, (1 - local) * way)
    return [part for part in parts if part[1]]


def smoother_matrix(x, at, *, deriv=0, exact=False, **options):
    """The matrix from y to the curve: the local fits, blended in gaps."""
    matrix = np.zeros((len(at), x.size))
    for row, target in zip(matrix, at, strict=True):
        centres, parts = np.transpose(shares(x, target, **options))
        row[:] = parts @ local_matrix(x, centres, deriv=deriv, exact=exact, **options)
    return matrix


def local_matrix(x, at, *, w=None, degree=1, kernel="epanechnikov", deriv=0, exact=False, **width):
    """The matrix from y to the local fits; a row of NaN where a window has no weight."""
    w = np.ones(x.size) if w is None else w
    degree = min(degree, np.unique(x).size - 1)
    matrix = np.zeros((len(at), x.size))
    for row, target in zip(matrix, at, strict=True):
        centre = np.clip(target, x.min(), x.max())
        weights = w * window(x, centre, degree, kernel, **width)
        inside = weights > 0
        rank = min(degree, np.unique(x[inside]).size - 1)
        if rank < 0:
            row[:] = np.nan
        elif exact:
            row[inside] = by_fractions(x[inside], weights[inside], rank, target, deriv)
        else:
            row[inside] = by_qr(x[inside] - centre, weights[inside], rank, target - centre, deriv)
    return matrix


def span_window(n, span, method):
    """The keywords of `smoother_matrix` for a span of R's `loess` or `lowess`."""
    slack, fewest = (1e-5, 1) if method == "loess" else (1e-7, 2)
    return {
        "kernel": "tricube",
        "neighbours": min(max(int(n * span + slack), fewest), n),
        "stretch": math.sqrt(max(span, 1)) if method == "loess" else 1,
    }


def anchors(x, delta):
    """Where R's `lowess` fits: at the last x within `delta` of the one before, or else the next."""
    found = [x.min()]
    while (later := x[x > found[-1]]).size:
        found.append(later[later <= found[-1] + delta].max(initial=later.min()))
    return np.array(found)


def robust_fit(x, y, at, iterations, *, w=None, delta=0, exact=False, **options):
    """The curve after robustness iterations. A window without weight keeps its last value."""
    w, stations = np.ones(x.size) if w is None else w, anchors(x, delta)
    targets, weights, values = np.append(stations, at), w, np.nan
    centre = np.median(y)
    y, rounding = y - centre, 1e-12 * np.median(np.abs(y - centre)) + 1e-15 * abs(centre)
    for done in range(iterations + 1):
        new = local_matrix(x, targets, w=weights, exact=exact, **options) @ y
        values = np.where(np.isnan(new), values, new)
        sizes = np.abs(y - np.interp(x, stations, values[: stations.size]))
        if done == iterations or np.median(sizes) <= rounding:
            break
        weights = w * (1 - np.minimum(sizes / (6 * np.median(sizes)), 1) ** 2) ** 2
    if delta:
        lines = np.interp(at, stations, values[: stations.size])
        return centre + np.where((at < x.min()) | (at > x.max()), values[stations.size :], lines)
    known = dict(zip(targets, values, strict=True))
    return centre + [sum(s * known[c] for c, s in shares(x, t, weights, **options)) for t in at]


def loocv(matrix, y, w=None):
    w = np.ones(y.size) if w is None else w
    slack = 1 - matrix.diagonal()
    return np.inf if slack.min() < 1e-12 else w @ ((y - matrix @ y) / slack) ** 2 / w.sum()
