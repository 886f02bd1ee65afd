"""What keeps stray light out: the surround of each plate, and the aperture plate before the detectors."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from d2fab.design.detectors import Detector
from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.fab.kit.pictures import detector_name
from d2fab.fab.stl.accessories.drawing import Note, write_drawings
from d2fab.fab.stl.card import card_outline, card_side, card_thickness
from d2fab.fab.stl.holder import plan_holder
from d2fab.fab.stl.mesh import terrain_mesh
from d2fab.fab.stl.settings import stl_settings
from d2fab.fab.stl.solids import write_solid
from d2fab.fab.stl.terrain import bare_ground

if TYPE_CHECKING:
    from shapely import Polygon

SURROUND = "stl/surround"
APERTURE = "stl/aperture"

_SURROUND_PER_CARD = 2  # the ratio of their sides
_WALL_PER_DETECTOR = 0.1  # the thinnest wall between two openings, over a detector's side


def surround_outline(design: Design, geometry: Geometry) -> "Polygon":
    """Return the foil that goes round a plate's pixels.

    With a holder, the card's outline goes into the slot, and the rest hangs round the holder down to the table.
    """
    from shapely import box

    grid = geometry.grid
    half = _SURROUND_PER_CARD * card_side(geometry) / 2
    window = box(-grid.width / 2, -grid.height / 2, grid.width / 2, grid.height / 2)
    holder = plan_holder(design, geometry)
    if holder is None:
        return box(-half, -half, half, half).difference(window)
    _, width, height = holder.size
    lower_edge = holder.clearance - holder.axis_height  # just above the table
    beside = width / 2 + holder.clearance
    skirt = box(-half, lower_edge, half, half).difference(box(-beside, -half, beside, lower_edge + height))
    return skirt.union(card_outline(design, geometry)).simplify(0).difference(window)


def nearest_detectors(geometry: Geometry) -> tuple[float, Detector, Detector]:
    """Return the least distance between two detectors' centres (for squares, along x or y), and then those two."""
    detectors = geometry.openings
    centres = np.array([(each.x, each.y) for each in detectors])
    distances = np.linalg.norm(centres[:, None] - centres, 2 if detectors[0].is_round else np.inf, axis=-1)
    np.fill_diagonal(distances, np.inf)
    first, second = np.unravel_index(distances.argmin(), distances.shape)
    return float(distances[first, second]), detectors[first], detectors[second]


def opening_size(geometry: Geometry) -> float:
    """Return the side of the aperture plate's openings, in metres.

    Detectors that nearly touch would leave no wall. All openings then shrink alike, to favour no class.
    """
    size = geometry.detectors[0].size
    spacing, _, _ = nearest_detectors(geometry)
    return min(size, spacing - _WALL_PER_DETECTOR * size)


def has_whole_openings(geometry: Geometry) -> bool:
    """Tell whether the aperture plate's openings are as large as the detectors that are simulated."""
    return opening_size(geometry) >= geometry.detectors[0].size * (1 - 1e-6)


def write_surround(folder: Path, design: Design, geometry: Geometry) -> None:
    """Write the outlines of the foil that each plate gets."""
    write_drawings(folder, SURROUND, surround_outline(design, geometry))


def aperture_outline(design: Design, geometry: Geometry) -> "Polygon":
    """Return the card with an opening for each detector, as the files show it."""
    from shapely import Point, Polygon, box

    half = opening_size(geometry) / 2
    centres = _opening_centres(design, geometry)
    if geometry.detectors[0].is_round:
        holes = [Point(x, y).buffer(half).exterior for x, y in centres]
    else:
        holes = [box(x - half, y - half, x + half, y + half).exterior for x, y in centres]
    return Polygon(card_outline(design, geometry).exterior, holes)


def write_aperture(folder: Path, design: Design, geometry: Geometry) -> dict[str, Any]:
    """Write the aperture plate, as outlines and as a solid. Return facts for report.json."""
    settings = stl_settings(design)
    size = opening_size(geometry)
    notes = []
    for detector, (x, y) in zip(geometry.openings, _opening_centres(design, geometry), strict=True):
        name = detector_name(detector, geometry)
        notes.append(Note(name, x, y, size / (len(name) + 1)))
    aperture = aperture_outline(design, geometry)
    write_drawings(folder, APERTURE, aperture, notes)
    card = bare_ground().with_heights([(aperture, card_thickness(geometry))])
    write_solid(folder / APERTURE, *terrain_mesh(card), settings)
    return {"opening": size}


def _opening_centres(design: Design, geometry: Geometry) -> list[tuple[float, float]]:
    flip = -1 if stl_settings(design).mirror else 1
    return [(flip * detector.x, detector.y) for detector in geometry.openings]
