"""How loops are compiled: the options, and one signature for each loop."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import typeof_impl
from numpy.typing import NDArray

from fastsmooth._runtime.cache import LoopCache
from fastsmooth._runtime.fork import make_forks_wait
from fastsmooth._runtime.pipeline import Pipeline, collector_paused

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# The C-contiguous arrays that a loop reads (In) and writes (Out), by number of dimensions.
In = Annotated[Floats, types.Array(types.float64, 1, "C", readonly=True)]
In2 = Annotated[Floats, types.Array(types.float64, 2, "C", readonly=True)]
In3 = Annotated[Floats, types.Array(types.float64, 3, "C", readonly=True)]
Out = Annotated[Floats, types.float64[::1]]
Out2 = Annotated[Floats, types.float64[:, ::1]]
Out3 = Annotated[Floats, types.float64[:, :, ::1]]
IntsIn = Annotated[Ints, types.Array(types.int64, 1, "C", readonly=True)]
IntsOut = Annotated[Ints, types.int64[::1]]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

LOOPS: list["Loop[..., Any]"] = []
"""Every loop of the modules imported so far."""

make_forks_wait()


def _numba_type(hint: Any) -> Any:
    return _SCALARS.get(hint) or hint.__metadata__[0]


def tuple_of(*hints: Any) -> Any:
    """For ``Annotated[tuple[...], tuple_of(...)]``: arguments that travel together."""
    return types.Tuple(list(map(_numba_type, hints)))


def _options(reassociate: bool) -> dict[str, Any]:
    # The other fastmath flags would break our handling of NaN and infinity.
    flags = {"contract", "reassoc"} if reassociate else {"contract"}
    return {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": flags,
        "no_cfunc_wrapper": True,
        "pipeline_class": Pipeline,
    }


class Loop(Generic[P, R]):
    """A function compiled on first use, for the one signature that its annotations give.

    Left to itself Numba compiles again for each mix of writable and read-only arrays.
    """

    def __init__(self, function: Callable[P, R], reassociate: bool) -> None:
        self._function = function
        self._reassociate = reassociate
        self._dispatcher: Any = None
        update_wrapper(self, function)
        LOOPS.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._dispatcher or self.dispatcher())(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._function.__qualname__  # by name, as a plain function is pickled

    def dispatcher(self) -> Any:
        """The compiled function."""
        # Numba's lock, which users' code holds when it asks for a loop: a second could deadlock.
        with global_compiler_lock:
            if self._dispatcher is None:
                self._dispatcher = self._compile()
        return self._dispatcher

    def precompile(self) -> bool:
        """Compile or load the loop now, and say whether the cache holds it."""
        return self.dispatcher()._cache.read() is not None

    def _compile(self) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError(
                "fastsmooth cannot run with NUMBA_DISABLE_JIT set, since its loops use SIMD "
                "instructions that have no Python form; unset that variable"
            )
        dispatcher = numba.njit(**_options(self._reassociate))(self._function)
        dispatcher._cache = LoopCache(self._function, dispatcher.targetctx.codegen())
        hints = (p.annotation for p in inspect.signature(self._function).parameters.values())
        with collector_paused():
            dispatcher.compile(tuple(map(_numba_type, hints)))
        dispatcher.disable_compile()
        return dispatcher


@typeof_impl.register(Loop)
def _typeof_loop(value: Loop[..., Any], _context: object) -> Any:
    """Let compiled code call a loop."""
    return types.Dispatcher(value.dispatcher())


def loop(function: Callable[P, R]) -> Loop[P, R]:
    """Compile a serial loop that Python calls. It releases the GIL and is cached on disk."""
    return Loop(function, reassociate=False)


def reduction(function: Callable[P, R]) -> Loop[P, R]:
    """As `loop`, but sums may be reordered, which lets LLVM vectorise them."""
    return Loop(function, reassociate=True)


def inline(function: F) -> F:
    """Compile a helper into the loops that call it. Python cannot call the result."""
    options = _options(reassociate=False)
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **options)(function))
