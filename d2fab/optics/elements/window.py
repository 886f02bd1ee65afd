"""A flat slab of another material, such as a cover slip or a wafer."""

from typing import Annotated

import pydantic
import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.placed import PlacedElement
from d2fab.design.values import Number, Size
from d2fab.optics import arguments
from d2fab.optics.elements.base import ThinElement
from d2fab.optics.elements.free_space import FreeSpace
from d2fab.optics.field import Plane
from d2fab.optics.system import System


class Window(System):
    """Carries light from a slab's first face to its second.

    Each plane wave is refracted and absorbed at its own angle. So a converging beam comes to its focus later by about
    d (1 − 1/n), and takes on the slab's spherical aberration. The two faces pass 4n / (n + 1)² of the field, as they
    do head on, and what they reflect is lost.

    Args:
        thickness: d in metres.
        n: The slab's index, divided by that of the medium round it.
        kappa: Its extinction coefficient, divided likewise.

    Example:
        >>> from d2fab.optics import Lens
        >>> through_a_cover_slip = System(Lens(0.01), FreeSpace(0.009), Window(170e-6, n=1.52), FreeSpace(0.89e-3))
    """

    def __init__(self, thickness: float, n: float, kappa: float = 0) -> None:
        thickness = arguments.positive_length("thickness", thickness)
        n = arguments.number("n", n, "a number greater than 0", lambda value: value > 0)
        kappa = arguments.number("kappa", kappa, "a number, 0 or more", lambda value: value >= 0)
        index = complex(n, kappa)
        super().__init__(_Faces(index), FreeSpace(0, substrate=(index, thickness)))


class _Faces(ThinElement):
    """Fresnel's factors for going into a material and out again, head on."""

    def __init__(self, index: complex) -> None:
        super().__init__()
        self._factor = 4 * index / (index + 1) ** 2

    def transmission(self, plane: Plane) -> Tensor:
        return torch.tensor(self._factor, dtype=torch.complex128)


class PlacedWindow(PlacedElement):
    """A flat slab, such as a cover slip or a wafer. `at` is the place of its first face."""

    mounting_remark = "It must be wider than the layers."

    thickness: Size = pydantic.Field(description="how much of the gap it takes up")
    n: Annotated[Number, pydantic.Field(gt=0, le=100, description="its refractive index")]
    kappa: Annotated[Number, pydantic.Field(ge=0, le=100, description="its extinction coefficient")] = 0.0

    @property
    def depth(self) -> float:
        """The slab's thickness."""
        return self.thickness

    def element(self, geometry: Geometry) -> Window:
        """Return the slab, in the medium between the layers."""
        medium = geometry.plate.n_medium
        return Window(self.thickness, self.n / medium, self.kappa / medium)
