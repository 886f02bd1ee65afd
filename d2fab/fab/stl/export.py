"""The format of [export.stl]: solids for a 3D printer."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from d2fab.design.export.stl import Stl
from d2fab.design.geometry import Geometry
from d2fab.design.plate import Levels
from d2fab.design.process import PRINTERS
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.format import (
    Accessories,
    Format,
    Job,
    Pinholes,
    ReadBack,
    Surround,
    blaming_key,
    layer_names,
    mirror_note,
)
from d2fab.fab.kit.model import Kit
from d2fab.fab.stl import rules
from d2fab.fab.stl.accessories import export as accessories
from d2fab.fab.stl.accessories import rules as accessory_rules
from d2fab.fab.stl.accessories.cutting import Mask
from d2fab.fab.stl.accessories.stencils import Recipe, cutting_recipe, read_stencil, stencil_recipe
from d2fab.fab.stl.card import card_side, card_thickness, foil_thickness
from d2fab.fab.stl.choice import choose_parts
from d2fab.fab.stl.holder import check_holder, holder_facts, holder_terrain, plan_holder
from d2fab.fab.stl.kit import PrintedKit
from d2fab.fab.stl.mesh import terrain_mesh
from d2fab.fab.stl.rim import plate_rim
from d2fab.fab.stl.settings import stl_settings
from d2fab.fab.stl.solids import check_copies, solid_names, write_solid
from d2fab.fab.stl.stl import read_stl, write_stl
from d2fab.fab.stl.terrain import bridge_size

_HOLDER = "stl/holder"
# PrusaSlicer doubts the unit of a part with less than these volumes, in mm³.
_LOOKS_LIKE_INCHES = 9.0
_LOOKS_LIKE_METRES = 1e-3


class StlFormat(Format[Stl]):
    """One solid for each plate with, by default, its frame, a holder and the accessories."""

    settings_table = Stl
    processes = tuple(PRINTERS)

    def kit(self, job: Job) -> Kit:
        """Describe what to print, to cut and to buy, and how to put it together."""
        return PrintedKit(job).describe()

    def with_kit(self, design: Design, geometry: Geometry, has_pictures: Callable[[], bool]) -> Stl:
        """Add the frames, the holder, the surrounds, the aperture plate and the stencils, where they can be made."""

        def faults(settings: Stl) -> set[str] | None:
            trial = self.with_settings(design, settings)
            return set(self.violations(trial, geometry, None)) if self.can_write(trial, geometry) else None

        return choose_parts(design, geometry, has_pictures, faults)

    def check_writable(self, design: Design, geometry: Geometry) -> None:
        """Refuse pixels too fine for an STL's numbers, and a holder or stencils that cannot be made."""
        with blaming_key("layers.pitch"):
            bridge_size(geometry.grid)
        holder = plan_holder(design, geometry)
        if holder:
            check_holder(holder)
        accessories.check_writable(design, geometry)

    def advice(self, design: Design, geometry: Geometry) -> Iterator[str]:
        """Warn of a unit that a slicer may doubt, of a loose holder, and of accessories that will disappoint."""
        yield from _doubtful_unit(design, geometry)
        yield from _loose_holder(design, geometry)
        yield from accessories.advice(design, geometry)

    def violations(self, design: Design, geometry: Geometry, levels: Levels | None) -> Iterator[str]:
        """Give what the printer cannot make, of the plates and of the accessories."""
        yield from rules.violations(design, geometry, levels)
        yield from accessory_rules.violations(design, geometry)

    def accessories(self, design: Design, geometry: Geometry) -> Accessories:
        """Return the foil surrounds and the stencils, where the design asks for them."""
        settings = stl_settings(design)
        surround = Surround(card_side(geometry), settings.framed) if settings.surrounds is True else None
        recipe = stencil_recipe(design, geometry)
        return Accessories(surround, stencils=recipe is not None, cutting=repr(recipe))

    def cutting_recipe(self, design: Design, geometry: Geometry) -> Recipe:
        """Return how pictures become cards with openings."""
        return cutting_recipe(design, geometry)

    def read_stencils(self, folder: Path, design: Design, geometry: Geometry) -> list[tuple[str, Mask]]:
        """Read each stencil from its solid."""
        recipe = stencil_recipe(design, geometry)
        stems = recipe.stems() if recipe else []
        return [(f"{stem}.stl", read_stencil(folder / stem, design, geometry)) for stem in stems]

    def missing_surround(self, design: Design, geometry: Geometry) -> Surround | None:
        """Return the foil, if the design says that the bench has none."""
        settings = stl_settings(design)
        if settings.surrounds is not False:
            return None
        return Surround(card_side(geometry), settings.framed, in_beam=design.target is None)

    def files(self, design: Design, geometry: Geometry) -> dict[str, str]:
        """List the files of the plates, of the holder and of the accessories."""
        settings = stl_settings(design)
        plate = "one solid a plate and its numbered frame" if settings.framed else "one solid a plate"
        purposes: dict[str, str] = {}
        for stem in layer_names("stl", "", geometry):
            purposes |= _solid_purposes(stem, plate, "the flat side", settings)
        if settings.holder:
            holder = "the holder of the object, the plates and the detector aperture"
            purposes |= _solid_purposes(_HOLDER, holder, "its base", settings)
        return purposes | accessories.files(design, geometry)

    def write(self, folder: Path, job: Job) -> dict[str, Any]:
        """Write the plates, then the holder, then the accessories."""
        design = job.design
        geometry = job.geometry
        settings = stl_settings(design)
        plates = zip(layer_names("stl", ".stl", geometry), settings.oriented(job.levels), strict=True)
        for number, (name, levels) in enumerate(plates, 1):
            rim = plate_rim(design, geometry, number)
            write_stl(folder / name, geometry.plate.thickness(levels), geometry.grid.pitch, rim, settings)
        facts: dict[str, Any] = {"unit": settings.unit}
        if settings.framed:
            facts["frame"] = {"side": card_side(geometry), "thickness": card_thickness(geometry)}
        holder = plan_holder(design, geometry)
        if holder:
            write_solid(folder / _HOLDER, *terrain_mesh(holder_terrain(holder, design, geometry)), settings)
            facts["holder"] = holder_facts(holder) | {"foil": foil_thickness(geometry)}
        return facts | accessories.write(folder, job)

    def read(self, folder: Path, design: Design, geometry: Geometry) -> ReadBack:
        """Measure each plate from its triangles, and check that the copies in other units hold the same ones."""
        settings = stl_settings(design)
        stems = layer_names("stl", "", geometry)
        plates = [
            read_stl(folder / f"{stem}.stl", geometry.grid, plate_rim(design, geometry, number))
            for number, stem in enumerate(stems, 1)
        ]
        for stem in stems:
            check_copies(folder / stem, settings)
        if settings.holder:
            check_copies(folder / _HOLDER, settings)
        return ReadBack(settings.oriented(np.stack(plates)), missing_surround=self.missing_surround(design, geometry))

    def pinhole_suffixes(self, design: Design) -> dict[str, str]:
        """Name one solid for each screen."""
        purpose = (
            "The pinholes, for a printer: a clear carrier whose raised pads are to be coated until they are opaque."
        )
        return dict.fromkeys(solid_names("", stl_settings(design)), purpose)

    def write_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry, is_open: Pinholes) -> None:
        """Write a clear sheet with a pad, one pitch high, on each pixel that is shut."""
        pitch = geometry.grid.pitch
        thickness = geometry.plate.bottom + pitch * ~is_open
        write_stl(stem.with_suffix(".stl"), thickness, pitch, None, self.settings(design))

    def read_pinhole_screen(self, stem: Path, design: Design, geometry: Geometry) -> Pinholes:
        """Find the pixels that have no pad."""
        check_copies(stem, self.settings(design))
        return read_stl(stem.with_suffix(".stl"), geometry.grid) < geometry.plate.bottom + geometry.grid.pitch / 2


def _solid_purposes(stem: str, solid: str, underside: str, settings: Stl) -> dict[str, str]:
    """Describe each file of one solid. The first is always in millimetres."""
    purposes = {}
    for index, name in enumerate(solid_names(stem, settings)):
        unit = "micrometres" if index > 0 and settings.unit == "um" else "millimetres"
        form = f"as 3MF in {unit}" if name.endswith(".3mf") else f"in {unit}"
        purposes[name] = f"For a 3D printer: {solid}, {form}, with {underside} at z = 0.{mirror_note(settings)}"
    return purposes


def _doubtful_unit(design: Design, geometry: Geometry) -> Iterator[str]:
    volume = _least_volume(design, geometry) * 1e9  # in mm³
    if stl_settings(design).unit == "mm" and volume < _LOOKS_LIKE_INCHES:
        mistaken = "metres" if volume < _LOOKS_LIKE_METRES else "inches"
        yield (
            f"export.stl.unit: a plate may hold as little as {volume:.2g} mm³, so PrusaSlicer may think it is in "
            f'{mistaken}; decline its offer to convert, or use "um" for software that expects micrometres'
        )


def _least_volume(design: Design, geometry: Geometry) -> float:
    """Return the volume of a plate whose pixels are all at the lowest level, with any rim."""
    area = geometry.grid.width * geometry.grid.height
    rim_area = card_side(geometry) ** 2 - area if stl_settings(design).framed else 0
    return area * geometry.plate.bottom + rim_area * card_thickness(geometry)


def _loose_holder(design: Design, geometry: Geometry) -> Iterator[str]:
    holder = plan_holder(design, geometry)
    if holder is None:
        return
    for key, play, way in (("shift", holder.clearance / 2, "sideways"), ("axial", holder.clearance, "axially")):
        assumed = getattr(design.process, key)
        if play > assumed * (1 + 1e-9):
            yield (
                f"export.stl.clearance: a plate can move {short_length(play)} {way} in the holder, but "
                f"process.{key} assumes {short_length(assumed)}; lower the one or raise the other"
            )
