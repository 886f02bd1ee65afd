"""What an order states, measured on the polygons as written. Lengths are in metres."""

from typing import Any

import numpy as np

from d2fab.design.plate import Levels, Plate
from d2fab.fab.gds.arrays import repeats
from d2fab.fab.gds.depth import DepthResponse
from d2fab.fab.gds.die import CHROME, Die, mask_name
from d2fab.fab.gds.greyscale import subdivision
from d2fab.fab.gds.marks import vernier_step
from d2fab.fab.gds.wafer import Wafer

_MASK_PLATES = (0.1016, 0.127, 0.1524, 0.1778, 0.2286)  # 4, 5, 6, 7 and 9 inches
_MASK_MARGIN = 0.01  # from the edge of a mask plate to its pattern


def mask_facts(die: Die, wafer: Wafer | None, plate: Plate, levels: Levels) -> dict[str, Any]:
    """Return what a mask shop and a cleanroom must know of the masks, for report.json and the order sheet."""
    settings = die.settings
    pattern_size = wafer.size if wafer else 2 * max(die.half_size) * die.unit
    extent = pattern_size + 2 * _MASK_MARGIN
    facts = {
        "database_unit": die.unit,
        "die_size": [_metres(2 * half, die) for half in die.half_size],
        "mask_plate": next((side for side in _MASK_PLATES if side >= extent), None),
        "polygons": "etched" if settings.tone == "clear" else "kept",
        "tone": {"positive_resist": settings.tone, "negative_resist": "dark" if settings.tone == "clear" else "clear"},
        "right_reading": "chrome up" if settings.mirror else "chrome down",
        "bias": _metres(die.bias, die),
        "masks": [_of_one_mask(die, plate, levels, layer) for layer in die.masks],
    }
    if settings.marks and len(die.masks) > 1:
        facts["vernier_step"] = _metres(vernier_step(die.line), die)
    arrays = [list(repeats(die, each)) for each in levels]
    if np.max(arrays) > 1:
        facts["arrays"] = arrays  # the rows and columns of copies on each plate
    if wafer:
        facts["wafer"] = {
            "size": wafer.size,
            "shape": settings.wafer_shape,
            "dies": [[_metres(x, die), _metres(y, die)] for x, y in wafer.drawn_places],
            "marks_x": _metres(wafer.marks_at, die),
        }
    return facts


def grey_facts(die: Die, plate: Plate, response: DepthResponse) -> dict[str, Any]:
    """Return what a greyscale writer must know. `greys` and `depths` run from level 0, the deepest."""
    greys = response.greys(plate)
    return {
        "bits": die.settings.grey_bits,
        "pixel": die.grid.pitch / subdivision(die.settings, die.grid),
        "greys": greys.tolist(),
        "depths": (response.depths[greys] + response.shallowest).tolist(),
        "depth_error": float(np.abs(plate.top - response.depths[greys] - plate.heights).max()),
        "blank_thickness": plate.top + response.shallowest,
        "full_dose": response.full_dose,
    }


def _of_one_mask(die: Die, plate: Plate, levels: Levels, layer: int) -> dict[str, Any]:
    """Return one mask's etch depth, and its finest features on any plate."""
    widths = []
    spaces = []
    corner_contacts = 0
    for number, plate_levels in enumerate(levels, 1):
        pattern = die.mask(plate_levels, number, layer)
        widths.append(pattern.least(gaps=False))
        spaces.append(pattern.least(gaps=True))
        corner_contacts += die.etched(plate_levels, number, layer).corner_contacts()
    return {
        "name": mask_name(layer),
        "layer": layer,
        "etch_depth": None if layer == CHROME else 2 ** (layer - 1) * plate.step,
        "smallest_width": _metres(min(filter(None, widths), default=None), die),
        "smallest_space": _metres(min(filter(None, spaces), default=None), die),
        "corner_contacts": corner_contacts,
    }


def _metres(length: int | None, die: Die) -> float | None:
    """Convert from database units, without the product's floating-point noise."""
    return None if length is None else float(f"{length * die.unit:.12g}")
