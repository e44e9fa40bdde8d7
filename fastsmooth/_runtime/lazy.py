"""Attributes that are computed on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property:
        """`functools.cached_property` as it is from Python 3.12: without a lock.

        That of 3.11 has one lock for all instances, which deadlocks with Numba's compiler lock and
        stays held in a forked child. Two threads may both compute a value; the first one is kept.
        """

        def __init__(self, function: Callable[[Any], Any]) -> None:
            self._function, self.__doc__ = function, function.__doc__

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self._function.__name__, self._function(instance))


__all__ = ["cached_property"]
