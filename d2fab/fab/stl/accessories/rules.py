"""Design rules of the accessories. The coupon's fine gratings are exempt: they are there to find the limit."""

from collections.abc import Iterator

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.design.units import short_length
from d2fab.fab.kit.pictures import detector_name
from d2fab.fab.stl.accessories.coupon import lay_out_coupon
from d2fab.fab.stl.accessories.screens import nearest_detectors, opening_size
from d2fab.fab.stl.accessories.stencils import stencil_recipe
from d2fab.fab.stl.card import card_side, card_thickness
from d2fab.fab.stl.printers import or_set, printer_of, sides
from d2fab.fab.stl.settings import stl_settings


def violations(design: Design, geometry: Geometry) -> Iterator[str]:
    """Give the openings that are too fine for the printer, the walls too thin, and the parts too large."""
    printer = printer_of(design)
    if stl_settings(design).aperture and printer.is_too_fine(opening_size(geometry)):
        yield (
            f"the aperture plate's openings are {short_length(opening_size(geometry))} wide, {printer.feature_limit}; "
            f"build with a larger detectors.size, {or_set('smallest_feature')}"
        )
    for subject, thickness, fix in _thinnest_walls(design, geometry):
        if printer.is_too_thin(thickness):
            yield f"{subject} {short_length(thickness)} thick, {printer.wall_limit}; {fix}, {or_set('thinnest_wall')}"
    for part, size in _sizes(design, geometry).items():
        if not printer.holds(size):
            yield f"{part}, {sides(size)}, is larger than {printer.bed_limit}; leave it out, {or_set('bed')}"


def _thinnest_walls(design: Design, geometry: Geometry) -> Iterator[tuple[str, float, str]]:
    """Give each accessory's thinnest wall: the start of a sentence on it, its thickness, and how to thicken it."""
    recipe = stencil_recipe(design, geometry)
    if geometry.plate.substrate and (recipe or stl_settings(design).aperture):  # otherwise the plates' rule covers them
        subject = "the stencils and the aperture plate have no substrate, and their cards are"
        yield subject, card_thickness(geometry), "leave them out, or add to layers.substrate"
    if recipe and recipe.backing:
        yield "the stencils' backing is", recipe.backing, "raise export.stl.stencils.backing_thickness"
    elif recipe:
        yield "the stencils' bridges are", recipe.bridge_width, "raise export.stl.stencils.bridge_width"
    if stl_settings(design).aperture and len(geometry.openings) > 1:
        spacing, *pair = nearest_detectors(geometry)
        names = " and ".join(detector_name(detector, geometry) for detector in pair)
        subject = f"the wall between the aperture plate's nearest openings, {names}, is"
        yield subject, spacing - opening_size(geometry), "build with the detectors further apart"


def _sizes(design: Design, geometry: Geometry) -> dict[str, tuple[float, float, float]]:
    """Return the length, width and height of each accessory that is printed."""
    settings = stl_settings(design)
    card = (card_side(geometry), card_side(geometry), card_thickness(geometry))
    sizes = {}
    if stencil_recipe(design, geometry):
        sizes["a stencil"] = card
    if settings.aperture:
        sizes["the aperture plate"] = card
    if settings.coupon:
        grid = lay_out_coupon(geometry).grid
        sizes["the coupon"] = (grid.width, grid.height, geometry.plate.overall_thickness)
    return sizes
