"""A method for plotnine's `geom_smooth` and `stat_smooth`. See docs/integrations.md."""

# ruff: noqa: E402
from collections.abc import Callable
from typing import Any

import numpy as np

from fastsmooth import smoothing_spline
from fastsmooth._layers import Method, check_band, check_method, smooth_group
from fastsmooth._runtime.options import require

require("plotnine", "plotnine")

import pandas as pd

__all__ = ["smoother"]


def smoother(
    method: Method = smoothing_spline, *, band: str = "pointwise", **options: Any
) -> Callable[[Any, Any, dict[str, Any]], Any]:
    """Make the `method` of a `geom_smooth`, whose `se`, `level`, `n` and `fullrange` then apply.

    Parameters
    ----------
    method : callable
        A smoother of one variable, such as `fastsmooth.loess`.
    band : {"pointwise", "simultaneous", "prediction"}
        The kind of band.
    **options
        Keywords of `method`; the layer's `method_args` add to them, and its `weight` aesthetic
        gives the weights.

    Examples
    --------
    >>> import pandas as pd
    >>> from plotnine import aes, geom_smooth, ggplot
    >>> from fastsmooth.plotnine import smoother
    >>> data = pd.DataFrame({"x": range(8), "y": [0, 2, 3, 5, 4, 5, 3, 1]})
    >>> figure = (ggplot(data, aes("x", "y")) + geom_smooth(method=smoother(df=4))).draw()
    """
    check_method(method)
    check_band(band)

    def predict(data: Any, grid: Any, params: dict[str, Any]) -> Any:
        if params["fullrange"]:  # for an integer x, plotnine's grid holds only the two ends
            grid = np.linspace(grid[0], grid[-1], params["n"])
        keywords = {"nan_policy": "omit", **options, **params["method_args"]}
        fit = method(data["x"], data["y"], weights=data.get("weight"), **keywords)
        columns = smooth_group(fit, grid, band if params["se"] else None, params["level"])
        return pd.DataFrame({"x": grid, **columns})

    return predict
