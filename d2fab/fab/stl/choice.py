"""Which parts a printed kit has, where the design does not say: all that it can have and its printer can make."""

from collections.abc import Callable

from d2fab.design.export.stl import MOST_STENCILS, Stencils, Stl
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.scope import has_aperture_plate
from d2fab.fab.stl.accessories.screens import has_whole_openings
from d2fab.fab.stl.accessories.stencils import usual_bridge
from d2fab.fab.stl.printers import printer_of

# Gives the printer's rules that these settings break, or None if they cannot be written at all.
Faults = Callable[[Stl], set[str] | None]


def choose_parts(design: Design, geometry: Geometry, has_pictures: Callable[[], bool], faults: Faults) -> Stl:
    """Return the design's [export.stl] with its open parts decided. None of them adds a fault."""
    asked = design.export.stl or Stl()
    kit = asked.without_open_parts()
    if asked.aperture == "auto" and asked.surrounds is True and _may_have_aperture(design):
        kit = kit.model_copy(update={"aperture": True})
    wanted = _suitable_parts(design, geometry, asked, has_pictures)
    known_faults = faults(kit) if wanted else None
    for key, value in wanted.items():
        trial = kit.model_copy(update={key: value})
        found = faults(trial)
        if known_faults is not None and found is not None and found <= known_faults:
            kit = trial
    if asked.aperture == "auto" and kit.surrounds is not True:
        kit = kit.model_copy(update={"aperture": "auto"})  # so that it comes with surrounds that are asked for later
    return kit.filled(design.suited_process, design.light.wavelength)


def _may_have_aperture(design: Design) -> bool:
    return has_aperture_plate(design) or not design.task.is_one_stack


def _suitable_parts(
    design: Design, geometry: Geometry, asked: Stl, has_pictures: Callable[[], bool]
) -> dict[str, object]:
    """Return the open parts that this kind of design has a use for, each with the value that brings it in."""
    if not design.task.is_one_stack:
        return {}
    open_parts = asked.open_parts()
    parts: dict[str, object] = {"frame": True, "surrounds": True}
    object_is_clear_of_plate = geometry.clear_gaps()[0] > 0
    if asked.frame is not False and object_is_clear_of_plate and not design.elements:
        parts["holder"] = True
    if asked.surrounds == "auto" and has_aperture_plate(design) and has_whole_openings(geometry):
        parts["aperture"] = True
    takes_stencils = design.task.takes_stencils and design.input.suits_stencils
    if takes_stencils and "stencils" in open_parts and has_pictures():
        parts["stencils"] = _one_stencil_a_class(design, geometry)
    return {key: value for key, value in parts.items() if key in open_parts}


def _one_stencil_a_class(design: Design, geometry: Geometry) -> Stencils:
    """Return stencils whose bridges are as wide as the printer needs."""
    stencils = Stencils(count=min(geometry.classes, MOST_STENCILS))
    printer = printer_of(design)
    if printer.is_too_thin(usual_bridge(design, geometry)):
        return stencils.model_copy(update={"bridge_width": printer.thinnest_wall})
    return stencils
