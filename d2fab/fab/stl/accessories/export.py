"""The accessories' part of each step of [export.stl]: checking, advising, listing and writing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem
from d2fab.fab import objects
from d2fab.fab.format import Job, mirror_note
from d2fab.fab.stl.accessories.coupon import lay_out_coupon, write_sheet
from d2fab.fab.stl.accessories.drawing import drawing_names
from d2fab.fab.stl.accessories.screens import (
    APERTURE,
    SURROUND,
    has_whole_openings,
    opening_size,
    write_aperture,
    write_surround,
)
from d2fab.fab.stl.accessories.stencils import check_encoding, stencil_recipe, widest_bridge, write_stencils
from d2fab.fab.stl.settings import stl_settings
from d2fab.fab.stl.solids import solid_names
from d2fab.fab.stl.stl import write_stl

_STENCILS = "export.stl.stencils"
_COUPON = "stl/coupon"
_SHEET = "stl/coupon.csv"


def check_writable(design: Design, geometry: Geometry) -> None:
    """Raise KeyProblem for stencils that could not show the design's objects."""
    recipe = stencil_recipe(design, geometry)
    table = stl_settings(design).stencils
    if not (recipe and table):
        return
    check_encoding(design, _STENCILS)
    widest = widest_bridge(recipe.window, recipe.size)
    if (table.bridge_width or 0) > widest:
        most = short_length(0.99 * widest)
        raise KeyProblem(f"{_STENCILS}.bridge_width", f"would hide the object; give at most {most}")
    thickest = 0.9 * recipe.thickness
    if recipe.backing > thickest:
        problem = f"leaves no walls on a card {short_length(recipe.thickness)} thick"
        raise KeyProblem(f"{_STENCILS}.backing_thickness", f"{problem}; give under {short_length(thickest)}")


def advice(design: Design, geometry: Geometry) -> Iterator[str]:
    """Warn of accessories that will not do what the simulation assumes."""
    settings = stl_settings(design)
    table = settings.stencils
    if table and table.count and table.backing_thickness and table.hold != "backing":
        yield f'{_STENCILS}.backing_thickness: bridged stencils have no backing; set {_STENCILS}.hold = "backing"'
    if settings.aperture and not has_whole_openings(geometry):
        size = short_length(geometry.detectors[0].size)
        yield (
            f"export.stl.aperture: to leave walls between detectors of {size}, the aperture plate's "
            f"openings are {short_length(opening_size(geometry))}, which is not simulated; lower detectors.size"
        )


def files(design: Design, geometry: Geometry) -> dict[str, str]:
    """Return every path that `write` makes, with its purpose."""
    settings = stl_settings(design)
    purposes: dict[str, str] = {}

    def add(names: list[str], purpose: str) -> None:
        purposes.update(dict.fromkeys(names, purpose + mirror_note(settings)))

    if settings.surrounds is True:
        add(drawing_names(SURROUND), "To cut from foil, one a plate: stops the light that would pass round it.")
    if settings.aperture:
        add(
            drawing_names(APERTURE),
            "To cut from foil: the aperture plate, with an opening for each detector. The numbers are theirs.",
        )
        add(solid_names(APERTURE, settings), "For a 3D printer: the card that carries the aperture plate's foil.")
    recipe = stencil_recipe(design, geometry)
    if recipe:
        hold = "a backing" if recipe.backing else "bridges"
        add(
            [name for stem in recipe.stems() for name in solid_names(stem, settings)],
            f"For a 3D printer: test objects as stencils with {hold}. Coat the upper face, but not the openings.",
        )
        add(
            [name for stem in recipe.stems() for name in drawing_names(stem)],
            f"To cut from foil: test objects as stencils with bridges {short_length(recipe.bridge_width)} wide.",
        )
        if settings.assembly_sheet:
            purposes[objects.copy_name("stl")] = objects.PURPOSE
    if settings.coupon:
        add(solid_names(_COUPON, settings), "For a 3D printer: a test coupon of steps and gratings. Print it first.")
        add([_SHEET], "The places to measure on the coupon, from which to set [process].")
    return purposes


def write(folder: Path, job: Job) -> dict[str, Any]:
    """Write the accessories that the design asks for, and return facts for report.json."""
    settings = stl_settings(job.design)
    facts = {}
    if settings.surrounds is True:
        write_surround(folder, job.design, job.geometry)
    if settings.aperture:
        facts["aperture"] = write_aperture(folder, job.design, job.geometry)
    recipe = stencil_recipe(job.design, job.geometry)
    if recipe:
        facts["stencils"] = write_stencils(folder, job, recipe)
    if settings.coupon:
        coupon = lay_out_coupon(job.geometry)
        if settings.mirror:
            coupon = coupon.mirrored()
        write_stl(folder / f"{_COUPON}.stl", coupon.thickness, coupon.grid.pitch, settings=settings)
        write_sheet(folder / _SHEET, coupon)
        facts["coupon"] = {"width": coupon.grid.width, "height": coupon.grid.height}
    return facts
