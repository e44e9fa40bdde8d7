"""Drawing on matplotlib axes: x in the user's units, and any number of points legibly."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._runtime.compile import Floats, In, In2, Ints, IntsIn, Out3, loop
from fastsmooth._runtime.options import require
from fastsmooth._runtime.threads import run_ranges

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 10_000
_CELLS_ACROSS = 240
_CELLS_UP = 160
_FEWEST_CELLS = 50
_STRIPS = 1000
_BLOCK_VALUES = 1 << 18
_SECONDS = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}


def given_or_new(ax: "Axes | None") -> "Axes":
    """The caller's axes, or those of a new figure."""
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}")
    return ax


def note(ax: "Axes", text: str) -> None:
    """Add to the remarks, above the top right corner, on what the picture leaves out."""
    remarks = filter(None, [ax.get_title("right"), text])
    ax.set_title("; ".join(remarks), loc="right", fontsize="small", color="0.4")


def note_far_points(ax: "Axes", count: int) -> None:
    """Say how many points lie outside the view."""
    note(ax, f"{count:,} far point{'s' * (count > 1)} not shown")


def dot_size(count: int) -> float:
    """The area of a dot among so many."""
    return float(np.clip(400 / np.sqrt(max(count, 1)), 4, 20))


def _glimpse(values: Floats) -> Floats:
    """A few thousand of the values that are present: enough to place their bulk."""
    flat = values.reshape(-1)
    if flat.size > _MOST_DOTS:
        flat = flat[np.random.default_rng(0).integers(flat.size, size=_MOST_DOTS)]
    return flat[~np.isnan(flat)]


def _bulk(values: Floats, low: float, high: float) -> tuple[float, float]:
    """The range `low` to `high`, less any tails so long that they would flatten the rest."""
    some = _glimpse(values)
    first, last = np.quantile(some, [0.05, 0.95]) if some.size else (low, high)
    inner = max(low, 2 * first - last), min(high, 2 * last - first)
    return inner if 0 < 3 * (inner[1] - inner[0]) < high - low else (low, high)


def _evenly(axis: Any, low: float, high: float, count: int) -> Floats:
    """Coordinates that lie evenly along a matplotlib axis, whatever its scale."""
    scale = axis.get_transform()
    start, stop = scale.transform(np.array([low, high]))
    return scale.inverted().transform(np.linspace(start, stop, count))


def _cells(axis: Any, edges: Floats, values: Floats) -> Ints:
    """Each value's cell, from 1; what is missing or outside falls in 0 or the one past the last."""
    scale = axis.get_transform()
    low, high = scale.transform(edges[[0, -1]])
    cells = scale.transform(values.ravel()) - low
    cells *= (edges.size - 1) / (high - low)
    cells += 1
    return np.fmin(np.fmax(cells, 0, out=cells), edges.size, out=cells).astype(np.int64)


def _cell_count(values: Floats, usual: int) -> int:
    """Cells that line up with values on even levels: else stripes, or hairlines for a few."""
    gaps = np.unique(_glimpse(values)).size - 1
    return gaps * -(-_FEWEST_CELLS // gaps) + 1 if 0 < gaps < 2 * usual else usual


def _edges(axis: Any, low: float, high: float, count: int) -> Floats:
    """The edges of `count` cells, of which the first is centred on `low` and the last on `high`."""
    scale = axis.get_transform()
    ends = scale.transform(np.array([low, high]))
    if not np.diff(ends)[0] > 1e-12 * np.abs(ends).max():
        ends = ends + np.array([-1, 1]) * (0.05 * abs(ends[0]) or 0.05)
    half = np.diff(ends)[0] / (2 * count - 2)
    return scale.inverted().transform(np.linspace(ends[0] - half, ends[1] + half, count + 1))


class Canvas:
    """Axes whose horizontal axis shows positions on an `Axis`, such as those in `x`."""

    def __init__(
        self,
        ax: "Axes | None",
        axis: Axis,
        x: Floats,
        name: str,
        ends: tuple[float, float] | None = None,
    ) -> None:
        self.ax = ax = given_or_new(ax)
        self._x = x
        low, high = ends or (float(x.min()), float(x.max()))
        self._offset, self._unit = 0.0, 1.0
        if axis.is_dates and not 0 < high - low < 1:
            name = self._show_dates(axis, name)
        elif axis.kind != "numbers":
            unit = next((u for u, size in _SECONDS.items() if high - low > 3 * size), "seconds")
            since = f" since {np.datetime64(axis.origin, 's')}" if axis.is_dates else ""
            since = since or (f" beyond {axis.origin} s" if axis.origin else "")
            self._unit, name = _SECONDS[unit], f"{name} ({unit}{since})"
        elif axis.origin:
            name = f"{name} − {axis.origin}"
        elif not ax.has_data() and ax.get_xscale() == "linear" and ax.get_autoscalex_on():
            self._tame_tails(low, high)
        ax.set_xlabel(name)
        self._view = self.across(low), self.across(high)
        if not ax.get_autoscalex_on():
            self._view = _overlap(self._view, ax.get_xlim())
        if ax.get_xscale() == "log":
            self._view = _above_zero(self._view, self.across(x))

    def _show_dates(self, axis: Axis, name: str) -> str:
        from matplotlib import dates

        self._offset, self._unit = dates.date2num(np.datetime64(axis.origin, "s")), _SECONDS["days"]
        if not self.ax.xaxis.have_units():
            self.ax.xaxis_date()
        if type(self.ax.xaxis.get_major_formatter()) is dates.AutoDateFormatter:  # labels collide
            locator = self.ax.xaxis.get_major_locator()
            self.ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return name if axis.kind == "naive dates" else f"{name} (UTC)"

    def _tame_tails(self, low: float, high: float) -> None:
        """Compress long tails of x. Cutting them off would hide part of the curve."""
        if _bulk(self._x, low, high) == (low, high):
            return
        if 0 < 100 * low < high:
            self.ax.set_xscale("log")
        elif low <= 0:
            typical = np.quantile(np.abs(_glimpse(self._x)), 0.75)
            if 0 < 100 * typical < max(-low, high):
                self.ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(typical)))

    def across(self, positions: Any) -> Any:
        """The horizontal coordinates of positions."""
        return positions / self._unit + self._offset

    def grid(self, count: int) -> Floats:
        """Positions at which to draw a curve: even across the view, and more where x is dense."""
        even = (_evenly(self.ax.xaxis, *self._view, count) - self._offset) * self._unit
        dense = np.sort(_glimpse(self._x))
        dense = dense[(even[0] < dense) & (dense < even[-1])]
        return np.union1d(even, dense[:: 1 + 4 * dense.size // count])

    def peaks(self, curves: Floats) -> Floats:
        """The x at which each curve is highest and lowest in each narrow strip of the view."""
        edges = _edges(self.ax.xaxis, *self._view, _STRIPS)

        def of_block(start: int, stop: int) -> Floats:
            x, found = self._x[start:stop], np.empty((2, curves.shape[1], edges.size + 1, 2))
            found[..., 0], found[..., 1] = -np.inf, np.nan
            _keep_peaks(x, curves[start:stop], _cells(self.ax.xaxis, edges, self.across(x)), *found)
            return found[:, :, 1:-1]

        blocks = np.array(run_ranges(of_block, len(curves), _BLOCK_VALUES))
        x = np.take_along_axis(blocks[..., 1], blocks[..., 0].argmax(axis=0)[None], axis=0)
        return x[~np.isnan(x)]

    def points(self, y: Floats, colors: list[Any], curves: Floats) -> None:
        """Draw the columns of y as dots, or as their density if dots would merge.

        A column has one colour, or an array with one for each row.
        The view leaves out far outliers, and says how many, but never any part of `curves`.
        """
        ax, x = self.ax, self._x
        if not ax.get_autoscalex_on():
            across = self.across(x)
            seen = (self._view[0] <= across) & (across <= self._view[1])
            if not np.isnan(y[seen]).all():
                x, y = x[seen], y[seen]
                colors = [color[seen] if np.ndim(color) == 2 else color for color in colors]
        low, high = float(np.fmin.reduce(y, axis=None)), float(np.fmax.reduce(y, axis=None))
        view = low, high
        if not ax.get_autoscaley_on():
            view = _overlap(view, ax.get_ylim())
        elif ax.get_yscale() == "linear" and (bulk := _bulk(y, low, high)) != view:
            view = min(bulk[0], np.nanmin(curves)), max(bulk[1], np.nanmax(curves))
            far = (y < view[0]) | (y > view[1])
            if hidden := int(np.count_nonzero(far)):
                margin = 0.05 * (view[1] - view[0])
                ax.set_ylim(view[0] - margin, view[1] + margin)
                note_far_points(ax, hidden)
                y = np.where(far, np.nan, y)
        if ax.get_yscale() == "log":
            view = _above_zero(view, y)
        if y.size > _MOST_DOTS:
            self._density(x, y, view)
            return
        size, alpha = dot_size(y.size), np.clip(20 / y.size**0.5, 0.35, 0.8)
        for column, color in zip(y.T, colors, strict=True):
            ax.scatter(self.across(x), column, size, color=color, alpha=alpha, linewidths=0)

    def _density(self, x: Floats, y: Floats, view: tuple[float, float]) -> None:
        from matplotlib.colors import LinearSegmentedColormap, PowerNorm

        ax, m = self.ax, y.shape[1]
        across = _edges(ax.xaxis, *self._view, _cell_count(x, _CELLS_ACROSS))
        up = _edges(ax.yaxis, *view, _cell_count(y, _CELLS_UP))
        shape = up.size + 1, across.size + 1

        def count(start: int, stop: int) -> Ints:
            cells = _cells(ax.yaxis, up, y[start:stop]).reshape(-1, m)
            cells *= shape[1]
            cells += _cells(ax.xaxis, across, self.across(x[start:stop]))[:, None]
            return np.bincount(cells.ravel(), minlength=shape[0] * shape[1])

        blocks = run_ranges(count, len(y), max(1, _BLOCK_VALUES // m))
        counts = np.sum(blocks, axis=0).reshape(shape)[1:-1, 1:-1]
        # Grey leaves colour to the curves; its palest shade still shows a lone point.
        greys = LinearSegmentedColormap.from_list("density", ["0.87", "0.52"])
        darkest = np.quantile(counts[counts > 0], 0.99) if counts.any() else 0
        norm = PowerNorm(0.5, 1, max(darkest, 3), clip=True)
        mesh = ax.pcolormesh(
            across, up, np.ma.masked_equal(counts, 0), cmap=greys, norm=norm, rasterized=True
        )
        mesh.set_zorder(0.9)
        mesh.sticky_edges.x.clear()
        mesh.sticky_edges.y.clear()


def _overlap(view: tuple[float, float], limits: tuple[float, float]) -> tuple[float, float]:
    """The part of a range within the limits; all of it if they miss it."""
    low, high = max(view[0], min(limits)), min(view[1], max(limits))
    return (low, high) if low < high else view


def _above_zero(view: tuple[float, float], values: Floats) -> tuple[float, float]:
    """The part of a range that a logarithmic axis can show."""
    if not view[1] > 0:
        raise ValueError("ax has a logarithmic scale but no value is positive; use a linear one")
    return view if view[0] > 0 else (values.min(where=values > 0, initial=view[1]), view[1])


@loop
def _keep_peaks(x: In, curves: In2, strips: IntsIn, highest: Out3, lowest: Out3) -> None:
    """Keep each curve's largest value in each strip, with its x; and so for the negated curve."""
    for i in range(x.size):
        for j in range(curves.shape[1]):
            strip, value = strips[i], curves[i, j]
            if value > highest[j, strip, 0]:
                highest[j, strip, 0], highest[j, strip, 1] = value, x[i]
            if -value > lowest[j, strip, 0]:
                lowest[j, strip, 0], lowest[j, strip, 1] = -value, x[i]
