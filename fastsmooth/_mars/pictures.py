"""Pictures of a MARS fit."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._core.axis import Axis
from fastsmooth._core.compile import Floats
from fastsmooth._core.options import require
from fastsmooth._core.tables import Schema
from fastsmooth._mars.terms import PlainTerm, factor_values

_MOST_PANELS = 16
_MOST_BARS = 30


class Effect(NamedTuple):
    """The mean prediction (k, m) at k values of a column; `deciles` is None for categories."""

    name: str
    x: NDArray[Any]
    values: Floats
    deciles: NDArray[Any] | None


def effect(
    column: int, terms: list[PlainTerm], coef: Floats, quantiles: Floats, schema: Schema
) -> Effect:
    """The prediction along one column, with each of the others spread over its own quantiles."""
    own = quantiles[column]
    knots = [knot for term in terms for j, knot, _ in term if j == column]
    levels = schema.levels.get(column)
    x = np.arange(float(len(levels))) if levels else np.unique([own[0], *knots, own[-1]])
    basis = np.ones((x.size, len(terms)))
    for k, term in enumerate(terms):
        for factor in term:
            if factor[0] == column:
                basis[:, k] *= factor_values(factor, x)
            else:
                values = factor_values(factor, quantiles[factor[0]])
                basis[:, k] *= np.trapezoid(values) / (values.size - 1)
    name = schema.labels[column]
    if levels:
        return Effect(name, np.array([*map(str, levels)]), basis @ coef, None)
    axis = schema.axes.get(column, Axis())
    restore = axis.times if axis.is_dates else lambda positions: positions + axis.origin
    return Effect(name, restore(x), basis @ coef, restore(np.quantile(own, np.arange(1, 10) / 10)))


def plot_effects(effects: list[Effect], responses: tuple[str, ...], ax: Any) -> Any:
    """Draw each effect in a panel of its own, all on one vertical scale."""
    given = ax is not None and not hasattr(ax, "plot")
    panels = np.ravel(ax) if given else _make_panels(min(len(effects), _MOST_PANELS), ax)
    effects = effects[: len(panels)]
    low, high = min(e.values.min() for e in effects), max(e.values.max() for e in effects)
    for panel, (name, x, values, deciles) in zip(panels, effects, strict=False):
        if deciles is None:
            lines = panel.plot(x, values, "o")
            panel.set_xlim(-0.5, x.size - 0.5)
            panel.set_xticks(range(0, x.size, x.size // 13 + 1))
        else:
            lines = panel.plot(x, values, marker=".", markevery=slice(1, -1))
            rug = {"color": "0.4", "transform": panel.get_xaxis_transform(), "scaley": False}
            panel.plot(deciles, np.full(deciles.size, 0.02), "|", **rug)
        if x.dtype.kind == "M" or (deciles is None and sum(map(len, x)) > 20):
            panel.tick_params(axis="x", labelrotation=60)
        panel.set_xlabel(name)
        if high > low:
            panel.set_ylim(low - 0.08 * (high - low), high + 0.05 * (high - low))
    if len(responses) > 1:
        panels[0].legend(lines, responses)
    else:
        panels[0].set_ylabel(responses[0])
    return ax if ax is not None else panels[0] if len(panels) == 1 else panels


def _make_panels(count: int, ax: Any) -> NDArray[Any]:
    """A grid in a new figure, or inside the given Axes."""
    width = count if count <= 3 else math.ceil(math.sqrt(count))
    height = math.ceil(count / width)
    if ax is None:
        size = max(3.0 * width, 5), max(2.5 * height, 3.5)
        figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
        return np.array([figure.add_subplot(height, width, k + 1) for k in range(count)])
    if count == 1:
        return np.array([ax])
    ax.set_axis_off()
    corners = [(k % width / width, 1 - (k // width + 0.72) / height) for k in range(count)]
    return np.array([ax.inset_axes((*corner, 0.76 / width, 0.72 / height)) for corner in corners])


def plot_importance(names: list[str], importance: Floats, ax: Any) -> Any:
    """Draw a bar for each name, the first on top."""
    names, importance = names[:_MOST_BARS], importance[:_MOST_BARS]
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(6, 1.2 + 0.3 * len(names)), layout="constrained")
    positions = -np.arange(len(names))
    ax.barh(positions, importance)
    ax.set_yticks(positions, names)
    ax.set_xlabel("importance")
    return ax
