"""Teach Numba to use packets, so that kernels read `total += alpha[k] * evidence[t, k]`.

An element of a structured array is a reference, as in NumPy. Operators and traced functions read
it when they meet it.
"""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.numpy_support import as_dtype

from forback.engine import lanes
from forback.engine.lanes import Cell, Lanes, Packet, Table

_SCALARS = {"double": types.float64, "i64": types.int64, "i1": types.boolean}


class PacketType(types.Type):  # type: ignore[misc]
    """The Numba type of a packet held in registers."""

    def __init__(self, kind: type[Packet], part: ir.Type) -> None:
        self.kind, self.part = kind, part
        super().__init__(f"{kind.__name__}[{part}]")


@register_model(PacketType)
class _PacketModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, packet: PacketType) -> None:
        layout = ir.LiteralStructType([packet.part] * len(packet.kind.parts))
        super().__init__(manager, packet, layout)


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call a Python function of packets. It runs once, as they are compiled.

    Scalars reach it as single lanes, arrays as tables, and array elements as loaded packets,
    unless the parameter is annotated `Cell`.
    """

    def define(_: Any, *arguments: Any) -> Any:
        return _result_type(function, arguments)(*arguments), _lowering(function)

    # Numba reads the arity from the signature, and passes its typing context first.
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = ["context", *inspect.signature(function).parameters]
    define.__signature__ = inspect.Signature([inspect.Parameter(n, kind) for n in names])  # type: ignore[attr-defined]
    define.__name__, define.__doc__ = function.__name__, function.__doc__
    compiled: Callable[..., Any] = intrinsic(define)
    return compiled


def _result_type(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Find what `function` returns by running it into a module that is thrown away."""
    context = cpu_target.target_context
    shape = ir.FunctionType(ir.VoidType(), [context.get_value_type(a) for a in arguments])
    trial = ir.Function(ir.Module(), shape, "trial")
    builder = ir.IRBuilder(trial.append_basic_block())
    return _numba_type(_call(function, context, builder, arguments, trial.args))


def _numba_type(result: Packet | None) -> Any:
    if result is None:
        return types.none
    part = result.split()[0].value.type
    if isinstance(result, Lanes) and result.width == 1:
        return _SCALARS[str(part)]
    return PacketType(type(result), part)


def _lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        result = _call(function, context, builder, signature.args, values)
        if result is None:
            return context.get_dummy_value()
        if not isinstance(signature.return_type, PacketType):
            return result.value
        return cgutils.make_anonymous_struct(builder, [part.value for part in result.split()])

    return lower


def _call(function: Any, context: Any, builder: Any, kinds: Sequence[Any], values: Any) -> Any:
    arguments = []
    parameters = inspect.signature(function).parameters.values()
    for parameter, kind, value in zip(parameters, kinds, values, strict=True):
        argument = _wrap(context, builder, kind, value)
        loads = isinstance(argument, Cell) and parameter.annotation is not Cell
        arguments.append(argument.load() if loads else argument)
    return function(*arguments)


def _wrap(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, PacketType):
        parts = range(len(kind.kind.parts))
        return kind.kind.join([Lanes(builder, builder.extract_value(value, p)) for p in parts])
    if isinstance(kind, types.Record):
        return _cell(builder, value, as_dtype(kind))
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        strides = [Lanes(builder, s) for s in cgutils.unpack_tuple(builder, array.strides)]
        return Table(_cell(builder, array.data, as_dtype(kind.dtype)), strides)
    if isinstance(kind, types.Integer):
        value = context.cast(builder, value, kind, types.int64)
    return Lanes(builder, value)


def _cell(builder: ir.IRBuilder, address: ir.Value, dtype: np.dtype[Any]) -> Cell:
    if dtype.names is None:
        return Cell(builder, address, Lanes, 1, dtype)
    return Cell(builder, address, Packet.kinds[dtype.names], dtype[0].shape[0], dtype[0].base)


def _is_packet(kind: Any) -> bool:
    stored = isinstance(kind, types.Record) and tuple(kind.fields) in Packet.kinds
    return stored or isinstance(kind, PacketType)


def _add_operator(operation: Callable[[Any, Any], Any]) -> None:
    def typer(left: Any, right: Any) -> Any:
        if _is_packet(left) or _is_packet(right):
            return _result_type(operation, (left, right))
        return None

    type_callable(operation)(lambda _: typer)
    packets, scalars = (PacketType, types.Record), (types.Number, types.Boolean)
    for left in packets + scalars:
        for right in packets + scalars if left in packets else packets:
            lower_builtin(operation, left, right)(_lowering(operation))


def _add_unary_operator(operation: Callable[[Any], Any]) -> None:
    def typer(operand: Any) -> Any:
        return _result_type(operation, (operand,)) if _is_packet(operand) else None

    type_callable(operation)(lambda _: typer)
    for packet in PacketType, types.Record:
        lower_builtin(operation, packet)(_lowering(operation))


for _name in ("neg", "invert", "abs"):
    _add_unary_operator(abs if _name == "abs" else getattr(operator, _name))
for _name in ("add", "sub", "mul", "truediv", "and_", "or_", "iadd", "imul", "iand", "ior"):
    _add_operator(getattr(operator, _name))
for _name in ("lt", "le", "eq", "ge", "gt"):
    _add_operator(getattr(operator, _name))


@type_callable(operator.setitem)  # type: ignore[untyped-decorator]
def _type_assignment(_: Any) -> Any:
    def typer(array: Any, index: Any, value: Any) -> Any:
        stored = isinstance(array, types.Array) and _is_packet(array.dtype)
        return types.none if stored and isinstance(value, PacketType) else None

    return typer


def _lower_assignment(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
    array, index, value = signature.args
    element = context.get_function(operator.getitem, array.dtype(array, index))(builder, values[:2])
    _wrap(context, builder, array.dtype, element).store(_wrap(context, builder, value, values[2]))
    return context.get_dummy_value()


lower_builtin(operator.setitem, types.Array, types.Any, PacketType)(_lower_assignment)

where = traced(lanes.where)
maximum = traced(lanes.maximum)
minimum = traced(lanes.minimum)
take = traced(Table.take)
put = traced(Table.put)
any_lane = traced(Lanes.any)
load_down = traced(Table.load_down)
store_down = traced(Table.store_down)
lane_sum = traced(lambda x: x.fold(1))
lane_max = traced(lambda x: x.fold(1, lanes.maximum))

# A run is several cells' worth of lanes in one packet: neighbouring states, or neighbouring steps.
run_length = traced(lambda run, cell: run.split()[0].full(run.width // cell.width).pick([0]))
run_offsets = traced(lambda run, cell: run.split()[0].counting(cell.width))
widened = traced(lambda cell: cell.repeated(lanes.WIDTH))
run_sum = traced(lambda run, cell: run.fold(cell.width))


@traced
def load_run(first: Cell, like: Packet) -> Any:
    return first.load_run(like)


@traced
def store_run(first: Cell, run: Packet) -> None:
    first.store_run(run)


@traced
def clip(rows: Lanes, count: Lanes) -> Any:
    """The nearest index from 0 to `count` - 1."""
    return lanes.maximum(lanes.minimum(rows, count - 1), 0)


@traced
def is_nan(x: Lanes) -> Any:
    return ~(x == x)


@traced
def is_finite(x: Lanes) -> Any:
    return abs(x) < math.inf


@traced
def is_whole(x: Lanes) -> Any:
    """From 2**52 up every double is whole, and below it adding 2**52 rounds to one."""
    size = abs(x)
    return (((size + 2.0**52) - 2.0**52 == size) | (size >= 2.0**52)) & (size < math.inf)


@traced
def to_index(x: Lanes) -> Any:
    """A whole number from 0 to 2**52 as an integer. Anything else gives an arbitrary one."""
    return (x + 2.0**52).bits() & (2**52 - 1)


@traced
def load(element: Packet) -> Packet:
    """The value that an array element holds now."""
    return element


@traced
def store(element: Cell, value: Packet) -> None:
    element.store(value)


@traced
def spread(value: Lanes, like: Packet) -> Lanes:
    """A scalar in as many lanes as `like` has."""
    return value.repeated(like.width)
