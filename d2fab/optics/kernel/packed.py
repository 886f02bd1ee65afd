"""Vectors that hold the real parts of a strip in their first half and the imaginary parts in their second."""

from dataclasses import dataclass, replace
from typing import Self

from llvmlite import ir

from d2fab.optics.kernel.vectors import FLOAT, Emitter, Index


@dataclass(frozen=True)
class Strips:
    """Such vectors in memory: the same bytes as an `Array` of half as many lanes."""

    emit: Emitter
    pointer: ir.Value

    def part(self, count: Index, length: Index = 1) -> Self:
        return replace(self, pointer=self.emit.offset(self.pointer, self.emit.index(0, count, length), self.emit.lanes))

    def __getitem__(self, index: Index) -> ir.Value:
        return self.emit.builder.load(self._address(index), align=4)

    def __setitem__(self, index: Index, value: ir.Value) -> None:
        self.emit.builder.store(value, self._address(index), align=4)

    def stream(self, index: Index, value: ir.Value) -> None:
        """A store that leaves the caches alone. The memory must be aligned to whole vectors."""
        store = self.emit.builder.store(value, self._address(index), align=4 * self.emit.lanes)
        store.set_metadata("nontemporal", self.emit.function.module.add_metadata([ir.IntType(32)(1)]))

    def prefetch(self, first: Index, count: int) -> None:
        self.emit.prefetch(self.part(first).pointer, count * self.emit.lanes)

    def factor(self, index: Index, width: int | None = None) -> "Multiplier":
        """Entry `index`, if entries have `width` real parts and as many imaginary ones, repeated to fill a vector."""
        emit, width = self.emit, width or self.emit.lanes // 2
        kind, picks = ir.VectorType(FLOAT, width), [lane % width for lane in range(emit.lanes)]
        places = (emit.offset(self.pointer, emit.index(half, index, 2), width) for half in (0, 1))
        re, im = (emit.builder.load(emit.builder.bitcast(place, kind.as_pointer()), align=4) for place in places)
        return Multiplier(emit, emit.shuffle(re, re, picks), emit.multiply(emit.shuffle(im, im, picks), _signs(emit)))

    def _address(self, index: Index) -> ir.Value:
        return self.emit.builder.bitcast(self.part(index).pointer, self.emit.vector.as_pointer())


@dataclass(frozen=True)
class Multiplier:
    """A complex factor, as what multiplies a vector and what multiplies it with its halves exchanged."""

    emit: Emitter
    straight: ir.Value
    crossed: ir.Value

    def times(self, value: ir.Value, conjugated: bool = False) -> ir.Value:
        emit = self.emit
        straight = emit.multiply(value, self.straight)
        return emit.multiply_add(_exchanged(emit, value), self.crossed, straight, -1 if conjugated else 1)


def times_j(emit: Emitter, value: ir.Value) -> ir.Value:
    return emit.multiply(_exchanged(emit, value), _signs(emit))


def _exchanged(emit: Emitter, value: ir.Value) -> ir.Value:
    return emit.shuffle(value, value, [lane ^ emit.lanes // 2 for lane in range(emit.lanes)])


def _signs(emit: Emitter) -> ir.Value:
    return emit.vector([-1.0] * (emit.lanes // 2) + [1.0] * (emit.lanes // 2))
