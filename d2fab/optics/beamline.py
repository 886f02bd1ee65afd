"""The fixed parts of a design's optics: the beam, the gaps with their fixed elements, and the detectors."""

import math
from collections import Counter
from copy import copy
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from d2fab.design.geometry import Geometry
from d2fab.design.output import OutputPlane
from d2fab.design.placed import PlacedElement
from d2fab.optics.colour import of_equal_power
from d2fab.optics.detectors import detectors_of
from d2fab.optics.elements.base import Element
from d2fab.optics.elements.free_space import FreeSpace
from d2fab.optics.elements.onto_plane import FarField, OntoPlane, ScaledFreeSpace
from d2fab.optics.elements.source import Source
from d2fab.optics.field import Plane
from d2fab.optics.fusion import carry_through
from d2fab.optics.propagation import ANGULAR_SPECTRUM, Pair, Substrate, large_shift
from d2fab.optics.readouts import Detectors


class Beamline:
    """Everything between a design's object and its readings except the layers. A `DesignSystem` adds those.

    Systems that share a beamline share its transfer functions, so training makes them only once.

    Args:
        geometry: The layout.
        offsets: How far the object, each layer and the detectors are from their places, as [layers + 2, 3] in metres
            along x, y and z. Fixed elements stay where they are.
        substrate: Material that the light crosses at the end of each gap that a layer follows.
        flat_pixels: Whether the light leaves the last layer as squares of even light. Only the far field feels this.

    Attributes:
        source: The element that lights the object.
        gaps: The elements of each gap in order: free space, and any fixed elements with more free space behind each.
        names: What each fixed element is called, such as "lens 1".
        readout: The detectors.
        detectors: The same, on the samples of their plane.
        onto_output: The last element, if it leads to a plane with samples of its own.
    """

    def __init__(
        self,
        geometry: Geometry,
        offsets: NDArray[np.float64] | None = None,
        substrate: Substrate | None = None,
        flat_pixels: bool = False,
    ) -> None:
        self.geometry = geometry
        self.onto_output: OntoPlane | None = None
        self._flat_pixels = flat_pixels
        self._varying: dict[Element, PlacedElement] = {}
        self.source = Source.of(geometry)
        self.readout = Detectors.of_design(geometry.detectors)
        self.detectors = detectors_of(geometry)
        self.names: dict[Element, str] = {}
        if offsets is None:
            offsets = np.zeros((geometry.layers + 2, 3))
        self.gaps = [
            self._gap(number, start, end, substrate if number < geometry.layers else None)
            for number, (start, end) in enumerate(pairwise(offsets))
        ]

    def with_draw(self, number: int) -> "Beamline":
        """Return the beamline with another draw of the elements that vary. It shares all else with this one."""
        if not self._varying:
            return self
        drawn = {old: placed.drawn(number).element(self.geometry) for old, placed in self._varying.items()}
        other = copy(self)
        other.gaps = [[drawn.get(each, each) for each in gap] for gap in self.gaps]
        other.names = {drawn.get(each, each): name for each, name in self.names.items()}
        other._varying = {drawn[old]: placed for old, placed in self._varying.items()}
        return other

    @property
    def beam(self) -> Tensor:
        """The field that meets the object, as [rows, cols] in double precision."""
        return self.source.transmission(self.plane(torch.empty(0, dtype=torch.complex128)))

    def plane(self, like: Tensor) -> Plane:
        """Return how light is sampled here, if it is on the processor of `like` and has its precision."""
        dtype = torch.promote_types(like.dtype, torch.complex64)
        return Plane(self.geometry.grid, self.geometry.medium_wavelength, like.device, dtype)

    def power_leaving(self, objects: Tensor) -> Tensor:
        """Return the power behind each of `objects` [batch, r, c] or [batch, 3, r, c], in the detectors' unit."""
        colourless = of_equal_power(objects, self.geometry)
        return self.source.power_behind(colourless, self.plane(torch.empty(0, dtype=torch.complex128)))

    def on_first_layer(self, objects: Tensor) -> Tensor:
        """Return the light [batch, rows, cols] that `objects` send to the first layer. No training changes it."""
        return self._whole_fields([self.source, *self.gaps[0]], objects)

    def across(self, gap: int, fields: Tensor) -> Tensor:
        """Return the light at the end of one gap, given the light [batch, rows, cols] at its start."""
        return self._whole_fields(self.gaps[gap], fields)

    def _whole_fields(self, elements: list[Element], values: Tensor) -> Tensor:
        plane = self.plane(values)
        grid = elements[-1].grid if elements and isinstance(elements[-1], OntoPlane) else plane.grid
        return carry_through(elements, values, plane).unflatten(1, grid.shape)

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
            if placed.varies:
                self._varying[elements[-1]] = placed
            position = at + placed.depth
            offset = pushed
        rest = max(length - position, 0)
        if number == geometry.layers and geometry.output:
            self.onto_output = self._onto(geometry.output, rest, end - offset, slant)
            return [*elements, self.onto_output]
        if not (number or length or substrate or elements or (end - start).any()):
            return []  # the object lies on the first layer
        last = FreeSpace(rest, method, offset=tuple(end - offset), slant=slant, substrate=substrate)
        return [*elements, last]

    def _onto(self, output: OutputPlane, distance: float, move: NDArray[np.float64], slant: Pair) -> OntoPlane:
        """Return the way to an output plane at this distance, which is moved by (x, y, z)."""
        x, y, z = move.tolist()
        grid = output.grid
        if not output.far_distance:
            return ScaledFreeSpace(distance, grid.shape, grid.pitch, offset=(x, y, z))
        # The phase is measured from the last layer's own plane, so that it is the same in every plate model.
        offset = (x, y, z + distance - output.far_distance)
        # Angles are measured from the beam itself, so an error in its pointing takes the whole pattern with it.
        tilt_x, tilt_y = self.geometry.light.tilt
        bench = self.geometry.bench
        centre = (math.sin(tilt_x) + bench["beam.tilt_x"], math.sin(tilt_y) + bench["beam.tilt_y"])
        return FarField(grid.shape, grid.pitch, self._flat_pixels, offset=offset, slant=slant, centre=centre)

    def _named(self, element: Element, kind: str) -> Element:
        """Return a fixed element, after numbering it among those of its kind."""
        if not isinstance(element, Element):
            raise TypeError(f"element() of the kind {kind!r} must return an Element, not {type(element).__name__}")
        earlier = Counter(name.rpartition(" ")[0] for name in self.names.values())
        self.names[element] = f"{kind} {earlier[kind] + 1}"
        return element.requires_grad_(False)
