"""The spreads of x that floats cannot fit a spline to, which are refused before any solving."""

import math

from fastsmooth._runtime.compile import Floats
from fastsmooth._splines.basis.space import Space

_FARTHEST = 1e18
"""The bounds over the middle half of the knots. Squared powers of u underflow from about 1e21."""

_FARTHEST_WITH_A_PENALTY = 1e10
"""The bounds over all but the outer sixteenths of the knots, where a penalty carries slopes across
the wide intervals and they cancel at the rows there. A smaller clump than that counts as tied."""

_TIED = 1e-11
"""Knots this close, beside their size, are one level of x with its rounding errors."""

_MOST_DIGITS = 250
"""Of a length to the power 2m − 1. The other 58 that a float has are for λ and the weights."""


def check_spread(space: Space, order: int) -> None:
    """Refuse far outliers in x, and scales at which a penalty of this order would overflow."""
    span = space.high - space.low
    _refuse_outliers(space.knots, span, 1 / 4, _FARTHEST)
    if order > 1:
        _refuse_outliers(space.knots, span, 1 / 16, _FARTHEST_WITH_A_PENALTY)
    if order:
        narrowest = space.mesh.width.min()
        digits = max(abs(math.log10(span)), math.log10(span) - math.log10(narrowest))
        if (2 * order - 1) * digits > _MOST_DIGITS:
            raise ValueError(
                f"x spans {span:.3g} and its closest knots are {narrowest:.3g} apart, so a float "
                f"cannot hold the penalty for penalty_order={order}. Rescale or round x, or drop "
                "its far outliers"
            )


def _refuse_outliers(knots: Floats, span: float, outer_share: float, limit: float) -> None:
    outer = round(outer_share * knots.size)
    bulk = knots[outer : knots.size - outer]
    if bulk.size and _TIED * abs(bulk[0]) < bulk[-1] - bulk[0] < span / limit:
        raise ValueError(
            f"x spans {span:.3g}, over {limit:g} times the {bulk[-1] - bulk[0]:.3g} that most of "
            "the knots do, and the fit would lose its digits. Drop the far outliers in x, or "
            "transform it, as with a logarithm"
        )
