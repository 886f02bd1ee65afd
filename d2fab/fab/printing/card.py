"""The outline that framed plates, stencils, surrounds and the aperture plate share: one holder takes them all."""

from shapely import Polygon, box

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design


def card_outline(design: Design, geometry: Geometry) -> Polygon:
    """In metres, about the optical axis, seen from the detectors. It has no holes."""
    grid = geometry.grid
    rim = 0.08 * max(grid.width, grid.height)
    return box(-grid.width / 2 - rim, -grid.height / 2 - rim, grid.width / 2 + rim, grid.height / 2 + rim)
