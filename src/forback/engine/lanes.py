"""Vector lanes: the only module that writes LLVM instructions.

A `Lanes` holds one value for each of several sequences. Its operators run while a kernel is being
compiled, and each emits one vector instruction. A single lane is a plain scalar.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from forback.engine.compiling import CPU_FEATURES

WIDTH = 8 if "+avx" in CPU_FEATURES.split(",") else 4
"""Sequences that advance together: one AVX-512 register, or two of any narrower kind."""

REGISTER = 8 if "+avx512f" in CPU_FEATURES.split(",") else WIDTH // 2
"""Doubles in one hardware register."""

_DOUBLE, _INT, _INDEX = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class Packet:
    """A value made of one or more `Lanes`, its parts, that kernels keep in structured arrays."""

    parts: ClassVar[tuple[str, ...]]
    kinds: ClassVar[dict[tuple[str, ...], type[Packet]]] = {}
    _dtypes: ClassVar[dict[tuple[type, int], np.dtype[Any]]] = {}

    def __init_subclass__(cls) -> None:
        if "parts" in vars(cls):
            Packet.kinds[cls.parts] = cls

    @classmethod
    def dtype(cls, width: int = 1) -> np.dtype[Any]:
        """The array element that holds `width` lanes of this kind."""
        if (cls, width) not in cls._dtypes:
            cls._dtypes[cls, width] = np.dtype([(p, np.float64, (width,)) for p in cls.parts])
        return cls._dtypes[cls, width]

    @classmethod
    def join(cls, parts: Sequence[Lanes]) -> Self:
        return cls(*parts)

    def split(self) -> list[Lanes]:
        return list(vars(self).values())

    @property
    def width(self) -> int:
        return self.split()[0].width

    def pick(self, lanes: Sequence[int]) -> Self:
        """The chosen lanes, in the order given."""
        return self.join([part.pick(lanes) for part in self.split()])

    def repeated(self, width: int) -> Self:
        """All the lanes, again and again until there are `width`."""
        lanes = [lane % self.width for lane in range(width)]
        return self if width == self.width else self.pick(lanes)

    def fold(self, width: int, combine: Callable[[Any, Any], Any] = operator.add) -> Any:
        """Combine the lanes that lie a multiple of `width` apart."""
        half = self.width // width // 2 * width
        if not half:
            return self
        folded = combine(self.pick(range(half)), self.pick(range(half, 2 * half)))
        folded = folded.fold(width, combine)
        odd = range(2 * half, self.width)
        return combine(folded, self.pick(odd)) if odd else folded


def _arithmetic(on_floats: str, on_integers: str = "", reflected: bool = False) -> Any:
    def apply(self: Lanes, other: Lanes | float) -> Lanes:
        left, right = _align(other, self) if reflected else _align(self, other)
        if left.element != _DOUBLE:
            return self.new(getattr(self.builder, on_integers)(left.value, right.value))
        # "contract" allows fused multiply-add and assumes nothing about infinities or NaN.
        emit = getattr(self.builder, on_floats)
        return self.new(emit(left.value, right.value, flags=["contract"]))

    return apply


def _comparison(symbol: str) -> Any:
    def apply(self: Lanes, other: Lanes | float) -> Lanes:
        left, right = _align(self, other)
        compare = self.builder.fcmp_ordered if left.element == _DOUBLE else self.builder.icmp_signed
        return self.new(compare(symbol, left.value, right.value))

    return apply


@dataclass(eq=False)
class Lanes(Packet):
    """A float, an integer or a truth value in each lane."""

    builder: ir.IRBuilder
    value: ir.Value
    parts = ("lanes",)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)
    __and__, __or__ = _arithmetic("", "and_"), _arithmetic("", "or_")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__, __eq__ = _comparison("<"), _comparison("<="), _comparison("==")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")

    @classmethod
    def join(cls, parts: Sequence[Lanes]) -> Any:
        return parts[0]

    def split(self) -> list[Lanes]:
        return [self]

    @property
    def width(self) -> int:
        return getattr(self.value.type, "count", 1)

    @property
    def element(self) -> ir.Type:
        return getattr(self.value.type, "element", self.value.type)

    def new(self, value: ir.Value) -> Lanes:
        return Lanes(self.builder, value)

    def full(self, number: float) -> Lanes:
        """A constant as wide as this value."""
        kind = _DOUBLE if isinstance(number, float) else _INT
        return self.new(kind(number)).repeated(self.width)

    def counting(self, width: int) -> Lanes:
        """In each lane, how many whole times `width` fits into its position."""
        counts = [self.new(_INT(lane // width)) for lane in range(self.width)]
        return _pack(counts)

    def constant(self, value: int) -> Lanes:
        return self.full(float(value))

    def __neg__(self) -> Lanes:
        return self.new(self.builder.fneg(self.value))

    def __invert__(self) -> Lanes:
        return self.new(self.builder.not_(self.value))

    def __abs__(self) -> Lanes:
        size: Lanes = (self.bits() & (2**63 - 1)).bits()
        return size

    def bits(self) -> Lanes:
        """The same 64 bits, read as integers if they were floats and the other way round."""
        kind = _INT if self.element == _DOUBLE else _DOUBLE
        return self.new(self.builder.bitcast(self.value, _vector(kind, self.width)))

    def pick(self, lanes: Sequence[int]) -> Lanes:
        if len(lanes) == 1:
            if self.width == 1:
                return self
            return self.new(self.builder.extract_element(self.value, _INDEX(lanes[0])))
        source = _pack([self, self]).value if self.width == 1 else self.value
        order = ir.VectorType(_INDEX, len(lanes))([_INDEX(lane) for lane in lanes])
        return self.new(self.builder.shuffle_vector(source, source, order))

    def any(self) -> Lanes:
        mask = self.builder.bitcast(self.value, ir.IntType(self.width))
        return self.new(self.builder.icmp_unsigned("!=", mask, mask.type(0)))


FLOATS = Lanes.dtype(WIDTH)
"""The array element that holds a float in every lane."""


def where(condition: Lanes, chosen: Any, other: Any) -> Any:
    """`chosen` in the lanes where `condition` holds and `other` in the rest."""
    if isinstance(chosen, Packet) and not isinstance(chosen, Lanes):
        pairs = zip(chosen.split(), other.split(), strict=True)
        return chosen.join([where(condition, *pair) for pair in pairs])
    values = (part.value for part in _align(condition, chosen, other))
    return condition.new(condition.builder.select(*values))


def maximum(first: Any, second: Any) -> Any:
    """The larger in each lane; `second` if either is NaN."""
    return where(first > second, first, second)


def minimum(first: Any, second: Any) -> Any:
    """The smaller in each lane; `second` if either is NaN."""
    return where(first < second, first, second)


@dataclass
class Cell:
    """One element of a structured array: the parts of a packet, one after the other."""

    builder: ir.IRBuilder
    address: ir.Value
    kind: type[Packet]
    width: int
    element: np.dtype[Any]

    def load(self) -> Any:
        values = (self.builder.load(address, align=1) for address in self._addresses())
        return self.kind.join([self._widened(value) for value in values])

    def store(self, packet: Packet) -> None:
        parts = packet.repeated(self.width).split()
        for address, part in zip(self._addresses(), parts, strict=True):
            self.builder.store(part.value, address, align=1)

    def load_run(self, like: Packet) -> Any:
        """This cell and those after it, side by side in a packet as wide as `like`."""
        order = self._run_order(like.width)
        address = self.builder.bitcast(self.address, _vector(_DOUBLE, len(order)).as_pointer())
        run = Lanes(self.builder, self.builder.load(address, align=1))
        places = sorted(range(len(order)), key=order.__getitem__)
        firsts = range(0, len(order), like.width)
        return self.kind.join([run.pick(places[first : first + like.width]) for first in firsts])

    def store_run(self, packet: Packet) -> None:
        """The inverse of `load_run`."""
        run = _concatenate(packet.split()).pick(self._run_order(packet.width)).value
        self.builder.store(run, self.builder.bitcast(self.address, run.type.as_pointer()), align=1)

    def moved(self, offset: Lanes) -> Cell:
        """The cell so many bytes further on."""
        first_byte = self.builder.bitcast(self.address, cgutils.voidptr_t)
        return replace(self, address=self.builder.gep(first_byte, [offset.value]))

    def _run_order(self, count: int) -> list[int]:
        """For each double of a run in memory, its place among a packet's parts end to end."""
        return [
            part * count + first + lane
            for first in range(0, count, self.width)
            for part in range(len(self.kind.parts))
            for lane in range(self.width)
        ]

    def _addresses(self) -> list[ir.Value]:
        floats = {4: ir.FloatType(), 8: _DOUBLE}
        size = self.element.itemsize
        kind = floats[size] if self.element.kind == "f" else ir.IntType(8 * size)
        first = self.builder.bitcast(self.address, kind.as_pointer())
        parts = (
            self.builder.gep(first, [_INT(i * self.width)]) for i in range(len(self.kind.parts))
        )
        return [self.builder.bitcast(p, _vector(kind, self.width).as_pointer()) for p in parts]

    def _widened(self, value: ir.Value) -> Lanes:
        if self.element.itemsize < 8:
            kind = _vector(_DOUBLE if self.element.kind == "f" else _INT, self.width)
            extend = {"f": "fpext", "i": "sext", "u": "zext"}[self.element.kind]
            value = getattr(self.builder, extend)(value, kind)
        return Lanes(self.builder, value)


@dataclass
class Table:
    """A two-dimensional array. Each lane can visit its own cell."""

    corner: Cell
    strides: Sequence[Lanes]

    def cell(self, row: Lanes | int, column: Lanes | int) -> Cell:
        return self.corner.moved(row * self.strides[0] + column * self.strides[1])

    def take(self, rows: Lanes, columns: Lanes) -> Any:
        lanes = range(max(rows.width, columns.width))
        cells = [self.cell(rows.pick([i]), columns.pick([i])).load() for i in lanes]
        if len(cells) == 1:
            return cells[0]
        loaded = [cell.pick([i]).split() for i, cell in enumerate(cells)]
        return self.corner.kind.join([_pack(part) for part in zip(*loaded, strict=True)])

    def put(self, rows: Lanes, column: Lanes, packet: Packet) -> None:
        """Lanes whose row is negative write nothing."""
        for lane in range(rows.width):
            row = rows.pick([lane])
            with rows.builder.if_then((row >= 0).value, likely=True):
                self.cell(row, column.pick([lane])).store(packet.pick([lane]))

    def load_down(self, row: Lanes, column: Lanes, like: Packet) -> Any:
        """The inverse of `store_down`, for a packet as wide as `like`."""
        if like.width == self.corner.width:
            return self.cell(row, column).load()
        return self.take(row + like.split()[0].counting(1), column)

    def store_down(self, row: Lanes, column: Lanes, packet: Packet) -> None:
        """Spread a packet down a column, over as many cells as it fills."""
        width = self.corner.width
        for i in range(packet.width // width):
            self.cell(row + i, column).store(packet.pick(range(i * width, (i + 1) * width)))


def _vector(element: ir.Type, width: int) -> ir.Type:
    return element if width == 1 else ir.VectorType(element, width)


def _pack(scalars: Sequence[Lanes]) -> Lanes:
    if len(scalars) == 1:
        return scalars[0]
    value = ir.VectorType(scalars[0].element, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        value = scalar.builder.insert_element(value, scalar.value, _INDEX(lane))
    return scalars[0].new(value)


def _concatenate(parts: Sequence[Lanes]) -> Lanes:
    if len(parts) == 1 or parts[0].width == 1:
        return _pack(parts)
    first, second = parts
    lanes = [_INDEX(lane) for lane in range(2 * first.width)]
    order = ir.VectorType(_INDEX, len(lanes))(lanes)
    return first.new(first.builder.shuffle_vector(first.value, second.value, order))


def _align(*operands: Lanes | float) -> list[Lanes]:
    """Bring operands to one width, and integers to floats if any operand is one."""
    model = max((x for x in operands if isinstance(x, Lanes)), key=lambda x: x.width)
    aligned = [x if isinstance(x, Lanes) else model.full(x) for x in operands]
    aligned = [x.repeated(model.width) for x in aligned]
    if all(x.element != _DOUBLE for x in aligned):
        return aligned
    floats = _vector(_DOUBLE, model.width)
    return [x.new(x.builder.sitofp(x.value, floats)) if x.element == _INT else x for x in aligned]
