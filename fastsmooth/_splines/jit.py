"""B-splines for a user's own ``@njit`` code, by the loops that the fits and the bases run."""

import numpy as np

from fastsmooth._runtime.compile import Floats, In, Ints, loop
from fastsmooth._splines.basis.lookup import build_lookup, locate
from fastsmooth._splines.basis.mesh import bspline_pieces, differentiate, find_cells, horner
from fastsmooth._splines.basis.space import MAX_DEGREE

_BAD_DEGREE = f"degree must be from 0 to {MAX_DEGREE}"


@loop
def _tabulate(t: In, degree: int, x: In, deriv: int) -> tuple[Ints, Floats, Ints, Floats]:
    """Each cell's span and the pieces of its B-splines; each x's cell and u."""
    if not 0 <= degree <= MAX_DEGREE:
        raise ValueError(_BAD_DEGREE)
    if deriv < 0:
        raise ValueError("deriv must be 0 or more")
    if t.size < 2 * degree + 2 or not t[degree] < t[t.size - degree - 1]:
        raise ValueError("t must be the full knot vector, with t[degree] < t[-degree - 1]")
    for i in range(t.size - 1):
        if not 0 <= t[i + 1] - t[i] < np.inf:
            raise ValueError("t must be finite and in increasing order")
    spans, edges, left, width = find_cells(t, degree)
    pieces = np.zeros((spans.size, degree + 1, degree + 1))
    bspline_pieces(t, spans, left, width, pieces)
    cells, u = locate(edges, left, width, build_lookup(edges, left), 0.0, x)
    return spans, differentiate(pieces, width, deriv), cells, u


@loop
def bspline_values(t: In, degree: int, x: In, deriv: int) -> tuple[Ints, Floats]:
    """The B-splines that are not 0 at each x, or their derivatives.

    A call costs O(len(t) + len(x)), so pass many points at once. The arrays must be C-contiguous
    float64 and every argument must be given. The other preconditions raise `ValueError`.

    Parameters
    ----------
    t : ndarray
        The full knot vector, as in SciPy: finite, increasing, and with `degree` more knots beyond
        each bound, which usually repeat it. Beyond the bounds the end polynomials continue.
    degree : int
        From 0 to 7.
    x : ndarray, shape (n,)
        Points in any order. NaN gives NaN.
    deriv : int
        The order of the derivative.

    Returns
    -------
    first : ndarray of int64, shape (n,)
    values : ndarray, shape (n, degree + 1)
        Row i of the design matrix holds ``values[i]`` from column ``first[i]`` on.

    Examples
    --------
    >>> import numpy as np
    >>> bspline_values(np.array([0.0, 0, 2, 4, 4]), 1, np.array([1.0, 3.5]), 0)
    (array([0, 1]), array([[0.5 , 0.5 ],
           [0.25, 0.75]]))
    """
    spans, pieces, cells, u = _tabulate(t, degree, x, deriv)
    values = np.empty((x.size, degree + 1))
    horner(pieces, cells, u, values)
    for i in range(x.size):
        cells[i] = spans[cells[i]] - degree
    return cells, values


@loop
def spline_values(t: In, coef: In, degree: int, x: In, deriv: int) -> Floats:
    """A spline in the B-spline basis, or its derivative, at each x.

    Parameters
    ----------
    t, degree, x, deriv
        As in `bspline_values`, with the same cost and preconditions.
    coef : ndarray, shape (len(t) − degree − 1,)
        The coefficients, such as the `coef` of a regression spline that is not periodic.

    Returns
    -------
    ndarray, shape (n,)

    Examples
    --------
    >>> import numpy as np
    >>> t, coef = np.array([0.0, 0, 2, 4, 4]), np.array([0.0, 4, 2])
    >>> spline_values(t, coef, 1, np.array([1.0, 3.5]), 0)
    array([2. , 2.5])
    """
    spans, pieces, cells, u = _tabulate(t, degree, x, deriv)
    if coef.size != t.size - degree - 1:
        raise ValueError("coef must have len(t) - degree - 1 entries")
    curve = np.zeros((spans.size, pieces.shape[1], 1))
    for c in range(spans.size):
        for power in range(pieces.shape[1]):
            for f in range(degree + 1):
                curve[c, power, 0] += pieces[c, power, f] * coef[spans[c] - degree + f]
    values = np.empty((x.size, 1))
    horner(curve, cells, u, values)
    return values.reshape(x.size)
