"""The thin-element approximation: a plate delays and dims the light where it lands, and takes no room."""

import torch
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.optics.elements.mask import Mask
from d2fab.optics.plates.base import PlateModel, with_relief
from d2fab.optics.processor import processor_of
from d2fab.optics.surfaces import blurred_transmission, mean_transmission, transmission

_WIDE_BLUR = 0.2  # of a pixel, as a modulator's crosstalk is


class Thin(PlateModel):
    """A thickness h transmits t = exp(−2π κ h / λ) exp(j2π (n − n_medium) h / λ)."""

    has_flat_pixels = True

    def element(self, plate: Plate, grid: Grid, relief: Tensor) -> Mask:
        """Return the mask t."""
        return Mask(transmission(plate, relief))

    def masks(self, made: FabricatedStack, relief: Tensor | None) -> Tensor:
        """Return t averaged over each pixel. Under a slight blur, the gradient is that of raising a whole pixel."""
        geometry = made.geometry
        if relief is not None and made.is_sharp:
            return transmission(geometry.plate, relief)
        blurs = (made.blurs / geometry.grid.pitch).tolist()
        if relief is not None and min(blurs) >= _WIDE_BLUR and not made.overlays.any():
            return torch.stack(
                [blurred_transmission(geometry.plate, *each) for each in zip(relief, blurs, strict=True)]
            )
        made = with_relief(made, relief)
        masks = torch.stack([mean_transmission(made, layer) for layer in range(geometry.layers)])
        if relief is None:
            return masks.to(processor_of(geometry.machine))
        raised = torch.exp(geometry.plate.exponent * (relief - relief.detach()))  # 1, but it has a gradient
        return masks.to(raised) * raised
