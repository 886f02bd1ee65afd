"""Where the beam, the panels and the layers lie on the bench, once reflections have folded the light's path.

x and y are the design's own, which flat reflectors square to z leave as they are. The origin is the centre of the first
panel's face, and the light comes to it along +z. So a front that faces -z is seen with x running to the left.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from d2fab.design.device import Device
from d2fab.design.export.slm import Slm
from d2fab.design.geometry import Geometry

# "tiled": all layers lie side by side on one panel, which faces a mirror.
# "zigzag": each layer has its own panel, which is lit at an angle and faces the next.
# "splitters": each has its own panel, lit head on through a beam splitter.
# "transmissive": each has its own panel, and the light goes straight through.
Arrangement = Literal["tiled", "zigzag", "splitters", "transmissive"]
_Array = NDArray[np.float64]

_TO_FOURIER_LENS = 0.2  # metres. For a far field the path ends at this lens, whose place the light does not feel.


@dataclass(frozen=True)
class Tile:
    """A layer's pixels on its panel, counted in the design's view of that panel: col along +x, and row along -y.

    `reflections` counts those that the light has had when it leaves the tile.
    """

    panel: int
    top: int
    left: int
    rows: int
    cols: int
    reflections: int

    @property
    def pixels(self) -> tuple[slice, slice]:
        """The index that cuts this tile out of its panel."""
        return slice(self.top, self.top + self.rows), slice(self.left, self.left + self.cols)

    @property
    def mirrored(self) -> bool:
        """Whether the side that the light leaves shows the mirror image of the design's view."""
        return self.reflections % 2 == 1

    def facing(self, frame: np.ndarray) -> np.ndarray:
        """Turn the design's view of the panel into the view of the side that the light leaves, or back."""
        return frame[:, ::-1] if self.mirrored else frame


@dataclass(frozen=True)
class Mirror:
    """The mirror that faces a tiled panel. It spans x = `low` to `high`, at z = -`distance`, in metres."""

    low: float
    high: float
    distance: float

    @property
    def width(self) -> float:
        """Its size along x."""
        return self.high - self.low

    @property
    def middle(self) -> float:
        """The x of its centre."""
        return (self.low + self.high) / 2


@dataclass(frozen=True)
class Fold:
    """The folded path of the light. Lengths are in metres, and points are (x, y, z).

    Attributes:
        device: The panel.
        arrangement: How the light gets from one layer to the next.
        carrier_frequency: The carrier grating's spatial frequency along x and y, in cycles a metre.
        slants: The direction sines of the beam's axis along x and y, [gap, 2].
        depths: Each gap's length along z, there and back, [gap].
        axis: Where the axis meets the object, each layer and the detectors, [layers + 2, 3]. Behind beam splitters
            the path is unfolded.
        tiles: Each layer's pixels.
        panels: The panels' centres, [panel, 3].
        mirror: The mirror, if several layers share a panel.
    """

    device: Device
    arrangement: Arrangement
    carrier_frequency: tuple[float, float]
    slants: _Array
    depths: _Array
    axis: _Array
    tiles: tuple[Tile, ...]
    panels: _Array
    mirror: Mirror | None

    @property
    def tangents(self) -> _Array:
        """How far the axis walks along x and y for each metre of depth, [gap, 2]."""
        return self.slants / _cosines(self.slants)[:, None]

    @property
    def paths(self) -> _Array:
        """Each gap's length along the axis, [gap]."""
        return self.depths / _cosines(self.slants)

    @property
    def centres(self) -> _Array:
        """The tiles' centres, [layer, 3]. Whole pixels keep them a little off the axis."""
        return np.array([self.panels[tile.panel] + _from_centre(tile, self.device) for tile in self.tiles])

    @property
    def residuals(self) -> _Array:
        """How far each tile's centre lies off the axis, [layer, 3]."""
        return self.centres - self.axis[1:-1]

    @property
    def camera_mirrored(self) -> bool:
        """Whether the view back from behind the detectors is the mirror image of the design's."""
        return self.tiles[-1].mirrored != (self.arrangement == "splitters")

    def ramp(self, x: _Array, y: _Array) -> _Array:
        """Return the carrier grating's phase 2π (fx x + fy y) on a lattice, [y, x]."""
        return math.tau * (self.carrier_frequency[0] * x + self.carrier_frequency[1] * y[:, None])


def slants_of(settings: Slm, geometry: Geometry, device: Device) -> _Array:
    """Return the direction sines of the axis, [gap, 2].

    By the grating equation, each layer adds λ f to them, where f is the carrier grating's spatial frequency.
    """
    incoming = np.array([math.sin(device.incidence), 0])
    turn = geometry.medium_wavelength * np.array(_carrier_frequency(settings))
    return incoming + np.arange(geometry.layers + 1)[:, None] * turn


def fold_of(settings: Slm, geometry: Geometry) -> Fold:
    """Lay out the bench of a design with a [device]."""
    device = geometry.device
    assert device, "only a device has a bench"
    arrangement = _arrangement(settings, device)
    slants = slants_of(settings, geometry, device)
    gaps = (*geometry.gaps[:-1], _TO_FOURIER_LENS) if geometry.is_far else geometry.gaps
    depths = np.array(gaps) * math.cos(device.incidence)

    walks = slants * (depths / _cosines(slants))[:, None]
    steps = np.column_stack([walks, depths * _directions_along_z(arrangement, geometry.layers)])
    axis = np.array(list(accumulate(steps, initial=np.zeros(3))))
    tiles = _tiles(settings, geometry, device, arrangement, axis[1:-1])
    axis += _from_centre(tiles[0], device) - axis[1]  # the first panel's centre becomes the origin

    panels = np.array([point - _from_centre(tile, device) for point, tile in zip(axis[1:-1], tiles, strict=True)])
    panels = panels[: tiles[-1].panel + 1]
    mirror = None
    if settings.tiled and geometry.layers > 1:
        mirror = _mirror(settings, axis, slants[:, 0] / _cosines(slants), depths[1] / 2)
    return Fold(device, arrangement, _carrier_frequency(settings), slants, depths, axis, tiles, panels, mirror)


def _carrier_frequency(settings: Slm) -> tuple[float, float]:
    """Return the cycles a metre along x and y. A period of 0 stands for no grating."""
    x, y = (1 / period if period else 0.0 for period in settings.carrier or (0, 0))
    return x, y


def _arrangement(settings: Slm, device: Device) -> Arrangement:
    if not device.reflective:
        return "transmissive"
    if settings.tiled:
        return "tiled"
    return "zigzag" if device.incidence else "splitters"


def _directions_along_z(arrangement: Arrangement, layers: int) -> NDArray[np.integer]:
    """Return 1 for each gap that ends further along +z, -1 for each that ends further back, and else 0."""
    if arrangement == "tiled":
        return np.array([1, *[0] * (layers - 1), -1])
    if arrangement == "zigzag":
        return (-1) ** np.arange(layers + 1)
    return np.ones(layers + 1, dtype=int)


def _reflections(arrangement: Arrangement, layer: int) -> int:
    """Count the reflections that the light has had when it leaves a layer. Layers count from 0."""
    if arrangement == "transmissive":
        return 0
    if arrangement == "zigzag":
        return layer + 1
    return 2 * layer + 1  # a mirror, or a beam splitter, adds one between each layer and the next


def _tiles(
    settings: Slm, geometry: Geometry, device: Device, arrangement: Arrangement, points: _Array
) -> tuple[Tile, ...]:
    """Place the tiles, whose axis passes through `points`: centred on their panel, then moved by the offset."""
    size = np.array(geometry.grid.shape) * geometry.binning
    steps = np.zeros((len(points), 2), dtype=int)  # rows and columns from the first tile, on a shared panel
    if settings.tiled:
        down_and_right = (points - points[0])[:, 1::-1] * (-1, 1)
        steps = np.rint(down_and_right / device.pitch).astype(int)
    corners = (device.pixels - size - steps.min(0) - steps.max(0)) // 2 + steps
    tiles = []
    for layer, (top, left) in enumerate(corners.tolist()):
        reflections = _reflections(arrangement, layer)
        # The offset is counted in the file, so each flip between the design's view and the file reverses it.
        top += settings.offset[0] * (-1) ** settings.flip_vertical
        left += settings.offset[1] * (-1) ** (reflections + settings.mirror)
        panel = 0 if settings.tiled else layer
        tiles.append(Tile(panel, top, left, int(size[0]), int(size[1]), reflections))
    return tuple(tiles)


def _mirror(settings: Slm, axis: _Array, tangents: _Array, distance: float) -> Mirror:
    """Place each edge midway between a beam that it must catch and one that it must let by."""
    low = float(axis[1, 0] + distance * (tangents[1] - tangents[0]) / 2)
    high = float(axis[-2, 0] + distance * (tangents[-1] - tangents[-2]) / 2)
    middle = (low + high) / 2
    half = (settings.fold_mirror or high - low) / 2
    return Mirror(middle - half, middle + half, float(distance))


def _from_centre(tile: Tile, device: Device) -> _Array:
    """Return the way from a panel's centre to its tile's centre."""
    rows, cols = device.pixels
    return np.array([2 * tile.left + tile.cols - cols, rows - 2 * tile.top - tile.rows, 0]) * device.pitch / 2


def _cosines(slants: _Array) -> _Array:
    return np.sqrt(1 - (slants**2).sum(1))
