"""Complex vectors, arrays of them and loops, as a thin layer over LLVM's IR builder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from llvmlite import ir

FLOAT = ir.FloatType()
INDEX = ir.IntType(64)
FLOATS = FLOAT.as_pointer()
INDICES = INDEX.as_pointer()
_LANE = ir.IntType(32)
_CACHE_LINE = 16  # floats
_MAY_FUSE = ("contract", "nsz")  # multiply-adds, but no reordering: results stay reproducible

Index: TypeAlias = int | ir.Value


class Emitter:
    """Writes the body of one function that works on vectors of `lanes` floats."""

    def __init__(self, module: ir.Module, name: str, arguments: list[ir.Type], lanes: int) -> None:
        self.function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), name)
        self.function.attributes.add("nounwind")
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self.lanes = lanes
        self.vector = ir.VectorType(FLOAT, lanes)

    def index(self, base: Index, count: Index = 0, stride: Index = 1) -> ir.Value:
        """base + count * stride"""
        base, count, stride = (INDEX(term) if isinstance(term, int) else term for term in (base, count, stride))
        return self.builder.add(base, self.builder.mul(count, stride))

    def offset(self, pointer: ir.Value, count: Index, stride: Index = 1) -> ir.Value:
        return self.builder.gep(pointer, [self.index(0, count, stride)])

    @contextmanager
    def loop(self, count: Index) -> Iterator[ir.Value]:
        """Repeat what the block emits `count` times, at least once."""
        builder = self.builder
        entry, body = builder.block, builder.append_basic_block()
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
        return self.builder.fadd(a, b, flags=_MAY_FUSE)

    def subtract(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fsub(a, b, flags=_MAY_FUSE)

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.fmul(a, b, flags=_MAY_FUSE)

    def multiply_add(self, a: ir.Value, b: ir.Value, to: ir.Value, sign: int = 1) -> ir.Value:
        """to ± a b. Left to itself, LLVM would not fuse a product that it needs twice."""
        kind = ir.FunctionType(self.vector, [self.vector] * 3)
        function = self.function.module.declare_intrinsic(f"llvm.fmuladd.v{self.lanes}f32", fnty=kind)
        return self.builder.call(function, [a if sign > 0 else self.builder.fneg(a), b, to])

    def constant(self, value: float) -> ir.Value:
        return self.vector([float(value)] * self.lanes)

    def shuffle(self, a: ir.Value, b: ir.Value, picks: list[int]) -> ir.Value:
        """Lanes of a and b, numbered through both."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(_LANE, self.lanes)(picks))

    def broadcast(self, pointer: ir.Value) -> ir.Value:
        return self.splat(self.builder.load(pointer))

    def splat(self, value: ir.Value) -> ir.Value:
        first = self.builder.insert_element(self.vector(ir.Undefined), value, _LANE(0))
        return self.shuffle(first, first, [0] * self.lanes)

    def global_constant(self, value: ir.Constant) -> ir.GlobalVariable:
        module = self.function.module
        variable = ir.GlobalVariable(module, value.type, module.get_unique_name("table"))
        variable.initializer, variable.global_constant, variable.linkage = value, True, "internal"
        return variable

    def table(self, floats: list[float]) -> ir.Value:
        return self.global_constant(ir.ArrayType(FLOAT, len(floats))(floats)).bitcast(FLOATS)

    def prefetch(self, pointer: ir.Value, floats: int) -> None:
        """Into the second-level cache. A bad address does no harm."""
        kind = ir.FunctionType(ir.VoidType(), [FLOATS, _LANE, _LANE, _LANE])
        function = self.function.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        for start in range(0, floats, _CACHE_LINE):
            self.builder.call(function, [self.offset(pointer, start), _LANE(0), _LANE(2), _LANE(1)])

    def transpose(self, rows: list[ir.Value]) -> list[ir.Value]:
        """Transpose each square that the vectors hold side by side, by swapping ever larger off-diagonal blocks."""
        rows, lanes = list(rows), range(self.lanes)
        for bit in (1 << power for power in range(len(rows).bit_length() - 1)):
            upper = [self.lanes + lane - bit if lane & bit else lane for lane in lanes]
            lower = [self.lanes + lane if lane & bit else lane + bit for lane in lanes]
            for row in (row for row in range(len(rows)) if not row & bit):
                pair = rows[row], rows[row + bit]
                rows[row], rows[row + bit] = self.shuffle(*pair, upper), self.shuffle(*pair, lower)
        return rows


@dataclass(frozen=True)
class Complex:
    """One complex number in each lane. Arithmetic on it emits instructions."""

    emit: Emitter
    re: ir.Value
    im: ir.Value

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.emit, self.emit.add(self.re, other.re), self.emit.add(self.im, other.im))

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.emit, self.emit.subtract(self.re, other.re), self.emit.subtract(self.im, other.im))

    def __mul__(self, other: Complex) -> Complex:
        emit = self.emit
        re = emit.subtract(emit.multiply(self.re, other.re), emit.multiply(self.im, other.im))
        im = emit.add(emit.multiply(self.re, other.im), emit.multiply(self.im, other.re))
        return Complex(emit, re, im)

    def scaled(self, factor: float) -> Complex:
        constant = self.emit.constant(factor)
        return Complex(self.emit, self.emit.multiply(self.re, constant), self.emit.multiply(self.im, constant))

    def conjugate(self) -> Complex:
        return Complex(self.emit, self.re, self.emit.builder.fneg(self.im))

    def times_j(self, sign: int) -> Complex:
        negate = self.emit.builder.fneg
        return (
            Complex(self.emit, negate(self.im), self.re) if sign > 0 else Complex(self.emit, self.im, negate(self.re))
        )


@dataclass(frozen=True)
class Array:
    """Complex vectors in memory, each as its real lanes followed by its imaginary lanes."""

    emit: Emitter
    pointer: ir.Value

    def part(self, count: Index, length: Index = 1) -> Array:
        """The array that starts after `count` runs of `length` vectors."""
        vectors = self.emit.index(0, count, length)
        return Array(self.emit, self.emit.offset(self.pointer, vectors, 2 * self.emit.lanes))

    def __getitem__(self, index: Index) -> Complex:
        re, im = (self.emit.builder.load(half, align=4) for half in self._halves(index))
        return Complex(self.emit, re, im)

    def __setitem__(self, index: Index, value: Complex) -> None:
        for half, vector in zip(self._halves(index), (value.re, value.im), strict=True):
            self.emit.builder.store(vector, half, align=4)

    def address(self, index: Index) -> ir.Value:
        """Of the real lanes."""
        return self.emit.builder.bitcast(self.part(index).pointer, self.emit.vector.as_pointer())

    def _halves(self, index: Index) -> list[ir.Value]:
        return [self.address(index), self.emit.offset(self.address(index), 1)]
