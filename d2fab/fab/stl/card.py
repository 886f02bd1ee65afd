"""The card: the outline that plates with rims, stencils, surrounds and the aperture plate share.

One holder takes them all, with a slot for each card. The object's downstream face lies at z = 0 and the aperture
plate's upstream face at the detectors' position; neither may be thicker than `card_thickness`. Each slot also has room
for a foil of the card's outline: on a rim's downstream face, or on the object's or the aperture plate's face that sets
the position. A plate's slot has room for any substrate too. All lengths are in metres.
"""

from typing import TYPE_CHECKING

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Design
from d2fab.fab.stl.settings import stl_settings

if TYPE_CHECKING:
    from shapely import Polygon

_FOIL = 50e-6  # kitchen foil with its glue, or thin shim


def card_outline(design: Design, geometry: Geometry) -> "Polygon":
    """Return the outline about the optical axis, as the files show it: already flipped if `mirror` is set.

    It is a square, so that a turned card cannot slip in beside the holder's rib, with a notch in its lower edge.
    """
    from shapely import box

    half = card_side(geometry) / 2
    return box(-half, -half, half, half).difference(card_notch(design, geometry))


def card_notch(design: Design, geometry: Geometry) -> "Polygon":
    """Return the notch that fits the holder's rib. Seen from the detectors it is left of centre, unless mirrored."""
    from shapely import box

    half = card_side(geometry) / 2
    rim = rim_width(geometry)
    middle = half / 2 if stl_settings(design).mirror else -half / 2
    return box(middle - rim / 4, -half, middle + rim / 4, -half + rim / 2)


def card_side(geometry: Geometry) -> float:
    """Return the side of the card's square."""
    return max(geometry.grid.width, geometry.grid.height) + 2 * rim_width(geometry)


def rim_width(geometry: Geometry) -> float:
    """Return the least width of a card round the pixels. The holder grips its outer half."""
    return max(0.1 * max(geometry.grid.width, geometry.grid.height), 4 * geometry.plate.top)


def card_thickness(geometry: Geometry) -> float:
    """Return that of the top level, so that a rim takes no more room along the beam than its plate does."""
    return geometry.plate.top


def foil_thickness(geometry: Geometry) -> float:
    """Return the room for a surround in a slot: that of a usual foil, or less where the plates are that thin."""
    return min(_FOIL, card_thickness(geometry) / 10)
