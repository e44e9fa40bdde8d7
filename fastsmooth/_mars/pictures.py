"""Pictures of a MARS fit."""

import math
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.axis import Axis
from fastsmooth._data.tables import Schema
from fastsmooth._mars.terms import PlainTerm, factor_values
from fastsmooth._results.canvas import given_or_new, note
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import require

_MOST_PANELS = 16
_MOST_LINES = 10
_MOST_BARS = 30
_MOST_LEVELS = 12
_MOST_LETTERS = 18


class Effects(NamedTuple):
    """What the pictures need of a fit. ``quantiles[j]`` are column j's, at even steps."""

    terms: list[PlainTerm]
    coef: Floats
    quantiles: Floats
    schema: Schema

    def effect(self, column: int, x: Floats) -> Floats:
        """The prediction (k, m) along a column, with each other one spread over its quantiles."""
        basis = np.ones((x.size, len(self.terms)))
        for k, term in enumerate(self.terms):
            for factor in term:
                if factor[0] == column:
                    basis[:, k] *= factor_values(factor, x)
                else:
                    basis[:, k] *= factor_values(factor, self.quantiles[factor[0], 1:-1]).mean()
        return basis @ self.coef


def plot_effects(model: Effects, columns: list[int], responses: tuple[str, ...], ax: Any) -> Any:
    """Draw each column's effect in a panel of its own, on one vertical scale; or all in one."""
    if ax is None:
        panels = _new_panels(min(len(columns), _MOST_PANELS))
    else:
        panels = np.array([given_or_new(panel) for panel in np.ravel(ax)])
        if len(panels) == 1 < len(columns):
            _overlay(panels[0], model, columns[:_MOST_LINES], responses)
            _note_variables(panels[0], _MOST_LINES, len(columns))
            return ax
    for panel, column in zip(panels, columns, strict=False):
        draw = _draw_levels if column in model.schema.levels else _draw_curve
        lines = draw(panel, model, column)
        panel.set_xlabel(model.schema.labels[column])
        if panel is not panels[0]:
            panel.sharey(panels[0])
    if len(responses) > 1:
        panels[0].legend(lines, responses)
    else:
        panels[0].set_ylabel(responses[0])
    panels[0].margins(y=0.08)
    _note_variables(panels[0], len(panels), len(columns))
    return ax if ax is not None else panels[0] if len(panels) == 1 else panels


def _new_panels(count: int) -> NDArray[Any]:
    width = count if count <= 3 else math.ceil(math.sqrt(count))
    height = math.ceil(count / width)
    size = max(3.2 * width, 5), max(2.8 * height, 3.5)
    figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(height, width, k + 1) for k in range(count)])


def _draw_levels(ax: Any, model: Effects, column: int) -> Any:
    """A labelled dot for each level. Of many, those without a term share one, as they are equal."""
    levels = model.schema.levels[column]
    codes = list(range(len(levels)))
    if len(codes) > _MOST_LEVELS:
        own = np.unique([t for term in model.terms for j, t, _ in term if j == column])
        sizes = np.abs(model.effect(column, own) - model.effect(column, -np.ones(1))).max(axis=1)
        codes = sorted(own[np.argsort(-sizes)[: _MOST_LEVELS - 1]].astype(int).tolist())
        if len(codes) < own.size:
            note(ax, f"the {len(codes)} largest of {own.size} effects")
        others = [f"{len(levels) - own.size:,} others"] if own.size < len(levels) else []
    else:
        others = []
    names = [_shortened(str(levels[code])) for code in codes] + others
    x = np.arange(len(names))
    effects = model.effect(column, np.array(codes + [-1] * len(others), float))
    lines = ax.plot(x, effects, "o")
    crowded = len(names) * max(map(len, names)) > 24
    slant = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(x, names, fontsize="small", **slant)
    ax.set_xlim(-0.5, x.size - 0.5)
    return lines


def _shortened(name: str) -> str:
    """Without its middle if it is long, since names often share their start."""
    half = _MOST_LETTERS // 2
    return name if len(name) <= _MOST_LETTERS else f"{name[:half]}…{name[1 - half :]}"


def _note_variables(ax: Any, shown: int, total: int) -> None:
    if shown < total:
        note(ax, f"the {shown} most important of {total} variables")


def _draw_curve(ax: Any, model: Effects, column: int) -> Any:
    """The effect with a dot at each knot, over ticks at the deciles. Far tails are left out."""
    own = model.quantiles[column]
    reach = (own[-2] - own[1]) / 2 or np.inf
    low, high = max(own[0], own[1] - reach), min(own[-1], own[-2] + reach)
    knots = [t for term in model.terms for j, t, _ in term if j == column and low < t < high]
    x, deciles = np.unique([low, *knots, high]), np.quantile(own, np.arange(1, 10) / 10)
    axis = model.schema.axes.get(column, Axis())
    restore = axis.times if axis.is_dates else lambda positions: positions + axis.origin
    lines = ax.plot(restore(x), model.effect(column, x), marker=".", markevery=slice(1, -1))
    rug = {"color": "0.4", "transform": ax.get_xaxis_transform(), "scaley": False}
    ax.plot(restore(deciles), np.full(deciles.size, 0.02), "|", **rug)
    if axis.is_dates:
        dates = require("matplotlib.dates", "plot")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return lines


def _overlay(ax: Any, model: Effects, columns: list[int], responses: tuple[str, ...]) -> None:
    """A colour for each column and a dash for each response, against the column's percentiles."""
    percents = np.linspace(0, 100, model.quantiles.shape[1])[1:-1]
    for k, column in enumerate(columns):
        effects = model.effect(column, model.quantiles[column, 1:-1])
        style = "steps-mid" if column in model.schema.levels else "default"
        for values, response, dash in zip(effects.T, responses, cycle(["-", "--", ":", "-."])):
            name = model.schema.labels[column] + (f" on {response}" if len(responses) > 1 else "")
            ax.plot(percents, values, dash, color=f"C{k}", drawstyle=style, label=name)
    ax.set(xlabel="percentile of the variable", ylabel=responses[0] if len(responses) == 1 else "")
    ax.legend(ncols=2, fontsize="small")


def plot_importance(names: list[str], importance: Floats, ax: Any) -> Any:
    """Draw a bar for each name, the first on top."""
    total = len(names)
    names, importance = names[:_MOST_BARS], importance[:_MOST_BARS]
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=(6, 1.2 + 0.3 * len(names)), layout="constrained")
    positions = -np.arange(len(names))
    given_or_new(ax).barh(positions, importance)
    ax.set_yticks(positions, names)
    ax.set(xlabel="importance", xlim=(0, None if names else 1))
    _note_variables(ax, len(names), total)
    return ax
