"""Linear arithmetic that puts off each multiplication by a known factor until an addition can take it in for free.

A value carries its factor with it, and a + b becomes the one instruction a + (b's factor / a's factor) b. Factors may
differ between the turns of a loop: they are then arrays, and the ratios are read from a table.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from d2fab.optics.kernel.vectors import FLOATS, Complex, Emitter, Index

Factor: TypeAlias = float | NDArray[np.float64]

_ROUNDING = 1e-12
_LEAST_COSINE = 1e-8  # it gets divided by, and single precision cannot tell this from 0


class Factors:
    """The table of one loop body."""

    def __init__(self, emit: Emitter, turn: Index, start: ir.Value) -> None:
        self.emit, self._turn, self._start = emit, turn, start
        self.floats: list[float] = []
        self._columns: dict[bytes, int] = {}

    def vector(self, factor: Factor) -> ir.Value | None:
        """None for a factor of 1."""
        factors = np.atleast_1d(factor).astype(np.float32)
        if (factors == factors[0]).all():
            return None if factors[0] == 1 else self.emit.constant(factors[0])
        column = self._columns.setdefault(factors.tobytes(), len(self.floats))
        self.floats += factors.tolist() * (column == len(self.floats))
        return self.emit.broadcast(self.emit.offset(self._start, self.emit.index(column, self._turn)))

    def pair(self, value: Complex) -> Pair:
        return Pair(Real(self, value.re), Real(self, value.im))


@contextmanager
def factors_at(emit: Emitter, turn: Index) -> Iterator[Factors]:
    """Factors that are arrays are read at `turn`."""
    start = emit.global_constant(FLOATS(None))  # the table's size is known only at the end
    table = Factors(emit, turn, emit.builder.load(start))
    yield table
    start.initializer = emit.table(table.floats)


@dataclass(frozen=True)
class Real:
    table: Factors
    value: ir.Value
    factor: Factor = 1.0

    def __add__(self, other: Real) -> Real:
        if other._vanishes or self._vanishes:
            return self if other._vanishes else other
        emit, ratio = self.table.emit, np.atleast_1d(other.factor / self.factor)
        sign = 1 if ratio[0] > 0 else -1
        if (weight := self.table.vector(sign * ratio)) is None:
            return replace(self, value=(emit.add if sign > 0 else emit.subtract)(self.value, other.value))
        return replace(self, value=emit.multiply_add(other.value, weight, self.value, sign))

    def __sub__(self, other: Real) -> Real:
        return self + other.scaled(-1)

    def scaled(self, factor: Factor) -> Real:
        return replace(self, factor=self.factor * factor)

    def settled(self) -> Real:
        """With the multiplication carried out."""
        weight = self.table.vector(self.factor)
        return Real(self.table, self.value if weight is None else self.table.emit.multiply(self.value, weight))

    @property
    def _vanishes(self) -> bool:
        return bool(np.all(np.abs(self.factor) < _ROUNDING))


@dataclass(frozen=True)
class Pair:
    """A complex number."""

    re: Real
    im: Real

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Pair) -> Pair:
        return Pair(self.re - other.re, self.im - other.im)

    def scaled(self, factor: Factor) -> Pair:
        return Pair(self.re.scaled(factor), self.im.scaled(factor))

    def times_j(self, sign: int) -> Pair:
        return Pair(self.im.scaled(-sign), self.re.scaled(sign))

    def turned(self, cycles: Factor) -> Pair:
        """Times exp(2πj cycles), in two instructions."""
        cos, sin = np.cos(2 * np.pi * cycles), np.sin(2 * np.pi * cycles)
        return self.scaled(np.where(abs(cos) < _LEAST_COSINE, _LEAST_COSINE, cos)) + self.times_j(1).scaled(sin)

    def settled(self) -> Complex:
        return Complex(self.re.table.emit, self.re.settled().value, self.im.settled().value)
