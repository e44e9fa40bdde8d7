"""Local fits with settled windows."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from fastsmooth._data.ragged import Ragged
from fastsmooth._data.sample import Sample
from fastsmooth._local.kernels import KERNELS
from fastsmooth._local.reduce.points import Points
from fastsmooth._local.reduce.rows import SortedCurves, SortedRows
from fastsmooth._local.solve.attempts import Attempt, Reader
from fastsmooth._local.solve.errors import EVERY_LEVEL, Draw, Errors, errors_by_level, errors_of
from fastsmooth._local.solve.gaps import Blend, find_blend
from fastsmooth._local.solve.influence import Influences
from fastsmooth._local.solve.robust import Weighted, reweight
from fastsmooth._local.solve.short import RaggedLevels, Reweighted, is_short
from fastsmooth._local.solve.smoother import LocalSmoother, amount_name
from fastsmooth._local.solve.unsorted import fit_unsorted
from fastsmooth._local.solve.weights import interpolated_leverage, mixing_matrix, weight_matrix
from fastsmooth._losses.along import Bins
from fastsmooth._losses.robust import mean_curvature
from fastsmooth._pickle import State
from fastsmooth._results.model import Linearised, Model
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.sorting import argsort, put_rows, take_rows
from fastsmooth._runtime.threads import reusing_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class LocalModel(Model):
    """The local fits of some curves, with the settings that `LocalSmoother` describes.

    A robust model has one curve, since each has its own weights.
    """

    def __init__(self, curves: SortedCurves, settings: State) -> None:
        self.sample, self._curves, self._settings = curves.sample, curves, settings

    def settings(self) -> State:
        return self._settings

    @classmethod
    def restore(cls, sample: Sample, settings: State) -> Self:
        return cls(SortedCurves(SortedRows(sample), sample.y), settings)

    @cached_property
    def _smoother(self) -> LocalSmoother:
        return LocalSmoother(self._curves.rows, self._settings)

    @cached_property
    def _short(self) -> tuple[RaggedLevels, Reweighted] | None:
        """The fit at the rows of one short curve, for which a sweep is not worth setting up."""
        if not is_short(self.sample, self._settings):
            return None
        levels = RaggedLevels(Ragged.of(self.sample), self._settings)
        return levels, levels.reweighted(np.array([[self._settings[amount_name(self._settings)]]]))

    @cached_property
    def _fit(self) -> Weighted:
        smoother, curves, most = self._smoother, self._curves, self._settings.get("robust_iters")
        if most and self._short:
            levels, (w, values, _, iterations) = self._short
            points = curves.rows.points(w, curves.y, smoother.moment_count)
            shift = levels.centre - curves.centre
            return Weighted(points, w, iterations.item(), values[None] + shift)
        if most:
            return reweight(smoother, curves, most)
        return Weighted(curves.points(smoother.moment_count), curves.rows.w, 0, None)

    @cached_property
    def _weighted_levels(self) -> Floats:
        """The levels that robustness has left some weight."""
        levels = self._curves.rows.levels
        if not self._fit.iterations:
            return levels
        return levels[self._fit.points.values[: levels.size, 0] > 0]

    @cached_property
    def _earlier(self) -> "LocalModel":
        """The iteration before, which stands where a window's weights have all vanished."""
        settings = {**self._settings, "robust_iters": self._fit.iterations - 1}
        return LocalModel(self._curves, settings)

    def _fit_anywhere(self, at: Floats, deriv: int, read: Reader) -> tuple[Floats, Blend | None]:
        return self._smoother.fit_anywhere(self._fit.points, self._weighted_levels, at, deriv, read)

    def _estimates(self, at: Floats, deriv: int) -> Floats:
        """The centred local fits by (curve, increasing target)."""
        values = self._smoother.fit(self._fit.points, at, deriv, Attempt.estimates)
        return self._or_earlier(values, at, deriv)

    def _or_earlier(self, values: Floats, at: Floats, deriv: int) -> Floats:
        if self._fit.iterations and (empty := np.isnan(values[0])).any():
            values[:, empty] = self._earlier._estimates(at[empty], deriv)
        return values

    def _curve(self, at: Floats, deriv: int) -> Floats:
        """The centred curves by (curve, increasing target)."""
        local_fits = partial(self._estimates, deriv=deriv)
        if self._smoother.anchors is not None:
            return self._between_anchors(local_fits, at)
        values, blend = self._fit_anywhere(at, deriv, Attempt.estimates)
        if blend:
            values[:, blend.targets] = blend.mix(local_fits)
        return self._or_earlier(values, at, deriv)

    def _between_anchors(self, exact: Callable[[Floats], Floats], at: Floats) -> Floats:
        """Rows for increasing targets: `exact` ones at the anchors and beyond, joined by lines."""
        stations = self._smoother.stations
        values = self._smoother.between(exact(stations), at)
        if (outside := (at < stations[0]) | (at > stations[-1])).any():
            values[:, outside] = exact(at[outside])
        return values

    def evaluate(self, x: Floats, deriv: int) -> Floats:
        settings, centre, order = self._settings, self._curves.centre, argsort(x)
        check_deriv(deriv, settings["degree"])
        at, values = take_rows(x, order), None
        if "bandwidth" in settings:
            shape = KERNELS[settings["kernel"]], settings["degree"], settings["bandwidth"]
            with reusing_threads():
                values = fit_unsorted(self.sample, centre, *shape, at, deriv)
        if values is None:
            values = self._curve(at, deriv)
        refuse_overflow(values)
        return np.ascontiguousarray(put_rows(values.T if deriv else values.T + centre, order))

    def _at_stations(self) -> Floats:
        known = self._fit.values
        return self._estimates(self._smoother.stations, 0) if known is None else known

    def fitted(self) -> Floats:
        return self._fitted

    @cached_property
    def _fitted(self) -> Floats:
        if self._short:
            levels, fit = self._short
            return put_rows((levels.spread(fit.values) + levels.centre)[:, None], self.sample.order)
        values = self._smoother.at_rows(self._at_stations())
        fitted = put_rows(values, self._curves.rows.order)
        return np.add(fitted, self._curves.centre, out=None if fitted is values else fitted)

    def _fit_levels(self, draw: Draw) -> Floats:
        """At some levels, the leverage of a unit weight; and then each centred curve."""
        points, levels = self._fit.points, self._curves.rows.levels
        at, own = levels[draw.levels], points.values[: points.n, 0][draw.levels]
        return self._smoother.fit(points, at, 0, Attempt.leverages_and_estimates, own)

    def _leverage_and_fitted(self) -> tuple[Floats, Floats]:
        """The sorted rows' leverage, as a column, and their centred fitted values."""
        smoother, fit, rows = self._smoother, self._fit, self._curves.rows
        if smoother.anchors is None:
            found = self._fit_levels(EVERY_LEVEL)
            per_weight = found[0]
            values = found[1:] if fit.values is None else fit.values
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
        return errors_of(self._curves, *self._leverage_and_fitted())

    def errors_on(self, draw: Draw) -> Errors:
        """What the automatic rule needs, from some levels of a fit that is not robust."""
        if self._smoother.anchors is not None:
            return self.errors()
        found = self._fit_levels(draw)
        return errors_by_level(self._curves, draw, found[0], found[1:])

    def loocv(self) -> Floats:
        return self.errors().left_out

    def _noise_points(self, v: Floats) -> Points:
        """Pool the variances of the sorted rows' w·y; none are given if all are 1."""
        count = self._smoother.kernel.squared().moment_count(self._smoother.degree)
        return self._curves.rows.points(v, self._curves.y[:, :0], count)

    def _variances(self, at: Floats, deriv: int, noise: Points) -> Floats:
        """At increasing targets, given `_noise_points`."""
        smoother, points = self._smoother, self._fit.points
        read = partial(Attempt.variances, noise=noise)

        def standard_errors(targets: Floats) -> Floats:
            return np.sqrt(np.maximum(smoother.fit(points, targets, deriv, read), 0))

        if smoother.anchors is not None:
            return self._between_anchors(standard_errors, at)[0] ** 2
        (variances,), blend = self._fit_anywhere(at, deriv, read)
        if blend:
            members = smoother.fit(points, blend.centres, deriv, Attempt.influences)
            influences = Influences.from_rows(members)
            variances[blend.targets] = blend.variances(influences, smoother.kernel, noise)
        return np.maximum(variances, 0)

    def residual_df(self) -> Floats:
        return self._residual_df

    @cached_property
    def _residual_df(self) -> Floats:
        rows = self._curves.rows
        noise = self._noise_points(self._fit.w**2)
        squares = rows.spread(self._variances(rows.levels, 0, noise)).sum()
        return self.sample.x.size + squares - 2 * self.df

    def variance(self, x: Floats, deriv: int, noise: Floats) -> Floats:
        return self.variance_given(noise)(x, deriv)

    def variance_given(self, noise: Floats) -> Callable[[Floats, int], Floats]:
        noise = take_rows(noise, self._curves.rows.order)
        size, w = noise.max() or 1.0, self._fit.w
        pooled = self._noise_points(noise / size * w**2 if w.size else noise / size)
        return partial(self._variance_from, pooled, size)

    def _variance_from(self, noise: Points, size: float, x: Floats, deriv: int) -> Floats:
        check_deriv(deriv, self._settings["degree"])
        order = argsort(x)
        variances = self._variances(take_rows(x, order), deriv, noise)
        return put_rows(size * refuse_overflow(variances), order)

    def less_biased(self) -> "LocalModel":
        # Inside the data an odd degree has the bias of the even one below it.
        degree = self._settings["degree"] // 2 * 2 + 2
        return LocalModel(self._curves, {**self._settings, "degree": degree, "delta": 0.0})

    def robustness_weights(self) -> Floats:
        """Those of the last weighted fit, as a column."""
        rows, w = self._curves.rows, self._fit.w
        if not self._fit.iterations:
            return np.ones((rows.x.size, 1))
        return put_rows(w / rows.w if rows.w.size else w.copy(), rows.order)[:, None]

    @cached_property
    def linearised(self) -> Linearised | None:
        """For a robust fit, the plain one of pseudo-data: f + ψ(y − f) over the mean of ψ′.

        f is the less biased fit, or ψ would cut off the bias that a band has to allow for.
        """
        if not self._settings.get("robust_iters"):
            return None
        rougher, rows = self.less_biased(), self._curves.rows
        fitted, weights = rougher.fitted(), rougher.robustness_weights()
        curvature = mean_curvature(Bins(rows.x, rows.w), take_rows(weights, rows.order)[:, 0])
        pseudo = fitted + weights * (self.sample.y - fitted) / curvature(self.sample.x)[:, None]
        plain = {**self._settings, "robust_iters": 0}
        return Linearised(LocalModel(SortedCurves(rows, pseudo), plain), {})

    def equivalent_weights(self, x: Floats, deriv: int) -> "csr_array":
        """The matrix that takes the sample's y to the estimates at x."""
        from scipy.sparse import vstack

        check_deriv(deriv, self._settings["degree"])
        order = argsort(x)
        at = take_rows(x, order)
        if blend := self._blend_at(at):
            mixing = mixing_matrix(blend.members, blend.shares, blend.centres.size)
            parts = [mixing @ self._local_weights(blend.centres, deriv)]
            others = np.setdiff1d(np.arange(at.size), blend.targets)
            parts += [self._local_weights(at[others], deriv)] if others.size else []
            matrix = vstack(parts, format="csr")[np.append(blend.targets, others).argsort()]
        else:
            matrix = self._local_weights(at, deriv)
        refuse_overflow(matrix.data)
        return matrix[order.argsort()] if order.size else matrix

    def _blend_at(self, at: Floats) -> Blend | None:
        """The blend at increasing targets. With `delta` it is the line between two anchors."""
        if self._smoother.anchors is None:
            return self._fit_anywhere(at, 0, Attempt.estimates)[1]
        stations = self._smoother.stations
        return find_blend(stations, at, 1.0 * ((at < stations[0]) | (at > stations[-1])))

    def _local_weights(self, at: Floats, deriv: int) -> "csr_array":
        matrix = weight_matrix(self._smoother, self._fit, at, deriv)
        if self._fit.iterations and (empty := abs(matrix).sum(axis=1) == 0).any():
            matrix = matrix + self._earlier._local_weights(at, deriv).multiply(empty[:, None])
        return matrix


def refuse_overflow(values: Floats) -> Floats:
    """Return the values, unless a polynomial has been followed too far for floating point."""
    if np.count_nonzero(np.isfinite(values)) < values.size:
        raise ValueError(
            "x_new is so far beyond the data that the local polynomial overflows there; "
            "evaluate nearer to the data, or fit a lower degree"
        )
    return values


def check_deriv(deriv: int, degree: int) -> None:
    """Refuse a derivative that the local polynomials do not estimate."""
    if deriv > degree:
        raise ValueError(
            f"deriv must be at most the fit's degree, {degree}; got {deriv}. "
            "Fit a higher degree to estimate it"
        )
