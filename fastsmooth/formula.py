"""Spline terms for the formulas of statsmodels, patsy and formulaic. See docs/integrations.md.

Both formula libraries recognise a stateful term by its attributes, so neither is imported.
"""

import inspect
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastsmooth import Basis, bspline_basis, natural_basis, truncated_power_basis
from fastsmooth._runtime.compile import Floats
from fastsmooth._runtime.options import require
from fastsmooth._splines.bases import SplineBasis, design_matrix

__all__ = ["bs", "ns", "register", "tp"]

_Learn = Callable[..., Basis]
_FORMULAIC_KEYWORDS = "_context", "_metadata", "_spec"
_FORMULA_EVALUATORS = "patsy.eval", "formulaic.utils.stateful_transforms"


def _learned(learn: _Learn, x: Any, df: int | None, options: dict[str, Any]) -> Basis:
    # The formula supplies the constant, and drops the rows that come out as NaN.
    return learn(x, df=df, **{"intercept": False, "nan_policy": "omit", **options})


def _dense(basis: Basis, x: Any) -> Floats:
    if isinstance(basis, SplineBasis):
        return design_matrix([basis], [x], sparse=False)
    return basis(x)


def _inside_a_formula() -> bool:
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_globals.get("__name__") in _FORMULA_EVALUATORS for frame, _ in frames)


def _columns(learn: _Learn, x: Any, df: int | None, options: dict[str, Any]) -> Floats:
    """A term called by formulaic, which passes the same `_state` again to predict, or directly."""
    options = {name: value for name, value in options.items() if name not in _FORMULAIC_KEYWORDS}
    learns = options.get("knots") is None or options.get("bounds") is None
    if learns and "_state" not in options and _inside_a_formula():
        raise ValueError(
            "the formula does not see this spline term, so prediction would place new knots; write "
            "it by its bare name, as in 'y ~ ns(x, 4)', with no module or function around it, "
            "or give both knots and bounds"
        )
    state = options.pop("_state", {})
    if "basis" not in state:
        state["basis"] = _learned(learn, x, df, options)
    return _dense(state["basis"], x)


class _PatsyTerm:
    """A term called by patsy, which first shows it the data, perhaps in chunks."""

    def __init__(self, learn: _Learn) -> None:
        self._learn = learn
        self._chunks: list[Any] = []

    def memorize_chunk(self, x: Any, df: int | None = None, **options: Any) -> None:
        self._chunks.append(x)
        self._arguments = df, options

    def memorize_finish(self) -> None:
        chunks, self._chunks = self._chunks, []
        x = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
        self._basis = _learned(self._learn, x, *self._arguments)

    def transform(self, x: Any, *_: Any, **__: Any) -> Floats:
        return _dense(self._basis, x)


def _stateful(learn: _Learn) -> Callable[[Callable[..., Floats]], Callable[..., Floats]]:
    def mark(term: Callable[..., Floats]) -> Callable[..., Floats]:
        vars(term).update(
            __patsy_stateful_transform__=partial(_PatsyTerm, learn),
            __is_stateful_transform__=True,
            get_required_variables=lambda *_, **__: (),
        )
        return term

    return mark


@_stateful(bspline_basis)
def bs(x: Any, df: int | None = None, **options: Any) -> Floats:
    """B-splines, as R's ``bs``: `fastsmooth.bspline_basis`, dense and with no intercept.

    Examples
    --------
    >>> import patsy
    >>> from fastsmooth.formula import bs
    >>> patsy.dmatrix("bs(x, 5)", {"x": range(10)}).shape
    (10, 6)
    """
    return _columns(bspline_basis, x, df, options)


@_stateful(natural_basis)
def ns(x: Any, df: int | None = None, **options: Any) -> Floats:
    """Natural splines, which span R's ``ns``: `fastsmooth.natural_basis`, as `bs`.

    Examples
    --------
    >>> import patsy
    >>> from fastsmooth.formula import ns
    >>> patsy.dmatrix("ns(x, 4)", {"x": range(10)}).shape
    (10, 5)
    """
    return _columns(natural_basis, x, df, options)


@_stateful(truncated_power_basis)
def tp(x: Any, df: int | None = None, **options: Any) -> Floats:
    """Truncated powers: `fastsmooth.truncated_power_basis`, as `bs`.

    Examples
    --------
    >>> from fastsmooth.formula import tp
    >>> tp([1, 3], knots=[1], bounds=(0, 4), degree=1)
    array([[1., 0.],
           [3., 2.]])
    """
    return _columns(truncated_power_basis, x, df, options)


def register() -> None:
    """Make `bs`, `ns` and `tp` known to every formulaic formula, in place of its own ``bs``.

    When formulaic predicts, it sees only such terms and those in its `context` argument.

    Examples
    --------
    >>> import fastsmooth.formula
    >>> fastsmooth.formula.register()  # doctest: +SKIP
    """
    require("formulaic.transforms", "formula").TRANSFORMS.update(bs=bs, ns=ns, tp=tp)
