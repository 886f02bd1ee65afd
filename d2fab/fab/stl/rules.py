"""Design rules of printed plates, their rims and the holder. Rows and columns count from 0, as in network.npz."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.schema import Design, Layers
from d2fab.design.units import short_length
from d2fab.fab.format import outer_size
from d2fab.fab.mendable import Mendable
from d2fab.fab.stl.card import card_side
from d2fab.fab.stl.holder import Holder, plan_holder
from d2fab.fab.stl.printers import PRESETS, SLACK, Printer, or_set, printer_of, sides
from d2fab.fab.stl.rim import label_stroke
from d2fab.fab.stl.settings import stl_settings

_RESIN_LAYER = 25e-6


def violations(design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    """Give what the design's printer cannot make. Without levels, give what it could not make of any."""
    printer = printer_of(design)
    settings = stl_settings(design)
    if design.process.name in PRESETS:
        yield from _merged_levels(design.process.layer_height, geometry, levels)
    elif design.suited_process not in PRESETS and not settings.smallest_feature:
        yield from _unsuitable_printers(geometry)
    yield from _narrow_features(printer, geometry, levels)
    if not geometry.plate.substrate:  # a base that lies on one is no wall
        yield from _thin_base(printer, geometry, design.layers, levels)
    yield from _large_plates(printer, geometry, has_rims=settings.framed)
    if settings.framed and printer.is_too_fine(label_stroke(geometry)):
        yield (
            f"the number at the top of each frame has strokes of {short_length(label_stroke(geometry))}, "
            f"{printer.feature_limit}; use larger plates or no frames, {or_set('smallest_feature')}"
        )
    holder = plan_holder(design, geometry)
    if holder:
        yield from _holder_faults(printer, holder)


def narrow_pixels(heights: NDArray, width: int) -> NDArray[np.bool_]:
    """Find the pixels of ridges and pits that a square of `width` pixels does not fit in. Round the plate is air.

    A morphological opening removes such ridges and a closing fills such pits, so the two differ there.
    """
    from scipy.ndimage import grey_closing, grey_opening

    width = min(width, max(heights.shape) + 1)
    padded = np.pad(heights.astype(np.int32), width)
    return (grey_opening(padded, width) != grey_closing(padded, width))[width:-width, width:-width]


def _unsuitable_printers(geometry: Geometry) -> Iterator[str]:
    """Say which kinds of printer are ruled out, for a design that is not meant for one."""
    grid = geometry.grid
    plate = geometry.plate
    pitch = short_length(grid.pitch)
    if grid.pitch < PRESETS["two-photon"].smallest_feature:
        yield f"no printer can make a pitch of {pitch}; two-photon printers stop at about 200 nm"
    elif grid.pitch < PRESETS["resin"].smallest_feature or plate.step < _RESIN_LAYER:
        yield (
            f"resin, PolyJet and filament printers cannot make a pitch of {pitch} with steps of "
            f"{short_length(plate.step)}; this needs a two-photon printer"
        )
    elif min(grid.pitch, plate.substrate.thickness + plate.bottom) < PRESETS["polyjet"].smallest_feature:
        yield (
            f"PolyJet cannot hold features under 0.6 mm, and these plates have a pitch of {pitch} and a base of "
            f"{short_length(plate.bottom)}; use a resin (MSLA) printer"
        )


def _narrow_features(printer: Printer, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    pitch = geometry.grid.pitch
    width = math.ceil(printer.smallest_feature / pitch / SLACK)  # in pixels
    if width <= 1:
        return
    fix = f"raise layers.pitch to {_at_least(printer.smallest_feature)}, {or_set('smallest_feature')}"
    if levels is None:
        yield f"every plate has pixels of {short_length(pitch)}, {printer.feature_limit}; {fix}"
        return
    rank = np.unique(geometry.plate.heights, return_inverse=True)[1] + 1  # print layers can make levels equal
    places = _places([narrow_pixels(rank[plate], width) for plate in levels])
    if places:
        text = f"ridges and pits can be as narrow as {short_length(pitch)}, {printer.feature_limit}: {places}; {fix}"
        yield Mendable.by("layers.pitch", _at_least(printer.smallest_feature), text)


def _thin_base(printer: Printer, geometry: Geometry, layers: Layers, levels: Levels | None) -> Iterator[str]:
    plate = geometry.plate
    places = _places_of_levels(plate.heights * SLACK < printer.thinnest_wall, levels)
    if places:
        missing = printer.thinnest_wall - plate.bottom
        print_layer = float(layers.print_layer)
        yield Mendable.by(
            "layers.substrate",
            _at_least(layers.substrate + missing, print_layer),
            f"the plates are as thin as {short_length(plate.bottom)}, {printer.wall_limit}: {places}; add "
            f"{_at_least(missing, print_layer)} to layers.substrate, {or_set('thinnest_wall')}",
        )


def _merged_levels(layer_height: float, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
    """Say where levels of different heights would print as the same number of layers."""
    if not layer_height:
        return
    heights = geometry.plate.heights
    counts = np.round(heights / layer_height)
    lowest_alike = heights[np.searchsorted(counts, counts)]
    highest_alike = heights[np.searchsorted(counts, counts, "right") - 1]
    # Levels that the design has already rounded to one height were trained as one.
    places = _places_of_levels(lowest_alike != highest_alike, levels)
    if places:
        yield Mendable.by(
            "layers.print_layer",
            short_length(layer_height),
            f"levels {short_length(geometry.plate.step)} apart would print at the same height in layers of "
            f"{short_length(layer_height)}: {places}; lower process.layer_height, or build with layers.print_layer = "
            f'"{short_length(layer_height)}"',
        )


def _large_plates(printer: Printer, geometry: Geometry, has_rims: bool) -> Iterator[str]:
    if has_rims:
        width = height = card_side(geometry)
        parts = f"framed plates of {sides((width, height))}"
    else:
        width = geometry.grid.width
        height = geometry.grid.height
        parts = f"plates of {outer_size(geometry)}"
    thickness = geometry.plate.overall_thickness
    if not printer.holds((width, height, thickness)):
        yield (
            f"{parts}, {short_length(thickness)} thick, are larger than {printer.bed_limit}; use fewer layers.pixels, "
            f"{or_set('bed')}"
        )


def _holder_faults(printer: Printer, holder: Holder) -> Iterator[str]:
    if not printer.holds(holder.size):
        yield (
            f"the holder, {sides(holder.size)}, is larger than {printer.bed_limit}; shorten layers.spacing, use fewer "
            f"layers.pixels or no holder, {or_set('bed')}"
        )
    for room, before, after in holder.partitions():
        if printer.is_too_thin(room):
            yield (
                f"the holder's wall between {before.part} and {after.part}, at z = {short_length(before.end)}, is "
                f"{short_length(room)} thick, {printer.wall_limit}; widen layers.spacing there by "
                f"{_at_least(printer.thinnest_wall - room)}, {or_set('thinnest_wall')}"
            )
    if printer.is_too_thin(holder.rib_width):
        yield (
            f"the rib in each of the holder's slots is {short_length(holder.rib_width)} wide, {printer.wall_limit}; "
            f"lower export.stl.clearance or use larger plates, {or_set('thinnest_wall')}"
        )
    slot_width = holder.slots[0].end - holder.slots[0].start
    if printer.is_too_fine(slot_width):
        yield (
            f"the holder's slots are {short_length(slot_width)} wide, {printer.feature_limit}; add to "
            f"layers.substrate, {or_set('smallest_feature')}"
        )


def _places_of_levels(is_bad: NDArray[np.bool_], levels: Levels | None) -> str:
    """Say where the bad levels are used or, before training, which they are. Say nothing if there are none."""
    if not is_bad.any():
        return ""
    if levels is not None:
        return _places(list(is_bad[levels]))
    bad = np.flatnonzero(is_bad)
    return f"level {bad[0]} of any plate" if len(bad) == 1 else f"{len(bad)} levels from level {bad[0]} of any plate"


def _places(plates: list[NDArray[np.bool_]]) -> str:
    """Say how many pixels of each plate are marked, and where the first one is."""
    places = []
    for number, marked in enumerate(plates, 1):
        if marked.any():
            row, col = np.argwhere(marked)[0]
            places.append(f"{marked.sum():,} of plate {number}'s pixels (first at row {row}, column {col})")
    return ", ".join(places)


def _at_least(length: float, step: float = 0) -> str:
    """Round a length up, to any whole steps and then to three digits, so that following the advice mends the rule."""
    third_digit = 10.0 ** (math.floor(math.log10(max(length, step))) - 2)
    if step:
        length = math.ceil(length / step / SLACK) * step
    return short_length(math.ceil(length / third_digit / SLACK) * third_digit)
