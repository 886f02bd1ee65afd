"""Plates of some material, which are printed or etched."""

from __future__ import annotations

from typing import TYPE_CHECKING

from d2fab.design.hardware.relief import ReliefLayers
from d2fab.design.process import OWN_ERRORS

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design


class Plates(ReliefLayers):
    """Each layer is a plate with one flat side, which faces the object, and a relief on the other."""

    name = "plates"
    layer_word = "plate"
    has_relief = True

    def free_span(self, geometry: Geometry, gap: int) -> tuple[float, float]:
        """Return the stretch from the top of one plate's relief to the flat side of the next.

        A gap runs between the planes of the thin model, and each of those lies inside its plate.
        """
        _, above = geometry.plate.equivalent_gaps()
        first = above if gap > 0 else 0.0
        return first, first + geometry.clear_gaps()[gap]

    def positions(self, geometry: Geometry) -> list[float]:
        """Return the z of each plate's flat side, and then of the detectors."""
        return geometry.mounts()

    def _gap_starts(self, geometry: Geometry) -> list[float]:
        """Return the object's plane, and then each plate's thin plane as it appears from behind that plate.

        A plate diffracts like less free space than it takes up, so each one pushes all that follows it further out.
        """
        _, above = geometry.plate.equivalent_gaps()
        flat_sides = self.positions(geometry)[:-1]
        return [0.0, *(z + geometry.plate.overall_thickness - above for z in flat_sides)]

    def headline_format(self, design: Design) -> str:
        """Name the format that the design's process works from, or else the first of its formats."""
        formats = design.export.formats()
        suited = "gds" if design.suited_process == "lithography" else "stl"
        return next(name for name in (design.check.headline, suited, *formats) if name in formats)

    def _own_errors(self, design: Design) -> frozenset[str]:
        is_etched = design.suited_process == "lithography" or not (design.process.name or design.export.stl)
        return OWN_ERRORS["lithography" if is_etched else "printer"]
