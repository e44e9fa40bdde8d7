"""The cubic regression or penalized splines of short curves, each on its own rows and knots."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from fastsmooth._data.ragged import Ragged, Runs
from fastsmooth._pickle import State
from fastsmooth._results.model import Model
from fastsmooth._results.ragged import RaggedModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lanes import WIDTH, whole_vectors
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._splines.basis.space import Space
from fastsmooth._splines.solve.model import KnotModel
from fastsmooth._splines.solve.short import evaluate_each, fit_each, survey

_NOTHING = np.empty((0, 0))
_SOUND_LEVERAGES = 1e5
"""A coefficient's variance, over one row's. Up to here the band's leverages keep ten digits."""
_SOUND_VALUES = 1e10
"""Likewise for its curves, whose errors grow only as the square root."""


class ShortFits(NamedTuple):
    """What `fit_each` finds, by λ or set of knots, and by curve.

    The `variance` is the largest of a coefficient, over that of one row.
    """

    df: Floats
    rss: Floats
    variance: Floats
    looseness: Floats


class ShortCells(NamedTuple):
    """By curve, as in `Summary` and `System`. The `onset` is over the total weight."""

    rank: Floats
    scatter: Floats
    onset: Floats


class ShortCurves:
    """Rows as the loops take them, with y less a `centre`. Knots are a row a curve, NaN last."""

    def __init__(self, rows: Ragged) -> None:
        self.rows, self.centre = rows, rows.y[rows.starts[:-1] + rows.n_rows // 2]
        y, w = rows.y - rows.spread(self.centre), rows.w if rows.w.size else np.ones(rows.x.size)
        self._rows = rows.x, y, w, rows.starts
        self.spread = rows.sums(w * y * y) / rows.total_weight

    def take(self, columns: Ints) -> "ShortCurves":
        """Some of the curves, given in increasing order."""
        return self if columns.size == self.centre.size else ShortCurves(self.rows.take(columns))

    @cached_property
    def unit(self) -> Floats:
        """The λ at which each curve's penalty weighs about as much as all its rows."""
        low, high = self.rows.bounds
        return self.rows.total_weight * (high - low) ** 3

    def survey(self, knots: Floats) -> ShortCells:
        """What a free cubic in each cell leaves, and where the penalty sets in."""
        found = np.empty((len(ShortCells._fields), len(knots)))
        survey(self._rows, knots, found)
        rank, scatter, onset = found
        return ShortCells(rank, scatter, onset / self.unit)

    def fit(
        self, knots: Floats, lams: Floats, at_rows: Floats = _NOTHING, coef: Floats = _NOTHING
    ) -> ShortFits:
        """The fits at a column of λ each. `at_rows` and `coef` are as in `fit_each`."""
        k = len(lams)
        lanes = np.empty((len(knots), whole_vectors(k)))
        lanes[:, :k], lanes[:, k:] = lams.T, np.nan
        return self._named(self._fit(knots, lanes, 0.0, at_rows, coef)[..., :k].mT)

    def fit_unpenalised(self, knots: Floats, wanted: Any, most_looseness: float) -> ShortFits:
        """The `wanted` fits on several sets of knots, with their looseness."""
        k, m, most = knots.shape
        lanes = np.zeros((k, m, WIDTH))
        lanes[..., 0] = np.where(wanted, 0, np.nan)
        each = knots.reshape(k * m, most), lanes.reshape(k * m, WIDTH)
        found = self._fit(*each, most_looseness, _NOTHING, _NOTHING)
        return self._named(found[..., 0].reshape(-1, k, m))

    def _fit(
        self, knots: Floats, lanes: Floats, most_looseness: float, at_rows: Floats, coef: Floats
    ) -> Floats:
        found = np.empty((len(ShortFits._fields), *lanes.shape))
        found.fill(np.nan)
        fit_each(self._rows, knots, lanes, most_looseness, found, at_rows, coef)
        return found

    def _named(self, found: Floats) -> ShortFits:
        df, rss, variance, looseness = found
        return ShortFits(df, rss, variance * (self.rows.total_weight / self.rows.n_rows), looseness)


class RaggedKnotModel(RaggedModel):
    """`order` is 2, or None for no penalty. A curve that is not sound gets its ordinary model.

    `straight` is as in `Space`, with a column for each curve; or None if no interval is.
    """

    def __init__(
        self,
        curves: ShortCurves,
        knots: Floats,
        lam: Floats,
        order: int | None,
        straight: Ints | None = None,
    ) -> None:
        self.sample, self._curves, self._knots = curves.rows, curves, knots
        self._lam, self._order, self._bounds = lam, order, np.array(curves.rows.bounds)
        self._straight = straight
        self._ordinary: dict[int, Model] = {}

    def settings(self) -> State:
        space = {"knots": self._knots, "bounds": self._bounds, "straight": self._straight}
        return {**space, "lam": self._lam, "order": self._order}

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        knots, order = settings["knots"][column], settings["order"]
        low, high = settings["bounds"][:, column].tolist()
        each, ends = settings.get("straight"), "linear" if order else "polynomial"
        straight = (0, 0) if each is None else tuple(each[:, column].tolist())
        space = Space(knots[~np.isnan(knots)], low, high, 3, ends, 0.0, straight)
        lam = float(settings["lam"][column])
        return {"space": space.state(), "order": order, "lam": lam, "shapes": ()}

    @classmethod
    def restore(cls, sample: Ragged, settings: State) -> Self:
        own = settings["knots"], settings["lam"], settings["order"], settings.get("straight")
        return cls(ShortCurves(sample), *own)

    @cached_property
    def _band(self) -> tuple[Floats, Floats, Floats]:
        """The fitted values and the leverages, the coefficients, and their largest variance."""
        curves, rows, knots = self._curves, self.sample, self._knots
        at_rows, coef = np.empty((2, rows.x.size)), np.zeros((len(knots), knots.shape[1] + 4))
        variance = curves.fit(knots, self._lam[None], at_rows, coef).variance[0]
        at_rows[0] += rows.spread(curves.centre)
        return at_rows, coef, variance

    def _unsound(self, variance: Floats, most: float) -> Iterator[tuple[int, Model]]:
        """The ordinary models of the curves whose variance is not below some limit."""
        for column in np.flatnonzero(~(variance < most)).tolist():
            if column not in self._ordinary:
                self._ordinary[column] = self.alone(KnotModel, column)
            yield column, self._ordinary[column]

    @cached_property
    def _at_rows(self) -> Floats:
        (at_rows, _, variance), starts = self._band, self.sample.starts
        for column, model in self._unsound(variance, _SOUND_LEVERAGES):
            own = slice(starts[column], starts[column + 1])
            at_rows[:, own] = model.fitted()[:, 0], model.leverage()[:, 0]
        return at_rows

    def fitted(self) -> Floats:
        return self._at_rows[0]

    def leverage(self) -> Floats:
        return np.minimum(self._at_rows[1], 1)

    @cached_property
    def df(self) -> Floats:
        df = self.sample.sums(self.leverage())
        return np.where((self._lam == 0) | (self._lam == np.inf), np.rint(df), df)

    def evaluate_runs(self, points: Runs, deriv: int) -> Floats:
        values, (_, coef, variance) = np.full(points.x.size, np.nan), self._band
        if not deriv:
            evaluate_each(self._bounds, self._knots, coef, bool(self._order), *points, values)
            values += self._curves.centre.repeat(np.diff(points.starts))
            for column, model in self._unsound(variance, _SOUND_VALUES):
                own = slice(points.starts[column], points.starts[column + 1])
                values[own] = model.evaluate(points.x[own], 0)[:, 0]
        return self.completed(KnotModel, values, points, deriv)
