"""A SIMD vector of floats for compiled loops.

LLVM's auto-vectoriser keeps a recursion's state in memory and gives up on short inner loops. With
this type the state stays in registers, and LLVM still picks the instructions for the machine at
hand. Lanes take ``+ - * /`` with each other and with numbers, so one helper serves both.

`splat` and `load` make `WIDTH` lanes, which take two registers under AVX2. A loop with more than
about seven live vectors is faster on the four lanes of ``makers(4)``.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8

Lanes = Any
"""Annotates a value in compiled code that is a vector."""


def whole_vectors(size: int) -> int:
    """A size rounded up to a multiple of `WIDTH`."""
    return -(-size // WIDTH) * WIDTH


def aligned(*shape: int) -> Any:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.empty(size + WIDTH)
    start = -memory.ctypes.data // 8 % WIDTH
    return memory[start : start + size].reshape(shape)


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"fastsmooth.Lanes{width}")

    @property
    def floats(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.width)

    def integers(self, value: int) -> Any:
        return ir.VectorType(ir.IntType(64), self.width)([value] * self.width)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.floats)


def _lanes_among(*operands: Any) -> Any:
    """The operands' vector type; None, which fails typing, if they have none or two."""
    found = {operand for operand in operands if isinstance(operand, _LanesType)}
    return found.pop() if len(found) == 1 else None


def _as_vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments, with each number put in every lane."""
    lanes = _lanes_among(signature.return_type, *signature.args)

    def spread(value: Any, numba_type: Any) -> Any:
        number = context.cast(builder, value, numba_type, types.float64)
        first = builder.insert_element(lanes.floats(None), number, ir.IntType(32)(0))
        zeros = ir.VectorType(ir.IntType(32), lanes.width)(None)
        return builder.shuffle_vector(first, first, zeros)

    return [v if t == lanes else spread(v, t) for v, t in zip(args, signature.args, strict=True)]


def _define(operation: Any, instruction: str) -> None:
    """Make a Python operator on lanes, or on lanes and a number, compile to an instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _as_vectors(context, builder, signature, args)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda _context: lambda left, right: _lanes_among(left, right))
    for other in _LanesType, types.Number:
        lower_builtin(operation, _LanesType, other)(emit)
    lower_builtin(operation, types.Number, _LanesType)(emit)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)  # as in +=


def _address(context: Any, builder: Any, array_type: Any, lanes: Any, args: Any) -> Any:
    data = context.make_array(array_type)(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), lanes.floats.as_pointer())


def makers(width: int) -> tuple[Any, Any]:
    """`splat` and `load` for a number of lanes. All else here takes any number."""
    lanes = _LanesType(width)

    @intrinsic
    def splat(_typing: Any, number: Any) -> Any:
        """``splat(number)``: the number in every lane."""
        return lanes(number), lambda *call: _as_vectors(*call)[0]

    @intrinsic
    def load(_typing: Any, array: Any, _offset: Any) -> Any:
        """``load(array, offset)``: ``array.flat[offset:offset + width]``, with no bounds check."""

        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, array, lanes, args), align=8)

        return lanes(array, types.int64), emit

    return splat, load


splat, load = makers(WIDTH)


@intrinsic
def load_every(_typing: Any, array: Any, _offset: Any, _step: Any) -> Any:
    """``load_every(array, offset, step)``: as `load`, but of elements `step` apart."""
    lanes = _LanesType(WIDTH)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        value, offset = lanes.floats(None), args[1]
        for k in range(WIDTH):
            element = builder.load(builder.gep(data, [offset]))
            value = builder.insert_element(value, element, ir.IntType(32)(k))
            offset = builder.add(offset, args[2])
        return value

    return lanes(array, types.int64, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, _offset: Any, lanes: Any) -> Any:
    """``store(array, offset, lanes)``: the reverse of `load`."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, lanes, args), align=8)

    return (types.void(array, types.int64, lanes), emit) if _lanes_among(lanes) else None


@intrinsic
def prefetch(_typing: Any, array: Any, _offset: Any) -> Any:
    """``prefetch(array, offset)``: start to bring an element into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        byte, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        address = builder.bitcast(_address(context, builder, array, _LanesType(WIDTH), args), byte)
        shape = ir.FunctionType(ir.VoidType(), [byte, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(2), word(1)])  # to read; level 2; data

    return types.void(array, types.int64), emit


@intrinsic
def lane(_typing: Any, lanes: Any, _index: Any) -> Any:
    """``lane(lanes, index)``: one lane, as a number."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(lanes, types.int64), emit


@intrinsic
def where_less(_typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``where_less(left, right, then, otherwise)``: `np.where(left < right, ...)` by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, *choices = _as_vectors(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered("<", a, b), *choices)

    operands = left, right, then, otherwise
    return (_lanes_among(*operands) or _LanesType(WIDTH))(*operands), emit


@intrinsic
def any_above(_typing: Any, lanes: Any, limit: Any) -> Any:
    """``any_above(lanes, limit)``: whether some lane is greater than the limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        above = builder.fcmp_ordered(">", *_as_vectors(context, builder, signature, args))
        bits = builder.bitcast(above, ir.IntType(lanes.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes, limit), emit


@intrinsic
def count_less(_typing: Any, lanes: Any, limit: Any) -> Any:
    """``count_less(lanes, limit)``: how many lanes are less than the limit."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        less = builder.fcmp_ordered("<", *_as_vectors(context, builder, signature, args))
        bits = builder.bitcast(less, ir.IntType(lanes.width))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(lanes, limit), emit


@intrinsic
def keep_small(_typing: Any) -> Any:
    """``keep_small()``: stop LLVM unrolling the caller's loops, so that it compiles sooner."""
    return types.void(), lambda _context, builder, *_: builder.function.attributes.add("optsize")


@intrinsic
def sqrt(_typing: Any, lanes: Any) -> Any:
    """``sqrt(lanes)``: each lane's square root."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(lanes.floats, [lanes.floats])
        name = f"llvm.sqrt.v{lanes.width}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)

    return lanes(lanes), emit


@intrinsic
def exponent(_typing: Any, lanes: Any) -> Any:
    """``exponent(lanes)``: ⌊log₂⌋ of each lane, which must be positive and normal."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        # An integer placed in the mantissa of 2⁵² reads as a float, without a conversion.
        shift = lanes.integers(52)
        field = builder.lshr(builder.bitcast(args[0], shift.type), shift)
        shifted = builder.bitcast(builder.or_(field, lanes.integers(1075 << 52)), lanes.floats)
        return builder.fsub(shifted, lanes.floats([2.0**52 + 1023] * lanes.width))

    return lanes(lanes), emit


@intrinsic
def inverse_power_of_two(_typing: Any, lanes: Any) -> Any:
    """``inverse_power_of_two(lanes)``: ``2 ** -exponent(lanes)``, far sooner than a division."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        mask = lanes.integers(2047 << 52)
        field = builder.and_(builder.bitcast(args[0], mask.type), mask)
        return builder.bitcast(builder.sub(lanes.integers(2046 << 52), field), lanes.floats)

    return lanes(lanes), emit


@intrinsic
def interleave(_typing: Any, lanes: Any, _second: Any) -> Any:
    """``interleave(a, b)``: a[0], b[0], a[1], b[1], ..., as two vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width = lanes.width
        order = [k // 2 + k % 2 * width for k in range(2 * width)]
        masks = map(ir.VectorType(ir.IntType(32), width), (order[:width], order[width:]))
        halves = [builder.shuffle_vector(*args, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(lanes, 2)(lanes, lanes), emit
