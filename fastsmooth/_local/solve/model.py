"""Local fits with settled windows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from fastsmooth._data.sample import Sample
from fastsmooth._local.choose.errors import Errors, linear_errors, robust_errors
from fastsmooth._local.reduce.kernels import KERNELS
from fastsmooth._local.reduce.rows import Curves, Rows
from fastsmooth._local.solve.engine import Attempt
from fastsmooth._local.solve.robust import Weighted, reweight
from fastsmooth._local.solve.smoother import Smoother
from fastsmooth._local.solve.unsorted import fit_unsorted
from fastsmooth._local.solve.weights import interpolated_leverage, line_matrix, weight_matrix
from fastsmooth._pickle import State
from fastsmooth._results.model import Model
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LocalModel(Model):
    """The local fits of some curves, with the settings that `Smoother` describes.

    A robust model has one curve, since each has its own weights.
    """

    def __init__(self, curves: Curves, settings: State) -> None:
        self.sample, self._curves, self._settings = curves.sample, curves, settings
        self._fitted: Floats | None = None
        self._weighted: Weighted | None = None

    def settings(self) -> State:
        return self._settings

    @classmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        return cls(Curves(Rows(sample), sample.y), settings)

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self._curves.rows, self._settings)

    @property
    def _fit(self) -> Weighted:
        # Not a cached_property, whose lock in Python 3.11 would make all models wait on each other.
        if self._weighted is None:
            smoother, curves = self._smoother, self._curves
            if most := self._settings.get("robust_iters"):
                self._weighted = reweight(smoother, curves, most)
            else:
                self._weighted = Weighted(
                    curves.points(smoother.moment_count), curves.rows.w, 0, None
                )
        return self._weighted

    @cached_property
    def _earlier(self) -> "LocalModel":
        """The iteration before, which stands where a window's weights have all vanished."""
        settings = {**self._settings, "robust_iters": self._fit.iterations - 1}
        return LocalModel(self._curves, settings)

    def _estimates(self, at: Floats, deriv: int) -> Floats:
        """The centred curves by (curve, increasing target), with no `delta`."""
        values = self._smoother.fit(self._fit.points, at, deriv, Attempt.estimates)
        if self._fit.iterations and (empty := np.isnan(values[0])).any():
            values[:, empty] = self._earlier._estimates(at[empty], deriv)
        return values

    def _anywhere(self, exact: Callable[[Floats], Floats], at: Floats) -> Floats:
        """Rows for increasing targets: `exact` ones, but interpolated between any anchors."""
        smoother = self._smoother
        if smoother.anchors is None:
            return exact(at)
        stations = smoother.stations
        values = smoother.between(exact(stations), at)
        if (outside := (at < stations[0]) | (at > stations[-1])).any():
            values[:, outside] = exact(at[outside])
        return values

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        settings, centre, order = self._settings, self._curves.centre, argsort(x)
        check_deriv(deriv, settings["degree"])
        at, values = take_rows(x, order), None
        if "bandwidth" in settings:
            shape = KERNELS[settings["kernel"]], settings["degree"], settings["bandwidth"]
            values = fit_unsorted(self.sample, centre, *shape, at, deriv)
        if values is None:
            values = self._anywhere(partial(self._estimates, deriv=deriv), at)
        return np.ascontiguousarray(put_rows(values.T if deriv else values.T + centre, order))

    def _at_stations(self) -> Floats:
        known = self._fit.values
        return self._estimates(self._smoother.stations, 0) if known is None else known

    def fitted(self) -> Floats:
        if self._fitted is None:
            values = self._smoother.at_rows(self._at_stations())
            fitted = put_rows(values, self._curves.rows.order)
            self._fitted = np.add(
                fitted, self._curves.centre, out=None if fitted is values else fitted
            )
        return self._fitted

    def _leverage_and_fitted(self) -> tuple[Floats, Floats]:
        """The sorted rows' leverage, as a column, and their centred fitted values."""
        smoother, fit, rows = self._smoother, self._fit, self._curves.rows
        if smoother.anchors is None:
            own = fit.points.values[: fit.points.n, 0]
            found = smoother.fit(fit.points, rows.levels, 0, Attempt.leverages_and_estimates, own)
            per_weight, values = found[0], found[1:] if fit.values is None else fit.values
        else:
            per_weight, values = interpolated_leverage(smoother, fit), self._at_stations()
        leverage = rows.spread(per_weight)
        if fit.w.size:
            leverage *= fit.w
        return leverage[:, None], smoother.at_rows(values)

    @cached_property
    def _leverage(self) -> Floats:
        return put_rows(np.minimum(self._leverage_and_fitted()[0], 1), self._curves.rows.order)

    def leverage(self) -> Floats:
        return self._leverage

    def errors(self) -> Errors:
        """What the criteria need, from one pass."""
        summed = robust_errors if self._settings.get("robust_iters") else linear_errors
        return summed(self._curves, *self._leverage_and_fitted())

    def loocv(self) -> Floats:
        return self.errors().left_out[0] / self.sample.x.size

    def _standard_errors(self, at: Floats, deriv: int, v: Floats) -> Floats:
        """At increasing targets, given the variance of each sorted row's w·y; none if all are 1."""
        smoother, points, rows = self._smoother, self._fit.points, self._curves.rows
        count = smoother.kernel.squared().moment_count(smoother.degree)
        noise = rows.points(v, self._curves.y[:, :0], count)

        def read(attempt: Attempt) -> Floats:
            return np.sqrt(np.maximum(attempt.variances(noise), 0))

        return self._anywhere(partial(smoother.fit, points, deriv=deriv, read=read), at)[0]

    def residual_df(self) -> Floats:
        return self._residual_df

    @cached_property
    def _residual_df(self) -> Floats:
        rows = self._curves.rows
        squares = rows.spread(self._standard_errors(rows.levels, 0, self._fit.w**2) ** 2).sum()
        return self.sample.x.size + squares - 2 * self.df

    def variance(self, x: Floats, deriv: int, noise: Floats) -> Floats:
        self._refuse_robust()
        check_deriv(deriv, self._settings["degree"])
        order, noise = argsort(x), take_rows(noise, self._curves.rows.order)
        size, w = noise.max() or 1.0, self._fit.w
        v = noise / size * w**2 if w.size else noise / size
        return put_rows(size * self._standard_errors(take_rows(x, order), deriv, v) ** 2, order)

    def less_biased(self) -> "LocalModel":
        self._refuse_robust()
        # Inside the data an odd degree has the bias of the even one below it.
        degree = self._settings["degree"] // 2 * 2 + 2
        return LocalModel(self._curves, {**self._settings, "degree": degree, "delta": 0.0})

    def _refuse_robust(self) -> None:
        if self._settings.get("robust_iters"):
            raise ValueError(
                "a robust fit is not linear in y, so it has no standard errors or bands; "
                "pass robust_iters=0, after leaving out any outliers"
            )

    def equivalent_weights(self, x: Floats, deriv: int) -> "csr_array":
        """The matrix that takes the sample's y to the estimates at x."""
        from scipy.sparse import vstack

        check_deriv(deriv, self._settings["degree"])
        stations = self._smoother.stations
        if self._smoother.anchors is None:
            return self._exact_weights(x, deriv)
        outside = (x < stations[0]) | (x > stations[-1])
        lines = line_matrix(stations, x[~outside])
        used = np.union1d(lines.indices, [0])  # the others' weights could fill the memory
        parts = [lines[:, used] @ self._exact_weights(stations[used], deriv)]
        parts += [self._exact_weights(x[outside], deriv)] if outside.any() else []
        return vstack(parts, format="csr")[np.argsort(outside, kind="stable").argsort()]

    def _exact_weights(self, x: Floats, deriv: int) -> "csr_array":
        order = argsort(x)
        matrix = weight_matrix(self._smoother, self._fit, take_rows(x, order), deriv)
        matrix = matrix[order.argsort()] if order.size else matrix
        if self._fit.iterations and (empty := abs(matrix).sum(axis=1) == 0).any():
            matrix = matrix + self._earlier._exact_weights(x, deriv).multiply(empty[:, None])
        return matrix


def check_deriv(deriv: int, degree: int) -> None:
    """Refuse a derivative that the local polynomials do not estimate."""
    if deriv > degree:
        raise ValueError(
            f"deriv must be at most the fit's degree, {degree}; got {deriv}. "
            "Fit a higher degree to estimate it"
        )
