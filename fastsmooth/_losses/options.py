"""The keywords that ask for another curve than the mean."""

from typing import Any, NamedTuple

import numpy as np

from fastsmooth._losses.asymmetric import Expectile, Quantile
from fastsmooth._losses.curve_loss import CurveLoss
from fastsmooth._losses.deviance import Deviance
from fastsmooth._losses.families import read_family
from fastsmooth._losses.robust import Robust
from fastsmooth._runtime.options import real_number, whole_number

LOSSES: dict[str, type[CurveLoss]] = {
    kind.keyword: kind for kind in (Robust, Quantile, Expectile, Deviance)
}

MAX_ROBUST_ITERS = 1000
MAX_QUANTILES = 200


class Losses(NamedTuple):
    """The loss of each curve of a column of y, and whether those curves have their own axis."""

    each: tuple[CurveLoss, ...]
    is_sequence: bool = False


def read_losses(robust_iters: Any, quantile: Any, expectile: Any, family: Any) -> Losses | None:
    """Check the options. None stands for least squares."""
    asked = []
    if iterations := whole_number(robust_iters, "robust_iters", high=MAX_ROBUST_ITERS):
        asked.append(Losses((Robust(iterations),)))
    if quantile is not None:
        asked.append(_read_quantiles(quantile))
    if expectile is not None:
        asked.append(Losses((Expectile(read_level(expectile, "expectile")),)))
    if not (isinstance(family, str) and family == "gaussian"):
        asked.append(Losses((Deviance(read_family(family)),)))
    if len(asked) > 1:
        names = " and ".join(losses.each[0].keyword for losses in asked)
        raise ValueError(f"{names} cannot be combined, since each sets the loss; give only one")
    return asked[0] if asked else None


def read_level(level: Any, name: str) -> float:
    """Check the τ of a quantile or an expectile."""
    if not 0 < (tau := real_number(level, name, low=-np.inf)) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1; got {level}")
    return tau


def _read_quantiles(quantile: Any) -> Losses:
    if not np.ndim(quantile):
        return Losses((Quantile(read_level(quantile, "quantile")),))
    if np.ndim(quantile) > 1 or not 0 < len(quantile) <= MAX_QUANTILES:
        raise ValueError(
            f"quantile must be a number or a sequence of 1 to {MAX_QUANTILES}; got shape "
            f"{np.shape(quantile)}"
        )
    levels = [read_level(tau, "quantile") for tau in np.asarray(quantile).tolist()]
    return Losses(tuple(map(Quantile, levels)), is_sequence=True)
