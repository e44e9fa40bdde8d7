"""A curve and its errors without the rows, in a size that follows its degrees of freedom."""

from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NoReturn, cast

import numpy as np

from fastsmooth._losses.links import through_link
from fastsmooth._pickle import State
from fastsmooth._results.bands import Bands
from fastsmooth._results.covariance import Correlations
from fastsmooth._results.curve import Curve, CurveOfRows
from fastsmooth._results.extent import Extent, subdivided
from fastsmooth._results.model import Linearised, SourceModel
from fastsmooth._results.nonlinear import NonlinearBands
from fastsmooth._results.quartics import OfX, Quartics
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property

NO_ROWS = "this fit is compact, and has no rows; use the full fit, or call this one on the data"

_NOISES = "varying", "constant"
_TOLERANCE = 0.001
"""In standard errors. A band adds up the misses of three tables."""

_TOLERANCE_WITHOUT_BANDS = 1e-6
"""As a share of the range of the values."""

_LEAST_SE = 1e-6
"""As a share of the range of the values. Data without noise would have their rounding followed."""

_PIECES_PER_DF = (18, 9, 3)
"""The most that a curve may take, for each derivative that is kept."""

_PIECES_OF_SE_PER_DF = {"varying": (4, 5, 2), "constant": (4, 2, 1)}
_MOST_BREAKS_PER_DF = 6
_FEWEST_DF = 30
"""A smoother curve may take as many pieces as one of these degrees of freedom."""

_SPARE_PIECES = 24
_BEYOND = 8.0 ** np.arange(-2, 3)
"""Where pieces end beyond the data, in widths of the data."""

_PRIORITY_BEYOND = 0.01


def record(curve: CurveOfRows) -> State:
    """What a `RecordedCurve` needs, as plain values. Tables are on the scale of any link."""
    extent, grid = curve.extent, curve.grid
    edges, breaks = np.union1d(grid[::2], grid[-1]), extent.fold(curve.breaks())
    if 0 < breaks.size <= _MOST_BREAKS_PER_DF * grid.size:  # the pieces then match a spline's own
        edges = np.union1d(breaks, grid[[0, -1]])
    edges = extent.widened(edges, _BEYOND * extent.width)
    is_inside = (extent.low <= edges[:-1]) & (edges[1:] <= extent.high)
    priority = np.where(is_inside, 1, _PRIORITY_BEYOND)
    tables: dict[tuple[Any, ...], Quartics] = {}
    state: State = {"extent": tuple(extent), "grid": grid, "why_no_bands": curve.why_no_bands}

    state["observed"], how = curve.observed, curve.linearised
    state["nonlinear"] = how and {"ranges": how.ranges, "link": how.link, "predicts": how.predicts}

    def table(function: OfX, tolerance: Any, per_df: int) -> Quartics:
        most = per_df * max(grid.size, _FEWEST_DF) + _SPARE_PIECES
        return Quartics.through(function, edges, tolerance, most, priority)

    def se(deriv: int, noise: str, rougher: bool, x: Floats) -> Floats:
        return np.sqrt(curve.bands.linear.variance(x, deriv, noise, rougher))

    def excess(deriv: int, rougher: bool, x: Floats) -> Floats:
        return curve.predictor(x, deriv) - curve.bands.linear.curve(x, deriv, rougher)[:, 0]

    for deriv in _derivatives(curve):
        values, pieces = partial(curve.predictor, deriv=deriv), _PIECES_PER_DF[deriv]
        if curve.why_no_bands:
            allowed = _TOLERANCE_WITHOUT_BANDS * np.ptp(values(subdivided(grid, 4)))
            tables["curve", deriv] = table(values, lambda *_, allowed=allowed: allowed, 2 * pieces)
            continue
        usual = np.median(se(deriv, "varying", False, grid))
        least = max(0.01 * usual, _LEAST_SE * np.ptp(values(grid)))
        relative = partial(_share_of_se, least, None)
        for noise, rougher in product(_NOISES, (False, True)):
            key, per_df = (deriv, noise, rougher), _PIECES_OF_SE_PER_DF[noise][deriv]
            tables[key] = table(partial(se, *key), relative, per_df)
        of_se = [partial(_share_of_se, least, tables[deriv, "varying", k]) for k in (False, True)]
        tables["curve", deriv] = table(values, of_se[False], pieces)
        # Only a link makes use of the twin's own curve.
        for rougher in (False, True) if how and how.link else (True,):
            function = partial(excess, deriv, rougher)
            tables["excess", deriv, rougher] = table(function, of_se[rougher], pieces)
    state["tables"] = {key: pieces.state() for key, pieces in tables.items()}
    return state if curve.why_no_bands else state | _record_of_noise(curve)


def shifted(state: State, step: float) -> State:
    """A record whose positions are all larger by `step`."""
    low, high, period = state["extent"]
    moved = {name: state[name] + step for name in ("grid", "observed")}
    moved["extent"] = low + step, high + step, period
    edges = state["tables"]["curve", 0][0] + step  # all tables share them
    moved["tables"] = {key: (edges, *rest) for key, (_, *rest) in state["tables"].items()}
    if "correlations" in state:
        moved["correlations"] = [(grid + step, *rest) for grid, *rest in state["correlations"]]
    return state | moved


def _derivatives(curve: Curve) -> list[int]:
    """Those that are kept, of the ones that the fit has."""
    found = []
    with suppress(ValueError):
        for deriv in range(len(_PIECES_PER_DF)):
            curve.evaluate(curve.grid[:1], deriv)
            found.append(deriv)
    return found


def _share_of_se(least: float, se: Quartics | None, x: Floats, values: Floats) -> Floats:
    return _TOLERANCE * np.maximum(values if se is None else se(x), least)


def _record_of_noise(curve: Curve) -> State:
    bands, x = curve.bands.linear, _noise_grid(curve.grid)
    at_weight_1 = {noise: bands.new_row_variance(x, noise, np.ones(1)) for noise in _NOISES}
    usual = np.max(bands.new_row_variance(x, "constant", None))
    return {
        "freedom": {noise: float(bands.freedom(noise)) for noise in _NOISES},
        "row_variance": {noise: np.atleast_1d(v) for noise, v in at_weight_1.items()},
        "usual_weight": float(np.max(at_weight_1["constant"]) / usual) if usual else 1.0,
        "width_per_df": float(bands.width_per_df),
        "tube_lengths": [bands.tube_length(deriv) for deriv in _derivatives(curve)],
        "correlations": [tuple(curve.correlations(rougher)) for rougher in (False, True)],
    }


def _noise_grid(grid: Floats) -> Floats:
    return subdivided(grid, 8)


class RecordedCurve(Curve):
    """A curve that is read from a `record`."""

    def __init__(self, state: State) -> None:
        self.state, self.extent = state, Extent(*state["extent"])
        self._tables = {key: Quartics(*pieces) for key, pieces in state["tables"].items()}

    def look_up(self, key: tuple[Any, ...], x: Floats, deriv: int) -> Floats:
        """One of the tables, which concerns that derivative."""
        if ("curve", deriv) not in self._tables:
            highest = max(key[1] for key in self._tables if key[0] == "curve")
            raise ValueError(f"deriv must be at most {highest} for this compact fit; got {deriv}")
        table, x = self._tables[key], self.extent.fold(x)
        if (
            not self.extent.period
            and x.size
            and not table.edges[0] <= x.min() <= x.max() <= table.edges[-1]
        ):
            raise ValueError(
                f"a compact fit reaches {_BEYOND[-1]:g} times the data's width beyond them; "
                "evaluate nearer to the data, or use the full fit"
            )
        return table(x)

    def evaluate(self, x: Floats, deriv: int = 0) -> Floats:
        link = self.state["nonlinear"] and self.state["nonlinear"]["link"]
        return through_link(link, self.predictor, deriv, x.ravel()).reshape(x.shape)

    def predictor(self, x: Floats, deriv: int = 0) -> Floats:
        return self.look_up(("curve", deriv), x, deriv)

    @property
    def grid(self) -> Floats:
        return self.state["grid"]

    @property
    def observed(self) -> Floats:
        return self.state["observed"]

    @cached_property
    def bands(self) -> Bands:
        if self.state["why_no_bands"]:
            raise ValueError(self.state["why_no_bands"])
        linear, how = _RecordedBands(self), self.state["nonlinear"]
        model = cast(SourceModel, RecordedModel(self))
        return NonlinearBands(model, Linearised(model, **how), linear) if how else linear

    def correlations(self, rougher: bool) -> Correlations:
        return Correlations(*self.state["correlations"][rougher])


class RecordedModel:
    """A recorded curve where a model is expected, of which it offers only the values."""

    def __init__(self, curve: RecordedCurve) -> None:
        self._curve = curve

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        """As a column."""
        return self._curve.evaluate(x, deriv)[:, None]

    def __getattr__(self, name: str) -> NoReturn:
        raise ValueError(NO_ROWS)


class _RecordedBands(Bands):
    def __init__(self, curve: RecordedCurve) -> None:
        self._curve, self._state = curve, curve.state

    def curve(self, x: Floats, deriv: int, rougher: bool) -> Floats:
        values = self._curve.predictor(x, deriv)
        if (key := ("excess", deriv, rougher)) in self._state["tables"]:
            values = values - self._curve.look_up(key, x, deriv)
        return values[:, None]

    def variance(self, x: Floats, deriv: int, noise: str, rougher: bool) -> Floats:
        return self._curve.look_up((deriv, noise, rougher), x, deriv) ** 2

    def freedom(self, noise: str) -> float:
        return self._state["freedom"][noise]

    def new_row_variance(self, x: Floats, noise: str, w: Floats | None) -> Floats | float:
        variance = self._state["row_variance"][noise]
        if variance.size > 1:
            variance = np.interp(
                self._curve.extent.fold(x), _noise_grid(self._curve.grid), variance
            )
        return variance / (self._state["usual_weight"] if w is None else w)

    @property
    def width_per_df(self) -> float:
        return self._state["width_per_df"]

    def tube_length(self, deriv: int) -> float:
        return self._state["tube_lengths"][deriv]
