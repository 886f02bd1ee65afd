"""An ideal thin lens."""

import pydantic
import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.placed import PlacedElement
from d2fab.design.values import SignedLength
from d2fab.optics import arguments
from d2fab.optics.elements.base import ThinElement
from d2fab.optics.field import Plane


class Lens(ThinElement):
    """Turns a plane wave along the axis into a spherical wave about the focus: t = exp(−jk f (√(1 + r²/f²) − 1)).

    Near the axis this is the familiar exp(−jk r²/2f). The lens fills the window, so add a `Stop` to give it a rim.
    The pixels resolve its phase as far out as the rays that it bends by asin(λ / 2 pitch). Light beyond that radius,
    which is about λ f / (2 pitch), goes to false foci.

    Args:
        focal_length: f in metres, negative for a diverging lens. A tensor of one number keeps its gradient.

    Example:
        >>> from d2fab.optics import FreeSpace, System
        >>> fourier_transform = System(FreeSpace(0.05), Lens(0.05), FreeSpace(0.05))
    """

    focal_length: float | Tensor

    def __init__(self, focal_length: float | Tensor) -> None:
        super().__init__()
        wanted = "a number of metres other than 0"
        if isinstance(focal_length, Tensor):
            arguments.number("focal_length", focal_length.detach(), wanted, bool)
            self._keep("focal_length", focal_length)
        else:
            self.focal_length = arguments.number("focal_length", focal_length, wanted, bool)

    def transmission(self, plane: Plane) -> Tensor:
        """Return the lens's phase factor."""
        focal_length = torch.as_tensor(self.focal_length, dtype=torch.float64, device=plane.device).reshape(())
        radius = plane.radius
        # This form of f (√(1 + r²/f²) − 1) loses no digits where r is much less than f.
        path_saved = radius**2 / (focal_length * (1 + torch.sqrt(1 + (radius / focal_length) ** 2)))
        return torch.exp(-1j * plane.wavenumber * path_saved)


class PlacedLens(PlacedElement):
    """An ideal thin lens that fills the window."""

    focal_length: SignedLength = pydantic.Field(description="its focal length; negative if it diverges")

    def element(self, geometry: Geometry) -> Lens:
        """Return the lens."""
        return Lens(self.focal_length)

    @pydantic.field_validator("focal_length")
    @classmethod
    def _is_not_zero(cls, focal_length: float) -> float:
        if not focal_length:
            raise ValueError("cannot be 0; give a positive length for a converging lens, or a negative one")
        return focal_length
