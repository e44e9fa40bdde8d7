"""A stat for `seaborn.objects`. See docs/integrations.md."""

# ruff: noqa: E402
from typing import Any

import numpy as np

from fastsmooth import smoothing_spline
from fastsmooth._layers import Method, check_band, check_method, smooth_group
from fastsmooth._runtime.options import require, whole_number

require("seaborn.objects", "seaborn")

import pandas as pd
from seaborn.objects import Stat

__all__ = ["Smooth"]


class Smooth(Stat):
    """Replace each group's points by a smooth curve, for `Line`, and its band, for `Band`.

    Parameters
    ----------
    method : callable
        A smoother of one variable, such as `fastsmooth.loess`.
    band : {"pointwise", "simultaneous", "prediction"} or None
        The kind of band. None saves its cost in a layer that draws only the curve.
    level : float
        The band's coverage.
    gridsize : int
        How many points make up the curve.
    **options
        Keywords of `method`. The plot's `weight` variable gives its weights.

    Examples
    --------
    >>> import seaborn.objects as so
    >>> from fastsmooth.seaborn import Smooth
    >>> plot = so.Plot(x=range(8), y=[0, 2, 3, 5, 4, 5, 3, 1])
    >>> drawn = plot.add(so.Line(), Smooth(df=4)).add(so.Band(), Smooth(df=4)).plot()
    """

    def __init__(
        self,
        method: Method = smoothing_spline,
        *,
        band: str | None = "pointwise",
        level: float = 0.95,
        gridsize: int = 200,
        **options: Any,
    ) -> None:
        self.method = check_method(method)
        self.band = None if band is None else check_band(band)
        self.level = level
        self.gridsize = whole_number(gridsize, "gridsize", low=2)
        self.options = {"nan_policy": "omit", **options}

    def __call__(self, data: Any, groupby: Any, orient: str, scales: Any) -> Any:
        """Smooth each group along the `orient` axis."""
        return groupby.apply(data, self._smooth, orient, {"x": "y", "y": "x"}[orient])

    def _smooth(self, group: Any, along: str, value: str) -> Any:
        x, y = group[along].to_numpy(float), group[value].to_numpy(float)
        present = np.isfinite(x) & np.isfinite(y)  # a log scale turns 0 into an infinity
        if not present.all():
            group, x, y = group[present], x[present], y[present]
        low, high = x.min(initial=np.inf), x.max(initial=-np.inf)
        if not low < high:
            return pd.DataFrame({along: x[:0], value: y[:0]})
        fit = self.method(x, y, weights=group.get("weight"), **self.options)
        grid = np.linspace(low, high, self.gridsize)
        columns = smooth_group(fit, grid, self.band, self.level, value)
        if self.band:  # seaborn would hide the curve of a group whose limits are missing
            columns = dict.fromkeys([f"{value}min", f"{value}max"], columns[value]) | columns
        return pd.DataFrame({along: grid, **columns})
