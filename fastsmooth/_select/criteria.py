"""The criteria, as pure functions of what a fit leaves. To add one, edit this file alone."""

from typing import Any, NamedTuple

import numpy as np

from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import one_of
from fastsmooth._select.noise import Noise, read_correlation

NO_SLACK = 1e-12
"""A leverage that is this close to 1 is 1."""


class Sums(NamedTuple):
    """What fits leave, with a row for each amount of smoothing and a column for each curve.

    Squares are weighted means over the rows: of the residuals, of the leave-one-out errors, and of
    y times the residuals. `log_det` is −log det⁺(I − S), over the number of its factors. A field
    that is costly is NaN unless the criterion needs it. `looseness` is the leverage that a fit
    with no penalty has between the rows, where the residuals do not show it.
    """

    df: Floats
    residual_df: Floats
    squares: Floats
    left_out: Any = np.nan
    penalized: Any = np.nan
    log_det: Any = np.nan
    looseness: Any = 0.0


class Rule(NamedTuple):
    """How to choose: a criterion, and the noise's lag-one correlation or None to estimate it."""

    criterion: str
    correlation: float | None

    @classmethod
    def read(
        cls, criterion: Any, correlation: Any, *others: str, name: str = "criterion"
    ) -> "Rule":
        """Check the options, given any `others` of the criteria that the method offers."""
        allowed = ("auto", "loocv", "gcv", *others)
        return cls(one_of(criterion, name, allowed), read_correlation(correlation))

    @property
    def is_automatic(self) -> bool:
        """Whether it is the rule that rests on the noise model."""
        return self.criterion == "auto"

    def named_score(self, sums: Sums) -> Floats:
        """The textbook criterion of this name."""
        return {"loocv": loocv, "gcv": gcv, "reml": reml}[self.criterion](sums)


def loocv(sums: Sums) -> Floats:
    """The mean squared leave-one-out error. A leverage of 1 leaves 0/0 in it, and so gives inf."""
    return np.fmin(sums.left_out, np.inf)


def gcv(sums: Sums) -> Floats:
    """The mean squared residual over (1 − df/n)²."""
    return ratio(sums.squares, (sums.residual_df / (sums.df + sums.residual_df)) ** 2)


def reml(sums: Sums) -> Floats:
    """The restricted likelihood with σ² profiled out, as a variance."""
    return sums.penalized * np.exp(np.minimum(sums.log_det, 100))


def automatic(sums: Sums, price: Floats) -> Floats:
    """Mallows's Cp at the `price_of_df`, with a surcharge that weighs most on the first few df.

    Cp alone is unbiased, but now and then takes chance for a bend. The price is never below what
    the residuals give, which hold the rows that the noise model's stretches missed.
    """
    residual_variance = sums.squares / np.maximum(sums.residual_df, 1e-300)
    charge = charged_df(sums.df) + sums.looseness
    return sums.squares + charge * np.maximum(price, residual_variance)


def charged_df(df: Floats) -> Floats:
    """How many times the automatic rule charges its price to a fit of so many df."""
    return 2 * df + 1.5 * np.sqrt(np.maximum(df, 0))


def price_of_df(noise: Noise, total_weight: Floats | float) -> Floats:
    """What fitting noise takes off the mean square for each df; more where that is uncertain."""
    return noise.variance * noise.sparse_excess / total_weight * (1 + 6 / noise.freedom)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """``top / bottom``, but infinite where the bottom is not positive."""
    out = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), np.inf)
    return np.divide(top, bottom, out=out, where=bottom > 0)
