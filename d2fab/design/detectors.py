"""Where the detectors are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from d2fab.design.grid import Grid
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.schema import Detectors

_TOUCHING = 1e-9  # a relative overlap that is only rounding


class UsualSize(NamedTuple):
    """The most that a detector's side is by default: as a share of the field, and of the step to its neighbour."""

    of_field: float
    of_cell: float


SPOTS = UsualSize(of_field=0.12, of_cell=0.6)
BUCKETS = UsualSize(of_field=0.2, of_cell=0.8)  # they catch most of the light, and leave walls that can be made


@dataclass(frozen=True)
class Detector:
    """A square of side `size` centred on (x, y), whose power counts for (+1) or against (-1) a class.

    It reads `sensitivity` times that power. If it `is_round`, it is the circle within that square. If it has a `line`,
    it sees only the wavelength of that number.
    """

    label: int
    sign: int
    x: float
    y: float
    size: float
    sensitivity: float = 1.0
    is_round: bool = False
    line: int | None = None

    @property
    def shape(self) -> str:
        """What messages call its outline."""
        return "circle" if self.is_round else "square"


def place_detectors(
    table: Detectors, classes: int, grid: Grid, field: float, usual: UsualSize = SPOTS
) -> tuple[Detector, ...]:
    """Lay out one detector for each class, in order. In the differential scheme, the negative ones follow.

    Args:
        table: The design's [detectors].
        classes: The number of classes.
        grid: The window that they must lie in.
        field: The side of the square that they are spread over, unless the table gives their positions.
        usual: Their size, unless the table gives it.

    Raises:
        KeyProblem: If they overlap or leave the window.
    """
    count = classes * table.per_class
    rows = _row_lengths(count)
    cell = field / max(len(rows), *rows)  # the side of the square that each detector has to itself
    size = table.size or max(min(usual.of_field * field, usual.of_cell * cell), grid.pitch)
    if table.positions is None:
        if size > cell * (1 + _TOUCHING):
            raise KeyProblem(
                "detectors.size",
                f"{count} detectors of {short_length(size)} would overlap in a field of {short_length(field)}; "
                f"make them at most {short_length(cell)}, or widen detectors.field",
            )
        # An even number of pixels apart, all detectors lie alike on the grid.
        snapped = 2 * grid.pitch * math.floor(cell / (2 * grid.pitch) + _TOUCHING)
        positions = _rows_of(rows, snapped if snapped >= size else cell)
    elif len(table.positions) != count:
        raise KeyProblem(
            "detectors.positions",
            f"{classes} classes in the {table.scheme} scheme need {count} positions, not {len(table.positions)}; "
            "give that many, or remove the key",
        )
    else:
        positions = list(table.positions)
    detectors = tuple(
        Detector(number % classes, 1 if number < classes else -1, x, y, size, is_round=table.shape == "round")
        for number, (x, y) in enumerate(positions)
    )
    key = "detectors.field" if table.positions is None else "detectors.positions"
    require_within(detectors, grid, key, "detector", "add layers.pixels")
    require_apart(detectors, key, "detector", "detectors.size")
    return detectors


def _row_lengths(count: int) -> list[int]:
    """Arrange detectors in a near-square block, with its longer rows in the middle: 3, 4, 3 for ten."""
    rows = round(math.sqrt(count))
    short, extra = divmod(count, rows)
    first_long = (rows - extra) // 2
    return [short + 1 if first_long <= row < first_long + extra else short for row in range(rows)]


def _rows_of(lengths: list[int], step: float) -> list[tuple[float, float]]:
    def centred(index: int, count: int) -> float:
        return float(f"{(index - (count - 1) / 2) * step:.12g}")  # reads well in the build's design file

    rows = len(lengths)
    return [
        (centred(col, length), centred(rows - 1 - row, rows))
        for row, length in enumerate(lengths)
        for col in range(length)
    ]


def require_within(detectors: Sequence[Detector], grid: Grid, key: str, noun: str, widening: str) -> None:
    """Raise KeyProblem for `key` if a detector leaves the window. It is called a `noun`, and counted from 1."""
    for number, detector in enumerate(detectors, start=1):
        along_x = (2 * abs(detector.x) + detector.size) / grid.width
        along_y = (2 * abs(detector.y) + detector.size) / grid.height
        if max(along_x, along_y) > 1 + _TOUCHING:
            window = f"{short_length(grid.width)} wide and {short_length(grid.height)} high"
            raise KeyProblem(
                key, f"{noun} {number} leaves the window, which is {window}; move it inwards or {widening}"
            )


def require_apart(detectors: Sequence[Detector], key: str, noun: str, size_key: str, slack: float = 0) -> None:
    """Raise KeyProblem for `key` if two detectors overlap by over the share `slack`. All have one size and shape."""
    centres = np.array([(each.x, each.y) for each in detectors])
    norm = 2 if detectors[0].is_round else np.inf
    for first, centre in enumerate(centres):
        close = np.linalg.norm(centres[first + 1 :] - centre, norm, axis=1) < detectors[0].size * (
            1 - _TOUCHING - slack
        )
        if close.any():
            pair = f"{noun}s {first + 1} and {first + 2 + int(close.argmax())}"
            raise KeyProblem(key, f"{pair} overlap; move them apart or make {size_key} smaller")
