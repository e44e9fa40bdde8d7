"""The scree plot and the biplot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._results.canvas import Canvas, given_or_new, note
from fastsmooth._runtime.compile import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 50
_MOST_ARROWS = 15
_SHORTEST_ARROW = 0.05
_WIDEST_VIEW = 6

# The width of a name's letter and the height of its line, as shares of half the axes.
_LETTER = 0.035
_LINE = 0.065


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
    scores: Floats, loadings: Floats, names: Sequence[str], titles: list[str], ax: "Axes | None"
) -> "Axes":
    """Standardised scores, and an arrow for each column, whose scale is on the top and right."""
    ax = given_or_new(ax)
    scores = scores[~np.isnan(scores[:, 0])]
    distances = np.abs(scores).max(axis=1)
    reach = 1.08 * float(np.clip(distances.max(initial=0), 2, _WIDEST_VIEW))
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    if hidden := int(np.count_nonzero(distances > reach)):
        note(ax, f"{hidden:,} far point{'s' * (hidden > 1)} not shown")
        scores = scores[distances <= reach]
    if len(scores):
        canvas = Canvas(ax, Axis(), scores[:, 0], titles[0])
        canvas.points(scores[:, 1:], ["0.35"], np.zeros(1))
    ax.set(xlabel=f"{titles[0]}, standardised", ylabel=f"{titles[1]}, standardised")
    for line in ax.axhline, ax.axvline:
        line(0, color="0.85", linewidth=0.8, zorder=0.5)
    _arrows(ax, loadings, names, reach)
    return ax


def _arrows(ax: "Axes", loadings: Floats, names: Sequence[str], reach: float) -> None:
    lengths = np.hypot(*loadings.T)
    longest = lengths.max() or 1
    shown = np.argsort(-lengths)[:_MOST_ARROWS]
    shown = shown[lengths[shown] >= _SHORTEST_ARROW * longest]
    if shown.size < len(names):
        note(ax, f"the {shown.size} longest of {len(names):,} arrows")
    widths = _LETTER * np.array([len(name) for name in names])
    room = np.clip(1 - widths[shown].max(initial=0), 0.35, 0.65)  # names must fit beside the tips
    stretch = room * reach / longest
    arrow = {"arrowstyle": "->", "color": "C3", "shrinkA": 0, "shrinkB": 0}
    taken: list[tuple[float, float, float]] = []
    for j in shown:
        x, tip = stretch * loadings[j]
        ax.annotate("", (x, tip), (0, 0), arrowprops=arrow)
        # Correlated columns point the same way, so a name moves outward until it is clear.
        y, (left, right) = tip, sorted((x, x + np.copysign(widths[j] * reach, x)))
        while any(left < b and a < right and abs(y - v) < _LINE * reach for a, b, v in taken):
            y += np.copysign(_LINE * reach / 3, y)
        taken.append((left, right, y))
        if y != tip:
            ax.plot([x, x], [tip, y], ":", color="C3", linewidth=0.6)
        ha, va = "left" if x >= 0 else "right", "bottom" if y >= 0 else "top"
        ax.text(x, y, names[j], color="C3", fontsize="small", ha=ha, va=va, parse_math=False)
    convert = (lambda value: value / stretch, lambda value: value * stretch)
    ax.secondary_xaxis("top", functions=convert).set_color("C3")
    side = ax.secondary_yaxis("right", functions=convert)
    side.set_ylabel("loading")
    side.set_color("C3")
