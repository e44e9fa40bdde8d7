"""Smoothing splines at a settled λ: picks the solver, and solves for what is asked."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._pickle import State
from fastsmooth._results.model import Model, SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.threads import run
from fastsmooth._select.criteria import gcv, loocv
from fastsmooth._smoothing.reduce.knots import FIRST_CURVE, Knots, Panel, Units
from fastsmooth._smoothing.solve import reinsch, two_filter
from fastsmooth._smoothing.solve.cubic import Cubic
from fastsmooth._smoothing.solve.solution import SMALLEST_LAM, Totals
from fastsmooth._smoothing.solve.variance import Checkpoints, variance

SOLVERS = ("auto", "reinsch", "two-filter")

# Beyond this many values the two filters are several times faster, even where Reinsch is accurate.
_LARGEST_FOR_REINSCH = 10_000

_LESS_BIASED = 20
"""Dividing λ by this about halves the width of the equivalent kernel."""


class ModelFromTotals(SourceModel):
    """Splines whose statistics come from a solver's `Totals`, wherever the rows are."""

    lam: Floats
    units: Units

    @property
    @abstractmethod
    def sums(self) -> Totals:
        """The sums of each curve."""

    @abstractmethod
    def has_lone_row(self) -> bool:
        """Whether some row is tied with no other, so that λ = 0 gives it a leverage of 1."""

    @cached_property
    def df(self) -> Floats:
        return self.sums.df

    def residual_df(self) -> Floats:
        return self.sums.residual_df

    def rss(self) -> Floats:
        return self.sums.rss * self.units.weight

    def loocv(self) -> Floats:
        scores = loocv(self.sums.means(self.sample.n_rows))
        return np.where((self.lam == 0) & self.has_lone_row(), np.inf, scores)

    def gcv(self) -> Floats:
        return gcv(self.sums.means(self.sample.n_rows))


class SmoothingModel(ModelFromTotals, Model):
    """The splines of a sample in memory. `lam` has one entry for all curves or one for each."""

    def __init__(self, knots: Knots, lam: Floats, solver: str) -> None:
        self.sample, self.units, self.knots, self.lam = knots.sample, knots.units, knots, lam
        self._lam = solver_lam(knots, lam)
        self.solver = _pick_solver(knots, self._lam, solver)
        self._sums: Totals | None = None

    def settings(self) -> State:
        return {"lam": self.lam, "solver": self.solver}

    @classmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        return cls(Knots(sample), settings["lam"], settings["solver"])

    @classmethod
    def settings_of_curve(cls, settings: State, column: int) -> State:
        lam = settings["lam"]
        return {**settings, "lam": lam[[column]] if lam.size > 1 else lam}

    def _solve(
        self, wanted: tuple[str, ...], to_rows: Callable[[Floats], Floats] | None = None
    ) -> list[Floats]:
        """The wanted fields of all curves: at the knots, or at the rows by way of `to_rows`.

        Every solve finds the same sums on the way, so they are kept.
        """
        knots, m = self.knots, self.sample.y.shape[1]
        solve = reinsch.solve if self.solver == "reinsch" else two_filter.solve
        place = to_rows or np.ascontiguousarray
        if m == 1:
            panel = knots.panel(FIRST_CURVE)
            sums, found = solve(knots, panel, self._lam[None], wanted)
            self._sums = Totals(*[field[0] for field in sums])
            return [place(in_user_units(name, found.pop(name), knots, panel)) for name in wanted]
        blocks = knots.blocks(np.arange(m))
        rows = knots.x.size if to_rows is None else self.sample.n_rows
        joined = [np.empty((rows, m)) for _ in wanted] if len(blocks) > 1 else []

        def task(columns: Ints) -> Totals:
            panel = knots.panel(columns)
            lam = self._lam[None, columns] if self._lam.size > 1 else self._lam[None]
            sums, found = solve(knots, panel, lam, wanted)
            for k, name in enumerate(wanted):
                values = place(in_user_units(name, found.pop(name), knots, panel))
                if len(blocks) > 1:
                    joined[k][:, columns[0] : columns[-1] + 1] = values
                else:
                    joined.append(values)
            return sums

        each = run(task, blocks, parallel=self.sample.y.size > 1 << 15)
        self._sums = Totals(*np.concatenate(each, axis=2)[:, 0])
        return joined

    @property
    def sums(self) -> Totals:
        if self._sums is None:
            self._solve(())
        assert self._sums is not None
        return self._sums

    @cached_property
    def cubic(self) -> Cubic:
        """The curves themselves."""
        value, slope, curvature = self._solve(("value", "slope", "curvature"))
        return Cubic(self.knots.x, value, slope, curvature, self.knots.flexibility)

    @cached_property
    def _fitted(self) -> Floats:
        if "cubic" in vars(self):
            return self.knots.to_rows(self.cubic.value)
        return self._solve(("value",), self.knots.to_rows)[0]

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        return self.cubic.evaluate(x, deriv)

    def fitted(self) -> Floats:
        return self._fitted

    def leverage(self) -> Floats:
        return self._solve(("variance",), self.knots.leverage)[0]

    def has_lone_row(self) -> bool:
        return bool(self.knots.lone_rows.size)

    def variance(self, x: Floats, deriv: int, noise: Floats) -> Floats:
        return variance(self.knots, self._lam[0], x, deriv, noise)

    @property
    def breaks(self) -> Floats:
        return self.knots.x

    def variance_given(self, noise: Floats) -> Callable[[Floats, int], Floats]:
        return Checkpoints(self.knots, self._lam[0], noise).variance

    def classical_variance(self, x: Floats, deriv: int) -> Floats:
        return variance(self.knots, self._lam[0], x, deriv, None)

    def less_biased(self) -> "SmoothingModel":
        return SmoothingModel(self.knots, self._less_biased_lam(self.lam), "two-filter")

    def _less_biased_lam(self, lam: Floats) -> Floats:
        # A share of an infinite λ is still a line.
        return np.minimum(lam / _LESS_BIASED, five_df_lam(self.knots))


def five_df_lam(knots: Knots) -> float:
    """The λ that gives about five degrees of freedom, in the user's units."""
    return 6e-5 * knots.sample.x.size * knots.units.lam


def in_user_units(name: str, values: Floats, knots: Knots, panel: Panel) -> Floats:
    """Convert a solver's field, in place, and drop the panel's padding."""
    values = values[:, : panel.centre.size]
    length, weight = knots.units
    if name == "value":
        values += panel.centre
    else:
        values /= {"slope": length, "curvature": length**2, "variance": weight}[name]
    return values


def solver_lam(knots: Knots, lam: Floats) -> Floats:
    """λ in the solvers' units, if they can reach it."""
    scaled = knots.units.scaled(lam)
    if scaled.item(scaled.argmin()) < SMALLEST_LAM and knots.x.size > 2:
        refuse_close_knots(knots.x, lam.min())
    return scaled


def refuse_close_knots(x: Floats, lam: float) -> None:
    """Raise if a λ that interpolates is out of the solvers' reach on these knots."""
    gap = np.diff(x).min()
    if (gap / (x[-1] - x[0])) ** 3 < 1e20 * SMALLEST_LAM:
        raise ValueError(
            f"lam={lam:.3g} asks to interpolate x values only {gap:.3g} apart, which "
            "floats cannot hold; use a larger lam, or round x so that they tie"
        )


def _pick_solver(knots: Knots, lam: Floats, solver: str) -> str:
    small = knots.x.size * knots.sample.y.shape[1] <= _LARGEST_FOR_REINSCH
    # With one or two knots there is no system to solve.
    if solver == "two-filter" or knots.x.size < 3 or (solver == "auto" and not small):
        return "two-filter"
    rho = reinsch.stiffness(knots, lam.item(lam.argmax()))
    if rho <= reinsch.MAX_STIFFNESS:
        return "reinsch"
    if solver == "auto":
        return "two-filter"
    raise ValueError(
        f'solver="reinsch" would be inaccurate: lam is too large for the gaps in x (stiffness '
        f'{rho:.1e}, limit {reinsch.MAX_STIFFNESS:.0e}); use solver="auto" or "two-filter"'
    )
