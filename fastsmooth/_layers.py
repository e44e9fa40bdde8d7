"""What the seaborn and plotnine adapters share: one group of a plot's data, smoothed."""

import warnings
from collections.abc import Callable
from typing import Any

from fastsmooth._results.fit import Fit
from fastsmooth._runtime.options import one_of, real_number

Method = Callable[..., Fit]


def check_method(method: Method) -> Method:
    """Check that `method` can be a fitting function."""
    if not callable(method):
        raise TypeError(f"method must be a function such as fastsmooth.loess; got {method!r}")
    return method


def check_band(kind: str) -> str:
    """Check the kind of band."""
    return one_of(kind, "band", ("pointwise", "simultaneous", "prediction"))


def smooth_group(
    fit: Fit, grid: Any, kind: str | None, level: float, name: str = "y"
) -> dict[str, Any]:
    """The columns `name`, and with a `kind` of band its minimum and maximum, at the grid."""
    columns = {name: fit(grid)}
    if kind is not None:
        if not 0 < real_number(level, "level") < 1:
            raise ValueError(f"level must lie strictly between 0 and 1; got {level}")
        try:
            columns[f"{name}min"], columns[f"{name}max"] = fit.band(grid, level, kind)
        except ValueError as error:  # one tiny group should not cost the whole figure
            warnings.warn(f"a curve is drawn without its band: {error}", stacklevel=2)
    return columns
