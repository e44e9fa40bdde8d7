"""Joining stretches of data that are filtered apart.

The filter's step is linear in its state, so a whole stretch acts on a state as a 9 × 9 matrix. The
matrix is what the filter makes of nine basis states, and it is all that neighbours need to know.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastsmooth._core.compile import Floats
from fastsmooth._core.lanes import WIDTH
from fastsmooth._smoothing.filters import STATE
from fastsmooth._smoothing.knots import Knots
from fastsmooth._smoothing.two_filter import Side, filter_through

_MATRIX_PART = 5  # e, a, b, c and d

# The loops scale a state by its e, so every basis state needs a trace of it.
_TRACE = 1e-80


class Transfer(NamedTuple):
    """Basis state k becomes ``states[k] * 2 ** halvings[k]``; shapes (9, jobs, 9 or 1, lanes)."""

    states: Floats
    halvings: Floats


def transfer(knots: Knots, y: Floats, qs: Floats, entry: float, step: int) -> Transfer:
    """What the knots do to a state that stands at `entry` and passes them in direction `step`."""
    basis = np.zeros((9, len(qs), 9, WIDTH))
    basis[:, :, 0] = _TRACE
    basis[_MATRIX_PART:, :, 0] = 1
    basis[range(9), :, range(9)] = 1
    states, halvings = [], []
    # With y = 0, the e that carries a basis state of the vector part adds nothing to that part.
    for start, curves in (basis[:_MATRIX_PART], y), (basis[_MATRIX_PART:], np.zeros(y.shape)):
        side = Side(start.reshape(-1, STATE), entry)
        ends, parts = filter_through(knots, curves, np.tile(qs, (len(start), 1)), side, step)
        states.append(ends.reshape(start.shape))
        halvings.append(parts[:, 1].reshape(len(start), len(qs), 1, WIDTH))
    states[1][:, :, :_MATRIX_PART] = 0
    return Transfer(np.concatenate(states), np.concatenate(halvings))


def chain(start: Floats, transfers: Iterable[Transfer]) -> tuple[list[Floats], Floats]:
    """The states before each stretch and after the last; and log₂ of what they were divided by."""
    states, halvings = [start], np.zeros((len(start), 1, WIDTH))
    for stretch in transfers:
        mantissas, exponents = np.frexp(states[-1].reshape(-1, 9, 1, WIDTH).transpose(1, 0, 2, 3))
        powers = np.where(mantissas == 0, -np.inf, exponents + stretch.halvings)
        largest = powers[:_MATRIX_PART].max(axis=0)
        state = (mantissas * np.exp2(powers - largest) * stretch.states).sum(axis=0)
        shift = np.frexp(state[:, :1])[1]
        states.append(np.ldexp(state, -shift).reshape(-1, STATE))
        halvings += largest + shift
    return states, halvings[:, 0]
