"""A system in light of several wavelengths. It is still linear: the fields of all of them lie side by side."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.units import short_length
from d2fab.optics.design_system import DesignSystem, Quadratic
from d2fab.optics.detectors import DetectorArray
from d2fab.optics.field import Field
from d2fab.optics.head import head_of
from d2fab.optics.matrix import Matrix


class SpectralDetectors(DetectorArray):
    """Detectors that add up the wavelengths, each with its share of the power: P = Σ wᵢ Pᵢ.

    Their `fields` are those of one wavelength after another, each as if it had all the source's power.

    Args:
        geometry: Has the lines.
        parts: The readout of each line's own system.
    """

    def __init__(self, geometry: Geometry, parts: Sequence[DetectorArray]) -> None:
        super().__init__(geometry.detectors, parts[0].grid, geometry.zeroth_order, head_of(geometry))
        self._parts = parts
        self._weights = [line.weight for line in geometry.lines]
        self._own_lines = [each.line for each in geometry.detectors if each.line is not None]

    @property
    def width(self) -> int:
        """How many numbers of `fields` each object has."""
        return sum(part.width for part in self._parts)

    def by_line(self, fields: Tensor) -> list[tuple[DetectorArray, Tensor]]:
        """Return each wavelength's own readout, with its part of the `fields`."""
        return list(zip(self._parts, fields.split([part.width for part in self._parts], dim=1), strict=True))

    def picture(self, fields: Tensor, sensor: Grid) -> Tensor:
        """Return the power of all wavelengths on each pixel of a `sensor`."""
        return self._added(lambda part, own: part.picture(own, sensor), fields)

    def monitored(self, fields: Tensor) -> Tensor | None:
        """Return the power of all wavelengths on the monitor, if there is one."""
        return None if self._monitored is None else self._added(lambda part, own: part.monitored(own), fields)

    def powers(self, fields: Tensor) -> Tensor:
        """Return the power of all wavelengths on each detector, or of its own alone, as [batch, detectors]."""
        return self.joined_powers([part.powers(own) for part, own in self.by_line(fields)])

    def joined_powers(self, by_line: Sequence[Tensor]) -> Tensor:
        """Return the `powers`, given those [batch, detectors] that each wavelength's own readout has."""
        if not self._own_lines:
            return weighted_sum(self._weights, by_line)
        return torch.stack(self._own(by_line, power=1), dim=1)

    def by_detector(self, fields: Tensor) -> Tensor:
        """Return each detector's samples of all the wavelengths that it sees."""
        by_line = [part.by_detector(own) for part, own in self.by_line(fields)]
        if not self._own_lines:
            return torch.cat([weight**0.5 * each for weight, each in zip(self._weights, by_line, strict=True)], dim=2)
        most = max(each.shape[2] for each in by_line)
        return torch.stack([pad(each, (0, most - each.shape[1])) for each in self._own(by_line, power=0.5)], dim=1)

    def _own(self, by_line: Sequence[Tensor], power: float) -> list[Tensor]:
        """Pick each detector's values at its own wavelength, times that one's weight to this `power`."""
        return [self._weights[line] ** power * by_line[line][:, number] for number, line in enumerate(self._own_lines)]

    def _added(self, read: Callable[[DetectorArray, Tensor], Tensor | None], fields: Tensor) -> Tensor:
        return weighted_sum(self._weights, [read(part, own) for part, own in self.by_line(fields)])


class SpectralSystem(DesignSystem):
    """The systems `by_line` of a geometry's wavelengths, as one. Its beamline and plane are those of the first."""

    def __init__(self, geometry: Geometry, by_line: Sequence[DesignSystem]) -> None:
        first = by_line[0]
        super().__init__(first.beamline, first.layers, first.like, first.object_grid)
        self._whole_geometry = geometry
        self._by_line = tuple(by_line)
        self.geometry = replace(
            first.geometry,
            lines=geometry.lines,
            primaries=geometry.primaries,
            plate=geometry.plate,
            machine=geometry.machine,
        )
        self.detectors = SpectralDetectors(geometry, [each.detectors for each in by_line])

    @property
    def by_line(self) -> Sequence[DesignSystem]:
        """The system of each wavelength."""
        return self._by_line

    def with_lines(self, by_line: Sequence[DesignSystem]) -> DesignSystem:
        """Return the same light, through another system at each wavelength."""
        return type(self)(self._whole_geometry, by_line)

    def with_draw(self, number: int) -> DesignSystem:
        """Return the system with another draw of the fixed elements that vary. All wavelengths meet the same."""
        if not self.geometry.has_varying_elements:
            return self
        return self.with_lines([each.with_draw(number) for each in self._by_line])

    @property
    def is_quick(self) -> bool:
        """Whether every wavelength's system is."""
        return all(each.is_quick for each in self._by_line)

    @property
    def stray_light(self) -> Tensor | None:
        """Any light that a dark object leaves on the detectors."""
        strays = [each.stray_light for each in self._by_line if each.stray_light is not None]
        return torch.cat(strays, dim=1) if strays else None

    def precompute(self, count: int) -> None:
        """Prepare for `count` objects."""
        for each in self._by_line:
            each.precompute(count)

    def on_detectors(self, objects: Tensor) -> Tensor:
        """Return the light as `SpectralDetectors` take it."""
        return torch.cat([each.on_detectors(own) for each, own in self._with_objects(objects)], dim=1)

    def on_detector_plane(self, objects: Tensor) -> Tensor:
        """Refuse: the wavelengths have no one field. `summed` adds their intensities."""
        raise TypeError("light of several wavelengths has no one field")

    def summed(self, quadratic: Quadratic, objects: Tensor) -> Tensor:
        """Return the sum over the wavelengths, each with its share of the power."""
        weights = [line.weight for line in self.geometry.lines]
        return weighted_sum(weights, [each.summed(quadratic, own) for each, own in self._with_objects(objects)])

    def named_fields(self, objects: Tensor) -> dict[str, Field]:
        """Return the light of one wavelength after another, under names such as "detectors at 633 nm"."""
        return {
            f"{name} at {short_length(each.geometry.plate.wavelength)}": field
            for each, own in self._with_objects(objects)
            for name, field in each.named_fields(own).items()
        }

    def matrix_from_detectors(self, window: Grid) -> Matrix | None:
        """Return the matrix for objects within `window`, if every wavelength's system gives one this way."""
        matrices = [matrix for each in self._by_line if (matrix := each.matrix_from_detectors(window))]
        return self._side_by_side(matrices) if len(matrices) == len(self._by_line) else None

    def matrix_from_objects(self, window: Grid) -> Matrix:
        """Return the matrix for objects within `window`."""
        return self._side_by_side([each.matrix_from_objects(window) for each in self._by_line])

    def _with_objects(self, objects: Tensor) -> Iterable[tuple[DesignSystem, Tensor]]:
        """Pair each wavelength's system with the transmissions that it meets."""
        return ((each, objects) for each in self._by_line)

    def _side_by_side(self, matrices: Sequence[Matrix]) -> Matrix:
        return Matrix(torch.cat([each.entries for each in matrices], dim=2), matrices[0].window)


def weighted_sum(weights: Sequence[float], values: Sequence[Tensor | None]) -> Tensor:
    """Return Σ weight × value, without the values that are None."""
    terms = [weight * each for weight, each in zip(weights, values, strict=True) if each is not None]
    return sum(terms[1:], terms[0])
