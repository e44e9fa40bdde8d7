"""Pictures of an additive model: its terms, and its residuals."""

import math
from itertools import product
from typing import Any

import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._gam.estimate import GRID, Effect, Estimate, view_of
from fastsmooth._losses.families import Family
from fastsmooth._results.canvas import Canvas, given_or_new, note
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import require

_MOST_PANELS = 36
_MOST_CURVES = 10
_MOST_BANDS = 4
_MOST_LABELS = 20
_MOST_LETTERS = 18
_MOST_POINTS = 500
_LEVEL = 0.95


def _panels(ax: Any, count: int) -> Any:
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return np.array([given_or_new(panel) for panel in np.ravel(ax)])
    width = count if count <= 3 else math.ceil(math.sqrt(count))
    height = math.ceil(count / width)
    size = max(3.8 * width, 5.5), max(3.1 * height, 3.6)
    figure = require("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(height, width, k + 1) for k in range(count)])


def draw_terms(estimate: Estimate, ax: Any) -> Any:
    """Draw each term in a panel of its own."""
    count = len(estimate.blocks)
    if not count:
        raise ValueError("the model has only an intercept, so there is no term to draw")
    panels = _panels(ax, min(count, _MOST_PANELS))
    for b, panel in enumerate(panels[:count]):
        draw_term(estimate, b, panel)
    if len(panels) < count:
        note(panels[0], f"{len(panels)} of {count} terms")
    return ax if ax is not None else panels[0] if len(panels) == 1 else panels


def draw_term(estimate: Estimate, b: int, ax: Any) -> Any:
    """Draw a term as suits its kind."""
    picture, block = _Picture(estimate, b, given_or_new(ax)), estimate.blocks[b]
    if len(block.splines) > 1 or (not block.splines and len(block.numbers) > 1):
        picture.surface()
    elif block.splines or (block.numbers and not block.term.kind):
        picture.curves()
    else:
        picture.points()
    return picture.ax


class _Picture:
    """A term on some axes. Variables that are not shown are at their medians, and `by` at 1."""

    def __init__(self, estimate: Estimate, b: int, ax: Any) -> None:
        self.ax, self._estimate, self._b, self._block = ax, estimate, b, estimate.blocks[b]
        self._effect = Effect(estimate, [b], intercept=False, centred=True)
        block = self._block
        self._axes = [factor[0] for factor in block.splines or block.numbers]
        df = estimate.df[estimate.columns_of(b)].sum()
        self._title = block.term.name + (f", df {abs(df):.1f}" if block.term.kind else "")

    def curves(self) -> None:
        """A curve with a band for each level, over a mark at each percentile of the data."""
        canvas = self._canvas()
        detail = sum(margin.space.size for margin in self._block.splines)
        grid, cells = canvas.grid(400 + 4 * detail), self._cells()
        for codes, name in cells[:_MOST_CURVES]:
            matrix = self._rows({self._axes[0]: grid} | codes, grid.size)
            values, margin = self._effect(matrix), self._effect.margin(matrix, _LEVEL)
            (line,) = self.ax.plot(canvas.across(grid), values, label=name)
            if len(cells) <= _MOST_BANDS:
                style = {"color": line.get_color(), "alpha": 0.25, "linewidth": 0}
                self.ax.fill_between(canvas.across(grid), values - margin, values + margin, **style)
        marks = self._spread(0)
        rug = {"color": "0.3", "alpha": 0.5, "transform": self.ax.get_xaxis_transform()}
        self.ax.plot(canvas.across(marks), np.full(marks.size, 0.015), "|", scaley=False, **rug)
        if len(cells) > 1:
            self.ax.legend(fontsize="small")
        if len(cells) > _MOST_CURVES:
            note(self.ax, f"{_MOST_CURVES} of {len(cells)} levels")
        self.ax.set_ylabel(self._title)

    def surface(self) -> None:
        """Contours over the first two variables, where there are rows nearby."""
        from scipy.ndimage import binary_dilation

        canvas, (first, second, *others) = self._canvas(), self._axes
        across, up = (np.linspace(*self._view(k), 4 * GRID) for k in (0, 1))
        x, z = np.meshgrid(across, up, indexing="ij")
        codes, level = self._cells()[0]
        rows = self._rows({first: x.ravel(), second: z.ravel()} | codes, x.size)
        values = self._effect(rows).reshape(x.shape)
        if (occupied := self._estimate.occupied.get(self._b)) is not None:
            near = binary_dilation(np.kron(occupied, np.ones((4, 4), bool)), iterations=4)
            values = np.ma.masked_array(values, ~near)
        name, axis, _ = self._estimate.variables[second]
        shown = canvas.across(across), axis.times(up) if axis.is_dates else up + axis.origin
        # A surface that is far within its own error stays pale.
        reach = max(np.abs(values).max(), np.median(self._effect.se(rows))) or 1.0
        style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
        filled = self.ax.contourf(*shown, values.T, 14, **style)
        self.ax.contour(filled, colors="0.3", linewidths=0.4)
        self.ax.figure.colorbar(filled, ax=self.ax, label=self._title)
        self.ax.set_ylabel(name)
        for j in others:
            note(self.ax, f"at the median of {self._estimate.variables[j].name}")
        if level:
            note(self.ax, f"for {level}, of {len(self._cells())} levels")

    def points(self) -> None:
        """A point and its interval for each level. Many are sorted, and then unnamed."""
        cells = self._cells()
        codes = {j: np.array([own[j] for own, _ in cells]) for j, _, _ in self._block.levels}
        matrix = self._rows(codes, len(cells))
        values, margin = self._effect(matrix), self._effect.margin(matrix, _LEVEL)
        name = ":".join(self._estimate.variables[j].name for j in codes)
        x = np.arange(len(cells))
        if x.size <= _MOST_LABELS:
            self.ax.errorbar(x, values, margin, fmt="o")
            names = [
                s if len(s) <= _MOST_LETTERS else s[: _MOST_LETTERS - 1] + "…" for _, s in cells
            ]
            crowded = len(names) * max(map(len, names)) > 30
            angle = 35 if x.size <= 10 else 70
            slant = {"rotation": angle, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
            self.ax.set_xticks(x, names, **slant)
            self.ax.set_xlim(-0.5, x.size - 0.5)
        else:
            x = np.unique(np.linspace(0, x.size - 1, _MOST_POINTS).round().astype(int))
            shown = values.argsort()[x]
            style = {"ecolor": "0.8", "elinewidth": 0.7, "markersize": 3}
            self.ax.errorbar(x + 1, values[shown], margin[shown], fmt="o", **style)
            name = f"{len(cells):,} levels of {name}, in order"
        self.ax.axhline(0, color="0.6", linewidth=0.8, zorder=0)
        self.ax.set(xlabel=name, ylabel=self._title)

    def _view(self, k: int) -> tuple[float, float]:
        if self._block.splines:
            return view_of(self._block, k, self._estimate.quantiles)
        low, high = self._estimate.quantiles[self._axes[k], [0, -1]]
        return low, high

    def _spread(self, k: int) -> Floats:
        """The percentiles of a variable that are in view."""
        x, (low, high) = self._estimate.quantiles[self._axes[k]], self._view(k)
        if self._block.splines and 0 < 2 * self._block.splines[k].space.period < x[-1] - x[0]:
            return x[:0]  # percentiles over several periods say nothing of the phases
        return x[(low <= x) & (x <= high)]

    def _canvas(self) -> Canvas:
        name, axis, _ = self._estimate.variables[self._axes[0]]
        canvas = Canvas(self.ax, axis, np.r_[self._view(0), self._spread(0)], name)
        if axis.is_dates and self.ax.xaxis.have_units():
            dates = require("matplotlib.dates", "plot")
            self.ax.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=3, maxticks=7))
            self.ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
        elif self.ax.get_xscale() == "linear" and len(self._axes) > 1:
            self.ax.locator_params(axis="x", nbins=3)  # a colour bar takes part of the width
        return canvas

    def _cells(self) -> list[tuple[dict[int, Any], str]]:
        """Each combination of the term's levels: their codes, and its name."""
        factors = [j for j, _, _ in self._block.levels]
        each = (enumerate(self._estimate.variables[j].levels or ()) for j in factors)
        return [
            (
                {j: code for j, (code, _) in zip(factors, cell, strict=True)},
                ", ".join(str(level) for _, level in cell),
            )
            for cell in product(*each)
        ]

    def _rows(self, shown: dict[int, Any], n: int) -> Floats:
        matrix = np.tile(self._estimate.quantiles[:, 50], (n, 1))
        if self._block.term.kind and self._block.numbers:
            matrix[:, self._block.numbers[0][0]] = 1
        for j, values in shown.items():
            matrix[:, j] = values
        return matrix


def draw_checks(
    family: Family, scale: float, name: str, y: Floats, w: Floats | None, eta: Floats, ax: Any
) -> Any:
    """The residuals against η and against normal quantiles, and y against the fit."""
    from scipy.special import ndtri

    w = np.ones(y.size) if w is None else w
    counted = np.isfinite(y + eta) & (w > 0)
    y, w, eta = y[counted], w[counted], eta[counted]
    mean, deviance = family.link.mean(eta), family.working(y, eta).deviance * family.deviance_unit
    residuals = np.sign(y - mean) * np.sqrt(np.maximum(w * deviance, 0))
    panels = _panels(ax, 3)
    if len(panels) != 3:
        raise ValueError(f"ax must be three Axes, or None; got {len(panels)}")

    Canvas(panels[0], Axis(), eta, "linear predictor").points(
        residuals[:, None], ["0.45"], np.zeros(1)
    )
    panels[0].axhline(0, color="black", linewidth=1)
    panels[0].set_ylabel("deviance residual")

    normal = ndtri((np.arange(y.size) + 0.5) / y.size)
    shown = np.unique(np.searchsorted(normal, np.linspace(normal[0], normal[-1], 4 * _MOST_POINTS)))
    panels[1].plot(normal[shown], np.sort(residuals)[shown], ".", color="0.45")
    panels[1].plot(normal[[0, -1]], normal[[0, -1]] * math.sqrt(scale), color="black", linewidth=1)
    panels[1].set(xlabel="normal quantile", ylabel="deviance residual")

    ends = np.linspace(mean.min(), mean.max(), 100)
    Canvas(panels[2], Axis(), mean, "fitted").points(y[:, None], ["0.45"], ends)
    panels[2].plot(ends, ends, color="black", linewidth=1)
    panels[2].set_ylabel(name)
    return panels if ax is None else ax
