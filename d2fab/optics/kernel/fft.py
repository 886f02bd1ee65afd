"""Emits mixed-radix Cooley-Tukey FFTs, which transform every lane at once.

    forward:  X(k) = Σ_n x(n) exp(-2πj k n / N)        inverse:  x(n) = Σ_k X(k) exp(+2πj k n / N)

Neither direction divides by N. A stage of radix r sees the sequence as an array [run, r, stride]. It multiplies each
value by a phase, its *twiddle factor*, and then takes a transform of r values, a *butterfly*, along the middle axis.

The forward stages leave the spectrum in digit-reversed order, and the inverse stages expect it so. Nothing is ever
sorted, because the transfer function can as well be stored in that order.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np

from d2fab.optics.kernel.lengths import radices
from d2fab.optics.kernel.scaled import ScaledComplex, ScaledReal, factor_table
from d2fab.optics.kernel.vectors import FLOATS, INDEX, Array, Complex, Emitter, Index

Load = Callable[[Index], Complex]  # emits the code that gives the value at a position
Store = Callable[[Index, Complex], None]  # emits the code that takes the value for a position
Scaled = TypeVar("Scaled", ScaledReal, ScaledComplex)


def frequency_order(length: int) -> list[int]:
    """Return the frequency k that a forward transform leaves at each position."""
    return _digit_reversed(radices(length))


def _digit_reversed(factors: Sequence[int]) -> list[int]:
    order = [0]
    for radix in reversed(factors):
        order = [digit + radix * rest for digit in range(radix) for rest in order]
    return order


def total(terms: Iterable[Scaled]) -> Scaled:
    """Emit the sum of one or more terms, from left to right."""
    return reduce(add, terms)


def butterfly(values: list[ScaledComplex], sign: int) -> list[ScaledComplex]:
    """Emit the transform X(k) = Σ_n x(n) exp(sign 2πj k n / r) of r values."""
    size = len(values)
    if size == 1:
        return values
    if size == 2:
        return [values[0] + values[1], values[0] - values[1]]
    prime = next(factor for factor in range(2, size + 1) if size % factor == 0)
    if prime == size:
        return _odd_butterfly(values, sign)
    prime_power = math.gcd(size, prime**size)
    if prime_power == size:
        return _twiddled_butterfly(values, sign, prime)
    return _coprime_butterfly(values, sign, prime_power)


def _twiddled_butterfly(values: list[ScaledComplex], sign: int, radix: int) -> list[ScaledComplex]:
    """Transform every `radix`-th value, and then join those transforms (Cooley and Tukey)."""
    size = len(values)
    parts = [butterfly(values[first::radix], sign) for first in range(radix)]
    joined = [
        butterfly([_turned(part[k], Fraction(first * k, size), sign) for first, part in enumerate(parts)], sign)
        for k in range(size // radix)
    ]
    return [results[digit] for digit in range(radix) for results in joined]


def _coprime_butterfly(values: list[ScaledComplex], sign: int, rows: int) -> list[ScaledComplex]:
    """Lay the values out as a table whose sides share no factor. Its 2-D transform needs no twiddle factors (Good)."""
    size = len(values)
    cols = size // rows
    table = [[values[(row * cols + col * rows) % size] for col in range(cols)] for row in range(rows)]
    along_rows = [butterfly(row, sign) for row in table]
    down_columns = [butterfly(list(column), sign) for column in zip(*along_rows, strict=True)]
    return [down_columns[k % cols][k % rows] for k in range(size)]


def _turned(value: ScaledComplex, cycles: Fraction, sign: int) -> ScaledComplex:
    """Multiply by exp(sign 2πj cycles). Whole quarter turns cost nothing."""
    quarters, rest = divmod(cycles, Fraction(1, 4))
    for _ in range(quarters):
        value = value.times_j(sign)
    return value.rotated(sign * float(rest)) if rest else value


def _odd_butterfly(values: list[ScaledComplex], sign: int) -> list[ScaledComplex]:
    """Take the plain sum, in which the outputs k and -k share their sums of cosines and of sines."""
    size = len(values)
    half = range(1, size // 2 + 1)
    sums = {n: values[n] + values[-n] for n in half}
    differences = {n: values[n] - values[-n] for n in half}
    outputs = [total([values[0], *sums.values()])] * size  # right for k = 0; the loop replaces the others
    for k in half:
        angle = math.tau * k / size
        cosines = total([values[0], *(sums[n].scaled(math.cos(angle * n)) for n in half)])
        sines = total(differences[n].scaled(math.sin(angle * n)) for n in half).times_j(sign)
        outputs[k] = cosines + sines
        outputs[-k] = cosines - sines
    return outputs


class Fft:
    """Emits transforms of one length, which work in place in `line`.

    The first stage reads through a function and the last writes through one, so that the caller's own work on each
    value needs no pass over memory of its own.

    The *outer* stage, which meets the samples, splits the line into `blocks`. The *inner* stages then finish one block
    at a time, while it lies in the fastest cache. A caller may work on a block's spectrum there too.
    """

    def __init__(self, emit: Emitter, length: int, line: Array) -> None:
        self._emit = emit
        self._length = length
        self._line = line
        factors = radices(length)
        self._radices = factors if len(factors) > 1 else (1, length)
        self.blocks = self._radices[0]

    def forward(self, load: Load) -> None:
        """Transform the values that `load` gives, and leave their spectrum in the line."""
        self.forward_outer(load)
        with self._emit.loop(self.blocks) as block:
            self.forward_inner(block)

    def inverse(self, store: Store) -> None:
        """Transform back the spectrum in the line, and hand the values to `store`."""
        with self._emit.loop(self.blocks) as block:
            self.inverse_inner(block)
        self.inverse_outer(store)

    def forward_outer(self, load: Load) -> None:
        """Emit the first forward stage, from the values that `load` gives."""
        self._stage(0, 0, -1, load, self._line.__setitem__)

    def forward_inner(self, block: Index) -> None:
        """Emit the other forward stages, for one block."""
        for stage in range(1, len(self._radices)):
            self._call_stage(stage, block, -1)

    def inverse_inner(self, block: Index, load: Load | None = None) -> None:
        """Emit the inverse stages but the last, from the spectrum that `load` gives or else from the line's own."""
        stages = list(reversed(range(1, len(self._radices))))
        if load:
            self._stage(stages.pop(0), block, 1, load, self._line.__setitem__)
        for stage in stages:
            self._call_stage(stage, block, 1)

    def inverse_outer(self, store: Store) -> None:
        """Emit the last inverse stage, and hand the values to `store`."""
        self._stage(0, 0, 1, self._line.__getitem__, store)

    def _call_stage(self, stage: int, block: Index, sign: int) -> None:
        """Call a stage that works in place. A module has its code only once, which keeps the compilation short."""
        module = self._emit.function.module
        name = f"stage_{stage}_of_{self._length}_{'forward' if sign < 0 else 'inverse'}"
        if name not in module.globals:
            emit = Emitter(module, name, [FLOATS, INDEX], self._emit.lanes)
            emit.function.attributes.add("noinline")
            start, own_block = emit.function.args
            line = Array(emit, start)
            Fft(emit, self._length, line)._stage(stage, own_block, sign, line.__getitem__, line.__setitem__)
            emit.builder.ret_void()
        self._emit.builder.call(module.globals[name], [self._line.pointer, self._emit.index(block)])

    def _stage(self, stage: int, block: Index, sign: int, read: Load, write: Store) -> None:
        """Emit one stage, with the twiddle factors before the butterflies, where `scaled` makes them cheap.

        They then depend only on the run of radix × stride values in a forward stage, and only on the offset within the
        stride in an inverse one.
        """
        emit = self._emit
        radix = self._radices[stage]
        stride = math.prod(self._radices[stage + 1 :])
        runs_in_block = math.prod(self._radices[1:stage])
        if sign < 0:
            cycles = -np.array(_digit_reversed(self._radices[:stage])) * stride / self._length
        else:
            cycles = np.arange(stride) / (radix * stride)
        with emit.loop(runs_in_block) as run_in_block, emit.loop(stride) as offset:
            run = emit.index(run_in_block, block, runs_in_block)
            with factor_table(emit, run if sign < 0 else offset) as table:
                first = emit.index(offset, run, radix * stride)
                positions = [emit.index(first, k, stride) for k in range(radix)]
                values = [table.wrap(read(position)).rotated(k * cycles) for k, position in enumerate(positions)]
                for position, result in zip(positions, butterfly(values, sign), strict=True):
                    write(position, result.evaluated())
