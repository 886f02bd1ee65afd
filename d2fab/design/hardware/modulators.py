"""Layers that are designed as plates of some material, and shown as bitmaps on phase modulators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from d2fab.design.hardware.base import Thickness
from d2fab.design.hardware.relief import ReliefLayers
from d2fab.design.plate import NO_SUBSTRATE, Plate
from d2fab.design.process import OWN_ERRORS
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.export import Export
    from d2fab.design.geometry import Geometry
    from d2fab.design.schema import Design

_BITMAP_BITS = 8


class Modulators(ReliefLayers):
    """The design has a [material], but its process is "slm" or bitmaps are its only format."""

    name = "modulators"
    layer_word = "modulator"
    shows_its_levels = False
    wraps_matter = False
    finer_sampling = "name your panel as a [device], whose frames are simulated on its own pixels"

    def exports(self, design: Design) -> Export:
        """Return the design's formats, among which the bitmaps must be."""
        if "slm" not in design.export.formats():
            advice = "add [export.slm], or name a process that makes plates"
            raise KeyProblem("process.name", f'"slm" is for bitmaps; {advice}')
        return design.export

    def positions(self, geometry: Geometry) -> list[float]:
        """Return the planes of the thin model, since a modulator has no thickness."""
        return geometry.planes()

    def as_shown(self, geometry: Geometry, thickness: Thickness) -> tuple[Geometry, Thickness]:
        """Return clear thin plates with the phase that the bitmaps show: wrapped to one wave, in 8 bits."""
        plate = geometry.plate
        top = (1 - 2**-_BITMAP_BITS) * plate.wave_thickness
        clear = replace(plate, kappa=0, bottom=0, top=top, bits=_BITMAP_BITS, uneven=(), substrate=NO_SUBSTRATE)
        greys = np.rint(thickness / clear.step) % 2**_BITMAP_BITS
        return replace(geometry.without_dispersion(), plate=clear), clear.thickness(greys)

    def furthest_from_wraps(self, plate: Plate) -> float:
        """Return the phase of the middle grey, if the levels reach it. A bitmap's phase counts the plate's base too."""
        if plate.relief + plate.step < plate.wave_thickness * (1 - 1e-9):
            return super().furthest_from_wraps(plate)
        return (math.pi - plate.exponent.imag * plate.bottom) % math.tau

    def headline_format(self, design: Design) -> str:
        """Name the bitmaps."""
        return "slm"

    def advice(self, design: Design) -> Iterator[str]:
        """Warn of a material that absorbs, and of a substrate."""
        yield from super().advice(design)
        if design.substrate:
            yield "substrate: a modulator has none, so the bitmaps' figures leave it out; remove this table"
        if design.material and design.material.kappa:
            yield "material.kappa: training counts on this absorption, but a modulator has none; use kappa = 0"

    def _own_errors(self, design: Design) -> frozenset[str]:
        return OWN_ERRORS["slm"]
