"""The fit of one variable: what users call."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import as_floats, frozen
from fastsmooth._data.door import Data
from fastsmooth._data.groups import GroupedData
from fastsmooth._results.bands import Bands
from fastsmooth._results.curve import Curve, CurveOfRows
from fastsmooth._results.extent import Extent
from fastsmooth._results.model import Model, SourceModel
from fastsmooth._results.nonlinear import bands_of, linear_twin
from fastsmooth._results.parts import MOST_KEPT, NoCurveError
from fastsmooth._results.plotting import (
    MOST_NAMED,
    OfPositions,
    draw_fit,
    draw_groups,
    draw_path,
    draw_residuals,
)
from fastsmooth._results.pooling import coarse
from fastsmooth._results.readable import Readable
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.options import confidence_level, derivative_order, one_of
from fastsmooth._select.noise import Noise, measure_noise
from fastsmooth._select.search import PATH

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastsmooth._results.compact import CompactFit


class Fit(Readable):
    """A smooth curve fitted to one variable, or m curves fitted to the columns of y.

    Every smoother returns one. It is immutable, owns its data, and can be pickled. With m curves,
    each result gains a last axis of length m. With `by` the curves are the `groups`, and results of
    the rows stay flat.

    Examples
    --------
    >>> import numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 6, 200)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> fit = fs.smoothing_spline(x, y)
    >>> round(fit(1.5), 1), round(fit(0.5, deriv=1))
    (1.0, 1)
    >>> lower, upper = fit.band([1.0, 2.0])
    """

    _amount_name: ClassVar[str]
    """The attribute that says how smooth the fit is."""

    def __call__(self, x_new: ArrayLike, deriv: int = 0, *, by: Any = None) -> Any:
        """Evaluate the curve or a derivative.

        Parameters
        ----------
        x_new : array_like
            Points of any shape and order, of the same kind as x. NaN gives NaN.
        deriv : int
            The order of the derivative; per second where x held times.
        by : array_like or label, optional
            For a fit of groups: the group of each point, which is then evaluated in that alone.

        Returns
        -------
        float or ndarray
            The shape of `x_new`, with a last axis for many curves, or for all groups.
        """
        deriv = derivative_order(deriv)
        if by is None:
            return self._at(x_new, lambda x: self._curves_at(x, deriv))
        x, present, shape = self._points(x_new, by)
        values = self._in_own_groups(x, *self._own_groups(by, present, x.size), deriv)
        return self._placed(values, present, shape, by)

    def __getitem__(self, key: Any) -> Self:
        """The ordinary fit of the group with a label; or of a column of y, by position or name.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.smoothing_spline([0, 1, 0, 1], [1, 2, 5, 3], by=["a", "a", "b", "b"])
        >>> fit.groups.tolist(), round(fit["b"](0.5), 9)
        (['a', 'b'], 4.0)
        """
        return self._curve(self._data.column_of(key))

    __iter__ = None  # or Python would try the labels 0, 1, …

    @property
    def groups(self) -> NDArray[Any] | None:
        """The sorted labels of `by`, in the order of a result's last axis; None without `by`."""
        return self._data.labels if isinstance(self._data, GroupedData) else None

    @cached_property
    def fitted(self) -> Floats:
        """The curve at each input row; NaN where x is missing."""
        return self._fitted_rows()

    @cached_property
    def residuals(self) -> Floats:
        """Each row's y minus `fitted`."""
        return frozen(self._as_y(self._data.y) - self.fitted)

    @cached_property
    def leverage(self) -> Floats:
        """How much each row's y moves its own fitted value: the smoother matrix's diagonal."""
        return self._weight_of_rows("leverage")

    @cached_property
    def df(self) -> Any:
        """The degrees of freedom: the trace of the smoother matrix."""
        return self._per_curve(lambda model: model.df)

    @cached_property
    def sigma(self) -> Any:
        """The noise's standard deviation at weight 1; 0 for a fit that interpolates."""

        def of(model: SourceModel) -> Floats:
            freedom = model.residual_df()
            return np.sqrt(model.rss() / np.where(freedom > 1e-30, freedom, np.inf))

        return self._per_curve(of)

    @cached_property
    def loocv(self) -> Any:
        """The weighted mean squared leave-one-out error; ``inf`` if a leverage is 1."""
        return self._per_curve(lambda model: model.loocv())

    @cached_property
    def gcv(self) -> Any:
        """The weighted mean squared residual over (1 − df/n)²."""
        return self._per_curve(lambda model: model.gcv())

    @cached_property
    def path(self) -> NDArray[Any]:
        """The candidates that were tried, with fields ``value``, ``df`` and ``score``.

        Empty if the amount of smoothing was given. Shorter paths of many curves end in NaN.
        """
        tried = [(part.columns, part.path) for part in self._parts if part.path is not None]
        longest = max((len(path) for _, path in tried), default=0)
        paths = np.full((longest, self._data.n_curves), np.nan, PATH)
        for columns, path in tried:
            paths[: len(path), columns] = path
        return self._shaped(paths[~np.isnan(paths["value"]).all(axis=1)])

    @property
    def criterion(self) -> str | None:
        """The rule that chose the smoothness, whose scores `path` holds; None if it was given."""
        searched = any(part.path is not None for part in self._parts)
        return self._rule.criterion if searched or self._rule.criterion == "plugin" else None

    @cached_property
    def correlation(self) -> Any:
        """The noise's correlation between neighbouring x, as given or estimated; 0 if none."""
        if any(part.ragged and part.settings.get("robust_iters") for part in self._parts):
            return self._shaped(self._gather(lambda _, model: self._noise(model).correlation))
        return self._per_curve(lambda model: self._noise(model).correlation)

    @property
    def origin(self) -> Any:
        """What was subtracted from dates or huge integers to make floats of them; else 0."""
        return self._data.axis.restore(np.zeros(1))[0]

    def se(
        self, x_new: ArrayLike, deriv: int = 0, noise: str = "varying", *, by: Any = None
    ) -> Any:
        """The standard error of the curve or a derivative.

        Parameters
        ----------
        x_new : array_like
            Where to evaluate it.
        deriv : int
            The order of the derivative.
        noise : {"varying", "constant"}
            The default allows for noise that varies along x, is correlated, or is shared by tied
            rows. "constant" is the classical error for independent noise: Bayesian for smoothing
            and penalized splines, else frequentist.
        by : array_like or label, optional
            As in ``fit(x_new)``.

        Returns
        -------
        float or ndarray
            Shaped as ``fit(x_new)``. A group whose fit interpolates gives NaN.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> fit = fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1)
        >>> round(fit.se(1.5, noise="constant"), 3)
        0.405
        """
        deriv = derivative_order(deriv)
        one_of(noise, "noise", ("varying", "constant"))
        x, present, shape = self._points(x_new, by)
        values = self._from_noise(lambda u, own: u.se(x[own], deriv, noise), x.shape, by, present)
        return self._placed(values, present, shape, by)

    def band(
        self,
        x_new: ArrayLike,
        level: float = 0.95,
        kind: str = "pointwise",
        *,
        deriv: int = 0,
        noise: str = "varying",
        weights: ArrayLike | None = None,
        by: Any = None,
    ) -> tuple[Any, Any]:
        """A confidence or prediction band.

        To allow for the smoother's bias it is centred on a slightly rougher fit, so it is not
        symmetric about the curve.

        Parameters
        ----------
        x_new : array_like
            Where to evaluate it.
        level : float
            The coverage, between 0 and 1.
        kind : {"pointwise", "simultaneous", "prediction"}
            Cover the true curve at each point, the whole curve over the data's range at once, or a
            new observation.
        deriv, noise, by
            As in `se`.
        weights : float or array_like, optional
            The precisions of new observations of a prediction band. By default, the data's mean.

        Returns
        -------
        lower, upper : float or ndarray
            Each shaped as ``fit(x_new)``.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 6, 500)
        >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.2, 500)
        >>> lower, upper = fs.smoothing_spline(x, y).band(x, kind="simultaneous")
        >>> bool(np.all((lower < np.sin(x)) & (np.sin(x) < upper)))
        True
        """
        deriv = derivative_order(deriv)
        one_of(noise, "noise", ("varying", "constant"))
        one_of(kind, "kind", ("pointwise", "simultaneous", "prediction"))
        level = confidence_level(level)
        if kind == "prediction" and deriv:
            raise ValueError('a derivative is never observed: use kind="pointwise" with deriv')
        x, present, shape = self._points(x_new, by)
        w = None if weights is None else _new_weights(weights, kind, shape, present)

        def of(uncertainty: Bands, own: Any) -> Floats:
            return uncertainty.band(
                x[own], deriv, noise, level, kind, None if w is None else w[own]
            )

        limits = self._from_noise(of, (x.size, 2), by, present)
        lower, upper = (self._placed(limits[:, side], present, shape, by) for side in (0, 1))
        return lower, upper

    def compact(self) -> "CompactFit":
        """A small fit without the rows, to store or to serve: see `CompactFit`.

        Examples
        --------
        >>> import numpy as np, fastsmooth as fs
        >>> x = np.linspace(0, 6, 5000)
        >>> fit = fs.smoothing_spline(x, np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 5000))
        >>> abs(fit.compact()(2.0) - fit(2.0)) < 0.01 * fit.se(2.0)
        True
        """
        from fastsmooth._results.compact import CompactFit  # a subclass of this one

        return CompactFit.of(self)

    def plot(
        self, ax: "Axes | None" = None, *, points: bool = True, band: bool = True, **style: Any
    ) -> "Axes":
        """Draw the data, the curve and its 95% pointwise band; many points as their density.

        A periodic fit is drawn over one cycle, with the data folded onto it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure. These axes are returned.
        points, band : bool
            Whether to draw the data, and the band of a fit that has one.
        **style
            Properties of the curve's line, such as `color` and `label`.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> ax = fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1).plot(color="red")
        """
        data, cycle = self._folded(self._data)
        if isinstance(data, GroupedData):
            return draw_groups(ax, data, self._drawn_curve, band, points, style)

        def margins(x: Floats) -> Floats:
            found = np.full((x.size, 2, m), np.nan)
            for column, (model, pooled) in pairs.items():
                found[..., column] = bands_of(model, self._noise(model), *pooled).margins(x)
            return found

        def fitted() -> Floats:
            return self.fitted.reshape(self._data.y.shape)

        self._first_part()
        m = self._data.n_curves
        drawn = np.flatnonzero(self._places[:, 0] >= 0).tolist() if m <= MOST_NAMED else []
        models = {j: (self._curve(j) if m > 1 else self)._first_model() for j in drawn}
        pairs = {j: (model, coarse(cast(Model, linear_twin(model)))) for j, model in models.items()}
        df = np.nanmax([pooled[0].df for _, pooled in pairs.values()] or self.df)
        curves = partial(self._curves_at, deriv=0)
        bands = margins if band else None
        return draw_fit(ax, data, df, curves, bands, points, style, fitted, cycle)

    def plot_path(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the score of each candidate in `path` against its df, and return the axes.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> ax = fs.smoothing_spline(range(6), [0, 2, 3, 3, 2, 1]).plot_path()
        """
        paths = self.path.reshape(len(self.path), self._data.n_curves)
        return draw_path(ax, paths, self._amount_name, self._data)

    def plot_residuals(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the residuals, times √weight, against x, and return the axes.

        Examples
        --------
        >>> import fastsmooth as fs
        >>> ax = fs.smoothing_spline([0, 1, 2, 3], [0, 1, 0, 1], lam=1).plot_residuals()
        """
        return draw_residuals(ax, self._data, self.residuals.reshape(self._data.y.shape))

    def __repr__(self) -> str:
        used = self._data.rows_used()
        n = used.min() if used.min() == used.max() else f"{used.min()}..{used.max()}"
        members = self._shown(self._kept_members())
        return f"{type(self).__name__}(n={n}, {self._count_of_curves()}{members})"

    def _kept_members(self) -> tuple[str, ...]:
        """The numbers of each curve that `repr` shows and a compact fit keeps."""
        return self._amount_name, "df", "sigma", "correlation"

    def _count_of_curves(self) -> str:
        kind = "curves" if self.groups is None else "groups"
        return f"{kind}={self._data.n_curves}, " if self._data.many else ""

    def _shown(self, names: Iterable[str]) -> str:
        def show(name: str) -> str:
            values = np.round(self.correlation, 3) if name == "correlation" else getattr(self, name)
            low, high = (f"{end.reduce(values, axis=None):.4g}" for end in (np.fmin, np.fmax))
            return f"{name}={low}" if low == high else f"{name}={low}..{high}"

        # Measuring the noise of thousands of curves is too much work for a summary.
        is_correlated = self._data.n_curves <= MOST_KEPT and np.any(np.abs(self.correlation) > 0)
        return ", ".join(show(name) for name in names if name != "correlation" or is_correlated)

    def _folded(self, data: Data) -> tuple[Data, tuple[float, float] | None]:
        """Data to draw: for a periodic fit, moved into one cycle, whose ends are returned too."""
        if not (self._parts and (period := self._first_model().period)):
            return data, None
        cycle = Extent.of(self._first_model().sample.bounds, period)
        return replace(data, x=cycle.fold(data.x)), (cycle.low, cycle.high)

    def _reading(self, column: int) -> Curve:
        return (self._curve(column) if self._data.many else self)._only_reading

    @cached_property
    def _only_reading(self) -> Curve:
        model = self._first_model()
        twin = cast(Model, linear_twin(model))
        return CurveOfRows(model, 0, twin, partial(getattr, self, "_only_uncertainty"))

    def _curves_at(self, x: Floats, deriv: int) -> Floats:
        return self._of_curves(lambda model: model.evaluate(x, deriv), x.size)

    def _drawn_curve(self, column: int) -> tuple[OfPositions, OfPositions]:
        """One curve, and the limits of its band less the curve."""
        fit = self._curve(column)
        return partial(fit._curves_at, deriv=0), lambda x: fit._only_uncertainty.margins(x)

    def _margins(self, x: Floats) -> Floats:
        """The limits of each curve's default band, less the curve."""
        return self._from_noise(lambda bands, _: bands.margins(x), (x.size, 2))

    def _from_noise(
        self,
        result: Callable[[Bands, Any], Floats],
        shape: tuple[int, ...],
        by: Any = None,
        present: NDArray[np.bool_] | None = None,
    ) -> Floats:
        """``result(uncertainty, which points)`` by curve on a last axis; with `by`, in one column.

        Among curves on their own rows, one that has no noise to measure gives NaN.
        """
        m, everywhere = self._data.n_curves, slice(None)
        if by is None and shape[0] and self._parts and not self._data.has_own_rows:
            return np.stack([result(u, everywhere) for u in self._uncertainties()], -1)
        values = np.full((*shape, m if by is None else 1), np.nan)
        wanted = (self._places[:, 0] >= 0) & (shape[0] > 0)
        if by is not None:
            order, starts = self._own_groups(by, present, shape[0])
            wanted &= np.diff(starts) > 0
        refusals = []
        for column in np.flatnonzero(wanted).tolist():
            own = everywhere if by is None else order[starts[column] : starts[column + 1]]
            try:
                values[own, ..., column * (by is None)] = result(self._uncertainty(column), own)
            except ValueError as error:
                refusals.append(error)
        if refusals and len(refusals) == wanted.sum():
            raise NoCurveError(*refusals[0].args) from None
        return values

    def _uncertainty(self, column: int) -> Bands:
        return self._curve(column)._only_uncertainty

    def _weight_of_rows(self, name: str) -> Floats:
        """The share of that name from each model's rows, and 0 for the rows that it left out."""
        return self._of_rows(methodcaller(name), lambda *_: 0.0)

    def _noise(self, model: SourceModel) -> Noise:
        return measure_noise(linear_twin(model).sample, self._rule.correlation, model.period)

    def _each_uncertainty(self) -> Iterator[Bands]:
        for model in self._curve_models():
            yield bands_of(model, self._noise(model), cast(Model, linear_twin(model)))

    @cached_property
    def _only_uncertainty(self) -> Bands:
        return next(self._each_uncertainty())

    def _uncertainties(self) -> Iterable[Bands]:
        if self._data.n_curves == 1:
            return [self._only_uncertainty]
        return self._each_uncertainty()


def _new_weights(
    weights: ArrayLike, kind: str, shape: tuple[int, ...], present: NDArray[np.bool_] | None
) -> Floats:
    """The weights of new observations, for the points that are present."""
    w = as_floats(weights, "weights")
    if kind != "prediction":
        raise ValueError('weights are those of new observations, so they need kind="prediction"')
    if w.shape not in ((), shape) or not (w > 0).all():
        raise ValueError(f"weights must be positive: one number, or of x_new's shape, {shape}")
    w = np.broadcast_to(w, shape).reshape(-1)
    return w if present is None else w[present]
