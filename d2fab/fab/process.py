"""One random set of the workshop's errors."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from d2fab.design.geometry import Geometry
from d2fab.design.schema import Process


@dataclass(frozen=True)
class MadeStack:
    """`geometry` has the index and wavelength as they turned out. The arrays have one entry a plate."""

    geometry: Geometry
    thickness: NDArray[np.float64]
    blur: float
    offsets: NDArray[np.float64]  # x, y, z
    rotations: NDArray[np.float64]  # anticlockwise


def draw_made_stack(
    geometry: Geometry, thickness: NDArray[np.float64], process: Process, rng: np.random.Generator
) -> MadeStack:
    """Every error is drawn even if its size is 0, so that changing one leaves the draws of the others alone."""
    plate, layers = geometry.plate, geometry.layers
    index, wavelength = rng.uniform(-1, 1, 2)
    scale = 1 + process.height_scale * rng.uniform(-1, 1, (layers, 1, 1))
    offsets = rng.uniform(-1, 1, (layers, 3)) * [process.shift, process.shift, process.axial]
    rotations = process.rotation * rng.uniform(-1, 1, layers)
    noise = process.height_noise * rng.standard_normal(thickness.shape)
    if process.layer_height:
        thickness = np.round(thickness / process.layer_height) * process.layer_height
    plate = replace(
        plate, n=plate.n + process.index * index, wavelength=plate.wavelength * (1 + process.wavelength * wavelength)
    )
    made = np.maximum(thickness * scale + noise, 0)
    return MadeStack(replace(geometry, plate=plate), made, process.blur, offsets, rotations)
