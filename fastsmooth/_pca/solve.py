"""From moments, or from the rows themselves, to principal components. See docs/internals/pca.md."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.checks import check_nan_policy, refuse_infinite
from fastsmooth._data.tables import Schema, Table
from fastsmooth._pca.passes import Moments, Projection
from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import flag

_MOST_CANCELLATION = 1000
"""A variance from products of the data is kept if they are at most this many times its size."""

_LARGE_MATRIX = 200
_SMALLEST_SAFE_SQUARE = 1e-280


class Request(NamedTuple):
    """The checked options, and the columns that they apply to."""

    schema: Schema
    n_components: int | float | None
    scale: bool
    whiten: bool
    nan_policy: str

    def wanted(self, variances: Floats, total: float, n: int) -> int:
        """How many components are wanted of n rows, given all their variances if a share is."""
        most = min(n, self.schema.width)
        if isinstance(self.n_components, int):
            return self.n_components
        if self.n_components in (None, 1):
            return most
        reached = np.searchsorted(np.cumsum(variances), self.n_components * total * (1 - 1e-14))
        return min(int(reached) + 1, most)

    def check_rows(self, n: int) -> None:
        """Refuse a request that n usable rows cannot meet."""
        if n < 2:
            raise ValueError(
                f"X has {n} row(s) that are complete and of positive weight; a variance needs 2"
            )
        most = min(n, self.schema.width)
        if isinstance(self.n_components, int) and self.n_components > most:
            raise ValueError(
                f"n_components must be at most {most}, for {n} rows of {self.schema.width} "
                f"column(s); got {self.n_components}"
            )

    def scales(self, variances: Floats, varies: Any) -> Floats:
        """What each column is divided by, given its variance and whether it is known to vary."""
        lost = varies & (variances < _SMALLEST_SAFE_SQUARE)
        vanishes = lost.any() and (self.scale or variances.max() < _SMALLEST_SAFE_SQUARE)
        if vanishes or not variances.max() < np.finfo(float).max / variances.size:
            raise ValueError("X is too large or too small for its squares to be held; rescale it")
        if not self.scale:
            return np.ones(variances.size)
        if constant := [self.schema.labels[j] for j in np.flatnonzero(variances <= 0)[:8]]:
            raise ValueError(
                f"scale=True cannot scale the constant column(s) {', '.join(map(repr, constant))} "
                "of X; drop them or pass scale=False"
            )
        return np.sqrt(variances)


def read_request(
    schema: Schema, n_components: Any, scale: Any, whiten: Any, nan_policy: str
) -> Request:
    """Check the options of `pca`."""
    allowed = "n_components must be a count of at least 1, or a share above 0 and at most 1"
    if n_components is not None:
        if isinstance(n_components, bool) or not isinstance(n_components, Real):
            raise TypeError(f"{allowed}; got {n_components!r}")
        is_count = isinstance(n_components, Integral)
        n_components = int(n_components) if is_count else float(n_components)  # type: ignore[call-overload]
        if not 0 < n_components <= (np.inf if is_count else 1):
            raise ValueError(f"{allowed}; got {n_components}")
    flags = flag(scale, "scale"), flag(whiten, "whiten")
    return Request(schema, n_components, *flags, check_nan_policy(nan_policy))


def from_moments(
    request: Request, first: Moments, project: Callable[[Projection], Moments]
) -> State:
    """The result for a tall table. `project` takes a second pass, if small variances need one."""
    n, infinite, _ = first.counts
    refuse_infinite("X", infinite)
    request.check_rows(n)
    mean, covariance = first.shift + first.offset, _covariance(first)
    scale = request.scales(covariance.diagonal(), first.offset != 0)
    if request.scale:
        covariance /= np.outer(scale, scale)
    total = float(covariance.trace())
    variances, axes = _leading(covariance, request.n_components)
    k = request.wanted(variances, total, n)
    if variances[k - 1] * _MOST_CANCELLATION < variances[0]:
        variances, axes = _graded(covariance)
        products = (np.abs(axes[:k]) @ np.sqrt(np.maximum(covariance.diagonal(), 0))) ** 2
        if (variances[:k] * _MOST_CANCELLATION < products).any():
            # Along these axes large and small variances no longer mix, so none drowns another.
            rotated = project(Projection(mean, axes.T / scale[:, None]))
            variances, turn = _graded(_covariance(rotated))
            axes = turn @ axes
        k = request.wanted(variances, total, n)
    return state_of(request, n, mean, scale, total, variances[:k], axes[:k])


def from_rows(request: Request, table: Table, w: Floats) -> State:
    """The result for a wide or a tiny table, from a centred copy."""
    rows = table.block(0, table.shape[0])
    keep = None if np.isfinite(rows).all() else table.complete_rows(request.nan_policy)
    if w.size:
        keep = w > 0 if keep is None else keep & (w > 0)
    if keep is not None:
        rows, w = rows[keep], w[keep] if w.size else w
    n = len(rows)
    request.check_rows(n)
    shares = w / w.sum() if w.size else np.full(n, 1 / n)
    with np.errstate(over="ignore", invalid="ignore"):
        shift = rows[shares.argmax()]
        centred = rows - shift
        offset = shares @ centred
        centred -= offset
        centred *= np.sqrt(shares * (n / (n - 1)))[:, None]
        spreads = np.einsum("ij,ij->j", centred, centred)
    scale = request.scales(spreads, offset != 0)
    if request.scale:
        centred /= scale
    total = float((spreads / scale**2).sum())
    variances, axes = _of_centred(request, centred, total)
    k = request.wanted(variances, total, n)
    return state_of(request, n, shift + offset, scale, total, variances[:k], axes[:k])


def _of_centred(request: Request, centred: Floats, total: float) -> tuple[Floats, Floats]:
    n, p = centred.shape
    if n > p or request.n_components is not None:  # else the last variance is 0
        # Products along the longer side are far cheaper than an SVD, and serve for large variances.
        products = centred.T @ centred if n > p else centred @ centred.T
        variances, axes = _leading(products, request.n_components)
        k = request.wanted(variances, total, n)
        if variances[k - 1] * _MOST_CANCELLATION > variances[0]:
            return variances, axes if n > p else axes[:k] / np.sqrt(variances[:k, None]) @ centred
    if n < p:
        axes, singular, _ = np.linalg.svd(centred.T, full_matrices=False)  # faster when tall
        return singular**2, axes.T
    _, singular, axes = np.linalg.svd(centred, full_matrices=False)
    return singular**2, axes


def _covariance(moments: Moments) -> Floats:
    n = moments.counts.rows
    return moments.scatter / (moments.weight * ((n - 1) / n))


def _leading(matrix: Floats, wanted: int | float | None) -> tuple[Floats, Floats]:
    """Decreasing eigenvalues, and eigenvectors as rows: at least as many as a count asks for."""
    size = len(matrix)
    if isinstance(wanted, int) and size > max(_LARGE_MATRIX, 8 * wanted):
        from scipy.linalg import eigh

        values, vectors = eigh(matrix, subset_by_index=(size - wanted, size - 1))
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors.T[::-1]


def _graded(covariance: Floats) -> tuple[Floats, Floats]:
    """As `_leading`, where the columns' spreads differ widely.

    A square root of the covariance is built from the correlations, which the spreads do not touch.
    Its SVD is then as accurate as that of the data.
    """
    order = np.argsort(-covariance.diagonal())
    spreads = np.sqrt(np.maximum(covariance.diagonal()[order], 0))
    divisors = np.where(spreads > 0, spreads, np.inf)
    correlation = covariance[np.ix_(order, order)] / divisors / divisors[:, None]
    values, vectors = np.linalg.eigh(correlation)
    _, singular, axes = np.linalg.svd((vectors * np.sqrt(np.maximum(values, 0))).T * spreads)
    return singular**2, axes[:, np.argsort(order)]


def state_of(
    request: Request,
    n: int,
    mean: Floats,
    scale: Floats,
    total: float,
    variances: Floats,
    axes: Floats,
) -> State:
    """What a `PCA` holds."""
    # Of entries that are equally large but for rounding, as two scaled columns give, the first.
    sizes = np.abs(axes)
    largest = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
    return {
        "schema": request.schema.state(),
        "n": n,
        "whiten": request.whiten,
        "mean": mean,
        "scale": scale,
        "total_variance": total,
        "explained_variance": variances.copy(),
        "components": np.ascontiguousarray(axes * np.sign(axes[range(len(axes)), largest, None])),
    }
