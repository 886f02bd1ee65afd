"""The layout files of a build: one plate's masks, its levels as layers, and the whole wafer. Each has its reader."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import gdstk
import numpy as np
from numpy.typing import NDArray

from d2fab.errors import InputError
from d2fab.fab.gds.arrays import PeriodicCell
from d2fab.fab.gds.die import CHROME, DIE_OUTLINE, WAFER_OUTLINE, Die
from d2fab.fab.gds.gds import Drawing, Layout, read_layout
from d2fab.fab.gds.pattern import Integers, Pattern, centred
from d2fab.fab.gds.wafer import Wafer

_LIBRARY_PREFIX = "D2FAB_"


def write_masks(path: Path, die: Die, levels: NDArray, number: int) -> None:
    """Write the masks of plate `number`, whose levels are [row, col], with one mask on each layer."""
    if not ((levels >= 0) & (levels < 2**die.bits) & (levels == np.floor(levels))).all():
        problem = f"{die.bits} masks make whole levels from 0 to {2**die.bits - 1}"
        raise InputError(f"{path}: {problem}. Check the levels and bits.")
    drawing = Drawing(_library_name(die), die.unit)
    _draw_die(drawing, path.stem, die, levels, number)
    _save(drawing, path, die)


def read_masks(path: Path, die: Die) -> Integers:
    """Return the levels [row, col] that etching leaves. Polygons may be any that follow the pixels' edges."""
    layers = [*die.masks, DIE_OUTLINE] if die.settings.dicing else die.masks
    with opened_layout(path, die, layers) as layout:
        return _levels_left(layout, die, (0, 0))


def write_wafer(path: Path, wafer: Wafer, levels: NDArray) -> None:
    """Write the masks of all plates, whose levels are [plate, row, col], as one cell each on the wafer."""
    die = wafer.die
    drawing = Drawing(_library_name(die), die.unit)
    top = drawing.cell(path.stem, ((layer, wafer.mask(layer)) for layer in die.masks))
    drawing.outline(top, WAFER_OUTLINE, wafer.outline())
    for number, (plate, place) in enumerate(zip(levels, wafer.drawn_places, strict=True), 1):
        drawing.place(top, _draw_die(drawing, f"layer_{number}", die, plate, number), *place)
    _save(drawing, path, die)


def read_wafer(path: Path, wafer: Wafer) -> Integers:
    """Return the levels [plate, row, col] that etching the wafer leaves."""
    with opened_layout(path, wafer.die, [*wafer.die.masks, DIE_OUTLINE, WAFER_OUTLINE]) as layout:
        return np.stack([_levels_left(layout, wafer.die, place) for place in wafer.drawn_places])


def write_level_layers(path: Path, die: Die, levels: NDArray) -> None:
    """Write one plate for a greyscale writer: layer k holds the pixels that are k steps deep."""
    steps = die.settings.oriented(2**die.bits - 1 - levels.astype(np.int64))
    drawing = Drawing(_library_name(die), die.unit)
    plate = PeriodicCell(drawing, drawing.cell(path.stem, ()), die, levels, bias=0)
    for depth in range(1, 2**die.bits):
        plate.draw(depth, die.plate(steps == depth))
    _save(drawing, path, die)


def read_level_layers(path: Path, die: Die) -> Integers:
    """Return the levels [row, col] of a file from `write_level_layers`."""
    steps = np.zeros(die.grid.shape, dtype=np.int64)
    with opened_layout(path, die, list(range(1, 2**die.bits))) as layout:
        for depth in layout.sides:
            pixels = die.pixels(layout.pattern(depth))
            if steps[pixels].any():
                raise InputError(f"has pixels on layer {depth} and on another")
            steps[pixels] = depth
    return die.settings.oriented(2**die.bits - 1 - steps)


def write_layer(path: Path, die: Die, layer: int, patterns: Iterable[Pattern]) -> None:
    """Write a layout that has only these patterns, which do not overlap, on one layer."""
    drawing = Drawing(_library_name(die), die.unit)
    drawing.cell(path.stem, ((layer, pattern) for pattern in patterns))
    _save(drawing, path, die)


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    """Complete an InputError within the block: put the file's name before it, and the fix after it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} {error}. Run `d2fab export` again.") from error


def _draw_die(drawing: Drawing, name: str, die: Die, levels: NDArray, number: int) -> gdstk.Cell:
    cell = drawing.cell(name, ())
    plate = PeriodicCell(drawing, cell, die, levels, die.bias)
    for layer in die.etch_masks:
        plate.draw(layer, die.mask(levels, number, layer))
    if die.settings.has_chrome:  # one window for the whole plate, which an array would only cut up
        drawing.draw(cell, CHROME, die.mask(levels, number, CHROME))
    if die.settings.dicing:
        drawing.draw(cell, DIE_OUTLINE, centred(*die.half_size))
    return cell


def _levels_left(layout: Layout, die: Die, origin: tuple[int, int]) -> Integers:
    """Etch a blank of the top level with each mask of the die whose centre is `origin`."""
    levels = np.full(die.grid.shape, 2**die.bits - 1, dtype=np.int64)
    for layer in die.masks:
        etched = die.pixels(die.undrawn(layout.pattern(layer, die.window, origin), layer))
        if layer != CHROME:
            levels -= 2 ** (layer - 1) * etched
        elif not etched.all():
            raise InputError("leaves chrome on the plate")
    return levels


def _save(drawing: Drawing, path: Path, die: Die) -> None:
    drawing.save(path)
    if die.settings.oasis:
        drawing.save(path.with_suffix(".oas"))


@contextmanager
def opened_layout(path: Path, die: Die, layers: list[int]) -> Iterator[Layout]:
    """Give the GDSII file, which may use only these layers. Any OASIS file beside it must match it."""
    with blaming_file(path):
        layout = read_layout(path, die.unit)
        expected = _library_name(die)
        if layout.name.startswith(_LIBRARY_PREFIX) and layout.name != expected:
            size = f"{die.grid.rows} × {die.grid.cols} pixels, {die.bits} bits"
            raise InputError(f"holds {layout.name}, but the design has {size}")
        if not layout.sides and layout.name != expected:
            raise InputError("has no masks")
        strays = layout.sides.keys() - layers
        if strays:
            raise InputError(f"has polygons on layer {min(strays)}, which the design does not use")
        yield layout
    if die.settings.oasis:
        oasis = path.with_suffix(".oas")
        with blaming_file(oasis):
            if not read_layout(oasis, die.unit).same_polygons(layout):
                raise InputError(f"differs from {path.name}")


def _library_name(die: Die) -> str:
    """Name the size. Unetched pixels leave no polygons, so only this name tells a small plate from a large one."""
    return f"{_LIBRARY_PREFIX}{die.grid.rows}X{die.grid.cols}_{die.bits}BIT"
