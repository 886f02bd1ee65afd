"""A round opening in an opaque screen."""

import pydantic
import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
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
            return _exact_shares(self.diameter / 2, plane)
        pixels_inside = (self.diameter / 2 - plane.radius) / plane.pitch
        return (pixels_inside + 0.5).clamp(0, 1)


def _exact_shares(radius: float, plane: Plane) -> Tensor:
    """Return the share of each pixel within a circle, from the circle's area between the axes and each corner."""
    x, y = (torch.from_numpy(edges / radius).to(plane.device).clamp(-1, 1) for edges in plane.grid.edges())
    width = x.abs()
    height = y.abs()[:, None]
    full_height = torch.minimum(width, torch.sqrt(1 - height**2))  # as far as the rim lies above the rectangle
    to_corner = height * full_height + _under_arc(width) - _under_arc(full_height)
    areas = -(to_corner * x.sign() * y.sign()[:, None]).diff(dim=0).diff(dim=1)  # y falls from row to row
    return (torch.where(areas > 1e-12, areas, 0) * (radius / plane.pitch) ** 2).clamp_max(1)


def _under_arc(x: Tensor) -> Tensor:
    """Return ∫ √(1 − u²) du from 0 to x."""
    return (x * torch.sqrt(1 - x**2) + torch.asin(x)) / 2


class PlacedStop(PlacedElement):
    """A round opening about the axis, in an opaque screen."""

    diameter: Size = pydantic.Field(description="the diameter of its opening")

    def element(self, geometry: Geometry) -> Stop:
        """Return the stop."""
        return Stop(self.diameter)
