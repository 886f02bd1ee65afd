"""Complex vectors, arrays of them and loops, as a thin layer over LLVM's IR builder.

A *vector* is the content of one SIMD register: 4, 8 or 16 floats, called its *lanes*. One instruction acts on all
lanes alike. An `ir.Value` stands for a number or a vector that will exist only when the compiled code runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import TypeAlias

from llvmlite import ir

FLOAT = ir.FloatType()
INDEX = ir.IntType(64)
FLOATS = FLOAT.as_pointer()
INDICES = INDEX.as_pointer()
INT32 = ir.IntType(32)
_CACHE_LINE = 16  # floats
_MAY_FUSE = ("contract", "nsz")  # multiply-adds, but no reordering: results stay reproducible

Index: TypeAlias = int | ir.Value  # known now, or only when the code runs


def _is(index: Index, number: int) -> bool:
    return isinstance(index, int) and index == number


def _value(index: Index) -> ir.Value:
    return INDEX(index) if isinstance(index, int) else index


# llvmlite is slow to make a constant vector and to write it as text, and the same few come up again and again.
@lru_cache(1024)
def _uniform(lanes: int, value: float) -> ir.Constant:
    return ir.VectorType(FLOAT, lanes)([value] * lanes)


@cache
def _picks(picks: tuple[int, ...]) -> ir.Constant:
    return ir.VectorType(INT32, len(picks))(list(picks))


class Emitter:
    """Writes the body of one function, which returns nothing and works on vectors of `lanes` floats.

    Attributes:
        function: The function that is being written.
        builder: LLVM's own builder, for the instructions that have no method here.
        vector: The type of a vector.
    """

    def __init__(self, module: ir.Module, name: str, arguments: list[ir.Type], lanes: int) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), name)
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.lanes = lanes
        self.vector = ir.VectorType(FLOAT, lanes)

    def index(self, base: Index, count: Index = 0, stride: Index = 1) -> ir.Value:
        """Return the integer base + count × stride. What Python can work out takes no instruction, and so no time."""
        if isinstance(count, int) and isinstance(stride, int):
            product: Index = count * stride
        else:
            product = count if _is(stride, 1) else self.builder.mul(_value(count), _value(stride))
        if isinstance(base, int) and isinstance(product, int):
            return INDEX(base + product)
        if _is(base, 0) or _is(product, 0):
            return _value(product if _is(base, 0) else base)
        return self.builder.add(_value(base), _value(product))

    def from_the_end(self, step: Index, count: Index) -> ir.Value:
        """Return count - 1 - step, which runs through a loop's numbers backwards."""
        last = self.index(count, -1)
        return self.index(last, step, -1)

    def offset(self, pointer: ir.Value, count: Index, stride: Index = 1) -> ir.Value:
        """Return the address that lies count × stride elements after `pointer`."""
        return self.builder.gep(pointer, [self.index(0, count, stride)])

    def skip(self, pointer: ir.Value, count: Index, length: Index, floats: int) -> ir.Value:
        """Return the address that lies `count` runs of `length` entries after `pointer`, each of so many `floats`."""
        if isinstance(length, int):
            return self.offset(pointer, count, length * floats)
        return self.offset(pointer, self.index(0, count, length), floats)

    @contextmanager
    def loop(self, count: Index) -> Iterator[ir.Value]:
        """Repeat what the `with` block emits `count` times, but at least once. The counter starts at 0."""
        builder = self.builder
        entry = builder.block
        body = builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        counter = builder.phi(INDEX)
        counter.add_incoming(INDEX(0), entry)
        yield counter
        following = builder.add(counter, INDEX(1))
        counter.add_incoming(following, builder.block)
        more = builder.icmp_signed("<", following, self.index(count))
        done = builder.append_basic_block()
        builder.cbranch(more, body, done)
        builder.position_at_end(done)

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """Return a + b in each lane."""
        return self.builder.fadd(a, b, flags=_MAY_FUSE)

    def subtract(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """Return a - b in each lane."""
        return self.builder.fsub(a, b, flags=_MAY_FUSE)

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        """Return a b in each lane."""
        return self.builder.fmul(a, b, flags=_MAY_FUSE)

    def multiply_add(self, a: ir.Value, b: ir.Value, to: ir.Value, sign: int = 1) -> ir.Value:
        """Return to ± a b in one instruction. Left to itself, LLVM would not fuse a product that it needs twice."""
        signed = a if sign > 0 else self.builder.fneg(a)
        return self.builder.call(self._fmuladd, [signed, b, to])

    @cached_property
    def _fmuladd(self) -> ir.Function:
        signature = ir.FunctionType(self.vector, [self.vector] * 3)
        return self.function.module.declare_intrinsic(f"llvm.fmuladd.v{self.lanes}f32", fnty=signature)

    def constant(self, value: float) -> ir.Value:
        """Return a vector with this known number in every lane."""
        return _uniform(self.lanes, float(value))

    def shuffle(self, a: ir.Value, b: ir.Value, picks: list[int]) -> ir.Value:
        """Return the vector of the lanes that `picks` names. The lanes of `b` are numbered after those of `a`."""
        return self.builder.shuffle_vector(a, b, _picks(tuple(picks)))

    def broadcast(self, pointer: ir.Value) -> ir.Value:
        """Return a vector with the float at this address in every lane."""
        return self.splat(self.builder.load(pointer))

    def splat(self, value: ir.Value) -> ir.Value:
        """Return a vector with this float in every lane."""
        first = self.builder.insert_element(self.vector(ir.Undefined), value, INT32(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def global_constant(self, value: ir.Constant) -> ir.GlobalVariable:
        """Store a constant beside the code, and return its address."""
        module = self.function.module
        variable = ir.GlobalVariable(module, value.type, module.get_unique_name("table"))
        variable.initializer = value
        variable.global_constant = True
        variable.linkage = "internal"
        return variable

    def table(self, floats: list[float]) -> ir.Value:
        """Store these numbers beside the code, and return the address of the first."""
        return self.global_constant(ir.ArrayType(FLOAT, len(floats))(floats)).bitcast(FLOATS)

    def prefetch(self, pointer: ir.Value, floats: int) -> None:
        """Ask for memory to be brought into the second-level cache. A bad address does no harm."""
        signature = ir.FunctionType(ir.VoidType(), [FLOATS, INT32, INT32, INT32])
        function = self.function.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        to_read = INT32(0)
        second_level = INT32(2)
        as_data = INT32(1)
        for start in range(0, floats, _CACHE_LINE):
            self.builder.call(function, [self.offset(pointer, start), to_read, second_level, as_data])

    def transpose(self, rows: list[ir.Value]) -> list[ir.Value]:
        """Transpose each square matrix that these vectors hold side by side.

        The squares have a side of `len(rows)`, which is a power of 2. Off-diagonal blocks of 1 × 1 are exchanged
        first, then those of 2 × 2, and so on.
        """
        rows = list(rows)
        lanes = range(self.lanes)
        for power in range(len(rows).bit_length() - 1):
            side = 1 << power
            upper_picks = [self.lanes + lane - side if lane & side else lane for lane in lanes]
            lower_picks = [self.lanes + lane if lane & side else lane + side for lane in lanes]
            for row in range(len(rows)):
                if not row & side:
                    upper = rows[row]
                    lower = rows[row + side]
                    rows[row] = self.shuffle(upper, lower, upper_picks)
                    rows[row + side] = self.shuffle(upper, lower, lower_picks)
        return rows


@dataclass(frozen=True)
class Complex:
    """One complex number in each lane, as a vector of real parts and one of imaginary parts.

    Arithmetic on it emits instructions.
    """

    emit: Emitter
    re: ir.Value
    im: ir.Value

    @classmethod
    def zero(cls, emit: Emitter) -> Complex:
        """Return 0 in every lane."""
        return cls(emit, emit.constant(0), emit.constant(0))

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.emit, self.emit.add(self.re, other.re), self.emit.add(self.im, other.im))

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.emit, self.emit.subtract(self.re, other.re), self.emit.subtract(self.im, other.im))

    def __mul__(self, other: Complex) -> Complex:
        emit = self.emit
        re = emit.subtract(emit.multiply(self.re, other.re), emit.multiply(self.im, other.im))
        im = emit.add(emit.multiply(self.re, other.im), emit.multiply(self.im, other.re))
        return Complex(emit, re, im)

    def conjugate(self) -> Complex:
        """Return the complex conjugate. The sign merges into the next product."""
        return Complex(self.emit, self.re, self.emit.builder.fneg(self.im))

    def scaled(self, factor: ir.Value) -> Complex:
        """Return this times a real vector."""
        return Complex(self.emit, self.emit.multiply(self.re, factor), self.emit.multiply(self.im, factor))

    def where(self, condition: ir.Value, otherwise: Complex) -> Complex:
        """Return this in the lanes where the `condition` holds, and `otherwise` in the rest."""
        select = self.emit.builder.select
        return Complex(self.emit, select(condition, self.re, otherwise.re), select(condition, self.im, otherwise.im))


@dataclass(frozen=True)
class Array:
    """Complex vectors in memory, as floats of the shape [index, re or im, lane].

    Reading `array[index]` emits loads, and assigning to it emits stores.
    """

    emit: Emitter
    pointer: ir.Value

    def part(self, count: Index, length: Index = 1) -> Array:
        """Return the array that starts after `count` runs of `length` complex vectors."""
        return Array(self.emit, self.emit.skip(self.pointer, count, length, 2 * self.emit.lanes))

    def __getitem__(self, index: Index) -> Complex:
        re, im = (self.emit.builder.load(half, align=4) for half in self._halves(index))
        return Complex(self.emit, re, im)

    def __setitem__(self, index: Index, value: Complex) -> None:
        for half, vector in zip(self._halves(index), (value.re, value.im), strict=True):
            self.emit.builder.store(vector, half, align=4)

    def prefetch(self, index: Index) -> None:
        """Ask for an entry to be brought into the cache."""
        self.emit.prefetch(self.part(index).pointer, 2 * self.emit.lanes)

    def address(self, index: Index) -> ir.Value:
        """Return the address of an entry's vector of real parts."""
        return self.emit.builder.bitcast(self.part(index).pointer, self.emit.vector.as_pointer())

    def _halves(self, index: Index) -> list[ir.Value]:
        real_parts = self.address(index)
        return [real_parts, self.emit.offset(real_parts, 1)]


@dataclass(frozen=True)
class Stream(Array):
    """An array that is too large for the cache, and is worked through in strips that lie `ahead` entries apart.

    Each access also asks for the same entry of the next strip. That memory then arrives while the processor computes.
    """

    ahead: int

    def __getitem__(self, index: Index) -> Complex:
        self.prefetch(self.emit.index(index, self.ahead))
        return super().__getitem__(index)

    def __setitem__(self, index: Index, value: Complex) -> None:
        self.prefetch(self.emit.index(index, self.ahead))
        super().__setitem__(index, value)

    @classmethod
    def of(cls, array: Array, ahead: int) -> Stream:
        """Return the same memory as `array`."""
        return cls(array.emit, array.pointer, ahead)
