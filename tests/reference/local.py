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


def needed_distance(x, centre, degree, reach):
    """The distance of the (degree + 1)-th nearest distinct x. From a gap, near ties count once."""
    levels, apart = np.unique(x), []
    for side in levels[levels >= centre], levels[levels < centre][::-1]:
        last = None
        for level in side:
            if last is None or abs(level - last) > 1e-6 * abs(last - centre):
                apart.append(last := level)
    counted = apart if centre not in levels and len(apart) > degree else levels
    plain, far = (np.sort(np.abs(np.subtract(v, centre)))[degree] for v in (levels, counted))
    return plain if reach < plain and far <= plain * (1 + 1e-4) else far


def window(x, centre, degree, kernel, bandwidth=None, neighbours=None, stretch=1, cut=False):
    """Each row's kernel weight about a centre. `cut` drops a Gaussian's tails."""
    distance = np.abs(x - centre)
    h = bandwidth if neighbours is None else stretch * np.sort(distance)[neighbours - 1]
    needed = needed_distance(x, centre, degree, 9 * h if kernel == "gaussian" else h)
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


def smoother_matrix(
    x, at, *, w=None, degree=1, kernel="epanechnikov", deriv=0, exact=False, **width
):
    """The matrix from y to the estimates; a row of NaN where a window has no weight."""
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


def robust_fit(x, y, at, iterations, *, w=None, **options):
    """The estimates after robustness iterations. A window without weight keeps its last value."""
    w = np.ones(x.size) if w is None else w
    targets, weights, values = np.append(x, at), w, np.nan
    for _ in range(iterations + 1):
        new = smoother_matrix(x, targets, w=weights, **options) @ y
        values = np.where(np.isnan(new), values, new)
        sizes = np.abs(y - values[: x.size])
        if np.median(sizes) <= 1e-12 * np.median(np.abs(y)):
            break
        weights = w * (1 - np.minimum(sizes / (6 * np.median(sizes)), 1) ** 2) ** 2
    return values[x.size :]


def loocv(matrix, y, w=None):
    w = np.ones(y.size) if w is None else w
    slack = 1 - matrix.diagonal()
    return np.inf if slack.min() < 1e-12 else w @ ((y - matrix @ y) / slack) ** 2 / w.sum()
