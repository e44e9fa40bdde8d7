"""Numba's compiler, less the work that plain loops do not need: a third of a first call's time."""

import gc
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import IRProcessing
from numba.extending import lower_builtin, type_callable

_UNNEEDED = {
    "WithLifting",
    "InlineClosureLikes",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "NopythonRewrites",
}
"""Passes for what no loop has: `with`, closures, comprehensions and whole-array arithmetic."""


class Pipeline(CompilerBase):
    """The `pipeline_class` of every loop and helper."""

    def define_pipelines(self) -> list[Any]:
        """Numba's passes, without the unneeded ones."""
        self.state.typingctx = _Remembering(self.state.typingctx)
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [each for each in manager.passes if each[0].__name__ not in _UNNEEDED]
        manager.add_pass_after(_DirectMinMax, IRProcessing)
        manager.finalize()
        return [manager]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects that live on, which the collector would keep visiting."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


_SIGNATURES: dict[Any, Any] = {}


class _Remembering:
    """A typing context that types each call once. Numba tries every overload anew each time."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):  # or it would compile again for each constant
            args = tuple(map(types.unliteral, args))
        if keywords or getattr(function, "typing_key", None) not in _OPERATORS:
            return self._context.resolve_function_type(function, args, keywords)
        key = function, *args
        if key not in _SIGNATURES:
            _SIGNATURES[key] = self._context.resolve_function_type(function, args, keywords)
        return _SIGNATURES[key]


def _extreme(beats: Any) -> Any:
    """`min` or `max` of numbers as instructions; Numba compiles a function for each use."""

    def extreme() -> None: ...

    @type_callable(extreme)
    def _type(context: Any) -> Any:
        def typer(a: Any, b: Any, c: Any = None, d: Any = None) -> Any:
            return context.unify_types(*map(types.unliteral, filter(None, (a, b, c, d))))

        return typer

    @lower_builtin(extreme, types.VarArg(types.Any))
    def _emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, pairs = signature.return_type, zip(args, signature.args, strict=True)
        best, *others = (context.cast(builder, value, own, kind) for value, own in pairs)
        compare = context.get_function(beats, types.boolean(kind, kind))
        for other in others:
            best = builder.select(compare(builder, (other, best)), other, best)
        return best

    return extreme


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}
_OPERATORS = {value for value in vars(operator).values() if callable(value)}


@register_pass(mutates_CFG=False, analysis_only=False)
class _DirectMinMax(FunctionPass):
    _name = "fastsmooth_direct_min_max"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                source = assignment.value
                if isinstance(source, ir.Global) and (source.value is min or source.value is max):
                    source.value = _EXTREMES[source.name]
        return True
