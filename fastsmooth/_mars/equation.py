"""The terms of a fitted model as users read them: with names, categories and dates, and as text."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsmooth._data.axis import Axis
from fastsmooth._data.tables import Schema
from fastsmooth._mars.passes import LEFT, LEVEL, LINEAR, RIGHT
from fastsmooth._mars.terms import PlainTerm
from fastsmooth._runtime.compile import Floats

_KINDS = {LEFT: "left", LINEAR: "linear", RIGHT: "right", LEVEL: "level"}
_SECONDS = {"years": 365.25 * 86400, "days": 86400, "hours": 3600, "minutes": 60}


class Factor(NamedTuple):
    """One factor of a MARS term.

    Attributes
    ----------
    column : int
        The position of its column x in X.
    name : str
        The column's name.
    kind : str
        ``"right"`` for max(0, x − knot), ``"left"`` for max(0, knot − x), ``"linear"`` for
        x − knot, and ``"level"`` for 1 where x is the category `knot`, else 0.
    knot : object
        A value from the column.
    """

    column: int
    name: str
    kind: str
    knot: Any

    def __str__(self) -> str:
        return _write(self)


class MARSTerm(tuple[Factor, ...]):
    """A MARS term: a tuple of the factors that it multiplies. The intercept has none."""

    def __str__(self) -> str:
        return " * ".join(map(str, self)) or "1"


def equation(
    response: str, terms: list[PlainTerm], coef: Floats, quantiles: Floats, schema: Schema
) -> str:
    """One response's model, a term to a line. ``quantiles[j]`` are column j's."""
    lines = [f"{response} = {coef[0]:.6g}"]
    for k in _by_variable(terms):
        slope, factors = abs(coef[k]), []
        for factor in describe(terms[k], schema):
            spread = float(np.ptp(quantiles[factor.column] / 2))
            unit = _unit(spread, schema.axes.get(factor.column, Axis()))
            factors.append(_write(factor, spread, unit))
            slope *= _SECONDS.get(unit, 1)
        sign = "-" if coef[k] < 0 else "+"
        lines.append(f"{sign:>{len(response) + 2}} {slope:.6g} * {' * '.join(factors)}")
    return "\n".join(lines)


def _by_variable(terms: list[PlainTerm]) -> list[int]:
    """The terms but the intercept: main effects first, and by their columns, then their knots.

    Columns come in the order in which they entered the model.
    """
    entered = list(dict.fromkeys(column for term in terms for column, _, _ in term))

    def place(k: int) -> tuple[Any, ...]:
        factors = sorted((entered.index(column), knot, kind) for column, knot, kind in terms[k])
        return len(factors), [rank for rank, _, _ in factors], factors

    return sorted(range(1, len(terms)), key=place)


def _unit(half_range: float, axis: Axis) -> str:
    """For times, the longest unit of which the column spans a few; else nothing."""
    if axis.kind == "numbers":
        return ""
    return next((unit for unit, size in _SECONDS.items() if half_range >= 1.5 * size), "seconds")


def _write(factor: Factor, spread: float = math.inf, unit: str = "") -> str:
    # A name such as 0 or "a-b" would read as arithmetic.
    name = factor.name if factor.name.replace(".", "_").isidentifier() else f"`{factor.name}`"
    if factor.kind == "level":
        return f"[{name} = {factor.knot}]"
    knot = _text(factor.knot, spread)
    if factor.kind == "left":
        gap = f"{knot} - {name}"
    elif knot == "0":
        gap = name
    else:
        gap = f"{name} + {knot[1:]}" if knot[0] == "-" else f"{name} - {knot}"
    if factor.kind == "linear":
        return name if gap == name else f"{unit}({gap})"
    return f"max(0, {unit}({gap}))" if unit else f"max(0, {gap})"


def _text(knot: Any, spread: float) -> str:
    if isinstance(knot, np.datetime64):
        return str(np.datetime_as_string(knot, "auto"))
    if isinstance(knot, np.timedelta64):
        return f"{knot / np.timedelta64(1, 's'):.15g}s"
    if not isinstance(knot, float):
        return str(knot)
    # A value far from 0 for its column's spread needs more digits. A large one may be such a value.
    digits = 15 if abs(knot) >= 1e3 else 6 + int(math.log10(max(abs(knot) / spread, 1)))
    return f"{knot + 0.0:.{min(digits, 17)}g}"


def describe(term: PlainTerm, schema: Schema) -> MARSTerm:
    """A term with the names, categories and dates of the user's table."""

    def value(column: int, knot: float) -> Any:
        if column in schema.levels:
            return schema.levels[column][int(knot)]
        return schema.axes[column].restore(np.array([knot]))[0] if column in schema.axes else knot

    labels = schema.labels
    return MARSTerm(Factor(j, labels[j], _KINDS[kind], value(j, knot)) for j, knot, kind in term)
