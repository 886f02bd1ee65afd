"""Arrays of torch's complex numbers, whose real and imaginary parts alternate, as the kernel reads and writes them."""

from collections.abc import Sequence
from dataclasses import dataclass

from d2fab.optics.kernel.vectors import Array, Complex, Index


@dataclass(frozen=True)
class Planes:
    """Groups of `count` arrays of torch's complex numbers, each `size` vectors long."""

    memory: Array
    count: int
    size: Index

    def load(self, group: Index, at: Index) -> list[Complex]:
        """Return one vector from each array of a group."""
        floats = range(2 * self.memory.emit.lanes)
        return [_shuffled(place[0], floats[::2], floats[1::2]) for place in self._places(group, at)]

    def store(self, group: Index, at: Index, values: Sequence[Complex]) -> None:
        """Write one vector into each array of a group."""
        lanes = self.memory.emit.lanes
        picks = [k // 2 + k % 2 * lanes for k in range(2 * lanes)]
        for place, value in zip(self._places(group, at), values, strict=True):
            place[0] = _shuffled(value, picks[:lanes], picks[lanes:])

    def _places(self, group: Index, at: Index) -> list[Array]:
        first = self.memory.part(group, self.memory.emit.index(0, self.count, self.size)).part(at)
        return [first.part(number, self.size) for number in range(self.count)]


def _shuffled(value: Complex, first: Sequence[int], second: Sequence[int]) -> Complex:
    emit = value.emit
    return Complex(emit, *(emit.shuffle(value.re, value.im, list(picks)) for picks in (first, second)))
