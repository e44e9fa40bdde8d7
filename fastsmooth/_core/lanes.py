"""A SIMD vector of eight floats for compiled loops.

LLVM's auto-vectoriser keeps a recursion's state in memory and gives up on short inner loops. With
this type the state stays in registers, and LLVM still picks the instructions for the machine at
hand. Lanes take ``+ - * /`` with each other and with numbers, so one helper serves both.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8

Lanes = Any
"""Annotates a value in compiled code that is a vector."""

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="fastsmooth.Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    number = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(_VECTOR(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(operation: Any, instruction: str) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return _lanes if _lanes in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        operands = (_as_vector(context, builder, *pair) for pair in pairs)
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(operation)(lambda _context: result_type)
    for operands in (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes):
        lower_builtin(operation, *operands)(emit)


for _name in "add", "sub", "mul", "truediv":
    for _prefix in "", "i":
        _define(getattr(operator, _prefix + _name), "f" + _name[-3:])


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer())


@intrinsic
def splat(_typing: Any, number: Any) -> Any:
    """``splat(number)``: the number in every lane."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, args[0], number)

    return _lanes(number), emit


@intrinsic
def load(_typing: Any, array: Any, _offset: Any) -> Any:
    """``load(array, offset)``: ``array.flat[offset:offset + WIDTH]``, with no bounds check."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=8)

    return _lanes(array, types.int64), emit


@intrinsic
def load_every(_typing: Any, array: Any, _offset: Any, _step: Any) -> Any:
    """``load_every(array, offset, step)``: as `load`, but of elements `step` apart."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        value, offset = _VECTOR(None), args[1]
        for k in range(WIDTH):
            element = builder.load(builder.gep(data, [offset]))
            value = builder.insert_element(value, element, ir.IntType(32)(k))
            offset = builder.add(offset, args[2])
        return value

    return _lanes(array, types.int64, types.int64), emit


@intrinsic
def store(_typing: Any, array: Any, _offset: Any, _value: Any) -> Any:
    """``store(array, offset, lanes)``: the reverse of `load`."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=8)

    return types.void(array, types.int64, _lanes), emit


@intrinsic
def lane(_typing: Any, _value: Any, _index: Any) -> Any:
    """``lane(lanes, index)``: one lane, as a number."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return types.float64(_lanes, types.int64), emit


@intrinsic
def where_less(_typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """``where_less(left, right, then, otherwise)``: `np.where(left < right, ...)` by lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        a, b, *choices = (_as_vector(context, builder, *pair) for pair in pairs)
        return builder.select(builder.fcmp_ordered("<", a, b), *choices)

    return _lanes(left, right, then, otherwise), emit


@intrinsic
def sqrt(_typing: Any, _value: Any) -> Any:
    """``sqrt(lanes)``: each lane's square root."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        shape = ir.FunctionType(_VECTOR, [_VECTOR])
        name = f"llvm.sqrt.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), args)

    return _lanes(_lanes), emit


@intrinsic
def exponent(_typing: Any, _value: Any) -> Any:
    """``exponent(lanes)``: ⌊log₂⌋ of each lane, which must be positive and normal."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        # An integer placed in the mantissa of 2⁵² reads as a float, without a conversion.
        field = builder.lshr(builder.bitcast(args[0], _INTEGERS), _INTEGERS([52] * WIDTH))
        bits = builder.or_(field, _INTEGERS([1075 << 52] * WIDTH))
        return builder.fsub(builder.bitcast(bits, _VECTOR), _VECTOR([2.0**52 + 1023] * WIDTH))

    return _lanes(_lanes), emit


@intrinsic
def inverse_power_of_two(_typing: Any, _value: Any) -> Any:
    """``inverse_power_of_two(lanes)``: ``2 ** -exponent(lanes)``, far sooner than a division."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        field = builder.and_(builder.bitcast(args[0], _INTEGERS), _INTEGERS([2047 << 52] * WIDTH))
        return builder.bitcast(builder.sub(_INTEGERS([2046 << 52] * WIDTH), field), _VECTOR)

    return _lanes(_lanes), emit


@intrinsic
def interleave(_typing: Any, _first: Any, _second: Any) -> Any:
    """``interleave(a, b)``: a[0], b[0], a[1], b[1], ..., as two vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [k // 2 + k % 2 * WIDTH for k in range(2 * WIDTH)]
        masks = map(ir.VectorType(ir.IntType(32), WIDTH), (order[:WIDTH], order[WIDTH:]))
        halves = [builder.shuffle_vector(*args, mask) for mask in masks]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_lanes, 2)(_lanes, _lanes), emit
