"""Bases that remember their knots, so that new data gets the same columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.axis import Axis, smallest_gap
from fastsmooth._data.door import read_x
from fastsmooth._data.sample import UNIT_WEIGHTS, Sample
from fastsmooth._data.tables import Schema, Table
from fastsmooth._pickle import State, Stored
from fastsmooth._results.plotting import draw_basis
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.options import derivative_order, flag, whole_number
from fastsmooth._splines.basis.design import Design, dense_design, power_design, sparse_design
from fastsmooth._splines.basis.mesh import gauss_rule, penalty_rows
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.choose.knots import MAX_KNOTS, read_knot_options


class Basis(Stored, ABC):
    """Spline functions on settled knots. It is immutable and can be pickled.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> basis = fs.bspline_basis([0, 1, 2, 3, 4], knots=[2], degree=1)
    >>> basis([1, 3.5]).toarray()
    array([[0.5 , 0.5 , 0.  ],
           [0.  , 0.25, 0.75]])
    """

    def __init__(self, axis: Axis, space: Space, intercept: bool) -> None:
        self._axis, self._space, self._intercept = axis, space, intercept

    @property
    def knots(self) -> NDArray[Any]:
        """The interior knots."""
        return frozen(self._axis.restore(self._space.knots.copy()))

    @property
    def bounds(self) -> tuple[Any, Any]:
        """The two ends."""
        low, high = self._axis.restore(np.array([self._space.low, self._space.high]))
        return low, high

    @property
    def degree(self) -> int:
        """The degree of the polynomial pieces."""
        return self._space.degree

    @property
    def df(self) -> int:
        """The number of columns."""
        return self._space.size - (not self._intercept)

    def __call__(self, x_new: ArrayLike, deriv: int = 0) -> Any:
        """The design matrix.

        Parameters
        ----------
        x_new : array_like, shape (n,)
            Points of the same kind as x, in any order. NaN gives NaN in its row.
        deriv : int
            The order of the derivative; per second where x held times.

        Returns
        -------
        scipy.sparse.csr_array or ndarray, shape (n, df)
            Dense for truncated powers only.
        """
        return self._matrix(self._points(x_new), derivative_order(deriv))

    def penalty(self, order: int = 2) -> Any:
        """The matrix Ω with cᵀΩc = ∫(f⁽ᵐ⁾)² over the bounds, where f has the coefficients c.

        Parameters
        ----------
        order : int
            The derivative m, from 0 to the degree.

        Returns
        -------
        scipy.sparse.csr_array or ndarray, shape (df, df)
            Dense for truncated powers only.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fs.bspline_basis([0, 2], degree=1).penalty(1).toarray().round(9)
        array([[ 0.5, -0.5],
               [-0.5,  0.5]])
        """
        with np.errstate(over="ignore", invalid="ignore"):
            omega = self._penalty(whole_number(order, "order", high=self.degree))
        if not np.isfinite(omega.max()):
            raise ValueError(f"the penalty of order {order} overflows a float; rescale x")
        return omega

    def plot(self, ax: Any = None) -> Any:
        """Draw the functions and the knots on matplotlib axes, by default new; return the axes.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> ax = fs.bspline_basis(range(10), df=6).plot()
        """
        breaks = np.unique([self._space.low, *self._space.knots, self._space.high])
        return draw_basis(ax, self._axis, breaks, lambda x: self._matrix(x, 0))

    def __repr__(self) -> str:
        counts = f"df={self.df}, degree={self.degree}, n_knots={self._space.knots.size}"
        return f"{type(self).__name__}({counts})"

    @abstractmethod
    def _matrix(self, x: Floats, deriv: int) -> Any:
        """The design matrix at checked points."""

    @abstractmethod
    def _penalty(self, order: int) -> Any:
        """Ω for a checked order."""

    @abstractmethod
    def _reach(self) -> float:
        """The size of x up to which the functions fit in a float."""

    def _points(self, x_new: ArrayLike) -> Floats:
        x = self._axis.positions(x_new, "x_new")
        if x.ndim > 1 and x.shape[1:] != (1,):
            raise ValueError(f"x_new must be one variable, of shape (n,) or (n, 1); got {x.shape}")
        x = x.reshape(-1)
        farthest = max(np.fmax.reduce(x, initial=0), -np.fmin.reduce(x, initial=0))
        if farthest == np.inf:
            raise ValueError("x_new has infinite values; evaluate at finite points")
        if farthest > self._reach():
            raise ValueError(
                f"x_new reaches {farthest:.3g}, where this basis overflows a float; evaluate "
                "closer to the knots, or rescale x"
            )
        return x

    def _state(self) -> State:
        space = self._space.state()
        return {"axis": tuple(self._axis), "space": space, "intercept": self._intercept}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(Axis(*state["axis"]), Space(**state["space"]), state["intercept"])


class SplineBasis(Basis, kind="spline_basis"):
    """B-splines, periodic B-splines or natural splines: see `Basis`."""

    def _design(self, deriv: int = 0) -> Design:
        """What `sparse_design` and `dense_design` take, to write several bases side by side."""
        return Design.of(self._space, self._intercept, deriv) if deriv else self._values

    @cached_property
    def _values(self) -> Design:
        return Design.of(self._space, self._intercept)

    def _matrix(self, x: Floats, deriv: int) -> Any:
        return sparse_design([self._design(deriv)], [x])

    def _reach(self) -> float:
        space, width = self._space, self._space.mesh.width
        if space.period:
            return math.inf
        beyond = _root_of_largest(1 if space.ends == "natural" else space.degree)
        return max(-space.low, space.high) + beyond * float(min(width[0], width[-1]))

    def _penalty(self, order: int) -> Any:
        from scipy.sparse import coo_array

        columns, pieces = self._space.basis(self._intercept)
        rows = penalty_rows(pieces, self._space.mesh.width, order)
        blocks = np.einsum("cki,ckj->cij", rows, rows)
        i, j = np.broadcast_arrays(columns[:, :, None], columns[:, None, :])
        omega = coo_array((blocks.ravel(), (i.ravel(), j.ravel())), (self.df, self.df)).tocsr()
        return (omega + omega.T) / 2


class TruncatedPowerBasis(Basis, kind="truncated_power_basis"):
    """1, x, …, xᵈ and (x − knot)₊ᵈ for each knot: see `Basis`."""

    def _matrix(self, x: Floats, deriv: int) -> Floats:
        return power_design(self._space, self._intercept, x, deriv)

    def _reach(self) -> float:
        space = self._space
        return _root_of_largest(self.degree) - float(np.abs(space.knots).max(initial=0))

    def _penalty(self, order: int) -> Floats:
        mesh = self._space.mesh
        nodes, weights = gauss_rule(self.degree + 1 - order)
        width = mesh.width[1:-1, None]
        # A node stays apart from its cell's left end, since their sum might round it away.
        x, offsets = np.repeat(mesh.left[1:-1], nodes.size), (width * nodes).ravel()
        rows = power_design(self._space, self._intercept, x, order, offsets)
        rows *= np.sqrt(width * weights).reshape(-1, 1)
        return rows.T @ rows


def design_matrix(
    bases: Sequence[SplineBasis],
    columns: Sequence[Any],
    *,
    sparse: bool,
    nan_policy: str = "omit",
    beyond: str = "continue",
) -> Any:
    """The design matrix of each basis at its own column of a table X, written into one output.

    A point `beyond` the bounds is moved onto them by "constant", and refused by "error".
    """
    variables = [basis._points(column) for basis, column in zip(bases, columns, strict=True)]
    if nan_policy == "raise" and any(np.isnan(x.sum()) for x in variables):
        Table(variables, Schema(len(variables))).complete_rows(nan_policy)
    for j, (basis, x) in enumerate(zip(bases, variables, strict=True)):
        low, high = basis._space.low, basis._space.high
        if beyond == "constant":
            variables[j] = np.clip(x, low, high)
        elif beyond == "error" and (count := np.count_nonzero((x < low) | (x > high))):
            raise ValueError(
                f"column {j} of X has {count} value(s) beyond its bounds, {basis.bounds[0]} and "
                f"{basis.bounds[1]}; widen bounds, or choose another extrapolation"
            )
    write = sparse_design if sparse else dense_design
    return write([basis._design() for basis in bases], variables)


def with_straight_tails(basis: SplineBasis) -> SplineBasis:
    """The same B-splines, continued beyond the bounds by their tangents."""
    return SplineBasis(basis._axis, replace(basis._space, ends="linear"), basis._intercept)


def _root_of_largest(degree: int) -> float:
    """A number whose power of this degree leaves a float room for a polynomial's coefficients."""
    return 1e300 ** (1 / degree) if degree else math.inf


def bspline_basis(
    x: ArrayLike,
    *,
    knots: ArrayLike | None = None,
    df: int | None = None,
    degree: int = 3,
    intercept: bool = True,
    placement: str = "quantile",
    bounds: ArrayLike | None = None,
    period: Any = None,
    nan_policy: str = "raise",
) -> SplineBasis:
    """Learn a B-spline basis from x. Beyond the bounds it continues the end polynomials.

    Parameters
    ----------
    x : array_like, shape (n,)
        Numbers, dates or durations, which set the bounds and the quantiles.
    knots : array_like, optional
        The interior knots. Each repeat lowers the continuity there, and one on a bound is dropped.
    df : int, optional
        Instead of `knots`: the number of columns, which is less where quantiles coincide. With
        neither, there are no interior knots.
    degree : int
        From 0 to 7.
    intercept : bool
        False leaves out the first column, for a model that has its own constant. That is R's
        ``bs``.
    placement : {"quantile", "uniform"}
        Where to place the knots that `df` asks for.
    bounds : (low, high), optional
        The two ends; by default the range of x.
    period : float, duration or str, optional
        Make the functions repeat, from the lower bound. K knots then give K + 1 of them.
    nan_policy : {"raise", "omit"}
        Whether missing x are an error, or are left out in placing the knots.

    Returns
    -------
    SplineBasis
        Call it for a sparse design matrix.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 12, 100)
    >>> basis = fs.bspline_basis(x, df=6)
    >>> basis.knots.round(9), basis(x).shape
    (array([4., 8.]), (100, 6))
    """
    learnt = _learn(
        x, "polynomial", knots, df, degree, intercept, placement, bounds, period, nan_policy
    )
    return SplineBasis(*learnt)


def natural_basis(
    x: ArrayLike,
    *,
    knots: ArrayLike | None = None,
    df: int | None = None,
    intercept: bool = True,
    placement: str = "quantile",
    bounds: ArrayLike | None = None,
    nan_policy: str = "raise",
) -> SplineBasis:
    """Learn a basis of natural cubic splines, which are straight at and beyond the bounds.

    It spans what R's ``ns`` spans, with K + 2 sparse columns for K knots.

    Parameters
    ----------
    x, knots, df, intercept, placement, bounds, nan_policy
        As in `bspline_basis`.

    Returns
    -------
    SplineBasis

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.natural_basis([0, 1, 2, 3, 4], df=3)([0, 2, 6]).toarray().round(9) + 0
    array([[ 1.        ,  0.        ,  0.        ],
           [ 0.16666667,  0.66666667,  0.16666667],
           [ 0.        , -1.        ,  2.        ]])
    """
    learnt = _learn(x, "natural", knots, df, 3, intercept, placement, bounds, None, nan_policy)
    return SplineBasis(*learnt)


def truncated_power_basis(
    x: ArrayLike,
    *,
    knots: ArrayLike | None = None,
    df: int | None = None,
    degree: int = 3,
    intercept: bool = True,
    placement: str = "quantile",
    bounds: ArrayLike | None = None,
    nan_policy: str = "raise",
) -> TruncatedPowerBasis:
    """Learn the basis 1, x, …, xᵈ and (x − knot)₊ᵈ, whose power falls by 1 as a knot repeats.

    It spans what `bspline_basis` spans, and is easier to read but far worse conditioned.

    Parameters
    ----------
    x, knots, df, degree, intercept, placement, bounds, nan_policy
        As in `bspline_basis`.

    Returns
    -------
    TruncatedPowerBasis
        Call it for a dense design matrix.

    Examples
    --------
    >>> import fastsmooth as fs
    >>> fs.truncated_power_basis([0, 4], knots=[1], degree=2)([3])
    array([[1., 3., 9., 4.]])
    """
    learnt = _learn(
        x, "polynomial", knots, df, degree, intercept, placement, bounds, None, nan_policy
    )
    return TruncatedPowerBasis(*learnt)


def _learn(
    x: ArrayLike,
    ends: str,
    knots: ArrayLike | None,
    df: int | None,
    degree: int,
    intercept: bool,
    placement: str,
    bounds: ArrayLike | None,
    period: Any,
    nan_policy: str,
) -> tuple[Axis, Space, bool]:
    """The arguments of a `Basis`."""
    intercept = flag(intercept, "intercept")
    axis, (values, missing, _) = read_x(x, nan_policy)
    options = read_knot_options(axis, knots, placement, bounds, degree, ends, period)
    options = replace(options, to_fit=False)
    axis.refuse_mistaken_unit(period, "period", lambda enough: smallest_gap(values, enough))
    if missing == values.size:
        raise ValueError("x has only missing values, so there is nothing to place knots by")
    values = values[~np.isnan(values)] if missing else values
    rows = Sample(values, np.empty((values.size, 0)), UNIT_WEIGHTS)
    if options.knots is not None:
        if df is not None:
            raise ValueError("knots and df both set the knots; give only one")
        space = options.given_space(rows)
    else:
        space = options.space(rows, np.empty(0))
        if df is not None:
            fewest = space.size - (not intercept)
            count = whole_number(df, "df", low=max(fewest, 1), high=MAX_KNOTS) - fewest
            (space,) = options.placed_spaces(rows, [count])
    if space.size == 1 and not intercept:
        raise ValueError("this basis holds only the intercept; give it knots, or intercept=True")
    return axis, space, intercept
