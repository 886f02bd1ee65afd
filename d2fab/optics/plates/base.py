"""What every plate model does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.plate import Plate
from d2fab.design.sampling import Slices
from d2fab.optics.elements.base import Element

if TYPE_CHECKING:
    from d2fab.optics.assembly import Assembly
    from d2fab.optics.design_system import DesignSystem

SETTLED = 0.01  # how far the class scores may be, rms, from those of endlessly fine samples
NEARLY_SETTLED = 0.02  # the same, where more samples would be slow. The two samples of a narrow pixel do no better.


@dataclass(frozen=True)
class PlateModel(ABC):
    """A way to carry light through a relief.

    Where a method takes a fabricated stack and a `relief` [layers, rows, cols], that is each pixel's height above
    level 0 in metres. It replaces the stack's own heights, takes the gradient, and sets the processor and the
    precision. It may be complex for the sake of that gradient: see `d2fab.train.network.Network.relief`.

    Attributes:
        samples: The samples across a pixel inside the plate, for a model that has any. None for its default.
        slices: The same, for the slices of the relief.
        has_rough_masks: Whether `masks` only stands in for the plates, and is not the model itself.
        has_flat_pixels: Whether light leaves each pixel as an even square. If not, its samples hold all of it.
    """

    samples: int | None = None
    slices: Slices | None = None
    has_rough_masks: ClassVar[bool] = False
    has_flat_pixels: ClassVar[bool] = False

    @abstractmethod
    def element(self, plate: Plate, grid: Grid, relief: Tensor) -> Element:
        """Return one plate by itself, with a `relief` [rows, cols] on `grid`."""

    @abstractmethod
    def masks(self, made: FabricatedStack, relief: Tensor | None) -> Tensor:
        """Return the thin masks [layers, rows, cols] that do to a plane wave what the plates do in this model."""

    def mask_geometry(self, geometry: Geometry) -> Geometry:
        """Return the geometry that has its layers where `masks` must stand."""
        return geometry

    def system(self, assembly: "Assembly", relief: Tensor | None) -> "DesignSystem":
        """Return the whole stack in this model. Unless a subclass says otherwise, that is its masks."""
        return assembly.as_masks(relief)

    def settle_samples(self, geometry: Geometry, scores: Callable[[int], Tensor]) -> tuple[int, float | None]:
        """Return the samples across a pixel that suffice, and the rms error that they leave in the scores.

        Args:
            geometry: The stack's layout.
            scores: Simulates a few objects with so many samples, and returns their class scores.

        Returns:
            The error is None if the samples are known to suffice without trying.
        """
        return 1, None


def with_relief(made: FabricatedStack, relief: Tensor | None) -> FabricatedStack:
    """Return the stack with the heights of `relief` in place of its own, if that is given."""
    if relief is None:
        return made
    heights = relief.detach().real.double().numpy(force=True)
    return replace(made, thickness=heights + made.geometry.plate.bottom)
