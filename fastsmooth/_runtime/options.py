"""Checks of keyword arguments."""

import importlib
import math
from collections.abc import Collection
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np

MAX_DERIV = 100
"""Far above any curve's degree, beyond which its derivatives are 0."""


def one_of(value: Any, name: str, allowed: Collection[str]) -> str:
    """Check that an option is one of the allowed words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}")
    return value


def flag(value: Any, name: str) -> bool:
    """Check that an option is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def _within(value: Any, name: str, kind: str, low: float, high: float) -> None:
    if not low <= value <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {kind} {limits}; got {value}")


def whole_number(value: Any, name: str, *, low: int = 0, high: float = math.inf) -> int:
    """Check that an option is an integer from `low` to `high`."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer; got {value!r}")
    _within(value, name, "an integer", low, high)
    return int(value)


def derivative_order(deriv: Any) -> int:
    """Check the option `deriv`."""
    return whole_number(deriv, "deriv", high=MAX_DERIV)


def real_number(value: Any, name: str, *, low: float = 0, high: float = math.inf) -> float:
    """Check that an option is a number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number; got {value!r}")
    _within(value, name, "a number", low, high)
    return float(value)


def confidence_level(level: Any) -> float:
    """Check the option `level`."""
    if not 0 < real_number(level, "level", high=1) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1; got {level}")
    return float(level)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.split('.')[0]}, from fastsmooth's {extra!r} extra: "
            f'pip install "fastsmooth[{extra}]"'
        ) from error
