"""A hybrid network's camera, and the digital head that reads its pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from d2fab.design.detectors import Detector
from d2fab.design.grid import Grid
from d2fab.design.units import short_length
from d2fab.design.values import KeyProblem

if TYPE_CHECKING:
    from d2fab.design.schema import Detectors

# Those of a small industrial camera.
_DEFAULTS = {"pixels": (10, 10), "head": "linear", "full_well": 10_000.0, "read_noise": 5.0, "bits": 8}
MOST_PIXELS = 1024
EXPOSURE = 0.9  # each frame is exposed until its brightest pixel is so full


@dataclass(frozen=True)
class Sensor:
    """A camera whose pixels are the design's detectors, row by row.

    Attributes:
        grid: Its pixels.
        classes: How many classes the head tells apart.
        full_well: The electrons that fill a pixel, which is the top of the converter's range.
        read_noise: The rms of a dark pixel, in electrons.
        bits: The converter has 2^bits steps.
    """

    grid: Grid
    classes: int
    full_well: float
    read_noise: float
    bits: int

    def detectors(self) -> tuple[Detector, ...]:
        """Return a detector for each pixel, which is labelled with its own number."""
        columns, rows = (axis.tolist() for axis in self.grid.centres())
        centres = ((x, y) for y in rows for x in columns)
        return tuple(Detector(number, 1, x, y, self.grid.pitch) for number, (x, y) in enumerate(centres))


def place_camera(table: Detectors, classes: int, window: Grid, object_size: float) -> tuple[Detectors, Sensor]:
    """Return the filled [detectors] table of a hybrid network, and its camera on the axis.

    Raises:
        KeyProblem: If the camera has too many pixels, or leaves the window.
    """
    defaults = _DEFAULTS | {"size": min(object_size, window.width, window.height)}
    keys: dict[str, Any] = {
        key: usual if getattr(table, key) is None else getattr(table, key) for key, usual in defaults.items()
    }
    rows, cols = keys["pixels"]
    if not 2 <= rows * cols <= MOST_PIXELS:
        advice = f"give 2 to {MOST_PIXELS:,} in all, and add up a finer camera's pixels in blocks"
        raise KeyProblem("detectors.pixels", f"these are {rows * cols:,} pixels; {advice}")
    grid = Grid(rows, cols, keys["size"] / max(rows, cols))
    if max(grid.width / window.width, grid.height / window.height) > 1 + 1e-9:
        side = f"{short_length(window.width)} wide and {short_length(window.height)} high"
        advice = "make it smaller or add layers.pixels"
        raise KeyProblem("detectors.size", f"the camera leaves the window, which is {side}; {advice}")
    return table.model_copy(update=keys), Sensor(grid, classes, keys["full_well"], keys["read_noise"], keys["bits"])


@dataclass(frozen=True, eq=False)
class HeadWeights:
    """The trained head. Its input x is the pixels' readings over their mean, and each layer gives W x + b.

    All layers but the last are followed by max(x, 0). The last gives a score for each class.

    Attributes:
        weights: Each layer's W, as [outputs, inputs].
        biases: Each layer's b.
    """

    weights: tuple[NDArray[np.float32], ...]
    biases: tuple[NDArray[np.float32], ...]

    def arrays(self) -> dict[str, NDArray[np.float32]]:
        """Return the arrays of head.npz: weight_1, bias_1, and so on."""
        named: dict[str, NDArray[np.float32]] = {}
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True), start=1):
            named |= {f"weight_{number}": weight, f"bias_{number}": bias}
        return named

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray[np.float32]]) -> HeadWeights:
        """Read what `arrays` gives. Other arrays are passed over."""
        numbers = range(1, sum(name.startswith("weight_") for name in arrays) + 1)
        return cls(*(tuple(arrays[f"{part}_{number}"] for number in numbers) for part in ("weight", "bias")))
