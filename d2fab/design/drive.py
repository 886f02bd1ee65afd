"""What a panel's driver and liquid crystal make of the phase that a frame asks for, with one set of their errors."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

from d2fab.design.device import Device
from d2fab.design.geometry import Geometry
from d2fab.design.grid import Grid
from d2fab.design.process import Process

Phase = NDArray[np.float64]  # radians of delay

# A panel's figure is smooth: tilt, sphere, astigmatism, and a little of the third and fourth degrees.
_DEGREES = np.add.outer(np.arange(5), np.arange(5))
_WEIGHTS = np.array([0, 1, 1, 0.3, 0.15, 0, 0, 0, 0])[_DEGREES]
_ACROSS_PANEL = np.linspace(-1, 1, 17)


@dataclass(frozen=True)
class Drive:
    """The way from a frame to the delay of each of the panel's pixels.

    The driver adds its own phase to the frame's, wraps the sum to one wave and rounds it to a grey. The errors of
    stroke and flicker then act on that grey, so they change the step at every wrap.

    Attributes:
        device: The panel.
        wavelength: The one that the frames were written for, in metres.
        strokes: [layer]: the delay of a grey, over what it should be.
        flicker: [layer, level]: what is added to the delay at each of the design's levels, in radians.
        offsets: [layer]: the constant phase that the driver adds, in radians.
        corrections: [layer, degree in y, degree in x]: the flatness correction that it adds, in radians, as a series
            of Legendre polynomials over the whole panel.
        line_ratio: The light's wavelength over that of the frames. Every optical path is taken to be the same at both.
    """

    device: Device
    wavelength: float
    strokes: NDArray[np.float64]
    flicker: Phase
    offsets: Phase
    corrections: Phase
    line_ratio: float = 1

    @classmethod
    def faultless(cls, device: Device, geometry: Geometry) -> Self:
        """Return the drive that shows each frame as it is written."""
        layers = geometry.layers
        return cls(
            device=device,
            wavelength=geometry.plate.wavelength,
            strokes=np.ones(layers),
            flicker=np.zeros((layers, 1)),
            offsets=np.zeros(layers),
            corrections=np.zeros((layers, *_DEGREES.shape)),
        )

    def added_phase(self, geometry: Geometry) -> Phase:
        """Return what the driver adds on each layer's tile, as [layer, row, col] on the panel's own pixels."""
        rows, cols = (side * geometry.binning for side in geometry.grid.shape)
        x, y = Grid(rows, cols, self.device.pitch).centres()
        panel = Grid(*self.device.pixels, self.device.pitch)
        added = np.zeros((geometry.layers, rows, cols)) + self.offsets[:, None, None]
        for layer, tile in enumerate(geometry.tiles):
            across = 2 * (tile.centre[0] + x) / panel.width
            up = 2 * (tile.centre[1] + y) / panel.height
            added[layer] += _on_lattice(self.corrections[layer], across, up)
        return added

    def nearest_grey(self, phase: Phase) -> Phase:
        """Return the delay that the nearest grey should have. Phases that no grey has go half to either end."""
        greys = 2**self.device.bits
        step = math.tau * self.device.stroke / greys
        top = step * min(greys - 1, math.ceil(math.tau / step - 1e-9) - 1)  # only the first wave is used
        margin = (math.tau - top) / 2
        wrapped = phase - math.tau * np.floor((phase + margin) / math.tau)
        return np.clip(step * np.rint(wrapped / step), 0, top)

    def delays(self, nominal: Phase) -> Phase:
        """Return the true delay [layer, row, col] of greys that should have the `nominal` one."""
        layers, levels = self.flicker.shape
        level = np.rint(nominal * (levels / math.tau / min(self.device.stroke, 1))).astype(np.intp)
        flicker = self.flicker[np.arange(layers)[:, None, None], np.minimum(level, levels - 1)]
        return nominal * self.strokes[:, None, None] + flicker


def draw_corrections(geometry: Geometry, process: Process, uniform: Callable[..., NDArray[np.float64]]) -> Phase:
    """Return the `corrections` of a `Drive`: a random smooth map for each panel whose own is not in the frames.

    A map's depth from peak to valley is up to `process.driver_correction`. Its mean is anywhere within that depth, or
    within one wave. `uniform` gives numbers between -1 and 1 in any shape.
    """
    most = math.tau * process.driver_correction / geometry.plate.wavelength
    shapes = _WEIGHTS * uniform(geometry.layers, *_DEGREES.shape)
    depths = most * np.abs(uniform(geometry.layers))
    means = min(most, math.tau) / 2 * uniform(geometry.layers)
    corrections = np.zeros_like(shapes)
    for layer, tile in enumerate(geometry.tiles):
        if not tile.is_corrected:
            shape = shapes[tile.panel]
            corrections[layer] = shape * depths[tile.panel] / np.ptp(_on_lattice(shape, _ACROSS_PANEL, _ACROSS_PANEL))
            corrections[layer, 0, 0] = means[tile.panel]
    return corrections


def _on_lattice(series: Phase, across: NDArray[np.float64], up: NDArray[np.float64]) -> Phase:
    """Return a Legendre series as [up, across]. Both coordinates run from -1 to 1 over the panel."""
    degree = len(series) - 1
    return legendre.legvander(up, degree) @ series @ legendre.legvander(across, degree).T
