"""Areas bounded by horizontal and vertical edges, in whole database units. Every operation is exact."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
Box = tuple[int, int, int, int]  # left, bottom, right, top


@dataclass(frozen=True, eq=False)
class Pattern:
    """An area on a lattice of uneven cells. `|` gives the union of two, and `-` their difference.

    `filled[row, col]` is the cell from x[col] to x[col + 1] and y[row] to y[row + 1]. Both x and y rise.
    """

    x: Integers
    y: Integers
    filled: NDArray[np.bool_]

    @classmethod
    def of_boxes(cls, boxes: Sequence[Box] | Integers) -> "Pattern":
        """Return the union of rectangles."""
        left, bottom, right, top = np.reshape(np.asarray(boxes, dtype=np.int64), (-1, 4)).T
        return cls.of_sides(np.concatenate([left, right]), np.concatenate([top, bottom]), np.concatenate([bottom, top]))

    @classmethod
    def of_sides(cls, at: Integers, start: Integers, end: Integers) -> "Pattern":
        """Unite anticlockwise polygons, given by their vertical sides: x = `at`, from y = `start` to `end`."""
        x = np.unique(np.concatenate([[0], at]))
        y = np.unique(np.concatenate([[0], start, end]))
        col = np.searchsorted(x, at)
        steps = np.zeros((len(y), len(x)), dtype=np.int32)
        # Each side steps the winding number of the cells to its right.
        np.add.at(steps, (np.searchsorted(y, end), col), np.int32(1))
        np.add.at(steps, (np.searchsorted(y, start), col), np.int32(-1))
        winding = steps.cumsum(axis=0, out=steps).cumsum(axis=1, out=steps)
        return cls(x, y, winding[:-1, :-1] > 0)

    def __or__(self, other: "Pattern") -> "Pattern":
        return self._combined(other, np.logical_or)

    def __sub__(self, other: "Pattern") -> "Pattern":
        return self._combined(other, np.greater)

    def moved(self, right: int, up: int) -> "Pattern":
        """Return the area shifted along x and y."""
        return Pattern(self.x + right, self.y + up, self.filled)

    def mirrored(self) -> "Pattern":
        """Return the area with x reversed."""
        return Pattern(-self.x[::-1], self.y, self.filled[:, ::-1])

    def transposed(self) -> "Pattern":
        """Return the area with x and y exchanged."""
        return Pattern(self.y, self.x, self.filled.T)

    def within(self, box: Box) -> "Pattern":
        """Return the part of the area that lies in a box."""
        left, bottom, right, top = box
        x = np.union1d(self.x.clip(left, right), (left, right))
        y = np.union1d(self.y.clip(bottom, top), (bottom, top))
        return Pattern(x, y, self.covers(x[:-1], y[:-1]))

    def offset(self, distance: int) -> "Pattern":
        """Move every edge of the merged area outwards, or inwards if the distance is negative. Corners stay square."""
        if not distance:
            return self
        return self._offset_in_y(distance).transposed()._offset_in_y(distance).transposed()

    def covers(self, x: ArrayLike, y: ArrayLike) -> NDArray[np.bool_]:
        """Say whether the area holds the cell above and to the right of each point of a lattice, as [y, x]."""
        rows = np.searchsorted(self.y, y, side="right")
        cols = np.searchsorted(self.x, x, side="right")
        return np.pad(self.filled, 1).take(rows, axis=0).take(cols, axis=1)

    def edges(self) -> tuple[Integers, Integers]:
        """Return the x of the area's vertical edges, and the y of its horizontal ones."""
        padded = np.pad(self.filled, 1)
        return self.x[np.diff(padded, axis=1).any(axis=0)], self.y[np.diff(padded, axis=0).any(axis=1)]

    def boxes(self) -> Integers:
        """Return the area as [box, (left, bottom, right, top)], with no overlaps."""
        return self._joined(*self._runs(gaps=False))

    def narrow(self, limit: int, gaps: bool) -> Integers:
        """Return the boxes between facing edges that are under `limit` apart, across the area or across its gaps.

        They come as [box, (left, bottom, right, top, span)], where the span is the distance between the edges.
        """
        found = []
        for view, order in ((self, [0, 1, 2, 3]), (self.transposed(), [1, 0, 3, 2])):
            row, left, right = view._runs(gaps)
            short = view.x[right] - view.x[left] < limit
            boxes = view._joined(row[short], left[short], right[short])
            found.append(np.column_stack([boxes[:, order], boxes[:, 2] - boxes[:, 0]]))
        return np.concatenate(found)

    def least(self, gaps: bool) -> int | None:
        """Return the least distance between facing edges, across the area or across its gaps, if any face."""
        spans = []
        for view in (self, self.transposed()):
            _, left, right = view._runs(gaps)
            if len(left):
                spans.append(int((view.x[right] - view.x[left]).min()))
        return min(spans, default=None)

    def corner_contacts(self) -> int:
        """Count the corners where two filled cells meet diagonally between two that are not."""
        sw = self.filled[:-1, :-1]
        se = self.filled[:-1, 1:]
        nw = self.filled[1:, :-1]
        ne = self.filled[1:, 1:]
        return int(np.count_nonzero((sw == ne) & (se == nw) & (sw != se)))

    def _runs(self, gaps: bool) -> tuple[Integers, Integers, Integers]:
        """Return the row, left and right, as indices, of each row's filled stretches or of the gaps between them."""
        changes = np.diff(np.pad(self.filled, ((0, 0), (1, 1))))
        row, edge = np.divmod(np.flatnonzero(changes), len(self.x))  # each stretch has two, its start and its end
        if not gaps:
            return row[::2], edge[::2], edge[1::2]
        in_one_row = row[1:-1:2] == row[2::2]
        return row[2::2][in_one_row], edge[1:-1:2][in_one_row], edge[2::2][in_one_row]

    def _joined(self, row: Integers, left: Integers, right: Integers) -> Integers:
        """Return runs as boxes, each joined to the equal runs above it."""
        order = np.argsort(left * len(self.x) + right, kind="stable")
        row = row[order]
        left = left[order]
        right = right[order]
        continues = (np.diff(row) == 1) & (np.diff(left) == 0) & (np.diff(right) == 0)
        first, last = np.ones((2, len(row)), dtype=bool)
        first[1:] = last[:-1] = ~continues
        return np.column_stack([self.x[left[first]], self.y[row[first]], self.x[right[first]], self.y[row[last] + 1]])

    def _combined(self, other: "Pattern", operation: Callable[..., NDArray[np.bool_]]) -> "Pattern":
        x = np.union1d(self.x, other.x)
        y = np.union1d(self.y, other.y)
        return Pattern(x, y, operation(self.covers(x[:-1], y[:-1]), other.covers(x[:-1], y[:-1])))

    def _offset_in_y(self, distance: int) -> "Pattern":
        """Dilate along y: a new cell is filled if any old cell within reach is. To shrink, dilate the empty cells."""
        reach = abs(distance)
        shrinks = distance < 0
        y = np.union1d(self.y - reach, self.y + reach)
        lowest = np.searchsorted(self.y, y[:-1] - reach, side="right")
        highest = np.searchsorted(self.y, y[:-1] + reach, side="right")
        counts = np.cumsum(np.pad(self.filled, ((2, 1), (0, 0))) != shrinks, axis=0, dtype=np.int32)
        filled = (counts[highest + 1] > counts[lowest]) != shrinks
        # Rows that repeat the one below would multiply with every offset.
        new = np.concatenate([[True], np.diff(filled, axis=0).any(axis=1)])
        return Pattern(self.x, np.append(y[:-1][new], y[-1]), filled[new])


def centred(half_width: int, half_height: int) -> Pattern:
    """Return a rectangle about the origin."""
    return Pattern.of_boxes([(-half_width, -half_height, half_width, half_height)])


NOTHING = Pattern.of_boxes([])
