"""From a fabricated stack to the system that simulates it, in any plate model."""

import math
from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.sampling import Slices
from d2fab.optics.beamline import Beamline
from d2fab.optics.constant import Cache
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.elements.base import Element
from d2fab.optics.elements.mask import Mask
from d2fab.optics.elements.mounted import Mounted
from d2fab.optics.mounting import Warp, rotate, sag, shift, unevenness
from d2fab.optics.plates import plate_model
from d2fab.optics.plates.displayed import Displayed
from d2fab.optics.propagation import Substrate

_NEGLIGIBLE_DEFOCUS = 0.02  # radians, for the steepest wave that the grid holds
_SLIGHT_SHIFT = 2  # pixels. No more than a plate's rim then wraps round.


class Assembly:
    """Makes the systems of one fabricated stack.

    Where a method takes a `relief` [layers, rows, cols], that replaces the stack's own heights above level 0, in
    metres, and takes the gradient. Training makes a new system from the same assembly at every step.

    Args:
        made: The stack, with its errors.
        model: The name of the plate model. A modulator has no relief, so it is the same in all of them.
        samples: The samples across a pixel inside a plate, if the model has any. None for its default.
        slices: The same, for the slices of the relief.
    """

    def __init__(
        self, made: FabricatedStack, model: str, samples: int | None = None, slices: Slices | None = None
    ) -> None:
        self.made = made
        self.model = Displayed(samples) if made.geometry.device else plate_model(model, samples, slices)
        self._model_name = model
        self._beamlines = Cache(2)  # for the masks, and for the model in full

    @property
    def by_line(self) -> Sequence["Assembly"]:
        """The assembly of each wavelength. `d2fab.optics.mixed.assemble` makes those that have several."""
        return (self,)

    @property
    def detectors(self) -> DetectorArray:
        """The readout of `as_masks`."""
        return self.between_masks.detectors

    def whole(self, relief: Tensor | None = None) -> DesignSystem:
        """Return the system in the full plate model."""
        return self.model.system(self, relief)

    def masks(self, relief: Tensor | None = None) -> Tensor:
        """Return the thin or equivalent masks [layers, rows, cols], each in its plate's own frame."""
        return self.model.masks(self.made, relief)

    def as_masks(self, relief: Tensor | None = None, screens: Tensor | None = None) -> DesignSystem:
        """Return the system of the `masks`, which is quick. `screens` [layers, rows, cols] multiply them."""
        return self.of_masks(self._screened_masks(relief, screens))

    def as_shifted_masks(self, relief: Tensor | None = None, screens: Tensor | None = None) -> DesignSystem:
        """Return about what `as_masks` does, but with slight shifts given to rough masks, and not to the light.

        The gaps then stay symmetric, which the kernel is a quarter quicker at. The two differ only in the light that
        the pixels alias, and rough masks have that wrong in any case. If the object or the detectors are moved too, as
        they are in a named process, this is `as_masks` itself.
        """
        mounting = self.made.mounting
        in_pixels = mounting.offsets[:, :2] / self.made.geometry.grid.pitch
        is_slight = 0 < abs(in_pixels).max() <= _SLIGHT_SHIFT
        ends_are_moved = in_pixels[[0, -1]].any()
        if not (self.model.has_rough_masks and is_slight) or ends_are_moved:
            return self.as_masks(relief, screens)
        on_axis = replace(self.made, mounting=replace(mounting, offsets=mounting.offsets * (0, 0, 1)))
        shifted = shift(self._screened_masks(relief, screens), in_pixels[1:-1])
        return Assembly(on_axis, self._model_name).of_masks(shifted)

    def of_masks(self, masks: Tensor) -> DesignSystem:
        """Return the system of any masks [layers, rows, cols], where this stack has its layers."""
        if self.made.geometry.bench.having("flatness"):
            masks = masks * unevenness(self.made.geometry, self.between_masks.geometry.grid).to(masks)
        # A mask is turned once, where the light would be turned twice for every field.
        rotations = self.made.mounting.rotations.tolist()
        layers: list[Element] = [Mask(rotate(mask, angle)) for mask, angle in zip(masks, rotations, strict=True)]
        if self._sag_matters():
            warps = self._warps(self.between_masks.geometry.grid)
            layers = [Mounted(layer, 0, warp) for layer, warp in zip(layers, warps, strict=True)]
        return DesignSystem(self.between_masks, layers, like=masks, object_grid=self.made.geometry.grid)

    @property
    def between_masks(self) -> Beamline:
        """The beamline of `as_masks`."""
        return self.beamline(self.model.mask_geometry(self.made.geometry))

    def beamline(self, geometry: Geometry, substrate: Substrate | None = None) -> Beamline:
        """Return the beamline of `geometry`, with each part as far from its place as it is in this stack."""

        def make() -> Beamline:
            beamline = Beamline(geometry, self.made.mounting.offsets, substrate, self.model.has_flat_pixels)
            return beamline.with_draw(self.made.element_draw)

        return self._beamlines.get((geometry, substrate), make)

    def mounted(self, layers: Sequence[Element], grid: Grid) -> list[Element]:
        """Return the layers, for light on `grid`, as they are turned, tilted and bowed in this stack."""
        rotations = self.made.mounting.rotations.tolist()
        return [Mounted(*each) for each in zip(layers, rotations, self._warps(grid), strict=True)]

    def _warps(self, grid: Grid) -> list[Warp | None]:
        """Return the way from each layer's nominal plane to its surface, or None where the two are the same."""
        mounting = self.made.mounting
        surfaces = (sag(grid, tilt, bow) for tilt, bow in zip(mounting.tilts, mounting.bows, strict=True))
        return [Warp(grid, self.made.geometry.medium_wavelength, z) if z.any() else None for z in surfaces]

    def _screened_masks(self, relief: Tensor | None, screens: Tensor | None) -> Tensor:
        masks = self.masks(relief)
        return masks if screens is None else masks * screens.to(masks.device)

    def _sag_matters(self) -> bool:
        """A thin mask that stays well within its pixels' depth of focus acts as if it were flat."""
        geometry = self.made.geometry
        mounting = self.made.mounting
        if not (mounting.tilts.any() or mounting.bows.any()):
            return False
        deepest = max(abs(sag(geometry.grid, *each)).max() for each in zip(mounting.tilts, mounting.bows, strict=True))
        defocus = math.pi * geometry.medium_wavelength * deepest / (2 * geometry.grid.pitch**2)
        return defocus > _NEGLIGIBLE_DEFOCUS
