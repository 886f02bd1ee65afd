"""Systems for colour objects [batch, 3, r, c]. Each wavelength takes its own transmission through its own system."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.optics.colour import objects_by_line
from d2fab.optics.design_system import DesignSystem, Quadratic
from d2fab.optics.matrix import Matrix
from d2fab.optics.mixed.incoherent import IncoherentSystem, powers_by_matrix
from d2fab.optics.mixed.spectral import SpectralDetectors, SpectralSystem, weighted_sum


class ColourSystem(SpectralSystem):
    """Coherent light on colour objects. It is linear in the three channels together."""

    def line(self, number: int) -> DesignSystem:
        """Return the system in one of its wavelengths alone. It still takes colour objects."""
        alone = replace(self.geometry.lines[number], weight=1)
        return ColourSystem(replace(self._whole_geometry, lines=(alone,), band=()), [self.by_line[number]])

    def _with_objects(self, objects: Tensor) -> Iterable[tuple[DesignSystem, Tensor]]:
        return zip(self.by_line, objects_by_line(objects, self.geometry), strict=True)

    def _side_by_side(self, matrices: Sequence[Matrix]) -> Matrix:
        joined = super()._side_by_side(matrices)
        widths = tuple(each.entries.shape[2] for each in matrices)
        return _ColourMatrix(joined.entries, joined.window, self.geometry, widths)


class IncoherentColourSystem(IncoherentSystem):
    """A `ColourSystem` whose objects are lit with the coherence `length` in metres."""

    detectors: SpectralDetectors

    def __init__(self, coherent: DesignSystem, length: float) -> None:
        super().__init__(coherent, length)
        self._alone = [IncoherentSystem(each, length) for each in coherent.by_line]

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the root of the intensity at one wavelength after another."""
        return torch.cat([each.on_detectors(own) for each, own in self._with_objects(objects)], dim=1)

    def summed(self, quadratic: Quadratic, objects: Tensor) -> Tensor:
        """Return the sum over the modes or the pixels, and over the wavelengths."""
        by_line = [each.summed(quadratic, own) for each, own in self._with_objects(objects)]
        return weighted_sum([line.weight for line in self.geometry.lines], by_line)

    def powers_through(self, matrix: Matrix, objects: Tensor) -> Tensor:
        """Return the powers [batch, detectors], given a matrix of the `coherent` system."""
        columns = self.detectors.by_line(matrix.entries.flatten(0, 1))
        by_line = []
        for (detectors, entries), own in zip(columns, objects_by_line(objects, self.geometry), strict=True):
            own_matrix = Matrix(entries.unflatten(0, matrix.window.shape), matrix.window)
            by_line.append(powers_by_matrix(own_matrix, detectors, own, self.length))
        return self.detectors.joined_powers(by_line)

    def _with_objects(self, objects: Tensor) -> Iterable[tuple[DesignSystem, Tensor]]:
        return zip(self._alone, objects_by_line(objects, self.geometry), strict=True)


@dataclass(frozen=True)
class _ColourMatrix(Matrix):
    """The matrices of a `geometry`'s lines side by side, with so many columns each as `widths` says."""

    geometry: Geometry
    widths: tuple[int, ...]

    def __call__(self, objects: Tensor) -> Tensor:
        parts = zip(self.entries.split(self.widths, dim=2), objects_by_line(objects, self.geometry), strict=True)
        return torch.cat([Matrix(entries, self.window)(own) for entries, own in parts], dim=1)
