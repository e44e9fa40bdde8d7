"""Joining stretches of data that are filtered apart.

The filter's step is linear in its state, so a whole stretch acts on a state as a 9 × 9 matrix. The
matrix is what the filter makes of nine basis states, and it is all that neighbours need to know.
Here a state is a row of 9 numbers, and there is one for each q = 1/λ.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats
from fastsmooth._smoothing.reduce.knots import Knots
from fastsmooth._smoothing.solve.filters import LANES, STATE
from fastsmooth._smoothing.solve.two_filter import Side, filter_through

_MATRIX_PART = 5  # e, a, b, c and d

# Stands for 0 in e, by which the loops scale a state, and in y, where u and v would otherwise decay
# into subnormal numbers, which are slow.
_TRACE = 1e-80


class Transfer(NamedTuple):
    """At the j-th q, basis state k becomes ``states[k, j] * 2 ** halvings[k, j]``."""

    states: Floats
    halvings: Floats


def in_lanes(rows: Floats) -> Floats:
    """Rows as the loops take them: `LANES` to a job, the last row repeated to fill up."""
    filled = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)), "edge")
    return filled.reshape(-1, LANES, rows.shape[1]).swapaxes(1, 2).reshape(len(filled) // LANES, -1)


def transfer(knots: Knots, y: Floats, q: Floats, entry: float, step: int) -> Transfer:
    """What the knots do to a state that stands at `entry` and passes them in direction `step`.

    `q` holds the lanes of `two_filter.to_jobs` that are in use, flat.
    """

    def images(basis: Floats, curves: Floats) -> tuple[Floats, Floats]:
        start, qs = in_lanes(basis.repeat(q.size, 0)), in_lanes(np.tile(q, len(basis))[:, None])
        ends, parts = filter_through(knots, curves, qs, Side(start, entry), step)
        count = len(basis) * q.size
        ends = ends.reshape(-1, STATE // LANES, LANES).swapaxes(1, 2).reshape(-1, STATE // LANES)
        return ends[:count], parts[:, 1].ravel()[:count]

    basis = np.eye(9)
    basis[1:_MATRIX_PART, 0], basis[_MATRIX_PART:, 0] = _TRACE, 1
    # Without y, the e that carries a basis state of the vector part adds nothing to that part.
    both = images(basis[:_MATRIX_PART], y), images(basis[_MATRIX_PART:], np.full(y.shape, _TRACE))
    states, halvings = (np.concatenate(v).reshape(9, q.size, -1) for v in zip(*both, strict=True))
    states[_MATRIX_PART:, :, :_MATRIX_PART] = 0
    return Transfer(states, halvings)


def chain(start: Floats, transfers: Iterable[Transfer]) -> tuple[list[Floats], Floats]:
    """The states before each stretch and after the last; and log₂ of what they were divided by."""
    states, halvings = [start], np.zeros((len(start), 1))
    for stretch in transfers:
        mantissas, exponents = np.frexp(states[-1].T[:, :, None])
        powers = np.where(mantissas == 0, -np.inf, exponents + stretch.halvings)
        largest = powers[:_MATRIX_PART].max(axis=0)
        state = (mantissas * np.exp2(powers - largest) * stretch.states).sum(axis=0)
        shift = np.frexp(state[:, :1])[1]
        states.append(np.ldexp(state, -shift))
        halvings += largest + shift
    return states, halvings
