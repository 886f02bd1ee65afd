"""A periodic plate as array references: the pattern of one cell is written once, and repeated.

A bias moves edges across the seams between cells, and the plate's rim has no neighbour to take them from. So a biased
pattern is cut into the inside of a cell, the strips along the seams, and the strips along the rim. Each of those is the
same wherever it occurs. They are cut from the finished pattern, so the copies abut and never overlap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import gdstk
import numpy as np
from numpy.typing import NDArray

from d2fab.fab.gds.die import Die
from d2fab.fab.gds.gds import Drawing
from d2fab.fab.gds.pattern import Integers, Pattern


@dataclass(frozen=True)
class _Strips:
    """Equal strips along one axis, in database units: `count` of them, `step` apart, the first from `start` to `end`.

    Their `name` becomes part of the name of a GDS cell.
    """

    name: str
    start: int
    end: int
    count: int
    step: int


class PeriodicCell:
    """Draws patterns into a GDS cell, with whatever repeats on the plate as arrays of smaller cells.

    Args:
        drawing: The layout.
        cell: The GDS cell of the plate.
        die: The plate's pixels, and the cell that the design repeats.
        levels: The plate's levels, as [row, col]. If they do not repeat, the patterns are drawn flat.
        bias: How far the patterns' edges lie from the pixels' edges, in database units.
    """

    def __init__(self, drawing: Drawing, cell: gdstk.Cell, die: Die, levels: NDArray, bias: int) -> None:
        self._drawing = drawing
        self._cell = cell
        self._parts: dict[str, gdstk.Cell] = {}
        x, y = die.edges
        reach = abs(bias)
        rows, cols = repeats(die, levels)
        self._is_flat = rows * cols == 1
        self._along_x = list(_strips(x, cols, reach, ("vseam", "left", "right")))
        self._along_y = list(_strips(y, rows, reach, ("hseam", "bottom", "top")))
        self._extent = (x[0] - reach, y[0] - reach, x[-1] + reach, y[-1] + reach)

    def draw(self, layer: int, pattern: Pattern) -> None:
        """Add a pattern that was made from the plate's levels. What lies beside the plate stays flat."""
        if self._is_flat:
            self._drawing.draw(self._cell, layer, pattern)
            return
        self._drawing.draw(self._cell, layer, pattern - Pattern.of_boxes([self._extent]))
        for across, up in product(self._along_x, self._along_y):
            piece = pattern.within((across.start, up.start, across.end, up.end))
            if across.count * up.count == 1:
                self._drawing.draw(self._cell, layer, piece)
            elif piece.filled.any():
                self._drawing.draw(self._part(across, up), layer, piece.moved(-across.start, -up.start))

    def _part(self, across: _Strips, up: _Strips) -> gdstk.Cell:
        """Return the GDS cell that is repeated where these strips cross. All layers share it."""
        name = "_".join(filter(None, (self._cell.name, "cell", across.name, up.name)))
        if name not in self._parts:
            self._parts[name] = self._drawing.cell(name, ())
            origin = (across.start, up.start)
            self._drawing.repeat(
                self._cell, self._parts[name], origin, (across.count, up.count), (across.step, up.step)
            )
        return self._parts[name]


def repeats(die: Die, levels: NDArray) -> tuple[int, int]:
    """Return the rows and the columns of the array that a plate with these levels [row, col] is written as.

    An axis has one copy unless both the levels and the rounded edges of the pixels repeat along it. It has one too if
    the cell is a single pixel long, so that the lines of a grating stay whole.
    """
    rows, cols = (
        side // period if period > 1 and fits and np.array_equal(levels, np.roll(levels, period, axis)) else 1
        for axis, (side, period, fits) in enumerate(zip(die.grid.shape, _periods(die), on_the_grid(die), strict=True))
    )
    return rows, cols


def on_the_grid(die: Die) -> tuple[bool, bool]:
    """Say, for the rows and for the columns, whether rounding to the database unit leaves every cell the same."""
    x, y = die.edges
    rows, cols = _periods(die)
    return rows == 1 or _is_periodic(y, rows), cols == 1 or _is_periodic(x, cols)


def _periods(die: Die) -> tuple[int, int]:
    return die.cell or die.grid.shape


def _is_periodic(edges: Integers, period: int) -> bool:
    return not np.ptp(edges[period:] - edges[:-period])


def _strips(edges: Integers, count: int, reach: int, names: tuple[str, str, str]) -> Iterator[_Strips]:
    """Divide one axis of a plate of `count` cells, and the `reach` of the bias beyond it, into strips.

    The `names` are those of the seams, of the first rim and of the last.
    """
    first = int(edges[0])
    last = int(edges[-1])
    period = (last - first) // count
    if count == 1:
        yield _Strips("", first - reach, last + reach, 1, period)
        return
    yield _Strips("", first + reach, first + period - reach, count, period)
    if reach:
        seam, first_rim, last_rim = names
        yield _Strips(seam, first + period - reach, first + period + reach, count - 1, period)
        yield _Strips(first_rim, first - reach, first + reach, 1, 2 * reach)
        yield _Strips(last_rim, last - reach, last + reach, 1, 2 * reach)
