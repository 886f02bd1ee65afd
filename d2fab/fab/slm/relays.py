"""The relay lenses that bring the object and the camera to planes where their housings would not fit.

Each relay is a pair of equal lenses, 2f apart on the beam's axis. It images a plane 4f away at the same size, turned by
half a turn, and adds no curvature to the wavefront. So the simulation, which has no lenses, holds for it.
"""

import math
from dataclasses import dataclass

from d2fab.design.geometry import Geometry
from d2fab.design.units import short_length
from d2fab.fab.slm.fold import Fold

# Typical sizes, in metres.
_ROOM_AT_A_REFLECTION = 0.05  # for a housing or a beam splitter before the panel
_SENSOR_DEPTH = 0.02  # a C-mount camera's sensor lies 17.5 mm behind its flange
_FOCAL_LENGTHS = (0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
_DIAMETERS = (0.0127, 0.0254, 0.0508, 0.0762)
_MOUNT = 0.008  # adds this to a lens's diameter


@dataclass(frozen=True)
class Relay:
    """Two lenses between a part and the plane where the design has it. Lengths are in metres.

    Attributes:
        part: "object" or "camera".
        focal_length: Of each lens.
        diameter: Of each lens.
        lenses: Their distances from the nearest layer, along the beam.
        distance: That of the part itself.
    """

    part: str
    focal_length: float
    diameter: float
    lenses: tuple[float, float]
    distance: float

    def instruction(self) -> str:
        """Say where the lenses and the part go."""
        near, far = map(short_length, self.lenses)
        layer = "before the first" if self.part == "object" else "after the last"
        return (
            f"The {self.part} has no room at its listed place, so relay it there. Put two lenses of "
            f"f = {short_length(self.focal_length)}, {short_length(self.diameter)} across, on the beam at {near} and "
            f"{far} {layer} layer, and the {self.part} at {short_length(self.distance)}. Turn it by half a turn about "
            "the beam, which also reverses its slant to the beam."
        )


def relays_of(fold: Fold, geometry: Geometry) -> list[Relay]:
    """Return the relays that a bench needs, in the order of the light."""
    is_reflective = fold.device.reflective
    relays = []
    if is_reflective and fold.paths[0] < _ROOM_AT_A_REFLECTION:
        relays.append(_relay("object", float(fold.paths[0]), geometry.object_size / 2, fold, geometry))
    if fold.paths[-1] < (_ROOM_AT_A_REFLECTION if is_reflective else _SENSOR_DEPTH):
        half_side = max(max(abs(each.x), abs(each.y)) + each.size / 2 for each in geometry.detectors)
        relays.append(_relay("camera", float(fold.paths[-1]), half_side, fold, geometry))
    return relays


def _relay(part: str, gap: float, half_side: float, fold: Fold, geometry: Geometry) -> Relay:
    """Return the shortest relay whose nearer lens clears the beam on the other side of the reflection.

    Its lenses pass the steepest ray that the grid holds, from the corner of a square with this `half_side`.
    """
    incidence = fold.device.incidence
    for focal_length in _FOCAL_LENGTHS:
        needed = 2 * math.sqrt(2) * (half_side + focal_length * geometry.steepest_sine)
        diameter = next((each for each in _DIAMETERS if each >= needed), needed)
        between_beams = 2 * (gap + focal_length) * math.sin(incidence)
        if not incidence or between_beams >= diameter + _MOUNT:
            break
    lenses = (gap + focal_length, gap + 3 * focal_length)
    return Relay(part, focal_length, diameter, lenses, gap + 4 * focal_length)
