"""Test objects as cards with openings: solids to print, outlines to cut, and the solids read back."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.export.stl import Stencils
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.schema import Design
from d2fab.design.values import KeyProblem
from d2fab.fab.format import Job
from d2fab.fab.objects import copy_name
from d2fab.fab.stl.accessories.cutting import Mask, bright_pixels, with_bridges, without_pinches
from d2fab.fab.stl.accessories.drawing import write_drawings
from d2fab.fab.stl.card import card_outline, card_thickness
from d2fab.fab.stl.facets import area_vectors, read_facets, unusable
from d2fab.fab.stl.mesh import terrain_mesh
from d2fab.fab.stl.printers import PRESETS
from d2fab.fab.stl.settings import stl_settings
from d2fab.fab.stl.solids import check_copies, write_solid
from d2fab.fab.stl.terrain import bare_ground

if TYPE_CHECKING:
    from shapely import MultiPolygon, Polygon

_THRESHOLD = 0.5  # of white, for a design that has none
_USUAL_BRIDGE = 0.02  # of the object's size
_WIDEST_BRIDGE = 0.25


@dataclass(frozen=True)
class Recipe:
    """How pictures become stencils, with every default filled in. Lengths are in metres.

    Attributes:
        count: The number of stencils.
        window: The design's pixels that an object covers.
        size: The length of a picture's longer side.
        threshold: The share of white from which a pixel is open.
        bridge_pixels: The width of the bridges that hold loose pieces, such as the middle of a 0.
        thickness: That of the card.
        backing: The thickness of the clear sheet that holds loose pieces instead, or 0 if the solids have bridges.
    """

    count: int
    window: Grid
    size: float
    threshold: float
    bridge_pixels: int
    thickness: float
    backing: float

    @property
    def bridge_width(self) -> float:
        """The width of a bridge."""
        return self.bridge_pixels * self.window.pitch

    @property
    def is_film(self) -> bool:
        """Whether the walls are only an opaque film on the backing, as chrome on glass is."""
        return self.backing == self.thickness

    def stems(self) -> list[str]:
        """Return each stencil's path, without a suffix."""
        return [f"stl/stencil_{number}" for number in range(1, self.count + 1)]

    def openings(self, pictures: NDArray[np.uint8], bridged: bool) -> Mask:
        """Return the open pixels, [picture, row, col] on the window, as the design has them."""
        bright = bright_pixels(pictures, self.window, self.size, self.threshold)
        if bridged:
            return np.stack([with_bridges(opening, self.bridge_pixels) for opening in bright])
        return np.stack([without_pinches(opening) for opening in bright])


def stencil_recipe(design: Design, geometry: Geometry) -> Recipe | None:
    """Return how the design's stencils are made, or None if it asks for none."""
    table = stl_settings(design).stencils
    return cutting_recipe(design, geometry) if table and table.count else None


def cutting_recipe(design: Design, geometry: Geometry) -> Recipe:
    """Return how pictures become stencils, whether or not the design exports any."""
    table = stl_settings(design).stencils or Stencils()
    size = geometry.object_size
    thickness = card_thickness(geometry)
    window = geometry.grid.within(size / 2)
    width = table.bridge_width or min(usual_bridge(design, geometry), widest_bridge(window, size))
    backing = 0.0
    if table.hold == "backing":
        backing = table.backing_thickness or min(geometry.plate.bottom, thickness / 2)
    return Recipe(
        count=table.count,
        window=window,
        size=size,
        threshold=design.input.threshold or _THRESHOLD,
        bridge_pixels=max(int(np.ceil(width / geometry.grid.pitch - 1e-6)), 1),
        thickness=thickness,
        backing=backing,
    )


def check_encoding(design: Design, key: str) -> None:
    """Raise KeyProblem for the `key` that asks for stencils, if they cannot show the design's objects."""
    if design.input.encoding == "phase":
        problem = "a stencil blocks light, but this design's objects delay it"
        raise KeyProblem(key, f'{problem}; remove this setting, or train with input.encoding = "amplitude"')


def widest_bridge(window: Grid, size: float) -> float:
    """Return the width beyond which a bridge would hide an object of this size."""
    return max(_WIDEST_BRIDGE * min(size, window.width, window.height), window.pitch)


def usual_bridge(design: Design, geometry: Geometry) -> float:
    """Return a bridge's default width. It must not depend on [process], which can change once files are written."""
    resin = PRESETS["resin"]
    usual_wall = resin.thinnest_wall if geometry.grid.pitch >= resin.smallest_feature else 0.0
    wall = stl_settings(design).thinnest_wall or usual_wall
    return max(_USUAL_BRIDGE * geometry.object_size, wall)


def write_stencils(folder: Path, job: Job, recipe: Recipe) -> dict[str, Any]:
    """Write each stencil as outlines and as a solid, and return facts for report.json."""
    settings = stl_settings(job.design)
    card = card_outline(job.design, job.geometry)
    chosen = job.test_pictures(recipe.count)
    if settings.assembly_sheet:  # earlier builds have neither
        chosen.save(folder / copy_name("stl"))

    def openings(index: int, bridged: bool) -> "Polygon | MultiPolygon":
        (opening,) = recipe.openings(chosen.pictures[[index]], bridged)
        return open_area(settings.oriented(opening), recipe.window)

    for index, stem in enumerate(recipe.stems()):
        # A foil has no backing, so it always needs bridges.
        write_drawings(folder, stem, card.difference(openings(index, bridged=True)))
        areas = [(card, recipe.thickness), (openings(index, bridged=not recipe.backing), recipe.backing)]
        solid = bare_ground().with_heights([(area, height) for area, height in areas if not area.is_empty])
        write_solid(folder / stem, *terrain_mesh(solid), settings)
    return {
        "pictures": chosen.numbers.tolist(),
        "classes": chosen.labels.tolist(),
        "threshold": recipe.threshold,
        "thickness": recipe.thickness,
        "bridge_width": recipe.bridge_width,
        "backing_thickness": recipe.backing,
    }


def read_stencil(stem: Path, design: Design, geometry: Geometry) -> Mask:
    """Return the pixels of the whole grid that a solid's downstream face leaves open, as the design has them."""
    import shapely

    settings = stl_settings(design)
    path = stem.with_suffix(".stl")
    triangles = np.concatenate(list(read_facets(path, "mm")))
    check_copies(stem, settings)
    on_face = np.isclose(triangles[:, :, 2], card_thickness(geometry), rtol=1e-6, atol=0).all(axis=1)
    faces_up = area_vectors(triangles)[:, 2] > 0
    face = shapely.union_all(shapely.polygons(triangles[on_face & faces_up, :, :2]))
    if face.is_empty:
        raise unusable(path, "is not a stencil of this design")
    x, y = geometry.grid.centres()  # every edge lies between pixels, so a pixel is open all over or not at all
    return settings.oriented(~shapely.intersects_xy(face, x, y[:, None]))


def open_area(opening: Mask, window: Grid) -> "Polygon | MultiPolygon":
    """Return the open pixels as polygons in metres. They are merged in whole numbers, where shared edges are exact."""
    import shapely

    rows, ends = np.nonzero(np.diff(opening, axis=1, prepend=False, append=False))
    runs = shapely.box(ends[::2], rows[::2], ends[1::2], rows[::2] + 1)
    merged = shapely.union_all(runs).simplify(0) if len(runs) else shapely.Polygon()
    return shapely.transform(merged, lambda at: np.column_stack(window.position(at[:, 1] - 0.5, at[:, 0] - 0.5)))
