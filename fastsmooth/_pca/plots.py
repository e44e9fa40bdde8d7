"""The scree plot and the biplot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastsmooth._data.axis import Axis
from fastsmooth._data.categories import factorize
from fastsmooth._data.checks import check_lengths
from fastsmooth._data.frames import label
from fastsmooth._results.canvas import Canvas, dot_size, given_or_new, note, note_far_points
from fastsmooth._runtime.compile import Floats, Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 50
_MOST_ARROWS = 15
_SHORTEST_ARROW = 0.05
_WIDEST_VIEW = 6
_MOST_GROUPS = 20
_MOST_DOTS = 20_000
_MOST_LABELS = 300

# The width of a name's letter and the height of its line, as shares of half the axes.
_LETTER = 0.035
_LINE = 0.065


Box = tuple[float, float, float]
"""Where a line of text is: its left end, its right end and its height."""


class BiplotRows(NamedTuple):
    """The rows of a biplot: their scores, and perhaps their labels and their groups' codes."""

    scores: Floats
    labels: NDArray[Any] | None
    codes: Ints | None
    groups: tuple[Any, ...]
    title: str

    @classmethod
    def read(cls, scores: Floats, labels: Any, by: Any) -> "BiplotRows":
        """Check the options of `biplot`."""
        for name, values in ("labels", labels), ("by", by):
            if values is not None:
                if isinstance(values, str) or np.ndim(values) != 1:
                    raise TypeError(f"{name} must hold a value for each row of X, such as a column")
                check_lengths("X", len(scores), name, len(values))
        codes, groups = (None, ()) if by is None else factorize(by)
        if len(groups) > _MOST_GROUPS:
            raise ValueError(f"by has {len(groups)} groups; colours tell {_MOST_GROUPS} apart")
        labels = None if labels is None else np.asarray(labels, object)
        return cls(scores, labels, codes, groups, label(by, ""))

    def take(self, rows: Any) -> "BiplotRows":
        """Some of the rows."""
        scores, labels, codes = (None if values is None else values[rows] for values in self[:3])
        return self._replace(scores=scores, labels=labels, codes=codes)  # type: ignore[arg-type]


def scree(shares: Floats, ax: "Axes | None") -> "Axes":
    """Each component's share of the variance, and their running total."""
    ax = given_or_new(ax)
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    numbers, few = np.arange(1, shares.size + 1), shares.size <= _MOST_BARS
    if few:
        ax.bar(numbers, shares, color="C0", label="each component")
    else:
        ax.stairs(shares, np.r_[0, numbers] + 0.5, fill=True, color="C0", label="each component")
    ax.plot(numbers, shares.cumsum(), "o-" if few else "-", color="C1", ms=4, label="running total")
    ax.set(xlabel="principal component", ylabel="share of the variance")
    ax.set(xlim=(0.4, shares.size + 0.6), ylim=(0, 1.05 * shares.sum() or 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center right", frameon=False)
    return ax


def biplot(
    rows: BiplotRows, loadings: Floats, names: Sequence[str], titles: list[str], ax: "Axes | None"
) -> "Axes":
    """Standardised scores, and an arrow for each column, whose scale is on the top and right."""
    ax = given_or_new(ax)
    rows = rows.take(~np.isnan(rows.scores[:, 0]))
    distances = np.abs(rows.scores).max(axis=1)
    reach = 1.08 * float(np.clip(distances.max(initial=0), 2, _WIDEST_VIEW))
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    if hidden := int(np.count_nonzero(distances > reach)):
        note_far_points(ax, hidden)
        rows = rows.take(distances <= reach)
    if rows.codes is not None:
        _dots_by_group(ax, rows)
    elif len(rows.scores):
        canvas = Canvas(ax, Axis(), rows.scores[:, 0], titles[0])
        canvas.points(rows.scores[:, 1:], ["0.35"], np.zeros(1))
    ax.set(xlabel=f"{titles[0]}, standardised", ylabel=f"{titles[1]}, standardised")
    for line in ax.axhline, ax.axvline:
        line(0, color="0.85", linewidth=0.8, zorder=0.5)
    taken = _arrows(ax, loadings, names, reach, "C3" if rows.codes is None else "0.1")
    if rows.labels is not None:
        _label_rows(ax, rows.scores, rows.labels, taken, reach)
    return ax


def _dots_by_group(ax: "Axes", rows: BiplotRows) -> None:
    """Dots in a random order, so that no group hides the others. A row with no group is grey."""
    from matplotlib import colormaps

    n = len(rows.scores)
    if n > _MOST_DOTS:
        note(ax, f"{_MOST_DOTS:,} of {n:,} rows")
    rows = rows.take(np.random.default_rng(0).permutation(n)[:_MOST_DOTS])
    shades = colormaps["tab20"](np.r_[0:20:2, 1:20:2])  # the strong colours first
    colors = np.vstack([shades[: len(rows.groups)], (0.7, 0.7, 0.7, 1)])
    x, y = rows.scores.T
    ax.scatter(x, y, dot_size(x.size), colors[rows.codes], alpha=0.7, linewidths=0)
    for group, color in zip(rows.groups, colors, strict=False):
        ax.plot([], [], "o", color=color, label=str(group))
    if rows.groups:
        columns = 1 + len(rows.groups) // 8
        ax.legend(title=rows.title, fontsize="small", ncols=columns, handletextpad=0.1)


def _label_rows(
    ax: "Axes", scores: Floats, labels: NDArray[Any], taken: list[Box], reach: float
) -> None:
    """Name the rows from the outermost inwards, wherever there is room."""
    shown = 0
    for i in np.argsort(-np.hypot(*scores.T))[:_MOST_LABELS]:
        (x, y), text = scores[i], str(labels[i])
        half = 0.45 * _LETTER * len(text) * reach
        x = np.clip(x, half - reach, reach - half)
        y += 0.01 * reach
        if not _covers((x - half, x + half, y), taken, reach):
            taken.append((x - half, x + half, y))
            ax.text(
                x,
                y,
                text,
                fontsize="x-small",
                color="0.3",
                ha="center",
                va="bottom",
                parse_math=False,
            )
            shown += 1
    if shown < len(scores):
        note(ax, f"{shown} of {len(scores):,} rows named")


def _covers(box: Box, taken: list[Box], reach: float) -> bool:
    left, right, y = box
    return any(left < b and a < right and abs(y - v) < _LINE * reach for a, b, v in taken)


def _arrows(
    ax: "Axes", loadings: Floats, names: Sequence[str], reach: float, color: str
) -> list[Box]:
    """Draw the longest arrows and their scales; return where their names are."""
    lengths = np.hypot(*loadings.T)
    longest = lengths.max() or 1
    shown = np.argsort(-lengths)[:_MOST_ARROWS]
    shown = shown[lengths[shown] >= _SHORTEST_ARROW * longest]
    if shown.size < len(names):
        note(ax, f"the {shown.size} longest of {len(names):,} arrows")
    widths = _LETTER * np.array([len(name) for name in names])
    room = np.clip(1 - widths[shown].max(initial=0), 0.35, 0.65)  # names must fit beside the tips
    stretch = room * reach / longest
    arrow = {"arrowstyle": "->", "color": color, "shrinkA": 0, "shrinkB": 0}
    taken: list[Box] = []
    for j in shown:
        x, tip = stretch * loadings[j]
        ax.annotate("", (x, tip), (0, 0), arrowprops=arrow)
        # Correlated columns point the same way, so a name moves outward until it is clear.
        y, (left, right) = tip, sorted((x, x + np.copysign(widths[j] * reach, x)))
        while _covers((left, right, y), taken, reach):
            y += np.copysign(_LINE * reach / 3, y)
        taken.append((left, right, y))
        if y != tip:
            ax.plot([x, x], [tip, y], ":", color=color, linewidth=0.6)
        ha, va = "left" if x >= 0 else "right", "bottom" if y >= 0 else "top"
        ax.text(x, y, names[j], color=color, fontsize="small", ha=ha, va=va, parse_math=False)
    convert = (lambda value: value / stretch, lambda value: value * stretch)
    ax.secondary_xaxis("top", functions=convert).set_color(color)
    side = ax.secondary_yaxis("right", functions=convert)
    side.set_ylabel("loading")
    side.set_color(color)
    # From here on a box's height is that of its bottom.
    return [(left, right, y if y >= 0 else y - _LINE * reach) for left, right, y in taken]
