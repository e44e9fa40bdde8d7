"""The fit of one variable on Dask: the core's fit, with per-row results that stay lazy."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

import dask
import dask.array as da
import numpy as np

from fastsmooth._data.door import Data
from fastsmooth._results.bands import Bands, Uncertainty
from fastsmooth._results.canvas import note
from fastsmooth._results.curve import CurveOfRows
from fastsmooth._results.fit import Fit
from fastsmooth._results.model import SourceModel
from fastsmooth._results.parts import Part
from fastsmooth._results.plotting import draw_fit, draw_residuals
from fastsmooth._results.stand_ins import uncertainties
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.options import derivative_order
from fastsmooth.dask._arrays import (
    ROWS_TO_DRAW,
    as_array,
    example_of,
    is_frame,
    refuse_shuffled,
    some_rows,
)
from fastsmooth.dask._data import ChunkedData, block_data
from fastsmooth.dask._points import Models, curves_at, curves_at_column, positions, side_by_side
from fastsmooth.dask._tasks import map_chunks

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class DaskFit(Fit):
    """A fit whose data stay in Dask.

    It has the members of `fastsmooth.Fit`. `fitted`, `residuals` and
    `leverage` are lazy Dask arrays, and so is the curve at Dask points. It holds the data's graph
    and not a copy, so their source must not change while the fit is in use.

    Examples
    --------
    >>> import dask.array as da, fastsmooth.dask as fsd
    >>> x = da.linspace(0, 1, 1000, chunks=250)
    >>> fit = fsd.penalized_spline(x, 2 * x + 1, lam=1)
    >>> round(fit(0.5), 6), fit.fitted.chunks
    (2.0, ((250, 250, 250, 250),))
    """

    _data: ChunkedData
    _chunked_model: ClassVar[Callable[..., SourceModel]]
    """As `Model.restore`, for rows in Dask."""

    _keeps_every_model = True  # they hold graphs, not rows

    # A graph has no lasting form, so this pickles as Dask's own collections do. See `compact`.
    __reduce__ = object.__reduce__  # type: ignore[assignment]

    def __call__(self, x_new: Any, deriv: int = 0, *, by: Any = None) -> Any:
        """As `fastsmooth.Fit`, but lazily for points in Dask.

        A Dask Series gives a Series that lines up with it, or for many curves a DataFrame. Other
        Dask points give a Dask array.
        """
        if by is not None or not dask.is_dask_collection(x_new):
            return super().__call__(x_new, deriv, by=by)
        deriv = derivative_order(deriv)
        data, models = self._data, self._all_models()
        # Points of the wrong kind are refused now, while their time zone still shows.
        data.axis.positions(example_of(x_new, "x_new"), "x_new")
        if is_frame(x_new) and x_new.ndim == 1:
            column = x_new.to_series() if hasattr(type(x_new), "to_series") else x_new  # an Index
            names = list(data.curve_names or range(data.y.shape[1])) if data.many else None
            return curves_at_column(models, data.axis, column, deriv, names)
        points = as_array(x_new, "x_new")
        if points.ndim > 1 and np.isnan(points.size):  # reshaping needs the sizes
            points = points.copy().compute_chunk_sizes()
        values = self._shaped(curves_at(models, positions(data.axis, points.ravel()), deriv))
        return values if points.ndim == 1 else values.reshape(*points.shape, *values.shape[1:])

    @cached_property
    def fitted(self) -> da.Array:
        """The curve at each input row, lazily; NaN where x is missing."""
        return self._by_row("fitted", self._fitted())

    @cached_property
    def residuals(self) -> da.Array:
        """Each row's y minus `fitted`, lazily."""
        return self._by_row("residuals", self._data.y - self._fitted())

    def _weight_of_rows(self, name: str) -> da.Array:
        data, models = self._data, self._all_models()

        def of(columns: Ints, model: SourceModel) -> da.Array:
            spread = partial(_leverage_of_all_rows, columns)
            shares = getattr(model, name)()
            return map_chunks(spread, data.x, data.y, data.w, shares, width=columns.size)

        results = list(map(of, models.columns, models.each))
        return self._by_row(name, side_by_side(models, results, data.x))

    def _model_of(self, part: Part) -> SourceModel:
        if part.model is None:  # that of a curve which was taken from several
            part.model = type(self)._chunked_model(self._data.sample(part.columns), part.settings)
        return part.model

    def _all_models(self) -> Models:
        each, columns = map(self._model_of, self._parts), (part.columns for part in self._parts)
        return Models(list(each), list(columns), self._data.n_curves)

    def plot(
        self, ax: "Axes | None" = None, *, points: bool = True, band: bool = True, **style: Any
    ) -> "Axes":
        """As `fastsmooth.Fit.plot`. Of many rows, a random share is drawn."""

        def curves(x: Floats) -> Floats:
            return self._gather(lambda _, model: model.evaluate(x, 0))

        some, cycle = self._folded(self._some_rows(self._data.y))
        bands = self._margins if band else None
        ax = draw_fit(ax, some, self._rough_df(), curves, bands, points, style, ends=cycle)
        return self._noted(ax, some) if points else ax

    def plot_residuals(self, ax: "Axes | None" = None) -> "Axes":
        """As `fastsmooth.Fit.plot_residuals`. Of many rows, a random share is drawn."""
        some = self._some_rows(self._data.y - self._fitted())
        return self._noted(draw_residuals(ax, some, some.y), some)

    def _rough_df(self) -> float:
        """What sets how finely the curve is drawn."""
        return np.nanmax(self.df)

    def _some_rows(self, values: da.Array) -> Data:
        """Enough of the data for a picture, in memory, with these values for y."""
        data, (n, m) = self._data, values.shape
        x, y, w = some_rows(max(ROWS_TO_DRAW // m, 1000) / n, data.x, values, data.w)
        return Data(
            x,
            y,
            w,
            data.axis,
            data.many,
            data.complete,
            data.x_name,
            data.y_name,
            curve_names=data.curve_names,
        )

    def _noted(self, ax: "Axes", some: Data) -> "Axes":
        if some.x.size < self._data.x.size:
            note(ax, f"{some.x.size:,} of {self._data.x.size:,} rows shown")
        return ax

    def _fitted(self) -> da.Array:
        models = self._all_models()
        if self._data.complete:
            return side_by_side(models, [model.fitted() for model in models.each], self._data.x)
        return curves_at(models, self._data.x, 0)

    def _by_row(self, name: str, values: da.Array) -> da.Array:
        """A result that users will match with their rows by position."""
        refuse_shuffled(values, name, "fit(frame[x])")
        return self._shaped(values)

    def _shaped(self, values: Any) -> Any:
        if not isinstance(values, da.Array):
            return super()._shaped(values)
        return values if self._data.many else values[:, 0]

    @cached_property
    def _stand_ins(self) -> dict[int, Bands]:
        found: dict[int, Bands] = {}
        for columns, model in self._models():
            each = uncertainties(model, self._model_type, self._noise(model))
            found.update(zip(columns, each, strict=True))
        return found

    def _uncertainty(self, column: int) -> Bands:
        return self._stand_ins[column]

    def _reading(self, column: int) -> CurveOfRows:
        number, place = self._places[column].tolist()
        twin = cast(Uncertainty, self._stand_ins[column].linear).model(rougher=False)
        model = self._model_of(self._parts[number])
        return CurveOfRows(model, place, twin, partial(self._uncertainty, column))

    def _uncertainties(self) -> list[Bands]:
        return [self._stand_ins[column] for column in range(self._data.n_curves)]


def _leverage_of_all_rows(
    columns: Ints, x: Floats, y: Floats, w: Floats | None, leverage: Floats
) -> Floats:
    full = np.zeros((x.size, columns.size))
    full[np.isnan(x)] = np.nan
    full[block_data(x, y, w).usable(columns[0])] = leverage
    return full
