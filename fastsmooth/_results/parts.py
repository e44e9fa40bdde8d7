"""What a fit is made of, and the way from its models to the user's rows, order and shapes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastsmooth._data.arrays import frozen
from fastsmooth._data.axis import Axis
from fastsmooth._data.checks import present_points
from fastsmooth._data.door import Data, SourceData
from fastsmooth._data.groups import GroupedData, sort_by_code
from fastsmooth._data.labels import columns_of
from fastsmooth._data.ragged import Collected, Runs, ranges
from fastsmooth._data.source import Source
from fastsmooth._pickle import State, Stored
from fastsmooth._results.model import Model, SourceModel
from fastsmooth._results.ragged import RaggedModel
from fastsmooth._runtime.compile import Floats, Ints
from fastsmooth._runtime.lazy import cached_property
from fastsmooth._runtime.machine import refuse_oversize
from fastsmooth._runtime.threads import run
from fastsmooth._select.choice import BLOCKS_AT_A_TIME, Piece
from fastsmooth._select.criteria import Rule

T = TypeVar("T")

Elsewhere = Callable[[Any, Any], Any]
"""A result of a model at the rows that it left out: at their x, or at `Runs` if it is ragged."""

MOST_KEPT = 1000
"""Of groups, so many keep their models."""


class NoCurveError(ValueError):
    """No curve of a fit has the rows, or the residuals, that a result needs."""


@dataclass
class Part:
    """Some curves. The model can be dropped, since its settings make it again.

    The curves of a `ragged` part each have their own rows.
    """

    columns: Ints
    settings: State
    path: NDArray[Any] | None
    ragged: bool = False
    model: Any = None


class Parts(Stored):
    """The data, and the models that between them cover the curves that have rows."""

    _model_type: ClassVar[type[Model]]
    """The model of rows in memory."""

    _ragged_type: ClassVar[type[RaggedModel]]
    """That of short curves on their own rows, if the method has one."""

    _keeps_every_model: ClassVar[bool] = False
    """Thousands of models, each with its own rows, would outweigh y many times. So a model of only
    some of the curves is dropped, once it has given its fitted values."""

    def __init__(self, data: SourceData[Source], pieces: Iterable[Piece], rule: Rule) -> None:
        self._data: Any = data
        self._rule = rule
        self._parts: list[Part] = []
        self._kept_curves: dict[int, Self] = {}
        self._fitted_by_dropped: Floats | None = None
        waiting: list[Piece] = []
        for piece in pieces:
            ragged = isinstance(piece.model, RaggedModel)
            part = Part(piece.columns, piece.model.settings(), piece.path, ragged)
            self._parts.append(part)
            if self._keeps(part):
                part.model = piece.model
                continue
            waiting.append(piece)
            if not ragged or len(waiting) == BLOCKS_AT_A_TIME:
                self._take_fitted(waiting)
        if waiting:
            self._take_fitted(waiting)

    def _take_fitted(self, pieces: list[Piece]) -> None:
        """Empty a list of pieces, but keep their fitted values."""
        if self._fitted_by_dropped is None:
            self._fitted_by_dropped = self._blank_rows()
        out = self._fitted_by_dropped
        run(lambda piece: self._put_rows(out, *piece[:2], _fitted, _curve_at), pieces)
        pieces.clear()

    def _blank_rows(self) -> Floats:
        """An array shaped as y, with NaN wherever no model will write."""
        data = self._data
        if isinstance(data, GroupedData) and not data.complete:
            return np.full(data.y.shape, np.nan)
        out = np.empty(data.y.shape)
        if not data.complete:
            out[np.isnan(data.x)] = out[:, data.rows_used() == 0] = np.nan
        return out

    @property
    def _has_few_groups(self) -> bool:
        return isinstance(self._data, GroupedData) and self._data.n_curves <= MOST_KEPT

    def _keeps(self, part: Part) -> bool:
        is_whole = part.columns.size == self._data.n_curves
        return is_whole or self._keeps_every_model or self._has_few_groups

    def _model_of(self, part: Part) -> Any:
        """A part's model, made again if it was dropped or unpickled."""
        if part.model is not None:
            return part.model
        model: Any
        if part.ragged:
            model = self._ragged_type.restore(self._data.ragged(part.columns), part.settings)
        else:
            model = self._model_type.restore(self._data.sample(part.columns), part.settings)
        if self._keeps(part):
            part.model = model
        return model

    def _alone(self, part: Part, k: int) -> Part:
        """The ordinary part of a part's k-th curve."""
        kind = self._ragged_type if part.ragged else self._model_type
        path = None if part.path is None else part.path[:, [k]]
        return Part(part.columns[[k]], kind.settings_of_curve(part.settings, k), path)

    def _ordinary_parts(self) -> Iterator[Part]:
        """The parts, with each ragged one as its curves."""
        for part in self._parts:
            each = (self._alone(part, k) for k in range(part.columns.size))
            yield from each if part.ragged else [part]

    def _models(self) -> Iterator[tuple[Ints, SourceModel]]:
        """Each ordinary model with its columns."""
        return ((part.columns, self._model_of(part)) for part in self._ordinary_parts())

    @property
    def _is_one_model(self) -> bool:
        """Whether one ordinary model covers all curves."""
        return [(p.columns.size, p.ragged) for p in self._parts] == [(self._data.n_curves, False)]

    @cached_property
    def _places(self) -> Ints:
        """For each curve, its part and its position there; −1 if it has no rows."""
        places = np.full((self._data.n_curves, 2), -1)
        for number, part in enumerate(self._parts):
            places[part.columns, 0], places[part.columns, 1] = number, np.arange(part.columns.size)
        return places

    def _curve(self, column: int) -> Self:
        """The fit of one curve alone."""
        if column in self._kept_curves:
            return self._kept_curves[column]
        fit = type(self)(self._data.curve(column), (), self._rule)
        number, k = self._places[column].tolist()
        if number >= 0:
            part = self._parts[number]
            own = part if part.columns.size == 1 and not part.ragged else self._alone(part, k)
            fit._parts = [replace(own, columns=np.zeros(1, np.int64))]
        if self._has_few_groups:
            self._kept_curves[column] = fit
        return fit

    def _curve_models(self) -> Iterator[Model]:
        """A model of each curve alone, in the order of the columns. All must have rows."""
        if not self._data.many:
            yield cast(Model, self._first_model())
            return
        for column in range(self._data.n_curves):
            yield cast(Model, self._curve(column)._first_model())

    def _first_model(self) -> SourceModel:
        return self._model_of(self._first_part())

    def _first_part(self) -> Part:
        if not self._parts:
            raise NoCurveError("this curve has no rows: each is missing or has a weight of 0")
        return next(self._ordinary_parts())

    def _gather(self, result: Callable[[Ints, SourceModel], Floats]) -> Floats:
        """Join each ordinary model's result along the last axis, to one entry per curve."""
        self._first_part()
        return self._joined((columns, result(columns, model)) for columns, model in self._models())

    def _of_curves(self, result: Callable[[Any], Floats], *shape: int) -> Floats:
        """As `_gather`, for a result of some shape for each curve that ragged models have too."""
        if self._parts and not self._data.many:
            return result(self._model_of(self._parts[0]))
        if not self._parts:
            return np.full((*shape, self._data.n_curves), np.nan)
        return self._joined(self._of_parts(lambda part, model: (part.columns, result(model))))

    def _of_parts(self, task: Callable[[Part, Any], T]) -> Iterator[T]:
        """A task of each part and its model. Ragged ones share the threads."""

        def of(part: Part) -> T:
            return task(part, self._model_of(part))

        yield from (of(part) for part in self._parts if not part.ragged)
        if ragged := [part for part in self._parts if part.ragged]:
            yield from run(of, ragged)

    def _joined(self, each: Iterable[tuple[Ints, Floats]]) -> Floats:
        m = self._data.n_curves
        joined = None
        for columns, values in each:
            if values.shape[-1] == columns.size == m:
                return values
            if joined is None:
                joined = np.full((*values.shape[:-1], m), np.nan)
            joined[..., columns] = values
        assert joined is not None
        return joined

    def _per_curve(self, result: Callable[[SourceModel], Any]) -> Any:
        """A number from each model, ragged or not: a float for one curve, else an array."""
        return self._shaped(self._of_curves(lambda model: np.atleast_1d(result(model))))

    def _setting(self, name: str) -> Any:
        """A number among the settings: a float for one curve, else an array."""
        values = np.full(self._data.n_curves, np.nan)
        for part in self._parts:
            values[part.columns] = part.settings[name]
        return self._shaped(values)

    def _shaped(self, values: NDArray[Any]) -> Any:
        """Read-only, and without the last axis if there is one curve."""
        if self._data.many:
            return frozen(values)
        return frozen(values)[..., 0] if values.ndim > 1 else values.item()

    def _as_y(self, values: Floats) -> Floats:
        """Values of the rows, read-only, in the shape that y was given in."""
        is_flat = not self._data.many or isinstance(self._data, GroupedData)
        return frozen(values)[:, 0] if is_flat else frozen(values)

    def _fitted_rows(self) -> Floats:
        known = self._fitted_by_dropped
        return self._of_rows(_fitted, _curve_at) if known is None else self._as_y(known)

    def _of_rows(self, result: Callable[[Any], Floats], elsewhere: Elsewhere) -> Floats:
        """A result of each model's rows, and of those that it left out, for every input row."""
        if self._data.complete and self._is_one_model:
            values = result(self._model_of(self._parts[0]))
            if values.shape == self._data.y.shape:
                return self._as_y(values)
        out = self._blank_rows()
        for _ in self._of_parts(lambda p, m: self._put_rows(out, p.columns, m, result, elsewhere)):
            pass
        return self._as_y(out)

    def _put_rows(
        self,
        out: Floats,
        columns: Ints,
        model: Any,
        result: Callable[[Any], Floats],
        elsewhere: Elsewhere,
    ) -> None:
        if isinstance(model, RaggedModel):
            rows, flat = cast(Collected, model.sample), out.reshape(-1)
            if rows.spare_places.size:  # first, since it finds the values at the rows on its way
                flat[rows.spare_places] = elsewhere(model, rows.spare)
            flat[rows.places] = result(model)
            return
        values, (x, usable) = result(model), self._data.rows_for(columns)
        if usable is not None:
            found, values = values, np.full((x.size, values.shape[1]), np.nan)
            values[usable] = found
            others = ~(usable | np.isnan(x))
            if others.any():
                values[others] = elsewhere(model, x[others])
        self._data.put(out, columns, values)

    def _own_groups(
        self, by: Any, present: NDArray[np.bool_] | None, size: int
    ) -> tuple[Ints, Ints]:
        """The points that are present, in order of their groups; and where each group's begin."""
        if not isinstance(self._data, GroupedData):
            raise ValueError("by needs a fit that was made with by; leave it out")
        columns = columns_of(self._data.labels, by, size if present is None else present.size)
        return sort_by_code(columns if present is None else columns[present], self._data.n_curves)

    def _in_own_groups(self, x: Floats, order: Ints, starts: Ints, deriv: int) -> Floats:
        """Each point's own curve there, given `_own_groups`."""
        values, counts = np.full((x.size, 1), np.nan), np.diff(starts)
        for part in self._parts:
            if counts[part.columns].any():
                places, own_starts = ranges(starts[part.columns], counts[part.columns])
                rows, model = order[places], self._model_of(part)
                if part.ragged:
                    rows = rows[np.lexsort((x[rows], part.columns.repeat(counts[part.columns])))]
                    values[rows, 0] = model.evaluate_runs(Runs(x[rows], own_starts), deriv)
                else:
                    values[rows] = model.evaluate(x[rows], deriv)
        return values

    def _points(
        self, x_new: ArrayLike, by: Any = None
    ) -> tuple[Floats, NDArray[np.bool_] | None, tuple[int, ...]]:
        """The points that are not missing, flat; which those are (None for all); and the shape."""
        positions = self._data.axis.positions(x_new, "x_new")
        width = self._data.n_curves if by is None else 1
        refuse_oversize((positions.size, width), "pass fewer points at a time")
        x = positions.reshape(-1)
        present = present_points(x)
        return x if present is None else x[present], present, positions.shape

    def _placed(
        self,
        values: Floats,
        present: NDArray[np.bool_] | None,
        shape: tuple[int, ...],
        by: Any = None,
    ) -> Any:
        """The reverse of `_points`, for values with a column per curve; or one, with `by`."""
        if present is not None:
            found, values = values, np.full((present.size, values.shape[1]), np.nan)
            values[present] = found
        if self._data.many and by is None:
            return values.reshape(*shape, values.shape[1])
        return values.reshape(shape) if shape else values.item()

    def _at(self, x_new: ArrayLike, result: Callable[[Floats], Floats]) -> Any:
        x, present, shape = self._points(x_new)
        values = result(x) if x.size else np.empty((0, self._data.n_curves))
        return self._placed(values, present, shape)

    def _data_state(self) -> State:
        data = {field.name: getattr(self._data, field.name) for field in fields(self._data)}
        return {**data, "axis": tuple(self._data.axis)}

    @staticmethod
    def _data_from(state: State) -> Data:
        kind = GroupedData if "labels" in state else Data
        data = {field.name: state[field.name] for field in fields(kind)}
        return kind(**{**data, "axis": Axis(*state["axis"])})

    def _state(self) -> State:
        parts = [(part.columns, part.settings, part.path, part.ragged) for part in self._parts]
        return {**self._data_state(), "parts": parts, "rule": tuple(self._rule)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        fit = cls(cls._data_from(state), (), Rule(*state["rule"]))
        fit._parts = [Part(*part) for part in state["parts"]]
        return fit


class Blueprint(NamedTuple):
    """What was chosen for a fit. With the same data it gives the fit again, without a search."""

    kind: type[Parts]
    rule: Rule
    parts: list[Part]

    @classmethod
    def of(cls, fit: Parts) -> Self:
        """That of a fit, which holds neither its rows nor the candidates on its paths."""
        # An empty path still tells that there was a search, for which `peaks` must allow.
        paths = (None if part.path is None else part.path[:0].copy() for part in fit._parts)
        bare = [replace(p, path=own, model=None) for p, own in zip(fit._parts, paths, strict=True)]
        return cls(type(fit), fit._rule, bare)

    def build(self, data: Data) -> Any:
        """The fit of these data."""
        fit = self.kind(data, (), self.rule)
        fit._parts = list(map(replace, self.parts))  # copies, which may keep their models
        return fit


def relabel(fit: Parts, **names: Any) -> None:
    """Give a fit that no user holds yet other `labels`, or other names for its variables."""
    fit._data = replace(fit._data, **names)


def _fitted(model: Any) -> Floats:
    return model.fitted()


def _curve_at(model: Any, x: Floats | Runs) -> Floats:
    return model.evaluate_runs(x, 0) if isinstance(x, Runs) else model.evaluate(x, 0)
