"""A fit without its rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn, Self, cast

import numpy as np

from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.groups import GroupedData
from fastsmooth._pickle import State
from fastsmooth._results.bands import Bands
from fastsmooth._results.curve import CurveOfRows
from fastsmooth._results.fit import Fit
from fastsmooth._results.parts import Part
from fastsmooth._results.plotting import OfPositions, draw_fit, draw_groups
from fastsmooth._results.record import NO_ROWS, RecordedCurve, RecordedModel, record, shifted
from fastsmooth._select.criteria import Rule


class CompactFit(Fit, kind="compact"):
    """A fit without its rows, from `Fit.compact`. Its size follows its degrees of freedom.

    It evaluates, differentiates twice, has bands, and is read as the full fit is, to within about
    1% of a standard error. It keeps `df`, `sigma`, `correlation`, `criterion` and the amount of
    smoothing. Members that need the rows raise ValueError.

    Examples
    --------
    >>> import pickle, numpy as np, fastsmooth as fs
    >>> x = np.linspace(0, 6, 100_000)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, x.size)
    >>> stored = pickle.dumps(fs.smoothing_spline(x, y, df=30).compact())
    >>> len(stored) < 100_000, round(pickle.loads(stored)(1.5), 2)
    (True, 1.0)
    """

    def __init__(self, data: Data, records: dict[int, State], summary: State) -> None:
        super().__init__(data, (), Rule("unknown", 0.0))
        self._summary = summary
        self._recorded = {column: RecordedCurve(state) for column, state in records.items()}
        for column, curve in self._recorded.items():
            self._parts.append(Part(np.array([column]), {}, None, model=RecordedModel(curve)))
        self.__dict__.update({k: self._shaped(v) for k, v in summary["of_curves"].items()})

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """Record each curve of a fit."""
        records = {column: record(cast(CurveOfRows, curve)) for column, curve in fit._readings()}
        of_curves = {name: np.array(getattr(fit, name), ndmin=1) for name in fit._kept_members()}
        summary = {"of_curves": of_curves, "criterion": fit.criterion}
        return cls(_without_rows(fit._data), records, summary)

    @classmethod
    def of_groups(cls, fits: Sequence["CompactFit"], **labelling: Any) -> Self:
        """Join fits whose labels are their groups' columns, and give them `labels` and names."""
        first, records = fits[0], {}
        for fit in fits:
            step = float(fit._data.axis.origin - first._data.axis.origin)
            for column, curve in fit._recorded.items():
                records[int(fit._data.labels[column])] = shifted(curve.state, step)
        data = replace(first._data, **labelling)
        of_curves = {name: np.full(data.n_curves, np.nan) for name in first._summary["of_curves"]}
        for fit in fits:
            for name, values in fit._summary["of_curves"].items():
                of_curves[name][fit._data.labels] = values
        return cls(data, records, {**first._summary, "of_curves": of_curves})

    def compact(self) -> Self:
        """The same fit, which is compact already."""
        return self

    @property
    def criterion(self) -> str | None:
        """The rule that chose the smoothness; None if it was given."""
        return self._summary["criterion"]

    def _no_rows(self) -> NoReturn:
        raise ValueError(NO_ROWS)

    fitted = residuals = leverage = robustness_weights = path = property(_no_rows)  # type: ignore[assignment]

    def plot(self, ax: Any = None, *, points: bool = True, band: bool = True, **style: Any) -> Any:
        """As `Fit.plot`, but there are no points to draw."""
        data, curves = self._data, self._recorded.values()
        x = np.concatenate([curve.grid for curve in curves])
        if isinstance(data, GroupedData):
            codes = np.repeat(list(self._recorded), [curve.grid.size for curve in curves])
            spans = replace(data, x=x, y=np.zeros((x.size, 1)), codes=codes, complete=True)
            return draw_groups(ax, spans, self._drawn_curve, band, False, style)
        outline = Data(
            *(x, self._curves_at(x, 0), None, data.axis, data.many, True, data.x_name, data.y_name),
            curve_names=data.curve_names,
        )
        df = max(curve.grid.size for curve in curves)
        shown = self._margins if band else None
        return draw_fit(ax, outline, df, lambda x: self._curves_at(x, 0), shown, False, style)

    def __repr__(self) -> str:
        return f"CompactFit({self._count_of_curves()}{self._shown(self._summary['of_curves'])})"

    def _drawn_curve(self, column: int) -> tuple[OfPositions, OfPositions]:
        curve, _ = super()._drawn_curve(column)
        return curve, lambda x: self._uncertainty(column).margins(x)

    def _reading(self, column: int) -> RecordedCurve:
        return self._recorded[column]

    def _uncertainty(self, column: int) -> Bands:
        return self._recorded[column].bands

    def _uncertainties(self) -> list[Bands]:
        return [curve.bands for curve in self._recorded.values()]

    def _curve(self, column: int) -> Self:
        records = {0: self._recorded[column].state} if column in self._recorded else {}
        own = {name: values[[column]] for name, values in self._summary["of_curves"].items()}
        return type(self)(self._data.curve(column), records, {**self._summary, "of_curves": own})

    def _state(self) -> State:
        records = {column: curve.state for column, curve in self._recorded.items()}
        return {**self._data_state(), "records": records, "summary": self._summary}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(cls._data_from(state), state["records"], state["summary"])


def _without_rows(data: SourceData[Any]) -> Data:
    x, y = np.empty(0), np.empty((0, data.y.shape[1]))
    if isinstance(data, GroupedData):
        return replace(data, x=x, y=y, w=None, codes=np.empty(0, np.int64))
    names = data.x_name, data.y_name
    return Data(
        x, y, None, data.axis, data.many, data.complete, *names, curve_names=data.curve_names
    )
