"""The pictures of a fit of one variable, and of a basis. See docs/plots.md."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.axis import Axis
from fastsmooth._data.door import Data
from fastsmooth._data.groups import GroupedData
from fastsmooth._results.canvas import Canvas, given_or_new, note
from fastsmooth._runtime.compile import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OfPositions = Callable[[Floats], Floats]
"""From positions to values, with a column per curve."""

MOST_NAMED = 6
_MOST_NAMED_GROUPS = 10  # the colours in matplotlib's cycle
_MOST_LINES = 100
_GRID, _FINEST_GRID = 400, 4000
_DOT_COLOR = "0.45"


def draw_fit(
    ax: "Axes | None",
    data: Data,
    df: float,
    curves: OfPositions,
    margins: OfPositions | None,
    points: bool,
    style: dict[str, Any],
    fitted: Callable[[], Floats] | None = None,
    ends: tuple[float, float] | None = None,
) -> "Axes":
    """Draw the curves, the points if asked, and bands at `margins` (k, 2, m) from the curves.

    `fitted` gives the curves at the data's rows, to find any peak that falls between grid points.
    The curves run between `ends`, or else over the data.
    """
    x, y = _counted(data, data.y)
    canvas = Canvas(ax, data.axis, x, data.x_name, ends)
    canvas.ax.set_ylabel(data.y_name)
    m = y.shape[1]
    few = m <= MOST_NAMED
    grid = canvas.grid(int(np.clip(10 * df, _GRID, _FINEST_GRID if few else 2 * _GRID)))
    if fitted and few and 10 * df > _FINEST_GRID / 4:
        grid = np.union1d(grid, canvas.peaks(_counted(data, fitted())[1]))
    across, values = canvas.across(grid), curves(grid)
    lines = _draw_lines(canvas.ax, across[:, None], values, data, style)
    if not few:
        return canvas.ax
    colors = [line.get_color() for line in lines]
    if margins is not None:
        try:
            bands = (values[:, None] + margins(grid)).T
        except ValueError:  # the fit interpolates, so it has no band
            note(canvas.ax, "no band for this fit")
        else:
            for (lower, upper), color in zip(bands, colors, strict=True):
                _shade(canvas.ax, across, lower, upper, color)
    if points and all(np.array_equal(y[:, 0], other, equal_nan=True) for other in y.T[1:]):
        canvas.points(y[:, :1], [_DOT_COLOR], values)  # one curve, or several quantiles of one y
    elif points:
        canvas.points(y, colors, values)
    return canvas.ax


def draw_groups(
    ax: "Axes | None",
    data: GroupedData,
    curve_of: Callable[[int], tuple[OfPositions, OfPositions]],
    band: bool,
    points: bool,
    style: dict[str, Any],
) -> "Axes":
    """Draw each group over its own range of x. `curve_of` gives its curve and its band's margins.

    A few get a colour each, a legend and bands. Many are thin lines, without their points.
    """
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba

    columns = np.flatnonzero(data.rows_used())
    if not columns.size:
        raise ValueError("no group has a row to draw: each is missing or has a weight of 0")
    few = columns.size <= _MOST_NAMED_GROUPS
    samples = {j: data.sample(np.array([j])) for j in columns[_shown(columns.size)].tolist()}
    x, y = (
        np.concatenate(part) for part in zip(*((s.x, s.y) for s in samples.values()), strict=True)
    )
    canvas = Canvas(ax, data.axis, x, data.x_name)
    ax, grid = canvas.ax, canvas.grid(2 * _GRID)
    ax.set_ylabel(data.y_name)
    colors, drawn, without_band = [], [], 0
    for k, (column, sample) in enumerate(samples.items()):
        (low, high), (curve, margins) = sample.bounds, curve_of(column)
        at = np.r_[low, grid[(low < grid) & (grid < high)], high]
        across, values = canvas.across(at), curve(at)
        (line,) = ax.plot(across, values, label=str(data.labels[column]) if few else None)
        if not few:
            shade = colormaps["viridis"](0.9 * k / (len(samples) - 1))
            line.set(color=shade, linewidth=0.7, alpha=0.7)
        line.set(**style)
        colors += [to_rgba(line.get_color())] * sample.n_rows
        drawn.append(values)
        try:
            limits = [(values + margins(at)).T] if band and few else []
        except ValueError:  # as in `draw_fit`
            limits, without_band = [], without_band + 1
        for lower, upper in limits:
            _shade(ax, across, lower, upper, line.get_color())
    if points and few:
        canvas.points(y, [np.array(colors)], np.concatenate(drawn))
    if few:
        ax.legend(title=data.by_name)
    if without_band:
        note(ax, f"no band for {without_band} of {columns.size} groups")
    if columns.size > _MOST_LINES:
        note(ax, f"{_MOST_LINES} of {columns.size:,} groups")
    return ax


def _shade(ax: "Axes", across: Floats, lower: Floats, upper: Floats, color: Any) -> None:
    ax.fill_between(across, lower, upper, color=color, alpha=0.3, linewidth=0, zorder=1.5)


def draw_residuals(ax: "Axes | None", data: Data, residuals: Floats) -> "Axes":
    """Draw the residuals of every curve against x, scaled by their weights to one variance."""
    name = "residual"
    if data.w is not None:
        name, residuals = "residual × √weight", residuals * np.sqrt(data.w)
    x, residuals = _counted(data, residuals)
    canvas = Canvas(ax, data.axis, x, data.x_name)
    canvas.ax.set_ylabel(name)
    m = residuals.shape[1]
    colors = [f"C{j}" for j in range(m)] if 1 < m <= MOST_NAMED else [_DOT_COLOR] * m
    canvas.points(residuals, colors, np.zeros(1))
    canvas.ax.axhline(0, color="black", linewidth=1)
    return canvas.ax


def draw_path(ax: "Axes | None", paths: NDArray[Any], amount: str, data: Data) -> "Axes":
    """Draw each column of `paths` as score against df, and ring its lowest score."""
    if not np.isfinite(paths["score"]).any():
        raise ValueError(
            f"this fit has no path, since no {amount} was chosen by a score; "
            "let it be chosen from the data, or give several candidates"
        )
    ax = given_or_new(ax)
    paths = np.take_along_axis(paths, paths["value"].argsort(axis=0), axis=0)
    df, score = paths["df"], np.where(np.isfinite(paths["score"]), paths["score"], np.nan)
    m = score.shape[1]
    _draw_lines(ax, df, score, data, {"marker": "."} if m <= MOST_NAMED else {})
    shown = _shown(m)
    best = paths[np.lexsort((df, score), axis=0)[0], np.arange(m)][shown]
    label = f"{amount} = {best['value'][0]:.4g}, df = {best['df'][0]:.4g}" if m == 1 else None
    ax.plot(best["df"], best["score"], "o", color="black", fillstyle="none", label=label)
    ax.set(xlabel="degrees of freedom", ylabel="score")
    if np.nanmax(df) > 20 * np.nanmin(df) > 0:
        ax.set_xscale("log")
    # Scores soar as the fit nears interpolation, which would flatten the dip.
    low = np.nanmin(score[:, shown])
    smooth_side = score[:, shown][df[:, shown] <= best["df"]]
    reach = 3 * (np.nanmax(np.r_[smooth_side, np.nanmedian(score[:, shown])]) - low)
    if 0 < reach < np.nanmax(score[:, shown]) - low:
        ax.set_ylim(low - 0.05 * reach, low + reach)
    if m == 1:
        ax.legend(loc="upper center")
    return ax


def draw_lam(ax: "Axes | None", data: Data, turns: Floats, lam_at: OfPositions) -> "Axes":
    """Draw each curve's λ against x, on a grid that includes the x where it `turns`."""
    canvas = Canvas(ax, data.axis, _counted(data, data.y)[0], data.x_name)
    grid = np.union1d(canvas.grid(_GRID), turns)
    lam = lam_at(grid)
    _draw_lines(canvas.ax, canvas.across(grid)[:, None], lam, data, {})
    if ((lam > 0) & (lam < np.inf)).any():
        canvas.ax.set_yscale("log")
    else:
        note(canvas.ax, "λ is 0 or infinite throughout")
    canvas.ax.set_ylabel("λ")
    return canvas.ax


def draw_basis(
    ax: "Axes | None", axis: Axis, breaks: Floats, design: Callable[[Floats], Any]
) -> "Axes":
    """Draw the columns of a design, sparse or dense, over `breaks`: the bounds and the knots."""
    from scipy.sparse import csc_array

    canvas = Canvas(ax, axis, breaks, "x")
    # Each interval gets its own points, however narrow, and one just short of its end for jumps.
    steps = np.linspace(0, 1 - 1e-9, max(3, 2 * _GRID // breaks.size))
    grid = np.union1d(canvas.grid(_GRID), breaks[:-1, None] + np.diff(breaks)[:, None] * steps)
    functions = csc_array(design(grid))
    count = functions.shape[1]
    canvas.ax.plot(canvas.across(grid), functions[:, _shown(count)].toarray())
    if count > _MOST_LINES:
        note(canvas.ax, f"{_MOST_LINES} of {count:,} functions")
    knots = canvas.across(breaks[1:-1])
    full_height = canvas.ax.get_xaxis_transform()
    canvas.ax.vlines(knots, 0, 1, color="0.85", linewidth=0.8, transform=full_height, zorder=0)
    canvas.ax.set_ylabel("basis functions")
    return canvas.ax


def _counted(data: Data, values: Floats) -> tuple[Floats, Floats]:
    """The x and values of the rows that count for some curve, with NaN where one does not."""
    if data.complete:
        return data.x, values
    if data.w is not None:
        values = np.where(data.w > 0, values, np.nan)
    rows = ~(np.isnan(data.x) | np.isnan(values).all(axis=1))
    return data.x[rows], values[rows]


def _shown(m: int) -> NDArray[np.int64]:
    """Which of m curves are drawn: all, or an even share."""
    return np.linspace(0, m - 1, min(m, _MOST_LINES)).round().astype(np.int64)


def _curve_name(data: Data, column: int) -> str:
    if isinstance(data, GroupedData):
        return str(data.labels[column])
    return data.curve_names[column] if data.curve_names else f"{data.y_name}[:, {column}]"


def _draw_lines(ax: "Axes", x: Floats, y: Floats, data: Data, style: dict[str, Any]) -> list[Any]:
    """Draw the columns of y: a few with a legend, or many thin ones shaded by column."""
    from matplotlib import colormaps

    m = y.shape[1]
    shown = _shown(m)
    lines = ax.plot(np.broadcast_to(x, y.shape)[:, shown], y[:, shown])
    for j, line in zip(shown, lines, strict=True):
        if m > MOST_NAMED:
            line.set(color=colormaps["viridis"](0.9 * j / (m - 1)), linewidth=0.7, alpha=0.7)
        elif m > 1:
            line.set_label(_curve_name(data, j))
        line.set(**style)
    if m > _MOST_LINES:
        note(ax, f"{_MOST_LINES} of {m:,} curves")
    elif 1 < m <= MOST_NAMED:
        ax.legend(loc="best")
    return lines
