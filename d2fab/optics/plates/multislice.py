"""The thick model: light is followed through the relief, slice by slice. `slab` has the method itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.design.sampling import fewest_samples, finer_samples, is_slow, resolves_relief
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.elements.base import Element
from d2fab.optics.elements.free_space import FreeSpace
from d2fab.optics.field import Field
from d2fab.optics.plates.base import NEARLY_SETTLED, SETTLED, PlateModel, with_relief
from d2fab.optics.plates.slab import Slab
from d2fab.optics.processor import processor_of
from d2fab.optics.propagation import Substrate
from d2fab.optics.surfaces import mean_relief, split_pixels
from d2fab.optics.system import System

if TYPE_CHECKING:
    from d2fab.optics.assembly import Assembly

_slab = lru_cache(2)(Slab)  # most draws share their material and wavelength

# What all further doublings of the samples will do to the scores, in units of what the last one did.
_CHANGES_TO_COME = 1  # each does at most half as much as the one before
_CHANGES_TO_COME_UNRESOLVED = 9  # about the worst that random levels show, while the samples do not resolve the relief


class SlicedPlate(Element):
    """One plate in a `slab`, from the end of the slab's `lead` to the top of the relief.

    Args:
        slab: The slices, which plates of one material share.
        relief: The height above level 0 of each of the slab's samples, in metres.
    """

    def __init__(self, slab: Slab, relief: Tensor) -> None:
        super().__init__()
        self._slab = slab
        self._cut = slab.cut(relief[None])

    def forward(self, field: Field) -> Field:
        """Return the light at the top of the relief."""
        return self._through(self._slab, field)

    def adjoint(self, field: Field) -> Field:
        """Return the light sent back through the slices."""
        return self._through(self._slab.adjoint, field)

    def _through(self, carry: Callable[..., Tensor], field: Field) -> Field:
        if not field.values.numel():  # torch's FFT refuses an empty batch
            return field
        batch = field.values.reshape(-1, *field.values.shape[-2:])
        return field.with_values(carry(batch, self._cut).reshape(field.values.shape))


class Multislice(PlateModel):
    """Plates that have depth, by the wave propagation method."""

    has_rough_masks = True

    def element(self, plate: Plate, grid: Grid, relief: Tensor) -> Element:
        """Return the plate, from its flat side to the top of its relief."""
        samples = self.samples or fewest_samples(plate, grid)
        slab = _slab(grid, plate, samples, self.slices)
        sliced = SlicedPlate(slab, split_pixels(relief, samples))
        substrate = _lead_of(slab)
        return System(FreeSpace(0, substrate=substrate), sliced) if substrate else sliced

    def masks(self, made: FabricatedStack, relief: Tensor | None) -> Tensor:
        """Return the equivalent masks. They are exact for a plane wave along the axis, and close for other light."""
        geometry = made.geometry
        slab = _slab(geometry.grid, geometry.plate, self._samples_for(geometry), self.slices)
        return slab.equivalent_masks(slab.cut(fine_relief(made, relief, slab.stride)))

    def mask_geometry(self, geometry: Geometry) -> Geometry:
        """Return the planes inside the real plates, since equivalent masks must stand where those do."""
        return geometry.with_real_plates()

    def system(self, assembly: "Assembly", relief: Tensor | None) -> DesignSystem:
        """Return the sliced plates, with the clear gaps between them."""
        nominal = assembly.made.geometry
        samples = self._samples_for(nominal)
        geometry = _refined(between_real_plates(nominal), samples).without_aliasing()
        refinement = geometry.grid.rows // nominal.grid.rows
        slab = _slab(geometry.grid, geometry.plate, samples // refinement, self.slices)
        fine = fine_relief(assembly.made, relief, samples)
        plates = [SlicedPlate(slab, heights) for heights in fine]
        beamline = assembly.beamline(geometry, _lead_of(slab))
        return DesignSystem(beamline, assembly.mounted(plates, geometry.grid), like=fine, object_grid=nominal.grid)

    def settle_samples(self, geometry: Geometry, scores: Callable[[int], Tensor]) -> tuple[int, float | None]:
        """Double the samples of wide pixels until the scores' limit is known, and keep the fewest that are near it.

        The limit is extrapolated from the last two counts (Richardson). The doubling ends when the coarser of them is
        near it, or when more would be too slow. Each doubling costs about five times as much, so a count that is slow
        gives way to a coarser one that is nearly as good.
        """
        fewest = fewest_samples(geometry.plate, geometry.grid)
        finer_counts = finer_samples(geometry)
        if not finer_counts:
            return fewest, None
        found = {fewest: scores(fewest)}
        for finer in finer_counts:
            samples = finer // 2
            found[finer] = scores(finer)
            to_come = _CHANGES_TO_COME if resolves_relief(geometry, finer) else _CHANGES_TO_COME_UNRESOLVED
            limit = found[finer] + to_come * (found[finer] - found[samples])
            errors = {count: float((each - limit).square().mean().sqrt()) for count, each in found.items()}
            if errors[samples] <= SETTLED:
                break
        while samples > fewest:
            allowed = NEARLY_SETTLED if is_slow(geometry, samples) else SETTLED
            if max(errors[samples], errors[samples // 2]) > allowed:
                break
            samples //= 2
        return samples, errors[samples]

    def _samples_for(self, geometry: Geometry) -> int:
        return self.samples or fewest_samples(geometry.plate, geometry.grid)


def fine_relief(made: FabricatedStack, relief: Tensor | None, samples: int) -> Tensor:
    """Return the mean height of each sample above level 0, as [layers, rows × samples, cols × samples]."""
    geometry = made.geometry
    if relief is not None and made.is_sharp:
        return split_pixels(relief, samples)
    made = with_relief(made, relief)
    fine = torch.stack([mean_relief(made, layer, samples) for layer in range(geometry.layers)])
    if relief is None:
        return fine.to(processor_of(geometry.machine))
    return fine.to(relief.device) + split_pixels(relief - relief.detach(), samples)


def _lead_of(slab: Slab) -> Substrate | None:
    """Return the part of a deep base that the slab leaves to the gap before it, if there is one."""
    return tuple((layer.index / slab.plate.n_medium, layer.thickness) for layer in slab.leading_layers if layer) or None


def between_real_plates(geometry: Geometry) -> Geometry:
    """Return the geometry whose gaps run from the top of one relief to the next flat side.

    A fixed element is placed from the thin model's plane, which lies below the top of the relief.
    """
    _, above = geometry.plate.equivalent_gaps()
    elements = tuple(
        placed.model_copy(update={"at": placed.at - above}) if placed.gap else placed for placed in geometry.elements
    )
    return replace(geometry, gaps=geometry.clear_gaps(), elements=elements)


def _refined(geometry: Geometry, samples: int) -> Geometry:
    """Return the geometry on a finer grid, if wide pixels send light into higher orders that can land.

    The grid stays coarse enough for each of its pixels to have two of the `samples` across a design's pixel.
    """
    shortest = geometry.shortest_open(geometry.gaps)
    while samples % 4 == 0 and geometry.grid.pitch > geometry.medium_wavelength and shortest < geometry.connecting_gap:
        geometry = replace(geometry, grid=geometry.grid.refined(2))
        samples //= 2
    return geometry
