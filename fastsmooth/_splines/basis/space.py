"""A space of splines: its B-spline basis as pieces, and the way from pieces to other forms."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastsmooth._pickle import State
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._splines.basis.mesh import Mesh, bspline_pieces, pascal, substitution

MAX_DEGREE = WIDTH - 1
"""The B-splines of a cell must fit in one SIMD vector."""


@dataclass(frozen=True, eq=False)
class Space:
    """The splines of one degree on sorted interior knots, none more than degree + 1 times.

    `ends` says what holds at the bounds: ``"polynomial"`` continues the end pieces, ``"linear"``
    continues their tangents, ``"natural"`` also makes f″ vanish there, and ``"periodic"`` wraps.
    So many of the first and of the last intervals are `straight`; their knots repeat degree times.
    """

    knots: Floats
    low: float
    high: float
    degree: int
    ends: str
    period: float = 0.0
    straight: tuple[int, int] = (0, 0)

    def state(self) -> State:
        """The arguments that make this space again."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def size(self) -> int:
        """The dimension."""
        extra = {"periodic": 1, "natural": 2}.get(self.ends, self.degree + 1)
        return self.knots.size + extra - sum(self.straight) * (self.degree - 1)

    @cached_property
    def t(self) -> Floats:
        """The full knot vector, with `degree` more knots beyond each bound."""
        d = self.degree
        if not self.period:
            return np.concatenate(([self.low] * (d + 1), self.knots, [self.high] * (d + 1)))
        turns, index = np.divmod(np.arange(-d, self.size + d + 1), self.size)
        return np.concatenate(([self.low], self.knots))[index] + turns * self.period

    @cached_property
    def mesh(self) -> Mesh:
        """The cells."""
        return Mesh(self.t, self.degree, self.period)

    def mesh_for(self, deriv: int) -> Mesh:
        """The cells on which to evaluate a derivative. On a bound, it is that from within."""
        if deriv > 1 and self.ends in ("linear", "natural"):
            return Mesh(self.t, self.degree, self.period, closed=True)
        return self.mesh

    @cached_property
    def first(self) -> Ints:
        """The number of the first B-spline in each cell."""
        return self.mesh.spans - self.degree

    def bsplines(self, degree: int) -> Floats:
        """The pieces of the B-splines on these knots, of the space's degree or a lower one."""
        mesh = self.mesh
        pieces = np.zeros((mesh.size, degree + 1, degree + 1))
        bspline_pieces(self.t, mesh.spans, mesh.origin, mesh.step, pieces)
        return pieces

    def with_tails(self, pieces: Floats) -> Floats:
        """Cut the tails down to tangents, in place, where the space asks for that."""
        if self.ends in ("linear", "natural"):
            pieces[0, 2:] = pieces[-1, 2:] = 0
        return pieces

    @cached_property
    def pieces(self) -> Floats:
        """The pieces of the B-splines that `first` numbers."""
        return self.with_tails(self.bsplines(self.degree))

    def basis(self, intercept: bool = True) -> tuple[Ints, Floats]:
        """The basis functions in each cell: their increasing numbers, and their pieces.

        Every cell lists equally many, some of which may be 0 there. Without an intercept the first
        function, the only one that is not 0 on the lower bound, is left out.
        """
        bsplines = self.first[:, None] + np.arange(self.degree + 1)
        if intercept and self.ends in ("polynomial", "linear") and not any(self.straight):
            return bsplines, self.pieces
        # Otherwise list a window of basis functions, and mix the cell's B-splines into those.
        skipped = int(not intercept)
        size = self.size - skipped
        count = min(self.degree + 1, size)
        owners, shares = self._owners()
        first = self.first if self.period else owners[self.first, 0]
        start = np.maximum(first - skipped, 0)[:, None]
        if self.period:
            columns = np.sort((start + np.arange(count)) % size, axis=1)
        else:
            columns = np.minimum(start, size - count) + np.arange(count)
        matches = owners[bsplines][..., None] - skipped == columns[:, None, None, :]
        return columns, self.pieces @ (shares[bsplines][..., None] * matches).sum(axis=2)

    def _owners(self) -> tuple[Ints, Floats]:
        """The two basis functions that each B-spline is part of, and its share in each."""
        t, count = self.t, self.t.size - self.degree - 1
        if any(self.straight):  # the control points of a straight interval lie evenly on a line
            d, numbers = self.degree, np.arange(count)
            bent = np.clip(numbers, d * self.straight[0], count - 1 - d * self.straight[1])
            owner, steps = np.divmod(numbers - bent, d)
            owner += bent - (d - 1) * self.straight[0]
            return np.array([owner, owner + (steps > 0)]).T, np.array([d - steps, steps]).T / d
        owners = np.repeat(np.arange(count)[:, None], 2, axis=1)
        shares = np.tile([1.0, 0.0], (count, 1))
        if self.ends != "natural":
            return owners % self.size, shares
        # f″ is 0 on a bound if the three nearest control points lie on a line.
        last = self.size - 1
        owners = np.clip(owners - 1, 0, last)
        owners[1], owners[-2] = (0, 1), (last, last - 1)
        # The second B-spline from each end, and the distances to the two knots nearest that end.
        for row, near, far in (1, t[4] - t[0], t[5] - t[0]), (-2, t[-1] - t[-5], t[-1] - t[-6]):
            inner = near / (near + far) if self.knots.size else 1 / 3
            shares[row] = 1 - inner, inner
        return owners, shares

    def coefficients(self, pieces: Floats, deriv: int = 0) -> Floats:
        """The B-spline coefficients of splines given as pieces, one row for each B-spline.

        A coefficient is the blossom of any piece under its B-spline. The widest is the safest.
        Those of a derivative mean nothing where it has a spike.
        """
        d, mesh = self.degree - deriv, self.mesh
        t, pieces = self.t[deriv : self.t.size - deriv], mesh.derivative(pieces, deriv)
        count = self.size if self.period else t.size - d - 1
        # List each interval's B-splines, narrowest first; each one's last place is its widest.
        inner = 1 + np.argsort(mesh.width[1:-1], kind="stable")
        numbers = (self.first[inner, None] + np.arange(d + 1)).ravel()
        widest = np.zeros(count, np.int64)
        np.maximum.at(widest, numbers % count, np.arange(numbers.size))
        cells, numbers = inner[widest // (d + 1)], numbers[widest]
        # The blossom of uᵏ is the mean product of k of the B-spline's inner knots, taken as u.
        symmetric = np.zeros((count, d + 1))
        symmetric[:, 0] = 1
        for k in range(1, d + 1):
            u = (t[numbers + k] - mesh.origin[cells]) / mesh.step[cells]
            symmetric[:, 1:] += u[:, None] * symmetric[:, :-1]
        return np.einsum("ik,ikj->ij", symmetric / pascal(d + 1)[:, d], pieces[cells])

    def truncated_powers(self) -> Ints:
        """The power of (x − knot)₊ for each knot: the degree, and one less for each repeat."""
        return self.degree - (np.arange(self.knots.size) - np.searchsorted(self.knots, self.knots))


def to_ppoly(space: Space, pieces: Floats, many: bool) -> Any:
    """A `PPoly` of the pieces of many functions, or of the only one."""
    from scipy.interpolate import PPoly

    mesh, q = space.mesh, pieces.shape[1]
    taylor = mesh.rightwards(pieces) / np.vander(mesh.width, q, increasing=True)[:, :, None]
    taylor = np.moveaxis(taylor if many else taylor[..., 0], 1, 0)
    if space.period:
        return PPoly(taylor[::-1, 1:-1], mesh.left[1:], extrapolate="periodic")
    if space.ends == "polynomial":
        return PPoly(taylor[::-1, 1:-1], mesh.left[1:])
    # Each straight tail gets an interval of its own, which SciPy then continues.
    reach = space.high - space.low
    breaks = np.concatenate(([space.low - reach], mesh.left[1:], [space.high + reach]))
    if q > 1:
        taylor[0, 0] += taylor[1, 0] * (breaks[0] - space.low)
    return PPoly(taylor[::-1], breaks)


def truncated_power_coefficients(space: Space, pieces: Floats) -> Floats:
    """The first interval's polynomial in powers of x, then the jump that each knot brings."""
    mesh, q = space.mesh, pieces.shape[1]
    about_zero = substitution(q, -mesh.origin[1:2] / mesh.step[1], 1 / mesh.step[1:2])[0]
    plain, pieces = about_zero @ pieces[1], mesh.rightwards(pieces)
    cells, powers = np.searchsorted(mesh.left[1:-1], space.knots) + 1, space.truncated_powers()
    after = pieces[cells, powers] / (mesh.width[cells] ** powers)[:, None]
    before = (pascal(q) @ pieces)[cells - 1, powers] / (mesh.width[cells - 1] ** powers)[:, None]
    return np.vstack((plain, after - before))
