"""The fixed parts of a design's optics: the beam, the gaps with their fixed elements, and the detectors."""

from collections import Counter
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.optics.elements.base import Element
from d2fab.optics.elements.free_space import FreeSpace
from d2fab.optics.elements.source import Source
from d2fab.optics.field import Plane
from d2fab.optics.fusion import carry_through
from d2fab.optics.pixels import window_pixels
from d2fab.optics.propagation import ANGULAR_SPECTRUM, Substrate, large_shift
from d2fab.optics.readouts import Detectors


class Beamline:
    """Everything between a design's object and its readings except the layers. A `DesignSystem` adds those.

    Systems that share a beamline share its transfer functions, so training makes them only once.

    Args:
        geometry: The layout.
        offsets: How far the object, each layer and the detectors are from their places, as [layers + 2, 3] in metres
            along x, y and z. Fixed elements stay where they are.
        substrate: Material that the light crosses at the end of each gap that a layer follows.

    Attributes:
        source: The element that lights the object.
        gaps: The elements of each gap in order: free space, and any fixed elements with more free space behind each.
        names: What each fixed element is called, such as "lens 1".
        readout: The detectors.
        detectors: The same, on the geometry's grid.
    """

    def __init__(
        self, geometry: Geometry, offsets: NDArray[np.float64] | None = None, substrate: Substrate | None = None
    ) -> None:
        self.geometry = geometry
        self.source = Source(geometry.light, geometry.bench, reach=geometry.object_size)
        self.readout = Detectors.of_design(geometry.detectors)
        self.detectors = self.readout.on(geometry.grid)
        self.names: dict[Element, str] = {}
        if offsets is None:
            offsets = np.zeros((geometry.layers + 2, 3))
        self.gaps = [
            self._gap(number, start, end, substrate if number < geometry.layers else None)
            for number, (start, end) in enumerate(pairwise(offsets))
        ]

    @property
    def beam(self) -> Tensor:
        """The field that meets the object, as [rows, cols] in double precision."""
        return self.source.transmission(self.plane(torch.empty(0, dtype=torch.complex128)))

    def plane(self, like: Tensor) -> Plane:
        """Return how light is sampled here, if it is on the processor of `like` and has its precision."""
        dtype = torch.promote_types(like.dtype, torch.complex64)
        return Plane(self.geometry.grid, self.geometry.medium_wavelength, like.device, dtype)

    def power_leaving(self, objects: Tensor) -> Tensor:
        """Return the power behind each of `objects` [batch, r, c], in the detectors' unit."""
        grid = self.geometry.grid
        intensity = self.beam.abs().square().flatten()[window_pixels(grid, *grid.margins(objects.shape)).values]
        transmittance = objects.abs().square().flatten(1)
        return transmittance @ intensity.to(transmittance)

    def on_first_layer(self, objects: Tensor) -> Tensor:
        """Return the light [batch, rows, cols] that `objects` send to the first layer. No training changes it."""
        return self._whole_fields([self.source, *self.gaps[0]], objects)

    def across(self, gap: int, fields: Tensor) -> Tensor:
        """Return the light at the end of one gap, given the light [batch, rows, cols] at its start."""
        return self._whole_fields(self.gaps[gap], fields)

    def _whole_fields(self, elements: list[Element], values: Tensor) -> Tensor:
        plane = self.plane(values)
        return carry_through(elements, values, plane).unflatten(1, plane.shape)

    def _gap(
        self, number: int, start: NDArray[np.float64], end: NDArray[np.float64], substrate: Substrate | None
    ) -> list[Element]:
        """Return the elements of one gap, whose two ends are moved by `start` and `end`."""
        geometry = self.geometry
        length = max(geometry.gaps[number], 0)
        slant = geometry.slants[number] if geometry.slants else (0, 0)
        placed_here = sorted((each for each in geometry.elements if each.gap == number), key=lambda each: each.at)
        method = geometry.methods[number]
        x, y, z = end - start
        is_far_off = any(large_shift(geometry.grid, (x, y))) or length + z <= 0
        if method != ANGULAR_SPECTRUM and (placed_here or substrate or not length or is_far_off):
            method = "auto"  # Rayleigh–Sommerfeld may alias in a part of the gap or far off, and knows no substrate
        elements: list[Element] = []
        position = 0.0
        offset = start
        for placed in placed_here:
            latest = length - placed.depth
            at = max(min(placed.at, latest), position)
            # An element that a misplaced neighbour would pass through comes to rest against it.
            pushed = np.array([0, 0, min(max(at, start[2]), latest + end[2]) - at])
            elements.append(FreeSpace(at - position, method, offset=tuple(pushed - offset), slant=slant))
            elements.append(self._named(placed.element(geometry), placed.kind))
            position = at + placed.depth
            offset = pushed
        rest = max(length - position, 0)
        last = FreeSpace(rest, method, offset=tuple(end - offset), slant=slant, substrate=substrate)
        return [*elements, last]

    def _named(self, element: Element, kind: str) -> Element:
        """Return a fixed element, after numbering it among those of its kind."""
        if not isinstance(element, Element):
            raise TypeError(f"element() of the kind {kind!r} must return an Element, not {type(element).__name__}")
        earlier = Counter(name.rpartition(" ")[0] for name in self.names.values())
        self.names[element] = f"{kind} {earlier[kind] + 1}"
        return element.requires_grad_(False)
