"""The sizes between which the error budget looks for each error's limit."""

import math
from dataclasses import dataclass

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design

_LARGEST_ANGLE = math.radians(10)
_DEEPEST_SAG = 16  # depths of focus. The memory to follow a curved layer grows with the cube of this.


@dataclass(frozen=True)
class SearchRange:
    """The sizes to try are `start`, doubled or halved, up to `most`. Both are in `unit`."""

    unit: str
    start: float
    most: float


def search_ranges(design: Design, geometry: Geometry) -> dict[str, SearchRange]:
    """Return the range for each key of [process]. It starts about where that error begins to matter."""
    plate = geometry.plate
    pitch = geometry.grid.pitch
    wavelength = geometry.medium_wavelength
    wave = plate.wave_thickness  # the height that delays light by one wave
    edge = max(geometry.grid.width, geometry.grid.height) / 2  # from the axis
    depth_of_focus = 2 * pitch**2 / wavelength  # of one pixel
    room = 0.45 * geometry.shortest_open(geometry.clear_gaps())  # two neighbours that move so far do not yet touch
    sag = min(room / 2, _DEEPEST_SAG * depth_of_focus)
    return {
        "height_noise": SearchRange("m", wave / 32, wave),
        "height_scale": SearchRange("", 0.05, 0.9),
        "layer_height": SearchRange("m", wave / 8, wave),
        "blur": SearchRange("m", pitch / 4, 10 * pitch),
        "index": SearchRange("", 0.05 * (plate.n - plate.n_medium), 0.9 * (plate.n - plate.n_medium)),
        "etch_depth": SearchRange("", 0.1, 0.9),
        "overlay": SearchRange("m", pitch / 8, 10 * pitch),
        "crosstalk": SearchRange("", 0.25, 10),
        "stroke": SearchRange("", 0.1, 0.9),
        "flicker": SearchRange("rad", 0.2, math.pi),
        "phase_offset": SearchRange("rad", math.pi / 2, math.pi),
        "driver_correction": SearchRange("m", 3 * wavelength, 24 * wavelength),
        "shift": SearchRange("m", pitch / 4, edge),
        "axial": SearchRange("m", depth_of_focus / 2, room),
        "rotation": SearchRange("rad", pitch / edge, _LARGEST_ANGLE),
        "tilt": SearchRange("rad", depth_of_focus / edge, min(sag / edge, _LARGEST_ANGLE)),
        "bow": SearchRange("m", 2 * depth_of_focus, sag),
        "wavelength": SearchRange("", 0.01, 0.5),
        "bandwidth": SearchRange("", 0.2, 0.9),
        "coherence": SearchRange("", 0.2, 0.5),  # a shorter length takes ever more modes
        "beam_waist": SearchRange("", 0.5, 10),
        "beam_curvature": SearchRange("m", wavelength / 4, 100 * wavelength),
        "beam_tilt": SearchRange(
            "rad", wavelength / geometry.object_size / 4, min(geometry.steepest_sine / 2, _LARGEST_ANGLE)
        ),
        "object_shift": SearchRange("m", design.robustness.shift / 2 + 2 * pitch, edge),
        "object_axial": SearchRange("m", 16 * depth_of_focus, room),
        "detector_shift": SearchRange("m", min(geometry.detectors[0].size / 8, edge / 4), edge),
        "detector_axial": SearchRange("m", 4 * depth_of_focus, room),
        "detector_gain": SearchRange("", 0.1, 0.9),
        "detector_noise": SearchRange("W", 4 * design.process.detector_noise, math.inf),
    }
