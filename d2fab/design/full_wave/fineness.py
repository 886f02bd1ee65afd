"""How finely the Maxwell model samples a design."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from d2fab.design.grid import Grid
from d2fab.design.plate import Plate

if TYPE_CHECKING:
    from d2fab.design.geometry import Geometry

FINER = 4 / 3  # the factor on the samples and slices of the mesh that the usual one is compared with
COARSER = 3 / 4  # likewise, for solves that only steer a classifier's training. They take a third of the time.
DENSE_INDEX = 2  # over the medium's. A denser material traps more light, which then rings for longer.

# In wavelengths of the denser of the two media. With these, trained patches agree with RCWA to 0.999.
_WIDEST_SAMPLE = 0.32
_DEEPEST_SLICE = 0.18
_FEWEST_SAMPLES = 3  # across a pixel: the field is sharp at the edges of even a narrow one
_FEWEST_SLICES = 2
_FEWEST_GUARD_PIXELS = 4


def samples_across(plate: Plate, grid: Grid) -> int:
    """Return the samples across a pixel of `grid`."""
    return max(math.ceil(grid.pitch / (_WIDEST_SAMPLE * _shortest_wavelength(plate))), _FEWEST_SAMPLES)


def slices_in(plate: Plate, depth: float) -> int:
    """Return the slices in a relief that is so many metres deep."""
    return max(math.ceil(depth / (_DEEPEST_SLICE * _shortest_wavelength(plate))), _FEWEST_SLICES)


def guard_pixels(plate: Plate, grid: Grid) -> int:
    """Return the pixels on each side that take the light which walks out of the plate, in one echo through its base."""
    sine = min(plate.wavelength / plate.n_medium / (2 * grid.pitch), 1)  # wide pixels bend light little
    walk = sine * plate.relief
    for n, thickness in ((plate.n, plate.bottom), (plate.substrate.n, plate.substrate.thickness)):
        sine_inside = min(sine * plate.n_medium / n, 0.9)
        walk += 2 * thickness * math.tan(math.asin(sine_inside))
    return max(math.ceil(walk / grid.pitch), _FEWEST_GUARD_PIXELS)


def ringing(plate: Plate) -> float:
    """Return by what factor a dense material needs more sweeps than a resin does, and has more error in a residual."""
    return max(plate.n / plate.n_medium / DENSE_INDEX, 1) ** 2


def refinement(geometry: Geometry) -> int:
    """Return the samples across a pixel between the plates, which hold all the light that can land on the next."""
    grid = geometry.grid
    span = max(grid.width, grid.height)
    steepest_sine = span / math.hypot(span, geometry.shortest_open(geometry.gaps))
    return math.ceil(steepest_sine / geometry.steepest_sine)


def _shortest_wavelength(plate: Plate) -> float:
    return plate.wavelength / max(plate.n, plate.n_medium)
