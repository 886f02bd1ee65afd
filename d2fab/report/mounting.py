"""Where each part goes on the bench, as tables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from d2fab.design.detectors import Detector
from d2fab.design.geometry import Geometry
from d2fab.design.placed import PlacedElement
from d2fab.fab.kit.bench import far_field_remark
from d2fab.report.charts import unit_for
from d2fab.report.hardware import HardwareView

_LONGEST_IN_MM = 0.5  # benches are ruled in mm, so a longer one gets the unit of this length too


@dataclass(frozen=True)
class Part:
    """Something that stands in the beam.

    Attributes:
        name: What the table calls it.
        z: Its distance from the object, in metres.
        tag: What marks a fixed element in the side view.
        details: A fixed element's own keys.
        is_far: Whether it is in the far field, so that `z` is only where it is drawn.
    """

    name: str
    z: float
    tag: str = ""
    details: str = ""
    is_far: bool = False


@dataclass(frozen=True)
class PartRow:
    """A line of the mounting table, with its two distances as text."""

    part: Part
    from_object: str
    from_previous: str


class Mounting:
    """The positions of the layers, the fixed elements, the detectors and the input ports.

    Attributes:
        positions: The z of each layer and then of the detectors, in metres.
        elements: The fixed elements, in the order in which the light meets them.
        unit: The unit of all distances that are given as text.
    """

    def __init__(self, geometry: Geometry, hardware: HardwareView) -> None:
        self.geometry = geometry
        self.hardware = hardware
        self.positions = geometry.drawn(hardware.positions(geometry))
        places = hardware.design.hardware.element_positions(geometry)
        self.elements = [
            _fixed_part(element, element.tag(hardware.design.elements), z)
            for element, z in zip(geometry.elements, places, strict=True)
        ]
        self.unit, self._unit_size = unit_for(min(self.positions[-1], _LONGEST_IN_MM), "m")
        # No layer needs placing to better than a tenth of a pixel's depth of focus, or a hundredth of a gap.
        depth_of_focus = geometry.grid.pitch**2 / geometry.medium_wavelength
        finest = min(depth_of_focus / 10, geometry.shortest_open(geometry.gaps) / 100)
        self._decimals = max(math.ceil(-math.log10(finest / self._unit_size)), 0)

    def parts(self) -> list[Part]:
        """Return everything after the object, in the order in which the light meets it."""
        names = self.hardware.part_names(self.geometry.layers)
        parts = []
        for gap, (name, z) in enumerate(zip(names, self.positions, strict=True)):
            elements = zip(self.elements, self.geometry.elements, strict=True)
            parts += [part for part, element in elements if element.gap == gap]
            parts.append(Part(name, z))
        if self.geometry.is_far:
            parts[-1] = replace(parts[-1], details=far_field_remark(self.geometry), is_far=True)
        return parts

    def rows(self) -> list[PartRow]:
        """Return each part, with its distance from the object and from the part before it."""
        rows = []
        previous = 0.0
        for part in self.parts():
            distances = [f"{self.distance(each)} {self.unit}" for each in (part.z, part.z - previous)]
            rows.append(PartRow(part, *(["far field"] * 2 if part.is_far else distances)))
            previous = part.z
        return rows

    def detector_rows(self, classes: Sequence[str]) -> list[tuple[str, str, str]]:
        """Return each detector's class, x and y, in the `detector_unit`. There are none if a camera reads the light."""
        design = self.hardware.design
        if design.task.is_one_stack and not design.task.has_openings(design):
            return []
        if self.geometry.is_far:
            return [(classes[each.label], _degrees(each.x), _degrees(each.y)) for each in self.geometry.detectors]
        signs = {1: " (+)", -1: " (−)"} if self.geometry.differential else {1: ""}
        return [self._square_row(classes[each.label] + signs[each.sign], each) for each in self.geometry.detectors]

    @property
    def detector_unit(self) -> str:
        """The unit of the `detector_rows`."""
        return "deg" if self.geometry.is_far else self.unit

    def port_rows(self) -> list[tuple[str, str, str]]:
        """Return each input port's number, x and y."""
        return [self._square_row(str(port.label), port) for port in self.geometry.ports]

    def distance(self, metres: float) -> str:
        """Write a distance along the beam in `unit`, with no more digits than the bench needs."""
        return f"{metres / self._unit_size:z.{self._decimals}f}"

    def _square_row(self, name: str, square: Detector) -> tuple[str, str, str]:
        return name, self._coordinate(square.x), self._coordinate(square.y)

    def _coordinate(self, metres: float) -> str:
        return f"{round(metres / self._unit_size, 9):z.6g}"


def _fixed_part(element: PlacedElement, tag: str, z: float) -> Part:
    return Part(f"{element.kind} ({tag})", z, tag, "; ".join(element.own_keys()))


def _degrees(sine: float) -> str:
    return f"{math.degrees(math.asin(sine)):z.6g}"
