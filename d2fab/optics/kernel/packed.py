"""Packed vectors, which hold the real parts of a strip in their first half and the imaginary parts in their second.

`shifted_fft` transforms real sequences. Given packed vectors, it transforms both parts of a field in one go. A complex
product is then formed with the halves exchanged:

    (a + j b) (p + j q)  is  [a | b] [p | p] + [b | a] [-q | q]
"""

from dataclasses import dataclass, replace
from typing import Self

from llvmlite import ir

from d2fab.optics.kernel.vectors import FLOAT, INT32, Emitter, Index


@dataclass(frozen=True)
class PackedArray:
    """Packed vectors in memory. They are the same bytes as an `Array` of half as many lanes."""

    emit: Emitter
    pointer: ir.Value

    def part(self, count: Index, length: Index = 1) -> Self:
        """Return the array that starts after `count` runs of `length` vectors."""
        return replace(self, pointer=self.emit.skip(self.pointer, count, length, self.emit.lanes))

    def __getitem__(self, index: Index) -> ir.Value:
        return self.emit.builder.load(self._address(index), align=4)

    def __setitem__(self, index: Index, value: ir.Value) -> None:
        self.emit.builder.store(value, self._address(index), align=4)

    def stream(self, index: Index, value: ir.Value) -> None:
        """Store a vector without displacing anything from the caches. The memory must be aligned to whole vectors."""
        store = self.emit.builder.store(value, self._address(index), align=4 * self.emit.lanes)
        store.set_metadata("nontemporal", self.emit.function.module.add_metadata([INT32(1)]))

    def prefetch(self, first: Index, count: int) -> None:
        """Ask for `count` vectors, from `first` on, to be brought into the cache."""
        self.emit.prefetch(self.part(first).pointer, count * self.emit.lanes)

    def multiplier(self, index: Index, width: int | None = None) -> "Multiplier":
        """Load an entry as a complex factor.

        Args:
            index: Which entry, of floats [entry, re or im, width].
            width: How many complex numbers an entry has, if fewer than a vector. They are repeated to fill one.
        """
        emit = self.emit
        count = width or emit.lanes // 2

        def load(part: int) -> ir.Value:
            address = emit.offset(self.pointer, emit.index(part, index, 2), count)
            return emit.builder.load(emit.builder.bitcast(address, ir.VectorType(FLOAT, count).as_pointer()), align=4)

        re = load(0)
        im = load(1)
        repeated = [lane % count for lane in range(emit.lanes)]
        straight = emit.shuffle(re, re, repeated)
        crossed = emit.multiply(emit.shuffle(im, im, repeated), _signs(emit))
        return Multiplier(emit, straight, crossed)

    def _address(self, index: Index) -> ir.Value:
        return self.emit.builder.bitcast(self.part(index).pointer, self.emit.vector.as_pointer())


@dataclass(frozen=True)
class Multiplier:
    """A complex factor p + j q for packed vectors.

    Attributes:
        straight: [p | p], which multiplies the vector as it is.
        crossed: [-q | q], which multiplies it with its halves exchanged.
    """

    emit: Emitter
    straight: ir.Value
    crossed: ir.Value

    def times(self, value: ir.Value, conjugated: bool = False) -> ir.Value:
        """Return a packed vector times this factor, or times its conjugate."""
        emit = self.emit
        straight = emit.multiply(value, self.straight)
        return emit.multiply_add(_exchanged(emit, value), self.crossed, straight, -1 if conjugated else 1)


def times_j(emit: Emitter, value: ir.Value) -> ir.Value:
    """Return j times a packed vector: [a | b] becomes [-b | a]."""
    return emit.multiply(_exchanged(emit, value), _signs(emit))


def _exchanged(emit: Emitter, value: ir.Value) -> ir.Value:
    half = emit.lanes // 2
    return emit.shuffle(value, value, [(lane + half) % emit.lanes for lane in range(emit.lanes)])


def _signs(emit: Emitter) -> ir.Value:
    half = emit.lanes // 2
    return emit.vector([-1.0] * half + [1.0] * half)
