"""A round opening in an opaque screen."""

import pydantic
import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.grid import disc_shares
from d2fab.design.placed import PlacedElement
from d2fab.design.values import Size
from d2fab.optics import arguments
from d2fab.optics.elements.base import ThinElement
from d2fab.optics.field import Plane

_NARROW = 8  # pixels across; in a wider stop, the rim is nearly straight within each pixel


class Stop(ThinElement):
    """Passes the light within a circle about the axis, and blocks the rest: t = 1 where r < diameter / 2.

    A pixel on the rim passes about the share of its area that is open, so the circle has no steps. Even a stop
    that is smaller than a pixel has its true area.

    Args:
        diameter: In metres.

    Example:
        >>> from d2fab.optics import FreeSpace, Lens, System
        >>> airy_pattern = System(Stop(0.5e-3), Lens(0.05), FreeSpace(0.05))
    """

    def __init__(self, diameter: float) -> None:
        super().__init__()
        self.diameter = arguments.positive_length("diameter", diameter)

    def transmission(self, plane: Plane) -> Tensor:
        """Return the share of each pixel that is open."""
        if self.diameter < _NARROW * plane.pitch:
            x, y = (2 * edges / self.diameter for edges in plane.grid.edges())
            return torch.from_numpy(disc_shares(x[None], y[:, None])).to(plane.device)
        pixels_inside = (self.diameter / 2 - plane.radius) / plane.pitch
        return (pixels_inside + 0.5).clamp(0, 1)


class PlacedStop(PlacedElement):
    """A round opening about the axis, in an opaque screen."""

    diameter: Size = pydantic.Field(description="the diameter of its opening")

    def element(self, geometry: Geometry) -> Stop:
        """Return the stop."""
        return Stop(self.diameter)
