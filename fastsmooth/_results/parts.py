"""What a fit is made of, and the way from its models to the user's rows, order and shapes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.axis import Axis
from fastsmooth._data.checks import present_points
from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.source import Source
from fastsmooth._pickle import State, Stored
from fastsmooth._results.model import Model, SourceModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._select.choice import Piece
from fastsmooth._select.criteria import Rule


@dataclass
class Part:
    """Some columns of y. The model can be dropped, since its settings make it again."""

    columns: Ints
    settings: State
    path: NDArray[Any] | None
    model: SourceModel | None = None


class Parts(Stored):
    """The data, and the models that cover its curves between them."""

    _model_type: ClassVar[type[Model]]
    """The model of rows in memory."""

    _keeps_every_model: ClassVar[bool] = False
    """Thousands of models, each with its own rows, would outweigh y many times. So a model of only
    some of the curves is dropped, once it has given its fitted values."""

    def __init__(self, data: SourceData[Source], pieces: Iterable[Piece], rule: Rule) -> None:
        self._data: Any = data
        self._rule = rule
        self._parts: list[Part] = []
        self._fitted_by_dropped: Floats | None = None
        for columns, model, path in pieces:
            keep = self._keeps_every_model or columns.size == data.y.shape[1]
            self._parts.append(Part(columns, model.settings(), path, model if keep else None))
            if not keep:
                if self._fitted_by_dropped is None:
                    self._fitted_by_dropped = np.empty(data.y.shape)
                self._fitted_by_dropped[:, columns] = self._fitted_of(columns, model)

    def _models(self) -> Iterator[tuple[Ints, SourceModel]]:
        """Each model with its columns, made again if it was dropped or unpickled."""
        for part in self._parts:
            model = part.model
            if model is None:
                model = self._model_type.restore(self._data.sample(part.columns), part.settings)
                if len(self._parts) == 1:
                    part.model = model
            yield part.columns, model

    def _curve_models(self) -> Iterator[Model]:
        """A model of each curve alone, in the order of y's columns."""
        if self._data.y.shape[1] == 1:
            yield cast(Model, next(self._models())[1])
            return
        where = {c: (part, k) for part in self._parts for k, c in enumerate(part.columns.tolist())}
        for column in sorted(where):
            part, k = where[column]
            settings = self._model_type.settings_of_curve(part.settings, k)
            yield self._model_type.restore(self._data.sample(np.array([column])), settings)

    def _gather(self, result: Callable[[Ints, SourceModel], Floats]) -> Floats:
        """Join each model's result along the last axis, to one entry per curve."""
        m = self._data.y.shape[1]
        joined = None
        for columns, model in self._models():
            values = result(columns, model)
            if values.shape[-1] == m:
                return values
            if joined is None:
                joined = np.empty((*values.shape[:-1], m))
            joined[..., columns] = values
        assert joined is not None
        return joined

    def _per_curve(self, result: Callable[[SourceModel], Any]) -> Any:
        """A number from each model: a float for one curve, else an array."""
        return self._shaped(self._gather(lambda _, model: np.atleast_1d(result(model))))

    def _setting(self, name: str) -> Any:
        """A number among the settings: a float for one curve, else an array."""
        values = np.empty(self._data.y.shape[1])
        for part in self._parts:
            values[part.columns] = part.settings[name]
        return self._shaped(values)

    def _shaped(self, values: NDArray[Any]) -> Any:
        """Read-only, and without the last axis if y had none."""
        if self._data.many:
            return frozen(values)
        return frozen(values)[..., 0] if values.ndim > 1 else values.item()

    def _fitted_of(self, columns: Ints, model: SourceModel) -> Floats:
        return self._every_row(columns, model.fitted(), lambda x: model.evaluate(x, 0))

    def _every_row(
        self, columns: Ints, values: Floats, elsewhere: Callable[[Floats], Any]
    ) -> Floats:
        """Extend a result on the sample's rows to the rows that were left out."""
        rows, x = self._data.usable(columns[0]), self._data.x
        if rows is None:
            return values
        full = np.full((x.size, values.shape[1]), np.nan)
        full[rows] = values
        others = ~(rows | np.isnan(x))
        if others.any():
            full[others] = elsewhere(x[others])
        return full

    def _points(self, x_new: ArrayLike) -> tuple[Floats, NDArray[np.bool_] | None, tuple[int, ...]]:
        """The points that are not missing, flat; which those are (None for all); and the shape."""
        positions = self._data.axis.positions(x_new, "x_new")
        refuse_oversize((positions.size, self._data.y.shape[1]), "pass fewer points at a time")
        x = positions.reshape(-1)
        present = present_points(x)
        return x if present is None else x[present], present, positions.shape

    def _placed(
        self, values: Floats, present: NDArray[np.bool_] | None, shape: tuple[int, ...]
    ) -> Any:
        """The reverse of `_points`, for values with a column per curve."""
        if present is not None:
            found, values = values, np.full((present.size, values.shape[1]), np.nan)
            values[present] = found
        if self._data.many:
            return values.reshape(*shape, values.shape[1])
        return values.reshape(shape) if shape else values.item()

    def _at(self, x_new: ArrayLike, result: Callable[[Floats], Floats]) -> Any:
        x, present, shape = self._points(x_new)
        values = result(x) if x.size else np.empty((0, self._data.y.shape[1]))
        return self._placed(values, present, shape)

    def _state(self) -> State:
        data = {field.name: getattr(self._data, field.name) for field in fields(Data)}
        parts = [(part.columns, part.settings, part.path) for part in self._parts]
        return {**data, "axis": tuple(self._data.axis), "parts": parts, "rule": tuple(self._rule)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        data = {field.name: state[field.name] for field in fields(Data)}
        fit = cls(Data(**{**data, "axis": Axis(*state["axis"])}), (), Rule(*state["rule"]))
        fit._parts = [Part(*part) for part in state["parts"]]
        return fit
