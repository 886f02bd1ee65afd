"""Layouts as GDSII or OASIS files, by their suffix: unit 1 µm, one top cell, datatype 0.

The readers' messages continue a sentence that starts with the file's name.
"""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import gdstk
import numpy as np

from d2fab.errors import InputError
from d2fab.fab.gds.pattern import NOTHING, Box, Integers, Pattern

_USER_UNIT = 1e-6
_TIMESTAMP = datetime(2000, 1, 1)  # fixed, so that the same levels give the same bytes
_OASIS_MAGIC = b"%SEMI-OASIS\r\n"
_CRC32_SCHEME = b"\x01"
_HEADER_RECORD = b"\x00\x06\x00\x02"
# Kinds of GDSII record.
_LIBNAME = 0x02
_ENDLIB = 0x04
_XY = 0x10
_ENDEL = 0x11
# gdstk holds a polygon in several times its size on disk, so a large file is read a few layers at a time.
_BYTES_A_PASS = 100_000_000
_POLYGONS_A_BATCH = 100_000
_MOST_SIDES = 2 * 4096**2  # of one array on one layer: a rectangle for each pixel of the largest plate

_XandY = tuple[int, int]


class Drawing:
    """A layout that is being drawn. Coordinates are given in whole database units of `unit` metres."""

    def __init__(self, name: str, unit: float) -> None:
        self._library = gdstk.Library(name, unit=_USER_UNIT, precision=unit)
        self._scale = unit / _USER_UNIT

    def cell(self, name: str, layers: Iterable[tuple[int, Pattern]]) -> gdstk.Cell:
        """Add a cell that has each pattern, as rectangles, on its layer."""
        cell = self._library.new_cell(_cell_name(name))
        for layer, pattern in layers:
            self.draw(cell, layer, pattern)
        return cell

    def draw(self, cell: gdstk.Cell, layer: int, pattern: Pattern) -> None:
        """Add a pattern, as rectangles, to one layer of a cell."""
        cell.add(*self._rectangles(pattern.boxes(), layer))

    def outline(self, cell: gdstk.Cell, layer: int, points: Integers) -> None:
        """Add one polygon, with corners [corner, (x, y)], to a cell."""
        cell.add(gdstk.Polygon((points * self._scale).tolist(), layer))

    def place(self, cell: gdstk.Cell, part: gdstk.Cell, x: int, y: int) -> None:
        """Put the cell `part` into another, with its origin at (x, y)."""
        cell.add(gdstk.Reference(part, (x * self._scale, y * self._scale)))

    def repeat(self, cell: gdstk.Cell, part: gdstk.Cell, origin: _XandY, counts: _XandY, steps: _XandY) -> None:
        """Put `part` into a cell by one array reference (AREF): `counts` copies, `steps` apart, from `origin` on."""
        x, y, step_x, step_y = (length * self._scale for length in (*origin, *steps))
        columns, rows = counts
        cell.add(gdstk.Reference(part, (x, y), columns=columns, rows=rows, spacing=(step_x, step_y)))

    def save(self, path: Path) -> None:
        """Write the layout: as OASIS if the suffix is .oas, and otherwise as GDSII."""
        if path.suffix == ".oas":
            self._library.write_oas(path, detect_trapezoids=False, validation="crc32")
        else:
            self._library.write_gds(path, timestamp=_TIMESTAMP)

    def _rectangles(self, boxes: Integers, layer: int) -> Iterator[gdstk.Polygon]:
        """Give the boxes in a fixed order, so that the file's bytes stay the same from one version to the next."""
        boxes = boxes[np.lexsort((-boxes[:, 3], boxes[:, 0], boxes[:, 2]))]
        for start in range(0, len(boxes), _POLYGONS_A_BATCH):
            for left, bottom, right, top in (boxes[start : start + _POLYGONS_A_BATCH] * self._scale).tolist():
                yield gdstk.rectangle((left, bottom), (right, top), layer)


@dataclass(frozen=True)
class Layout:
    """A file's library name and its polygons, flattened. `sides` holds what `sides_of` gives for each layer."""

    name: str
    sides: dict[int, Integers]

    def pattern(self, layer: int, window: Box | None = None, origin: tuple[int, int] = (0, 0)) -> Pattern:
        """Return a layer's area as seen from `origin`, cut to any window about that."""
        if layer not in self.sides:
            return NOTHING
        sides = self.sides[layer] - (*origin, *origin)
        if (sides[:, 0] != sides[:, 2]).any():
            raise InputError(f"has slanted edges on layer {layer}")
        if window:
            left, bottom, right, top = window
            sides = np.clip(sides, (left, bottom, left, bottom), (right, top, right, top))
        at, start, _, end = sides.T
        return Pattern.of_sides(at, start, end)

    def same_polygons(self, other: "Layout") -> bool:
        """Say whether two layouts have the same sides on every layer, in any order."""

        def ordered(sides: Integers) -> Integers:
            return sides[np.lexsort(sides.T)]

        return self.sides.keys() == other.sides.keys() and all(
            np.array_equal(ordered(sides), ordered(other.sides[layer])) for layer, sides in self.sides.items()
        )


def read_layout(path: Path, unit: float) -> Layout:
    """Read a layout in database units of `unit` metres, whatever the file's own."""
    read_libraries = _oasis if path.suffix == ".oas" else _gdsii
    name = ""
    sides: dict[int, Integers] = {}
    try:
        for library in read_libraries(path):
            name = library.name
            sides |= _flattened(library, unit)
            del library  # before the next is read
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None)
        raise InputError(f"cannot be read ({reason})" if reason else "is damaged") from error
    return Layout(name, sides)


def sides_of(polygons: Sequence[gdstk.Polygon], scale: float) -> Integers:
    """Return the polygons' scaled sides, [side, (x0, y0, x1, y1)], anticlockwise and without the horizontal ones."""
    if not polygons:
        return np.zeros((0, 4), dtype=np.int64)
    outlines = [np.asarray(polygon.points) for polygon in polygons]
    points = np.rint(np.concatenate(outlines) * scale)
    sizes = np.array([len(outline) for outline in outlines])
    starts = np.cumsum(sizes) - sizes
    following = np.arange(len(points)) + 1
    following[starts + sizes - 1] = starts  # each polygon's last point leads back to its first
    sides = np.hstack([points, points[following]])
    x0, y0, x1, y1 = sides.T
    # The shoelace formula, with x counted from each polygon's first point to keep the products small.
    areas = np.add.reduceat((x0 + x1 - 2 * np.repeat(x0[starts], sizes)) * (y1 - y0), starts)
    is_clockwise = np.repeat(areas < 0, sizes)
    anticlockwise = np.where(is_clockwise[:, None], sides[:, [2, 3, 0, 1]], sides)
    return anticlockwise[y0 != y1].astype(np.int64)


def _flattened(library: gdstk.Library, unit: float) -> dict[int, Integers]:
    """Return the sides on each layer of the one top cell, with all that is placed in it."""
    cells = [cell for cell in library.top_level() if isinstance(cell, gdstk.Cell)]
    if len(cells) != 1:
        raise InputError(f"has {len(cells)} top cells, not one")
    layers = defaultdict(list)
    for layer, sides in _sides_in(cells[0], library.unit / unit):
        layers[layer].append(sides)
    return {layer: np.concatenate(layers.pop(layer)) for layer in list(layers)}


def _sides_in(cell: gdstk.Cell, scale: float) -> Iterator[tuple[int, Integers]]:
    """Give the sides of a cell and of all that is placed in it, in pieces, each with its layer.

    Arrays are repeated here, since gdstk would make an object of each copy of each polygon.
    """
    yield from _sides_by_layer(cell.get_polygons(depth=0) if cell.paths else cell.polygons, scale)  # the first copies
    for reference in cell.references:
        is_only_moved = not (reference.rotation or reference.x_reflection) and reference.magnification == 1
        if not (is_only_moved and isinstance(reference.cell, gdstk.Cell)):
            yield from _sides_by_layer(reference.get_polygons(), scale)
            continue
        repetition = reference.repetition
        for layer, sides in _sides_in(reference.cell, scale):
            if repetition.size * len(sides) > _MOST_SIDES:
                raise InputError(f"repeats {reference.cell.name} more often than any plate has room for")
            places = np.add(reference.origin, repetition.get_offsets() if repetition.size else [(0, 0)])
            moves = np.tile(np.rint(places * scale).astype(np.int64), 2)
            yield layer, (moves[:, None] + sides).reshape(-1, 4)


def _sides_by_layer(polygons: Sequence[gdstk.Polygon], scale: float) -> Iterator[tuple[int, Integers]]:
    layers = defaultdict(list)
    for polygon in polygons:
        if polygon.datatype:
            raise InputError(f"has polygons of datatype {polygon.datatype}, not 0")
        layers[polygon.layer].append(polygon)
    for layer, found in layers.items():
        for start in range(0, len(found), _POLYGONS_A_BATCH):
            yield layer, sides_of(found[start : start + _POLYGONS_A_BATCH], scale)


def _oasis(path: Path) -> Iterator[gdstk.Library]:
    """Read a file whose checksum is right. gdstk can crash the interpreter on a damaged one."""
    data = path.read_bytes()
    if not data.startswith(_OASIS_MAGIC):
        raise InputError("is not an OASIS file")
    if data[-5:] != _CRC32_SCHEME + struct.pack("<I", zlib.crc32(data[:-4])):
        raise InputError("is damaged or cut short")
    yield gdstk.read_oas(path)


def _gdsii(path: Path) -> Iterator[gdstk.Library]:
    """Read a file whole or, if it is large, as several libraries of a few layers each."""
    _check_records(path.read_bytes())
    passes = 1 + path.stat().st_size // _BYTES_A_PASS
    if passes == 1:
        yield gdstk.read_gds(path)
        return
    layers = sorted(gdstk.gds_info(path)["layers_and_datatypes"])
    for first in range(min(passes, len(layers))):
        yield gdstk.read_gds(path, filter=set(layers[first::passes]))


def _check_records(data: bytes) -> None:
    """Refuse a library with no name or an element with no coordinates, on which gdstk crashes the interpreter."""
    if not data.startswith(_HEADER_RECORD):
        raise InputError("is not a GDSII file")
    counts = [0] * 256  # of each kind of record
    offset = 0
    named = False
    while not counts[_ENDLIB]:
        if offset + 4 > len(data):
            raise InputError("is cut short")
        length, kind = struct.unpack_from(">HB", data, offset)
        if length < 4:
            raise InputError("is damaged")
        if kind == _LIBNAME:
            named = data[offset + 4 : offset + length].isascii()
        counts[kind] += 1
        offset += length
    if not named or counts[_XY] < counts[_ENDEL]:
        raise InputError("is damaged")


def _cell_name(name: str) -> str:
    """Keep at most 32 letters, digits and underscores, and no "main", which Heidelberg mask writers reserve."""
    plain = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return re.sub(r"(m)ai(n)", r"\1\2", plain, flags=re.IGNORECASE)[:32]
