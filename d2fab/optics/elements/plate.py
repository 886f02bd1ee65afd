"""A plate of one material, with a relief on one side."""

from numpy.typing import ArrayLike
from torch import Tensor

from d2fab.design.kinds import PLATE_MODELS
from d2fab.design.plate import Plate as PlateLevels
from d2fab.optics import arguments
from d2fab.optics.elements.base import Element, Transmission, acts_as, require_shape
from d2fab.optics.field import Field, Plane, require_field
from d2fab.optics.plates import plate_model
from d2fab.optics.surfaces import transmission

_FLATTEST_RELIEF = 1e-6  # wavelengths: even a flat plate needs one slice
_BITS = 16  # so many levels that no slice is placed to suit them


class Plate(Element):
    """A plate whose flat side faces the light, and whose thickness h differs from pixel to pixel.

    The "thin" model multiplies the field by t = exp(−2π κ h / λ) exp(j2π (n − n_medium) h / λ), for the vacuum
    wavelength λ, and takes no room. The "thick" model follows the light through the relief slice by slice, from the
    flat side to the plane of the highest point, and loses what the two faces reflect. The "maxwell" model solves
    Maxwell's equations for each field, taken as Ex, and returns the Ex that leaves. What it reflects is lost.

    Args:
        thickness: h in metres, as [rows, cols] with the field's shape. A `torch.nn.Parameter` becomes the plate's
            parameter, and any tensor keeps its gradient. That gradient holds the plane of the highest point still.
        n: The material's refractive index.
        kappa: Its extinction coefficient κ.
        n_medium: The index of the medium round the plate. The vacuum wavelength is the field's times this.
        model: The name of a plate model, as in a design's `train.model`.
        samples: The samples across a pixel inside a thick plate. The default holds every wave that travels there,
            if the pixels are narrower than a wavelength.

    Example:
        >>> import torch
        >>> plate = Plate(0.5e-3 + 1e-3 * torch.rand(32, 32), n=1.7, kappa=0.03, model="thick")
        >>> behind = plate(Field.plane_wave(32, pitch=0.4e-3, wavelength=0.75e-3))
    """

    thickness: Tensor

    def __init__(
        self,
        thickness: Tensor | ArrayLike,
        n: float,
        kappa: float = 0,
        *,
        n_medium: float = 1,
        model: str = "thin",
        samples: int | None = None,
    ) -> None:
        super().__init__()
        heights = arguments.pixel_map("thickness", thickness)
        if heights.is_complex() or not (heights.isfinite() & (heights >= 0)).all():
            raise ValueError("thickness must be in metres, and finite and 0 or more in every pixel")
        self._keep("thickness", heights)
        self.n = arguments.number("n", n, "a real index greater than 0", lambda index: index > 0)
        self.kappa = arguments.number("kappa", kappa, "a number, 0 or more", lambda extinction: extinction >= 0)
        self.n_medium = arguments.number("n_medium", n_medium, "a real index greater than 0", lambda index: index > 0)
        self.model = plate_model(model, None if samples is None else arguments.count("samples", samples))
        self._has_depth = PLATE_MODELS[model].has_depth

    def forward(self, field: Field) -> Field:
        """Return the light behind the plate."""
        return self._as_modelled(require_field(field).plane)(field)

    def fusable_transmission(self) -> Transmission | None:
        """Return the function that gives t, if the plate's model has no depth."""
        return None if self._has_depth or not acts_as(self, Plate) else self._thin_mask

    def _as_modelled(self, plane: Plane) -> Element:
        levels, relief = self._levels_and_relief(plane)
        return self.model.element(levels, plane.grid, relief)

    def _thin_mask(self, plane: Plane) -> Tensor:
        return transmission(*self._levels_and_relief(plane))

    def _levels_and_relief(self, plane: Plane) -> tuple[PlateLevels, Tensor]:
        """Return the material with the range of its thickness, and each pixel's height above the lowest."""
        require_shape(self, self.thickness, plane)
        bottom = float(self.thickness.detach().min())
        top = max(float(self.thickness.detach().max()), bottom + _FLATTEST_RELIEF * plane.wavelength)
        levels = PlateLevels(bottom, top, _BITS, self.n, self.kappa, self.n_medium, plane.wavelength * self.n_medium)
        relief = self.thickness.double() - bottom
        return levels, relief.to(plane.device, plane.dtype.to_real())
