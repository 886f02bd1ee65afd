"""Etch masks as GDSII: unit 1 µm, centred on the axis, one top cell, datatype 0, no bias.

Layer k, from 1 to `bits`, is the k-th mask. Its polygons are etched, and it removes 2^(k-1) steps from the top level.
"""

import re
import struct
from datetime import datetime
from pathlib import Path

import gdstk
import numpy as np
from numpy.typing import NDArray

from d2fab.design.grid import Grid
from d2fab.errors import InputError

_USER_UNIT = 1e-6
_DATABASE_UNITS = (1e-9, 1e-10, 1e-11, 1e-8, 1e-7, 1e-6)  # in order of preference
_EDGE_TOLERANCE = 1e-3  # how far rounding may move a pixel edge, in pitches
_TIMESTAMP = datetime(2000, 1, 1)
_LIBRARY_PREFIX = "D2FAB_"
_HEADER_RECORD = b"\x00\x06\x00\x02"
_LIBNAME, _ENDLIB, _XY, _ENDEL = 0x02, 0x04, 0x10, 0x11


def database_unit(grid: Grid) -> float:
    """The database unit in metres: the first of 1 nm, 0.1 nm, 0.01 nm, 10 nm, 100 nm and 1 µm that fits.

    A unit fits if every pixel edge is a 32-bit multiple of it, to within a thousandth of the pitch.
    """
    edges = np.concatenate(grid.edges())
    for unit in _DATABASE_UNITS:
        steps = np.rint(edges / unit)
        in_range = np.abs(steps).max() <= np.iinfo(np.int32).max
        if in_range and np.abs(steps * unit - edges).max() <= _EDGE_TOLERANCE * grid.pitch:
            return unit
    raise InputError(
        f"No GDS database unit from 0.01 nm to 1 µm holds {grid.rows} × {grid.cols} pixels of {grid.pitch:.6g} m "
        "in 32-bit coordinates. Check the pitch and its unit, or use fewer pixels."
    )


def write_gds(path: Path, levels: NDArray, bits: int, pitch: float) -> None:
    """Write `levels` [row, col] as `bits` masks of merged rectangles. Level 2^bits - 1 is left unetched."""
    if not ((levels >= 0) & (levels < 2**bits) & (levels == np.floor(levels))).all():
        raise InputError(f"{path}: {bits} masks make whole levels from 0 to {2**bits - 1}. Check the levels and bits.")
    rows, cols = levels.shape
    grid = Grid(rows, cols, pitch)
    unit = database_unit(grid)
    # Each edge is rounded once, from its true position: neighbours share it exactly and no error builds up.
    x, y = ((np.rint(edges / unit) * (unit / _USER_UNIT)).tolist() for edges in grid.edges())

    library = gdstk.Library(_library_name(grid, bits), unit=_USER_UNIT, precision=unit)
    cell = library.new_cell(_cell_name(path))
    depth = 2**bits - 1 - levels.astype(np.int64)
    for bit in range(bits):
        for top, bottom, left, right in _rectangles(depth >> bit & 1).tolist():
            cell.add(gdstk.rectangle((x[left], y[bottom]), (x[right], y[top]), layer=bit + 1))
    library.write_gds(path, timestamp=_TIMESTAMP)


def read_gds(path: Path, grid: Grid, bits: int) -> NDArray[np.int64]:
    """The levels [row, col] that etching the file's masks leaves. Polygons may be any that follow pixel edges."""
    library = _load_library(path)
    polygons = _mask_polygons(path, library, grid, bits)
    levels = np.full(grid.shape, 2**bits - 1, dtype=np.int64)
    for bit in range(bits):
        outlines = [np.asarray(polygon.points) for polygon in polygons if polygon.layer == bit + 1]
        if outlines:
            levels -= 2**bit * _covered_pixels(path, outlines, library.unit, grid)
    return levels


def _library_name(grid: Grid, bits: int) -> str:
    """Unetched pixels and empty masks leave no geometry, so only this name tells a small plate from a large one."""
    return f"{_LIBRARY_PREFIX}{grid.rows}X{grid.cols}_{bits}BIT"


def _cell_name(path: Path) -> str:
    """At most 32 letters, digits and underscores, and no "main", which Heidelberg mask writers reserve."""
    name = re.sub(r"[^A-Za-z0-9_]", "_", path.stem)
    return re.sub(r"(m)ai(n)", r"\1\2", name, flags=re.IGNORECASE)[:32]


def _rectangles(mask: NDArray) -> NDArray:
    """[rectangle, (top, bottom, left, right)] as edge indices: each row's runs, joined to equal runs below them."""
    row, edge = np.nonzero(np.diff(mask, axis=1, prepend=0, append=0))
    runs = np.stack([row[::2], edge[::2], edge[1::2]])
    row, left, right = runs[:, np.lexsort(runs)]
    continues = (np.diff(row) == 1) & (np.diff(left) == 0) & (np.diff(right) == 0)
    first, last = np.ones((2, len(row)), dtype=bool)
    first[1:] = last[:-1] = ~continues
    return np.column_stack([row[first], row[last] + 1, left[first], right[first]])


def _load_library(path: Path) -> gdstk.Library:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise _unusable(path, f"cannot be read ({error.strerror})") from error
    _check_records(path, data)
    try:
        return gdstk.read_gds(path)
    except (OSError, RuntimeError) as error:
        raise _unusable(path, "is damaged") from error


def _check_records(path: Path, data: bytes) -> None:
    """gdstk crashes the interpreter on a library with no name or an element with no coordinates."""
    if not data.startswith(_HEADER_RECORD):
        raise _unusable(path, "is not a GDSII file")
    counts, offset, named = [0] * 256, 0, False
    while not counts[_ENDLIB]:
        if offset + 4 > len(data):
            raise _unusable(path, "is cut short")
        length, kind = struct.unpack_from(">HB", data, offset)
        if length < 4:
            raise _unusable(path, "is damaged")
        if kind == _LIBNAME:
            named = data[offset + 4 : offset + length].isascii()
        counts[kind] += 1
        offset += length
    if not named or counts[_XY] < counts[_ENDEL]:
        raise _unusable(path, "is damaged")


def _mask_polygons(path: Path, library: gdstk.Library, grid: Grid, bits: int) -> list[gdstk.Polygon]:
    expected_name = _library_name(grid, bits)
    if library.name.startswith(_LIBRARY_PREFIX) and library.name != expected_name:
        raise _unusable(path, f"holds {library.name}, but the design has {grid.rows} × {grid.cols} pixels, {bits} bits")
    cells = [cell for cell in library.top_level() if isinstance(cell, gdstk.Cell)]
    if len(cells) != 1:
        raise _unusable(path, f"has {len(cells)} top cells, not one")
    polygons = cells[0].get_polygons()
    if not polygons and library.name != expected_name:
        raise _unusable(path, "has no masks")
    if any(not 1 <= polygon.layer <= bits or polygon.datatype != 0 for polygon in polygons):
        raise _unusable(path, f"has polygons outside layers 1 to {bits}, datatype 0")
    return polygons


def _covered_pixels(path: Path, outlines: list[NDArray], unit: float, grid: Grid) -> NDArray[np.bool_]:
    """The pixels inside any of the polygons, whose coordinates are multiples of `unit` metres."""
    points = np.concatenate(outlines) * unit
    x, y = grid.edges()
    col, row = _nearest(x, points[:, 0]), grid.rows - _nearest(y[::-1], points[:, 1])
    sizes = np.array([len(outline) for outline in outlines])
    starts = np.cumsum(sizes) - sizes
    following = np.arange(len(points)) + 1
    following[starts + sizes - 1] = starts

    off_grid = np.abs(points - np.column_stack([x[col], y[row]])).max() > 2 * _EDGE_TOLERANCE * grid.pitch
    if off_grid or ((row != row[following]) & (col != col[following])).any():
        raise _unusable(
            path, f"has polygons off the edges of {grid.rows} × {grid.cols} pixels of {grid.pitch / _USER_UNIT:g} µm"
        )

    # Each side steps the winding number of the pixels to its right. The sign of a polygon's area undoes its direction.
    sense = np.repeat(np.sign(np.add.reduceat(col * (row - row[following]), starts)), sizes)
    steps = np.zeros((grid.rows + 1, grid.cols + 1), dtype=np.int64)
    np.add.at(steps, (row, col), sense)
    np.add.at(steps, (row[following], col), -sense)
    return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1] > 0


def _nearest(rising: NDArray, values: NDArray) -> NDArray:
    return np.searchsorted((rising[:-1] + rising[1:]) / 2, values)


def _unusable(path: Path, problem: str) -> InputError:
    return InputError(f"{path} {problem}. Run `d2fab export` again.")
