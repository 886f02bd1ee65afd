"""The systems of a fabricated stack in light that has several wavelengths, or is not coherent."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from d2fab.design.fabricated import FabricatedStack
from d2fab.design.geometry import Geometry
from d2fab.design.sampling import Slices, fewest_samples
from d2fab.design.spectra.lines import OWN_LINE
from d2fab.optics.assembly import Assembly
from d2fab.optics.design_system import DesignSystem
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.mixed.colour import ColourSystem, IncoherentColourSystem
from d2fab.optics.mixed.incoherent import IncoherentSystem
from d2fab.optics.mixed.spectral import SpectralDetectors, SpectralSystem

if TYPE_CHECKING:
    from d2fab.optics.mixed import MakeAssembly


class MixedAssembly(Assembly):
    """Has an assembly for each wavelength. Its own `between_masks` is at the design's wavelength."""

    def __init__(
        self, made: FabricatedStack, model: str, samples: int | None, slices: Slices | None, coherent: "MakeAssembly"
    ) -> None:
        super().__init__(made, model, samples, slices)
        self._by_line = []
        for line in made.geometry.lines or [OWN_LINE]:
            own = made.in_line(line)
            # A shorter wave needs finer samples and slices than those that were chosen for the design's.
            least = 1 if own.geometry.device else fewest_samples(own.geometry.plate, own.geometry.grid)
            own_slices = slices and Slices(math.ceil(slices.count / min(line.ratio, 1)), slices.blends)
            self._by_line.append(coherent(own, model, samples and max(samples, least), own_slices))

    @property
    def by_line(self) -> Sequence[Assembly]:
        """The assembly of each wavelength."""
        return self._by_line

    @property
    def detectors(self) -> DetectorArray:
        """The readout of `as_masks`."""
        geometry = self.made.geometry
        parts = [each.detectors for each in self._by_line]
        return SpectralDetectors(geometry, parts) if geometry.lines else parts[0]

    def whole(self, relief: Tensor | None = None) -> DesignSystem:
        """Return the system in the full plate model."""
        return in_own_light(self.made.geometry, [each.whole(relief) for each in self._by_line])

    def masks(self, relief: Tensor | None = None) -> Tensor:
        """Return the masks of one wavelength after those of another, as [lines × layers, rows, cols]."""
        return torch.cat([each.masks(relief) for each in self._by_line])

    def as_masks(self, relief: Tensor | None = None, screens: Tensor | None = None) -> DesignSystem:
        """Return the system of the `masks`."""
        return in_own_light(self.made.geometry, [each.as_masks(relief, screens) for each in self._by_line])

    def as_shifted_masks(self, relief: Tensor | None = None, screens: Tensor | None = None) -> DesignSystem:
        """Return about the same, more quickly."""
        return in_own_light(self.made.geometry, [each.as_shifted_masks(relief, screens) for each in self._by_line])

    def of_masks(self, masks: Tensor) -> DesignSystem:
        """Return the system of any masks in the shape of `masks`. One for each layer serves at every wavelength."""
        by_line = masks.unflatten(0, (-1, self.made.geometry.layers)).expand(len(self._by_line), -1, -1, -1)
        systems = [each.of_masks(own) for each, own in zip(self._by_line, by_line, strict=True)]
        return in_own_light(self.made.geometry, systems)


def in_own_light(geometry: Geometry, by_line: Sequence[DesignSystem]) -> DesignSystem:
    """Return the system in a geometry's light, given a coherent one for each of its wavelengths."""
    spectral = ColourSystem if geometry.primaries else SpectralSystem
    incoherent = IncoherentColourSystem if geometry.primaries else IncoherentSystem
    coherent = spectral(geometry, by_line) if geometry.lines else by_line[0]
    return coherent if geometry.light.is_coherent else incoherent(coherent, geometry.light.coherence)
