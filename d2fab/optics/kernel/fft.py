"""Emits mixed-radix FFTs that transform every lane at once.

Forward transforms decimate in frequency and inverse ones in time, so a spectrum stays in digit-reversed order and
nothing is ever sorted. Neither direction is normalised.
"""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from operator import add

from llvmlite import ir

from d2fab.optics.kernel.vectors import FLOAT, FLOATS, Array, Complex, Emitter, Index

Load = Callable[[Index], Complex]
Store = Callable[[Index, Complex], None]


def radices(length: int) -> list[int]:
    """Factors of `length`, smallest first. Their product falls short if it has a prime factor above 5."""
    factors = []
    for radix in (8, 5, 4, 3, 2):
        while length % radix == 0:
            factors.append(radix)
            length //= radix
    return sorted(factors)


def fft_length(size: int) -> int:
    """The first length from `size` up that the kernel can transform."""
    return next(length for length in count(max(size, 2)) if math.prod(radices(length)) == length)


def frequency_order(length: int) -> list[int]:
    """The frequency that a forward transform leaves at each position."""
    order = [0]
    for radix in reversed(radices(length)):
        order = [digit + radix * rest for digit in range(radix) for rest in order]
    return order


def _butterfly(values: list[Complex], sign: int) -> list[Complex]:
    """A DFT of 1, 2, 4, 8 or an odd number of values, with exp(sign 2πj k n / size)."""
    size = len(values)
    if size == 1:
        return values
    if size % 2:
        return _odd_butterfly(values, sign)
    evens = _butterfly(values[::2], sign)
    odds = [_turn(value, 8 * k // size, sign) for k, value in enumerate(_butterfly(values[1::2], sign))]
    pairs = list(zip(evens, odds, strict=True))
    return [even + odd for even, odd in pairs] + [even - odd for even, odd in pairs]


def _turn(value: Complex, eighths: int, sign: int) -> Complex:
    if eighths >= 2:
        value = value.times_j(sign)
    return (value + value.times_j(sign)).scaled(math.sqrt(0.5)) if eighths % 2 else value


def _odd_butterfly(values: list[Complex], sign: int) -> list[Complex]:
    """Outputs k and size - k share their cosine and sine sums."""
    size = len(values)
    half = range(1, size // 2 + 1)
    sums = {n: values[n] + values[-n] for n in half}
    differences = {n: values[n] - values[-n] for n in half}
    outputs = [reduce(add, sums.values(), values[0])] * size
    for k in half:
        angle = math.tau * k / size
        cosines = reduce(add, (sums[n].scaled(math.cos(angle * n)) for n in half), values[0])
        sines = reduce(add, (differences[n].scaled(math.sin(angle * n)) for n in half)).times_j(sign)
        outputs[k], outputs[-k] = cosines + sines, cosines - sines
    return outputs


@dataclass(frozen=True)
class _Pass:
    """Butterflies over blocks of `span` values. `apply` gets the values, their offset and their block's start."""

    radix: int
    span: int
    apply: Callable[[list[Complex], Index, Index], list[Complex]]


class Fft:
    """Transforms of one length, worked in place in `line`."""

    def __init__(self, emit: Emitter, length: int, line: Array) -> None:
        self.emit, self.length, self.line = emit, length, line
        self._roots = self._root_table()
        factors = radices(length)
        self._stages = [(radix, math.prod(factors[stage:])) for stage, radix in enumerate(factors)]

    def half_bin(self, position: Index) -> Complex:
        """exp(-πj position / length): a factor that moves the spectrum by half a bin."""
        re = self.emit.offset(self._roots, position, 2)
        return Complex(self.emit, self.emit.broadcast(re), self.emit.broadcast(self.emit.offset(re, 1)))

    def forward(self, load: Load) -> None:
        self._run(self._passes(self._forward_step), load, self.line.__setitem__)

    def inverse(self, store: Store, load: Load | None = None) -> None:
        self._run(self._passes(self._inverse_step)[::-1], load or self.line.__getitem__, store)

    def filter(self, load: Load, transfer: Array, store: Store) -> None:
        """Forward, multiply, inverse. The two innermost passes and the product happen in registers."""

        def turn_round(values: list[Complex], _: Index, start: Index) -> list[Complex]:
            block = transfer.part(start)
            return _butterfly([value * block[k] for k, value in enumerate(_butterfly(values, -1))], 1)

        *down, _ = self._passes(self._forward_step)
        *up, _ = self._passes(self._inverse_step)
        self._run([*down, _Pass(*self._stages[-1], turn_round), *up[::-1]], load, store)

    def _passes(self, step: Callable[[int, list[Complex], Index, Index], list[Complex]]) -> list[_Pass]:
        return [_Pass(radix, span, partial(step, span)) for radix, span in self._stages]

    def _forward_step(self, span: int, values: list[Complex], offset: Index, _: Index) -> list[Complex]:
        return self._twiddled(_butterfly(values, -1), span, offset, conjugate=False)

    def _inverse_step(self, span: int, values: list[Complex], offset: Index, _: Index) -> list[Complex]:
        return _butterfly(self._twiddled(values, span, offset, conjugate=True), 1)

    def _twiddled(self, values: list[Complex], span: int, offset: Index, conjugate: bool) -> list[Complex]:
        if span == len(values):
            return values
        twiddled = values[:1]
        for k, value in enumerate(values[1:], start=1):
            root = self.half_bin(self.emit.index(0, offset, 2 * k * self.length // span))
            twiddled.append(value * (root.conjugate() if conjugate else root))
        return twiddled

    def _run(self, passes: list[_Pass], load: Load, store: Store) -> None:
        emit = self.emit
        for number, each in enumerate(passes):
            read = load if number == 0 else self.line.__getitem__
            write = store if number == len(passes) - 1 else self.line.__setitem__
            stride = each.span // each.radix
            with emit.loop(stride) as offset, emit.loop(self.length // each.span) as block:
                start = emit.index(offset, block, each.span)
                positions = [emit.index(start, k, stride) for k in range(each.radix)]
                results = each.apply([read(position) for position in positions], offset, start)
                for position, result in zip(positions, results, strict=True):
                    write(position, result)

    def _root_table(self) -> ir.Value:
        roots = [cmath.exp(-1j * math.pi * k / self.length) for k in range(2 * self.length)]
        floats = [part for root in roots for part in (root.real, root.imag)]
        module, kind = self.emit.function.module, ir.ArrayType(FLOAT, len(floats))
        table = ir.GlobalVariable(module, kind, module.get_unique_name("roots"))
        table.initializer, table.global_constant, table.linkage = kind(floats), True, "internal"
        return table.bitcast(FLOATS)
