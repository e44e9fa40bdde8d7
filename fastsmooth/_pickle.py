"""The stored form of every result. Pickles name `rebuild` here, so this file never moves."""

from typing import Any, Self

import numpy as np

FORMAT_VERSION = 3

State = dict[str, Any]
"""Built-in values and NumPy arrays only, so that a pickle names no other code of ours."""

_KINDS: dict[str, type["Stored"]] = {}


class Stored:
    """An immutable result that pickles as its kind, a format version and plain data."""

    _kind: str

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            _KINDS[kind] = cls

    def _state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return rebuild, (self._kind, FORMAT_VERSION, self._state())

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} is immutable: cannot set {name!r}")
        super().__setattr__(name, value)


def rebuild(kind: str, version: int, state: State) -> Stored:
    """Turn a pickle's contents back into the result that they came from."""
    if version > FORMAT_VERSION or kind not in _KINDS:
        raise ValueError(
            f"this pickle ({kind}, format {version}) was written by a newer fastsmooth; "
            "upgrade fastsmooth to open it"
        )
    return _KINDS[kind]._from_state(_from_format_1(state) if version == 1 else state)


def _from_format_1(state: State) -> State:
    if "parts" in state:
        # A smoother took its noise to be independent, and did not say what its path held.
        return {**state, "rule": ("unknown", 0.0)}
    if "components" in state:
        return {"whiten": False, **state}
    if "added" in state:
        # MARS had no family or limits on its predictions, and did not count the rows that it used.
        limits = np.outer([-np.inf, np.inf], np.ones(state["coef"].shape[1]))
        return {"family": "gaussian", "limits": limits, "rows_used": len(state["fitted"]), **state}
    return state
